//! Buffers and launches beyond what 32 bits count.

use anabranch::prelude::*;
use anabranch::{DeviceKind, Error, Limit, Result};

use crate::rig::{Rig, noise};

cases![buffer_may_exceed_four_gibibytes if is_large, launch_may_exceed_32_bits_of_items if is_large];

const LEN: usize = (1 << 32) + 4099;

fn is_large(rig: &Rig) -> std::result::Result<(), String> {
    let info = rig.device.info();
    let suits = info.kind() == DeviceKind::Gpu
        && info.dialect().is_some()
        && info.max_allocation() >= 2 * LEN;
    suits.then_some(()).ok_or("it is no GPU with room for 8 GiB".to_owned())
}

fn buffer_may_exceed_four_gibibytes(rig: &Rig) -> Result<()> {
    let (queue, mut data) = (rig.queue(Order::OutOfOrder)?, noise(LEN, 1));
    let (from, to) = (queue.upload(&data)?, queue.zeros::<u8>(LEN)?);
    queue.copy(&from, &to)?;
    queue.fill(&to.slice(LEN - 5000..LEN - 7)?, 9)?;
    data[LEN - 5000..LEN - 7].fill(9);
    assert!(queue.read(&to)? == data);
    queue.fill(&to, 3)?;
    assert_eq!(queue.read(&to.slice(LEN - 5000..)?)?, [3; 5000]);
    drop((from, to));
    rig.device.free_idle_memory();
    Ok(())
}

/// It differs for ids that differ by 2^32.
#[device]
fn mark(id: usize) -> u8 {
    (id % 251) as u8
}

fn launch_may_exceed_32_bits_of_items(rig: &Rig) -> Result<()> {
    #[kernel]
    fn number(marks: &mut [u8]) {
        if global_id() < marks.len() {
            marks[global_id()] += mark(global_id());
        }
    }
    let queue = rig.queue(Order::InOrder)?;
    let marks = queue.zeros::<u8>(LEN)?;
    for launch in [number(&marks).over(LEN), number(&marks).groups(LEN.div_ceil(256), 256)] {
        let launched = queue.fill(&marks, 0).and(queue.launch(launch));
        if rig.device.info().max_items() < LEN {
            assert_error!(launched, Error::LimitExceeded { limit: Limit::Items, .. });
            continue;
        }
        for start in [0, (1 << 31) - 5000, LEN - 10_000] {
            let expected = Vec::from_iter((start..start + 10_000).map(mark));
            assert!(
                queue.read(&marks.slice(start..start + 10_000)?)? == expected,
                "from {start} on"
            );
        }
    }
    drop(marks);
    rig.device.free_idle_memory();
    Ok(())
}
