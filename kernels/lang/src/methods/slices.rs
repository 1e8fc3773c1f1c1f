//! The methods of slices.

use anabranch_ir::Data;
use anabranch_ir::syntax::{Callee, Intrinsic};
use anabranch_macros::builtin;

#[builtin(Callee::Intrinsic(Intrinsic::Len))]
pub fn len<T>(slice: &[T]) -> usize;

#[builtin]
pub fn is_empty<T>(slice: &[T]) -> bool {
    slice.len() == 0
}

#[builtin(Callee::Intrinsic(Intrinsic::Get))]
pub fn get<T>(slice: &[T], index: usize) -> Option<&T>;

#[builtin(Callee::Intrinsic(Intrinsic::Get))]
pub fn get_mut<T>(slice: &mut [T], index: usize) -> Option<&mut T>;

#[builtin(Callee::Intrinsic(Intrinsic::GetUnchecked))]
pub fn get_unchecked<T>(slice: &[T], index: usize) -> &T;

#[builtin(Callee::Intrinsic(Intrinsic::GetUnchecked))]
pub fn get_unchecked_mut<T>(slice: &mut [T], index: usize) -> &mut T;

#[builtin]
pub fn split_at<T>(slice: &[T], middle: usize) -> (&[T], &[T]) {
    (&slice[..middle], &slice[middle..])
}

#[builtin]
pub fn split_at_mut<T>(slice: &mut [T], middle: usize) -> (&mut [T], &mut [T]) {
    (&mut slice[..middle], &mut slice[middle..])
}

/// `mem::swap`.
#[builtin]
pub fn swap_values<T: Data>(a: &mut T, b: &mut T) {
    (*a, *b) = (*b, *a);
}

#[builtin]
pub fn swap<T: Data>(slice: &mut [T], a: usize, b: usize) {
    swap_values(&mut slice[a], &mut slice[b]);
}

#[builtin]
pub fn fill<T: Data>(slice: &mut [T], value: T) {
    for i in 0..slice.len() {
        *slice.get_unchecked_mut(i) = value;
    }
}

#[builtin]
pub fn copy_from_slice<T: Data>(slice: &mut [T], from: &[T]) {
    assert!(slice.len() == from.len());
    for i in 0..slice.len() {
        *slice.get_unchecked_mut(i) = *from.get_unchecked(i);
    }
}
