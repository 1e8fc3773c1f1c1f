//! Runs code that may panic, and tells how it did, without a word on standard error.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;

#[derive(Debug, Default)]
pub(crate) struct Panic {
    pub(crate) file: String,
    pub(crate) line: u32,
    pub(crate) message: String,
}

thread_local! {
    /// It is there while a panic is expected.
    static EXPECTED: RefCell<Option<Panic>> = const { RefCell::new(None) };
}

pub(crate) fn caught<T>(run: impl FnOnce() -> T) -> Result<T, Panic> {
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            EXPECTED.with_borrow_mut(|expected| match expected.as_mut().zip(info.location()) {
                Some((panic, at)) => {
                    let message = info.payload_as_str().unwrap_or_default().to_owned();
                    *panic = Panic { file: at.file().to_owned(), line: at.line(), message };
                }
                None => report(info),
            });
        }));
    });
    EXPECTED.set(Some(Panic::default()));
    let (result, panic) = (catch_unwind(AssertUnwindSafe(run)), EXPECTED.take());
    result.map_err(|_| panic.unwrap_or_default())
}
