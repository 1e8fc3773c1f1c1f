use anabranch::prelude::*;

fn twice(a: f32) -> f32 {
    a + a
}

#[kernel]
fn calls(x: &mut [f32]) {
    x[0] = twice(x[0]);
}

fn main() {}
