//! Turns what went wrong in a launch into its command's error.

use anabranch_ir::{FaultReport, FaultSite, Kernel, SiteId};

use crate::backend::KernelFault;
use crate::error::{Bounds, CallSite, Error};

pub(crate) fn explain(fault: KernelFault, kernel: &Kernel, command: CallSite) -> Option<Error> {
    Some(match fault {
        KernelFault::Fault(FaultReport { site, item, bounds: [index, len] }) => {
            let FaultSite { kind, at, has_bounds, .. } = *kernel.site(SiteId(site))?;
            let bounds = has_bounds.then_some(Bounds { index: index as usize, len: len as usize });
            Error::KernelFault {
                command,
                kind,
                file: at.file,
                line: at.line,
                item: item.map(|id| id as usize),
                bounds,
            }
        }
        KernelFault::Race { lines, conflict } => {
            Error::KernelRace { command, lines, conflict: conflict.into() }
        }
        KernelFault::DivergentBarrier { barrier, reached, items } => {
            Error::DivergentBarrier { command, barrier, reached, items }
        }
    })
}
