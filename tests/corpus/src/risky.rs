//! The random functions that may fault, which the build script writes.

use anabranch::Call;
use anabranch::prelude::*;

pub use written::RISKS;

#[device]
#[derive(Clone, Copy, Debug)]
pub struct Numbers {
    pub n: usize,
    pub m: u32,
    pub s: i32,
    /// Counters that start from it may wrap, or outgrow 32 bits.
    pub far: usize,
}

/// What one item computes, from its id, some numbers, `data` and `links`.
type Item = fn(usize, Numbers, &[u32], &[u32]) -> u64;

pub struct Risk {
    pub name: &'static str,
    /// One that has barriers cannot run on the host.
    pub on_host: Option<Item>,
    pub kernel: fn(Numbers, &Buffer<u32>, &Buffer<u32>, &Buffer<u64>) -> Call,
}

macro_rules! risk {
    ($name:ident, collective: $collective:literal) => {{
        #[kernel]
        fn risk(numbers: Numbers, data: &[u32], links: &[u32], results: &mut [u64]) {
            results[global_id()] = $name(global_id(), numbers, data, links);
        }
        Risk {
            name: stringify!($name),
            on_host: if $collective { None } else { Some($name) },
            kernel: risk,
        }
    }};
}

#[allow(warnings, arithmetic_overflow, unconditional_panic, clippy::all, reason = "random code")]
mod written {
    use super::*;

    include!(concat!(env!("OUT_DIR"), "/risky.rs"));
}
