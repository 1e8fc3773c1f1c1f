//! Prints a kernel as a translation unit of C.

mod declare;
mod expr;
mod fault;
mod matrix;
mod memory;
mod stmt;
mod subgroup;
mod unit;
mod words;

use declare::Declarations;
use unit::{Unit, identifier};

use crate::census::Census;
use crate::dialect::Dialect;
use crate::kernel::Kernel;

/// A kernel as C.
///
/// The entry point of one that was written in Rust takes each scalar by value, a `bool` as one byte.
/// It takes each buffer as a pointer and a `u64` length, and shared memory as a `u64` length: those
/// slices share the launch's dynamic shared memory, each rounded up to 16 bytes. Then come the number of
/// items along x, y and z as three `u64`, the `u32` index of this launch's fault slot, and a pointer to
/// the slots, which are each a [`FaultReport`](crate::FaultReport).
///
/// In OpenCL, buffers and shared memory are only pointers. One struct of `u64`, before the pointer to the
/// slots, has the other numbers in the same order, with each buffer's offset in bytes before its length.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// The entry point's name.
    pub entry: String,
    /// The translation unit. Compile it with `ON_CPU` defined for an OpenCL CPU device, and
    /// `UNOPTIMISED` with `-cl-opt-disable`. A fence needs OpenCL C 2.0 or 3.0, except on NVIDIA's driver.
    pub text: String,
    /// The dynamic shared memory that the kernel takes for itself, before that of its parameters.
    pub shared_bytes: usize,
}

/// Prints a kernel, which has been converged if it has collective steps.
pub(crate) fn print(kernel: &Kernel, dialect: Dialect) -> Source {
    let mut unit = Unit::new(kernel, dialect, &kernel.functions, Vec::new());
    for (position, function) in kernel.functions.iter().enumerate() {
        let definitions = std::mem::take(&mut unit.definitions);
        unit.definitions =
            define(Unit::new(function, dialect, &kernel.functions, definitions), position);
    }
    let body = stmt::body(&mut unit);
    let Declarations { types, tables, params, locals, shared_bytes, .. } =
        Declarations::of_kernel(&unit, &Census::of(kernel));
    let entry = identifier(kernel.name, "kernel");
    let text = format!(
        "{}\n\n{} {entry}(\n    {})\n{{\n    {}\n\n{body}}}\n",
        [types, unit.definitions, tables].concat().join("\n"),
        dialect.entry(kernel),
        params.join(",\n    "),
        locals.join("\n    "),
    );
    Source { entry, text, shared_bytes }
}

/// The unit's definitions, and then that of its function, which returns its results in a struct.
fn define(mut unit: Unit<'_>, position: usize) -> Vec<String> {
    let (function, body) = (unit.kernel, stmt::body(&mut unit));
    let Declarations { params, locals, .. } =
        Declarations::of_function(&unit, &Census::of(function));
    let (name, results) = (unit.function_name(position), function.results.iter().enumerate());
    let fields = String::from_iter(
        results.map(|(i, var)| format!(" {} r{i};", function.vars[var.0].ty.name())),
    );
    let results = Vec::from_iter(function.results.iter().map(|var| unit.var(*var))).join(", ");
    unit.definitions.push(format!(
        "\ntypedef struct {{{fields} }} {name}_t;\n{} {name}_t {name}({})\n{{\n    {}\n{body}    {name}_t results = {{{results}}};\n    return results;\n}}",
        unit.dialect.words().function,
        if params.is_empty() { "void".to_owned() } else { params.join(", ") },
        locals.join("\n    "),
    ));
    unit.definitions
}
