//! Prints expressions with Rust's meaning, through small helper functions where C's differs.

use super::unit::Unit;
use crate::dialect::Dialect;
use crate::expr::{Cell, Expr, ExprKind};
use crate::ops::{BinaryOp, UnaryOp};
use crate::scalar::ScalarType;

/// NVIDIA's assembler does not wrap `neg.s16`, so `-i16::MIN` would stay positive. Many expressions
/// fold to that instruction, so its compiler is kept from seeing that any of them has 16 bits.
const OPAQUE: &str = r#"#if defined(__CUDA_ARCH__) || defined(__NV_CL_C_VERSION)
#define OPAQUE(a) asm("" : "+r"(a))
#else
#define OPAQUE(a)
#endif"#;

impl Unit<'_> {
    /// The expression, for a position that needs no parentheses.
    pub(super) fn bare(&mut self, expr: &Expr) -> String {
        match &expr.kind {
            ExprKind::Constant(bits) => self.dialect.constant(expr.ty, *bits),
            ExprKind::Var(var) => self.var(*var),
            ExprKind::Geometry(what) => self.dialect.geometry(*what),
            ExprKind::Load(cell) => self.cell(cell),
            ExprKind::Unary(op, a) => self.unary(*op, a),
            ExprKind::Binary(op, operands) => self.binary(*op, operands),
            ExprKind::Cast(a) => self.cast(a, expr.ty),
            ExprKind::Bitcast(a) => {
                let value = self.bare(a);
                self.dialect.bitcast(&value, a.ty, expr.ty)
            }
            ExprKind::Select(operands) => {
                let [condition, a, b] = operands.each_ref().map(|operand| self.operand(operand));
                format!("{condition} ? {a} : {b}")
            }
            ExprKind::MulAdd(operands) => self.maths("fma", &**operands),
            ExprKind::Ballot(holds) => self.ballot(holds),
            ExprKind::Shuffle(operands) => self.shuffle(operands),
        }
    }

    pub(super) fn cell(&mut self, cell: &Cell) -> String {
        let index =
            cell.index.as_constant().map_or_else(|| self.bare(&cell.index), |at| at.to_string());
        format!("{}[{index}]", self.array(cell.array))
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

    fn unary(&mut self, op: UnaryOp, a: &Expr) -> String {
        let (ty, operands) = (a.ty, std::slice::from_ref(a));
        let (wide, bits) = (computed(ty), format!("({})({})a", computed(ty), ty.unsigned().name()));
        let count = |cuda: &str, opencl: &str| match self.dialect {
            Dialect::OpenCl => format!("{opencl}({bits})"),
            _ => format!("{cuda}{}({bits})", if ty.size() == 8 { "ll" } else { "" }),
        };
        match op {
            UnaryOp::Neg if ty.is_float() => format!("-{}", self.operand(a)),
            UnaryOp::Neg => self.wrapping("neg", operands, &format!("0 - ({wide})a")),
            UnaryOp::Not if ty == ScalarType::Bool => format!("!{}", self.operand(a)),
            UnaryOp::Not => format!("({})~{}", ty.name(), self.operand(a)),
            UnaryOp::Abs if ty.is_float() => self.maths("fabs", operands),
            UnaryOp::Abs => {
                self.wrapping("abs", operands, &format!("a < 0 ? 0 - ({wide})a : ({wide})a"))
            }
            UnaryOp::CountOnes => self.helper("ones", ty, operands, &count("__popc", "popcount")),
            UnaryOp::LeadingZeros => {
                let spare = 32u32.saturating_sub(ty.width());
                let body = format!("{} - {spare}", count("__clz", "clz"));
                self.helper("leading_zeros", ty, operands, &body)
            }
            UnaryOp::Within(narrow) => self.within(narrow, a),
            UnaryOp::Rsqrt => self.maths("rsqrt", operands),
            UnaryOp::FastExp => self.fast("exp", operands),
            UnaryOp::FastLn => self.fast("log", operands),
            UnaryOp::Maths(function) => self.maths(function.name_in_c(), operands),
        }
    }

    fn binary(&mut self, op: BinaryOp, operands: &[Expr; 2]) -> String {
        let ty = operands[0].ty;
        let wide = computed(ty);
        // C leaves signed overflow undefined, and promotes narrow types to `int`.
        let wraps = ty.is_float() || ty.name() == wide;
        let mut wrapping = |name: &str, symbol: &str| {
            self.wrapping(name, operands, &format!("({wide})a {symbol} ({wide})b"))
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
            BinaryOp::MulHigh => {
                let body = match (self.dialect, ty) {
                    (Dialect::OpenCl, _) => "mul_hi(a, b)",
                    (_, ScalarType::U64) => "__umul64hi(a, b)",
                    (_, ScalarType::I64) => "__mul64hi(a, b)",
                    (_, ScalarType::U32) => "__umulhi(a, b)",
                    _ => "__mulhi(a, b)",
                };
                return self.helper("mul_high", ty, operands, body);
            }
            BinaryOp::Powf => return self.maths("pow", operands),
            BinaryOp::Atan2 => return self.maths("atan2", operands),
            BinaryOp::Hypot => return self.maths("hypot", operands),
            BinaryOp::Copysign => return self.maths("copysign", operands),
            BinaryOp::Shl => return self.shift("shl", &format!("({wide})a <<"), operands),
            BinaryOp::Shr => return self.shift("shr", "a >>", operands),
            // Both sides are pure, so it makes no difference that C may skip the right one.
            BinaryOp::BitAnd if ty == ScalarType::Bool => "&&",
            BinaryOp::BitOr if ty == ScalarType::Bool => "||",
            _ => symbol(op),
        };
        format!("{} {symbol} {}", self.operand(&operands[0]), self.operand(&operands[1]))
    }

    /// An operation in the type `narrow`. If that is signed, a compiler knows that the operation does not wrap.
    fn within(&mut self, narrow: ScalarType, operation: &Expr) -> String {
        let mut operand = |it: &Expr| self.operand(&it.clone().cast(narrow));
        let text = match (&operation.kind, operation.parts()) {
            (ExprKind::Binary(op, _), [a, b]) if !symbol(*op).is_empty() => {
                format!("{} {} {}", operand(a), symbol(*op), operand(b))
            }
            (ExprKind::Cast(_), [a]) => operand(a),
            _ => return self.bare(operation),
        };
        match [narrow, ScalarType::Bool].contains(&operation.ty) {
            true => text,
            false => format!("({})({text})", operation.ty.name()),
        }
    }

    fn shift(&mut self, name: &str, shifted: &str, [a, amount]: &[Expr; 2]) -> String {
        let operands = [a.clone(), amount.clone().cast(ScalarType::U32)];
        self.helper(name, a.ty, &operands, &format!("{shifted} (b & {})", a.ty.width() - 1))
    }

    fn cast(&mut self, a: &Expr, to: ScalarType) -> String {
        if a.ty.is_half() || to.is_half() {
            return self.convert_half(a, to);
        }
        if !a.ty.is_float() && a.ty.size() > to.size() {
            let value = self.operand(a);
            return format!("({}){}", to.name(), self.hide_width(to, value));
        }
        if !a.ty.is_float() || to.is_float() {
            return format!("({}){}", to.name(), self.operand(a));
        }
        // These saturate as Rust does, and give zero for NaN.
        let function = match (self.dialect, a.ty, to) {
            (Dialect::Cuda, ScalarType::F32, ScalarType::I32) => Some("__float2int_rz"),
            (Dialect::Cuda, ScalarType::F32, ScalarType::U32) => Some("__float2uint_rz"),
            (Dialect::OpenCl, ScalarType::F32, ScalarType::I32) => Some("convert_int_sat"),
            (Dialect::OpenCl, ScalarType::F32, ScalarType::U32) => Some("convert_uint_sat"),
            _ => None,
        };
        if let Some(function) = function {
            return self.call(function, std::slice::from_ref(a));
        }
        // Both limits are zero or a power of two, so the float type holds them exactly.
        let ((least, greatest), dialect) = (to.bounds(), self.dialect);
        let [low, high] = [least, greatest + 1].map(|limit| match a.ty {
            ScalarType::F32 => dialect.constant(a.ty, (limit as f32).to_bits().into()),
            _ => dialect.constant(a.ty, (limit as f64).to_bits()),
        });
        let [least, greatest] = [least, greatest].map(|limit| dialect.constant(to, limit as u64));
        let name = to.name();
        let body =
            format!("a != a ? 0 : a <= {low} ? {least} : a >= {high} ? {greatest} : ({name})a");
        self.helper(&format!("{}_to", a.ty.name()), to, std::slice::from_ref(a), &body)
    }

    /// To or from `f32`, rounding to nearest even. None of this needs hardware for 16-bit floats.
    fn convert_half(&mut self, a: &Expr, to: ScalarType) -> String {
        use ScalarType::{BF16, F16, F32, U32};
        let dialect = self.dialect;
        let lines = |lines: &[&str]| lines.iter().map(|line| (*line).to_owned()).collect();
        let body: Vec<String> = match (a.ty, to, dialect) {
            (BF16, ..) => vec![format!("return {};", dialect.bitcast("(u32)a << 16", U32, F32))],
            (_, BF16, _) => vec![
                format!("u32 bits = {};", dialect.bitcast("a", F32, U32)),
                "return a != a ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;"
                    .into(),
            ],
            (F16, _, Dialect::Cuda) => {
                lines(&["f32 b;", r#"asm("cvt.f32.f16 %0, %1;" : "=f"(b) : "h"(a));"#, "return b;"])
            }
            (.., Dialect::Cuda) => lines(&[
                "f16 b;",
                r#"asm("cvt.rn.f16.f32 %0, %1;" : "=h"(b) : "f"(a));"#,
                "return b;",
            ]),
            (F16, _, Dialect::Hip) => lines(&["return __builtin_bit_cast(_Float16, a);"]),
            (.., Dialect::Hip) => lines(&["return __builtin_bit_cast(f16, (_Float16)a);"]),
            (F16, ..) => lines(&["return vload_half(0, (const half *)&a);"]),
            _ => lines(&["f16 b;", "vstore_half_rte(a, 0, (half *)&b);", "return b;"]),
        };
        let (from, to) = (a.ty.name(), to.name());
        self.function(&format!("{to} {from}_to_{to}({from} a)"), &body);
        self.call(&format!("{from}_to_{to}"), std::slice::from_ref(a))
    }

    fn maths(&mut self, name: &str, operands: &[Expr]) -> String {
        self.call(&self.dialect.maths(name, operands[0].ty), operands)
    }

    /// The hardware's own form of a function of `f32`. OpenCL sets no limit to the error of that, and a CPU has none.
    fn fast(&mut self, name: &str, operands: &[Expr]) -> String {
        if self.dialect != Dialect::OpenCl {
            return self.call(&format!("__{name}f"), operands);
        }
        let fast = format!("FAST_{}", name.to_uppercase());
        self.define(&format!(
            "#ifdef __NV_CL_C_VERSION\n#define {fast} native_{name}\n#else\n#define {fast} {name}\n#endif"
        ));
        self.call(&fast, operands)
    }

    /// Like [`Unit::helper`], for a `body` that is wider than the operands and is cut to their size.
    fn wrapping(&mut self, verb: &str, operands: &[Expr], body: &str) -> String {
        let body = self.hide_width(operands[0].ty, body.to_owned());
        self.helper(verb, operands[0].ty, operands, &body)
    }

    /// An integer that is about to be cut to `ty`; see [`OPAQUE`].
    fn hide_width(&mut self, ty: ScalarType, value: String) -> String {
        if ty.size() != 2 {
            return value;
        }
        self.define(OPAQUE);
        self.function("u32 opaque(u32 a)", &["OPAQUE(a); return a;"]);
        format!("opaque({value})")
    }

    /// Calls a helper that returns `body`, in which the operands are `a` and `b`.
    pub(super) fn helper(
        &mut self,
        verb: &str,
        result: ScalarType,
        operands: &[Expr],
        body: &str,
    ) -> String {
        let (ty, params) = (result.name(), parameters(operands).join(", "));
        self.function(&format!("{ty} {verb}_{ty}({params})"), &[format!("return ({ty})({body});")]);
        self.call(&format!("{verb}_{ty}"), operands)
    }

    fn call(&mut self, name: &str, operands: &[Expr]) -> String {
        format!("{name}({})", self.arguments(operands).join(", "))
    }

    pub(super) fn arguments(&mut self, operands: &[Expr]) -> Vec<String> {
        operands.iter().map(|operand| self.bare(operand)).collect()
    }
}

/// C's operator, if it has one.
fn symbol(op: BinaryOp) -> &'static str {
    match op {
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
        _ => "",
    }
}

/// Declares `a` and `b`, for as many operands as there are.
pub(super) fn parameters(operands: &[Expr]) -> Vec<String> {
    operands.iter().zip(["a", "b"]).map(|(o, name)| format!("{} {name}", o.ty.name())).collect()
}

/// The type in which C computes with `ty`'s bits and neither promotes nor overflows.
fn computed(ty: ScalarType) -> &'static str {
    if ty.size() == 8 { "u64" } else { "u32" }
}
