//! The routines that change memory indivisibly, and the arrays for which threads need not.

use anabranch_ir::{ArrayId, AtomicOp, BinaryOp, ExprKind, Kernel, ScalarType, Space, Stmt};

use super::access::Place;
use super::group::{Routine, SPARE_RESULT};
use super::mask::BLOCK;
use super::registers::Lane;
use crate::memory::HostWord;

/// The inputs are an index and the operation's operands. The output is what was in memory.
pub(super) fn atomic(place: Place, op: AtomicOp, ty: ScalarType) -> Routine {
    use AtomicOp::{CompareExchange, Update};
    use BinaryOp::{BitAnd, BitOr, BitXor, Max, Min};
    macro_rules! for_words {
        ($word:ty, $signed:ty, $float:ty) => {
            match op {
                Update(Min) if ty.is_float() => combine::<$word, _>(place, <$float>::min),
                Update(Max) if ty.is_float() => combine::<$word, _>(place, <$float>::max),
                Update(_) if ty.is_float() => combine::<$word, _>(place, |old: $float, a| old + a),
                Update(Min) if ty.is_signed() => combine::<$word, _>(place, <$signed>::min),
                Update(Max) if ty.is_signed() => combine::<$word, _>(place, <$signed>::max),
                Update(Min) => combine::<$word, _>(place, <$word>::min),
                Update(Max) => combine::<$word, _>(place, <$word>::max),
                Update(BitAnd) => combine::<$word, $word>(place, |old, a| old & a),
                Update(BitOr) => combine::<$word, $word>(place, |old, a| old | a),
                Update(BitXor) => combine::<$word, $word>(place, |old, a| old ^ a),
                Update(_) => combine::<$word, _>(place, <$word>::wrapping_add),
                CompareExchange => {
                    update::<$word>(place, |old, a, b| if old == a { b } else { old })
                }
                AtomicOp::Swap => update::<$word>(place, |_, a, _| a),
                AtomicOp::Load => update::<$word>(place, |old, _, _| old),
            }
        };
    }
    if ty.size() == 4 { for_words!(u32, i32, f32) } else { for_words!(u64, i64, f64) }
}

/// For an operation on a type `T` of the size of `W`.
fn combine<W: HostWord, T: Lane>(
    place: Place,
    function: impl Fn(T, T) -> T + Send + Sync + 'static,
) -> Routine {
    update::<W>(place, move |old, a, _| {
        bytemuck::cast(function(bytemuck::cast(old), bytemuck::cast(a)))
    })
}

fn update<W: HostWord>(
    place: Place,
    change: impl Fn(W, W, W) -> W + Send + Sync + 'static,
) -> Routine {
    Box::new(move |group, operands| {
        let (cells, a, b) = (
            group.memory.cells::<W>(place.array),
            group.source::<W>(operands, 1),
            group.source::<W>(operands, 2),
        );
        // The output may be an input too, which a second try would read again.
        let (olds, change) = (group.registers.storage::<W>(SPARE_RESULT), &change);
        let apply = move |old: W, block: usize, lane: usize| {
            olds[block].as_array_of_cells()[lane].set(old);
            change(old, a.cells(block)[lane].get(), b.cells(block)[lane].get())
        };
        if group.memory.is_private(place.array) {
            place.for_each_lane(
                group,
                operands,
                #[inline(always)]
                move |block, lane, at| {
                    apply(W::load(&cells[at]), block, lane).store(&cells[at]);
                },
            );
        } else if let Some(at) = place.shared_position(group, operands) {
            // Threads contend for such a cell, so all lanes change it in one go.
            W::update(&cells[at], |old| {
                group.active.lanes().fold(old, |old, lane| apply(old, lane / BLOCK, lane % BLOCK))
            });
        } else {
            place.for_each_lane(
                group,
                operands,
                #[inline(always)]
                move |block, lane, at| {
                    W::update(&cells[at], |old| apply(old, block, lane));
                },
            );
        }
        group.deliver::<W>(operands.output);
    })
}

/// The buffers that a kernel only adds integers to, as in a histogram. It cannot tell when the sums arrive, so each thread
/// may keep its own until it is done.
pub(super) fn only_added_to(kernel: &Kernel) -> Vec<ArrayId> {
    let (mut is_read, mut is_seen) =
        (vec![false; kernel.vars.len()], vec![false; kernel.arrays.len()]);
    let mut additions = Vec::new();
    Stmt::for_each(&kernel.body, &mut |statement| {
        statement.exprs().for_each(|expr| {
            expr.for_each(&mut |part| match &part.kind {
                ExprKind::Var(var) => is_read[var.0] = true,
                ExprKind::Load(cell) => is_seen[cell.array.0] = true,
                _ => {}
            })
        });
        match statement {
            Stmt::Atomic(old, AtomicOp::Update(BinaryOp::Add), cell, _) => {
                additions.push((cell.array, *old))
            }
            _ => statement.cell().into_iter().for_each(|cell| is_seen[cell.array.0] = true),
        }
    });
    additions.iter().for_each(|(array, old)| is_seen[array.0] |= is_read[old.0]);
    let qualifies = |id: &ArrayId| {
        let array = &kernel.arrays[id.0];
        array.space == Space::Output
            && array.ty.is_whole()
            && !is_seen[id.0]
            && additions.iter().any(|it| it.0 == *id)
    };
    (0..kernel.arrays.len()).map(ArrayId).filter(qualifies).collect()
}
