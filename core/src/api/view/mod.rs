//! Memory seen as a matrix or a volume, or as a block, a column or a face of one.

mod in_kernel;
mod layout;
mod tile;

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;

pub use in_kernel::{View, ViewMut};
pub use layout::{AxisRange, Ranges};
pub use tile::{LeftTile, RightTile, SumTile, TILE_SIDE, TileElement};

use super::buffer::sealed::{Sealed, Strides};
use super::buffer::{Buffer, Storage, export};
use super::extent::{self, Extent};
use super::native::Export;
use super::pinned::Pinned;
use crate::error::{CallSite, Error, Result};
use crate::memory::{Region, bounds_within};
use crate::order::Footprint;

/// Elements of a [`Buffer`] along `N` axes, from [`Buffer::view`]. A kernel takes it as a [`View`] or a [`ViewMut`].
///
/// It touches only its own elements, so commands on two blocks or columns of one matrix are independent. Making one
/// copies nothing, and it shares the memory as a slice does.
///
/// ```
/// # use anabranch::prelude::*;
/// # let queue = Device::best()?.queue(Order::OutOfOrder)?;
/// let matrix = queue.upload(&[1, 2, 3, 4, 5, 6])?.view([2, 3])?;
/// queue.fill_view(&matrix.slice((.., 1..2))?, 0)?;
/// assert_eq!(queue.read_view(&matrix.transposed())?, [1, 4, 0, 0, 3, 6]);
/// # Ok::<(), anabranch::Error>(())
/// ```
pub struct BufferView<T, const N: usize, Of = Buffer<T>> {
    /// From its first element to its last.
    region: Region,
    shape: [usize; N],
    /// In elements.
    strides: [usize; N],
    footprint: Footprint,
    memory: PhantomData<fn() -> (T, Of)>,
}

/// The same of [`Pinned`] memory, from [`Pinned::view`]. It is a side of a copy.
pub type PinnedView<T, const N: usize> = BufferView<T, N, Pinned<T>>;

impl<T: Pod, const N: usize, Of> BufferView<T, N, Of> {
    /// All elements of a region, the last axis fastest.
    #[track_caller]
    pub(super) fn of(region: &Region, shape: [usize; N]) -> Result<Self> {
        const { assert!(1 <= N && N <= 4, "a view has from one to four axes") };
        let expected = shape.iter().fold(1u128, |all, &len| all.saturating_mul(len as u128));
        let (command, actual) = (CallSite::here("view"), region.len::<T>());
        if expected != actual as u128 {
            return Err(Error::Shape { command, argument: "memory", expected, actual });
        }
        let stride = |axis: usize| if actual == 0 { 0 } else { shape[axis + 1..].iter().product() };
        Ok(Self::new(region, 0, shape, std::array::from_fn(stride)))
    }

    /// Some elements of a region, from the first on.
    #[track_caller]
    pub(super) fn strided(region: &Region, shape: [usize; N], strides: [usize; N]) -> Result<Self> {
        const { assert!(1 <= N && N <= 4, "a view has from one to four axes") };
        let mut axes: [_; N] =
            std::array::from_fn(|axis| (strides[axis] as u128, shape[axis] as u128));
        axes.sort_unstable();
        let mut span = u128::from(!shape.contains(&0));
        for (stride, len) in axes.into_iter().filter(|(_, len)| *len > 1 && !shape.contains(&0)) {
            if stride < span {
                let expected =
                    "such that no two elements are at one place, and no two axes interleave";
                return Err(Error::invalid_argument("strided_view", "strides", expected));
            }
            span += stride * (len - 1);
        }
        match region.len::<T>() {
            actual if span > actual as u128 => {
                Err(Error::shape("strided_view", "memory", span, actual))
            }
            _ => Ok(Self::new(region, 0, shape, strides)),
        }
    }

    /// Unless it is empty, its elements lie within the region, and it starts at element `first` of that.
    fn new(region: &Region, first: usize, shape: [usize; N], strides: [usize; N]) -> Self {
        let is_empty = shape.contains(&0);
        // A stride that is never taken may be anything, and would only have more variants compiled.
        let stride = |axis: usize| if shape[axis] > 1 && !is_empty { strides[axis] } else { 1 };
        let strides: [usize; N] = std::array::from_fn(stride);
        let start = region.bytes.start + if is_empty { 0 } else { first * size_of::<T>() };
        let mut axes: [_; N] = std::array::from_fn(|axis| (strides[axis], shape[axis]));
        axes.sort_unstable();
        let element = Footprint::contiguous(start..start + size_of::<T>());
        let footprint = axes
            .into_iter()
            .fold(element, |inner, (stride, len)| inner.repeated(len, stride * size_of::<T>()));
        let mut region = region.clone();
        region.bytes = footprint.span();
        Self { region, shape, strides, footprint, memory: PhantomData }
    }

    /// The number of elements along each axis.
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }

    /// How many elements lie between two neighbours along each axis. It is 1 for an axis without neighbours.
    pub fn strides(&self) -> [usize; N] {
        self.strides
    }

    /// Whether both have the same elements of the same memory at each index.
    pub fn ptr_eq(&self, other: &Self) -> bool {
        self.region.is_same(&other.region)
            && (self.shape, self.strides) == (other.shape, other.strides)
    }

    /// The number of elements in all.
    pub fn len(&self) -> usize {
        self.footprint.len() / size_of::<T>()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.footprint.is_empty()
    }

    /// A block, by a tuple with a range for each axis: `view.slice((1..3, ..))`. One axis needs no tuple.
    ///
    /// # Errors
    /// [`Error::OutOfRange`].
    pub fn slice(&self, ranges: impl Ranges<N>) -> Result<Self> {
        let (mut first, mut shape) = (0usize, self.shape);
        for (axis, bounds) in ranges.bounds().into_iter().enumerate() {
            let range = bounds_within(bounds, self.shape[axis])?;
            (first, shape[axis]) =
                (first.wrapping_add(range.start.wrapping_mul(self.strides[axis])), range.len());
        }
        Ok(Self::new(&self.region, first, shape, self.strides))
    }

    /// The first element along each axis, and every so many after it: `view.step_by([2, 1])` has every other row.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a step of zero.
    #[track_caller]
    pub fn step_by(&self, steps: [usize; N]) -> Result<Self> {
        if steps.contains(&0) {
            return Err(Error::invalid_argument("step_by", "steps", "above zero"));
        }
        let shape = std::array::from_fn(|axis| self.shape[axis].div_ceil(steps[axis]));
        let strides = std::array::from_fn(|axis| self.strides[axis].saturating_mul(steps[axis]));
        Ok(Self::new(&self.region, 0, shape, strides))
    }

    /// The same with the last two axes exchanged. With one axis it is the same view.
    #[must_use]
    pub fn transposed(&self) -> Self {
        let (mut shape, mut strides) = (self.shape, self.strides);
        shape.swap(N - 1, N.saturating_sub(2));
        strides.swap(N - 1, N.saturating_sub(2));
        Self { shape, strides, ..self.clone() }
    }

    #[track_caller]
    fn without_axis<const FEWER: usize>(
        &self,
        axis: usize,
        index: usize,
    ) -> Result<BufferView<T, FEWER, Of>> {
        let Some(&len) = self.shape.get(axis) else {
            return Err(Error::invalid_argument("index_axis", "axis", &format!("below {N}")));
        };
        let first = bounds_within(index..=index, len)?.start * self.strides[axis];
        let others = |all: [usize; N]| std::array::from_fn(|it| all[it + usize::from(it >= axis)]);
        Ok(BufferView::new(&self.region, first, others(self.shape), others(self.strides)))
    }
}

impl<T: Pod, const N: usize> BufferView<T, N> {
    /// The same elements as a buffer, if they adjoin in the view's order.
    pub fn as_buffer(&self) -> Option<Buffer<T>> {
        let dense = Self::of(&self.region, self.shape).ok()?;
        dense.ptr_eq(self).then(|| Buffer::new(self.region.clone()))
    }

    /// Like [`Buffer::export`]. The handle has the place of the view's first element.
    #[track_caller]
    pub fn export(&self) -> Result<Export> {
        export(&self.region)
    }
}

macro_rules! fewer_axes {
    ($($axes:literal $fewer:literal)*) => {$(
        impl<T: Pod, Of> BufferView<T, $axes, Of> {
            /// The elements that have one index along an axis, without that axis. Of a matrix, axis 0 gives a row and
            /// axis 1 a column; of a volume, each gives a face.
            ///
            /// # Errors
            /// [`Error::OutOfRange`] for the index, or [`Error::InvalidArgument`] for the axis.
            #[track_caller]
            pub fn index_axis(&self, axis: usize, index: usize) -> Result<BufferView<T, $fewer, Of>> {
                self.without_axis(axis, index)
            }
        }
    )*};
}

fewer_axes!(2 1 3 2 4 3);

impl<T, const N: usize, Of> Clone for BufferView<T, N, Of> {
    fn clone(&self) -> Self {
        Self { region: self.region.clone(), footprint: self.footprint.clone(), ..*self }
    }
}

impl<T, const N: usize, Of> fmt::Debug for BufferView<T, N, Of> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let element = std::any::type_name::<T>();
        write!(f, "BufferView<{element}>({:?} with strides {:?})", self.shape, self.strides)
    }
}

impl<T, const N: usize, Of> Sealed<T> for BufferView<T, N, Of> {
    fn region(&self) -> &Region {
        &self.region
    }

    fn strides(&self) -> Option<Strides<'_>> {
        Some(Strides { shape: &self.shape, strides: &self.strides, footprint: &self.footprint })
    }
}

impl<T, const N: usize, Of> Storage<T> for BufferView<T, N, Of> {}

impl<T, const N: usize> Extent for &BufferView<T, N> {}

impl<T, const N: usize> extent::sealed::Sealed for &BufferView<T, N> {
    fn axes(self) -> [usize; 3] {
        let mut lens = self.shape.into_iter().rev();
        [lens.next().unwrap_or(1), lens.next().unwrap_or(1), lens.fold(1, usize::saturating_mul)]
    }
}
