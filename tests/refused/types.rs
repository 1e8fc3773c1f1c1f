use anabranch::prelude::*;

#[kernel]
fn wide(x: &mut [u64]) {
    x[0] = (x[1] as u128 >> 3) as u64;
}

#[kernel]
fn chooses(a: &[u32], b: &[u32], out: &mut [u32]) {
    let longer = if a.len() > b.len() { a } else { b };
    out[0] = longer[0];
}

#[kernel]
fn writes_its_input(x: &[u32]) {
    x[0] = 1;
}

mod celsius {
    #[anabranch::device]
    pub fn from(kelvin: f32) -> f32 {
        kelvin - 273.15
    }
}

#[kernel]
fn no_conversion(x: &mut [f32]) {
    x[0] = celsius::from(x[0]);
}

fn main() {}
