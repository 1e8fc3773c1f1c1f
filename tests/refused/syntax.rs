use anabranch::prelude::*;

#[kernel]
fn returns(x: &[f32]) -> f32 {
    x[0]
}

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
fn conditional(x: &mut [f32]) {
    #[cfg(test)]
    x[0] = 1.0;
}

fn main() {}
