//! An accepted command, with what it needs until it is done.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::error::{Error, Result};
use crate::memory::Accesses;
use crate::order::{Command, Edges};

/// It is on the heap, since it changes hands a dozen times, and copying its parts would take a fifth of a launch.
pub(crate) struct Job(Box<JobParts>);

pub(crate) struct JobParts {
    pub(crate) command: Arc<Command>,
    pub(crate) edges: Edges,
    pub(crate) accesses: Accesses,
}

/// The commands that are submitted as one, each after its predecessors.
pub(crate) type Jobs = SmallVec<[Job; 1]>;

impl Deref for Job {
    type Target = JobParts;

    #[inline]
    fn deref(&self) -> &JobParts {
        &self.0
    }
}

impl DerefMut for Job {
    #[inline]
    fn deref_mut(&mut self) -> &mut JobParts {
        &mut self.0
    }
}

impl Job {
    #[inline]
    pub(super) fn new(command: Arc<Command>, edges: Edges, accesses: Accesses) -> Self {
        Self(Box::new(JobParts { command, edges, accesses }))
    }

    /// Fails if the command's device is lost, or one whose memory it uses.
    pub(crate) fn check_devices(&self) -> Result<()> {
        self.command.health().check()?;
        self.accesses.iter().try_for_each(|access| access.allocation.check())
    }

    pub(crate) fn uses_other_devices(&self) -> bool {
        self.accesses
            .iter()
            .any(|access| Some(access.allocation.pool.device) != self.command.device)
    }

    /// Lets go of its memory. If a device that it used is lost, see [`crate::memory::Access::strand`].
    #[inline]
    pub(crate) fn release(&mut self, loss: Option<&Error>) {
        match loss {
            None => self.accesses.clear(),
            Some(loss) => self.accesses.drain(..).for_each(|access| access.strand(loss)),
        }
    }
}
