//! The intrinsics that tiles are written with. The host is a subgroup of one lane, with no matrix units.

use anabranch_ir::TILE_SIDE;
use anabranch_macros::builtin;

use crate::scalar::Scalar;

/// Whether the device has matrix units for factors of `T`.
#[builtin]
#[intrinsic(HasMatrixUnits(T::TYPE))]
pub fn has_matrix_units<T: Scalar>() -> bool {
    let _ = T::TYPE;
    false
}

/// An array for a tile of `T` that has only a lane's share of the `N` words, whatever its type says.
#[builtin]
#[intrinsic(PerLane(T::TYPE))]
pub fn per_lane<T: Scalar, U, const N: usize, F: FnMut(usize) -> U>(word: F) -> [U; N] {
    let _ = T::TYPE;
    std::array::from_fn(word)
}

/// The row and the column of a lane's `element` in a tile of `T`. A right factor counts as transposed, and a tile of `f32`
/// has sums.
#[builtin]
#[intrinsic(InTile(T::TYPE))]
pub fn in_tile<T: Scalar>(_is_right: bool, _lane: usize, element: usize) -> [usize; 2] {
    let _ = T::TYPE;
    [element / TILE_SIDE, element % TILE_SIDE]
}

/// Whether the next two can read a slice.
#[builtin]
#[intrinsic(SuitsTileLoads)]
pub fn suits_tile_loads<T>(_elements: &[T]) -> bool {
    false
}

/// A lane's words of a factor. Each lane names a run of eight elements along the depth.
#[builtin]
#[intrinsic(LoadTile(false))]
pub fn load_runs<T>(_elements: &[T], _start: usize) -> [u32; 128] {
    [0; 128]
}

/// The same for runs across the depth.
#[builtin]
#[intrinsic(LoadTile(true))]
pub fn load_runs_transposed<T>(_elements: &[T], _start: usize) -> [u32; 128] {
    [0; 128]
}

/// The sums plus a product, on a device with matrix units.
#[builtin]
#[intrinsic(MultiplyTiles(T::TYPE))]
pub fn multiply<T: Scalar>(_left: [u32; 128], _right: [u32; 128], sums: [f32; 256]) -> [f32; 256] {
    let _ = T::TYPE;
    sums
}
