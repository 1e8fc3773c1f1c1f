//! Multiplies tiles that are spread over a subgroup as a GPU's matrix units have them.

use anabranch_ir::{MatrixUnits, ScalarType, TILE_SIDE, TileLayout};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

/// The number of elements of a tile.
const ELEMENTS: usize = TILE_SIDE * TILE_SIDE;

/// For each tile of a product, the position in it of each lane's first element, then of each lane's second, and so on.
pub(crate) struct Layout {
    pub(crate) lanes: usize,
    left: [u8; ELEMENTS],
    right: [u8; ELEMENTS],
    sums: [u8; ELEMENTS],
}

impl Layout {
    pub(crate) fn of(units: MatrixUnits) -> Self {
        let (lanes, TileLayout { left, right, sums }) = (units.lanes(), units.layout());
        let [left, right, sums] = [left, right.transposed(), sums]
            .map(|spread| std::array::from_fn(|i| spread.position(i % lanes, i / lanes)));
        Self { lanes, left, right, sums }
    }

    /// Does a `Stmt::MultiplyTiles` for one subgroup. `words` has each lane's first operand, then each lane's second,
    /// and so on. Its second half, the sums, becomes the result.
    #[inline(always)]
    pub(crate) fn multiply(&self, ty: ScalarType, words: &mut [u32; 2 * ELEMENTS]) {
        let (factors, words_of_sums) = words.split_at_mut(ELEMENTS);
        let left = self.factor(ty, &factors[..ELEMENTS / 2], &self.left);
        let right = self.factor(ty, &factors[ELEMENTS / 2..], &self.right);
        let mut sums = [0f32; ELEMENTS];
        for (&at, word) in self.sums.iter().zip(&*words_of_sums) {
            sums[usize::from(at)] = f32::from_bits(*word);
        }
        for (sums, left) in sums.chunks_exact_mut(TILE_SIDE).zip(left.chunks_exact(TILE_SIDE)) {
            for (a, right) in left.iter().zip(right.chunks_exact(TILE_SIDE)) {
                sums.iter_mut().zip(right).for_each(|(sum, b)| *sum += a * b);
            }
        }
        for (&at, word) in self.sums.iter().zip(words_of_sums) {
            *word = sums[usize::from(at)].to_bits();
        }
    }

    /// A word holds two elements.
    fn factor(&self, ty: ScalarType, words: &[u32], positions: &[u8]) -> [f32; ELEMENTS] {
        let (mut halves, mut tile) = ([0u16; ELEMENTS], [0f32; ELEMENTS]);
        for (words, positions) in words.chunks(self.lanes).zip(positions.chunks(2 * self.lanes)) {
            let (lows, highs) = positions.split_at(self.lanes);
            for ((word, &low), &high) in words.iter().zip(lows).zip(highs) {
                halves[usize::from(low)] = *word as u16;
                halves[usize::from(high)] = (word >> 16) as u16;
            }
        }
        match ty {
            ScalarType::F16 => {
                bytemuck::cast_slice::<_, f16>(&halves).convert_to_f32_slice(&mut tile)
            }
            _ => bytemuck::cast_slice::<_, bf16>(&halves).convert_to_f32_slice(&mut tile),
        }
        tile
    }
}
