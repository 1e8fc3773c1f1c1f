//! Prints statements.

use std::collections::HashSet;
use std::sync::Arc;

use super::fault::with_exit;
use super::matrix::await_copies;
use super::unit::Unit;
use crate::dialect::Dialect;
use crate::expr::{Expr, ExprKind, VarId};
use crate::kernel::Kernel;
use crate::stmt::{Alignment, Label, Repetition, Stmt, Unroll};

/// PoCL takes a branch that directly follows a barrier to be the same for the whole group, and
/// aborts if it is not. A volatile load keeps the two apart; PoCL 5 miscompiles a private one.
const OPENCL_BARRIER: &str = "\
#ifdef ON_CPU
#define BARRIER() { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); (void)spacer; }
#else
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#endif";

/// The body of the unit's kernel or function, indented once.
pub(super) fn body(unit: &mut Unit<'_>) -> String {
    let (text, wanted, kernel) = (String::new(), HashSet::new(), unit.kernel);
    let mut statements = Statements { unit, text, depth: 1, innermost_loop: None, wanted };
    statements.list(&kernel.body);
    let Statements { unit, text, .. } = statements;
    if unit.has_faults && !kernel.is_converged { with_exit(&text) } else { text }
}

struct Statements<'a, 'k> {
    unit: &'a mut Unit<'k>,
    text: String,
    depth: usize,
    innermost_loop: Option<Label>,
    /// The C labels that a `goto` has named.
    wanted: HashSet<String>,
}

impl Statements<'_, '_> {
    fn line(&mut self, line: &str) {
        self.text.extend(["    ".repeat(self.depth).as_str(), line, "\n"]);
    }

    fn indented(&mut self, statements: &[Stmt]) {
        self.depth += 1;
        self.list(statements);
        self.depth -= 1;
    }

    fn braced(&mut self, statements: &[Stmt]) {
        self.line("{");
        self.indented(statements);
        self.line("}");
    }

    fn list(&mut self, statements: &[Stmt]) {
        for statement in statements {
            match statement {
                Stmt::If(condition, then, otherwise) => self.branch(condition, then, otherwise),
                Stmt::Loop(label, repetition, body) => self.repeat(*label, *repetition, body),
                Stmt::Block(label, body) => {
                    self.braced(body);
                    self.land("past", *label);
                }
                Stmt::Vote(_, stays) => self.leave_unless_any(stays),
                Stmt::LoadTile(words, cell, is_transposed, Alignment::Unknown) => {
                    self.list(&self.unit.kernel.tile_by_shuffles(words, cell, *is_transposed))
                }
                _ => {
                    let line = self.simple(statement).unwrap_or_default();
                    self.line(&line);
                }
            }
        }
    }

    /// The statement's text, if that is one line.
    fn simple(&mut self, statement: &Stmt) -> Option<String> {
        let unit = &mut *self.unit;
        Some(match statement {
            Stmt::Let(var, value) => {
                format!("{} {} = {};", value.ty.name(), unit.var(*var), unit.bare(value))
            }
            Stmt::Assign(var, value) => format!("{} = {};", unit.var(*var), unit.bare(value)),
            Stmt::Store(cell, value) => format!("{} = {};", unit.cell(cell), unit.bare(value)),
            Stmt::LoadVector(vars, cell, alignment) => unit.load_vector(vars, cell, *alignment),
            Stmt::StoreVector(cell, values, alignment) => {
                unit.store_vector(cell, values, *alignment)
            }
            Stmt::CopyVector(vars, to, from, alignment) => {
                let ExprKind::Load(from) = &from.kind else { return None };
                // Only a kernel that has been converged waits for its copies before it ends.
                if *alignment == Alignment::Aligned && unit.kernel.is_converged {
                    return Some(unit.copy_async(to, from));
                }
                let values = Vec::from_iter(vars.iter().map(|var| unit.kernel.read(*var)));
                let load = unit.load_vector(vars, from, *alignment);
                format!("{{ {load} {} }}", unit.store_vector(to, &values, *alignment))
            }
            Stmt::AwaitCopies(sets) => await_copies(sets),
            Stmt::LoadTile(.., Alignment::Unknown) => return None,
            Stmt::LoadTile(words, cell, is_transposed, _) => {
                unit.load_tile(words, cell, *is_transposed)
            }
            Stmt::MultiplyTiles(sums, ty, operands) => unit.multiply_tiles(sums, *ty, operands),
            Stmt::Call(results, function, arguments) => self.call(results, function, arguments)?,
            Stmt::Atomic(var, op, cell, operands) => {
                format!("{} = {};", unit.var(*var), unit.atomic(*op, cell, operands))
            }
            Stmt::Fence => unit.fence().to_owned(),
            Stmt::Break(label) => self.jump("break;", "past", *label),
            Stmt::Continue(label) => self.jump("continue;", "round", *label),
            Stmt::Fault(fault) => unit.fault(fault),
            Stmt::SubgroupBarrier => unit.subgroup_barrier().to_owned(),
            Stmt::Barrier(_) => self.barrier(),
            Stmt::If(..) | Stmt::Loop(..) | Stmt::Block(..) | Stmt::Vote(..) => return None,
            // Earlier passes have removed these.
            Stmt::Clear(..) | Stmt::Together(..) => return None,
        })
    }

    fn barrier(&mut self) -> String {
        if self.unit.dialect == Dialect::OpenCl {
            self.unit.define(OPENCL_BARRIER);
        }
        format!("{};", self.unit.dialect.words().barrier)
    }

    fn call(
        &mut self,
        results: &[VarId],
        function: &Arc<Kernel>,
        arguments: &[Expr],
    ) -> Option<String> {
        let unit = &mut *self.unit;
        let name =
            unit.function_name(unit.functions.iter().position(|it| Arc::ptr_eq(it, function))?);
        let unpack = String::from_iter(
            results.iter().enumerate().map(|(i, var)| format!(" {} = v.r{i};", unit.var(*var))),
        );
        Some(format!(
            "{{ {name}_t v = {name}({});{unpack} }}",
            unit.arguments(arguments).join(", ")
        ))
    }

    fn jump(&mut self, keyword: &str, stem: &str, label: Label) -> String {
        if self.innermost_loop == Some(label) {
            return keyword.to_owned();
        }
        let name = format!("{stem}{}", label.0);
        let jump = format!("goto {name};");
        self.wanted.insert(name);
        jump
    }

    /// Prints a C label if something jumps to it. It follows a closing brace, so that in C++ the
    /// jump crosses no declaration.
    fn land(&mut self, stem: &str, label: Label) {
        if let Some(name) = self.wanted.take(&format!("{stem}{}", label.0)) {
            self.line(&format!("{name}:;"));
        }
    }

    fn branch(&mut self, condition: &Expr, then: &[Stmt], mut otherwise: &[Stmt]) {
        let condition = self.unit.bare(condition);
        if let ([only], []) = (then, otherwise)
            && !matches!(only, Stmt::Let(..))
            && let Some(only) = self.simple(only)
        {
            return self.line(&format!("if ({condition}) {only}"));
        }
        self.line(&format!("if ({condition}) {{"));
        if let ([Stmt::Block(label, body)], []) = (then, otherwise) {
            self.indented(body);
            self.line("}");
            return self.land("past", *label);
        }
        self.indented(then);
        while let [Stmt::If(condition, then, rest)] = otherwise {
            let condition = self.unit.bare(condition);
            self.line(&format!("}} else if ({condition}) {{"));
            self.indented(then);
            otherwise = rest;
        }
        if !otherwise.is_empty() {
            self.line("} else {");
            self.indented(otherwise);
        }
        self.line("}");
    }

    fn repeat(&mut self, label: Label, repetition: Repetition, mut body: &[Stmt]) {
        let outer = self.innermost_loop.replace(label);
        match repetition.unroll {
            Unroll::Freely => {}
            Unroll::Fully => self.line("#pragma unroll"),
            Unroll::By(times) => self.line(&format!("#pragma unroll {}", times.clamp(1, 1 << 16))),
        }
        // A compiler may assume that a loop ends if it has no effects and, in C, a condition. It could
        // then drop a bounds check that only an endless loop made needless.
        let is_c = self.unit.dialect == Dialect::OpenCl;
        let is_voted = matches!(body, [Stmt::Vote(..), ..]);
        if let [first, rest @ ..] = body
            && let Some(leaves) = first.as_exit(label)
            && (repetition.counted || !is_c)
        {
            let stays = self.unit.bare(&leaves.clone().not());
            self.line(&format!("while ({stays}) {{"));
            body = rest;
        } else {
            self.line("for (;;) {");
        }
        self.depth += 1;
        if !is_voted && !repetition.counted && !is_c {
            self.line(r#"asm volatile("");"#);
        }
        if body.iter().any(|statement| continues_from_inner_loop(statement, label, false)) {
            self.braced(body);
            self.land("round", label);
        } else {
            self.list(body);
        }
        // Both ways on from a vote pass a barrier before the next one. PoCL needs it at the very end of
        // the round: it lets one item decide for all which of several branches leads back.
        let barrier = (is_voted && self.unit.dialect.votes_by_flag()).then(|| self.barrier());
        barrier.iter().for_each(|barrier| self.line(barrier));
        self.depth -= 1;
        self.line("}");
        barrier.iter().for_each(|barrier| self.line(barrier));
        self.innermost_loop = outer;
        self.land("past", label);
    }

    /// The whole group leaves the loop, unless `stays` holds for one of its items.
    fn leave_unless_any(&mut self, stays: &Expr) {
        let stays = self.unit.bare(stays);
        if !self.unit.dialect.votes_by_flag() {
            return self.line(&format!("if (!__syncthreads_or({stays})) break;"));
        }
        let barrier = self.barrier();
        self.line(&format!("if (rank == 0) vote = 0; {barrier}"));
        self.line(&format!("if ({stays}) vote = 1; {barrier}"));
        self.line("if (!vote) break;");
    }
}

fn continues_from_inner_loop(statement: &Stmt, label: Label, inner: bool) -> bool {
    let inner = inner || matches!(statement, Stmt::Loop(..));
    matches!(statement, Stmt::Continue(target) if inner && *target == label)
        || statement.children().any(|child| continues_from_inner_loop(child, label, inner))
}
