//! Prints expressions with Rust's meaning, through small helper functions where C's differs.

use std::collections::BTreeMap;

use super::Dialect;
use crate::kernel::{ArrayId, BinaryOp, Expr, ExprKind, Kernel, UnaryOp, VarId};
use crate::scalar::ScalarType;

/// A C identifier that recalls `name`. Lower case and a numeric suffix keep it from being a
/// keyword, a macro or one of the printer's own names.
pub(super) fn identifier(name: &str, suffix: impl std::fmt::Display) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let stem = words.collect::<Vec<_>>().join("_").to_ascii_lowercase();
    let lead = if stem.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "v" };
    format!("{lead}{stem}_{suffix}")
}

pub(super) struct Expressions<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) dialect: Dialect,
    /// The definitions of the helpers used so far, by name.
    pub(super) helpers: BTreeMap<String, String>,
}

impl Expressions<'_> {
    pub(super) fn var(&self, var: VarId) -> String {
        identifier(self.kernel.vars[var.0].name, self.kernel.arrays.len() + var.0)
    }

    pub(super) fn array(&self, array: ArrayId) -> String {
        identifier(self.kernel.arrays[array.0].name, array.0)
    }

    /// The expression, for a position that needs no parentheses.
    pub(super) fn bare(&mut self, expr: &Expr) -> String {
        match &expr.kind {
            ExprKind::Constant(bits) => self.constant(expr.ty, *bits),
            ExprKind::Var(var) => self.var(*var),
            ExprKind::Geometry(what, axis) => self.dialect.geometry(*what, *axis),
            ExprKind::Load(array, index) => format!("{}[{}]", self.array(*array), self.bare(index)),
            ExprKind::Unary(op, a) => self.unary(*op, a),
            ExprKind::Binary(op, operands) => self.binary(*op, operands),
            ExprKind::Cast(a) => self.cast(a, expr.ty),
            ExprKind::Select(operands) => {
                let [condition, a, b] = operands.each_ref().map(|operand| self.operand(operand));
                format!("{condition} ? {a} : {b}")
            }
            ExprKind::MulAdd(operands) => self.maths("fma", &**operands),
        }
    }

    fn operand(&mut self, expr: &Expr) -> String {
        let text = self.bare(expr);
        let mut depth = 0;
        let has_operator = text.starts_with('-')
            || text.chars().any(|c| {
                depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
                c == ' ' && depth == 0
            });
        if has_operator { format!("({text})") } else { text }
    }

    pub(super) fn constant(&self, ty: ScalarType, bits: u64) -> String {
        let words = self.dialect.words();
        let long = words.long_suffix;
        let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
        let signed = bits.cast_signed();
        match ty {
            ScalarType::Bool => (bits != 0).to_string(),
            ScalarType::F32 if single.is_finite() => format!("{single:?}f"),
            ScalarType::F32 => format!("{}({bits:#x}u)", words.f32_from_bits),
            ScalarType::F64 if double.is_finite() => format!("{double:?}"),
            ScalarType::F64 => format!("{}({bits:#x}u{long})", words.f64_from_bits),
            // C has no negative literals, and the least value's magnitude does not fit its type.
            ScalarType::I32 if signed == i32::MIN.into() => format!("{} - 1", signed + 1),
            ScalarType::I64 if signed == i64::MIN => format!("{}{long} - 1", signed + 1),
            ScalarType::I64 => format!("{signed}{long}"),
            ScalarType::U32 => format!("{bits}u"),
            ScalarType::U64 => format!("{bits}u{long}"),
            _ => signed.to_string(),
        }
    }

    fn unary(&mut self, op: UnaryOp, a: &Expr) -> String {
        let operands = std::slice::from_ref(a);
        match op {
            UnaryOp::Neg if a.ty.is_float() => format!("-{}", self.operand(a)),
            UnaryOp::Neg => {
                self.helper("neg", a.ty, operands, &format!("0 - ({})a", unsigned(a.ty)))
            }
            UnaryOp::Not if a.ty == ScalarType::Bool => format!("!{}", self.operand(a)),
            UnaryOp::Not => format!("({})~{}", a.ty.name(), self.operand(a)),
            UnaryOp::Abs => self.maths("fabs", operands),
            UnaryOp::Sqrt => self.maths("sqrt", operands),
            UnaryOp::Floor => self.maths("floor", operands),
            UnaryOp::Ceil => self.maths("ceil", operands),
        }
    }

    fn binary(&mut self, op: BinaryOp, operands: &[Expr; 2]) -> String {
        let ty = operands[0].ty;
        let wide = unsigned(ty);
        // C leaves signed overflow undefined, and promotes narrow types to `int`.
        let wraps = ty.is_float() || ty.name() == wide;
        let mut wrapping = |name: &str, symbol: &str| {
            self.helper(name, ty, operands, &format!("({wide})a {symbol} ({wide})b"))
        };
        let symbol = match op {
            BinaryOp::Add if !wraps => return wrapping("add", "+"),
            BinaryOp::Sub if !wraps => return wrapping("sub", "-"),
            BinaryOp::Mul if !wraps => return wrapping("mul", "*"),
            BinaryOp::Rem if ty.is_float() => return self.maths("fmod", operands),
            BinaryOp::Min if ty.is_float() => return self.maths("fmin", operands),
            BinaryOp::Max if ty.is_float() => return self.maths("fmax", operands),
            BinaryOp::Min => return self.helper("min", ty, operands, "a < b ? a : b"),
            BinaryOp::Max => return self.helper("max", ty, operands, "a > b ? a : b"),
            BinaryOp::Shl => return self.shift("shl", &format!("({wide})a <<"), operands),
            BinaryOp::Shr => return self.shift("shr", "a >>", operands),
            BinaryOp::BitAnd if ty == ScalarType::Bool => "&&",
            BinaryOp::BitOr if ty == ScalarType::Bool => "||",
            BinaryOp::Add => "+",
            BinaryOp::Sub => "-",
            BinaryOp::Mul => "*",
            BinaryOp::Div => "/",
            BinaryOp::Rem => "%",
            BinaryOp::BitAnd => "&",
            BinaryOp::BitOr => "|",
            BinaryOp::BitXor => "^",
            BinaryOp::Eq => "==",
            BinaryOp::Ne => "!=",
            BinaryOp::Lt => "<",
            BinaryOp::Le => "<=",
            BinaryOp::Gt => ">",
            BinaryOp::Ge => ">=",
        };
        format!("{} {symbol} {}", self.operand(&operands[0]), self.operand(&operands[1]))
    }

    fn shift(&mut self, name: &str, shifted: &str, [a, amount]: &[Expr; 2]) -> String {
        let operands = [a.clone(), amount.clone().cast(ScalarType::U32)];
        self.helper(name, a.ty, &operands, &format!("{shifted} (b & {})", a.ty.width() - 1))
    }

    fn cast(&mut self, a: &Expr, to: ScalarType) -> String {
        if !a.ty.is_float() || to.is_float() {
            return format!("({}){}", to.name(), self.operand(a));
        }
        // Both limits are zero or a power of two, so the float type holds them exactly.
        let (least, greatest) = to.bounds();
        let [low, high] = [least, greatest + 1].map(|limit| match a.ty {
            ScalarType::F32 => self.constant(a.ty, (limit as f32).to_bits().into()),
            _ => self.constant(a.ty, (limit as f64).to_bits()),
        });
        let [least, greatest] = [least, greatest].map(|limit| self.constant(to, limit as u64));
        let name = to.name();
        let body =
            format!("a != a ? 0 : a <= {low} ? {least} : a >= {high} ? {greatest} : ({name})a");
        self.helper(&format!("{}_to", a.ty.name()), to, std::slice::from_ref(a), &body)
    }

    fn maths(&mut self, name: &str, operands: &[Expr]) -> String {
        self.call(&self.dialect.maths(name, operands[0].ty), operands)
    }

    /// Calls a helper that returns `body`, in which the operands are `a` and `b`.
    fn helper(&mut self, verb: &str, result: ScalarType, operands: &[Expr], body: &str) -> String {
        let (prefix, ty) = (self.dialect.words().helper, result.name());
        let name = format!("{verb}_{ty}");
        self.helpers.entry(name.clone()).or_insert_with(|| {
            let params =
                operands.iter().zip(["a", "b"]).map(|(o, name)| format!("{} {name}", o.ty.name()));
            let params = params.collect::<Vec<_>>().join(", ");
            format!("{prefix} {ty} {name}({params}) {{ return ({ty})({body}); }}")
        });
        self.call(&name, operands)
    }

    fn call(&mut self, name: &str, operands: &[Expr]) -> String {
        let arguments: Vec<String> = operands.iter().map(|operand| self.bare(operand)).collect();
        format!("{name}({})", arguments.join(", "))
    }
}

/// The type in which C computes with `ty`'s bits and neither promotes nor overflows.
fn unsigned(ty: ScalarType) -> &'static str {
    if ty.size() == 8 { "u64" } else { "u32" }
}
