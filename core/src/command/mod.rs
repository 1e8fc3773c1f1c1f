//! Checks a command, and gives it its place in a queue and its edges.

mod checks;
mod hazard;
mod job;
mod locks;
mod native_code;
mod operation;
mod sequencer;

pub(crate) use checks::{check_aliases, check_owner, check_writable};
pub(crate) use job::{Job, Jobs};
pub(crate) use native_code::{NativeCall, NativeClosure};
pub(crate) use operation::{Args, Engine, Operation};
pub(crate) use sequencer::{Application, Sequencer};
