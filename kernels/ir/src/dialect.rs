//! The languages that drivers compile.

use std::fmt;

use crate::matrix::MatrixUnits;

/// A C-like language for kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// CUDA C++, as NVRTC takes it.
    Cuda,
    /// HIP, as hiprtc takes it.
    Hip,
    /// OpenCL C 1.2.
    OpenCl,
}

impl Dialect {
    /// Whether a group votes through a flag in shared memory. OpenCL 1.2 has no other way, and HIP's
    /// `__syncthreads_or` takes 256 bytes of shared memory, which the runtime does not count.
    pub(crate) fn votes_by_flag(self) -> bool {
        self != Self::Cuda
    }

    /// The matrix units that recent devices have, if their subgroups have this many lanes. OpenCL does not tell.
    #[doc(hidden)]
    pub fn matrix_units(self, lanes: usize) -> Option<MatrixUnits> {
        match (self, lanes) {
            (Self::Cuda, 32) => Some(MatrixUnits::Mma),
            (Self::Hip, 32) => Some(MatrixUnits::Wmma),
            (Self::Hip, 64) => Some(MatrixUnits::Mfma),
            _ => None,
        }
    }

    /// The width of a subgroup on the commonest devices that compile it.
    #[doc(hidden)]
    pub fn usual_subgroup_size(self) -> usize {
        match self {
            Self::Cuda => 32,
            Self::Hip => 64,
            Self::OpenCl => 1,
        }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cuda => "CUDA C",
            Self::Hip => "HIP",
            Self::OpenCl => "OpenCL C",
        })
    }
}

/// A kernel that a user wrote in some of the dialects.
#[derive(Clone, Debug)]
pub struct Native {
    /// The entry point's name.
    pub entry: String,
    /// A translation unit for each dialect.
    pub sources: Vec<(Dialect, String)>,
}
