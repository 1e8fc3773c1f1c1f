//! The two ends of a copy, and whether one device can do it alone.

use std::sync::Arc;

use super::strided::{self, CHUNK, FEW, suits_driver, wants_scratch};
use crate::backend::Handle;
use crate::command::Operation;
use crate::context::Context;
use crate::error::{CallSite, Result};
use crate::memory::{Access, Allocation, Lease, Location, Pairing, Side};

/// One side of a copy.
pub(crate) struct End {
    /// Absent for a caller's ordinary memory, which no driver is ever given.
    allocation: Option<Arc<Allocation>>,
    pub(super) start: Location,
}

impl End {
    pub(crate) fn new(access: &Access) -> Self {
        Self { allocation: Some(Arc::clone(&access.allocation)), start: access.location() }
    }

    pub(crate) fn ordinary(bytes: &mut [u8]) -> Self {
        Self { allocation: None, start: Location::Host(Handle(bytes.as_mut_ptr().cast())) }
    }

    /// The device whose memory it is in, unless it is on the host.
    pub(super) fn device(&self) -> Option<&'static Context> {
        Context::of(self.allocation.as_ref().filter(|it| !it.is_pinned())?.device()?)
    }

    fn is_in(&self, context: &Context) -> bool {
        self.allocation.as_ref().is_some_and(|it| it.is_from(&context.memory))
    }
}

/// A copy of at least one byte.
pub(crate) struct Route {
    pub(crate) from: End,
    pub(crate) to: End,
    pub(crate) pairing: Pairing,
    /// Whether a device may copy straight to and from the memory of another.
    pub(crate) peer_copies: bool,
}

impl Route {
    pub(crate) fn is_upload(&self) -> bool {
        self.from.start.on_host().is_some()
    }

    /// Whether the device is known to be able to do the copy, and quickly.
    pub(crate) fn is_direct(&self, context: &Context) -> bool {
        self.suits(context, |lease| lease.is_open_to(context.device) == Some(true))
    }

    pub(super) fn suits(&self, context: &Context, is_open: impl Fn(&Lease) -> bool) -> bool {
        let (near, far) = match [&self.from, &self.to].map(|end| end.is_in(context)) {
            [true, true] => return true,
            [true, false] => (Side::From, &self.to),
            [false, true] => (Side::To, &self.from),
            [false, false] => return false,
        };
        let is_quick = |far: &&Arc<Allocation>| match far.is_pinned() {
            true => self.pairing.is_dense() || suits_driver(context, &self.pairing.packed(near)),
            false => self.peer_copies && self.pairing.runs() <= FEW,
        };
        far.allocation
            .as_ref()
            .filter(is_quick)
            .and_then(|it| it.lease.as_ref())
            .is_some_and(is_open)
    }

    /// The bytes of scratch memory in which a device would pack the copy, if that is worth it.
    pub(crate) fn scratch_size(&self, context: &Context) -> Option<usize> {
        let near = match (self.from.start, self.to.start) {
            (Location::Device(_), Location::Host(_)) => Side::From,
            (Location::Host(_), Location::Device(_)) => Side::To,
            _ => return None,
        };
        wants_scratch(context, &self.pairing, near).then(|| strided::scratch_size(&self.pairing))
    }

    /// The operations by which a device does the copy. One end is its own memory, and it reaches the other.
    pub(crate) fn operations(
        &self,
        context: &'static Context,
        site: CallSite,
        scratch: Option<&Lease>,
    ) -> Result<Vec<Operation>> {
        let (ends, pairing) = ([self.from.start, self.to.start], &self.pairing);
        match ends {
            [Location::Device(from), Location::Device(to)] => {
                match self.from.is_in(context) && self.to.is_in(context) {
                    true => strided::within(context, site, [from, to], pairing),
                    false => Ok(strided::each_run(ends, pairing)),
                }
            }
            _ if scratch.is_none() => strided::across(context, site, ends, pairing, None),
            [from, to] => {
                let chunks = pairing.chunks(CHUNK).into_iter().map(|(at, chunk)| {
                    strided::across(
                        context,
                        site,
                        [from.add(at[0]), to.add(at[1])],
                        &chunk,
                        scratch,
                    )
                });
                Ok(chunks.collect::<Result<Vec<_>>>()?.concat())
            }
        }
    }
}
