//! Prints statements.

use std::collections::HashSet;

use super::Dialect;
use super::expr::Expressions;
use crate::kernel::{ArrayId, Axis, Expr, Geometry, Label, SiteId, Space, Stmt, VarId};

pub(super) struct Statements<'a> {
    pub(super) exprs: Expressions<'a>,
    /// Whether the kernel has been through [`crate::converge`].
    converged: bool,
    pub(super) text: String,
    /// The variables that have been declared where they are first set.
    pub(super) declared: HashSet<VarId>,
    depth: usize,
    innermost_loop: Option<Label>,
    /// The C labels that a `goto` has named.
    wanted: HashSet<String>,
}

impl<'a> Statements<'a> {
    pub(super) fn new(exprs: Expressions<'a>, converged: bool) -> Self {
        let (text, declared, wanted) = Default::default();
        Self { exprs, converged, text, declared, depth: 1, innermost_loop: None, wanted }
    }

    fn line(&mut self, line: &str) {
        self.text.extend(["    ".repeat(self.depth).as_str(), line, "\n"]);
    }

    fn indented(&mut self, statements: &[Stmt]) {
        self.depth += 1;
        self.list(statements);
        self.depth -= 1;
    }

    pub(super) fn list(&mut self, statements: &[Stmt]) {
        for statement in statements {
            match statement {
                Stmt::If(condition, then, otherwise) => self.branch(condition, then, otherwise),
                Stmt::Loop(label, body) => self.repeat(*label, body, statement.is_collective()),
                Stmt::Block(label, body) => {
                    self.line("{");
                    self.indented(body);
                    self.line("}");
                    self.land("past", *label);
                }
                Stmt::Zero(array) => self.zero(*array),
                _ => {
                    let line = self.simple(statement).unwrap_or_default();
                    self.line(&line);
                }
            }
        }
    }

    /// The statement's text, if that is one line.
    fn simple(&mut self, statement: &Stmt) -> Option<String> {
        let exprs = &mut self.exprs;
        let words = exprs.dialect.words();
        Some(match statement {
            Stmt::Let(var, value) => {
                self.declared.insert(*var);
                format!("{} {} = {};", value.ty.name(), exprs.var(*var), exprs.bare(value))
            }
            Stmt::Assign(var, value) => format!("{} = {};", exprs.var(*var), exprs.bare(value)),
            Stmt::Store(array, index, value) => {
                format!("{}[{}] = {};", exprs.array(*array), exprs.bare(index), exprs.bare(value))
            }
            Stmt::FetchAdd(var, array, index, value) => {
                let element = format!("{}[{}]", exprs.array(*array), exprs.bare(index));
                format!(
                    "{} = {}(&{element}, {});",
                    exprs.var(*var),
                    words.fetch_add,
                    exprs.bare(value)
                )
            }
            Stmt::Break(label) => self.jump("break;", "past", *label),
            Stmt::Continue(label) => self.jump("continue;", "round", *label),
            Stmt::Fault(site) => self.fault(*site),
            Stmt::Barrier => format!("{};", words.barrier),
            Stmt::If(..) | Stmt::Loop(..) | Stmt::Block(..) | Stmt::Zero(_) => return None,
        })
    }

    fn fault(&self, id: SiteId) -> String {
        let report = format!("faults[slot] = {}u;", id.0);
        let report = if self.converged { report } else { format!("{{ {report} return; }}") };
        match self.exprs.kernel.site(id) {
            Some(site) => format!("{report} // line {}: {}", site.line, site.kind),
            None => report,
        }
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

    fn branch(&mut self, condition: &Expr, then: &[Stmt], otherwise: &[Stmt]) {
        let condition = self.exprs.bare(condition);
        if let ([only], []) = (then, otherwise)
            && !matches!(only, Stmt::Let(..))
            && let Some(only) = self.simple(only)
        {
            return self.line(&format!("if ({condition}) {only}"));
        }
        self.line(&format!("if ({condition}) {{"));
        self.indented(then);
        if !otherwise.is_empty() {
            self.line("} else {");
            self.indented(otherwise);
        }
        self.line("}");
    }

    fn repeat(&mut self, label: Label, body: &[Stmt], collective: bool) {
        let outer = self.innermost_loop.replace(label);
        self.line("for (;;) {");
        self.depth += 1;
        let body = match body {
            [Stmt::If(stays, ..), rest @ ..] if collective => {
                self.leave_unless_any(stays);
                rest
            }
            _ => body,
        };
        if continues_from_inner_loop(body, label, false) {
            self.line("{");
            self.indented(body);
            self.line("}");
            self.land("round", label);
        } else {
            self.list(body);
        }
        self.depth -= 1;
        self.line("}");
        self.innermost_loop = outer;
        self.land("past", label);
    }

    /// The whole group leaves the loop, unless `stays` holds for one of its items.
    fn leave_unless_any(&mut self, stays: &Expr) {
        let stays = self.exprs.bare(stays);
        let barrier = self.exprs.dialect.words().barrier;
        match self.exprs.dialect {
            Dialect::Cuda => self.line(&format!("if (!__syncthreads_or({stays})) break;")),
            Dialect::OpenCl => {
                self.line(&format!("{barrier};"));
                self.line(&format!("if (rank == 0) vote = 0; {barrier};"));
                self.line(&format!("if ({stays}) vote = 1; {barrier};"));
                self.line("if (!vote) break;");
            }
        }
    }

    fn zero(&mut self, array: ArrayId) {
        let Space::Shared(len) = self.exprs.kernel.arrays[array.0].space else { return };
        let (dialect, name) = (self.exprs.dialect, self.exprs.array(array));
        let items =
            [Axis::X, Axis::Y, Axis::Z].map(|axis| dialect.geometry(Geometry::GroupSize, axis));
        let barrier = format!("{};", dialect.words().barrier);
        self.line(&barrier);
        self.line(&format!(
            "for (u32 k = rank; k < {len}; k += {}) {name}[k] = 0;",
            items.join(" * ")
        ));
        self.line(&barrier);
    }
}

fn continues_from_inner_loop(statements: &[Stmt], label: Label, inner: bool) -> bool {
    statements.iter().any(|statement| match statement {
        Stmt::Continue(target) => inner && *target == label,
        Stmt::If(_, a, b) => [a, b].iter().any(|arm| continues_from_inner_loop(arm, label, inner)),
        Stmt::Block(_, body) => continues_from_inner_loop(body, label, inner),
        Stmt::Loop(_, body) => continues_from_inner_loop(body, label, true),
        _ => false,
    })
}
