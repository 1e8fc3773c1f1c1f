//! Commands, and what is known about their order. Nothing here calls a driver.

mod command;
mod failures;
mod footprint;
mod footprint_map;
mod guards;
mod history;
pub(crate) mod log;
mod place;
mod queue_order;
mod range_map;
mod readers;
mod reason;
pub(crate) mod span;
mod tracker;

pub(crate) use command::{Command, Delay, Edge, Edges, Role};
pub(crate) use failures::Epoch;
pub(crate) use footprint::{Footprint, Mode};
pub(crate) use footprint_map::FootprintMap;
pub(crate) use guards::Guard;
pub(crate) use history::{Chain, History, Reach, Stamp};
pub(crate) use place::{Place, StreamId};
pub(crate) use queue_order::QueueOrder;
pub use reason::Reason;
pub(crate) use tracker::{Conflict, Tracker};
