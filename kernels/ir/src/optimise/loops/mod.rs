//! Gives an innermost loop that has checks a second version without them, which a compiler can unroll.
//!
//! ```text
//! if the checks on the counters pass in all rounds {
//!     the loop without those checks, and with the others masked
//!     if no masked check has failed { skip the rest }
//!     put back what the loop has changed
//! }
//! the loop as it was written, which faults where Rust would
//! ```

mod hoist;
mod mask;

use hoist::Rounds;

use super::counters::Counters;
use super::recount::Recount;
use crate::kernel::Kernel;
use crate::stmt::{Label, Repetition, Stmt, Unroll};

/// The most statements in a round that is copied. A longer one is bound by its own work.
const MAX_STATEMENTS: usize = 256;

/// Says whether there was any such loop.
pub(super) fn add_versions(kernel: &mut Kernel) -> bool {
    let (mut body, mut versioned) = (std::mem::take(&mut kernel.body), Vec::new());
    Stmt::retain_all(&mut body, &mut |statement| {
        if let Stmt::Loop(label, repetition, round) = statement
            && !versioned.contains(label)
            && let Some(both) = versions(kernel, *label, *repetition, round)
        {
            Stmt::for_each(std::slice::from_ref(&both), &mut |it| {
                if let Stmt::Loop(label, ..) = it {
                    versioned.push(*label);
                }
            });
            *statement = both;
        }
        true
    });
    kernel.body = body;
    !versioned.is_empty()
}

fn versions(
    kernel: &mut Kernel,
    label: Label,
    repetition: Repetition,
    round: &[Stmt],
) -> Option<Stmt> {
    let has = |test: fn(&Stmt) -> bool| round.iter().any(|statement| statement.any(&test));
    let is_plain = !has(|it| matches!(it, Stmt::Loop(..) | Stmt::Barrier(_) | Stmt::Together(..)));
    (is_plain && has(|it| it.as_check().is_some()) && Stmt::count(round) <= MAX_STATEMENTS)
        .then_some(())?;

    let mut rounds = Rounds::of(kernel, label, round)?;
    let mut fast = rounds.hoist_checks(round);
    let is_hoisted = fast.len() < round.len();
    let masked = mask::mask_checks(kernel, label, &mut fast, &mut rounds);
    (is_hoisted || masked.is_some()).then_some(())?;

    let done = kernel.new_label();
    let recount = Recount::of(kernel, label, &fast, &Counters::of(label, &fast));
    // Only of its own counter does the guard know that it has a round.
    let recount = recount.filter(|it| it.var == rounds.ending_counter());
    let mut attempt = vec![match recount.and_then(|it| Some((it.fits(kernel)?, it))) {
        Some((fits, recount)) => {
            rounds.require(fits);
            recount.apply(kernel, label, repetition, fast)
        }
        None => Stmt::Loop(label, repetition, fast),
    }];
    kernel.relabel(&mut attempt);
    match masked {
        Some(masked) => {
            attempt.splice(..0, masked.before);
            attempt.push(Stmt::when(masked.has_passed, Stmt::Break(done)));
            attempt.extend(masked.undo);
        }
        None => attempt.push(Stmt::Break(done)),
    }
    let exact =
        Stmt::Loop(label, Repetition { unroll: Unroll::By(1), ..repetition }, round.to_vec());
    Some(Stmt::Block(done, vec![rounds.guard(attempt), exact]))
}
