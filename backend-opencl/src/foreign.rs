//! Buffers and queues that other code has made in a device's context.

use std::ptr::{null, null_mut};

use anabranch_core::backend::{
    ALIGNMENT, Address, Block, DriverError, DriverResult, Foreign, Handle, ImportProblem, Imported,
    NativeEvent,
};
use cl3::command_queue::{CL_QUEUE_CONTEXT, get_command_queue_info};
use cl3::memory::{
    CL_MEM_ASSOCIATED_MEMOBJECT, CL_MEM_CONTEXT, CL_MEM_FLAGS, CL_MEM_HOST_NO_ACCESS,
    CL_MEM_HOST_PTR, CL_MEM_HOST_READ_ONLY, CL_MEM_HOST_WRITE_ONLY, CL_MEM_OBJECT_BUFFER,
    CL_MEM_OFFSET, CL_MEM_READ_ONLY, CL_MEM_SIZE, CL_MEM_TYPE, CL_MEM_WRITE_ONLY,
    get_mem_object_info,
};

use crate::device::OpenClDevice;
use crate::library::{cl, failed};

/// The flags that keep kernels or copies from using a buffer in some way.
const RESTRICTIONS: u64 = CL_MEM_READ_ONLY
    | CL_MEM_WRITE_ONLY
    | CL_MEM_HOST_NO_ACCESS
    | CL_MEM_HOST_READ_ONLY
    | CL_MEM_HOST_WRITE_ONLY;

impl OpenClDevice {
    /// Some drivers crash on an event of another context.
    fn check_queue(&self, queue: Handle) -> DriverResult<()> {
        const CALL: &str = "clGetCommandQueueInfo";
        let context = get_command_queue_info(queue.0, CL_QUEUE_CONTEXT).map_err(failed(CALL))?;
        if context.to_ptr().cast_unsigned() == self.context()?.handle.0.addr() {
            return Ok(());
        }
        Err(DriverError::new(
            CALL,
            0,
            "the queue is of another context than `Device::native_context`",
        ))
    }
}

// SAFETY: an imported buffer is a whole one of the context, with no restriction, and aligned as those of the driver are.
unsafe impl Foreign for OpenClDevice {
    fn context(&self) -> DriverResult<Option<Handle>> {
        Ok(Some(self.context()?.handle))
    }

    unsafe fn import(&self, start: Address, size: usize) -> Result<Imported, ImportProblem> {
        let info = |name: u32| {
            get_mem_object_info(start.block.0, name).map_err(failed("clGetMemObjectInfo"))
        };
        let pointer = |name: u32| info(name).map(|it| it.to_ptr().cast_unsigned());
        let require = |holds: bool, what: &'static str| {
            holds.then_some(()).ok_or(ImportProblem::MustBe(what))
        };
        let is_ours = pointer(CL_MEM_CONTEXT)? == self.context()?.handle.0.addr();
        require(
            is_ours,
            "a `cl_mem` of this device's context, which `Device::native_context` gives",
        )?;
        require(info(CL_MEM_TYPE)?.to_uint() == CL_MEM_OBJECT_BUFFER, "a buffer, and no image")?;
        let is_unrestricted = info(CL_MEM_FLAGS)?.to_ulong() & RESTRICTIONS == 0;
        require(is_unrestricted, "a `cl_mem` that kernels and the host may both read and write")?;
        require(start.offset + size <= info(CL_MEM_SIZE)?.to_size(), "within its `cl_mem`")?;
        let is_aligned = pointer(CL_MEM_HOST_PTR)?.is_multiple_of(ALIGNMENT);
        require(is_aligned, "a `cl_mem` whose memory on the host is aligned to 128 bytes")?;
        // A sub-buffer can have none of its own, and may overlap another.
        let start = match pointer(CL_MEM_ASSOCIATED_MEMOBJECT)? {
            0 => start,
            whole => Address {
                block: Handle(std::ptr::with_exposed_provenance_mut(whole)),
                offset: start.offset + info(CL_MEM_OFFSET)?.to_size(),
            },
        };
        // SAFETY: the buffer is live.
        unsafe { cl!(clRetainMemObject(start.block.0)) }?;
        Ok(Imported { start, is_address: false })
    }

    unsafe fn end_import(&self, handle: Handle) {
        // SAFETY: `import` has taken a reference, which nothing uses again.
        let _ = self
            .context()
            .map(|it| unsafe { it.free(Block { handle, host: Handle::NULL, size: 0 }) });
    }

    unsafe fn record_on(&self, stream: Handle) -> DriverResult<NativeEvent> {
        self.check_queue(stream)?;
        let mut event = null_mut();
        // SAFETY: the caller vouches for the queue, and the pointer is to a local.
        unsafe {
            cl!(clEnqueueMarkerWithWaitList(stream.0, 0, null(), &raw mut event))?;
            // Another queue is about to wait for the event. If the device is lost, a wait shows it.
            let _ = cl!(clFlush(stream.0));
        }
        Ok(NativeEvent { handle: Handle(event), timed: false })
    }

    unsafe fn make_wait(&self, stream: Handle, event: NativeEvent) -> DriverResult<()> {
        self.check_queue(stream)?;
        // SAFETY: passed on to the caller.
        unsafe {
            cl!(clEnqueueBarrierWithWaitList(stream.0, 1, &raw const event.handle.0, null_mut()))
        }
    }
}
