//! The random functions that `build.rs` writes, and what they share.
//!
//! Those in `COLLECTIVE` use group operations, so what they are compared with is the interpreter.

use anabranch::prelude::*;

pub use written::{COLLECTIVE, PLAIN};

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

#[allow(warnings, arithmetic_overflow, clippy::all, reason = "random code")]
mod written {
    use super::*;
    use crate::Table;

    include!(concat!(env!("OUT_DIR"), "/generated.rs"));
}
