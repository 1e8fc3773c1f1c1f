//! Finds races between the items of a launch, and barriers that only some of them reach.
//!
//! Groups run one after another, and each access is compared with earlier ones to the same scalar.
//! Two accesses by different items are in order if a barrier of their group or subgroup lies between them, or if
//! the first one's group has since passed a fence and the second one's has used an atomic. That second
//! rule asks less than a correct kernel has to do, so it can miss a race, but never invents one.

use std::collections::HashMap;

use anabranch_core::backend::{Grid, KernelFault};
use anabranch_ir::{Cell, Kernel, Line, Param, Space};

/// An item's use of a scalar.
#[derive(Clone, Copy)]
struct Access {
    /// An index into [`Checker::groups`].
    group: usize,
    item: u32,
    time: u64,
    at: Line,
}

/// What is remembered of a scalar.
#[derive(Default)]
struct History {
    /// The latest write, with its value.
    write: Option<(Access, u64)>,
    /// An earlier write of the same value, which nothing orders before that one.
    twin: Option<Access>,
    /// The latest read, and an earlier one that nothing orders before it.
    reads: [Option<Access>; 2],
    /// An asynchronous copy to it that nobody has waited for.
    copy: Option<Access>,
}

/// What is remembered of a group.
struct Record {
    id: [u64; 3],
    extent: [u64; 3],
    /// The times of the group's latest barrier, subgroup barrier, fence and atomic.
    barrier: u64,
    subgroup_barrier: u64,
    fence: u64,
    atomic: u64,
}

pub(crate) struct Checker<'a> {
    kernel: &'a Kernel,
    grid: Grid,
    time: u64,
    /// The groups so far. The last is running.
    groups: Vec<Record>,
    /// For each array, by index.
    histories: Vec<HashMap<u64, History>>,
    finding: Option<KernelFault>,
}

impl<'a> Checker<'a> {
    pub(crate) fn new(kernel: &'a Kernel, grid: Grid) -> Self {
        let histories = kernel.arrays.iter().map(|_| HashMap::new()).collect();
        Self { kernel, grid, time: 0, groups: Vec::new(), histories, finding: None }
    }

    /// The first thing that was found wrong.
    pub(crate) fn finding(&mut self) -> Option<KernelFault> {
        self.finding.clone()
    }

    pub(crate) fn start(&mut self, id: [u64; 3], extent: [u64; 3]) {
        self.groups.push(Record {
            id,
            extent,
            barrier: 0,
            subgroup_barrier: 0,
            fence: 0,
            atomic: 0,
        });
        let shared =
            self.kernel.arrays.iter().zip(&mut self.histories).filter(|it| it.0.space.is_shared());
        shared.for_each(|(_, histories)| histories.clear());
    }

    pub(crate) fn barrier(&mut self, barrier: Line, reached: usize) {
        let items = self.grid.group_size.iter().product::<u32>() as usize;
        if reached < items {
            self.finding.get_or_insert(KernelFault::DivergentBarrier { barrier, reached, items });
        }
        self.note(|group| &mut group.barrier);
    }

    pub(crate) fn subgroup_barrier(&mut self) {
        self.note(|group| &mut group.subgroup_barrier);
    }

    pub(crate) fn fence(&mut self) {
        self.note(|group| &mut group.fence);
    }

    /// Atomics never race: their type keeps plain accesses away from them.
    pub(crate) fn atomic(&mut self) {
        self.note(|group| &mut group.atomic);
    }

    fn note(&mut self, which: fn(&mut Record) -> &mut u64) {
        self.time += 1;
        if let Some(group) = self.groups.last_mut() {
            *which(group) = self.time;
        }
    }

    pub(crate) fn read(&mut self, cell: &Cell, items: &[u32], indices: &[u64]) {
        self.each(cell, items, indices, |history, now, _, races| {
            history.reads = [Some(now), history.reads.into_iter().flatten().find(races)];
            let write =
                history.write.map(|(write, _)| write).into_iter().chain(history.twin).find(races);
            let copy =
                history.copy.map(|copy| (copy, ["starts a copy to", "does not wait, and reads"]));
            copy.or(write.map(|write| (write, ["writes", "reads"])))
        });
    }

    /// Notes that asynchronous copies have started, or have been waited for.
    pub(crate) fn copy(&mut self, cell: &Cell, items: &[u32], indices: &[u64], is_pending: bool) {
        self.each(cell, items, indices, |history, now, _, _| {
            history.copy = is_pending.then_some(now);
            None
        });
    }

    /// Stores of one value may race: they give that value.
    pub(crate) fn write(&mut self, cell: &Cell, items: &[u32], indices: &[u64], values: &[u64]) {
        self.each(cell, items, indices, |history, now, i, races| {
            let value = values[i % values.len()];
            let previous = history.write.replace((now, value));
            history.twin =
                previous.map(|(write, _)| write).into_iter().chain(history.twin).find(races);
            let differs = previous.is_some_and(|(_, earlier)| earlier != value);
            let write = history
                .twin
                .filter(|_| differs)
                .map(|write| (write, ["writes", "writes another value to"]));
            write.or(history
                .reads
                .into_iter()
                .flatten()
                .find(races)
                .map(|read| (read, ["reads", "writes"])))
        });
    }

    /// Gives `update` each item's access, with its position and a test for the accesses that it races
    /// with. If there is a conflict, `update` returns the other access and what the two do.
    fn each(
        &mut self,
        cell: &Cell,
        items: &[u32],
        indices: &[u64],
        update: impl Fn(
            &mut History,
            Access,
            usize,
            &dyn Fn(&Access) -> bool,
        ) -> Option<(Access, [&'static str; 2])>,
    ) {
        let space = &self.kernel.arrays[cell.array.0].space;
        if self.finding.is_some() || !(space.is_shared() || *space == Space::Output) {
            return;
        }
        let (groups, group) = (&self.groups, self.groups.len() - 1);
        let lanes = self.kernel.subgroup_size as u32;
        for (i, (&item, &index)) in items.iter().zip(indices.iter().cycle()).enumerate() {
            let now = Access { group, item, time: self.time, at: cell.at };
            let races = |earlier: &Access| {
                let is_own = earlier.group == group
                    && (earlier.item == item
                        || earlier.time < groups[group].barrier
                        || earlier.item / lanes == item / lanes
                            && earlier.time < groups[group].subgroup_barrier);
                let is_published =
                    earlier.time < groups[earlier.group].fence.min(groups[group].atomic);
                !is_own && !is_published
            };
            let history = self.histories[cell.array.0].entry(index).or_default();
            if let Some((earlier, [first, second])) = update(history, now, i, &races) {
                let (a, b, scalar) = (self.item(earlier), self.item(now), self.scalar(cell, index));
                let conflict = format!(
                    "{a} {first} {scalar} at {}, and {b} {second} it at {}",
                    earlier.at, now.at
                );
                self.finding = Some(KernelFault::Race { lines: [earlier.at, now.at], conflict });
                return;
            }
        }
    }

    /// An item by its global id.
    fn item(&self, Access { group, item, .. }: Access) -> String {
        let (Record { id, extent: [width, height, _], .. }, item) =
            (&self.groups[group], u64::from(item));
        let local = [item % width, item / width % height, item / width / height];
        let global =
            [0, 1, 2].map(|axis| id[axis] * u64::from(self.grid.group_size[axis]) + local[axis]);
        match self.grid.items {
            [_, 1, 1] => format!("item {}", global[0]),
            [_, _, 1] => format!("item {:?}", &global[..2]),
            _ => format!("item {global:?}"),
        }
    }

    /// A scalar by the element of a parameter that it is in, or by its position in a shared array.
    fn scalar(&self, cell: &Cell, index: u64) -> String {
        let array = &self.kernel.arrays[cell.array.0];
        let element_size = self.kernel.params.iter().find_map(|param| match param {
            Param::Output(slice) | Param::Shared(slice) if slice.views.contains(&cell.array) => {
                Some(slice.element_size)
            }
            _ => None,
        });
        format!(
            "{}[{}]",
            array.name,
            index / element_size.map_or(1, |size| size / array.ty.size()) as u64
        )
    }
}
