//! Removes the statements on which no effect of the kernel depends.

use rustc_hash::FxHashSet;

use crate::expr::ArrayId;
use crate::flow::{Flow, Holder};
use crate::kernel::{Kernel, Space};
use crate::stmt::Stmt;

pub(super) fn remove(kernel: &mut Kernel) {
    let (mut flow, mut body) = (Flow::default(), std::mem::take(&mut kernel.body));
    trace(kernel, &body, Holder::World, &mut 0, &mut flow);
    let results = kernel.results.iter().map(|var| Holder::Var(*var));
    let needed = flow.sources(results.chain([Holder::World]).collect());
    sweep(kernel, &mut body, &needed);
    kernel.body = body;
    for (id, array) in (0..).map(ArrayId).zip(&mut kernel.arrays) {
        match &mut array.space {
            _ if needed.contains(&Holder::Array(id)) => {}
            Space::Local(len) => *len = 0,
            Space::Constant(table) => table.clear(),
            _ => {}
        }
    }
}

/// What a statement changes, apart from those inside it.
fn outputs(kernel: &Kernel, statement: &Stmt) -> Vec<Holder> {
    match statement {
        Stmt::Assign(..) | Stmt::Call(..) => {
            statement.targets().iter().map(|var| Holder::Var(*var)).collect()
        }
        Stmt::Store(cell, _) if kernel.is_local(cell.array) => vec![Holder::Array(cell.array)],
        Stmt::Block(..) => Vec::new(),
        _ => vec![Holder::World],
    }
}

/// Notes what each statement needs: its operands, and the condition of the `branch` around it.
fn trace(kernel: &Kernel, list: &[Stmt], branch: Holder, branches: &mut usize, flow: &mut Flow) {
    for statement in list {
        let (outputs, inner) = match statement {
            Stmt::If(..) => {
                *branches += 1;
                (vec![Holder::Branch(*branches)], Holder::Branch(*branches))
            }
            _ => (outputs(kernel, statement), branch),
        };
        for output in outputs {
            flow.add(branch, output);
            flow.add_inputs(statement, output);
        }
        for child in statement.children() {
            trace(kernel, std::slice::from_ref(child), inner, branches, flow);
        }
    }
}

fn sweep(kernel: &Kernel, list: &mut Vec<Stmt>, needed: &FxHashSet<Holder>) {
    list.retain_mut(|statement| match statement {
        Stmt::If(_, then, otherwise) => {
            [&mut *then, &mut *otherwise].into_iter().for_each(|arm| sweep(kernel, arm, needed));
            !then.is_empty() || !otherwise.is_empty()
        }
        Stmt::Block(_, body) => {
            sweep(kernel, body, needed);
            !body.is_empty()
        }
        Stmt::Loop(.., body) | Stmt::Together(.., body) => {
            sweep(kernel, body, needed);
            true
        }
        _ => outputs(kernel, statement).iter().any(|output| needed.contains(output)),
    });
}
