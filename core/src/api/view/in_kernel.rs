//! Views as kernels see them, and how a launch passes one.

use std::ops::{Index, IndexMut};

use anabranch_ir::syntax::ParamType;
use anabranch_lang::__private::{Record, device};
use anabranch_lang::lang::{copy_async, load_vector, store_vector};
use anabranch_lang::ops::DeviceClone;
use anabranch_lang::{Data, Element};
use bytemuck::Pod;

use super::BufferView;
use super::layout::{Layout, Ranges};
use crate::api::arguments::{Parameter, pass_presence, pass_value};
use crate::api::buffer::sealed::Sealed;
use crate::api::launch::Call;
use crate::backend::Arg;
use crate::order::Mode;

/// Elements along `N` axes that a kernel reads. For a parameter of this type, a launch passes a [`BufferView`].
///
/// `view[[row, column]]` checks each axis. It is a value, which functions can take.
///
/// ```
/// # use anabranch::prelude::*;
/// # let queue = Device::best()?.queue(Order::OutOfOrder)?;
/// #[kernel]
/// fn add_left(from: View<u32, 2>, mut to: ViewMut<u32, 2>) {
///     let [row, column] = to.global_index();
///     to[[row, column]] += from[[row, column]];
/// }
///
/// let matrix = queue.upload(&[1, 2, 3, 4])?.view([2, 2])?;
/// let (left, right) = (matrix.slice((.., ..1))?, matrix.slice((.., 1..))?);
/// queue.launch(add_left(&left, &right).over(&right))?;
/// assert_eq!(queue.read_view(&matrix)?, [1, 3, 3, 7]);
/// # Ok::<(), anabranch::Error>(())
/// ```
pub struct View<'a, T, const N: usize> {
    /// From the first to the last. Those between belong to others.
    pub(super) elements: &'a [T],
    pub(super) layout: Layout<N>,
}

/// The same as a [`View`], for elements that a kernel reads and writes.
pub struct ViewMut<'a, T, const N: usize> {
    elements: &'a mut [T],
    layout: Layout<N>,
}

#[device(crate = "crate")]
impl<'a, T, const N: usize> View<'a, T, N> {
    /// All of a slice, the last axis fastest. It panics if the shape has another number of elements.
    #[track_caller]
    pub fn new(elements: &'a [T], shape: [usize; N]) -> Self {
        Self { layout: Layout::dense(shape, elements.len()), elements }
    }

    /// The element at an index, if that is within the shape.
    pub fn get(&self, index: [usize; N]) -> Option<&'a T> {
        if self.layout.contains(index) {
            Some(&self.elements[self.layout.offset(self.elements, index)])
        } else {
            None
        }
    }

    /// A block, as in `view.slice((1..3, ..))`.
    #[track_caller]
    pub fn slice<R: Ranges<N>>(&self, ranges: R) -> Self {
        let (offset, layout) = self.layout.block(self.elements, ranges);
        Self { elements: &self.elements[offset..], layout }
    }

    /// The same with the last two axes exchanged.
    pub fn transposed(&self) -> Self {
        Self { elements: self.elements, layout: self.layout.transposed() }
    }
}

#[device(crate = "crate")]
impl<'a, T, const N: usize> ViewMut<'a, T, N> {
    /// As [`View::new`].
    #[track_caller]
    pub fn new(elements: &'a mut [T], shape: [usize; N]) -> Self {
        Self { layout: Layout::dense(shape, elements.len()), elements }
    }

    /// As [`View::get`].
    pub fn get(&self, index: [usize; N]) -> Option<&T> {
        self.as_view().get(index)
    }

    /// The same, to write.
    pub fn get_mut(&mut self, index: [usize; N]) -> Option<&mut T> {
        if self.layout.contains(index) { Some(&mut self[index]) } else { None }
    }

    /// The same elements, only to read.
    pub fn as_view(&self) -> View<'_, T, N> {
        View { elements: &*self.elements, layout: self.layout }
    }

    /// The same elements for a while, as for a function that takes a `ViewMut` by value.
    pub fn reborrow(&mut self) -> ViewMut<'_, T, N> {
        ViewMut { elements: &mut *self.elements, layout: self.layout }
    }

    /// As [`View::slice`].
    #[track_caller]
    pub fn slice_mut<R: Ranges<N>>(&mut self, ranges: R) -> ViewMut<'_, T, N> {
        let (offset, layout) = self.layout.block(self.elements, ranges);
        ViewMut { elements: &mut self.elements[offset..], layout }
    }

    /// As [`View::transposed`].
    pub fn transposed_mut(&mut self) -> ViewMut<'_, T, N> {
        ViewMut { elements: &mut *self.elements, layout: self.layout.transposed() }
    }
}

#[device(crate = "crate")]
impl<T: Data, const N: usize> View<'_, T, N> {
    /// The `LEN` elements from `index` on along the last axis. If they adjoin, it loads them as the function
    /// `load_vector` does.
    #[track_caller]
    pub fn load_vector<const LEN: usize>(&self, index: [usize; N]) -> [T; LEN] {
        let offset = self.layout.offset_of_run(self.elements, index, LEN.max(1));
        if self.is_row_major() {
            load_vector(self.elements, offset)
        } else {
            std::array::from_fn(|i| self.elements[offset + i * self.layout.stride(N - 1)])
        }
    }
}

#[device(crate = "crate")]
impl<T: Data, const N: usize> ViewMut<'_, T, N> {
    /// Stores `values` from `index` on, as [`View::load_vector`] loads them.
    #[track_caller]
    pub fn store_vector<const LEN: usize>(&mut self, index: [usize; N], values: [T; LEN]) {
        let offset = self.layout.offset_of_run(self.elements, index, LEN.max(1));
        if self.is_row_major() {
            store_vector(self.elements, offset, values);
        } else {
            for (i, value) in values.into_iter().enumerate() {
                self.elements[offset + i * self.layout.stride(N - 1)] = value;
            }
        }
    }

    /// Starts to copy the `LEN` elements from `start` on in `from` to `index`, as the function `copy_async` does.
    #[track_caller]
    pub fn copy_async<const LEN: usize, const AXES: usize>(
        &mut self,
        index: [usize; N],
        from: View<'_, T, AXES>,
        start: [usize; AXES],
    ) {
        if self.is_row_major() && from.is_row_major() {
            let source = from.layout.offset_of_run(from.elements, start, LEN.max(1));
            let target = self.layout.offset_of_run(self.elements, index, LEN.max(1));
            copy_async::<T, LEN>(from.elements, source, self.elements, target);
        } else {
            self.store_vector(index, from.load_vector::<LEN>(start));
        }
    }
}

#[device(crate = "crate")]
impl<T, const N: usize> IndexMut<[usize; N]> for ViewMut<'_, T, N> {
    #[track_caller]
    fn index_mut(&mut self, index: [usize; N]) -> &mut T {
        let offset = self.layout.offset(self.elements, index);
        &mut self.elements[offset]
    }
}

macro_rules! rows {
    ($($axes:literal $fewer:literal)*) => {$(
        #[device(crate = "crate")]
        impl<'a, T> View<'a, T, $axes> {
            /// The elements with this index along the first axis.
            #[track_caller]
            pub fn row(&self, index: usize) -> View<'a, T, $fewer> {
                let (offset, layout) = self.layout.row(self.elements, index);
                View { elements: &self.elements[offset..], layout }
            }
        }

        #[device(crate = "crate")]
        impl<T> ViewMut<'_, T, $axes> {
            /// The elements with this index along the first axis.
            #[track_caller]
            pub fn row_mut(&mut self, index: usize) -> ViewMut<'_, T, $fewer> {
                let (offset, layout) = self.layout.row(self.elements, index);
                ViewMut { elements: &mut self.elements[offset..], layout }
            }
        }
    )*};
}

rows!(2 1 3 2 4 3);

macro_rules! both_views {
    ($($view:ident $space:ident)*) => {$(
        impl<T, const N: usize> Record for $view<'_, T, N> {}

        #[device(crate = "crate")]
        impl<T, const N: usize> $view<'_, T, N> {
            /// The number of elements along each axis.
            pub fn shape(&self) -> [usize; N] {
                self.layout.shape
            }

            /// Whether neighbours along the last axis are known to adjoin in memory. That is decided when the kernel is
            /// compiled, so a branch on it costs nothing.
            pub fn is_row_major(&self) -> bool {
                self.layout.row_major.is_some()
            }

            /// This item's index, in a launch `over` a view of this shape.
            pub fn global_index(&self) -> [usize; N] {
                self.layout.global_index()
            }
        }

        #[device(crate = "crate")]
        impl<T, const N: usize> Index<[usize; N]> for $view<'_, T, N> {
            type Output = T;

            #[track_caller]
            fn index(&self, index: [usize; N]) -> &T {
                &self.elements[self.layout.offset(self.elements, index)]
            }
        }

        impl<T, const N: usize> std::fmt::Debug for $view<'_, T, N> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}({:?})", stringify!($view), self.layout.shape)
            }
        }

        impl<T: Element + Pod, const N: usize> Parameter for $view<'_, T, N> {
            type Owned = BufferView<T, N>;
            type Passed<'a> = &'a BufferView<T, N>;

            fn ty() -> ParamType {
                described::<N>(ParamType::$space(<T as Element>::ty()))
            }

            #[inline]
            fn pass_owned(call: &mut Call, view: &Self::Owned) {
                pass_view(call, view);
            }

            #[inline]
            fn pass(call: &mut Call, view: Self::Passed<'_>) {
                pass_view(call, view);
            }
        }
    )*};
}

both_views!(View Input ViewMut Output);

impl<T, const N: usize> Clone for View<'_, T, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize> DeviceClone for View<'_, T, N> {}

impl<T, const N: usize> Copy for View<'_, T, N> {}

fn described<const N: usize>(elements: ParamType) -> ParamType {
    let axes = || <[usize; N] as Parameter>::ty();
    let flag = || ParamType::Optional(Box::new(ParamType::View(Vec::new())));
    let layout = ParamType::View(vec![
        ("shape", axes()),
        ("strides", axes()),
        ("row_major", flag()),
        ("column_major", flag()),
    ]);
    ParamType::View(vec![("elements", elements), ("layout", layout)])
}

#[inline]
fn pass_view<T: Pod, const N: usize>(call: &mut Call, view: &BufferView<T, N>) {
    let (start, len) = (view.region.address(), view.region.len::<T>() as u64);
    call.args.push(Arg::Buffer { start, len });
    call.accesses.push(view.access("", Mode::ReadWrite));
    pass_value(call, &view.shape);
    pass_value(call, &view.strides);
    let is_row_major = view.strides[N - 1] == 1;
    pass_presence(call, is_row_major);
    pass_presence(call, !is_row_major && view.strides[N.saturating_sub(2)] == 1);
}
