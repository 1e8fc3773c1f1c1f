//! Lays out parameters, variables, tables and shared memory as scalars and flat arrays.
//!
//! Memory that a launch supplies holds whole elements, in a buffer with the host's layout, and is seen
//! through an array of each scalar type. All other memory has an array of its own for each field.

use super::model::{Lowered, Place, Sequence, Value, each_field, unsupported};
use super::{Lowering, UNNAMED};
use crate::data::{Field, Type};
use crate::expr::{ArrayId, Expr};
use crate::kernel::{Param, Slice, Space};
use crate::scalar::ScalarType;
use crate::syntax::ParamType;

/// The scalars at one position in the elements of an array.
struct Column<'a> {
    name: String,
    ty: ScalarType,
    /// Where the first is in its element, in bytes.
    offset: usize,
    /// For each enclosing array, outermost first: its length, and its elements' size in bytes.
    axes: &'a [(usize, usize)],
}

/// The first of a run of `ty`, with each of its scalars where `place` says.
fn lay_out(ty: &Type, at: Column<'_>, place: &mut impl FnMut(Column<'_>) -> Place) -> Place {
    match ty {
        Type::Scalar(ty) => place(Column { ty: *ty, ..at }),
        Type::Array(element, len) => {
            let axes = &[at.axes, &[(*len, element.size())]].concat();
            let first = Box::new(lay_out(element, Column { axes, ..at }, place));
            Place::Sequence(Sequence {
                first,
                element: (**element).clone(),
                len: Expr::index(*len),
            })
        }
        Type::Record { fields, .. } => {
            let part = |Field { name, offset, ty }: &Field| {
                let at = Column {
                    name: format!("{}.{name}", at.name),
                    offset: at.offset + offset,
                    ..at
                };
                (*name, lay_out(ty, at, place))
            };
            Place::Record(fields.iter().map(part).collect())
        }
    }
}

fn sequence(
    name: &str,
    element: &Type,
    len: usize,
    mut place: impl FnMut(Column<'_>) -> Place,
) -> Sequence {
    let axes = &[(len, element.size())];
    let start = Column { name: name.to_owned(), ty: ScalarType::U8, offset: 0, axes };
    let first = Box::new(lay_out(element, start, &mut place));
    Sequence { first, element: element.clone(), len: Expr::index(len) }
}

/// A column in an array of its own, which `allocate` makes from its length.
fn dense(column: &Column<'_>, allocate: impl FnOnce(usize) -> ArrayId) -> Place {
    let (mut strides, mut len) = (Vec::new(), 1usize);
    for (extent, _) in column.axes.iter().rev() {
        strides.insert(0, len);
        len = len.saturating_mul(*extent);
    }
    Place::Cell { array: allocate(len), index: Expr::index(0), strides }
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
    pub(super) fn parameter(&mut self, name: &'static str, ty: &ParamType) -> Lowered<Value> {
        let (element, space, param): (_, _, fn(Slice) -> Param) = match ty {
            ParamType::Value(ty) => return self.passed_value(name, ty),
            ParamType::Input(element) => (element, Space::Input, Param::Input),
            ParamType::Output(element) => (element, Space::Output, Param::Output),
            ParamType::Shared(element) => (&element.spread(), Space::SharedSlice, Param::Shared),
        };
        let (kernel, mut views) = (&mut self.kernel, Vec::<ArrayId>::new());
        let mut elements = sequence(name, element, 0, |Column { ty, offset, axes, .. }| {
            let known = views.iter().copied().find(|view| kernel.arrays[view.0].ty == ty);
            let array = known.unwrap_or_else(|| kernel.new_array(name, ty, space.clone()));
            views.extend(known.is_none().then_some(array));
            let strides = axes.iter().map(|(_, size)| size / ty.size()).collect();
            Place::Cell { array, index: Expr::index(offset / ty.size()), strides }
        });
        if views.is_empty() {
            views.push(kernel.new_array(name, ScalarType::U8, space.clone()));
        }
        let len = kernel.new_var(&format!("{name}.len"), ScalarType::U64, false);
        let (element_size, align) = (element.size(), element.align());
        kernel.params.push(param(Slice { name, views, len, element_size, align }));
        elements.len = kernel.read(len);
        if space.is_shared() {
            self.zero(&elements)?;
        }
        Ok(Value::Ref(Place::Sequence(elements)))
    }

    fn passed_value(&mut self, name: &str, ty: &Type) -> Lowered<Value> {
        match ty {
            Type::Scalar(ty) => {
                let var = self.kernel.new_var(name, *ty, false);
                self.kernel.params.push(Param::Scalar(var));
                Ok(Value::Scalar(self.kernel.read(var)))
            }
            Type::Array(element, len) => {
                let array = self.local_array(element, *len);
                for i in 0..*len {
                    let value = self.passed_value(name, element)?;
                    self.write(array.at(&Expr::index(i)), value)?;
                }
                Ok(Value::Array(array))
            }
            Type::Record { fields, .. } => {
                let part = |part: &str, ty: &Type| self.passed_value(&format!("{name}.{part}"), ty);
                each_field(by_name(fields), part).map(Value::Record)
            }
        }
    }

    /// A new place that is in scope everywhere.
    pub(super) fn variable(&mut self, name: &str, ty: &Type) -> Place {
        let start = Column { name: name.to_owned(), ty: ScalarType::U8, offset: 0, axes: &[] };
        let kernel = &mut self.kernel;
        lay_out(ty, start, &mut |column| match column.axes {
            [] => Place::Var(kernel.new_var(&column.name, column.ty, true)),
            _ => dense(&column, |len| kernel.new_array(&column.name, column.ty, Space::Local(len))),
        })
    }

    pub(super) fn allocate(
        &mut self,
        name: &str,
        element: &Type,
        len: usize,
        space: fn(usize) -> Space,
    ) -> Sequence {
        sequence(name, element, len, |column| {
            dense(&column, |len| self.kernel.new_array(&column.name, column.ty, space(len)))
        })
    }

    pub(super) fn local_array(&mut self, element: &Type, len: usize) -> Sequence {
        self.allocate(UNNAMED, element, len, Space::Local)
    }

    pub(super) fn constant(
        &mut self,
        ty: &Type,
        bits: &mut impl Iterator<Item = u64>,
    ) -> Lowered<Value> {
        Ok(match ty {
            Type::Scalar(ty) => Value::Scalar(Expr::constant(*ty, bits.next().unwrap_or_default())),
            Type::Record { fields, .. } => {
                Value::Record(each_field(by_name(fields), |_, ty| self.constant(ty, bits))?)
            }
            Type::Array(element, len) => {
                let mut tables = vec![Vec::new(); columns(ty)];
                deal(ty, bits, &mut tables);
                let mut tables = tables.into_iter().map(Space::Constant);
                Value::Array(sequence("table", element, *len, |column| {
                    let space = tables.next().unwrap_or(Space::Constant(Vec::new()));
                    dense(&column, |_| self.table(&column, space))
                }))
            }
        })
    }

    fn table(&mut self, column: &Column<'_>, space: Space) -> ArrayId {
        let known = self.kernel.arrays.iter().position(|a| a.ty == column.ty && a.space == space);
        known.map_or_else(|| self.kernel.new_array(&column.name, column.ty, space), ArrayId)
    }

    pub(super) fn array(&mut self, elements: Vec<Value>) -> Lowered<Value> {
        let Some(first) = elements.first() else { return unsupported("an empty array") };
        let array = self.local_array(&first.ty()?, elements.len());
        for (i, value) in elements.into_iter().enumerate() {
            self.write(array.at(&Expr::index(i)), value)?;
        }
        Ok(Value::Array(array))
    }

    pub(super) fn repeat(&mut self, element: Value, len: usize) -> Lowered<Value> {
        let element = self.settle(element)?;
        let array = self.local_array(&element.ty()?, len);
        self.for_each_index(len, |lowering, i| lowering.write(array.at(i), element.clone()))?;
        Ok(Value::Array(array))
    }

    pub(super) fn duplicate(&mut self, from: Sequence) -> Lowered<Sequence> {
        let copy = self.local_array(&from.element, from.fixed_len()?);
        self.write(Place::Sequence(copy.clone()), Value::Array(from))?;
        Ok(copy)
    }

    /// Sets every scalar of a place to zero.
    pub(super) fn clear(&mut self, place: Place) -> Lowered<()> {
        match place {
            Place::Record(fields) => each_field(fields, |_, part| self.clear(part)).map(drop),
            Place::Sequence(row) => {
                self.for_each_index(row.fixed_len()?, |lowering, i| lowering.clear(row.at(i)))
            }
            scalar => {
                let ty = self.operand(Value::Ref(scalar.clone()))?.ty;
                self.write(scalar, Value::Scalar(Expr::constant(ty, 0)))
            }
        }
    }
}

fn by_name(fields: &[Field]) -> Vec<(&'static str, &Type)> {
    fields.iter().map(|field| (field.name, &field.ty)).collect()
}
