//! The commands that both a queue and a recording take, as the program asked for them.

use smallvec::SmallVec;

use super::launch::Launch;
use crate::backend::Arg;
use crate::command::{Operation, check_owner};
use crate::context::Context;
use crate::error::{CallSite, Result};
use crate::memory::Accesses;
use crate::schedule::{Node, Work};
use crate::submit::transfer::Fill;
use crate::submit::{End, Route};

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "most are launches")]
pub(super) enum Request {
    Launch(Launch),
    /// From the first access to the second, which have one size; and whether that may go straight between two devices.
    Copy(Accesses, bool),
    /// Of the only access, with an element that divides its size.
    Fill(Accesses, SmallVec<[u8; 16]>),
    /// It only waits.
    Nothing,
}

impl Request {
    /// Checks it for a device, compiles its kernel, and moves its arguments into the result.
    #[inline]
    pub(super) fn take_node(
        &mut self,
        context: &'static Context,
        site: CallSite,
    ) -> Result<Node<'static>> {
        let (work, accesses) = match self {
            Self::Launch(launch) => {
                (Work::Operation(launch.take_operation(context, site)?), &mut launch.call.accesses)
            }
            Self::Copy(accesses, peer_copies) => {
                let (from, to, size) =
                    (End::new(&accesses[0]), End::new(&accesses[1]), accesses[0].footprint.len());
                let route = Route { from, to, size, peer_copies: *peer_copies };
                let direct =
                    if size == 0 { Some(Operation::Nothing) } else { route.direct(context) };
                (direct.map_or(Work::Relay(route), Work::Operation), accesses)
            }
            Self::Fill(accesses, element) => {
                check_owner(context.device, site, accesses)?;
                let work = match accesses[0].footprint.len() {
                    0 => Work::NOTHING,
                    size => Fill::new(accesses[0].address(), size, element)
                        .map_or_else(Work::Fill, Work::Operation),
                };
                (work, accesses)
            }
            Self::Nothing => (Work::NOTHING, &mut Accesses::new()),
        };
        // SAFETY: a copy and a fill touch just their accesses. `take_operation` has checked the limits, and matched the
        // arguments and accesses to the kernel. Its variant checks every index that these arguments could put out of
        // bounds, unless `unsafe` code has vouched for it.
        unsafe { Node::new(site, std::mem::take(accesses), work) }
    }

    pub(super) fn accesses(&self) -> Option<&Accesses> {
        match self {
            Self::Launch(launch) => Some(&launch.call.accesses),
            Self::Copy(accesses, _) | Self::Fill(accesses, _) => Some(accesses),
            Self::Nothing => None,
        }
    }

    /// Points it at other memory, of the same kinds and sizes.
    pub(super) fn set_accesses(&mut self, new: Accesses) {
        match self {
            Self::Launch(Launch { call, .. }) => {
                let starts = call.args.iter_mut().filter_map(|arg| {
                    if let Arg::Buffer { start, .. } = arg { Some(start) } else { None }
                });
                starts.zip(&new).for_each(|(start, access)| *start = access.address());
                call.accesses = new;
            }
            Self::Copy(accesses, _) | Self::Fill(accesses, _) => *accesses = new,
            Self::Nothing => {}
        }
    }
}
