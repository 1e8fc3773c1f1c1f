//! The library's modules, built as a user's crate. So they need nothing but the public API.

#![allow(dead_code, unreachable_pub, reason = "only one function is called")]

use anabranch::prelude::*;

#[path = "../library/src"]
mod library {
    pub mod axis;
    pub mod gemm;
    pub mod histogram;
    pub mod random;
    pub mod reduce;
    pub mod scan;
    pub mod select;
    pub mod sort;
    pub mod spans;
    pub mod steps;
    pub mod transpose;
}

use library::{axis, scan, spans, steps};

#[test]
fn a_users_copy_of_the_library_sorts() -> anabranch::Result<()> {
    let queue = Device::open("cpu")?.queue(Order::InOrder)?;
    let keys = queue.upload(&[3, -1, 2])?;
    library::sort::sort::<i8>(&queue, &keys)?;
    assert_eq!(queue.read(&keys)?, [-1, 2, 3]);
    Ok(())
}
