//! Builds fills, writes and reads from the few operations that every backend has.
//!
//! A user's slice never reaches a driver, where a copy from pageable memory may block the stream's
//! lock. It passes through pinned staging memory in chunks, a few of them in flight at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use smallvec::SmallVec;

use super::route::Route;
use super::strided::{self, CHUNK};
use super::submission::Submission;
use crate::backend::{Address, Handle, Op, Pattern};
use crate::command::Operation;
use crate::host::stage::{self, Copying};
use crate::memory::{Lease, Location, Pairing, Pool, Side};
use crate::order::Command;
use crate::stream::{Extra, Stream};

/// The most chunks that one transfer has in its stream. Up to eight more are being copied on the host.
const WINDOW: usize = 4;

/// With more than this of a pool of scratch memory in use, a transfer first waits for its own stream.
const STAGING_ALLOWANCE: usize = 64 << 20;

/// The most bytes that are uploaded to start a fill.
const MAX_SEED: usize = 64 << 10;

/// A block for the command's own use, unless that takes waiting.
fn spare(submission: &Submission, pool: &'static Pool, size: usize) -> Option<Arc<Lease>> {
    let lease = pool.reuse(size).or_else(|| {
        submission.appender.stream.poll();
        (pool.leased_bytes() <= STAGING_ALLOWANCE).then(|| pool.take(size).ok())?
    });
    lease.filter(|_| submission.is_sound()).map(Arc::new)
}

fn spare_staging(submission: &Submission, size: usize) -> Option<Arc<Lease>> {
    spare(submission, &submission.appender.context.staging, size)
}

/// A block of the device to pack in, unless the device is full.
fn packing(submission: &Submission, size: usize) -> Option<Arc<Lease>> {
    let (context, stream) = (submission.appender.context, submission.appender.stream);
    spare(submission, &context.packing, size).or_else(|| {
        stream.wait(stream.submitted());
        context.take(&context.packing, size).ok().map(Arc::new)
    })
}

/// The same for a write or a read, if that gains from it. Its `near` side is on the device.
fn packing_for(submission: &Submission, pairing: &Pairing, near: Side) -> Option<Arc<Lease>> {
    strided::wants_scratch(submission.appender.context, pairing, near)
        .then(|| packing(submission, strided::scratch_size(pairing)))?
}

/// Ends with a step that keeps `scratch` until all before it have completed.
fn end_holding(submission: Submission, scratch: Option<Arc<Lease>>) {
    // SAFETY: the operation touches nothing.
    unsafe { submission.end(Op::Nothing, scratch.map_or(Extra::None, Extra::Scratch)) };
}

/// Submits the copy of a chunk to or from `staging`, and returns the number of its last operation.
///
/// # Safety
/// One end is `staging`, and the other lies in a fitting access. `scratch` is the command's, and is large enough.
unsafe fn copy_chunk(
    submission: &mut Submission,
    ends: [Location; 2],
    chunk: &Pairing,
    staging: &Arc<Lease>,
    scratch: Option<&Lease>,
) -> u64 {
    let (context, site) = (submission.appender.context, submission.command().site);
    let operations = strided::across(context, site, ends, chunk, scratch);
    // SAFETY: passed on to the caller.
    unsafe { submission.steps(operations, Some(staging)) }
}

/// A copy between pinned memory and a device that packs it.
///
/// # Safety
/// The route is direct, and its ends lie in fitting accesses of the command.
pub(crate) unsafe fn copy_packed(mut submission: Submission, route: &Route) {
    let (context, site) = (submission.appender.context, submission.command().site);
    let scratch = route.scratch_size(context).and_then(|size| packing(&submission, size));
    // SAFETY: passed on to the caller.
    unsafe { submission.steps(route.operations(context, site, scratch.as_deref()), None) };
    end_holding(submission, scratch);
}

/// A pinned block, once the command's stream has let go of its own. If there is still none, the command fails.
fn staging(submission: &Submission, size: usize) -> Option<Arc<Lease>> {
    submission.appender.stream.wait(submission.appender.stream.submitted());
    let lease = submission.appender.context.take(&submission.appender.context.staging, size);
    lease
        .map_err(|error| submission.command().fail(error))
        .ok()
        .filter(|_| submission.is_sound())
        .map(Arc::new)
}

/// # Safety
/// The command writes the paired bytes at `to`. Their source is `data`, which has them packed.
pub(crate) unsafe fn write(
    mut submission: Submission,
    to: Address,
    pairing: &Pairing,
    data: &[u8],
) {
    let (scratch, chunks) = (packing_for(&submission, pairing, Side::To), pairing.chunks(CHUNK));
    let width = stage::width(chunks.len());
    // A block is dropped after the copy into it.
    let (mut filling, mut in_flight) = (VecDeque::new(), VecDeque::new());
    let mut chunks = chunks.iter().peekable();
    loop {
        while let Some(([from, at], chunk)) =
            chunks.peek().copied().filter(|_| filling.len() < width)
        {
            let part = &data[*from..][..chunk.size()];
            let last_resort = || filling.is_empty().then(|| staging(&submission, part.len()))?;
            let Some(staging) = spare_staging(&submission, part.len()).or_else(last_resort) else {
                break;
            };
            chunks.next();
            let from = Handle(part.as_ptr().cast_mut().cast());
            // SAFETY: the block is idle, ours alone and large enough, and the copy ends within this call.
            let copying = unsafe { Copying::start(width, from, staging.block.host, part.len()) };
            filling.push_back((copying, staging, to.add(*at), chunk));
        }
        let Some((copying, staging, to, chunk)) = filling.pop_front() else { break };
        drop(copying);
        let ends = [Location::Host(staging.block.host), Location::Device(to)];
        // SAFETY: the block now holds the chunk, which lies within the access.
        in_flight.push_back(unsafe {
            copy_chunk(&mut submission, ends, chunk, &staging, scratch.as_deref())
        });
        let has_more = !filling.is_empty() || chunks.peek().is_some();
        if in_flight.len() == WINDOW && has_more {
            in_flight
                .pop_front()
                .into_iter()
                .for_each(|oldest| submission.appender.stream.wait(oldest));
        }
    }
    end_holding(submission, scratch);
}

/// Returns when `into` is filled, or the command has failed. It may not be retired yet.
///
/// # Safety
/// The command reads the paired bytes at `from`. Their destination is `into`, which gets them packed.
pub(crate) unsafe fn read(
    mut submission: Submission,
    from: Address,
    pairing: &Pairing,
    mut into: &mut [u8],
) {
    let (stream, command) = (submission.appender.stream, Arc::clone(submission.command()));
    let (scratch, chunks) = (packing_for(&submission, pairing, Side::From), pairing.chunks(CHUNK));
    let width = stage::width(chunks.len());
    let mut download =
        Download { stream, command, width, in_flight: VecDeque::new(), emptying: VecDeque::new() };
    for ([at, _], chunk) in &chunks {
        let Some(part) = into.split_off_mut(..chunk.size()) else { break };
        download.collect(WINDOW - 1);
        let last_resort = || {
            download.collect(0);
            download.emptying.clear();
            staging(&submission, part.len())
        };
        let Some(staging) = spare_staging(&submission, part.len()).or_else(last_resort) else {
            break;
        };
        let ends = [Location::Device(from.add(*at)), Location::Host(staging.block.host)];
        // SAFETY: the block is idle and large enough; the chunk lies within the access.
        let seq = unsafe { copy_chunk(&mut submission, ends, chunk, &staging, scratch.as_deref()) };
        download.in_flight.push_back((seq, staging, part));
    }
    end_holding(submission, scratch);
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
            if !self.command.has_failed() && self.command.health().loss().is_none() {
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

/// A fill with an element that is no pattern of a driver's. It uploads some elements, and then doubles what is there.
pub(crate) struct Fill {
    to: Address,
    /// A multiple of the element's.
    size: usize,
    element: SmallVec<[u8; 16]>,
}

impl Fill {
    /// The one operation that writes `size` bytes at `to`, if there is one.
    pub(crate) fn new(to: Address, size: usize, element: &[u8]) -> Result<Operation, Self> {
        let native =
            native_pattern(element, to.offset).map(|pattern| Operation::Fill { to, size, pattern });
        native.ok_or_else(|| Self { to, size, element: element.into() })
    }

    /// The bytes that it uploads.
    pub(crate) fn seed_size(&self) -> usize {
        (MAX_SEED / self.element.len()).clamp(1, self.size / self.element.len())
            * self.element.len()
    }

    /// Its operations, each of which follows the one before it. The first reads `block`.
    ///
    /// # Safety
    /// The block is pinned, idle and the caller's alone, and has room for [`Fill::seed_size`].
    pub(crate) unsafe fn operations(
        &self,
        block: &Lease,
    ) -> impl Iterator<Item = Operation> + use<> {
        let (start, size, seed) = (
            Location::Device(self.to),
            self.size,
            self.element.repeat(self.seed_size() / self.element.len()),
        );
        // SAFETY: passed on to the caller.
        unsafe {
            block.block.host.0.cast::<u8>().copy_from_nonoverlapping(seed.as_ptr(), seed.len())
        };
        let filled = std::iter::successors(Some(seed.len()), |filled| filled.checked_mul(2));
        let doubling = move |filled: usize| Operation::Copy {
            from: start,
            to: start.add(filled),
            size: filled.min(size - filled),
        };
        let upload =
            Operation::Copy { from: Location::Host(block.block.host), to: start, size: seed.len() };
        [upload].into_iter().chain(filled.take_while(move |&filled| filled < size).map(doubling))
    }

    /// # Safety
    /// The command writes what this fills.
    pub(crate) unsafe fn submit(&self, mut submission: Submission) {
        let size = self.seed_size();
        if let Some(block) = spare_staging(&submission, size).or_else(|| staging(&submission, size))
        {
            // SAFETY: the block is new to us and large enough, and the operations lie within the access.
            unsafe {
                for operation in self.operations(&block) {
                    submission.step(&operation, Some(Arc::clone(&block)));
                }
            }
        }
        submission.end_idly();
    }
}

/// The pattern that repeats to give `element`, if a driver can fill with one from `offset`.
fn native_pattern(element: &[u8], offset: usize) -> Option<Pattern> {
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
