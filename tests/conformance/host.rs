//! The host takes its turn like any command.

use anabranch::prelude::*;
use anabranch::{Error, Result};

use crate::rig::{LEN, Rig};

cases![
    read_guard_waits_for_the_writer,
    write_guard_waits_for_readers,
    conflict_with_a_live_guard_is_an_error,
    guards_of_disjoint_slices_are_independent,
    write_is_done_with_its_slice_on_return,
    held_write_keeps_a_copy_and_does_not_wait,
];

fn read_guard_waits_for_the_writer(rig: &Rig) -> Result<()> {
    let (queue, [a, b], pinned) =
        (rig.queue(Order::OutOfOrder)?, rig.buffers([1, 2])?, rig.device.pinned::<u32>(LEN)?);
    queue.launch(rig.slow_copy(&a, &b))?;
    queue.copy(&b, &pinned)?;
    assert_eq!(*pinned.slice(3..5)?.read()?, [1, 1]);
    Ok(())
}

fn write_guard_waits_for_readers(rig: &Rig) -> Result<()> {
    let (queue, [a, b], pinned) =
        (rig.queue(Order::InOrder)?, rig.buffers([1, 2])?, rig.device.pinned::<u32>(LEN)?);
    pinned.write()?.fill(3);
    queue.launch(rig.slow_copy(&a, &b))?;
    queue.copy(&pinned, &b)?;
    pinned.write()?.fill(4);
    assert_eq!(queue.read(&b)?, [3; LEN]);
    Ok(())
}

fn conflict_with_a_live_guard_is_an_error(rig: &Rig) -> Result<()> {
    let (queue, [a], pinned) =
        (rig.queue(Order::InOrder)?, rig.buffers([1])?, rig.device.pinned::<u32>(LEN)?);
    let (writing, line) = (pinned.write()?, line!());
    assert_error!(
        queue.copy(&pinned, &a),
        Error::Guarded { .. },
        format!("write guard ({}:{line})", file!())
    );
    assert_error!(pinned.read(), Error::Guarded { .. });
    assert_error!(pinned.slice(15..)?.write(), Error::Guarded { ref bytes, .. } if *bytes == (60..64));
    drop(writing);

    let [first, second] = [pinned.read(), pinned.read()];
    queue.copy(&pinned, &a)?;
    drop(first?);
    assert_error!(queue.copy(&a, &pinned), Error::Guarded { .. }, "read guard");
    assert_error!(pinned.write(), Error::Guarded { .. });
    drop(second?);
    queue.copy(&a, &pinned)?;
    queue.finish()
}

fn guards_of_disjoint_slices_are_independent(rig: &Rig) -> Result<()> {
    let (queue, [a], gate) = (rig.queue(Order::InOrder)?, rig.buffers([1])?, UserEvent::new());
    let pinned = rig.device.pinned::<u32>(2 * LEN)?;
    queue.after([&gate.event()]).copy(&a, &pinned.slice(..LEN)?)?;
    let mut upper = pinned.slice(LEN..)?.write()?;
    upper.fill(2);
    gate.complete();
    assert_eq!(*pinned.slice(..LEN)?.read()?, [1; LEN]);
    drop(upper);
    assert_eq!(*pinned.slice(LEN - 1..=LEN)?.read()?, [1, 2]);
    Ok(())
}

fn write_is_done_with_its_slice_on_return(rig: &Rig) -> Result<()> {
    let (queue, [a, b]) = (rig.queue(Order::InOrder)?, rig.buffers([1, 2])?);
    let mut data = vec![3; LEN];
    queue.launch(rig.slow_copy(&a, &b))?;
    queue.write(&b, &data)?;
    let uploaded = queue.upload(&data)?;
    data.fill(4);
    assert_eq!([queue.read(&b)?, queue.read(&uploaded)?], [[3; LEN]; 2]);
    Ok(())
}

/// More than all the staging memory, which held writes must not take.
fn held_write_keeps_a_copy_and_does_not_wait(rig: &Rig) -> Result<()> {
    let ([held, free], gate) = (rig.queues(Order::InOrder)?, UserEvent::new());
    held.wait_for([&gate.event()])?;
    let buffers: Vec<_> =
        (0..5u8).map(|value| held.upload(&vec![value; 17 << 20])).collect::<Result<_>>()?;
    assert_eq!(free.read(&free.upload(&[9u8; 3])?)?, [9; 3]);
    gate.complete();
    for (value, buffer) in (0..).zip(&buffers) {
        assert!(held.read(buffer)? == vec![value; 17 << 20]);
    }
    Ok(())
}
