//! Typed memory on a device.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use bytemuck::Pod;
use bytemuck::allocation::try_zeroed_slice_box;

use super::native::Export;
use super::view::BufferView;
use crate::backend::Address;
use crate::error::{Error, Result};
use crate::info::{Capability, DeviceSpec};
use crate::memory::{Region, check_layout};

/// What stands for ordinary memory in messages.
pub(super) const HOST: DeviceSpec = DeviceSpec { backend: "cpu", index: 0 };

pub(super) mod sealed {
    use crate::memory::{Access, Region};
    use crate::order::{Footprint, Mode};

    /// Where the elements of a view are.
    pub struct Strides<'a> {
        pub(crate) shape: &'a [usize],
        /// In elements.
        pub(crate) strides: &'a [usize],
        pub(crate) footprint: &'a Footprint,
    }

    /// It has the element type, so that no other crate can give memory a second one.
    #[expect(private_interfaces, reason = "no other crate can name this trait")]
    pub trait Sealed<T> {
        /// From its first element to its last.
        fn region(&self) -> &Region;

        /// Present for a view.
        fn strides(&self) -> Option<Strides<'_>> {
            None
        }

        #[inline]
        fn access(&self, name: &'static str, mode: Mode) -> Access {
            let mut access = self.region().access::<T>(name, mode);
            self.strides().inspect(|view| access.footprint = view.footprint.clone());
            access
        }
    }
}

/// A side of a copy: a [`Buffer`] or a [`Pinned`](crate::Pinned) of `T`, or a view of either. Nothing else can be one:
///
/// ```compile_fail,E0277
/// struct Mine([u8; 16]);
/// impl anabranch::Storage<Mine> for anabranch::Buffer<u8> {}
/// ```
pub trait Storage<T>: sealed::Sealed<T> {}

/// Elements in a device's memory, from `Queue::upload` or `Queue::zeros`; or in that of any device, from
/// [`Buffer::roaming`].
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

    /// A buffer with a copy of `data`, which the queues of all devices take.
    ///
    /// Each command sees the latest contents, wherever they were written. The library moves just the bytes that the
    /// command uses and that are stale on its device, and the caller does not wait for that. When a device is full, the
    /// parts that it has used least recently make room, so the buffer may be larger than any device.
    ///
    /// ```
    /// # use anabranch::prelude::*;
    /// let (here, there) = (Device::best()?.queue(Order::InOrder)?, Device::open("cpu:1")?.queue(Order::InOrder)?);
    /// let values = Buffer::roaming(&[1, 2, 3])?;
    /// here.fill(&values.slice(1..)?, 7)?;
    /// assert_eq!(there.read(&values)?, [1, 7, 7]);
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] on the host, or [`Error::Layout`] for a type that no buffer can hold.
    pub fn roaming(data: &[T]) -> Result<Self> {
        let mut contents = Self::on_host(data.len())?;
        contents.copy_from_slice(bytemuck::cast_slice(data));
        Ok(Self::new(Region::roaming(contents, false)))
    }

    /// The same with `len` zeroed elements, which take no memory until they are used and never cross the bus.
    pub fn roaming_zeros(len: usize) -> Result<Self> {
        Ok(Self::new(Region::roaming(Self::on_host(len)?, true)))
    }

    fn on_host(len: usize) -> Result<Box<[u8]>> {
        check_layout::<T>(&(0..0))?;
        let bytes = len.saturating_mul(size_of::<T>());
        try_zeroed_slice_box(bytes).map_err(|()| Error::OutOfMemory { device: HOST, bytes })
    }

    /// Whether both are the same elements of the same memory.
    pub fn ptr_eq(&self, other: &Self) -> bool {
        self.region.is_same(&other.region)
    }

    /// Whether it is from [`Buffer::roaming`] or [`Buffer::roaming_zeros`].
    pub fn is_roaming(&self) -> bool {
        self.region.allocation().replicas().is_some()
    }

    /// The device that holds the memory. For a roaming buffer it is the one that wrote any of it last, or `cpu:0`.
    pub fn device(&self) -> DeviceSpec {
        let allocation = self.region.allocation();
        let device = allocation.device().or_else(|| allocation.replicas()?.lock().last_written);
        device.map_or(HOST, |device| device.spec())
    }

    /// All its elements along up to four axes, the last fastest: `buffer.view([rows, columns])`.
    ///
    /// # Errors
    /// [`Error::Shape`] if the shape has another number of elements.
    #[track_caller]
    pub fn view<const N: usize>(&self, shape: [usize; N]) -> Result<BufferView<T, N>> {
        BufferView::of(&self.region, shape)
    }

    /// Some of its elements along up to four axes, from the first on, with so many elements between two neighbours along
    /// each axis: `buffer.strided_view([rows, columns], [pitch, 1])`.
    ///
    /// # Errors
    /// [`Error::Shape`] if the buffer is too short. [`Error::InvalidArgument`] unless each stride steps over all that the
    /// axes with shorter strides span.
    #[track_caller]
    pub fn strided_view<const N: usize>(
        &self,
        shape: [usize; N],
        strides: [usize; N],
    ) -> Result<BufferView<T, N>> {
        BufferView::strided(&self.region, shape, strides)
    }

    /// A handle that tells other code where the memory is, and keeps it alive.
    ///
    /// Commands know nothing of what that code does. Order the two with `Queue::release` and `Queue::acquire`.
    ///
    /// # Errors
    /// [`Error::Unsupported`] without [`Capability::ForeignMemory`], or [`Error::InvalidArgument`] for a roaming buffer.
    #[track_caller]
    pub fn export(&self) -> Result<Export> {
        export(&self.region)
    }

    /// Some of the elements. Commands on slices that do not overlap are independent.
    ///
    /// # Errors
    /// [`Error::OutOfRange`].
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.region.slice::<T>(range).map(Self::new)
    }

    /// The same bytes as elements of another type, whose size and alignment they must suit.
    ///
    /// # Errors
    /// [`Error::Layout`].
    pub fn cast<U: Pod>(&self) -> Result<Buffer<U>> {
        check_layout::<U>(&self.region.bytes).map(|()| Buffer::new(self.region.clone()))
    }

    pub(super) fn address(&self) -> Address {
        self.region.address()
    }
}

#[track_caller]
pub(super) fn export(region: &Region) -> Result<Export> {
    let roams = || Error::invalid_argument("export", "self", "on one device, and not roaming");
    let device = region.allocation().device().ok_or_else(roams)?;
    Error::unless_supported(&device.info, Capability::ForeignMemory)?;
    region.allocation().check().map(|()| Export(region.clone(), device.spec()))
}

impl<T> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        Self { region: self.region.clone(), element: PhantomData }
    }
}

impl<T: Pod> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place =
            if self.is_roaming() { "roaming".into() } else { format!("on {}", self.device()) };
        write!(f, "Buffer<{}>({} {place})", std::any::type_name::<T>(), self.len())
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

    fn strides(&self) -> Option<sealed::Strides<'_>> {
        S::strides(self)
    }
}

impl<T, S: Storage<T>> Storage<T> for &S {}
