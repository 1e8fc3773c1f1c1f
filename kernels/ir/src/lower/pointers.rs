//! References that are chosen or changed at run time.
//!
//! Devices have no pointer that reaches every kind of memory. So the storage of a reference lists all that it
//! may point into, and holds the position in that list and the indices within the target.

use super::Lowering;
use super::model::{Lowered, NodeId, Place, Sequence, Value};
use super::storage::{Node, Write};
use crate::expr::Expr;
use crate::scalar::ScalarType;

#[derive(Clone)]
pub(super) struct Pointer {
    /// Holds the position of the current target.
    which: NodeId,
    targets: Vec<Target>,
}

#[derive(Clone)]
struct Target {
    referent: Referent,
    indices: Vec<Index>,
}

#[derive(Clone, Copy, PartialEq)]
enum Referent {
    /// Storage. The indices are its position.
    Stored(NodeId),
    /// A run of elements. The indices are its position, its start and its length.
    Elements(NodeId),
    /// Any value that is never written, of which this storage has a copy.
    Copied(NodeId),
}

#[derive(Clone, Copy)]
struct Index {
    storage: NodeId,
    /// Its value, as long as every write has given it the same constant.
    constant: Option<u64>,
}

impl Pointer {
    pub(super) fn new(which: NodeId) -> Self {
        Self { which, targets: Vec::new() }
    }

    /// The storage that it consists of.
    pub(super) fn parts(&self) -> impl Iterator<Item = NodeId> {
        let own = self.targets.iter().flat_map(|target| {
            let copy = if let Referent::Copied(id) = target.referent { Some(id) } else { None };
            target.indices.iter().map(|index| index.storage).chain(copy)
        });
        own.chain([self.which])
    }
}

impl Lowering {
    pub(super) fn load_pointer(&mut self, pointer: &Pointer, position: &[Expr]) -> Lowered<Place> {
        let mut places = Vec::new();
        for Target { referent, indices } in &pointer.targets {
            let load = |index: &Index| match index.constant {
                Some(bits) => Ok(Expr::constant(ScalarType::U64, bits)),
                None => self.load_index(index.storage, position),
            };
            let mut indices = indices.iter().map(load).collect::<Lowered<Vec<_>>>()?;
            places.push(match *referent {
                Referent::Stored(id) => Place::Stored(id, indices),
                Referent::Elements(element) => {
                    let [len, start] = [(); 2].map(|()| indices.pop().unwrap_or(Expr::index(0)));
                    Place::Sequence(Sequence { element, position: indices, start, len })
                }
                Referent::Copied(id) => {
                    let copy = self.load(id, position, false)?;
                    Place::Fixed(self.settle(copy))
                }
            });
        }
        match <[Place; 1]>::try_from(places) {
            Ok([only]) => Ok(only),
            Err(places) => Ok(Place::Choice(self.load_index(pointer.which, position)?, places)),
        }
    }

    fn load_index(&mut self, id: NodeId, position: &[Expr]) -> Lowered<Expr> {
        let index = self.load(id, position, false)?;
        self.operand(index).map(|index| self.fixed(index))
    }

    pub(super) fn store_pointer(
        &mut self,
        id: NodeId,
        position: &[Expr],
        place: Place,
        write: Write,
    ) -> Lowered<()> {
        let (referent, indices, copied) = match self.as_sequence(place) {
            Place::Stored(node, indices) => (Some(Referent::Stored(node)), indices, None),
            Place::Sequence(Sequence { element, position, start, len }) => {
                (Some(Referent::Elements(element)), [position, vec![start, len]].concat(), None)
            }
            Place::Fixed(value) => (None, Vec::new(), Some(value)),
            choice @ Place::Choice(..) => {
                let store = |lowering: &mut Self, place: Place| {
                    lowering.store_pointer(id, position, place, Write::Assigns)?;
                    Ok(Value::UNIT)
                };
                return self.distribute(choice, store).map(drop);
            }
        };
        let Some((which, chosen, target)) = self.target_for(id, referent, &indices) else {
            return Ok(());
        };
        let chosen = Expr::constant(ScalarType::U32, chosen as u64);
        self.store(which, position, Value::Scalar(chosen), write)?;
        for (index, value) in target.indices.iter().zip(indices) {
            self.store(index.storage, position, Value::Scalar(value), write)?;
        }
        match (target.referent, copied) {
            (Referent::Copied(copy), Some(value)) => {
                self.store(copy, position, value.aliased(), write)
            }
            _ => Ok(()),
        }
    }

    /// Makes room in a pointer for a referent, or with none, for a copy. Gives the storage for the
    /// position of the current target, the position of the right one, and that target.
    fn target_for(
        &mut self,
        id: NodeId,
        referent: Option<Referent>,
        indices: &[Expr],
    ) -> Option<(NodeId, usize, Target)> {
        let Node::Pointer(mut pointer) = self.node(id).clone() else { return None };
        let suits = |target: &Target| match target.referent {
            Referent::Copied(_) => referent.is_none(),
            known => referent == Some(known),
        };
        let known = pointer.targets.iter().position(suits);
        let (chosen, mut has_grown) = (known.unwrap_or(pointer.targets.len()), known.is_none());
        if has_grown {
            let target = self.new_target(id, referent, indices);
            pointer.targets.push(target);
        }
        for (index, value) in pointer.targets[chosen].indices.iter_mut().zip(indices) {
            has_grown |=
                index.constant.take_if(|bits| value.as_constant() != Some(*bits)).is_some();
        }
        let found = (pointer.which, chosen, pointer.targets[chosen].clone());
        if has_grown {
            self.widen(id, Node::Pointer(pointer));
        }
        Some(found)
    }

    fn new_target(&mut self, id: NodeId, referent: Option<Referent>, indices: &[Expr]) -> Target {
        let is_run = matches!(referent, Some(Referent::Elements(_)));
        let index = |(i, value): (usize, &Expr)| {
            let name = if is_run && i + 1 == indices.len() { "len" } else { "at" };
            Index { storage: self.new_part(id, name), constant: value.as_constant() }
        };
        let indices = indices.iter().enumerate().map(index).collect();
        Target {
            referent: referent.unwrap_or_else(|| Referent::Copied(self.new_part(id, ""))),
            indices,
        }
    }

    /// The number of references that have to be followed from a place to reach something else.
    pub(super) fn levels(&self, place: &Place) -> usize {
        match place {
            Place::Fixed(Value::Ref(target)) => 1 + self.levels(target),
            Place::Stored(id, _) => self.stored_levels(*id),
            Place::Choice(_, places) => places.iter().map(|it| self.levels(it)).max().unwrap_or(0),
            Place::Fixed(_) | Place::Sequence(_) => 0,
        }
    }

    fn stored_levels(&self, id: NodeId) -> usize {
        let Node::Pointer(pointer) = self.node(id) else { return 0 };
        let levels = |target: &Target| match target.referent {
            Referent::Stored(id) | Referent::Copied(id) => self.stored_levels(id),
            Referent::Elements(_) => 0,
        };
        1 + pointer.targets.iter().map(levels).max().unwrap_or(0)
    }
}
