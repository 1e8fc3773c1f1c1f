//! Functions that the conformance suite runs on devices and compares with rustc's own.
//!
//! This is a crate of its own so that it is always built without overflow checks.

#![expect(missing_docs, reason = "the tables speak for themselves")]

use anabranch::{Buffer, Call};

/// Some expressions in `a` and `b`, on the host and as a kernel.
pub struct Table<T, R> {
    pub labels: &'static [&'static str],
    pub on_host: fn(T, T) -> Vec<R>,
    /// Writes every expression's value for each pair of inputs, if it is launched over all pairs.
    pub kernel: fn(&Buffer<T>, &Buffer<R>) -> Call,
}

macro_rules! table {
    (|$a:ident, $b:ident: $input:ty| -> $output:ty { $($value:expr),* $(,)? }) => {{
        const LABELS: &[&str] = &[$(stringify!($value)),*];
        #[anabranch::device]
        #[allow(unused, clippy::all, reason = "the same text serves many types")]
        fn values($a: $input, $b: $input) -> [$output; LABELS.len()] {
            [$($value as $output),*]
        }
        #[anabranch::kernel]
        fn table(inputs: &[$input], results: &mut [$output]) {
            let pair = anabranch::lang::global_id();
            let all = values(inputs[pair / inputs.len()], inputs[pair % inputs.len()]);
            results[pair * all.len()..][..all.len()].copy_from_slice(&all);
        }
        $crate::Table { labels: LABELS, on_host: |a, b| values(a, b).to_vec(), kernel: table }
    }};
}

pub mod floats;
pub mod generated;
pub mod integers;
pub mod panics;
pub mod risky;
pub mod types;
