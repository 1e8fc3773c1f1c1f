//! Loads and stores.
//!
//! Buffers and shared memory hold unsigned integers of a scalar's size, so that an atomic can work on any of them. An
//! item's own arrays hold values.

use anabranch_ir::ScalarType::{U32, U64};
use anabranch_ir::{Alignment, ArrayId, BinaryOp, Cell, Expr, Space, VarId};
use spirv::{Capability, Decoration, MemoryAccess, Op, StorageClass};

use super::body::Body;
use super::module::Id;
use crate::storage::{Storage, scalar_size};

/// A cell whose index has been computed.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) array: ArrayId,
    /// In a buffer, its device address. Otherwise its index, as one word.
    position: Id,
}

/// A pointer, and the operands that say how to access what it points to.
pub(super) struct Pointer {
    pub(super) id: Id,
    access: Vec<u32>,
}

impl Body<'_, '_> {
    pub(super) fn storage(&self, array: ArrayId) -> Storage {
        Storage::of(&self.kernel.arrays[array.0])
    }

    fn scalar_size(&self, array: ArrayId) -> usize {
        scalar_size(&self.kernel.arrays[array.0], self.module.target.features)
    }

    /// The device address or the variable of an array, which is declared at its first use unless it is a parameter's.
    fn array(&mut self, array: ArrayId) -> Id {
        if let Some(known) = self.arrays[array.0] {
            return known;
        }
        let ty = self.kernel.arrays[array.0].ty;
        let element = self.module.value_type(ty);
        let id = match &self.kernel.arrays[array.0].space {
            Space::Local(len) => {
                let ty = self.module.array_type(element, *len);
                self.variable(ty, None)
            }
            Space::Constant(table) => {
                let table = if table.is_empty() { &[0][..] } else { table };
                let values =
                    Vec::from_iter(table.iter().map(|bits| self.module.constant(ty, *bits)));
                let ty = self.module.array_type(element, values.len());
                let initial = self.module.declare_constant(Op::ConstantComposite, ty, &values);
                let id = self.module.global(StorageClass::Private, ty, Some(initial));
                self.module.decorate(id, Decoration::NonWritable, &[]);
                id
            }
            Space::Input | Space::Output | Space::Shared(_) | Space::SharedSlice => {
                self.module.refuse("a slice with no parameter")
            }
        };
        *self.arrays[array.0].insert(id)
    }

    pub(super) fn note_access(&mut self, cell: &Cell) {
        self.has_touched_outputs |= self.storage(cell.array) == Storage::Output;
    }

    pub(super) fn place(&mut self, cell @ Cell { array, index, .. }: &Cell) -> Place {
        self.note_access(cell);
        let (ty, mut index) = (index.ty, self.value(index));
        if let Some(zero) = self.varying_zero.filter(|_| !self.storage(*array).is_own()) {
            let zero = self.cast(zero, U32, ty);
            index = self.on_integers(BinaryOp::Add, ty, [index, zero]);
        }
        let position = if self.storage(*array).is_buffer() {
            let start = self.array(*array);
            self.address_in_buffer(start, self.scalar_size(*array) as u64, index, ty)
        } else {
            self.index_in_variable(index, ty)
        };
        Place { array: *array, position }
    }

    /// The place that is this many scalars further on.
    fn beside(&mut self, place @ Place { array, position }: Place, scalars: usize) -> Place {
        let (ty, distance) = match self.storage(array).is_buffer() {
            _ if scalars == 0 => return place,
            true => (U64, scalars * self.scalar_size(array)),
            false => (U32, scalars),
        };
        Place { array, position: self.with_constant(Op::IAdd, ty, position, distance as u64) }
    }

    /// In Vulkan's memory model, barriers and fences order only the accesses that ask for it.
    fn sharing(&self) -> MemoryAccess {
        let is_ordered = self.kernel.is_converged || self.kernel.uses_fence;
        match is_ordered && self.module.target.features.has_memory_model {
            true => MemoryAccess::NON_PRIVATE_POINTER,
            false => MemoryAccess::NONE,
        }
    }

    /// A pointer to a value of the module's type `ty`, at a device address that is a multiple of `align`.
    pub(super) fn at_address(
        &mut self,
        address: Id,
        ty: Id,
        align: usize,
        is_input: bool,
    ) -> Pointer {
        let class = StorageClass::PhysicalStorageBuffer;
        // The older memory model has a barrier order only the accesses to what is coherent.
        let is_coherent = self.kernel.is_converged && !self.module.target.features.has_memory_model;
        let decoration = if is_input {
            Some(Decoration::NonWritable)
        } else {
            is_coherent.then_some(Decoration::Coherent)
        };
        let block = self.module.block_type(&[ty], decoration);
        let [outer, inner] = [block, ty].map(|it| self.module.pointer_type(class, it));
        let (whole, first) =
            (self.typed(Op::ConvertUToPtr, outer, &[address]), self.module.word(0));
        let sharing = if is_input { MemoryAccess::NONE } else { self.sharing() };
        let access = vec![(MemoryAccess::ALIGNED | sharing).bits(), align as u32];
        Pointer { id: self.typed(Op::AccessChain, inner, &[whole, first]), access }
    }

    /// A pointer to an element of the module's type `ty`, which a `path` of indices leads to in a variable.
    pub(super) fn in_variable(
        &mut self,
        class: StorageClass,
        variable: Id,
        ty: Id,
        path: &[Id],
    ) -> Pointer {
        let pointer = self.module.pointer_type(class, ty);
        let sharing =
            if class == StorageClass::Workgroup { self.sharing() } else { MemoryAccess::NONE };
        Pointer {
            id: self.typed(Op::AccessChain, pointer, &[&[variable], path].concat()),
            access: vec![sharing.bits()],
        }
    }

    /// A pointer to one scalar, as the module's type `ty`.
    pub(super) fn pointer(&mut self, Place { array, position }: Place, ty: Id) -> Pointer {
        let class = match self.storage(array) {
            storage @ (Storage::Input | Storage::Output) => {
                let size = self.scalar_size(array);
                match size {
                    1 => self.module.require(Capability::StorageBuffer8BitAccess),
                    2 => self.module.require(Capability::StorageBuffer16BitAccess),
                    _ => {}
                }
                return self.at_address(position, ty, size, storage == Storage::Input);
            }
            Storage::Shared => {
                return self.in_shared(
                    self.shared.layout.arrays[&array],
                    ty,
                    self.scalar_size(array),
                    position,
                );
            }
            Storage::Local => StorageClass::Function,
            Storage::Inline => StorageClass::Private,
        };
        let variable = self.array(array);
        self.in_variable(class, variable, ty, &[position])
    }

    pub(super) fn load_from(&mut self, pointer: &Pointer, ty: Id) -> Id {
        self.typed(Op::Load, ty, &[&[pointer.id], &*pointer.access].concat())
    }

    pub(super) fn store_to(&mut self, pointer: &Pointer, value: Id) {
        self.code.push(Op::Store, &[&[pointer.id, value], &pointer.access]);
    }

    /// The module's type of an array's elements.
    pub(super) fn element_type(&mut self, array: ArrayId) -> Id {
        let ty = self.kernel.arrays[array.0].ty;
        if self.storage(array).is_own() {
            self.module.value_type(ty)
        } else {
            self.module.integer_type(8 * self.scalar_size(array) as u32)
        }
    }

    fn load_scalar(&mut self, place: Place) -> Id {
        let (ty, element) = (self.kernel.arrays[place.array.0].ty, self.element_type(place.array));
        let pointer = self.pointer(place, element);
        let stored = self.load_from(&pointer, element);
        if self.storage(place.array).is_own() {
            return stored;
        }
        let bits = if self.scalar_size(place.array) < 4 {
            self.op(Op::UConvert, U32, &[stored])
        } else {
            stored
        };
        self.with_bits(bits, ty)
    }

    fn store_scalar(&mut self, place: Place, mut value: Id) {
        let (ty, element) = (self.kernel.arrays[place.array.0].ty, self.element_type(place.array));
        if !self.storage(place.array).is_own() {
            let bits = self.bits_of(value, ty);
            value = if self.scalar_size(place.array) < 4 {
                self.typed(Op::UConvert, element, &[bits])
            } else {
                bits
            };
        }
        let pointer = self.pointer(place, element);
        self.store_to(&pointer, value);
    }

    pub(super) fn load(&mut self, cell: &Cell) -> Id {
        let place = self.place(cell);
        self.load_scalar(place)
    }

    /// Calls `access` with a pointer to the words of `len` scalars and with their number, for where those can be moved
    /// at once, and with `None` for where they cannot.
    fn widely(
        &mut self,
        place: Place,
        len: usize,
        alignment: Option<Alignment>,
        mut access: impl FnMut(&mut Self, Option<(Pointer, usize)>),
    ) {
        let (array, position) = (&self.kernel.arrays[place.array.0], place.position);
        let (size, is_shared) = (len * array.ty.size(), array.space.is_shared());
        let mut arm = |body: &mut Self, is_wide: bool| {
            let pointer = is_wide.then(|| {
                let ty = body.module.words_type(size / 4);
                if is_shared {
                    let index = body.with_constant(
                        Op::ShiftRightLogical,
                        U32,
                        position,
                        len.ilog2().into(),
                    );
                    body.in_shared(body.shared.layout.arrays[&place.array], ty, size, index)
                } else {
                    body.at_address(position, ty, size, array.space == Space::Input)
                }
            });
            access(body, pointer.map(|it| (it, size / 4)));
        };
        let has_vectors = matches!(array.space, Space::Input | Space::Output)
            || is_shared && self.shared.layout.is_explicit;
        match alignment.filter(|_| size >= 4 && has_vectors) {
            Some(Alignment::Unknown) => {
                let (ty, unit) = if is_shared { (U32, len) } else { (U64, size) };
                let excess = self.with_constant(Op::BitwiseAnd, ty, position, unit as u64 - 1);
                let is_aligned = self.compare(Op::IEqual, ty, excess, 0);
                self.branch(is_aligned, &mut arm);
            }
            alignment => arm(self, alignment.is_some()),
        }
    }

    pub(super) fn load_vector(&mut self, vars: &[VarId], cell: &Cell, alignment: Alignment) {
        let (place, ty) = (self.place(cell), self.kernel.arrays[cell.array.0].ty);
        self.widely(place, vars.len(), Some(alignment), |body, wide| {
            let words = wide.map(|(pointer, count)| {
                let vector = body.module.words_type(count);
                let all = body.load_from(&pointer, vector);
                let word = |i: u32| {
                    if count == 1 { all } else { body.op(Op::CompositeExtract, U32, &[all, i]) }
                };
                Vec::from_iter((0..count as u32).map(word))
            });
            for (i, var) in vars.iter().enumerate() {
                let value = if let Some(words) = &words {
                    body.extract(words, i * ty.size(), ty)
                } else {
                    let place = body.beside(place, i);
                    body.load_scalar(place)
                };
                body.assign(*var, value);
            }
        });
    }

    /// With no alignment, the values are stored one by one.
    pub(super) fn store_vector(
        &mut self,
        cell: &Cell,
        values: &[Expr],
        alignment: Option<Alignment>,
    ) {
        let (values, place) = (self.values(values), self.place(cell));
        self.widely(place, values.len(), alignment, |body, wide| {
            if let Some((pointer, count)) = wide {
                let words = body.packed(&values, body.kernel.arrays[cell.array.0].ty);
                let vector = body.module.words_type(count);
                let all = if count == 1 {
                    words[0]
                } else {
                    body.typed(Op::CompositeConstruct, vector, &words)
                };
                return body.store_to(&pointer, all);
            }
            for (i, value) in values.iter().enumerate() {
                let place = body.beside(place, i);
                body.store_scalar(place, *value);
            }
        });
    }
}
