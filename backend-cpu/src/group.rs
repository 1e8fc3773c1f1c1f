//! Interprets one group, a statement at a time for all the items that have reached it.
//!
//! That spreads the cost of interpretation over the group, and makes a barrier do nothing.

use anabranch_core::backend::Grid;
use anabranch_ir::{ArrayId, Expr, ExprKind, Geometry, Kernel, Label, SiteId, Space, Stmt, VarId};

use crate::arithmetic::{self, Values};
use crate::memory::Global;

/// Items of the group by their index, in ascending order.
type Items = Vec<u32>;

enum Storage<'a> {
    Global(Global<'a>),
    Constant(&'a [u64]),
    Shared(Vec<u64>),
    /// Every item's array of this length, one after another.
    Local(Vec<u64>, usize),
}

pub(crate) struct Group<'a> {
    kernel: &'a Kernel,
    grid: Grid,
    id: [u64; 3],
    /// For each axis, each item's position in the group. Items to spare are left out.
    local_ids: [Vec<u64>; 3],
    /// The extent that `local_ids` was made for.
    extent: [u64; 3],
    /// For each variable, a value for every item, or one for them all.
    vars: Vec<Values>,
    arrays: Vec<Storage<'a>>,
    /// For each label, the items that have left it, and those that wait for its next round.
    jumped: Vec<[Items; 2]>,
    spare: Vec<Values>,
}

impl<'a> Group<'a> {
    pub(crate) fn new(kernel: &'a Kernel, grid: Grid) -> Self {
        let items: usize = grid.group_size.iter().map(|&n| n as usize).product();
        let storage = |space: &'a Space| match space {
            Space::Input | Space::Output => Storage::Constant(&[]),
            Space::Constant(values) => Storage::Constant(values),
            Space::Shared(len) => Storage::Shared(vec![0; *len]),
            Space::Local(len) => Storage::Local(vec![0; len * items], *len),
        };
        Self {
            kernel,
            grid,
            id: [0; 3],
            local_ids: Default::default(),
            extent: [0; 3],
            vars: vec![vec![0]; kernel.vars.len()],
            arrays: kernel.arrays.iter().map(|array| storage(&array.space)).collect(),
            jumped: vec![Default::default(); kernel.labels as usize],
            spare: Vec::new(),
        }
    }

    pub(crate) fn pass_scalar(&mut self, var: VarId, bits: u64) {
        self.vars[var.0] = vec![self.kernel.vars[var.0].ty.wrap(bits)];
    }

    pub(crate) fn pass_buffer(&mut self, array: ArrayId, buffer: Global<'a>) {
        self.arrays[array.0] = Storage::Global(buffer);
    }

    pub(crate) fn run(&mut self, id: [u64; 3]) -> Result<(), SiteId> {
        self.id = id;
        let size = self.grid.group_size.map(u64::from);
        let extent =
            [0, 1, 2].map(|axis| size[axis].min(self.grid.items[axis] - id[axis] * size[axis]));
        let [width, height, depth] = extent;
        if extent != self.extent {
            let all = || 0..width * height * depth;
            let (x, y, z) = (
                all().map(|i| i % width),
                all().map(|i| i / width % height),
                all().map(|i| i / width / height),
            );
            (self.local_ids, self.extent) = ([x.collect(), y.collect(), z.collect()], extent);
        }
        self.list(&self.kernel.body, &mut (0..self.len() as u32).collect())
    }

    fn len(&self) -> usize {
        self.local_ids[0].len()
    }

    /// Runs statements. Items that jump away leave `items`.
    fn list(&mut self, statements: &[Stmt], items: &mut Items) -> Result<(), SiteId> {
        for statement in statements {
            if items.is_empty() {
                break;
            }
            match statement {
                Stmt::Let(var, value) | Stmt::Assign(var, value) => {
                    let values = self.eval(value, items);
                    self.set(*var, values, items, matches!(statement, Stmt::Let(..)));
                }
                Stmt::Store(array, index, value) => self.store(*array, index, value, items),
                Stmt::FetchAdd(var, array, index, value) => {
                    self.fetch_add(*var, *array, index, value, items)
                }
                Stmt::If(condition, then, otherwise) => {
                    self.branch(condition, then, otherwise, items)?
                }
                Stmt::Loop(label, body) => {
                    while !items.is_empty() {
                        self.list(body, items)?;
                        merge(items, &mut self.jumped[label.0 as usize][1]);
                    }
                    self.land(*label, items);
                }
                Stmt::Block(label, body) => {
                    self.list(body, items)?;
                    self.land(*label, items);
                }
                Stmt::Break(label) => merge(&mut self.jumped[label.0 as usize][0], items),
                Stmt::Continue(label) => merge(&mut self.jumped[label.0 as usize][1], items),
                Stmt::Fault(site) => return Err(*site),
                Stmt::Barrier => {}
                Stmt::Zero(array) => {
                    if let Storage::Shared(values) = &mut self.arrays[array.0] {
                        values.fill(0);
                    }
                }
            }
        }
        Ok(())
    }

    fn land(&mut self, label: Label, items: &mut Items) {
        merge(items, &mut self.jumped[label.0 as usize][0]);
    }

    fn branch(
        &mut self,
        condition: &Expr,
        then: &[Stmt],
        otherwise: &[Stmt],
        items: &mut Items,
    ) -> Result<(), SiteId> {
        let holds = self.eval(condition, items);
        let count = holds.iter().sum::<u64>() as usize;
        if count == 0 || count == holds.len() {
            self.spare.push(holds);
            return self.list(if count == 0 { otherwise } else { then }, items);
        }
        let mut holds = holds.into_iter();
        let mut others: Items = items.extract_if(.., |_| holds.next() == Some(0)).collect();
        self.list(then, items)?;
        self.list(otherwise, &mut others)?;
        merge(items, &mut others);
        Ok(())
    }

    /// If the variable is `new`, no other item can read it, so one value can serve for all.
    fn set(&mut self, var: VarId, mut values: Values, items: &[u32], new: bool) {
        let len = self.len();
        let slot = &mut self.vars[var.0];
        if items.len() == len || (new && values.len() == 1) {
            std::mem::swap(slot, &mut values);
        } else {
            slot.resize(len, slot[0]);
            items
                .iter()
                .zip(values.iter().cycle())
                .for_each(|(&item, &value)| slot[item as usize] = value);
        }
        self.spare.push(values);
    }

    fn store(&mut self, array: ArrayId, index: &Expr, value: &Expr, items: &[u32]) {
        let (indices, values) = (self.eval_each(index, items), self.eval_each(value, items));
        let stores = indices.iter().copied().zip(values.iter().copied());
        match &mut self.arrays[array.0] {
            Storage::Global(buffer) => buffer.scatter(stores),
            Storage::Shared(shared) => {
                stores.for_each(|(index, value)| shared[index as usize] = value)
            }
            Storage::Local(all, len) => {
                stores.zip(items).for_each(|((index, value), &item)| {
                    all[item as usize * *len + index as usize] = value
                });
            }
            Storage::Constant(_) => {}
        }
        self.spare.extend([indices, values]);
    }

    fn fetch_add(&mut self, var: VarId, array: ArrayId, index: &Expr, value: &Expr, items: &[u32]) {
        let (indices, mut values) = (self.eval_each(index, items), self.eval_each(value, items));
        if let Storage::Global(buffer) = self.arrays[array.0] {
            for (&index, bits) in indices.iter().zip(&mut values) {
                *bits = value.ty.wrap(buffer.fetch_add(index, *bits));
            }
        }
        self.spare.push(indices);
        self.set(var, values, items, false);
    }

    /// One value for each item, even if they are all the same.
    fn eval_each(&mut self, expr: &Expr, items: &[u32]) -> Values {
        let mut values = self.eval(expr, items);
        values.resize(items.len(), values[0]);
        values
    }

    fn eval(&mut self, expr: &Expr, items: &[u32]) -> Values {
        let mut values;
        match &expr.kind {
            ExprKind::Constant(bits) => {
                values = self.empty();
                values.push(*bits);
            }
            ExprKind::Var(var) => {
                values = self.empty();
                select(&self.vars[var.0], items, &mut values);
            }
            ExprKind::Geometry(what, axis) => values = self.geometry(*what, *axis as usize, items),
            ExprKind::Load(array, index) => values = self.load(expr, *array, index, items),
            ExprKind::Unary(op, a) => {
                values = self.eval(a, items);
                arithmetic::unary(*op, a.ty, &mut values);
            }
            ExprKind::Cast(a) => {
                values = self.eval(a, items);
                arithmetic::cast(a.ty, expr.ty, &mut values);
            }
            ExprKind::Binary(op, operands) => {
                let right;
                [values, right] = operands.each_ref().map(|operand| self.eval(operand, items));
                arithmetic::binary(*op, operands[0].ty, &mut values, &right);
                self.spare.push(right);
            }
            ExprKind::Select(operands) | ExprKind::MulAdd(operands) => {
                let (b, c);
                [values, b, c] = operands.each_ref().map(|operand| self.eval(operand, items));
                match expr.kind {
                    ExprKind::Select(_) => arithmetic::select(&mut values, &b, &c),
                    _ => arithmetic::mul_add(expr.ty, &mut values, &b, &c),
                }
                self.spare.extend([b, c]);
            }
        }
        values
    }

    fn empty(&mut self) -> Values {
        let mut values = self.spare.pop().unwrap_or_default();
        values.clear();
        values
    }

    fn geometry(&mut self, what: Geometry, axis: usize, items: &[u32]) -> Values {
        let mut values = self.empty();
        let size = u64::from(self.grid.group_size[axis]);
        match what {
            Geometry::LocalId | Geometry::GlobalId => {
                select(&self.local_ids[axis], items, &mut values)
            }
            Geometry::GlobalSize => values.push(self.grid.items[axis]),
            Geometry::GroupId => values.push(self.id[axis]),
            Geometry::GroupSize => values.push(size),
            Geometry::GroupCount => values.push(self.grid.groups[axis].into()),
        }
        if what == Geometry::GlobalId {
            values.iter_mut().for_each(|id| *id += self.id[axis] * size);
        }
        values
    }

    fn load(&mut self, load: &Expr, array: ArrayId, index: &Expr, items: &[u32]) -> Values {
        let mut values = self.eval(index, items);
        match &self.arrays[array.0] {
            Storage::Global(buffer) => {
                buffer.gather(&mut values);
                if load.ty.is_signed() {
                    values.iter_mut().for_each(|bits| *bits = load.ty.wrap(*bits));
                }
            }
            Storage::Constant(table) => values.iter_mut().for_each(|at| *at = table[*at as usize]),
            Storage::Shared(shared) => values.iter_mut().for_each(|at| *at = shared[*at as usize]),
            Storage::Local(all, len) => {
                values.resize(items.len(), values[0]);
                values
                    .iter_mut()
                    .zip(items)
                    .for_each(|(at, &item)| *at = all[item as usize * len + *at as usize]);
            }
        }
        values
    }
}

/// Appends the values of `items` among those of the whole group.
fn select(all: &[u64], items: &[u32], into: &mut Values) {
    if all.len() == 1 || all.len() == items.len() {
        into.extend_from_slice(all);
    } else {
        into.extend(items.iter().map(|&item| all[item as usize]));
    }
}

/// Moves the items of `from` into `into`.
fn merge(into: &mut Items, from: &mut Items) {
    if into.is_empty() {
        std::mem::swap(into, from);
    } else if !from.is_empty() {
        into.append(from);
        into.sort();
    }
}
