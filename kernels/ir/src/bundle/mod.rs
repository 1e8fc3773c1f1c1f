//! Rewrites a short kernel so that each thread runs several neighbouring items, which `over` allows.
//!
//! A thread first makes sure that its bundle is whole, and passes the checks that it can pass in advance.
//! It then runs the items as straight code, whose loads a compiler can start together. Any other bundle
//! runs its items one by one, as they were written.

mod checks;
mod elementwise;

use elementwise::Elementwise;

use crate::census::Census;
use crate::expr::{Axis, Expr, ExprKind, Geometry, VarId};
use crate::kernel::{Bundle, Kernel, Param};
use crate::ops::BinaryOp::{Add, Ge, Gt, Min, Mul, Sub};
use crate::scalar::ScalarType;
use crate::stmt::{Repetition, Stmt, Unroll};
use crate::tidy::unroll;

/// The items in a bundle along y.
const ROWS: usize = 4;

/// The most statements in all the items of a bundle. A longer kernel is bound by its own work.
const MAX_STATEMENTS: usize = 512;

/// The kernel in bundles along `axis`, if it gains by that. Along x, each item must touch only its
/// own elements, and the launch must have one axis.
///
/// It has the same parameters, sites and sizes, and needs a thread for each bundle. A fault ends the
/// whole bundle.
pub fn bundle(original: &Kernel, axis: Axis) -> Option<Kernel> {
    let mut kernel = (!original.uses_groups).then(|| original.clone())?;
    // A loop over the axes of a view is none at run time.
    unroll(&mut kernel);
    let census = Census::of(&kernel);
    let statements = count_if_simple(&mut kernel, &census)?;
    let (buffers, items) = match axis {
        Axis::X => Elementwise::all(&mut kernel, &census)?,
        _ => (Vec::new(), ROWS),
    };
    (statements * items <= MAX_STATEMENTS).then_some(())?;
    let item = std::mem::take(&mut kernel.body);
    let (checks, mut unchecked) = checks::hoist(&kernel, &item);

    let [first, member] =
        ["first", "member"].map(|name| kernel.new_var(name, ScalarType::U64, true));
    let [done, whole, checked] = [(); 3].map(|()| kernel.new_label());
    let members = Members { axis, first: kernel.read(first), member };
    let (count, size) = (Expr::index(items), Expr::geometry(Geometry::GlobalSize(axis)));
    let end = members.first.clone().binary(Add, count.clone());
    let leave_beyond = |limit: Expr| Stmt::when(end.clone().binary(Gt, limit), Stmt::Break(whole));

    let mut if_whole = vec![leave_beyond(size.clone())];
    if_whole.extend(buffers.iter().map(|buffer| leave_beyond(kernel.read(buffer.len))));
    let mut fast = Vec::new();
    if let Some(mut checks) = checks {
        kernel.relabel(&mut checks);
        checks::jump_on_fault(&mut checks, checked);
        fast.extend(members.each(&mut kernel, count.clone(), Unroll::Fully, checks));
    }
    buffers.iter().for_each(|buffer| buffer.load(&mut kernel, &members.first, &mut fast));
    elementwise::redirect(&mut unchecked, &buffers, &kernel.read(member));
    kernel.relabel(&mut unchecked);
    fast.extend(members.each(&mut kernel, count.clone(), Unroll::Fully, unchecked));
    fast.extend(buffers.iter().filter_map(|buffer| buffer.store(&kernel, &members.first)));
    fast.push(Stmt::Break(done));
    if_whole.push(Stmt::Block(checked, fast));

    let there = size.clone().binary(Sub, members.first.clone()).binary(Min, count.clone());
    let mut either = vec![
        Stmt::when(members.first.clone().binary(Ge, size), Stmt::Break(done)),
        Stmt::Block(whole, if_whole),
    ];
    either.extend(members.each(&mut kernel, there, Unroll::By(1), item));
    let start = Expr::geometry(Geometry::GlobalId(axis)).binary(Mul, count);
    let body = vec![Stmt::Assign(first, start), Stmt::Block(done, either)];
    Some(Kernel { body, bundle: Some(Bundle { axis, items, checked }), ..kernel })
}

/// The number of its statements, unless it loops, changes a parameter, or could tell which thread runs it.
fn count_if_simple(kernel: &mut Kernel, census: &Census) -> Option<usize> {
    let is_changed = |param: &Param| match param {
        Param::Scalar(var) => census.vars[var.0].writes > 0,
        Param::Input(slice) | Param::Output(slice) => census.vars[slice.len.0].writes > 0,
        Param::Shared(_) => true,
    };
    let (mut is_simple, mut count) = (!kernel.params.iter().any(is_changed), 0);
    Stmt::retain_all(&mut kernel.body, &mut |statement| {
        count += 1;
        is_simple &= !matches!(statement, Stmt::Loop(..));
        statement.visit_exprs(&mut |expr| {
            if let ExprKind::Geometry(what) = expr.kind {
                is_simple &= matches!(what, Geometry::GlobalId(_) | Geometry::GlobalSize(_));
            }
        });
        true
    });
    is_simple.then_some(count)
}

/// The items of a bundle.
struct Members {
    axis: Axis,
    /// The id of the first.
    first: Expr,
    /// Which of them is running.
    member: VarId,
}

impl Members {
    /// Runs `item` for the first `count` of them.
    fn each(
        &self,
        kernel: &mut Kernel,
        count: Expr,
        unroll: Unroll,
        mut item: Vec<Stmt>,
    ) -> [Stmt; 2] {
        let (label, member) = (kernel.new_label(), kernel.read(self.member));
        Stmt::visit_all_exprs(&mut item, &mut |expr| {
            if expr.kind == ExprKind::Geometry(Geometry::GlobalId(self.axis)) {
                *expr = self.first.clone().binary(Add, member.clone());
            }
        });
        let round = vec![
            Stmt::when(member.clone().binary(Ge, count), Stmt::Break(label)),
            Stmt::Block(kernel.new_label(), item),
            Stmt::Assign(self.member, member.binary(Add, Expr::index(1))),
        ];
        [
            Stmt::Assign(self.member, Expr::index(0)),
            Stmt::Loop(label, Repetition::counted(unroll), round),
        ]
    }
}
