//! An accepted command, with what it needs until it is done.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::device::Device;
use crate::error::{Error, Result};
use crate::memory::{Access, Accesses};
use crate::order::span::Kind;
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

/// The most finished jobs that a thread keeps for its next commands. That is the longest batch.
const MAX_SPARE: usize = 128;

thread_local! {
    /// The oldest first, since its command is the least likely to be still in use.
    static SPARE: RefCell<VecDeque<Job>> = const { RefCell::new(VecDeque::new()) };
}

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
    /// A job with no edges or accesses yet. It takes the memory of a finished one, since jobs finish in greater numbers
    /// than an allocator keeps at hand, and allocating and freeing would take a fifth of a launch.
    #[inline]
    pub(super) fn new(command: Command) -> Self {
        let Ok(Some(mut job)) = SPARE.try_with(|spare| spare.borrow_mut().pop_front()) else {
            let (edges, accesses) = Default::default();
            return Self(Box::new(JobParts { command: Arc::new(command), edges, accesses }));
        };
        match Arc::get_mut(&mut job.command) {
            Some(unused) => *unused = command,
            None => job.command = Arc::new(command),
        }
        job
    }

    /// Ends a job that is done, and leaves its memory for [`Job::new`]. A span would keep a driver's events alive there.
    #[inline]
    pub(crate) fn recycle(mut self) {
        self.edges.clear();
        self.accesses.clear();
        let _ = SPARE.try_with(|spare| {
            let spare = &mut *spare.borrow_mut();
            if spare.len() < MAX_SPARE && self.command.span.get().is_none() {
                spare.push_back(self);
            }
        });
    }

    /// Tells a trace from where to where it copies, if it is a transfer.
    #[inline]
    pub(crate) fn note_ends(&self) {
        let Some(span) = self.command.span.get() else { return };
        let end = |access: &Access| {
            access.allocation.device().filter(|_| !access.allocation.is_pinned()).map(Device::spec)
        };
        let _ = span.ends.set(match (span.kind, self.accesses.as_slice()) {
            (Kind::Copy | Kind::Move, [from, to]) => [end(from), end(to)],
            (Kind::Pageable, [to]) if to.mode.writes() => [None, end(to)],
            (Kind::Pageable, [from]) => [end(from), None],
            _ => return,
        });
    }

    /// Fails if the command's device is lost, or one whose memory it uses.
    pub(crate) fn check_devices(&self) -> Result<()> {
        self.command.health().check()?;
        self.accesses.iter().try_for_each(|access| access.allocation.check())
    }

    pub(crate) fn uses_other_devices(&self) -> bool {
        self.accesses.iter().any(|access| access.allocation.device() != self.command.device)
    }

    /// Lets go of its memory. If a device that it used is lost, see [`Access::strand`].
    #[inline]
    pub(crate) fn release(&mut self, loss: Option<&Error>) {
        match loss {
            None => self.accesses.clear(),
            Some(loss) => self.accesses.drain(..).for_each(|access| access.strand(loss)),
        }
    }
}
