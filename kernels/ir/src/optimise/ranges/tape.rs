//! A straight program of operations on intervals, which the host runs before a launch.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::interval::Interval;
use crate::MAX_GROUP_SIZE;
use crate::expr::Geometry;
use crate::ops::BinaryOp;
use crate::scalar::ScalarType;

/// What a launch passes for a parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Argument {
    /// A scalar's bits, or the length of a slice.
    pub value: u64,
    /// The bytes from an address that is a multiple of 16 to a slice.
    pub offset: u64,
}

/// What the optimiser is told about a launch that has items.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// The number of groups along each axis.
    pub groups: [u32; 3],
    /// The size of a group.
    pub group_size: [u32; 3],
    /// The number of items.
    pub items: [u64; 3],
    /// The argument at a position.
    pub argument: &'a dyn Fn(usize) -> Argument,
}

/// The position of an operation on its tape, and so the interval that it computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node(pub(super) usize);

/// How an interval is computed from up to three earlier ones: `a`, `b` and `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    Known(Interval),
    /// The [`Argument::value`] at a position.
    Value(usize),
    /// The [`Argument::offset`] at a position.
    Offset(usize),
    Geometry(Geometry),
    Cast,
    Binary(BinaryOp),
    Meet,
    Join,
    /// Those of `a` for which a comparison with `b` can hold.
    SuchThat(BinaryOp),
    /// `b - a`, which is known to be this much at least.
    Gap(u8),
    /// A counter in its rounds, with `a` as its start, `b` as its step and `c` as its limit. It `strays` if a round may
    /// be run for the limit although no step leads there.
    Counter {
        ascends: bool,
        inclusive: bool,
        strays: bool,
    },
    /// The same for a counter that is multiplied by `b`. Its least value is above zero only if it is sure to end.
    Doubling {
        inclusive: bool,
    },
    /// The number of earlier rounds, for the [`Op::Counter`] `a` with the step `b`.
    Rounds {
        ascends: bool,
    },
    /// Empty if either operand is.
    Both,
    /// Empty unless `b` can be negative, or `a + b` can be too large for the type of `a`.
    Overflow,
    /// Empty if `a` and `b` fit a narrow type. So must the exact result of an operation on them, if there is one, which
    /// must fit the type of this node too.
    Exceeds(ScalarType, Option<BinaryOp>),
    /// Empty if all of `a` are multiples of 2 to this power.
    Misaligned(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Step {
    op: Op,
    ty: ScalarType,
    operands: SmallVec<[Node; 3]>,
}

#[derive(Default)]
pub(crate) struct Tape(Vec<Step>);

impl Tape {
    /// The positions of the arguments that it reads.
    pub(crate) fn arguments(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter_map(|step| {
            if let Op::Value(at) | Op::Offset(at) = step.op { Some(at) } else { None }
        })
    }

    /// Shows `results` the interval of each node in a launch.
    pub(crate) fn run(&self, launch: &Launch<'_>, results: &mut dyn FnMut(&[Interval])) {
        let mut intervals = SmallVec::<[Interval; 16]>::with_capacity(self.0.len());
        for step in &self.0 {
            let interval = match step.op {
                Op::Value(at) => Interval::exactly(step.ty.integer((launch.argument)(at).value)),
                Op::Offset(at) => Interval::exactly((launch.argument)(at).offset.into()),
                Op::Geometry(what) => geometry(what, launch),
                _ => self.compute(step, &intervals),
            };
            intervals.push(interval);
        }
        results(&intervals);
    }

    /// What a launch decides may be anything here.
    #[inline]
    fn compute(&self, Step { op, ty, operands }: &Step, earlier: &[Interval]) -> Interval {
        let raw = |i: usize| earlier[operands[i].0];
        let type_of = |i: usize| self.0[operands[i].0].ty;
        let wrapped = |i: usize| raw(i).wrapped(type_of(i));
        match *op {
            Op::Known(interval) => interval,
            Op::Value(_) | Op::Offset(_) | Op::Geometry(_) => Interval::ANY,
            Op::Join => wrapped(0).join(wrapped(1)),
            _ if operands.iter().any(|node| earlier[node.0].is_empty()) => Interval::EMPTY,
            Op::Cast if ty.size() <= type_of(0).size() => raw(0),
            Op::Cast => wrapped(0),
            Op::Binary(op @ (BinaryOp::Shl | BinaryOp::Shr)) => raw(0).apply(op, wrapped(1), *ty),
            Op::Binary(op) => raw(0).apply(op, raw(1), *ty),
            Op::Meet => wrapped(0).meet(wrapped(1)),
            Op::SuchThat(op) => wrapped(0).such_that(op, wrapped(1)),
            Op::Gap(least) => {
                let difference = wrapped(1).apply(BinaryOp::Sub, wrapped(0), *ty);
                difference.such_that(BinaryOp::Ge, Interval::exactly(least.into()))
            }
            Op::Counter { ascends, inclusive, strays } => {
                let ((least, greatest), short) = (ty.bounds(), i128::from(!inclusive));
                if ascends {
                    return wrapped(0).counting_up(
                        wrapped(1),
                        wrapped(2).high - short,
                        strays,
                        (least, greatest),
                    );
                }
                let last = -wrapped(2).low - short;
                wrapped(0)
                    .negated()
                    .counting_up(wrapped(1), last, strays, (-greatest, -least))
                    .negated()
            }
            Op::Doubling { inclusive } => {
                let ((least, greatest), last) =
                    (ty.bounds(), wrapped(2).high - i128::from(!inclusive));
                let grows = wrapped(0).low > 0 && last.saturating_mul(wrapped(1).high) <= greatest;
                Interval::between(if grows { wrapped(0).low } else { least }, last)
            }
            Op::Rounds { ascends } => {
                let (counter, step, (least, greatest)) =
                    (wrapped(0), wrapped(1), type_of(0).bounds());
                let may_wrap = match ascends {
                    true => counter.high + step.high > greatest,
                    false => counter.low - step.high < least,
                };
                match step.low > 0 && !may_wrap {
                    true => Interval::between(
                        0,
                        ((counter.high - counter.low) as u64 / step.low as u64).into(),
                    ),
                    false => Interval::ANY,
                }
            }
            Op::Both => Interval::only_if(true),
            Op::Overflow => Interval::only_if(
                wrapped(1).low < 0 || wrapped(0).high + wrapped(1).high > type_of(0).bounds().1,
            ),
            Op::Exceeds(narrow, op) => {
                let (a, b) = (wrapped(0), wrapped(1));
                let result_fits =
                    |op: BinaryOp| [narrow, *ty].into_iter().all(|it| a.apply(op, b, *ty).fits(it));
                Interval::only_if(!(a.fits(narrow) && b.fits(narrow) && op.is_none_or(result_fits)))
            }
            Op::Misaligned(zeros) => Interval::only_if(raw(0).zeros < zeros),
        }
    }
}

fn geometry(what: Geometry, Launch { groups, group_size, items, .. }: &Launch<'_>) -> Interval {
    let below = |count: u64| Interval::between(0, i128::from(count) - 1);
    match what {
        Geometry::GlobalId(axis) => {
            let threads = u64::from(groups[axis as usize]) * u64::from(group_size[axis as usize]);
            below(threads.min(items[axis as usize]))
        }
        Geometry::GroupId(axis) => below(groups[axis as usize].into()),
        Geometry::GlobalSize(axis) => Interval::exactly(items[axis as usize].into()),
        Geometry::GroupCount(axis) => Interval::exactly(groups[axis as usize].into()),
        _ => Interval::between(0, MAX_GROUP_SIZE as i128),
    }
}

/// How far an interval depends on the launch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dependence {
    None,
    /// It is one number in each launch.
    Single,
    Any,
}

/// Writes a tape, on which no two operations are the same.
#[derive(Default)]
pub(super) struct Recorder {
    tape: Tape,
    /// What each node can be in any launch.
    widest: Vec<Interval>,
    dependence: Vec<Dependence>,
    nodes: FxHashMap<Step, Node>,
}

impl Recorder {
    pub(super) fn known(&mut self, ty: ScalarType, interval: Interval) -> Node {
        self.add(ty, Op::Known(interval), &[])
    }

    pub(super) fn add(&mut self, ty: ScalarType, op: Op, operands: &[Node]) -> Node {
        let mut step = Step { op, ty, operands: SmallVec::from_slice(operands) };
        let mut widest = self.tape.compute(&step, &self.widest);
        let dependence = match op {
            Op::Geometry(Geometry::GlobalId(_) | Geometry::GroupId(_)) => Dependence::Any,
            Op::Value(_) | Op::Offset(_) | Op::Geometry(_) => Dependence::Single,
            _ if widest.is_empty() || operands.iter().all(|node| !self.varies(*node)) => {
                Dependence::None
            }
            Op::Cast | Op::Binary(_) if operands.iter().all(|node| self.is_single(*node)) => {
                Dependence::Single
            }
            _ => Dependence::Any,
        };
        match op {
            // No launch has as many as 2^31 groups, of 2^10 items each, and a thread runs at most 16 items.
            Op::Geometry(Geometry::GlobalId(_) | Geometry::GroupId(_)) => {
                widest = Interval::between(0, 1 << 45)
            }
            Op::Geometry(_) => widest = Interval::between(1, 1 << 45),
            _ if dependence == Dependence::None => {
                step = Step { op: Op::Known(widest), ty, operands: SmallVec::new() }
            }
            _ => {}
        }
        *self.nodes.entry(step).or_insert_with_key(|step| {
            self.tape.0.push(step.clone());
            self.widest.push(widest);
            self.dependence.push(dependence);
            Node(self.widest.len() - 1)
        })
    }

    /// An interval that is empty if all of these are.
    pub(super) fn any_of(&mut self, nodes: &[Node]) -> Node {
        let mut all = self.known(ScalarType::U64, Interval::EMPTY);
        for &node in nodes {
            all = match (self.is_always_empty(all), self.is_always_empty(node)) {
                (true, _) => node,
                (_, true) => all,
                _ => self.add(ScalarType::U64, Op::Join, &[all, node]),
            };
        }
        all
    }

    /// Whether launches can differ in a node.
    pub(super) fn varies(&self, node: Node) -> bool {
        self.dependence[node.0] != Dependence::None
    }

    /// Whether a node is one number in each launch.
    pub(super) fn is_single(&self, node: Node) -> bool {
        self.dependence[node.0] == Dependence::Single
            || !self.varies(node) && self.widest[node.0].single().is_some()
    }

    pub(super) fn is_always_empty(&self, node: Node) -> bool {
        self.widest[node.0].is_empty()
    }

    /// A tape with only what the `wanted` nodes need, and each node's position on that tape. A node that would make the tape
    /// longer than `max_len` is left out.
    pub(super) fn finish(self, wanted: &[Node], max_len: usize) -> (Tape, Vec<Option<Node>>) {
        let (mut tape, mut moved) = (Tape::default(), vec![None; self.tape.0.len()]);
        for &node in wanted {
            let mut pending = vec![node];
            while let Some(&next) = pending.last().filter(|_| tape.0.len() < max_len) {
                let step = &self.tape.0[next.0];
                if let Some(missing) = step.operands.iter().find(|it| moved[it.0].is_none()) {
                    pending.push(*missing);
                    continue;
                }
                if moved[next.0].is_none() {
                    let operands = step.operands.iter().filter_map(|it| moved[it.0]).collect();
                    moved[next.0] = Some(Node(tape.0.len()));
                    tape.0.push(Step { operands, ..*step });
                }
                pending.pop();
            }
        }
        (tape, wanted.iter().map(|node| moved[node.0]).collect())
    }
}
