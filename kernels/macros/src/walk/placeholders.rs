//! Finds the arguments that a format string refers to. rustc checks the string itself, in the body as written.

/// How a format string names an argument.
#[derive(Debug, PartialEq)]
pub(super) enum Argument {
    Position(usize),
    Name(String),
}

/// What a format string refers to.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Placeholders {
    pub(super) values: Vec<Argument>,
    /// Widths and precisions.
    pub(super) counts: Vec<Argument>,
}

fn is_in_name(it: char) -> bool {
    it == '_' || it.is_alphanumeric()
}

fn argument(text: &str) -> Option<Argument> {
    let name = || syn::parse_str::<proc_macro2::TokenTree>(text).ok().map(|_| text.to_owned());
    match text.parse() {
        Ok(position) => Some(Argument::Position(position)),
        Err(_) if text.starts_with(char::is_numeric) || !text.chars().all(is_in_name) => None,
        Err(_) => name().map(Argument::Name),
    }
}

impl Placeholders {
    /// Absent if `text` is no format string.
    pub(super) fn of(mut text: &str) -> Option<Self> {
        let (mut found, mut positions) = (Self::default(), (0..).map(Argument::Position));
        while let Some(brace) = text.find(['{', '}']) {
            text = &text[brace..];
            if let Some(rest) = text.strip_prefix("{{").or(text.strip_prefix("}}")) {
                text = rest;
                continue;
            }
            let (name, rest) = text.strip_prefix('{')?.split_at(text.find([':', '}'])? - 1);
            let (specification, rest) = without_fill(rest).split_once('}')?;
            for before in specification.rsplit('$').skip(1) {
                let count = &before[before.trim_end_matches(is_in_name).len()..];
                // A leading zero is a flag, unless it is all.
                found.counts.push(argument(
                    count.strip_prefix('0').filter(|it| !it.is_empty()).unwrap_or(count),
                )?);
            }
            if specification.contains(".*") {
                found.counts.extend(positions.next());
            }
            found.values.push(if name.trim().is_empty() {
                positions.next()
            } else {
                argument(name.trim())
            }?);
            text = rest;
        }
        Some(found)
    }
}

/// A fill can be any character, also one that would end the placeholder.
fn without_fill(text: &str) -> &str {
    let mut after_fill = text.strip_prefix(':').unwrap_or_default().chars();
    after_fill.next();
    after_fill.as_str().strip_prefix(['<', '^', '>']).unwrap_or(text)
}

#[test]
fn every_kind_of_reference_is_found() {
    use Argument::{Name, Position};
    let found = Placeholders::of("{{{}}} {x:}>0width$.1$} {:$<.*e} {0:0$} {:#?}");
    let values = vec![Position(0), Name("x".into()), Position(2), Position(0), Position(3)];
    let counts = vec![Position(1), Name("width".into()), Position(1), Position(0)];
    assert_eq!(found, Some(Placeholders { values, counts }));
    for text in ["{", "}", "{a b}", "{1a}", "{:$}"] {
        assert_eq!(Placeholders::of(text), None, "{text}");
    }
}
