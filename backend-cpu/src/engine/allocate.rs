//! Finishes a function: it drops needless instructions, and lets registers that are never live at once share storage.
//!
//! That keeps a group's state in the cache.

use std::ops::RangeInclusive;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::code::{Code, Instruction};
use super::draft::{Draft, Operation, Virtual};
use super::fuse::fuse;
use super::group::{Group, Operands};
use super::liveness::{Visitor, visit};
use super::registers::Register;
use super::step::{Step, convert};

/// In each round, a register is united with at most one other.
const ROUNDS: usize = 2;

/// Adds the registers that the function needs to `code`.
pub(super) fn finish(
    mut steps: Vec<Step<Draft>>,
    registers: &[Virtual],
    code: &mut Code,
) -> Vec<Step<Instruction>> {
    for _ in 0..ROUNDS {
        steps = remove_copies(steps, registers);
    }
    if code.isa.has_fma() {
        visit(&mut steps, registers, &mut LastUses(registers));
        fuse(&mut steps);
    }
    let mut lives = Lives { registers, position: 0, lives: vec![None; registers.len()] };
    visit(&mut steps, registers, &mut lives);
    let chosen = lives.allocate(code);
    let register = |it: Register| chosen[it.index()];
    convert(steps, &register, &mut |draft| {
        let merge: fn(&mut Group, Register) = match registers[draft.output.index()].size() {
            Some(1) => Group::merge::<u8>,
            Some(2) => Group::merge::<u16>,
            Some(4) => Group::merge::<u32>,
            _ => Group::merge::<u64>,
        };
        let (inputs, output) = (draft.inputs.map(register), register(draft.output));
        code.instructions += 1;
        Some(Instruction {
            routine: draft.operation.routine(draft.ty, code.isa),
            operands: Operands { inputs, output, instruction: code.instructions - 1 },
            merge: draft.merges.then_some(merge),
        })
    })
}

fn is_needed(draft: &Draft, registers: &[Virtual], live: &FixedBitSet) -> bool {
    live.contains(draft.output.index())
        || registers[draft.output.index()].size().is_none()
        || matches!(draft.operation, Operation::Atomic(..))
}

/// Unites the two registers of a copy, unless one is written while the other is live.
fn remove_copies(mut steps: Vec<Step<Draft>>, registers: &[Virtual]) -> Vec<Step<Draft>> {
    let mut copies = Copies { registers, partners: vec![None; registers.len()], is_parting: false };
    for is_parting in [false, true] {
        copies.is_parting = is_parting;
        visit(&mut steps, registers, &mut copies);
    }
    let register =
        |it: Register| copies.partners[it.index()].filter(|other| other.0 < it.0).unwrap_or(it);
    convert(steps, &register, &mut |draft| {
        let (inputs, output) = (draft.inputs.map(register), register(draft.output));
        (draft.operation != Operation::Copy || inputs[0] != output).then_some(Draft {
            inputs,
            output,
            ..draft
        })
    })
}

/// One visit pairs registers, and the next parts those that cannot be one.
struct Copies<'a> {
    registers: &'a [Virtual],
    partners: Vec<Option<Register>>,
    is_parting: bool,
}

impl Visitor for Copies<'_> {
    fn instruction(&mut self, draft: &mut Draft, live: &FixedBitSet, _: &FixedBitSet) -> bool {
        let (from, to) =
            ((draft.operation == Operation::Copy).then_some(draft.inputs[0]), draft.output);
        let is_single = |it: Register| {
            self.registers[it.index()].size().is_some() && self.partners[it.index()].is_none()
        };
        if !is_needed(draft, self.registers, live) {
            return false;
        }
        match (self.is_parting, from, self.partners[to.index()]) {
            (false, Some(from), _) if is_single(from) && is_single(to) => {
                (self.partners[from.index()], self.partners[to.index()]) = (Some(to), Some(from));
            }
            (true, _, Some(other))
                if draft.is_collective || (live.contains(other.index()) && from != Some(other)) =>
            {
                (self.partners[other.index()], self.partners[to.index()]) = (None, None);
            }
            _ => {}
        }
        true
    }
}

/// Has each draft say which of its inputs it is the last to use.
struct LastUses<'a>(&'a [Virtual]);

impl Visitor for LastUses<'_> {
    fn instruction(&mut self, draft: &mut Draft, live: &FixedBitSet, _: &FixedBitSet) -> bool {
        draft.is_last_use = draft.inputs.map(|it| it == draft.output || !live.contains(it.index()));
        is_needed(draft, self.0, live)
    }
}

/// For each register, the positions at which it needs its storage. They count from the end.
struct Lives<'a> {
    registers: &'a [Virtual],
    position: usize,
    lives: Vec<Option<RangeInclusive<usize>>>,
}

impl Visitor for Lives<'_> {
    fn instruction(
        &mut self,
        draft: &mut Draft,
        live: &FixedBitSet,
        awaited: &FixedBitSet,
    ) -> bool {
        let is_needed = is_needed(draft, self.registers, live);
        if is_needed {
            draft.merges = awaited.contains(draft.output.index());
            // The output may take the place of an input.
            self.control(&mut std::iter::once(draft.output.index()));
            self.control(&mut draft.inputs.iter().map(|it| it.index()));
        }
        is_needed
    }

    fn control(&mut self, registers: &mut dyn Iterator<Item = usize>) {
        self.position += 1;
        for register in registers {
            let life = &mut self.lives[register];
            *life = Some(life.as_ref().map_or(self.position, |it| *it.start())..=self.position);
        }
    }
}

impl Lives<'_> {
    /// The program's register for each of the function's.
    fn allocate(self, code: &mut Code) -> Vec<Register> {
        let (mut chosen, mut changes) = (vec![Register::default(); self.lives.len()], Vec::new());
        for (register, life) in self.lives.into_iter().enumerate() {
            match (self.registers[register], life) {
                (Virtual::Fixed(fixed), _) => chosen[register] = fixed,
                (Virtual::Free(size), Some(life)) => {
                    changes.extend([
                        (*life.start(), false, register, size),
                        (*life.end(), true, register, size),
                    ]);
                }
                (Virtual::Free(_), None) => {}
            }
        }
        changes.sort_unstable();
        let mut unused = FxHashMap::<u8, Vec<Register>>::default();
        for (_, ends, register, size) in changes {
            let unused = unused.entry(size).or_default();
            match ends {
                true => unused.push(chosen[register]),
                false => {
                    chosen[register] =
                        unused.pop().unwrap_or_else(|| code.add_register(size.into()))
                }
            }
        }
        chosen
    }
}
