//! Bad input gets a typed error that names the cause, and leaves everything working.

use anabranch::prelude::*;
use anabranch::{Capability, Error, LayoutProblem, Limit, Result};

use crate::rig::{LEN, Rig, add, sum};

cases![
    slice_out_of_range,
    cast_that_does_not_fit,
    lengths_that_differ,
    aliased_arguments,
    another_devices_memory,
    group_too_large_or_empty,
    more_groups_than_a_grid_holds,
    more_items_than_a_dispatch_holds if |rig| (rig.device.info().max_items() < usize::MAX).then_some(()).ok_or("it has no such limit".into()),
    more_memory_than_there_is,
    native_queue_where_there_is_none if |rig| {
        rig.has(Capability::NativeOutOfOrder).err().map(drop).ok_or("it has one".into())
    },
];

fn slice_out_of_range(rig: &Rig) -> Result<()> {
    let ([a], pinned, backwards) = (rig.buffers([1])?, rig.device.pinned::<u8>(4)?, (5, 3));
    assert_error!(
        a.slice(8..17),
        Error::OutOfRange { start: 8, end: 17, len: LEN, .. },
        "8..17",
        "16"
    );
    assert_error!(a.slice(17..), Error::OutOfRange { .. });
    assert_error!(a.slice(backwards.0..backwards.1), Error::OutOfRange { .. });
    assert_error!(a.slice(..=usize::MAX), Error::OutOfRange { .. });
    assert_error!(a.slice(4..8)?.slice(..5), Error::OutOfRange { len: 4, .. });
    assert_error!(pinned.slice(..5), Error::OutOfRange { .. });
    assert!(a.slice(LEN..)?.is_empty());
    Ok(())
}

fn cast_that_does_not_fit(rig: &Rig) -> Result<()> {
    let (queue, [a]) = (rig.queue(Order::InOrder)?, rig.buffers([1])?);
    assert_error!(
        a.slice(..3)?.cast::<u64>(),
        Error::Layout { problem: LayoutProblem::Size, .. },
        "u64"
    );
    #[derive(Clone, Copy, anabranch::Pod, anabranch::Zeroable)]
    #[repr(C, align(256))]
    struct Wide([u8; 256]);
    assert_error!(
        rig.device.pinned::<Wide>(1),
        Error::Layout { problem: LayoutProblem::OverAligned, .. },
        128
    );
    assert_error!(
        a.slice(1..3)?.cast::<u64>(),
        Error::Layout { problem: LayoutProblem::Alignment, .. }
    );
    assert_error!(a.cast::<()>(), Error::Layout { problem: LayoutProblem::ZeroSized, .. });
    assert_error!(queue.upload(&[(); 3]), Error::Layout { problem: LayoutProblem::ZeroSized, .. });
    assert_error!(rig.device.pinned::<[u8; 0]>(3), Error::Layout { .. });
    Ok(())
}

fn lengths_that_differ(rig: &Rig) -> Result<()> {
    let (queue, [a, b]) = (rig.queue(Order::InOrder)?, rig.buffers([1, 2])?);
    assert_error!(
        queue.copy(&a, &b.slice(1..)?),
        Error::LengthMismatch { from: 16, to: 15, .. },
        "copy",
        file!()
    );
    assert_error!(queue.write(&a, &[1, 2]), Error::LengthMismatch { from: 2, to: 16, .. });
    assert_error!(
        queue.read_into(&a, &mut [0; 17]),
        Error::LengthMismatch { from: 16, to: 17, .. }
    );
    queue.finish()
}

fn aliased_arguments(rig: &Rig) -> Result<()> {
    let (queue, [a, b]) = (rig.queue(Order::InOrder)?, rig.buffers([1, 2])?);
    assert_error!(
        queue.launch(sum(&b, &a, &a).over(LEN)),
        Error::Aliased { first: "b", second: "total", .. },
        "sum"
    );
    assert_error!(queue.copy(&a.slice(..9)?, &a.slice(7..)?), Error::Aliased { .. });
    let (low, high) = (a.slice(..8)?, a.slice(8..)?);
    queue.launch(sum(&low, &low, &high).over(8))?;
    assert_eq!(queue.read(&a)?, [[1; 8], [2; 8]].concat());
    Ok(())
}

fn another_devices_memory(rig: &Rig) -> Result<()> {
    let other =
        Device::open(if rig.device.spec().to_string() == "cpu:0" { "cpu:1" } else { "cpu:0" })?;
    let (queue, elsewhere, [a, b]) =
        (rig.queue(Order::InOrder)?, other.queue(Order::InOrder)?, rig.buffers([1, 2])?);
    let foreign = elsewhere.zeros::<u32>(LEN)?;
    assert_error!(
        queue.launch(sum(&a, &foreign, &b).over(LEN)),
        Error::WrongDevice { argument: "b", .. },
        other.spec(),
        rig.device.spec()
    );
    assert_error!(queue.launch(add(1, &foreign).over(0)), Error::WrongDevice { .. });
    assert_error!(queue.fill(&foreign, 1), Error::WrongDevice { .. });
    assert_error!(queue.read(&foreign), Error::WrongDevice { .. });
    assert_error!(queue.timestamp()?.since(&elsewhere.timestamp()?), Error::WrongDevice { .. });
    queue.finish()
}

fn group_too_large_or_empty(rig: &Rig) -> Result<()> {
    let (queue, [a], info) = (rig.queue(Order::InOrder)?, rig.buffers([1])?, rig.device.info());
    let too_many = info.max_group_size() + 1;
    assert_error!(
        queue.launch(add(1, &a).groups(1, too_many)),
        Error::LimitExceeded { limit: Limit::GroupSize, .. },
        too_many,
        "group"
    );
    assert_error!(
        queue.launch(add(1, &a).groups(1, [usize::MAX; 3])),
        Error::LimitExceeded { limit: Limit::GroupSize, .. }
    );
    assert_error!(
        queue.launch(add(1, &a).groups(1, [1, 1, info.max_group_extent()[2] + 1])),
        Error::LimitExceeded { .. }
    );
    assert_error!(queue.launch(add(1, &a).groups(1, [4, 0])), Error::EmptyGroup { .. });
    queue.finish()
}

fn more_groups_than_a_grid_holds(rig: &Rig) -> Result<()> {
    let (queue, [a]) = (rig.queue(Order::InOrder)?, rig.buffers([1])?);
    assert_error!(
        queue.launch(add(1, &a).groups([1, 65_536], 1)),
        Error::LimitExceeded { limit: Limit::GroupCount(1), .. },
        "along y",
        65_535
    );
    assert_error!(
        queue.launch(add(1, &a).groups(1 << 32, 1)),
        Error::LimitExceeded { limit: Limit::GroupCount(0), .. }
    );
    assert_error!(
        queue.launch(add(1, &a).groups([1 << 20, 1 << 15], 1)),
        Error::LimitExceeded { limit: Limit::Groups, .. }
    );
    assert_error!(
        queue.launch(add(1, &a).over([usize::MAX; 3])),
        Error::LimitExceeded { limit: Limit::GroupCount(0), .. }
    );
    queue.finish()
}

fn more_items_than_a_dispatch_holds(rig: &Rig) -> Result<()> {
    let (queue, [a], max) =
        (rig.queue(Order::InOrder)?, rig.buffers([1])?, rig.device.info().max_items());
    // The last group of the first is not whole, and would end beyond the limit.
    for launch in [add(1, &a).over(max), add(1, &a).groups(max / 64 + 1, 64)] {
        assert_error!(queue.launch(launch), Error::LimitExceeded { limit: Limit::Items, .. }, max);
    }
    queue.finish()
}

fn more_memory_than_there_is(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    for len in [usize::MAX, usize::MAX / 8 + 2, 1 << 45] {
        assert_error!(
            queue.zeros::<u64>(len),
            Error::LimitExceeded { limit: Limit::Allocation, .. },
            "memory"
        );
        assert_error!(
            rig.device.pinned::<u64>(len),
            Error::LimitExceeded { limit: Limit::Allocation, .. }
        );
    }
    assert_error!(queue.zeros::<u8>(rig.device.info().memory() + 1), Error::LimitExceeded { .. });
    assert_eq!(queue.read(&queue.upload(&[1, 2])?)?, [1, 2]);
    Ok(())
}

fn native_queue_where_there_is_none(rig: &Rig) -> Result<()> {
    let built = rig.builder(Order::InOrder).native_out_of_order().build();
    assert_error!(built, Error::Unsupported { capability: Capability::NativeOutOfOrder, .. });
    Ok(())
}
