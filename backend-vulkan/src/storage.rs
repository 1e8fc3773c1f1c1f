//! Where a kernel's arrays are kept, and how large they are there.

use anabranch_ir::{Array, ArrayId, Kernel, Param, Slice, Space, Stmt};
use rustc_hash::FxHashMap;

use crate::features::Features;

/// A longer table goes in a buffer. A driver may copy one that is in the module for every item.
const MAX_INLINE_TABLE: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storage {
    /// At a device address, and only read.
    Input,
    Output,
    Shared,
    Local,
    /// A table in the module.
    Inline,
}

impl Storage {
    pub(crate) fn of(array: &Array) -> Self {
        match &array.space {
            Space::Constant(table) if table.len() <= MAX_INLINE_TABLE => Self::Inline,
            Space::Input | Space::Constant(_) => Self::Input,
            Space::Output => Self::Output,
            Space::Shared(_) | Space::SharedSlice => Self::Shared,
            Space::Local(_) => Self::Local,
        }
    }

    pub(crate) fn is_buffer(self) -> bool {
        matches!(self, Self::Input | Self::Output)
    }

    /// Whether it holds values, and not their bits.
    pub(crate) fn is_own(self) -> bool {
        matches!(self, Self::Local | Self::Inline)
    }
}

/// The bytes that one scalar takes. A narrow one takes a word wherever that saves the device a feature.
pub(crate) fn scalar_size(array: &Array, features: &Features) -> usize {
    let is_tight = match array.space {
        Space::Input | Space::Output => true,
        Space::Shared(_) | Space::SharedSlice => features.has_narrow_integers,
        Space::Local(_) | Space::Constant(_) => false,
    };
    array.ty.size().max(if is_tight { 1 } else { 4 })
}

/// A kernel's long tables, each with its offset in the one buffer that has them all.
pub(crate) fn long_tables(kernel: &Kernel) -> impl Iterator<Item = (ArrayId, &[u64], usize)> {
    let mut end = 0usize;
    (0..).map(ArrayId).zip(&kernel.arrays).filter_map(move |(id, array)| {
        let (Space::Constant(table), Storage::Input) = (&array.space, Storage::of(array)) else {
            return None;
        };
        let offset = end.next_multiple_of(16);
        end = offset + table.len() * array.ty.size().max(4);
        Some((id, &**table, offset))
    })
}

/// What that buffer holds.
pub(crate) fn table_bytes(kernel: &Kernel) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (id, table, offset) in long_tables(kernel) {
        let ty = kernel.arrays[id.0].ty;
        bytes.resize(offset, 0);
        table.iter().for_each(|value| {
            bytes.extend(&ty.unsigned().wrap(*value).to_le_bytes()[..ty.size().max(4)])
        });
    }
    bytes
}

/// Some bytes of shared memory.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Extent {
    pub(crate) offset: usize,
    pub(crate) size: usize,
}

/// Where a kernel's arrays are in the shared memory of a group.
#[derive(Default)]
pub(crate) struct SharedLayout {
    /// Whether the driver is given the offsets, so that the same bytes can be seen as several types. Otherwise each
    /// extent is a variable of one type, and the driver knows that no two overlap.
    pub(crate) is_explicit: bool,
    pub(crate) arrays: FxHashMap<ArrayId, Extent>,
    /// The word in which the group votes.
    pub(crate) vote: Extent,
    pub(crate) size: usize,
}

impl SharedLayout {
    /// For slices with these sizes in bytes.
    pub(crate) fn of(kernel: &Kernel, features: &Features, slice_sizes: &[usize]) -> Self {
        let array = |id: ArrayId| &kernel.arrays[id.0];
        let has = |test: &dyn Fn(&Stmt) -> bool| kernel.body.iter().any(|it| it.any(test));
        let slices = kernel
            .params
            .iter()
            .filter_map(|it| if let Param::Shared(slice) = it { Some(slice) } else { None });
        let has_vectors = has(&|statement| match statement {
            Stmt::LoadVector(_, cell, _) | Stmt::StoreVector(cell, ..) => {
                array(cell.array).space.is_shared()
            }
            _ => false,
        });
        let has_several_sizes = |slice: &Slice| {
            slice.views.iter().any(|it| array(*it).ty.size() != array(slice.views[0]).ty.size())
        };
        let is_explicit = features.lays_out_shared_memory
            && (has_vectors || slices.clone().any(has_several_sizes));
        let mut layout = Self { is_explicit, ..Self::default() };
        for (id, array) in (0..).map(ArrayId).zip(&kernel.arrays) {
            if let Space::Shared(len) = array.space {
                let extent = layout.add(len * scalar_size(array, features));
                layout.arrays.insert(id, extent);
            }
        }
        for (slice, bytes) in slices.zip(slice_sizes) {
            // No two views use the same bytes, so views of unlike sizes may as well be apart.
            let mut by_size = FxHashMap::default();
            for view in &slice.views {
                let (size, stored) = (array(*view).ty.size(), scalar_size(array(*view), features));
                let extent = by_size.entry((!is_explicit).then_some(size));
                let extent = *extent.or_insert_with(|| layout.add(bytes / size * stored));
                layout.arrays.insert(*view, extent);
            }
        }
        if has(&|statement| matches!(statement, Stmt::Vote(..))) {
            layout.vote = layout.add(4);
        }
        layout
    }

    /// Every extent has room for whole vectors.
    fn add(&mut self, size: usize) -> Extent {
        let extent = Extent { offset: self.size, size: size.max(1).next_multiple_of(16) };
        self.size += extent.size;
        extent
    }
}
