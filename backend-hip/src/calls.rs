//! The runtime's calls, on one GPU.

use std::ffi::{CStr, c_int};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use anabranch_core::Priority;
use anabranch_core::backend::{
    Block, Description, DriverError, DriverResult, GraphOp, Handle, ImportProblem, MemoryKind,
    Pattern, Program, Rows,
};
use anabranch_core::gpu::{Binary, Compiler, Direction, Gpu, Loaded, RawOp};
use anabranch_ir::Kernel;

use crate::node::{Node, copy_kind};
use crate::shape;
use crate::sys::{self, Status, Table};

/// A sleep would overshoot a shorter pause between two queries, so the thread only yields.
const SHORTEST_SLEEP: Duration = Duration::from_micros(50);

const LONGEST_SLEEP: Duration = Duration::from_millis(1);

/// Calls a function of a [`Table`]. With `?` after its name, it is an optional one.
macro_rules! hip {
    ($table:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::calls::check($table, stringify!($function), ($table.$function)($($argument),*))
    };
    ($table:expr, $function:ident?($($argument:expr),* $(,)?)) => {
        match $table.$function {
            Some(function) => check($table, stringify!($function), function($($argument),*)),
            None => Err(DriverError::new(stringify!($function), 0, "HIP's runtime lacks it")),
        }
    };
}

pub(crate) use hip;

#[inline]
pub(crate) fn check(table: &Table, call: &'static str, status: Status) -> DriverResult<()> {
    if status == sys::hipSuccess { Ok(()) } else { Err(describe(table, call, status)) }
}

#[cold]
fn describe(table: &Table, call: &'static str, status: Status) -> DriverError {
    // SAFETY: neither function has preconditions, and the string is static.
    let message = unsafe {
        // Since ROCm 7 an error stays until it is asked for, and the program's own HIP code would find it.
        (table.hipGetLastError)();
        let text = (table.hipGetErrorString)(status);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    DriverError::new(call, status.cast_signed(), &message.to_string_lossy())
        .out_of_memory(status == sys::hipErrorOutOfMemory)
}

pub(crate) struct Hip {
    pub(crate) table: &'static Table,
    pub(crate) ordinal: c_int,
    /// The major and minor version of the runtime.
    pub(crate) version: [c_int; 2],
    pub(crate) compiler: Compiler,
}

// SAFETY: HIP aligns allocations to at least 256 bytes, and is thread-safe. ROCm maps pinned memory into
// every GPU at its address on the host, and the host sees what a kernel wrote to coherent memory.
unsafe impl Gpu for Hip {
    const END_OF_OPTIONS: usize = sys::HIP_LAUNCH_PARAM_END;

    /// Each leaks memory in ROCm.
    const MAX_REPLACEMENTS: usize = 4096;

    fn takes_graph(&self, ops: &[GraphOp<'_>]) -> bool {
        shape::is_safe(ops, self.version)
    }

    #[inline]
    fn enter(&self) -> DriverResult<()> {
        // SAFETY: the function has no preconditions.
        unsafe { hip!(self.table, hipSetDevice(self.ordinal)) }
    }

    unsafe fn free_memory(&self) -> DriverResult<usize> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { hip!(self.table, hipMemGetInfo(&raw mut free, &raw mut total)) }.map(|()| free)
    }

    unsafe fn allocate(&self, kind: MemoryKind, size: usize) -> DriverResult<Handle> {
        let mut address = null_mut();
        let flags =
            sys::hipHostMallocPortable | sys::hipHostMallocMapped | sys::hipHostMallocCoherent;
        // SAFETY: the pointer is to a local.
        unsafe {
            match kind {
                MemoryKind::Device => hip!(self.table, hipMalloc(&raw mut address, size)),
                MemoryKind::Pinned => {
                    hip!(self.table, hipHostMalloc(&raw mut address, size, flags))
                }
            }
        }
        .map(|()| Handle(address))
    }

    unsafe fn free(&self, kind: MemoryKind, address: Handle) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            match kind {
                MemoryKind::Device => hip!(self.table, hipFree(address.0)),
                MemoryKind::Pinned => hip!(self.table, hipHostFree(address.0)),
            }
        }
    }

    /// Only the device is asked for. The values for kinds of memory differ between releases.
    unsafe fn check_import(&self, address: Handle, _: usize) -> Result<(), ImportProblem> {
        let (mut ordinal, name): (c_int, _) = (-1, sys::HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
        // SAFETY: the pointer is to a local of the attribute's type.
        let asked = unsafe {
            hip!(self.table, hipPointerGetAttribute?((&raw mut ordinal).cast(), name, address.0))
        };
        match (asked, usize::try_from(ordinal)) {
            (Err(error), _) if self.table.hipPointerGetAttribute.is_none() => Err(error.into()),
            (Ok(()), Ok(_)) if ordinal == self.ordinal => Ok(()),
            (Ok(()), Ok(other)) => Err(ImportProblem::OtherDevice(other)),
            _ => {
                Err(ImportProblem::MustBe("the address of device memory, and HIP knows none there"))
            }
        }
    }

    unsafe fn register(&self, block: Block) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            hip!(
                self.table,
                hipHostRegister?(block.host.0, block.size, sys::hipHostRegisterPortable)
            )
        }
    }

    unsafe fn unregister(&self, block: Block) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe { hip!(self.table, hipHostUnregister?(block.host.0)) }
    }

    unsafe fn connect(&self, peer: &Self) -> DriverResult<bool> {
        let mut possible = 0;
        // SAFETY: the pointer is to a local.
        unsafe {
            hip!(self.table, hipDeviceCanAccessPeer?(&raw mut possible, self.ordinal, peer.ordinal))
        }?;
        if possible == 0 {
            return Ok(self.ordinal == peer.ordinal);
        }
        // SAFETY: the function has no preconditions.
        match unsafe { hip!(self.table, hipDeviceEnablePeerAccess?(peer.ordinal, 0)) } {
            Err(error) if error.code.cast_unsigned() != sys::hipErrorPeerAccessAlreadyEnabled => {
                Err(error)
            }
            _ => Ok(true),
        }
    }

    unsafe fn compile(&self, kernel: &Kernel, description: &Description) -> DriverResult<Program> {
        self.compiler.build(kernel, description, |Binary { entry, code }| {
            let (mut module, mut function, mut max_group_size) = (null_mut(), null_mut(), 0);
            let limit = sys::HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
            // The runtime may read the image again when it first needs the code, and a module is never unloaded.
            let image = code.clone().leak();
            // SAFETY: the image is a whole code object, the name is terminated, and the pointers are to locals.
            unsafe {
                hip!(self.table, hipModuleLoadData(&raw mut module, image.as_ptr().cast()))?;
                hip!(self.table, hipModuleGetFunction(&raw mut function, module, entry.as_ptr()))?;
                hip!(self.table, hipFuncGetAttribute(&raw mut max_group_size, limit, function))?;
            }
            Ok(Loaded {
                function: Handle(function),
                max_group_size: max_group_size as usize,
                local_bytes: 0,
                groups_within_reach: None,
            })
        })
    }

    unsafe fn stream(&self, priority: Priority) -> DriverResult<Handle> {
        let (mut stream, mut lowest, mut level) = (null_mut(), 0, 0);
        // SAFETY: the pointers are to locals.
        unsafe {
            if priority == Priority::High {
                // It is only a hint.
                let _ = hip!(
                    self.table,
                    hipDeviceGetStreamPriorityRange?(&raw mut lowest, &raw mut level)
                );
            }
            hip!(
                self.table,
                hipStreamCreateWithPriority(&raw mut stream, sys::hipStreamNonBlocking, level)
            )?;
        }
        Ok(Handle(stream))
    }

    unsafe fn event(&self, timed: bool) -> DriverResult<Handle> {
        let (mut event, flags) =
            (null_mut(), if timed { sys::hipEventDefault } else { sys::hipEventDisableTiming });
        // SAFETY: the pointer is to a local.
        unsafe { hip!(self.table, hipEventCreateWithFlags(&raw mut event, flags)) }
            .map(|()| Handle(event))
    }

    #[inline]
    unsafe fn record(&self, event: Handle, stream: Handle) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe { hip!(self.table, hipEventRecord(event.0, stream.0)) }
    }

    unsafe fn follow(&self, event: Handle, stream: Handle) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe { hip!(self.table, hipStreamWaitEvent(stream.0, event.0, 0)) }
    }

    unsafe fn query(&self, event: Handle) -> DriverResult<bool> {
        // SAFETY: passed on to the caller.
        match unsafe { (self.table.hipEventQuery)(event.0) } {
            sys::hipErrorNotReady => Ok(false),
            status => check(self.table, "hipEventQuery", status).map(|()| true),
        }
    }

    /// `hipEventSynchronize` holds the event's lock until it returns, which would block every thread that
    /// queries the event or has a stream follow it. So this polls, and is late by at most a sixteenth.
    unsafe fn wait(&self, event: Handle) -> DriverResult<()> {
        let start = Instant::now();
        // SAFETY: passed on to the caller.
        while !unsafe { self.query(event) }? {
            match start.elapsed() / 16 {
                pause if pause < SHORTEST_SLEEP => std::thread::yield_now(),
                pause => std::thread::sleep(pause.min(LONGEST_SLEEP)),
            }
        }
        // It returns at once now, and is where ROCm 6.2 frees the graphs that have been destroyed.
        // SAFETY: passed on to the caller.
        unsafe { hip!(self.table, hipEventSynchronize(event.0)) }
    }

    unsafe fn elapsed(&self, start: Handle, end: Handle) -> DriverResult<f32> {
        let mut time = 0.0;
        // SAFETY: the pointer is to a local; the caller vouches for the events.
        unsafe {
            // The core may have learnt from a later event that these are complete, before HIP has noticed.
            self.wait(start).and(self.wait(end))?;
            hip!(self.table, hipEventElapsedTime(&raw mut time, start.0, end.0)).map(|()| time)
        }
    }

    #[inline]
    unsafe fn enqueue(&self, op: RawOp<'_>, stream: Handle) -> DriverResult<()> {
        let (table, stream) = (self.table, stream.0);
        // SAFETY: passed on to the caller.
        unsafe {
            match op {
                RawOp::Launch { function: Handle(f), grid, shared, extra } => {
                    let ([gx, gy, gz], [x, y, z]) = (grid.groups, grid.group_size);
                    hip!(
                        table,
                        hipModuleLaunchKernel(
                            f,
                            gx,
                            gy,
                            gz,
                            x,
                            y,
                            z,
                            shared,
                            stream,
                            null_mut(),
                            extra
                        )
                    )
                }
                RawOp::Fill { to: Handle(to), pattern, count } => match pattern {
                    Pattern::U8(value) => hip!(table, hipMemsetD8Async(to, value, count, stream)),
                    Pattern::U16(value) => hip!(table, hipMemsetD16Async(to, value, count, stream)),
                    Pattern::U32(value) => {
                        hip!(table, hipMemsetD32Async(to, value.cast_signed(), count, stream))
                    }
                },
                RawOp::Copy { direction, from, to, size } => {
                    hip!(table, hipMemcpyAsync(to.0, from.0, size, copy_kind(direction), stream))
                }
            }
        }
    }

    unsafe fn copy_rows(
        &self,
        direction: Direction,
        [from, to]: [Handle; 2],
        rows: Rows,
        stream: Handle,
    ) -> DriverResult<()> {
        let (Rows { width, count, pitches: [from_pitch, to_pitch] }, kind) =
            (rows, copy_kind(direction));
        // SAFETY: passed on to the caller.
        unsafe {
            hip!(
                self.table,
                hipMemcpy2DAsync(to.0, to_pitch, from.0, from_pitch, width, count, kind, stream.0)
            )
        }
    }

    unsafe fn graph(&self) -> DriverResult<Handle> {
        let mut graph = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { hip!(self.table, hipGraphCreate?(&raw mut graph, 0)) }.map(|()| Handle(graph))
    }

    unsafe fn add(&self, graph: Handle, after: &[Handle], op: RawOp<'_>) -> DriverResult<Handle> {
        let (mut node, len) = (null_mut(), after.len());
        let (table, new, graph, list) = (
            self.table,
            &raw mut node,
            graph.0,
            if len == 0 { null() } else { after.as_ptr().cast() },
        );
        // SAFETY: a handle is a pointer, and the others are to locals; the caller vouches for the rest.
        unsafe {
            match Node::new(op) {
                Node::Kernel(it) => hip!(table, hipGraphAddKernelNode?(new, graph, list, len, &it)),
                Node::Memset(it) => hip!(table, hipGraphAddMemsetNode?(new, graph, list, len, &it)),
                Node::Memcpy(to, from, size, kind) => hip!(
                    table,
                    hipGraphAddMemcpyNode1D?(new, graph, list, len, to, from, size, kind)
                ),
            }
        }
        .map(|()| Handle(node))
    }

    unsafe fn join(&self, graph: Handle, after: &[Handle]) -> DriverResult<Handle> {
        let (mut node, list) = (null_mut(), after.as_ptr().cast());
        // SAFETY: as for `add`.
        unsafe {
            hip!(self.table, hipGraphAddEmptyNode?(&raw mut node, graph.0, list, after.len()))
        }
        .map(|()| Handle(node))
    }

    unsafe fn instantiate(&self, graph: Handle) -> DriverResult<Handle> {
        let mut executable = null_mut();
        // SAFETY: the pointer is to a local; the caller vouches for the graph.
        unsafe { hip!(self.table, hipGraphInstantiateWithFlags?(&raw mut executable, graph.0, 0)) }
            .map(|()| Handle(executable))
    }

    unsafe fn replace(&self, executable: Handle, node: Handle, op: RawOp<'_>) -> DriverResult<()> {
        if self.version < [6, 2] {
            return Err(DriverError::new(
                "hipGraphExecKernelNodeSetParams",
                0,
                "early releases may ignore it",
            ));
        }
        let (table, graph, node) = (self.table, executable.0, node.0);
        // SAFETY: passed on to the caller.
        unsafe {
            match Node::new(op) {
                Node::Kernel(it) => hip!(table, hipGraphExecKernelNodeSetParams?(graph, node, &it)),
                Node::Memset(it) => hip!(table, hipGraphExecMemsetNodeSetParams?(graph, node, &it)),
                Node::Memcpy(to, from, size, kind) => hip!(
                    table,
                    hipGraphExecMemcpyNodeSetParams1D?(graph, node, to, from, size, kind)
                ),
            }
        }
    }

    unsafe fn replay(&self, executable: Handle, stream: Handle) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe { hip!(self.table, hipGraphLaunch?(executable.0, stream.0)) }
    }

    unsafe fn destroy(&self, graph: Handle, executable: Option<Handle>) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            executable.iter().try_for_each(|it| hip!(self.table, hipGraphExecDestroy?(it.0)))?;
            hip!(self.table, hipGraphDestroy?(graph.0))
        }
    }
}
