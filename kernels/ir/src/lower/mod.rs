//! Lowers a syntax tree to the IR: inlines calls, resolves references and spells out checks.
//!
//! rustc has already checked the source, so types only flow upwards from the leaves. References
//! exist only while lowering: each stands for a variable or for a part of one known array.

mod control;
mod operators;
mod places;

use std::collections::HashMap;

use crate::kernel::{
    ArrayId, Expr, ExprKind, FaultKind, FaultSite, Kernel, Label, Param, SiteId, Space, Stmt, VarId,
};
use crate::scalar::ScalarType;
use crate::syntax::{self, Entry, ParamType, Target, Type};

/// Why a syntax tree has no IR.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LowerError {
    /// A function calls itself, directly or not.
    #[error("`{0}` calls itself, and devices have no call stack; write it as a loop")]
    Recursion(&'static str),
    /// The tree uses something in a way that kernels cannot.
    #[error("kernels do not support {0}")]
    Unsupported(&'static str),
}

/// Lowers a kernel.
pub fn lower(entry: &Entry) -> Result<Kernel, LowerError> {
    let mut lowering = Lowering::default();
    lowering.kernel.name = entry.function.name;
    let params = entry.function.params.iter().zip(&entry.signature);
    let arguments = params.map(|(local, ty)| lowering.parameter(local.name, ty)).collect();
    if let Err(Stop::Invalid(error)) = lowering.inline(&entry.function, arguments) {
        return Err(error);
    }
    let Lowering { mut kernel, statements, .. } = lowering;
    kernel.body = statements;
    kernel.uses_f64 |= kernel.vars.iter().any(|var| var.ty == ScalarType::F64)
        || kernel.arrays.iter().any(|array| array.ty == ScalarType::F64);
    Ok(kernel)
}

/// Why an expression has no value.
enum Stop {
    /// Control has left it, so what follows in the same list is unreachable.
    Diverged,
    Invalid(LowerError),
}

type Lowered<T> = Result<T, Stop>;

fn unsupported<T>(what: &'static str) -> Lowered<T> {
    Err(Stop::Invalid(LowerError::Unsupported(what)))
}

#[derive(Clone)]
enum Value {
    Unit,
    Scalar(Expr),
    /// An array that nothing else can change: a fresh copy, or a constant.
    Array(Sequence),
    Ref(Place),
}

/// Something that can be read, written or borrowed. Its expressions never change their value.
#[derive(Clone)]
enum Place {
    Var(VarId),
    Element(ArrayId, Expr),
    Sequence(Sequence),
}

/// An array or slice: `len` elements that start `offset` scalars into `array`.
#[derive(Clone)]
struct Sequence {
    array: ArrayId,
    offset: Expr,
    len: Expr,
    element: Type,
}

enum Binding {
    /// Declared by a `let` without a value, and not yet assigned.
    Pending(&'static str),
    Unit,
    Owned(Place),
    Ref(Place),
}

/// Where the ways out of a construct meet.
#[derive(Default)]
struct Join {
    reached: bool,
    /// Holds the construct's value, if it has one.
    result: Option<Place>,
}

/// A function that is being inlined.
#[derive(Default)]
struct Frame {
    name: &'static str,
    file: &'static str,
    locals: HashMap<usize, Binding>,
    /// The enclosing loops and blocks. The function's own body has no target.
    exits: Vec<(Option<Target>, Label, Join)>,
}

#[derive(Default)]
struct Lowering {
    kernel: Kernel,
    statements: Vec<Stmt>,
    frame: Frame,
    depth: usize,
}

impl Lowering {
    fn parameter(&mut self, name: &'static str, ty: &ParamType) -> Value {
        let (element, space) = match ty {
            ParamType::Scalar(ty) => {
                let var = self.kernel.new_var(name, *ty, false);
                self.kernel.params.push(Param::Scalar(var));
                return Value::Scalar(self.kernel.read(var));
            }
            ParamType::Input(element) => (element.clone(), Space::Input),
            ParamType::Output(element) => (element.clone(), Space::Output),
        };
        let array = self.kernel.new_array(name, element.scalar(), space);
        let len = self.kernel.new_var("len", ScalarType::U64, false);
        let element_size = element.scalars().saturating_mul(element.scalar().size());
        self.kernel.params.push(Param::Buffer { array, len, element_size });
        let len = self.kernel.read(len);
        Value::Ref(Place::Sequence(Sequence { array, offset: Expr::index(0), len, element }))
    }

    fn value(&mut self, expr: &syntax::Expr) -> Lowered<Value> {
        use syntax::Expr as E;
        let scalar = match expr {
            E::Constant(Type::Scalar(ty), bits) => {
                Expr::constant(*ty, bits.first().copied().unwrap_or_default())
            }
            E::Constant(Type::Array(element, len), bits) => {
                return Ok(Value::Array(self.table(element, *len, bits)));
            }
            E::Unary(op, operand) => self.scalar(operand)?.unary(*op),
            E::Binary(op, operands, line) => {
                let [left, right] = self.scalars(&**operands)?;
                self.binary(*op, left, right, *line)
            }
            E::And(operands) => self.short_circuit(operands, true)?,
            E::Or(operands) => self.short_circuit(operands, false)?,
            E::Cast(operand, ty) => self.scalar(operand)?.cast(*ty),
            E::Method(method, operands, line) => self.method(*method, operands, *line)?,
            E::Local(id) => return self.local(*id),
            E::Index(..) | E::Deref(_) => return self.place(expr).and_then(|at| self.read(at)),
            E::Borrow(operand) => return self.place(operand).map(Value::Ref),
            E::Array(elements) => return self.array(elements),
            E::Repeat(element, len) => return self.repeat(element, *len),
            E::Call(callee, arguments) => return self.call(callee, arguments),
            E::Let(local, value) => return self.declare(*local, value.as_deref()),
            E::Assign(op, operands, line) => return self.assign(*op, operands, *line),
            E::Assert(condition, line) => return self.assert(condition, *line),
            E::Block(statements, value) => return self.block(statements, value.as_deref()),
            E::Labelled(target, body) => return self.labelled(Some(*target), body),
            E::If(parts) => return self.branch(parts),
            E::Loop(target, body) => return self.repeat_until_left(*target, |l, _| l.value(body)),
            E::For { target, local, inclusive, parts } => {
                return self.count(*target, *local, *inclusive, parts);
            }
            E::Break(target, value) => return self.leave(Some(*target), value),
            E::Return(value) => return self.leave(None, value),
            E::Continue(target) => return self.next_round(*target),
        };
        self.kernel.uses_f64 |= scalar.ty == ScalarType::F64;
        Ok(Value::Scalar(scalar))
    }

    /// Lowers an operand, looking through a reference as Rust's operators do.
    fn scalar(&mut self, expr: &syntax::Expr) -> Lowered<Expr> {
        let value = match self.value(expr)? {
            Value::Ref(place) => self.read(place)?,
            value => value,
        };
        match value {
            Value::Scalar(scalar) => Ok(scalar),
            _ => unsupported("arithmetic on anything but scalars"),
        }
    }

    /// Lowers exactly `N` operands, from left to right.
    fn scalars<const N: usize>(&mut self, exprs: &[syntax::Expr]) -> Lowered<[Expr; N]> {
        let mut scalars = Vec::new();
        for (i, expr) in exprs.iter().enumerate() {
            let scalar = self.scalar(expr)?;
            scalars.push(self.before(scalar, &exprs[i + 1..]));
        }
        scalars.try_into().or_else(|_| unsupported("this number of arguments"))
    }

    /// Lowers arguments or elements, from left to right.
    fn values(&mut self, exprs: &[syntax::Expr]) -> Lowered<Vec<Value>> {
        let lower = |(i, expr): (usize, &syntax::Expr)| match self.value(expr)? {
            Value::Scalar(scalar) => Ok(Value::Scalar(self.before(scalar, &exprs[i + 1..]))),
            value => Ok(value),
        };
        exprs.iter().enumerate().map(lower).collect()
    }

    /// Keeps `scalar` from seeing what the `later` expressions change.
    fn before(&mut self, scalar: Expr, later: &[syntax::Expr]) -> Expr {
        if later.iter().any(syntax::Expr::may_write) { self.fixed(scalar) } else { scalar }
    }

    /// An expression that is cheap to repeat, and keeps the value that `scalar` has now.
    fn fixed(&mut self, scalar: Expr) -> Expr {
        match scalar.kind {
            ExprKind::Constant(_) | ExprKind::Geometry(..) => scalar,
            ExprKind::Var(var) if !self.kernel.vars[var.0].mutable => scalar,
            _ => {
                let var = self.define("t", scalar, false);
                self.kernel.read(var)
            }
        }
    }

    fn define(&mut self, name: &'static str, value: Expr, mutable: bool) -> VarId {
        let var = self.kernel.new_var(name, value.ty, mutable);
        self.statements.push(Stmt::Let(var, value));
        var
    }

    fn fault_if(&mut self, condition: Expr, kind: FaultKind, line: u32) {
        let site = FaultSite { kind, file: self.frame.file, line };
        let sites = &mut self.kernel.sites;
        let index = sites.iter().position(|known| *known == site).unwrap_or_else(|| {
            sites.push(site);
            sites.len() - 1
        });
        self.statements.push(Stmt::when(condition, Stmt::Fault(SiteId(index as u32 + 1))));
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
