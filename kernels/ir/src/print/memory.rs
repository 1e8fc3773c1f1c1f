//! Prints atomics, fences and wide accesses.

use super::expr::parameters;
use super::unit::Unit;
use crate::dialect::Dialect;
use crate::expr::{Cell, Expr, VarId};
use crate::kernel::Space;
use crate::ops::{AtomicOp, BinaryOp};
use crate::scalar::ScalarType;
use crate::stmt::Alignment;

/// `mem_fence` orders accesses only within a group. NVIDIA's driver has no other fence in OpenCL C.
const OPENCL_FENCE: &str = r#"#ifdef __NV_CL_C_VERSION
#define FENCE() asm volatile("membar.gl;" ::: "memory")
#else
#define FENCE() atomic_work_item_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE, memory_order_seq_cst, memory_scope_device)
#endif"#;

impl Unit<'_> {
    pub(super) fn fence(&mut self) -> &'static str {
        if self.dialect != Dialect::OpenCl {
            return "__threadfence();";
        }
        self.define(OPENCL_FENCE);
        "FENCE();"
    }

    pub(super) fn atomic(&mut self, op: AtomicOp, cell: &Cell, operands: &[Expr]) -> String {
        let array = &self.kernel.arrays[cell.array.0];
        let (ty, (space, suffix)) = (array.ty, self.dialect.address_space(&array.space));
        let body = self.atomic_body(op, ty, space);
        let name = format!("atomic_{}_{}{suffix}", atomic_names(op).1, ty.name());
        let params = [vec![format!("{space}{} *p", ty.name())], parameters(operands)].concat();
        self.function(&format!("{} {name}({})", ty.name(), params.join(", ")), &body);
        let arguments = [vec![format!("&{}", self.cell(cell))], self.arguments(operands)].concat();
        format!("{name}({})", arguments.join(", "))
    }

    fn atomic_body(&self, op: AtomicOp, ty: ScalarType, space: &str) -> Vec<String> {
        let (dialect, word) = (self.dialect, ty.unsigned());
        let native = |op: AtomicOp, on: ScalarType, operands: &str| {
            let (cuda, opencl) = atomic_names(op);
            let function = match dialect {
                Dialect::OpenCl if ty.size() == 8 => format!("atom_{opencl}"),
                Dialect::OpenCl => format!("atomic_{opencl}"),
                _ => format!("atomic{cuda}"),
            };
            format!("{function}(({space}{} *)p, {operands})", on.name())
        };
        let bits = |value: &str| dialect.bitcast(value, ty, word);
        let value = |bits: &str| dialect.bitcast(bits, word, ty);
        let result = match op {
            // OpenCL 1.2 has no atomic load, and takes a volatile one for a race.
            AtomicOp::Load if dialect == Dialect::OpenCl => {
                value(&native(AtomicOp::Update(BinaryOp::Add), word, "0"))
            }
            AtomicOp::Load => format!("*(volatile {} *)p", ty.name()),
            AtomicOp::CompareExchange => {
                value(&native(op, word, &[bits("a"), bits("b")].join(", ")))
            }
            AtomicOp::Update(BinaryOp::Add) if ty.is_float() && dialect != Dialect::OpenCl => {
                native(op, ty, "a")
            }
            AtomicOp::Update(update) if ty.is_float() => {
                let new = match update {
                    BinaryOp::Min => format!("{}({}, a)", dialect.maths("fmin", ty), value("old")),
                    BinaryOp::Max => format!("{}({}, a)", dialect.maths("fmax", ty), value("old")),
                    _ => format!("{} + a", value("old")),
                };
                let exchange =
                    native(AtomicOp::CompareExchange, word, &format!("old, {}", bits(&new)));
                return vec![
                    format!("{} old, seen = 0;", word.name()),
                    format!("do {{ old = seen; seen = {exchange}; }} while (seen != old);"),
                    format!("return {};", value("old")),
                ];
            }
            AtomicOp::Update(BinaryOp::Min | BinaryOp::Max) => native(op, ty, "a"),
            AtomicOp::Swap | AtomicOp::Update(_) => value(&native(op, word, &bits("a"))),
        };
        vec![format!("return {result};")]
    }

    pub(super) fn load_vector(
        &mut self,
        vars: &[VarId],
        cell: &Cell,
        alignment: Alignment,
    ) -> String {
        let Vector { ty, pointee, space, name, aligned } = self.vector(cell, vars.len());
        let unpack = each(0..vars.len(), |i| format!("{} = v.s{i:x};", self.var(vars[i])));
        if alignment == Alignment::Aligned {
            return format!("{{ {ty} v = *(const {space}{ty} *)&{}; {unpack} }}", self.cell(cell));
        }
        self.function(
            &format!("{ty} load_{name}(const {pointee} *p)"),
            &[
                format!("if ({aligned}) return *(const {space}{ty} *)p;"),
                format!("{ty} v;"),
                each(0..vars.len(), |i| format!("v.s{i:x} = p[{i}];")),
                "return v;".to_owned(),
            ],
        );
        format!("{{ {ty} v = load_{name}(&{}); {unpack} }}", self.cell(cell))
    }

    pub(super) fn store_vector(
        &mut self,
        cell: &Cell,
        values: &[Expr],
        alignment: Alignment,
    ) -> String {
        let array = &self.kernel.arrays[cell.array.0];
        if (self.dialect, alignment, &array.space)
            == (Dialect::Cuda, Alignment::Aligned, &Space::Output)
            && self.kernel.bundle.is_none()
            && array.ty.size() * values.len() >= 8
        {
            return self.store_words(cell, values);
        }
        let Vector { ty, pointee, space, name, aligned } = self.vector(cell, values.len());
        let pack = each(0..values.len(), |i| format!("v.s{i:x} = {};", self.bare(&values[i])));
        if alignment == Alignment::Aligned {
            return format!("{{ {ty} v; {pack} *({space}{ty} *)&{} = v; }}", self.cell(cell));
        }
        // Without this, NVRTC merges the ends of the two branches, and so splits the wide store.
        let apart = if self.dialect == Dialect::OpenCl { "" } else { r#" asm volatile("");"# };
        self.function(
            &format!("void store_{name}({pointee} *p, {ty} v)"),
            &[
                format!("if ({aligned}) *({space}{ty} *)p = v;"),
                format!(
                    "else {{ {}{apart} }}",
                    each(0..values.len(), |i| format!("p[{i}] = v.s{i:x};"))
                ),
            ],
        );
        format!("{{ {ty} v; {pack} store_{name}(&{}, v); }}", self.cell(cell))
    }

    /// Stores two or four words with one instruction. NVRTC may split a struct into a store for each scalar.
    fn store_words(&mut self, cell: &Cell, values: &[Expr]) -> String {
        let ty = values[0].ty;
        let (word, register) = if ty.size() == 8 { ("u64", 'l') } else { ("u32", 'r') };
        let mut operand = |parts: &[Expr]| {
            let shifted = parts.iter().zip(0..).map(|(part, i)| {
                let part = self.bare(part);
                let bits = self.dialect.bitcast(&part, ty, ty.unsigned());
                format!("({word}){bits} << {}", i * ty.width())
            });
            format!("\"{register}\"({})", Vec::from_iter(shifted).join(" | "))
        };
        let words = Vec::from_iter(values.chunks(4usize.div_ceil(ty.size())).map(&mut operand));
        format!(
            "asm volatile(\"st.global.v{}.{word} [%0], {{{}}};\" :: \"l\"(&{}), {} : \"memory\");",
            words.len(),
            Vec::from_iter((1..=words.len()).map(|i| format!("%{i}"))).join(", "),
            self.cell(cell),
            words.join(", "),
        )
    }

    /// Defines the type of `len` of the scalars at `cell`.
    fn vector(&mut self, cell: &Cell, len: usize) -> Vector {
        let array = &self.kernel.arrays[cell.array.0];
        let (scalar, size) = (array.ty.name(), len * array.ty.size());
        let ty = format!("{scalar}x{len}");
        self.define(&if self.dialect == Dialect::OpenCl {
            format!("typedef {}{len} {ty};", opencl_name(array.ty))
        } else {
            let fields = each(0..len, |i| format!("{scalar} s{i:x};"));
            format!("struct __align__({size}) {ty} {{ {fields} }};")
        });
        let (space, suffix) = self.dialect.address_space(&array.space);
        Vector {
            pointee: format!("{space}{scalar}"),
            space,
            name: format!("{ty}{suffix}"),
            aligned: format!("(u64)p % {size} == 0"),
            ty,
        }
    }
}

/// The words with which a wide access is printed.
struct Vector {
    ty: String,
    /// What a pointer to its first scalar points to.
    pointee: String,
    space: &'static str,
    /// What the names of its helpers end in.
    name: String,
    /// The condition under which `p` may be taken to point to a whole vector.
    aligned: String,
}

fn each(lanes: std::ops::Range<usize>, text: impl FnMut(usize) -> String) -> String {
    lanes.map(text).collect::<Vec<_>>().join(" ")
}

/// The end of the operation's name in CUDA and in OpenCL.
fn atomic_names(op: AtomicOp) -> (&'static str, &'static str) {
    match op {
        AtomicOp::Load => ("Load", "load"),
        AtomicOp::Swap => ("Exch", "xchg"),
        AtomicOp::CompareExchange => ("CAS", "cmpxchg"),
        AtomicOp::Update(BinaryOp::Min) => ("Min", "min"),
        AtomicOp::Update(BinaryOp::Max) => ("Max", "max"),
        AtomicOp::Update(BinaryOp::BitAnd) => ("And", "and"),
        AtomicOp::Update(BinaryOp::BitOr) => ("Or", "or"),
        AtomicOp::Update(BinaryOp::BitXor) => ("Xor", "xor"),
        AtomicOp::Update(_) => ("Add", "add"),
    }
}

fn opencl_name(ty: ScalarType) -> String {
    let integer = ["char", "short", "int", "long"][ty.size().ilog2() as usize];
    match ty {
        ScalarType::F32 => "float".to_owned(),
        ScalarType::F64 => "double".to_owned(),
        _ if ty.is_signed() => integer.to_owned(),
        _ => format!("u{integer}"),
    }
}
