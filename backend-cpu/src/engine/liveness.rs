//! Finds the registers that are live at each step of a function.

use anabranch_ir::Label;
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::draft::{Draft, Virtual};
use super::step::Step;

/// What is shown a function's steps, from the last to the first.
pub(super) trait Visitor {
    /// `live` is what active lanes need after the instruction, and `awaited` what the lanes that have gone another way
    /// need where they wait. Says whether the instruction stays.
    fn instruction(&mut self, draft: &mut Draft, live: &FixedBitSet, awaited: &FixedBitSet)
    -> bool;

    /// Registers that a step of control flow uses, or that have to last from one end of a loop to the other.
    fn control(&mut self, _registers: &mut dyn Iterator<Item = usize>) {}
}

pub(super) fn visit(steps: &mut [Step<Draft>], registers: &[Virtual], visitor: &mut dyn Visitor) {
    let nothing = FixedBitSet::with_capacity(registers.len());
    Walk { registers, visitor, labels: FxHashMap::default() }.list(
        steps,
        &mut nothing.clone(),
        Some(&nothing),
    );
}

struct Walk<'a> {
    registers: &'a [Virtual],
    visitor: &'a mut dyn Visitor,
    /// What is live after each enclosing loop or block, and at the start of a loop's round.
    labels: FxHashMap<Label, [FixedBitSet; 2]>,
}

impl Walk<'_> {
    /// Turns what is `live` after some steps into what is before them. Without `awaited`, the visitor is shown nothing.
    fn list(
        &mut self,
        steps: &mut [Step<Draft>],
        live: &mut FixedBitSet,
        awaited: Option<&FixedBitSet>,
    ) {
        let with = |more: &FixedBitSet| awaited.map(|awaited| awaited | more);
        for step in steps.iter_mut().rev() {
            let mut used: &[_] = &[];
            match step {
                Step::Do(drafts) => {
                    drafts.reverse();
                    drafts.retain_mut(|draft| {
                        let stays = awaited
                            .is_none_or(|awaited| self.visitor.instruction(draft, live, awaited));
                        if stays {
                            live.remove(draft.output.index());
                            live.extend(
                                draft
                                    .inputs
                                    .map(|it| it.index())
                                    .into_iter()
                                    .filter(|&it| self.is_free(it)),
                            );
                        }
                        stays
                    });
                    drafts.reverse();
                }
                Step::If(condition, then, otherwise) => {
                    let (mut before_then, mut awaited) = (live.clone(), with(live));
                    self.list(otherwise, live, awaited.as_ref());
                    awaited.iter_mut().for_each(|awaited| awaited.union_with(live));
                    self.list(then, &mut before_then, awaited.as_ref());
                    live.union_with(&before_then);
                    used = std::slice::from_ref(condition);
                }
                Step::Loop(label, round) => {
                    let mut start = FixedBitSet::with_capacity(live.len());
                    self.labels.insert(*label, [live.clone(), start.clone()]);
                    // What is live at the start is read on the way from there, before the next round.
                    self.list(round, &mut start, None);
                    if let Some(mut awaited) = with(live) {
                        self.labels.insert(*label, [live.clone(), start.clone()]);
                        let lasting = &awaited | &start;
                        if continues(round, *label) {
                            awaited.union_with(&start);
                        }
                        self.visitor.control(&mut lasting.ones());
                        self.list(round, &mut start.clone(), Some(&awaited));
                        self.visitor.control(&mut lasting.ones());
                    }
                    *live = start;
                }
                Step::Block(label, steps) => {
                    let awaited = with(live);
                    self.labels.insert(*label, [live.clone(), FixedBitSet::new()]);
                    self.list(steps, live, awaited.as_ref());
                }
                Step::Break(label) => live.clone_from(&self.labels[label][0]),
                Step::Continue(label) => live.clone_from(&self.labels[label][1]),
                Step::Fault(_, registers) => {
                    live.clear();
                    used = registers;
                }
                Step::Together(present, steps) => {
                    self.list(steps, live, awaited);
                    live.remove(present.index());
                    if awaited.is_some() {
                        self.visitor.control(&mut std::iter::once(present.index()));
                    }
                }
                Step::Call(_) => {}
            }
            let registers = self.registers;
            let used =
                || used.iter().map(|it| it.index()).filter(|&it| registers[it].size().is_some());
            live.extend(used());
            if awaited.is_some() {
                self.visitor.control(&mut used());
            }
        }
    }

    fn is_free(&self, register: usize) -> bool {
        self.registers[register].size().is_some()
    }
}

fn continues(steps: &[Step<Draft>], label: Label) -> bool {
    steps.iter().any(|step| match step {
        Step::Continue(target) => *target == label,
        Step::If(_, then, otherwise) => continues(then, label) || continues(otherwise, label),
        Step::Loop(_, steps) | Step::Block(_, steps) | Step::Together(_, steps) => {
            continues(steps, label)
        }
        _ => false,
    })
}
