//! Small kernels that find out what Vulkan leaves to a driver. Each runs when its answer is first needed.

use std::mem::ManuallyDrop;

use anabranch_core::backend::{Arg, DriverResult, Grid, Op};
use anabranch_ir::syntax::{Body, Entry, ParamType, Specialisation};
use anabranch_ir::{
    Encode, Kernel, MatrixUnits, ScalarType, Spread, TILE_SIDE, TileLayout, Type, lower,
    unoptimised,
};
use anabranch_lang::__private::closure_parts;
use anabranch_lang::{Float, device_fn};

use crate::command::{Command, FaultSlots};
use crate::context::Context;
use crate::memory::Reader;
use crate::pipeline;
use crate::program::Program;
use crate::spirv::{LayoutProbe, Shape, Target};
use crate::stream::VulkanStream;

/// Whether the device's `Fma` rounds once. Vulkan promises that this is the same everywhere.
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
    let program = &Program::compile(context, kernel, &|_| true)?;
    let (grid, slots) = (
        &Grid { groups: [1; 3], group_size: [1; 3], items: [1; 3] },
        Box::leak(Box::new(FaultSlots::new(context, 1)?)),
    );
    // SAFETY: the kernel takes those scalars, and touches only its fault slot, which is never freed.
    unsafe {
        VulkanStream::run_alone(
            context,
            Command::new(context, Op::Launch { program, grid, args, slot: Some(0) }, slots)?,
        )?;
        Ok(!slots.take(0..1).is_empty())
    }
}

/// The device's cooperative matrices, unless the IR cannot describe how their elements are spread over the `lanes`.
pub(crate) fn matrix_units(context: &'static Context, lanes: usize) -> Option<MatrixUnits> {
    let (matrices, layout) =
        (context.features.matrices?, tile_layout(context, lanes, ScalarType::F16)?);
    let takes_bf16 =
        matrices.takes_bf16 && tile_layout(context, lanes, ScalarType::BF16) == Some(layout);
    Some(MatrixUnits::Cooperative { lanes, layout, takes_bf16 })
}

fn tile_layout(context: &'static Context, lanes: usize, factors: ScalarType) -> Option<TileLayout> {
    let shape = &Shape { group_size: [lanes as u32, 1, 1], shared_slices: Default::default() };
    let probe = LayoutProbe { lanes, factors };
    let shader =
        probe.shader(Target { features: &context.features, fuses: &|_| true, shape }).ok()?;
    let (pipeline, words) = (pipeline::build(context, "tile_layout", &shader).ok()?, probe.input());
    let buffer =
        ManuallyDrop::new(context.memory.holding(bytemuck::cast_slice(&words), Reader::Host).ok()?);
    // SAFETY: the pipeline touches only the buffer, which is mapped and is freed only if it is idle.
    let [left, right, sums] = unsafe {
        VulkanStream::run_alone(context, Command::probe(pipeline, &buffer)).ok()?;
        let buffer = ManuallyDrop::into_inner(buffer);
        probe.shares(std::slice::from_raw_parts(buffer.on_host(), words.len()))
    }
    .map(|shares| Spread::fitting(&shares));
    let (left, right, sums) = (left?, right?.transposed(), sums?);
    let suits = left.share() == right.share()
        && left.share() >= 2
        && sums.share() * lanes == TILE_SIDE * TILE_SIDE;
    suits.then_some(TileLayout { left, right, sums })
}
