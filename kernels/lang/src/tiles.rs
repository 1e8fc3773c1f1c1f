//! The intrinsics that tiles are written with. The host is a subgroup of one lane, with no matrix units.

use anabranch_ir::MatrixUnits;
use anabranch_macros::builtin;

use crate::scalar::Scalar;

/// Whether the device has NVIDIA's units.
#[builtin]
#[intrinsic(Has(MatrixUnits::Mma))]
pub fn has_mma() -> bool {
    false
}

#[builtin]
#[intrinsic(Has(MatrixUnits::Mfma))]
fn has_mfma() -> bool {
    false
}

#[builtin]
#[intrinsic(Has(MatrixUnits::Wmma))]
fn has_wmma() -> bool {
    false
}

/// Whether it has any.
#[builtin]
pub fn has_matrix_units() -> bool {
    has_mma() || has_mfma() || has_wmma()
}

/// An array that has only a lane's share of `N` elements, whatever its type says.
#[builtin]
#[intrinsic(PerLane(N))]
pub fn per_lane<T, const N: usize, F: FnMut(usize) -> T>(element: F) -> [T; N] {
    std::array::from_fn(element)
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
