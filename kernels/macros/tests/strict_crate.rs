//! The macros' output passes the lints of a strict crate, and needs no import.

#![deny(warnings, missing_docs, unused_qualifications, unreachable_pub)]
#![forbid(unsafe_code)]

use anabranch::{Dialect, Pod, Zeroable};

/// It needs no dependency but `anabranch`.
#[anabranch::device]
#[derive(Clone, Copy, Pod, Zeroable)]
#[bytemuck(crate = "anabranch::bytemuck")]
#[repr(C)]
pub struct Range {
    low: f32,
    high: f32,
}

#[anabranch::device]
const fn middle(range: Range) -> f32 {
    (range.low + range.high) / 2.0
}

#[anabranch::kernel]
fn check(range: Range) {
    assert!(middle(range) > 0.0);
}

#[test]
fn kernel_is_printed_without_a_device() {
    const RANGE: Range = Range { low: 1.0, high: 2.0 };
    assert_eq!(const { middle(RANGE) }, 1.5);
    let source = check(RANGE).source(Dialect::OpenCl).unwrap();
    assert!(source.contains("(range_low_0 + range_high_0) / 2.0f"), "{source}");
}
