//! Statements, and the jumps between them.
//!
//! SPIR-V lets a jump leave only the innermost loop. A block is a loop of one round, and a longer jump notes where it is
//! going and leaves one loop after another.

use anabranch_ir::ScalarType::U32;
use anabranch_ir::{Label, Stmt, Unroll};
use spirv::{LoopControl, Op};

use super::body::{Body, Origin};
use super::module::Id;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Jump {
    Past(Label),
    Round(Label),
}

impl Jump {
    fn label(self) -> Label {
        let (Self::Past(label) | Self::Round(label)) = self;
        label
    }

    /// What is noted for it. Zero stands for no jump.
    fn code(self) -> u32 {
        1 + 2 * self.label().0 + u32::from(matches!(self, Self::Round(_)))
    }
}

/// A loop whose code is being translated.
pub(super) struct Construct {
    label: Label,
    /// The block after it, and the one that starts the next round.
    merge: Id,
    next_round: Id,
    is_left: bool,
    /// The jumps that go further out.
    passing: Vec<Jump>,
}

impl Body<'_, '_> {
    /// The label past which a kernel reports its fault and ends.
    pub(super) fn end_label(&self) -> Label {
        Label(self.kernel.labels)
    }

    /// The label of a loop that has no other inside it, and that the kernel does not have.
    pub(super) fn spare_label(&self) -> Label {
        Label(self.kernel.labels + 1)
    }

    /// On lavapipe, a `continue` leaves a [block](Self::block) that has the whole round.
    fn block_of_round(&self, label: Label) -> Option<Label> {
        self.module.target.features.is_lavapipe.then_some(Label(self.spare_label().0 + 1 + label.0))
    }

    pub(super) fn statements(&mut self, statements: &[Stmt]) {
        for statement in statements {
            if self.block.is_some() {
                self.statement(statement);
            }
        }
    }

    fn statement(&mut self, statement: &Stmt) {
        // A routine names a product in order to round it.
        if self.origin == Origin::Routine {
            self.products.forget_all();
        }
        match statement {
            Stmt::Let(var, value) => {
                let value = self.value(value);
                self.products.note_assigned(value);
                self.declare(*var, value);
            }
            Stmt::Assign(var, value) => {
                let value = self.value(value);
                self.products.note_assigned(value);
                self.assign(*var, value);
            }
            Stmt::Store(cell, value) => self.store_vector(cell, std::slice::from_ref(value), None),
            Stmt::LoadVector(vars, cell, alignment) => self.load_vector(vars, cell, *alignment),
            Stmt::StoreVector(cell, values, alignment) => {
                self.store_vector(cell, values, Some(*alignment));
            }
            Stmt::Atomic(var, op, cell, operands) => {
                let found = self.atomic(*op, cell, operands);
                self.assign(*var, found);
            }
            Stmt::Call(results, function, arguments) => self.call(results, function, arguments),
            Stmt::Fence => self.fence(),
            Stmt::Barrier(_) => self.barrier(spirv::Scope::Workgroup),
            Stmt::SubgroupBarrier => self.barrier(spirv::Scope::Subgroup),
            Stmt::If(condition, then, otherwise) => {
                let condition = self.value(condition);
                self.branch(condition, &mut |body, holds| {
                    body.statements(if holds { then } else { otherwise });
                });
            }
            Stmt::Loop(label, repetition, round) => {
                let continues = |it: &Stmt| matches!(it, Stmt::Continue(to) if to == label);
                let block = self
                    .block_of_round(*label)
                    .filter(|_| round.iter().any(|it| it.any(&continues)));
                self.variables.forget_assigned(round);
                Stmt::for_each(round, &mut |it| {
                    it.for_each_cell(&mut |cell| self.note_access(cell))
                });
                self.repeat(*label, repetition.unroll, &mut |body| match block {
                    Some(block) => body.block(block, &mut |body| body.statements(round)),
                    None => body.statements(round),
                });
            }
            Stmt::Block(label, inner) => self.block(*label, &mut |body| body.statements(inner)),
            Stmt::Break(label) => self.go(Jump::Past(*label)),
            Stmt::Continue(label) => {
                self.go(self.block_of_round(*label).map_or(Jump::Round(*label), Jump::Past))
            }
            Stmt::Vote(label, stays) => {
                let nobody_stays = self.holds_for_nobody(stays);
                self.when(nobody_stays, |body| body.go(Jump::Past(*label)));
            }
            Stmt::Fault(fault) => {
                self.note_fault(fault);
                if !self.kernel.is_converged {
                    self.go(Jump::Past(self.end_label()));
                }
            }
            Stmt::MultiplyTiles(sums, ty, operands) => self.multiply_tiles(sums, *ty, operands),
            Stmt::CopyVector(..) | Stmt::AwaitCopies(_) | Stmt::LoadTile(..) => {
                self.module.refuse("an instruction that only NVIDIA's PTX has");
            }
            Stmt::Clear(..) | Stmt::Together(..) => {
                self.module.refuse("a statement that an earlier pass removes");
            }
        }
    }

    pub(super) fn block(&mut self, label: Label, inner: &mut dyn FnMut(&mut Self)) {
        self.repeat(label, Unroll::Freely, &mut |body| {
            inner(body);
            // Where it sees that a loop has one round, lavapipe nests all that follows each exit.
            if body.module.target.features.is_lavapipe && body.block.is_some() {
                let zero = body.opaque_zero();
                let always = body.compare(Op::IEqual, U32, zero, 0);
                return body.when(always, |body| body.go(Jump::Past(label)));
            }
            body.go(Jump::Past(label));
        });
    }

    pub(super) fn repeat(
        &mut self,
        label: Label,
        unroll: Unroll,
        round: &mut dyn FnMut(&mut Self),
    ) {
        let [header, first, next_round, merge] = [(); 4].map(|()| self.module.id());
        let (control, times) = match unroll {
            Unroll::Freely => (LoopControl::NONE, None),
            Unroll::Fully => (LoopControl::UNROLL, None),
            Unroll::By(0 | 1) => (LoopControl::DONT_UNROLL, None),
            Unroll::By(times) => (LoopControl::PARTIAL_COUNT, Some(times)),
        };
        self.check_depth(self.constructs.len());
        self.jump(header);
        self.begin(header);
        self.code.push(Op::LoopMerge, &[&[merge, next_round, control.bits()], times.as_slice()]);
        self.jump(first);
        self.begin(first);
        self.constructs.push(Construct {
            label,
            merge,
            next_round,
            is_left: false,
            passing: Vec::new(),
        });
        self.enclosed(round);
        self.jump(next_round);
        self.begin(next_round);
        self.jump(header);
        if let Some(Construct { is_left, passing, .. }) = self.constructs.pop() {
            self.meet(merge, is_left);
            self.go_on(&passing);
        }
    }

    pub(super) fn go(&mut self, jump: Jump) {
        let is_far = self.constructs.last().is_some_and(|it| it.label != jump.label());
        if is_far && self.block.is_some() {
            self.note(jump.code());
        }
        self.leave_innermost(&[jump]);
    }

    /// Takes the first step of a jump that is one of `jumps`.
    fn leave_innermost(&mut self, jumps: &[Jump]) {
        let (Some(innermost), Some(_)) = (self.constructs.last_mut(), self.block) else { return };
        let to = if jumps == [Jump::Round(innermost.label)] {
            innermost.next_round
        } else {
            innermost.merge
        };
        innermost.is_left |= to == innermost.merge;
        for jump in jumps {
            if jump.label() != innermost.label && !innermost.passing.contains(jump) {
                innermost.passing.push(*jump);
            }
        }
        self.jump(to);
    }

    /// Takes the next step of whichever jump has left the loop that has just ended.
    fn go_on(&mut self, jumps: &[Jump]) {
        let (Some(going), Some(around)) = (self.going, self.constructs.last()) else { return };
        let (near, far): (Vec<_>, Vec<_>) = jumps.iter().partition(|it| it.label() == around.label);
        for jump in near {
            let noted = self.op(Op::Load, U32, &[going]);
            let arrives = self.compare(Op::IEqual, U32, noted, Jump::code(jump).into());
            self.when(arrives, |body| {
                body.note(0);
                body.leave_innermost(&[jump]);
            });
        }
        if !far.is_empty() {
            let noted = self.op(Op::Load, U32, &[going]);
            let is_under_way = self.compare(Op::INotEqual, U32, noted, 0);
            self.when(is_under_way, |body| body.leave_innermost(&far));
        }
    }

    fn note(&mut self, code: u32) {
        let going = self.going.unwrap_or_else(|| self.scalar_variable(U32));
        let code = self.module.word(code);
        self.going = Some(going);
        self.store(going, code);
    }
}
