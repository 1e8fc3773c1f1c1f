//! The escape hatches: kernels in a driver's own language, and closures that get its stream.

use std::ptr::null;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use anabranch::Outcome;
use anabranch::native::{Memory, Stream, reads, writes};
use anabranch::prelude::*;
use anabranch::{Capability, Dialect, Error, Result};

use crate::rig::{LEN, ORDERS, Rig, add};

cases![
    native_kernel_is_ordered_by_its_signature if is_native,
    native_kernel_takes_slices_and_shared_memory if is_native,
    native_kernel_that_cannot_run_says_why if is_native,
    native_command_is_ordered_by_its_accesses if is_native,
    native_command_fails_with_its_error_or_panic if is_native,
    graph_holds_a_recordable_closure if is_native,
    recordable_closure_outlives_its_work if is_native,
    recorded_closure_fails_only_its_own_replay if is_native,
    closure_that_spoils_its_capture_is_called_at_each_replay if |rig| (rig.device.spec().backend() == "cuda").then_some(()).ok_or("it captures nothing".into()),
    device_without_native_code_says_so if |rig| is_native(rig).err().map(drop).ok_or("it has it".into()),
];

fn is_native(rig: &Rig) -> std::result::Result<(), String> {
    rig.has(Capability::NativeCode)
}

const CUDA: &str = "
    __global__ void reverse_and_scale(short factor, const unsigned *from, unsigned *to) {
        extern __shared__ unsigned tile[];
        tile[threadIdx.x] = from[threadIdx.x];
        __syncthreads();
        to[threadIdx.x] = factor * tile[blockDim.x - 1 - threadIdx.x];
    }";

const OPENCL: &str = "
    kernel void reverse_and_scale(short factor, global const uint *from, global uint *to, local uint *tile) {
        tile[get_local_id(0)] = from[get_local_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        to[get_local_id(0)] = factor * tile[get_local_size(0) - 1 - get_local_id(0)];
    }";

/// # Safety
/// There is one group, and each slice has an element for each of its items.
#[kernel(cuda = CUDA, hip = CUDA, opencl = OPENCL, entry = "reverse_and_scale")]
unsafe fn scale(factor: i16, from: &[u32], to: &mut [u32], tile: SharedSlice<u32>);

fn scaled(factor: i16, from: &Buffer<u32>, to: &Buffer<u32>) -> anabranch::Launch {
    assert!(from.len() >= LEN && to.len() >= LEN);
    // SAFETY: the lengths have been checked, and there is one group.
    unsafe { scale(factor, from, to, LEN) }.groups(1, LEN)
}

/// Enqueues a copy of [`LEN`] elements with the driver's own call.
///
/// # Safety
/// The stream is of the dialect's driver, and both sides have that many elements.
unsafe fn driver_copy(
    dialect: Option<Dialect>,
    stream: Stream,
    [from, to]: [Memory; 2],
) -> Outcome {
    let (stream, size) = (stream.handle(), LEN * size_of::<u32>());
    // SAFETY: passed on to the caller.
    unsafe {
        if dialect == Some(Dialect::Cuda) {
            let [from, to] = [from, to].map(|memory| memory.pointer() as u64);
            return Ok(cudarc::driver::result::memcpy_dtod_async(to, from, size, stream.cast())?);
        }
        if dialect == Some(Dialect::Hip) {
            let copy = anabranch_hip::Rocm::find()?.table.hipMemcpyAsync;
            let status = copy(
                to.pointer(),
                from.pointer(),
                size,
                anabranch_hip::sys::hipMemcpyDeviceToDevice,
                stream,
            );
            return if status == 0 { Ok(()) } else { Err(status.to_string().into()) };
        }
        let (a, b) = (from.handle(), to.handle());
        cl3::command_queue::enqueue_copy_buffer(
            stream,
            a,
            b,
            from.offset(),
            to.offset(),
            size,
            0,
            null(),
        )
        .and_then(|event| cl3::event::release_event(event))
        .map_err(|code| code.to_string().into())
    }
}

fn copied(queue: anabranch::After<'_>, from: &Buffer<u32>, to: &Buffer<u32>) -> Result<Event> {
    assert!(from.len() == LEN && to.len() == LEN);
    let dialect = queue.device_info().dialect();
    // SAFETY: the copy goes on the stream, and reads and writes exactly the accesses.
    unsafe {
        queue.native("driver_copy", [reads(from), writes(to)], move |stream, both| {
            driver_copy(dialect, stream, both)
        })
    }
}

/// `step` must wait for a slow writer of its input, and a later writer of that must wait for `step`.
fn check_order(
    rig: &Rig,
    step: impl Fn(&Queue, &Buffer<u32>, &Buffer<u32>) -> Result<Event>,
) -> Result<()> {
    for order in ORDERS {
        let ([first, second, third], [a, b, c]) = (rig.queues(order)?, rig.buffers([7, 0, 0])?);
        step(&second, &b, &c)?.wait()?;
        first.launch(rig.slow_copy(&a, &b))?;
        step(&second, &b, &c)?;
        third.fill(&b, 1)?;
        third.launch(add(1, &c).over(LEN))?;
        assert_eq!(first.read(&c)?, [8; LEN]);

        let strict = rig.builder(order).strict().build()?;
        first.fill(&b, 2)?;
        assert_error!(step(&strict, &b, &c), Error::Hazard { .. });
        assert_error!(step(&second, &c, &c), Error::Aliased { .. });
    }
    Ok(())
}

fn native_kernel_is_ordered_by_its_signature(rig: &Rig) -> Result<()> {
    check_order(rig, |queue, from, to| queue.launch(scaled(1, from, to)))
}

fn native_kernel_takes_slices_and_shared_memory(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let (from, to) = (queue.upload(&Vec::from_iter(0..2000))?, queue.zeros(2000)?);
    queue.launch(scaled(3, &from.slice(1024..)?, &to.slice(1024..)?))?;
    let expected = (1024..1024 + LEN as u32).rev().map(|value| 3 * value).chain([0]);
    assert_eq!(
        queue.read(&to)?[1023..][..LEN + 2],
        Vec::from_iter([0].into_iter().chain(expected))
    );

    queue.launch(scaled(2, &from.slice(..LEN)?, &from.slice(1024..)?))?;
    assert_eq!(queue.read(&from)?[1023..1026], [1023, 30, 28]);

    let skewed = queue.launch(scaled(1, &from.slice(1..)?, &to));
    if rig.device.info().dialect() == Some(Dialect::OpenCl) {
        assert_error!(
            skewed,
            Error::InvalidArgument { argument: "from", .. },
            "starts at a multiple of"
        );
    } else {
        assert_eq!(skewed.and_then(|_| queue.read(&to))?[0], LEN as u32);
    }
    Ok(())
}

fn native_kernel_that_cannot_run_says_why(rig: &Rig) -> Result<()> {
    /// # Safety
    /// It never runs.
    #[kernel(
        cuda = "not_a_type broken;",
        hip = "not_a_type broken;",
        opencl = "not_a_type broken;"
    )]
    unsafe fn broken();
    /// # Safety
    /// It does nothing.
    #[kernel(hip = "__global__ void only_hip() {}")]
    unsafe fn only_hip();
    /// # Safety
    /// It does nothing.
    #[kernel(cuda = "__global__ void only_cuda() {}")]
    unsafe fn only_cuda();
    let elsewhere =
        if rig.device.info().dialect() == Some(Dialect::Hip) { only_cuda } else { only_hip };
    let (queue, [a, b]) = (rig.queue(Order::InOrder)?, rig.buffers([1, 2])?);
    // SAFETY: each launch is refused.
    let (broken, elsewhere, scale) = unsafe { (broken(), elsewhere(), scale(1, &a, &b, LEN)) };
    assert_error!(queue.launch(broken.groups(1, 1)), Error::Compile { .. }, "not_a_type");
    assert_error!(
        queue.launch(elsewhere.groups(1, 1)),
        Error::NoSource { .. },
        rig.device.info().dialect().unwrap()
    );
    assert_error!(queue.launch(scale.over(LEN)), Error::NeedsGroups { .. });
    Ok(())
}

fn native_command_is_ordered_by_its_accesses(rig: &Rig) -> Result<()> {
    check_order(rig, |queue, from, to| copied(queue.into(), from, to))?;
    let (queue, gate) = (rig.queue(Order::OutOfOrder)?, UserEvent::new());
    let (from, to) = (queue.upload(&Vec::from_iter(0..99))?, queue.zeros(99)?);
    let held =
        copied(queue.after([&gate.event()]), &from.slice(3..3 + LEN)?, &to.slice(50..50 + LEN)?)?;
    drop(from);
    assert!(!held.is_complete()?);
    gate.complete();
    assert_eq!(queue.read(&to)?[49..52], [0, 3, 4]);
    Ok(())
}

fn native_command_fails_with_its_error_or_panic(rig: &Rig) -> Result<()> {
    let (queue, [a, b]) = (rig.queue(Order::InOrder)?, rig.buffers([1, 2])?);
    // SAFETY: neither closure enqueues anything.
    let (refused, panicked) = unsafe {
        let panic = || std::panic::resume_unwind(Box::new("on purpose"));
        (
            queue.native("refuse", [writes(&a)], |_, _| Err("no licence".into()))?,
            queue.native("panic", [], move |_, _| panic())?,
        )
    };
    assert_error!(refused.wait(), Error::NativeFailed { .. }, "refuse (", "no licence");
    assert_error!(panicked.wait(), Error::NativeFailed { .. }, "on purpose");
    assert_error!(queue.read(&a), Error::NativeFailed { .. }, "no licence");
    assert_eq!(queue.read(&b)?, [2; LEN]);
    Ok(())
}

/// Records a copy by the driver, whose closure counts its calls and first runs `before`.
fn record_copy(
    queue: &Queue,
    [from, to]: [&Buffer<u32>; 2],
    calls: &Arc<AtomicUsize>,
    before: fn(Stream, usize) -> Outcome,
) -> Result<Event> {
    assert!(from.len() == LEN && to.len() == LEN);
    let (dialect, calls) = (queue.device_info().dialect(), Arc::clone(calls));
    // SAFETY: each call enqueues the same copy, which reads and writes exactly the accesses.
    unsafe {
        queue.recordable_native("driver_copy", [reads(from), writes(to)], move |stream, both| {
            before(stream, calls.fetch_add(1, SeqCst))
                .and_then(|()| driver_copy(dialect, stream, both))
        })
    }
}

fn graph_holds_a_recordable_closure(rig: &Rig) -> Result<()> {
    let (queue, [a, b, c, other]) = (rig.queue(Order::OutOfOrder)?, rig.buffers([0, 0, 0, 0])?);
    let (calls, captures) = (Arc::default(), rig.device.spec().backend() == "cuda");
    let graph = rig.device.record(|queue| {
        assert_error!(copied(queue.into(), &a, &b), Error::Recording { .. });
        queue.launch(rig.copy_taking(10, &a, &b))?;
        record_copy(queue, [&b, &c], &calls, |_, _| Ok(()))?;
        queue.launch(add(1, &c).over(LEN))?;
        record_copy(queue, [&c, &a], &calls, |_, _| Ok(())).map(drop)
    })?;
    assert_eq!((graph.is_native(), graph.depth()), (captures, 4));
    for round in 1..=3 {
        queue.replay(&graph)?;
        assert_eq!(queue.read(&a)?, [round; LEN]);
    }
    assert_eq!(calls.load(SeqCst), if captures { 2 } else { 6 });

    queue.replay_while(&graph, &queue.upload(&[1])?, 4)?;
    queue.replay(&graph.change().buffer(&a, &other).build()?)?;
    record_copy(&queue, [&other, &b], &calls, |_, _| Ok(()))?;
    drop(graph);
    assert_eq!([queue.read(&a)?, queue.read(&b)?], [[7; LEN], [1; LEN]]);
    Ok(())
}

fn recordable_closure_outlives_its_work(rig: &Rig) -> Result<()> {
    let (queue, [a, b], calls) = (rig.queue(Order::InOrder)?, rig.buffers([4, 0])?, Arc::default());
    queue.launch(rig.copy_taking(30, &a, &b))?;
    let copy = record_copy(&queue, [&b, &a], &calls, |_, _| Ok(()))?;
    let is_alive = Arc::strong_count(&calls) > 1;
    assert!(is_alive || copy.is_complete()?);
    queue.finish()
}

fn recorded_closure_fails_only_its_own_replay(rig: &Rig) -> Result<()> {
    let (queue, [a, b], calls) = (rig.queue(Order::InOrder)?, rig.buffers([4, 0])?, Arc::default());
    // Where there is a capture, that fails too.
    let at_first =
        |_: Stream, call: usize| if call < 100 { Err("no licence".into()) } else { Ok(()) };
    let graph =
        rig.device.record(|queue| record_copy(queue, [&a, &b], &calls, at_first).map(drop))?;
    assert_error!(
        queue.replay(&graph)?.wait(),
        Error::NativeFailed { .. },
        "driver_copy (",
        "no licence"
    );
    calls.store(100, SeqCst);
    queue.fill(&b, 0).and(queue.replay(&graph))?.wait()?;
    assert_eq!(queue.read(&b)?, [4; LEN]);
    Ok(())
}

fn closure_that_spoils_its_capture_is_called_at_each_replay(rig: &Rig) -> Result<()> {
    let (queue, [a, b], calls) = (rig.queue(Order::InOrder)?, rig.buffers([4, 0])?, Arc::default());
    let wait = |stream: Stream, _: usize| {
        // SAFETY: the stream is live.
        Ok(unsafe { cudarc::driver::result::stream::synchronize(stream.handle().cast()) }?)
    };
    let graph = rig.device.record(|queue| {
        queue.launch(add(1, &a).over(LEN)).and(record_copy(queue, [&a, &b], &calls, wait)).map(drop)
    })?;
    queue.replay(&graph).and(queue.replay_while(&graph, &queue.upload(&[1])?, 3))?;
    assert_eq!((graph.is_native(), queue.read(&b)?), (false, vec![8; LEN]));
    Ok(())
}

fn device_without_native_code_says_so(rig: &Rig) -> Result<()> {
    let (queue, [a, b]) = (rig.queue(Order::InOrder)?, rig.buffers([1, 2])?);
    for refused in [queue.launch(scaled(1, &a, &b)), copied((&queue).into(), &a, &b)] {
        assert_error!(refused, Error::Unsupported { capability: Capability::NativeCode, .. });
    }
    Ok(())
}
