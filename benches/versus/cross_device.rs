//! The rate of a large copy from CUDA to OpenCL on the same GPU.

use std::cell::RefCell;
use std::ptr::{null, null_mut};

use anabranch::prelude::*;
use cl3::types::{CL_BLOCKING, cl_command_queue, cl_mem};
use cl3::{command_queue, context, device, memory, platform};
use cudarc::driver::result as cuda;
use cudarc::driver::sys::CUdeviceptr;

use crate::{Result, medians};

const BYTES: usize = 1 << 30;
const ROUNDS: usize = 7;

pub(crate) fn measure(source: &Device) -> Result<()> {
    let name = source.info().name();
    let is_same_gpu = |it: &Device| it.spec().backend() == "opencl" && it.info().name() == name;
    let Some(target) = Device::all().into_iter().find(is_same_gpu) else {
        println!("cross_device was not measured, since OpenCL does not list the GPU");
        return Ok(());
    };
    let data = Vec::from_iter((0..BYTES as u32 / 4).map(|i| i.wrapping_mul(0x9e37_79b9)));
    let queue = target.queue(Order::InOrder)?;
    let (from, to) = (source.queue(Order::InOrder)?.upload(&data)?, queue.zeros(data.len())?);
    let baseline = Baseline::new(source.spec().index() as i32, name, &data)?;
    let ours = || Ok(queue.copy(&from, &to)?.wait()?);
    let [ours, theirs] =
        medians(ROUNDS, [&ours, &|| baseline.round()])?.map(|seconds| BYTES as f64 / seconds / 1e9);
    if queue.read(&to)? != data || baseline.result()? != data {
        return Err("cross_device copied the wrong bytes".into());
    }
    println!("{:<18}{:>10}{:>12}{:>8}", "GB/s", "ours", "baseline", "ratio");
    println!("{:<18}{ours:>10.2}{theirs:>12.2}{:>7.2}x", "cross_device", ours / theirs);
    Ok(())
}

/// Reads into a `Vec` and writes that, with each driver's own blocking call.
struct Baseline {
    from: CUdeviceptr,
    /// Kept between rounds, so that none pays for its page faults.
    host: RefCell<Vec<u32>>,
    queue: cl_command_queue,
    to: cl_mem,
}

fn checked<T>(result: std::result::Result<T, i32>) -> Result<T> {
    result.map_err(|code| format!("OpenCL failed with code {code}").into())
}

impl Baseline {
    fn new(ordinal: i32, name: &str, data: &[u32]) -> Result<Self> {
        let is_named = |&id: &_| {
            device::get_device_info(id, device::CL_DEVICE_NAME)
                .is_ok_and(|it| String::from(it).trim() == name)
        };
        let gpus = |id| device::get_device_ids(id, device::CL_DEVICE_TYPE_GPU).unwrap_or_default();
        let gpu = checked(platform::get_platform_ids())?
            .into_iter()
            .flat_map(gpus)
            .find(is_named)
            .ok_or("the GPU is gone")?;
        let context = checked(context::create_context(&[gpu], null(), None, null_mut()))?;
        // SAFETY: each call gets what one before it made, and both buffers have the size of `data`.
        unsafe {
            cuda::ctx::set_current(cuda::primary_ctx::retain(cuda::device::get(ordinal)?)?)?;
            let from = cuda::malloc_sync(BYTES)?;
            cuda::memcpy_htod_sync(from, data)?;
            let queue = checked(command_queue::create_command_queue(context, gpu, 0))?;
            let to = checked(memory::create_buffer(
                context,
                memory::CL_MEM_READ_WRITE,
                BYTES,
                null_mut(),
            ))?;
            Ok(Self { from, host: vec![0; data.len()].into(), queue, to })
        }
    }

    fn round(&self) -> Result<()> {
        let host = &mut *self.host.borrow_mut();
        // SAFETY: all three have one size, and both calls block.
        unsafe {
            cuda::memcpy_dtoh_sync(host, self.from)?;
            let bytes = host.as_ptr().cast();
            checked(command_queue::enqueue_write_buffer(
                self.queue,
                self.to,
                CL_BLOCKING,
                0,
                BYTES,
                bytes,
                0,
                null(),
            ))?;
        }
        checked(command_queue::finish(self.queue))
    }

    fn result(&self) -> Result<Vec<u32>> {
        let mut arrived = vec![0; BYTES / 4];
        let bytes = arrived.as_mut_ptr().cast();
        // SAFETY: both have one size, and the call blocks.
        checked(unsafe {
            command_queue::enqueue_read_buffer(
                self.queue,
                self.to,
                CL_BLOCKING,
                0,
                BYTES,
                bytes,
                0,
                null(),
            )
        })?;
        Ok(arrived)
    }
}
