//! Adds what a random function is given from outside: the build's configuration, and its kernel's buffers.

use crate::author::Author;

/// Each condition makes the macros expand a function once more, so there are few.
const CONDITIONS: [&str; 3] = ["all()", "any()", "not(target_pointer_width = \"64\")"];

impl Author {
    /// A `u64`.
    pub(crate) fn configured_value(&mut self, depth: u32) -> String {
        let (condition, [a, b]) =
            (self.pick(&CONDITIONS), [(); 2].map(|()| self.value("u64", depth)));
        match self.random.u8(..if self.has_parameters { 4 } else { 1 }) {
            0 => format!("if cfg!({condition}) {{ {a} }} else {{ {b} }}"),
            1 => format!("match u8_ & 1 {{ #[cfg({condition})] 0 => {a}, _ => {b} }}"),
            2 => format!("[#[cfg({condition})] u64_, {a}, {b}][1]"),
            _ => format!("{{ #[cfg({condition})] {{ {} }} {a} }}", self.statement(depth)),
        }
    }

    /// A `u64` that comes from `given`, a struct of slices, or from the optional slice `extra`.
    pub(crate) fn given_value(&mut self, depth: u32) -> String {
        let (at, other) =
            (format!("{} as usize", self.value("u8", depth)), self.value("u64", depth));
        let optional = self.pick(&["extra", "given.spare"]);
        match self.random.u8(..5) {
            0 => format!("given.words[{at} % given.words.len()] >> given.shift"),
            1 => format!("given.after({at} % 9).fold({other}, |hash, word| hash * 31 + word)"),
            2 => format!("{optional}.and_then(|it| it.get({at} % 8)).copied().unwrap_or({other})"),
            3 => format!("match {optional} {{ Some([first, ..]) => first ^ {other}, _ => 7 }}"),
            _ => format!("{optional}.unwrap_or(given.words)[{at} % 3]"),
        }
    }
}
