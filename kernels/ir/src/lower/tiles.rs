//! Lowers the uses of matrix units.

use super::frame::malformed;
use super::model::{Lowered, Place, Value};
use super::storage::Node;
use super::{Lowering, UNNAMED};
use crate::expr::{Cell, Expr, VarId};
use crate::matrix::{MatrixUnits, TILE_RUN};
use crate::scalar::ScalarType;
use crate::spread::{Spread, TileLayout};
use crate::stmt::{Alignment, Scope, Stmt};

impl Lowering {
    pub(super) fn units_for(&self, ty: ScalarType) -> Option<MatrixUnits> {
        self.kernel.matrix_units.filter(|units| units.take(ty))
    }

    /// How a tile of a type is spread as the left factor, and as the transpose of the right. Those of `f32` are sums.
    fn spreads(&self, ty: ScalarType) -> [Spread; 2] {
        let plain = || TileLayout::plain(self.kernel.subgroup_size);
        let TileLayout { left, right, sums } =
            self.units_for(ty).map_or_else(plain, MatrixUnits::layout);
        if ty.is_half() { [left, right] } else { [sums; 2] }
    }

    pub(super) fn words_per_lane(&self, ty: ScalarType) -> usize {
        self.spreads(ty)[0].share() / if ty.is_half() { 2 } else { 1 }
    }

    /// The arguments are whether it is the right factor, the lane and the element.
    pub(super) fn in_tile(&mut self, ty: ScalarType, arguments: &[Value]) -> Lowered<Value> {
        let [is_right, lane, element] = arguments else { return malformed() };
        let mut scalar = |value: &Value| self.operand(value.clone()).map(|it| self.fixed(it));
        let (is_right, lane, element) = (scalar(is_right)?, scalar(lane)?, scalar(element)?);
        let [left, right] = self.spreads(ty).map(|spread| spread.place(&lane, &element));
        let chosen = |(right, left): (Expr, Expr)| {
            Value::Scalar(Expr::select(is_right.clone(), right, left))
        };
        self.array(right.into_iter().zip(left).map(chosen).collect())
    }

    pub(super) fn suits_tile_loads(&self, slice: &Place) -> bool {
        let Place::Sequence(elements) = slice else { return false };
        let Node::Cells(cells) = self.node(elements.element) else { return false };
        self.kernel.matrix_units == Some(MatrixUnits::Mma)
            && self.kernel.arrays[cells.array.0].space.is_shared()
            && cells.strides.last() == Some(&1)
    }

    pub(super) fn load_tile(
        &mut self,
        slice: &Place,
        start: Expr,
        is_transposed: bool,
    ) -> Lowered<Value> {
        let run = self.window(slice, start, TILE_RUN)?;
        let cells = self.vectors(&run, TILE_RUN).filter(|_| self.suits_tile_loads(slice));
        let Some(cell) = cells.and_then(|(_, mut cells)| cells.pop()) else { return malformed() };
        let index = self.fixed(cell.index.clone());
        self.in_subgroup(ScalarType::U32, TILE_RUN / 2, |words, present| {
            // A lane that is elsewhere has passed no check. The array has room for a run if any lane is here.
            let cell = Cell { index: Expr::select(present, index, Expr::index(0)), ..cell };
            Stmt::LoadTile(words, cell, is_transposed, Alignment::Unknown)
        })
    }

    /// The arguments are the arrays of a lane's left words, right words and sums.
    pub(super) fn multiply_tiles(&mut self, ty: ScalarType, arrays: &[Value]) -> Lowered<Value> {
        let mut operands = Vec::new();
        for array in arrays {
            let Value::Array { elements, .. } = array else { return malformed() };
            for index in 0..elements.fixed_len()? {
                let operand = self.operand(Value::reference(elements.at(&Expr::index(index))))?;
                operands.push(self.fixed(operand));
            }
        }
        self.in_subgroup(ScalarType::F32, self.words_per_lane(ScalarType::F32), |sums, present| {
            let or_zero = |it: Expr| {
                let zero = Expr::constant(it.ty, 0);
                Expr::select(present.clone(), it, zero)
            };
            Stmt::MultiplyTiles(sums, ty, operands.into_iter().map(or_zero).collect())
        })
    }

    /// An array of the `len` results of a statement that all lanes run.
    fn in_subgroup(
        &mut self,
        ty: ScalarType,
        len: usize,
        statement: impl FnOnce(Vec<VarId>, Expr) -> Stmt,
    ) -> Lowered<Value> {
        let results = Vec::from_iter((0..len).map(|_| self.kernel.new_var(UNNAMED, ty, false)));
        self.together(Scope::Subgroup, |lowering, present| {
            lowering.statements.push(statement(results.clone(), present));
            Ok(Value::UNIT)
        })?;
        self.array(results.into_iter().map(|var| Value::Scalar(self.kernel.read(var))).collect())
    }
}
