//! The bytecode's control flow, which is the IR's.

use anabranch_ir::{Label, SiteId};

use super::registers::Register;

/// `I` is a kind of instruction. The others are as the IR's statements of these names.
#[repr(u8)]
pub(super) enum Step<I> {
    Do(Vec<I>),
    If(Register, Vec<Self>, Vec<Self>),
    Loop(Label, Vec<Self>),
    Block(Label, Vec<Self>),
    Break(Label),
    Continue(Label),
    /// With the item's position along each axis, and the values.
    Fault(SiteId, Vec<Register>),
    /// With the register that says which lanes were active.
    Together(Register, Vec<Self>),
    /// Runs one of the program's functions.
    Call(usize),
}

/// The same steps with other instructions and registers.
pub(super) fn convert<I, J>(
    steps: Vec<Step<I>>,
    register: &dyn Fn(Register) -> Register,
    instruction: &mut dyn FnMut(I) -> Option<J>,
) -> Vec<Step<J>> {
    let mut converted = Vec::with_capacity(steps.len());
    for step in steps {
        let mut list = |steps: Vec<Step<I>>| convert(steps, register, instruction);
        converted.push(match step {
            Step::Do(all) => match Vec::from_iter(all.into_iter().filter_map(&mut *instruction)) {
                none if none.is_empty() => continue,
                some => Step::Do(some),
            },
            Step::If(condition, then, otherwise) => {
                Step::If(register(condition), list(then), list(otherwise))
            }
            Step::Loop(label, round) => Step::Loop(label, list(round)),
            Step::Block(label, steps) => Step::Block(label, list(steps)),
            Step::Break(label) => Step::Break(label),
            Step::Continue(label) => Step::Continue(label),
            Step::Fault(site, registers) => {
                Step::Fault(site, registers.into_iter().map(register).collect())
            }
            Step::Together(present, steps) => Step::Together(register(present), list(steps)),
            Step::Call(function) => Step::Call(function),
        });
    }
    converted
}
