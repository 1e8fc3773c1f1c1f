//! Page-locked host memory, and the guards through which the host takes its turn with it.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, RangeBounds};
use std::sync::Arc;

use bytemuck::Pod;

use super::buffer::{HOST, Storage, sealed};
use super::view::PinnedView;
use crate::context::Context;
use crate::error::{CallSite, Result};
use crate::memory::Region;
use crate::order::log::HostWait;
use crate::order::{Footprint, Guard, Mode};
use crate::schedule::{reclaim, wait};

/// Host memory that a device copies to and from while the host and its kernels do other work.
///
/// It works with every device, and best with the one that it came from. Clones and slices share
/// the memory. The host reaches it through guards, which wait for the
/// commands that conflict with them. While a guard lives, a conflicting command or guard is an error.
///
/// ```
/// # use anabranch::prelude::*;
/// # let device = Device::best()?;
/// # let queue = device.queue(Order::OutOfOrder)?;
/// let (pinned, buffer) = (device.pinned::<f32>(2)?, queue.zeros(2)?);
/// pinned.write()?.copy_from_slice(&[1.0, 2.0]);
/// queue.copy(&pinned, &buffer)?;
/// pinned.write()?.fill(0.0); // It waits for the copy.
/// assert_eq!(queue.read(&buffer)?, [1.0, 2.0]);
/// # Ok::<(), anabranch::Error>(())
/// ```
pub struct Pinned<T> {
    region: Region,
    element: PhantomData<fn() -> T>,
}

impl<T: Pod> Pinned<T> {
    pub(super) fn zeroed(context: &'static Context, len: usize) -> Result<Self> {
        let region = reclaim::allocate::<T>(context, &context.pinned, len)?;
        // SAFETY: the memory is idle, ours alone, and this long.
        unsafe { region.host_address().0.cast::<u8>().write_bytes(0, region.bytes.len()) };
        Ok(Self { region, element: PhantomData })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.region.len::<T>()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.region.bytes.is_empty()
    }

    /// Some of the elements. Slices that do not overlap are used and guarded independently.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        Ok(Self { region: self.region.slice::<T>(range)?, element: PhantomData })
    }

    /// All its elements along up to four axes, as [`Buffer::view`](crate::Buffer::view) gives them.
    #[track_caller]
    pub fn view<const N: usize>(&self, shape: [usize; N]) -> Result<PinnedView<T, N>> {
        PinnedView::of(&self.region, shape)
    }

    /// Waits for the commands that write these elements, and lends them out for reading.
    ///
    /// If one of those commands failed, so does this, with its error.
    #[track_caller]
    pub fn read(&self) -> Result<ReadGuard<T>> {
        Borrow::new(&self.region, Mode::Read, CallSite::here("read guard")).map(ReadGuard)
    }

    /// Waits for the commands that use these elements, and lends them out for writing.
    ///
    /// The elements then no longer count as failed, whatever happened to them before.
    #[track_caller]
    pub fn write(&self) -> Result<WriteGuard<T>> {
        Borrow::new(&self.region, Mode::Write, CallSite::here("write guard")).map(WriteGuard)
    }
}

impl<T> Clone for Pinned<T> {
    fn clone(&self) -> Self {
        Self { region: self.region.clone(), element: PhantomData }
    }
}

impl<T: Pod> fmt::Debug for Pinned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device = self.region.allocation().device().map_or(HOST, |device| device.spec());
        write!(f, "Pinned<{}>({} for {device})", std::any::type_name::<T>(), self.len())
    }
}

impl<T> sealed::Sealed<T> for Pinned<T> {
    fn region(&self) -> &Region {
        &self.region
    }
}

impl<T> Storage<T> for Pinned<T> {}

/// A guard's entry in its allocation's tracker. Once made, no conflicting use is in progress.
struct Borrow<T> {
    region: Region,
    guard: Guard,
    element: PhantomData<T>,
}

impl<T: Pod> Borrow<T> {
    fn new(region: &Region, mode: Mode, site: CallSite) -> Result<Self> {
        let allocation = region.allocation();
        let guard = Guard { bytes: region.bytes.clone(), mode, site };
        let footprint = Footprint::contiguous(region.bytes.clone());
        let mut earlier = Vec::new();
        let mut tracker = allocation.tracker.lock();
        tracker.guards.check(&footprint, mode, site)?;
        tracker.conflicts(&footprint, mode, |found| {
            earlier.push((Arc::clone(found.command), found.remembered))
        });
        tracker.guards.add(&guard);
        drop(tracker);
        let borrow = Self { region: region.clone(), guard, element: PhantomData };

        let mut traced = (!earlier.is_empty()).then(|| HostWait::begin(site));
        for (command, remembered) in &earlier {
            traced.iter_mut().for_each(|traced| traced.add(command));
            // What a device did before it was lost stands.
            wait::block(command)
                .or_else(|loss| if command.is_done() { Ok(()) } else { Err(loss) })?;
            if *remembered {
                command.stamp.observe();
            }
        }
        allocation.check()?;
        if mode.writes() {
            allocation.tracker.lock().forget(&footprint);
        } else {
            earlier.iter().rev().try_for_each(|(writer, _)| writer.outcome())?;
        }
        Ok(borrow)
    }

    fn elements(&self) -> *mut [T] {
        std::ptr::slice_from_raw_parts_mut(
            self.region.host_address().0.cast(),
            self.region.len::<T>(),
        )
    }
}

impl<T> Drop for Borrow<T> {
    fn drop(&mut self) {
        self.region.allocation().tracker.lock().guards.remove(&self.guard);
    }
}

/// Pinned memory that the host is reading. It dereferences to a slice.
pub struct ReadGuard<T>(Borrow<T>);

/// Pinned memory that the host is writing. It dereferences to a mutable slice.
pub struct WriteGuard<T>(Borrow<T>);

macro_rules! readable {
    ($($guard:ident)*) => {$(
        impl<T: Pod> Deref for $guard<T> {
            type Target = [T];

            fn deref(&self) -> &[T] {
                // SAFETY: the region keeps the elements alive and aligned, they were zeroed, and
                // any bytes are a valid `T`. The tracker lets nothing else write while this lives.
                unsafe { &*self.0.elements() }
            }
        }

        impl<T: Pod + fmt::Debug> fmt::Debug for $guard<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }
    )*};
}

readable!(ReadGuard WriteGuard);

impl<T: Pod> DerefMut for WriteGuard<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and the tracker lets nothing else read while this lives either.
        unsafe { &mut *self.0.elements() }
    }
}
