//! A batch as one command buffer, which is recorded again only after a change.

use std::mem::ManuallyDrop;

use anabranch_core::backend::{DriverResult, GraphOp, Handle, KernelFault, NativeGraph, Op, exit};
use anabranch_core::fork;
use ash::vk;
use parking_lot::Mutex;

use crate::command::{Command, FaultSlots, record_all};
use crate::context::{CommandPool, Context};
use crate::queues::Engine;

/// A stream has only its handle, and records it.
pub(crate) struct Graph(ManuallyDrop<Mutex<Recording>>);

struct Recording {
    context: &'static Context,
    commands: Vec<Command>,
    edges: Vec<Vec<usize>>,
    faults: FaultSlots,
    pool: CommandPool,
    buffer: vk::CommandBuffer,
    /// Whether the buffer has the commands as they are now.
    is_current: bool,
}

impl Graph {
    /// # Safety
    /// As for [`anabranch_core::backend::Driver::instantiate`].
    pub(crate) unsafe fn new(context: &'static Context, ops: &[GraphOp<'_>]) -> DriverResult<Self> {
        let (faults, mut pool) =
            (FaultSlots::new(context, ops.len())?, CommandPool::new(context, Engine::Compute)?);
        // SAFETY: passed on to the caller.
        let commands = ops
            .iter()
            .map(|it| unsafe { Command::new(context, it.op, &faults) })
            .collect::<DriverResult<_>>()?;
        let (edges, buffer) = (ops.iter().map(|it| it.after.to_vec()).collect(), pool.allocate()?);
        let recording =
            Recording { context, commands, edges, faults, pool, buffer, is_current: false };
        Ok(Self(ManuallyDrop::new(Mutex::new(recording))))
    }

    /// The command buffer of the graph with this handle, for a compute queue.
    ///
    /// # Safety
    /// The graph is live and idle, and its memory is live.
    pub(crate) unsafe fn recorded(handle: Handle) -> DriverResult<vk::CommandBuffer> {
        // SAFETY: passed on to the caller.
        let Recording { context, commands, edges, pool, buffer, is_current, .. } =
            &mut *unsafe { &*handle.0.cast::<Self>() }.0.lock();
        if !*is_current {
            // SAFETY: the buffer is the pool's and idle, and a compute queue runs every command.
            unsafe {
                pool.record(*buffer, || {
                    record_all(context, *buffer, commands, |index| &edges[index])
                })
            }?;
            *is_current = true;
        }
        Ok(*buffer)
    }
}

impl NativeGraph for Graph {
    fn handle(&self) -> Handle {
        Handle(std::ptr::from_ref(self).cast_mut().cast())
    }

    unsafe fn replace(&mut self, index: usize, op: Op<'_>) -> DriverResult<()> {
        let Recording { context, commands, faults, is_current, .. } = self.0.get_mut();
        *is_current = false;
        let _call = exit::enter_driver();
        // SAFETY: passed on to the caller.
        commands[index] = unsafe { Command::new(context, op, faults) }?;
        Ok(())
    }

    fn take_faults(&mut self) -> Vec<(usize, KernelFault)> {
        let Recording { commands, faults, .. } = self.0.get_mut();
        let _call = exit::enter_driver();
        // SAFETY: the slots are this graph's, which is idle.
        unsafe { faults.take(0..commands.len()) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if !fork::has_lost_threads() {
            let _call = exit::enter_driver();
            // SAFETY: nothing uses the recording again.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}
