//! Runs a graph as one command: as a native graph where the driver has them, else from a schedule.

mod native;
mod part;
mod schedule;

use std::sync::Arc;

pub(crate) use part::Part;

use super::context::Context;
use super::run::Run;
use super::stream_set::StreamSet;
use native::Instances;
use schedule::Schedule;

/// All that a replay needs. It never changes, so neither does a replay that has been enqueued.
pub(crate) struct Plan {
    parts: Vec<Arc<Part>>,
    structure: Arc<Structure>,
}

/// What plans share if they differ only in their operands.
struct Structure {
    /// For each part, the earlier ones that it follows.
    after: Vec<Vec<usize>>,
    schedule: Schedule,
    instances: Instances,
}

impl Plan {
    /// It shares what it can with `like`.
    ///
    /// # Safety
    /// The parts are of `context`, and `after` orders all that conflict.
    pub(crate) unsafe fn new(
        context: &'static Context,
        parts: Vec<Arc<Part>>,
        after: Vec<Vec<usize>>,
        like: Option<&Self>,
    ) -> Arc<Self> {
        let fits = |like: &&Self| {
            like.structure.after == after
                && like.parts.iter().zip(&parts).all(|(a, b)| a.is_like(b))
        };
        if let Some(like) = like.filter(fits) {
            return Arc::new(Self { parts, structure: Arc::clone(&like.structure) });
        }
        let (schedule, instances) = (Schedule::new(&after), Instances::new(context, parts.len()));
        let plan =
            Arc::new(Self { parts, structure: Arc::new(Structure { after, schedule, instances }) });
        plan.structure.instances.prepare(&plan);
        plan
    }

    pub(crate) fn is_native(&self) -> bool {
        self.structure.instances.are_offered()
    }

    /// # Safety
    /// The command has all the accesses of the parts.
    pub(super) unsafe fn replay(self: &Arc<Self>, run: Run<'_>, streams: &StreamSet) {
        let Some(run) = run.among_devices() else { return };
        // SAFETY: passed on to the caller.
        unsafe {
            match self.structure.instances.borrow(self, &run) {
                Some(loan) => loan.replay(run),
                None => self.structure.schedule.replay(self, run, streams),
            }
        }
    }
}
