//! Turns what went wrong in a launch into its command's error.

use anabranch_ir::{FaultKind, FaultReport, FaultSite, Kernel, SiteId};

use crate::backend::KernelFault;
use crate::error::{Bounds, CallSite, Error};

pub(crate) fn explain(fault: KernelFault, kernel: &Kernel, command: CallSite) -> Option<Error> {
    Some(match fault {
        KernelFault::Fault(FaultReport { site, item, values }) => {
            let FaultSite { kind, at, values: count, message, .. } = *kernel.site(SiteId(site))?;
            let bounds = Bounds { index: values[0] as usize, len: values[1] as usize };
            let bounds = (kind == FaultKind::OutOfBounds && count > 0).then_some(bounds);
            let words = values.map(|value| [value as u32, (value >> 32) as u32]);
            let message = message.and_then(|id| kernel.messages.format(id, words.as_flattened()));
            Error::KernelFault {
                command,
                kind,
                file: at.file,
                line: at.line,
                item: item.map(|id| id as usize),
                bounds,
                message: message.map(|(_, text)| text.into()),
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
