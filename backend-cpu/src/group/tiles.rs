//! Multiplies tiles that are spread over a subgroup as a GPU's matrix units have them.

use anabranch_ir::{Expr, ScalarType, TILE_SIDE, VarId};

use super::Group;
use crate::arithmetic;

impl Group<'_> {
    /// `items` is the whole group, which has whole subgroups.
    pub(super) fn multiply_tiles(
        &mut self,
        sums: &[VarId],
        ty: ScalarType,
        operands: &[Expr],
        items: &[u32],
    ) {
        let Some(units) = self.kernel.matrix_units else { return };
        let lanes = units.lanes();
        let mut operands = Vec::from_iter(operands.iter().map(|it| self.eval(it, items)));
        operands.iter_mut().for_each(|values| values.resize(items.len(), values[0]));
        let earlier = operands.split_off(sums.len());
        let (left, right) = operands.split_at(sums.len() / 2);
        let [left, right] = [left, right].map(|words| {
            let mut tiles = vec![[[0f32; TILE_SIDE]; TILE_SIDE]; items.len() / lanes];
            for element in 0..sums.len() {
                let half = |word: &u64| word >> (element % 2 * 16) & 0xffff;
                let mut values = Vec::from_iter(words[element / 2].iter().map(half));
                arithmetic::cast(ty, ScalarType::F32, &mut values);
                for (item, bits) in values.into_iter().enumerate() {
                    let [line, depth] = units.in_factor(item % lanes, element);
                    tiles[item / lanes][line][depth] = f32::from_bits(bits as u32);
                }
            }
            tiles
        });
        for (element, (var, mut values)) in sums.iter().zip(earlier).enumerate() {
            for (item, bits) in values.iter_mut().enumerate() {
                let [row, column] = units.in_sums(item % lanes, element);
                let pairs = left[item / lanes][row].iter().zip(&right[item / lanes][column]);
                let sum = pairs.fold(f32::from_bits(*bits as u32), |sum, (a, b)| sum + a * b);
                *bits = sum.to_bits().into();
            }
            self.set(*var, values, items, false);
        }
    }
}
