//! Commands that a thread of the library carries out, once all their predecessors are done.
//!
//! Such a command is never in a stream, so what follows it is held until it is done too.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::workers::Workers;
use crate::backend::DriverError;
use crate::error::{Error, Result};
use crate::info::DeviceSpec;
use crate::order::{Milestone, wake};
use crate::pool::release;
use crate::sequencer::Job;

/// A host task may block for any time, so each that is ready gets a thread, up to this many.
static HOST_TASKS: Workers = Workers::new("anabranch task", 512);

/// Copies never wait for the program. Their number bounds the memory in their rings.
static COPIES: Workers = Workers::new("anabranch relay", 8);

type Body = Box<dyn FnOnce(&mut Job) -> Result<()> + Send>;

/// What the thread does. It is not called if the command has failed already, and it does not panic.
pub(crate) struct Errand {
    workers: &'static Workers,
    body: Body,
}

impl Errand {
    pub(crate) fn host_task(body: impl FnOnce(&mut Job) -> Result<()> + Send + 'static) -> Self {
        Self { workers: &HOST_TASKS, body: Box::new(body) }
    }

    pub(crate) fn copy(body: impl FnOnce(&mut Job) -> Result<()> + Send + 'static) -> Self {
        Self { workers: &COPIES, body: Box::new(body) }
    }

    /// Takes `job`, a command of `device`, to completion. `kept` is dropped just before that.
    pub(super) fn start(self, mut job: Job, device: DeviceSpec, kept: impl Send + 'static) {
        self.workers.run(Box::new(move |thread: Result<(), &io::Error>| {
            let thread = thread
                .map_err(|error| Error::Driver { device, cause: DriverError::no_thread(error) });
            job.command.inherit_failure(&job.edges);
            let ready = job.command.outcome().and(job.check_devices()).and(thread);
            let runs = ready.is_ok();
            let outcome = if runs {
                (self.body)(&mut job)
            } else {
                // It may own anything of the user's.
                let _ = catch_unwind(AssertUnwindSafe(|| drop(self.body)));
                ready
            };
            let lost = runs && outcome.is_err() && job.check_devices().is_err();
            outcome.unwrap_or_else(|error| job.command.fail(error));
            release(job.accesses, lost);
            drop(kept);
            let mut due = Vec::new();
            job.command.reach(Milestone::Done, &mut due);
            wake::all(due);
        }));
    }
}
