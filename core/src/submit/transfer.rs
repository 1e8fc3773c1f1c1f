//! Builds fills, writes and reads from the few operations that every backend has.
//!
//! A user's slice never reaches a driver, where a copy from pageable memory may block the stream's
//! lock. It passes through pinned staging memory in chunks, a few of them in flight at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use smallvec::SmallVec;

use super::submission::Submission;
use crate::backend::{Address, Handle, Pattern};
use crate::command::Operation;
use crate::host::stage::{self, Copying};
use crate::memory::{Lease, Location};
use crate::order::Command;
use crate::stream::Stream;

pub(super) const CHUNK: usize = 4 << 20;

/// The most chunks that one transfer has in its stream. Up to eight more are being copied on the host.
const WINDOW: usize = 4;

/// With more than this of the staging pool in use, a transfer first waits for its own stream.
const STAGING_ALLOWANCE: usize = 64 << 20;

/// The most bytes that are uploaded to start a fill.
const MAX_SEED: usize = 64 << 10;

/// A pinned block for the command's own use, unless that takes waiting.
fn spare_staging(submission: &Submission, size: usize) -> Option<Arc<Lease>> {
    let pool = &submission.appender.context.staging;
    let lease = pool.reuse(size).or_else(|| {
        submission.appender.stream.poll();
        (pool.leased_bytes() <= STAGING_ALLOWANCE).then(|| pool.take(size).ok())?
    });
    lease.filter(|_| submission.is_sound()).map(Arc::new)
}

/// The same, once the command's stream has let go of its own. If there is still none, the command fails.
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
/// The command writes `data.len()` bytes at `to`.
pub(crate) unsafe fn write(mut submission: Submission, to: Address, data: &[u8]) {
    // SAFETY: passed on to the caller.
    unsafe { upload(&mut submission, Location::Device(to), data) };
    submission.end_idly();
}

/// # Safety
/// As for [`write()`].
unsafe fn upload(submission: &mut Submission, to: Location, data: &[u8]) {
    let width = stage::width(data.len().div_ceil(CHUNK));
    // A block is dropped after the copy into it.
    let mut filling = VecDeque::<(Copying, Arc<Lease>, usize)>::new();
    let mut in_flight = VecDeque::new();
    let mut starts = (0..data.len()).step_by(CHUNK).peekable();
    let size = |at: usize| CHUNK.min(data.len() - at);
    loop {
        while let Some(&at) = starts.peek().filter(|_| filling.len() < width) {
            let last_resort = || filling.is_empty().then(|| staging(submission, size(at)))?;
            let Some(staging) = spare_staging(submission, size(at)).or_else(last_resort) else {
                break;
            };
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
        let copy = Operation::Copy {
            from: Location::Host(staging.block.host),
            to: to.add(at),
            size: size(at),
        };
        // SAFETY: the block now holds the chunk, which lies within the access.
        in_flight.push_back(unsafe { submission.step(&copy, Some(staging)) }.seq);
        if in_flight.len() == WINDOW && at + size(at) < data.len() {
            in_flight
                .pop_front()
                .into_iter()
                .for_each(|oldest| submission.appender.stream.wait(oldest));
        }
    }
}

/// Returns when `into` is filled, or the command has failed. It may not be retired yet.
///
/// # Safety
/// The command reads `into.len()` bytes at `from`.
pub(crate) unsafe fn read(mut submission: Submission, from: Address, into: &mut [u8]) {
    let (stream, command) = (submission.appender.stream, Arc::clone(submission.command()));
    let width = stage::width(into.len().div_ceil(CHUNK));
    let mut download =
        Download { stream, command, width, in_flight: VecDeque::new(), emptying: VecDeque::new() };
    for (i, chunk) in into.chunks_mut(CHUNK).enumerate() {
        download.collect(WINDOW - 1);
        let last_resort = || {
            download.collect(0);
            download.emptying.clear();
            staging(&submission, chunk.len())
        };
        let Some(staging) = spare_staging(&submission, chunk.len()).or_else(last_resort) else {
            break;
        };
        let to = Location::Host(staging.block.host);
        let copy =
            Operation::Copy { from: Location::Device(from).add(i * CHUNK), to, size: chunk.len() };
        // SAFETY: the block is idle and large enough; the chunk lies within the access.
        let seq = unsafe { submission.step(&copy, Some(Arc::clone(&staging))) }.seq;
        download.in_flight.push_back((seq, staging, chunk));
    }
    submission.end_idly();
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
