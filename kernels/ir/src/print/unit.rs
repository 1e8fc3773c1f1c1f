//! What the parts of a translation unit share: names, and the definitions before the kernel.

use std::collections::HashMap;
use std::sync::Arc;

use crate::dialect::Dialect;
use crate::expr::{ArrayId, VarId};
use crate::kernel::Kernel;

/// A C identifier that recalls `name`. Lower case and a suffix keep it from being a keyword, a macro
/// or one of the printer's own names.
pub(super) fn identifier(name: &str, suffix: impl std::fmt::Display) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let stem = words.collect::<Vec<_>>().join("_").to_ascii_lowercase();
    let lead = if stem.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "v" };
    format!("{lead}{stem}_{suffix}")
}

pub(super) struct Unit<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) dialect: Dialect,
    /// The names of the arrays, and then of the variables.
    names: Vec<String>,
    /// The helpers used so far, each after those that it needs.
    pub(super) definitions: Vec<String>,
    /// All the functions of the translation unit.
    pub(super) functions: &'a [Arc<Kernel>],
    /// Whether a fault has been printed.
    pub(super) has_faults: bool,
}

impl<'a> Unit<'a> {
    pub(super) fn new(
        kernel: &'a Kernel,
        dialect: Dialect,
        functions: &'a [Arc<Kernel>],
        definitions: Vec<String>,
    ) -> Self {
        let mut taken: HashMap<String, usize> = HashMap::new();
        let number = |name: &String| {
            let count = taken.entry(identifier(name, "")).or_default();
            *count += 1;
            identifier(name, *count - 1)
        };
        let arrays = kernel.arrays.iter().map(|array| &array.name);
        let names = arrays.chain(kernel.vars.iter().map(|var| &var.name)).map(number).collect();
        Self { kernel, dialect, names, definitions, functions, has_faults: false }
    }

    pub(super) fn function_name(&self, position: usize) -> String {
        identifier(self.functions[position].name, format!("function{position}"))
    }

    pub(super) fn var(&self, var: VarId) -> String {
        self.names[self.kernel.arrays.len() + var.0].clone()
    }

    pub(super) fn array(&self, array: ArrayId) -> String {
        self.names[array.0].clone()
    }

    /// Puts `definition` before the kernel, once.
    pub(super) fn define(&mut self, definition: &str) {
        if !self.definitions.iter().any(|known| known == definition) {
            self.definitions.push(definition.to_owned());
        }
    }

    /// Defines a helper function. Each of its statements gets a line, unless there is only one.
    pub(super) fn function(&mut self, signature: &str, statements: &[impl AsRef<str>]) {
        let lines: Vec<&str> = statements.iter().map(AsRef::as_ref).collect();
        let prefix = self.dialect.words().helper;
        self.define(&match lines.as_slice() {
            [only] => format!("{prefix} {signature} {{ {only} }}"),
            _ => format!("{prefix} {signature} {{\n    {}\n}}", lines.join("\n    ")),
        });
    }
}
