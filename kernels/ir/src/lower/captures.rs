//! What a closure sees of the variables that it borrows.
//!
//! Rust's closure may borrow only what a reference in a variable points to, or may take a value out of the
//! variable. The variable can then be changed while the closure lives. So the closure reads a *snapshot* of all
//! that may be changed in this way. What it writes goes to the snapshot and to the original.

use super::Lowering;
use super::model::{Kind, Lowered, NodeId, Place, each_field, find};
use super::storage::{Node, Role, Write};

impl Lowering {
    /// A place that a closure can keep for a variable.
    pub(super) fn capture(&mut self, local: usize, place: Place) -> Lowered<Place> {
        let Place::Stored(id, position) = &place else { return Ok(place) };
        if !position.is_empty() || self.is_unshaped(&place) {
            return Ok(place);
        }
        let is_reassigned = self.frame().instance.function.code.reassigned.contains(&local);
        let seen = if is_reassigned { self.snapshot(*id) } else { self.with_own_references(*id) };
        Ok(Place::Stored(seen?, Vec::new()))
    }

    /// The same storage, with a snapshot of each reference in its fields.
    fn with_own_references(&mut self, id: NodeId) -> Lowered<NodeId> {
        match self.node(id).clone() {
            Node::Pointer(_) => self.snapshot(id),
            Node::Record(Kind::Struct, fields) => {
                let own = each_field(fields.clone(), |_, part| self.with_own_references(part))?;
                let name = self.storage[id.0].name.clone();
                Ok(match own == fields {
                    true => id,
                    false => {
                        self.new_storage(&name, Role::Variable, Node::Record(Kind::Struct, own))
                    }
                })
            }
            _ => Ok(id),
        }
    }

    fn snapshot(&mut self, original: NodeId) -> Lowered<NodeId> {
        let (value, name) =
            (self.load(original, &[], false)?, self.storage[original.0].name.clone());
        let copy = self.new_storage(&name, Role::Variable, Node::Unshaped);
        self.store(copy, &[], value, Write::Declares)?;
        self.link(copy, original);
        Ok(copy)
    }

    pub(super) fn link(&mut self, copy: NodeId, original: NodeId) {
        self.storage[copy.0].original = Some(original);
        match (self.node(copy).clone(), self.node(original).clone()) {
            (Node::Array(copy, _), Node::Array(original, _)) => self.link(copy, original),
            (Node::Record(_, copies), Node::Record(_, originals)) => {
                for (name, copy) in copies {
                    find(&originals, name)
                        .into_iter()
                        .for_each(|original| self.link(copy, *original));
                }
            }
            _ => {}
        }
    }
}
