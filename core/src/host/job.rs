//! Commands that a thread of the library carries out, once all their predecessors are done.
//!
//! Such a command is never in a stream, so what follows it is held until it is done too.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::workers::Workers;
use crate::backend::DriverError;
use crate::command::Job;
use crate::completion::{Milestone, wake};
use crate::device::Device;
use crate::error::{Error, Result};

/// A host task may block for any time, so each that is ready gets a thread, up to this many.
static HOST_TASKS: Workers = Workers::new("anabranch task", 512);

/// Copies never wait for the program, and their number bounds the memory in their rings. Short ones
/// have threads of their own, so that long ones do not hold them up.
static COPIES: [Workers; 2] = [const { Workers::new("anabranch relay", 8) }; 2];
const SHORT_COPY: usize = 1 << 20;

/// A loop never waits for the program either, and may run for long.
static LOOPS: Workers = Workers::new("anabranch loop", 64);

type Body = Box<dyn FnOnce(&mut Job) -> Result<()> + Send>;

/// What the thread does. It does not panic.
pub(crate) struct HostJob {
    workers: &'static Workers,
    body: Body,
}

impl HostJob {
    /// `body` is called even if the command has failed already, to drop what it owns.
    pub(crate) fn host_task(body: impl FnOnce(&Job) -> Result<()> + Send + 'static) -> Self {
        Self { workers: &HOST_TASKS, body: Box::new(|job| body(job)) }
    }

    /// `body` moves `size` bytes, and is called only if the command has not failed.
    pub(crate) fn copy(
        size: usize,
        body: impl FnOnce(&mut Job) -> Result<()> + Send + 'static,
    ) -> Self {
        Self::on_devices(&COPIES[usize::from(size > SHORT_COPY)], body)
    }

    /// `body` runs a graph with loops, or launches that print, and is called only if the command has not failed.
    pub(crate) fn rounds(body: impl FnOnce(&mut Job) -> Result<()> + Send + 'static) -> Self {
        Self::on_devices(&LOOPS, body)
    }

    fn on_devices(
        workers: &'static Workers,
        body: impl FnOnce(&mut Job) -> Result<()> + Send + 'static,
    ) -> Self {
        let body = |job: &mut Job| {
            job.command.outcome()?;
            let outcome = body(job);
            let loss = job.check_devices().err().filter(|_| outcome.is_err());
            job.release(loss.as_ref());
            // That says more than the call which the lost device refused.
            loss.inspect(|loss| job.command.fail(loss.clone()));
            outcome
        };
        Self { workers, body: Box::new(body) }
    }

    /// Takes `job`, a command of `device`, to completion. `kept` is dropped just before that.
    pub(crate) fn start(self, mut job: Job, device: &'static Device, kept: impl Send + 'static) {
        self.workers.run(Box::new(move |thread: Result<(), &io::Error>| {
            let command = Arc::clone(&job.command);
            let fail = |error: Error| {
                if !command.has_failed() {
                    command.fail(error)
                }
            };
            command.inherit_failure(&job.edges);
            job.check_devices().unwrap_or_else(fail);
            thread.unwrap_or_else(|error| fail(device.error(DriverError::no_thread(error))));
            let traced = command.span.get().map(|span| (span, Instant::now()));
            (self.body)(&mut job).unwrap_or_else(fail);
            traced.inspect(|(span, start)| span.ran_here(*start));
            drop((job, kept));
            let mut due = Vec::new();
            command.progress.reach(Milestone::Done, &mut due);
            wake::all(due);
        }));
    }
}
