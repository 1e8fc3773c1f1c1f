//! Decides when a command is submitted: at once, with a batch, or after being held. Waits for commands.

mod batcher;
mod console;
mod deadline;
mod delay;
mod hold;
mod listener;
mod node;
mod pace;
mod patience;
mod predictor;
pub(crate) mod reaper;
pub(crate) mod reclaim;
mod rounds;
mod scheduler;
pub(crate) mod wait;
pub(crate) mod waiter;

pub(crate) use batcher::Batching;
pub(crate) use hold::may_be_held;
pub(crate) use listener::Listener;
pub(crate) use node::{Node, Work};
pub(crate) use scheduler::Scheduler;
