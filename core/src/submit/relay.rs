//! Copies that a queue's own stream cannot do, carried out on a thread of the library.
//!
//! If one device can be brought to reach both ends, it does the copy. Otherwise the bytes pass in chunks
//! through a ring of pinned memory, in which later chunks come down while earlier ones go up. They are
//! packed there, so only the bytes of a strided copy cross the bus.

use std::sync::Arc;

use super::appender::Appender;
use super::route::Route;
use super::strided::{self, CHUNK, scratch_size, wants_scratch};
use crate::backend::{Handle, Signal, StreamOptions};
use crate::command::{Job, Operation};
use crate::context::Context;
use crate::error::Result;
use crate::host::HostJob;
use crate::memory::{Lease, Location, Pairing, Side};
use crate::stream::{Extra, Part, Step, Stream};

/// The number of slots in a ring.
const SLOTS: usize = 4;

/// How many chunks the downloads are ahead of the uploads, which have the other slots.
const LEAD: usize = 2;

impl Route {
    /// # Safety
    /// As for [`Route::relay`], for the job that the result is run with.
    pub(crate) unsafe fn into_host_job(self) -> HostJob {
        // SAFETY: passed on to the caller.
        HostJob::copy(self.pairing.size(), move |job| unsafe { self.relay(job) })
    }

    /// Does the copy, and returns once no device is working on it.
    ///
    /// # Safety
    /// The job's predecessors are done. It reads the paired bytes at `from`, and writes those at `to`
    /// unless those are ordinary memory that nothing else uses.
    pub(crate) unsafe fn relay(&self, job: &Job) -> Result<()> {
        let (source, target) = (self.from.device(), self.to.device());
        let is_able =
            |context: &&Context| self.suits(context, |lease| lease.offer_to(context.device));
        if let Some(context) = target.iter().chain(&source).copied().find(is_able) {
            let leg = Leg::new(context, self.scratch_size(context))?;
            let operations = self.operations(context, job.command.site, leg.scratch.as_ref())?;
            // SAFETY: the device reaches both ends; the caller vouches for the rest.
            return leg.wait(unsafe { leg.submit(job, &operations, None) }, job);
        }
        let leg = |context: &'static Context, near: Side, ring: Side| {
            let packs = wants_scratch(context, &self.pairing.packed(ring), near);
            Leg::new(context, packs.then(|| scratch_size(&self.pairing)))
        };
        let legs = [
            source.map(|source| leg(source, Side::From, Side::To)).transpose()?,
            target.map(|target| leg(target, Side::To, Side::From)).transpose()?,
        ];
        // SAFETY: passed on to the caller.
        unsafe { self.pass_through_ring(job, &legs) }
    }

    /// An end on the host has no leg, and this thread copies to or from it.
    ///
    /// # Safety
    /// As for [`Route::relay`].
    unsafe fn pass_through_ring(&self, job: &Job, [down, up]: &[Option<Leg>; 2]) -> Result<()> {
        let chunks = self.pairing.chunks(CHUNK);
        let devices = [down, up].map(|leg| leg.as_ref().map(|leg| leg.context));
        let mut ring = (0..chunks.len().min(SLOTS))
            .map(|_| Slot::new(devices, scratch_size(&self.pairing)))
            .collect::<Result<Vec<_>>>()?;
        for step in 0..chunks.len() + LEAD {
            if let Some(([from, _], chunk)) = chunks.get(step) {
                let slot = &mut ring[step % SLOTS];
                up.iter().try_for_each(|up| up.wait(slot.uploaded, job))?;
                if let Some((down, block)) = down.as_ref().zip(slot.inbound.as_ref()) {
                    let ends = [self.from.start.add(*from), start_of(block)];
                    // SAFETY: the slot is idle and large enough; the chunk lies within the access.
                    slot.downloaded =
                        unsafe { down.copy(job, ends, &chunk.packed(Side::To), block) }?;
                }
            }
            let Some(index) = step.checked_sub(LEAD) else { continue };
            let (slot, ([from, to], chunk)) = (&mut ring[index % SLOTS], &chunks[index]);
            let (from, to) = (self.from.start.add(*from), self.to.start.add(*to));
            down.iter().try_for_each(|down| down.wait(slot.downloaded, job))?;
            let arrived = slot.inbound.as_deref().map_or(from, start_of).on_host();
            let departs = slot.outbound.as_deref().map_or(to, start_of).on_host();
            if let Some((arrived, departs)) = arrived.zip(departs).filter(|(a, b)| a != b) {
                let in_slots = [(down, Side::From), (up, Side::To)].into_iter();
                let packed = in_slots.filter(|(leg, _)| leg.is_some());
                let pairing = packed.fold(chunk.clone(), |it, (_, side)| it.packed(side));
                // SAFETY: each is an idle block of the slot or the chunk of an end, and they share no byte.
                unsafe { copy_on_host(arrived, departs, &pairing) };
            }
            if let Some((up, block)) = up.as_ref().zip(slot.outbound.as_ref()) {
                // SAFETY: the slot now holds the chunk, which lies within the access.
                slot.uploaded = unsafe {
                    up.copy(job, [start_of(block), to], &chunk.packed(Side::From), block)
                }?;
            }
        }
        up.iter().try_for_each(|up| up.wait(up.stream.submitted(), job))
    }
}

/// # Safety
/// The paired bytes at `from` can be read, and nothing else uses those at `to`.
unsafe fn copy_on_host(from: Handle, to: Handle, pairing: &Pairing) {
    let [from, to] = [from, to].map(|start| start.0.cast::<u8>());
    // SAFETY: passed on to the caller.
    pairing.for_each_run(|at| unsafe {
        to.add(at[1]).copy_from_nonoverlapping(from.add(at[0]), pairing.run)
    });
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
    /// Where it packs. Without it, the driver copies the rows.
    scratch: Option<Lease>,
}

impl Leg {
    fn new(context: &'static Context, scratch_size: Option<usize>) -> Result<Self> {
        let scratch = scratch_size.and_then(|size| context.take(&context.packing, size).ok());
        Ok(Self { context, stream: context.take_stream(StreamOptions::default())?, scratch })
    }

    /// Submits a copy to or from a slot's block, and returns its number.
    ///
    /// # Safety
    /// One end is the block, and the other lies in a fitting access of the job, on this device.
    unsafe fn copy(
        &self,
        job: &Job,
        ends: [Location; 2],
        pairing: &Pairing,
        block: &Arc<Lease>,
    ) -> Result<u64> {
        let operations =
            strided::across(self.context, job.command.site, ends, pairing, self.scratch.as_ref())?;
        // SAFETY: passed on to the caller.
        Ok(unsafe { self.submit(job, &operations, Some(block)) })
    }

    /// Returns the number of the last operation.
    ///
    /// # Safety
    /// The device reaches all that they touch, which lies in `block`, in its scratch or in a fitting access of the job.
    unsafe fn submit(
        &self,
        job: &Job,
        operations: &[Operation],
        block: Option<&Arc<Lease>>,
    ) -> u64 {
        for (index, operation) in operations.iter().enumerate() {
            let extra = block.cloned().map_or(Extra::None, Extra::Scratch);
            let signal = if index + 1 == operations.len() { Signal::Host } else { Signal::Nobody };
            let step = Step::new(operation.op(0, false), extra, signal, Part::Inner(&job.command));
            // SAFETY: passed on to the caller.
            unsafe { Appender::new(self.context, self.stream).push(step, &job.accesses) };
        }
        self.stream.submitted()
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
