//! The spellings in which CUDA C, HIP and OpenCL C differ.

use crate::dialect::Dialect;
use crate::expr::Geometry;
use crate::kernel::{Kernel, Space};
use crate::scalar::ScalarType;

/// A dialect's words for what every kernel needs.
pub(super) struct Words {
    pub(super) function: &'static str,
    pub(super) helper: &'static str,
    pub(super) shared: &'static str,
    pub(super) table: &'static str,
    pub(super) restrict: &'static str,
    pub(super) long: &'static str,
    pub(super) long_suffix: &'static str,
    pub(super) barrier: &'static str,
}

impl Dialect {
    pub(super) fn words(self) -> &'static Words {
        match self {
            Self::Cuda | Self::Hip => &Words {
                function: "static __device__ __attribute__((noinline))",
                helper: "static __device__ inline",
                shared: "__shared__",
                table: "static __device__ const",
                restrict: "__restrict__",
                long: "long long",
                long_suffix: "ll",
                barrier: "__syncthreads()",
            },
            Self::OpenCl => &Words {
                function: "static __attribute__((noinline))",
                // PoCL crashes if an optimiser moves the address of shared memory into a helper.
                helper: "static inline __attribute__((always_inline))",
                shared: "__local",
                table: "__constant",
                restrict: "restrict",
                long: "long",
                long_suffix: "l",
                barrier: "BARRIER()",
            },
        }
    }

    /// What stands before the name of a kernel's entry point.
    pub(super) fn entry(self, kernel: &Kernel) -> String {
        let bounds = kernel.group_size.map(|[x, y, z]| match self {
            Self::OpenCl => format!(" __attribute__((reqd_work_group_size({x}, {y}, {z})))"),
            Self::Cuda if let Some(groups) = kernel.resident_groups => {
                format!(" __launch_bounds__({}, {groups})", x * y * z)
            }
            // NVIDIA's assembler would rather save registers than start a loop's masked loads together.
            Self::Cuda if kernel.has_masked_loads => {
                format!(" __launch_bounds__({}, 1)", x * y * z)
            }
            // Such a group fits with any number of registers. Given a bound, NVRTC recomputes addresses to save some.
            Self::Cuda if x * y * z <= 256 => String::new(),
            Self::Cuda | Self::Hip => format!(" __launch_bounds__({})", x * y * z),
        });
        let (bounds, lanes) = (bounds.unwrap_or_default(), kernel.subgroup_size);
        match self {
            Self::OpenCl if kernel.uses_subgroups => format!(
                "#ifdef cl_intel_required_subgroup_size\n__attribute__((intel_reqd_sub_group_size({lanes})))\n#endif\n\
                 __kernel{bounds} void"
            ),
            Self::OpenCl => format!("__kernel{bounds} void"),
            Self::Cuda | Self::Hip => format!("extern \"C\" __global__ void{bounds}"),
        }
    }

    /// What stands before the type in a pointer to a buffer or to shared memory, and a suffix for
    /// the name of a function that takes one.
    pub(super) fn address_space(self, space: &Space) -> (&'static str, &'static str) {
        match self {
            Self::Cuda | Self::Hip => ("", ""),
            Self::OpenCl if space.is_shared() => ("__local ", "_shared"),
            Self::OpenCl => ("__global ", ""),
        }
    }

    /// The name of a function of C's maths library.
    pub(super) fn maths(self, name: &str, ty: ScalarType) -> String {
        let suffix = if self != Self::OpenCl && ty == ScalarType::F32 { "f" } else { "" };
        format!("{name}{suffix}")
    }

    /// `value`, of type `from`, as the same bits in type `to`.
    pub(super) fn bitcast(self, value: &str, from: ScalarType, to: ScalarType) -> String {
        use ScalarType::{F32, F64};
        let (cuda, opencl) = match (from, to) {
            (F32, _) => ("__float_as_uint", "as_uint"),
            (F64, _) => ("(u64)__double_as_longlong", "as_ulong"),
            (_, F32) => ("__uint_as_float", "as_float"),
            (_, F64) => ("__longlong_as_double", "as_double"),
            _ => return format!("({})({value})", to.name()),
        };
        format!("{}({value})", if self == Self::OpenCl { opencl } else { cuda })
    }

    pub(super) fn geometry(self, what: Geometry) -> String {
        let letters = ["x", "y", "z"];
        let (cuda, opencl, axis) = match what {
            // Not `get_global_id`, which some drivers compute in 32 bits.
            Geometry::GlobalId(axis) => return format!("global_{}", letters[axis as usize]),
            Geometry::GlobalSize(axis) => return format!("size_{}", letters[axis as usize]),
            Geometry::Rank => return "(u64)rank".to_owned(),
            Geometry::GroupItems => return "(u64)items".to_owned(),
            Geometry::LocalId(axis) => ("threadIdx", "get_local_id", axis),
            Geometry::GroupId(axis) => ("blockIdx", "get_group_id", axis),
            Geometry::GroupSize(axis) => ("blockDim", "get_local_size", axis),
            Geometry::GroupCount(axis) => ("gridDim", "get_num_groups", axis),
        };
        match self {
            Self::Cuda | Self::Hip => format!("(u64){cuda}.{}", letters[axis as usize]),
            Self::OpenCl => format!("(u64){opencl}({})", axis as usize),
        }
    }

    /// A literal, or an expression that stands for one.
    pub(super) fn constant(self, ty: ScalarType, bits: u64) -> String {
        let long = self.words().long_suffix;
        let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
        let signed = bits.cast_signed();
        match ty {
            ScalarType::Bool => (bits != 0).to_string(),
            ScalarType::F32 if single.is_finite() => format!("{single:?}f"),
            ScalarType::F32 => self.bitcast(&format!("{bits:#x}u"), ty.unsigned(), ty),
            ScalarType::F64 if double.is_finite() => format!("{double:?}"),
            ScalarType::F64 => self.bitcast(&format!("{bits:#x}u{long}"), ty.unsigned(), ty),
            ScalarType::F16 | ScalarType::BF16 => format!("{bits:#x}"),
            // C has no negative literals, and the least value's magnitude does not fit its type.
            ScalarType::I32 if signed == i32::MIN.into() => format!("{} - 1", signed + 1),
            ScalarType::I64 if signed == i64::MIN => format!("{}{long} - 1", signed + 1),
            ScalarType::I64 => format!("{signed}{long}"),
            ScalarType::U32 => format!("{bits}u"),
            ScalarType::U64 => format!("{bits}u{long}"),
            _ => signed.to_string(),
        }
    }
}
