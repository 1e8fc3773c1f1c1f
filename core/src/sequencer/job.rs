//! An accepted command, with what it needs until it is done.

use std::sync::Arc;

use crate::allocation::Accesses;
use crate::error::{Error, Result};
use crate::order::{Command, Edges};

pub(crate) struct Job {
    pub(crate) command: Arc<Command>,
    pub(crate) edges: Edges,
    pub(crate) accesses: Accesses,
}

impl Job {
    /// Hands the job on, and leaves only its command here.
    #[inline]
    pub(crate) fn take(&mut self) -> Self {
        Self {
            command: Arc::clone(&self.command),
            edges: std::mem::take(&mut self.edges),
            accesses: std::mem::take(&mut self.accesses),
        }
    }

    /// Fails if the command's device is lost, or one whose memory it uses.
    pub(crate) fn check_devices(&self) -> Result<()> {
        self.command.device.check()?;
        self.accesses.iter().try_for_each(|access| access.allocation.check())
    }

    /// Lets go of its memory. If a device that it used is lost, see [`crate::allocation::Access::strand`].
    #[inline]
    pub(crate) fn release(&mut self, loss: Option<&Error>) {
        match loss {
            None => self.accesses.clear(),
            Some(loss) => self.accesses.drain(..).for_each(|access| access.strand(loss)),
        }
    }
}
