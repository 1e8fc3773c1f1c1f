//! Makes a lowered kernel fast, and changes neither its results nor its faults.
//!
//! A check that can leave the kernel keeps a driver's compiler from unrolling and from starting loads together.
//! Most checks depend only on the launch's sizes and scalars, so the host can decide them before each launch:
//!
//! 1. A [`Plan`] is made for one size of group. It lists what may or may not hold in a launch, as *claims*.
//! 2. [`Plan::assess`] says which claims hold in one launch, and how much work an item has at most.
//! 3. [`Plan::variant`] is the kernel for all launches with those facts. Loops that still have checks get a
//!    second version without.

mod clearing;
mod counters;
mod loops;
mod ranges;
mod recount;
mod threading;

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub use ranges::{Argument, Launch};
use ranges::{Claim, Doubt, Effect, Effort, Tape};

use crate::expr::{Axis, Expr, ExprKind, Geometry};
use crate::kernel::Kernel;
use crate::ops::BinaryOp::{Add, Mul};
use crate::stmt::Stmt;
use crate::tidy::{declare, tidy, unroll};

/// The kernel as it was written, ready for a device.
pub fn unoptimised(lowered: &Kernel) -> Kernel {
    let mut kernel = lowered.clone();
    clearing::expand(&mut kernel);
    declare(&mut kernel);
    kernel
}

/// A kernel that is optimised as far as it can be without knowing a launch.
pub struct Plan {
    kernel: Kernel,
    tape: Tape,
    claims: Vec<Claim>,
    effort: Effort,
}

/// What the host knows about a launch before it runs.
#[expect(missing_docs, reason = "the type says it all")]
pub struct Assessment {
    pub facts: Facts,
    /// About how many instructions a thread runs at most. It is `u64::MAX` if that depends on memory.
    pub steps: u64,
}

/// The claims of a [`Plan`] that hold. By default none does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts(SmallVec<[u64; 2]>);

impl Facts {
    /// Whether all that holds in `other` holds here too.
    #[inline]
    pub fn include(&self, other: &Self) -> bool {
        other.0.iter().enumerate().all(|(i, word)| word & !self.0.get(i).unwrap_or(&0) == 0)
    }

    /// The number of claims that hold.
    pub fn count(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    fn hold(&self, claim: usize) -> bool {
        self.0.get(claim / 64).is_some_and(|word| word >> (claim % 64) & 1 == 1)
    }
}

impl Plan {
    /// For groups of `group_size`, or of any size.
    pub fn new(lowered: &Kernel, group_size: Option<[u32; 3]>) -> Self {
        let mut kernel = Kernel { group_size, has_uniform_branches: true, ..lowered.clone() };
        if let Some(size) = group_size {
            Stmt::visit_all_exprs(&mut kernel.body, &mut |part| fix_group_size(part, size));
            tidy(&mut kernel);
            clearing::remove_needless(&mut kernel, size);
        }
        clearing::expand(&mut kernel);
        unroll(&mut kernel);
        let (tape, claims, effort) = ranges::claims(&mut kernel);
        Self { kernel, tape, claims, effort }
    }

    /// The positions of the only arguments that [`Plan::assess`] looks at, in order.
    pub fn arguments(&self) -> Vec<usize> {
        BTreeSet::from_iter(self.tape.arguments()).into_iter().collect()
    }

    /// What holds in a launch, whose groups have the plan's size.
    #[inline]
    pub fn assess(&self, launch: &Launch<'_>) -> Assessment {
        let mut steps = u64::MAX;
        let mut facts = Facts(SmallVec::from_elem(0, self.claims.len().div_ceil(64)));
        self.tape.run(launch, &mut |intervals| {
            for (i, claim) in self.claims.iter().enumerate() {
                facts.0[i / 64] |= u64::from(claim.holds(intervals)) << (i % 64);
            }
            steps = self.effort.steps(intervals);
        });
        Assessment { facts, steps }
    }

    /// A kernel that is safe in every launch whose facts include these, and in no other.
    pub fn variant(&self, facts: &Facts) -> Kernel {
        let (mut kernel, mut body) = (self.kernel.clone(), Vec::new());
        let (mut short, mut recounted) = (FxHashSet::default(), FxHashMap::default());
        for (i, Claim { doubt, effect }) in self.claims.iter().enumerate() {
            let holds = facts.hold(i) || *doubt == Doubt::None;
            match effect {
                Effect::Sets(var) => body.push(Stmt::Assign(*var, Expr::truth(holds))),
                Effect::Shortens(label) => short.extend(holds.then_some(*label)),
                Effect::NarrowsIds => kernel.has_narrow_ids = holds,
                Effect::Recounts(label, recount) => {
                    recounted.extend(holds.then_some((*label, recount)))
                }
            }
        }
        body.append(&mut kernel.body);
        Stmt::retain_all(&mut body, &mut |statement| {
            if let Stmt::Loop(label, repetition, round) = statement {
                repetition.is_short |= short.contains(label);
                if let Some(recount) = recounted.remove(label) {
                    *statement =
                        recount.apply(&mut kernel, *label, *repetition, std::mem::take(round));
                }
            }
            true
        });
        kernel.body = body;
        tidy(&mut kernel);
        if loops::add_versions(&mut kernel) {
            tidy(&mut kernel);
        }
        threading::thread_jumps(&mut kernel);
        declare(&mut kernel);
        kernel
    }
}

fn fix_group_size(part: &mut Expr, size: [u32; 3]) {
    let ExprKind::Geometry(what) = part.kind else { return };
    let extent = |axis: Axis| Expr::index(size[axis as usize] as usize);
    let local = |axis: Axis| match size[axis as usize] {
        1 => Expr::index(0),
        _ => Expr::geometry(Geometry::LocalId(axis)),
    };
    *part = match what {
        Geometry::GroupSize(axis) => extent(axis),
        Geometry::LocalId(axis) => local(axis),
        Geometry::GroupItems => Expr::index(size.iter().product::<u32>() as usize),
        Geometry::Rank => [Axis::Y, Axis::X].into_iter().fold(local(Axis::Z), |rank, axis| {
            rank.binary(Mul, extent(axis)).binary(Add, local(axis))
        }),
        _ => return,
    };
}
