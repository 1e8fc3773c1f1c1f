//! Prints what the lanes of a subgroup do together.

use super::unit::Unit;
use crate::dialect::Dialect;
use crate::expr::Expr;
use crate::scalar::ScalarType;

/// NVIDIA's OpenCL has no subgroups, but takes PTX. Other drivers have Intel's extension, or those of Khronos.
const OPENCL: &str = r#"#ifdef __NV_CL_C_VERSION
static inline u32 shuffle_word(u32 a, u32 lane) {
    asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(a) : "r"(lane));
    return a;
}
static inline u64 ballot(u32 a) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; vote.sync.ballot.b32 %0, p, -1; }" : "+r"(a));
    return a;
}
#define SUBGROUP_BARRIER() asm volatile("bar.warp.sync -1;" ::: "memory")
#else
#ifdef cl_intel_subgroups
#define shuffle_word intel_sub_group_shuffle
#else
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#define shuffle_word sub_group_shuffle
#endif
#define ballot(a) sub_group_reduce_add((u64)(a) << get_sub_group_local_id())
#define SUBGROUP_BARRIER() sub_group_barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#endif"#;

/// The lanes of a wavefront are in step, so only the compiler and the caches need telling.
const HIP_BARRIER: &str = r#"#define SUBGROUP_BARRIER() { \
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront"); \
    __builtin_amdgcn_wave_barrier(); \
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront"); }"#;

impl Unit<'_> {
    pub(super) fn ballot(&mut self, holds: &Expr) -> String {
        let holds = self.bare(holds);
        match self.dialect {
            Dialect::Cuda => format!("(u64)__ballot_sync(~0u, {holds})"),
            Dialect::Hip => format!("(u64)__ballot({holds})"),
            Dialect::OpenCl => {
                self.define(OPENCL);
                format!("ballot({holds})")
            }
        }
    }

    pub(super) fn shuffle(&mut self, operands: &[Expr; 2]) -> String {
        let (ty, dialect) = (operands[0].ty, self.dialect);
        let carrier = if ty.size() < 4 { "u32" } else { ty.name() };
        let body = match dialect {
            Dialect::Cuda => format!("__shfl_sync(~0u, ({carrier})a, (int)b)"),
            Dialect::Hip => format!("__shfl(({carrier})a, (int)b)"),
            Dialect::OpenCl => {
                self.define(OPENCL);
                let word = if ty.size() == 8 { ScalarType::U64 } else { ScalarType::U32 };
                let bits = dialect.bitcast("a", ty, word);
                let low = format!("shuffle_word((u32){bits}, (u32)b)");
                let whole = match word {
                    ScalarType::U64 => {
                        format!("(u64)shuffle_word((u32)({bits} >> 32), (u32)b) << 32 | {low}")
                    }
                    _ => low,
                };
                dialect.bitcast(&whole, word, ty)
            }
        };
        self.helper("shuffle", ty, operands, &body)
    }

    pub(super) fn subgroup_barrier(&mut self) -> &'static str {
        match self.dialect {
            Dialect::Cuda => return "__syncwarp();",
            Dialect::Hip => self.define(HIP_BARRIER),
            Dialect::OpenCl => self.define(OPENCL),
        }
        "SUBGROUP_BARRIER();"
    }
}
