//! Has a path that decides the next branch jump straight to its arm.
//!
//! An `Option` is a flag that one branch sets and the next tests. GPU compilers often keep both, and the flag's register.

use rustc_hash::FxHashMap;

use crate::expr::{Expr, VarId};
use crate::kernel::Kernel;
use crate::stmt::{Label, Stmt};

/// The most statements in what sets the flag. That bounds how deep blocks nest.
const MAX_SOURCE: usize = 96;

/// The most assignments between setting the flag and testing it, which are copied to each path.
const MAX_COPIED: usize = 16;

pub(super) fn thread_jumps(kernel: &mut Kernel) {
    let body = std::mem::take(&mut kernel.body);
    kernel.body = list(kernel, body, Vec::new());
}

/// Appends `statements` to `out`.
fn list(kernel: &mut Kernel, statements: Vec<Stmt>, mut out: Vec<Stmt>) -> Vec<Stmt> {
    for statement in statements {
        let statement = match statement {
            Stmt::If(condition, then, otherwise) => {
                let [then, otherwise] = [then, otherwise].map(|arm| list(kernel, arm, Vec::new()));
                branch(kernel, Stmt::If(condition, then, otherwise), &mut out)
            }
            // A `?` tests its flag at the start of a block.
            Stmt::Block(label, body) => {
                let is_wanted = matches!(body.first(), Some(test @ Stmt::If(condition, ..))
                    if test.scope().is_none() && source(&out).is_some_and(|at| Paths::count(&out[at..], condition) != [0; 2]));
                let before = source(&out).filter(|_| is_wanted).map(|at| out.split_off(at));
                Stmt::Block(label, list(kernel, body, before.unwrap_or_default()))
            }
            Stmt::Loop(label, repetition, round) => {
                Stmt::Loop(label, repetition, list(kernel, round, Vec::new()))
            }
            other => other,
        };
        out.push(statement);
    }
    out
}

/// Where the assignments at the end of a list start.
fn trailing_assignments(statements: &[Stmt]) -> usize {
    statements.len()
        - statements
            .iter()
            .rev()
            .take(MAX_COPIED)
            .take_while(|it| matches!(it, Stmt::Assign(..)))
            .count()
}

/// The position of the statement with several paths that only assignments follow.
fn source(statements: &[Stmt]) -> Option<usize> {
    let at = trailing_assignments(statements).checked_sub(1)?;
    let source = &statements[at];
    let has_paths = matches!(source, Stmt::If(..) | Stmt::Block(..) | Stmt::Loop(..))
        && source.scope().is_none();
    (has_paths && Stmt::count(&statements[at..]) <= MAX_SOURCE).then_some(at)
}

/// What takes the place of a branch, and of as much `before` it as that needs.
fn branch(kernel: &mut Kernel, test: Stmt, before: &mut Vec<Stmt>) -> Stmt {
    let Some(at) = source(before).filter(|_| test.scope().is_none()) else { return test };
    let Stmt::If(condition, then, otherwise) = test else { return test };
    let truth = match Paths::count(&before[at..], &condition) {
        [0, 0] => return Stmt::If(condition, then, otherwise),
        [failing, holding] => {
            failing == 0 || holding > 0 && Stmt::count(&then) < Stmt::count(&otherwise)
        }
    };
    let ([arm, done], mut first) = ([(); 2].map(|()| kernel.new_label()), before.split_off(at));
    let mut paths = Paths { condition: &condition, jump: Some((truth, arm)), decided: [0; 2] };
    paths.ending_at(first.len(), &mut first, &[]);
    let (taken, direct, other) =
        if truth { (condition, then, otherwise) } else { (condition.not(), otherwise, then) };
    first.push(Stmt::when(taken, Stmt::Break(arm)));
    first.extend(other);
    if direct.is_empty() {
        return Stmt::Block(arm, first);
    }
    first.push(Stmt::Break(done));
    Stmt::Block(done, [vec![Stmt::Block(arm, first)], direct].concat())
}

/// Goes through the paths that lead to a condition.
struct Paths<'a> {
    condition: &'a Expr,
    /// Those on which the condition has this value are made to leave this block.
    jump: Option<(bool, Label)>,
    /// On how many the condition is false, and on how many true.
    decided: [usize; 2],
}

impl Paths<'_> {
    fn count(statements: &[Stmt], condition: &Expr) -> [usize; 2] {
        let mut paths = Paths { condition, jump: None, decided: [0; 2] };
        paths.ending_at(statements.len(), &mut statements.to_vec(), &[]);
        paths.decided
    }

    /// Those that get to position `end` of a list, and from there to the condition by way of the assignments `after`.
    fn ending_at(&mut self, end: usize, statements: &mut Vec<Stmt>, after: &[Stmt]) {
        let start = trailing_assignments(&statements[..end]);
        let assignments = [&statements[start..end], after].concat();
        if let Some(truth) = self.decide(&assignments) {
            self.decided[usize::from(truth)] += 1;
            if let Some((_, label)) = self.jump.filter(|jump| jump.0 == truth) {
                statements.splice(end.., after.iter().cloned().chain([Stmt::Break(label)]));
            }
            return;
        }
        match start
            .checked_sub(1)
            .filter(|_| assignments.len() <= MAX_COPIED)
            .map(|at| &mut statements[at])
        {
            Some(Stmt::If(_, then, otherwise)) => {
                [then, otherwise]
                    .into_iter()
                    .for_each(|arm| self.ending_at(arm.len(), arm, &assignments));
            }
            Some(Stmt::Block(label, body)) => {
                self.leaving(*label, body, &assignments);
                self.ending_at(body.len(), body, &assignments);
            }
            Some(Stmt::Loop(label, _, round)) => self.leaving(*label, round, &assignments),
            _ => {}
        }
    }

    /// Those that jump out of `label`.
    fn leaving(&mut self, label: Label, statements: &mut Vec<Stmt>, after: &[Stmt]) {
        for statement in statements.iter_mut() {
            match statement {
                Stmt::If(_, then, otherwise) => {
                    [then, otherwise].into_iter().for_each(|arm| self.leaving(label, arm, after))
                }
                Stmt::Block(_, body) | Stmt::Loop(.., body) => self.leaving(label, body, after),
                _ => {}
            }
        }
        if matches!(statements.last(), Some(Stmt::Break(it)) if *it == label) {
            self.ending_at(statements.len() - 1, statements, after);
        }
    }

    /// The condition's value after some assignments, if those decide it.
    fn decide(&self, assignments: &[Stmt]) -> Option<bool> {
        let mut known = FxHashMap::<VarId, Expr>::default();
        let constant = |expr: &Expr, known: &FxHashMap<VarId, Expr>| {
            let mut expr = expr.clone();
            expr.visit(&mut |part| match part.as_var().and_then(|var| known.get(&var)) {
                Some(value) => *part = value.clone(),
                None => part.refold(),
            });
            expr.as_constant().map(|_| expr)
        };
        for statement in assignments {
            let Stmt::Assign(var, value) = statement else { return None };
            match constant(value, &known) {
                Some(value) => known.insert(*var, value),
                None => known.remove(var),
            };
        }
        constant(self.condition, &known)?.as_constant().map(|truth| truth != 0)
    }
}
