//! Zeroes shared memory with all items and one barrier, or not at all where every read follows a write.

mod written;

use crate::expr::{ArrayId, Cell, Expr, Geometry};
use crate::fault::Line;
use crate::kernel::Kernel;
use crate::ops::BinaryOp::{Add, Div, Ge, Lt, Mul};
use crate::scalar::ScalarType;
use crate::stmt::{Alignment, Repetition, Scope, Stmt, Unroll, WIDEST_ACCESS};

pub(super) fn remove_needless(kernel: &mut Kernel, group_size: [u32; 3]) {
    let needless = written::before_all_reads(kernel, group_size);
    Stmt::retain_all(
        &mut kernel.body,
        &mut |it| !matches!(it, Stmt::Clear(array, ..) if needless.contains(array)),
    );
}

/// Replaces each [`Stmt::Clear`] with stores. Those outside loops go to the start of the kernel.
pub(super) fn expand(kernel: &mut Kernel) {
    let (mut body, mut at_start) = (std::mem::take(&mut kernel.body), Vec::new());
    list(kernel, &mut body, &mut Some(&mut at_start));
    if !at_start.is_empty() {
        at_start.push(Stmt::Barrier(Line::default()));
    }
    kernel.body = [at_start, body].concat();
}

fn list(kernel: &mut Kernel, statements: &mut Vec<Stmt>, at_start: &mut Option<&mut Vec<Stmt>>) {
    let mut rest = std::mem::take(statements).into_iter().peekable();
    while let Some(mut statement) = rest.next() {
        match &mut statement {
            Stmt::Clear(array, len, at) => {
                let mut stores = zero(kernel, *array, len.clone(), *at);
                while let Some(Stmt::Clear(array, len, at)) =
                    rest.next_if(|it| matches!(it, Stmt::Clear(..)))
                {
                    stores.extend(zero(kernel, array, len, at));
                }
                if let Some(at_start) = at_start {
                    at_start.append(&mut stores);
                    continue;
                }
                // Some items may still be using the memory of the round before.
                let barrier = || vec![Stmt::Barrier(*at)];
                let present = kernel.new_var("present", ScalarType::Bool, false);
                statement =
                    Stmt::Together(Scope::Group, present, [barrier(), stores, barrier()].concat());
            }
            Stmt::If(_, then, otherwise) => {
                [then, otherwise].into_iter().for_each(|arm| list(kernel, arm, at_start));
            }
            Stmt::Block(_, body) => list(kernel, body, at_start),
            Stmt::Loop(.., body) => list(kernel, body, &mut None),
            _ => {}
        }
        statements.push(statement);
    }
}

/// An array of fewer bytes is zeroed a scalar at a time.
const MIN_WIDE_BYTES: u64 = 8 << 10;

/// Neighbouring items store to neighbouring scalars, or to neighbouring vectors and then to what those leave.
fn zero(kernel: &mut Kernel, array: ArrayId, len: Expr, at: Line) -> Vec<Stmt> {
    let ty = kernel.arrays[array.0].ty;
    let (zero, width) = (Expr::constant(ty, 0), WIDEST_ACCESS / ty.size());
    let scalar = |index: Expr| Stmt::Store(Cell { array, index, at }, zero.clone());
    let is_small = len.as_constant().is_some_and(|len| len < MIN_WIDE_BYTES / ty.size() as u64);
    if is_small || ty == ScalarType::Bool {
        return shared_out(kernel, Expr::index(0), len, scalar).into();
    }
    let vectors = len.clone().binary(Div, Expr::index(width));
    let vector = |index: Expr| {
        let cell = Cell { array, index: index.binary(Mul, Expr::index(width)), at };
        Stmt::StoreVector(cell, vec![zero.clone(); width], Alignment::Aligned)
    };
    let rest = vectors.clone().binary(Mul, Expr::index(width));
    [shared_out(kernel, Expr::index(0), vectors, vector), shared_out(kernel, rest, len, scalar)]
        .concat()
}

/// Has the items of a group take turns at the indices from `start` to `end`.
fn shared_out(
    kernel: &mut Kernel,
    start: Expr,
    end: Expr,
    store: impl Fn(Expr) -> Stmt,
) -> [Stmt; 2] {
    let (label, done) = (kernel.new_label(), kernel.new_var("zeroed", ScalarType::U64, true));
    let items = match kernel.group_size {
        Some(size) => Expr::index(size.iter().product::<u32>() as usize),
        None => Expr::geometry(Geometry::GroupItems),
    };
    let index = kernel.read(done).binary(Add, Expr::geometry(Geometry::Rank));
    let round = vec![
        Stmt::when(kernel.read(done).binary(Ge, end.clone()), Stmt::Break(label)),
        Stmt::when(index.clone().binary(Lt, end), store(index)),
        Stmt::Assign(done, kernel.read(done).binary(Add, items)),
    ];
    [Stmt::Assign(done, start), Stmt::Loop(label, Repetition::counted(Unroll::Freely), round)]
}
