//! A closure of the user's that enqueues on a driver's stream.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::backend::{Address, Handle, NativeCode};
use crate::error::{CallSite, Error};
use crate::memory::Access;

type Enqueue = dyn FnMut(Handle, &[Address]) -> Result<(), Arc<str>> + Send;

/// Enqueues on a stream, given the start of each access, or says why it could not. It does not panic.
///
/// It is called under a stream's lock, and is `FnMut` so that what it owns is not dropped there.
#[derive(Clone)]
pub(crate) struct NativeClosure {
    enqueue: Arc<Mutex<Enqueue>>,
    /// Whether it has to live until its work has completed.
    pub(crate) outlives_work: bool,
}

impl NativeClosure {
    pub(crate) fn new(
        enqueue: impl FnMut(Handle, &[Address]) -> Result<(), Arc<str>> + Send + 'static,
    ) -> Self {
        Self { enqueue: Arc::new(Mutex::new(enqueue)), outlives_work: false }
    }

    /// The closure with the memory of a command's accesses.
    pub(crate) fn bind(&self, command: CallSite, accesses: &[Access]) -> NativeCall {
        let Self { enqueue, outlives_work } = self.clone();
        let memory = Vec::from_iter(accesses.iter().map(Access::address));
        let code = Arc::new(move |stream: Handle| {
            enqueue.lock()(stream, &memory)
                .map_err(|reason| Error::NativeFailed { command, reason })
        });
        NativeCall { code, outlives_work }
    }
}

/// A closure with its memory. It is equal only to its clones.
#[derive(Clone)]
pub(crate) struct NativeCall {
    code: Arc<dyn Fn(Handle) -> Result<(), Error> + Send + Sync>,
    pub(crate) outlives_work: bool,
}

impl NativeCall {
    pub(super) fn code(&self) -> NativeCode<'_> {
        &*self.code
    }
}

impl PartialEq for NativeCall {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.code, &other.code)
    }
}
