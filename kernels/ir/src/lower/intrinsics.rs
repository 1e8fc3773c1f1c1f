//! Expands the intrinsics.

use super::frame::malformed;
use super::model::{Kind, Lowered, Place, Sequence, Value, each_field, unsupported};
use super::operators::{mul_add, unary};
use super::storage::Node;
use super::{Lowering, UNNAMED};
use crate::MAX_GROUP_SIZE;
use crate::expr::{ArrayId, Expr, ExprKind};
use crate::matrix::MatrixUnits;
use crate::ops::{AtomicOp, BinaryOp};
use crate::scalar::ScalarType;
use crate::stmt::Stmt;
use crate::syntax::Intrinsic;
use crate::types::{POSITIONS, Type};

impl Lowering {
    pub(super) fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        arguments: Vec<Value>,
    ) -> Lowered<Value> {
        use Intrinsic as I;
        use Value::{Array, Ref};
        match (intrinsic, arguments.as_slice()) {
            (I::Identity, [value]) => Ok(value.clone()),
            (I::Construct(_), _) => Ok(Value::tuple(arguments)),
            (I::Variant(variants, position), _) if let Some(variant) = variants.get(position) => {
                Value::variant(
                    variants,
                    variant.name,
                    POSITIONS.into_iter().zip(arguments).collect(),
                )
            }
            (I::Cast(ty), [Value::Record(Kind::Enum(variants), _)]) => {
                let tag = self.tag(&Place::Fixed(arguments[0].clone()))?;
                self.discriminant(variants, tag, ty).map(Value::Scalar)
            }
            (I::Pack(ty), [value]) => self.pack(&ty(), value.clone()),
            (I::Unpack(ty), [Ref(words)]) => self.unpack(&ty(), (**words).clone()),
            (I::FromFn(len), [function]) => {
                let function = self.hold(UNNAMED, function.clone(), true)?;
                self.array_from(len, |lowering, i| {
                    lowering.call_value(function.clone(), vec![Value::Scalar(i.clone())])
                })
            }
            (I::PerLane(ty), [_]) => {
                (self.kernel.uses_tiles, self.kernel.uses_groups) = (true, true);
                self.intrinsic(I::FromFn(self.words_per_lane(ty)), arguments)
            }
            (I::InTile(ty), _) => self.in_tile(ty, &arguments),
            (I::SuitsTileLoads, [Ref(slice)]) => {
                let slice = self.target((**slice).clone())?;
                Ok(Value::Scalar(Expr::truth(self.suits_tile_loads(&slice))))
            }
            (I::LoadTile(is_transposed), [Ref(slice), Value::Scalar(start)]) => {
                let slice = self.target((**slice).clone())?;
                self.load_tile(&slice, start.clone(), is_transposed)
            }
            (I::MultiplyTiles(ty), _) => self.multiply_tiles(ty, &arguments),
            (I::CopyAsync(len), [Ref(from), Value::Scalar(start), Ref(to), Value::Scalar(at)]) => {
                let (from, to) = (self.target((**from).clone())?, self.target((**to).clone())?);
                self.copy_async([(&from, start.clone()), (&to, at.clone())], len)
            }
            (I::AwaitCopies, [Value::Scalar(sets)]) => {
                let is_asynchronous = self.kernel.matrix_units == Some(MatrixUnits::Mma);
                self.statements.extend(is_asynchronous.then(|| Stmt::AwaitCopies(sets.clone())));
                Ok(Value::UNIT)
            }
            (I::Update(op), [Ref(place), by]) => {
                self.update_scalar(op, (**place).clone(), by.clone())
            }
            (I::Barrier, []) => {
                self.kernel.uses_groups = true;
                self.statements.push(Stmt::Barrier(self.at));
                Ok(Value::UNIT)
            }
            (I::SubgroupBarrier, []) => {
                self.statements
                    .extend((self.kernel.subgroup_size > 1).then_some(Stmt::SubgroupBarrier));
                Ok(Value::UNIT)
            }
            (I::Shuffle, [value, Value::Scalar(lane)]) => {
                let lane = self.fixed(lane.clone());
                self.shuffle(value.clone(), &lane)
            }
            (I::Fence, []) => {
                self.kernel.uses_fence = true;
                self.statements.push(Stmt::Fence);
                Ok(Value::UNIT)
            }
            (I::Shared(element, len), []) => {
                let elements = self.shared_memory(UNNAMED, &element(), len);
                Ok(self.zeroed(elements))
            }
            (I::Scratch(ty), []) => Ok(Value::reference(Place::Sequence(self.scratch(ty())))),
            (I::Atomic(op), [Ref(atomic), operands @ ..]) => {
                let (atomic, operands) =
                    (self.target((**atomic).clone())?, self.operands(operands)?);
                let operands = Vec::from_iter(operands.into_iter().map(|it| self.fixed(it)));
                self.distribute(atomic, |it, atomic| it.atomic(op, atomic, operands.clone()))
            }
            (I::Index, [Ref(slice), index]) => {
                let slice = self.target((**slice).clone())?;
                self.checked_index(&slice, index.clone()).map(Value::reference)
            }
            (I::StoreVector, [Ref(slice), Value::Scalar(start), Array { elements, .. }]) => {
                let slice = self.target((**slice).clone())?;
                self.store_vector(&slice, start.clone(), elements)
            }
            (
                I::Len | I::GetUnchecked | I::Element | I::Part | I::LoadVector(_),
                [Ref(slice), numbers @ ..],
            ) => {
                let (slice, numbers) = (self.target((**slice).clone())?, self.operands(numbers)?);
                self.on_slice(intrinsic, &slice, &numbers)
            }
            _ => {
                let operands = self.operands(&arguments)?;
                self.on_scalars(intrinsic, &operands).map(Value::Scalar)
            }
        }
    }

    fn operands(&mut self, values: &[Value]) -> Lowered<Vec<Expr>> {
        values.iter().map(|value| self.operand(value.clone())).collect()
    }

    fn on_scalars(&mut self, intrinsic: Intrinsic, operands: &[Expr]) -> Lowered<Expr> {
        use Intrinsic as I;
        let alone = self.kernel.subgroup_size == 1;
        Ok(match (intrinsic, operands) {
            (I::Unary(op), [a]) => unary(op, a.clone()),
            (I::Binary(op), [a, b]) => self.binary(op, a.clone(), b.clone()),
            (I::MulAdd, [a, b, c]) => mul_add([a, b, c].map(Expr::clone)),
            (I::Cast(ty), [a]) => a.clone().cast(ty),
            (I::Bitcast(ty), [a]) => a.clone().bitcast(ty),
            (I::Geometry(what), []) => Expr::geometry(what),
            (I::HasMatrixUnits(ty), []) => Expr::truth(self.units_for(ty).is_some()),
            (I::SubgroupSize, []) => Expr::index(self.kernel.subgroup_size),
            (I::Ballot, [holds]) if alone => holds.clone().cast(ScalarType::U64),
            (I::Ballot, [holds]) => self.fixed(holds.clone().ballot()),
            _ => return malformed(),
        })
    }

    fn on_slice(
        &mut self,
        intrinsic: Intrinsic,
        slice: &Place,
        numbers: &[Expr],
    ) -> Lowered<Value> {
        let part = match (intrinsic, numbers) {
            (Intrinsic::Len, []) => return self.len(slice).map(Value::Scalar),
            (Intrinsic::LoadVector(len), [start]) => {
                return self.load_vector(slice, start.clone(), len);
            }
            (Intrinsic::Element, [index]) => self.element(slice, index.clone()),
            (Intrinsic::Part, [start, len]) => self.part(slice, start.clone(), len.clone()),
            (Intrinsic::GetUnchecked, [index]) => {
                let index = self.fixed(index.clone());
                self.check_bound(index.clone(), BinaryOp::Ge, self.len(slice)?, true);
                self.element(slice, index)
            }
            _ => malformed(),
        };
        part.map(Value::reference)
    }

    /// The value of shared memory, which the group zeroes here.
    pub(super) fn zeroed(&mut self, shared: Sequence) -> Value {
        let mut arrays = Vec::new();
        self.for_each_leaf(shared.element, &mut |leaf| {
            if let Node::Cells(cells) = leaf
                && !arrays.contains(&cells.array)
            {
                arrays.push(cells.array);
            }
        });
        self.kernel.uses_groups = true;
        let clear = |array: ArrayId| Stmt::Clear(array, self.kernel.scalars_in(array), self.at);
        self.statements.extend(arrays.into_iter().map(clear));
        Value::shared(shared)
    }

    /// Each scalar of a value, as the lane has it that `lane` names.
    fn shuffle(&mut self, value: Value, lane: &Expr) -> Lowered<Value> {
        match value {
            _ if self.kernel.subgroup_size == 1 => Ok(value),
            Value::Scalar(scalar) => {
                let (ty, kind) = (scalar.ty, ExprKind::Shuffle(Box::new([scalar, lane.clone()])));
                Ok(Value::Scalar(self.fixed(Expr { ty, kind })))
            }
            Value::Record(kind, fields) => {
                Ok(Value::Record(kind, each_field(fields, |_, part| self.shuffle(part, lane))?))
            }
            Value::Array { elements, .. } => {
                self.array_from(elements.fixed_len()?, |lowering, i| {
                    lowering
                        .read(elements.at(i))
                        .and_then(|element| lowering.shuffle(element, lane))
                })
            }
            Value::Ref(_) => malformed(),
        }
    }

    fn scratch(&mut self, ty: Type) -> Sequence {
        if let Some((_, known)) = self.scratch.iter().find(|it| it.0 == ty) {
            return known.clone();
        }
        let subgroups = MAX_GROUP_SIZE / self.kernel.subgroup_size.max(1);
        let scratch = self.shared_memory("partial", &ty, subgroups);
        self.scratch.push((ty, scratch.clone()));
        scratch
    }

    pub(super) fn atomic(
        &mut self,
        op: AtomicOp,
        atomic: Place,
        operands: Vec<Expr>,
    ) -> Lowered<Value> {
        let cell = match &atomic {
            Place::Stored(id, position) if let Node::Cells(cells) = self.node(*id) => {
                self.cell(cells, position)
            }
            _ => return unsupported("atomics outside buffers and shared memory"),
        };
        self.check_writable(cell.array)?;
        let ty = self.kernel.arrays[cell.array.0].ty;
        self.kernel.uses_wide_atomics |= ty.size() == 8;
        let var = self.kernel.new_var(UNNAMED, ty, false);
        self.statements.push(Stmt::Atomic(var, op, cell, operands));
        Ok(Value::Scalar(self.kernel.read(var)))
    }
}
