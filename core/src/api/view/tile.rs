//! Tiles of matrices that a subgroup multiplies, with the device's matrix units where it has those.
//!
//! Each lane holds an equal share of a tile. The arrays here have room for a whole one, which is a lane's share on the
//! host; on a device, `per_lane` makes them shorter. The IR's `TileLayout` says which elements a lane has.

use anabranch_lang::__private::tiles::{
    has_matrix_units, in_tile, load_runs, load_runs_transposed, multiply, per_lane,
    suits_tile_loads,
};
use anabranch_lang::__private::{Record, device};
use anabranch_lang::lang::{bf16, f16, subgroup_lane, subgroup_shuffle, subgroup_size};
use anabranch_lang::{Float, Number};

use super::in_kernel::{View, ViewMut};

/// The number of rows of a tile, and of columns.
pub const TILE_SIDE: usize = anabranch_ir::TILE_SIDE;

const ELEMENTS: usize = TILE_SIDE * TILE_SIDE;

/// A word has two elements of a factor, the first in its low half.
const WORDS: usize = ELEMENTS / 2;

mod sealed {
    pub trait Sealed {}
}

/// What the factors of a product of tiles hold: `f16` or `bf16`.
#[device(crate = "crate")]
pub trait TileElement: Float + sealed::Sealed {
    #[doc(hidden)]
    fn to_low_half(self) -> u32;
    #[doc(hidden)]
    fn of_low_half(word: u32) -> f32;
}

macro_rules! tile_elements {
    ($($ty:ident)*) => {$(
        impl sealed::Sealed for $ty {}

        #[device(crate = "crate")]
        impl TileElement for $ty {
            fn to_low_half(self) -> u32 {
                self.to_bits() as u32
            }

            fn of_low_half(word: u32) -> f32 {
                $ty::from_bits(word as u16).to_f32()
            }
        }
    )*};
}

tile_elements!(f16 bf16);

/// The left factor of a product: 16 by 16 elements, which the lanes of a subgroup hold together. See [`SumTile`].
#[derive(Debug)]
pub struct LeftTile<T> {
    words: [u32; WORDS],
    /// Only its type matters.
    _element: T,
}

/// The right factor of a product. See [`SumTile`].
#[derive(Debug)]
pub struct RightTile<T> {
    transposed: LeftTile<T>,
}

/// 16 by 16 sums in `f32`, which the lanes of a subgroup hold together.
///
/// All lanes of the subgroup make each call on a tile, with the same arguments. Otherwise the tile's values are
/// unspecified, but every access is still checked. A launch's groups must consist of whole subgroups.
///
/// ```
/// # use anabranch::prelude::*;
/// # let device = Device::best()?;
/// # let queue = device.queue(Order::InOrder)?;
/// #[kernel]
/// fn product(a: View<f16, 2>, b: View<f16, 2>, mut c: ViewMut<f32, 2>) {
///     let mut sums = SumTile::zero();
///     for depth in (0..a.shape()[1]).step_by(TILE_SIDE) {
///         sums.add_product(&LeftTile::load(a, [0, depth]), &RightTile::load(b, [depth, 0]));
///     }
///     sums.store(&mut c, [0, 0]);
/// }
///
/// let a = queue.upload(&[f16::ONE; 16 * 64])?.view([16, 64])?;
/// let c = queue.zeros(256)?.view([16, 16])?;
/// queue.launch(product(&a, &a.transposed(), &c).groups(1, device.info().subgroup_size()))?;
/// assert_eq!(queue.read_view(&c)?, [64.0; 256]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[derive(Debug)]
pub struct SumTile {
    sums: [f32; ELEMENTS],
}

impl<T> Record for LeftTile<T> {}
impl<T> Record for RightTile<T> {}
impl Record for SumTile {}

/// The index of this lane's `element` of the sums that start at `corner`.
#[device(crate = "crate")]
fn in_sums(corner: [usize; 2], element: usize) -> [usize; 2] {
    let [row, column] = in_tile::<f32>(false, subgroup_lane(), element);
    [corner[0] + row, corner[1] + column]
}

/// Faults unless a tile at `corner` lies within the view. All lanes then fault, and no index wraps.
#[device(crate = "crate")]
#[track_caller]
fn check_corner<T>(view: View<'_, T, 2>, corner: [usize; 2]) {
    view.layout.offset(view.elements, corner);
    view.layout.offset(view.elements, [corner[0] + (TILE_SIDE - 1), corner[1] + (TILE_SIDE - 1)]);
}

#[device(crate = "crate")]
impl<T: TileElement> LeftTile<T> {
    /// The tile whose first element is at `corner`. It faults unless all 256 are within the view.
    ///
    /// It is quickest from shared memory whose rows, or columns, adjoin and start at multiples of 16 bytes.
    #[track_caller]
    pub fn load(view: View<'_, T, 2>, corner: [usize; 2]) -> Self {
        Self::load_as(view, corner, false)
    }

    /// `is_right` says that it is the transpose of a right factor.
    #[track_caller]
    fn load_as(view: View<'_, T, 2>, corner: [usize; 2], is_right: bool) -> Self {
        check_corner(view, corner);
        let (lane, [top, left]) = (subgroup_lane(), corner);
        // Each eight lanes name the runs of a quarter of the tile, and each quarter gives all lanes a word. The words that
        // an instruction takes together have to come in turn, or the compiler moves them at each use.
        let (first, second, run) = (lane / 8 % 2 * 8, lane / 16 * 8, lane % 8);
        let [row, depth] =
            if is_right { [top + second, left + first] } else { [top + first, left + second] };
        let in_order = |mut words: [u32; WORDS]| {
            if is_right {
                words.swap(1, 2);
            }
            words
        };
        let words = if suits_tile_loads(view.elements) && view.is_row_major() {
            in_order(load_runs(
                view.elements,
                view.layout.offset(view.elements, [row + run, depth]),
            ))
        } else if suits_tile_loads(view.elements) && view.transposed().is_row_major() {
            in_order(load_runs_transposed(
                view.elements,
                view.layout.offset(view.elements, [row, depth + run]),
            ))
        } else {
            let index = |element: usize| {
                let [row, depth] = in_tile::<T>(is_right, lane, element);
                [top + row, left + depth]
            };
            let are_neighbours = in_tile::<T>(is_right, 0, 1)[1] == 1;
            per_lane::<T, _, WORDS, _>(|word| {
                let [low, high] = if are_neighbours {
                    view.load_vector::<2>(index(2 * word))
                } else {
                    [view[index(2 * word)], view[index(2 * word + 1)]]
                };
                low.to_low_half() | high.to_low_half() << 16
            })
        };
        Self { words, _element: T::ZERO }
    }

    /// The elements of a row at the depths `2 * pair` and the next, on a device without matrix units.
    fn pair(&self, row: usize, pair: usize) -> [f32; 2] {
        let share = self.words.len();
        let word = if share == WORDS {
            self.words[row * TILE_SIDE / 2 + pair]
        } else if subgroup_size() < TILE_SIDE {
            // All lanes ask for rows that are at the same place in their owners' shares.
            let own = self.words[row / subgroup_size() * TILE_SIDE / 2 + pair];
            subgroup_shuffle(own, row % subgroup_size())
        } else {
            subgroup_shuffle(self.words[pair % share], pair / share * TILE_SIDE + row)
        };
        [T::of_low_half(word), T::of_low_half(word >> 16)]
    }
}

#[device(crate = "crate")]
impl<T: TileElement> RightTile<T> {
    /// As [`LeftTile::load`].
    #[track_caller]
    pub fn load(view: View<'_, T, 2>, corner: [usize; 2]) -> Self {
        Self { transposed: LeftTile::load_as(view.transposed(), [corner[1], corner[0]], true) }
    }
}

#[device(crate = "crate")]
impl SumTile {
    /// A tile of zeroes.
    pub fn zero() -> Self {
        Self { sums: per_lane::<f32, _, ELEMENTS, _>(|_| 0.0) }
    }

    /// As [`LeftTile::load`].
    #[track_caller]
    pub fn load<T: Float>(view: View<'_, T, 2>, corner: [usize; 2]) -> Self {
        check_corner(view, corner);
        Self {
            sums: per_lane::<f32, _, ELEMENTS, _>(|element| view[in_sums(corner, element)].cast()),
        }
    }

    /// Adds `left` times `right`. The products are exact; the order and the rounding of their sums are the device's.
    pub fn add_product<T: TileElement>(&mut self, left: &LeftTile<T>, right: &RightTile<T>) {
        if has_matrix_units::<T>() {
            self.sums = multiply::<T>(left.words, right.transposed.words, self.sums);
            return;
        }
        for element in 0..self.sums.len() {
            let [row, column] = in_sums([0, 0], element);
            for pair in 0..TILE_SIDE / 2 {
                let (a, b) = (left.pair(row, pair), right.transposed.pair(column, pair));
                self.sums[element] += a[0] * b[0] + a[1] * b[1];
            }
        }
    }

    /// Stores the tile, rounded to `T`, with its first element at `corner`. Other lanes see it after a barrier.
    #[track_caller]
    pub fn store<T: Float>(&self, view: &mut ViewMut<'_, T, 2>, corner: [usize; 2]) {
        check_corner(view.as_view(), corner);
        for element in 0..self.sums.len() {
            view[in_sums(corner, element)] = self.sums[element].cast();
        }
    }
}
