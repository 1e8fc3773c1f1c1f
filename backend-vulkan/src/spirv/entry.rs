//! A kernel's entry point: its parameters, where the item is, and the report of a fault.

use std::mem::offset_of;

use anabranch_ir::ScalarType::{self, Bool, U32, U64};
use anabranch_ir::{Axis, Fault, FaultReport, Geometry, Kernel, Param};
use spirv::{BuiltIn, Capability, Decoration, Op, StorageClass};

use super::Target;
use super::body::{Body, Origin};
use super::control::Jump;
use super::module::{Id, Module};
use super::shared::SharedMemory;
use crate::parameters;
use crate::storage::long_tables;

const AXES: [Axis; 3] = [Axis::X, Axis::Y, Axis::Z];

/// The parameters' words that have yet to be read, in the order of [`parameters::words`].
struct Words(std::vec::IntoIter<Id>);

impl Words {
    fn next(&mut self, body: &mut Body<'_, '_>, ty: ScalarType) -> Id {
        let words = Vec::from_iter(self.0.by_ref().take(ty.size().div_ceil(4)));
        body.extract(&words, 0, ty)
    }
}

pub(super) fn define(module: &mut Module<'_>, kernel: &Kernel) -> Id {
    let mut body = Body::new(module, kernel, Origin::Kernel);
    body.shared = SharedMemory::of(kernel, body.module.target);
    let (first_group, mut words) = body.parameter_words();
    body.bind_parameters(&mut words);
    let is_spare = body.locate(first_group, &mut words);
    let slot = words.next(&mut body, U64);
    body.bind_tables(&mut words);
    if kernel.can_fault() {
        let (word, long) = (body.scalar_variable(U32), body.module.value_type(U64));
        body.report = [word]
            .into_iter()
            .chain((0..3 + kernel.fault_values()).map(|_| body.variable(long, None)))
            .collect();
    }
    let end = body.end_label();
    body.block(end, &mut |body| {
        is_spare
            .into_iter()
            .for_each(|is_spare| body.when(is_spare, |body| body.go(Jump::Past(end))));
        body.statements(&kernel.body);
    });
    if body.block.is_some() {
        body.report_fault(slot);
        body.code.push(Op::Return, &[]);
    }
    let void = body.module.declare_type(Op::TypeVoid, &[]);
    body.finish(void, None)
}

impl Body<'_, '_> {
    /// The index of the dispatch's first group along x, and the other words.
    fn parameter_words(&mut self) -> (Id, Words) {
        let (count, word) = (parameters::count(self.kernel), self.module.words_type(1));
        let are_pushed = parameters::are_pushed(count, self.module.target.features);
        let pushed = 1 + if are_pushed { count } else { 2 };
        let mut words = self.pushed_words(pushed);
        let first_group = words.remove(0);
        if !are_pushed {
            let start = self.extract(&words, 0, U64);
            words = Vec::from_iter((0..count as u64).map(|index| {
                let address = self.with_constant(Op::IAdd, U64, start, 4 * index);
                let pointer = self.at_address(address, word, 4, true);
                self.load_from(&pointer, word)
            }));
        }
        (first_group, Words(words.into_iter()))
    }

    /// Declares the push constants, and reads them.
    pub(super) fn pushed_words(&mut self, count: usize) -> Vec<Id> {
        let word = self.module.words_type(1);
        let ty = self.module.block_type(&vec![word; count], None);
        self.module.pushed = self.module.global(StorageClass::PushConstant, ty, None);
        (0..count as u32).map(|index| self.pushed_word(index)).collect()
    }

    pub(super) fn pushed_word(&mut self, index: u32) -> Id {
        let (word, index) = (self.module.words_type(1), self.module.word(index));
        let pointer =
            self.in_variable(StorageClass::PushConstant, self.module.pushed, word, &[index]);
        self.load_from(&pointer, word)
    }

    fn bind_parameters(&mut self, words: &mut Words) {
        let kernel = self.kernel;
        for (param, var) in kernel.params.iter().zip(kernel.inputs()) {
            match param {
                Param::Scalar(_) | Param::Shared(_) => {}
                Param::Input(slice) | Param::Output(slice) => {
                    let address = words.next(self, U64);
                    slice.views.iter().for_each(|view| self.arrays[view.0] = Some(address));
                }
            }
            let value = words.next(self, kernel.vars[var.0].ty);
            self.declare(var, value);
        }
    }

    fn bind_tables(&mut self, words: &mut Words) {
        let mut start = None;
        for (table, _, offset) in long_tables(self.kernel) {
            let start = *start.get_or_insert_with(|| words.next(self, U64));
            self.arrays[table.0] = Some(self.with_constant(Op::IAdd, U64, start, offset as u64));
        }
    }

    /// The item's position in its group.
    pub(super) fn rank(&mut self) -> Id {
        let Target { shape, features, .. } = self.module.target;
        if !shape.fills_subgroups(self.kernel, features) {
            return self.built_in(BuiltIn::LocalInvocationIndex, 1);
        }
        self.module.require(Capability::GroupNonUniform);
        let [subgroup, lane] = [BuiltIn::SubgroupId, BuiltIn::SubgroupLocalInvocationId]
            .map(|it| self.built_in(it, 1));
        let before = self.with_constant(Op::IMul, U32, subgroup, self.kernel.subgroup_size as u64);
        self.op(Op::IAdd, U32, &[before, lane])
    }

    fn built_in(&mut self, which: BuiltIn, words: usize) -> Id {
        let ty = self.module.words_type(words);
        let variable = self.module.global(StorageClass::Input, ty, None);
        self.module.decorate(variable, Decoration::BuiltIn, &[which as u32]);
        self.typed(Op::Load, ty, &[variable])
    }

    /// Works out where the item is, and whether it is beyond the launch's items, if it can be.
    fn locate(&mut self, first_group: Id, words: &mut Words) -> Option<Id> {
        let size = self.module.target.shape.group_size;
        let (rank, groups) = (self.rank(), self.built_in(BuiltIn::WorkgroupId, 3));
        let (mut rest, mut is_spare, mut small) = (rank, None, vec![(Geometry::Rank, rank)]);
        small.push((Geometry::GroupItems, self.module.word(size.iter().product())));
        for (axis, extent) in AXES.into_iter().zip(size) {
            let (items, count) = (words.next(self, U64), words.next(self, U32));
            let mut group = self.op(Op::CompositeExtract, U32, &[groups, axis as u32]);
            if axis == Axis::X {
                group = self.op(Op::IAdd, U32, &[group, first_group]);
            }
            let local = self.with_constant(Op::UMod, U32, rest, extent.into());
            rest = self.with_constant(Op::UDiv, U32, rest, extent.into());
            small.extend([
                (Geometry::LocalId(axis), local),
                (Geometry::GroupId(axis), group),
                (Geometry::GroupSize(axis), self.module.word(extent)),
                (Geometry::GroupCount(axis), count),
            ]);
            let ty = if self.kernel.has_narrow_ids { U32 } else { U64 };
            let [group, local] = [group, local].map(|it| self.cast(it, U32, ty));
            let before = self.with_constant(Op::IMul, ty, group, extent.into());
            let id = self.op(Op::IAdd, ty, &[before, local]);
            let id = self.cast(id, ty, U64);
            self.geometry
                .extend([(Geometry::GlobalId(axis), id), (Geometry::GlobalSize(axis), items)]);
            if !self.kernel.uses_groups && extent > 1 {
                let here = self.op(Op::UGreaterThanEqual, Bool, &[id, items]);
                is_spare = Some(
                    is_spare.map_or(here, |other| self.op(Op::LogicalOr, Bool, &[other, here])),
                );
            }
        }
        if self.module.target.features.is_lavapipe {
            let zero = self.opaque_zero();
            self.varying_zero = Some(self.op(Op::BitwiseAnd, U32, &[rank, zero]));
        }
        for (what, value) in small {
            let value = self.cast(value, U32, U64);
            self.geometry.insert(what, value);
        }
        is_spare
    }

    /// An item faults once at most, and reports that at its end.
    pub(super) fn note_fault(&mut self, fault: &Fault) {
        let mut values = vec![self.module.word(fault.site.0)];
        values.extend(
            fault.item.iter().chain(&fault.values).map(|number| self.value_as(number, U64)),
        );
        self.report
            .clone()
            .into_iter()
            .zip(values)
            .for_each(|(variable, value)| self.store(variable, value));
    }

    /// The first item to claim the launch's slot fills it in.
    fn report_fault(&mut self, slot: Id) {
        let report = std::mem::take(&mut self.report);
        let [site, numbers @ ..] = report.as_slice() else { return };
        let (site, zero) = (self.op(Op::Load, U32, &[*site]), self.module.word(0));
        let has_faulted = self.compare(Op::INotEqual, U32, site, 0);
        self.when(has_faulted, |body| {
            let [word, long] = [U32, U64].map(|ty| body.module.value_type(ty));
            let claim = body.at_address(slot, word, 4, false).id;
            let found = body.relaxed(
                Op::AtomicCompareExchange,
                U32,
                claim,
                body.whole_launch(),
                &[site, zero],
            );
            let is_first = body.compare(Op::IEqual, U32, found, 0);
            body.when(is_first, |body| {
                for (offset, number) in
                    (offset_of!(FaultReport, item) as u64..).step_by(8).zip(numbers)
                {
                    let (address, value) = (
                        body.with_constant(Op::IAdd, U64, slot, offset),
                        body.op(Op::Load, U64, &[*number]),
                    );
                    let pointer = body.at_address(address, long, 8, false);
                    body.store_to(&pointer, value);
                }
            });
        });
    }
}
