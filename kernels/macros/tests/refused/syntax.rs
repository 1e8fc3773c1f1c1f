use anabranch::prelude::*;

#[kernel]
fn returns(x: &[f32]) -> f32 {
    x[0]
}

#[kernel]
fn borrows_a_scalar(x: &f32) {}

#[kernel]
fn prints(x: &[f32]) {
    println!("{}", x[0]);
}

#[kernel]
fn closure(x: &mut [f32]) {
    let twice = |a: f32| a + a;
    x[0] = twice(x[0]);
}

#[kernel]
fn method(x: &mut [f32]) {
    x.reverse();
}

#[kernel]
fn folds(x: &mut [f32]) {
    x[0] = x.iter().sum();
}

#[kernel]
fn allocates(x: &mut [usize]) {
    x[0] = Vec::<u8>::with_capacity(4).len();
}

#[kernel]
fn keeps_a_range(x: &mut [usize]) {
    let all = 0..4;
}

#[kernel]
fn binds_in_alternatives(x: &mut [u32]) {
    if let (0, other) | (other, 0) = (x[0], x[1]) {
        x[2] = other;
    }
}

#[device]
fn question(a: u32) -> Option<u32> {
    Some(a.checked_add(1)? / 2)
}

#[device]
fn factorial(n: u32) -> u32 {
    if n == 0 { 1 } else { n * factorial(n - 1) }
}

#[kernel]
fn conditional(x: &mut [f32]) {
    #[cfg(test)]
    x[0] = 1.0;
}

#[kernel]
fn unchecked_without_unsafe(x: &mut [u32]) {
    x[0] = *[1, 2].get_unchecked(5);
}

#[kernel]
fn hides_a_variable(n: u32, x: &mut [u32]) {
    const n: u32 = 9;
    x[0] = n;
}

#[device]
#[repr(C, packed)]
struct Packed(u8, u32);

#[device]
enum Shape {}

#[kernel(cuda = "")]
fn trusts_native_code(x: &mut [f32]);

fn main() {}
