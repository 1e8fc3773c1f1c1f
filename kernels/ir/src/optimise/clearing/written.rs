//! Finds the shared arrays of which a group reads only scalars that it has written.
//!
//! It runs one group, with the values that depend only on where an item is in its group. Where a branch depends on
//! anything else, both arms are run. Faults are passed over, since a launch that has one has no result.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::expr::{ArrayId, Cell, Expr, ExprKind, Geometry, VarId};
use crate::kernel::{Kernel, Space};
use crate::matrix::TILE_RUN;
use crate::stmt::{Label, Stmt};
use crate::trail::Trail;

/// The most values that are computed, after which all arrays are zeroed.
const MAX_WORK: usize = 1 << 20;

/// The most rounds of a loop that are run one by one.
const MAX_ROUNDS: usize = 128;

/// No device has more scalars of shared memory.
const MAX_SCALARS: u64 = 1 << 20;

#[derive(Clone, Default)]
enum Value {
    #[default]
    Unset,
    Varying,
    /// Unknown, but the same for all items.
    Uniform,
    /// One for each item, or one for them all.
    Known(Rc<[u64]>),
}

/// Whether each item is among them.
type Items = Vec<bool>;

/// For each array that has not been read too early, which scalars are sure to have been written.
type Written = FxHashMap<ArrayId, Rc<Vec<bool>>>;

/// An array, and the scalars in it that some items write.
type Write = (ArrayId, Vec<Option<u64>>);

/// Where a jump lands: past a label, or at the end of a loop's round if the flag is set.
type Target = (Label, bool);

pub(super) fn before_all_reads(kernel: &Kernel, size: [u32; 3]) -> FxHashSet<ArrayId> {
    let (mut candidates, mut vars) = (FxHashSet::default(), Trail::new());
    Stmt::for_each(&kernel.body, &mut |statement| {
        if let Stmt::Clear(array, ..) = statement {
            candidates.insert(*array);
        }
    });
    kernel.inputs().for_each(|var| vars.set(var.0, Value::Uniform));
    let (written, waiting, doubts, unsure, writes) = Default::default();
    let items = vec![true; size.iter().product::<u32>() as usize];
    let mut group = Group {
        kernel,
        size,
        candidates,
        vars,
        items,
        written,
        waiting,
        doubts,
        unsure,
        writes,
        work: 0,
    };
    group.list(&kernel.body);
    group.candidates
}

struct Group<'a> {
    kernel: &'a Kernel,
    size: [u32; 3],
    candidates: FxHashSet<ArrayId>,
    vars: Trail<Value>,
    /// The items that may be here.
    items: Items,
    written: Written,
    /// The items that may have jumped to each target.
    waiting: FxHashMap<Target, Items>,
    /// For the targets of jumps that may or may not have been taken, what had been written by then.
    doubts: FxHashMap<Target, Written>,
    /// The targets that only some items may have jumped to. Until those items land, no write counts.
    unsure: FxHashSet<Target>,
    /// The writes of an arm that only some items may take. A write counts if the other arm has it too.
    writes: Option<Vec<Write>>,
    work: usize,
}

impl Group<'_> {
    fn list(&mut self, statements: &[Stmt]) {
        for statement in statements {
            if self.work > MAX_WORK {
                self.candidates.clear();
            }
            if self.candidates.is_empty() || !self.items.contains(&true) {
                return;
            }
            self.work += self.items.len() / 8 + 1;
            for expr in statement.exprs() {
                expr.for_each(&mut |part| {
                    if let ExprKind::Load(cell) = &part.kind {
                        self.read(cell, 1);
                    }
                });
            }
            self.statement(statement);
        }
    }

    fn statement(&mut self, statement: &Stmt) {
        match statement {
            Stmt::Assign(var, value) => return self.assign(*var, value),
            Stmt::If(..) if statement.as_check().is_some() => return,
            Stmt::If(condition, then, otherwise) => {
                return self.branch(condition, [then, otherwise]);
            }
            Stmt::Block(label, body) => {
                self.list(body);
                self.land((*label, false), body);
                return;
            }
            Stmt::Loop(label, _, round) => return self.repeat(*label, round),
            Stmt::Break(label) => self.jump((*label, false)),
            Stmt::Continue(label) => self.jump((*label, true)),
            Stmt::Fault(_) => self.items.fill(false),
            Stmt::Clear(array, ..) => {
                self.written.remove(array);
                self.doubts.values_mut().for_each(|written| _ = written.remove(array));
            }
            Stmt::Store(cell, _) => self.write(cell, 1),
            Stmt::StoreVector(cell, values, _) => self.write(cell, values.len()),
            Stmt::LoadVector(vars, cell, _) => self.read(cell, vars.len()),
            Stmt::Atomic(_, _, cell, _) => self.read(cell, 1),
            Stmt::Together(.., body) if let [Stmt::LoadTile(_, cell, ..), ..] = &**body => {
                self.read(cell, TILE_RUN)
            }
            _ => {}
        }
        self.forget(std::slice::from_ref(statement));
    }

    fn forget(&mut self, statements: &[Stmt]) {
        Stmt::assigned(statements).into_iter().for_each(|var| self.vars.set(var.0, Value::Varying));
    }

    fn assign(&mut self, var: VarId, value: &Expr) {
        let value = match (self.evaluate(value), self.vars.get(var.0)) {
            (value, _) if !self.items.contains(&false) => value,
            (Value::Known(new), Value::Known(old)) => {
                let of_item =
                    |(i, is_here): (usize, &bool)| at(if *is_here { &new } else { &old }, i);
                Value::Known(self.items.iter().enumerate().map(of_item).collect())
            }
            // Items that are elsewhere cannot read a variable that has been set only here.
            (value @ Value::Known(_), Value::Unset) => value,
            (value @ Value::Known(_), _) if !self.kernel.vars[var.0].mutable => value,
            _ => Value::Varying,
        };
        self.vars.set(var.0, value);
    }

    fn evaluate(&mut self, expr: &Expr) -> Value {
        let is_input = |cell: &Cell| {
            matches!(self.kernel.arrays[cell.array.0].space, Space::Input | Space::Constant(_))
        };
        match &expr.kind {
            ExprKind::Constant(bits) => return Value::Known([*bits].into()),
            ExprKind::Var(var) => return self.vars.get(var.0),
            ExprKind::Geometry(Geometry::LocalId(axis)) => {
                let (stride, extent) = (
                    self.size[..*axis as usize].iter().product::<u32>(),
                    self.size[*axis as usize],
                );
                return Value::Known(
                    (0..self.items.len() as u32).map(|i| u64::from(i / stride % extent)).collect(),
                );
            }
            ExprKind::Geometry(Geometry::GlobalId(_) | Geometry::Rank)
            | ExprKind::Ballot(_)
            | ExprKind::Shuffle(_) => {
                return Value::Varying;
            }
            ExprKind::Load(cell) if !is_input(cell) => return Value::Varying,
            _ => {}
        }
        let (mut known, mut is_uniform) = (Vec::new(), true);
        for part in expr.parts() {
            match self.evaluate(part) {
                Value::Unset | Value::Varying => return Value::Varying,
                Value::Uniform => {}
                Value::Known(values) => {
                    is_uniform &= values.len() == 1;
                    known.extend(part.ty.is_whole().then_some(values));
                }
            }
        }
        let len = known
            .iter()
            .map(|values| values.len())
            .max()
            .filter(|_| known.len() == expr.parts().len() && expr.ty.is_whole());
        self.work += len.unwrap_or(0);
        let results = len
            .and_then(|len| (0..len).map(|i| compute(expr, |part| at(&known[part], i))).collect());
        results.map_or(if is_uniform { Value::Uniform } else { Value::Varying }, Value::Known)
    }

    fn is_settled(&self, array: ArrayId) -> bool {
        let (len, written) = (self.kernel.arrays[array.0].space.len(), self.written.get(&array));
        !self.candidates.contains(&array)
            || written.is_some_and(|it| Some(it.len()) == len && !it.contains(&false))
    }

    /// The scalars of an access by each item that is here.
    fn scalars(&mut self, cell: &Cell, width: usize) -> Option<Vec<Option<u64>>> {
        let Value::Known(starts) = self.evaluate(&cell.index) else { return None };
        let of_item = |(i, is_here): (usize, &bool)| {
            let (start, is_here) = (at(&starts, i), *is_here);
            (0..width as u64).map(move |lane| is_here.then_some(start.saturating_add(lane)))
        };
        Some(self.items.iter().enumerate().flat_map(of_item).collect())
    }

    fn read(&mut self, cell: &Cell, width: usize) {
        self.work += self.written.get(&cell.array).map_or(0, |written| written.len() / 256);
        if self.is_settled(cell.array) {
            return;
        }
        let (scalars, written) = (self.scalars(cell, width), self.written.get(&cell.array));
        let is_written = |at: u64| written.is_some_and(|it| it.get(at as usize) == Some(&true));
        if !scalars.is_some_and(|all| all.into_iter().flatten().all(is_written)) {
            self.candidates.remove(&cell.array);
        }
    }

    fn write(&mut self, cell: &Cell, width: usize) {
        if !self.is_settled(cell.array)
            && let Some(scalars) = self.scalars(cell, width)
        {
            self.count((cell.array, scalars));
        }
    }

    fn count(&mut self, (array, scalars): Write) {
        match &mut self.writes {
            _ if !self.unsure.is_empty() => {}
            Some(writes) => writes.push((array, scalars)),
            None => {
                let written = Rc::make_mut(self.written.entry(array).or_default());
                for at in scalars.into_iter().flatten().filter(|at| *at < MAX_SCALARS) {
                    written.resize(written.len().max(at as usize + 1), false);
                    written[at as usize] = true;
                }
            }
        }
    }

    fn jump(&mut self, target: Target) {
        let nobody = vec![false; self.items.len()];
        unite(
            self.waiting.entry(target).or_insert(nobody.clone()),
            &std::mem::replace(&mut self.items, nobody),
        );
    }

    /// Ends `body`, and says whether a jump may or may not have led here.
    fn land(&mut self, target: Target, body: &[Stmt]) -> bool {
        self.waiting.remove(&target).inspect(|items| unite(&mut self.items, items));
        self.unsure.remove(&target);
        let Some(written) = self.doubts.remove(&target) else { return false };
        intersect(&mut self.written, &written);
        self.forget(body);
        true
    }

    fn branch(&mut self, condition: &Expr, arms: [&Vec<Stmt>; 2]) {
        let is_uniform = match self.evaluate(condition) {
            Value::Known(holds) => {
                let (here, mut after) = (self.items.clone(), vec![false; self.items.len()]);
                for (arm, truth) in arms.into_iter().zip([1, 0]) {
                    self.items = here
                        .iter()
                        .enumerate()
                        .map(|(i, is_here)| *is_here && at(&holds, i) == truth)
                        .collect();
                    self.list(arm);
                    unite(&mut after, &self.items);
                }
                return self.items = after;
            }
            value => matches!(value, Value::Uniform),
        };
        let (here, before, mark) = (self.items.clone(), self.written.clone(), self.vars.mark());
        let (escapes, outer_writes) = (arms.map(|arm| escapes(arm)).concat(), self.writes.take());
        let counts_at_once = is_uniform && outer_writes.is_none();
        let [(first, first_written, first_writes), (second, second_written, second_writes)] = arms
            .map(|arm| {
                (self.items, self.written, self.writes) =
                    (here.clone(), before.clone(), (!counts_at_once).then(Vec::new));
                self.list(arm);
                self.vars.rewind(mark);
                (self.items.clone(), self.written.clone(), self.writes.take().unwrap_or_default())
            });
        (self.writes, self.written) = (outer_writes, first_written);
        intersect(&mut self.written, &second_written);
        let is_all_or_none = [&here, &first, &second]
            .iter()
            .all(|items| !items.contains(&false) || !items.contains(&true));
        for target in escapes {
            intersect(self.doubts.entry(target).or_insert(before.clone()), &self.written);
            self.unsure.extend((!counts_at_once || !is_all_or_none).then_some(target));
        }
        self.work += first_writes.len() * second_writes.len() * here.len() / 8;
        first_writes
            .into_iter()
            .filter(|it| second_writes.contains(it))
            .for_each(|it| self.count(it));
        self.items = first;
        unite(&mut self.items, &second);
        arms.into_iter().for_each(|arm| self.forget(arm));
    }

    fn repeat(&mut self, label: Label, round: &[Stmt]) {
        for _ in 0..MAX_ROUNDS {
            let is_open = |it: &Stmt| {
                let loads = |part: &Expr| matches!(&part.kind, ExprKind::Load(cell) if !self.is_settled(cell.array));
                it.cell().is_some_and(|cell| !self.is_settled(cell.array))
                    || it.exprs().any(|expr| expr.any(&loads))
            };
            if !self.items.contains(&true)
                || self.doubts.contains_key(&(label, false))
                || !round.iter().any(|it| it.any(&is_open))
            {
                break;
            }
            self.list(round);
            self.land((label, true), round);
        }
        // One more round stands for all that are left. Only what is zeroed in it can become unwritten.
        if self.items.contains(&true) {
            Stmt::for_each(round, &mut |statement| {
                if let Stmt::Clear(..) = statement {
                    self.statement(statement);
                }
            });
            let (here, before) = (self.items.clone(), self.written.clone());
            self.forget(round);
            self.list(round);
            self.land((label, true), round);
            self.items = here;
            for target in escapes(round).into_iter().filter(|it| *it != (label, true)) {
                intersect(self.doubts.entry(target).or_insert(before.clone()), &before);
                self.unsure.insert(target);
            }
        }
        self.land((label, false), round);
    }
}

fn at(values: &[u64], item: usize) -> u64 {
    values[item % values.len()]
}

/// The result of an operation on integers, whose operands `operand` gives by their position.
fn compute(expr: &Expr, operand: impl Fn(usize) -> u64) -> Option<u64> {
    let integer = |i: usize| expr.parts()[i].ty.integer(operand(i));
    Some(expr.ty.wrap(match expr.kind {
        ExprKind::Binary(op, _) => {
            op.on_integers(expr.parts()[0].ty, integer(0), integer(1))? as u64
        }
        ExprKind::Unary(op, _) => op.on_integer(expr.ty, integer(0))? as u64,
        ExprKind::Cast(_) => operand(0),
        ExprKind::Select(_) => operand(if operand(0) != 0 { 1 } else { 2 }),
        _ => return None,
    }))
}

/// The targets outside some statements that those jump to.
fn escapes(statements: &[Stmt]) -> Vec<Target> {
    let (mut targets, mut inside) = (Vec::new(), FxHashSet::default());
    Stmt::for_each(statements, &mut |statement| match *statement {
        Stmt::Loop(label, ..) | Stmt::Block(label, _) => _ = inside.insert(label),
        Stmt::Break(label) if !inside.contains(&label) => targets.push((label, false)),
        Stmt::Continue(label) if !inside.contains(&label) => targets.push((label, true)),
        _ => {}
    });
    targets
}

fn unite(items: &mut Items, others: &Items) {
    items.iter_mut().zip(others).for_each(|(item, other)| *item |= other);
}

fn intersect(written: &mut Written, other: &Written) {
    written.retain(|array, own| {
        let Some(other) = other.get(array) else { return false };
        if !Rc::ptr_eq(own, other) {
            *own = Rc::new(own.iter().zip(other.iter()).map(|(a, b)| a & b).collect());
        }
        true
    });
}
