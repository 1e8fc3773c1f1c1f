//! A device's primary context, and the small objects in it that are costly to make.

use std::ptr::null_mut;
use std::sync::OnceLock;

use anabranch_core::backend::{DriverResult, FAULT_SLOTS, Handle, NativeEvent};
use cudarc::driver::sys::{self, CUevent_flags};
use parking_lot::Mutex;

use crate::library::cuda;

/// Pinning memory can wait for running kernels, so it is done for this many streams at a time.
const STREAMS_PER_SLAB: usize = 64;

pub(crate) struct Context {
    pub(crate) device: sys::CUdevice,
    /// Retained on first use, because a context takes hundreds of megabytes.
    primary: OnceLock<Handle>,
    /// Completed events for reuse: those without timing, and those with.
    events: [Mutex<Vec<Handle>>; 2],
    fault_slots: Mutex<Vec<Handle>>,
}

impl Context {
    pub(crate) fn new(device: sys::CUdevice) -> Self {
        let (primary, events, fault_slots) = Default::default();
        Self { device, primary, events, fault_slots }
    }

    /// Makes this the thread's current context. Other libraries may have changed that at any time.
    #[inline]
    pub(crate) fn enter(&self) -> DriverResult<()> {
        let primary = self.handle()?;
        // SAFETY: the context is retained, and never released.
        unsafe { cuda!(cuCtxSetCurrent(primary.0.cast())) }
    }

    #[inline]
    pub(crate) fn handle(&self) -> DriverResult<Handle> {
        self.primary.get().copied().map_or_else(|| self.retain(), Ok)
    }

    #[cold]
    fn retain(&self) -> DriverResult<Handle> {
        let mut context = null_mut();
        // SAFETY: the device is valid, and the pointer is to a local.
        unsafe { cuda!(cuDevicePrimaryCtxRetain(&raw mut context, self.device)) }?;
        Ok(*self.primary.get_or_init(|| Handle(context.cast())))
    }

    /// An event to record on. The context must be current.
    pub(crate) fn event(&self, timed: bool) -> DriverResult<NativeEvent> {
        if let Some(handle) = self.events[usize::from(timed)].lock().pop() {
            return Ok(NativeEvent { handle, timed });
        }
        let flags = if timed {
            CUevent_flags::CU_EVENT_DEFAULT
        } else {
            CUevent_flags::CU_EVENT_DISABLE_TIMING
        };
        let mut event = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { cuda!(cuEventCreate(&raw mut event, flags as u32)) }?;
        Ok(NativeEvent { handle: Handle(event.cast()), timed })
    }

    pub(crate) fn recycle(&self, event: NativeEvent) {
        self.events[usize::from(event.timed)].lock().push(event.handle);
    }

    /// Page-locked memory, which with unified addressing kernels reach at the same address.
    pub(crate) fn pin(&self, size: usize) -> DriverResult<Handle> {
        self.enter()?;
        let mut host = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe {
            cuda!(cuMemHostAlloc(
                &raw mut host,
                size,
                sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP
            ))
        }?;
        Ok(Handle(host))
    }

    /// A stream's zeroed fault slots. They are on the host, so reading them takes no driver call.
    pub(crate) fn fault_slots(&self) -> DriverResult<Handle> {
        const SIZE: usize = FAULT_SLOTS * size_of::<u32>();
        let mut spare = self.fault_slots.lock();
        if let Some(slots) = spare.pop() {
            return Ok(slots);
        }
        let slab = self.pin(STREAMS_PER_SLAB * SIZE)?;
        // SAFETY: the memory is new and this large.
        unsafe { slab.0.cast::<u8>().write_bytes(0, STREAMS_PER_SLAB * SIZE) };
        spare.extend((1..STREAMS_PER_SLAB).map(|i| Handle(slab.0.wrapping_byte_add(i * SIZE))));
        Ok(slab)
    }
}
