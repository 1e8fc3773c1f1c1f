//! OpenCL's calls.

use std::ffi::CString;
use std::ptr::{from_ref, null, null_mut};

use anabranch::Device;
use anabranch_core::backend::Handle;
use cl3::command_queue::{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, create_command_queue};
use cl3::memory::{self, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE};
use cl3::types::{CL_BLOCKING, CL_NON_BLOCKING};
use cl3::{context, device, kernel, platform, program};

use super::{Raw, Shape, Value};
use crate::Result;

const WORDS: &str = "
#define KERNEL __kernel void
#define GLOBAL __global
#define SHARED __local
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define RSQRT rsqrt
#define LOCAL_X (unsigned)get_local_id(0)
#define GLOBAL_X (unsigned)get_global_id(0)
#define GLOBAL_Y (unsigned)get_global_id(1)
";

/// Calls an entry point itself, since cl3's wrappers make an event for every command.
macro_rules! cl {
    ($function:ident($($argument:expr),*)) => {
        status(cl3::load_library().as_ref().ok().and_then(|it| it.$function($($argument),*)))
    };
}

/// # Safety
/// The arguments of the call were valid. This is what makes `cl!` need an `unsafe` block.
unsafe fn status(code: Option<i32>) -> Result {
    checked(if code == Some(0) { Ok(()) } else { Err(code.unwrap_or(i32::MIN)) })
}

fn checked<T>(result: std::result::Result<T, i32>) -> Result<T> {
    result.map_err(|code| format!("OpenCL failed with code {code}").into())
}

pub(crate) struct OpenCl {
    device: Handle,
    context: Handle,
    /// For what has to be done to new memory.
    service: Handle,
}

pub(crate) struct Memory(Handle);

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the reference is ours, and a command keeps its own.
        let _ = unsafe { memory::release_mem_object(self.0.0) };
    }
}

/// Null until a command has signalled it.
#[repr(transparent)]
pub(crate) struct Event(Handle);

impl Drop for Event {
    fn drop(&mut self) {
        if self.0 != Handle::NULL {
            // SAFETY: the reference is ours.
            let _ = unsafe { cl!(clReleaseEvent(self.0.0)) };
        }
    }
}

pub(crate) struct Launch {
    kernel: Handle,
    items: [usize; 2],
    group: [usize; 2],
}

impl OpenCl {
    /// Opens the first device that has the name of `like`.
    pub(crate) fn open(like: &Device) -> Result<Self> {
        let is_named = |&id: &_| {
            device::get_device_info(id, device::CL_DEVICE_NAME)
                .is_ok_and(|it| String::from(it).trim() == like.info().name())
        };
        let devices =
            |id| device::get_device_ids(id, device::CL_DEVICE_TYPE_ALL).unwrap_or_default();
        let platforms = checked(platform::get_platform_ids())?;
        let device = platforms.into_iter().flat_map(devices).find(is_named).ok_or("it is gone")?;
        let context = checked(context::create_context(&[device], null(), None, null_mut()))?;
        let opened =
            Self { device: Handle(device), context: Handle(context), service: Handle::NULL };
        Ok(Self { service: opened.stream()?, ..opened })
    }

    pub(crate) fn out_of_order_queue(&self) -> Result<Handle> {
        self.queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
    }

    fn queue(&self, properties: u64) -> Result<Handle> {
        // SAFETY: the device is the context's.
        checked(unsafe { create_command_queue(self.context.0, self.device.0, properties) })
            .map(Handle)
    }

    fn buffer(&self, flags: u64, bytes: usize) -> Result<Handle> {
        let flags = CL_MEM_READ_WRITE | flags;
        // SAFETY: no host pointer is involved.
        checked(unsafe { memory::create_buffer(self.context.0, flags, bytes, null_mut()) })
            .map(Handle)
    }
}

impl Raw for OpenCl {
    type Stream = Handle;
    type Event = Event;
    type Memory = Memory;
    type Program = Handle;
    type Launch = Launch;

    fn stream(&self) -> Result<Handle> {
        self.queue(0)
    }

    fn event(&self) -> Result<Event> {
        Ok(Event(Handle::NULL))
    }

    /// A driver allocates on first use.
    fn allocate(&self, bytes: usize) -> Result<Memory> {
        let memory = Memory(self.buffer(0, bytes)?);
        // SAFETY: the memory is new and not empty, and the copy is waited for.
        unsafe { self.write(self.service, &[0], &memory, 0) }?;
        self.finish(self.service).map(|()| memory)
    }

    fn pinned(&self, len: usize) -> Result<&'static mut [u32]> {
        let (buffer, mut start) = (self.buffer(CL_MEM_ALLOC_HOST_PTR, 4 * len)?.0, null_mut());
        let (queue, flags) = (self.service.0, CL_MAP_READ | CL_MAP_WRITE);
        // SAFETY: the memory is new, large enough and never unmapped, and is zeroed first.
        unsafe {
            use cl3::command_queue::enqueue_map_buffer as map;
            checked(map(queue, buffer, CL_BLOCKING, flags, 0, 4 * len, &mut start, 0, null()))?;
            start.cast::<u32>().write_bytes(0, len);
            Ok(std::slice::from_raw_parts_mut(start.cast(), len))
        }
    }

    fn compile(&self, text: &str) -> Result<Handle> {
        let built = checked(program::create_program_with_source(
            self.context.0,
            &[&[WORDS, text].concat()],
        ))?;
        checked(program::build_program(built, &[self.device.0], c"-w", None, null_mut()))?;
        Ok(Handle(built))
    }

    fn bind(
        &self,
        program: Handle,
        entry: &str,
        arguments: &[Value<'_, Memory>],
        [groups, group]: Shape,
    ) -> Result<Launch> {
        let kernel = checked(kernel::create_kernel(program.0, &CString::new(entry)?))?;
        for (index, argument) in (0..).zip(arguments) {
            let (word, size) = match *argument {
                Value::Memory(memory) => (memory.0.0.expose_provenance() as u64, 8),
                Value::Int(value) => (value as u64, 4),
                Value::Float(value) => (value.to_bits().into(), 4),
            };
            // SAFETY: the kernel is new, and the driver reads no more than the word.
            checked(unsafe {
                kernel::set_kernel_arg(kernel, index, size, from_ref(&word).cast())
            })?;
        }
        Ok(Launch { kernel: Handle(kernel), items: [0, 1].map(|i| groups[i] * group[i]), group })
    }

    #[inline]
    unsafe fn launch(
        &self,
        stream: Handle,
        launch: &Launch,
        waits: &[Event],
        signal: Option<&mut Event>,
    ) -> Result {
        let (k, items, group) = (launch.kernel.0, launch.items.as_ptr(), launch.group.as_ptr());
        let (n, list) =
            (waits.len() as u32, waits.first().map_or(null(), |_| waits.as_ptr().cast()));
        let mut event = null_mut();
        let out = if signal.is_some() { &raw mut event } else { null_mut() };
        // SAFETY: an `Event` is a pointer; the caller vouches for the rest.
        unsafe { cl!(clEnqueueNDRangeKernel(stream.0, k, 2, null(), items, group, n, list, out)) }?;
        signal.into_iter().for_each(|signal| *signal = Event(Handle(event)));
        Ok(())
    }

    unsafe fn write(&self, stream: Handle, from: &[u8], to: &Memory, at: usize) -> Result {
        let (q, to, size, from) = (stream.0, to.0.0, from.len(), from.as_ptr().cast());
        // SAFETY: passed on to the caller.
        unsafe {
            cl!(clEnqueueWriteBuffer(q, to, CL_NON_BLOCKING, at, size, from, 0, null(), null_mut()))
        }
    }

    unsafe fn read(&self, stream: Handle, from: &Memory, at: usize, to: &mut [u8]) -> Result {
        let (q, from, size, to) = (stream.0, from.0.0, to.len(), to.as_mut_ptr().cast());
        // SAFETY: passed on to the caller.
        unsafe {
            cl!(clEnqueueReadBuffer(q, from, CL_NON_BLOCKING, at, size, to, 0, null(), null_mut()))
        }
    }

    fn flush(&self, stream: Handle) -> Result {
        // SAFETY: queues are never released.
        unsafe { cl!(clFlush(stream.0)) }
    }

    fn finish(&self, stream: Handle) -> Result {
        // SAFETY: queues are never released.
        unsafe { cl!(clFinish(stream.0)) }
    }
}
