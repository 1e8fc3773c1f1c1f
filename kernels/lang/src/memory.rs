//! Shared memory, fences and wide accesses.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering;

use anabranch_macros::builtin;

use crate::data::{Data, Element};

/// An array that the items of a group share; see [`shared()`].
#[derive(Debug)]
pub struct Shared<T, const N: usize>([T; N]);

/// A kernel's parameter for shared memory that is sized at launch, and starts zeroed.
///
/// For `fn blur(mut tile: SharedSlice<f32>)`, the caller passes the length: `blur(256)`.
#[derive(Debug)]
pub struct SharedSlice<T>(Box<[T]>);

macro_rules! slices {
    ($([$($generics:tt)*] $ty:ty;)*) => {$(
        impl<$($generics)*> Deref for $ty {
            type Target = [T];

            fn deref(&self) -> &[T] {
                &self.0
            }
        }

        impl<$($generics)*> DerefMut for $ty {
            fn deref_mut(&mut self) -> &mut [T] {
                &mut self.0
            }
        }
    )*};
}

slices! {
    [T, const N: usize] Shared<T, N>;
    [T] SharedSlice<T>;
}

/// `N` zeroed elements that the items of a group share. Rows of arrays make it two-dimensional.
///
/// ```
/// # use anabranch::prelude::*;
/// # let device = Device::best()?;
/// # let queue = device.queue(Order::OutOfOrder)?;
/// #[kernel]
/// fn reverse(values: &mut [u32]) {
///     let mut tile = shared::<u32, 4>();
///     tile[local_id()] = values[global_id()];
///     barrier();
///     values[global_id()] = tile[3 - local_id()];
/// }
///
/// let values = queue.upload(&[1, 2, 3, 4])?;
/// queue.launch(reverse(&values).groups(1, 4))?;
/// assert_eq!(queue.read(&values)?, [4, 3, 2, 1]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[builtin]
#[intrinsic(Shared(T::ty, N))]
pub fn shared<T: Element, const N: usize>() -> Shared<T, N> {
    Shared(Element::__zeroed())
}

/// Orders this item's accesses to memory: every other item of the launch sees those before the fence
/// before those after it. With an atomic, that passes data from one group to another.
///
/// The device needs `Capability::DeviceFence`.
#[builtin]
#[intrinsic(Fence)]
pub fn fence() {
    std::sync::atomic::fence(Ordering::SeqCst);
}

/// The `N` elements from `start` on, loaded up to 16 bytes at a time.
///
/// That needs numbers whose address is a multiple of their size, or of 16. Others are loaded one by one.
/// A whole buffer starts at such an address.
#[builtin]
#[intrinsic(LoadVector(N))]
pub fn load_vector<T: Data, const N: usize>(slice: &[T], start: usize) -> [T; N] {
    let window = &slice[start..][..N];
    std::array::from_fn(|i| window[i])
}

/// Stores `values` from `start` on, as [`load_vector()`] loads them.
#[builtin]
#[intrinsic(StoreVector)]
pub fn store_vector<T: Data, const N: usize>(slice: &mut [T], start: usize, values: [T; N]) {
    slice[start..][..N].copy_from_slice(&values);
}

/// Starts to copy the `N` elements from `start` on in `from` to `at` in `to`, while the item goes on. Using those of
/// `to` before [`wait_for_copies()`] is a race, and other items need a barrier after that.
///
/// NVIDIA's GPUs with matrix units do it in the background, for aligned vectors of 16 bytes from a read-only buffer to
/// shared memory. Any other copy is a load and a store.
#[builtin]
#[intrinsic(CopyAsync(N))]
pub fn copy_async<T: Data, const N: usize>(from: &[T], start: usize, to: &mut [T], at: usize) {
    store_vector::<T, N>(to, at, load_vector(from, start));
}

/// Makes a set of this item's copies since the last call, and waits for all its sets but the latest `unfinished`.
///
/// That should be a constant. With 0 it waits for all copies; with more, those for later steps stay under way.
#[builtin]
#[intrinsic(AwaitCopies)]
pub fn wait_for_copies(unfinished: usize) {
    let _ = unfinished;
}
