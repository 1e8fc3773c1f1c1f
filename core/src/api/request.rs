//! The commands that both a queue and a recording take, as the program asked for them.

use smallvec::SmallVec;

use super::launch::Launch;
use super::roaming::Need;
use crate::backend::Arg;
use crate::command::{NativeClosure, Operation, check_owner};
use crate::context::Context;
use crate::error::{CallSite, Result};
use crate::memory::{Accesses, Pairing};
use crate::schedule::{Node, Work};

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "most are launches")]
pub(super) enum Request {
    Launch(Launch),
    /// The paired bytes of the first access to the second; and whether that may go straight between two devices.
    Copy(Accesses, Pairing, bool),
    /// Of the only access, with an element that divides its size.
    Fill(Accesses, SmallVec<[u8; 16]>),
    /// Of the only access.
    Discard(Accesses),
    Native(Accesses, NativeClosure),
    /// Only a recording takes these two. The end has the flag as its only access, and the most rounds.
    LoopStart,
    LoopEnd(Accesses, usize),
    /// It only waits.
    Nothing,
}

impl Request {
    /// Checks the request for a device, compiles any kernel, and moves the arguments into the result.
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
            Self::Copy(accesses, pairing, peer_copies) => {
                let ends = [&accesses[0], &accesses[1]];
                (Work::copy(context, site, ends, pairing.clone(), *peer_copies)?, accesses)
            }
            Self::Fill(accesses, element) => {
                check_owner(context.device, site, accesses)?;
                (Work::fill(context, site, &accesses[0], element)?, accesses)
            }
            Self::Discard(accesses) => {
                check_owner(context.device, site, accesses)?;
                (Work::Discard, accesses)
            }
            Self::Native(accesses, closure) => {
                check_owner(context.device, site, accesses)?;
                (Work::Operation(Operation::Native(closure.bind(site, accesses))), accesses)
            }
            Self::LoopStart => (Work::Operation(Operation::LoopStart), &mut Accesses::new()),
            Self::LoopEnd(accesses, most) => {
                check_owner(context.device, site, accesses)?;
                let end = Operation::LoopEnd { flag: accesses[0].address(), most: *most };
                (Work::Operation(end), accesses)
            }
            Self::Nothing => (Work::NOTHING, &mut Accesses::new()),
        };
        // SAFETY: a copy, a fill and the end of a loop touch just their accesses, and `unsafe` code has vouched for a closure.
        // `take_operation` has checked the limits, and matched the
        // arguments and accesses to the kernel. Its variant checks every index that these arguments could put out of
        // bounds, unless `unsafe` code has vouched for it.
        unsafe { Node::new(site, std::mem::take(accesses), work) }
    }

    pub(super) fn need(&self) -> Need {
        match self {
            Self::Copy(..) => Need::DeviceOrHost,
            Self::Discard(_) => Need::Nowhere,
            _ => Need::Device,
        }
    }

    pub(super) fn take_accesses(&mut self) -> Accesses {
        match self {
            Self::Launch(launch) => std::mem::take(&mut launch.call.accesses),
            Self::Copy(accesses, ..)
            | Self::Fill(accesses, _)
            | Self::Discard(accesses)
            | Self::Native(accesses, _)
            | Self::LoopEnd(accesses, _) => std::mem::take(accesses),
            Self::LoopStart | Self::Nothing => Accesses::new(),
        }
    }

    #[inline]
    pub(super) fn accesses(&self) -> Option<&Accesses> {
        match self {
            Self::Launch(launch) => Some(&launch.call.accesses),
            Self::Copy(accesses, ..)
            | Self::Fill(accesses, _)
            | Self::Discard(accesses)
            | Self::Native(accesses, _)
            | Self::LoopEnd(accesses, _) => Some(accesses),
            Self::LoopStart | Self::Nothing => None,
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
            Self::Copy(accesses, ..)
            | Self::Fill(accesses, _)
            | Self::Discard(accesses)
            | Self::Native(accesses, _)
            | Self::LoopEnd(accesses, _) => *accesses = new,
            Self::LoopStart | Self::Nothing => {}
        }
    }
}
