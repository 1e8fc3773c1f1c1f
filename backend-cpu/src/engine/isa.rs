//! The vector instructions that the engine uses, which are chosen at run time.
//!
//! Its loops are plain Rust over blocks of lanes, which rustc vectorises once for each choice.

use super::mask::{BLOCK, Block, LaneBits};
use crate::memory::HostWord;

/// A function of some state and an argument, for one instruction set.
pub(super) type Compiled<S, A> = Box<dyn Fn(&mut S, &A) + Send + Sync>;

/// An instruction set that this host has.
#[derive(Clone, Copy)]
pub(crate) struct Isa {
    /// With the rest of x86-64-v3.
    has_avx2: bool,
}

impl Isa {
    /// What every host of the target has, such as SSE2 or Neon.
    pub(crate) const BASELINE: Self = Self { has_avx2: false };

    pub(crate) fn best() -> Self {
        #[cfg(target_arch = "x86_64")]
        return Self { has_avx2: x86::has_avx2() };
        #[cfg(not(target_arch = "x86_64"))]
        Self::BASELINE
    }

    pub(crate) fn name(self) -> &'static str {
        if self.has_avx2 { "AVX2" } else { std::env::consts::ARCH }
    }

    /// Whether `mul_add` is one instruction.
    pub(super) fn has_fma(self) -> bool {
        self.has_avx2 || cfg!(target_arch = "aarch64")
    }

    /// Runs `work` as compiled for this instruction set, which takes that it is `#[inline(always)]`.
    #[inline(always)]
    pub(super) fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[inline(never)]
        fn with_baseline<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[cfg(target_arch = "x86_64")]
        if self.has_avx2 {
            // SAFETY: the host has these instructions.
            return unsafe { x86::with_avx2(work) };
        }
        with_baseline(work)
    }

    /// The same for a function that is called later, and that then needs no choice.
    pub(super) fn routine<S, A>(
        self,
        work: impl Fn(&mut S, &A) + Send + Sync + 'static,
    ) -> Compiled<S, A> {
        #[cfg(target_arch = "x86_64")]
        if self.has_avx2 {
            // SAFETY: the host has these instructions.
            return unsafe { x86::routine_with_avx2(work) };
        }
        Box::new(work)
    }

    /// Whether [`Isa::load`] may also be given cells that belong to other commands, if what they hold is not used.
    #[inline(always)]
    pub(super) fn can_load_gaps(self) -> bool {
        self.has_avx2
    }

    #[inline(always)]
    pub(super) fn load<W: HostWord>(self, cells: &[W::Cell; BLOCK]) -> Block<W> {
        let mut block = [W::zeroed(); BLOCK];
        #[cfg(target_arch = "x86_64")]
        if self.has_avx2 {
            // SAFETY: the host has these instructions, and both are blocks of `W`.
            unsafe { x86::load(cells.as_ptr().cast(), &mut block) };
            return block;
        }
        block.iter_mut().zip(cells).for_each(|(word, cell)| *word = W::load(cell));
        block
    }

    #[inline(always)]
    pub(super) fn store<W: HostWord>(self, block: Block<W>, cells: &[W::Cell; BLOCK]) {
        #[cfg(target_arch = "x86_64")]
        if self.has_avx2 {
            // SAFETY: the host has these instructions, and the cells are a block of `W` that may be written.
            return unsafe { x86::store(&block, cells.as_ptr().cast_mut().cast()) };
        }
        block.into_iter().zip(cells).for_each(|(word, cell)| word.store(cell));
    }
}

/// A bit for each lane whose `bool` is true.
#[inline(always)]
pub(super) fn lanes_where(holds: Block<u8>) -> LaneBits {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_mm_movemask_epi8, _mm_slli_epi16};
        let parts = holds.as_chunks::<16>().0.iter().rev();
        // SAFETY: every x86-64 has SSE2.
        let bits = |part: [u8; 16]| unsafe {
            _mm_movemask_epi8(_mm_slli_epi16::<7>(bytemuck::cast(part)))
        };
        parts.fold(0u64, |higher, part| higher << 16 | bits(*part) as u64) as LaneBits
    }
    #[cfg(not(target_arch = "x86_64"))]
    holds.iter().rfold(0, |higher, holds| higher << 1 | LaneBits::from(holds & 1))
}

/// Rust has no atomic vectors. These moves are assembly, which acts as a relaxed atomic access of each aligned scalar,
/// so items may race for them. A load has no effect, whoever else writes.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m128i, __m256i};
    use std::arch::{asm, is_x86_feature_detected as has};

    use super::{Block, Compiled, HostWord};

    pub(super) fn has_avx2() -> bool {
        has!("avx2")
            && has!("fma")
            && has!("bmi1")
            && has!("bmi2")
            && has!("lzcnt")
            && has!("popcnt")
    }

    #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
    pub(super) fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    /// A closure has the features of the function that it is written in.
    #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
    pub(super) fn routine_with_avx2<S, A>(
        work: impl Fn(&mut S, &A) + Send + Sync + 'static,
    ) -> Compiled<S, A> {
        Box::new(move |state, argument| work(state, argument))
    }

    /// # Safety
    /// `from` is a block of aligned cells of `W`.
    #[inline]
    #[target_feature(enable = "avx")]
    pub(super) unsafe fn load<W: HostWord>(from: *const u8, to: &mut Block<W>) {
        let (wide, rest) = bytemuck::cast_slice_mut::<W, u8>(to).as_chunks_mut::<32>();
        for (i, part) in wide.iter_mut().enumerate() {
            let vector: __m256i;
            // SAFETY: these bytes are within the block.
            unsafe {
                asm!("vmovdqu {}, [{}]", out(ymm_reg) vector, in(reg) from.add(32 * i), options(nostack, readonly, preserves_flags))
            };
            *part = bytemuck::cast(vector);
        }
        if let Some(part) = rest.first_chunk_mut::<16>() {
            let vector: __m128i;
            // SAFETY: these bytes are the whole block.
            unsafe {
                asm!("vmovdqu {}, [{}]", out(xmm_reg) vector, in(reg) from, options(nostack, readonly, preserves_flags))
            };
            *part = bytemuck::cast(vector);
        }
    }

    /// # Safety
    /// `to` is a block of aligned cells of `W`.
    #[inline]
    #[target_feature(enable = "avx")]
    pub(super) unsafe fn store<W: HostWord>(from: &Block<W>, to: *mut u8) {
        let (wide, rest) = bytemuck::cast_slice::<W, u8>(from).as_chunks::<32>();
        for (i, part) in wide.iter().enumerate() {
            let vector: __m256i = bytemuck::cast(*part);
            // SAFETY: these bytes are within the block.
            unsafe {
                asm!("vmovdqu [{}], {}", in(reg) to.add(32 * i), in(ymm_reg) vector, options(nostack, preserves_flags))
            };
        }
        if let Some(part) = rest.first_chunk::<16>() {
            let vector: __m128i = bytemuck::cast(*part);
            // SAFETY: these bytes are the whole block.
            unsafe {
                asm!("vmovdqu [{}], {}", in(reg) to, in(xmm_reg) vector, options(nostack, preserves_flags))
            };
        }
    }
}
