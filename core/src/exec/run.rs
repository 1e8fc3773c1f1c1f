//! Puts one command into a stream, as one or more operations behind its predecessors.

use std::sync::Arc;

use super::context::Context;
use super::lanes::{Engine, Lanes};
use super::stream::{Covering, Entry, Stream, is_news};
use crate::allocation::Accesses;
use crate::backend::{MemoryKind, Op};
use crate::info::{Capability, Order};
use crate::order::{Command, Edges, Mode, Place, wake};
use crate::pool::Lease;

/// A command that is being submitted. [`Run::end`] must be called.
pub(super) struct Run {
    pub(super) context: &'static Context,
    pub(super) stream: &'static Stream,
    pub(super) command: Arc<Command>,
    edges: Edges,
    accesses: Accesses,
    /// What the next operation has to wait for: for other streams, their latest predecessor.
    waits: Vec<Place>,
    out_of_order: bool,
}

impl Run {
    /// Every predecessor must be done, or submitted to this device.
    #[inline]
    pub(super) fn begin(
        lanes: &Lanes,
        engine: Engine,
        command: Arc<Command>,
        edges: Edges,
        accesses: Accesses,
    ) -> Self {
        let stream = lanes.choose(engine, &edges);
        let mut waits = Vec::new();
        for edge in &edges {
            if let Some(place) = edge.from.place().filter(|place| place.stream != stream.id)
                && !edge.from.is_done()
                && edge.from.device.is(command.device)
            {
                is_news(&mut waits, place);
            }
        }
        command.inherit_failure(&edges);
        let out_of_order = lanes.order == Order::OutOfOrder;
        Self { context: lanes.context, stream, command, edges, accesses, waits, out_of_order }
    }

    /// Whether it is still worth submitting operations.
    pub(super) fn is_sound(&self) -> bool {
        !self.command.has_failed() && self.context.health.loss().is_none()
    }

    /// Submits an operation that is not the last, and returns its number.
    ///
    /// # Safety
    /// `op` touches only `scratch`, and the command's accesses in the ways that they declare.
    pub(super) unsafe fn step(&mut self, op: Op<'_>, scratch: Option<Arc<Lease>>) -> u64 {
        // SAFETY: passed on to the caller.
        unsafe { self.push(op, true, Entry { scratch, ..Entry::default() }) }
    }

    /// Submits the last operation. A command that has already failed only waits.
    ///
    /// # Safety
    /// `op` touches only the command's accesses, in the ways that they declare.
    #[inline]
    pub(super) unsafe fn end(mut self, op: Op<'_>, entry: Entry) {
        let (op, entry) =
            if self.command.has_failed() { (Op::Nothing, Entry::default()) } else { (op, entry) };
        // Only a launch is quick enough for a fence to matter. Out of order it gets one too:
        // recording that late would chain a fork behind its sibling.
        let signal = self.out_of_order || !matches!(op, Op::Launch { .. });
        let entry = Entry {
            command: Some(Arc::clone(&self.command)),
            edges: std::mem::take(&mut self.edges),
            ..entry
        };
        // SAFETY: passed on to the caller.
        unsafe { self.push(op, signal, entry) };
    }

    /// # Safety
    /// As for [`Run::step`].
    unsafe fn push(&mut self, op: Op<'_>, signal: bool, mut entry: Entry) -> u64 {
        let context = self.context;
        let push = |run: &mut Self, entry: Entry| {
            let fence = |place: Place| Stream::get(place.stream).fence(place.seq, true);
            let waits: Vec<Covering> = run.waits.drain(..).filter_map(fence).collect();
            // SAFETY: the tracker has ordered the accesses after all that conflicts with them, and
            // the stream now waits for that. The command's last entry keeps them alive.
            unsafe { run.stream.push(&run.command, op, &waits, signal, entry) }
        };
        if context.info.supports(Capability::ConcurrentSlices) || matches!(op, Op::Nothing) {
            if entry.command.is_some() {
                entry.accesses = std::mem::take(&mut self.accesses);
            }
            return push(self, entry);
        }
        entry.accesses = self.accesses.clone();
        wake::deferred(|| {
            let _exclusive = context.exclusive.lock();
            self.wait_for_whole_allocations();
            let seq = push(self, entry);
            self.note_uses(Place { stream: self.stream.id, seq });
            seq
        })
    }

    /// These waits exist only between submitted operations, so no rule sees them, and a held
    /// command delays nothing by them.
    fn wait_for_whole_allocations(&mut self) {
        for access in &self.accesses {
            for &(place, mode) in access.allocation.last_uses.lock().iter() {
                if place.stream != self.stream.id && (mode.writes() || access.mode.writes()) {
                    is_news(&mut self.waits, place);
                }
            }
        }
    }

    fn note_uses(&self, place: Place) {
        for access in
            self.accesses.iter().filter(|access| access.allocation.pool.kind == MemoryKind::Device)
        {
            let mut uses = access.allocation.last_uses.lock();
            uses.retain(|(earlier, mode): &(Place, Mode)| {
                !access.mode.writes() && (mode.writes() || earlier.stream != place.stream)
            });
            uses.push((place, access.mode));
        }
    }
}
