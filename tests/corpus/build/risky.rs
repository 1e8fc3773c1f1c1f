//! Writes a random function that may fault, from the indices, guards and loops that the optimiser reasons about.
//!
//! Each statement has a line of its own, so that a fault's line tells the statement.

use fastrand::Rng;

#[derive(Default)]
pub(crate) struct Gambler {
    pub(crate) random: Rng,
    /// Whether it may use shared memory and barriers. It has no races.
    pub(crate) collective: bool,
    /// The `usize` variables in scope.
    pub(crate) locals: Vec<String>,
    pub(crate) loops: usize,
}

impl Gambler {
    /// The body of a function from `id`, `numbers`, `data` and `links` to a `u64`.
    pub(crate) fn body(mut self) -> String {
        let tile = if self.collective { "let mut tile = shared::<u32, 32>();" } else { "" };
        let start = format!("let (Numbers {{ n, m, s, far }}, mut sum) = (numbers, 0u64);\n{tile}");
        let first =
            if self.collective && self.random.bool() { self.group_step() } else { String::new() };
        format!("{{\n{start}\n{first}\n{}{}sum\n}}", self.repeat(2), self.statements(2, 2))
    }

    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.random.usize(..choices.len())].to_owned()
    }

    fn small(&mut self) -> String {
        match self.random.u8(..10) {
            0..=3 if !self.locals.is_empty() => {
                self.locals[self.random.usize(..self.locals.len())].clone()
            }
            4 | 5 => format!("{}usize", self.random.u8(..9)),
            6 if self.collective => self.pick(&["local_id()", "group_id()", "group_size()"]),
            7 => self.pick(&["(n + 1)", "(n + n)"]),
            _ => self.pick(&["id", "id", "n", "n", "(m as usize)"]),
        }
    }

    /// A `usize` that is small, unless it has wrapped.
    fn index(&mut self, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.small() };
        let (a, b, constant) = (self.index(depth), self.small(), self.random.u8(1..9));
        let text = match self.random.u8(..16) {
            0..=3 => format!("{a} + {b}"),
            4 | 5 => format!("{a} * {b}"),
            6 => format!("{a} + {constant} - {b} % {}", constant + 1),
            7 => format!("{a} {} {constant}", self.pick(&["/", "%", "&", "|", "^", ">>"])),
            8 => format!("{a} {} ({b} + {})", self.pick(&["/", "%"]), self.random.u8(..4)),
            9 => format!("{a}.{}({b})", self.pick(&["min", "max", "saturating_sub", "abs_diff"])),
            10 => format!(
                "({a} as i32 * {constant} + s).{} as usize",
                self.pick(&["max(0)", "abs()", "clamp(1, 40)"])
            ),
            11 => format!(
                "({a} as {0} + {b} as {0} * {constant}) as usize",
                self.pick(&["u8", "u32", "i32"])
            ),
            12 => format!("if {} {{ {a} }} else {{ {b} }}", self.condition(depth)),
            13 => format!("far + {a} - far"),
            14 => format!("{b} + {a} + n - {b}"),
            _ => format!("links[{a} % 64] as usize"),
        };
        format!("({text})")
    }

    fn condition(&mut self, depth: u32) -> String {
        match (self.random.u8(..7), depth.checked_sub(1)) {
            (2, _) if self.collective => {
                self.pick(&["local_id() == 3", "local_id() < 8", "group_id() == 1", "n > 5"])
            }
            (0, Some(depth)) => format!(
                "({} {} {})",
                self.condition(depth),
                self.pick(&["&&", "||"]),
                self.condition(depth)
            ),
            (1, _) => format!("{} < data.len()", self.index(depth)),
            _ => format!(
                "{} {} {}",
                self.index(depth),
                self.pick(&["<", "<=", ">", ">=", "!=", "=="]),
                self.small()
            ),
        }
    }

    /// A `u32` that is read from memory.
    fn access(&mut self) -> String {
        let (a, b) = (self.index(2), self.small());
        match self.random.u8(..12) {
            0 => format!("data[{a}..][..{b}].iter().sum::<u32>()"),
            1 => format!("data[{b} * n..({b} + 1) * n][{a} % (n + {})]", self.random.u8(..2)),
            2 => format!("load_vector::<u32, 4>(data, {a} * {})[3]", self.pick(&["1", "2", "4"])),
            3 => format!("if {a} >= {b} {{ data[{a} - {b}] }} else {{ data[{b} - {a} - 1] }}"),
            4 => format!("data[data.len() - 1 - {a}]"),
            5 => format!("data[links[{}] as usize]", self.index(1)),
            6..=8 if self.collective => format!("tile[{}]", self.position_in_tile()),
            _ => format!("data[{a}]"),
        }
    }

    fn position_in_tile(&mut self) -> String {
        match self.random.u8(..4) {
            0 => format!("{} % {}", self.index(1), self.pick(&["16", "32", "33"])),
            _ => self.pick(&[
                "local_id()",
                "15 - local_id()",
                "local_id() * 2",
                "local_id() + 16",
                "local_id() / 2",
            ]),
        }
    }

    /// Writes to the tile, each item to scalars of its own.
    fn group_step(&mut self) -> String {
        let value = format!("sum as u32 + {} as u32", self.small());
        let store = match self.random.u8(..6) {
            0 => {
                format!("for i in (local_id()..32).step_by(group_size()) {{ tile[i] = {value}; }}")
            }
            1 => format!("if {} {{ tile[local_id()] = {value}; }}", self.condition(0)),
            2 => {
                format!("tile[local_id()] = if {} {{ data[id] }} else {{ 7 }};", self.condition(0))
            }
            3 => return "sum += group_sum(sum);".to_owned(),
            _ => format!(
                "tile[{}] = {value};",
                self.pick(&["local_id()", "local_id() * 2", "31 - local_id()"])
            ),
        };
        format!("barrier(); {store} barrier();")
    }

    fn statements(&mut self, count: usize, depth: u32) -> String {
        let outer = self.locals.len();
        let text = String::from_iter((0..count).map(|_| self.statement(depth) + "\n"));
        self.locals.truncate(outer);
        text
    }

    fn statement(&mut self, depth: u32) -> String {
        match (self.random.u8(..if self.collective { 15 } else { 12 }), depth.checked_sub(1)) {
            (0 | 1, Some(depth)) => self.repeat(depth),
            (2 | 3, Some(depth)) => {
                let (condition, then) = (self.condition(1), self.statements(2, depth));
                format!("if {condition} {{\n{then}}} else {{\n{}}}", self.statements(1, depth))
            }
            (4, _) => {
                let jump = if self.loops > 0 {
                    self.pick(&["break", "continue", "return sum"])
                } else {
                    "return sum".to_owned()
                };
                let outer = if self.random.bool() { "true".to_owned() } else { self.condition(0) };
                format!("if {outer} {{ if {} {{ {jump}; }} }}", self.condition(1))
            }
            (5, _) => {
                let (name, value) = (format!("v{}", self.locals.len()), self.index(2));
                self.locals.push(name.clone());
                format!("let {name} = {value};")
            }
            (12.., _) => self.group_step(),
            _ => format!("sum = sum * 31 + ({}) as u64;", self.access()),
        }
    }

    fn repeat(&mut self, depth: u32) -> String {
        let (name, step) = (format!("v{}", self.locals.len()), self.random.u8(1..5));
        let low = if self.random.bool() { "0".to_owned() } else { self.small() };
        let high = match self.random.u8(..3) {
            0 => format!("({} % 12)", self.index(1)),
            _ => self.pick(&["n", "(m as usize)", "5usize"]),
        };
        let adapter = self.pick(&[
            "",
            "",
            ".rev()",
            ".step_by(3)",
            ".rev().step_by(2)",
            ".step_by(n + 1)",
            ".take(n)",
        ]);
        let dots = self.pick(&["..", "..", "..="]);
        let head = match self.random.u8(..13) {
            0 => format!(
                "for i in (far + {low}{dots}far + {high}){adapter}.take(20) {{ let {name} = i - far;"
            ),
            1 => format!("for i in (far - 9{dots}far - 3){adapter} {{ let {name} = far - i;"),
            2 => format!(
                "for i in ({low} as u32{dots}{high} as u32){adapter} {{ let {name} = i as usize;"
            ),
            3 => format!(
                "for i in (s{dots}{high} as i32){adapter} {{ let {name} = (i + 3) as usize;"
            ),
            4 => format!(
                "for ({name}, i) in ({low}{dots}{high}){adapter}.enumerate() {{ sum += i as u64;"
            ),
            5 => format!("let mut i = {low}; while i < {high} {{ let {name} = i; i += {step};"),
            6 => format!(
                "let mut i = {high}; while i > 0 {{ let {name} = i; i {};",
                self.pick(&["-= 1", "/= 2"])
            ),
            7 => format!("for {name} in (links[id] as usize..links[id + 1] as usize){adapter} {{"),
            8 => format!(
                "let (mut i, mut j) = (links[id] as usize, {} + {low}); while j < {high} {{ \
                 if i >= 20 {{ break; }} let {name} = {}; i += {step}; j += 1;",
                self.pick(&["0", "far"]),
                self.pick(&["i", "j", "i + j"])
            ),
            9 => format!(
                "let mut i = {step}; while i <= {high} {{ let {name} = i; i {};",
                self.pick(&["*= 2", "<<= 2"])
            ),
            10 => format!(
                "let mut i = {low}; for _ in 0..{high} {{ let {name} = i; i = (i + {step}) {};",
                self.pick(&["& 15", "% (n + 1)"])
            ),
            _ => format!("for {name} in ({low}{dots}{high}){adapter} {{"),
        };
        // The counter is the likeliest operand.
        self.locals.extend([name.clone(), name]);
        self.loops += 1;
        let count = self.random.usize(1..4);
        let body = self.statements(count, depth);
        self.loops -= 1;
        self.locals.truncate(self.locals.len() - 2);
        format!("{head}\n{body}}}\n")
    }
}
