//! The module that shows which elements of a cooperative matrix each lane holds.

use anabranch_ir::ScalarType::{self, Bool, F32, U32, U64};
use anabranch_ir::{Kernel, TILE_SIDE, Unroll};
use spirv::{CooperativeMatrixLayout, MemoryAccess, Op, StorageClass};

use super::body::{Body, Origin};
use super::control::Jump;
use super::matrices::{Parts, SIDE};
use super::module::{Id, Module};
use super::{Shader, Target};

const ELEMENTS: usize = TILE_SIDE * TILE_SIDE;
const BUFFER: StorageClass = StorageClass::PhysicalStorageBuffer;
const ALIGNED: u32 = MemoryAccess::ALIGNED.bits();

/// A subgroup that loads tiles whose elements have their positions as their low bytes, and writes each lane's share.
///
/// Its buffer has a tile of halves, one of singles, and then room for a whole tile of words for each role and lane.
pub(crate) struct LayoutProbe {
    pub(crate) lanes: usize,
    pub(crate) factors: ScalarType,
}

impl LayoutProbe {
    /// The indices of the first words of the singles and of the shares.
    const SINGLES: usize = ELEMENTS / 2;
    const SHARES: usize = Self::SINGLES + ELEMENTS;

    /// What the buffer starts with. The high bytes make every element a normal number.
    pub(crate) fn input(&self) -> Vec<u32> {
        let halves = (0..Self::SINGLES as u32).map(|word| 0x3c01_3c00 + word * 0x0002_0002);
        let singles = (0..ELEMENTS as u32).map(|position| 0x3c00_0000 + position);
        halves.chain(singles).chain(std::iter::repeat_n(0, 3 * self.lanes * ELEMENTS)).collect()
    }

    /// The positions that each lane has of the left factor, the right factor and the sums.
    pub(crate) fn shares(&self, buffer: &[u32]) -> [Vec<Vec<u8>>; 3] {
        let share = |words: &[u32]| {
            words.iter().take_while(|word| **word != 0).map(|word| *word as u8).collect()
        };
        let mut shares = buffer[Self::SHARES..].chunks(ELEMENTS).map(share);
        [(); 3].map(|()| shares.by_ref().take(self.lanes).collect())
    }

    pub(crate) fn shader(&self, target: Target<'_>) -> Result<Shader, &'static str> {
        let kernel =
            &Kernel { subgroup_size: self.lanes, uses_subgroups: true, ..Kernel::default() };
        let mut module = Module::new(target);
        let roles = module.parts(target.features.matrices.ok_or("tiles")?, self.factors);
        let mut body = Body::new(&mut module, kernel, Origin::Routine);
        let (pushed, lane) = (body.pushed_words(3), body.rank());
        let len = (Self::SHARES + 3 * self.lanes * ELEMENTS) as u32;
        let word = body.module.words_type(1);
        let block = body.module.array_block_type(word, [0, 4, len]);
        let (address, ty) =
            (body.extract(&pushed, 4, U64), body.module.pointer_type(BUFFER, block));
        let buffer = body.typed(Op::ConvertUToPtr, ty, &[address]);
        for (role, parts) in roles.into_iter().enumerate() {
            let before = body.with_constant(Op::IMul, U32, lane, ELEMENTS as u64);
            let start = Self::SHARES + role * self.lanes * ELEMENTS;
            let share = body.with_constant(Op::IAdd, U32, before, start as u64);
            Self::write_share(&mut body, parts, buffer, share);
        }
        body.code.push(Op::Return, &[]);
        let void = body.module.declare_type(Op::TypeVoid, &[]);
        let entry = body.finish(void, None);
        module.finish(entry, kernel)
    }

    /// Writes the lane's elements of a tile to the buffer, from the index `share` on.
    fn write_share(body: &mut Body<'_, '_>, parts: Parts, buffer: Id, share: Id) {
        let (word, zero, [across, count]) =
            (body.module.words_type(1), body.module.word(0), parts.counts());
        let is_half = parts.element != body.module.value_type(F32);
        let (tile, per_word) = if is_half { (0, 2) } else { (Self::SINGLES as u32, 1) };
        let len = body.op(Op::CooperativeMatrixLengthKHR, U32, &[parts.matrix]);
        for at in 0..count {
            let corner =
                (at / across) as u32 * parts.rows * SIDE + (at % across) as u32 * parts.columns;
            let constants = [
                tile + corner / per_word,
                CooperativeMatrixLayout::RowMajorKHR as u32,
                SIDE / per_word,
            ];
            let [first, order, pitch] = constants.map(|it| body.module.word(it));
            let from = body.in_variable(BUFFER, buffer, word, &[zero, first]).id;
            let loaded = body.typed(
                Op::CooperativeMatrixLoadKHR,
                parts.matrix,
                &[from, order, pitch, ALIGNED, 4],
            );
            let (matrix, counter, label) =
                (body.variable(parts.matrix, None), body.scalar_variable(U32), body.spare_label());
            body.store(matrix, loaded);
            let before = body.with_constant(Op::IMul, U32, len, at as u64);
            body.repeat(label, Unroll::Freely, &mut |body| {
                let index = body.op(Op::Load, U32, &[counter]);
                let is_past = body.op(Op::UGreaterThanEqual, Bool, &[index, len]);
                body.when(is_past, |body| body.go(Jump::Past(label)));
                let element =
                    body.in_variable(StorageClass::Function, matrix, parts.element, &[index]);
                let mut value = body.load_from(&element, parts.element);
                if is_half {
                    let pair = body.module.pair_type(parts.element);
                    value = body.typed(Op::CompositeConstruct, pair, &[value, value]);
                }
                let (bits, within) =
                    (body.op(Op::Bitcast, U32, &[value]), body.op(Op::IAdd, U32, &[before, index]));
                let within = body.with_constant(Op::UMod, U32, within, ELEMENTS as u64);
                let place = body.op(Op::IAdd, U32, &[share, within]);
                let to = body.in_variable(BUFFER, buffer, word, &[zero, place]).id;
                body.code.push(Op::Store, &[&[to, bits, ALIGNED, 4]]);
                let next = body.with_constant(Op::IAdd, U32, index, 1);
                body.store(counter, next);
            });
        }
    }
}
