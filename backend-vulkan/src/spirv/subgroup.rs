//! What the lanes of a subgroup exchange, and the votes of a group.

use anabranch_ir::ScalarType::{U32, U64};
use anabranch_ir::{Expr, Geometry};
use spirv::{Capability, Op, Scope};

use super::body::Body;
use super::module::Id;

impl Body<'_, '_> {
    fn across_lanes(&mut self, op: Op, capability: Capability, ty: Id, operands: &[Id]) -> Id {
        self.module.require(Capability::GroupNonUniform);
        self.module.require(capability);
        let scope = self.module.word(Scope::Subgroup as u32);
        self.typed(op, ty, &[&[scope], operands].concat())
    }

    pub(super) fn ballot(&mut self, holds: &Expr) -> Id {
        let (holds, ty) = (self.value(holds), self.module.words_type(4));
        let all = self.across_lanes(
            Op::GroupNonUniformBallot,
            Capability::GroupNonUniformBallot,
            ty,
            &[holds],
        );
        let halves = [0, 1].map(|i| self.op(Op::CompositeExtract, U32, &[all, i]));
        if self.kernel.subgroup_size > 32 {
            self.joined(halves)
        } else {
            self.cast(halves[0], U32, U64)
        }
    }

    /// A word at a time, since wider types take a further feature.
    pub(super) fn shuffle(&mut self, [value, lane]: &[Expr; 2]) -> Id {
        let (own, lane, word) =
            (self.value(value), self.value_as(lane, U32), self.module.words_type(1));
        let mut words = self.packed(&[own], value.ty);
        for it in &mut words {
            *it = self.across_lanes(
                Op::GroupNonUniformShuffle,
                Capability::GroupNonUniformShuffle,
                word,
                &[*it, lane],
            );
        }
        self.extract(&words, 0, value.ty)
    }

    /// Whether a condition is false for every item of the group, which all get here.
    pub(super) fn holds_for_nobody(&mut self, condition: &Expr) -> Id {
        let word = self.module.words_type(1);
        let [zero, one] = [0, 1].map(|it| self.module.word(it));
        let flag = self.in_shared(self.shared.layout.vote, word, 4, zero);
        let is_first = self.compare(Op::IEqual, U64, self.geometry[&Geometry::Rank], 0);
        for (holds, value) in [(is_first, zero), (self.value(condition), one)] {
            self.when(holds, |body| {
                _ = body.relaxed(Op::AtomicExchange, U32, flag.id, Scope::Workgroup, &[value])
            });
            self.barrier(Scope::Workgroup);
        }
        let result = self.load_from(&flag, word);
        // All have to have read it before the next vote.
        self.barrier(Scope::Workgroup);
        self.compare(Op::IEqual, U32, result, 0)
    }
}
