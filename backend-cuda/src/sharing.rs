//! Lets a GPU copy to and from memory that another device allocated.

use std::collections::BTreeSet;

use anabranch_core::backend::{Block, DriverResult};
use cudarc::driver::sys::{self, CUresult};
use parking_lot::Mutex;

use crate::context::Context;
use crate::library::cuda;

/// The addresses of the blocks that are registered. That holds for every GPU, and cannot be done twice.
static REGISTERED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// Page-locks host memory for CUDA, whether or not another API has done so for itself.
///
/// # Safety
/// The block is live host memory until [`unregister`].
pub(crate) unsafe fn register(context: &Context, block: Block) -> DriverResult<()> {
    let mut registered = REGISTERED.lock();
    if !registered.contains(&block.host.0.addr()) {
        context.enter()?;
        // SAFETY: passed on to the caller.
        unsafe {
            cuda!(cuMemHostRegister_v2(block.host.0, block.size, sys::CU_MEMHOSTREGISTER_PORTABLE))
        }?;
        registered.insert(block.host.0.addr());
    }
    Ok(())
}

/// Undoes [`register`], if that was done.
///
/// # Safety
/// No GPU uses the block again.
pub(crate) unsafe fn unregister(context: &Context, block: Block) {
    if REGISTERED.lock().remove(&block.host.0.addr()) {
        // SAFETY: the block is registered and idle.
        let _ = context.enter().and_then(|()| unsafe { cuda!(cuMemHostUnregister(block.host.0)) });
    }
}

/// Gives `context` direct access to the memory of `peer`, and says whether the hardware has that.
pub(crate) fn connect(context: &Context, peer: &Context) -> DriverResult<bool> {
    if context.device == peer.device {
        return Ok(true);
    }
    let mut possible = 0;
    // SAFETY: the devices are valid, and the pointer is to a local.
    unsafe { cuda!(cuDeviceCanAccessPeer(&raw mut possible, context.device, peer.device)) }?;
    if possible == 0 {
        return Ok(false);
    }
    let peer = peer.handle()?;
    context.enter()?;
    // SAFETY: both contexts are retained, and never released.
    match unsafe { cuda!(cuCtxEnablePeerAccess(peer.0.cast(), 0)) } {
        Err(error) if error.code != CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED as i32 => {
            Err(error)
        }
        _ => Ok(true),
    }
}
