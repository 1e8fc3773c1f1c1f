//! Lowers `for` loops. A counter advances before the body, where `continue` cannot skip it.

use super::Lowering;
use super::model::{Lowered, Place, Value, unsupported};
use crate::expr::Expr;
use crate::fault::FaultKind;
use crate::ops::BinaryOp::{Add, BitAnd, Div, Eq, Ge, Gt, Le, Lt, Min, Mul, Ne, Sub};
use crate::scalar::ScalarType::U64;
use crate::stmt::{Label, Repetition, Stmt, Unroll};
use crate::syntax::{self, Iter, Pattern, Target};

/// Arrays of up to this many elements are copied or filled by straight code.
const STRAIGHT: usize = 4;

type Item = Box<dyn Fn(&mut Lowering, Expr) -> Lowered<Value>>;

/// What an iterator yields, by position. It has no length, since that may need 65 bits.
struct Run {
    /// Whether it yields anything.
    any: Expr,
    /// If so, the last position.
    last: Expr,
    item: Item,
}

impl Run {
    fn of_len(len: &Expr, item: Item) -> Self {
        Self { any: op(len, Gt, &Expr::index(0)), last: op(len, Sub, &Expr::index(1)), item }
    }

    /// The same items at other positions: `position` says where each was before.
    fn reindexed(self, position: impl Fn(Expr) -> Expr + 'static) -> Self {
        Self { item: Box::new(move |lowering, k| (self.item)(lowering, position(k))), ..self }
    }
}

fn op(a: &Expr, op: crate::ops::BinaryOp, b: &Expr) -> Expr {
    a.clone().binary(op, b.clone())
}

impl Lowering {
    pub(super) fn iterate(
        &mut self,
        target: Target,
        unroll: Unroll,
        pattern: &Pattern,
        iter: &Iter,
        body: &syntax::Expr,
    ) -> Lowered<Value> {
        let repetition = Repetition { counted: true, unroll };
        let (range, step) = match iter {
            Iter::StepBy(inner, step) => (&**inner, Some(step)),
            _ => (iter, None),
        };
        // The commonest loops need no division, and read as they would in C.
        if let Iter::Range { bounds, inclusive: false } = range {
            let [start, end] = self.bounds(bounds)?;
            let step = step.map(|step| self.nonzero(step)).transpose()?;
            let counter = self.define("next", start, true);
            let next = self.kernel.read(counter);
            return self.repeat_until_left(target, repetition, |lowering, label| {
                lowering.leave_if(op(&next, Ge, &end), label);
                lowering.bind(pattern, Value::Scalar(next.clone()))?;
                let following = step.map_or(op(&next, Add, &Expr::constant(next.ty, 1)), |step| {
                    let fits = distance(&next, &end).binary(Gt, step.clone());
                    Expr::select(fits, op(&next, Add, &step.cast(next.ty)), end)
                });
                lowering.statements.push(Stmt::Assign(counter, following));
                lowering.value(body)
            });
        }
        let Run { any, last, item } = self.run(iter)?;
        let (more, counter) =
            (self.define("more", any, true), self.define("k", Expr::index(0), true));
        self.repeat_until_left(target, repetition, |lowering, label| {
            lowering.leave_if(lowering.kernel.read(more).not(), label);
            let k = lowering.fixed(lowering.kernel.read(counter));
            lowering.statements.extend([
                Stmt::Assign(more, op(&k, Ne, &last)),
                Stmt::Assign(counter, op(&k, Add, &Expr::index(1))),
            ]);
            item(lowering, k).and_then(|item| lowering.bind(pattern, item))?;
            lowering.value(body)
        })
    }

    fn run(&mut self, iter: &Iter) -> Lowered<Run> {
        let run = match iter {
            Iter::Range { bounds, inclusive } => {
                let [start, end] = self.bounds(bounds)?;
                Run {
                    any: op(&start, if *inclusive { Le } else { Lt }, &end),
                    last: distance(&start, &end).binary(Sub, Expr::index((!inclusive).into())),
                    item: Box::new(move |_, k| {
                        Ok(Value::Scalar(op(&start, Add, &k.cast(start.ty))))
                    }),
                }
            }
            Iter::Elements(all) => match self.value(all)? {
                Value::Array(array) => {
                    Run::of_len(&array.len.clone(), Box::new(move |l, k| l.read(array.at(&k))))
                }
                Value::Ref(to) => {
                    let slice = to.sequence()?;
                    Run::of_len(
                        &slice.len.clone(),
                        Box::new(move |_, k| Ok(Value::Ref(slice.at(&k)))),
                    )
                }
                _ => return unsupported("looping over anything but ranges, arrays and slices"),
            },
            Iter::Chunks(operands) => {
                let slice = self.place(&operands[0], false)?.sequence()?;
                let size = self.nonzero(&operands[1])?;
                let chunks = self.fixed(op(&slice.len, Div, &size));
                let chunk = move |k: Expr| slice.part(&op(&k, Mul, &size), size.clone());
                Run::of_len(
                    &chunks,
                    Box::new(move |_, k| Ok(Value::Ref(Place::Sequence(chunk(k))))),
                )
            }
            Iter::Rev(inner) => {
                let run = self.run(inner)?;
                let last = run.last.clone();
                run.reindexed(move |k| op(&last, Sub, &k))
            }
            Iter::StepBy(inner, step) => {
                let (run, step) = (self.run(inner)?, self.nonzero(step)?);
                Run { last: op(&run.last, Div, &step), ..run }
                    .reindexed(move |k| op(&k, Mul, &step))
            }
            Iter::Skip(inner, count) => {
                let (run, count) = (self.run(inner)?, self.position(count)?);
                let any = op(&run.any, BitAnd, &op(&run.last, Ge, &count));
                Run { any, last: op(&run.last, Sub, &count), ..run }
                    .reindexed(move |k| op(&k, Add, &count))
            }
            Iter::Take(inner, count) => {
                let (run, count) = (self.run(inner)?, self.position(count)?);
                shorter(run, Run::of_len(&count, Box::new(|_, _| Ok(Value::UNIT))), |item, _| item)
            }
            Iter::Zip(both) => {
                shorter(self.run(&both[0])?, self.run(&both[1])?, |a, b| Value::tuple([a, b]))
            }
            Iter::Enumerate(inner) => {
                let run = self.run(inner)?;
                let item = move |lowering: &mut Self, k: Expr| {
                    Ok(Value::tuple([Value::Scalar(k.clone()), (run.item)(lowering, k)?]))
                };
                Run { item: Box::new(item), ..run }
            }
            Iter::Copied(inner) => {
                let run = self.run(inner)?;
                let item = move |lowering: &mut Self, k: Expr| match (run.item)(lowering, k)? {
                    Value::Ref(to) => lowering.read(to),
                    _ => unsupported("copying anything but a reference's target"),
                };
                Run { item: Box::new(item), ..run }
            }
        };
        Ok(Run { last: self.fixed(run.last), ..run })
    }

    fn bounds(&mut self, [start, end]: &[syntax::Expr; 2]) -> Lowered<[Expr; 2]> {
        let mut bound = |expr: &syntax::Expr| self.scalar(expr).map(|bound| self.fixed(bound));
        Ok([bound(start)?, bound(end)?])
    }

    fn nonzero(&mut self, expr: &syntax::Expr) -> Lowered<Expr> {
        let count = self.position(expr)?;
        self.fault_if(op(&count, Eq, &Expr::index(0)), FaultKind::Assertion);
        Ok(count)
    }

    fn leave_if(&mut self, condition: Expr, label: Label) {
        self.statements.push(Stmt::when(condition, Stmt::Break(label)));
    }

    pub(super) fn for_each_index(
        &mut self,
        len: usize,
        mut body: impl FnMut(&mut Self, &Expr) -> Lowered<()>,
    ) -> Lowered<()> {
        if len <= STRAIGHT {
            return (0..len).try_for_each(|i| body(self, &Expr::index(i)));
        }
        self.stride([Expr::index(0), Expr::index(len), Expr::index(1)], &mut body)
    }

    /// A loop of the lowering's own, whose counter cannot overflow.
    pub(super) fn stride(
        &mut self,
        [start, end, step]: [Expr; 3],
        body: &mut dyn FnMut(&mut Self, &Expr) -> Lowered<()>,
    ) -> Lowered<()> {
        let (label, counter) = (self.kernel.new_label(), self.define("k", start, true));
        let (round, _) = self.nested(|lowering| {
            let k = lowering.kernel.read(counter);
            lowering.leave_if(op(&k, Ge, &end), label);
            body(lowering, &k)?;
            lowering.statements.push(Stmt::Assign(counter, k.binary(Add, step)));
            Ok(())
        })?;
        let repetition = Repetition { counted: true, unroll: Unroll::Freely };
        self.statements.push(Stmt::Loop(label, repetition, round));
        Ok(())
    }
}

/// `end - start` as a `u64`, for integers that are in that order.
fn distance(start: &Expr, end: &Expr) -> Expr {
    end.clone().cast(U64).binary(Sub, start.clone().cast(U64))
}

/// Two runs side by side, for as long as both last.
fn shorter(a: Run, b: Run, combine: fn(Value, Value) -> Value) -> Run {
    Run {
        any: a.any.binary(BitAnd, b.any),
        last: a.last.binary(Min, b.last),
        item: Box::new(move |l, k| Ok(combine((a.item)(l, k.clone())?, (b.item)(l, k)?))),
    }
}
