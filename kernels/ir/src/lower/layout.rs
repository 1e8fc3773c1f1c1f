//! Lays out the storage whose type is known in advance: buffers, shared memory and tables.
//!
//! Memory that a launch supplies holds whole elements, in a buffer with the host's layout, and is seen
//! through an array of each scalar type. All other memory has an array of its own for each field.

use super::Lowering;
use super::frame::malformed;
use super::model::{Callable, each_field, unsupported};
use super::model::{Kind, LowerError, Lowered, NodeId, Place, Sequence, Stop, Value};
use super::storage::{Cells, Node, Role, part_name};
use crate::expr::{ArrayId, Expr};
use crate::kernel::{Kernel, Space};
use crate::scalar::ScalarType;
use crate::syntax::{Constant, ConstantId};
use crate::types::{Field, TAG, Type};

/// The scalars at one position in the elements of an array.
pub(super) struct Column<'a> {
    name: String,
    pub(super) ty: ScalarType,
    /// Where the first is in its element, in bytes.
    pub(super) offset: usize,
    /// For each enclosing array, outermost first: its length, and its elements' size in bytes.
    pub(super) axes: &'a [(usize, usize)],
}

impl Column<'_> {
    /// The column in an array of its own, whose space `space` makes from its length.
    fn dense(&self, kernel: &mut Kernel, space: impl FnOnce(usize) -> Space) -> Cells {
        let (strides, len) = Cells::dense(&Vec::from_iter(self.axes.iter().map(|axis| axis.0)));
        let space = space(len);
        let is_table = matches!(space, Space::Constant(_));
        let known =
            kernel.arrays.iter().position(|a| is_table && a.ty == self.ty && a.space == space);
        let array = known.map_or_else(|| kernel.new_array(&self.name, self.ty, space), ArrayId);
        Cells { array, offset: 0, strides }
    }
}

/// The number of columns in a type.
fn columns(ty: &Type) -> usize {
    match ty {
        Type::Scalar(_) => 1,
        Type::Array(element, _) => columns(element),
        Type::Record { fields, .. } => fields.iter().map(|field| columns(&field.ty)).sum(),
    }
}

/// Deals a value's scalars out to its type's columns.
fn deal(ty: &Type, bits: &mut impl Iterator<Item = u64>, mut into: &mut [Vec<u64>]) {
    match ty {
        Type::Scalar(_) => into[0].push(bits.next().unwrap_or_default()),
        Type::Array(element, len) => (0..*len).for_each(|_| deal(element, bits, into)),
        Type::Record { fields, .. } => {
            for field in fields {
                deal(&field.ty, bits, into);
                into = &mut into[columns(&field.ty)..];
            }
        }
    }
}

impl Lowering {
    /// `len` elements, with each of their scalars where `place` says.
    pub(super) fn lay_out(
        &mut self,
        name: &str,
        (element, len): (&Type, usize),
        role: Role,
        mut place: impl FnMut(&mut Kernel, Column<'_>) -> Cells,
    ) -> Sequence {
        let axes = &[(len, element.size())];
        let start = Column { name: name.to_owned(), ty: ScalarType::U8, offset: 0, axes };
        let element = self.lay_out_part(element, start, role, &mut place);
        Sequence::whole(element, Vec::new(), Expr::index(len))
    }

    fn lay_out_part(
        &mut self,
        ty: &Type,
        at: Column<'_>,
        role: Role,
        place: &mut impl FnMut(&mut Kernel, Column<'_>) -> Cells,
    ) -> NodeId {
        let name = at.name.clone();
        let node = match ty {
            Type::Scalar(ty) => Node::Cells(place(&mut self.kernel, Column { ty: *ty, ..at })),
            Type::Array(element, len) => {
                let axes = &[at.axes, &[(*len, element.size())]].concat();
                Node::Array(self.lay_out_part(element, Column { axes, ..at }, role, place), *len)
            }
            Type::Record { variants, fields, .. } => {
                let part = |Field { name, offset, ty }: &Field| {
                    let at = Column {
                        name: part_name(&at.name, name),
                        offset: at.offset + offset,
                        ..at
                    };
                    (*name, self.lay_out_part(ty, at, role, place))
                };
                Node::Record(Kind::of(variants), fields.iter().map(part).collect())
            }
        };
        self.new_storage(&name, role, node)
    }

    pub(super) fn shared_memory(&mut self, name: &str, element: &Type, len: usize) -> Sequence {
        self.lay_out(name, (element, len), Role::Variable, |kernel, column| {
            column.dense(kernel, Space::Shared)
        })
    }

    pub(super) fn constant(&mut self, id: ConstantId) -> Lowered<Value> {
        let instance = self.frame().instance.clone();
        instance.constants.get(id).map_or_else(malformed, |constant| self.known_value(constant))
    }

    /// The bits of a constant that is a scalar.
    pub(super) fn constant_bits(&mut self, id: ConstantId) -> Lowered<u64> {
        let value = self.constant(id)?;
        self.operand(value)?.as_constant().map_or_else(malformed, Ok)
    }

    fn known_value(&mut self, constant: &Constant) -> Lowered<Value> {
        match constant {
            Constant::Value(ty, bits) => self.decode(ty, &mut bits.iter().copied()),
            Constant::Huge(bytes) => Err(Stop::Invalid(LowerError::HugeConstant(*bytes))),
            Constant::Reference(table) => {
                self.known_value(table).map(|table| Value::reference(Place::Fixed(table)))
            }
            Constant::Text(text) => {
                let word = self.kernel.messages.add_text(text);
                Ok(Value::Scalar(Expr::constant(ScalarType::U32, word.into())))
            }
            Constant::Format(_) => malformed(),
            Constant::Unsupported => unsupported(
                "a constant that holds references or function pointers; build the value in the kernel",
            ),
            Constant::Variant([], _) => Ok(Value::UNIT),
            Constant::Variant(variants, index) => match variants.get(*index) {
                Some(variant) => Value::variant(variants, variant.name, Vec::new()),
                None => malformed(),
            },
            Constant::Function(callee) => {
                Ok(Value::callable(Callable::Function(*callee, None), Vec::new()))
            }
        }
    }

    fn decode(&mut self, ty: &Type, bits: &mut impl Iterator<Item = u64>) -> Lowered<Value> {
        Ok(match ty {
            Type::Scalar(ty) => Value::Scalar(Expr::constant(*ty, bits.next().unwrap_or_default())),
            Type::Record { variants, fields, .. } => {
                let mut fields = each_field(by_name(fields), |_, ty| self.decode(ty, bits))?;
                if let Some((TAG, Value::Scalar(tag))) = fields.first() {
                    let active = tag.as_constant().and_then(|index| variants.get(index as usize));
                    fields.retain(|(name, _)| {
                        *name == TAG || active.is_some_and(|it| it.name == *name)
                    });
                }
                Value::Record(Kind::of(variants), fields)
            }
            Type::Array(element, len) => {
                let mut count = 0;
                ty.for_each_scalar(&mut |_| count += 1);
                let elements = self.table(ty, (element, *len), bits.take(count).collect());
                Value::Array { elements, unique: false }
            }
        })
    }

    /// Equal tables are one, so that a reference to one has the same target in every round of a loop.
    fn table(&mut self, ty: &Type, elements: (&Type, usize), bits: Vec<u64>) -> Sequence {
        if let Some((.., table)) = self.tables.iter().find(|it| it.0 == *ty && it.1 == bits) {
            return table.clone();
        }
        let mut columns = vec![Vec::new(); columns(ty)];
        deal(ty, &mut bits.iter().copied(), &mut columns);
        let mut columns = columns.into_iter();
        let table = self.lay_out("table", elements, Role::Table, |kernel, column| {
            column.dense(kernel, |_| Space::Constant(columns.next().unwrap_or_default()))
        });
        self.tables.push((ty.clone(), bits, table.clone()));
        table
    }
}

pub(super) fn by_name(fields: &[Field]) -> Vec<(&'static str, &Type)> {
    fields.iter().map(|field| (field.name, &field.ty)).collect()
}
