//! A hundred short kernels whose scalars, buffers and sizes change each time, and then a read.

use std::ffi::c_void;
use std::ptr::null_mut;

use anabranch::prelude::*;
use cudarc::driver::{result as driver, sys};

use crate::Result;
use crate::kernels::saxpy;
use crate::raw::{Cuda, KERNELS, Raw};
use crate::table::{Figures, ROUNDS, race};

const LAUNCHES: usize = 100;
const STEPS: usize = 40;

/// A launch takes about 3 µs on an H100.
const LEN: usize = 800_000;
const GROUP: usize = 256;

/// The elements that are read, which every launch covers.
const READ: usize = 32;

/// The scalar, the index of the source and the size of a launch.
fn arguments(step: usize, launch: usize) -> (f32, usize, usize) {
    (
        (step % 7 + launch % 3) as f32,
        (step + launch) % 3,
        LEN - (step * 7919 + launch * 104_729) % (LEN / 2),
    )
}

/// The baseline is a graph that was built once, in which each node is updated before each launch.
pub(crate) fn against_a_graph(device: &Device, cuda: &Cuda) -> Result<Figures> {
    let (queue, ones) = (device.queue(Order::InOrder)?, vec![1f32; LEN]);
    let (sources, total) =
        ([queue.upload(&ones)?, queue.upload(&ones)?, queue.upload(&ones)?], queue.zeros(LEN)?);
    let (first, mut read) = (total.slice(..READ)?, [0.0; READ]);
    let our_round = &mut || {
        for step in 0..STEPS {
            for (scalar, source, len) in (0..LAUNCHES).map(|launch| arguments(step, launch)) {
                queue.launch(saxpy(scalar, &sources[source], &total).over(len))?;
            }
            queue.read_into(&first, &mut read)?;
        }
        Ok(())
    };

    let (stream, pinned) = (cuda.stream()?, cuda.pinned(READ)?);
    let raw_sources =
        [cuda.upload(stream, &ones)?, cuda.upload(stream, &ones)?, cuda.upload(stream, &ones)?];
    let raw_total = cuda.upload(stream, &vec![0f32; LEN])?;
    // SAFETY: modules are never unloaded.
    let function = unsafe {
        driver::module::get_function(cuda.compile(KERNELS)?.0.cast(), c"bounded_saxpy".into())
    }?;
    let with_parameters =
        |step: usize,
         launch: usize,
         call: &mut dyn FnMut(&sys::CUDA_KERNEL_NODE_PARAMS) -> sys::CUresult| {
            let (scalar, source, len) = arguments(step, launch);
            let mut values =
                [scalar.to_bits().into(), raw_sources[source].0, raw_total.0, len as u64];
            let mut pointers =
                values.each_mut().map(|value| std::ptr::from_mut(value).cast::<c_void>());
            let parameters = sys::CUDA_KERNEL_NODE_PARAMS {
                func: function,
                gridDimX: len.div_ceil(GROUP) as u32,
                gridDimY: 1,
                gridDimZ: 1,
                blockDimX: GROUP as u32,
                blockDimY: 1,
                blockDimZ: 1,
                sharedMemBytes: 0,
                kernelParams: pointers.as_mut_ptr(),
                extra: null_mut(),
                kern: null_mut(),
                ctx: null_mut(),
            };
            call(&parameters).result()
        };
    let (mut graph, mut executable, mut nodes) = (null_mut(), null_mut(), [null_mut(); LAUNCHES]);
    // SAFETY: each call gets what an earlier one made, and the pointers are to locals.
    unsafe {
        sys::cuGraphCreate(&raw mut graph, 0).result()?;
        for launch in 0..LAUNCHES {
            let (earlier, rest) = nodes.split_at_mut(launch);
            let after = &earlier[launch.saturating_sub(1)..];
            with_parameters(0, launch, &mut |it| {
                sys::cuGraphAddKernelNode_v2(
                    rest.as_mut_ptr(),
                    graph,
                    after.as_ptr(),
                    after.len(),
                    it,
                )
            })?;
        }
        sys::cuGraphInstantiateWithFlags(&raw mut executable, graph, 0).result()?;
    }
    // SAFETY: the graph is a chain of launches within their buffers, and the copy is waited for.
    let seconds = race(our_round, &mut || unsafe {
        for step in 0..STEPS {
            for (launch, &node) in nodes.iter().enumerate() {
                with_parameters(step, launch, &mut |it| {
                    sys::cuGraphExecKernelNodeSetParams_v2(executable, node, it)
                })?;
            }
            sys::cuGraphLaunch(executable, stream.0.cast()).result()?;
            cuda.read(stream, &raw_total, 0, bytemuck::cast_slice_mut(pinned))?;
            cuda.finish(stream)?;
        }
        Ok(())
    })?;
    let scalars =
        (0..STEPS).flat_map(|step| (0..LAUNCHES).map(move |launch| arguments(step, launch).0));
    let expected = ROUNDS as f32 * scalars.sum::<f32>();
    seconds
        .per(STEPS)
        .on([&queue])
        .checked([read == [expected; READ], *pinned == [expected.to_bits(); READ]])
}
