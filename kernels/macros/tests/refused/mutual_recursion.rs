use anabranch::prelude::*;

#[device]
fn is_even(n: u32) -> bool {
    n == 0 || is_odd(n - 1)
}

#[device]
fn is_odd(n: u32) -> bool {
    n != 0 && is_even(n - 1)
}

#[kernel]
fn parity(n: u32) {
    assert!(is_even(n));
}

fn main() {
    let _ = parity(2);
}
