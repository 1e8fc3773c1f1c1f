//! Evaluates an expression for some items of a group.

use anabranch_ir::{Cell, Expr, ExprKind, Geometry};

use super::Group;
use super::arithmetic::{self, Values};

/// The most vectors that are kept for reuse.
const MAX_SPARE: usize = 64;

impl Group<'_> {
    pub(super) fn eval(&mut self, expr: &Expr, items: &[u32]) -> Values {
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
            ExprKind::Geometry(what) => values = self.geometry(*what, items),
            ExprKind::Load(cell) => values = self.load(cell, 0, items),
            ExprKind::Unary(op, a) => {
                values = self.eval(a, items);
                arithmetic::unary(*op, a.ty, &mut values);
            }
            ExprKind::Cast(a) => {
                values = self.eval(a, items);
                arithmetic::cast(a.ty, expr.ty, &mut values);
            }
            ExprKind::Bitcast(a) => values = self.eval(a, items),
            ExprKind::Binary(op, operands) => {
                let right;
                [values, right] = operands.each_ref().map(|operand| self.eval(operand, items));
                arithmetic::binary(*op, operands[0].ty, &mut values, &right);
                self.recycle([right]);
            }
            ExprKind::Select(operands) | ExprKind::MulAdd(operands) => {
                let (b, c);
                [values, b, c] = operands.each_ref().map(|operand| self.eval(operand, items));
                match expr.kind {
                    ExprKind::Select(_) => arithmetic::select(&mut values, &b, &c),
                    _ => arithmetic::mul_add(expr.ty, &mut values, &b, &c),
                }
                self.recycle([b, c]);
            }
            ExprKind::Ballot(holds) => {
                values = self.eval(holds, items);
                values.resize(items.len(), values[0]);
                for lanes in values.chunks_mut(self.kernel.subgroup_size) {
                    lanes.fill(lanes.iter().rfold(0, |higher, holds| higher << 1 | holds));
                }
            }
            ExprKind::Shuffle(operands) => {
                let offered;
                [offered, values] = operands.each_ref().map(|operand| self.eval(operand, items));
                values.resize(items.len(), values[0]);
                let width = self.kernel.subgroup_size;
                for (item, lane) in values.iter_mut().enumerate() {
                    *lane = offered[(item - item % width + *lane as usize) % offered.len()];
                }
                self.recycle([offered]);
            }
        }
        values
    }

    fn empty(&mut self) -> Values {
        let mut values = self.spare.pop().unwrap_or_default();
        values.clear();
        values
    }

    pub(super) fn recycle(&mut self, vectors: impl IntoIterator<Item = Values>) {
        self.spare.extend(vectors);
        self.spare.truncate(MAX_SPARE);
    }

    fn geometry(&mut self, what: Geometry, items: &[u32]) -> Values {
        let mut values = self.empty();
        let (size, [x, y, z]) = (self.grid.group_size.map(u64::from), &self.local_ids);
        match what {
            Geometry::LocalId(axis) => select(&self.local_ids[axis as usize], items, &mut values),
            Geometry::GlobalId(axis) => {
                let axis = axis as usize;
                select(&self.local_ids[axis], items, &mut values);
                values.iter_mut().for_each(|id| *id += self.id[axis] * size[axis]);
            }
            Geometry::GlobalSize(axis) => values.push(self.grid.items[axis as usize]),
            Geometry::GroupId(axis) => values.push(self.id[axis as usize]),
            Geometry::GroupSize(axis) => values.push(size[axis as usize]),
            Geometry::GroupCount(axis) => values.push(self.grid.groups[axis as usize].into()),
            Geometry::GroupItems => values.push(size.iter().product()),
            Geometry::Rank => {
                let rank = |i: usize| x[i] + size[0] * (y[i] + size[1] * z[i]);
                values.extend(items.iter().map(|&item| rank(item as usize)));
            }
        }
        values
    }

    /// The positions of the scalars that lie `lane` after a cell.
    pub(super) fn indices(&mut self, cell: &Cell, lane: u64, items: &[u32]) -> Values {
        let mut indices = self.eval(&cell.index, items);
        if lane > 0 {
            indices.iter_mut().for_each(|index| *index += lane);
        }
        indices
    }

    pub(super) fn load(&mut self, cell: &Cell, lane: u64, items: &[u32]) -> Values {
        let mut values = self.indices(cell, lane, items);
        self.check(|checker| checker.read(cell, items, &values));
        self.gather(cell.array, items, &mut values);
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
