//! Declares each variable where it is first set, if the rest of that list has all its uses.
//!
//! That is for those who read the source, and for the CPU backend. Passes see only assignments.

use crate::expr::VarId;
use crate::kernel::Kernel;
use crate::stmt::Stmt;

pub(crate) fn declare(kernel: &mut Kernel) {
    let mut spans = vec![None; kernel.vars.len()];
    let mut mention = |var: VarId, at: usize| spans[var.0].get_or_insert((at, at)).1 = at;
    kernel.inputs().for_each(|var| mention(var, 0));
    // A statement has two positions: one at which it reads, and then one at which it writes.
    let mut position = 0;
    Stmt::for_each(&kernel.body, &mut |statement| {
        position += 2;
        for expr in statement.exprs() {
            expr.for_each(&mut |part| {
                part.as_var().into_iter().for_each(|var| mention(var, position - 1))
            });
        }
        statement.targets().iter().for_each(|var| mention(*var, position));
    });
    kernel.results.iter().for_each(|var| mention(*var, usize::MAX));
    list(&mut kernel.body, &mut 0, &spans);
}

/// The reverse, for a pass that comes after.
pub(crate) fn undeclare(statements: &mut Vec<Stmt>) {
    Stmt::retain_all(statements, &mut |statement| {
        if let Stmt::Let(var, value) = statement {
            *statement = Stmt::Assign(*var, value.clone());
        }
        true
    });
}

/// `spans` has the first and the last position at which each variable is mentioned.
fn list(statements: &mut [Stmt], position: &mut usize, spans: &[Option<(usize, usize)>]) {
    let end = *position + 2 * Stmt::count(statements);
    for statement in statements {
        *position += 2;
        match statement {
            Stmt::Let(var, value) | Stmt::Assign(var, value) => {
                let declares =
                    spans[var.0].is_some_and(|(first, last)| first == *position && last <= end);
                *statement = if declares { Stmt::Let } else { Stmt::Assign }(*var, value.clone());
            }
            Stmt::If(_, then, otherwise) => {
                [then, otherwise].into_iter().for_each(|arm| list(arm, position, spans));
            }
            Stmt::Loop(.., body) | Stmt::Block(_, body) | Stmt::Together(.., body) => {
                list(body, position, spans);
            }
            _ => {}
        }
    }
}
