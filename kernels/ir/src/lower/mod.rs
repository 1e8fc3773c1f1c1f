//! Lowers a syntax tree to the IR: inlines calls, resolves references and spells out checks.
//!
//! rustc has already checked the source, so types only flow upwards from the leaves.

mod branches;
mod calls;
mod captures;
mod closures;
mod control;
mod frame;
mod functions;
mod intrinsics;
mod layout;
mod lifetimes;
mod loops;
mod messages;
mod model;
mod operators;
mod packed;
mod params;
mod patterns;
mod places;
mod pointers;
mod slices;
mod storage;
mod tiles;
mod values;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use frame::{Frame, Instance};
use functions::Functions;
pub use model::LowerError;
use model::{Lowered, NodeId, Sequence, Stop, Value};
use storage::Storage;

use crate::expr::{Axis, Expr, ExprKind, Geometry, VarId};
use crate::fault::{FaultKind, FaultSite, Line, SiteId};
use crate::kernel::{Kernel, Param};
use crate::matrix::MatrixUnits;
use crate::ops::BinaryOp;
use crate::scalar::ScalarType;
use crate::stmt::{Fault, Stmt, Unroll};
use crate::syntax::{Body, Entry, Function, HostClosure, Specialisation};
use crate::tidy::{declare, tidy, unroll};
use crate::types::Type;

/// Lowers a kernel for a device whose subgroups have `subgroup_size` lanes, a power of two up to 64.
pub fn lower(
    entry: Entry,
    specialisation: &Specialisation,
    subgroup_size: usize,
    matrix_units: Option<MatrixUnits>,
) -> Result<Kernel, LowerError> {
    let matrix_units = matrix_units.filter(|units| units.lanes() == subgroup_size);
    let kernel = Kernel { name: entry.name, subgroup_size, matrix_units, ..Kernel::default() };
    let mut lowering = Lowering { kernel, ..Lowering::default() };
    if let Err(Stop::Invalid(error)) = lowering.entry(entry, specialisation) {
        return Err(error);
    }
    let functions = std::mem::take(&mut lowering.functions.defined);
    let mut kernel = lowering.into_kernel();
    tidy(&mut kernel);
    kernel.uses_f64 |= functions.iter().any(|function| function.uses_f64);
    Ok(Kernel { functions, ..kernel })
}

/// Lowers a closure that captures nothing, takes scalars and gives one. A backend calls that for an operation which its
/// device lacks.
pub fn lower_function(closure: HostClosure, params: &[ScalarType]) -> Option<Kernel> {
    let mut lowering = Lowering::default();
    let mut parameter = |ty: &ScalarType| {
        let var = lowering.kernel.new_var(UNNAMED, *ty, false);
        lowering.kernel.params.push(Param::Scalar(var));
        Value::Scalar(lowering.kernel.read(var))
    };
    let arguments = [Value::UNIT].into_iter().chain(params.iter().map(&mut parameter)).collect();
    let result =
        lowering.call(closure.callee, arguments).and_then(|value| lowering.operand(value)).ok()?;
    lowering.kernel.results = vec![lowering.define("result", result, true)];
    let mut function = lowering.into_kernel();
    unroll(&mut function);
    declare(&mut function);
    (!function.can_fault()).then_some(function)
}

fn fault_at(site: SiteId, values: Vec<Expr>) -> Stmt {
    let item = [Axis::X, Axis::Y, Axis::Z].map(|axis| Expr::geometry(Geometry::GlobalId(axis)));
    Stmt::Fault(Box::new(Fault { site, item, values }))
}

/// The name of a variable or array until a `let` gives it one.
const UNNAMED: &str = "t";

#[derive(Default)]
struct Lowering {
    kernel: Kernel,
    statements: Vec<Stmt>,
    /// The line that is being lowered.
    at: Line,

    /// The functions that are being inlined, outermost first.
    frames: Vec<Frame>,
    /// The frame of the code that is being lowered. In the body of a `for`, an iterator's frames follow it.
    current: usize,
    instances: HashMap<*const Function, Rc<Instance>>,

    /// The number of loops around the code, in all frames.
    loops: usize,
    /// The hint of the `for` whose iterator is about to start its loop.
    unroll: Unroll,

    storage: Vec<Storage>,
    /// The oldest storage whose shape has grown since the innermost loop began.
    oldest_widened: Option<NodeId>,
    /// The variables that may be read, to no effect, on a path that has not set them, such as a variant's fields.
    sometimes_set: HashSet<VarId>,
    /// The storage that each mark of [`Lowering::begin_life`] stands for.
    births: HashMap<VarId, NodeId>,
    tables: Vec<(Type, Vec<u64>, Sequence)>,
    scratch: Vec<(Type, Sequence)>,
    functions: Functions,
    console: Option<Sequence>,
}

impl Lowering {
    fn entry(&mut self, entry: Entry, specialisation: &Specialisation) -> Lowered<Value> {
        let arguments = self.parameters(&entry.signature, specialisation)?;
        match entry.body {
            Body::Rust(callee) => self.call(callee, arguments),
            Body::Native(native) => {
                // Its source has no check that would stop spare items.
                self.kernel.uses_groups = true;
                self.kernel.native = Some(native);
                Ok(Value::UNIT)
            }
        }
    }

    fn into_kernel(mut self) -> Kernel {
        self.expand_births();
        let mut kernel = Kernel { body: self.statements, ..self.kernel };
        kernel.uses_f64 |= kernel.vars.iter().any(|var| var.ty == ScalarType::F64)
            || kernel.arrays.iter().any(|array| array.ty == ScalarType::F64);
        kernel
    }

    fn on_line<T>(&mut self, line: u32, lower: impl FnOnce(&mut Self) -> Lowered<T>) -> Lowered<T> {
        let outer = self.at;
        if let Some(file) = self.frame().instance.function.code.file {
            self.at = Line { file, line };
        }
        let mut lowered = lower(self);
        if let Err(Stop::Invalid(LowerError::Unsupported { at, .. })) = &mut lowered {
            at.get_or_insert(self.at);
        }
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
        self.statements.push(Stmt::Assign(var, value));
        var
    }

    /// A fault at this line. It may tell an index and the length that it is out of.
    fn fault(&mut self, kind: FaultKind, bounds: Option<[Expr; 2]>, trusted: bool) -> Stmt {
        let values = bounds.map_or(Vec::new(), Vec::from);
        fault_at(self.site_id(FaultSite { trusted, ..self.site(kind, values.len()) }), values)
    }

    fn site(&self, kind: FaultKind, values: usize) -> FaultSite {
        FaultSite { kind, at: self.at, trusted: false, values, message: None }
    }

    fn site_id(&mut self, site: FaultSite) -> SiteId {
        let sites = &mut self.kernel.sites;
        let index = sites.iter().rposition(|known| *known == site).unwrap_or_else(|| {
            sites.push(site);
            sites.len() - 1
        });
        SiteId(index as u32 + 1)
    }

    fn fault_if(&mut self, condition: Expr, kind: FaultKind) {
        if condition.as_constant() != Some(0) {
            let fault = self.fault(kind, None, false);
            self.statements.push(Stmt::when(condition, fault));
        }
    }

    /// Faults if `index` compares with `len` as `outside` says.
    fn check_bound(&mut self, index: Expr, outside: BinaryOp, len: Expr, trusted: bool) {
        let condition = index.clone().binary(outside, len.clone());
        if condition.as_constant() != Some(0) {
            let fault = self.fault(FaultKind::OutOfBounds, Some([index, len]), trusted);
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
