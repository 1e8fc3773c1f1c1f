//! Walks paths and literals, and all else that the host computes.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprPath, Ident, Lit, Stmt, UnOp};

use super::Walk;
use super::expr::last_name;
use crate::tokens::{is_capitalised, is_scalar, private, private_at};

/// Whether a path is `Type::name`, going by the convention for names.
pub(super) fn belongs_to_a_type(path: &ExprPath) -> bool {
    let owner = path.path.segments.iter().rev().nth(1).map(|segment| &segment.ident);
    path.qself.is_some() || owner.is_some_and(|name| is_scalar(name) || is_capitalised(name))
}

pub(super) fn ends_capitalised(path: &ExprPath) -> bool {
    path.path.segments.last().is_some_and(|last| is_capitalised(&last.ident))
}

pub(super) fn single_name(path: &ExprPath) -> Option<&Ident> {
    path.path.get_ident().filter(|_| path.qself.is_none())
}

/// Whether the call is one that has the same result everywhere.
fn is_constant_call(call: &ExprCall) -> bool {
    let Expr::Path(function) = &*call.func else { return false };
    let (name, _) = last_name(&function.path);
    call.args.is_empty()
        && (name == "size_of"
            || name == "align_of"
            || (name == "default" && belongs_to_a_type(function)))
}

impl Walk {
    pub(super) fn is_variable(&self, path: &ExprPath) -> bool {
        single_name(path).is_some_and(|name| self.scope.has(name))
    }

    /// Whether rustc can compute the expression on the host, in the type that it inferred.
    ///
    /// That takes in a sign and a cast, which decide the type and range of a literal under them.
    pub(super) fn is_constant(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Lit(_) | Expr::Const(_) => true,
            Expr::Macro(call) => call.mac.path.is_ident("cfg"),
            Expr::Path(path) if self.is_variable(path) => false,
            Expr::Path(path) => match single_name(path) {
                Some(name) => {
                    name != "None" && (is_capitalised(name) || self.const_params.contains(name))
                }
                None => ends_capitalised(path) || belongs_to_a_type(path),
            },
            Expr::Call(call) => is_constant_call(call),
            Expr::Array(array) => array.elems.iter().all(|element| self.is_constant(element)),
            Expr::Cast(cast) => self.is_constant(&cast.expr),
            Expr::Paren(inner) => self.is_constant(&inner.expr),
            Expr::Unary(unary) => {
                !matches!(unary.op, UnOp::Deref(_)) && self.is_constant(&unary.expr)
            }
            Expr::Block(it) => {
                matches!(&*it.block.stmts, [Stmt::Expr(only, None)] if self.is_constant(only))
            }
            _ => false,
        }
    }

    /// Lists a scalar whose type needs no inference, and gives its id.
    pub(super) fn host_scalar(&mut self, value: TokenStream) -> usize {
        let p = private();
        self.list_constant(quote!(#p::Witness::NEW.scalar(#value).add_to))
    }

    /// Likewise for any constant.
    pub(super) fn host_value(&mut self, value: &impl ToTokens) -> usize {
        let (span, p) = (value.span(), private_at(value.span()));
        self.list_constant(
            quote_spanned!(span=> #p::Witness::of(&(#value)).constant(&(#value)).add_to),
        )
    }

    pub(super) fn constant(&mut self, expr: &mut Expr) -> TokenStream {
        let (span, value) = (expr.span(), expr.to_token_stream());
        let id = match expr {
            _ if self.is_in_panic => {
                let witness = self.witnessed_place(expr, span);
                let witness = self.detached(&witness);
                self.list_constant(
                    quote_spanned!(span=> #witness.constant_if_any(&(#value)).add_to),
                )
            }
            Expr::Lit(syn::ExprLit { lit: Lit::Int(_) | Lit::Float(_) | Lit::Bool(_), .. })
            | Expr::Cast(_) => {
                let witness = self.witnessed(expr, span);
                self.list_constant(quote_spanned!(span=> #witness.scalar(#value).add_to))
            }
            _ => {
                let witness = self.witnessed_place(expr, span);
                let witness = self.detached(&witness);
                // By reference, since a table may be larger than the stack.
                self.list_constant(quote_spanned!(span=> #witness.constant(&(#value)).add_to))
            }
        };
        quote!(E::Constant(#id))
    }

    /// The same witness for the list of constants, which is `'static` even if the witness's type is not.
    pub(super) fn detached(&mut self, witness: &Ident) -> TokenStream {
        let copy = format_ident!("{witness}_again", span = witness.span());
        self.statements.extend(quote!(let #copy = #witness.detached();));
        quote_spanned!(witness.span()=> #copy())
    }

    /// A variable, `None`, or something in lower case that may be a function or a constant.
    pub(super) fn path(&mut self, expr: &mut Expr) -> syn::Result<TokenStream> {
        let Expr::Path(path) = expr.clone() else { return self.expr(expr) };
        if let Some(name) = single_name(&path) {
            self.scope.capture_from_host(name);
            if let Some(id) = self.scope.resolve(name) {
                return Ok(quote!(E::Local(#id)));
            }
            if name == "None" {
                *expr = syn::parse_quote!(#name {});
                return self.expr(expr);
            }
        }
        let (_, span) = last_name(&path.path);
        let (p, (function, value)) = (private_at(span), (self.witness(span), self.witness(span)));
        let fallback =
            super::calls::std_function(&path).unwrap_or_else(|| quote!(#p::NotAFunction));
        let found = super::calls::through_import(&path, &fallback, &value);
        *expr = Expr::Verbatim(quote_spanned!(span=> ({ #found.tie(#function); #value.any() })));
        let (function, value) = (self.detached(&function), self.detached(&value));
        let id = self.list_constant(
            quote_spanned!(span=> #function.or_value(#value).constant(&#path).add_to),
        );
        Ok(quote!(E::Constant(#id)))
    }
}
