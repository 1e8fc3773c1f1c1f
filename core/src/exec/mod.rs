//! Takes an accepted command to completion: holds it or submits it to a stream, and retires it.

mod context;
mod fence;
mod hold;
mod kernels;
mod lanes;
mod run;
mod stream;
mod transfer;
pub(crate) mod wait;
mod work;

pub(crate) use context::Context;
pub(crate) use fence::{Clock, Fence};
pub(crate) use hold::{dispatch, dispatch_read};
pub(crate) use kernels::Compiled;
pub(crate) use lanes::Lanes;
pub(crate) use work::Work;
