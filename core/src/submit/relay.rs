//! Copies that a queue's own stream cannot do, carried out on a thread of the library.
//!
//! If one device can be brought to reach both ends, it does the copy. Otherwise the bytes pass in chunks
//! through a ring of pinned memory, in which later chunks come down while earlier ones go up.

use std::sync::Arc;

use super::appender::Appender;
use super::transfer::CHUNK;
use crate::backend::{Handle, MemoryKind, Signal, StreamOptions};
use crate::command::{Job, Operation};
use crate::context::Context;
use crate::error::Result;
use crate::host::HostJob;
use crate::memory::{Access, Allocation, Lease, Location};
use crate::stream::{Extra, Part, Step, Stream};

/// The number of slots in a ring.
const SLOTS: usize = 4;

/// How many chunks the downloads are ahead of the uploads, which have the other slots.
const LEAD: usize = 2;

/// One side of a copy.
pub(crate) struct End {
    /// Absent for ordinary memory, which no driver is ever given.
    allocation: Option<Arc<Allocation>>,
    start: Location,
}

impl End {
    pub(crate) fn new(access: &Access) -> Self {
        Self { allocation: Some(Arc::clone(&access.allocation)), start: access.location() }
    }

    pub(crate) fn ordinary(bytes: &mut [u8]) -> Self {
        Self { allocation: None, start: Location::Host(Handle(bytes.as_mut_ptr().cast())) }
    }

    /// The device whose memory it is in, unless it is on the host.
    fn device(&self) -> Option<&'static Context> {
        let pool = self.allocation.as_ref()?.pool;
        (pool.kind == MemoryKind::Device).then(|| Context::of(pool.device))?
    }
}

/// A copy of `size` bytes.
pub(crate) struct Route {
    pub(crate) from: End,
    pub(crate) to: End,
    pub(crate) size: usize,
    /// Whether a device may copy straight to and from the memory of another.
    pub(crate) peer_copies: bool,
}

impl Route {
    /// The copy as one operation, if the device is known to be able to do that.
    pub(crate) fn direct(&self, context: &Context) -> Option<Operation> {
        let is_open = |lease: &Lease| lease.is_open_to(context.device) == Some(true);
        self.suits(context, is_open).then_some(Operation::Copy {
            from: self.from.start,
            to: self.to.start,
            size: self.size,
        })
    }

    fn suits(&self, context: &Context, is_open: impl Fn(&Lease) -> bool) -> bool {
        let (Some(from), Some(to)) = (&self.from.allocation, &self.to.allocation) else {
            return false;
        };
        let is_own = |end: &Allocation| std::ptr::eq(end.pool, &context.memory);
        let reaches = |end: &Allocation| {
            is_own(end)
                || (self.peer_copies || end.pool.kind == MemoryKind::Pinned)
                    && end.lease.as_ref().is_some_and(&is_open)
        };
        is_own(from) && reaches(to) || is_own(to) && reaches(from)
    }

    /// # Safety
    /// As for [`Route::relay`], for the job that the result is run with.
    pub(crate) unsafe fn into_host_job(self) -> HostJob {
        // SAFETY: passed on to the caller.
        HostJob::copy(self.size, move |job| unsafe { self.relay(job) })
    }

    /// Does the copy, and returns once no device is working on it.
    ///
    /// # Safety
    /// The job's predecessors are done. It reads `size` bytes at `from`, and writes as many at `to`
    /// unless those are ordinary memory that nothing else uses.
    pub(crate) unsafe fn relay(&self, job: &Job) -> Result<()> {
        let (source, target) = (self.from.device(), self.to.device());
        let is_able =
            |context: &&Context| self.suits(context, |lease| lease.offer_to(context.device));
        if let Some(context) = target.iter().chain(&source).copied().find(is_able) {
            let leg = Leg::new(context)?;
            // SAFETY: the device reaches both ends; the caller vouches for the rest.
            return leg.wait(
                unsafe { leg.copy(job, self.from.start, self.to.start, self.size, None) },
                job,
            );
        }
        let legs = [source.map(Leg::new).transpose()?, target.map(Leg::new).transpose()?];
        // SAFETY: passed on to the caller.
        unsafe { self.pass_through_ring(job, &legs) }
    }

    /// An end on the host has no leg, and this thread copies to or from it.
    ///
    /// # Safety
    /// As for [`Route::relay`].
    unsafe fn pass_through_ring(&self, job: &Job, [down, up]: &[Option<Leg>; 2]) -> Result<()> {
        let chunks = self.size.div_ceil(CHUNK);
        let devices = [down, up].map(|leg| leg.as_ref().map(|leg| leg.context));
        // Few sizes, so that idle blocks get used again.
        let slot_size = self.size.min(CHUNK).next_power_of_two();
        let mut ring = (0..chunks.min(SLOTS))
            .map(|_| Slot::new(devices, slot_size))
            .collect::<Result<Vec<_>>>()?;
        let part = |chunk: usize| {
            let at = chunk * CHUNK;
            (self.from.start.add(at), self.to.start.add(at), CHUNK.min(self.size - at))
        };
        for step in 0..chunks + LEAD {
            if step < chunks {
                let (slot, (from, _, size)) = (&mut ring[step % SLOTS], part(step));
                up.iter().try_for_each(|up| up.wait(slot.uploaded, job))?;
                if let Some((down, block)) = down.as_ref().zip(slot.inbound.as_ref()) {
                    // SAFETY: the slot is idle and large enough; the chunk lies within the access.
                    slot.downloaded =
                        unsafe { down.copy(job, from, start_of(block), size, Some(block)) };
                }
            }
            let Some(chunk) = step.checked_sub(LEAD) else { continue };
            let (slot, (from, to, size)) = (&mut ring[chunk % SLOTS], part(chunk));
            down.iter().try_for_each(|down| down.wait(slot.downloaded, job))?;
            let arrived = slot.inbound.as_deref().map_or(from, start_of).on_host();
            let departs = slot.outbound.as_deref().map_or(to, start_of).on_host();
            if let Some((arrived, departs)) = arrived.zip(departs).filter(|(a, b)| a != b) {
                // SAFETY: each is an idle block of the slot or the chunk of an end, and they differ.
                unsafe { departs.0.cast::<u8>().copy_from_nonoverlapping(arrived.0.cast(), size) };
            }
            if let Some((up, block)) = up.as_ref().zip(slot.outbound.as_ref()) {
                // SAFETY: the slot now holds the chunk, which lies within the access.
                slot.uploaded = unsafe { up.copy(job, start_of(block), to, size, Some(block)) };
            }
        }
        up.iter().try_for_each(|up| up.wait(up.stream.submitted(), job))
    }
}

/// Where a chunk rests on the host, and the last operations that used the place.
struct Slot {
    /// What the source downloads into, if it is a device.
    inbound: Option<Arc<Lease>>,
    /// What the target uploads from, if it is a device. Where both reach one block, it is the same.
    outbound: Option<Arc<Lease>>,
    downloaded: u64,
    uploaded: u64,
}

impl Slot {
    fn new(devices: [Option<&'static Context>; 2], size: usize) -> Result<Self> {
        let take = |device: &'static Context| device.take(&device.rings, size).map(Arc::new);
        let [inbound, outbound] = match devices {
            [Some(source), Some(target)] => {
                let of_source = take(source)?;
                if of_source.offer_to(target.device) {
                    [Arc::clone(&of_source), of_source].map(Some)
                } else {
                    let of_target = take(target)?;
                    let is_shared = of_target.offer_to(source.device);
                    [if is_shared { Arc::clone(&of_target) } else { of_source }, of_target]
                        .map(Some)
                }
            }
            [source, target] => [source.map(take).transpose()?, target.map(take).transpose()?],
        };
        Ok(Self { inbound, outbound, downloaded: 0, uploaded: 0 })
    }
}

fn start_of(block: &Lease) -> Location {
    Location::Host(block.block.host)
}

/// A stream that one copy has to itself. Dropping it waits for what is in it.
struct Leg {
    context: &'static Context,
    stream: &'static Stream,
}

impl Leg {
    fn new(context: &'static Context) -> Result<Self> {
        Ok(Self { context, stream: context.take_stream(StreamOptions::default())? })
    }

    /// Submits a copy, and returns its number.
    ///
    /// # Safety
    /// The device reaches both ranges, and each lies in `scratch` or in a fitting access of the job.
    unsafe fn copy(
        &self,
        job: &Job,
        from: Location,
        to: Location,
        size: usize,
        scratch: Option<&Arc<Lease>>,
    ) -> u64 {
        let (copy, extra) = (
            Operation::Copy { from, to, size },
            scratch.cloned().map_or(Extra::None, Extra::Scratch),
        );
        let step = Step::new(copy.op(0, false), extra, Signal::Host, Part::Inner(&job.command));
        // SAFETY: passed on to the caller.
        unsafe { Appender::new(self.context, self.stream).push(step, &job.accesses) }.place.seq
    }

    /// Waits for operation `seq`, and fails unless all so far did their work.
    fn wait(&self, seq: u64, job: &Job) -> Result<()> {
        self.stream.wait(seq);
        job.check_devices().and(job.command.outcome())
    }
}

impl Drop for Leg {
    fn drop(&mut self) {
        self.stream.wait(self.stream.submitted());
        self.context.return_streams([self.stream].into_iter());
    }
}
