//! What both kinds of pass work on.

use anabranch::prelude::*;

/// The number of values that a digit has.
pub(super) const RADIX: usize = 256;

/// Keys as unsigned integers, and the values that move with them.
pub(super) struct Entries<K, V> {
    pub(super) keys: Buffer<K>,
    pub(super) values: Option<Buffer<V>>,
}

/// Eight bits of a key. Flipping some bits first gives signed integers and floats the order of unsigned ones.
#[device]
#[derive(Clone, Copy)]
pub(super) struct Digit<K> {
    pub(super) shift: u32,
    pub(super) flipped_always: K,
    pub(super) flipped_if_negative: K,
}

impl<K: Integer> Digit<K> {
    /// For the bits of keys of type `T`.
    pub(super) fn lowest<T: Number>() -> Self {
        let sign = K::ONE << (K::BITS - 1);
        let flipped_always = if T::LEAST < T::ZERO { sign } else { K::ZERO };
        let flipped_if_negative = if T::IS_FLOAT { K::MAX } else { flipped_always };
        Self { shift: 0, flipped_always, flipped_if_negative }
    }
}

#[device]
impl<K: Integer> Digit<K> {
    pub(super) fn of(self, key: K) -> usize {
        let flipped =
            if key > K::MAX >> 1 { self.flipped_if_negative } else { self.flipped_always };
        ((key ^ flipped) >> self.shift).cast::<u8>() as usize
    }

    /// The key that no other comes after.
    pub(super) fn last_key(self) -> K {
        !self.flipped_always
    }
}

/// How many keys before a span have a digit. `ends` has that number for the end of each span.
#[device]
pub(super) fn in_earlier_spans(ends: View<'_, u64, 2>, span: usize, digit: usize) -> u64 {
    if span > 0 { ends[[span - 1, digit]] } else { 0 }
}
