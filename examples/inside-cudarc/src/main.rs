//! A program that has its memory, its stream and its kernels from cudarc, and runs one Rust kernel between two of those.
//! Nothing is copied, and the host waits only at the end.

use std::error::Error;
use std::sync::Arc;

use anabranch::native::{ForeignMemory, Stream};
use anabranch::prelude::*;
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr, LaunchConfig, PushKernelArg};

const LEN: usize = 1 << 16;

/// Waits for `cycles` of the GPU's clock, and then adds one to each value.
const INCREMENT: &str = "
    .version 7.0
    .target sm_50
    .address_size 64
    .entry increment(.param .u64 values, .param .u64 cycles) {
        .reg .pred waiting;
        .reg .u32 group, size, item;
        .reg .u64 at, now, end;
        mov.u64 now, %clock64;
        ld.param.u64 end, [cycles];
        add.u64 end, end, now;
    again:
        mov.u64 now, %clock64;
        setp.lt.u64 waiting, now, end;
        @waiting bra again;
        mov.u32 group, %ctaid.x;
        mov.u32 size, %ntid.x;
        mov.u32 item, %tid.x;
        mad.lo.u32 item, group, size, item;
        ld.param.u64 at, [values];
        mad.wide.u32 at, item, 4, at;
        red.add.u32 [at], 1;
    }";

#[kernel]
fn square(values: &mut [u32]) {
    values[global_id()] *= values[global_id()];
}

/// Squares cudarc's values, in the order of its stream.
fn square_on(
    queue: &Queue,
    stream: &CudaStream,
    values: &Arc<CudaSlice<u32>>,
) -> anabranch::Result<()> {
    // cudarc orders its own streams by this guard, which it takes to stand for work on `stream`.
    let (address, _in_use) = values.device_ptr(stream);
    let memory = ForeignMemory::pointer(std::ptr::without_provenance_mut(address as usize));
    let stream = Stream::from_handle(stream.cu_stream().cast());
    // SAFETY: the slice has this memory and keeps it alive. The program uses it only on this stream, whose work so far
    // comes before the launch, and whose later work comes after it.
    unsafe {
        let buffer = queue.import::<u32>(memory, values.len(), Arc::clone(values))?;
        queue.acquire(stream, [])?;
        queue.launch(square(&buffer).over(buffer.len()))?;
        queue.release(stream, []).map(drop)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    // First, since cudarc panics where there is no driver.
    let device = Device::open("cuda:0")?;
    let queue = device.queue(Order::InOrder)?;

    let context = CudaContext::new(0)?;
    let (stream, module) = (context.new_stream()?, context.load_module(INCREMENT.into())?);
    let (kernel, values) =
        (module.load_function("increment")?, Arc::new(stream.alloc_zeros::<u32>(LEN)?));
    let increment = |cycles: u64| {
        let mut launch = stream.launch_builder(&kernel);
        launch.arg(&*values).arg(&cycles);
        // SAFETY: these are the kernel's parameters, and there is an item for each value.
        unsafe { launch.launch(LaunchConfig::for_num_elems(LEN as u32)) }
    };

    // Each of cudarc's launches is slow, so that a missing wait would change the result.
    for _ in 0..3 {
        increment(50_000_000)?;
        square_on(&queue, &stream, &values)?;
    }
    increment(0)?;
    let result = stream.clone_dtoh(&*values)?;
    queue.finish()?;
    if result != [26; LEN] {
        return Err(
            format!("the values start with {:?}, and should all be 26", &result[..4]).into()
        );
    }
    println!("{device}: cudarc's kernels and a Rust kernel have taken turns on cudarc's memory");
    Ok(())
}
