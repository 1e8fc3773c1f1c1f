//! A function's scalar variables, and the values that they are known to hold.

use anabranch_ir::{Kernel, ScalarType, Stmt, VarId};
use spirv::{Op, StorageClass};

use super::body::Body;
use super::module::{Code, Id};

pub(super) struct Variables {
    /// SPIR-V wants them before all other instructions.
    pub(super) declarations: Code,
    /// For each variable, whether it is assigned after its declaration. Only such a variable needs memory.
    is_reassigned: Vec<bool>,
    pointers: Vec<Option<Id>>,
    values: Vec<Option<Id>>,
    /// The variables whose values have become known, in that order.
    learnt: Vec<VarId>,
}

impl Variables {
    pub(super) fn of(kernel: &Kernel) -> Self {
        let none = vec![None; kernel.vars.len()];
        Self {
            declarations: Code::default(),
            is_reassigned: kernel.reassigned(),
            pointers: none.clone(),
            values: none,
            learnt: Vec::new(),
        }
    }

    /// Before a loop, for what an earlier round may have set.
    pub(super) fn forget_assigned(&mut self, round: &[Stmt]) {
        Stmt::assigned(round).into_iter().for_each(|var| self.values[var.0] = None);
    }

    fn learn(&mut self, var: VarId, value: Id) -> Id {
        self.learnt.push(var);
        *self.values[var.0].insert(value)
    }
}

impl Body<'_, '_> {
    pub(super) fn variable(&mut self, ty: Id, initial: Option<Id>) -> Id {
        let class = StorageClass::Function;
        let (pointer, id) = (self.module.pointer_type(class, ty), self.module.id());
        self.variables
            .declarations
            .push(Op::Variable, &[&[pointer, id, class as u32], initial.as_slice()]);
        id
    }

    /// A variable that starts as zero.
    pub(super) fn scalar_variable(&mut self, ty: ScalarType) -> Id {
        let (zero, ty) = (self.module.constant(ty, 0), self.module.value_type(ty));
        self.variable(ty, Some(zero))
    }

    fn pointer_to(&mut self, var: VarId) -> Id {
        let known = self.variables.pointers[var.0];
        let pointer = known.unwrap_or_else(|| self.scalar_variable(self.kernel.vars[var.0].ty));
        *self.variables.pointers[var.0].insert(pointer)
    }

    /// Gives a variable its first value, at a place that all its uses come after.
    pub(super) fn declare(&mut self, var: VarId, value: Id) {
        match self.variables.is_reassigned[var.0] {
            true => self.assign(var, value),
            false => _ = self.variables.learn(var, value),
        }
    }

    pub(super) fn assign(&mut self, var: VarId, value: Id) {
        let pointer = self.pointer_to(var);
        self.store(pointer, value);
        self.variables.learn(var, value);
    }

    pub(super) fn read(&mut self, var: VarId) -> Id {
        self.variables.values[var.0].unwrap_or_else(|| {
            let pointer = self.pointer_to(var);
            let value = self.op(Op::Load, self.kernel.vars[var.0].ty, &[pointer]);
            self.variables.learn(var, value)
        })
    }

    /// Translates code that control may skip or leave early, so that what it learns does not hold afterwards.
    pub(super) fn enclosed(&mut self, code: impl FnOnce(&mut Self)) {
        let start = self.variables.learnt.len();
        code(self);
        let Variables { values, learnt, .. } = &mut self.variables;
        learnt.drain(start..).for_each(|var| values[var.0] = None);
    }
}
