//! The memory that a launch prints into, and the way from there to the program's output.

use std::io::{Write, stderr, stdout};

use anabranch_ir::Channel;
use anabranch_ir::console::{self, MAX_PRINTS, Output, WORDS};

use crate::backend::{Address, Arg, Pattern};
use crate::command::Operation;
use crate::context::Context;
use crate::error::{CallSite, Result};
use crate::memory::{Lease, Location};

const SIZE: usize = WORDS * size_of::<u32>();

pub(super) struct Console {
    on_device: Lease,
    on_host: Lease,
}

impl Console {
    pub(super) fn new(context: &'static Context) -> Result<Self> {
        let on_device = context.take(&context.packing, SIZE)?;
        Ok(Self { on_device, on_host: context.take(&context.staging, SIZE)? })
    }

    /// The operations that clear it, run a launch that prints into it, and bring it to the host.
    pub(super) fn around(&self, launch: &Operation) -> [Operation; 3] {
        let (start, mut launch) =
            (Address { block: self.on_device.block.handle, offset: 0 }, launch.clone());
        if let Operation::Launch { args, .. } = &mut launch
            && let Some(console) = args.last_mut()
        {
            *console = Arg::Buffer { start, len: WORDS as u64 };
        }
        let (from, to) = (Location::Device(start), Location::Host(self.on_host.block.host));
        let clear = Operation::Fill { to: start, size: SIZE, pattern: Pattern::U32(0) };
        [clear, launch, Operation::Copy { from, to, size: SIZE }]
    }

    /// Prints what a launch has left. An error, such as a closed pipe, loses only the text.
    ///
    /// # Safety
    /// The operations [around](Self::around) that launch have completed.
    pub(super) unsafe fn print(&self, site: CallSite, launch: &Operation) {
        let Some(compiled) = launch.compiled() else { return };
        // SAFETY: the block is aligned, this long and idle, and the download has filled it.
        let words = unsafe { std::slice::from_raw_parts(self.on_host.block.host.0.cast(), WORDS) };
        let Output { prints, dropped } = console::read(words, &compiled.kernel.messages);
        for run in prints.chunk_by(|a, b| a.0 == b.0) {
            let text = String::from_iter(run.iter().map(|(_, text)| text.as_str()));
            let _ = match run[0].0 {
                Channel::Output => {
                    stdout().write_all(text.as_bytes()).and_then(|()| stdout().flush())
                }
                _ => stderr().write_all(text.as_bytes()),
            };
        }
        if dropped > 0 {
            let (all, mebibytes) = (dropped + prints.len(), SIZE >> 20);
            let _ = writeln!(
                stderr(),
                "anabranch: {site} dropped {dropped} of its {all} prints; a launch has room for {MAX_PRINTS}, in {mebibytes} MiB"
            );
        }
    }
}
