//! The spellings in which CUDA C, HIP and OpenCL C differ.

use crate::kernel::{Axis, Geometry};
use crate::scalar::ScalarType;

/// A C-like language for kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// CUDA C, as NVRTC takes it with no headers.
    Cuda,
    /// OpenCL C 1.2.
    OpenCl,
}

/// A dialect's words for what every kernel needs.
pub(super) struct Words {
    pub(super) entry: &'static str,
    pub(super) helper: &'static str,
    pub(super) global: &'static str,
    pub(super) shared: &'static str,
    pub(super) table: &'static str,
    pub(super) restrict: &'static str,
    pub(super) long: &'static str,
    pub(super) long_suffix: &'static str,
    pub(super) barrier: &'static str,
    pub(super) fetch_add: &'static str,
    pub(super) f32_from_bits: &'static str,
    pub(super) f64_from_bits: &'static str,
}

impl Dialect {
    pub(super) fn words(self) -> &'static Words {
        match self {
            Self::Cuda => &Words {
                entry: "extern \"C\" __global__",
                helper: "static __device__ inline",
                global: "",
                shared: "__shared__",
                table: "static __device__ const",
                restrict: "__restrict__",
                long: "long long",
                long_suffix: "ll",
                barrier: "__syncthreads()",
                fetch_add: "atomicAdd",
                f32_from_bits: "__uint_as_float",
                f64_from_bits: "__longlong_as_double",
            },
            Self::OpenCl => &Words {
                entry: "__kernel",
                helper: "static inline",
                global: "__global ",
                shared: "__local",
                table: "__constant",
                restrict: "restrict",
                long: "long",
                long_suffix: "l",
                barrier: "BARRIER()",
                fetch_add: "atomic_add",
                f32_from_bits: "as_float",
                f64_from_bits: "as_double",
            },
        }
    }

    /// The name of a function of C's maths library.
    pub(super) fn maths(self, name: &str, ty: ScalarType) -> String {
        let suffix = if self == Self::Cuda && ty == ScalarType::F32 { "f" } else { "" };
        format!("{name}{suffix}")
    }

    pub(super) fn geometry(self, what: Geometry, axis: Axis) -> String {
        let letter = ["x", "y", "z"][axis as usize];
        let (cuda, opencl) = match what {
            // Not `get_global_id`, which some drivers compute in 32 bits.
            Geometry::GlobalId => return format!("global_{letter}"),
            Geometry::GlobalSize => return format!("size_{letter}"),
            Geometry::LocalId => ("threadIdx", "get_local_id"),
            Geometry::GroupId => ("blockIdx", "get_group_id"),
            Geometry::GroupSize => ("blockDim", "get_local_size"),
            Geometry::GroupCount => ("gridDim", "get_num_groups"),
        };
        match self {
            Self::Cuda => format!("(u64){cuda}.{letter}"),
            Self::OpenCl => format!("(u64){opencl}({})", axis as usize),
        }
    }
}
