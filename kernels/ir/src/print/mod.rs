//! Prints a kernel as a translation unit of C.

mod dialect;
mod expr;
mod stmt;

use std::collections::HashSet;

pub use dialect::Dialect;
use expr::{Expressions, identifier};
use stmt::Statements;

use crate::converge::converge;
use crate::kernel::{ArrayId, Axis, Geometry, Kernel, Param, Space, VarId};
use crate::scalar::ScalarType;

/// PoCL takes a branch that directly follows a barrier to be the same for the whole group, and
/// aborts if it is not. A volatile load keeps the two apart; PoCL 5 miscompiles a private one.
const OPENCL_BARRIER: &str = "\
#ifdef ON_CPU
#define BARRIER() { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); (void)spacer; }
#else
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#endif";

/// A kernel as C.
///
/// Its entry point takes each scalar by value, a `bool` as one byte. It takes each buffer as a
/// pointer and a `u64` length; in OpenCL, which cannot point into a buffer, a `u64` offset in bytes
/// stands between them. Then come the number of items along x, y and z as three `u64`, the `u32`
/// index of this launch's fault slot, and a pointer to the `u32` slots.
#[derive(Clone, Debug)]
pub struct Source {
    /// The entry point's name, in ASCII.
    pub entry: String,
    /// The translation unit, in ASCII. Compile it with `ON_CPU` defined for an OpenCL CPU device.
    pub text: String,
}

/// Prints `kernel` in `dialect`.
pub fn print(kernel: &Kernel, dialect: Dialect) -> Source {
    let converged = kernel.uses_groups().then(|| converge(kernel));
    let kernel = converged.as_ref().unwrap_or(kernel);
    let exprs = Expressions { kernel, dialect, helpers: Default::default() };
    let mut body = Statements::new(exprs, converged.is_some());
    body.list(&kernel.body);
    let Statements { exprs, text: body, mut declared, .. } = body;

    let mut locals = Vec::new();
    let params = parameters(&exprs, &mut locals, &mut declared);
    let mut unit = type_names(kernel, dialect);
    if converged.is_some() && dialect == Dialect::OpenCl {
        unit.push(OPENCL_BARRIER.to_owned());
    }
    unit.extend(exprs.helpers.values().cloned());
    arrays(&exprs, &mut unit, &mut locals);
    for var in (0..kernel.vars.len()).map(VarId).filter(|var| !declared.contains(var)) {
        locals.push(format!("{} {} = 0;", kernel.vars[var.0].ty.name(), exprs.var(var)));
    }
    locals.extend(position(dialect, converged.is_some()));

    let entry = identifier(kernel.name, "kernel");
    let text = format!(
        "{}\n\n{} void {entry}(\n    {})\n{{\n    {}\n\n{body}}}\n",
        unit.join("\n"),
        dialect.words().entry,
        params.join(",\n    "),
        locals.join("\n    "),
    );
    Source { entry, text }
}

fn type_names(kernel: &Kernel, dialect: Dialect) -> Vec<String> {
    let integers = [("char", 8), ("short", 16), ("int", 32), (dialect.words().long, 64)];
    let mut lines: Vec<String> = integers
        .map(|(c, bits)| format!("typedef signed {c} i{bits}; typedef unsigned {c} u{bits};"))
        .into();
    lines.push("typedef float f32;".to_owned());
    if kernel.uses_f64 {
        if dialect == Dialect::OpenCl {
            lines.push("#pragma OPENCL EXTENSION cl_khr_fp64 : enable".to_owned());
        }
        lines.push("typedef double f64;".to_owned());
    }
    lines
}

fn parameters(
    exprs: &Expressions<'_>,
    locals: &mut Vec<String>,
    declared: &mut HashSet<VarId>,
) -> Vec<String> {
    let (kernel, words) = (exprs.kernel, exprs.dialect.words());
    let global = words.global;
    let mut params = Vec::new();
    for param in &kernel.params {
        match *param {
            Param::Scalar(var) => {
                let ty = kernel.vars[var.0].ty;
                let ty = if ty == ScalarType::Bool { ScalarType::U8 } else { ty };
                params.push(format!("{} {}", ty.name(), exprs.var(var)));
                declared.insert(var);
            }
            Param::Buffer { array, len, .. } => {
                let (name, ty) = (exprs.array(array), kernel.arrays[array.0].ty);
                // Only an input is `restrict`. Items may race on an output, and the compiler could
                // then load an index from it again after the first value passed its bounds check.
                let pointer = match kernel.arrays[array.0].space {
                    Space::Input => format!("{global}const {} *{} ", ty.name(), words.restrict),
                    _ => format!("{global}{} *", ty.name()),
                };
                params.push(match exprs.dialect {
                    Dialect::Cuda => format!("{pointer}{name}, u64 {}", exprs.var(len)),
                    Dialect::OpenCl => {
                        // Two slices of one buffer have the same base, which is so not `restrict`.
                        let base = format!("{global}{} *{name}_base", ty.name());
                        locals.push(format!(
                            "{pointer}{name} = {name}_base + {name}_at / {};",
                            ty.size()
                        ));
                        format!("{base}, u64 {name}_at, u64 {}", exprs.var(len))
                    }
                });
                declared.insert(len);
            }
        }
    }
    params.push(format!("u64 size_x, u64 size_y, u64 size_z, u32 slot, {global}u32 *faults"));
    params
}

/// Declares the arrays that are not parameters. C has no empty ones.
fn arrays(exprs: &Expressions<'_>, unit: &mut Vec<String>, locals: &mut Vec<String>) {
    let words = exprs.dialect.words();
    for (i, array) in exprs.kernel.arrays.iter().enumerate() {
        let (name, ty) = (exprs.array(ArrayId(i)), array.ty.name());
        match &array.space {
            Space::Input | Space::Output => {}
            Space::Local(len) => locals.push(format!("{ty} {name}[{}];", len.max(&1))),
            Space::Shared(len) => {
                locals.push(format!("{} {ty} {name}[{}];", words.shared, len.max(&1)))
            }
            Space::Constant(values) => unit.push(table(exprs, &name, array.ty, values)),
        }
    }
}

fn table(exprs: &Expressions<'_>, name: &str, ty: ScalarType, values: &[u64]) -> String {
    let qualifier = exprs.dialect.words().table;
    let values = if values.is_empty() { &[0] } else { values };
    let list = |ty: ScalarType| {
        values.iter().map(|bits| exprs.constant(ty, *bits)).collect::<Vec<_>>().join(", ")
    };
    if !ty.is_float() {
        return format!("{qualifier} {} {name}[] = {{{}}};", ty.name(), list(ty));
    }
    // No constant expression gives a chosen NaN, so floats are tabled as their bits.
    let (bits, len) =
        (if ty == ScalarType::F32 { ScalarType::U32 } else { ScalarType::U64 }, values.len());
    let members = format!("{} bits[{len}]; {} values[{len}];", bits.name(), ty.name());
    format!(
        "{qualifier} union {{ {members} }} {name}_data = {{{{{}}}}};\n#define {name} {name}_data.values",
        list(bits)
    )
}

/// Says where the item is. Only a kernel with no collective statement can have spare items.
fn position(dialect: Dialect, whole_groups: bool) -> Vec<String> {
    let axes = [Axis::X, Axis::Y, Axis::Z];
    let along = |what: Geometry| axes.map(|axis| dialect.geometry(what, axis));
    let [global, local, group, size] =
        [Geometry::GlobalId, Geometry::LocalId, Geometry::GroupId, Geometry::GroupSize].map(along);
    let mut lines: Vec<String> = (0..3)
        .map(|i| format!("const u64 {} = {} * {} + {};", global[i], group[i], size[i], local[i]))
        .collect();
    if whole_groups {
        let ([x, y, z], [width, height, _]) = (local, size);
        lines.push(format!("const u32 rank = {x} + {width} * ({y} + {height} * {z});"));
        if dialect == Dialect::OpenCl {
            lines.push("__local u32 vote; __local volatile u32 spacer;".to_owned());
        }
    } else {
        lines.push(
            "if (global_x >= size_x || global_y >= size_y || global_z >= size_z) return;"
                .to_owned(),
        );
    }
    lines
}
