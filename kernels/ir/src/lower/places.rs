//! Lowers variables, indexing, reading, writing and assignment.

use super::model::{Lowered, Place, Sequence, Value, each_field, field, unsupported};
use super::{Binding, Lowering, UNNAMED};
use crate::expr::{ArrayId, Cell, Expr, ExprKind};
use crate::fault::FaultKind;
use crate::kernel::Space;
use crate::ops::BinaryOp;
use crate::scalar::ScalarType;
use crate::stmt::Stmt;
use crate::syntax::Expr as E;

impl Lowering {
    /// The place that `expr` names. Any other value is put in a temporary.
    pub(super) fn place(&mut self, expr: &E, mutable: bool) -> Lowered<Place> {
        match expr {
            E::At(line, inner) => self.on_line(*line, |lowering| lowering.place(inner, mutable)),
            E::Local(id) => match self.frame.locals.get(id) {
                Some(Binding::Bound(place)) => Ok(place.clone()),
                _ => unsupported("using a variable that holds nothing"),
            },
            E::Deref(reference) => Ok(match self.place(reference, mutable)? {
                Place::Ref(target) => *target,
                coerced => coerced,
            }),
            E::Field(record, name) => match self.place(record, mutable)?.target() {
                Place::Record(fields) => field(&fields, name),
                _ => unsupported("fields of anything but structs and tuples"),
            },
            E::Index(operands) => {
                let sequence = self.place(&operands[0], mutable)?.sequence()?;
                let index = self.position(&operands[1])?;
                let outside = index.clone().binary(BinaryOp::Ge, sequence.len.clone());
                self.fault_if(outside, FaultKind::OutOfBounds);
                Ok(sequence.at(&index))
            }
            E::Slice { whole, start, end, inclusive } => {
                let whole = self.place(whole, mutable)?.sequence()?;
                let mut bound = |at: &Option<Box<E>>| at.as_ref().map(|at| self.position(at));
                let start = bound(start).transpose()?;
                let end = bound(end).transpose()?;
                Ok(Place::Sequence(self.slice(&whole, start, end, *inclusive)))
            }
            _ => self.value(expr).and_then(|value| self.hold(UNNAMED, value, mutable)),
        }
    }

    /// An index or a count, fixed.
    pub(super) fn position(&mut self, expr: &E) -> Lowered<Expr> {
        self.scalar(expr).map(|index| self.fixed(index.cast(ScalarType::U64)))
    }

    pub(super) fn slice(
        &mut self,
        whole: &Sequence,
        start: Option<Expr>,
        end: Option<Expr>,
        inclusive: bool,
    ) -> Sequence {
        let end = end.map_or(whole.len.clone(), |end| {
            let beyond = if inclusive { BinaryOp::Ge } else { BinaryOp::Gt };
            self.fault_if(end.clone().binary(beyond, whole.len.clone()), FaultKind::OutOfBounds);
            self.fixed(end.binary(BinaryOp::Add, Expr::index(inclusive.into())))
        });
        let start = start.map_or(Expr::index(0), |start| {
            self.fault_if(start.clone().binary(BinaryOp::Gt, end.clone()), FaultKind::OutOfBounds);
            start
        });
        whole.part(&start, self.fixed(end.binary(BinaryOp::Sub, start.clone())))
    }

    pub(super) fn cell(&self, array: ArrayId, index: Expr) -> Cell {
        Cell { array, index, at: self.at }
    }

    pub(super) fn read(&mut self, place: Place) -> Lowered<Value> {
        Ok(match place {
            Place::Fixed(scalar) => Value::Scalar(scalar),
            Place::Var(var) => Value::Scalar(self.kernel.read(var)),
            Place::Cell { array, index, .. } => {
                Value::Scalar(self.kernel.load(self.cell(array, index)))
            }
            Place::Record(fields) => Value::Record(each_field(fields, |_, part| self.read(part))?),
            Place::Sequence(table) if self.is_constant(&table) => Value::Array(table),
            // Only a pattern takes a slice by value, and it copies what it binds.
            Place::Sequence(slice) if slice.len.as_constant().is_none() => Value::Array(slice),
            Place::Sequence(array) => Value::Array(self.duplicate(array)?),
            Place::Ref(target) => Value::Ref(*target),
        })
    }

    /// Writes a value whose scalars, if there are several, have been fixed or do not read `place`.
    pub(super) fn write(&mut self, place: Place, value: Value) -> Lowered<()> {
        match (place, value) {
            (Place::Var(var), Value::Scalar(scalar)) => {
                self.statements.push(Stmt::Assign(var, scalar));
            }
            (Place::Cell { array, index, .. }, Value::Scalar(scalar)) => {
                self.check_writable(array)?;
                self.statements.push(Stmt::Store(self.cell(array, index), scalar));
            }
            (Place::Record(places), Value::Record(values)) => {
                each_field(places, |name, place| self.write(place, field(&values, name)?))?;
            }
            (Place::Sequence(to), Value::Array(from)) if to.fixed_len()? == from.fixed_len()? => {
                self.for_each_index(to.fixed_len()?, |lowering, i| {
                    let element = match from.at(i) {
                        Place::Sequence(row) => Value::Array(row),
                        element => lowering.read(element)?,
                    };
                    lowering.write(to.at(i), element)
                })?;
            }
            _ => return unsupported("assigning a reference"),
        }
        Ok(())
    }

    pub(super) fn check_writable(&self, array: ArrayId) -> Lowered<()> {
        match self.kernel.arrays[array.0].space {
            Space::Input | Space::Constant(_) => unsupported("writing to a constant"),
            _ => Ok(()),
        }
    }

    fn is_constant(&self, sequence: &Sequence) -> bool {
        let is_table = |id: &ArrayId| matches!(self.kernel.arrays[id.0].space, Space::Constant(_));
        sequence.first.arrays().iter().any(is_table)
    }

    /// Gives a value a place, which is its own if it is `mutable`.
    pub(super) fn hold(&mut self, name: &str, value: Value, mutable: bool) -> Lowered<Place> {
        Ok(match value {
            Value::Scalar(scalar) if mutable => Place::Var(self.define(name, scalar, true)),
            Value::Scalar(scalar @ Expr { kind: ExprKind::Geometry(_), .. }) => {
                let var = self.define(name, scalar, false);
                Place::Fixed(self.kernel.read(var))
            }
            Value::Scalar(scalar) => {
                let scalar = self.fixed(scalar);
                if let ExprKind::Var(var) = scalar.kind {
                    christen(&mut self.kernel.vars[var.0].name, name);
                }
                Place::Fixed(scalar)
            }
            Value::Record(fields) => Place::Record(each_field(fields, |part, value| {
                self.hold(&format!("{name}.{part}"), value, mutable)
            })?),
            Value::Array(table) if mutable && self.is_constant(&table) => {
                let copy = self.duplicate(table)?;
                self.hold(name, Value::Array(copy), mutable)?
            }
            Value::Array(array) => self.named(name, Place::Sequence(array)),
            Value::Ref(target) => Place::Ref(Box::new(self.named(name, target))),
        })
    }

    fn named(&mut self, name: &str, place: Place) -> Place {
        for array in place.arrays() {
            christen(&mut self.kernel.arrays[array.0].name, name);
        }
        place
    }

    /// As in Rust, the right side is evaluated before the left.
    pub(super) fn assign(&mut self, [to, from]: &[E; 2]) -> Lowered<Value> {
        let mut value = self.value(from)?;
        if to.may_write() || matches!(value, Value::Record(_)) {
            value = self.settle(value)?;
        }
        if let E::Local(id) = to
            && let Some(&Binding::Pending(name)) = self.frame.locals.get(id)
        {
            let place = self.variable(name, &value.ty()?);
            self.frame.locals.insert(*id, Binding::Bound(place));
        }
        let place = self.place(to, true)?;
        self.write(place, value).map(|()| Value::UNIT)
    }

    pub(super) fn update(
        &mut self,
        op: BinaryOp,
        [to, by]: &[E; 2],
        primitive: bool,
    ) -> Lowered<Value> {
        let (place, right) = if primitive {
            let right = self.scalar(by)?;
            let right = if to.may_write() { self.fixed(right) } else { right };
            (self.place(to, true)?, right)
        } else {
            (self.place(to, true)?, self.scalar(by)?)
        };
        let left = self.operand(Value::Ref(place.clone()))?;
        let updated = self.binary(op, left, right);
        self.write(place, Value::Scalar(updated)).map(|()| Value::UNIT)
    }
}

/// Replaces the part of a name that stands for none.
fn christen(current: &mut String, name: &str) {
    if let Some(rest) = current.strip_prefix(UNNAMED)
        && (rest.is_empty() || rest.starts_with('.'))
    {
        *current = if name.ends_with(rest) { name.to_owned() } else { format!("{name}{rest}") };
    }
}
