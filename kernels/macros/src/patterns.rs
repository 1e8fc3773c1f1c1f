//! Walks patterns, and brings their variables into scope.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{
    Expr, Lit, Pat, PatIdent, PatRange, RangeLimits, Token, UnOp, parse_quote, parse_quote_spanned,
};

use crate::signature::is_single_reference;
use crate::tree::{
    binding, boxed, coerced, field_name, fields, list, pattern_node, positions, private,
    private_at, refuse, refuse_cfg, wild,
};
use crate::walk::Walk;

pub(crate) fn tuple(parts: Vec<TokenStream>, whole: impl ToTokens) -> syn::Result<TokenStream> {
    positions(parts, whole).map(|parts| pattern_node(quote!(Fields(#parts))))
}

pub(crate) fn elements(parts: Vec<TokenStream>) -> TokenStream {
    let parts = list(parts);
    pattern_node(quote!(Elements(#parts)))
}

/// `Some(value)` or `Ok(value)` if it is `present`, and `None` or `Err(value)` if not.
fn optional(present: bool, value: TokenStream) -> TokenStream {
    let (p, present) = (private(), i128::from(present));
    let flag = pattern_node(quote!(Range(#present, #present)));
    let parts = fields([(quote!(#p::PRESENT), flag), (quote!(#p::VALUE), value)]);
    pattern_node(quote!(Fields(#parts)))
}

impl Walk {
    /// The pattern of a parameter, `let` or `for`, in which every name is a new variable's.
    pub(crate) fn irrefutable(&mut self, pattern: &mut Pat) -> syn::Result<TokenStream> {
        self.pattern(pattern, false)
    }

    /// In a `refutable` pattern, a name that starts with a capital is a constant's.
    pub(crate) fn pattern(
        &mut self,
        pattern: &mut Pat,
        refutable: bool,
    ) -> syn::Result<TokenStream> {
        let span = pattern.span();
        let exactly = |value: TokenStream| pattern_node(quote!(Range(#value, #value)));
        Ok(match pattern {
            Pat::Wild(_) => wild(),
            Pat::Paren(inner) => self.pattern(&mut inner.pat, refutable)?,
            Pat::Type(typed) => {
                let inner = self.pattern(&mut typed.pat, refutable)?;
                if is_single_reference(&typed.ty) { coerced(inner) } else { inner }
            }
            Pat::Ident(name) if refutable && name.ident == "None" => none(pattern),
            Pat::Path(path) if path.path.segments.last().is_some_and(|it| it.ident == "None") => {
                none(pattern)
            }
            Pat::Ident(name) if refutable && is_constant(name) => exactly(discrete(&name.ident)),
            Pat::Ident(name) => self.variable(name, refutable)?,
            Pat::Path(path) => exactly(discrete(path)),
            Pat::Lit(literal) => exactly(limit(&Expr::Lit(literal.clone()))?),
            Pat::Range(range) => self::range(range)?,
            Pat::Or(choices) => {
                let before = self.scope.len();
                let all = list(self.patterns(choices.cases.iter_mut(), refutable)?);
                if self.scope.len() > before {
                    return refuse(
                        choices,
                        "kernels do not bind names inside `|`; write an arm for each",
                    );
                }
                pattern_node(quote!(Or(#all)))
            }
            Pat::Reference(reference) => {
                let inner = boxed(self.pattern(&mut reference.pat, refutable)?);
                pattern_node(quote!(Deref(#inner)))
            }
            Pat::Slice(slice) => elements(self.patterns(slice.elems.iter_mut(), refutable)?),
            Pat::Tuple(parts) => tuple(self.leading(&mut parts.elems, refutable)?, parts)?,
            Pat::TupleStruct(record) => {
                let mut parts = self.leading(&mut record.elems, refutable)?;
                let name = record.path.segments.last().map(|it| it.ident.to_string());
                // The copy names the real variant, so that a look-alike fails to build.
                record.path = match name.as_deref() {
                    Some("Some") => parse_quote_spanned!(span=> ::core::option::Option::Some),
                    Some("Ok") => parse_quote_spanned!(span=> ::core::result::Result::Ok),
                    Some("Err") => parse_quote_spanned!(span=> ::core::result::Result::Err),
                    _ => return tuple(parts, record),
                };
                optional(name.as_deref() != Some("Err"), parts.pop().unwrap_or_else(wild))
            }
            Pat::Struct(record) => {
                let field = |field: &mut syn::FieldPat| {
                    refuse_cfg(&field.attrs)?;
                    field.colon_token.get_or_insert_default();
                    Ok((field_name(&field.member), self.pattern(&mut field.pat, refutable)?))
                };
                let parts =
                    fields(record.fields.iter_mut().map(field).collect::<syn::Result<Vec<_>>>()?);
                pattern_node(quote!(Fields(#parts)))
            }
            Pat::Rest(_) => {
                return refuse(
                    pattern,
                    "kernels support `..` only at the end of a tuple or struct; write `_` for each part",
                );
            }
            _ => {
                return refuse(
                    pattern,
                    "kernels do not support this pattern; use names, literals, ranges, tuples, arrays and structs",
                );
            }
        })
    }

    fn variable(&mut self, name: &mut PatIdent, refutable: bool) -> syn::Result<TokenStream> {
        if let Some(by_ref) = name.by_ref {
            return refuse(by_ref, "kernels do not support `ref`; match on a reference instead");
        }
        let inner = match &mut name.subpat {
            Some((_, inner)) => self.pattern(inner, refutable)?,
            None => wild(),
        };
        // With `@ _`, a constant in lower case fails to build, and is not taken for a variable.
        name.subpat.get_or_insert_with(|| (<Token![@]>::default(), parse_quote!(_)));
        let id = self.new_id();
        self.scope.push((name.ident.clone(), id));
        Ok(binding(id, &name.ident.unraw().to_string(), name.mutability.is_some(), inner))
    }

    fn patterns<'a>(
        &mut self,
        patterns: impl Iterator<Item = &'a mut Pat>,
        refutable: bool,
    ) -> syn::Result<Vec<TokenStream>> {
        patterns.map(|pattern| self.pattern(pattern, refutable)).collect()
    }

    /// The parts of a tuple, up to a final `..`.
    fn leading(
        &mut self,
        parts: &mut Punctuated<Pat, Token![,]>,
        refutable: bool,
    ) -> syn::Result<Vec<TokenStream>> {
        let len = parts.len() - usize::from(matches!(parts.last(), Some(Pat::Rest(_))));
        self.patterns(parts.iter_mut().take(len), refutable)
    }
}

fn none(pattern: &mut Pat) -> TokenStream {
    *pattern = parse_quote_spanned!(pattern.span()=> ::core::option::Option::None);
    optional(false, wild())
}

fn is_constant(name: &PatIdent) -> bool {
    let is_bare = name.subpat.is_none() && name.mutability.is_none();
    is_bare && name.ident.unraw().to_string().starts_with(char::is_uppercase)
}

fn range(range: &PatRange) -> syn::Result<TokenStream> {
    let start = range.start.as_deref().map_or(Ok(quote!(i128::MIN)), limit)?;
    let end = range.end.as_deref().map_or(Ok(quote!(i128::MAX)), limit)?;
    let beyond = i128::from(matches!(range.limits, RangeLimits::HalfOpen(_)));
    Ok(pattern_node(quote!(Range(#start, #end - #beyond))))
}

/// A literal or a constant, as an `i128`.
fn limit(expr: &Expr) -> syn::Result<TokenStream> {
    match expr {
        Expr::Paren(inner) => limit(&inner.expr),
        Expr::Unary(negated) if matches!(negated.op, UnOp::Neg(_)) => {
            limit(&negated.expr).map(|it| quote!(-#it))
        }
        Expr::Lit(syn::ExprLit { lit: Lit::Int(number), .. }) => {
            number.base10_parse::<i128>().map(|number| quote!(#number))
        }
        _ => Ok(discrete(expr)),
    }
}

fn discrete(value: impl ToTokens) -> TokenStream {
    let p = private_at(value.span());
    quote_spanned!(value.span()=> #p::discrete(#value))
}
