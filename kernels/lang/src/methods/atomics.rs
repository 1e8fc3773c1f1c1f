//! The methods of atomics.

use anabranch_ir::syntax::{Callee, Intrinsic};
use anabranch_ir::{AtomicOp, BinaryOp};
use anabranch_macros::builtin;

use crate::atomic::{Atomic, Word};

const fn atomic(op: AtomicOp) -> Callee {
    Callee::Intrinsic(Intrinsic::Atomic(op))
}

macro_rules! updates {
    ($($name:ident $op:ident),*) => {$(
        #[builtin(atomic(AtomicOp::Update(BinaryOp::$op)))]
        pub fn $name<T: Word>(cell: &Atomic<T>, value: T) -> T;
    )*};
}

updates!(fetch_add Add, fetch_min Min, fetch_max Max, fetch_and BitAnd, fetch_or BitOr, fetch_xor BitXor);

#[builtin]
pub fn fetch_sub<T: Word>(cell: &Atomic<T>, value: T) -> T {
    cell.fetch_add(T::ZERO - value)
}

#[builtin(atomic(AtomicOp::Load))]
pub fn load<T: Word>(cell: &Atomic<T>) -> T;

#[builtin(atomic(AtomicOp::Swap))]
pub fn swap<T: Word>(cell: &Atomic<T>, value: T) -> T;

#[builtin]
pub fn store<T: Word>(cell: &Atomic<T>, value: T) {
    cell.swap(value);
}

#[builtin(atomic(AtomicOp::CompareExchange))]
pub fn compare_exchange<T: Word>(cell: &Atomic<T>, current: T, new: T) -> Result<T, T>;
