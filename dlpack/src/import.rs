//! Makes a view of another library's tensor.

use anabranch_core::native::{ForeignMemory, writes_view};
use anabranch_core::{BufferView, Error, Queue, Result};

use crate::sys::kDLOpenCL;
use crate::{Element, Stream, Tensor};

/// A view of a tensor's memory, which keeps the tensor until that is idle, as [`Queue::import`] keeps an owner.
///
/// The view has the tensor's shape and strides; if the tensor has fewer than `N` axes, the first have a length of one.
/// Every command that would write a read-only tensor is refused.
///
/// Commands on the view follow all that `stream` has now. That is [`Stream::of`] the queue if the producer was asked for
/// that, or else the stream that the producer works on. A strict queue cannot name that order: pass it
/// [`Stream::Unordered`], and call [`Queue::acquire`].
///
/// # Safety
/// The memory is ready once `stream` has got this far, and other code's later uses are ordered as [`Queue::import`]
/// requires. The stream suits [`Queue::acquire`].
///
/// # Errors
/// [`Error::InvalidArgument`] for another device or type, more than `N` axes, or strides that are negative, repeat
/// elements or interleave two axes. Otherwise as for [`Queue::import`] of all from the first element to the last.
#[track_caller]
pub unsafe fn import<T: Element, const N: usize>(
    queue: &Queue,
    tensor: Tensor,
    stream: Stream,
) -> Result<BufferView<T, N>> {
    let Layout { shape, strides, span } =
        match check::<T>(queue, &tensor).and_then(|()| Layout::of(&tensor)) {
            Ok(layout) => layout,
            Err(expected) => return Err(Error::invalid_argument("import", "tensor", &expected)),
        };
    let (data, offset) = (tensor.description().data, tensor.description().byte_offset as usize);
    let memory = match tensor.device().device_type == kDLOpenCL {
        true => ForeignMemory::cl_mem(data, offset),
        false => ForeignMemory::pointer(data.wrapping_byte_add(offset)),
    };
    let memory = if tensor.is_read_only() { memory.read_only() } else { memory };
    // SAFETY: the tensor has this memory and keeps it alive, and only its own elements are used. The caller vouches for the
    // order and the stream.
    unsafe {
        let view = queue.import::<T>(memory, span, tensor)?.strided_view(shape, strides)?;
        if let Some(stream) = stream.for_queue(queue) {
            queue.acquire(stream, [writes_view(&view)])?;
        }
        Ok(view)
    }
}

/// Fails with what the tensor would have to be.
fn check<T: Element>(queue: &Queue, tensor: &Tensor) -> Result<(), String> {
    const { assert!(T::TYPE.bits as usize * T::TYPE.lanes as usize == 8 * size_of::<T>()) };
    let (device, element) = (tensor.device(), tensor.element());
    if !device.suits(queue.device()) {
        let actual = device.spec().unwrap_or_else(|| format!("{device:?}"));
        return Err(format!("on the queue's device {}, and is on {actual}", queue.device()));
    }
    if element != T::TYPE {
        return Err(format!("of {}, and is of {element}", T::TYPE));
    }
    Ok(())
}

struct Layout<const N: usize> {
    shape: [usize; N],
    strides: [usize; N],
    /// The number of elements from the first to the last.
    span: usize,
}

impl<const N: usize> Layout<N> {
    /// Fails with what the tensor would have to be.
    fn of(tensor: &Tensor) -> Result<Self, String> {
        let (lens, given) = (tensor.shape(), tensor.strides());
        let too_many = || format!("of at most {N} axes, and has the shape {lens:?}");
        let first = N.checked_sub(lens.len()).ok_or_else(too_many)?;
        let unusable = || {
            let strides = given.unwrap_or_default();
            format!(
                "stored forwards, with each element once and no axes interleaved, and has the shape {lens:?} and the strides {strides:?}; make it contiguous"
            )
        };
        let mut layout =
            Self { shape: [1; N], strides: [1; N], span: usize::from(!lens.contains(&0)) };
        for (axis, &len) in lens.iter().enumerate().rev() {
            let len = usize::try_from(len).map_err(|_| unusable())?;
            layout.shape[first + axis] = len;
            if len > 1 && layout.span > 0 {
                let stride = given.map_or(Some(layout.span), |all| usize::try_from(all[axis]).ok());
                let stride = stride.filter(|stride| *stride > 0).ok_or_else(unusable)?;
                layout.strides[first + axis] = stride;
                layout.span = layout.span.saturating_add(stride.saturating_mul(len - 1));
            }
        }
        let mut axes = Vec::from_iter(layout.strides.into_iter().zip(layout.shape));
        axes.retain(|(_, len)| *len > 1 && layout.span > 0);
        axes.sort_unstable();
        let nest = |reach: usize, (stride, len): (usize, usize)| {
            (stride >= reach).then(|| reach.saturating_add(stride.saturating_mul(len - 1)))
        };
        axes.into_iter().try_fold(1, nest).map(|_| layout).ok_or_else(unusable)
    }
}
