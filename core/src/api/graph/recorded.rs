//! A recorded command, and the operations that it becomes.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::allocation::{Accesses, Allocation};
use crate::api::checks::{check_accesses, check_owner};
use crate::api::launch::Launch;
use crate::backend::{Arg, MemoryKind};
use crate::error::{CallSite, Result};
use crate::exec::{Context, Part};

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "most are launches")]
pub(in crate::api) enum Recorded {
    Launch(Launch),
    /// From the first access to the second, which have one size.
    Copy(Accesses),
    /// Of the only access, with an element that divides its size.
    Fill(Accesses, SmallVec<[u8; 16]>),
    /// It only waits.
    Nothing,
}

impl Recorded {
    pub(super) fn accesses(&self) -> Option<&Accesses> {
        match self {
            Self::Launch(launch) => Some(&launch.call.accesses),
            Self::Copy(accesses) | Self::Fill(accesses, _) => Some(accesses),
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
                starts
                    .zip(&new)
                    .for_each(|(start, it)| *start = it.allocation.address(it.bytes.start));
                call.accesses = new;
            }
            Self::Copy(accesses) | Self::Fill(accesses, _) => *accesses = new,
            Self::Nothing => {}
        }
    }

    /// Validates it as a queue would. One that does nothing has no parts.
    pub(super) fn lower(
        &mut self,
        context: &'static Context,
        site: CallSite,
    ) -> Result<Vec<Arc<Part>>> {
        context.health.check()?;
        match self {
            Self::Launch(launch) => {
                let prepared = launch.prepare(context, site)?;
                let (accesses, args) = (&launch.call.accesses, &launch.call.args);
                check_accesses(site, accesses)?;
                Ok(prepared.map_or_else(Vec::new, |(compiled, grid)| {
                    Part::launch(site, accesses, compiled, grid, args)
                }))
            }
            Self::Copy(accesses) => {
                // Another device's pinned memory will do if this one can reach it.
                let reaches =
                    |it: &Allocation| it.pool.kind == MemoryKind::Pinned && context.reaches(it);
                let mut unreached = accesses.iter().filter(|it| !reaches(&it.allocation));
                unreached
                    .try_for_each(|it| check_owner(context, site, std::slice::from_ref(it)))?;
                check_accesses(site, accesses)?;
                if accesses[0].bytes.is_empty() {
                    Ok(Vec::new())
                } else {
                    Part::copy(context, site, accesses)
                }
            }
            Self::Fill(accesses, element) => {
                check_owner(context, site, accesses)?;
                if accesses[0].bytes.is_empty() {
                    Ok(Vec::new())
                } else {
                    Part::fill(context, site, accesses, element)
                }
            }
            Self::Nothing => Ok(Vec::new()),
        }
    }
}
