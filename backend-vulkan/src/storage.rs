//! Where a kernel's arrays are kept, and how large they are there.

use anabranch_ir::{Array, ArrayId, Kernel, Param, Slice, Space};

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

/// A kernel's long tables, one after another.
#[derive(Default)]
pub(crate) struct Tables {
    pub(crate) bytes: Vec<u8>,
    pub(crate) offsets: Vec<(ArrayId, usize)>,
}

impl Tables {
    pub(crate) fn of(kernel: &Kernel, features: &Features) -> Self {
        let mut tables = Self::default();
        for (id, array) in (0..).map(ArrayId).zip(&kernel.arrays) {
            if let (Space::Constant(table), Storage::Input) = (&array.space, Storage::of(array)) {
                tables.bytes.resize(tables.bytes.len().next_multiple_of(16), 0);
                tables.offsets.push((id, tables.bytes.len()));
                for value in table {
                    let bits = array.ty.unsigned().wrap(*value).to_le_bytes();
                    tables.bytes.extend(&bits[..scalar_size(array, features)]);
                }
            }
        }
        tables
    }
}

/// The first view of each size. Views of one size share a variable. No two views use the same bytes, so the variables
/// need not overlap.
pub(crate) fn distinct_views(kernel: &Kernel, slice: &Slice) -> impl Iterator<Item = ArrayId> {
    let first_of =
        |size: usize| slice.views.iter().find(|view| kernel.arrays[view.0].ty.size() == size);
    [1, 2, 4, 8].map(first_of).into_iter().flatten().copied()
}

/// All the shared memory of a group, whose slices have these sizes in bytes.
pub(crate) fn shared_bytes(kernel: &Kernel, features: &Features, slice_sizes: &[usize]) -> usize {
    let own = kernel.arrays.iter().filter_map(|array| match array.space {
        Space::Shared(len) => Some((array, len)),
        _ => None,
    });
    let slices = kernel
        .params
        .iter()
        .filter_map(|param| if let Param::Shared(slice) = param { Some(slice) } else { None });
    let views = slices.zip(slice_sizes).flat_map(|(slice, size)| {
        distinct_views(kernel, slice)
            .map(|view| &kernel.arrays[view.0])
            .map(move |array| (array, size / array.ty.size()))
    });
    let sizes = own
        .chain(views)
        .map(|(array, len)| (len.max(1) * scalar_size(array, features)).next_multiple_of(8));
    // A vote takes a word.
    sizes.sum::<usize>() + 4
}
