//! Typed memory on a device.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use bytemuck::Pod;

use crate::backend::Address;
use crate::error::Result;
use crate::info::DeviceSpec;
use crate::memory::{Region, check_layout};

pub(super) mod sealed {
    /// It has the element type, so that no other crate can give memory a second one.
    pub trait Sealed<T> {
        fn region(&self) -> &crate::memory::Region;
    }
}

/// A side of a copy: a [`Buffer`] or a [`Pinned`](crate::Pinned) of `T`. Nothing else can be one:
///
/// ```compile_fail,E0277
/// struct Mine([u8; 16]);
/// impl anabranch::Storage<Mine> for anabranch::Buffer<u8> {}
/// ```
pub trait Storage<T>: sealed::Sealed<T> {}

/// Elements in a device's memory, from `Queue::upload` or `Queue::zeros`.
///
/// Clones and slices share the memory. It goes back to the device's pool once they have all been
/// dropped and the last command that uses it has completed.
///
/// ```
/// # use anabranch::prelude::*;
/// # let device = Device::best()?;
/// # let queue = device.queue(Order::OutOfOrder)?;
/// let words = queue.zeros::<u32>(4)?;
/// queue.fill(&words.slice(2..)?.cast::<u8>()?, 1)?;
/// assert_eq!(queue.read(&words)?, [0, 0, 0x0101_0101, 0x0101_0101]);
/// # Ok::<(), anabranch::Error>(())
/// ```
pub struct Buffer<T> {
    pub(super) region: Region,
    element: PhantomData<fn() -> T>,
}

impl<T: Pod> Buffer<T> {
    pub(super) fn new(region: Region) -> Self {
        Self { region, element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.region.len::<T>()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.region.bytes.is_empty()
    }

    /// The device that holds the memory.
    pub fn device(&self) -> DeviceSpec {
        self.region.allocation().pool.device.spec()
    }

    /// Some of the elements. Commands on slices that do not overlap are independent.
    ///
    /// # Errors
    /// [`Error::OutOfRange`](crate::Error::OutOfRange).
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.region.slice::<T>(range).map(Self::new)
    }

    /// The same bytes as elements of another type, whose size and alignment they must suit.
    ///
    /// # Errors
    /// [`Error::Layout`](crate::Error::Layout).
    pub fn cast<U: Pod>(&self) -> Result<Buffer<U>> {
        check_layout::<U>(&self.region.bytes).map(|()| Buffer::new(self.region.clone()))
    }

    pub(super) fn address(&self) -> Address {
        self.region.address()
    }
}

impl<T> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        Self { region: self.region.clone(), element: PhantomData }
    }
}

impl<T: Pod> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer<{}>({} on {})", std::any::type_name::<T>(), self.len(), self.device())
    }
}

impl<T> sealed::Sealed<T> for Buffer<T> {
    fn region(&self) -> &Region {
        &self.region
    }
}

impl<T> Storage<T> for Buffer<T> {}

impl<T, S: sealed::Sealed<T>> sealed::Sealed<T> for &S {
    fn region(&self) -> &Region {
        S::region(self)
    }
}

impl<T, S: Storage<T>> Storage<T> for &S {}
