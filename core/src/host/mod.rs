//! The library's threads, and the commands that those carry out.

mod dependency;
mod job;
pub(crate) mod stage;
mod task;
mod workers;

pub(crate) use dependency::{HostDependency, needs_no_help};
pub(crate) use job::HostJob;
pub(crate) use task::{refuse_wait_for_own_task, run_as_task};
pub(crate) use workers::{IDLE_LIFE, Workers};
