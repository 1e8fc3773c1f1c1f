//! Calls a closure of the user's, whose errors and panics become the failure of a command.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// What a host task or native code returns. Any `std::error::Error`, `String` or `&str` converts with `?`.
pub type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Returns the message of the closure's error or panic.
pub(super) fn attempt(closure: impl FnOnce() -> Outcome) -> Result<(), Arc<str>> {
    let call = || closure().map_err(|error| error.to_string().into());
    catch_unwind(AssertUnwindSafe(call))
        .unwrap_or_else(|panic| Err(format!("it panicked: {}", message(panic)).into()))
}

fn message(panic: Box<dyn Any + Send>) -> String {
    let text = panic.downcast::<String>().map(|text| *text);
    text.or_else(|panic| panic.downcast::<&str>().map(|text| (*text).to_owned())).unwrap_or_else(
        |panic| {
            // Dropping a value of an unknown type could panic again, and again.
            catch_unwind(AssertUnwindSafe(|| drop(panic))).unwrap_or_else(std::mem::forget);
            "with no message".to_owned()
        },
    )
}
