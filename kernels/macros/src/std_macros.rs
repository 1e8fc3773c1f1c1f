//! Expands the macros of Rust's own that kernels can use.

use proc_macro2::{TokenStream, TokenTree};
use syn::parse::ParseStream;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Expr, Macro, Token, parse_quote_spanned};

use crate::signature::Parenthesise;
use crate::tree::refuse;

/// What a macro stands for. Messages are dropped, since a fault reports its file and line.
pub(crate) enum Expansion {
    Panic,
    Expr(Box<Expr>),
}

pub(crate) fn expand(call: &Macro) -> syn::Result<Expansion> {
    let (span, name) = (call.path.span(), call.path.segments.last().map(|it| it.ident.to_string()));
    let mut expr = match name.unwrap_or_default().as_str() {
        "panic" | "unreachable" | "todo" | "unimplemented" => return Ok(Expansion::Panic),
        // Kernels mean what they would in a release build.
        "debug_assert" | "debug_assert_eq" | "debug_assert_ne" => parse_quote_spanned!(span=> ()),
        "assert" => {
            let ([holds], _) = arguments(call)?;
            parse_quote_spanned!(span=> if (#holds) {} else { panic!() })
        }
        "assert_eq" => {
            let ([a, b], _) = arguments(call)?;
            parse_quote_spanned!(span=> if (#a) != (#b) { panic!() })
        }
        "assert_ne" => {
            let ([a, b], _) = arguments(call)?;
            parse_quote_spanned!(span=> if (#a) == (#b) { panic!() })
        }
        "matches" => {
            let ([value], rest) = arguments(call)?;
            let mut pattern = Vec::from_iter(rest);
            pattern.pop_if(|last| matches!(last, TokenTree::Punct(it) if it.as_char() == ','));
            syn::parse2(
                quote::quote_spanned!(span=> match (#value) { #(#pattern)* => true, _ => false }),
            )?
        }
        _ => {
            return refuse(
                &call.path,
                "kernels support only `assert!`, `panic!`, `matches!` and their kin; \
                 write a `#[device]` function, or store what you want to see in a buffer",
            );
        }
    };
    Parenthesise.visit_expr_mut(&mut expr);
    Ok(Expansion::Expr(Box::new(expr)))
}

/// The first `N` arguments, and what follows them.
fn arguments<const N: usize>(call: &Macro) -> syn::Result<([Expr; N], TokenStream)> {
    call.parse_body_with(|input: ParseStream<'_>| {
        let mut exprs = [const { Expr::PLACEHOLDER }; N];
        for expr in &mut exprs {
            *expr = input.parse()?;
            input.parse::<Option<Token![,]>>()?;
        }
        Ok((exprs, input.parse()?))
    })
}
