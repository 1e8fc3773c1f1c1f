//! Typed memory on a device.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use bytemuck::Pod;

use crate::allocation::{Region, check_layout};
use crate::backend::Address;
use crate::error::Result;
use crate::info::DeviceSpec;

pub(super) mod sealed {
    pub trait Sealed {
        fn region(&self) -> &crate::allocation::Region;
    }
}

/// A side of a copy: a [`Buffer`] or a `Pinned` of `T`.
pub trait Storage<T>: sealed::Sealed {}

/// Elements in a device's memory, from `Queue::upload` or `Queue::zeros`.
///
/// Clones and slices share the memory. It goes back to the device's pool once they have all been
/// dropped and the last command that uses it has completed.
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
        self.region.allocation().pool.device
    }

    /// Some of the elements. Commands on slices that do not overlap are independent.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.region.slice::<T>(range).map(Self::new)
    }

    /// The same bytes as elements of another type, whose size and alignment they must suit.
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

impl<T> sealed::Sealed for Buffer<T> {
    fn region(&self) -> &Region {
        &self.region
    }
}

impl<T> Storage<T> for Buffer<T> {}

impl<S: sealed::Sealed> sealed::Sealed for &S {
    fn region(&self) -> &Region {
        S::region(self)
    }
}

impl<T, S: Storage<T>> Storage<T> for &S {}
