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
pub(crate) struct NativeClosure(Arc<Mutex<Enqueue>>);

impl NativeClosure {
    pub(crate) fn new(
        enqueue: impl FnMut(Handle, &[Address]) -> Result<(), Arc<str>> + Send + 'static,
    ) -> Self {
        Self(Arc::new(Mutex::new(enqueue)))
    }

    /// The closure with the memory of a command's accesses.
    pub(crate) fn bind(&self, command: CallSite, accesses: &[Access]) -> NativeCall {
        let (Self(closure), memory) =
            (self.clone(), Vec::from_iter(accesses.iter().map(Access::address)));
        NativeCall(Arc::new(move |stream: Handle| {
            closure.lock()(stream, &memory)
                .map_err(|reason| Error::NativeFailed { command, reason })
        }))
    }
}

/// A closure with its memory. It is equal only to its clones.
#[derive(Clone)]
pub(crate) struct NativeCall(Arc<dyn Fn(Handle) -> Result<(), Error> + Send + Sync>);

impl NativeCall {
    pub(super) fn code(&self) -> NativeCode<'_> {
        &*self.0
    }
}

impl PartialEq for NativeCall {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
