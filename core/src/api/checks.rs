//! What the memory of any command has to satisfy.

use std::sync::Arc;

use crate::allocation::{Access, FEW_ACCESSES};
use crate::error::{CallSite, Error, Result};
use crate::exec::Context;
use crate::sort;

/// Refuses memory of another device.
#[inline]
pub(super) fn check_owner(context: &Context, command: CallSite, accesses: &[Access]) -> Result<()> {
    match accesses.iter().find(|access| !access.allocation.pool.health.is(context.health)) {
        None => Ok(()),
        Some(Access { name, allocation, .. }) => Err(Error::WrongDevice {
            command,
            argument: name,
            owner: allocation.pool.device,
            device: context.info.spec(),
        }),
    }
}

/// Refuses arguments that alias, or whose device is lost.
#[inline(always)]
pub(super) fn check_accesses(command: CallSite, accesses: &[Access]) -> Result<()> {
    for access in accesses {
        access.allocation.check()?;
    }
    let aliased = if accesses.len() <= FEW_ACCESSES {
        (1..accesses.len()).find_map(|i| {
            Some([accesses[..i].iter().find(|it| it.conflicts(&accesses[i]))?, &accesses[i]])
        })
    } else {
        aliased_among_many(accesses)
    };
    let Some([first, second]) = aliased else { return Ok(()) };
    Err(Error::Aliased { command, first: first.name, second: second.name })
}

/// In the order of their starts, an access conflicts with an earlier one only if it does with the one
/// that reaches furthest, or with the write that does.
fn aliased_among_many(accesses: &[Access]) -> Option<[&Access; 2]> {
    let mut sorted = Vec::from_iter(accesses.iter().filter(|access| !access.bytes.is_empty()));
    sort::by_key(&mut sorted, |access| (Arc::as_ptr(&access.allocation), access.bytes.start));
    let reach = |access: &&Access| (Arc::as_ptr(&access.allocation), access.bytes.end);
    let mut furthest: [Option<&Access>; 2] = [None; 2];
    sorted.into_iter().find_map(|access| {
        let earlier = furthest.into_iter().flatten().find(|it| it.conflicts(access));
        for known in &mut furthest[..1 + usize::from(access.mode.writes())] {
            *known = known.iter().copied().chain([access]).max_by_key(reach);
        }
        Some([earlier?, access])
    })
}
