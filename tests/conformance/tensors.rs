//! DLPack: tensors as views, views as tensors, and the order between the two sides.

use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use anabranch::dlpack::sys::{self, DLDevice, DLManagedTensorVersioned, DLPackVersion, DLTensor};
use anabranch::dlpack::{self, Element, Stream, Tensor};
use anabranch::prelude::*;
use anabranch::{Error, Result};

use crate::interop::other_code;
use crate::rig::{LEN, Rig, add};

cases![
    view_keeps_its_shape_and_strides_through_a_tensor if has_a_name,
    #[alone] both_sides_are_ordered_by_the_stream if has_a_name,
    deleted_tensor_is_reused_only_after_its_consumer if has_stream_protocol,
];

fn has_a_name(rig: &Rig) -> std::result::Result<(), String> {
    DLDevice::of(rig.device.spec()).map(drop).ok_or("DLPack has no name for it".into())
}

fn has_stream_protocol(rig: &Rig) -> std::result::Result<(), String> {
    ["cuda", "hip"]
        .contains(&rig.device.spec().backend())
        .then_some(())
        .ok_or("it has no streams in DLPack".into())
}

fn view_keeps_its_shape_and_strides_through_a_tensor(rig: &Rig) -> Result<()> {
    let [producer, consumer] = rig.queues(Order::OutOfOrder)?;
    let whole = producer.upload(&Vec::from_iter(0..120u32))?.view([4, 5, 6])?;
    let (stream, block) = (Stream::of(&consumer), whole.slice((1..3, 1.., 1..5))?);
    for view in
        [whole.clone(), block.transposed(), block.step_by([1, 3, 2])?, whole.slice((.., 2..2, ..))?]
    {
        let expected = producer.read_view(&view)?;
        // SAFETY: both sides only read.
        let same: BufferView<u32, 3> = unsafe {
            let old = dlpack::export(&producer, &view, stream)?.into_unversioned()?;
            dlpack::import(
                &consumer,
                Tensor::from_raw(Tensor::from_unversioned(old).into_raw())?,
                stream,
            )?
        };
        assert_eq!((same.shape(), same.strides()), (view.shape(), view.strides()));
        assert_eq!(consumer.read_view(&same)?, expected);
        // Otherwise the next would overlap it.
        drop(same);
    }
    Ok(())
}

fn both_sides_are_ordered_by_the_stream(rig: &Rig) -> Result<()> {
    let ([producer, consumer, third], [source, values]) =
        (rig.queues(Order::OutOfOrder)?, rig.buffers([7, 0])?);
    let (stream, view) = (Stream::of(&consumer), values.view([LEN])?);
    let produced = producer.launch(rig.copy_taking(100, &source, &values))?;
    // SAFETY: the producer does not use the values again.
    let same: BufferView<u32, 1> =
        unsafe { dlpack::import(&consumer, dlpack::export(&producer, &view, stream)?, stream)? };
    assert_eq!(produced.is_complete()?, has_stream_protocol(rig).is_err());
    third.launch(add(1, &same.as_buffer().expect("it is dense")).over(LEN))?;
    assert_eq!(third.read_view(&same)?, [8; LEN]);
    Ok(())
}

fn deleted_tensor_is_reused_only_after_its_consumer(rig: &Rig) -> Result<()> {
    let ((theirs, stream), queue) = (other_code(rig)?, rig.queue(Order::OutOfOrder)?);
    let [values, copied] = rig.buffers([7, 0])?;
    let seen = crate::interop::alias(&theirs, values.export()?, LEN)?;
    // SAFETY: the stream is never destroyed, and no command uses the values before the tensor is deleted.
    let tensor = unsafe { dlpack::export(&queue, &values.view([LEN])?, Stream::On(stream)) }?;
    theirs.launch(rig.slow_copy(&seen, &copied))?;
    drop(tensor);
    queue.fill(&values, 1)?;
    assert_eq!(theirs.read(&copied)?, [7; LEN]);
    Ok(())
}

/// Tensors as other libraries make them, on the host.
pub(crate) mod on_host {
    use super::*;

    cases_without_rig![
        axes_may_come_in_any_order_and_be_fewer,
        tensor_that_no_view_can_hold_is_refused_and_deleted,
        stream_arguments_mean_what_the_protocol_says,
    ];

    #[repr(C)]
    struct Made {
        header: DLManagedTensorVersioned,
        _lists: [Vec<i64>; 2],
        _values: Vec<u32>,
        _alive: Arc<()>,
    }

    unsafe extern "C" fn delete(header: *mut DLManagedTensorVersioned) {
        // SAFETY: the header is that of a leaked `Made`.
        drop(unsafe { Box::from_raw(header.cast::<Made>()) });
    }

    /// It counts up from zero. With no strides, it has none.
    fn tensor(
        alive: &Arc<()>,
        shape: &[i64],
        strides: &[i64],
        adjust: impl FnOnce(&mut DLManagedTensorVersioned),
    ) -> Result<Tensor> {
        let (mut lists, mut values) = ([shape.to_vec(), strides.to_vec()], Vec::from_iter(0..100));
        let dl_tensor = DLTensor {
            data: values.as_mut_ptr().cast(),
            device: DLDevice { device_type: sys::kDLCPU, device_id: 0 },
            ndim: shape.len() as i32,
            dtype: u32::TYPE,
            shape: lists[0].as_mut_ptr(),
            strides: if strides.is_empty() { null_mut() } else { lists[1].as_mut_ptr() },
            byte_offset: 0,
        };
        let version = DLPackVersion { major: 1, minor: 9 };
        let mut header = DLManagedTensorVersioned {
            version,
            manager_ctx: null_mut(),
            deleter: Some(delete),
            flags: 0,
            dl_tensor,
        };
        adjust(&mut header);
        let made =
            Box::new(Made { header, _lists: lists, _values: values, _alive: Arc::clone(alive) });
        // SAFETY: the tensor is new, and those that describe more memory than it has are refused.
        unsafe { Tensor::from_raw(NonNull::from(Box::leak(made)).cast()) }
    }

    fn import(tensor: Result<Tensor>) -> Result<(Queue, BufferView<u32, 3>)> {
        let queue = Device::open("cpu:1")?.queue(Order::InOrder)?;
        // SAFETY: nothing else uses the tensor.
        unsafe { dlpack::import(&queue, tensor?, Stream::Unordered) }.map(|view| (queue, view))
    }

    #[kernel]
    fn gather(from: View<u32, 3>, mut to: ViewMut<u32, 3>) {
        let at = to.global_index();
        to[at] = from[at];
    }

    fn axes_may_come_in_any_order_and_be_fewer() -> Result<()> {
        let alive = Arc::default();
        let check = |shape: &[i64], strides: &[i64], expected: &[u32]| {
            let (queue, view) =
                import(tensor(&alive, shape, strides, |it| it.dl_tensor.byte_offset = 4))?;
            let gathered = queue.zeros(view.len())?.view(view.shape())?;
            queue.launch(gather(&view, &gathered).over(&view))?;
            assert_eq!(
                [queue.read_view(&view)?, queue.read_view(&gathered)?],
                [expected; 2],
                "{shape:?}"
            );
            Ok::<(), Error>(())
        };
        check(&[], &[], &[1])?;
        check(&[2, 2], &[], &[1, 2, 3, 4])?;
        check(&[1, 3], &[-5, 7], &[1, 8, 15])?;
        check(&[2, 2, 2], &[1, 20, 3], &[1, 4, 21, 24, 2, 5, 22, 25])?;
        check(&[2, 2, 2], &[3, 1, 20], &[1, 21, 2, 22, 4, 24, 5, 25])?;
        check(&[3, 0], &[0, 0], &[])?;
        assert_eq!(Arc::strong_count(&alive), 1);
        Ok(())
    }

    fn tensor_that_no_view_can_hold_is_refused_and_deleted() -> Result<()> {
        let alive = Arc::default();
        let shaped =
            |shape: &[i64], strides: &[i64]| import(tensor(&alive, shape, strides, |_| {}));
        let adjusted =
            |adjust: fn(&mut DLManagedTensorVersioned)| import(tensor(&alive, &[2], &[], adjust));
        assert_error!(shaped(&[1; 4], &[]), Error::InvalidArgument { .. }, "at most 3 axes");
        for (shape, strides) in
            [([2, 2], [0, 1]), ([2, 2], [2, -1]), ([-1, 2], [2, 1]), ([2, 3], [3, 2])]
        {
            assert_error!(
                shaped(&shape, &strides),
                Error::InvalidArgument { .. },
                "make it contiguous"
            );
        }
        assert_error!(shaped(&[3, 3], &[2, 1]), Error::InvalidArgument { .. }, "interleave");
        assert_error!(shaped(&[i64::MAX; 3], &[]), Error::LimitExceeded { .. });
        assert_error!(
            adjusted(|it| it.version.major = 2),
            Error::InvalidArgument { .. },
            "DLPack 2"
        );
        assert_error!(
            adjusted(|it| it.dl_tensor.dtype = f32::TYPE),
            Error::InvalidArgument { .. },
            "of uint32, and is of float32"
        );
        assert_error!(
            adjusted(|it| it.dl_tensor.device.device_type = sys::kDLCUDA),
            Error::InvalidArgument { .. },
            "is on cuda:0"
        );
        assert_error!(adjusted(|it| it.dl_tensor.byte_offset = 1), Error::Layout { .. });

        let (queue, view) = adjusted(|it| it.flags = sys::DLPACK_FLAG_BITMASK_READ_ONLY)?;
        assert_error!(queue.fill_view(&view, 0), Error::InvalidArgument { .. }, "read-only");
        // SAFETY: nothing uses the tensor.
        let again = unsafe { dlpack::export(&queue, &view, Stream::Unordered) }?;
        assert_error!(again.into_unversioned(), Error::InvalidArgument { .. }, "read-only");
        drop(view);
        assert_eq!(Arc::strong_count(&alive), 1);
        Ok(())
    }

    fn stream_arguments_mean_what_the_protocol_says() -> Result<()> {
        for argument in [None, Some(-1), Some(1), Some(2), Some(0x7000)] {
            assert_eq!(Stream::from_argument(argument)?.to_argument(), argument);
        }
        assert!(matches!(Stream::from_argument(Some(-1))?, Stream::Unordered));
        assert_error!(Stream::from_argument(Some(-2)), Error::InvalidArgument { .. });
        Ok(())
    }
}
