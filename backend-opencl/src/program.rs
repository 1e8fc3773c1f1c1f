//! Compiles a kernel, and sets its arguments.

use std::ffi::CString;

use anabranch_core::backend::{Arg, DriverError, DriverResult, Grid, Handle, Program};
use anabranch_ir::{Dialect, Kernel, print};
use cl3::kernel::{CL_KERNEL_WORK_GROUP_SIZE, create_kernel, get_kernel_work_group_info};
use cl3::program::{
    CL_PROGRAM_BUILD_LOG, build_program, create_program_with_source, get_program_build_info,
};
use parking_lot::Mutex;

use crate::context::Context;
use crate::exit;
use crate::faults::Faults;
use crate::library::{cl, failed};

/// A driver for CPUs keeps a whole group's local arrays on one thread's stack.
const HOST_STACK_ALLOWANCE: usize = 1 << 20;

/// What a [`Program`]'s handle points to. Arguments belong to the kernel object, so setting them
/// and enqueueing it is one critical section.
pub(crate) type KernelObject = Mutex<Handle>;

pub(crate) fn compile(context: &Context, kernel: &Kernel, options: &str) -> DriverResult<Program> {
    let source = print(kernel, Dialect::OpenCl);
    let device = context.device.0;
    let target = if context.is_host { "-D ON_CPU" } else { "" };
    let options = CString::new(format!("{options} {target}")).unwrap_or_default();
    exit::stop_if_exiting();
    let program = create_program_with_source(context.handle.0, &[&source.text])
        .map_err(failed("clCreateProgramWithSource"))?;
    let built =
        build_program(program, &[device], &options, None, std::ptr::null_mut()).map_err(|code| {
            let log =
                get_program_build_info(program, device, CL_PROGRAM_BUILD_LOG).map(String::from);
            DriverError::new("clBuildProgram", code, &log.unwrap_or_default())
        });
    let entry = CString::new(source.entry).unwrap_or_default();
    let object =
        built.and_then(|()| create_kernel(program, &entry).map_err(failed("clCreateKernel")));
    if object.is_ok() && context.is_host {
        exit::warm_up_compiler(Handle(program));
    }
    // SAFETY: the program is ours, and a kernel keeps it alive.
    let _ = unsafe { cl!(clReleaseProgram(program)) };
    let object = object?;

    let limit = get_kernel_work_group_info(object, device, CL_KERNEL_WORK_GROUP_SIZE);
    let mut max_group_size = usize::from(limit.map_err(failed("clGetKernelWorkGroupInfo"))?);
    if context.is_host {
        max_group_size = max_group_size.min(HOST_STACK_ALLOWANCE / kernel.local_bytes().max(1));
        exit::renew();
    }
    let object: *mut KernelObject = Box::into_raw(Box::new(Mutex::new(Handle(object))));
    Ok(Program { handle: Handle(object.cast()), max_group_size })
}

/// Sets arguments by the printer's calling convention.
///
/// # Safety
/// The caller holds the kernel's lock, and the arguments match its parameters.
pub(crate) unsafe fn set_arguments(
    kernel: Handle,
    args: &[Arg],
    grid: Grid,
    faults: &Faults,
    slot: u32,
) -> DriverResult<()> {
    let mut next = 0;
    // The driver reads the first `size` bytes of the word.
    let mut set = |word: u64, size: usize| {
        next += 1;
        // SAFETY: no argument is larger than the word; the caller vouches for the kernel.
        unsafe { cl!(clSetKernelArg(kernel.0, next - 1, size, (&raw const word).cast())) }
    };
    for arg in args {
        match *arg {
            Arg::Scalar { bits, size } => set(bits, size)?,
            Arg::Buffer { start, len } => {
                let words = [start.block.0.expose_provenance() as u64, start.offset as u64, len];
                words.into_iter().try_for_each(|word| set(word, size_of::<u64>()))?;
            }
        }
    }
    grid.items.into_iter().try_for_each(|items| set(items, size_of::<u64>()))?;
    set(slot.into(), size_of::<u32>())?;
    // SAFETY: passed on to the caller.
    unsafe { faults.pass(kernel, next) }
}
