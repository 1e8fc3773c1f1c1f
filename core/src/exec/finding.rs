//! Turns what a launch found into its command's error.

use anabranch_ir::{FaultReport, FaultSite, Kernel, SiteId};

use crate::backend::Finding;
use crate::error::{Bounds, CallSite, Error};
use crate::order::Command;

pub(super) fn explain(finding: Finding, kernel: &Kernel, command: CallSite) -> Option<Error> {
    Some(match finding {
        Finding::Fault(FaultReport { site, item, bounds: [index, len] }) => {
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
        Finding::Race { lines, conflict } => {
            Error::KernelRace { command, lines, conflict: conflict.into() }
        }
        Finding::DivergentBarrier { barrier, reached, items } => {
            Error::DivergentBarrier { command, barrier, reached, items }
        }
    })
}

pub(super) fn report(finding: Finding, kernel: &Kernel, command: &Command) {
    if let Some(error) = explain(finding, kernel, command.site) {
        command.fail(error);
    }
}
