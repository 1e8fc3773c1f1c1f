//! Makes a tensor of a view, for another library.

use std::ptr::null_mut;

use anabranch_core::native::{self, Access, reads_view, writes_view};
use anabranch_core::{BufferView, DeviceHandle, Error, Order, Queue, Result};

use crate::sys::{DLDevice, DLPACK_FLAG_BITMASK_READ_ONLY, DLTensor, kDLOpenCL};
use crate::{Element, Stream, Tensor};

/// What an exported tensor keeps alive.
struct Lent<T: Element, const N: usize> {
    view: BufferView<T, N>,
    is_read_only: bool,
    /// The shape, and then the strides.
    axes: Vec<i64>,
    /// The stream on which the consumer works, once that follows the view's commands.
    consumer: Option<(DeviceHandle, native::Stream)>,
}

impl<T: Element, const N: usize> Lent<T, N> {
    fn access(&self) -> Access {
        if self.is_read_only { reads_view(&self.view) } else { writes_view(&self.view) }
    }
}

/// Consumers delete a tensor while their work on it is still pending, so the memory is not idle until that has ended.
impl<T: Element, const N: usize> Drop for Lent<T, N> {
    fn drop(&mut self) {
        let Some((device, stream)) = self.consumer else { return };
        let queue = device.queue_builder(Order::InOrder).build();
        // SAFETY: the caller of `export` vouches for the stream.
        if queue.and_then(|queue| unsafe { queue.acquire(stream, [self.access()]) }).is_err() {
            std::mem::forget(self.view.clone());
        }
    }
}

/// The handle 2 names another stream on each thread. The default stream follows all of those.
fn on_any_thread(stream: native::Stream) -> native::Stream {
    if stream.handle().addr() == 2 { native::Stream::from_handle(null_mut()) } else { stream }
}

/// A tensor with a view's memory, shape and strides. It keeps the memory alive.
///
/// What the consumer enqueues on `stream` follows the commands that use the view so far, by [`Queue::release`]. Once the
/// tensor is deleted, later commands and the memory's reuse follow all that the stream has by then. A device without such
/// streams waits here until the view is idle. A strict queue cannot name that order: pass it [`Stream::Unordered`].
///
/// # Safety
/// Until the tensor is deleted, the consumer's uses and later commands on the view are ordered as [`Queue::import`]
/// requires, and the stream suits [`Queue::acquire`].
///
/// # Errors
/// As for [`BufferView::export`] and [`Queue::release`]. Where it waits, also the failure of what wrote the view.
#[track_caller]
pub unsafe fn export<T: Element, const N: usize>(
    queue: &Queue,
    view: &BufferView<T, N>,
    stream: Stream,
) -> Result<Tensor> {
    const { assert!(T::TYPE.bits as usize * T::TYPE.lanes as usize == 8 * size_of::<T>()) };
    let exported = view.export()?;
    let Some(device) = DLDevice::of(exported.device()) else {
        return Err(Error::invalid_argument(
            "export",
            "view",
            "on a device that DLPack has a name for",
        ));
    };
    let axes = view.shape().into_iter().chain(view.strides()).map(i64::try_from);
    let Ok(axes) = axes.collect() else {
        return Err(Error::invalid_argument("export", "view", "of a shape that fits `i64`"));
    };
    let mut lent =
        Lent { view: view.clone(), is_read_only: exported.is_read_only(), axes, consumer: None };
    match (stream, stream.for_queue(queue)) {
        (Stream::Unordered, _) => {}
        (_, Some(stream)) => {
            // SAFETY: passed on to the caller.
            unsafe { queue.release(stream, [lent.access()]) }?;
            lent.consumer = Some((DeviceHandle::of(&queue.into()), on_any_thread(stream)));
        }
        (_, None) => queue.release_to_host([lent.access()])?,
    }
    let (memory, shape) = (exported.memory(), lent.axes.as_mut_ptr());
    let (data, byte_offset) = match device.device_type == kDLOpenCL {
        _ if view.is_empty() => (null_mut(), 0),
        true => (memory.handle(), memory.offset() as u64),
        false => (memory.pointer(), 0),
    };
    let strides = shape.wrapping_add(N);
    let description =
        DLTensor { data, device, ndim: N as i32, dtype: T::TYPE, shape, strides, byte_offset };
    let flags = if lent.is_read_only { DLPACK_FLAG_BITMASK_READ_ONLY } else { 0 };
    // SAFETY: the description is the view's, and `lent` has the view and the two lists.
    Ok(unsafe { Tensor::new(description, flags, lent) })
}
