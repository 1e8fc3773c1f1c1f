//! Adds methods, operators, traits, enums, closures and iterators to a random function.
//!
//! Any receiver, operand, guard or closure may change variables, as far as the borrow checker allows.

use crate::author::Author;

impl Author {
    fn word(&mut self, depth: u32) -> String {
        self.value("u32", depth)
    }

    /// Writes something with more read-only variables of type `u32` in scope.
    fn with(&mut self, names: &[&str], write: impl FnOnce(&mut Self) -> String) -> String {
        let outer = self.locals.len();
        self.locals.extend(names.iter().map(|name| (name.to_string(), "u32")));
        let text = write(self);
        self.locals.truncate(outer);
        text
    }

    /// Writes something that is evaluated while `duos` or `token` is borrowed.
    fn borrowing(&mut self, write: impl FnOnce(&mut Self) -> String) -> String {
        let outer = std::mem::replace(&mut self.is_borrowed, true);
        let text = write(self);
        self.is_borrowed = outer;
        text
    }

    /// Writes the body of a closure, in which `return` gives `result`.
    fn enclosed(&mut self, result: &str, write: impl FnOnce(&mut Self) -> String) -> String {
        let outer =
            (std::mem::take(&mut self.loops), self.closure_result.replace(result.to_owned()));
        let text = write(self);
        (self.loops, self.closure_result) = outer;
        text
    }

    /// A closure from `u32` to `u32`.
    fn closure(&mut self, depth: u32) -> String {
        let (n, capture) = (self.name("n"), self.pick(&["", "", "", "move"]));
        let body = self.enclosed(&n, |it| {
            it.with(&[&n], |it| format!("{} {n} ^ {}", it.statement(depth), it.word(depth)))
        });
        format!("{capture} |{n}: u32| -> u32 {{ {body} }}")
    }

    fn predicate(&mut self, pattern: &str, depth: u32) -> String {
        let body = self.enclosed("true", |it| {
            it.with(&["item"], |it| {
                format!("{} {} ^ (item % 3 == 0)", it.statement(0), it.condition(depth))
            })
        });
        format!("|{pattern}| -> bool {{ {body} }}")
    }

    fn duo_place(&mut self, depth: u32) -> String {
        format!("duos[{} as usize % 2]", self.value("u8", depth))
    }

    fn duo(&mut self, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else {
            return self.pick(&["duos[0]", "duos[1]", "Duo::UNIT", "Duo::default()"]).to_owned();
        };
        let text = match self.random.u8(..8) {
            0 => format!("Duo({}, {})", self.word(depth), self.word(depth)),
            1 => format!("{} + {}", self.duo(depth), self.duo(depth)),
            2 => format!("{} * -{}", self.word(depth), self.duo(depth)),
            3 => format!("Duo::from({})", self.value("u64", depth)),
            4 => format!("{}.max({})", self.duo(depth), self.duo(depth)),
            5 => format!("{{ {} {} }}", self.statement(depth), self.duo(depth)),
            6 => format!("tripled({}).clone()", self.duo(depth)),
            _ => self.duo_place(depth),
        };
        format!("({text})")
    }

    fn token(&mut self, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return "token".to_owned() };
        let text = match self.random.u8(..6) {
            0 => format!("Token::Both({})", self.duo(depth)),
            1 => format!(
                "Token::Span {{ to: {}, from: {} }}",
                self.value("i16", depth),
                self.value("u8", depth)
            ),
            2 => format!("Packed::new({}).get()", self.token(depth)),
            3 => format!("{}.map_or(Token::Empty, Token::Word)", self.option(depth)),
            4 => {
                format!("if {} {{ {} }} else {{ token }}", self.condition(depth), self.token(depth))
            }
            _ => format!("Token::of({}, {})", self.value("u8", depth), self.word(depth)),
        };
        format!("({text})")
    }

    /// An `Option<u32>`.
    fn option(&mut self, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else {
            return "u32_.checked_sub(row[1])".to_owned();
        };
        let text = match self.random.u8(..6) {
            0 => format!("{}.map({})", self.option(depth), self.closure(depth)),
            1 => format!("{}.filter({})", self.option(depth), self.predicate("&item", depth)),
            2 => format!("{}.word().ok().or({})", self.token(depth), self.option(depth)),
            3 => format!(
                "sum_of_words([{}, {}]).map_err(Duo::total).ok()",
                self.token(depth),
                self.token(depth)
            ),
            4 => {
                let sum = self
                    .enclosed("None", |it| format!("{}? + {}", it.option(depth), it.word(depth)));
                format!("(|| -> Option<u32> {{ Some({sum}) }})()")
            }
            _ => format!("{}.then_some({})", self.condition(depth), self.word(depth)),
        };
        format!("({text})")
    }

    /// Statements, and an iterator of `u32` that borrows only what those declare.
    fn iterator(&mut self, depth: u32) -> (String, String) {
        let (copy, count) = (self.name("copy"), self.name("count"));
        let setup = format!("let ({count}, {copy}) = ({} as usize % 6, row);", self.word(depth));
        let mut chain = match self.random.u8(..7) {
            0 => format!("(2..{count} as u32 + 2)"),
            1 => format!("(0..={count} as u32).rev()"),
            2 => format!("{copy}[..{count}].iter().copied()"),
            3 => format!("{copy}.windows({count} + 1).map(|it| it[0] - it[{count}])"),
            4 => format!("{copy}.chunks({count} + 1).map(|it| it.iter().sum::<u32>())"),
            5 => format!("(Cursor {{ rest: &{copy}[{count}..] }})"),
            _ => format!("{copy}.into_iter()"),
        };
        for _ in 0..self.random.u8(..3) {
            chain += &match self.random.u8(..8) {
                0 => format!(".skip({count} / 2)"),
                1 => format!(".take({count})"),
                2 => format!(".step_by({count} / 2 + 1)"),
                3 => format!(".filter(|it| it % 4 != {count} as u32)"),
                4 => ".enumerate().map(|(i, it)| it << i)".to_owned(),
                5 => format!(".zip(&{copy}).map(|(x, y)| x + y)"),
                6 => ".take_while(|it| it % 5 != 4)".to_owned(),
                _ => format!(".chain([{count} as u32, 9])"),
            };
        }
        (setup, chain)
    }

    /// A whole chain. Only one closure in it can borrow the function's variables.
    fn consumed(&mut self, depth: u32) -> String {
        let (setup, chain) = self.iterator(depth);
        let rest = match self.random.u8(..8) {
            0 => format!(".{}({})", self.pick(&["any", "all"]), self.predicate("item", depth)),
            1 => format!(".position({}).unwrap_or(9)", self.predicate("item", depth)),
            2 => format!(".find({}).unwrap_or(9)", self.predicate("&item", depth)),
            3 => format!(".filter({}).count()", self.predicate("&item", depth)),
            _ => {
                let consumer = self.pick(&[
                    "sum::<u32>()",
                    "product::<u32>()",
                    "fold(1u32, |hash, it| hash * 31 + it)",
                    "min().unwrap_or(9)",
                    "max().unwrap_or(9)",
                    "min_by(|x, y| (x % 4).cmp(&(y % 4))).unwrap_or(9)",
                    "max_by(|x, y| (x % 4).cmp(&(y % 4))).unwrap_or(9)",
                    "skip(1).step_by(2).sum::<u32>()",
                ]);
                format!(".map({}).{consumer}", self.closure(depth))
            }
        };
        format!("{{ {setup} let consumed = {chain}{rest}; consumed }}")
    }

    fn matched_token(&mut self, depth: u32) -> String {
        let (subject, n) = (self.token(depth), self.name("n"));
        let guard = self.borrowing(|it| it.with(&[&n], |it| it.effectful_condition(depth)));
        let [first, second] = [(); 2].map(|()| self.with(&[&n], |it| it.word(depth)));
        format!(
            "match {subject} {{
                Token::Both(Duo({n}, _) | Duo(_, {n})) | Token::Word({n} @ 4..) if {guard} => {n} + {first},
                Token::Span {{ from: 0..100, to }} => to as u32,
                Token::Word({n}) => {second},
                other => other.mix(),
            }}"
        )
    }

    fn effectful_condition(&mut self, depth: u32) -> String {
        format!("({{ {} {} }})", self.statement(0), self.condition(depth))
    }

    /// An integer of any type, or a `bool`.
    pub(crate) fn natural_value(&mut self, depth: u32) -> String {
        let order = self.pick(&["==", "!=", "<", ">="]);
        match self.random.u8(..20) {
            0 => format!("{}.total()", self.duo(depth)),
            1 => format!("{}[{}]", self.duo(depth), self.borrowing(|it| it.value("u8", depth))),
            2 => format!("{} {order} {}", self.duo(depth), self.borrowing(|it| it.duo(depth))),
            3 => format!("{} {order} {}", self.token(depth), self.borrowing(|it| it.token(depth))),
            4 => format!(
                "({}, [u8_, 3]) {order} (token, [{}, 3])",
                self.token(depth),
                self.value("u8", depth)
            ),
            5 => format!(
                "({}, {}).mix_with({})",
                self.word(depth),
                self.token(depth),
                self.duo(depth)
            ),
            6 => format!("twice({}, {})", self.word(depth), self.closure(depth)),
            7 => format!("{}.unwrap_or(5)", self.option(depth + 1)),
            8 => format!("[{}, u32_].map({}).mix()", self.word(depth), self.closure(depth)),
            9 | 10 => self.matched_token(depth),
            11 | 12 => self.foreign_value(depth),
            13 | 14 => self.configured_value(depth),
            15 | 16 if self.has_parameters => self.given_value(depth),
            _ => self.consumed(depth),
        }
    }

    pub(crate) fn natural_statement(&mut self, depth: u32) -> String {
        match self.random.u8(..12) {
            10 => self.foreign_statement(depth),
            9 => {
                let (round, word) = (self.statement(depth), self.word(depth));
                format!(
                    "{{ let mut last: Option<u32> = None; for _ in 0..3 {{ {round} let old = last.replace({word}); u32_ += old.unwrap_or(3); }} }}"
                )
            }
            0 => format!("{} += {};", self.duo_place(depth), self.borrowing(|it| it.duo(depth))),
            1 => format!(
                "{}.bump({}).0 += 1;",
                self.duo_place(depth),
                self.borrowing(|it| it.word(depth))
            ),
            2 => format!("{}[u8_] ^= {};", self.duo_place(depth), self.word(depth)),
            3 => format!("token = {};", self.token(depth + 1)),
            4 => format!("token.grow({});", self.borrowing(|it| it.word(depth))),
            5 => {
                let (amount, condition) = (self.word(depth), self.condition(depth));
                format!(
                    "{{ let amount = {amount}; *(if {condition} {{ &mut row[2] }} else {{ duos[1].larger() }}) += amount; }}"
                )
            }
            6 => {
                let closure = self.closure(depth);
                format!(
                    "row = {{ let mut next = {closure}; std::array::from_fn(|i| next(i as u32)) }};"
                )
            }
            7 => {
                let ((setup, chain), closure) = (self.iterator(depth), self.closure(depth));
                format!(
                    "{{ {setup} let mut visit = {closure}; {chain}.for_each(|it| _ = visit(it)); }}"
                )
            }
            _ => {
                let ((setup, chain), label, n) =
                    (self.iterator(depth), self.name("'round"), self.name("n"));
                self.loops.push(label.clone());
                let body = self.with(&[&n], |it| it.statements(2, depth));
                self.loops.pop();
                format!("{{ {setup} {label}: for {n} in {chain} {{ {body} }} }}")
            }
        }
    }
}
