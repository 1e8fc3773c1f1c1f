//! Runs operations with edges as a whole: as a native graph where the driver has those, else on a few streams.
//!
//! A batch is either what a queue has gathered, with a command for each node, or a user's graph, which one command runs.

mod branches;
mod cache;
mod native;
mod stages;

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

pub(crate) use cache::GraphCache;
pub(crate) use native::{Loan, NativeGraphs};
pub(crate) use stages::Stage;

use crate::backend::KernelFault;
use crate::command::{Job, Operation};
use crate::device::Device;
use crate::error::CallSite;
use crate::kernels::fault::explain;
use crate::memory::{Access, Lease};
use crate::submit::{StreamSet, Submission};
use branches::Branches;

/// The native graphs for the replays in flight of a user's graph have up to this many nodes in all.
pub(crate) const MAX_NATIVE_NODES: usize = 4096;

/// The indices of the earlier nodes that one follows, in order, with none that the others imply.
pub(crate) type Links = SmallVec<[usize; 2]>;

#[derive(Clone)]
pub(crate) struct BatchNode {
    pub(crate) site: CallSite,
    pub(crate) operation: Operation,
    pub(crate) after: Links,
    /// Present in a user's graph. Otherwise the node's command has its memory.
    pub(crate) memory: Option<Arc<NodeMemory>>,
}

/// What a recorded command touches, and keeps alive.
pub(crate) struct NodeMemory {
    pub(crate) accesses: Vec<Access>,
    pub(crate) _scratch: Option<Lease>,
}

/// It never changes, so neither does a replay that has been enqueued.
pub(crate) struct Batch {
    nodes: Vec<BatchNode>,
    /// Those of its shape, which other batches may share.
    pub(crate) graphs: Option<Arc<NativeGraphs>>,
    /// Planned when it first runs without a native graph.
    branches: OnceLock<Branches>,
    /// Present if it has loops or prints. It is cut up when the host first runs it.
    stages: Option<OnceLock<Vec<Stage>>>,
}

impl Batch {
    pub(crate) fn new(nodes: Vec<BatchNode>, graphs: Option<Arc<NativeGraphs>>) -> Arc<Self> {
        let stages = nodes.iter().any(stages::is_stage).then(OnceLock::new);
        Arc::new(Self { nodes, graphs, branches: OnceLock::new(), stages })
    }

    pub(crate) fn has_stages(&self) -> bool {
        self.stages.is_some()
    }

    /// Its parts, if it has loops or prints.
    pub(crate) fn stages(&self, device: &'static Device) -> &[Stage] {
        self.stages.as_ref().map_or(&[], |it| it.get_or_init(|| stages::cut(device, &self.nodes)))
    }

    /// Submits it: in `loan`, if there is one.
    ///
    /// # Safety
    /// The nodes are of the submission's device, and their edges order all that conflict. The submission has a command
    /// for each, or one with the accesses of all. `loan` is for this batch, which has no stages unless there is one.
    pub(crate) unsafe fn submit(
        self: &Arc<Self>,
        submission: Submission,
        streams: &StreamSet,
        loan: Option<Loan>,
    ) {
        let plan = || Branches::plan(&self.nodes, &streams.context.device.info);
        // SAFETY: passed on to the caller.
        unsafe {
            match loan {
                Some(loan) => loan.submit(submission),
                None => self.branches.get_or_init(plan).submit(self, submission, streams),
            }
        }
    }

    /// Fails the command of each launch that has a fault, with the error that the launch would have had by itself.
    /// A command with several is left with the earliest, which cannot follow from another.
    fn report(&self, mut faults: Vec<(usize, KernelFault)>, jobs: &[Job]) {
        faults.sort_by_key(|(index, _)| *index);
        for (index, fault) in faults.into_iter().rev() {
            let BatchNode { site, operation, .. } = &self.nodes[index];
            if let Some(error) =
                operation.compiled().and_then(|compiled| explain(fault, &compiled.kernel, *site))
            {
                job_of(jobs, index).command.fail(error);
            }
        }
    }
}

/// The command that a node belongs to.
fn job_of(jobs: &[Job], node: usize) -> &Job {
    jobs.get(node).unwrap_or(&jobs[0])
}
