//! Copies, fills, writes and reads move exactly the bytes that they name.

use std::fmt::Debug;

use anabranch::prelude::*;
use anabranch::{Pod, Result};

use crate::rig::{CHUNK, ODD_SIZES, ORDERS, Rig, noise};

cases![
    writes_and_reads_of_any_size_arrive_whole,
    copies_go_between_any_two_kinds_of_memory,
    fill_takes_any_element_at_any_offset,
    cast_and_slice_share_memory,
];

fn writes_and_reads_of_any_size_arrive_whole(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let queue = rig.queue(order)?;
        for len in ODD_SIZES {
            let (data, framed) = (noise(len, len), queue.zeros::<u8>(len + 2)?);
            queue.write(&framed.slice(1..=len)?, &data)?;
            assert!(queue.read(&framed)? == [&[0], &data[..], &[0]].concat(), "{len} bytes");
            let mut back = vec![0; len];
            queue.read_into(&framed.slice(1..=len)?, &mut back)?;
            assert!(back == data, "{len} bytes");
        }
    }
    Ok(())
}

fn copies_go_between_any_two_kinds_of_memory(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::OutOfOrder)?;
    for len in [1, 1001, CHUNK + 3] {
        let (data, pinned, buffer) = (
            noise(len, len),
            rig.device.pinned::<u8>(3 * len + 1)?,
            queue.zeros::<u8>(2 * len + 1)?,
        );
        let (host, device) = (
            |i: usize| pinned.slice(i * len + 1..=(i + 1) * len),
            |i: usize| buffer.slice(i * len + 1..=(i + 1) * len),
        );
        host(0)?.write()?.copy_from_slice(&data);
        queue.copy(&host(0)?, &host(1)?)?;
        queue.copy(&host(1)?, &device(0)?)?;
        queue.copy(&device(0)?, &device(1)?)?;
        queue.copy(&device(1)?, &host(2)?)?;
        assert!(*pinned.read()? == [&[0], &data.repeat(3)[..]].concat(), "{len} bytes");
    }
    Ok(())
}

fn fill_takes_any_element_at_any_offset(rig: &Rig) -> Result<()> {
    fn check<T: Pod + PartialEq + Debug>(queue: &Queue, value: T) -> Result<()> {
        for (len, skipped) in [(1, 1), (7, 3), (50_001, 0)] {
            let offset = skipped * align_of::<T>();
            let bytes = queue.zeros::<u8>(offset + len * size_of::<T>() + 1)?;
            queue.fill(&bytes.slice(offset..bytes.len() - 1)?.cast::<T>()?, value)?;
            let expected =
                [vec![0; offset], bytemuck::bytes_of(&value).repeat(len), vec![0]].concat();
            assert!(queue.read(&bytes)? == expected, "{len} of {value:?} at {offset}");
        }
        Ok(())
    }
    let queue = rig.queue(Order::OutOfOrder)?;
    check(&queue, 7u8)?;
    check(&queue, 0x0102u16)?;
    check(&queue, -1.5f32)?;
    check(&queue, 0x0102_0304_0506_0708u64)?;
    check(&queue, [1u8, 2, 3])?;
    check(&queue, [1u8, 2, 3, 4])?;
    check(&queue, [1u8, 2, 1])?;
    check(&queue, [1.0f32, 2.0, 3.0])?;
    check(&queue, [9u32; 5])
}

fn cast_and_slice_share_memory(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::OutOfOrder)?;
    let floats = queue.upload(&[1.0f32, 2.0, 3.0, 4.0])?;
    queue.fill(&floats.slice(1..)?.slice(1..2)?.cast::<u32>()?, 9.0f32.to_bits())?;
    assert_eq!(queue.read(&floats.cast::<[f32; 2]>()?)?, [[1.0, 2.0], [9.0, 4.0]]);
    Ok(())
}
