//! Finds out whether a device's `Fma` rounds once. Vulkan leaves that open, but promises that it is the same everywhere.

use anabranch_core::backend::{Arg, DriverResult, Grid, Op, Stream};
use anabranch_ir::syntax::{Body, Entry, ParamType, Specialisation};
use anabranch_ir::{Encode, Kernel, Type, lower, unoptimised};
use anabranch_lang::__private::closure_parts;
use anabranch_lang::{Float, device_fn};

use crate::context::Context;
use crate::program::Program;
use crate::stream::VulkanStream;

pub(crate) fn fuses<T: Float + Encode>(context: &'static Context) -> bool {
    // The product of these is just below 1, and rounds to 1.
    let args = [T::ONE + T::EPSILON, T::ONE - T::EPSILON]
        .map(|it| Arg::Scalar { bits: it.encode(), size: size_of::<T>() });
    let fault_if_fused = device_fn!(|a: T, b: T| assert!(a.mul_add(b, -T::ONE) == T::ZERO));
    let (closure, scalar) = (closure_parts(&fault_if_fused).0, Type::Scalar(<T as Encode>::TYPE));
    let types = [(closure.captures)(), scalar.clone(), scalar];
    let signature = types.into_iter().map(|ty| ("operand", ParamType::Value(ty))).collect();
    let entry = Entry {
        name: "fault_if_fused",
        signature,
        subgroup_size: None,
        body: Body::Rust(closure.callee),
    };
    let kernel = lower(entry, &Specialisation::default(), 1, None);
    kernel.is_ok_and(|kernel| faults(context, &unoptimised(&kernel), &args).unwrap_or(false))
}

fn faults(context: &'static Context, kernel: &Kernel, args: &[Arg]) -> DriverResult<bool> {
    let (program, mut stream) =
        (&Program::compile(context, kernel, &|_| true)?, VulkanStream::new(context)?);
    let grid = &Grid { groups: [1; 3], group_size: [1; 3], items: [1; 3] };
    // SAFETY: the kernel takes those scalars, and touches only its fault slot.
    unsafe { stream.run(Op::Launch { program, grid, args, slot: Some(0) }, None, &[]) }?;
    // The device may still be using a stream for which the wait has failed.
    let stream = Box::leak(Box::new(stream));
    stream.finish().and_then(|()| stream.take_faults(0..1)).map(|faults| !faults.is_empty())
}
