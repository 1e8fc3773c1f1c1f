//! Makes routines from functions of scalars. Each computes only once if all its inputs are uniform.

use bytemuck::Zeroable;

use super::group::{Group, Operands, Routine};
use super::isa::{Isa, lanes_where};
use super::mask::{BLOCK, Block};
use super::registers::{Lane, Source, Value};

pub(super) fn map1<A: Lane, R: Lane>(
    isa: Isa,
    function: impl Fn(A) -> R + Send + Sync + 'static,
) -> Routine {
    vectorised::<1, _, _, _, _>(
        isa,
        #[inline(always)]
        move |a, _: A, _: A| function(a),
    )
}

pub(super) fn map2<A: Lane, R: Lane>(
    isa: Isa,
    function: impl Fn(A, A) -> R + Send + Sync + 'static,
) -> Routine {
    vectorised::<2, _, _, _, _>(
        isa,
        #[inline(always)]
        move |a, b, _: A| function(a, b),
    )
}

pub(super) fn map3<A: Lane, B: Lane>(
    isa: Isa,
    function: impl Fn(A, B, B) -> B + Send + Sync + 'static,
) -> Routine {
    vectorised::<3, _, _, _, _>(isa, function)
}

/// Only the first `INPUTS` arguments are read.
fn vectorised<const INPUTS: usize, A: Lane, B: Lane, C: Lane, R: Lane>(
    isa: Isa,
    function: impl Fn(A, B, C) -> R + Send + Sync + 'static,
) -> Routine {
    isa.routine(
        #[inline(always)]
        move |group: &mut Group, operands: &Operands| {
            let input = |position: usize| group.input(operands, position.min(INPUTS - 1));
            let [a, b, c] = [input(0), input(1), input(2)];
            if a.is_uniform() & b.is_uniform() & c.is_uniform() {
                let result = function(A::decode(a.bits), B::decode(b.bits), C::decode(c.bits));
                return group.registers.set(operands.output, Value::uniform(result.encode()));
            }
            let output = Source::<R>::new(group.registers.storage(operands.output), false);
            let a = group.source::<A>(operands, 0);
            let b = if INPUTS > 1 { Some(group.source::<B>(operands, 1)) } else { None };
            let c = if INPUTS > 2 { Some(group.source::<C>(operands, 2)) } else { None };
            // Two blocks in a round halve what the loop itself costs.
            for first in group.active.pairs() {
                for half in 0..2 {
                    let a = a.pair(first)[half].get();
                    let b = if let Some(b) = b {
                        b.pair(first)[half].get()
                    } else {
                        Zeroable::zeroed()
                    };
                    let c = if let Some(c) = c {
                        c.pair(first)[half].get()
                    } else {
                        Zeroable::zeroed()
                    };
                    let mut results = [R::zeroed(); BLOCK];
                    for lane in 0..BLOCK {
                        results[lane] = function(a[lane], b[lane], c[lane]);
                    }
                    output.pair(first)[half].set(results);
                }
            }
            group.registers.set(operands.output, Value::VARYING);
        },
    )
}

/// `fast` has no branch, and says whether its result is right. `exact` serves the lanes in which it is not.
pub(super) fn guarded<const INPUTS: usize, A: Lane, R: Lane>(
    fast: impl Fn([A; INPUTS]) -> (R, bool) + Send + Sync + 'static,
    exact: impl Fn([A; INPUTS]) -> R + Send + Sync + 'static,
) -> Routine {
    Box::new(move |group, operands| {
        let result = group.isa.run(
            #[inline(always)]
            || {
                if let Some(inputs) = uniform_inputs(group, operands) {
                    let (result, is_right) = fast(inputs);
                    return Value::uniform(if is_right { result } else { exact(inputs) }.encode());
                }
                let a = group.source::<A>(operands, 0);
                let b = if INPUTS > 1 { group.source::<A>(operands, 1) } else { a };
                let output = group.registers.storage::<R>(operands.output);
                for block in group.active.blocks() {
                    let blocks = [a.block(block), b.block(block)];
                    let inputs =
                        |lane: usize| std::array::from_fn(|position| blocks[position][lane]);
                    let (mut results, mut are_right) = ([R::zeroed(); BLOCK], [0; BLOCK]);
                    for lane in 0..BLOCK {
                        let (result, is_right) = fast(inputs(lane));
                        (results[lane], are_right[lane]) = (result, is_right.into());
                    }
                    output[block].set(results);
                    let mut wrong = group.active.bits(block) & !lanes_where(are_right);
                    while wrong != 0 {
                        let lane = wrong.trailing_zeros() as usize;
                        output[block].as_array_of_cells()[lane].set(exact(inputs(lane)));
                        wrong &= wrong - 1;
                    }
                }
                Value::VARYING
            },
        );
        group.registers.set(operands.output, result);
    })
}

/// For a function that has no form for vectors, and so is called only for the active lanes.
pub(super) fn lane_by_lane<const INPUTS: usize, T: Lane>(
    function: impl Fn([T; INPUTS]) -> T + Send + Sync + 'static,
) -> Routine {
    Box::new(move |group, operands| {
        let result = uniform_inputs(group, operands).map_or_else(
            || {
                let sources: [_; INPUTS] =
                    std::array::from_fn(|position| group.source::<T>(operands, position));
                let output = group.registers.storage::<T>(operands.output);
                for block in group.active.blocks() {
                    for lane in group.active.lanes_in(block) {
                        let result = function(sources.map(|it| it.cells(block)[lane].get()));
                        output[block].as_array_of_cells()[lane].set(result);
                    }
                }
                Value::VARYING
            },
            |inputs| Value::uniform(function(inputs).encode()),
        );
        group.registers.set(operands.output, result);
    })
}

/// For a function that chooses its own vector instructions.
pub(super) fn by_blocks<A: Lane, R: Lane>(
    function: impl Fn(Block<A>) -> Block<R> + Send + Sync + 'static,
) -> Routine {
    Box::new(move |group, operands| {
        let result = if let Some([input]) = uniform_inputs(group, operands) {
            Value::uniform(function([input; BLOCK])[0].encode())
        } else {
            let (input, output) =
                (group.source(operands, 0), group.registers.storage(operands.output));
            group.active.blocks().for_each(|block| output[block].set(function(input.block(block))));
            Value::VARYING
        };
        group.registers.set(operands.output, result);
    })
}

/// Runs a routine only if `shortcut` gives no result.
pub(super) fn with_shortcut(
    shortcut: impl Fn(&mut Group, &Operands) -> Option<Value> + Send + Sync + 'static,
    otherwise: Routine,
) -> Routine {
    Box::new(move |group, operands| match shortcut(group, operands) {
        Some(result) => group.registers.set(operands.output, result),
        None => otherwise(group, operands),
    })
}

#[inline(always)]
fn uniform_inputs<const INPUTS: usize, T: Lane>(
    group: &Group,
    operands: &Operands,
) -> Option<[T; INPUTS]> {
    let values: [Value; INPUTS] = std::array::from_fn(|position| group.input(operands, position));
    values.iter().all(|it| it.is_uniform()).then(|| values.map(|it| T::decode(it.bits)))
}
