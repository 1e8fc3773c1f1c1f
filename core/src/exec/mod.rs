//! Takes an accepted command to completion: holds it, submits it to a stream or gives it to a
//! thread, and retires it.

mod away;
mod context;
mod errand;
mod fence;
mod finding;
pub(crate) mod gates;
mod hold;
mod kernels;
mod listener;
mod relay;
mod replay;
mod run;
mod stage;
mod stream;
mod stream_set;
mod task;
mod timer;
mod transfer;
mod variants;
pub(crate) mod wait;
pub(crate) mod waiter;
mod work;
mod workers;

pub(crate) use context::Context;
pub(crate) use errand::Errand;
pub(crate) use fence::{Clock, Fence};
pub(crate) use hold::{dispatch, dispatch_errand, dispatch_inline, dispatch_read, may_be_held};
pub(crate) use kernels::Lowered;
pub(crate) use listener::Listener;
pub(crate) use relay::{End, Route};
pub(crate) use replay::{Part, Plan};
pub(crate) use stream_set::StreamSet;
pub(crate) use task::{refuse_wait_for_own_task, run_as_task};
pub(crate) use variants::{Compiled, Target, Variants, for_any_launch};
pub(crate) use work::Work;
