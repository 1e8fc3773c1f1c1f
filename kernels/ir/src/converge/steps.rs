//! Finds which statements a whole group takes together, and which each item takes or skips by itself.
//!
//! A value is *uniform* if all items of a group have the same. Items that have faulted or returned go on computing
//! the uniform values that steer the group, so that a branch or a loop on those needs no vote.

use rustc_hash::FxHashSet;

use crate::expr::{Expr, ExprKind, Geometry, VarId};
use crate::flow::{Flow, Holder, inputs};
use crate::kernel::{Kernel, Space};
use crate::stmt::{Label, Repetition, Scope, Stmt};

/// The most times that the kernel is gone through, after which nothing counts as uniform.
const MAX_PASSES: usize = 8;

/// A statement on the path that all items of a group take.
pub(super) enum Step {
    /// Items that are `away`, if any can be, skip it.
    Own {
        statement: Stmt,
        away: bool,
    },
    /// All items run it.
    Shared(Stmt),
    /// A [`Stmt::Together`], with its variable and its body.
    Together {
        present: VarId,
        body: Vec<Stmt>,
        away: bool,
    },
    /// A branch on a uniform condition.
    If(Expr, Vec<Step>, Vec<Step>),
    /// The group skips it if all its items are away.
    IfAnyone(Box<Step>),
    Block(Label, Vec<Step>),
    /// The items of a scope vote on each round, unless the loop is uniform.
    Loop(Label, Repetition, Option<Scope>, Vec<Step>),
}

/// The steps of a body, which a fault that all items reach leaves by jumping past `end`.
pub(super) fn of(kernel: &mut Kernel, body: &[Stmt], end: Label) -> Vec<Step> {
    let (mut last_blocks, mut rest) = (vec![end], body);
    while let Some(Stmt::Block(label, inner)) = rest.last() {
        last_blocks.push(*label);
        rest = inner;
    }
    let mut conditions = Vec::new();
    Stmt::for_each(body, &mut |statement| {
        if let Stmt::If(condition, ..) = statement
            && steers(statement)
        {
            inputs(condition, &mut |it| conditions.push(it));
        }
    });
    let steering = Flow::of(body).sources(conditions);
    let is_needless = |var: &VarId| !steering.contains(&Holder::Var(*var));
    let varying = Stmt::assigned(body).into_iter().filter(is_needless).collect();
    let (is_trusting, (voted, leaking, away)) = (kernel.has_uniform_branches, Default::default());
    let mut walk = Walk { kernel, last_blocks, is_trusting, varying, voted, leaking, away };
    let mut pass = 0;
    loop {
        pass += 1;
        let known = |walk: &Walk<'_>| walk.varying.len() + walk.voted.len() + walk.leaking.len();
        let (before, mut steps) = (known(&walk), Vec::new());
        walk.is_trusting &= pass < MAX_PASSES;
        walk.away = Away { has_ended: !walk.is_trusting, ..Away::default() };
        walk.list(body, &mut steps);
        if known(&walk) == before || !walk.is_trusting {
            return steps;
        }
    }
}

/// Whether a statement can change which collective steps an item takes.
fn steers(statement: &Stmt) -> bool {
    statement.scope().is_some()
        || statement.any(&|it| matches!(it, Stmt::Break(_) | Stmt::Continue(_) | Stmt::Fault(_)))
}

/// Why some items may be skipping statements while others are not.
#[derive(Clone, Default)]
struct Away {
    /// The labels that they have jumped to.
    labels: Vec<Label>,
    /// They have faulted or returned.
    has_ended: bool,
}

impl Away {
    fn any(&self) -> bool {
        self.has_ended || !self.labels.is_empty()
    }
}

struct Walk<'a> {
    kernel: &'a mut Kernel,
    /// The labels past which the kernel ends.
    last_blocks: Vec<Label>,
    /// Whether anything counts as uniform.
    is_trusting: bool,
    varying: FxHashSet<VarId>,
    /// The loops that need a vote, and those in which an item can fault.
    voted: FxHashSet<Label>,
    leaking: FxHashSet<Label>,
    away: Away,
}

impl Walk<'_> {
    /// Whether an item that is away may come back, and so has to keep its variables as they are.
    fn is_divergent(&self) -> bool {
        !self.is_trusting || self.away.labels.iter().any(|label| !self.last_blocks.contains(label))
    }

    /// An item that is away has not passed the checks for a load or a division.
    fn is_uniform(&self, expr: &Expr) -> bool {
        let varies = |part: &Expr| match &part.kind {
            ExprKind::Var(var) => self.varying.contains(var),
            ExprKind::Geometry(what) => {
                matches!(what, Geometry::GlobalId(_) | Geometry::LocalId(_) | Geometry::Rank)
            }
            ExprKind::Load(cell) => {
                self.away.any()
                    || !matches!(
                        self.kernel.arrays[cell.array.0].space,
                        Space::Input | Space::Constant(_)
                    )
            }
            ExprKind::Ballot(_) | ExprKind::Shuffle(_) => true,
            _ => false,
        };
        !(self.is_divergent() || expr.any(&varies) || self.away.any() && expr.may_divide_badly())
    }

    /// Whether a statement assigns a variable that steers and may yet be uniform, as `a && b` does.
    fn sets_uniform(&self, statement: &Stmt) -> bool {
        statement.any(&|it| matches!(it, Stmt::Assign(var, _) if !self.varying.contains(var)))
    }

    fn list(&mut self, statements: &[Stmt], out: &mut Vec<Step>) {
        statements.iter().for_each(|statement| self.statement(statement, out));
    }

    fn nested(&mut self, statements: &[Stmt]) -> Vec<Step> {
        let mut steps = Vec::new();
        self.list(statements, &mut steps);
        steps
    }

    fn statement(&mut self, statement: &Stmt, out: &mut Vec<Step>) {
        let (away, is_collective) = (self.away.any(), statement.scope().is_some());
        let step = match statement {
            Stmt::Assign(var, value) if !self.varying.contains(var) && self.is_uniform(value) => {
                Step::Shared(self.for_all(statement.clone()))
            }
            Stmt::Break(_) | Stmt::Continue(_) if !self.is_divergent() => {
                Step::Shared(statement.clone())
            }
            Stmt::Fault(_) if !self.is_divergent() => {
                out.push(Step::Own { statement: statement.clone(), away });
                Step::Shared(Stmt::Break(self.last_blocks[0]))
            }
            Stmt::Barrier(_) => Step::Shared(statement.clone()),
            Stmt::Together(_, present, body) => {
                self.varying.extend(Stmt::assigned(std::slice::from_ref(statement)));
                Step::Together { present: *present, body: body.clone(), away }
            }
            Stmt::If(condition, then, otherwise)
                if (steers(statement) || self.sets_uniform(statement))
                    && self.is_uniform(condition) =>
            {
                let before = self.away.clone();
                let then = self.nested(then);
                let first = std::mem::replace(&mut self.away, before);
                let otherwise = self.nested(otherwise);
                self.away.has_ended |= first.has_ended;
                self.away.labels.extend(first.labels);
                self.away.labels.sort_unstable_by_key(|label| label.0);
                self.away.labels.dedup();
                let mut condition = condition.clone();
                if away {
                    condition.visit(&mut Expr::relax);
                }
                Step::If(condition, then, otherwise)
            }
            Stmt::If(condition, then, otherwise) if is_collective => {
                let (first, both) = (self.kernel.new_label(), self.kernel.new_label());
                let skip = Stmt::when(condition.clone().not(), Stmt::Break(first));
                let first = Stmt::Block(first, [&[skip], &**then, &[Stmt::Break(both)]].concat());
                return self.statement(&Stmt::Block(both, [&[first], &**otherwise].concat()), out);
            }
            Stmt::Block(label, body) if is_collective => {
                let steps = self.nested(body);
                self.away.labels.retain(|it| it != label);
                Step::Block(*label, steps)
            }
            Stmt::Loop(label, repetition, round) if is_collective => {
                self.repeat(*label, *repetition, round, statement.scope())
            }
            _ => {
                self.own(statement);
                Step::Own { statement: statement.clone(), away }
            }
        };
        out.push(step);
    }

    /// The statement without what has been proved only for the items that are here.
    fn for_all(&self, mut statement: Stmt) -> Stmt {
        if self.away.any() {
            statement.visit_exprs(&mut Expr::relax);
        }
        statement
    }

    fn own(&mut self, statement: &Stmt) {
        let mut inside = FxHashSet::default();
        Stmt::for_each(std::slice::from_ref(statement), &mut |part| {
            self.varying.extend(part.targets());
            match *part {
                Stmt::Loop(label, ..) | Stmt::Block(label, _) => _ = inside.insert(label),
                Stmt::Break(label) | Stmt::Continue(label)
                    if !inside.contains(&label) && !self.away.labels.contains(&label) =>
                {
                    self.away.labels.push(label);
                }
                Stmt::Fault(_) => self.away.has_ended = true,
                _ => {}
            }
        });
    }

    fn repeat(
        &mut self,
        label: Label,
        repetition: Repetition,
        round: &[Stmt],
        scope: Option<Scope>,
    ) -> Step {
        let is_voted = self.is_divergent() || self.voted.contains(&label);
        // That it is short has been proved only for a group of which some item gets here.
        let needs_someone = self.away.any() && !is_voted && scope == Some(Scope::Group);
        self.away.has_ended |= self.leaking.contains(&label);
        // Jumps from before the loop are set aside, so that those from inside it show.
        let (earlier, has_ended) = (std::mem::take(&mut self.away.labels), self.away.has_ended);
        self.away.has_ended |= !earlier.is_empty();
        self.away.labels.extend(is_voted.then_some(label));
        let steps = self.nested(round);
        let can_fault = round.iter().any(|it| it.any(&|it| matches!(it, Stmt::Fault(_))));
        self.leaking.extend((can_fault && self.away.has_ended).then_some(label));
        // A group of which no item is left must not go on for ever.
        if !self.away.labels.is_empty() || self.away.has_ended && !repetition.is_short {
            self.voted.insert(label);
        }
        self.away.has_ended = has_ended || self.leaking.contains(&label);
        self.away.labels.retain(|it| *it != label && !earlier.contains(it));
        self.away.labels.extend(earlier);
        let step = Step::Loop(label, repetition, scope.filter(|_| is_voted), steps);
        if needs_someone { Step::IfAnyone(Box::new(step)) } else { step }
    }
}
