//! Writes random functions in the kernels' subset of Rust.
//!
//! `ANABRANCH_CORPUS_SEED`, `ANABRANCH_CORPUS_BATCHES` and `ANABRANCH_CORPUS_RISKS` give other ones, and more.

mod author;
mod foreign;
mod natural;
mod risky;
mod surroundings;

use std::fmt::Write;

use fastrand::Rng;

use author::Author;
use risky::Gambler;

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

/// Functions that may fault, of which every third has barriers.
fn risky(random: &mut Rng, count: u64) -> String {
    let (mut text, mut list) = (String::new(), String::new());
    for i in 0..count {
        let collective = i % 3 == 2;
        let body = Gambler { random: random.fork(), collective, ..Gambler::default() }.body();
        let params = "id: usize, numbers: Numbers, data: &[u32], links: &[u32]";
        writeln!(text, "#[device] fn risky_{i}({params}) -> u64 {body}").unwrap();
        write!(list, "risk!(risky_{i}, collective: {collective}),").unwrap();
    }
    format!("{text}pub static RISKS: &[Risk] = &[{list}];")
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
    let folder = std::env::var("OUT_DIR").unwrap();
    std::fs::write(format!("{folder}/generated.rs"), text).unwrap();
    let risks = setting("ANABRANCH_CORPUS_RISKS", 9);
    std::fs::write(format!("{folder}/risky.rs"), risky(&mut random, risks)).unwrap();
}
