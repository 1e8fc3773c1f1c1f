//! Runs the core's holding and completion protocol under every interleaving that loom can find.
//!
//! The modules are the core's own files. Only `sync` differs.

#![cfg(test)]

#[path = "../../../core/src/order/bell.rs"]
mod bell;
#[path = "../../../core/src/order/countdown.rs"]
mod countdown;
#[path = "../../../core/src/order/listeners.rs"]
mod listeners;
#[path = "../../../core/src/order/progress.rs"]
mod progress;

mod sync;
mod tests;
