//! One operation in Vulkan's terms, and how it is recorded.

use std::ops::Range;

use anabranch_core::backend::{
    Address, Arg, DriverError, DriverResult, Handle, KernelFault, MemoryKind, Op, Pattern, Rows,
    take_host_faults,
};
use anabranch_ir::{FaultReport, Param};
use ash::vk::{self, AccessFlags, PipelineStageFlags};
use smallvec::SmallVec;

use crate::barriers::{Barrier, Level, Node, Scope, Use, levels};
use crate::context::Context;
use crate::memory::{Buffer, Position, Reader};
use crate::parameters::{self, Words};
use crate::program::Program;
use crate::timeline::Query;

type Regions = SmallVec<[vk::BufferCopy; 1]>;

enum Work {
    Nothing,
    Timestamp(Query),
    Dispatch {
        pipeline: vk::Pipeline,
        groups: [u32; 3],
        pushed: Words,
        _unpushed: Option<Box<Buffer>>,
    },
    /// Whole words are filled, and the bytes around those are copied.
    Fill {
        to: vk::Buffer,
        words: Range<u64>,
        word: u32,
        ends: Regions,
    },
    Copy {
        from: vk::Buffer,
        to: vk::Buffer,
        regions: Regions,
    },
}

/// It must outlive every run of a buffer that it is recorded in.
pub(crate) struct Command {
    work: Work,
    uses: SmallVec<[Use; 4]>,
    /// Whether the host reads anything that it writes.
    writes_to_host: bool,
}

/// Fault slots in pinned memory.
pub(crate) struct FaultSlots(Buffer);

impl FaultSlots {
    pub(crate) fn new(context: &Context, count: usize) -> DriverResult<Self> {
        context.memory.holding(&vec![0; count * size_of::<FaultReport>()], Reader::Host).map(Self)
    }

    /// Returns those of `slots` that are set, and clears them.
    ///
    /// # Safety
    /// There are such slots, and they are idle. The caller has entered the driver, which may unmap them at exit.
    pub(crate) unsafe fn take(&self, slots: Range<usize>) -> Vec<(usize, KernelFault)> {
        // SAFETY: passed on to the caller.
        unsafe { take_host_faults(self.0.on_host(), slots) }
    }

    fn address(&self, slot: u32) -> vk::DeviceAddress {
        self.0.address + u64::from(slot) * size_of::<FaultReport>() as u64
    }
}

impl Command {
    pub(crate) fn timestamp(query: Query) -> Self {
        Self { work: Work::Timestamp(query), uses: SmallVec::new(), writes_to_host: false }
    }

    /// One group of a pipeline whose only parameter is a buffer that the host then reads.
    pub(crate) fn probe(pipeline: vk::Pipeline, buffer: &Buffer) -> Self {
        let work = Work::Dispatch {
            pipeline,
            groups: [1; 3],
            pushed: parameters::address(buffer.address),
            _unpushed: None,
        };
        Self { work, uses: SmallVec::new(), writes_to_host: true }
    }

    /// For a launch, a fill, a copy, or nothing.
    ///
    /// # Safety
    /// A launch's program is one of this backend's.
    pub(crate) unsafe fn new(
        context: &Context,
        op: Op<'_>,
        faults: &FaultSlots,
    ) -> DriverResult<Self> {
        let on_device =
            |address: Address| context.memory.find(MemoryKind::Device, address.pointer());
        let on_host = |address: Handle| context.memory.find(MemoryKind::Pinned, address);
        let one = |size: usize| Rows { width: size, count: 1, pitches: [size; 2] };
        let writes_to_host = matches!(
            op,
            Op::Launch { slot: Some(_), .. } | Op::Download { .. } | Op::DownloadRows { .. }
        );
        let (work, uses) = match op {
            Op::Nothing => (Work::Nothing, SmallVec::new()),
            Op::Launch { program, grid, args, slot } => {
                // SAFETY: passed on to the caller.
                let program = unsafe { Program::of(program) };
                let tables = program.tables.as_ref().map(|it| it.address);
                let words =
                    parameters::words(args, grid, faults.address(slot.unwrap_or(0)), tables);
                let pipeline = program.pipeline(grid.group_size, args)?;
                (dispatch(context, pipeline, grid.groups, words)?, launch_uses(program, args))
            }
            Op::Fill { to, size, pattern } => fill(on_device(to)?, size as u64, pattern),
            Op::Copy { from, to, size } => copy(on_device(from)?, on_device(to)?, one(size)),
            Op::Upload { from, to, size } => copy(on_host(from)?, on_device(to)?, one(size)),
            Op::Download { from, to, size } => copy(on_device(from)?, on_host(to)?, one(size)),
            Op::UploadRows { from, to, rows } => copy(on_host(from)?, on_device(to)?, rows),
            Op::DownloadRows { from, to, rows } => copy(on_device(from)?, on_host(to)?, rows),
            Op::Timestamp | Op::Native(_) | Op::Graph(_) | Op::LoopStart | Op::LoopEnd { .. } => {
                return Err(DriverError::new(
                    "submit",
                    0,
                    "the operation is no launch, fill or copy",
                ));
            }
        };
        Ok(Self { work, uses, writes_to_host })
    }

    fn stage(&self) -> PipelineStageFlags {
        match self.work {
            Work::Nothing | Work::Timestamp(_) => PipelineStageFlags::empty(),
            Work::Dispatch { .. } => PipelineStageFlags::COMPUTE_SHADER,
            Work::Fill { .. } | Work::Copy { .. } => PipelineStageFlags::TRANSFER,
        }
    }

    /// # Safety
    /// The buffer is being recorded, for a queue that can run the command. The command's memory is live.
    unsafe fn record(&self, context: &Context, buffer: vk::CommandBuffer) {
        let Context { device, layout, features, all_bytes, .. } = context;
        // SAFETY: passed on to the caller. The push constants are within the layout's range.
        unsafe {
            match &self.work {
                Work::Nothing => {}
                Work::Timestamp(Query { pool, index }) => {
                    device.cmd_write_timestamp(
                        buffer,
                        PipelineStageFlags::BOTTOM_OF_PIPE,
                        *pool,
                        *index,
                    );
                }
                Work::Dispatch { pipeline, groups: [x, y, z], pushed, .. } => {
                    let push = |offset: u32, words: &[u32]| {
                        device.cmd_push_constants(
                            buffer,
                            *layout,
                            vk::ShaderStageFlags::COMPUTE,
                            offset,
                            bytemuck::cast_slice(words),
                        );
                    };
                    device.cmd_bind_pipeline(buffer, vk::PipelineBindPoint::COMPUTE, *pipeline);
                    push(4, pushed);
                    // Vulkan promises only 65,535 groups along x.
                    let most = features.limits.max_compute_work_group_count[0];
                    for first in (0..*x).step_by(most as usize) {
                        push(0, &[first]);
                        device.cmd_dispatch(buffer, most.min(x - first), *y, *z);
                    }
                }
                Work::Fill { to, words, word, ends } => {
                    if !words.is_empty() {
                        device.cmd_fill_buffer(
                            buffer,
                            *to,
                            words.start,
                            words.end - words.start,
                            *word,
                        );
                    }
                    if !ends.is_empty() {
                        device.cmd_copy_buffer(buffer, all_bytes.handle, *to, ends);
                    }
                }
                Work::Copy { from, to, regions } => {
                    device.cmd_copy_buffer(buffer, *from, *to, regions)
                }
            }
        }
    }
}

/// Records commands with the barriers that their edges need. `after` gives the earlier commands that one follows.
///
/// # Safety
/// As for [`Command::record`].
pub(crate) unsafe fn record_all<'a>(
    context: &Context,
    buffer: vk::CommandBuffer,
    commands: &[Command],
    after: impl Fn(usize) -> &'a [usize],
) {
    // SAFETY: passed on to the caller.
    unsafe {
        if let [only] = commands {
            only.record(context, buffer);
        } else {
            let nodes = commands.iter().enumerate().map(|(index, command)| Node {
                stage: command.stage(),
                uses: &command.uses,
                after: after(index),
            });
            for Level { barrier, nodes } in levels(&Vec::from_iter(nodes)) {
                barrier.into_iter().for_each(|barrier| barrier.record(context, buffer));
                nodes.into_iter().for_each(|node| commands[node].record(context, buffer));
            }
        }
        Barrier::for_host(commands).into_iter().for_each(|it| it.record(context, buffer));
    }
}

fn dispatch(
    context: &Context,
    pipeline: vk::Pipeline,
    groups: [u32; 3],
    words: Words,
) -> DriverResult<Work> {
    if parameters::are_pushed(words.len(), &context.features) {
        return Ok(Work::Dispatch { pipeline, groups, pushed: words, _unpushed: None });
    }
    let unpushed = context.memory.holding(bytemuck::cast_slice(&words), Reader::Device)?;
    Ok(Work::Dispatch {
        pipeline,
        groups,
        pushed: parameters::address(unpushed.address),
        _unpushed: Some(Box::new(unpushed)),
    })
}

fn launch_uses(program: &Program, args: &[Arg]) -> SmallVec<[Use; 4]> {
    let used = |(param, arg): (&Param, &Arg)| {
        let Arg::Buffer { start, len: 1.. } = arg else { return None };
        let writes = if matches!(param, Param::Output(_)) {
            AccessFlags::SHADER_WRITE
        } else {
            AccessFlags::empty()
        };
        Some(Use { block: start.block.0.addr(), access: AccessFlags::SHADER_READ | writes })
    };
    program.kernel.params.iter().zip(args).filter_map(used).collect()
}

fn fill(
    Position { block, buffer, offset }: Position,
    size: u64,
    pattern: Pattern,
) -> (Work, SmallVec<[Use; 4]>) {
    let (word, end) =
        (pattern.value() * (u32::MAX / (u32::MAX >> (32 - 8 * pattern.size()))), offset + size);
    let first = offset.next_multiple_of(4).min(end);
    let words = first..first.max(end / 4 * 4);
    let byte = |at: u64| vk::BufferCopy {
        src_offset: word.to_le_bytes()[at as usize % 4].into(),
        dst_offset: at,
        size: 1,
    };
    let ends = (offset..words.start).chain(words.end..end).map(byte).collect();
    (
        Work::Fill { to: buffer, words, word, ends },
        SmallVec::from_slice(&[Use { block, access: AccessFlags::TRANSFER_WRITE }]),
    )
}

fn copy(
    from: Position,
    to: Position,
    Rows { width, count, pitches }: Rows,
) -> (Work, SmallVec<[Use; 4]>) {
    let row = |row: usize| vk::BufferCopy {
        src_offset: from.offset + (row * pitches[0]) as u64,
        dst_offset: to.offset + (row * pitches[1]) as u64,
        size: width as u64,
    };
    let uses = [(from, AccessFlags::TRANSFER_READ), (to, AccessFlags::TRANSFER_WRITE)];
    let uses = uses.into_iter().map(|(end, access)| Use { block: end.block, access }).collect();
    (Work::Copy { from: from.buffer, to: to.buffer, regions: (0..count).map(row).collect() }, uses)
}

impl Barrier {
    /// What has to follow some commands for the host to see their writes, if it reads any. A semaphore covers only
    /// the device.
    fn for_host(commands: &[Command]) -> Option<Self> {
        let writers = commands.iter().filter(|command| command.writes_to_host);
        let stages = writers.map(Command::stage).reduce(|a, b| a | b)?;
        let after = Scope {
            stages: PipelineStageFlags::HOST,
            access: AccessFlags::HOST_READ | AccessFlags::HOST_WRITE,
        };
        Some(Self { before: Scope { stages, access: AccessFlags::MEMORY_WRITE }, after })
    }

    /// # Safety
    /// The buffer is being recorded, for a queue that has the stages.
    unsafe fn record(self, context: &Context, buffer: vk::CommandBuffer) {
        let Self { before, after } = self;
        let memory = [vk::MemoryBarrier::default()
            .src_access_mask(before.access)
            .dst_access_mask(after.access)];
        let memory = if before.access.is_empty() { &[][..] } else { &memory };
        // SAFETY: passed on to the caller.
        unsafe {
            context.device.cmd_pipeline_barrier(
                buffer,
                before.stages,
                after.stages,
                vk::DependencyFlags::empty(),
                memory,
                &[],
                &[],
            );
        }
    }
}
