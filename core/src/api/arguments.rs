//! What the output of `#[kernel]` calls to bind a kernel's arguments.

use anabranch_ir::syntax::{Entry, ParamType};
use anabranch_lang::__private::{Flatten, closure_parts};
use anabranch_lang::{DeviceFn, Scalar};
use bytemuck::Pod;

use super::buffer::Buffer;
use super::launch::Call;
use crate::backend::Arg;
use crate::command::Args;
use crate::kernels::KernelSource;
use crate::memory::Accesses;
use crate::order::Mode;

/// A call, as yet without arguments, of the kernel whose source `entry` builds. The closure's type
/// identifies it.
#[inline(always)]
pub fn call<F: Fn() -> Entry + Send + Sync + 'static>(name: &'static str, entry: F) -> Call {
    Call { source: KernelSource::new(name, entry), args: Args::new(), accesses: Accesses::new() }
}

/// Passes each scalar of a value.
#[inline(always)]
pub fn pass_value<T: Flatten>(call: &mut Call, value: &T) {
    value.__flatten(&mut |ty, bits| call.args.push(Arg::Scalar { bits, size: ty.size() }));
}

/// Refuses any other value for a native kernel, which would not take a struct apart.
#[inline(always)]
pub fn require_scalar<T: Scalar>() {}

/// Passes a buffer. Its name and how it is used come from the kernel, once that is compiled.
#[inline(always)]
pub fn pass_buffer<T: Pod>(call: &mut Call, buffer: &Buffer<T>) {
    call.args.push(Arg::Buffer { start: buffer.address(), len: buffer.len() as u64 });
    call.accesses.push(buffer.region.access::<T>("", Mode::ReadWrite));
}

/// Passes a buffer if there is one. The kernel is compiled for that case.
#[inline]
pub fn pass_optional<T: Pod>(call: &mut Call, buffer: Option<&Buffer<T>>) {
    pass_presence(call, buffer.is_some());
    buffer.into_iter().for_each(|buffer| pass_buffer(call, buffer));
}

#[inline]
pub(super) fn pass_presence(call: &mut Call, is_present: bool) {
    let presence = &mut call.source.specialisation.presence;
    *presence = *presence << 1 | u64::from(is_present);
}

/// Passes the length of shared memory. Its size in bytes comes from the kernel too.
#[inline]
pub fn pass_shared(call: &mut Call, len: usize) {
    call.args.push(Arg::Shared { len: len as u64, size: 0 });
}

/// Passes a closure's source, and what it has captured.
#[inline]
pub fn pass_closure<F>(call: &mut Call, closure: &DeviceFn<F>) {
    let (source, captured) = closure_parts(closure);
    call.source.specialisation.closures.push(source);
    captured.iter().for_each(|word| pass_value(call, word));
}

/// A value, or a `#[device]` struct that holds slices.
#[diagnostic::on_unimplemented(
    message = "the host cannot pass a value of type `{Self}` to a kernel",
    note = "use `bool`, floats, integers of up to 64 bits, and arrays, tuples, `Option`s and `#[device]` types of these",
    note = "a `#[device]` struct may also hold slices of `Pod` elements; for an enum or a `bool`, use `Packed<T>`"
)]
pub trait Parameter {
    /// What the host holds in its place.
    type Owned;
    /// What a kernel's caller passes in its place.
    type Passed<'a>;

    /// Its description.
    fn ty() -> ParamType;
    /// Passes a field.
    fn pass_owned(call: &mut Call, argument: &Self::Owned);
    /// Passes an argument.
    fn pass(call: &mut Call, argument: Self::Passed<'_>);
}

#[diagnostic::do_not_recommend]
impl<T: Flatten> Parameter for T {
    type Owned = T;
    type Passed<'a> = T;

    fn ty() -> ParamType {
        ParamType::Value(<T as anabranch_lang::Element>::ty())
    }

    #[inline(always)]
    fn pass_owned(call: &mut Call, argument: &T) {
        pass_value(call, argument);
    }

    #[inline(always)]
    fn pass(call: &mut Call, argument: T) {
        pass_value(call, &argument);
    }
}
