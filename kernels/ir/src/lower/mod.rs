//! Lowers a syntax tree to the IR: inlines calls, resolves references and spells out checks.
//!
//! rustc has already checked the source, so types only flow upwards from the leaves.

mod calls;
mod control;
mod layout;
mod loops;
mod model;
mod patterns;
mod places;
mod tidy;
mod values;

use std::collections::HashMap;

pub use model::LowerError;
use model::{Lowered, Place, Sequence, Stop, Value};

use crate::expr::{Expr, ExprKind, VarId};
use crate::fault::{FaultKind, FaultSite, Line, SiteId};
use crate::kernel::Kernel;
use crate::scalar::ScalarType;
use crate::stmt::{Label, Stmt};
use crate::syntax::{Body, Entry, Target};

/// Lowers a kernel for a device whose subgroups have `subgroup_size` lanes: 1, 32 or 64.
pub fn lower(entry: Entry, subgroup_size: usize) -> Result<Kernel, LowerError> {
    let kernel = Kernel { name: entry.name, subgroup_size, ..Kernel::default() };
    let mut lowering = Lowering { kernel, ..Lowering::default() };
    if let Err(Stop::Invalid(error)) = lowering.entry(entry) {
        return Err(error);
    }
    let Lowering { mut kernel, statements, .. } = lowering;
    kernel.body = statements;
    tidy::tidy(&mut kernel);
    kernel.uses_f64 |= kernel.vars.iter().any(|var| var.ty == ScalarType::F64)
        || kernel.arrays.iter().any(|array| array.ty == ScalarType::F64);
    Ok(kernel)
}

/// The name of a variable or array until a `let` gives it one.
const UNNAMED: &str = "t";

enum Binding {
    /// Declared by a `let` without a value, and not yet assigned.
    Pending(&'static str),
    Bound(Place),
}

/// Where the ways out of a construct meet.
#[derive(Default)]
struct Join {
    /// Holds the construct's value, once a way out has been found.
    result: Option<Place>,
}

/// A function that is being inlined.
#[derive(Default)]
struct Frame {
    /// Its file, unless its faults are its caller's.
    file: Option<&'static str>,
    locals: HashMap<usize, Binding>,
    /// The enclosing loops and blocks. The function's own body has no target.
    exits: Vec<(Option<Target>, Label, Join)>,
}

#[derive(Default)]
struct Lowering {
    kernel: Kernel,
    statements: Vec<Stmt>,
    frame: Frame,
    /// The line that is being lowered.
    at: Line,
    /// The number of loops around it, in all frames.
    loops: usize,
    scratch: HashMap<ScalarType, Sequence>,
}

impl Lowering {
    fn entry(&mut self, Entry { signature, body, .. }: Entry) -> Lowered<Value> {
        let arguments = signature.iter().map(|(name, ty)| self.parameter(name, ty));
        let arguments = arguments.collect::<Lowered<_>>()?;
        match body {
            Body::Rust(function) => self.inline(&function, arguments),
            Body::Native(native) => {
                // Its source has no check that would stop spare items.
                self.kernel.uses_groups = true;
                self.kernel.native = Some(native);
                Ok(Value::UNIT)
            }
        }
    }

    fn on_line<T>(&mut self, line: u32, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.at;
        if let Some(file) = self.frame.file {
            self.at = Line { file, line };
        }
        let lowered = lower(self);
        self.at = outer;
        lowered
    }

    /// An expression that is cheap to repeat, and keeps the value that `scalar` has now.
    fn fixed(&mut self, scalar: Expr) -> Expr {
        match scalar.kind {
            ExprKind::Constant(_) | ExprKind::Geometry(_) => scalar,
            ExprKind::Var(var) if !self.kernel.vars[var.0].mutable => scalar,
            _ => {
                let var = self.define(UNNAMED, scalar, false);
                self.kernel.read(var)
            }
        }
    }

    fn define(&mut self, name: &str, value: Expr, mutable: bool) -> VarId {
        let var = self.kernel.new_var(name, value.ty, mutable);
        self.statements.push(Stmt::Let(var, value));
        var
    }

    fn fault(&mut self, kind: FaultKind, trusted: bool) -> Stmt {
        let (site, sites) = (FaultSite { kind, at: self.at, trusted }, &mut self.kernel.sites);
        let index = sites.iter().position(|known| *known == site).unwrap_or_else(|| {
            sites.push(site);
            sites.len() - 1
        });
        Stmt::Fault(SiteId(index as u32 + 1))
    }

    fn fault_if(&mut self, condition: Expr, kind: FaultKind) {
        if condition.as_constant() != Some(0) {
            let fault = self.fault(kind, false);
            self.statements.push(Stmt::when(condition, fault));
        }
    }

    /// Lowers into a list of its own. The result is `None` if control does not reach its end.
    fn nested<T>(
        &mut self,
        lower: impl FnOnce(&mut Self) -> Lowered<T>,
    ) -> Lowered<(Vec<Stmt>, Option<T>)> {
        let outer = std::mem::take(&mut self.statements);
        let result = lower(self);
        let inner = std::mem::replace(&mut self.statements, outer);
        match result {
            Ok(value) => Ok((inner, Some(value))),
            Err(Stop::Diverged) => Ok((inner, None)),
            Err(invalid) => Err(invalid),
        }
    }
}
