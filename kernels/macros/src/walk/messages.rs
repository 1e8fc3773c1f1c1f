//! Walks the format string and the arguments of a print or a panic. The kernel computes the arguments, and a closure on
//! the host gives them to `format!`.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Expr, ExprLit, Ident, Lit, LitStr, Macro, Token, Type, UnOp, parse_quote_spanned};

use super::expr::last_name;
use super::operators::arithmetic;
use super::paths::single_name;
use super::placeholders::{Argument, Placeholders};
use super::tree::list;
use super::{Parenthesise, Walk};
use crate::tokens::{is_scalar, private, private_at, ungrouped};

/// The macros that give a literal.
const LITERAL_MACROS: [&str; 7] =
    ["file", "line", "column", "module_path", "stringify", "concat", "env"];

/// The functions that say where an item is along x. Each has two more, with `_y` and `_z`.
const POSITIONS: [&str; 6] =
    ["global_id", "global_size", "local_id", "group_id", "group_size", "group_count"];

/// What `format!` takes.
pub(super) struct Message {
    format: Expr,
    arguments: Vec<(Option<Ident>, Expr)>,
}

impl Parse for Message {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let next = |input: ParseStream<'_>| {
            let mut expr = input.parse()?;
            Parenthesise.visit_expr_mut(&mut expr);
            input.parse::<Option<Token![,]>>().map(|_| expr)
        };
        let format = if input.is_empty() { syn::parse_quote!("") } else { next(input)? };
        let mut arguments = Vec::new();
        while !input.is_empty() {
            let is_named =
                input.peek(Ident::peek_any) && input.peek2(Token![=]) && !input.peek2(Token![==]);
            let name = is_named.then(|| input.call(Ident::parse_any)).transpose()?;
            input.parse::<Option<Token![=]>>()?;
            arguments.push((name, next(input)?));
        }
        Ok(Self { format, arguments })
    }
}

impl ToTokens for Message {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.format.to_tokens(tokens);
        for (name, value) in &self.arguments {
            let name = name.iter();
            tokens.extend(quote!(, #(#name =)* #value));
        }
    }
}

impl Message {
    fn literal(&self) -> Option<&LitStr> {
        if let Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) = &self.format {
            Some(text)
        } else {
            None
        }
    }

    /// The text of a panic's format string. Before the edition of 2021, a lone argument may be any text, or no text at all.
    pub(super) fn text(&self) -> String {
        let text = self.literal().map(LitStr::value).unwrap_or_default();
        let is_named = |it: &Argument| matches!(it, Argument::Name(_));
        // A macro of an older crate may have written it, which the compiler's arguments do not tell.
        let has_only_names = Placeholders::of(&text)
            .is_some_and(|it| it.values.iter().chain(&it.counts).all(is_named));
        let is_old = || std::env::args_os().any(|it| it == "--edition=2018");
        let is_format = !self.arguments.is_empty() || has_only_names && !is_old();
        if is_format { text } else { text.replace('{', "{{").replace('}', "}}") }
    }

    /// The same with another format string, which may name more arguments.
    pub(super) fn with_text(mut self, text: &str, more: &[&Ident]) -> Self {
        if self.literal().is_none() {
            self.arguments.clear();
        }
        let literal = LitStr::new(text, self.format.span());
        self.arguments
            .extend(more.iter().map(|&name| (Some(name.clone()), syn::parse_quote!(*#name))));
        Self { format: syn::parse_quote!(#literal), ..self }
    }

    /// Makes an argument of each variable that the format string names, and says which arguments are counts.
    fn complete(&mut self) -> Vec<bool> {
        let found = self.literal().and_then(|it| Placeholders::of(&it.value())).unwrap_or_default();
        let span = self.format.span();
        let mut position = |argument: &Argument| match argument {
            Argument::Position(position) => *position,
            Argument::Name(name) => {
                let is_it =
                    |it: &(Option<Ident>, Expr)| it.0.as_ref().is_some_and(|it| it.unraw() == name);
                self.arguments.iter().position(is_it).unwrap_or_else(|| {
                    let needs_no_prefix = ["self", "Self", "super", "crate", "_"]
                        .contains(&name.as_str())
                        || syn::parse_str::<Ident>(name).is_ok();
                    let name = if needs_no_prefix {
                        Ident::new(name, span)
                    } else {
                        Ident::new_raw(name, span)
                    };
                    let path =
                        syn::ExprPath { attrs: Vec::new(), qself: None, path: name.clone().into() };
                    self.arguments.push((Some(name), Expr::Path(path)));
                    self.arguments.len() - 1
                })
            }
        };
        found.values.iter().for_each(|value| _ = position(value));
        let counts = Vec::from_iter(found.counts.iter().map(position));
        (0..self.arguments.len()).map(|index| counts.contains(&index)).collect()
    }
}

/// A walked message.
pub(super) struct Walked {
    /// Statements for the copy.
    pub(super) copy: TokenStream,
    /// The id of the format, and the trees of the arguments that the kernel computes.
    pub(super) tree: TokenStream,
}

impl Walk {
    /// `end` follows the text. A panic leaves out the arguments that a kernel may not be able to compute.
    pub(super) fn message(
        &mut self,
        mut message: Message,
        end: &str,
        is_panic: bool,
    ) -> syn::Result<Walked> {
        let (p, are_counts) = (private(), message.complete());
        let (mut copy, mut trees, mut carriers, mut arguments) =
            <(TokenStream, Vec<_>, Vec<_>, Vec<_>)>::default();
        for ((name, mut expr), is_count) in message.arguments.into_iter().zip(are_counts) {
            let (span, count) = (expr.span(), is_count.then(|| quote!(.count()?)));
            let value = if self.is_known_to_host(&expr) {
                quote!(#expr)
            } else if is_panic && !self.is_plain(&expr) {
                quote!(#p::Shown::MISSING #count)
            } else {
                let outer = std::mem::replace(&mut self.is_in_panic, is_panic);
                trees.push(self.expr(&mut expr)?);
                self.is_in_panic = outer;
                let witness = self.witnessed_place(&mut expr, span);
                let (p, witness, index) =
                    (private_at(span), self.detached(&witness), carriers.len());
                copy.extend(quote!(let _ = &#expr;));
                carriers.push(match is_panic {
                    true => quote_spanned!(span=> #witness.reported()),
                    false => quote_spanned!(span=> #p::printed(#witness)),
                });
                let carrier = format_ident!("__carrier{index}");
                quote!(#carrier.receive(__received, #index) #count)
            };
            let name = name.iter();
            arguments.push(quote!(#(#name =)* #value));
        }
        let (format, names) = (
            message.format,
            Vec::from_iter((0..carriers.len()).map(|index| format_ident!("__carrier{index}"))),
        );
        let id = self.list_constant(quote! {
            ({
                #(let #names = #carriers;)*
                #p::Constant::format(::std::vec![#(#names.encoding()),*], move |__received| {
                    ::core::option::Option::Some(::std::format!(#format, #(#arguments),*) + #end)
                })
            })
            .add_to
        });
        let trees = list(trees);
        Ok(Walked { copy, tree: quote!(#id, #trees) })
    }

    fn is_known_to_host(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Macro(call) if LITERAL_MACROS.contains(&last_name(&call.mac.path).0.as_str()) => {
                true
            }
            _ => self.is_constant(expr),
        }
    }

    /// Whether an argument of a panic is sure to compile for a kernel, and to ask nothing more of a device or of a
    /// `device_fn!`'s captures. Other arguments may use what only the host has.
    fn is_plain(&self, expr: &Expr) -> bool {
        let is_operand = |expr: &Expr| {
            self.is_plain(expr)
                || matches!(expr, Expr::Lit(_) | Expr::Path(_)) && self.is_constant(expr)
        };
        match expr {
            Expr::Path(path) => self.is_variable(path),
            Expr::Paren(it) => self.is_plain(&it.expr),
            Expr::Field(it) => self.is_plain(&it.base),
            Expr::Reference(it) => self.is_plain(&it.expr),
            Expr::Unary(it) => !matches!(it.op, UnOp::Not(_)) && self.is_plain(&it.expr),
            Expr::Cast(it) if let Type::Path(ty) = ungrouped(&it.ty) => {
                ty.path.get_ident().is_some_and(|ty| is_scalar(ty) && ty != "f64")
                    && self.is_plain(&it.expr)
            }
            Expr::Binary(it) if arithmetic(&it.op).is_some() => match self.is_plain(&it.left) {
                true => is_operand(&it.right),
                false => {
                    self.is_constant(&it.left) && is_operand(&it.left) && self.is_plain(&it.right)
                }
            },
            Expr::Index(it) if let Expr::Array(axes) = &*it.index => {
                self.is_plain(&it.expr) && axes.elems.iter().all(is_operand)
            }
            Expr::Index(it) => self.is_plain(&it.expr) && is_operand(&it.index),
            Expr::MethodCall(it) => {
                it.method == "len" && it.args.is_empty() && self.is_plain(&it.receiver)
            }
            Expr::Call(it)
                if let Expr::Path(function) = &*it.func
                    && !self.is_variable(function) =>
            {
                let name = single_name(function).map(Ident::to_string).unwrap_or_default();
                let along_x = name.strip_suffix("_y").or(name.strip_suffix("_z")).unwrap_or(&name);
                it.args.is_empty() && POSITIONS.contains(&along_x)
            }
            _ => false,
        }
    }
}

/// `dbg!` in terms of `eprintln!`.
pub(super) fn debug_print(call: &Macro) -> syn::Result<Expr> {
    let values = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)?;
    // Only tokens that have not been parsed keep their spacing.
    let (p, span, written) = (private(), call.path.span(), &call.tokens);
    let place = quote_spanned!(span=> ::core::file!(), ::core::line!(), ::core::column!());
    let each = values.iter().enumerate().map(|(index, value)| -> Expr {
        parse_quote_spanned! {span=> match (#value) { __shown => {
            ::std::eprintln!("[{}:{}:{}] {} = {:#?}", #place, const { #p::stringify_each!(#written)[#index] }, __shown);
            __shown
        } }}
    });
    Ok(match Vec::from_iter(each).as_slice() {
        [] => parse_quote_spanned!(span=> ::std::eprintln!("[{}:{}:{}]", #place)),
        [only] => only.clone(),
        all => parse_quote_spanned!(span=> (#(#all),*)),
    })
}
