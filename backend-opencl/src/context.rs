//! A device's context, with the queues that are not streams of their own.

use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use anabranch_core::DeviceKind;
use anabranch_core::backend::{Block, Description, DriverResult, Handle, exit};
use cl3::command_queue::{
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, create_command_queue, enqueue_map_buffer,
};
use cl3::memory::{
    CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, create_buffer,
};
use cl3::types::{CL_BLOCKING, cl_command_queue_properties};
use parking_lot::Mutex;

use crate::library::{cl, failed};

pub(crate) struct Context {
    pub(crate) device: Handle,
    pub(crate) handle: Handle,
    /// Whether the device is the host's own processor.
    pub(crate) is_host: bool,
    /// Whether a kernel that waits for no event starts with no flush, which costs a sixth of a launch.
    pub(crate) starts_at_once: bool,
    /// The device and its driver, on which a compiled program depends.
    pub(crate) identity: String,
    /// For blocking calls that must not wait behind users' work.
    service: Handle,
    out_of_order: Mutex<Option<Handle>>,
    buffers_freed: AtomicU64,
}

impl Context {
    pub(crate) fn new(device: Handle, description: &Description) -> DriverResult<Self> {
        let handle = cl3::context::create_context(&[device.0], null(), None, null_mut())
            .map_err(failed("clCreateContext"))?;
        let mut context = Self {
            device,
            handle: Handle(handle),
            is_host: description.kind == DeviceKind::Cpu,
            // Elsewhere, the operating system may gather work into batches.
            starts_at_once: cfg!(target_os = "linux")
                && description.driver.starts_with("NVIDIA CUDA"),
            identity: format!("{}, {}", description.name, description.driver),
            service: Handle::NULL,
            out_of_order: Mutex::new(None),
            buffers_freed: AtomicU64::new(0),
        };
        context.service = context.queue(0)?;
        Ok(context)
    }

    /// A new queue, which is never released.
    pub(crate) fn queue(&self, properties: cl_command_queue_properties) -> DriverResult<Handle> {
        // SAFETY: the device is the context's.
        let queue = unsafe { create_command_queue(self.handle.0, self.device.0, properties) };
        let queue = Handle(queue.map_err(failed("clCreateCommandQueue"))?);
        // Oclgrind has no threads that go on working, and writes to freed memory if it is called at exit.
        if self.is_host && !self.identity.contains("Oclgrind") {
            exit::finish_at_exit(move || finish(queue));
        }
        Ok(queue)
    }

    /// The driver's own out-of-order queue, which all streams that ask for it share.
    pub(crate) fn out_of_order_queue(&self) -> DriverResult<Handle> {
        match &mut *self.out_of_order.lock() {
            Some(queue) => Ok(*queue),
            none => {
                self.queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE).map(|queue| *none.insert(queue))
            }
        }
    }

    fn buffer(&self, flags: u64, size: usize) -> DriverResult<Block> {
        // SAFETY: no host pointer is involved.
        let buffer =
            unsafe { create_buffer(self.handle.0, CL_MEM_READ_WRITE | flags, size, null_mut()) };
        Ok(Block {
            handle: Handle(buffer.map_err(failed("clCreateBuffer"))?),
            host: Handle::NULL,
            size,
        })
    }

    pub(crate) fn allocate(&self, size: usize) -> DriverResult<Block> {
        let block = self.buffer(0, size)?;
        if !self.is_host {
            // GPU drivers allocate on first use. This is the time to learn that they cannot.
            // SAFETY: the block is new, and is freed only if it is not returned.
            unsafe { self.zero(block.handle, 1).inspect_err(|_| self.free(block)) }?;
        }
        Ok(block)
    }

    /// A mapped buffer is the only memory that GPU drivers copy at full speed without blocking.
    pub(crate) fn pin(&self, size: usize) -> DriverResult<Block> {
        let mut block = self.buffer(CL_MEM_ALLOC_HOST_PTR, size)?;
        let (flags, mut host) = (CL_MAP_READ | CL_MAP_WRITE, null_mut());
        // SAFETY: the buffer is new and this large.
        let mapped = unsafe {
            enqueue_map_buffer(
                self.service.0,
                block.handle.0,
                CL_BLOCKING,
                flags,
                0,
                size,
                &mut host,
                0,
                null(),
            )
        };
        // SAFETY: the block is not returned.
        let discard = |_: &_| unsafe { self.free(block) };
        let event = mapped.map_err(failed("clEnqueueMapBuffer")).inspect_err(discard)?;
        // SAFETY: the event is ours.
        let _ = unsafe { cl!(clReleaseEvent(event)) };
        block.host = Handle(host);
        Ok(block)
    }

    /// # Safety
    /// The block is from [`Context::allocate`] or [`Context::pin`], or is a reference to an imported buffer; and nothing uses it again.
    pub(crate) unsafe fn free(&self, block: Block) {
        self.buffers_freed.fetch_add(1, SeqCst);
        // SAFETY: passed on to the caller.
        unsafe {
            if block.host != Handle::NULL {
                let (queue, buffer) = (self.service.0, block.handle.0);
                let _ = cl!(clEnqueueUnmapMemObject(
                    queue,
                    buffer,
                    block.host.0,
                    0,
                    null(),
                    null_mut()
                ));
                let _ = cl!(clFinish(queue));
            }
            let _ = cl!(clReleaseMemObject(block.handle.0));
        }
    }

    pub(crate) fn buffers_freed(&self) -> u64 {
        self.buffers_freed.load(SeqCst)
    }

    /// Zeroes the first `size` bytes of `buffer`, and waits for that.
    ///
    /// # Safety
    /// The buffer is a live one of this context, and nothing else is using those bytes.
    pub(crate) unsafe fn zero(&self, buffer: Handle, size: usize) -> DriverResult<()> {
        let zeroes = vec![0u8; size];
        let (q, data, list, out) = (self.service.0, zeroes.as_ptr().cast(), null(), null_mut());
        // SAFETY: the call blocks, so the zeroes outlive it; the caller vouches for the buffer.
        unsafe { cl!(clEnqueueWriteBuffer(q, buffer.0, CL_BLOCKING, 0, size, data, 0, list, out)) }
    }
}

/// Waits for all that is in a queue of a stream.
fn finish(queue: Handle) {
    // SAFETY: a stream's queue is never released.
    unsafe {
        // Rusticl 22 does not wait for what has been flushed already, but does for this.
        let _ = cl!(clEnqueueMarkerWithWaitList(queue.0, 0, std::ptr::null(), null_mut()));
        let _ = cl!(clFinish(queue.0));
    }
}
