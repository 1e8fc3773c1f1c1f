//! Buffers and launches beyond what 32 bits count.

use anabranch::prelude::*;
use anabranch::{DeviceKind, Error, Limit, Result};

use crate::rig::{Rig, noise};

cases![
    #[alone] buffer_may_exceed_four_gibibytes if is_large,
    #[alone] launch_may_exceed_32_bits_of_items if is_large,
    fills_and_copies_go_on_past_the_first_gibibyte if is_roomy,
];

const LEN: usize = (1 << 32) + 4099;

fn is_large(rig: &Rig) -> std::result::Result<(), String> {
    let info = rig.device.info();
    let suits =
        info.kind() == DeviceKind::Gpu && rig.compiles() && info.max_allocation() >= 2 * LEN;
    suits.then_some(()).ok_or("it is no GPU with room for 8 GiB".to_owned())
}

fn is_roomy(rig: &Rig) -> std::result::Result<(), String> {
    let info = rig.device.info();
    let suits = rig.compiles() && info.max_allocation() >= 1 << 31 && info.memory() >= 1 << 32;
    suits.then_some(()).ok_or("it has no driver with room for 4 GiB".to_owned())
}

fn buffer_may_exceed_four_gibibytes(rig: &Rig) -> Result<()> {
    let (queue, mut data) = (rig.queue(Order::OutOfOrder)?, noise(LEN, 1));
    let (from, to) = (queue.upload(&data)?, queue.zeros::<u8>(LEN)?);
    queue.copy(&from, &to)?;
    queue.fill(&to.slice(LEN - 5000..LEN - 7)?, 9)?;
    data[LEN - 5000..LEN - 7].fill(9);
    assert!(queue.read(&to)? == data);
    let pinned = rig.device.pinned(LEN)?;
    queue.copy(&to, &pinned).and(queue.copy(&pinned, &from))?;
    assert!(
        *pinned.read()? == data && queue.read(&from.slice(LEN - 9000..)?)? == data[LEN - 9000..]
    );
    queue.fill(&to, 3)?;
    assert_eq!(queue.read(&to.slice(LEN - 5000..)?)?, [3; 5000]);
    drop((from, to, pinned));
    rig.device.free_idle_memory();
    Ok(())
}

fn fills_and_copies_go_on_past_the_first_gibibyte(rig: &Rig) -> Result<()> {
    const EDGE: usize = 1 << 29;
    let queue = rig.queue(Order::InOrder)?;
    let (from, to) = (queue.zeros::<u16>(EDGE + 9)?, queue.zeros::<u16>(EDGE + 9)?);
    queue.fill(&from.slice(1..EDGE + 3)?, 0x0102)?;
    queue.fill(&from.slice(EDGE + 5..EDGE + 7)?, 0x0304)?;
    queue.copy(&from.slice(..EDGE + 8)?, &to.slice(1..)?)?;
    assert_eq!(queue.read(&to.slice(..3)?)?, [0, 0, 0x0102]);
    assert_eq!(
        queue.read(&to.slice(EDGE..)?)?,
        [0x0102, 0x0102, 0x0102, 0x0102, 0, 0, 0x0304, 0x0304, 0]
    );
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
