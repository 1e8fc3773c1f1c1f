//! What the memory of any command has to satisfy.

use crate::device::Device;
use crate::error::{CallSite, Error, Result};
use crate::memory::Access;

/// For up to this many accesses, comparing all pairs beats sorting them.
const FEW_ACCESSES: usize = 8;

/// Refuses memory of another device.
#[inline]
pub(crate) fn check_owner(device: &Device, command: CallSite, accesses: &[Access]) -> Result<()> {
    accesses.iter().try_for_each(|Access { name, allocation, .. }| match allocation.device() {
        Some(owner) if owner != device => Err(Error::WrongDevice {
            command,
            argument: name,
            owner: owner.spec(),
            device: device.spec(),
        }),
        _ => Ok(()),
    })
}

/// Refuses a write to memory that was imported as read-only.
#[inline]
pub(crate) fn check_writable(command: CallSite, accesses: &[Access]) -> Result<()> {
    let refused = accesses.iter().find(|it| it.mode.writes() && it.allocation.is_read_only());
    let Some(Access { name: argument, .. }) = refused else { return Ok(()) };
    let expected = "memory that may be written, and this was imported as read-only".into();
    Err(Error::InvalidArgument { command, argument, expected })
}

/// Refuses arguments that alias.
#[inline]
pub(crate) fn check_aliases(command: CallSite, accesses: &[Access]) -> Result<()> {
    let is_strided = |access: &Access| !access.footprint.is_contiguous();
    let aliased = if accesses.len() <= FEW_ACCESSES || accesses.iter().any(is_strided) {
        (1..accesses.len()).find_map(|i| {
            Some([accesses[..i].iter().find(|it| it.conflicts(&accesses[i]))?, &accesses[i]])
        })
    } else {
        aliased_among_many(accesses)
    };
    let Some([first, second]) = aliased else { return Ok(()) };
    Err(Error::Aliased { command, first: first.name, second: second.name })
}

/// In the order of their starts, a contiguous access conflicts with an earlier one only if it does with the one
/// that reaches furthest, or with the write that does.
fn aliased_among_many(accesses: &[Access]) -> Option<[&Access; 2]> {
    let mut sorted = Vec::from_iter(accesses.iter().filter(|access| !access.footprint.is_empty()));
    sorted.sort_by_key(|access| access.position());
    let reach = |access: &&Access| (access.position().0, access.footprint.span().end);
    let mut furthest: [Option<&Access>; 2] = [None; 2];
    sorted.into_iter().find_map(|access| {
        let earlier = furthest.into_iter().flatten().find(|it| it.conflicts(access));
        for known in &mut furthest[..1 + usize::from(access.mode.writes())] {
            *known = known.iter().copied().chain([access]).max_by_key(reach);
        }
        Some([earlier?, access])
    })
}
