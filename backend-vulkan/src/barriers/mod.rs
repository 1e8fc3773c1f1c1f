//! Places the barriers between the commands of a batch.
//!
//! A barrier stands between all commands before it and all after. So each command goes into the earliest *level* that
//! its edges allow, and one barrier leads each level but the first. It has the stages at the two ends of the level's
//! edges, and accesses only for blocks whose writes the level's commands do not see yet: a write after a read has none.

#[cfg(test)]
mod tests;

use ash::vk::{AccessFlags, PipelineStageFlags};
use rustc_hash::FxHashMap;

/// What a command does with a block of memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Use {
    pub(crate) block: usize,
    pub(crate) access: AccessFlags,
}

/// A command, or with no stage a join of edges.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Node<'a> {
    pub(crate) stage: PipelineStageFlags,
    pub(crate) uses: &'a [Use],
    /// The earlier nodes that it follows.
    pub(crate) after: &'a [usize],
}

/// One side of a barrier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Scope {
    pub(crate) stages: PipelineStageFlags,
    pub(crate) access: AccessFlags,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Barrier {
    pub(crate) before: Scope,
    pub(crate) after: Scope,
}

/// Commands that do not depend on each other.
#[derive(Debug, Default)]
pub(crate) struct Level {
    /// Only the first level has none.
    pub(crate) barrier: Option<Barrier>,
    pub(crate) nodes: Vec<usize>,
}

const WRITES: AccessFlags = AccessFlags::from_raw(
    AccessFlags::SHADER_WRITE.as_raw() | AccessFlags::TRANSFER_WRITE.as_raw(),
);

/// What earlier levels have written to a block, and the accesses that see all of that.
#[derive(Default)]
struct Written {
    by: Scope,
    seen_by: AccessFlags,
}

pub(crate) fn levels(nodes: &[Node<'_>]) -> Vec<Level> {
    let mut levels = Vec::<Level>::new();
    // For each node, the first level of what follows it, and the stages that such a command has to wait for.
    let mut ends = Vec::<(usize, PipelineStageFlags)>::with_capacity(nodes.len());
    for (index, node) in nodes.iter().enumerate() {
        let earlier = node.after.iter().map(|&earlier| ends[earlier]);
        let (level, stages) =
            earlier.fold((0, PipelineStageFlags::empty()), |a, b| (a.0.max(b.0), a.1 | b.1));
        if node.stage.is_empty() {
            ends.push((level, stages));
            continue;
        }
        ends.push((level + 1, node.stage));
        levels.resize_with(levels.len().max(level + 1), Level::default);
        levels[level].nodes.push(index);
        if level > 0 {
            let Barrier { before, after } = levels[level].barrier.get_or_insert_default();
            before.stages |= stages;
            after.stages |= node.stage;
        }
    }
    let mut blocks = FxHashMap::<usize, Written>::default();
    for Level { barrier, nodes: members } in &mut levels {
        let uses = members
            .iter()
            .flat_map(|&it| nodes[it].uses.iter().map(move |used| (nodes[it].stage, used)));
        for (_, Use { block, access }) in uses.clone() {
            if let (Some(Barrier { before, after }), Some(written)) =
                (barrier.as_mut(), blocks.get_mut(block))
                && !written.seen_by.contains(*access)
            {
                before.stages |= written.by.stages;
                before.access |= written.by.access;
                after.access |= *access;
                written.seen_by |= *access;
            }
        }
        for (stage, Use { block, access }) in
            uses.filter(|(_, used)| used.access.intersects(WRITES))
        {
            let Written { by, seen_by } = blocks.entry(*block).or_default();
            (by.stages, by.access, *seen_by) =
                (by.stages | stage, by.access | *access & WRITES, AccessFlags::empty());
        }
    }
    levels
}
