use anabranch::prelude::*;

#[kernel]
fn returns(x: &[f32]) -> f32 {
    x[0]
}

#[kernel]
fn borrows_a_scalar(x: &f32) {}

#[kernel]
fn formats(x: &[f32]) {
    format!("{}", x[0]);
}

#[device]
fn factorial(n: u32) -> u32 {
    if n == 0 { 1 } else { n * factorial(n - 1) }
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

#[device]
fn dispatches(function: &dyn Fn(u32) -> u32) -> u32 {
    function(1)
}

macro_rules! twice {
    ($value:expr) => {
        $value * 2
    };
}

#[kernel]
fn expands(x: &mut [u32]) {
    x[0] = twice!(x[0]);
}

#[kernel]
fn allocates(x: &mut [usize]) {
    x[0] = vec![1, 2].len();
}

#[kernel]
fn imports_over_a_variable(n: u32, x: &mut [u32]) {
    use constants::n;
    x[0] = n;
}

fn captures() {
    let _ = device_fn!(|a| a + 1);
}

fn main() {}
