//! Builds a kernel, from the disk cache or else from its source.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anabranch_core::backend::{DriverError, DriverResult, Handle, Program, exit};
use anabranch_core::cache::CacheEntry;
use anabranch_ir::{Dialect, Kernel, translate};
use cl3::kernel::{CL_KERNEL_WORK_GROUP_SIZE, create_kernel, get_kernel_work_group_info};
use cl3::program::{
    CL_PROGRAM_BINARIES, CL_PROGRAM_BUILD_LOG, build_program, create_program_with_binary,
    create_program_with_source, get_program_build_info, get_program_info,
};
use parking_lot::Mutex;

use crate::arguments::KernelObject;
use crate::context::Context;
use crate::library::{cl, failed};

/// A driver for CPUs keeps a whole group's local arrays on one thread's stack.
const HOST_STACK_ALLOWANCE: usize = 1 << 20;

/// This driver copies all that follows a branch around a barrier, and can let one item decide a branch for all.
const POCL: &str = "Portable Computing Language";

/// This one crashes on some kernels with barriers once its front end has optimised them.
const FRAGILE_DRIVER: &str = "Portable Computing Language 5.";

/// The hashes of the sources that PoCL has built, spread over several locks. Up to version 5, it aborts if it is asked for
/// a program's binary while another program with the same source runs, on any device. So only the first is asked.
static BUILT_BY_POCL: [Mutex<BTreeSet<u64>>; 16] = [const { Mutex::new(BTreeSet::new()) }; 16];

/// One reference to a program. A kernel object keeps its own.
struct Owned(Handle);

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        let _ = unsafe { cl!(clReleaseProgram(self.0.0)) };
    }
}

impl Owned {
    /// Builds the program, and makes a kernel object of its function `entry`.
    fn build(&self, context: &Context, options: &CStr, entry: &CStr) -> DriverResult<Handle> {
        let (program, device) = (self.0.0, context.device.0);
        build_program(program, &[device], options, None, std::ptr::null_mut()).map_err(|code| {
            let log =
                get_program_build_info(program, device, CL_PROGRAM_BUILD_LOG).map(String::from);
            DriverError::new("clBuildProgram", code, &log.unwrap_or_default())
        })?;
        create_kernel(program, entry).map(Handle).map_err(failed("clCreateKernel"))
    }

    fn binary(&self) -> Option<Vec<u8>> {
        let binaries: Vec<Vec<u8>> = get_program_info(self.0.0, CL_PROGRAM_BINARIES).ok()?.into();
        binaries.into_iter().find(|binary| !binary.is_empty())
    }
}

/// The result's handle points to a `Mutex<KernelObject>`.
pub(crate) fn compile(context: &Context, kernel: &Kernel, options: &str) -> DriverResult<Program> {
    let is_pocl = context.identity.contains(POCL);
    let cautious = is_pocl.then(|| Kernel { has_uniform_branches: false, ..kernel.clone() });
    let source =
        translate(cautious.as_ref().unwrap_or(kernel), Dialect::OpenCl).unwrap_or_default();
    let is_fragile = kernel.is_collective() && context.identity.contains(FRAGILE_DRIVER);
    let extras = [(context.is_host, " -D ON_CPU"), (is_fragile, " -cl-opt-disable -D UNOPTIMISED")];
    let extras = extras.into_iter().filter_map(|(wanted, option)| wanted.then_some(option));
    let options = String::from_iter([options].into_iter().chain(extras));
    let cached = CacheEntry::new(&source, &[&options, &context.identity]);
    let [options, entry] =
        [options, source.entry].map(|text| CString::new(text).unwrap_or_default());
    let (handle, device) = (context.handle.0, context.device.0);
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((&source.text, &options));
    let mut built = is_pocl.then(|| BUILT_BY_POCL[hash as usize % BUILT_BY_POCL.len()].lock());
    let is_first = built.as_mut().is_none_or(|built| built.insert(hash));
    let from_binary = |binary: Vec<u8>| {
        // SAFETY: the device is the context's, and the cache has checked that the binary is whole.
        let program = unsafe { create_program_with_binary(handle, &[device], &[&binary]) }.ok()?;
        Owned(Handle(program)).build(context, &options, &entry).ok()
    };
    let from_source = || {
        let program = create_program_with_source(handle, &[&source.text]);
        let program = Owned(Handle(program.map_err(failed("clCreateProgramWithSource"))?));
        // PoCL would otherwise generate code at the first launch, on its own thread. The static objects
        // that this creates would be newer than our exit handler, and so be destroyed before it runs.
        let object = program.build(context, &options, &entry)?;
        DriverResult::Ok((object, is_first.then(|| program.binary()).flatten()))
    };
    exit::stop_if_exiting();
    let object = cached.load_or_build(from_binary, from_source)?;
    drop(built);

    let limit = get_kernel_work_group_info(object.0, device, CL_KERNEL_WORK_GROUP_SIZE);
    let mut max_group_size = usize::from(limit.map_err(failed("clGetKernelWorkGroupInfo"))?);
    if context.is_host {
        max_group_size = max_group_size.min(HOST_STACK_ALLOWANCE / kernel.local_bytes().max(1));
        exit::renew();
    }
    let object = Box::into_raw(Box::new(Mutex::new(KernelObject::new(object))));
    Ok(Program {
        handle: Handle(object.cast()),
        max_group_size,
        shared_bytes: 0,
        native: kernel.native.is_some(),
    })
}
