//! Loops and captured native code in graphs, which need a driver for CUDA 12.4.

use std::ptr::{null, null_mut};

use anabranch_core::Priority;
use anabranch_core::backend::{
    Description, DriverError, DriverResult, Handle, NativeCode, Program,
};
use anabranch_core::gpu::{DynamicGraphs, Gpu, Loop};
use anabranch_ir::Source;

use crate::calls::Cuda;
use crate::library::cuda;
use crate::sys;

/// The source of the kernel that controls a loop.
pub fn loop_control() -> Source {
    let text = include_str!("loop_control.cu").to_owned();
    Source { text, entry: "control".to_owned(), ..Source::default() }
}

impl Cuda {
    /// The nodes with which the work ends that a stream has captured so far.
    ///
    /// # Safety
    /// The GPU is current, and the stream is its own.
    unsafe fn last_captured(&self, stream: Handle) -> DriverResult<Vec<Handle>> {
        let (mut status, mut nodes, mut len) = (0, null(), 0);
        let (state, list, count) = (&raw mut status, &raw mut nodes, &raw mut len);
        // SAFETY: the pointers are to locals, or null where that is allowed. The list lasts until the stream's next call.
        unsafe {
            cuda!(
                self.table,
                cuStreamGetCaptureInfo_v2?(stream.0, state, null_mut(), null_mut(), list, count)
            )?;
            let is_active = status == sys::CU_STREAM_CAPTURE_STATUS_ACTIVE;
            Ok((0..if is_active { len } else { 0 })
                .map(|at| Handle(nodes.add(at).read()))
                .collect())
        }
    }
}

// SAFETY: each capture has a stream to itself, and graphs are used by one thread at a time.
unsafe impl DynamicGraphs for Cuda {
    /// The work goes straight into the graph, since a child graph could not hold the nodes that cuBLAS allocates with. If
    /// that capture fails, the driver frees the graph, even if it is the body of a loop.
    unsafe fn capture(
        &self,
        graph: Handle,
        after: &[Handle],
        code: NativeCode<'_>,
    ) -> DriverResult<DriverResult<Vec<Handle>>> {
        let (list, mode) = (after.as_ptr().cast(), sys::CU_STREAM_CAPTURE_MODE_RELAXED);
        let spare = self.capturing.lock().pop();
        // SAFETY: the GPU is current, the stream is idle and ours alone, and the caller vouches for the graph.
        unsafe {
            let stream = spare.map_or_else(|| self.stream(Priority::Normal), Ok)?;
            cuda!(
                self.table,
                cuStreamBeginCaptureToGraph?(stream.0, graph.0, list, null(), after.len(), mode)
            )?;
            let outcome =
                code(stream).map_err(|it| DriverError::new("capture", 0, &it.to_string()));
            // The code may have made another GPU current.
            let last = self.enter().and_then(|()| self.last_captured(stream));
            let ended = cuda!(self.table, cuStreamEndCapture(stream.0, &mut null_mut()));
            self.capturing.lock().push(stream);
            ended.map(|()| outcome.and(last))
        }
    }

    unsafe fn condition(&self, graph: Handle) -> DriverResult<u64> {
        let (mut condition, context) = (0, self.primary()?);
        // SAFETY: the pointer is to a local; the caller vouches for the graph.
        unsafe {
            cuda!(
                self.table,
                cuGraphConditionalHandleCreate?(&raw mut condition, graph.0, context, 0, 0)
            )
        }
        .map(|()| condition)
    }

    unsafe fn add_loop(
        &self,
        graph: Handle,
        after: &[Handle],
        condition: u64,
    ) -> DriverResult<Loop> {
        let mut parameters = sys::NodeParams {
            type_: sys::CU_GRAPH_NODE_TYPE_CONDITIONAL,
            reserved0: [0; 3],
            conditional: sys::ConditionalNodeParams {
                handle: condition,
                type_: sys::CU_GRAPH_COND_TYPE_WHILE,
                size: 1,
                phGraph_out: null_mut(),
                ctx: self.primary()?,
            },
            reserved1: [0; _],
            reserved2: 0,
        };
        let (mut node, list) = (null_mut(), after.as_ptr().cast());
        // SAFETY: a handle is a pointer, and the others are to locals. The driver points to one body that the node owns.
        unsafe {
            cuda!(
                self.table,
                cuGraphAddNode?(&raw mut node, graph.0, list, after.len(), &raw mut parameters)
            )?;
            Ok(Loop { node: Handle(node), body: Handle(parameters.conditional.phGraph_out.read()) })
        }
    }

    unsafe fn loop_control(&self, description: &Description) -> DriverResult<Program> {
        // SAFETY: the GPU is current, and the compiler gives whole binaries.
        let build =
            || self.compiler.build_own(&loop_control(), description, |it| unsafe { self.load(it) });
        let handle = self.loop_control.get_or_init(build).clone()?;
        Ok(Program { handle, max_group_size: 32, shared_bytes: 0, native: true })
    }
}
