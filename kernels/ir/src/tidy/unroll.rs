//! Decides which loops are worth unrolling, and prepares their rounds.

use rustc_hash::FxHashSet;

use crate::expr::{ArrayId, Cell, VarId};
use crate::flow::{Flow, Holder, inputs};
use crate::kernel::{Kernel, Space};
use crate::ops::BinaryOp::{Div, Mul, Shl, Shr};
use crate::stmt::{Label, Scope, Stmt, Unroll};

/// The most scalars in an array that is worth keeping in registers.
const MAX_REGISTERS: usize = 128;

/// The most statements that unrolling one loop may go through, if it has `#[unroll]` and if it has not.
const MAX_WORK_IF_ASKED: usize = 1 << 15;
const MAX_WORK_OTHERWISE: usize = 1 << 11;

/// The same for [`Wishes::ShortLoops`].
const MAX_WORK_IF_SHORT: usize = 1 << 8;

/// The same for a whole kernel, with the attempts that fail.
pub(super) const MAX_WORK: usize = 1 << 17;

/// Which loops are unrolled.
pub(super) enum Wishes {
    /// With the variables that index local arrays which unrolling may leave with only constant indices.
    Indices(FxHashSet<Holder>),
    ShortLoops,
}

impl Wishes {
    pub(super) fn of(kernel: &Kernel) -> Self {
        let flow = Flow::of(&kernel.body);
        let is_memory = |id: &ArrayId| {
            !matches!(kernel.arrays[id.0].space, Space::Local(_) | Space::Constant(_))
        };
        let memory = (0..kernel.arrays.len()).map(ArrayId).filter(is_memory).map(Holder::Array);
        let unknown = memory.chain(kernel.inputs().map(Holder::Var)).chain([Holder::World]);
        let unknown = flow.dependents(unknown.collect());

        let mut indices = vec![Vec::new(); kernel.arrays.len()];
        let mut note = |cell: &Cell| inputs(&cell.index, &mut |it| indices[cell.array.0].push(it));
        Stmt::for_each(&kernel.body, &mut |statement| statement.for_each_cell(&mut note));
        let promising = kernel.arrays.iter().zip(indices).filter(|(array, indices)| {
            matches!(array.space, Space::Local(..=MAX_REGISTERS))
                && !indices.iter().any(|it| unknown.contains(it))
        });
        Self::Indices(flow.sources(promising.flat_map(|(_, indices)| indices).collect()))
    }

    /// How many statements unrolling a loop is worth, if any. `is_known` tells the constants at its start.
    pub(super) fn allowance(
        &self,
        hint: Unroll,
        round: &[Stmt],
        is_known: impl Fn(VarId) -> bool,
    ) -> Option<usize> {
        let Self::Indices(indices) = self else { return Some(MAX_WORK_IF_SHORT) };
        let steps_an_index = |statement: &Stmt| {
            matches!(statement, Stmt::Assign(var, value)
                if indices.contains(&Holder::Var(*var)) && value.as_constant().is_none() && is_known(*var))
        };
        // The few rounds of a tree or a sorting network, whose indices are then known well enough to need no check.
        let scales_a_stride = |statement: &Stmt| {
            matches!(statement, Stmt::Assign(var, value) if is_known(*var) && matches!(value.as_binary(),
                Some((Mul | Div | Shl | Shr, stride, _)) if stride.as_var() == Some(*var)))
        };
        let is_tree = round.iter().any(scales_a_stride)
            && round.iter().any(|it| it.scope() == Some(Scope::Group));
        match hint {
            Unroll::Fully => Some(MAX_WORK_IF_ASKED),
            Unroll::Freely => {
                (is_tree || round.iter().any(steps_an_index)).then_some(MAX_WORK_OTHERWISE)
            }
            Unroll::By(_) => None,
        }
    }
}

/// A copy of a round of the loop `label`, as a block. Its jumps out of the loop leave `whole` instead.
pub(super) fn peeled(kernel: &mut Kernel, label: Label, round: &[Stmt], whole: Label) -> Stmt {
    let (mut copy, block) = (round.to_vec(), kernel.new_label());
    kernel.relabel(&mut copy);
    Stmt::retain_all(&mut copy, &mut |statement| {
        match *statement {
            Stmt::Break(target) if target == label => *statement = Stmt::Break(whole),
            Stmt::Continue(target) if target == label => *statement = Stmt::Break(block),
            _ => {}
        }
        true
    });
    Stmt::Block(block, copy)
}
