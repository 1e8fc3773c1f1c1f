//! Memory and streams that are shared with other code.
//!
//! A queue of the same device plays that code. It works on a buffer whose memory the case imports a second time, so nothing
//! orders the two but what the case asks for.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use anabranch::native::{Export, ForeignMemory, Stream, reads, writes, writes_view};
use anabranch::prelude::*;
use anabranch::{Capability, Dialect, Error, LayoutProblem, Result};
use cl3::memory::{CL_MEM_READ_ONLY, CL_MEM_READ_WRITE, cl_buffer_region};

use crate::rig::{LEN, ORDERS, Rig, add, reopen, spoil};

cases![
    import_is_a_buffer_like_any_other if shares_memory,
    owner_is_dropped_once_the_memory_is_idle if shares_memory,
    #[alone] freeing_idle_memory_waits_for_an_owner_that_is_being_dropped if shares_memory,
    import_refuses_memory_that_does_not_suit if shares_memory,
    import_refuses_memory_of_another_device if has_streams,
    commands_on_a_new_import_follow_those_on_the_old if shares_memory,
    imports_of_one_buffer_in_parts_stay_apart if shares_memory,
    recording_keeps_its_imports_from_being_imported_again if shares_memory,
    loop_lets_go_of_a_flag_that_its_body_does_not_use if shares_memory,
    read_only_import_refuses_every_write if shares_memory,
    export_keeps_its_memory_from_the_pool if shares_memory,
    #[alone] acquire_follows_a_slow_producer_without_waiting if has_streams,
    #[alone] release_holds_back_a_consumer_without_waiting if has_streams,
    release_waits_for_a_host_task_and_refuses_a_user_event if has_streams,
    failure_holds_up_neither_stream if has_streams,
    release_to_host_waits_and_reports_failure,
    sub_buffers_and_restricted_buffers_are_told_apart if is_opencl,
    device_without_foreign_memory_says_so if |rig| shares_memory(rig).err().map(drop).ok_or("it has it".into()),
];

pub(crate) fn shares_memory(rig: &Rig) -> std::result::Result<(), String> {
    rig.has(Capability::ForeignMemory)
}

pub(crate) fn has_streams(rig: &Rig) -> std::result::Result<(), String> {
    rig.has(Capability::NativeCode)
}

fn is_opencl(rig: &Rig) -> std::result::Result<(), String> {
    (rig.device.info().dialect() == Some(Dialect::OpenCl))
        .then_some(())
        .ok_or("it is not OpenCL".into())
}

/// Where an export's memory is, `skip` bytes on.
fn place(export: &Export, skip: usize) -> ForeignMemory {
    match export.device().backend() {
        "opencl" | "twin_opencl" => {
            ForeignMemory::cl_mem(export.memory().handle(), export.memory().offset() + skip)
        }
        _ => ForeignMemory::pointer(export.memory().pointer().wrapping_byte_add(skip)),
    }
}

/// The first `len` elements of an export as an import. The cases order the two buffers themselves.
pub(crate) fn alias(queue: &Queue, export: Export, len: usize) -> Result<Buffer<u32>> {
    // SAFETY: the export has this memory and keeps it alive.
    unsafe { queue.import(place(&export, 0), len, export) }
}

fn whole_alias(queue: &Queue, buffer: &Buffer<u32>) -> Result<Buffer<u32>> {
    alias(queue, buffer.export()?, buffer.len())
}

/// An in-order queue that stands for other code, and the stream that all its commands go on.
pub(crate) fn other_code(rig: &Rig) -> Result<(Queue, Stream)> {
    let queue = rig.device.queue_builder(Order::InOrder).without_batching().build()?;
    let (sender, stream) = channel();
    // SAFETY: the closure enqueues nothing, and streams are never destroyed.
    unsafe { queue.native("tell", [], move |stream, []| Ok(sender.send(stream)?)) }?.wait()?;
    Ok((queue, stream.recv().expect("the closure has run")))
}

fn import_is_a_buffer_like_any_other(rig: &Rig) -> Result<()> {
    let (queue, far) = (rig.queue(Order::OutOfOrder)?, crate::rig::cpu(32).queue(Order::InOrder)?);
    // Each start has another alignment.
    for first in [0, 1, 2, 4, 33] {
        let original = queue.upload(&Vec::from_iter(0..5000))?;
        queue.finish()?;
        let imported = whole_alias(&queue, &original.slice(first..first + 4500)?)?;
        assert_eq!((imported.len(), imported.device()), (4500, rig.device.spec()));
        let graph = rig.device.record(|queue| queue.fill(&imported.slice(..1)?, 7).map(drop))?;
        let there = far.zeros(4500)?;
        queue.replay(&graph)?;
        queue.launch(add(10, &imported).over(4500))?;
        queue.copy(&imported, &there)?;
        far.launch(add(100, &there).over(4500))?;
        far.copy(&there, &imported)?;
        queue.release_to_host([writes(&imported)])?;
        let mut expected = Vec::from_iter(0..5000);
        expected[first] = 7;
        expected[first..][..4500].iter_mut().for_each(|value| *value += 110);
        assert_eq!(queue.read(&original)?, expected);

        let strict = rig.builder(Order::OutOfOrder).strict().build()?;
        strict.fill(&imported.slice(2..5)?, 0)?;
        assert_error!(strict.read(&imported), Error::Hazard { ref bytes, .. } if *bytes == (8..20), "[2..5]");
        strict.finish()?;
    }
    Ok(())
}

/// An import, and a channel that is closed when its owner is dropped.
fn watched(queue: &Queue, buffer: &Buffer<u32>) -> Result<(Buffer<u32>, Receiver<()>)> {
    let (export, (sender, owner)) = (buffer.export()?, channel());
    // SAFETY: the export has this memory and keeps it alive.
    Ok((unsafe { queue.import(place(&export, 0), buffer.len(), (export, sender)) }?, owner))
}

fn is_dropped_within(owner: &Receiver<()>, seconds: u64) -> bool {
    owner.recv_timeout(Duration::from_secs(seconds)) == Err(RecvTimeoutError::Disconnected)
}

fn owner_is_dropped_once_the_memory_is_idle(rig: &Rig) -> Result<()> {
    let (queue, [source, original]) = (rig.queue(Order::InOrder)?, rig.buffers([5, 0])?);
    let (imported, owner) = watched(&queue, &original)?;
    let slice = imported.slice(1..)?;
    queue.fill(&imported, 1)?.wait()?;
    drop(imported);
    assert!(!is_dropped_within(&owner, 0));
    drop(slice);
    assert!(is_dropped_within(&owner, 0));

    let ((imported, owner), gate) = (watched(&queue, &original)?, UserEvent::new());
    let copy = queue.after([&gate.event()]).launch(rig.slow_copy(&source, &imported))?;
    drop(imported);
    rig.device.free_idle_memory();
    assert!(!is_dropped_within(&owner, 0));
    gate.complete();
    // With no further call.
    assert!(is_dropped_within(&owner, 20));
    rig.assert_copied(&copy, &original, 5)?;

    struct Panics;
    impl Drop for Panics {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new("on purpose"));
        }
    }
    // SAFETY: the buffer outlives the import.
    let imported = unsafe { queue.import::<u32>(place(&original.export()?, 0), LEN, Panics) }?;
    assert_eq!(queue.read(&imported)?, [5; LEN]);
    Ok(())
}

fn import_refuses_memory_that_does_not_suit(rig: &Rig) -> Result<()> {
    let (queue, [original]) = (rig.queue(Order::InOrder)?, rig.buffers([0])?);
    let (export, null) = (original.export()?, ForeignMemory::pointer(null_mut()));
    // SAFETY: the buffer outlives each import, and those that it does not have the memory for are refused.
    let import =
        |memory: ForeignMemory, len: usize| unsafe { queue.import::<u32>(memory, len, ()) };
    assert_error!(
        import(place(&export, 2), 1),
        Error::Layout { problem: LayoutProblem::Alignment, .. }
    );
    assert_error!(import(null, 1), Error::InvalidArgument { argument: "memory", .. }, "null");
    assert_error!(import(place(&export, 0), usize::MAX), Error::LimitExceeded { .. });
    assert_eq!(queue.read(&import(null, 0)?)?.len(), 0);
    assert_error!(import(place(&export, 4), 2)?.cast::<u64>(), Error::Layout { .. });

    let middle = import(place(&export, 16), 4)?;
    for (skip, len) in [(16, 4), (0, 5), (28, 4), (20, 1), (0, LEN)] {
        assert_error!(import(place(&export, skip), len), Error::ImportedTwice { .. }, "interop.rs");
    }
    let _neighbours = [import(place(&export, 0), 4)?, import(place(&export, 32), 4)?];
    let graph = rig.device.record(|queue| queue.fill(&middle, 1).map(drop))?;
    drop(middle);
    assert_error!(import(place(&export, 16), 4), Error::ImportedTwice { .. });
    drop(graph);
    import(place(&export, 16), 4)?;
    assert_error!(Buffer::roaming(&[1])?.export(), Error::InvalidArgument { .. }, "roaming");
    Ok(())
}

fn import_refuses_memory_of_another_device(rig: &Rig) -> Result<()> {
    let (queue, [original]) = (rig.queue(Order::InOrder)?, rig.buffers([0])?);
    let mut on_host = [0u32; LEN];
    // SAFETY: each is refused.
    let import =
        |memory: ForeignMemory, len: usize| unsafe { queue.import::<u32>(memory, len, ()) };
    if rig.device.info().dialect() != Some(Dialect::Hip) {
        assert_error!(
            import(place(&original.export()?, 0), 1 << 28),
            Error::InvalidArgument { .. },
            "within"
        );
    }
    if is_opencl(rig).is_ok() {
        let twin = Device::from_driver("twin_opencl", reopen(&rig.device).expect("it opens twice"));
        let theirs = twin.queue(Order::InOrder)?.uninit::<u32>(LEN)?;
        assert_error!(
            import(place(&theirs.export()?, 0), LEN),
            Error::InvalidArgument { .. },
            "context"
        );
        let (_, stream) = other_code(&Rig::new(twin, false))?;
        // SAFETY: the stream is live, and is refused.
        let acquired = unsafe { queue.acquire(stream, []) };
        assert_error!(acquired, Error::Driver { .. }, "another context");
        return Ok(());
    }
    let host = ForeignMemory::pointer(on_host.as_mut_ptr().cast());
    assert_error!(import(host, LEN), Error::InvalidArgument { .. }, "device memory");
    let (backend, index) = (rig.device.spec().backend(), rig.device.spec().index());
    if let Ok(next) = Device::open(&format!("{backend}:{}", index + 1)) {
        let theirs = next.queue(Order::InOrder)?.uninit::<u32>(LEN)?;
        assert_error!(import(place(&theirs.export()?, 0), LEN), Error::WrongDevice { owner, .. } if owner == next.spec());
    }
    Ok(())
}

fn commands_on_a_new_import_follow_those_on_the_old(rig: &Rig) -> Result<()> {
    let ([first, second], [source, original]) =
        (rig.queues(Order::OutOfOrder)?, rig.buffers([5, 0])?);
    let (gate, strict) = (UserEvent::new(), rig.builder(Order::OutOfOrder).strict().build()?);
    first.after([&gate.event()]).copy(&source, &whole_alias(&first, &original)?)?;
    // One that gets no command passes the order on.
    drop(whole_alias(&first, &original)?);
    for _ in 0..200 {
        strict.launch(add(1, &whole_alias(&first, &original.slice(..4)?)?).over(4))?;
    }
    let rest = second.launch(add(2, &whole_alias(&first, &original.slice(8..)?)?).over(8))?;
    assert!(!rest.is_complete()?);
    gate.complete();
    assert_eq!(
        second.read(&whole_alias(&first, &original)?)?,
        [&[205; 4][..], &[5; 4], &[7; 8]].concat()
    );

    // Its failure marks go with it, since other code may have written the memory.
    first.launch(spoil(&whole_alias(&first, &original)?).over(1))?;
    assert_eq!(second.read(&whole_alias(&first, &original)?)?.len(), LEN);
    Ok(())
}

fn imports_of_one_buffer_in_parts_stay_apart(rig: &Rig) -> Result<()> {
    let (queue, gate) = (rig.queue(Order::OutOfOrder)?, UserEvent::new());
    let original = queue.uninit::<u32>(2000)?;
    let part = |at: usize| whole_alias(&queue, &original.slice(at..=at)?);
    let held = queue.after([&gate.event()]).fill(&part(0)?, 9)?;
    let parts = (1..2000).map(part).collect::<Result<Vec<_>>>()?;
    queue.fill(&parts[0], 1)?.wait()?;
    assert_error!(part(1000), Error::ImportedTwice { .. });
    let again = queue.launch(add(1, &part(0)?).over(1))?;
    assert!(!held.is_complete()? && !again.is_complete()?);
    gate.complete();
    queue.finish()?;
    assert_eq!(queue.read(&original.slice(..2)?)?, [10, 1]);
    Ok(())
}

fn read_only_import_refuses_every_write(rig: &Rig) -> Result<()> {
    let (queue, [original, other]) = (rig.queue(Order::InOrder)?, rig.buffers([3, 0])?);
    // SAFETY: the buffer outlives the import.
    let imported =
        unsafe { queue.import::<u32>(place(&original.export()?, 0).read_only(), LEN, ()) }?;
    let graph = rig.device.record(|queue| queue.fill(&other, 1).map(drop))?;
    for refused in [
        queue.fill(&imported, 1).map(drop),
        queue.write(&imported, &[1; LEN]).map(drop),
        queue.copy(&other, &imported).map(drop),
        queue.launch(add(1, &imported.slice(1..)?).over(1)).map(drop),
        queue.fill_view(&imported.view([4, 4])?.transposed(), 1).map(drop),
        graph.change().buffer(&other, &imported).build().map(drop),
    ] {
        assert_error!(refused, Error::InvalidArgument { .. }, "read-only");
    }
    queue.copy(&imported, &other)?;
    assert_eq!((queue.read(&other)?, imported.export()?.is_read_only()), (vec![3; LEN], true));
    Ok(())
}

fn export_keeps_its_memory_from_the_pool(rig: &Rig) -> Result<()> {
    let (queue, [original]) = (rig.queue(Order::InOrder)?, rig.buffers([3])?);
    let export = original.export()?;
    drop(original);
    let _others = rig.buffers([1; 8])?;
    assert_eq!(queue.read(&alias(&queue, export, LEN)?)?, [3; LEN]);
    Ok(())
}

fn acquire_follows_a_slow_producer_without_waiting(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let ((theirs, stream), [first, second]) = (other_code(rig)?, rig.queues(order)?);
        let [source, original] = rig.buffers([7, 0])?;
        let (imported, gate) = (whole_alias(&first, &original)?, UserEvent::new());
        let produced = theirs.launch(rig.copy_taking(100, &source, &original))?;
        // SAFETY: the stream is live.
        unsafe { first.acquire(stream, [writes(&imported)]) }?;
        second.launch(add(1, &imported).over(LEN))?;
        assert!(!produced.is_complete()?);
        assert_eq!(second.read(&imported)?, [8; LEN]);

        // One that is held stands for the stream's work at the time of the call.
        theirs.launch(rig.slow_copy(&source, &original))?;
        // SAFETY: the stream is live.
        let acquired = unsafe { first.after([&gate.event()]).acquire(stream, []) }?;
        gate.complete();
        assert_eq!(second.after([&acquired]).read(&imported)?, [7; LEN]);
    }
    Ok(())
}

fn release_holds_back_a_consumer_without_waiting(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let ((theirs, stream), [first, second]) = (other_code(rig)?, rig.queues(order)?);
        let [source, original] = rig.buffers([7, 0])?;
        let imported = whole_alias(&first, &original)?;
        let produced = first.launch(rig.copy_taking(100, &source, &imported))?;
        // SAFETY: the stream is live.
        unsafe {
            second.release(stream, [writes_view(&imported.view([4, 4])?.slice((.., ..2))?)])
        }?;
        theirs.launch(add(1, &original).over(LEN))?;
        assert!(!produced.is_complete()?);
        assert_eq!(theirs.read(&original)?, [8; LEN]);

        let strict = rig.builder(order).strict().build()?;
        first.fill(&imported, 0)?;
        // SAFETY: the stream is live.
        assert_error!(unsafe { strict.release(stream, [reads(&imported)]) }, Error::Hazard { .. });
    }
    Ok(())
}

fn release_waits_for_a_host_task_and_refuses_a_user_event(rig: &Rig) -> Result<()> {
    let ((theirs, stream), queue) = (other_code(rig)?, rig.queue(Order::OutOfOrder)?);
    let ([original], pinned, gate) = (rig.buffers([0])?, rig.device.pinned(LEN)?, UserEvent::new());
    let imported = whole_alias(&queue, &original)?;
    queue.after([&gate.event()]).host_task((), &pinned, |(), values| {
        values.fill(4);
        Ok(())
    })?;
    queue.copy(&pinned, &imported)?;
    // SAFETY: the stream is live.
    let release = || unsafe { queue.release(stream, [reads(&imported)]) };
    assert_error!(release(), Error::Held { .. }, "release (");
    gate.complete();
    release()?;
    assert_eq!(theirs.read(&original)?, [4; LEN]);
    let recorded = rig.device.record(|queue| {
        // SAFETY: the stream is live.
        unsafe { queue.acquire(stream, []).or_else(|_| queue.release(stream, [])) }.map(drop)
    });
    assert_error!(recorded, Error::Recording { .. });
    Ok(())
}

fn failure_holds_up_neither_stream(rig: &Rig) -> Result<()> {
    let ((theirs, stream), queue) = (other_code(rig)?, rig.queue(Order::InOrder)?);
    let [source, original] = rig.buffers([7, 0])?;
    let imported = whole_alias(&queue, &original)?;
    assert_error!(queue.launch(spoil(&imported).over(1))?.wait(), Error::KernelFault { .. });
    // SAFETY: the stream is live.
    let (released, produced, acquired) = unsafe {
        let released = queue.release(stream, [reads(&imported)])?;
        (
            released,
            theirs.launch(rig.slow_copy(&source, &original))?,
            queue.acquire(stream, [writes(&imported)])?,
        )
    };
    assert_error!(released.wait(), Error::KernelFault { .. });
    assert_error!(acquired.wait(), Error::KernelFault { .. });
    // That only clears the marks, and the read follows nothing of the other stream.
    queue.discard(&imported)?;
    assert_eq!(queue.read(&imported)?, [7; LEN]);
    produced.wait()
}

fn release_to_host_waits_and_reports_failure(rig: &Rig) -> Result<()> {
    let ([first, second], [source, values]) =
        (rig.queues(Order::OutOfOrder)?, rig.buffers([7, 0])?);
    let copy = first.launch(rig.slow_copy(&source, &values))?;
    second.release_to_host([writes(&source)])?;
    rig.assert_copied(&copy, &values, 7)?;
    first.launch(spoil(&values).over(1))?;
    assert_error!(second.release_to_host([reads(&values)]), Error::KernelFault { .. });
    Ok(())
}

fn sub_buffers_and_restricted_buffers_are_told_apart(rig: &Rig) -> Result<()> {
    let (queue, context) =
        (rig.queue(Order::InOrder)?, rig.device.native_context()?.expect("OpenCL has one"));
    // SAFETY: the context is live, the region lies within the buffer, and the buffers are released only at the end.
    unsafe {
        let create =
            |flags: u64| cl3::memory::create_buffer(context, flags, 1 << 16, null_mut()).unwrap();
        let (whole, restricted) = (create(CL_MEM_READ_WRITE), create(CL_MEM_READ_ONLY));
        let region = cl_buffer_region { origin: 1 << 15, size: 64 };
        let kind = cl3::memory::CL_BUFFER_CREATE_TYPE_REGION;
        let part =
            cl3::memory::create_sub_buffer(whole, 0, kind, (&raw const region).cast()).unwrap();
        let import = |buffer: *mut c_void, offset: usize, len: usize| {
            queue.import::<u32>(ForeignMemory::cl_mem(buffer, offset), len, ())
        };
        assert_error!(import(restricted, 0, 1), Error::InvalidArgument { .. }, "read and write");
        assert_error!(import(part, 4, LEN), Error::InvalidArgument { .. }, "within");
        let in_part = import(part, 4, 2)?;
        queue.write(&in_part, &[1, 2]).and(queue.launch(add(1, &in_part).over(2)))?;
        assert_error!(import(whole, (1 << 15) + 8, 1), Error::ImportedTwice { .. });
        drop(in_part);
        assert_eq!(queue.read(&import(whole, (1 << 15) + 4, 2)?)?, [2, 3]);
        [part, whole, restricted]
            .into_iter()
            .for_each(|it| cl3::memory::release_mem_object(it).unwrap());
    }
    Ok(())
}

fn device_without_foreign_memory_says_so(rig: &Rig) -> Result<()> {
    let (queue, [values], null) = (rig.queue(Order::InOrder)?, rig.buffers([0])?, null_mut());
    // SAFETY: each is refused.
    let (import, acquire) = unsafe {
        (
            queue.import::<u32>(ForeignMemory::pointer(null), 1, ()),
            queue.acquire(Stream::from_handle(null), []),
        )
    };
    assert_error!(import, Error::Unsupported { capability: Capability::ForeignMemory, .. });
    assert_error!(
        values.export(),
        Error::Unsupported { capability: Capability::ForeignMemory, .. }
    );
    assert_error!(acquire, Error::Unsupported { capability: Capability::NativeCode, .. });
    Ok(())
}

fn recording_keeps_its_imports_from_being_imported_again(rig: &Rig) -> Result<()> {
    let (queue, [original]) = (rig.queue(Order::InOrder)?, rig.buffers([0])?);
    queue.finish()?;
    let step = |on: &Queue| on.launch(add(1, &whole_alias(&queue, &original)?).over(LEN)).map(drop);
    let twice = rig.device.record(|queue| step(queue).and_then(|()| step(queue)));
    assert_error!(twice, Error::ImportedTwice { .. });
    queue.replay(&rig.device.record(step)?)?.wait()?;
    assert_eq!(queue.read(&original)?, [1; LEN]);
    Ok(())
}

fn loop_lets_go_of_a_flag_that_its_body_does_not_use(rig: &Rig) -> Result<()> {
    let (queue, [values]) = (rig.queue(Order::InOrder)?, rig.buffers([0])?);
    let flag = queue.upload(&[1])?;
    queue.finish()?;
    let round = rig.device.record(|queue| queue.launch(add(1, &values).over(LEN)).map(drop))?;
    for _ in 0..2 {
        queue.replay_while(&round, &whole_alias(&queue, &flag)?, 3)?;
    }
    assert_eq!(queue.read(&values)?, [6; LEN]);
    Ok(())
}

fn freeing_idle_memory_waits_for_an_owner_that_is_being_dropped(rig: &Rig) -> Result<()> {
    struct Slow(std::sync::mpsc::Sender<&'static str>);
    impl Drop for Slow {
        fn drop(&mut self) {
            let _ = self.0.send("started");
            std::thread::sleep(Duration::from_millis(50));
            let _ = self.0.send("ended");
        }
    }
    let (queue, [original], gate) =
        (rig.queue(Order::InOrder)?, rig.buffers([0])?, UserEvent::new());
    let (sender, drops) = channel();
    queue.finish()?;
    // SAFETY: the buffer outlives the import, and is not used meanwhile.
    let imported =
        unsafe { queue.import::<u32>(place(&original.export()?, 0), LEN, Slow(sender)) }?;
    queue.after([&gate.event()]).fill(&imported, 1)?;
    drop(imported);
    gate.complete();
    assert_eq!(drops.recv(), Ok("started"));
    rig.device.free_idle_memory();
    assert_eq!(drops.try_recv(), Ok("ended"));
    Ok(())
}
