//! What an instruction works on: the state of the group that a thread is running.

use super::isa::{Compiled, Isa};
use super::mask::{BLOCK, Mask, map, spread};
use super::patterns::{PatternId, Patterns};
use super::registers::{Lane, Register, Registers, Source, Value};
use crate::memory::{HostWord, Memory};

/// The first registers are spare: for inputs that have to be written out as blocks, for the result of a routine that
/// must not overwrite its inputs as it goes, and for an output that is then merged.
const SPARE_INPUTS: [Register; 3] = [Register(0), Register(1), Register(2)];
pub(super) const SPARE_RESULT: Register = Register(3);
pub(super) const SPARE_OUTPUT: Register = Register(4);
pub(super) const SPARE_REGISTERS: usize = 5;

#[derive(Clone, Copy)]
pub(super) struct Operands {
    pub(super) inputs: [Register; 3],
    pub(super) output: Register,
    /// The instruction's number in its program.
    pub(super) instruction: u32,
}

/// The code of an instruction, for its types. It may change the output in lanes that are not active.
pub(super) type Routine = Compiled<Group, Operands>;

pub(super) struct Group {
    pub(super) isa: Isa,
    pub(super) registers: Registers,
    pub(super) patterns: Patterns,
    pub(super) memory: Memory,
    /// The lanes that have an item, and those that have reached the current step.
    pub(super) present: Mask,
    pub(super) active: Mask,
}

impl Group {
    #[inline(always)]
    pub(super) fn input(&self, operands: &Operands, position: usize) -> Value {
        self.registers.get(operands.inputs[position])
    }

    /// The active blocks of an input.
    #[inline(always)]
    pub(super) fn source<T: Lane>(&self, operands: &Operands, position: usize) -> Source<'_, T> {
        let value = self.input(operands, position);
        if value.is_varying() {
            return Source::new(self.registers.storage(operands.inputs[position]), false);
        }
        let storage = self.registers.storage(SPARE_INPUTS[position]);
        match value.form.pattern() {
            Some(id) => {
                self.write_out(value.bits, id, size_of::<T>(), SPARE_INPUTS[position], &self.active)
            }
            None => storage[..2].iter().for_each(|block| block.set([T::decode(value.bits); BLOCK])),
        }
        Source::new(storage, value.is_uniform())
    }

    /// What one lane has in a register.
    pub(super) fn lane<W: HostWord>(&self, register: Register, lane: usize) -> W {
        let value = self.registers.get(register);
        match value.form.pattern() {
            Some(id) => W::decode(
                value.plus(self.patterns.get(id).offsets.as_flattened()[lane].into()).bits,
            ),
            None if value.is_uniform() => W::decode(value.bits),
            None => Source::new(self.registers.storage(register), false).lane(lane),
        }
    }

    /// Copies the active blocks of the spare result.
    #[inline(always)]
    pub(super) fn deliver<W: HostWord>(&mut self, to: Register) {
        let [from, storage] = [SPARE_RESULT, to].map(|it| self.registers.storage::<W>(it));
        self.active.blocks().for_each(|block| storage[block].set(from[block].get()));
        self.registers.set(to, Value::VARYING);
    }

    /// Moves the spare output to the active lanes of `to`, whose other lanes stay as they are.
    pub(super) fn merge<W: HostWord>(&mut self, to: Register) {
        let (old, new) = (self.registers.get(to), self.registers.get(SPARE_OUTPUT));
        if old == new && !old.is_varying() {
            return;
        }
        self.isa.run(
            #[inline(always)]
            || {
                let storage = self.registers.storage::<W>(to);
                if let Some(id) = old.form.pattern() {
                    self.write_out(old.bits, id, size_of::<W>(), to, &self.present);
                } else if old.is_uniform() {
                    for block in self.present.blocks() {
                        storage[block].set([W::decode(old.bits); BLOCK]);
                    }
                }
                let operands = Operands { inputs: [SPARE_OUTPUT; 3], output: to, instruction: 0 };
                let new = self.source::<W>(&operands, 0);
                for block in self.active.blocks() {
                    let (mut merged, new) = (storage[block].get(), new.block(block));
                    let active = spread::<W>(self.active.bits(block));
                    for lane in 0..BLOCK {
                        merged[lane] = merged[lane] & !active[lane] | new[lane] & active[lane];
                    }
                    storage[block].set(merged);
                }
            },
        );
        self.registers.set(to, Value::VARYING);
    }

    /// Writes `bits` plus each offset of a pattern, as scalars of `size` bytes, to the blocks of some lanes.
    #[inline(never)]
    fn write_out(&self, bits: u64, pattern: PatternId, size: usize, to: Register, lanes: &Mask) {
        let offsets = &self.patterns.get(pattern).offsets;
        self.isa.run(
            #[inline(always)]
            || {
                let (narrow, wide) =
                    (self.registers.storage::<u32>(to), self.registers.storage::<u64>(to));
                for block in lanes.blocks() {
                    match size {
                        4 => narrow[block]
                            .set(map(offsets[block], |it| (bits as u32).wrapping_add(it))),
                        _ => {
                            wide[block].set(map(offsets[block], |it| bits.wrapping_add(it.into())))
                        }
                    }
                }
            },
        );
    }
}
