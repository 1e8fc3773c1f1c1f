//! The sections of a module, with its types and constants each declared once.

use std::collections::BTreeSet;

use anabranch_ir::{Kernel, ScalarType};
use rustc_hash::FxHashMap;
use spirv::{
    AddressingModel, Capability, Decoration, ExecutionMode, ExecutionModel, MemoryModel, Op,
    StorageClass,
};

use super::{ENTRY, Shader, Target};
use crate::features::Reconvergence;
use crate::routines::Routine;

/// Names a type, a value, a block or a function.
pub(super) type Id = u32;

/// The set of GLSL's functions.
pub(super) const GLSL: Id = 1;

const VERSION: u32 = 0x0001_0500;

/// A list of instructions.
#[derive(Default)]
pub(super) struct Code(pub(super) Vec<u32>);

impl Code {
    /// Appends an instruction whose operands are the parts, joined.
    pub(super) fn push(&mut self, op: Op, parts: &[&[u32]]) {
        let len = 1 + parts.iter().map(|part| part.len()).sum::<usize>();
        self.0.push((len as u32) << 16 | op as u32);
        parts.iter().for_each(|part| self.0.extend_from_slice(part));
    }
}

/// A function that a module defines once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Callee {
    /// One of the kernel's own, by its address.
    Function(usize),
    Routine(Routine, ScalarType),
}

pub(super) struct Module<'a> {
    pub(super) target: Target<'a>,
    last_id: Id,
    capabilities: BTreeSet<u32>,
    extensions: BTreeSet<&'static str>,
    decorations: Code,
    declarations: Code,
    declared: FxHashMap<Vec<u32>, Id>,
    /// The variables outside functions.
    globals: Vec<Id>,
    /// The one that holds the push constants.
    pub(super) pushed: Id,
    /// The low word of each constant integer.
    pub(super) low_words: FxHashMap<Id, u32>,
    pub(super) functions: Code,
    pub(super) callees: FxHashMap<Callee, Id>,
    refusal: Option<&'static str>,
}

impl<'a> Module<'a> {
    pub(super) fn new(target: Target<'a>) -> Self {
        let always =
            [Capability::Shader, Capability::Int64, Capability::PhysicalStorageBufferAddresses];
        Self {
            target,
            last_id: GLSL,
            capabilities: always.into_iter().map(|it| it as u32).collect(),
            extensions: BTreeSet::new(),
            decorations: Code::default(),
            declarations: Code::default(),
            declared: FxHashMap::default(),
            globals: Vec::new(),
            pushed: 0,
            low_words: FxHashMap::default(),
            functions: Code::default(),
            callees: FxHashMap::default(),
            refusal: None,
        }
    }

    pub(super) fn id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    /// Fails the translation, and gives an id to go on with.
    pub(super) fn refuse(&mut self, what: &'static str) -> Id {
        self.refusal.get_or_insert(what);
        self.id()
    }

    pub(super) fn require(&mut self, capability: Capability) {
        self.capabilities.insert(capability as u32);
    }

    pub(super) fn require_extension(&mut self, name: &'static str) {
        self.extensions.insert(name);
    }

    pub(super) fn decorate(&mut self, target: Id, decoration: Decoration, operands: &[u32]) {
        self.decorations.push(Op::Decorate, &[&[target, decoration as u32], operands]);
    }

    /// Declares a type or a constant unless `key` has been, and says whether it is new.
    fn declare(&mut self, key: Vec<u32>, op: Op, ty: &[Id], operands: &[u32]) -> (Id, bool) {
        if let Some(known) = self.declared.get(&key) {
            return (*known, false);
        }
        let id = self.id();
        self.declarations.push(op, &[ty, &[id], operands]);
        self.declared.insert(key, id);
        (id, true)
    }

    pub(super) fn declare_type(&mut self, op: Op, operands: &[u32]) -> Id {
        self.declare([&[op as u32], operands].concat(), op, &[], operands).0
    }

    pub(super) fn declare_constant(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        self.declare([&[op as u32, ty], operands].concat(), op, &[ty], operands).0
    }

    /// Integers have no sign: each operation says how it reads them.
    pub(super) fn integer_type(&mut self, width: u32) -> Id {
        match width {
            8 => self.require(Capability::Int8),
            16 => self.require(Capability::Int16),
            _ => {}
        }
        self.declare_type(Op::TypeInt, &[width, 0])
    }

    /// The type of a value. One of fewer than 32 bits is kept in 32, extended as its sign says.
    pub(super) fn value_type(&mut self, ty: ScalarType) -> Id {
        if ty == ScalarType::F64 {
            self.require(Capability::Float64);
        }
        match ty {
            ScalarType::Bool => self.declare_type(Op::TypeBool, &[]),
            _ if ty.is_float() => self.declare_type(Op::TypeFloat, &[ty.width()]),
            _ => self.integer_type(ty.width().max(32)),
        }
    }

    /// A vector of `len` words, or one word.
    pub(super) fn words_type(&mut self, len: usize) -> Id {
        let word = self.integer_type(32);
        if len == 1 { word } else { self.declare_type(Op::TypeVector, &[word, len as u32]) }
    }

    pub(super) fn array_type(&mut self, element: Id, len: usize) -> Id {
        let len = self.word(len.max(1) as u32);
        self.declare_type(Op::TypeArray, &[element, len])
    }

    pub(super) fn pointer_type(&mut self, class: StorageClass, pointee: Id) -> Id {
        self.declare_type(Op::TypePointer, &[class as u32, pointee])
    }

    /// A struct that the host lays out, with a member every four bytes. Each member gets the `decoration`.
    pub(super) fn block_type(&mut self, members: &[Id], decoration: Option<Decoration>) -> Id {
        self.laid_out(members, 0, decoration)
    }

    fn laid_out(&mut self, members: &[Id], offset: u32, decoration: Option<Decoration>) -> Id {
        let key = [&[Op::Decorate as u32, offset, decoration.map_or(0, |it| it as u32)], members]
            .concat();
        let (id, is_new) = self.declare(key, Op::TypeStruct, &[], members);
        if is_new {
            self.decorate(id, Decoration::Block, &[]);
            for member in 0..members.len() as u32 {
                let mut decorate = |decoration: Decoration, operands: &[u32]| {
                    let start = [id, member, decoration as u32];
                    self.decorations.push(Op::MemberDecorate, &[&start, operands]);
                };
                decorate(Decoration::Offset, &[offset + 4 * member]);
                decoration.into_iter().for_each(|it| decorate(it, &[]));
            }
        }
        id
    }

    /// A struct that the host lays out, whose one member is an array that starts at `offset`. Its elements take `stride`
    /// bytes each.
    pub(super) fn array_block_type(&mut self, element: Id, [offset, stride, len]: [u32; 3]) -> Id {
        let count = self.word(len);
        let (array, is_new) = self.declare(
            vec![Op::MemberDecorate as u32, element, len],
            Op::TypeArray,
            &[],
            &[element, count],
        );
        if is_new {
            self.decorate(array, Decoration::ArrayStride, &[stride]);
        }
        self.laid_out(&[array], offset, None)
    }

    /// A value from its encoding in the IR.
    pub(super) fn constant(&mut self, ty: ScalarType, bits: u64) -> Id {
        let (id, words) = (self.value_type(ty), [bits as u32, (bits >> 32) as u32]);
        match ty {
            ScalarType::Bool if bits == 0 => self.declare_constant(Op::ConstantFalse, id, &[]),
            ScalarType::Bool => self.declare_constant(Op::ConstantTrue, id, &[]),
            _ => {
                let constant =
                    self.declare_constant(Op::Constant, id, &words[..ty.size().div_ceil(4)]);
                self.low_words.extend(ty.is_whole().then_some((constant, words[0])));
                constant
            }
        }
    }

    pub(super) fn word(&mut self, value: u32) -> Id {
        self.constant(ScalarType::U32, value.into())
    }

    pub(super) fn global(&mut self, class: StorageClass, ty: Id, initial: Option<Id>) -> Id {
        let (pointer, id) = (self.pointer_type(class, ty), self.id());
        self.declarations.push(Op::Variable, &[&[pointer, id, class as u32], initial.as_slice()]);
        self.globals.push(id);
        id
    }

    /// The modes that make floats behave as in Rust, as far as the device has those.
    fn float_modes(&mut self, entry: Id, modes: &mut Code) {
        let has_doubles = self.capabilities.contains(&(Capability::Float64 as u32));
        let controls = self.target.features.float_controls.into_iter().zip([32, 64]);
        for (offered, width) in controls.take(1 + usize::from(has_doubles)) {
            use {Capability as C, ExecutionMode as M};
            let all = [
                (offered.keeps_specials, C::SignedZeroInfNanPreserve, M::SignedZeroInfNanPreserve),
                (offered.keeps_subnormals, C::DenormPreserve, M::DenormPreserve),
                (offered.rounds_to_even, C::RoundingModeRTE, M::RoundingModeRTE),
            ];
            for (_, capability, mode) in all.into_iter().filter(|(is_offered, ..)| *is_offered) {
                self.require(capability);
                modes.push(Op::ExecutionMode, &[&[entry, mode as u32, width]]);
            }
        }
    }

    pub(super) fn finish(
        mut self,
        entry: Id,
        kernel @ &Kernel { uses_subgroups, .. }: &Kernel,
    ) -> Result<Shader, &'static str> {
        let (features, mut modes) = (self.target.features, Code::default());
        let items = self.target.shape.group_size.iter().product();
        modes.push(Op::ExecutionMode, &[&[entry, ExecutionMode::LocalSize as u32, items, 1, 1]]);
        self.float_modes(entry, &mut modes);
        if let Some(promise) = features.reconvergence.filter(|_| uses_subgroups) {
            let (extension, mode) = match promise {
                Reconvergence::Maximal => {
                    ("SPV_KHR_maximal_reconvergence", ExecutionMode::MaximallyReconvergesKHR)
                }
                Reconvergence::WhereUniform => (
                    "SPV_KHR_subgroup_uniform_control_flow",
                    ExecutionMode::SubgroupUniformControlFlowKHR,
                ),
            };
            self.require_extension(extension);
            modes.push(Op::ExecutionMode, &[&[entry, mode as u32]]);
        }
        let mut model = MemoryModel::GLSL450;
        if features.has_memory_model {
            model = MemoryModel::Vulkan;
            self.require(Capability::VulkanMemoryModel);
        }

        let mut all = Code(vec![spirv::MAGIC_NUMBER, VERSION, 0, self.last_id + 1, 0]);
        self.capabilities.iter().for_each(|it| all.push(Op::Capability, &[&[*it]]));
        self.extensions.iter().for_each(|it| all.push(Op::Extension, &[&text(it.as_bytes())]));
        all.push(Op::ExtInstImport, &[&[GLSL], &text(b"GLSL.std.450")]);
        all.push(
            Op::MemoryModel,
            &[&[AddressingModel::PhysicalStorageBuffer64 as u32, model as u32]],
        );
        let start = [ExecutionModel::GLCompute as u32, entry];
        all.push(Op::EntryPoint, &[&start, &text(ENTRY.to_bytes()), &self.globals]);
        let sections = [all, modes, self.decorations, self.declarations, self.functions];
        let (code, fills_subgroups) = (
            sections.map(|code| code.0).concat(),
            self.target.shape.fills_subgroups(kernel, features),
        );
        self.refusal.map_or(Ok(Shader { code, uses_subgroups, fills_subgroups }), Err)
    }
}

/// A string literal, which ends in a zero byte.
fn text(bytes: &[u8]) -> Vec<u32> {
    let mut words = vec![0; bytes.len() / 4 + 1];
    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words
}
