//! Commands, and what is known about their order. Nothing here calls a driver.

mod command;
mod health;
mod history;
mod ledger;
mod progress;
mod readers;
mod segments;
pub(crate) mod span;
mod tracker;
pub(crate) mod wake;

pub use command::Reason;
pub(crate) use command::{Command, Edge, Edges, Pending, Place, Role, StreamId};
pub(crate) use health::Health;
pub(crate) use history::{Chain, History, Reach, Stamp};
pub(crate) use ledger::Epoch;
pub(crate) use progress::Milestone;
pub(crate) use tracker::{Conflict, Guard, Mode, Tracker, overlap};
