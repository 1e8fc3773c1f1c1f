//! Whatever can be written: variables, local arrays, shared memory and buffers.
//!
//! Storage is a tree of nodes whose leaves are the IR's variables or, inside an array, the IR's arrays. Local
//! storage needs no type: it takes its shape from the values that are written to it, and so an enum has room
//! only for the variants that it is ever given.

use super::model::{Fields, Kind, Lowered, NodeId, Place, Sequence, Stop, Value};
use super::model::{each_field, find, unsupported};
use super::pointers::Pointer;
use super::{Lowering, UNNAMED};
use crate::expr::{ArrayId, Cell, Expr, ExprKind, VarId};
use crate::kernel::Space;
use crate::ops::BinaryOp;
use crate::scalar::ScalarType;
use crate::stmt::Stmt;
use crate::types::TAG;

#[derive(Clone)]
pub(super) enum Node {
    /// Nothing has been written to it yet.
    Unshaped,
    Var(VarId),
    Cells(Cells),
    Record(Kind, Fields<NodeId>),
    /// The storage of its elements, and their number.
    Array(NodeId, usize),
    Pointer(Pointer),
}

/// One scalar of each element of an array.
#[derive(Clone)]
pub(super) struct Cells {
    pub(super) array: ArrayId,
    /// The index of the first.
    pub(super) offset: usize,
    /// How far each enclosing array's index moves it, outermost first.
    pub(super) strides: Vec<usize>,
}

impl Cells {
    /// The strides of cells that have an array to themselves, and the length of that array.
    pub(super) fn dense(extents: &[usize]) -> (Vec<usize>, usize) {
        let (mut strides, mut len) = (Vec::new(), 1usize);
        for extent in extents.iter().rev() {
            strides.insert(0, len);
            len = len.saturating_mul(*extent);
        }
        (strides, len)
    }
}

/// What storage is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Variable,
    /// The value of a construct with several ways out, which is read only after that construct.
    Result,
    /// A constant table.
    Table,
}

pub(super) struct Storage {
    pub(super) node: Node,
    pub(super) name: String,
    /// The length of each array around it, outermost first.
    pub(super) extents: Vec<usize>,
    pub(super) role: Role,
    /// Whether it belongs to a variant or to a target of a pointer, and so is not set with every write of the whole.
    is_partial: bool,
    /// What it is a closure's snapshot of.
    pub(super) original: Option<NodeId>,
}

/// Whether a write is the one that declares its variables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Write {
    Declares,
    Assigns,
}

impl Lowering {
    pub(super) fn node(&self, id: NodeId) -> &Node {
        &self.storage[id.0].node
    }

    pub(super) fn new_storage(&mut self, name: &str, role: Role, node: Node) -> NodeId {
        let (name, extents) = (name.to_owned(), Vec::new());
        self.storage.push(Storage { node, name, extents, role, is_partial: false, original: None });
        NodeId(self.storage.len() - 1)
    }

    /// Unshaped storage for a part of `parent`.
    pub(super) fn new_part(&mut self, parent: NodeId, name: &str) -> NodeId {
        let Storage { node, name: whole, extents, role, is_partial, .. } = &self.storage[parent.0];
        let is_variant = matches!(node, Node::Record(Kind::Enum(_), _)) && name != TAG;
        let is_partial = *is_partial || is_variant || matches!(node, Node::Pointer(_));
        let (name, extents) = (part_name(whole, name), extents.clone());
        self.storage.push(Storage {
            node: Node::Unshaped,
            name,
            extents,
            role: *role,
            is_partial,
            original: None,
        });
        NodeId(self.storage.len() - 1)
    }

    /// A local array whose elements take their shape when they are written.
    pub(super) fn new_array(&mut self, len: usize) -> Sequence {
        let element = self.new_storage(UNNAMED, Role::Variable, Node::Unshaped);
        self.storage[element.0].extents.push(len);
        Sequence::whole(element, Vec::new(), Expr::index(len))
    }

    /// Gives storage a larger shape. A loop that has read the smaller one has to be lowered again.
    pub(super) fn widen(&mut self, id: NodeId, node: Node) {
        let storage = &mut self.storage[id.0];
        storage.node = node;
        if storage.role == Role::Variable {
            self.oldest_widened = Some(self.oldest_widened.map_or(id, |oldest| oldest.min(id)));
        }
    }

    /// Calls `visit` on the nodes that hold the scalars of some storage.
    pub(super) fn for_each_leaf(&self, id: NodeId, visit: &mut impl FnMut(&Node)) {
        match self.node(id) {
            Node::Record(_, fields) => fields.iter().for_each(|it| self.for_each_leaf(it.1, visit)),
            Node::Array(element, _) => self.for_each_leaf(*element, visit),
            Node::Pointer(pointer) => pointer.parts().for_each(|it| self.for_each_leaf(it, visit)),
            leaf => visit(leaf),
        }
    }

    pub(super) fn cell(&self, cells: &Cells, position: &[Expr]) -> Cell {
        let step = |(index, stride): (&Expr, &usize)| match index.as_constant() {
            Some(0) => index.clone(),
            _ => index.clone().binary(BinaryOp::Mul, Expr::index(*stride)),
        };
        let steps = position.iter().zip(&cells.strides).map(step);
        let index = steps.fold(Expr::index(cells.offset), |sum, it| sum.binary(BinaryOp::Add, it));
        Cell { array: cells.array, index, at: self.at }
    }

    pub(super) fn check_writable(&self, array: ArrayId) -> Lowered<()> {
        match self.kernel.arrays[array.0].space {
            Space::Input | Space::Constant(_) => unsupported("writing to a constant"),
            _ => Ok(()),
        }
    }

    /// The value in some storage. If the storage is not used again, it `moves`, and its arrays need no copy.
    pub(super) fn load(&mut self, id: NodeId, position: &[Expr], moves: bool) -> Lowered<Value> {
        Ok(match self.node(id).clone() {
            Node::Unshaped => return Err(Stop::Diverged),
            Node::Var(var) => Value::Scalar(self.kernel.read(var)),
            Node::Cells(cells) => Value::Scalar(self.kernel.load(self.cell(&cells, position))),
            Node::Record(kind, fields) => {
                Value::Record(kind, each_field(fields, |_, part| self.load(part, position, moves))?)
            }
            Node::Array(element, len) => {
                let elements = Sequence::whole(element, position.to_vec(), Expr::index(len));
                if moves { Value::Array { elements, unique: true } } else { self.copy(elements)? }
            }
            Node::Pointer(pointer) => Value::reference(self.load_pointer(&pointer, position)?),
        })
    }

    /// The value of an array.
    pub(super) fn copy(&mut self, elements: Sequence) -> Lowered<Value> {
        if self.storage[elements.element.0].role == Role::Table {
            return Ok(Value::Array { elements, unique: false });
        }
        let copy = self.new_array(elements.fixed_len()?);
        self.copy_elements(&copy, &elements)?;
        Ok(Value::Array { elements: copy, unique: true })
    }

    pub(super) fn copy_elements(&mut self, to: &Sequence, from: &Sequence) -> Lowered<()> {
        if to.fixed_len()? != from.fixed_len()? {
            return unsupported("copying between arrays of different lengths");
        }
        self.for_each_index(to.fixed_len()?, |lowering, i| {
            let Place::Stored(element, position) = from.at(i) else { return Ok(()) };
            let element = lowering.load(element, &position, true)?;
            lowering.write(to.at(i), element)
        })
    }

    /// Writes a value whose scalars, if there are several, have been fixed or do not read the storage.
    pub(super) fn store(
        &mut self,
        id: NodeId,
        position: &[Expr],
        value: Value,
        write: Write,
    ) -> Lowered<()> {
        let Some(original) = self.storage[id.0].original else {
            return self.store_here(id, position, value, write);
        };
        let value = self.settle(value).aliased();
        self.store(original, position, value.clone(), write)?;
        self.store_here(id, position, value, write)?;
        // The value may have given both a new part.
        self.link(id, original);
        Ok(())
    }

    /// The part of [`Lowering::store`] that leaves the original of a snapshot alone.
    fn store_here(
        &mut self,
        id: NodeId,
        position: &[Expr],
        value: Value,
        write: Write,
    ) -> Lowered<()> {
        match (self.node(id).clone(), value) {
            (Node::Var(var), Value::Scalar(scalar)) => {
                self.statements.push(Stmt::Assign(var, scalar));
            }
            (Node::Cells(cells), Value::Scalar(scalar)) => {
                self.check_writable(cells.array)?;
                self.statements.push(Stmt::Store(self.cell(&cells, position), scalar));
            }
            (Node::Record(own, _), Value::Record(kind, _)) if !own.agrees_with(&kind) => {
                return unsupported(
                    "a variable that may hold several functions, or several closures that borrow, as from \
                     the rounds of a loop; choose inside one closure, or make it `move`",
                );
            }
            (Node::Record(..), Value::Record(_, fields)) => {
                for (name, value) in fields {
                    let part = self.part_for(id, name);
                    self.store(part, position, value, write)?;
                }
            }
            (Node::Array(element, len), Value::Array { elements, .. }) => {
                let to = Sequence::whole(element, position.to_vec(), Expr::index(len));
                self.copy_elements(&to, &elements)?;
            }
            (Node::Pointer(_), Value::Ref(place)) => {
                self.store_pointer(id, position, *place, write)?;
            }
            (Node::Unshaped, value) => self.shape(id, position, value, write)?,
            _ => return unsupported("this coercion; borrow the value exactly as its type says"),
        }
        Ok(())
    }

    /// Writes the first value to some storage.
    fn shape(&mut self, id: NodeId, position: &[Expr], value: Value, write: Write) -> Lowered<()> {
        let Storage { name, extents, is_partial, .. } = &self.storage[id.0];
        let (name, is_alone, is_partial) = (name.clone(), extents.is_empty(), *is_partial);
        let declares = write == Write::Declares && is_alone;
        let node = match &value {
            Value::Scalar(scalar) if declares => {
                self.storage[id.0].node = Node::Var(self.define(&name, scalar.clone(), true));
                return Ok(());
            }
            Value::Array { elements, unique: true } if declares && elements.position.is_empty() => {
                self.storage[id.0].node = Node::Array(elements.element, elements.fixed_len()?);
                self.adopt(elements.element, &name);
                return Ok(());
            }
            Value::Scalar(scalar) if is_alone => {
                let var = self.kernel.new_var(&name, scalar.ty, true);
                self.sometimes_set.extend(is_partial.then_some(var));
                Node::Var(var)
            }
            Value::Scalar(scalar) => Node::Cells(self.local_cells(id, scalar.ty)),
            Value::Record(kind, _) => Node::Record(kind.clone(), Vec::new()),
            Value::Array { elements, .. } => {
                let (element, len) = (self.new_part(id, ""), elements.fixed_len()?);
                self.storage[element.0].extents.push(len);
                Node::Array(element, len)
            }
            Value::Ref(_) => Node::Pointer(Pointer::new(self.new_part(id, "which"))),
        };
        self.widen(id, node);
        self.store_here(id, position, value, write)
    }

    fn local_cells(&mut self, id: NodeId, ty: ScalarType) -> Cells {
        let Storage { name, extents, .. } = &self.storage[id.0];
        let (strides, len) = Cells::dense(extents);
        let array = self.kernel.new_array(name, ty, Space::Local(len));
        Cells { array, offset: 0, strides }
    }

    /// The field of a record's storage, which gains it if need be.
    fn part_for(&mut self, id: NodeId, name: &'static str) -> NodeId {
        let Node::Record(kind, mut fields) = self.node(id).clone() else { return id };
        find(&fields, name).copied().unwrap_or_else(|| {
            // An iterator nests tuples deeply, and their positions would fill its names.
            let part = self.new_part(id, name.trim_start_matches(char::is_numeric));
            fields.push((name, part));
            self.widen(id, Node::Record(kind, fields));
            part
        })
    }

    /// Makes the elements of an array that nothing else refers to those of the variable `name`.
    fn adopt(&mut self, id: NodeId, name: &str) {
        self.storage[id.0].role = Role::Variable;
        self.name_arrays(id, name);
        let parts = match self.node(id) {
            Node::Record(_, fields) => fields.iter().map(|(_, part)| *part).collect(),
            Node::Array(element, _) => vec![*element],
            Node::Pointer(pointer) => pointer.parts().collect(),
            _ => Vec::new(),
        };
        parts.into_iter().for_each(|part| self.adopt(part, name));
    }

    /// Gives a value a place, which is its own if it is `mutable`.
    pub(super) fn hold(&mut self, name: &str, value: Value, mutable: bool) -> Lowered<Place> {
        if !mutable {
            return Ok(Place::Fixed(self.named(name, value)));
        }
        self.name_memory(name, &value);
        let id = self.new_storage(name, Role::Variable, Node::Unshaped);
        self.begin_life(id);
        self.store(id, &[], value, Write::Declares)?;
        Ok(Place::Stored(id, Vec::new()))
    }

    /// The value with each of its scalars fixed, and with `name` for whatever in it has none.
    pub(super) fn named(&mut self, name: &str, value: Value) -> Value {
        self.name_memory(name, &value);
        match value {
            Value::Scalar(scalar @ Expr { kind: ExprKind::Geometry(_), .. }) if name != UNNAMED => {
                let var = self.define(name, scalar, false);
                Value::Scalar(self.kernel.read(var))
            }
            Value::Scalar(scalar) => {
                let scalar = self.fixed(scalar);
                if let ExprKind::Var(var) = scalar.kind {
                    christen(&mut self.kernel.vars[var.0].name, name);
                }
                Value::Scalar(scalar)
            }
            Value::Record(kind, fields) => {
                let name_part = |(part, value): (&'static str, Value)| match name {
                    UNNAMED => (part, self.named(name, value)),
                    _ => (part, self.named(&part_name(name, part), value)),
                };
                Value::Record(kind, fields.into_iter().map(name_part).collect())
            }
            Value::Array { .. } | Value::Ref(_) => value,
        }
    }

    /// The value, with each of its scalars fixed.
    pub(super) fn settle(&mut self, value: Value) -> Value {
        self.named(UNNAMED, value)
    }

    fn name_memory(&mut self, name: &str, value: &Value) {
        match value {
            Value::Array { elements, .. } => self.name_arrays(elements.element, name),
            Value::Record(Kind::Shared, fields) => {
                if let [(_, Value::Ref(place))] = fields.as_slice()
                    && let Place::Sequence(elements) = &**place
                {
                    self.name_arrays(elements.element, name);
                }
            }
            _ => {}
        }
    }

    fn name_arrays(&mut self, id: NodeId, name: &str) {
        let mut arrays = Vec::new();
        self.for_each_leaf(id, &mut |leaf| {
            if let Node::Cells(cells) = leaf {
                arrays.push(cells.array);
            }
        });
        arrays.into_iter().for_each(|array| christen(&mut self.kernel.arrays[array.0].name, name));
    }
}

pub(super) fn part_name(whole: &str, part: &str) -> String {
    if part.is_empty() { whole.to_owned() } else { format!("{whole}.{part}") }
}

/// Replaces the part of a name that stands for none.
fn christen(current: &mut String, name: &str) {
    if let Some(rest) = current.strip_prefix(UNNAMED)
        && (rest.is_empty() || rest.starts_with('.'))
    {
        *current = if name.ends_with(rest) { name.to_owned() } else { format!("{name}{rest}") };
    }
}
