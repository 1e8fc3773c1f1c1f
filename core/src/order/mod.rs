//! Commands, and what is known about their order. Nothing here calls a driver.

mod bell;
mod command;
mod countdown;
mod health;
mod history;
mod ledger;
mod listeners;
pub(crate) mod log;
mod place;
mod progress;
mod readers;
mod reason;
mod segments;
pub(crate) mod span;
mod tracker;
pub(crate) mod wake;

pub(crate) use command::{Command, Edge, Edges, Pending, Role};
pub(crate) use countdown::when_all;
pub(crate) use health::Health;
pub(crate) use history::{Chain, History, Reach, Stamp};
pub(crate) use ledger::Epoch;
pub(crate) use place::{Place, StreamId};
pub(crate) use progress::Milestone;
pub use reason::Reason;
pub(crate) use tracker::{Conflict, Guard, Mode, Tracker, overlap};
