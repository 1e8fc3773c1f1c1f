//! The driver's calls, on a GPU's primary context.

use std::ffi::{c_int, c_uint};
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::OnceLock;

use anabranch_core::Priority;
use anabranch_core::backend::{
    Block, Description, DriverResult, Handle, ImportProblem, MemoryKind, Pattern, Program, Rows,
};
use anabranch_core::gpu::{Binary, Compiler, Direction, DynamicGraphs, Gpu, Loaded, RawOp};
use anabranch_ir::Kernel;
use parking_lot::Mutex;

use crate::library::{answer, cuda};
use crate::node::{Node, copy, on_device};
use crate::occupancy::groups_within_reach;
use crate::sys::{self, Pointer, Table};

pub(crate) struct Cuda {
    pub(crate) table: &'static Table,
    device: c_int,
    /// The driver's, such as 12040 for CUDA 12.4.
    version: c_int,
    pub(crate) compiler: Compiler,
    /// Retained on first use, because a context takes hundreds of megabytes.
    primary: OnceLock<Handle>,
    /// Idle streams on which to capture native code.
    pub(crate) capturing: Mutex<Vec<Handle>>,
    pub(crate) loop_control: OnceLock<DriverResult<Handle>>,
}

impl Cuda {
    pub(crate) fn new(
        table: &'static Table,
        device: c_int,
        version: c_int,
        compiler: Compiler,
    ) -> Self {
        let (primary, capturing, loop_control) = Default::default();
        Self { table, device, version, compiler, primary, capturing, loop_control }
    }

    /// Loads a binary for good, and returns its entry point.
    ///
    /// # Safety
    /// The GPU is current, and the binary is a whole cubin.
    pub(crate) unsafe fn load(&self, Binary { entry, code }: &Binary) -> DriverResult<Handle> {
        let (mut module, mut function) = (null_mut(), null_mut());
        // SAFETY: the name is terminated, and the pointers are to locals; the caller vouches for the rest.
        unsafe {
            cuda!(self.table, cuModuleLoadData(&raw mut module, code.as_ptr().cast()))?;
            cuda!(self.table, cuModuleGetFunction(&raw mut function, module, entry.as_ptr()))?;
        }
        Ok(Handle(function))
    }

    #[inline]
    pub(crate) fn primary(&self) -> DriverResult<Pointer> {
        match self.primary.get() {
            Some(context) => Ok(context.0),
            None => self.retain().map(|context| context.0),
        }
    }

    #[cold]
    fn retain(&self) -> DriverResult<Handle> {
        let mut context = null_mut();
        // SAFETY: the device is valid, and the pointer is to a local.
        unsafe { cuda!(self.table, cuDevicePrimaryCtxRetain(&raw mut context, self.device)) }?;
        Ok(*self.primary.get_or_init(|| Handle(context)))
    }
}

// SAFETY: CUDA aligns allocations to 256 bytes, and is thread-safe once the context is current. With
// unified addressing, portable and mapped memory has one address for the host and every GPU.
unsafe impl Gpu for Cuda {
    const END_OF_OPTIONS: usize = 0;

    fn dynamic_graphs(&self) -> Option<&dyn DynamicGraphs> {
        (self.version >= 12040).then_some(self)
    }

    fn context(&self) -> DriverResult<Option<Handle>> {
        self.primary().map(|context| Some(Handle(context)))
    }

    #[inline]
    fn enter(&self) -> DriverResult<()> {
        let context = self.primary()?;
        // SAFETY: the context is retained, and never released.
        unsafe { cuda!(self.table, cuCtxSetCurrent(context)) }
    }

    unsafe fn free_memory(&self) -> DriverResult<usize> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { cuda!(self.table, cuMemGetInfo_v2(&raw mut free, &raw mut total)) }.map(|()| free)
    }

    unsafe fn allocate(&self, kind: MemoryKind, size: usize) -> DriverResult<Handle> {
        let (mut device, mut host) = (0, null_mut());
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: the pointers are to locals.
        unsafe {
            match kind {
                MemoryKind::Device => cuda!(self.table, cuMemAlloc_v2(&raw mut device, size))
                    .map(|()| Handle(without_provenance_mut(device as usize))),
                MemoryKind::Pinned => cuda!(self.table, cuMemHostAlloc(&raw mut host, size, flags))
                    .map(|()| Handle(host)),
            }
        }
    }

    unsafe fn free(&self, kind: MemoryKind, address: Handle) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            match kind {
                MemoryKind::Device => cuda!(self.table, cuMemFree_v2(on_device(address))),
                MemoryKind::Pinned => cuda!(self.table, cuMemFreeHost(address.0)),
            }
        }
    }

    unsafe fn check_import(&self, address: Handle, size: usize) -> Result<(), ImportProblem> {
        let mut names = [
            sys::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            sys::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            sys::CU_POINTER_ATTRIBUTE_CONTEXT,
            sys::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            sys::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        let (mut kind, mut ordinal, mut context): (c_uint, c_int, Pointer) = (0, 0, null_mut());
        let (mut start, mut len, first) = (0u64, 0usize, on_device(address));
        let mut values: [Pointer; 5] = [
            (&raw mut kind).cast(),
            (&raw mut ordinal).cast(),
            (&raw mut context).cast(),
            (&raw mut start).cast(),
            (&raw mut len).cast(),
        ];
        // SAFETY: each value has its attribute's type. For an address that it does not know, the driver gives zeros.
        unsafe {
            cuda!(
                self.table,
                cuPointerGetAttributes(5, names.as_mut_ptr(), values.as_mut_ptr(), first)
            )
        }?;
        // Memory from a stream-ordered pool has no context.
        Err(if kind != sys::CU_MEMORYTYPE_DEVICE {
            ImportProblem::MustBe("the address of device memory, and CUDA knows none there")
        } else if ordinal != self.device {
            ImportProblem::OtherDevice(ordinal as usize)
        } else if !context.is_null() && context != self.primary()? {
            ImportProblem::MustBe("of the GPU's primary context")
        } else if len > 0 && first + size as u64 > start + len as u64 {
            ImportProblem::MustBe(
                "within one allocation, and this many elements reach beyond its end",
            )
        } else {
            return Ok(());
        })
    }

    unsafe fn register(&self, block: Block) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            cuda!(
                self.table,
                cuMemHostRegister_v2(block.host.0, block.size, sys::CU_MEMHOSTREGISTER_PORTABLE)
            )
        }
    }

    unsafe fn unregister(&self, block: Block) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe { cuda!(self.table, cuMemHostUnregister(block.host.0)) }
    }

    unsafe fn connect(&self, peer: &Self) -> DriverResult<bool> {
        let mut possible = 0;
        // SAFETY: the devices are valid, and the pointer is to a local.
        unsafe {
            cuda!(self.table, cuDeviceCanAccessPeer(&raw mut possible, self.device, peer.device))
        }?;
        if possible == 0 {
            return Ok(self.device == peer.device);
        }
        let context = peer.primary()?;
        // SAFETY: the context is retained, and never released.
        let enabled = unsafe { cuda!(self.table, cuCtxEnablePeerAccess(context, 0)) };
        answer(enabled, sys::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED).map(|_| true)
    }

    unsafe fn compile(&self, kernel: &Kernel, description: &Description) -> DriverResult<Program> {
        self.compiler.build(kernel, description, |binary| {
            // SAFETY: the GPU is current, and the compiler gives whole binaries.
            let Handle(function) = unsafe { self.load(binary) }?;
            let attribute = |which: c_uint| {
                let mut value = 0;
                // SAFETY: the function is loaded, and the pointer is to a local.
                unsafe { cuda!(self.table, cuFuncGetAttribute(&raw mut value, which, function)) }
                    .map(|()| value)
            };
            // A launch gets more than 48 KiB of shared memory only if its function has asked for that.
            if description.shared_memory > 48 << 10 {
                let room = description.shared_memory as i32
                    - attribute(sys::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
                let dynamic = sys::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                // SAFETY: the function is loaded.
                unsafe { cuda!(self.table, cuFuncSetAttribute(function, dynamic, room)) }?;
            }
            let registers = attribute(sys::CU_FUNC_ATTRIBUTE_NUM_REGS)? as u32;
            let items =
                kernel.group_size.filter(|_| kernel.native.is_none()).map(|[x, y, z]| x * y * z);
            Ok(Loaded {
                function: Handle(function),
                max_group_size: attribute(sys::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)? as usize,
                local_bytes: attribute(sys::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)? as usize,
                groups_within_reach: items.and_then(|items| groups_within_reach(items, registers)),
            })
        })
    }

    unsafe fn stream(&self, priority: Priority) -> DriverResult<Handle> {
        let (mut stream, mut highest) = (null_mut(), 0);
        let flags = sys::CU_STREAM_NON_BLOCKING;
        // SAFETY: the pointers are to locals, or null where that is allowed.
        unsafe {
            cuda!(self.table, cuCtxGetStreamPriorityRange(null_mut(), &raw mut highest))?;
            let priority = if priority == Priority::High { highest } else { 0 };
            cuda!(self.table, cuStreamCreateWithPriority(&raw mut stream, flags, priority))?;
        }
        Ok(Handle(stream))
    }

    unsafe fn event(&self, timed: bool) -> DriverResult<Handle> {
        let flags = if timed { sys::CU_EVENT_DEFAULT } else { sys::CU_EVENT_DISABLE_TIMING };
        let mut event = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { cuda!(self.table, cuEventCreate(&raw mut event, flags)) }.map(|()| Handle(event))
    }

    #[inline]
    unsafe fn record(&self, event: Handle, stream: Handle) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe { cuda!(self.table, cuEventRecord(event.0, stream.0)) }
    }

    unsafe fn announce(&self, word: Handle, value: u32, stream: Handle) -> bool {
        // SAFETY: passed on to the caller. With no flags, a fence for the whole system comes before the write.
        unsafe { cuda!(self.table, cuStreamWriteValue32_v2(stream.0, on_device(word), value, 0)) }
            .is_ok()
    }

    unsafe fn follow(&self, event: Handle, stream: Handle) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe { cuda!(self.table, cuStreamWaitEvent(stream.0, event.0, 0)) }
    }

    unsafe fn query(&self, event: Handle) -> DriverResult<bool> {
        // SAFETY: passed on to the caller.
        answer(unsafe { cuda!(self.table, cuEventQuery(event.0)) }, sys::CUDA_ERROR_NOT_READY)
    }

    unsafe fn wait(&self, event: Handle) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe { cuda!(self.table, cuEventSynchronize(event.0)) }
    }

    unsafe fn elapsed(&self, start: Handle, end: Handle) -> DriverResult<f32> {
        let mut time = 0.0;
        // SAFETY: the pointer is to a local; the caller vouches for the events.
        unsafe { cuda!(self.table, cuEventElapsedTime(&raw mut time, start.0, end.0)) }
            .map(|()| time)
    }

    #[inline]
    unsafe fn enqueue(&self, op: RawOp<'_>, stream: Handle) -> DriverResult<()> {
        let stream = stream.0;
        // SAFETY: passed on to the caller.
        unsafe {
            match op {
                RawOp::Launch { function, grid, shared, extra } => {
                    let (f, [gx, gy, gz], [x, y, z]) = (function.0, grid.groups, grid.group_size);
                    cuda!(
                        self.table,
                        cuLaunchKernel(f, gx, gy, gz, x, y, z, shared, stream, null_mut(), extra)
                    )
                }
                RawOp::Fill { to, pattern, count } => match (on_device(to), pattern) {
                    (to, Pattern::U8(value)) => {
                        cuda!(self.table, cuMemsetD8Async(to, value, count, stream))
                    }
                    (to, Pattern::U16(value)) => {
                        cuda!(self.table, cuMemsetD16Async(to, value, count, stream))
                    }
                    (to, Pattern::U32(value)) => {
                        cuda!(self.table, cuMemsetD32Async(to, value, count, stream))
                    }
                },
                RawOp::Copy { direction, from, to, size } => {
                    match (direction, on_device(from), on_device(to)) {
                        (Direction::Upload, _, to) => {
                            cuda!(self.table, cuMemcpyHtoDAsync_v2(to, from.0, size, stream))
                        }
                        (Direction::Download, from, _) => {
                            cuda!(self.table, cuMemcpyDtoHAsync_v2(to.0, from, size, stream))
                        }
                        // This one finds out which GPU has each side.
                        (Direction::Across, from, to) => {
                            cuda!(self.table, cuMemcpyAsync(to, from, size, stream))
                        }
                    }
                }
            }
        }
    }

    unsafe fn copy_rows(
        &self,
        direction: Direction,
        ends: [Handle; 2],
        rows: Rows,
        stream: Handle,
    ) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe { cuda!(self.table, cuMemcpy3DAsync_v2(&copy(direction, ends, rows), stream.0)) }
    }

    unsafe fn graph(&self) -> DriverResult<Handle> {
        let mut graph = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { cuda!(self.table, cuGraphCreate(&raw mut graph, 0)) }.map(|()| Handle(graph))
    }

    unsafe fn add(&self, graph: Handle, after: &[Handle], op: RawOp<'_>) -> DriverResult<Handle> {
        let (mut node, context) = (null_mut(), self.primary()?);
        let (new, graph, list, len) = (&raw mut node, graph.0, after.as_ptr().cast(), after.len());
        // SAFETY: a handle is a pointer, and the others are to locals; the caller vouches for the rest.
        unsafe {
            match &Node::from(op) {
                Node::Kernel(it) => {
                    cuda!(self.table, cuGraphAddKernelNode_v2(new, graph, list, len, it))
                }
                Node::Memset(it) => {
                    cuda!(self.table, cuGraphAddMemsetNode(new, graph, list, len, it, context))
                }
                Node::Memcpy(it) => {
                    cuda!(self.table, cuGraphAddMemcpyNode(new, graph, list, len, it, context))
                }
            }
        }
        .map(|()| Handle(node))
    }

    unsafe fn join(&self, graph: Handle, after: &[Handle]) -> DriverResult<Handle> {
        let (mut node, list) = (null_mut(), after.as_ptr().cast());
        // SAFETY: as for `add`.
        unsafe { cuda!(self.table, cuGraphAddEmptyNode(&raw mut node, graph.0, list, after.len())) }
            .map(|()| Handle(node))
    }

    unsafe fn instantiate(&self, graph: Handle) -> DriverResult<Handle> {
        let mut executable = null_mut();
        // SAFETY: the pointer is to a local; the caller vouches for the graph.
        unsafe { cuda!(self.table, cuGraphInstantiateWithFlags(&raw mut executable, graph.0, 0)) }
            .map(|()| Handle(executable))
    }

    unsafe fn replace(&self, executable: Handle, node: Handle, op: RawOp<'_>) -> DriverResult<()> {
        let (graph, node, context) = (executable.0, node.0, self.primary()?);
        // SAFETY: passed on to the caller.
        unsafe {
            match &Node::from(op) {
                Node::Kernel(it) => {
                    cuda!(self.table, cuGraphExecKernelNodeSetParams_v2(graph, node, it))
                }
                Node::Memset(it) => {
                    cuda!(self.table, cuGraphExecMemsetNodeSetParams(graph, node, it, context))
                }
                Node::Memcpy(it) => {
                    cuda!(self.table, cuGraphExecMemcpyNodeSetParams(graph, node, it, context))
                }
            }
        }
    }

    unsafe fn replay(&self, executable: Handle, stream: Handle) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe { cuda!(self.table, cuGraphLaunch(executable.0, stream.0)) }
    }

    unsafe fn destroy(&self, graph: Handle, executable: Option<Handle>) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            executable.iter().try_for_each(|it| cuda!(self.table, cuGraphExecDestroy(it.0)))?;
            cuda!(self.table, cuGraphDestroy(graph.0))
        }
    }
}
