//! Goes through a kernel's statements, and puts a claim on each that a launch could make cheaper.

use rustc_hash::FxHashMap;

use super::interval::Interval;
use super::knowledge::Knowledge;
use super::tape::{Node, Op, Tape};
use super::values::Value;
use super::{Claim, Effect};
use crate::MAX_GROUP_SIZE;
use crate::census::Census;
use crate::expr::{Cell, Expr, ExprKind, Geometry, VarId};
use crate::kernel::{Kernel, Space};
use crate::ops::BinaryOp::{Add, BitAnd, Gt, Le, Mul, Sub};
use crate::ops::UnaryOp;
use crate::optimise::counters::{Counter, Counters};
use crate::scalar::ScalarType::{self, Bool, U64};
use crate::stmt::{Alignment, Label, Repetition, Scope, Stmt};
use crate::trail::Trail;

/// The most operations that the host runs before a launch.
const MAX_TAPE: usize = 1024;

/// The most rounds of a short loop.
const MAX_SHORT_ROUNDS: i128 = 1 << 16;

/// Rewrites the kernel for what holds in every launch, and gives the claims that depend on the launch.
pub(in crate::optimise) fn claims(kernel: &mut Kernel) -> (Tape, Vec<Claim>) {
    let (census, mut body) = (Census::of(kernel), std::mem::take(&mut kernel.body));
    let (geometry, flags, claims) = Default::default();
    let mut walk = Walk {
        kernel,
        census,
        known: Knowledge::new(),
        vars: Trail::new(),
        geometry,
        flags,
        claims,
    };
    for (position, var) in walk.kernel.inputs().enumerate() {
        let ty = walk.kernel.vars[var.0].ty;
        let interval = walk.known.tape.add(ty, Op::Value(position), &[]);
        walk.vars.set(var.0, Some(walk.known.values.opaque(ty, Some(interval))));
    }
    walk.list(&mut body);
    let (doubts, effects): (Vec<Node>, Vec<Effect>) = walk.claims.into_iter().unzip();
    let (tape, doubts) = walk.known.tape.finish(&doubts, MAX_TAPE);
    kernel.body = body;
    (tape, doubts.into_iter().zip(effects).map(|(doubt, effect)| Claim { doubt, effect }).collect())
}

struct Walk<'a> {
    kernel: &'a mut Kernel,
    census: Census,
    known: Knowledge,
    /// The value of each variable. One that has none gets a new one when it is read.
    vars: Trail<Option<Value>>,
    geometry: FxHashMap<Geometry, Value>,
    /// The variable that says whether an interval is empty.
    flags: FxHashMap<Node, VarId>,
    claims: Vec<(Node, Effect)>,
}

impl Walk<'_> {
    /// A condition that holds if `doubt` is empty.
    fn claim(&mut self, doubt: Node) -> Expr {
        if !self.known.tape.varies(doubt) {
            return Expr::truth(self.known.tape.is_always_empty(doubt));
        }
        let flag = *self.flags.entry(doubt).or_insert_with(|| {
            let flag = self.kernel.new_var("claim", Bool, false);
            self.claims.push((doubt, Effect::Sets(flag)));
            flag
        });
        self.kernel.read(flag)
    }

    fn within(&mut self, ty: ScalarType, interval: Interval) -> Value {
        let interval = self.known.tape.known(ty, interval);
        self.known.values.opaque(ty, Some(interval))
    }

    fn read(&mut self, var: VarId) -> Value {
        self.vars.get(var.0).unwrap_or_else(|| {
            let value = self.known.values.opaque(self.kernel.vars[var.0].ty, None);
            self.vars.set(var.0, Some(value));
            value
        })
    }

    fn forget(&mut self, vars: &[VarId]) {
        vars.iter().for_each(|var| self.vars.set(var.0, None));
    }

    fn value(&mut self, expr: &Expr) -> Value {
        let ty = expr.ty;
        match (&expr.kind, expr.parts()) {
            (_, parts)
                if !ty.is_whole()
                    || parts.iter().any(|part| !part.ty.is_whole())
                        && !matches!(expr.kind, ExprKind::Select(_)) =>
            {
                self.known.values.opaque(ty, None)
            }
            (ExprKind::Constant(bits), _) => self.known.values.constant(ty, *bits),
            (ExprKind::Var(var), _) => self.read(*var),
            (ExprKind::Geometry(what), _) => self.position(*what),
            (ExprKind::Load(cell), _)
                if let Space::Constant(table) = &self.kernel.arrays[cell.array.0].space =>
            {
                let entries = table.iter().map(|bits| Interval::exactly(ty.integer(*bits)));
                let interval = entries.reduce(Interval::join).unwrap_or(Interval::ANY);
                self.within(ty, interval)
            }
            (ExprKind::Cast(_), [a]) => {
                let a = self.value(a);
                self.known.values.cast(a, ty)
            }
            (ExprKind::Unary(UnaryOp::Not, _), [a]) if ty == Bool => {
                let a = self.value(a);
                self.known.values.not(a)
            }
            (ExprKind::Unary(op @ (UnaryOp::Not | UnaryOp::Neg), _), [a]) => {
                let from =
                    self.known.values.constant(ty, if *op == UnaryOp::Not { u64::MAX } else { 0 });
                let a = self.value(a);
                self.known.values.binary(Sub, from, a)
            }
            (ExprKind::Unary(UnaryOp::CountOnes | UnaryOp::LeadingZeros, _), _) => {
                self.within(ty, Interval::between(0, ty.width().into()))
            }
            (ExprKind::Binary(op, _), [a, b]) => {
                let [a, b] = [a, b].map(|it| self.value(it));
                self.known.values.binary(*op, a, b)
            }
            (ExprKind::Select(_), [condition, a, b]) => {
                let [condition, a, b] = [condition, a, b].map(|it| self.value(it));
                self.known.values.select(condition, a, b)
            }
            _ => self.known.values.opaque(ty, None),
        }
    }

    fn position(&mut self, what: Geometry) -> Value {
        *self.geometry.entry(what).or_insert_with(|| {
            let (tape, most) = (&mut self.known.tape, MAX_GROUP_SIZE as i128);
            let interval = match (what, self.kernel.group_size) {
                (Geometry::LocalId(axis), Some(size)) => {
                    tape.known(U64, Interval::between(0, i128::from(size[axis as usize]) - 1))
                }
                (Geometry::LocalId(_) | Geometry::Rank, _) => {
                    tape.known(U64, Interval::between(0, most - 1))
                }
                (Geometry::GroupSize(_) | Geometry::GroupItems, _) => {
                    tape.known(U64, Interval::between(1, most))
                }
                _ => tape.add(U64, Op::Geometry(what), &[]),
            };
            self.known.values.opaque(U64, Some(interval))
        })
    }

    fn interval(&mut self, expr: &Expr) -> Node {
        let value = self.value(expr);
        self.known.interval(value)
    }

    /// Says whether control gets to the end.
    fn list(&mut self, statements: &mut [Stmt]) -> bool {
        statements.iter_mut().all(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &mut Stmt) -> bool {
        let is_check = statement.as_check().is_some();
        match statement {
            Stmt::Assign(var, value) if value.ty.is_whole() => {
                let value = self.value(value);
                self.vars.set(var.0, Some(value));
            }
            Stmt::If(condition, then, otherwise) => {
                let value = self.value(condition);
                if is_check {
                    let doubt = self.known.chance(value);
                    *condition = self.claim(doubt).not().binary(BitAnd, condition.clone());
                }
                return self.branch(value, [then, otherwise]);
            }
            Stmt::Block(_, body) => self.enclosed(body, Vec::new()),
            Stmt::Loop(label, repetition, round) => self.repeat(*label, repetition, round),
            Stmt::Break(_) | Stmt::Continue(_) | Stmt::Fault(_) => return false,
            Stmt::LoadVector(vars, cell, _) => {
                let is_aligned = self.is_aligned(cell, vars.len());
                self.forget(vars);
                let aligned = Stmt::LoadVector(vars.clone(), cell.clone(), Alignment::Aligned);
                *statement = Stmt::If(is_aligned, vec![aligned], vec![statement.clone()]);
            }
            Stmt::StoreVector(cell, values, _) => {
                let is_aligned = self.is_aligned(cell, values.len());
                let aligned = Stmt::StoreVector(cell.clone(), values.clone(), Alignment::Aligned);
                *statement = Stmt::If(is_aligned, vec![aligned], vec![statement.clone()]);
            }
            _ => self.forget(&Stmt::assigned(std::slice::from_ref(statement))),
        }
        true
    }

    fn branch(&mut self, condition: Value, [then, otherwise]: [&mut Vec<Stmt>; 2]) -> bool {
        let (vars, facts) = (self.vars.mark(), self.known.mark());
        self.known.assume(condition, true);
        let (first_ends, first) = (self.list(then), self.vars.take_changes(vars));
        self.known.rewind(facts);
        self.known.assume(condition, false);
        let second_ends = self.list(otherwise);
        if !first_ends {
            return second_ends;
        }
        let second = self.vars.take_changes(vars);
        self.known.rewind(facts);
        if !second_ends {
            self.known.assume(condition, true);
        }
        for (var, ends) in self.vars.compare(&[first, second]) {
            let value = match ends {
                [first, _] if !second_ends => first,
                [Some(a), Some(b)] => Some(self.known.values.select(condition, a, b)),
                _ => None,
            };
            self.vars.set(var, value);
        }
        true
    }

    /// Goes through a block or a round, which some variables start with `values` and which may be left anywhere.
    fn enclosed(&mut self, body: &mut [Stmt], values: Vec<(VarId, Option<Value>)>) {
        let (facts, assigned) = (self.known.mark(), Stmt::assigned(body));
        values.into_iter().for_each(|(var, value)| self.vars.set(var.0, value));
        self.list(body);
        self.known.rewind(facts);
        self.forget(&assigned);
    }

    fn repeat(&mut self, label: Label, repetition: &mut Repetition, round: &mut [Stmt]) {
        let Counters { stepped, halved } = Counters::of(label, round);
        let mut values = Vec::from_iter(Stmt::assigned(round).into_iter().map(|var| (var, None)));
        for (var, ends) in halved {
            let (start, ty) = (self.interval(&self.kernel.read(var)), self.kernel.vars[var.0].ty);
            let any = self.known.tape.known(ty, Interval::ANY);
            let smaller = self.known.tape.add(ty, Op::SuchThat(Le), &[any, start]);
            values.push((var, Some(self.known.values.opaque(ty, Some(smaller)))));
            repetition.is_short |= ends;
        }
        let mut rounds = None;
        for counter @ &Counter { var, ref step, ascends, .. } in &stepped {
            let Some(limit) = &counter.limit else { continue };
            let operands = [&self.kernel.read(var), step, &limit.value].map(|it| self.interval(it));
            let op =
                Op::Counter { ascends, inclusive: limit.inclusive, strays: !counter.is_regular() };
            let interval = self.known.tape.add(step.ty, op, &operands);
            values.push((var, Some(self.known.values.opaque(step.ty, Some(interval)))));
            if counter.is_regular() {
                rounds.get_or_insert(self.known.tape.add(
                    U64,
                    Op::Rounds { ascends },
                    &[interval, operands[1]],
                ));
            }
        }
        if let Some(rounds) = rounds {
            let earlier = self.known.values.opaque(U64, Some(rounds));
            for counter in stepped.iter().filter(|it| it.limit.is_none()) {
                let (start, step) = (self.read(counter.var), self.value(&counter.step));
                let earlier = self.known.values.cast(earlier, counter.step.ty);
                let distance = self.known.values.binary(Mul, earlier, step);
                values.push((
                    counter.var,
                    Some(self.known.values.binary(counter.op(), start, distance)),
                ));
            }
            if round.iter().any(|it| it.scope() == Some(Scope::Group)) {
                let most = self.known.tape.known(U64, Interval::exactly(MAX_SHORT_ROUNDS));
                let doubt = self.known.tape.add(U64, Op::SuchThat(Gt), &[rounds, most]);
                repetition.is_short |= self.known.tape.is_always_empty(doubt);
                self.claims.extend(
                    self.known.tape.varies(doubt).then_some((doubt, Effect::Shortens(label))),
                );
            }
        }
        let unclamped = Vec::from_iter(stepped.iter().filter_map(|it| self.unclamp(it, round)));
        self.enclosed(round, values);
        for (position, is_safe, plain) in unclamped {
            if let Stmt::Assign(_, next) = &mut round[position] {
                *next = Expr::select(is_safe, plain, next.clone());
            }
        }
    }

    /// `step_by` stops its counter at the limit, lest it wrap, and a compiler then cannot count the rounds. Gives
    /// the position of that assignment, the condition under which a plain step will do, and that step.
    fn unclamp(&mut self, counter: &Counter, round: &[Stmt]) -> Option<(usize, Expr, Expr)> {
        let (var, limit) = (
            self.kernel.read(counter.var),
            &counter.limit.as_ref().filter(|it| !it.inclusive)?.value,
        );
        let [has_more, stepped, _] = counter.clamped.as_ref()?.parts() else { return None };
        let (Gt, distance, stride) = has_more.as_binary()? else { return None };
        let is_step_by = *distance == limit.clone().cast(U64).binary(Sub, var.clone().cast(U64))
            && *stepped == var.clone().binary(Add, stride.clone().cast(var.ty));
        // The value with which it ends the loop must not matter.
        let position = round.iter().position(|it| it.targets() == [counter.var])?;
        let mut reads = 0;
        for expr in round[..=position].iter().flat_map(Stmt::exprs) {
            expr.for_each(&mut |part| reads += usize::from(*part == var));
        }
        (is_step_by && reads == self.census.vars[counter.var.0].reads).then(|| {
            let operands = [limit, stride].map(|it| self.interval(it));
            let doubt = self.known.tape.add(U64, Op::Overflow, &operands);
            (position, self.claim(doubt), stepped.clone())
        })
    }

    /// A condition under which `len` scalars at a cell are aligned as one vector.
    fn is_aligned(&mut self, cell: &Cell, len: usize) -> Expr {
        let size = self.kernel.arrays[cell.array.0].ty.size();
        let mut address = self.interval(&cell.index.clone().binary(Mul, Expr::index(size)));
        if let Some((position, _)) = self.kernel.slice_of(cell.array) {
            let start = self.known.tape.add(U64, Op::Offset(position), &[]);
            address = self.known.tape.add(U64, Op::Binary(Add), &[start, address]);
        }
        let doubt = self.known.tape.add(U64, Op::Misaligned((len * size).ilog2()), &[address]);
        self.claim(doubt)
    }
}
