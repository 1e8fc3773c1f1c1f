//! Expands the macros of Rust's own that kernels can use.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::parse::ParseStream;
use syn::visit_mut::VisitMut;
use syn::{Expr, Ident, Macro, Token, parse_quote_spanned};

use super::expr::last_name;
use super::messages::{Message, Walked, debug_print};
use super::tree::at;
use super::{Origin, Parenthesise, Walk};
use crate::tokens::{private_at, refuse};

/// What a macro stands for.
enum Expansion {
    Expr(Expr),
    Panic(Option<Message>),
    /// With its channel, and what follows its text.
    Print(TokenStream, Message, &'static str),
}

impl Walk {
    pub(super) fn std_macro(&mut self, expr: &mut Expr) -> syn::Result<TokenStream> {
        let Expr::Macro(call) = expr else { return self.expr(expr) };
        let (call, (_, span)) = (&call.mac, last_name(&call.mac.path));
        let expansion = expand(call)?;
        if let Some(name) = call.path.get_ident().filter(|_| self.origin == Origin::User) {
            // The name is ambiguous if a macro of the user's has it too.
            let p = private_at(span);
            self.witnesses.probe(quote_spanned!(span=> { use #p::std_macros::*; use #name as _; }));
        }
        let (copy, tree) = match expansion {
            Expansion::Expr(mut inner) => {
                Parenthesise.visit_expr_mut(&mut inner);
                let tree = self.expr(&mut inner)?;
                (quote!(#inner), tree)
            }
            Expansion::Panic(None) => (quote_spanned!(span=> loop {}), quote!(E::Panic)),
            Expansion::Panic(Some(message)) => {
                let Walked { copy, tree } = self.message(message, "", true)?;
                (quote_spanned!(span=> loop { #copy }), quote!(E::PanicWith(#tree)))
            }
            Expansion::Print(channel, message, end) => {
                let (p, Walked { copy, tree }) =
                    (private_at(span), self.message(message, end, false)?);
                (quote_spanned!(span=> { #copy }), quote!(E::Print(#p::Channel::#channel, #tree)))
            }
        };
        *expr = Expr::Verbatim(quote_spanned!(span=> (#copy)));
        Ok(at(span, tree))
    }
}

fn expand(call: &Macro) -> syn::Result<Expansion> {
    let (name, span) = last_name(&call.path);
    let segments = &call.path.segments;
    let is_from_std =
        segments.len() == 1 || segments[0].ident == "std" || segments[0].ident == "core";
    let print = |channel: TokenStream, end| Ok(Expansion::Print(channel, call.parse_body()?, end));
    Ok(Expansion::Expr(match if is_from_std { name.as_str() } else { "" } {
        "panic" => return Ok(panic(call, "")),
        "unreachable" => return Ok(panic(call, "internal error: entered unreachable code: ")),
        "todo" => return Ok(panic(call, "not yet implemented: ")),
        "unimplemented" => return Ok(panic(call, "not implemented: ")),
        "print" => return print(quote!(Output), ""),
        "println" => return print(quote!(Output), "\n"),
        "eprint" => return print(quote!(Error), ""),
        "eprintln" => return print(quote!(Error), "\n"),
        "dbg" => debug_print(call)?,
        // Kernels mean what they would in a release build.
        "debug_assert" | "debug_assert_eq" | "debug_assert_ne" => parse_quote_spanned!(span=> ()),
        "assert" => {
            let ([holds], message) = arguments(call)?;
            parse_quote_spanned!(span=> if (#holds) {} else { ::core::panic!(#message) })
        }
        "assert_eq" => compare(call, true, span)?,
        "assert_ne" => compare(call, false, span)?,
        "matches" => {
            let ([value], rest) = arguments(call)?;
            let mut pattern = Vec::from_iter(rest);
            pattern.pop_if(|last| matches!(last, TokenTree::Punct(it) if it.as_char() == ','));
            syn::parse2(quote_spanned!(span=> match (#value) { #(#pattern)* => true, _ => false }))?
        }
        "vec" | "format" => {
            return refuse(&call.path, "kernels have no heap; use an array, or pass a buffer");
        }
        _ => {
            return refuse(
                &call.path,
                "kernels cannot see into this macro; write a `#[device]` function, or let the macro \
                 write the whole function",
            );
        }
    }))
}

/// A panic, whose message starts with `prefix` if it has one.
fn panic(call: &Macro, prefix: &str) -> Expansion {
    let message = call.parse_body::<Message>().ok().map(|message| (message.text(), message));
    let message = message.filter(|(text, _)| !text.is_empty());
    Expansion::Panic(message.map(|(text, it)| it.with_text(&format!("{prefix}{text}"), &[])))
}

/// `assert_eq!` or `assert_ne!`.
fn compare(call: &Macro, is_equal: bool, span: Span) -> syn::Result<Expr> {
    let (([a, b], message), symbol) = (arguments(call)?, if is_equal { "==" } else { "!=" });
    let message: Message = syn::parse2(message)?;
    let own = Some(message.text()).filter(|it| !it.is_empty()).map(|it| format!(": {it}"));
    let text = format!(
        "assertion `left {symbol} right` failed{}\n  left: {{__left:?}}\n right: {{__right:?}}",
        own.unwrap_or_default()
    );
    let [left, right] = ["__left", "__right"].map(|name| Ident::new(name, span));
    let message = message.with_text(&text, &[&left, &right]);
    let panic = quote_spanned!(span=> ::core::panic!(#message));
    let (then, otherwise) = if is_equal { (quote!(), panic) } else { (panic, quote!()) };
    Ok(parse_quote_spanned! {span=>
        match (&(#a), &(#b)) { (#left, #right) => if *#left == *#right { #then } else { #otherwise } }
    })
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
