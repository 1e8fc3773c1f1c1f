//! The barriers of random programs, checked against Vulkan's rules: each is needed, and none is missing.

use std::ops::Range;

use ash::vk::{AccessFlags as Access, PipelineStageFlags as Stage};
use fastrand::Rng;

use super::{Barrier, Level, Node, Use, WRITES, levels};

struct Command {
    stage: Stage,
    uses: Vec<Use>,
    /// The bytes of each use.
    ranges: Vec<Range<u8>>,
    after: Vec<usize>,
    ancestors: Vec<bool>,
}

impl Command {
    fn random(random: &mut Rng) -> Self {
        let (input, output) = (Access::SHADER_READ, Access::SHADER_READ | Access::SHADER_WRITE);
        let (stage, accesses) = match random.u8(..7) {
            0 => (Stage::empty(), vec![]),
            1 => (Stage::TRANSFER, vec![Access::TRANSFER_WRITE]),
            2 | 3 => (Stage::TRANSFER, vec![Access::TRANSFER_READ, Access::TRANSFER_WRITE]),
            _ => (Stage::COMPUTE_SHADER, [input, output, input][..random.usize(1..4)].to_vec()),
        };
        let uses = Vec::from_iter(
            accesses.into_iter().map(|access| Use { block: random.usize(..6), access }),
        );
        let ranges = uses.iter().map(|_| random.u8(..4)).map(|start| start..start + 2).collect();
        Self { stage, uses, ranges, after: Vec::new(), ancestors: Vec::new() }
    }

    /// The accesses of this command and of a later one to bytes that one of the two writes.
    fn conflicts(&self, later: &Self) -> Vec<[Access; 2]> {
        let mut found = Vec::new();
        for (a, of_a) in self.uses.iter().zip(&self.ranges) {
            for (b, of_b) in later.uses.iter().zip(&later.ranges) {
                let overlap = a.block == b.block && of_a.start < of_b.end && of_b.start < of_a.end;
                found.extend(
                    (overlap && (a.access | b.access).intersects(WRITES))
                        .then_some([a.access, b.access]),
                );
            }
        }
        found
    }
}

/// As in a batch, no edge is one that others imply. Some edges are a wait list's, and have no conflict.
fn program(random: &mut Rng, len: usize) -> Vec<Command> {
    let mut commands = Vec::<Command>::new();
    for _ in 0..len {
        let mut new = Command { ancestors: vec![false; len], ..Command::random(random) };
        for (index, earlier) in commands.iter().enumerate().rev() {
            if !new.ancestors[index]
                && (!earlier.conflicts(&new).is_empty() || random.usize(..len) == 0)
            {
                new.after.push(index);
                new.ancestors
                    .iter_mut()
                    .zip(&earlier.ancestors)
                    .for_each(|(own, theirs)| *own |= theirs);
                new.ancestors[index] = true;
            }
        }
        commands.push(new);
    }
    commands
}

fn planned(commands: &[Command]) -> Vec<Level> {
    levels(&Vec::from_iter(commands.iter().map(|it| Node {
        stage: it.stage,
        uses: &it.uses,
        after: &it.after,
    })))
}

fn for_many_programs(check: impl Fn(&[Command], &[Level])) {
    for seed in 0..500 {
        let commands = program(
            &mut Rng::with_seed(seed),
            if seed % 100 == 0 { 300 } else { 1 + seed as usize % 30 },
        );
        check(&commands, &planned(&commands));
    }
}

/// Whether the barriers between two commands order their execution and, for a write, their memory.
fn are_ordered(first: &Command, between: &[Barrier], second: &Command) -> bool {
    let chained = |waiting: Stage, it: &Barrier| {
        if it.before.stages.intersects(waiting) { waiting | it.after.stages } else { waiting }
    };
    let leaves = |start: usize| {
        let Barrier { before, after } = between[start];
        before.stages.contains(first.stage)
            && between[start + 1..].iter().fold(after.stages, chained).contains(second.stage)
    };
    let is_visible = |[written, access]: [Access; 2]| {
        !written.intersects(WRITES)
            || between.iter().any(|Barrier { before, after }| {
                before.stages.contains(first.stage)
                    && before.access.contains(written & WRITES)
                    && after.stages.contains(second.stage)
                    && after.access.contains(access)
            })
    };
    (0..between.len()).any(leaves) && first.conflicts(second).into_iter().all(is_visible)
}

#[test]
fn every_edge_has_its_barrier() {
    for_many_programs(|commands, levels| {
        let barriers = Vec::from_iter(levels.iter().filter_map(|level| level.barrier));
        let placed = Vec::from_iter(
            levels
                .iter()
                .enumerate()
                .flat_map(|(at, level)| level.nodes.iter().map(move |it| (at, *it))),
        );
        assert_eq!(placed.len(), commands.iter().filter(|it| !it.stage.is_empty()).count());
        for &(to, second) in &placed {
            for &(from, first) in
                placed.iter().filter(|(_, first)| commands[second].ancestors[*first])
            {
                assert!(
                    from < to
                        && are_ordered(&commands[first], &barriers[from..to], &commands[second]),
                    "{first} and {second} in {levels:#?}"
                );
            }
        }
    });
}

#[test]
fn every_barrier_has_its_edge() {
    for_many_programs(|commands, levels| {
        assert!(levels.first().is_none_or(|first| first.barrier.is_none()));
        for (at, Level { barrier, nodes }) in levels.iter().enumerate().skip(1) {
            // What the barrier may have: the stages of ancestors, and the accesses to blocks that have been written.
            let mut allowed = Barrier::default();
            for later in nodes.iter().map(|it| &commands[*it]) {
                assert!(
                    levels[at - 1].nodes.iter().any(|it| later.ancestors[*it]),
                    "a command could run earlier"
                );
                allowed.after.stages |= later.stage;
                for (index, earlier) in levels[..at]
                    .iter()
                    .flat_map(|level| &level.nodes)
                    .map(|it| (*it, &commands[*it]))
                {
                    allowed.before.stages |=
                        if later.ancestors[index] { earlier.stage } else { Stage::empty() };
                    for written in earlier.uses.iter().filter(|it| it.access.intersects(WRITES)) {
                        for used in later.uses.iter().filter(|it| it.block == written.block) {
                            allowed.before.stages |= earlier.stage;
                            allowed.before.access |= written.access & WRITES;
                            allowed.after.access |= used.access;
                        }
                    }
                }
            }
            let Barrier { before, after } = barrier.unwrap();
            for (has, may_have) in [(before, allowed.before), (after, allowed.after)] {
                assert!(
                    may_have.stages.contains(has.stages) && may_have.access.contains(has.access),
                    "{levels:#?}"
                );
            }
        }
    });
}

#[test]
fn write_after_a_read_waits_without_a_memory_barrier() {
    let uses =
        [Access::SHADER_READ, Access::TRANSFER_WRITE].map(|access| [Use { block: 0, access }]);
    let reader = Node { stage: Stage::COMPUTE_SHADER, uses: &uses[0], after: &[] };
    let levels =
        levels(&[reader, reader, Node { stage: Stage::TRANSFER, uses: &uses[1], after: &[0, 1] }]);
    let [Level { barrier: None, .. }, Level { barrier: Some(Barrier { before, after }), .. }] =
        *levels
    else {
        panic!("{levels:?}");
    };
    assert!(before.stages == Stage::COMPUTE_SHADER && after.stages == Stage::TRANSFER);
    assert!(before.access.is_empty() && after.access.is_empty());
}
