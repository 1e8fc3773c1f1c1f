//! Turns what a launch found into its command's error.

use anabranch_ir::{FaultSite, Kernel};

use crate::backend::Finding;
use crate::error::{CallSite, Error};
use crate::order::Command;

pub(super) fn explain(finding: Finding, kernel: &Kernel, command: CallSite) -> Option<Error> {
    Some(match finding {
        Finding::Fault(site) => {
            let FaultSite { kind, at, .. } = *kernel.site(site)?;
            Error::KernelFault { command, kind, file: at.file, line: at.line }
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
