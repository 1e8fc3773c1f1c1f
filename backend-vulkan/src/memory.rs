//! Buffers, each a part of a larger allocation, since a driver may allow only 4,096 of those.
//!
//! The core knows a block by its device address, or if it is pinned by its address on the host.

use std::collections::BTreeMap;
use std::ptr::{NonNull, with_exposed_provenance_mut};

use anabranch_core::backend::{
    ALIGNMENT, Block, DriverError, DriverResult, Handle, MemoryKind, PAGE,
};
use ash::{Device, ext, vk};
use gpu_allocator::vulkan::{
    Allocation, AllocationCreateDesc, AllocationScheme, Allocator, AllocatorCreateDesc,
};
use gpu_allocator::{AllocationError, AllocationSizes, MemoryLocation};
use parking_lot::{Mutex, RwLock};

use crate::adapter::Adapter;
use crate::library::failed;

/// The first allocations from the driver have the one size, and later ones grow to the other.
const LEAST_ALLOCATION: u64 = 8 << 20;
const MOST_ALLOCATION: u64 = 256 << 20;

const HOST_ALLOCATION: vk::ExternalMemoryHandleTypeFlags =
    vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;

pub(crate) struct Memory {
    device: Device,
    /// The queue families that use the buffers.
    families: Vec<u32>,
    allocator: Mutex<Allocator>,
    importer: Option<Importer>,
    /// The core's blocks of each kind, by their addresses.
    blocks: [RwLock<BTreeMap<usize, Buffer>>; 2],
}

/// What it takes to use memory that the host has allocated.
struct Importer {
    calls: ext::external_memory_host::Device,
    alignment: usize,
    /// A bit for each type of memory that needs no flush.
    coherent_types: u32,
    /// Each import counts as an allocation, so none is made once there are this many pinned blocks.
    most_blocks: usize,
}

/// It must be idle when it is dropped.
pub(crate) struct Buffer {
    memory: &'static Memory,
    pub(crate) handle: vk::Buffer,
    /// One of these two is its memory, and the other is null.
    allocation: Allocation,
    imported: vk::DeviceMemory,
    /// The imported memory, if that is the buffer's own.
    pages: Option<Block>,
    pub(crate) address: vk::DeviceAddress,
    size: usize,
}

impl Buffer {
    /// Where the host sees it, if it is mapped.
    pub(crate) fn on_host<T>(&self) -> *mut T {
        let mapped = self.allocation.mapped_ptr().map(NonNull::as_ptr);
        mapped.or(self.pages.map(|pages| pages.host.0)).unwrap_or_default().cast()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the buffer is ours, and idle. Its pages are from the heap.
        unsafe {
            self.memory.device.destroy_buffer(self.handle, None);
            self.memory.device.free_memory(self.imported, None);
            self.pages.into_iter().for_each(|pages| pages.free_on_heap());
        }
        let _ = self.memory.allocator.lock().free(std::mem::take(&mut self.allocation));
    }
}

/// Who mostly reads a mapped buffer, and so has it nearby if that can be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reader {
    Host,
    Device,
}

/// A position in one of the core's blocks.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    /// The block's address.
    pub(crate) block: usize,
    pub(crate) buffer: vk::Buffer,
    pub(crate) offset: u64,
}

fn refused(error: AllocationError) -> DriverError {
    // The allocator calls it an internal error if the host is out of memory.
    let is_full = matches!(
        error,
        AllocationError::OutOfMemory
            | AllocationError::FailedToMap(_)
            | AllocationError::Internal(_)
    );
    DriverError::new("vkAllocateMemory", 0, &error.to_string()).out_of_memory(is_full)
}

impl Memory {
    pub(crate) fn new(
        adapter: &Adapter,
        device: &Device,
        families: Vec<u32>,
    ) -> DriverResult<Self> {
        let sizes = AllocationSizes::new(LEAST_ALLOCATION, LEAST_ALLOCATION);
        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: adapter.instance.clone(),
            device: device.clone(),
            physical_device: adapter.handle,
            debug_settings: Default::default(),
            buffer_device_address: true,
            allocation_sizes: sizes
                .with_max_device_memblock_size(MOST_ALLOCATION)
                .with_max_host_memblock_size(MOST_ALLOCATION),
        });
        let allocator = Mutex::new(allocator.map_err(refused)?);
        // SAFETY: the device is the instance's.
        let types =
            unsafe { adapter.instance.get_physical_device_memory_properties(adapter.handle) };
        let is_coherent = |it: &vk::MemoryType| {
            it.property_flags.contains(vk::MemoryPropertyFlags::HOST_COHERENT)
        };
        let importer = adapter.features.import_alignment.map(|alignment| Importer {
            calls: ext::external_memory_host::Device::new(adapter.instance, device),
            alignment,
            coherent_types: types
                .memory_types_as_slice()
                .iter()
                .rfold(0, |bits, it| bits << 1 | u32::from(is_coherent(it))),
            most_blocks: adapter.features.limits.max_memory_allocation_count as usize / 2,
        });
        Ok(Self {
            device: device.clone(),
            families,
            allocator,
            importer,
            blocks: Default::default(),
        })
    }

    /// A buffer that has no memory yet, and what that has to be like.
    fn unbound(
        &'static self,
        size: usize,
        is_imported: bool,
    ) -> DriverResult<(Buffer, vk::MemoryRequirements)> {
        use vk::BufferUsageFlags as Usage;
        let mut info = vk::BufferCreateInfo::default()
            .size(size as u64)
            .usage(Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
        let mut external =
            vk::ExternalMemoryBufferCreateInfo::default().handle_types(HOST_ALLOCATION);
        info = match is_imported {
            true => info.push_next(&mut external),
            false => info.usage(info.usage | Usage::STORAGE_BUFFER | Usage::SHADER_DEVICE_ADDRESS),
        };
        if self.families.len() > 1 {
            info =
                info.sharing_mode(vk::SharingMode::CONCURRENT).queue_family_indices(&self.families);
        }
        // SAFETY: the size is above zero, and memory is imported only where the device has the extension.
        unsafe {
            let handle =
                self.device.create_buffer(&info, None).map_err(failed("vkCreateBuffer"))?;
            let (allocation, imported, pages, address) = Default::default();
            let buffer =
                Buffer { memory: self, handle, allocation, imported, pages, address, size };
            Ok((buffer, self.device.get_buffer_memory_requirements(handle)))
        }
    }

    /// A buffer with any contents. The host and the device see each other's writes to a mapped one with no flush.
    fn buffer(
        &'static self,
        location: MemoryLocation,
        size: usize,
        align: usize,
    ) -> DriverResult<Buffer> {
        let (mut buffer, needs) = self.unbound(size, false)?;
        let wanted = AllocationCreateDesc {
            name: "",
            requirements: needs.alignment(needs.alignment.max(align as u64)),
            location,
            linear: true,
            allocation_scheme: AllocationScheme::GpuAllocatorManaged,
        };
        buffer.allocation = self.allocator.lock().allocate(&wanted).map_err(refused)?;
        // SAFETY: the memory has been allocated as the buffer requires.
        unsafe {
            let bound = self.device.bind_buffer_memory(
                buffer.handle,
                buffer.allocation.memory(),
                buffer.allocation.offset(),
            );
            bound.map_err(failed("vkBindBufferMemory"))?;
            buffer.address = self.device.get_buffer_device_address(
                &vk::BufferDeviceAddressInfo::default().buffer(buffer.handle),
            );
        }
        Ok(buffer)
    }

    /// Makes another device's pinned block one of this device's, and says whether the driver has taken it.
    ///
    /// # Safety
    /// The block's pages stay mapped until it is freed here.
    pub(crate) unsafe fn adopt(&'static self, block: Block) -> bool {
        // SAFETY: passed on to the caller.
        let Some(buffer) = (unsafe { self.import(block) }) else { return false };
        self.blocks[MemoryKind::Pinned as usize]
            .write()
            .entry(block.host.0.addr())
            .or_insert(buffer);
        true
    }

    /// # Safety
    /// The block's pages stay mapped as long as the buffer lives.
    unsafe fn import(&'static self, Block { host, size, .. }: Block) -> Option<Buffer> {
        let Importer { calls, alignment, coherent_types, most_blocks } = self.importer.as_ref()?;
        (self.blocks[MemoryKind::Pinned as usize].read().len() < *most_blocks).then_some(())?;
        [host.0.addr(), size].iter().all(|it| it.is_multiple_of(*alignment)).then_some(())?;
        let (mut buffer, needs) = self.unbound(size, true).ok()?;
        let mut suitable = vk::MemoryHostPointerPropertiesEXT::default();
        let mut pages = vk::ImportMemoryHostPointerInfoEXT::default()
            .handle_type(HOST_ALLOCATION)
            .host_pointer(host.0);
        // SAFETY: the pages are aligned as the driver wants, and the type of memory suits both them and the buffer.
        unsafe {
            let ask = calls.fp().get_memory_host_pointer_properties_ext;
            ask(self.device.handle(), HOST_ALLOCATION, host.0, &raw mut suitable).result().ok()?;
            let types = suitable.memory_type_bits & needs.memory_type_bits & coherent_types;
            (types != 0 && needs.size <= size as u64).then_some(())?;
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(size as u64)
                .memory_type_index(types.trailing_zeros());
            buffer.imported =
                self.device.allocate_memory(&info.push_next(&mut pages), None).ok()?;
            self.device.bind_buffer_memory(buffer.handle, buffer.imported, 0).ok()?;
        }
        Some(buffer)
    }

    /// Pinned memory is the host's own where that can be. Other backends can then lock it too, and it outlives the
    /// driver: NVIDIA's unmaps its memory at exit, when other threads may still be using that.
    fn pinned(&'static self, size: usize) -> DriverResult<Buffer> {
        if self.importer.is_some() {
            let pages = Block::on_heap(size)?;
            // SAFETY: the pages are from the heap, and are freed once: by the buffer, or here if there is none.
            unsafe {
                if let Some(mut buffer) = self.import(pages) {
                    buffer.pages = Some(pages);
                    return Ok(buffer);
                }
                pages.free_on_heap();
            }
        }
        self.buffer(MemoryLocation::GpuToCpu, size, PAGE)
    }

    /// A mapped buffer of the backend's own, that starts with some bytes.
    pub(crate) fn holding(&'static self, bytes: &[u8], reader: Reader) -> DriverResult<Buffer> {
        let location = if reader == Reader::Host {
            MemoryLocation::GpuToCpu
        } else {
            MemoryLocation::CpuToGpu
        };
        let buffer = self.buffer(location, bytes.len().max(1), ALIGNMENT)?;
        // SAFETY: the buffer is mapped, new and large enough.
        unsafe { buffer.on_host::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(buffer)
    }

    pub(crate) fn allocate(&'static self, kind: MemoryKind, size: usize) -> DriverResult<Block> {
        let buffer = match kind {
            MemoryKind::Device => self.buffer(MemoryLocation::GpuOnly, size, ALIGNMENT)?,
            MemoryKind::Pinned => self.pinned(size)?,
        };
        let (handle, host) = match kind {
            MemoryKind::Device => {
                (Handle(with_exposed_provenance_mut(buffer.address as usize)), Handle::NULL)
            }
            MemoryKind::Pinned => (Handle(buffer.on_host()), Handle(buffer.on_host())),
        };
        self.blocks[kind as usize].write().insert(handle.0.addr(), buffer);
        Ok(Block { handle, host, size })
    }

    /// # Safety
    /// Nothing uses the block again.
    pub(crate) unsafe fn free(&self, kind: MemoryKind, block: Block) {
        let address = if kind == MemoryKind::Device { block.handle } else { block.host };
        let buffer = self.blocks[kind as usize].write().remove(&address.0.addr());
        drop(buffer);
    }

    pub(crate) fn find(&self, kind: MemoryKind, address: Handle) -> DriverResult<Position> {
        let (blocks, address) = (self.blocks[kind as usize].read(), address.0.addr());
        let (&block, buffer) = blocks
            .range(..=address)
            .next_back()
            .filter(|(start, buffer)| address - **start < buffer.size)
            .ok_or_else(|| DriverError::new("submit", 0, "the memory is not this device's"))?;
        Ok(Position { block, buffer: buffer.handle, offset: (address - block) as u64 })
    }
}
