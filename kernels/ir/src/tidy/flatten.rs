//! Removes the blocks that inlining puts directly around or inside a loop.

use crate::stmt::{Label, Stmt};

pub(super) fn flatten(statements: Vec<Stmt>) -> Vec<Stmt> {
    let mut flat = Vec::new();
    for statement in statements {
        match statement {
            Stmt::If(condition, then, otherwise) => {
                flat.push(Stmt::If(condition, flatten(then), flatten(otherwise)));
            }
            Stmt::Loop(label, repetition, body) => {
                let mut body = flatten(body);
                while let Some(Stmt::Block(block, mut inner)) =
                    body.pop_if(|last| matches!(last, Stmt::Block(..)))
                {
                    redirect(&mut inner, block, &Stmt::Continue(label));
                    body.append(&mut inner);
                }
                flat.push(Stmt::Loop(label, repetition, body));
            }
            Stmt::Block(label, body) => {
                let mut body = flatten(body);
                match body.split_last_mut() {
                    Some((Stmt::Loop(own, _, round), before))
                        if !before.iter().any(|statement| statement.leaves(label)) =>
                    {
                        redirect(round, label, &Stmt::Break(*own));
                        flat.append(&mut body);
                    }
                    _ => flat.push(Stmt::Block(label, body)),
                }
            }
            Stmt::Together(scope, present, body) => {
                flat.push(Stmt::Together(scope, present, flatten(body)));
            }
            other => flat.push(other),
        }
    }
    flat
}

/// Replaces each jump out of `block` with `jump`.
fn redirect(statements: &mut Vec<Stmt>, block: Label, jump: &Stmt) {
    Stmt::retain_all(statements, &mut |statement| {
        if matches!(statement, Stmt::Break(label) if *label == block) {
            *statement = jump.clone();
        }
        true
    });
}
