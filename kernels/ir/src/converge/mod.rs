//! Rewrites a kernel so that all items reach each step that they have to take together.
//!
//! A barrier or a shuffle that only some items reach is undefined, and can hang a GPU. A fault or an
//! early `return` would cause just that. So no item jumps past such a collective statement by itself: it
//! notes where it is going, walks on with the rest, and skips its own statements until it gets
//! there. A loop that is not uniform runs for as long as any item of its scope is in it.
//!
//! In the result, [`Stmt::Fault`] only reports, and there is no [`Stmt::Together`].

mod steps;

use rustc_hash::FxHashSet;

use steps::Step;

use crate::dialect::Dialect;
use crate::expr::{ArrayId, Cell, Expr, ExprKind, Geometry, VarId};
use crate::fault::Line;
use crate::kernel::{Kernel, Space};
use crate::ops::BinaryOp;
use crate::scalar::ScalarType;
use crate::stmt::{Label, Repetition, Scope, Stmt, Unroll};
use crate::tidy::{declare, undeclare};

/// Where an item is going.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Going {
    Nowhere,
    /// To the end, after a fault.
    Home,
    Past(Label),
    Round(Label),
}

impl Going {
    fn code(self) -> Expr {
        let code = match self {
            Self::Nowhere => 0,
            Self::Home => 1,
            Self::Past(label) => 2 + 2 * label.0,
            Self::Round(label) => 3 + 2 * label.0,
        };
        Expr::constant(ScalarType::U32, code.into())
    }
}

/// Puts every collective statement on a path that all items take, for a driver that compiles `dialect` or else no C.
pub fn converge(kernel: &mut Kernel, dialect: Option<Dialect>) {
    let (mut body, end) = (std::mem::take(&mut kernel.body), kernel.new_label());
    undeclare(&mut body);
    let steps = steps::of(kernel, &body, end);
    let going = kernel.new_var("going", ScalarType::U32, true);
    // PoCL takes a value to be the same for a whole group if it is set in a block that a uniform branch
    // leads to, even if others lead there too, and keeps only the last item's across a barrier. It
    // cannot tell that this is always zero, so no block that it guards counts as uniform.
    let never =
        Expr::geometry(Geometry::Rank).binary(BinaryOp::Ge, Expr::geometry(Geometry::GroupItems));
    let start = match dialect == Some(Dialect::OpenCl) && !kernel.has_uniform_branches {
        true => never.cast(ScalarType::U32),
        false => Going::Nowhere.code(),
    };
    let mut out = vec![Stmt::Assign(going, start)];
    let can_fault = body.iter().any(|it| it.any(&|it| matches!(it, Stmt::Fault(_))));
    let faulted = (can_fault && has_group_vote(&steps))
        .then(|| kernel.new_array("faulted", ScalarType::U32, Space::Shared(1)));
    if let Some(faulted) = faulted {
        let is_first = Expr::geometry(Geometry::Rank).binary(BinaryOp::Eq, Expr::index(0));
        out.extend([Stmt::when(is_first, set(faulted, 0)), Stmt::Barrier(Line::default())]);
    }
    let votes_by_flag = dialect.is_some_and(Dialect::votes_by_flag);
    let mut pass =
        Converge { kernel, votes_by_flag, going, can_fault, faulted, noted: FxHashSet::default() };
    pass.block(end, steps, &mut out);
    // The next group gets this one's shared memory.
    if body.iter().any(|it| it.any(&|it| matches!(it, Stmt::CopyVector(..)))) {
        out.push(Stmt::AwaitCopies(Expr::index(0)));
    }
    (kernel.body, kernel.is_converged) = (out, true);
    declare(kernel);
}

fn has_group_vote(steps: &[Step]) -> bool {
    steps.iter().any(|step| match step {
        Step::Loop(_, _, Some(Scope::Group), _) => true,
        Step::Loop(.., inner) | Step::Block(_, inner) => has_group_vote(inner),
        Step::If(_, then, otherwise) => has_group_vote(then) || has_group_vote(otherwise),
        Step::IfAnyone(step) => has_group_vote(std::slice::from_ref(step)),
        _ => false,
    })
}

fn set(flag: ArrayId, value: u64) -> Stmt {
    Stmt::Store(Cell::new(flag, Expr::index(0)), Expr::constant(ScalarType::U32, value))
}

fn is_nonzero(value: Expr) -> Expr {
    let zero = Expr::constant(value.ty, 0);
    value.binary(BinaryOp::Ne, zero)
}

struct Converge<'a> {
    kernel: &'a mut Kernel,
    votes_by_flag: bool,
    going: VarId,
    can_fault: bool,
    /// Set by a faulting item, whose group might otherwise loop for ever waiting for its result.
    faulted: Option<ArrayId>,
    /// The places that an item may be going to.
    noted: FxHashSet<Going>,
}

impl Converge<'_> {
    fn is(&self, going: Going) -> Expr {
        self.kernel.read(self.going).binary(BinaryOp::Eq, going.code())
    }

    fn go(&mut self, going: Going) -> Stmt {
        self.noted.insert(going);
        Stmt::Assign(self.going, going.code())
    }

    fn arrive(&mut self, going: Going) -> Option<Stmt> {
        self.noted.contains(&going).then(|| Stmt::when(self.is(going), self.go(Going::Nowhere)))
    }

    fn list(&mut self, steps: Vec<Step>) -> Vec<Stmt> {
        let (mut out, mut steps) = (Vec::new(), steps.into_iter().peekable());
        while let Some(step) = steps.next() {
            match step {
                Step::Own { statement, away } => {
                    let mut run = vec![statement];
                    while let Some(Step::Own { statement, .. }) =
                        steps.next_if(|it| matches!(it, Step::Own { .. }))
                    {
                        run.push(statement);
                    }
                    self.skippable(run, away, &mut out);
                }
                Step::Shared(statement) => out.push(statement),
                Step::Together { present, body, away: true } => {
                    out.extend([
                        Stmt::Assign(present, self.is(Going::Nowhere)),
                        Stmt::Block(self.kernel.new_label(), body),
                    ]);
                }
                Step::Together { present, mut body, away: false } => {
                    Stmt::visit_all_exprs(&mut body, &mut |part| {
                        self.with_all_present(part, present)
                    });
                    out.push(Stmt::Block(self.kernel.new_label(), body));
                }
                Step::If(condition, then, otherwise) => {
                    out.push(Stmt::If(condition, self.list(then), self.list(otherwise)))
                }
                Step::IfAnyone(step) => {
                    let once = self.kernel.new_label();
                    let mut round = vec![Stmt::Vote(once, self.is(Going::Nowhere))];
                    // All have to have read the flag of this vote before the next one.
                    round.extend(self.votes_by_flag.then(|| Stmt::Barrier(Line::default())));
                    round.extend(self.list(vec![*step]).into_iter().chain([Stmt::Break(once)]));
                    out.push(Stmt::Loop(once, Repetition::counted(Unroll::Freely), round));
                }
                Step::Block(label, steps) => self.block(label, steps, &mut out),
                Step::Loop(label, mut repetition, vote, steps) => {
                    let mut round = vote.map(|scope| self.vote(label, scope)).unwrap_or_default();
                    round.extend(self.list(steps));
                    round.extend(self.arrive(Going::Round(label)));
                    if vote.is_some() {
                        // The loop's end now depends on other items, so no compiler can unroll the loop fully.
                        repetition.unroll = Unroll::Freely;
                    }
                    out.push(Stmt::Loop(label, repetition, round));
                    out.extend(self.arrive(Going::Past(label)));
                }
            }
        }
        out
    }

    fn block(&mut self, label: Label, steps: Vec<Step>, out: &mut Vec<Stmt>) {
        let mut body = self.list(steps);
        match body.iter().any(|it| it.leaves(label)) {
            true => out.push(Stmt::Block(label, body)),
            false => out.append(&mut body),
        }
        out.extend(self.arrive(Going::Past(label)));
    }

    fn with_all_present(&self, part: &mut Expr, present: VarId) {
        let lanes = self.kernel.subgroup_size as u32;
        let is_full = self
            .kernel
            .group_size
            .is_some_and(|size| size.iter().product::<u32>().is_multiple_of(lanes));
        match &part.kind {
            ExprKind::Var(var) if *var == present => *part = Expr::truth(true),
            ExprKind::Ballot(holds) if is_full && holds.as_constant() == Some(1) => {
                *part = Expr::constant(part.ty, u64::MAX >> (64 - lanes));
            }
            _ => part.refold(),
        }
    }

    /// The start of a round that the items of a scope vote on.
    fn vote(&mut self, label: Label, scope: Scope) -> Vec<Stmt> {
        let stays = self.is(Going::Nowhere);
        let (leave, someone_faulted) = match scope {
            Scope::Group => {
                let flag =
                    self.faulted.map(|flag| self.kernel.load(Cell::new(flag, Expr::index(0))));
                (Stmt::Vote(label, stays), flag)
            }
            Scope::Subgroup => {
                let leave = Stmt::when(is_nonzero(stays.ballot()).not(), Stmt::Break(label));
                (leave, self.can_fault.then(|| self.is(Going::Home).ballot()))
            }
        };
        let give_up = someone_faulted.map(|any| Stmt::when(is_nonzero(any), self.go(Going::Home)));
        std::iter::once(leave).chain(give_up).collect()
    }

    /// Wraps statements so that an item that is `away`, or goes away in them, skips the rest.
    fn skippable(&mut self, run: Vec<Stmt>, away: bool, out: &mut Vec<Stmt>) {
        let end = self.kernel.new_label();
        let mut run = self.redirect(run, end, &[]);
        if run.iter().any(|it| it.leaves(end)) {
            run = vec![Stmt::Block(end, run)];
        }
        match away {
            true => out.push(Stmt::If(self.is(Going::Nowhere), run, Vec::new())),
            false => out.append(&mut run),
        }
    }

    /// Turns each jump to a label that is not `inside` into a note and a jump to `end`.
    fn redirect(&mut self, statements: Vec<Stmt>, end: Label, inside: &[Label]) -> Vec<Stmt> {
        let mut out = Vec::new();
        for statement in statements {
            match statement {
                Stmt::Break(label) if !inside.contains(&label) => {
                    out.extend([self.go(Going::Past(label)), Stmt::Break(end)]);
                }
                Stmt::Continue(label) if !inside.contains(&label) => {
                    out.extend([self.go(Going::Round(label)), Stmt::Break(end)]);
                }
                Stmt::Fault(_) => {
                    out.extend(self.faulted.map(|flag| set(flag, 1)));
                    out.extend([statement, self.go(Going::Home), Stmt::Break(end)]);
                }
                Stmt::If(condition, then, otherwise) => {
                    let [then, otherwise] =
                        [then, otherwise].map(|arm| self.redirect(arm, end, inside));
                    out.push(Stmt::If(condition, then, otherwise));
                }
                Stmt::Loop(label, repetition, body) => {
                    out.push(Stmt::Loop(
                        label,
                        repetition,
                        self.redirect(body, end, &[inside, &[label]].concat()),
                    ));
                }
                Stmt::Block(label, body) => {
                    out.push(Stmt::Block(
                        label,
                        self.redirect(body, end, &[inside, &[label]].concat()),
                    ));
                }
                other => out.push(other),
            }
        }
        out
    }
}
