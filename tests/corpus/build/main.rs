//! Writes random functions in the kernels' subset of Rust.
//!
//! `ANABRANCH_CORPUS_SEED` and `ANABRANCH_CORPUS_BATCHES` give other ones, and more.

mod author;
mod foreign;
mod natural;
mod surroundings;

use std::fmt::Write;

use fastrand::Rng;

use author::Author;

fn setting(name: &str, default: u64) -> u64 {
    println!("cargo::rerun-if-env-changed={name}");
    std::env::var(name).map_or(default, |value| value.parse().expect("a whole number"))
}

/// A table of expressions that are longer than any compiler lets C nest.
fn long() -> String {
    let each = |part: fn(u64) -> String, separator: &str| {
        Vec::from_iter((0..300).map(part)).join(separator)
    };
    let arms = each(|i| format!("{i} => b + {},", i * i), "");
    let terms = each(|i| ["a", "b", "7"][i as usize % 3].to_owned(), " + ");
    let branches = each(|i| format!("if a == {i} {{ {} }}", i * 3), " else ");
    format!(
        "table!(|a, b: u64| -> u64 {{ match a {{ {arms} _ => 1 }}, {terms}, {branches} else {{ b }} }})"
    )
}

fn main() {
    let (seed, batches) =
        (setting("ANABRANCH_CORPUS_SEED", 1), setting("ANABRANCH_CORPUS_BATCHES", 2));
    let (mut random, mut text) = (Rng::with_seed(seed), String::new());
    for (list, functions) in [("PLAIN", 3), ("NATURAL", 3), ("COLLECTIVE", 1)] {
        let (collective, mut tables) = (list == "COLLECTIVE", String::new());
        for batch in 0..batches {
            let natural = list == "NATURAL" || (collective && batch % 2 == 1);
            let mut body = |statements: usize, has_parameters: bool| {
                let random = random.fork();
                Author { random, collective, natural, has_parameters, ..Author::default() }
                    .body(statements)
            };
            let mut calls = String::new();
            for function in 0..functions {
                let name = format!("{}_{batch}_{function}", list.to_lowercase());
                let body = body(if collective { 3 } else { 5 }, true);
                let params = "a: u64, b: u64, given: &Given, extra: Option<&[u64]>";
                writeln!(text, "#[device] fn {name}({params}) -> u64 {body}").unwrap();
                write!(calls, "{name},").unwrap();
            }
            let [spare, extra] = [batch % 2 == 0, (batch + 1) % 4 > 1];
            writeln!(tables, "functions!([{calls}], spare: {spare}, extra: {extra}),").unwrap();
            if list == "NATURAL" && batch % 4 == 0 {
                writeln!(tables, "host_closure!(|a, b| {}),", body(3, false)).unwrap();
            }
        }
        // A constant's closures would be compiled in the crate that uses it, with its overflow checks.
        writeln!(text, "pub static {list}: &[Table<u64, u64>] = &[{tables}];").unwrap();
    }
    writeln!(text, "pub const LONG: Table<u64, u64> = {};", long()).unwrap();
    std::fs::write(std::env::var("OUT_DIR").unwrap() + "/generated.rs", text).unwrap();
}
