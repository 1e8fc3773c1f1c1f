//! Runs the core's holding and completion protocol under every interleaving that loom can find.
//!
//! The modules are the core's own files. Only `sync` differs.

#![cfg(test)]

#[path = "../../../core/src/completion/countdown.rs"]
mod countdown;
#[path = "../../../core/src/completion/listeners.rs"]
mod listeners;
#[path = "../../../core/src/completion/parker.rs"]
mod parker;
#[path = "../../../core/src/completion/progress.rs"]
mod progress;

mod sync;
mod tests;
