//! The random functions that the build script writes, and what they share.
//!
//! Those in `COLLECTIVE` use group operations, so what they are compared with is the interpreter.

use anabranch::prelude::*;

pub use written::{COLLECTIVE, LONG, NATURAL, PLAIN};

/// The inputs of the tables. Group operations need a hundred pairs, and the others use the first eight words.
pub const WORDS: [u64; 10] =
    [0, 1, 3, 150, 0x7fff_8003, 0x0123_4567_89ab_cdef, 0xf0e1_d2c3_b4a5_9687, !0, 77, 1 << 40];

#[device]
struct Given<'a> {
    words: &'a [u64],
    spare: Option<&'a [u64]>,
    shift: u8,
}

#[device]
impl Given<'_> {
    fn after(&self, skipped: usize) -> impl Iterator<Item = u64> {
        self.words[skipped..].iter().map(|word| word >> self.shift)
    }
}

/// The table of some random functions. Each optional buffer is there or not.
macro_rules! functions {
    ([$($name:ident,)*], spare: $spare:literal, extra: $extra:literal) => {{
        const LABELS: &[&str] = &[$(stringify!($name)),*];
        #[kernel]
        fn table(inputs: &[u64], given: Given, extra: Option<&[u64]>, results: &mut [[u64; LABELS.len()]]) {
            let (a, b) = (inputs[global_id() / inputs.len()], inputs[global_id() % inputs.len()]);
            results[global_id()] = [$($name(a, b, &given, extra)),*];
        }
        Table {
            labels: LABELS,
            on_host: |a, b| {
                let given = Given { words: &WORDS[..8], spare: $spare.then_some(&WORDS[4..8]), shift: 3 };
                vec![$($name(a, b, &given, $extra.then_some(&WORDS[1..7]))),*]
            },
            kernel: |inputs, results| {
                let [words, spare, extra] = [0..8, 4..8, 1..7].map(|part| inputs.slice(part).unwrap());
                let given = GivenBuffers { words, spare: $spare.then_some(spare), shift: 3 };
                table(inputs, &given, $extra.then_some(&extra), &results.cast().unwrap())
            },
        }
    }};
}

#[device]
#[derive(Clone, Copy)]
pub struct Cell {
    pub tag: u8,
    pub counts: [i32; 2],
    pub weight: f32,
}

#[device]
pub fn turned(cell: Cell, row: &mut [u32]) -> Cell {
    row[cell.tag as usize % row.len()] += 1;
    Cell { counts: [cell.counts[1], cell.counts[0] + 1], weight: cell.weight - 2.5, ..cell }
}

#[device]
fn digest(scalars: [u64; 8], row: &[u32], pair: (i16, u64), cell: &Cell) -> u64 {
    let mut digest =
        pair.1 ^ pair.0 as u64 ^ u64::from(cell.tag) << 20 ^ u64::from(cell.weight.to_bits()) << 30;
    for (i, scalar) in scalars.into_iter().enumerate() {
        digest =
            digest * 0x100_0000_01b3 + scalar + u64::from(row[i % 5]) + cell.counts[i % 2] as u64;
    }
    digest
}

#[kernel]
fn apply<F: Fn(u64, u64) -> u64>(function: DeviceFn<F>, inputs: &[u64], results: &mut [u64]) {
    results[global_id()] =
        function(inputs[global_id() / inputs.len()], inputs[global_id() % inputs.len()]);
}

/// The table of a closure that the host passes.
macro_rules! host_closure {
    (|$a:ident, $b:ident| $body:block) => {{
        fn closure(salt: u64, token: Token) -> DeviceFn<impl Fn(u64, u64) -> u64> {
            device_fn!(move |$a: u64, $b: u64| {
                let ($a, $b) = ($a ^ salt, $b + u64::from(token.mix()));
                $body
            })
        }
        Table {
            labels: &["a closure of the host"],
            on_host: |a, b| vec![closure(1 << 40, Token::Word(7))(a, b)],
            kernel: |inputs, results| apply(closure(1 << 40, Token::Word(7)), inputs, results),
        }
    }};
}

#[allow(warnings, arithmetic_overflow, clippy::all, reason = "random code")]
mod written {
    use glam::{Mat3, Mat4, Vec2, Vec3, vec3};
    use num_complex::Complex;

    use super::*;
    use crate::Table;
    use crate::types::*;

    include!(concat!(env!("OUT_DIR"), "/generated.rs"));
}
