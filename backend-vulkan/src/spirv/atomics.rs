//! Atomics, barriers and fences.

use anabranch_ir::ScalarType::{self, U64};
use anabranch_ir::{AtomicOp, BinaryOp, Cell, Expr, Unroll};
use spirv::{Capability, MemorySemantics, Op, Scope};

use super::arithmetic::by_sign;
use super::body::Body;
use super::control::Jump;
use super::memory::Place;
use super::module::Id;

impl Body<'_, '_> {
    /// The scope that covers all groups. Vulkan's memory model has one that needs no further feature.
    pub(super) fn whole_launch(&self) -> Scope {
        if self.module.target.features.has_memory_model {
            Scope::QueueFamily
        } else {
            Scope::Device
        }
    }

    /// An atomic instruction that orders nothing, and gives a value of type `ty`.
    pub(super) fn relaxed(
        &mut self,
        op: Op,
        ty: ScalarType,
        pointer: Id,
        scope: Scope,
        operands: &[Id],
    ) -> Id {
        if ty == U64 {
            self.module.require(Capability::Int64Atomics);
        }
        let (scope, relaxed) = (self.module.word(scope as u32), self.module.word(0));
        let semantics = &[relaxed; 2][..1 + usize::from(op == Op::AtomicCompareExchange)];
        self.op(op, ty, &[&[pointer, scope], semantics, operands].concat())
    }

    pub(super) fn atomic(&mut self, op: AtomicOp, cell: &Cell, operands: &[Expr]) -> Id {
        let (ty, operands, place) =
            (self.kernel.arrays[cell.array.0].ty, self.values(operands), self.place(cell));
        let is_buffer = self.storage(cell.array).is_buffer();
        let scope = if is_buffer { self.whole_launch() } else { Scope::Workgroup };
        let adds_natively = is_buffer && self.module.target.features.adds_atomically[ty.size() / 8];
        let instruction = match op {
            AtomicOp::Load => Op::AtomicLoad,
            AtomicOp::Swap => Op::AtomicExchange,
            AtomicOp::CompareExchange => Op::AtomicCompareExchange,
            AtomicOp::Update(BinaryOp::Add) if ty.is_float() && adds_natively => {
                self.module.require_extension("SPV_EXT_shader_atomic_float_add");
                self.module.require(
                    [Capability::AtomicFloat32AddEXT, Capability::AtomicFloat64AddEXT]
                        [ty.size() / 8],
                );
                let float = self.module.value_type(ty);
                let pointer = self.pointer(place, float).id;
                return self.relaxed(Op::AtomicFAddEXT, ty, pointer, scope, &operands);
            }
            AtomicOp::Update(update) if ty.is_float() => {
                return self.update_float(update, place, scope, operands[0]);
            }
            AtomicOp::Update(BinaryOp::Min) => by_sign(ty, [Op::AtomicSMin, Op::AtomicUMin]),
            AtomicOp::Update(BinaryOp::Max) => by_sign(ty, [Op::AtomicSMax, Op::AtomicUMax]),
            AtomicOp::Update(BinaryOp::BitAnd) => Op::AtomicAnd,
            AtomicOp::Update(BinaryOp::BitOr) => Op::AtomicOr,
            AtomicOp::Update(BinaryOp::BitXor) => Op::AtomicXor,
            AtomicOp::Update(_) => Op::AtomicIAdd,
        };
        // An exchange takes the new value before the expected one.
        let bits = Vec::from_iter(operands.into_iter().rev().map(|it| self.bits_of(it, ty)));
        let element = self.element_type(cell.array);
        let pointer = self.pointer(place, element).id;
        let found = self.relaxed(instruction, ty.unsigned(), pointer, scope, &bits);
        self.with_bits(found, ty)
    }

    /// Exchanges bits until no other item has come between.
    fn update_float(&mut self, update: BinaryOp, place: Place, scope: Scope, operand: Id) -> Id {
        let (ty, element) = (self.kernel.arrays[place.array.0].ty, self.element_type(place.array));
        let (word, pointer) = (ty.unsigned(), self.pointer(place, element).id);
        let (seen, label) = (self.scalar_variable(word), self.spare_label());
        let first = self.relaxed(Op::AtomicLoad, word, pointer, scope, &[]);
        self.store(seen, first);
        self.repeat(label, Unroll::By(1), &mut |body| {
            let expected = body.op(Op::Load, word, &[seen]);
            let old = body.with_bits(expected, ty);
            let new = body.on_float_values(update, ty, [old, operand]);
            let new = body.bits_of(new, ty);
            let found =
                body.relaxed(Op::AtomicCompareExchange, word, pointer, scope, &[new, expected]);
            body.store(seen, found);
            let has_worked = body.op(Op::IEqual, ScalarType::Bool, &[found, expected]);
            body.when(has_worked, |body| body.go(Jump::Past(label)));
        });
        let found = self.op(Op::Load, word, &[seen]);
        self.with_bits(found, ty)
    }

    /// What makes an item's earlier writes, to buffers and to shared memory, visible to later reads.
    fn publishing(&mut self) -> Id {
        use MemorySemantics as S;
        let mut semantics = S::ACQUIRE_RELEASE | S::WORKGROUP_MEMORY;
        semantics.set(S::UNIFORM_MEMORY, self.has_touched_outputs);
        if self.module.target.features.has_memory_model {
            semantics |= S::MAKE_AVAILABLE | S::MAKE_VISIBLE;
        }
        self.module.word(semantics.bits())
    }

    pub(super) fn barrier(&mut self, scope: Scope) {
        let (scope, semantics) = (self.module.word(scope as u32), self.publishing());
        self.code.push(Op::ControlBarrier, &[&[scope, scope, semantics]]);
    }

    pub(super) fn fence(&mut self) {
        // What a fence orders may be the writes to shared memory before it, and those to buffers after.
        self.has_touched_outputs = true;
        let (scope, semantics) = (self.module.word(self.whole_launch() as u32), self.publishing());
        self.code.push(Op::MemoryBarrier, &[&[scope, semantics]]);
    }
}
