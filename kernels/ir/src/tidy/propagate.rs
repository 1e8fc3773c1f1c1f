//! Follows constants and copies through the statements, and drops the branches that they decide.
//!
//! It unrolls a loop by going through one round after another, for as long as the loop's first test is decided.

use rustc_hash::FxHashSet;

use super::unroll::{MAX_WORK, Wishes, peeled};
use crate::expr::{Expr, ExprKind, VarId};
use crate::kernel::{Kernel, Space};
use crate::stmt::{Label, Repetition, Stmt};
use crate::trail::Trail;

/// What a variable holds.
#[derive(Clone, Copy, Default, PartialEq)]
enum Content {
    /// What it had at the start.
    #[default]
    Initial,
    Constant(u64),
    /// The unknown value with this number.
    Own(usize),
    /// The same value that another variable was given, and may still have.
    Copy(VarId, Option<usize>),
}

pub(super) fn propagate(kernel: &mut Kernel, wishes: Option<Wishes>) {
    let (body, mut out, mut collective) =
        (std::mem::take(&mut kernel.body), Vec::new(), FxHashSet::default());
    Stmt::for_each(&body, &mut |statement| {
        if let Stmt::Together(..) = statement {
            collective.extend(Stmt::assigned(std::slice::from_ref(statement)));
        }
    });
    let (contents, left) = (Trail::new(), FxHashSet::default());
    let mut pass =
        Pass { kernel, wishes, contents, collective, left, values: 0, work: 0, unrolled: 0 };
    pass.list(body, &mut out);
    kernel.body = out;
}

struct Pass<'a> {
    kernel: &'a mut Kernel,
    wishes: Option<Wishes>,
    contents: Trail<Content>,
    /// The variables that an item also sets on its way elsewhere. A copy cannot be replaced by one of these.
    collective: FxHashSet<VarId>,
    /// The labels that a jump may leave.
    left: FxHashSet<Label>,
    /// The number of unknown values so far.
    values: usize,
    /// The number of statements so far, and how many of those unrolling has made.
    work: usize,
    unrolled: usize,
}

/// Each of these appends to `out`. A `bool` says whether control gets to the end.
impl Pass<'_> {
    fn list(&mut self, statements: Vec<Stmt>, out: &mut Vec<Stmt>) -> bool {
        statements.into_iter().all(|statement| self.statement(statement, out))
    }

    fn statement(&mut self, mut statement: Stmt, out: &mut Vec<Stmt>) -> bool {
        self.work += 1;
        statement.visit_exprs(&mut |part| self.fold(part));
        match statement {
            Stmt::Assign(var, value) => self.assign(var, value, out),
            Stmt::If(condition, then, otherwise) => match condition.as_constant() {
                Some(holds) => return self.list(if holds != 0 { then } else { otherwise }, out),
                None => return self.branch(condition, [then, otherwise], out),
            },
            Stmt::Block(label, body) => {
                let mut steps = Vec::new();
                let ends = self.list(body, &mut steps);
                return self.close(label, steps, ends, out);
            }
            Stmt::Loop(label, repetition, round) => {
                return self.unroll(label, repetition, &round, out).unwrap_or_else(|| {
                    let (assigned, mut steps) = (Stmt::assigned(&round), Vec::new());
                    self.forget(&assigned);
                    self.list(round, &mut steps);
                    self.forget(&assigned);
                    out.push(Stmt::Loop(label, repetition, steps));
                    true
                });
            }
            Stmt::Together(scope, present, body) => {
                let mut steps = Vec::new();
                self.forget(&[present]);
                self.list(body, &mut steps);
                out.push(Stmt::Together(scope, present, steps));
            }
            Stmt::Break(_) | Stmt::Continue(_) | Stmt::Fault(_) => {
                if let Stmt::Break(label) = statement {
                    self.left.insert(label);
                }
                out.push(statement);
                return false;
            }
            _ => {
                self.forget(statement.targets());
                out.push(statement);
            }
        }
        true
    }

    fn fold(&self, part: &mut Expr) {
        match &part.kind {
            ExprKind::Var(var) => match self.contents.get(var.0) {
                Content::Constant(bits) => *part = Expr::constant(part.ty, bits),
                copy @ Content::Copy(original, _) if self.copy_of(original) == Some(copy) => {
                    *part = self.kernel.read(original);
                }
                _ => {}
            },
            ExprKind::Load(cell) => {
                if let Space::Constant(table) = &self.kernel.arrays[cell.array.0].space
                    && let Some(bits) =
                        cell.index.as_constant().and_then(|at| table.get(at as usize))
                {
                    *part = Expr::constant(part.ty, *bits);
                }
            }
            _ => part.refold(),
        }
    }

    /// What a copy of a variable holds, if that can be named.
    fn copy_of(&self, original: VarId) -> Option<Content> {
        match self.contents.get(original.0) {
            _ if self.collective.contains(&original) => None,
            Content::Initial => Some(Content::Copy(original, None)),
            Content::Own(value) => Some(Content::Copy(original, Some(value))),
            Content::Constant(_) | Content::Copy(..) => None,
        }
    }

    fn forget(&mut self, vars: &[VarId]) {
        for var in vars {
            self.values += 1;
            self.contents.set(var.0, Content::Own(self.values));
        }
    }

    fn assign(&mut self, var: VarId, value: Expr, out: &mut Vec<Stmt>) {
        let content = match value.kind {
            ExprKind::Var(original) if original == var => return,
            ExprKind::Var(original) => {
                // A copy whose original has changed is an original itself.
                if matches!(self.contents.get(original.0), Content::Copy(..)) {
                    self.forget(&[original]);
                }
                self.copy_of(original)
            }
            ExprKind::Constant(bits) => Some(Content::Constant(bits)),
            _ => None,
        };
        match content {
            Some(content) => self.contents.set(var.0, content),
            None => self.forget(&[var]),
        }
        out.push(Stmt::Assign(var, value));
    }

    fn branch(&mut self, condition: Expr, arms: [Vec<Stmt>; 2], out: &mut Vec<Stmt>) -> bool {
        let mark = self.contents.mark();
        let [(then, first_ends, first), (otherwise, second_ends, second)] = arms.map(|arm| {
            let mut steps = Vec::new();
            let ends = self.list(arm, &mut steps);
            (steps, ends, self.contents.take_changes(mark))
        });
        for (var, [a, b]) in self.contents.compare(&[first, second]) {
            match (first_ends, second_ends) {
                (true, true) if a != b => self.forget(&[VarId(var)]),
                (true, _) => self.contents.set(var, a),
                (false, _) => self.contents.set(var, b),
            }
        }
        out.push(Stmt::If(condition, then, otherwise));
        first_ends || second_ends
    }

    /// Ends a block, which stays one only if something jumps out of it.
    fn close(
        &mut self,
        label: Label,
        mut steps: Vec<Stmt>,
        ends: bool,
        out: &mut Vec<Stmt>,
    ) -> bool {
        let ends =
            steps.pop_if(|last| matches!(last, Stmt::Break(it) if *it == label)).is_some() || ends;
        let first_jump =
            self.left.remove(&label).then(|| steps.iter().position(|it| it.leaves(label)));
        let Some(first_jump) = first_jump.flatten() else {
            out.append(&mut steps);
            return ends;
        };
        let rest = steps.split_off(first_jump);
        self.forget(&Stmt::assigned(&rest));
        out.append(&mut steps);
        out.push(Stmt::Block(label, rest));
        true
    }

    /// Changes nothing and gives `None` if the loop has to stay one.
    fn unroll(
        &mut self,
        label: Label,
        repetition: Repetition,
        round: &[Stmt],
        out: &mut Vec<Stmt>,
    ) -> Option<bool> {
        let is_known = |var: VarId| matches!(self.contents.get(var.0), Content::Constant(_));
        let allowance = self.wishes.as_ref()?.allowance(repetition.unroll, round, is_known)?;
        let (exit, whole) = (round.first()?.as_exit(label)?, self.kernel.new_label());
        let (mark, start, mut steps) = (self.contents.mark(), self.work, Vec::new());
        loop {
            let mut is_done = exit.clone();
            is_done.visit(&mut |part| self.fold(part));
            if is_done.as_constant().is_none()
                || self.work - start > allowance
                || self.unrolled > MAX_WORK
            {
                self.contents.rewind(mark);
                return None;
            }
            if is_done.as_constant() != Some(0) {
                return Some(self.close(whole, steps, true, out));
            }
            self.unrolled += Stmt::count(round);
            let copy = peeled(self.kernel, label, round, whole);
            if !self.statement(copy, &mut steps) {
                return Some(self.close(whole, steps, false, out));
            }
        }
    }
}
