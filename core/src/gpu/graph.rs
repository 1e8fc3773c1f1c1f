//! A native graph, built node by node.

use anabranch_ir::FaultReport;

use super::faults::FaultSlots;
use super::raw_op::with_raw_op;
use super::{Direction, DynamicGraphs, Gpu, RawOp};
use crate::backend::{
    Address, Arg, Description, DriverError, DriverResult, GraphOp, Grid, Handle, KernelFault,
    NativeGraph, Op, Pattern, Program, take_host_faults,
};
use crate::fork;

/// The kernel that controls a loop runs as one subgroup.
const CONTROL_GRID: Grid = Grid { groups: [1; 3], group_size: [32, 1, 1], items: [32, 1, 1] };

pub(super) struct Graph<G: Gpu> {
    gpu: &'static G,
    /// Kept, since the driver names an executable's nodes by this graph's nodes. Absent if the driver may have freed the
    /// graph.
    graph: Option<Handle>,
    nodes: Vec<Handle>,
    executable: Option<Handle>,
    replacements: usize,
    faults: Faults,
    loops: Option<Loops>,
}

/// A slot for each node.
struct Faults {
    owner: &'static FaultSlots,
    first: Handle,
    count: usize,
}

impl Faults {
    /// # Safety
    /// The GPU is current.
    unsafe fn new(gpu: &impl Gpu, owner: &'static FaultSlots, count: usize) -> DriverResult<Self> {
        // SAFETY: passed on to the caller.
        Ok(Self { owner, first: unsafe { owner.take(gpu, count) }?, count })
    }

    fn size(&self) -> usize {
        self.count * size_of::<FaultReport>()
    }
}

impl Drop for Faults {
    fn drop(&mut self) {
        self.owner.give_back(self.first, self.count);
    }
}

/// What a graph with loops needs.
struct Loops {
    control: Program,
    /// On the device, where the launches report instead. The graph clears them first, and copies them to the host last.
    faults: Faults,
    /// The index of the start and of the end of each loop that has ended, and its condition.
    ended: Vec<([usize; 2], u64)>,
}

/// Where the next node goes: in the graph itself, or in the body of a loop.
#[derive(Clone, Copy)]
struct Part {
    graph: Handle,
    /// The index of the operation after the latest end of a loop. All earlier ones are complete once `opening` is.
    first: usize,
    opening: Option<Handle>,
}

/// A loop whose body is being built.
struct OpenLoop {
    start: usize,
    condition: u64,
    /// Where the node after the loop goes, but for its index.
    outside: Part,
}

impl<G: Gpu> Graph<G> {
    /// `slots` hands out those on the host, and those on the device.
    ///
    /// # Safety
    /// As for [`crate::backend::Driver::instantiate`].
    pub(super) unsafe fn new(
        gpu: &'static G,
        description: &Description,
        [on_host, on_device]: [&'static FaultSlots; 2],
        ops: &[GraphOp<'_>],
    ) -> DriverResult<Self> {
        gpu.enter()?;
        // SAFETY: the GPU is current; the caller vouches for the rest.
        unsafe {
            let has_loops = ops.iter().any(|node| matches!(node.op, Op::LoopStart));
            let loops = has_loops.then(|| {
                let control = dynamic(gpu)?.loop_control(description)?;
                let faults = Faults::new(gpu, on_device, ops.len())?;
                Ok(Loops { control, faults, ended: Vec::new() })
            });
            let (loops, faults) = (loops.transpose()?, Faults::new(gpu, on_host, ops.len())?);
            let (graph, nodes) = (gpu.graph()?, Vec::new());
            let mut new = Self {
                gpu,
                graph: Some(graph),
                nodes,
                executable: None,
                replacements: 0,
                faults,
                loops,
            };
            new.add_all(graph, ops)?;
            new.executable = Some(gpu.instantiate(graph)?);
            Ok(new)
        }
    }

    /// # Safety
    /// As for [`Graph::new`]; and the GPU is current.
    unsafe fn add_all(&mut self, graph: Handle, ops: &[GraphOp<'_>]) -> DriverResult<()> {
        let (gpu, mut open_loops) = (self.gpu, Vec::<OpenLoop>::new());
        let mut part = Part { graph, first: 0, opening: None };
        // SAFETY: each node follows nodes of its own graph, and the slots are this graph's; the caller vouches for the rest.
        unsafe {
            if let Some(Loops { faults, .. }) = &self.loops {
                let (to, pattern, count) = (faults.first, Pattern::U32(0), faults.size() / 4);
                part.opening = Some(gpu.add(graph, &[], RawOp::Fill { to, pattern, count })?);
            }
            for (index, &GraphOp { op, after }) in ops.iter().enumerate() {
                let after = self.nodes_in(part, after.iter().copied());
                let add = |op: RawOp<'_>| gpu.add(part.graph, &after, op);
                let node = match op {
                    Op::Nothing => gpu.join(part.graph, &after)?,
                    Op::Native(code) => {
                        let captured = dynamic(gpu)?.capture(part.graph, &after, code);
                        gpu.join(part.graph, &captured.inspect_err(|_| self.graph = None)??)?
                    }
                    Op::LoopStart => {
                        let condition = dynamic(gpu)?.condition(part.graph)?;
                        let start = self.with_control(index, condition, None, add)?;
                        let new = dynamic(gpu)?.add_loop(part.graph, &[start], condition)?;
                        let outside = Part { opening: Some(new.node), ..part };
                        open_loops.push(OpenLoop { start: index, condition, outside });
                        part = Part { graph: new.body, first: index + 1, opening: None };
                        start
                    }
                    Op::LoopEnd { flag, most } => {
                        let OpenLoop { start, condition, outside } =
                            open_loops.pop().ok_or_else(unmatched)?;
                        let end =
                            self.with_control(start, condition, Some((index, flag, most)), add)?;
                        self.loops
                            .iter_mut()
                            .for_each(|it| it.ended.push(([start, index], condition)));
                        part = Part { first: index + 1, ..outside };
                        end
                    }
                    _ => with_raw_op::<G, _>(op, self.slots(), add)?,
                };
                self.nodes.push(node);
            }
            if let Some(Loops { faults, .. }) = &self.loops {
                let (from, to, size) = (faults.first, self.faults.first, faults.size());
                let copy = RawOp::Copy { direction: Direction::Download, from, to, size };
                gpu.add(graph, &self.nodes_in(part, part.first..ops.len()), copy)?;
            }
        }
        Ok(())
    }

    /// The nodes that one in `part` has to follow, so as to follow the operations with these indices.
    fn nodes_in(&self, part: Part, indices: impl Iterator<Item = usize>) -> Vec<Handle> {
        let own = indices.filter(|&index| index >= part.first).map(|index| self.nodes[index]);
        let mut nodes = Vec::from_iter(own);
        nodes.extend(part.opening.filter(|_| nodes.is_empty()));
        nodes
    }

    /// Where the launches report their faults.
    fn slots(&self) -> Handle {
        self.loops.as_ref().map_or(&self.faults, |loops| &loops.faults).first
    }

    /// Calls `with` on a launch of the kernel that controls the loop which begins at index `start`. That launch stands before
    /// the loop, or at the `end` of its body, which has an index, a flag and the most rounds.
    fn with_control<T>(
        &self,
        start: usize,
        condition: u64,
        end: Option<(usize, Address, usize)>,
        with: impl FnOnce(RawOp<'_>) -> DriverResult<T>,
    ) -> DriverResult<T> {
        let program = &self.loops.as_ref().ok_or_else(unmatched)?.control;
        let (launches, flag, most) =
            end.map_or((0, Handle::NULL, 0), |(index, flag, most)| (index, flag.pointer(), most));
        let words =
            [self.slots().0.expose_provenance(), start, launches, flag.0.expose_provenance(), most];
        let words = [condition].into_iter().chain(words.map(|word| word as u64));
        let args = Vec::from_iter(words.map(|bits| Arg::Scalar { bits, size: size_of::<u64>() }));
        let launch = Op::Launch { program, grid: &CONTROL_GRID, args: &args, slot: None };
        with_raw_op::<G, _>(launch, Handle::NULL, with)
    }
}

fn dynamic(gpu: &impl Gpu) -> DriverResult<&dyn DynamicGraphs> {
    gpu.dynamic_graphs().ok_or_else(|| DriverError::new("instantiate", 0, "graphs are static here"))
}

fn unmatched() -> DriverError {
    DriverError::new("instantiate", 0, "a loop has no start")
}

impl<G: Gpu> NativeGraph for Graph<G> {
    fn handle(&self) -> Handle {
        self.executable.unwrap_or(Handle::NULL)
    }

    unsafe fn replace(&mut self, index: usize, op: Op<'_>) -> DriverResult<()> {
        if matches!(op, Op::Nothing | Op::LoopStart) {
            return Ok(());
        }
        self.replacements += 1;
        if self.replacements > G::MAX_REPLACEMENTS.max(self.nodes.len()) {
            return Err(DriverError::new("replace", 0, "the graph has been changed too often"));
        }
        self.gpu.enter()?;
        // SAFETY: the GPU is current, and the executable is idle; the caller vouches for the operation.
        let replace =
            |op: RawOp<'_>| unsafe { self.gpu.replace(self.handle(), self.nodes[index], op) };
        let Op::LoopEnd { flag, most } = op else {
            return with_raw_op::<G, _>(op, self.slots(), replace);
        };
        let mut ended = self.loops.iter().flat_map(|loops| &loops.ended);
        let &([start, _], condition) = ended.find(|it| it.0[1] == index).ok_or_else(unmatched)?;
        self.with_control(start, condition, Some((index, flag, most)), replace)
    }

    fn take_faults(&mut self) -> Vec<(usize, KernelFault)> {
        // SAFETY: the slots are this graph's, which is idle.
        unsafe { take_host_faults(self.faults.first.0.cast(), 0..self.faults.count) }
    }
}

impl<G: Gpu> Drop for Graph<G> {
    fn drop(&mut self) {
        if let Some(graph) = self.graph.filter(|_| !fork::has_lost_threads()) {
            // SAFETY: the GPU is current, and both objects are ours and idle.
            let _ =
                self.gpu.enter().and_then(|()| unsafe { self.gpu.destroy(graph, self.executable) });
        }
    }
}
