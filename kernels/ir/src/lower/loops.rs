//! Lowers loops. A `for` hands its body to its iterator, which is written in the language and has the loop.

use super::Lowering;
use super::control::Destination;
use super::model::{Callable, Lowered, NodeId, Value, unsupported};
use crate::expr::Expr;
use crate::kernel::Space;
use crate::ops::BinaryOp::{Add, Ge};
use crate::stmt::{Repetition, Stmt, Unroll};
use crate::syntax::{self, CalleeId, ConstantId, Loop, Pattern};

/// Arrays of up to this many elements are copied or filled by straight code.
const STRAIGHT: usize = 4;

/// The most times that one loop is lowered. Each time passes a new shape on to one more variable at least.
const MAX_ATTEMPTS: usize = 64;

impl Lowering {
    fn hint(&mut self, repeat: &Loop) -> Lowered<Unroll> {
        Ok(match repeat.unroll {
            None => Unroll::Freely,
            Some(None) => Unroll::Fully,
            Some(Some(times)) => Unroll::By(self.constant_bits(times)? as u32),
        })
    }

    pub(super) fn endless(&mut self, repeat: &'static Loop) -> Lowered<Value> {
        let unroll = self.hint(repeat)?;
        self.repeat(repeat, Repetition { unroll, ..Repetition::default() })
    }

    pub(super) fn iteration(&mut self, repeat: &'static Loop, ends: ConstantId) -> Lowered<Value> {
        let (counted, unroll) = (self.constant_bits(ends)? != 0, std::mem::take(&mut self.unroll));
        let result = self.repeat(repeat, Repetition { counted, unroll, is_short: false });
        // A chain has a second loop.
        self.unroll = unroll;
        result
    }

    fn repeat(&mut self, repeat: &'static Loop, repetition: Repetition) -> Lowered<Value> {
        let (label, (steps, _), join) = self.until_stable(|lowering| {
            lowering.enclose(Destination::Past(repeat.target), |it| it.value(&repeat.body))
        })?;
        self.before(&join);
        self.statements.push(Stmt::Loop(label, repetition, steps));
        self.after(join)
    }

    pub(super) fn for_loop(
        &mut self,
        pattern: &'static Pattern,
        values: &'static syntax::Expr,
        callee: CalleeId,
        round: &'static Loop,
    ) -> Lowered<Value> {
        let (values, unroll) = (self.value(values)?, self.hint(round)?);
        let body =
            Value::callable(Callable::Round { frame: self.current, pattern, round }, Vec::new());
        let outer = std::mem::replace(&mut self.unroll, unroll);
        let result = self.labelled(Destination::Past(round.target), |lowering| {
            lowering.call(lowering.callee(callee), vec![values, body])
        });
        self.unroll = outer;
        result
    }

    /// Lowers the round of a loop again and again, until the storage from before the loop has all the
    /// shapes that the round gives it. The first attempt may not have seen what a later round will find.
    fn until_stable<T>(&mut self, mut round: impl FnMut(&mut Self) -> Lowered<T>) -> Lowered<T> {
        for _ in 0..MAX_ATTEMPTS {
            let (first_own, arrays) = (NodeId(self.storage.len()), self.kernel.arrays.len());
            let outer = self.oldest_widened.take();
            self.loops += 1;
            let lowered = round(self);
            self.loops -= 1;
            let widened = self.oldest_widened.filter(|oldest| *oldest < first_own);
            self.oldest_widened = outer.into_iter().chain(widened).min();
            if widened.is_none() || lowered.is_err() {
                return lowered;
            }
            self.scratch.retain(|(_, scratch)| scratch.element < first_own);
            for discarded in &mut self.kernel.arrays[arrays..] {
                if let Space::Shared(len) = &mut discarded.space {
                    *len = 0;
                }
            }
        }
        unsupported(
            "keeping an iterator that owns an array beyond the round of the loop that made it; keep the array and an index",
        )
    }

    pub(super) fn for_each_index(
        &mut self,
        len: usize,
        mut body: impl FnMut(&mut Self, &Expr) -> Lowered<()>,
    ) -> Lowered<()> {
        if len <= STRAIGHT {
            return (0..len).try_for_each(|i| body(self, &Expr::index(i)));
        }
        self.for_each_below(Expr::index(len), body)
    }

    /// The same as a loop, for a length that the body does not change.
    pub(super) fn for_each_below(
        &mut self,
        len: Expr,
        mut body: impl FnMut(&mut Self, &Expr) -> Lowered<()>,
    ) -> Lowered<()> {
        let (label, counter) = (self.kernel.new_label(), self.define("k", Expr::index(0), true));
        let (round, _) = self.until_stable(|lowering| {
            lowering.nested(|lowering| {
                let k = lowering.kernel.read(counter);
                let is_done = k.clone().binary(Ge, len.clone());
                lowering.statements.push(Stmt::when(is_done, Stmt::Break(label)));
                let index = lowering.fixed(k.clone());
                lowering.statements.push(Stmt::Assign(counter, k.binary(Add, Expr::index(1))));
                body(lowering, &index)
            })
        })?;
        self.statements.push(Stmt::Loop(label, Repetition::counted(Unroll::Freely), round));
        Ok(())
    }
}
