//! Chooses a stream for a command or a batch, and puts its operations there behind its predecessors.

mod appender;
mod relay;
mod route;
mod stream_set;
pub(crate) mod strided;
mod submission;
pub(crate) mod transfer;

pub(crate) use appender::Appender;
pub(crate) use route::{End, Route};
pub(crate) use stream_set::StreamSet;
pub(crate) use submission::Submission;
