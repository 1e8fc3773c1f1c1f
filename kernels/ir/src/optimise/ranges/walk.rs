//! Goes through a kernel's statements, and puts a claim on each that a launch could make cheaper.

use rustc_hash::{FxHashMap, FxHashSet};

use super::effort::{Effort, Rounds};
use super::interval::Interval;
use super::knowledge::Knowledge;
use super::tape::{Node, Op, Tape};
use super::values::Value;
use super::{Claim, Doubt, Effect};
use crate::MAX_GROUP_SIZE;
use crate::expr::{ArrayId, Cell, Expr, ExprKind, Geometry, VarId};
use crate::flow::{Flow, Holder, inputs};
use crate::kernel::{Kernel, Space};
use crate::matrix::TILE_RUN;
use crate::ops::BinaryOp::{Add, BitAnd, Mul, Sub};
use crate::ops::UnaryOp;
use crate::scalar::ScalarType::{self, Bool, U64};
use crate::stmt::{Alignment, Stmt};
use crate::trail::Trail;

/// The most operations that the host runs before a launch.
const MAX_TAPE: usize = 4096;

/// Rewrites the kernel for what holds in every launch, and gives the claims that depend on the launch.
pub(in crate::optimise) fn claims(kernel: &mut Kernel) -> (Tape, Vec<Claim>, Effort) {
    let (steering, mut body) = (steering(&kernel.body), std::mem::take(&mut kernel.body));
    let (known, vars, (geometry, tables, flags, claims)) =
        (Knowledge::new(), Trail::new(), Default::default());
    let mut walk = Walk {
        kernel,
        steering,
        known,
        vars,
        geometry,
        tables,
        flags,
        claims,
        rounds: Rounds::default(),
        loops: 0,
        narrows: true,
    };
    for (position, var) in walk.kernel.inputs().enumerate() {
        let ty = walk.kernel.vars[var.0].ty;
        let interval = walk.known.tape.add(ty, Op::Value(position), &[]);
        walk.vars.set(var.0, Some(walk.known.values.opaque(ty, Some(interval))));
    }
    walk.narrow_ids();
    walk.list(&mut body);
    let doubts = Vec::from_iter(walk.claims.iter().filter_map(|it| it.0));
    let wanted = Vec::from_iter(doubts.iter().chain(walk.rounds.values().flatten()).copied());
    let (tape, mut moved) = walk.known.tape.finish(&wanted, MAX_TAPE);
    let (mut bounds, mut rounds) = (moved.split_off(doubts.len()).into_iter(), walk.rounds);
    for of_loop in rounds.values_mut() {
        *of_loop = bounds.by_ref().take(of_loop.len()).flatten().collect();
    }
    let mut doubts = moved;
    doubts.reverse();
    let claim = |(doubt, effect): (Option<Node>, Effect)| {
        let moved = |_| doubts.pop().flatten().map_or(Doubt::Always, Doubt::Unless);
        Claim { doubt: doubt.map_or(Doubt::None, moved), effect }
    };
    let claims = walk.claims.into_iter().map(claim).collect();
    kernel.body = body;
    (tape, claims, Effort::of(kernel, &rounds))
}

/// The variables that addresses are computed from.
fn steering(statements: &[Stmt]) -> FxHashSet<Holder> {
    let (mut flow, mut indices) = (Flow::of(statements), Vec::new());
    flow.retain(|from, _| matches!(from, Holder::Var(_)));
    Stmt::for_each(statements, &mut |statement| {
        statement.for_each_cell(&mut |cell| inputs(&cell.index, &mut |it| indices.push(it)));
    });
    flow.sources(indices)
}

pub(super) struct Walk<'a> {
    pub(super) kernel: &'a mut Kernel,
    steering: FxHashSet<Holder>,
    pub(super) known: Knowledge,
    /// The value of each variable. One that has none gets a new one when it is read.
    pub(super) vars: Trail<Option<Value>>,
    geometry: FxHashMap<Geometry, Value>,
    tables: FxHashMap<ArrayId, Interval>,
    /// The variable that says whether an interval is empty.
    flags: FxHashMap<Node, VarId>,
    /// Each with the interval that is empty if it holds, unless it always does.
    claims: Vec<(Option<Node>, Effect)>,
    pub(super) rounds: Rounds,
    /// The number of loops around the statement.
    loops: usize,
    pub(super) narrows: bool,
}

impl Walk<'_> {
    /// Has something happen in the launches in which `doubt` is empty.
    pub(super) fn unless(&mut self, doubt: Node, effect: Effect) {
        match self.known.tape.varies(doubt) {
            true => self.claims.push((Some(doubt), effect)),
            false => {
                self.claims.extend(self.known.tape.is_always_empty(doubt).then_some((None, effect)))
            }
        }
    }

    /// A condition that holds if `doubt` is empty.
    pub(super) fn claim(&mut self, doubt: Node) -> Expr {
        if !self.known.tape.varies(doubt) {
            return Expr::truth(self.known.tape.is_always_empty(doubt));
        }
        let flag = *self.flags.entry(doubt).or_insert_with(|| {
            let flag = self.kernel.new_var("claim", Bool, false);
            self.claims.push((Some(doubt), Effect::Sets(flag)));
            flag
        });
        self.kernel.read(flag)
    }

    fn within(&mut self, ty: ScalarType, interval: Interval) -> Value {
        let interval = self.known.tape.known(ty, interval);
        self.known.values.opaque(ty, Some(interval))
    }

    pub(super) fn read(&mut self, var: VarId) -> Value {
        self.vars.get(var.0).unwrap_or_else(|| {
            let value = self.known.values.opaque(self.kernel.vars[var.0].ty, None);
            self.vars.set(var.0, Some(value));
            value
        })
    }

    fn forget(&mut self, vars: &[VarId]) {
        vars.iter().for_each(|var| self.vars.set(var.0, None));
    }

    pub(super) fn value(&mut self, expr: &Expr) -> Value {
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
                let interval = *self
                    .tables
                    .entry(cell.array)
                    .or_insert_with(|| entries.reduce(Interval::join).unwrap_or(Interval::ANY));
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

    pub(super) fn interval(&mut self, expr: &Expr) -> Node {
        let value = self.value(expr);
        self.known.interval(value)
    }

    /// Says whether control gets to the end.
    fn list(&mut self, statements: &mut [Stmt]) -> bool {
        statements.iter_mut().all(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &mut Stmt) -> bool {
        let of_bundle = self.kernel.bundle.and_then(|bundle| statement.as_exit(bundle.checked));
        let is_check = statement.as_check().or(of_bundle).is_some();
        match statement {
            Stmt::Assign(var, expr) if expr.ty.is_whole() => {
                let value = self.value(expr);
                self.narrow(expr, self.steering.contains(&Holder::Var(*var)));
                self.vars.set(var.0, Some(value));
            }
            Stmt::If(condition, then, otherwise) => {
                let value = self.value(condition);
                let doubt = is_check.then(|| self.known.chance(value));
                // The host would spend more on a narrower check outside loops than the device gains.
                if doubt.is_none_or(|it| self.loops > 0 && !self.known.tape.is_always_empty(it)) {
                    self.narrow(condition, false);
                }
                if let Some(doubt) = doubt {
                    *condition = self.claim(doubt).not().binary(BitAnd, condition.clone());
                }
                return self.branch(value, [then, otherwise]);
            }
            Stmt::Block(_, body) => self.enclosed(body, Vec::new(), 0),
            Stmt::Loop(label, repetition, round) => {
                self.loops += 1;
                self.repeat(*label, repetition, round);
                self.loops -= 1;
            }
            Stmt::Break(_) | Stmt::Continue(_) | Stmt::Fault(_) => return false,
            Stmt::LoadVector(..)
            | Stmt::StoreVector(.., Alignment::Unknown)
            | Stmt::CopyVector(..) => {
                self.align(statement);
                self.forget(&Stmt::assigned(std::slice::from_ref(statement)));
            }
            Stmt::Together(_, present, body) if matches!(**body, [Stmt::LoadTile(..), ..]) => {
                self.forget(&[*present]);
                self.align(&mut body[0]);
                self.forget(&Stmt::assigned(body));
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
    ///
    /// The ranges of those values hold only past the `head`, whose statements therefore stay as they are.
    pub(super) fn enclosed(
        &mut self,
        body: &mut [Stmt],
        values: Vec<(VarId, Option<Value>)>,
        head: usize,
    ) {
        let (facts, assigned) = (self.known.mark(), Stmt::assigned(body));
        values.into_iter().for_each(|(var, value)| self.vars.set(var.0, value));
        let (head, rest) = body.split_at_mut(head);
        self.narrows = false;
        self.list(head);
        self.narrows = true;
        self.list(rest);
        self.known.rewind(facts);
        self.forget(&assigned);
    }

    /// Has a wide access count as aligned in the launches in which it is.
    fn align(&mut self, access: &mut Stmt) {
        let mut aligned = access.clone();
        let (holds, alignment) = match &mut aligned {
            Stmt::LoadVector(vars, cell, alignment) => {
                (self.is_aligned(cell, vars.len()), alignment)
            }
            Stmt::StoreVector(cell, values, alignment) => {
                (self.is_aligned(cell, values.len()), alignment)
            }
            Stmt::LoadTile(_, cell, _, alignment) => (self.is_aligned(cell, TILE_RUN), alignment),
            Stmt::CopyVector(vars, to, Expr { kind: ExprKind::Load(from), .. }, alignment) => {
                let [to, from] = [&*to, from].map(|cell| self.is_aligned(cell, vars.len()));
                (to.binary(BitAnd, from), alignment)
            }
            _ => return,
        };
        *alignment = Alignment::Aligned;
        *access = Stmt::If(holds, vec![aligned], vec![access.clone()]);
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
