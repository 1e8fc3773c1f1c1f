//! Builds fills, copies, writes and reads from the few operations that every backend has.
//!
//! A user's slice never reaches a driver, where a copy from pageable memory may block the stream's
//! lock. It passes through pinned staging memory in chunks, a few of them in flight at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use super::run::Run;
use super::stage::{self, Copying};
use super::stream::{Extra, Stream};
use crate::allocation::Location;
use crate::backend::{Address, Handle, Op, Pattern};
use crate::order::Command;
use crate::pool::Lease;

pub(super) const CHUNK: usize = 4 << 20;

/// The most chunks that one transfer has in its stream. Up to eight more are being copied on the host.
const WINDOW: usize = 4;

/// With more than this of the staging pool in use, a transfer first waits for its own stream.
const STAGING_ALLOWANCE: usize = 64 << 20;

/// The operation that copies `size` bytes, unless both sides are on the host.
pub(super) fn native_copy(from: Location, to: Location, size: usize) -> Op<'static> {
    match (from, to) {
        (Location::Device(from), Location::Device(to)) => Op::Copy { from, to, size },
        (Location::Host(from), Location::Device(to)) => Op::Upload { from, to, size },
        (Location::Device(from), Location::Host(to)) => Op::Download { from, to, size },
        (Location::Host(_), Location::Host(_)) => Op::Nothing,
    }
}

/// A pinned block for the command's own use, unless that takes waiting.
fn spare_staging(run: &Run<'_>, size: usize) -> Option<Arc<Lease>> {
    let pool = &run.context.staging;
    let lease = pool.reuse(size).or_else(|| {
        run.stream.poll();
        (pool.leased_bytes() <= STAGING_ALLOWANCE).then(|| pool.take(size).ok())?
    });
    lease.filter(|_| run.is_sound()).map(Arc::new)
}

/// The same, once the command's stream has let go of its own. If there is still none, the command fails.
fn staging(run: &Run<'_>, size: usize) -> Option<Arc<Lease>> {
    run.stream.wait(run.stream.submitted());
    let lease = run.context.take(&run.context.staging, size);
    lease.map_err(|error| run.job.command.fail(error)).ok().filter(|_| run.is_sound()).map(Arc::new)
}

fn end(run: Run<'_>) {
    // SAFETY: the operation touches nothing.
    unsafe { run.end(Op::Nothing, Extra::None) };
}

/// # Safety
/// The command reads `size` bytes at `from`, and writes as many others at `to`. The device can reach
/// both, and one is its own.
pub(super) unsafe fn copy(run: Run<'_>, from: Location, to: Location, size: usize) {
    if let Some(run) = run.among_devices() {
        // SAFETY: passed on to the caller.
        unsafe { run.end(native_copy(from, to, size), Extra::None) };
    }
}

/// # Safety
/// The command writes `data.len()` bytes at `to`.
pub(super) unsafe fn write(mut run: Run<'_>, to: Address, data: &[u8]) {
    // SAFETY: passed on to the caller.
    unsafe { upload(&mut run, Location::Device(to), data) };
    end(run);
}

/// # Safety
/// As for [`write()`].
unsafe fn upload(run: &mut Run<'_>, to: Location, data: &[u8]) {
    let width = stage::width(data.len().div_ceil(CHUNK));
    // A block is dropped after the copy into it.
    let mut filling = VecDeque::<(Copying, Arc<Lease>, usize)>::new();
    let mut in_flight = VecDeque::new();
    let mut starts = (0..data.len()).step_by(CHUNK).peekable();
    let size = |at: usize| CHUNK.min(data.len() - at);
    loop {
        while let Some(&at) = starts.peek().filter(|_| filling.len() < width) {
            let last_resort = || filling.is_empty().then(|| staging(run, size(at)))?;
            let Some(staging) = spare_staging(run, size(at)).or_else(last_resort) else { break };
            starts.next();
            let from = Handle(data[at..].as_ptr().cast_mut().cast());
            // SAFETY: the block is idle, ours alone and large enough, and the copy ends within this call.
            filling.push_back((
                unsafe { Copying::start(width, from, staging.block.host, size(at)) },
                staging,
                at,
            ));
        }
        let Some((copying, staging, at)) = filling.pop_front() else { return };
        drop(copying);
        let op = native_copy(Location::Host(staging.block.host), to.add(at), size(at));
        // SAFETY: the block now holds the chunk, which lies within the access.
        in_flight.push_back(unsafe { run.step(op, Some(staging)) });
        if in_flight.len() == WINDOW && at + size(at) < data.len() {
            in_flight.pop_front().into_iter().for_each(|oldest| run.stream.wait(oldest));
        }
    }
}

/// Returns when `into` is filled, or the command has failed. It may not be retired yet.
///
/// # Safety
/// The command reads `into.len()` bytes at `from`.
pub(super) unsafe fn read(mut run: Run<'_>, from: Address, into: &mut [u8]) {
    let (stream, command) = (run.stream, Arc::clone(&run.job.command));
    let width = stage::width(into.len().div_ceil(CHUNK));
    let mut download =
        Download { stream, command, width, in_flight: VecDeque::new(), emptying: VecDeque::new() };
    for (i, chunk) in into.chunks_mut(CHUNK).enumerate() {
        download.collect(WINDOW - 1);
        let last_resort = || {
            download.collect(0);
            download.emptying.clear();
            staging(&run, chunk.len())
        };
        let Some(staging) = spare_staging(&run, chunk.len()).or_else(last_resort) else { break };
        let to = Location::Host(staging.block.host);
        let op = native_copy(Location::Device(from).add(i * CHUNK), to, chunk.len());
        // SAFETY: the block is idle and large enough; the chunk lies within the access.
        let seq = unsafe { run.step(op, Some(Arc::clone(&staging))) };
        download.in_flight.push_back((seq, staging, chunk));
    }
    end(run);
    download.collect(0);
}

/// The chunks of a read that are on their way.
struct Download<'a> {
    stream: &'static Stream,
    command: Arc<Command>,
    width: usize,
    /// Each with the operation that brings it to its block.
    in_flight: VecDeque<(u64, Arc<Lease>, &'a mut [u8])>,
    /// A block is dropped after the copy out of it.
    emptying: VecDeque<(Copying, Arc<Lease>)>,
}

impl Download<'_> {
    /// Waits for all but the last `left` to reach the host, and starts to copy them to their places.
    fn collect(&mut self, left: usize) {
        for (seq, staging, chunk) in
            self.in_flight.drain(..self.in_flight.len().saturating_sub(left))
        {
            self.stream.wait(seq);
            self.emptying.drain(..usize::from(self.emptying.len() == self.width));
            if !self.command.has_failed() && self.command.device.loss().is_none() {
                let (from, size, to) =
                    (staging.block.host, chunk.len(), Handle(chunk.as_mut_ptr().cast()));
                // SAFETY: the download has completed and filled this much of a block that is ours alone.
                // Nothing else uses the chunk, and the copy ends when `self` is dropped, within its borrow.
                self.emptying
                    .push_back((unsafe { Copying::start(self.width, from, to, size) }, staging));
            }
        }
    }
}

/// # Safety
/// The command writes `size` bytes at `to`, which is a multiple of `element.len()`.
pub(super) unsafe fn fill(mut run: Run<'_>, to: Address, size: usize, element: &[u8]) {
    if let Some(pattern) = native_pattern(element, to.offset) {
        // SAFETY: the pattern divides the element and the offset; the caller vouches for the rest.
        return unsafe { run.end(Op::Fill { to, size, pattern }, Extra::None) };
    }
    let (start, (seed, doublings)) = (Location::Device(to), seed_and_double(element, size));
    // SAFETY: the seed is no longer than the access.
    unsafe { upload(&mut run, start, &seed) };
    for (filled, part) in doublings {
        if run.is_sound() {
            // SAFETY: both ranges lie within the access, and `part` is too short for them to overlap.
            unsafe { run.step(native_copy(start, start.add(filled), part), None) };
        }
    }
    end(run);
}

/// How to fill `size` bytes with any element: upload these first ones, and then double what is there by
/// copies from the start, each to an offset and of a size.
pub(super) fn seed_and_double(
    element: &[u8],
    size: usize,
) -> (Vec<u8>, impl Iterator<Item = (usize, usize)> + use<>) {
    let seed = element.repeat(((64 << 10) / element.len()).clamp(1, size / element.len()));
    let filled = std::iter::successors(Some(seed.len()), |filled| filled.checked_mul(2));
    (
        seed,
        filled
            .take_while(move |&filled| filled < size)
            .map(move |filled| (filled, filled.min(size - filled))),
    )
}

/// The pattern that repeats to give `element`, if a driver can fill with one from `offset`.
pub(super) fn native_pattern(element: &[u8], offset: usize) -> Option<Pattern> {
    let repeats = |period: usize| {
        offset.is_multiple_of(period)
            && element.chunks(period).all(|part| part.len() == period && element.starts_with(part))
    };
    match *element {
        [a, ..] if repeats(1) => Some(Pattern::U8(a)),
        [a, b, ..] if repeats(2) => Some(Pattern::U16(u16::from_ne_bytes([a, b]))),
        [a, b, c, d, ..] if repeats(4) => Some(Pattern::U32(u32::from_ne_bytes([a, b, c, d]))),
        _ => None,
    }
}
