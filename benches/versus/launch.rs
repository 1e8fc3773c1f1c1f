//! The cost of launching a tiny kernel.

use std::ffi::c_void;

use anabranch::prelude::*;
use anabranch_core::gpu::Binary;
use anabranch_cuda::Nvrtc;
use anabranch_ir::Source;
use cudarc::driver::result::{self as raw, stream::StreamKind};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};

use crate::{Result, medians};

const ITEMS: usize = 32;
const LAUNCHES: usize = 20_000;
const ROUNDS: usize = 15;

#[kernel]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = global_id();
    y[i] += a * x[i];
}

const SAXPY: &str = r#"extern "C" __global__ void saxpy(float a, const float *x, float *y) {
    y[threadIdx.x] += a * x[threadIdx.x];
}"#;

pub(crate) fn measure(device: &Device) -> Result<()> {
    println!("{:<18}{:>10}{:>12}{:>8}", "µs a launch", "ours", "baseline", "ratio");
    for (name, order) in [("launch", Order::InOrder), ("launch_unordered", Order::OutOfOrder)] {
        let queue = device.queue(order)?;
        let (x, y) = (queue.upload(&[1.0; ITEMS])?, queue.zeros(ITEMS)?);
        let ours = || {
            for _ in 0..LAUNCHES {
                queue.launch(saxpy(1.0, &x, &y).over(ITEMS))?;
            }
            Ok(queue.finish()?)
        };
        let baseline = Baseline::new(device.spec().index() as i32, order == Order::OutOfOrder)?;
        let [ours, theirs] = medians(ROUNDS, [&ours, &|| baseline.round()])?
            .map(|seconds| seconds * 1e6 / LAUNCHES as f64);
        let expected = [((ROUNDS + 1) * LAUNCHES) as f32; ITEMS];
        if queue.read(&y)? != expected || baseline.result()? != expected {
            return Err(format!("{name} computed a wrong result").into());
        }
        println!("{name:<18}{ours:>10.2}{theirs:>12.2}{:>7.2}x", ours / theirs);
    }
    Ok(())
}

/// The same kernel with no checks, launched by `cuLaunchKernel`.
struct Baseline {
    function: sys::CUfunction,
    stream: sys::CUstream,
    buffers: [sys::CUdeviceptr; 2],
    /// Recorded after each launch, for a caller that would order other streams by it.
    event: Option<sys::CUevent>,
}

impl Baseline {
    fn new(ordinal: i32, with_event: bool) -> Result<Self> {
        let device = raw::device::get(ordinal)?;
        // SAFETY: each call gets what the one before it made, and the buffers hold `ITEMS` floats.
        unsafe {
            raw::ctx::set_current(raw::primary_ctx::retain(device)?)?;
            let mut version = 0;
            sys::cuDriverGetVersion(&raw mut version).result()?;
            let major = raw::device::get_attribute(
                device,
                Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            )?;
            let minor = raw::device::get_attribute(
                device,
                Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )?;
            let nvrtc = Nvrtc::load(version / 1000)?;
            let source = Source { entry: "saxpy".to_owned(), text: SAXPY.to_owned() };
            let Binary { entry, code } =
                nvrtc.compiler(10 * major + minor).compile(&source, false)?;
            let function =
                raw::module::get_function(raw::module::load_data(code.as_ptr().cast())?, entry)?;
            let buffers = [raw::malloc_sync(4 * ITEMS)?, raw::malloc_sync(4 * ITEMS)?];
            raw::memcpy_htod_sync(buffers[0], &[1f32; ITEMS])?;
            raw::memcpy_htod_sync(buffers[1], &[0f32; ITEMS])?;
            raw::ctx::synchronize()?;
            let event = with_event
                .then(|| raw::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING))
                .transpose()?;
            Ok(Self {
                function,
                stream: raw::stream::create(StreamKind::NonBlocking)?,
                buffers,
                event,
            })
        }
    }

    fn round(&self) -> Result<()> {
        let (mut a, [mut x, mut y]) = (1f32, self.buffers);
        let mut params: [*mut c_void; 3] =
            [(&raw mut a).cast(), (&raw mut x).cast(), (&raw mut y).cast()];
        // SAFETY: the parameters are the kernel's, and the block has as many threads as the buffers have floats.
        unsafe {
            for _ in 0..LAUNCHES {
                raw::launch_kernel(
                    self.function,
                    (1, 1, 1),
                    (ITEMS as u32, 1, 1),
                    0,
                    self.stream,
                    &mut params,
                )?;
                if let Some(event) = self.event {
                    raw::event::record(event, self.stream)?;
                }
            }
            Ok(raw::stream::synchronize(self.stream)?)
        }
    }

    fn result(&self) -> Result<[f32; ITEMS]> {
        let mut y = [0.0; ITEMS];
        // SAFETY: the buffer holds `ITEMS` floats, and is idle.
        unsafe { raw::memcpy_dtoh_sync(&mut y, self.buffers[1]) }?;
        Ok(y)
    }
}
