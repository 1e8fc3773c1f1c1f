//! The methods of `Option`.

use anabranch_ir::Data;
use anabranch_macros::builtin;

#[builtin]
pub fn unwrap<T: Data>(option: Option<T>) -> T {
    let Some(value) = option else { panic!() };
    value
}

#[builtin]
pub fn unwrap_or<T: Data>(option: Option<T>, otherwise: T) -> T {
    if let Some(value) = option { value } else { otherwise }
}

#[builtin]
pub fn copied<T: Data>(option: Option<&T>) -> Option<T> {
    if let Some(value) = option { Some(*value) } else { None }
}
