//! Which lane of a subgroup holds which elements of a tile.
//!
//! A *position* in a tile is its row times 16 plus its column. On all known hardware, each bit of a lane's number, and of
//! an element's number within its lane, stands for one bit of the position.

use crate::expr::Expr;
use crate::ops::BinaryOp::{Add, Div, Mul, Rem};

/// The number of rows of a tile, and of columns.
pub const TILE_SIDE: usize = 16;

/// The bits of a position that are its row, and those that are its column.
pub(crate) const ROW: [u8; 4] = [16, 32, 64, 128];
pub(crate) const COLUMN: [u8; 4] = [1, 2, 4, 8];

/// How the tiles of a product are spread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TileLayout {
    /// The left factor.
    pub left: Spread,
    /// The transpose of the right factor, of which a lane has as many elements.
    pub right: Spread,
    /// The sums, of which no two lanes have the same.
    pub sums: Spread,
}

impl TileLayout {
    /// That of AMD's units, and of plain arithmetic: a lane has neighbours along the depth of a factor.
    pub(crate) fn plain(lanes: usize) -> Self {
        let bits = lanes.ilog2() as usize;
        let (low_rows, high_rows) = ROW.split_at(bits.min(4));
        let (low_columns, high_columns) = COLUMN.split_at(4 - (bits - low_rows.len()));
        let factor =
            Spread::new([low_rows, high_columns].concat(), [low_columns, high_rows].concat());
        Self { left: factor, right: factor, sums: factor.transposed() }
    }
}

/// What each bit of a lane's number, and of an element's, adds to the position. Lanes that differ only in bits that add
/// nothing hold the same elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    by_lane: [u8; 8],
    by_element: [u8; 8],
}

impl Spread {
    pub(crate) fn new(by_lane: impl AsRef<[u8]>, by_element: impl AsRef<[u8]>) -> Self {
        let padded = |steps: &[u8]| std::array::from_fn(|bit| steps.get(bit).copied().unwrap_or(0));
        Self { by_lane: padded(by_lane.as_ref()), by_element: padded(by_element.as_ref()) }
    }

    /// The spread in which each lane has the positions in its share, if that is one which covers the tile.
    pub fn fitting(shares: &[Vec<u8>]) -> Option<Self> {
        let first = shares.first()?;
        let bits =
            |count: usize| (0..8).map(|bit| 1 << bit).take_while(move |index| *index < count);
        let by_lane = bits(shares.len())
            .map(|lane| shares[lane].first().copied())
            .collect::<Option<Vec<_>>>()?;
        let by_element = Vec::from_iter(bits(first.len()).map(|element| first[element]));
        let mut steps =
            Vec::from_iter(by_lane.iter().filter(|step| **step != 0).chain(&by_element).copied());
        steps.sort_unstable();
        let spread = Self::new(by_lane, by_element);
        let fits = |(lane, share): (usize, &Vec<u8>)| {
            (0..spread.share())
                .map(|element| spread.position(lane, element))
                .eq(share.iter().copied())
        };
        (steps == [COLUMN, ROW].concat() && shares.iter().enumerate().all(fits)).then_some(spread)
    }

    /// With rows and columns exchanged.
    #[must_use]
    pub fn transposed(self) -> Self {
        let [by_lane, by_element] =
            [self.by_lane, self.by_element].map(|steps| steps.map(|step| step.rotate_left(4)));
        Self { by_lane, by_element }
    }

    /// The number of elements that a lane has.
    pub fn share(self) -> usize {
        1 << self.by_element.iter().filter(|step| **step != 0).count()
    }

    /// Where a lane's `element` is.
    pub fn position(self, lane: usize, element: usize) -> u8 {
        let sum = |steps: [u8; 8], index: usize| {
            (0..8).filter(|bit| index >> bit & 1 == 1).fold(0, |sum, bit| sum | steps[bit])
        };
        sum(self.by_lane, lane) | sum(self.by_element, element)
    }

    /// The same in a kernel, as a row and a column.
    pub(crate) fn place(self, lane: &Expr, element: &Expr) -> [Expr; 2] {
        [self.transposed(), self]
            .map(|it| column(it.by_lane, lane).binary(Add, column(it.by_element, element)))
    }
}

/// What the bits of `index` add to the column. Bits that stay in order are taken together.
fn column(steps: [u8; 8], index: &Expr) -> Expr {
    let (steps, mut sum, mut unit) =
        (steps.map(|step| usize::from(step) % TILE_SIDE), Expr::index(0), 1);
    for run in steps.chunk_by(|low, high| *high == 2 * low) {
        if run[0] != 0 {
            let digit = index
                .clone()
                .binary(Div, Expr::index(unit))
                .binary(Rem, Expr::index(1 << run.len()));
            sum = sum.binary(Add, digit.binary(Mul, Expr::index(run[0])));
        }
        unit <<= run.len();
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MatrixUnits;

    fn shares(
        lanes: usize,
        share: usize,
        place: impl Fn(usize, usize) -> [usize; 2],
    ) -> Vec<Vec<u8>> {
        let position = |[row, column]: [usize; 2]| (row * TILE_SIDE + column) as u8;
        (0..lanes)
            .map(|lane| (0..share).map(|element| position(place(lane, element))).collect())
            .collect()
    }

    #[test]
    fn the_vendors_layouts_fit() {
        let nvidia = |lane: usize, at: usize| {
            [lane / 4 + at / 2 % 2 * 8, lane % 4 * 2 + at % 2 + at / 4 * 8]
        };
        assert_eq!(Spread::fitting(&shares(32, 8, nvidia)), Some(MatrixUnits::Mma.layout().left));
        let cdna = |lane: usize, at: usize| [lane / 16 * 4 + at, lane % 16];
        assert_eq!(Spread::fitting(&shares(64, 4, cdna)), Some(MatrixUnits::Mfma.layout().sums));
        // RDNA 3 has each row of a factor in two lanes.
        let twice = Spread::fitting(&shares(32, 16, |lane, at| [lane % 16, at])).unwrap();
        assert_eq!((twice.share(), twice.position(19, 5)), (16, 3 * 16 + 5));
    }

    #[test]
    fn other_layouts_do_not() {
        let rotated = shares(16, 16, |lane, at| [lane, (lane + at) % 16]);
        let swapped_once = shares(16, 16, |lane, at| [lane, if lane == 7 { at ^ 1 } else { at }]);
        let (half, doubled) =
            (shares(16, 8, |lane, at| [lane, at]), shares(16, 32, |lane, at| [lane, at / 2]));
        for shares in [rotated, swapped_once, half, doubled, vec![], vec![vec![]; 4]] {
            assert_eq!(Spread::fitting(&shares), None);
        }
    }

    #[test]
    fn kernels_compute_the_same_positions() {
        let plain = [1, 4, 16, 64].map(|lanes| (lanes, TileLayout::plain(lanes).sums));
        for (lanes, spread) in plain.into_iter().chain([(32, MatrixUnits::Mma.layout().left)]) {
            let place = |lane: usize, element: usize| {
                spread
                    .place(&Expr::index(lane), &Expr::index(element))
                    .map(|it| it.as_constant().unwrap() as usize)
            };
            assert_eq!(Spread::fitting(&shares(lanes, spread.share(), place)), Some(spread));
        }
    }
}
