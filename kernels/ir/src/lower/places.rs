//! Lowers variables, arrays, indexing and assignment.

use super::{Binding, Lowered, Lowering, Place, Sequence, Value, unsupported};
use crate::kernel::{ArrayId, BinaryOp, Expr, ExprKind, FaultKind, Space, Stmt};
use crate::scalar::ScalarType;
use crate::syntax::{self, Local, Type};

/// The name of an array until a `let` gives it one.
const UNNAMED: &str = "array";

impl Sequence {
    fn whole(array: ArrayId, element: Type, len: usize) -> Self {
        Self { array, offset: Expr::index(0), len: Expr::index(len), element }
    }

    /// The position of the scalar that lies `scalars` after the first.
    fn position(&self, scalars: Expr) -> Expr {
        match self.offset.as_constant() {
            Some(0) => scalars,
            _ => self.offset.clone().binary(BinaryOp::Add, scalars),
        }
    }

    fn fixed_len(&self) -> Lowered<usize> {
        match self.len.as_constant() {
            Some(len) => Ok(len as usize),
            None => unsupported("copying a slice"),
        }
    }
}

impl Lowering {
    /// The place that `expr` names or refers to. Any other value is put in a temporary.
    pub(super) fn place(&mut self, expr: &syntax::Expr) -> Lowered<Place> {
        match expr {
            syntax::Expr::Local(id) => match self.frame.locals.get(id) {
                Some(Binding::Owned(place) | Binding::Ref(place)) => Ok(place.clone()),
                _ => unsupported("borrowing a variable that holds nothing"),
            },
            syntax::Expr::Deref(reference) => self.place(reference),
            syntax::Expr::Index(operands, line) => {
                let sequence = self.sequence(&operands[0])?;
                let index = self.scalar(&operands[1])?.cast(ScalarType::U64);
                let index = self.fixed(index);
                let known = index.as_constant().zip(sequence.len.as_constant());
                if known.is_none_or(|(index, len)| index >= len) {
                    let outside = index.clone().binary(BinaryOp::Ge, sequence.len.clone());
                    self.fault_if(outside, FaultKind::OutOfBounds, *line);
                }
                Ok(element(&sequence, index))
            }
            _ => match self.value(expr)? {
                Value::Ref(place) => Ok(place),
                Value::Array(sequence) => Ok(Place::Sequence(sequence)),
                Value::Scalar(scalar) => Ok(Place::Var(self.define("t", scalar, true))),
                Value::Unit => unsupported("borrowing `()`"),
            },
        }
    }

    pub(super) fn sequence(&mut self, expr: &syntax::Expr) -> Lowered<Sequence> {
        match self.place(expr)? {
            Place::Sequence(sequence) => Ok(sequence),
            _ => unsupported("indexing anything but arrays and slices"),
        }
    }

    pub(super) fn local(&mut self, id: usize) -> Lowered<Value> {
        match self.frame.locals.get(&id) {
            Some(Binding::Owned(place)) => self.read(place.clone()),
            Some(Binding::Ref(place)) => Ok(Value::Ref(place.clone())),
            Some(Binding::Unit) => Ok(Value::Unit),
            Some(Binding::Pending(_)) | None => {
                unsupported("reading a variable that holds nothing")
            }
        }
    }

    pub(super) fn read(&mut self, place: Place) -> Lowered<Value> {
        Ok(match place {
            Place::Var(var) => Value::Scalar(self.kernel.read(var)),
            Place::Element(array, index) => Value::Scalar(self.load(array, index)),
            Place::Sequence(sequence) => Value::Array(self.duplicate(sequence)?),
        })
    }

    fn load(&self, array: ArrayId, index: Expr) -> Expr {
        Expr { ty: self.kernel.arrays[array.0].ty, kind: ExprKind::Load(array, Box::new(index)) }
    }

    pub(super) fn write(&mut self, place: &Place, value: Value) -> Lowered<()> {
        match (place, value) {
            (Place::Var(var), Value::Scalar(scalar)) => {
                self.statements.push(Stmt::Assign(*var, scalar));
            }
            (Place::Element(array, index), Value::Scalar(scalar)) => {
                self.check_writable(*array)?;
                self.statements.push(Stmt::Store(*array, index.clone(), scalar));
            }
            (Place::Sequence(to), Value::Array(from))
                if to.element == from.element && to.fixed_len()? == from.fixed_len()? =>
            {
                let scalars = from.fixed_len()?.saturating_mul(from.element.scalars());
                self.for_each_index(scalars, |lowering, i| {
                    let scalar = lowering.load(from.array, from.position(i.clone()));
                    lowering.write(&Place::Element(to.array, to.position(i)), Value::Scalar(scalar))
                })?;
            }
            _ => return unsupported("assigning anything but scalars and arrays"),
        }
        Ok(())
    }

    pub(super) fn check_writable(&self, array: ArrayId) -> Lowered<()> {
        match self.kernel.arrays[array.0].space {
            Space::Input | Space::Constant(_) => unsupported("writing to a constant"),
            Space::Output | Space::Shared(_) | Space::Local(_) => Ok(()),
        }
    }

    /// A new place, in scope everywhere, that can hold `value`.
    pub(super) fn place_for(&mut self, name: &'static str, value: &Value) -> Lowered<Place> {
        match value {
            Value::Scalar(scalar) => Ok(Place::Var(self.kernel.new_var(name, scalar.ty, true))),
            Value::Array(like) => {
                Ok(Place::Sequence(self.local_array(name, like.element.clone(), like.fixed_len()?)))
            }
            Value::Unit | Value::Ref(_) => unsupported("choosing a reference at run time"),
        }
    }

    pub(super) fn declare(&mut self, local: Local, value: Option<&syntax::Expr>) -> Lowered<Value> {
        if let Some(value) = value {
            let value = self.value(value)?;
            self.bind(local, value)?;
        } else {
            self.frame.locals.insert(local.id, Binding::Pending(local.name));
        }
        Ok(Value::Unit)
    }

    pub(super) fn bind(&mut self, local: Local, value: Value) -> Lowered<()> {
        let binding = match value {
            Value::Unit => Binding::Unit,
            Value::Scalar(Expr { kind: ExprKind::Var(var), .. })
                if !local.mutable && !self.kernel.vars[var.0].mutable =>
            {
                Binding::Owned(Place::Var(var))
            }
            Value::Scalar(scalar) => {
                Binding::Owned(Place::Var(self.define(local.name, scalar, local.mutable)))
            }
            Value::Array(mut sequence) => {
                if local.mutable && self.check_writable(sequence.array).is_err() {
                    sequence = self.duplicate(sequence)?;
                }
                self.name_array(sequence.array, local.name);
                Binding::Owned(Place::Sequence(sequence))
            }
            Value::Ref(place) => {
                if let Place::Sequence(sequence) = &place {
                    self.name_array(sequence.array, local.name);
                }
                Binding::Ref(place)
            }
        };
        self.frame.locals.insert(local.id, binding);
        Ok(())
    }

    fn name_array(&mut self, array: ArrayId, name: &'static str) {
        let array = &mut self.kernel.arrays[array.0];
        if array.name == UNNAMED {
            array.name = name;
        }
    }

    /// As in Rust, the right side is evaluated before the left.
    pub(super) fn assign(
        &mut self,
        op: Option<BinaryOp>,
        [target, source]: &[syntax::Expr; 2],
        line: u32,
    ) -> Lowered<Value> {
        let value =
            if op.is_some() { Value::Scalar(self.scalar(source)?) } else { self.value(source)? };
        let mut value = match value {
            Value::Unit => return Ok(Value::Unit),
            Value::Scalar(scalar) => {
                Value::Scalar(self.before(scalar, std::slice::from_ref(target)))
            }
            value => value,
        };
        if let syntax::Expr::Local(id) = target
            && let Some(&Binding::Pending(name)) = self.frame.locals.get(id)
        {
            let place = self.place_for(name, &value)?;
            self.frame.locals.insert(*id, Binding::Owned(place));
        }
        let place = self.place(target)?;
        if let (Some(op), Value::Scalar(right)) = (op, &value)
            && let Value::Scalar(left) = self.read(place.clone())?
        {
            value = Value::Scalar(self.binary(op, left, right.clone(), line));
        }
        self.write(&place, value)?;
        Ok(Value::Unit)
    }

    pub(super) fn table(&mut self, element: &Type, len: usize, bits: &[u64]) -> Sequence {
        let mut bits = bits.to_vec();
        bits.resize(len.saturating_mul(element.scalars()), 0);
        let (ty, space) = (element.scalar(), Space::Constant(bits));
        let known = self.kernel.arrays.iter().position(|a| a.ty == ty && a.space == space);
        let array = known.map_or_else(|| self.kernel.new_array("table", ty, space), ArrayId);
        Sequence::whole(array, element.clone(), len)
    }

    pub(super) fn shared(&mut self, element: &Type, len: usize) -> Value {
        let space = Space::Shared(len.saturating_mul(element.scalars()));
        let array = self.kernel.new_array(UNNAMED, element.scalar(), space);
        self.statements.push(Stmt::Zero(array));
        Value::Ref(Place::Sequence(Sequence::whole(array, element.clone(), len)))
    }

    pub(super) fn array(&mut self, elements: &[syntax::Expr]) -> Lowered<Value> {
        let values = self.values(elements)?;
        let Some(first) = values.first() else { return unsupported("an empty array") };
        let sequence = self.local_array(UNNAMED, type_of(first)?, values.len());
        for (i, value) in values.into_iter().enumerate() {
            self.write(&element(&sequence, Expr::index(i)), value)?;
        }
        Ok(Value::Array(sequence))
    }

    pub(super) fn repeat(&mut self, value: &syntax::Expr, len: usize) -> Lowered<Value> {
        let value = match self.value(value)? {
            Value::Scalar(scalar) => Value::Scalar(self.fixed(scalar)),
            value => value,
        };
        let sequence = self.local_array(UNNAMED, type_of(&value)?, len);
        self.for_each_index(len, |lowering, i| lowering.write(&element(&sequence, i), value))?;
        Ok(Value::Array(sequence))
    }

    fn local_array(&mut self, name: &'static str, element: Type, len: usize) -> Sequence {
        let space = Space::Local(len.saturating_mul(element.scalars()));
        Sequence::whole(self.kernel.new_array(name, element.scalar(), space), element, len)
    }

    fn duplicate(&mut self, from: Sequence) -> Lowered<Sequence> {
        let copy = self.local_array(UNNAMED, from.element.clone(), from.fixed_len()?);
        self.write(&Place::Sequence(copy.clone()), Value::Array(from))?;
        Ok(copy)
    }

    fn for_each_index(
        &mut self,
        len: usize,
        body: impl FnOnce(&mut Self, Expr) -> Lowered<()>,
    ) -> Lowered<()> {
        let label = self.kernel.new_label();
        let counter = self.define("k", Expr::index(0), true);
        let (round, _) = self.nested(|lowering| {
            let i = lowering.kernel.read(counter);
            let done = i.clone().binary(BinaryOp::Ge, Expr::index(len));
            lowering.statements.push(Stmt::when(done, Stmt::Break(label)));
            body(lowering, i.clone())?;
            lowering
                .statements
                .push(Stmt::Assign(counter, i.binary(BinaryOp::Add, Expr::index(1))));
            Ok(())
        })?;
        self.statements.push(Stmt::Loop(label, round));
        Ok(())
    }
}

/// The element at `index`, which is in bounds.
fn element(sequence: &Sequence, index: Expr) -> Place {
    match &sequence.element {
        Type::Scalar(_) => Place::Element(sequence.array, sequence.position(index)),
        row @ Type::Array(element, len) => Place::Sequence(Sequence {
            offset: sequence.position(index.binary(BinaryOp::Mul, Expr::index(row.scalars()))),
            ..Sequence::whole(sequence.array, (**element).clone(), *len)
        }),
    }
}

fn type_of(value: &Value) -> Lowered<Type> {
    match value {
        Value::Scalar(scalar) => Ok(Type::Scalar(scalar.ty)),
        Value::Array(array) => Ok(Type::Array(Box::new(array.element.clone()), array.fixed_len()?)),
        Value::Unit | Value::Ref(_) => unsupported("arrays of anything but scalars and arrays"),
    }
}
