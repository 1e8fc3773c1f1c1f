//! Products of tiles, by cooperative matrices.
//!
//! A tile is one such matrix or several, which count row by row. A lane's share of the tile is its elements of the first
//! matrix, then those of the second, and so on. A [probe](super::LayoutProbe) finds out where in the tile those are, so the rest of a
//! kernel loads and stores them as scalars, with every check.

use anabranch_ir::ScalarType::{self, BF16, F32};
use anabranch_ir::{Expr, TILE_SIDE, VarId};
use spirv::{Capability, CooperativeMatrixUse as Role, FPEncoding, Op, Scope};

use super::body::Body;
use super::module::{Id, Module};
use crate::matrices::Matrices;

pub(super) const SIDE: u32 = TILE_SIDE as u32;

/// The matrices that make up one of the three tiles of a product.
#[derive(Clone, Copy)]
pub(super) struct Parts {
    /// The module's types of a matrix and of its elements.
    pub(super) matrix: Id,
    pub(super) element: Id,
    pub(super) rows: u32,
    pub(super) columns: u32,
}

impl Parts {
    /// How many there are in a row, and in all.
    pub(super) fn counts(self) -> [usize; 2] {
        [SIDE / self.columns, SIDE / self.columns * (SIDE / self.rows)].map(|it| it as usize)
    }
}

impl Module<'_> {
    /// Those of the left factor, the right factor and the sums.
    pub(super) fn parts(
        &mut self,
        Matrices { rows, columns, depth, .. }: Matrices,
        factors: ScalarType,
    ) -> [Parts; 3] {
        self.require_extension("SPV_KHR_cooperative_matrix");
        self.require(Capability::CooperativeMatrixKHR);
        let half = if factors == BF16 {
            self.require_extension("SPV_KHR_bfloat16");
            self.require(Capability::BFloat16TypeKHR);
            self.require(Capability::BFloat16CooperativeMatrixKHR);
            self.declare_type(Op::TypeFloat, &[16, FPEncoding::BFloat16KHR as u32])
        } else {
            self.require(Capability::Float16);
            self.declare_type(Op::TypeFloat, &[16])
        };
        let all = [
            (half, rows, depth, Role::MatrixAKHR),
            (half, depth, columns, Role::MatrixBKHR),
            (self.value_type(F32), rows, columns, Role::MatrixAccumulatorKHR),
        ];
        all.map(|(element, rows, columns, role)| {
            let constants =
                [Scope::Subgroup as u32, rows, columns, role as u32].map(|it| self.word(it));
            let matrix = self
                .declare_type(Op::TypeCooperativeMatrixKHR, &[&[element], &constants[..]].concat());
            Parts { matrix, element, rows, columns }
        })
    }

    pub(super) fn pair_type(&mut self, half: Id) -> Id {
        self.declare_type(Op::TypeVector, &[half, 2])
    }
}

impl Body<'_, '_> {
    pub(super) fn multiply_tiles(&mut self, results: &[VarId], ty: ScalarType, operands: &[Expr]) {
        let Some(matrices) = self.module.target.features.matrices else {
            self.module.refuse("a product of tiles on a device without matrix units");
            return;
        };
        let ([a, b, c], operands) = (self.module.parts(matrices, ty), self.values(operands));
        let (words, sums) = operands.split_at(operands.len() - results.len());
        let halves = Vec::from_iter(words.iter().flat_map(|word| self.halves_of(*word, a.element)));
        let (left, right) = halves.split_at(halves.len() / 2);
        let [left, right, sums] =
            [(a, left), (b, right), (c, sums)].map(|(parts, share)| self.assemble(parts, share));
        let ([deep, _], [across, count]) = (a.counts(), c.counts());
        for (at, (mut sum, results)) in
            sums.into_iter().zip(results.chunks(results.len() / count)).enumerate()
        {
            for depth in 0..deep {
                let operands =
                    [left[at / across * deep + depth], right[depth * across + at % across], sum];
                sum = self.typed(Op::CooperativeMatrixMulAddKHR, c.matrix, &operands);
            }
            for (var, index) in results.iter().zip(0..) {
                let element = self.op(Op::CompositeExtract, F32, &[sum, index]);
                self.assign(*var, element);
            }
        }
    }

    fn halves_of(&mut self, word: Id, half: Id) -> [Id; 2] {
        let pair = self.module.pair_type(half);
        let both = self.typed(Op::Bitcast, pair, &[word]);
        [0, 1].map(|index| self.typed(Op::CompositeExtract, half, &[both, index]))
    }

    /// The matrices of a tile, from the lane's share.
    fn assemble(&mut self, parts: Parts, share: &[Id]) -> Vec<Id> {
        let matrix = |elements: &[Id]| {
            let filled = self.typed(Op::CompositeConstruct, parts.matrix, &elements[..1]);
            elements.iter().zip(0..).skip(1).fold(filled, |matrix, (element, index)| {
                self.typed(Op::CompositeInsert, parts.matrix, &[*element, matrix, index])
            })
        };
        share.chunks(share.len() / parts.counts()[1]).map(matrix).collect()
    }
}
