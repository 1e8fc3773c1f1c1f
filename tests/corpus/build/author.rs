//! Writes a random function, from integers, arrays and control flow.

use std::fmt::Write;

use fastrand::Rng;

pub(crate) const INTEGERS: [&str; 8] = ["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64"];

/// What every function starts with. All of it goes into the result.
const STATE: &str = "
    let (mut u8_, mut i8_, mut u16_, mut i16_) = (a as u8, b as i8, (a >> 7) as u16, (b >> 3) as i16);
    let (mut u32_, mut i32_, mut u64_, mut i64_) = (b as u32, (a >> 16) as i32, a ^ b << 9, b as i64);
    let mut row = [a as u32, 7, b as u32, 0, (a >> 32) as u32];
    let mut pair = (a as i16, b);
    let mut cell = Cell { tag: b as u8, counts: [a as i32, -3], weight: a as i8 as f32 };
    let (mut duos, mut token) = ([Duo(a as u32, 1), Duo(3, b as u32)], Token::of(a as u8, b as u32));
    let mut point = vec3((a % 5) as f32, -3.0, (b % 7) as f32);
";
const RESULT: &str = "digest([u8_ as u64, i8_ as u64, u16_ as u64, i16_ as u64, u32_ as u64, \
    i32_ as u64, u64_, i64_ as u64], &row, pair, &cell) ^ u64::from((duos, token).mix()) \
    ^ (point.dot(vec3(1.0, 16.0, 256.0)) as i64 as u64)";

#[derive(Default)]
pub(crate) struct Author {
    pub(crate) random: Rng,
    /// Whether it may use group and subgroup operations, under any control flow.
    pub(crate) collective: bool,
    /// Whether it may use methods, operators, traits, enums, closures and iterators.
    pub(crate) natural: bool,
    /// Whether it is a `#[device]` function that takes its kernel's buffers, and no closure of the host.
    pub(crate) has_parameters: bool,
    /// The read-only variables in scope, with their types.
    pub(crate) locals: Vec<(String, &'static str)>,
    pub(crate) loops: Vec<String>,
    /// What a `return` gives inside a closure.
    pub(crate) closure_result: Option<String>,
    /// Whether `duos`, `token` or `point` may be borrowed, and so cannot be changed.
    pub(crate) is_borrowed: bool,
    pub(crate) names: usize,
}

impl Author {
    /// The body of a function from `a` and `b` to a `u64`.
    pub(crate) fn body(mut self, statements: usize) -> String {
        format!("{{{STATE}{}{RESULT}\n}}", self.statements(statements, 3))
    }

    pub(crate) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    pub(crate) fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn place(&mut self, ty: &'static str, depth: u32) -> String {
        match (ty, self.random.bool()) {
            ("u32", true) => format!("row[{} as usize % 5]", self.value("u8", depth)),
            ("i32", true) => format!("cell.counts[{} as usize % 2]", self.value("u8", depth)),
            ("u8", true) => "cell.tag".to_owned(),
            ("i16", true) => "pair.0".to_owned(),
            ("u64", true) => "pair.1".to_owned(),
            _ => format!("{ty}_"),
        }
    }

    pub(crate) fn leaf(&mut self, ty: &str) -> String {
        let locals =
            Vec::from_iter(self.locals.iter().filter(|it| it.1 == ty).map(|it| it.0.clone()));
        match self.random.u8(..6) {
            0 => format!("{}{ty}", self.random.u8(..128)),
            1 => format!("{ty}::{}", self.pick(&["MIN", "MAX"])),
            2 | 3 if !locals.is_empty() => self.pick(&locals),
            _ => format!("{ty}_"),
        }
    }

    pub(crate) fn value(&mut self, ty: &'static str, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty) };
        if self.natural && self.random.u8(..5) < 2 {
            return format!("(({}) as {ty})", self.natural_value(depth));
        }
        let (a, other) = (self.value(ty, depth), self.pick(&INTEGERS));
        let text = match self.random.u8(..if self.collective { 17 } else { 14 }) {
            0..=2 => format!(
                "{a} {} {}",
                self.pick(&["+", "-", "*", "&", "|", "^"]),
                self.value(ty, depth)
            ),
            3 => format!("{a} {} {}", self.pick(&["<<", ">>"]), self.value(other, depth)),
            4 => format!("{a} {} (({} & 63) + 1)", self.pick(&["/", "%"]), self.value(ty, depth)),
            5 => format!("{} as {ty}", self.value(other, depth)),
            6 => {
                let method =
                    self.pick(&["min", "max", "saturating_add", "saturating_sub", "wrapping_mul"]);
                format!("{a}.{method}({})", self.value(ty, depth))
            }
            7 => format!(
                "if {} {{ {a} }} else {{ {} }}",
                self.condition(depth),
                self.value(ty, depth)
            ),
            8 => self.choice(ty, depth),
            9 => format!("{{ {} {a} }}", self.statement(depth)),
            10 => {
                let (label, exit) = (self.name("'found"), self.condition(depth));
                // No `break` or `continue` inside is without a label, so any may cross this block.
                format!(
                    "{label}: {{ if {exit} {{ break {label} {a}; }} {} }}",
                    self.value(ty, depth)
                )
            }
            11 => format!("(cell.weight + {} as f32) as {ty}", self.value(other, depth)),
            12 => self.place(ty, depth),
            13 => {
                let (label, left) = (self.name("'again"), self.name("left"));
                let round = format!(
                    "let kept = {a}; if {left} == 0 {{ break {label} kept; }} {left} -= 1;"
                );
                format!(
                    "{{ let mut {left} = {} % 3; {label}: loop {{ {round} }} }}",
                    self.value("u8", depth)
                )
            }
            14 => format!(
                "{}({a})",
                self.pick(&["group_sum", "group_max", "group_scan", "group_scan_exclusive"])
            ),
            15 => format!("{}({a})", self.pick(&["subgroup_sum", "subgroup_min"])),
            _ => format!(
                "subgroup_shuffle_xor({a}, 3) ^ subgroup_ballot({}) as {ty}",
                self.condition(depth)
            ),
        };
        format!("({text})")
    }

    fn choice(&mut self, ty: &'static str, depth: u32) -> String {
        let (subject, bound) = (self.value("u8", depth), self.name("n"));
        let [first, second] = [(); 2].map(|()| self.value(ty, depth));
        self.locals.push((bound.clone(), "u8"));
        let (guard, third) = (self.condition(depth), self.value(ty, depth));
        self.locals.pop();
        format!(
            "match {subject} {{ 0 | 7 => {first}, 100..=180 => {second}, \
             {bound} @ ..200 if {guard} => {third}, _ => {} }}",
            self.leaf(ty)
        )
    }

    pub(crate) fn condition(&mut self, depth: u32) -> String {
        let ty = self.pick(&INTEGERS);
        match (self.random.u8(..5), depth.checked_sub(1)) {
            (0, Some(depth)) => format!("({} && {})", self.condition(depth), self.condition(depth)),
            (1, Some(depth)) => {
                format!("({} || !{})", self.condition(depth), self.condition(depth))
            }
            (2, _) => format!("({} & 1 == 0)", self.value(ty, depth)),
            _ => format!(
                "({} {} {})",
                self.value(ty, depth),
                self.pick(&["<", "<=", "!=", ">"]),
                self.leaf(ty)
            ),
        }
    }

    pub(crate) fn statements(&mut self, count: usize, depth: u32) -> String {
        let (outer, mut text) = (self.locals.len(), String::new());
        for _ in 0..count {
            if self.random.u8(..4) == 0 {
                // Few names, so that they often shadow one another.
                let ty = self.pick(&INTEGERS);
                write!(text, "let shadowed_{ty} = {};", self.value(ty, depth)).unwrap();
                self.locals.push((format!("shadowed_{ty}"), ty));
            }
            writeln!(text, "{}", self.statement(depth)).unwrap();
        }
        self.locals.truncate(outer);
        text
    }

    pub(crate) fn statement(&mut self, depth: u32) -> String {
        let (ty, inner) = (self.pick(&INTEGERS), depth.saturating_sub(1));
        if self.natural && !self.is_borrowed && self.random.u8(..5) < 2 {
            return self.natural_statement(inner);
        }
        match self.random.u8(..if depth == 0 { 3 } else { 12 }) {
            0 | 1 => {
                let op = self.pick(&["+=", "-=", "^=", "*="]);
                format!("{} {op} {};", self.place(ty, inner), self.value(ty, depth))
            }
            2 => format!("{} = {};", self.place(ty, inner), self.value(ty, depth)),
            3 => format!("(pair, u64_) = (({}, u64_), pair.1);", self.value("i16", inner)),
            4 => format!(
                "cell = Cell {{ tag: {}, ..turned(cell, &mut row) }};",
                self.value("u8", inner)
            ),
            5 | 6 => {
                let (condition, then) = (self.condition(inner), self.statements(2, inner));
                format!("if {condition} {{ {then} }} else {{ {} }}", self.statement(inner))
            }
            7 | 8 => self.repeat(inner),
            9 | 10 if !self.loops.is_empty() => {
                let label = self.pick(&self.loops.clone());
                format!(
                    "if {} {{ {} {label}; }}",
                    self.condition(inner),
                    self.pick(&["break", "continue"])
                )
            }
            11 => {
                let result = self.closure_result.clone().unwrap_or(RESULT.to_owned());
                format!("if {} & 7 == 3 {{ return {result}; }}", self.value("u32", inner))
            }
            _ => format!("row.swap({} as usize % 5, 1);", self.leaf("u16")),
        }
    }

    fn repeat(&mut self, depth: u32) -> String {
        let (label, counter) = (self.name("'round"), self.name("i"));
        let end = format!("({} % 5)", self.value("u32", depth));
        self.loops.push(label.clone());
        self.locals.push((counter.clone(), "u32"));
        let body = self.statements(2, depth);
        self.locals.pop();
        self.loops.pop();
        let iterator = match self.random.u8(..6) {
            0 => format!("0..{end}"),
            1 => format!("(1..={end}).rev()"),
            2 => format!("(0..{end} + 4).step_by(3)"),
            3 => format!("(0..{end} * 2).rev().step_by(2).skip(1)"),
            4 => format!("row.into_iter().take({end} as usize)"),
            _ => {
                let head = format!("let mut {counter} = {end}; {label}: while {counter} > 0");
                return format!("{{ {head} {{ {counter} -= 1; {body} }} }}");
            }
        };
        format!("{label}: for {counter} in {iterator} {{ {body} }}")
    }
}
