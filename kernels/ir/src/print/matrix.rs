//! Prints the instructions of matrix units, and asynchronous copies. NVIDIA's OpenCL takes the same PTX as CUDA.

use super::unit::Unit;
use crate::dialect::Dialect;
use crate::expr::{Cell, Expr, VarId};
use crate::matrix::MatrixUnits;
use crate::scalar::ScalarType;

const MFMA: &str = r"typedef u32 tile_words __attribute__((ext_vector_type(2)));
typedef f32 tile_sums __attribute__((ext_vector_type(4)));
typedef _Float16 tile_f16 __attribute__((ext_vector_type(4)));
typedef short tile_bf16 __attribute__((ext_vector_type(4)));
#define MULTIPLY_f16(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16((tile_f16)a, (tile_f16)b, c, 0, 0, 0)
#define MULTIPLY_bf16(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16bf16_1k((tile_bf16)a, (tile_bf16)b, c, 0, 0, 0)";

/// RDNA 4 spreads tiles as we do. RDNA 3 wants a whole row or column in each lane, and gives the even rows of the sums
/// to the lower half of the lanes; so there the left factor's rows are interleaved.
const WMMA: &str = r"typedef u32 tile_words __attribute__((ext_vector_type(4)));
typedef f32 tile_sums __attribute__((ext_vector_type(8)));
#ifdef __GFX12__
typedef _Float16 tile_f16 __attribute__((ext_vector_type(8)));
typedef short tile_bf16 __attribute__((ext_vector_type(8)));
#define MULTIPLY(T, a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_##T##_w32_gfx12((tile_##T)a, (tile_##T)b, c)
#else
typedef _Float16 tile_f16 __attribute__((ext_vector_type(16)));
typedef short tile_bf16 __attribute__((ext_vector_type(16)));
typedef u32 tile_line __attribute__((ext_vector_type(8)));
static __device__ inline tile_line whole_line(tile_words own, int line) {
    tile_line all;
    for (int i = 0; i < 8; i++) all[i] = __shfl((u32)own[i % 4], line + i / 4 * 16);
    return all;
}
#define MULTIPLY(T, a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_##T##_w32( \
    (tile_##T)whole_line(a, rank % 2 * 8 + rank % 16 / 2), (tile_##T)whole_line(b, rank % 16), c)
#endif
#define MULTIPLY_f16(a, b, c) MULTIPLY(f16, a, b, c)
#define MULTIPLY_bf16(a, b, c) MULTIPLY(bf16, a, b, c)";

/// The operands of inline PTX, all with one constraint.
fn constrained<'a>(constraint: &str, operands: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(operands.into_iter().map(|it| format!("\"{constraint}\"({it})"))).join(", ")
}

impl Unit<'_> {
    pub(super) fn multiply_tiles(
        &mut self,
        sums: &[VarId],
        ty: ScalarType,
        operands: &[Expr],
    ) -> String {
        let (sums, ty) = (Vec::from_iter(sums.iter().map(|var| self.var(*var))), ty.name());
        let operands = self.arguments(operands);
        let (factors, earlier) = operands.split_at(sums.len());
        let (left, right) = factors.split_at(sums.len() / 2);
        if self.kernel.matrix_units == Some(MatrixUnits::Mma) {
            // One instruction gives eight columns.
            let columns = |half: usize| {
                format!(
                    "asm volatile(\"mma.sync.aligned.m16n8k16.row.col.f32.{ty}.{ty}.f32 {{%0, %1, %2, %3}}, \
                     {{%4, %5, %6, %7}}, {{%8, %9}}, {{%10, %11, %12, %13}};\" : {} : {}, {});",
                    constrained("=f", &sums[4 * half..][..4]),
                    constrained("r", left.iter().chain([&right[half], &right[half + 2]])),
                    constrained("f", &earlier[4 * half..][..4]),
                )
            };
            return format!("{{ {} {} }}", columns(0), columns(1));
        }
        self.define(if self.kernel.matrix_units == Some(MatrixUnits::Mfma) { MFMA } else { WMMA });
        let [left, right, earlier] = [left, right, earlier].map(|it| it.join(", "));
        let unpack =
            String::from_iter(sums.iter().enumerate().map(|(i, sum)| format!(" {sum} = c[{i}];")));
        format!(
            "{{ tile_words a = {{{left}}}, b = {{{right}}}; tile_sums c = {{{earlier}}}; \
             c = MULTIPLY_{ty}(a, b, c);{unpack} }}"
        )
    }

    /// For aligned runs.
    pub(super) fn load_tile(
        &mut self,
        words: &[VarId],
        cell: &Cell,
        is_transposed: bool,
    ) -> String {
        format!(
            "asm volatile(\"ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {{%0, %1, %2, %3}}, [%4];\" : {} : \"r\"({}) : \"memory\");",
            if is_transposed { ".trans" } else { "" },
            constrained("=r", &Vec::from_iter(words.iter().map(|var| self.var(*var)))),
            self.shared_address(cell),
        )
    }

    /// For aligned cells.
    pub(super) fn copy_async(&mut self, to: &Cell, from: &Cell) -> String {
        format!(
            "asm volatile(\"cp.async.cg.shared.global [%0], [%1], 16;\" :: \"r\"({}), \"l\"(&{}) : \"memory\");",
            self.shared_address(to),
            self.cell(from),
        )
    }

    fn shared_address(&mut self, cell: &Cell) -> String {
        let convert =
            if self.dialect == Dialect::Cuda { "__cvta_generic_to_shared" } else { "(u64)" };
        format!("(u32){convert}(&{})", self.cell(cell))
    }
}

/// The instruction takes only a constant. Waiting for all sets is never wrong.
pub(super) fn await_copies(sets: &Expr) -> String {
    let sets = sets.as_constant().unwrap_or(0).min(32);
    format!("asm volatile(\"cp.async.commit_group; cp.async.wait_group {sets};\" ::: \"memory\");")
}
