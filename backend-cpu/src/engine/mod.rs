//! Runs kernels as bytecode whose instructions each work on all the items of a group, with vectors.
//!
//! [`compile()`] makes the [`Code`], and [`allocate`] gives it few registers. A register is *uniform*, is an index with a
//! [pattern](patterns), or has a scalar for each lane; which of these it is gets decided as the code runs. A [`Runner`]
//! takes the steps for the lanes of a [mask], so items go in lockstep and a barrier does nothing.

mod access;
mod allocate;
mod arithmetic;
mod atomics;
mod builder;
mod code;
mod compile;
mod draft;
mod fuse;
mod group;
mod isa;
mod lanewise;
mod liveness;
mod mask;
mod maths;
mod patterns;
mod registers;
mod runner;
mod step;
mod subgroups;

pub(crate) use code::Code;
pub(crate) use compile::compile;
pub(crate) use isa::Isa;
pub(crate) use mask::BLOCK;
pub(crate) use runner::Runner;
