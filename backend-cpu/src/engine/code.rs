//! The bytecode: instructions on registers, within structured control flow.

use anabranch_ir::{Array, ArrayId, Geometry, Space};
use rustc_hash::FxHashMap;

use super::group::{Group, Operands, Routine};
use super::isa::Isa;
use super::registers::Register;
use super::step::Step;

/// What fits the second cache of a core.
const MAX_STATE_BYTES: usize = 512 << 10;

pub(super) struct Instruction {
    pub(super) routine: Routine,
    /// Those that the routine does not use are spare registers.
    pub(super) operands: Operands,
    /// If lanes that are not active may still need what they have in the output, the function that keeps that.
    pub(super) merge: Option<fn(&mut Group, Register)>,
}

pub(super) struct Function {
    /// For a slice, its length.
    pub(super) parameters: Vec<Register>,
    pub(super) results: Vec<Register>,
    pub(super) steps: Vec<Step<Instruction>>,
}

/// A compiled kernel. No function is recursive, so each has registers, labels and arrays of its own.
pub(crate) struct Code {
    pub(super) isa: Isa,
    /// Each after those that it calls.
    pub(super) functions: Vec<Function>,
    /// For each register, the size of the scalars that it has storage for.
    pub(super) sizes: Vec<u8>,
    /// The registers that have their values before a group starts, besides the parameters.
    pub(super) constants: FxHashMap<u64, Register>,
    pub(super) geometry: Vec<(Geometry, Register)>,
    pub(super) arrays: Vec<Array>,
    /// The buffers that the kernel only adds to.
    pub(super) sums: Vec<ArrayId>,
    /// Whether it matters to the kernel how its items are grouped.
    pub(super) sees_groups: bool,
    /// How many there are of each.
    pub(super) labels: u32,
    pub(super) instructions: u32,
}

impl Code {
    pub(super) fn new(isa: Isa, sizes: Vec<u8>) -> Self {
        let (functions, constants, geometry, arrays, sums) = Default::default();
        Self {
            isa,
            functions,
            sizes,
            constants,
            geometry,
            arrays,
            sums,
            sees_groups: false,
            labels: 0,
            instructions: 0,
        }
    }

    /// The most items that are worth running together, if the kernel leaves that open. More items spread the cost of an
    /// instruction further, until their state leaves the cache.
    pub(crate) fn max_width(&self) -> Option<usize> {
        let registers = self.sizes.iter().map(|&size| usize::from(size));
        let local = |array: &Array| {
            if let Space::Local(len) = array.space { len * array.ty.size() } else { 0 }
        };
        let bytes: usize = registers.chain(self.arrays.iter().map(local)).sum();
        (!self.sees_groups).then(|| MAX_STATE_BYTES / bytes)
    }

    pub(super) fn kernel(&self) -> &Function {
        &self.functions[self.functions.len() - 1]
    }

    pub(super) fn add_register(&mut self, size: usize) -> Register {
        self.sizes.push(size as u8);
        Register(self.sizes.len() as u32 - 1)
    }

    pub(super) fn constant(&mut self, bits: u64) -> Register {
        let register = self.constants.get(&bits).copied().unwrap_or_else(|| self.add_register(0));
        self.constants.insert(bits, register);
        register
    }

    pub(super) fn geometry(&mut self, what: Geometry) -> Register {
        self.geometry.iter().find(|it| it.0 == what).map(|it| it.1).unwrap_or_else(|| {
            let register = self.add_register(0);
            self.geometry.push((what, register));
            register
        })
    }
}
