//! Rewrites a kernel so that all items reach each step that they have to take together.
//!
//! A barrier or a shuffle that only some items reach is undefined, and can hang a GPU. A fault or an
//! early `return` would cause just that. So no item ever jumps past such a collective statement: it
//! notes where it is going, walks on with the rest, and skips all other statements until it gets
//! there. A collective loop runs for as long as any item of its scope is in it.
//!
//! In the result, [`Stmt::Fault`] only reports, and there is no [`Stmt::Together`].

use std::collections::HashMap;

use crate::dialect::Dialect;
use crate::expr::{ArrayId, Cell, Expr, Geometry, VarId};
use crate::fault::Line;
use crate::kernel::{Kernel, Space};
use crate::ops::BinaryOp;
use crate::scalar::ScalarType;
use crate::stmt::{Label, Repetition, Scope, Stmt};

/// The loops that a whole group leaves together, each with the condition under which an item wants
/// another round. The printer starts each round with a vote on that.
pub(super) type Votes = HashMap<Label, Expr>;

/// Where an item is going.
#[derive(Clone, Copy)]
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

/// Puts every collective statement on a path that all items take.
pub(super) fn converge(kernel: &mut Kernel, dialect: Dialect) -> Votes {
    let body = std::mem::take(&mut kernel.body);
    let going = kernel.new_var("going", ScalarType::U32, true);
    // PoCL takes a value to be the same for a whole group if it is set in a block that a uniform branch
    // leads to, even if others lead there too, and keeps only the last item's across a barrier. It
    // cannot tell that this is always zero, so no block that it guards counts as uniform.
    let never =
        Expr::geometry(Geometry::Rank).binary(BinaryOp::Ge, Expr::geometry(Geometry::GroupItems));
    let start = if dialect == Dialect::OpenCl {
        never.cast(ScalarType::U32)
    } else {
        Going::Nowhere.code()
    };
    let mut steps = vec![Stmt::Let(going, start)];
    let can_fault = kernel.sites.iter().any(|site| !site.trusted);
    let faulted = (can_fault && body.iter().any(has_group_loop))
        .then(|| kernel.new_array("faulted", ScalarType::U32, Space::Shared(1)));
    if let Some(faulted) = faulted {
        let is_first = Expr::geometry(Geometry::Rank).binary(BinaryOp::Eq, Expr::index(0));
        steps.extend([Stmt::when(is_first, set(faulted, 0)), Stmt::Barrier(Line::default())]);
    }
    let mut pass = Converge { kernel, going, can_fault, faulted, votes: Votes::new() };
    pass.together(body, &mut steps);
    pass.kernel.body = steps;
    pass.votes
}

fn has_group_loop(statement: &Stmt) -> bool {
    match statement {
        Stmt::Loop(..) => statement.scope() == Some(Scope::Group),
        _ => statement.children().any(has_group_loop),
    }
}

fn first(flag: ArrayId) -> Cell {
    Cell { array: flag, index: Expr::index(0), at: Line::default() }
}

fn set(flag: ArrayId, value: u64) -> Stmt {
    Stmt::Store(first(flag), Expr::constant(ScalarType::U32, value))
}

fn is_nonzero(value: Expr) -> Expr {
    let zero = Expr::constant(value.ty, 0);
    value.binary(BinaryOp::Ne, zero)
}

struct Converge<'a> {
    kernel: &'a mut Kernel,
    going: VarId,
    can_fault: bool,
    /// Set by a faulting item, whose group might otherwise loop for ever waiting for its result.
    faulted: Option<ArrayId>,
    votes: Votes,
}

impl Converge<'_> {
    fn is(&self, going: Going) -> Expr {
        self.kernel.read(self.going).binary(BinaryOp::Eq, going.code())
    }

    fn go(&self, going: Going) -> Stmt {
        Stmt::Assign(self.going, going.code())
    }

    fn arrive(&self, going: Going) -> Stmt {
        Stmt::when(self.is(going), self.go(Going::Nowhere))
    }

    /// Rewrites statements that all items walk through.
    fn together(&mut self, statements: Vec<Stmt>, out: &mut Vec<Stmt>) {
        let mut run = Vec::new();
        for statement in statements {
            if statement.scope().is_some() {
                self.skippable(std::mem::take(&mut run), out);
                self.collective(statement, out);
            } else {
                run.push(statement);
            }
        }
        self.skippable(run, out);
    }

    fn collective(&mut self, statement: Stmt, out: &mut Vec<Stmt>) {
        let scope = statement.scope();
        match statement {
            Stmt::Block(label, body) => {
                self.together(body, out);
                out.push(self.arrive(Going::Past(label)));
            }
            Stmt::If(condition, mut then, otherwise) => {
                let (first, both) = (self.kernel.new_label(), self.kernel.new_label());
                then.insert(0, Stmt::when(condition.not(), Stmt::Break(first)));
                then.push(Stmt::Break(both));
                self.collective(Stmt::Block(first, then), out);
                self.collective(Stmt::Block(both, otherwise), out);
            }
            Stmt::Loop(label, repetition, body) => {
                let mut round = self.vote(label, scope);
                self.together(body, &mut round);
                round.push(self.arrive(Going::Round(label)));
                // Its end now depends on other items, so no compiler can unroll it fully.
                let repetition =
                    Repetition { counted: repetition.counted, ..Repetition::default() };
                out.extend([Stmt::Loop(label, repetition, round), self.arrive(Going::Past(label))]);
            }
            Stmt::Together(_, present, body) => out.extend([
                Stmt::Assign(present, self.is(Going::Nowhere)),
                Stmt::Block(self.kernel.new_label(), body),
            ]),
            barrier => out.push(barrier),
        }
    }

    /// The start of a collective loop's round.
    fn vote(&mut self, label: Label, scope: Option<Scope>) -> Vec<Stmt> {
        let stays = self.is(Going::Nowhere);
        let (leave, someone_faulted) = if scope == Some(Scope::Group) {
            self.votes.insert(label, stays);
            (None, self.faulted.map(|flag| self.kernel.load(first(flag))))
        } else {
            let leave = Stmt::when(is_nonzero(stays.ballot()).not(), Stmt::Break(label));
            (Some(leave), self.can_fault.then(|| self.is(Going::Home).ballot()))
        };
        let give_up = someone_faulted.map(|any| Stmt::when(is_nonzero(any), self.go(Going::Home)));
        leave.into_iter().chain(give_up).collect()
    }

    /// Wraps statements that are not collective so that an item on its way elsewhere skips them.
    fn skippable(&mut self, run: Vec<Stmt>, out: &mut Vec<Stmt>) {
        if run.is_empty() {
            return;
        }
        let end = self.kernel.new_label();
        // Later runs use these variables too.
        let run = self.redirect(run.into_iter().map(Stmt::hoisted).collect(), end, &[]);
        out.push(Stmt::when(self.is(Going::Nowhere), Stmt::Block(end, run)));
    }

    /// Turns each jump to a label that is not `inside` into a note and a jump to `end`.
    fn redirect(&self, statements: Vec<Stmt>, end: Label, inside: &[Label]) -> Vec<Stmt> {
        let within =
            |label: Label, body: Vec<Stmt>| self.redirect(body, end, &[inside, &[label]].concat());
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
                Stmt::If(condition, then, otherwise) => out.push(Stmt::If(
                    condition,
                    self.redirect(then, end, inside),
                    self.redirect(otherwise, end, inside),
                )),
                Stmt::Loop(label, repetition, body) => {
                    out.push(Stmt::Loop(label, repetition, within(label, body)))
                }
                Stmt::Block(label, body) => out.push(Stmt::Block(label, within(label, body))),
                other => out.push(other),
            }
        }
        out
    }
}
