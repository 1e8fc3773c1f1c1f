//! The ranges of a loop's counters, and the claims about its rounds.

use super::Effect;
use super::interval::Interval;
use super::tape::{Node, Op};
use super::values::Value;
use super::walk::Walk;
use crate::expr::{Expr, VarId};
use crate::ops::BinaryOp::{BitAnd, Gt, Le, Mul, Rem, Sub};
use crate::optimise::counters::{Counter, Counters};
use crate::optimise::recount::Recount;
use crate::scalar::ScalarType::{Bool, I32, I64, U32, U64};
use crate::stmt::{Label, Repetition, Scope, Stmt};

/// The most rounds of a short loop.
const MAX_SHORT_ROUNDS: i128 = 1 << 16;

/// What a loop that halves or doubles its counter is taken to have.
const SCALING_ROUNDS: i128 = 32;

/// The values with which some variables start a round.
type Starts = Vec<(VarId, Option<Value>)>;

impl Walk<'_> {
    pub(super) fn repeat(&mut self, label: Label, repetition: &mut Repetition, round: &mut [Stmt]) {
        let counters = Counters::of(label, round);
        let is_collective = round.iter().any(|it| it.scope() == Some(Scope::Group));
        let mut starts = Vec::from_iter(Stmt::assigned(round).into_iter().map(|var| (var, None)));
        self.bounded(&counters, &mut starts);
        for (var, factor, limit) in &counters.doubled {
            let operands =
                [&self.kernel.read(*var), factor, &limit.value].map(|it| self.interval(it));
            let interval = self.known.tape.add(
                factor.ty,
                Op::Doubling { inclusive: limit.inclusive },
                &operands,
            );
            starts.push((*var, Some(self.known.values.opaque(factor.ty, Some(interval)))));
            let zero = self.known.tape.known(factor.ty, Interval::exactly(0));
            let doubt = self.known.tape.add(factor.ty, Op::SuchThat(Le), &[interval, zero]);
            if is_collective {
                self.unless(doubt, Effect::Shortens(label));
            }
        }
        if !counters.doubled.is_empty() || counters.halved.iter().any(|&(_, ends)| ends) {
            let most = self.known.tape.known(U64, Interval::exactly(SCALING_ROUNDS));
            self.rounds.entry(label).or_default().push(most);
        }
        for &(var, ends) in &counters.halved {
            let (first, ty) = (self.interval(&self.kernel.read(var)), self.kernel.vars[var.0].ty);
            let any = self.known.tape.known(ty, Interval::ANY);
            let smaller = self.known.tape.add(ty, Op::SuchThat(Le), &[any, first]);
            starts.push((var, Some(self.known.values.opaque(ty, Some(smaller)))));
            repetition.is_short |= ends;
        }
        if let Some(rounds) = self.limited(&counters.stepped, &mut starts) {
            self.in_step(&counters.stepped, rounds, &mut starts);
            let distance = counters.stepped.iter().find_map(|counter| self.distance(counter));
            self.rounds.entry(label).or_default().extend([rounds].into_iter().chain(distance));
            if is_collective {
                let most = self.known.tape.known(U64, Interval::exactly(MAX_SHORT_ROUNDS));
                let doubt = self.known.tape.add(U64, Op::SuchThat(Gt), &[rounds, most]);
                self.unless(doubt, Effect::Shortens(label));
            }
        }
        if let Some(recount) = Recount::of(self.kernel, label, round, &counters) {
            let doubt = self.exceeds_an_int(&recount);
            self.unless(doubt, Effect::Recounts(label, recount));
        }
        self.enclosed(round, starts, counters.head);
    }

    /// Gives ranges to the variables whose next value is bounded whatever they hold, as in `at = (at + 1) & mask`.
    fn bounded(&mut self, counters: &Counters, starts: &mut Starts) {
        let is_bounded =
            |next: &Expr| matches!(next.as_binary(), Some((BitAnd | Rem, ..))) && next.ty != Bool;
        let bounded = Vec::from_iter(counters.next.iter().filter(|(_, next)| is_bounded(next)));
        let firsts =
            Vec::from_iter(bounded.iter().map(|(var, _)| self.interval(&self.kernel.read(**var))));
        let before = self.vars.mark();
        starts.iter().for_each(|(var, _)| self.vars.set(var.0, None));
        for ((var, next), first) in bounded.into_iter().zip(firsts) {
            let later = self.interval(next);
            let interval = self.known.tape.add(next.ty, Op::Join, &[first, later]);
            starts.push((*var, Some(self.known.values.opaque(next.ty, Some(interval)))));
        }
        self.vars.rewind(before);
    }

    /// Gives the counters that have limits their ranges. Returns that of the number of earlier rounds, if one tells it.
    fn limited(&mut self, counters: &[Counter], starts: &mut Starts) -> Option<Node> {
        let mut rounds = None;
        for counter @ &Counter { var, ref step, ascends, .. } in counters {
            let Some(limit) = &counter.limit else { continue };
            let operands = [&self.kernel.read(var), step, &limit.value].map(|it| self.interval(it));
            let op =
                Op::Counter { ascends, inclusive: limit.inclusive, strays: !counter.is_regular() };
            let interval = self.known.tape.add(step.ty, op, &operands);
            starts.push((var, Some(self.known.values.opaque(step.ty, Some(interval)))));
            if counter.is_regular() {
                rounds.get_or_insert(self.known.tape.add(
                    U64,
                    Op::Rounds { ascends },
                    &[interval, operands[1]],
                ));
            }
        }
        rounds
    }

    /// How far a counter is from its limit. In `start..start + 4` that is little, however much `start` varies.
    fn distance(&mut self, counter: &Counter) -> Option<Node> {
        let (first, limit) = (self.kernel.read(counter.var), counter.limit.as_ref()?.value.clone());
        let [from, to] = if counter.ascends { [first, limit] } else { [limit, first] };
        let steps = counter.step.as_integer().is_some_and(|step| step > 0);
        steps.then(|| self.interval(&to.binary(Sub, from)))
    }

    /// The other counters, such as that of `enumerate`, follow from the number of earlier rounds.
    fn in_step(&mut self, counters: &[Counter], rounds: Node, starts: &mut Starts) {
        let earlier = self.known.values.opaque(U64, Some(rounds));
        for counter in counters.iter().filter(|it| it.limit.is_none()) {
            let (first, step) = (self.read(counter.var), self.value(&counter.step));
            let earlier = self.known.values.cast(earlier, counter.step.ty);
            let distance = self.known.values.binary(Mul, earlier, step);
            starts
                .push((counter.var, Some(self.known.values.binary(counter.op(), first, distance))));
        }
    }

    /// An interval that is empty if a loop's counter stays within an `i32`, and passes its limit without wrapping.
    fn exceeds_an_int(&mut self, recount: &Recount) -> Node {
        let first = self.kernel.read(recount.var);
        let own = if recount.may_wrap { first.ty } else { I64 };
        let [first, stride, limit] =
            [&first, &recount.stride, &recount.limit.value].map(|it| self.interval(it));
        let tape = &mut self.known.tape;
        let (at_start, is_negative) = (
            tape.add(own, Op::Exceeds(I32, None), &[first; 2]),
            tape.add(own, Op::Exceeds(U32, None), &[stride; 2]),
        );
        let at_end = tape.add(own, Op::Exceeds(I32, Some(recount.op)), &[limit, stride]);
        tape.any_of(&[at_start, is_negative, at_end])
    }
}
