//! Rewrites a kernel so that every item of a group reaches every barrier.
//!
//! A barrier that only some items reach is undefined in OpenCL, and can hang a GPU. A fault or an
//! early `return` would cause just that. So no item ever jumps past a collective statement: it
//! notes where it is going, walks on with the rest of its group, and skips all other statements
//! until it gets there. A collective loop runs for as long as any item is in it.
//!
//! In the result, [`Stmt::Fault`] only reports, and a collective loop starts with the condition
//! under which an item wants another round, which the printer turns into a vote.

use crate::kernel::{
    ArrayId, BinaryOp, Expr, ExprKind, Kernel, Label, Space, Stmt, UnaryOp, VarId,
};
use crate::scalar::ScalarType;

/// Where an item is going.
#[derive(Clone, Copy)]
enum Going {
    Nowhere,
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

/// The kernel with every collective statement on a path that all items take.
pub(crate) fn converge(kernel: &Kernel) -> Kernel {
    let mut kernel = kernel.clone();
    let body = std::mem::take(&mut kernel.body);
    let going = kernel.new_var("going", ScalarType::U32, true);
    let faulted = kernel.new_array("faulted", ScalarType::U32, Space::Shared(1));
    let mut pass = Converge { kernel, going, faulted };
    let mut steps = vec![Stmt::Let(going, Going::Nowhere.code()), Stmt::Zero(faulted)];
    pass.together(body, &mut steps);
    Kernel { body: steps, ..pass.kernel }
}

struct Converge {
    kernel: Kernel,
    going: VarId,
    /// Set by a faulting item, whose group might otherwise loop for ever waiting for its result.
    faulted: ArrayId,
}

impl Converge {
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
            if statement.is_collective() {
                self.skippable(std::mem::take(&mut run), out);
                self.collective(statement, out);
            } else {
                run.push(statement);
            }
        }
        self.skippable(run, out);
    }

    fn collective(&mut self, statement: Stmt, out: &mut Vec<Stmt>) {
        match statement {
            Stmt::Block(label, body) => {
                self.together(body, out);
                out.push(self.arrive(Going::Past(label)));
            }
            Stmt::If(condition, mut then, otherwise) => {
                let (first, both) = (self.kernel.new_label(), self.kernel.new_label());
                then.insert(0, Stmt::when(condition.unary(UnaryOp::Not), Stmt::Break(first)));
                then.push(Stmt::Break(both));
                self.collective(Stmt::Block(first, then), out);
                self.collective(Stmt::Block(both, otherwise), out);
            }
            Stmt::Loop(label, body) => {
                let flag = ExprKind::Load(self.faulted, Box::new(Expr::index(0)));
                let faulted = Expr { ty: ScalarType::U32, kind: flag }
                    .binary(BinaryOp::Ne, Expr::constant(ScalarType::U32, 0));
                let mut round = vec![
                    Stmt::If(self.is(Going::Nowhere), Vec::new(), vec![Stmt::Break(label)]),
                    Stmt::when(faulted, self.go(Going::Home)),
                ];
                self.together(body, &mut round);
                round.push(self.arrive(Going::Round(label)));
                out.extend([Stmt::Loop(label, round), self.arrive(Going::Past(label))]);
            }
            barrier => out.push(barrier),
        }
    }

    /// Wraps statements that are not collective so that an item on its way elsewhere skips them.
    fn skippable(&mut self, run: Vec<Stmt>, out: &mut Vec<Stmt>) {
        if run.is_empty() {
            return;
        }
        // Later runs use these variables too, so they move to the kernel's scope.
        let hoist = |statement: Stmt| match statement {
            Stmt::Let(var, value) => Stmt::Assign(var, value),
            other => other,
        };
        let end = self.kernel.new_label();
        let run = self.redirect(run.into_iter().map(hoist).collect(), end, &[]);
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
                    let one = Expr::constant(ScalarType::U32, 1);
                    let tell_group = Stmt::Store(self.faulted, Expr::index(0), one);
                    out.extend([statement, tell_group, self.go(Going::Home), Stmt::Break(end)]);
                }
                Stmt::If(condition, then, otherwise) => out.push(Stmt::If(
                    condition,
                    self.redirect(then, end, inside),
                    self.redirect(otherwise, end, inside),
                )),
                Stmt::Loop(label, body) => out.push(Stmt::Loop(label, within(label, body))),
                Stmt::Block(label, body) => out.push(Stmt::Block(label, within(label, body))),
                other => out.push(other),
            }
        }
        out
    }
}
