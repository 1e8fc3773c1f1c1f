//! Reads and writes a group's arrays. Indices and values are one for each item, or one for them all.

use anabranch_ir::{ArrayId, Encode};

use super::Group;
use super::arithmetic::Values;
use crate::memory::{HostWord, with_word};

impl Group<'_> {
    /// Replaces each index with the scalar at it.
    pub(super) fn gather(&self, array: ArrayId, items: &[u32], indices: &mut Values) {
        let (ty, position) = (self.kernel.arrays[array.0].ty, self.positions(array));
        if self.kernel.is_local(array) {
            indices.resize(items.len(), indices[0]);
        }
        with_word!(ty, W => {
            let cells = self.memory.cells::<W>(array);
            for (index, &item) in indices.iter_mut().zip(items) {
                *index = ty.wrap(W::load(&cells[position(*index, item)]).encode());
            }
        });
    }

    pub(super) fn scatter(&self, array: ArrayId, items: &[u32], indices: &[u64], values: &[u64]) {
        let (stores, position) =
            (indices.iter().cycle().zip(values.iter().cycle()), self.positions(array));
        with_word!(self.kernel.arrays[array.0].ty, W => {
            let cells = self.memory.cells::<W>(array);
            for (&item, (&index, &value)) in items.iter().zip(stores) {
                W::decode(value).store(&cells[position(index, item)]);
            }
        });
    }

    /// Changes a scalar indivisibly, and returns its old value.
    pub(super) fn update(
        &self,
        array: ArrayId,
        item: u32,
        index: u64,
        change: impl Fn(u64) -> u64,
    ) -> u64 {
        let ty = self.kernel.arrays[array.0].ty;
        with_word!(ty, W => {
            let cell = &self.memory.cells::<W>(array)[self.positions(array)(index, item)];
            ty.wrap(W::update(cell, |old| W::decode(change(ty.wrap(old.encode())))).encode())
        })
    }

    /// Where an item's scalar with an index lies among an array's cells.
    fn positions(&self, array: ArrayId) -> impl Fn(u64, u32) -> usize + use<> {
        let items = self
            .kernel
            .is_local(array)
            .then(|| self.grid.group_size.iter().product::<u32>() as usize);
        move |index, item| {
            items.map_or(index as usize, |items| index as usize * items + item as usize)
        }
    }
}
