//! One GPU: its limits, memory, kernels and events.

use std::any::Any;
use std::ffi::CStr;
use std::ptr::{null_mut, without_provenance_mut};

use anabranch_core::backend::{
    Block, CacheEntry, Description, Driver, DriverResult, Handle, MemoryKind, NativeEvent, Program,
    Stream, StreamOptions,
};
use anabranch_core::{Capability, DeviceKind};
use anabranch_ir::{Dialect, Kernel, print};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUfunction_attribute, CUresult};

use crate::context::Context;
use crate::library::{check, cuda};
use crate::nvrtc::{Binary, Nvrtc};
use crate::sharing;
use crate::stream::CudaStream;

pub(crate) struct CudaDevice {
    context: Context,
    description: Description,
    architecture: i32,
    nvrtc: &'static Nvrtc,
}

impl CudaDevice {
    pub(crate) fn new(ordinal: i32, version: i32, nvrtc: &'static Nvrtc) -> DriverResult<Self> {
        let (mut device, mut memory, mut name) = (0, 0, [0u8; 256]);
        // SAFETY: the pointers are to locals, and the name's last byte is left as its terminator.
        unsafe {
            cuda!(cuDeviceGet(&raw mut device, ordinal))?;
            cuda!(cuDeviceTotalMem_v2(&raw mut memory, device))?;
            cuda!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
        }
        let attribute = |attribute: Attribute| {
            let mut value = 0;
            // SAFETY: the device is valid, and the pointer is to a local.
            unsafe { cuda!(cuDeviceGetAttribute(&raw mut value, attribute, device)) }
                .map(|()| value as usize)
        };
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let description = Description {
            name: CStr::from_bytes_until_nul(&name)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            driver: format!(
                "CUDA {}.{}, compute capability {major}.{minor}",
                version / 1000,
                version % 1000 / 10
            ),
            kind: DeviceKind::Gpu,
            memory,
            max_allocation: memory,
            max_group_size: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            max_group_extent: [
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
            ],
            shared_memory: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?,
            subgroup_size: attribute(Attribute::CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
            dialect: Some(Dialect::Cuda),
            native_alignment: 1,
            capabilities: [Capability::F64, Capability::ConcurrentSlices, Capability::NativeCode]
                .into_iter()
                // Older GPUs cannot add to an `f64` atomically.
                .chain((major >= 6).then_some(Capability::Atomic64))
                .collect(),
        };
        Ok(Self {
            context: Context::new(device),
            description,
            architecture: (10 * major + minor) as i32,
            nvrtc,
        })
    }

    fn load(&self, Binary { entry, cubin }: &Binary, native: bool) -> DriverResult<Program> {
        self.context.enter()?;
        let (mut module, mut function, mut max_group_size) = (null_mut(), null_mut(), 0);
        let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
        // SAFETY: the image is a whole cubin, the name is terminated, and the pointers are to locals.
        unsafe {
            cuda!(cuModuleLoadData(&raw mut module, cubin.as_ptr().cast()))?;
            cuda!(cuModuleGetFunction(&raw mut function, module, entry.as_ptr()))?;
            cuda!(cuFuncGetAttribute(&raw mut max_group_size, limit, function))?;
        }
        Ok(Program {
            handle: Handle(function.cast()),
            max_group_size: max_group_size as usize,
            native,
        })
    }
}

// SAFETY: CUDA aligns allocations to 256 bytes, orders a stream's work and its events as the trait
// asks, and is thread-safe once the context is current, which every method sees to.
unsafe impl Driver for CudaDevice {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    fn allocate(&self, kind: MemoryKind, size: usize) -> DriverResult<Block> {
        if kind == MemoryKind::Pinned {
            return self.context.pin(size).map(|host| Block { handle: host, host, size });
        }
        self.context.enter()?;
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        unsafe { cuda!(cuMemAlloc_v2(&raw mut address, size)) }?;
        Ok(Block {
            handle: Handle(without_provenance_mut(address as usize)),
            host: Handle::NULL,
            size,
        })
    }

    unsafe fn free(&self, kind: MemoryKind, block: Block) {
        // SAFETY: the block is idle, and of this kind.
        let _ = self.context.enter().and_then(|()| unsafe {
            match kind {
                MemoryKind::Device => cuda!(cuMemFree_v2(block.handle.0.addr() as u64)),
                MemoryKind::Pinned => cuda!(cuMemFreeHost(block.host.0)),
            }
        });
    }

    unsafe fn adopt(&self, owner: &dyn Driver, kind: MemoryKind, block: Block) -> bool {
        match (kind, (owner as &dyn Any).downcast_ref::<Self>()) {
            // It was allocated as portable.
            (MemoryKind::Pinned, Some(_)) => true,
            (MemoryKind::Pinned, None) => {
                // SAFETY: the caller has the block disowned before it is freed.
                unsafe { sharing::register(&self.context, block) }.is_ok()
            }
            (MemoryKind::Device, Some(peer)) => {
                sharing::connect(&self.context, &peer.context).unwrap_or(false)
            }
            (MemoryKind::Device, None) => false,
        }
    }

    unsafe fn disown(&self, kind: MemoryKind, block: Block) {
        if kind == MemoryKind::Pinned {
            // SAFETY: no device uses the block again.
            unsafe { sharing::unregister(&self.context, block) };
        }
    }

    fn compile(&self, kernel: &Kernel) -> DriverResult<Program> {
        let (source, native) =
            (print(kernel, Dialect::Cuda).unwrap_or_default(), kernel.native.is_some());
        let options = self.nvrtc.options(self.architecture, native);
        let Description { name, driver, .. } = &self.description;
        let entry =
            CacheEntry::new(&source, &[&options.join(" "), name, driver, &self.nvrtc.version()]);
        entry.load_or_build(
            |bytes| self.load(&Binary::from_bytes(&bytes)?, native).ok(),
            || {
                let binary = self.nvrtc.compile(&source, native, &options)?;
                Ok((self.load(&binary, native)?, Some(binary.to_bytes())))
            },
        )
    }

    fn stream(&'static self, options: StreamOptions) -> DriverResult<Box<dyn Stream>> {
        Ok(Box::new(CudaStream::new(&self.context, options.priority)?))
    }

    unsafe fn query(&self, event: NativeEvent) -> DriverResult<bool> {
        self.context.enter()?;
        // SAFETY: the event is live.
        match unsafe { sys::cuEventQuery(event.handle.0.cast()) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            result => check("cuEventQuery", result).map(|()| true),
        }
    }

    unsafe fn wait(&self, event: NativeEvent) -> DriverResult<()> {
        self.context.enter()?;
        // SAFETY: the event is live.
        unsafe { cuda!(cuEventSynchronize(event.handle.0.cast())) }
    }

    unsafe fn elapsed(&self, start: NativeEvent, end: NativeEvent) -> DriverResult<f64> {
        self.context.enter()?;
        let mut milliseconds = 0.0;
        // SAFETY: the events are live, and the pointer is to a local.
        unsafe {
            cuda!(cuEventElapsedTime(
                &raw mut milliseconds,
                start.handle.0.cast(),
                end.handle.0.cast()
            ))
        }?;
        Ok(f64::from(milliseconds) / 1e3)
    }

    unsafe fn release(&self, event: NativeEvent) {
        self.context.recycle(event);
    }
}
