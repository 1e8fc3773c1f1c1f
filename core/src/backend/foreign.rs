//! What a backend supplies so that it can share memory and order with a program's other code.

use super::{ALIGNMENT, Address, DriverError, DriverResult, Handle, NativeEvent};

/// Memory of other code, in the terms of the backend that is to use it.
#[derive(Clone, Copy, Debug)]
pub struct Imported {
    /// Its first byte, in a block that is aligned to [`ALIGNMENT`]. Only the imported bytes of that block are used.
    pub start: Address,
    /// Whether the block's handle is an address, so that two blocks may overlap.
    pub is_address: bool,
}

impl Imported {
    /// The memory at an address.
    pub fn at(pointer: Handle) -> Self {
        let offset = pointer.0.addr() % ALIGNMENT;
        let block = Handle(pointer.0.wrapping_byte_sub(offset));
        Self { start: Address { block, offset }, is_address: true }
    }
}

/// Why a device cannot use some memory.
#[derive(Debug)]
pub enum ImportProblem {
    /// It belongs to the backend's device with this index.
    OtherDevice(usize),
    /// What it would have to be.
    MustBe(&'static str),
    /// The driver could not tell.
    Driver(DriverError),
}

impl From<DriverError> for ImportProblem {
    fn from(error: DriverError) -> Self {
        Self::Driver(error)
    }
}

/// A device's dealings with memory and streams that other code has made.
///
/// The methods about streams are asked only of a device that supports native code.
///
/// # Safety
/// An imported block works as one from [`Driver::allocate`](super::Driver::allocate), and so does an event.
pub unsafe trait Foreign {
    /// The driver's context, if it has such a thing.
    fn context(&self) -> DriverResult<Option<Handle>> {
        Ok(None)
    }

    /// Checks `size` bytes at `start` as far as the driver can.
    ///
    /// # Safety
    /// The block is not null. Where blocks are the driver's objects, it is a live one.
    unsafe fn import(&self, start: Address, size: usize) -> Result<Imported, ImportProblem>;

    /// Gives up an imported block.
    ///
    /// # Safety
    /// [`Foreign::import`] gave the block, and nothing uses that import again.
    unsafe fn end_import(&self, block: Handle) {
        let _ = block;
    }

    /// An event for all that has been enqueued on a stream of other code.
    ///
    /// # Safety
    /// The stream is a live one of the driver's.
    unsafe fn record_on(&self, stream: Handle) -> DriverResult<NativeEvent> {
        let _ = stream;
        Err(no_streams())
    }

    /// Has all that is enqueued later on such a stream wait for an event.
    ///
    /// # Safety
    /// As for [`Foreign::record_on`]; and the event is a live one of this device.
    unsafe fn make_wait(&self, stream: Handle, event: NativeEvent) -> DriverResult<()> {
        let _ = (stream, event);
        Err(no_streams())
    }
}

fn no_streams() -> DriverError {
    DriverError::new("submit", 0, "there is no native stream")
}
