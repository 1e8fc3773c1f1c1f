//! Takes an accepted command to completion: holds it or submits it to a stream, and retires it.

mod context;
mod fence;
mod hold;
mod job;
mod kernels;
mod lanes;
mod run;
mod stream;
mod transfer;
pub(crate) mod wait;

pub(crate) use context::Context;
pub(crate) use fence::{Clock, Fence};
pub(crate) use hold::{dispatch, dispatch_read};
pub(crate) use job::{Job, Work};
pub(crate) use kernels::{Compiled, KernelSource};
pub(crate) use lanes::Lanes;
