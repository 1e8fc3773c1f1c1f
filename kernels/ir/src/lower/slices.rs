//! Lowers arrays and slices: making them, indexing them, and moving several elements at once.

use super::Lowering;
use super::frame::malformed;
use super::model::{Lowered, Place, Sequence, Stop, Value, find, unsupported};
use super::storage::Node;
use crate::expr::{Cell, Expr};
use crate::fault::FaultKind;
use crate::kernel::Space;
use crate::matrix::MatrixUnits;
use crate::ops::BinaryOp::{Add, Eq, Ge, Gt, Sub};
use crate::scalar::ScalarType;
use crate::stmt::{Alignment, Stmt, WIDEST_ACCESS};

/// In all of these, `slice` is the [`Lowering::target`] of an array or slice.
impl Lowering {
    fn map_sequences(
        &mut self,
        slice: &Place,
        map: &mut impl FnMut(&mut Self, &Sequence) -> Place,
    ) -> Lowered<Place> {
        match slice {
            Place::Sequence(elements) => Ok(map(self, elements)),
            Place::Choice(which, slices) => {
                let mapped = slices.iter().map(|slice| self.map_sequences(slice, map));
                Ok(Place::Choice(which.clone(), mapped.collect::<Lowered<_>>()?))
            }
            _ => self.not_a_slice(slice),
        }
    }

    fn not_a_slice<T>(&self, place: &Place) -> Lowered<T> {
        if self.is_unshaped(place) {
            return Err(Stop::Diverged);
        }
        unsupported("indexing anything but arrays and slices")
    }

    pub(super) fn len(&self, slice: &Place) -> Lowered<Expr> {
        match slice {
            Place::Sequence(elements) => Ok(elements.len.clone()),
            Place::Choice(which, slices) => {
                let lens = slices.iter().map(|it| self.len(it)).collect::<Lowered<Vec<_>>>()?;
                let choose = |(_, rest): (usize, Expr), (i, len): (usize, Expr)| {
                    let is_chosen = which.clone().binary(Eq, Expr::constant(which.ty, i as u64));
                    (i, Expr::select(is_chosen, len, rest))
                };
                lens.into_iter()
                    .enumerate()
                    .rev()
                    .reduce(choose)
                    .map(|it| it.1)
                    .ok_or(Stop::Diverged)
            }
            _ => self.not_a_slice(slice),
        }
    }

    /// The element at `index`, which is in bounds.
    pub(super) fn element(&mut self, slice: &Place, index: Expr) -> Lowered<Place> {
        let index = self.fixed(index);
        self.map_sequences(slice, &mut |_, elements| elements.at(&index))
    }

    /// The `len` elements from `start` on, which are in bounds.
    pub(super) fn part(&mut self, slice: &Place, start: Expr, len: Expr) -> Lowered<Place> {
        let (offset, len) = (self.fixed(start), self.fixed(len));
        self.map_sequences(slice, &mut |lowering, elements| {
            let start = lowering.fixed(elements.start.clone().binary(Add, offset.clone()));
            Place::Sequence(Sequence { start, len: len.clone(), ..elements.clone() })
        })
    }

    /// `slice[index]`, for a number or for the record of a range.
    pub(super) fn checked_index(&mut self, slice: &Place, index: Value) -> Lowered<Place> {
        let Value::Record(_, range) = self.settle(index.clone()) else {
            let index = self.operand(index).map(|index| self.fixed(index))?;
            self.check_bound(index.clone(), Ge, self.len(slice)?, false);
            return self.element(slice, index);
        };
        let mut bound = |name: &str| find(&range, name).map(|it| self.operand(it.clone()));
        let [start, end, exhausted] = ["start", "end", "exhausted"].map(|it| bound(it).transpose());
        let (start, end) = match (start?, end?, exhausted?) {
            (start, Some(last), Some(exhausted)) => {
                self.fault_if(
                    last.clone().binary(Eq, Expr::index(usize::MAX)),
                    FaultKind::OutOfBounds,
                );
                let end = last.binary(Add, Expr::index(1));
                (start.map(|start| Expr::select(exhausted, end.clone(), start)), Some(end))
            }
            (start, end, _) => (start, end),
        };
        self.between(slice, start, end)
    }

    /// `slice[start..end]`.
    fn between(&mut self, slice: &Place, start: Option<Expr>, end: Option<Expr>) -> Lowered<Place> {
        let (len, has_end) = (self.len(slice)?, end.is_some());
        let end = self.fixed(end.unwrap_or(len.clone()));
        // In this order a driver's compiler loads both bounds together, before the first branch.
        if let Some(start) = start.clone().filter(|_| has_end) {
            self.fault_if(start.binary(Gt, end.clone()), FaultKind::OutOfBounds);
        }
        if let Some(last) = if has_end { Some(end.clone()) } else { start.clone() } {
            self.check_bound(last, Gt, len, false);
        }
        let start = start.unwrap_or(Expr::index(0));
        self.part(slice, start.clone(), end.binary(Sub, start))
    }

    pub(super) fn array(&mut self, values: Vec<Value>) -> Lowered<Value> {
        let elements = self.new_array(values.len());
        for (i, value) in values.into_iter().enumerate() {
            self.write(elements.at(&Expr::index(i)), value)?;
        }
        Ok(Value::Array { elements, unique: true })
    }

    /// An array of what `element` gives for each index.
    pub(super) fn array_from(
        &mut self,
        len: usize,
        mut element: impl FnMut(&mut Self, &Expr) -> Lowered<Value>,
    ) -> Lowered<Value> {
        let elements = self.new_array(len);
        self.for_each_index(len, |lowering, i| {
            element(lowering, i).and_then(|value| lowering.write(elements.at(i), value))
        })?;
        Ok(Value::Array { elements, unique: true })
    }

    pub(super) fn load_vector(&mut self, slice: &Place, start: Expr, len: usize) -> Lowered<Value> {
        let window = self.window(slice, start, len)?;
        self.distribute(window, |lowering, window| {
            let Some((width, cells)) = lowering.vectors(&window, len) else {
                return lowering.read(window);
            };
            let (kernel, mut lanes) = (&mut lowering.kernel, Vec::new());
            for cell in cells {
                let ty = kernel.arrays[cell.array.0].ty;
                let vars = Vec::from_iter((0..width).map(|_| kernel.new_var("lane", ty, false)));
                lanes.extend(vars.iter().map(|var| Value::Scalar(kernel.read(*var))));
                lowering.statements.push(Stmt::LoadVector(vars, cell, Alignment::Unknown));
            }
            lowering.array(lanes)
        })
    }

    pub(super) fn store_vector(
        &mut self,
        slice: &Place,
        start: Expr,
        values: &Sequence,
    ) -> Lowered<Value> {
        let len = values.fixed_len()?;
        let window = self.window(slice, start, len)?;
        self.distribute(window, |lowering, window| {
            let Some((width, cells)) = lowering.vectors(&window, len) else {
                let values = Value::Array { elements: values.clone(), unique: false };
                return lowering.write(window, values).map(|()| Value::UNIT);
            };
            for (i, cell) in cells.into_iter().enumerate() {
                lowering.check_writable(cell.array)?;
                let lane = |lane: usize| {
                    let element = Value::reference(values.at(&Expr::index(i * width + lane)));
                    lowering.operand(element).map(|scalar| lowering.fixed(scalar))
                };
                let lanes = (0..width).map(lane).collect::<Lowered<_>>()?;
                lowering.statements.push(Stmt::StoreVector(cell, lanes, Alignment::Unknown));
            }
            Ok(Value::UNIT)
        })
    }

    /// Copies `len` elements from the start in one slice to that in another, in the background where the device can.
    pub(super) fn copy_async(&mut self, ends: [(&Place, Expr); 2], len: usize) -> Lowered<Value> {
        let [from, to] = ends.map(|(slice, start)| (slice, self.fixed(start)));
        let (from, to) = (self.window(from.0, from.1, len)?, self.window(to.0, to.1, len)?);
        let is_asynchronous = |(width, from): &(usize, Vec<Cell>), (_, to): &(usize, Vec<Cell>)| {
            let [from, to] = [from, to].map(|cells| &self.kernel.arrays[cells[0].array.0]);
            self.kernel.matrix_units == Some(MatrixUnits::Mma)
                && width * from.ty.size() == WIDEST_ACCESS
                && from.space == Space::Input
                && to.space.is_shared()
        };
        let both = self.vectors(&from, len).zip(self.vectors(&to, len));
        let Some(((width, sources), (_, targets))) = both.filter(|(a, b)| is_asynchronous(a, b))
        else {
            let Value::Array { elements, .. } = self.load_vector(&from, Expr::index(0), len)?
            else {
                return malformed();
            };
            return self.store_vector(&to, Expr::index(0), &elements);
        };
        for (from, to) in sources.into_iter().zip(targets) {
            let from = self.kernel.load(from);
            let vars = (0..width).map(|_| self.kernel.new_var("lane", from.ty, false)).collect();
            self.statements.push(Stmt::CopyVector(vars, to, from, Alignment::Unknown));
        }
        Ok(Value::UNIT)
    }

    /// `slice[start..][..len]`, with a length that is known.
    pub(super) fn window(&mut self, slice: &Place, start: Expr, len: usize) -> Lowered<Place> {
        let start = self.fixed(start);
        let rest = self.between(slice, Some(start), None)?;
        self.between(&rest, None, Some(Expr::index(len)))
    }

    /// The number of scalars in each wide access to `window`, and where they start, if it can have any.
    pub(super) fn vectors(&self, window: &Place, len: usize) -> Option<(usize, Vec<Cell>)> {
        let Place::Sequence(window) = window else { return None };
        let Node::Cells(cells) = self.node(window.element) else { return None };
        let memory = &self.kernel.arrays[cells.array.0];
        let width = (1 << len.checked_ilog2()?.min(len.trailing_zeros()))
            .min(WIDEST_ACCESS / memory.ty.size());
        let suits = cells.strides.last() == Some(&1)
            && width > 1
            && memory.ty != ScalarType::Bool
            && !matches!(memory.space, Space::Local(_) | Space::Constant(_));
        let cell = |at: usize| {
            let index = window.start.clone().binary(Add, Expr::index(at));
            self.cell(cells, &[&window.position[..], &[index]].concat())
        };
        suits.then(|| (width, (0..len).step_by(width).map(cell).collect()))
    }
}
