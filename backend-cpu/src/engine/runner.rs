//! Runs a launch's groups on one thread: it follows the control flow with masks, and skips what no lane reaches.

use std::cell::Cell;

use anabranch_core::backend::{Arg, Grid};
use anabranch_ir::{FaultReport, Geometry, Label, Param, SiteId};

use super::code::{Code, Instruction};
use super::group::{Group, Operands, SPARE_OUTPUT};
use super::isa::lanes_where;
use super::mask::{BLOCK, Mask, map, spread};
use super::patterns::Patterns;
use super::registers::{Register, Registers, Value};
use super::step::Step;
use crate::grid::{extent_of, item_count};
use crate::memory::Memory;

/// The most sums that a thread keeps to itself, which fit its cache.
const MAX_OWN_SUMS: usize = 1 << 16;

thread_local! {
    /// What the thread's last launch has left, which the next need not make again.
    static KEPT: Cell<(Registers, Patterns)> = Cell::default();
}

/// A fault is rare, and its report large.
type Outcome = Result<(), Box<FaultReport>>;

pub(crate) struct Runner<'a> {
    code: &'a Code,
    grid: Grid,
    group: Group,
    /// The extent that the group's present lanes are for.
    extent: [u64; 3],
    /// Each lane's position in its group, along each axis.
    local_ids: [Value; 3],
    /// Whether some present lanes are not active.
    has_diverged: bool,
    /// For each label, the lanes that have left it, and those that wait for its next round.
    left: Vec<Mask>,
    continued: Vec<Mask>,
}

impl<'a> Runner<'a> {
    /// `params` are those of the code's kernel, and up to so many `threads` share the launch. Its work is complete once it
    /// has been dropped.
    ///
    /// # Safety
    /// As for [`Memory::supply`].
    pub(crate) unsafe fn new(
        code: &'a Code,
        params: &[Param],
        grid: Grid,
        args: &[Arg],
        threads: usize,
    ) -> Self {
        let size @ [width, height, depth] = grid.group_size.map(|it| it as usize);
        let items = width * height * depth;
        let (mut registers, mut patterns) = KEPT.try_with(Cell::take).unwrap_or_default();
        registers.reset(&code.sizes, items.div_ceil(BLOCK));
        patterns.start_launch(code.instructions as usize, items);
        for (&bits, &register) in &code.constants {
            registers.set(register, Value::uniform(bits));
        }
        for (&register, arg) in code.kernel().parameters.iter().zip(args) {
            registers.set(register, Value::uniform(arg.value()));
        }
        let local_ids =
            [0, 1, 2].map(|axis| patterns.position(size[..axis].iter().product(), size[axis]));
        for &(what, register) in &code.geometry {
            let value = match what {
                Geometry::LocalId(axis) => local_ids[axis as usize],
                Geometry::GlobalSize(axis) => Value::uniform(grid.items[axis as usize]),
                Geometry::GroupSize(axis) => Value::uniform(size[axis as usize] as u64),
                Geometry::GroupCount(axis) => Value::uniform(grid.groups[axis as usize].into()),
                Geometry::GroupItems => Value::uniform(items as u64),
                Geometry::Rank => patterns.position(1, items),
                Geometry::GlobalId(_) | Geometry::GroupId(_) => continue,
            };
            registers.set(register, value);
        }
        let mut memory = Memory::new(&code.arrays, items);
        // SAFETY: passed on to the caller.
        unsafe { memory.supply(&code.arrays, params, args) };
        // Zeroing and adding up an array must cost less than the launch's additions.
        let share = item_count(&grid) / threads as u64;
        for &array in &code.sums {
            memory.sum_apart(array, MAX_OWN_SUMS.min(share as usize));
        }
        let group = Group {
            isa: code.isa,
            registers,
            patterns,
            memory,
            present: Mask::of_runs(std::iter::once(0..items)),
            active: Mask::EMPTY,
        };
        let [left, continued] = [(); 2].map(|()| vec![Mask::EMPTY; code.labels as usize]);
        Self {
            code,
            grid,
            group,
            extent: size.map(|it| it as u64),
            local_ids,
            has_diverged: false,
            left,
            continued,
        }
    }

    /// After a fault, it must not run another group.
    pub(crate) fn run(&mut self, id: [u64; 3]) -> Outcome {
        let (group, size) = (&mut self.group, self.grid.group_size.map(u64::from));
        let extent = extent_of(&self.grid, id);
        if extent != self.extent {
            let rows = (0..extent[2])
                .flat_map(|z| (0..extent[1]).map(move |y| (z * size[1] + y) * size[0]));
            group.present =
                Mask::of_runs(rows.map(|first| first as usize..(first + extent[0]) as usize));
            self.extent = extent;
        }
        for &(what, register) in &self.code.geometry {
            let value = match what {
                Geometry::GroupId(axis) => Value::uniform(id[axis as usize]),
                Geometry::GlobalId(axis) => {
                    self.local_ids[axis as usize].plus(id[axis as usize] * size[axis as usize])
                }
                _ => continue,
            };
            group.registers.set(register, value);
        }
        (group.active, self.has_diverged) = (group.present.clone(), false);
        self.list(&self.code.kernel().steps)
    }

    /// Some lane is active. Those that jump away cease to be.
    fn list(&mut self, steps: &[Step<Instruction>]) -> Outcome {
        for step in steps {
            match step {
                Step::Do(instructions) => {
                    for Instruction { routine, operands, merge } in instructions {
                        match merge {
                            Some(merge) if self.has_diverged => {
                                routine(
                                    &mut self.group,
                                    &Operands { output: SPARE_OUTPUT, ..*operands },
                                );
                                merge(&mut self.group, operands.output);
                            }
                            _ => routine(&mut self.group, operands),
                        }
                    }
                    continue;
                }
                Step::If(condition, then, otherwise) => {
                    match self.group.registers.get(*condition) {
                        value if !value.is_uniform() => self.branch(*condition, then, otherwise)?,
                        value if value.bits & 1 == 1 => self.list(then)?,
                        _ if otherwise.is_empty() => continue,
                        _ => self.list(otherwise)?,
                    }
                }
                Step::Loop(label, round) => {
                    while !self.group.active.is_empty() {
                        self.list(round)?;
                        if !self.continued[label.0 as usize].is_empty() {
                            self.group.active.take_from(&mut self.continued[label.0 as usize]);
                            self.note_divergence();
                        }
                    }
                    self.land(*label);
                }
                Step::Block(label, steps) => {
                    self.list(steps)?;
                    self.land(*label);
                }
                Step::Break(label) => self.left[label.0 as usize].take_from(&mut self.group.active),
                Step::Continue(label) => {
                    self.continued[label.0 as usize].take_from(&mut self.group.active)
                }
                Step::Fault(site, registers) => return Err(self.report(*site, registers)),
                Step::Together(present, steps) => self.together(*present, steps)?,
                Step::Call(function) => self.list(&self.code.functions[*function].steps)?,
            }
            if self.group.active.is_empty() {
                break;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn note_divergence(&mut self) {
        self.has_diverged = self.group.active.differs_from(&self.group.present);
    }

    fn land(&mut self, label: Label) {
        if !self.left[label.0 as usize].is_empty() {
            self.group.active.take_from(&mut self.left[label.0 as usize]);
            self.note_divergence();
        }
    }

    #[inline(never)]
    fn branch(
        &mut self,
        condition: Register,
        then: &[Step<Instruction>],
        otherwise: &[Step<Instruction>],
    ) -> Outcome {
        let (holds, active) =
            (self.group.registers.storage::<u8>(condition), &mut self.group.active);
        let mut others = active.split(|block| lanes_where(holds[block].get()));
        if others.is_empty() {
            return self.list(then);
        }
        if !active.is_empty() {
            self.has_diverged = true;
            self.list(then)?;
        }
        std::mem::swap(&mut self.group.active, &mut others);
        if !otherwise.is_empty() {
            self.note_divergence();
            self.list(otherwise)?;
        }
        self.group.active.take_from(&mut others);
        self.note_divergence();
        Ok(())
    }

    #[inline(never)]
    fn together(&mut self, present: Register, steps: &[Step<Instruction>]) -> Outcome {
        let group = &mut self.group;
        if !self.has_diverged {
            group.registers.set(present, Value::uniform(1));
            return self.list(steps);
        }
        let active = std::mem::replace(&mut group.active, group.present.clone());
        for block in group.present.blocks() {
            group.registers.storage(present)[block]
                .set(map(spread::<u8>(active.bits(block)), |all| all & 1));
        }
        group.registers.set(present, Value::VARYING);
        self.has_diverged = false;
        self.list(steps)?;
        (self.group.active, self.has_diverged) = (active, true);
        Ok(())
    }

    /// That of the first active lane.
    #[cold]
    fn report(&self, site: SiteId, registers: &[Register]) -> Box<FaultReport> {
        let lane = self.group.active.lanes().next().unwrap_or(0);
        Box::new(FaultReport::new(
            site,
            registers.iter().map(|it| self.group.lane::<u64>(*it, lane)),
        ))
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        self.group.memory.deliver_sums();
        let kept =
            (std::mem::take(&mut self.group.registers), std::mem::take(&mut self.group.patterns));
        let _ = KEPT.try_with(|it| it.set(kept));
    }
}
