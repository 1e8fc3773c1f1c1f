//! How far a command has got, and who waits for it to get further. `tests/loom` checks most of these files.

mod countdown;
mod listeners;
mod parker;
mod progress;
pub(crate) mod wake;

pub(crate) use countdown::when_all;
pub(crate) use listeners::Listeners;
pub(crate) use parker::Parker;
pub(crate) use progress::{Milestone, Progress};
