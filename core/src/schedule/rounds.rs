//! Runs a batch in stages from the host, which reads a loop's flag after each round, and prints after each launch that does.

use std::sync::Arc;

use super::console::Console;
use super::node::Work;
use super::wait;
use crate::backend::{Address, StreamOptions};
use crate::batch::{Batch, BatchNode, Stage};
use crate::command::{Application, Operation, Sequencer};
use crate::context::Context;
use crate::error::{CallSite, Result};
use crate::info::Order;
use crate::memory::{Accesses, Lease, Location};
use crate::order::{Command, Role};
use crate::submit::StreamSet;

/// An in-order queue for the parts of one command, which has all their accesses.
struct Rounds {
    sequencer: Sequencer,
    streams: StreamSet,
    /// Where a flag is read to.
    flag: Lease,
    /// Present once a launch has printed.
    console: Option<Console>,
    /// The latest part, until that has been waited for.
    pending: Option<Arc<Command>>,
}

/// Returns once the device has ended all its work on `batch`, with the first failure. That ends every loop.
///
/// # Safety
/// The batch is of the device. Its memory is alive, and nothing else that conflicts with it runs meanwhile.
pub(super) unsafe fn run(
    context: &'static Context,
    options: StreamOptions,
    site: CallSite,
    batch: &Batch,
) -> Result<()> {
    let mut rounds = Rounds {
        sequencer: Sequencer::of_parts(context.device),
        streams: StreamSet::new(context, Order::InOrder, options)?,
        flag: context.take(&context.staging, size_of::<u32>())?,
        console: None,
        pending: None,
    };
    // SAFETY: passed on to the caller.
    let outcome = unsafe { rounds.run(site, batch.stages(context.device)) };
    let finished = rounds.sequencer.finish(site, |_| Ok(()), wait::block);
    if context.device.is_lost() {
        // The device may not have let go of the blocks.
        std::mem::forget((rounds.flag, rounds.console));
    }
    finished.and(outcome)
}

impl Rounds {
    /// # Safety
    /// As for [`run`].
    unsafe fn run(&mut self, site: CallSite, stages: &[Stage]) -> Result<()> {
        let (mut next, mut rounds) = (0, vec![0; stages.len()]);
        while let Some(stage) = stages.get(next) {
            next = match *stage {
                Stage::Run(ref batch) => {
                    // SAFETY: passed on to the caller.
                    unsafe { self.submit(site, Work::Replay(Arc::clone(batch)), Accesses::new()) }?;
                    next + 1
                }
                Stage::Print(ref launch) => {
                    // SAFETY: passed on to the caller.
                    unsafe { self.print(launch) }?;
                    next + 1
                }
                Stage::Repeat { start, flag, most, ref node } => {
                    rounds[next] += 1;
                    // SAFETY: passed on to the caller.
                    if rounds[next] < most && unsafe { self.read(flag, node) }? != 0 {
                        start
                    } else {
                        rounds[next] = 0;
                        next + 1
                    }
                }
            };
        }
        Ok(())
    }

    /// The flag at the end of a loop, unless anything before it has failed.
    ///
    /// # Safety
    /// As for [`run`].
    unsafe fn read(&mut self, flag: Address, end: &BatchNode) -> Result<u32> {
        let host = self.flag.block.host;
        let (from, to, size) = (Location::Device(flag), Location::Host(host), size_of::<u32>());
        // SAFETY: the copy writes the block, which is this thread's alone, and is done before that is read.
        unsafe {
            self.submit(
                end.site,
                Work::Operation(Operation::Copy { from, to, size }),
                touched_by(end),
            )?;
            self.settle()?;
            Ok(host.0.cast::<u32>().read_volatile())
        }
    }

    /// Runs a launch unless anything before it has failed, and prints what it has left, also after a fault.
    ///
    /// # Safety
    /// As for [`run`].
    unsafe fn print(&mut self, node: &BatchNode) -> Result<()> {
        self.settle()?;
        let console = match &mut self.console {
            Some(console) => console,
            none => none.insert(Console::new(self.streams.context)?),
        };
        let [clear, launch, download] = console.around(&node.operation).map(Work::Operation);
        // SAFETY: the console is this thread's alone, and is read once the download is done.
        unsafe {
            self.submit(node.site, clear, Accesses::new())?;
            self.submit(node.site, launch, touched_by(node))?;
            // The queue's order carries no failure.
            let launch = self.pending.take();
            self.submit(node.site, download, Accesses::new())?;
            self.settle()?;
            self.console.iter().for_each(|console| console.print(node.site, &node.operation));
            self.pending = launch;
        }
        self.settle()
    }

    /// Waits for the latest part, and returns its failure.
    fn settle(&mut self) -> Result<()> {
        self.pending.take().map_or(Ok(()), |part| wait::block(&part).and_then(|()| part.outcome()))
    }

    /// Submits a part behind the one before it, whose failure it inherits.
    ///
    /// # Safety
    /// As for [`run`], for the work.
    unsafe fn submit(
        &mut self,
        site: CallSite,
        mut work: Work<'_>,
        touches: Accesses,
    ) -> Result<()> {
        let application = Application {
            site,
            role: Role::Plain,
            kind: work.kind(),
            waits: self.pending.as_slice(),
            arrivals: &[],
            writers: None,
            admit: &mut |_| Ok(()),
        };
        // No tracker sees the part, since that would order it after its own command.
        let mut job = self.sequencer.accept(application, &mut Accesses::new(), &mut Vec::new())?;
        job.accesses = touches;
        self.pending = Some(Arc::clone(&job.command));
        // SAFETY: the part before it has been submitted; the caller vouches for the rest.
        unsafe { work.submit(&self.streams, job) };
        Ok(())
    }
}

fn touched_by(node: &BatchNode) -> Accesses {
    node.memory.iter().flat_map(|memory| &memory.accesses).cloned().collect()
}
