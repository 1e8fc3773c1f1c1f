//! Indices, without computing one for each lane.
//!
//! Most indices are a number that all lanes share, plus an offset for each lane that is the same in every group and every
//! round of a loop. A [`Pattern`] has those offsets, and is made once on a thread. Arithmetic and checks on such an index
//! are then one scalar operation, and the pattern tells where it can be loaded with vectors.

use anabranch_ir::{BinaryOp, ScalarType};
use rustc_hash::FxHashMap;

use super::mask::{BLOCK, BLOCKS, Block};
use super::registers::{Form, Value};

/// The most patterns that a thread has. It forgets them all between two launches once it has half as many.
const MAX_PATTERNS: usize = 1024;

/// The most patterns that one instruction makes in a launch. If it needs more, they do not repeat enough to pay.
const MAX_MADE: u8 = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct PatternId(pub(super) u32);

pub(super) struct Pattern {
    /// The least is 0.
    pub(super) offsets: Vec<Block<u32>>,
    /// The greatest offset, which is not 0 and fits an `i32`.
    pub(super) span: u64,
    /// By how much the offsets grow from each lane to the next within a block, if that is always the same.
    pub(super) step: Option<u32>,
    /// The first offset of each block.
    pub(super) starts: [u32; BLOCKS],
}

/// How a pattern is made.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Recipe {
    /// `rank / divisor % modulus`, for so many items.
    Position { items: usize, divisor: usize, modulus: usize },
    /// An operation on two values that are not varying, as `i64`.
    Binary(BinaryOp, [Value; 2]),
}

/// What a comparison gives.
pub(super) enum Comparison {
    Always(bool),
    ByOffset(OffsetRange),
}

/// `inside` in the lanes whose offsets are at most `more` above `first`, and its opposite in the others.
pub(super) struct OffsetRange {
    pub(super) pattern: PatternId,
    pub(super) first: u32,
    pub(super) more: u32,
    pub(super) inside: bool,
}

#[derive(Default)]
pub(super) struct Patterns {
    all: Vec<Pattern>,
    /// `None` if the offsets are too far apart.
    results: FxHashMap<Recipe, Option<Value>>,
    /// For each instruction, the number of patterns that it has made in this launch.
    made: Vec<u8>,
    /// The number of items in this launch's groups.
    items: usize,
}

impl Patterns {
    pub(super) fn start_launch(&mut self, instructions: usize, items: usize) {
        self.items = items;
        if self.results.len() > MAX_PATTERNS / 2 {
            self.all.clear();
            self.results.clear();
        }
        self.made.clear();
        self.made.resize(instructions, 0);
    }

    #[inline(always)]
    pub(super) fn get(&self, id: PatternId) -> &Pattern {
        &self.all[id.0 as usize]
    }

    /// `rank / divisor % modulus`.
    pub(super) fn position(&mut self, divisor: usize, modulus: usize) -> Value {
        let recipe = Recipe::Position { items: self.items, divisor, modulus };
        let known = self.results.get(&recipe).copied();
        known.unwrap_or_else(|| self.make(recipe)).unwrap_or(Value::uniform(0))
    }

    /// The result of an `instruction` on integers that are neither varying nor both uniform, unless it has to be varying.
    #[inline(always)]
    pub(super) fn binary(
        &mut self,
        instruction: usize,
        op: BinaryOp,
        ty: ScalarType,
        [a, b]: [Value; 2],
    ) -> Option<Value> {
        match op {
            BinaryOp::Add if a.is_uniform() => Some(b.plus(a.bits)),
            BinaryOp::Add if b.is_uniform() => Some(a.plus(b.bits)),
            BinaryOp::Sub if b.is_uniform() => Some(a.plus(b.bits.wrapping_neg())),
            _ => self.with_new_pattern(instruction, op, ty, [a, b]),
        }
    }

    /// Splits the result into a number, and a pattern that depends on as little of the operands' bits as may be.
    fn with_new_pattern(
        &mut self,
        instruction: usize,
        op: BinaryOp,
        ty: ScalarType,
        [a, b]: [Value; 2],
    ) -> Option<Value> {
        use BinaryOp::{Add, BitAnd, BitOr, BitXor, Div, Max, Min, Mul, Rem, Shl, Shr, Sub};
        let with = |value: Value, bits: u64| Value { bits, ..value };
        let power = || 1 << (b.bits as u32 & (ty.width() - 1));
        let (op, operands, shared) = match op {
            Add => (Add, [with(a, 0), with(b, 0)], a.bits.wrapping_add(b.bits)),
            Sub => (Sub, [with(a, 0), with(b, 0)], a.bits.wrapping_sub(b.bits)),
            Mul if a.is_uniform() => return self.with_new_pattern(instruction, Mul, ty, [b, a]),
            Mul | Shl if b.is_uniform() => {
                let factor = if op == Shl { power() } else { ty.nearest_zero(b.bits) as u64 };
                (Mul, [with(a, 0), with(b, factor)], a.bits.wrapping_mul(factor))
            }
            Div | Rem | Shr if b.is_uniform() => {
                let divisor = if op == Shr { power() } else { ty.wrap(b.bits) };
                let least = u64::try_from(self.range(a, ty)?[0]).ok()?;
                (1..1 << 62).contains(&divisor).then_some(())?;
                let (quotient, rest) = (least / divisor, least % divisor);
                match (op, rest + self.span(a) < divisor) {
                    (Rem, true) => return Some(with(a, rest)),
                    (_, true) => return Some(Value::uniform(quotient)),
                    (Rem, _) => (Rem, [with(a, rest), with(b, divisor)], 0),
                    _ => (Div, [with(a, rest), with(b, divisor)], quotient),
                }
            }
            BitAnd | BitOr | BitXor => {
                // The offsets change only these low bits.
                let changed = |it: Value| it.bits ^ it.bits.wrapping_add(self.span(it));
                let low = u64::MAX >> (changed(a) | changed(b) | 1).leading_zeros();
                let high = apply(op, a.bits as i64, b.bits as i64)? as u64 & !low;
                (op, [with(a, a.bits & low), with(b, b.bits & low)], high)
            }
            Min | Max => {
                let [left, right] = [self.range(a, ty)?, self.range(b, ty)?];
                let is_less =
                    (left[1] <= right[0] || right[1] <= left[0]).then(|| left[1] <= right[0])?;
                return Some(if is_less == (op == Min) { a } else { b });
            }
            _ => return None,
        };
        let recipe = Recipe::Binary(op, operands);
        let result = match self.results.get(&recipe) {
            Some(known) => *known,
            None if self.made[instruction] < MAX_MADE && self.results.len() < MAX_PATTERNS => {
                self.made[instruction] += 1;
                self.make(recipe)
            }
            None => None,
        };
        Some(result?.plus(shared))
    }

    /// For operands as in [`Patterns::binary`]. `op` is `Eq`, `Ne`, `Lt` or `Le`.
    #[inline(always)]
    pub(super) fn compare(
        &self,
        op: BinaryOp,
        ty: ScalarType,
        [a, b]: [Value; 2],
    ) -> Option<Comparison> {
        use BinaryOp::{Eq, Le, Lt, Ne};
        let (least, greatest) = ty.bounds();
        let (least, greatest) = (least as u64, greatest as u64);
        // It asks whether a value is `inside` a range, which may wrap.
        let (value, pattern, [first, last], inside) = match (a.form.pattern(), op, b.form.pattern())
        {
            (Some(id), Eq | Ne, None) => (a, id, [b.bits; 2], op == Eq),
            (None, Eq | Ne, Some(id)) => (b, id, [a.bits; 2], op == Eq),
            (Some(id), Lt, None) => (a, id, [b.bits, greatest], false),
            (Some(id), Le, None) => (a, id, [least, b.bits], true),
            (None, Lt, Some(id)) => (b, id, [least, a.bits], false),
            (None, Le, Some(id)) => (b, id, [a.bits, greatest], true),
            _ => {
                let [left, right] = [self.range(a, ty)?, self.range(b, ty)?];
                let is_decided = a.form == b.form || left[1] < right[0] || right[1] < left[0];
                let order = is_decided.then(|| left[0].cmp(&right[0]))?;
                return Some(Comparison::Always(match op {
                    Eq | Ne => order.is_eq() == (op == Eq),
                    _ => order.is_lt() || (op == Le && order.is_eq()),
                }));
            }
        };
        let distance = |from: u64, to: u64| ty.unsigned().wrap(to.wrapping_sub(from));
        // Of the range and the rest, take the one that the least value is not in.
        let ([first, last], inside) = match distance(first, value.bits) <= distance(first, last) {
            true if distance(first, last) == distance(1, 0) => {
                return Some(Comparison::Always(inside));
            }
            true => ([last.wrapping_add(1), first.wrapping_sub(1)], !inside),
            false => ([first, last], inside),
        };
        let (first, more, span) =
            (distance(value.bits, first), distance(first, last), self.get(pattern).span);
        Some(match first > span {
            true => Comparison::Always(!inside),
            false => Comparison::ByOffset(OffsetRange {
                pattern,
                first: first as u32,
                more: more.min(span) as u32,
                inside,
            }),
        })
    }

    /// The least and the greatest integer in a value that is not varying, unless its offsets make it wrap.
    #[inline(always)]
    pub(super) fn range(&self, value: Value, ty: ScalarType) -> Option<[i128; 2]> {
        let least = ty.integer(value.bits);
        let greatest = least + i128::from(self.span(value));
        (greatest <= ty.bounds().1).then_some([least, greatest])
    }

    #[inline(always)]
    fn span(&self, value: Value) -> u64 {
        value.form.pattern().map_or(0, |id| self.get(id).span)
    }

    #[cold]
    fn make(&mut self, recipe: Recipe) -> Option<Value> {
        let result = self.numbers(recipe).and_then(|numbers| self.add(&numbers));
        self.results.insert(recipe, result);
        result
    }

    /// A number for each lane. Those that fill the last block repeat the last item's.
    fn numbers(&self, recipe: Recipe) -> Option<Vec<i64>> {
        match recipe {
            Recipe::Position { items, divisor, modulus } => {
                let ranks = (0..items.next_multiple_of(BLOCK)).map(|lane| lane.min(items - 1));
                Some(ranks.map(|rank| (rank / divisor % modulus) as i64).collect())
            }
            Recipe::Binary(op, operands) => {
                let offsets = operands.map(|it| match it.form.pattern() {
                    Some(id) => self.get(id).offsets.as_flattened(),
                    None => &[],
                });
                let operand = |which: usize, lane: usize| {
                    let offset = offsets[which].get(lane).copied().unwrap_or(0);
                    operands[which].bits.wrapping_add(offset.into()) as i64
                };
                let lanes = 0..offsets[0].len().max(offsets[1].len());
                lanes.map(|lane| apply(op, operand(0, lane), operand(1, lane))).collect()
            }
        }
    }

    fn add(&mut self, numbers: &[i64]) -> Option<Value> {
        let (least, greatest) = (*numbers.iter().min()?, *numbers.iter().max()?);
        let span = i32::try_from(greatest.checked_sub(least)?).ok()? as u64;
        if span == 0 {
            return Some(Value::uniform(least as u64));
        }
        let blocks = numbers.as_chunks::<BLOCK>().0.iter();
        let offsets = Vec::from_iter(blocks.map(|block| block.map(|it| (it - least) as u32)));
        let mut steps = numbers[..self.items]
            .chunks(BLOCK)
            .flat_map(|block| block.windows(2))
            .map(|pair| pair[1] - pair[0]);
        let step = steps
            .next()
            .filter(|first| steps.all(|it| it == *first))
            .and_then(|it| it.try_into().ok());
        let starts =
            std::array::from_fn(|block| offsets.get(block).map_or(0, |offsets| offsets[0]));
        self.all.push(Pattern { offsets, span, step, starts });
        Some(Value { bits: least as u64, form: Form::offset(PatternId(self.all.len() as u32 - 1)) })
    }
}

fn apply(op: BinaryOp, a: i64, b: i64) -> Option<i64> {
    op.on_integers(ScalarType::I64, a.into(), b.into()).map(|result| result as i64)
}
