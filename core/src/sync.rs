//! What the holding and completion protocol is built from. `tests/loom` compiles it against loom's own.

pub(crate) use std::sync::atomic::{AtomicU8, AtomicUsize};

pub(crate) use parking_lot::{Condvar, Mutex};
