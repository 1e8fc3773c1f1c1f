use anabranch::prelude::*;

#[kernel]
fn wide(x: &mut [u64]) {
    x[0] = (x[1] as u128).min(u128::MAX) as u64;
}

#[kernel]
fn writes_its_input(x: &[u32]) {
    x[0] = 1;
}

#[derive(Clone, Copy)]
struct Unmarked {
    x: f32,
}

#[kernel]
fn uses_an_unmarked_struct(x: &mut [f32]) {
    x[0] = Unmarked { x: 1.0 }.x;
}

#[kernel]
fn counts_bytes(x: &[Atomic<u8>]) {}

#[device]
fn prints_anything<T: std::fmt::Debug>(value: T) {
    println!("{value:?}");
}

fn main() {}
