//! Walks calls. In the copy a method gives way to its *sibling*, which has the same receiver and
//! parameters, so that rustc looks it up in the same way. A free function is found through the struct of its name.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Expr, ExprCall, ExprPath, Ident, parse_quote_spanned};

use super::expr::last_name;
use super::paths::{belongs_to_a_type, ends_capitalised, single_name};
use super::tree::{at, list, positions};
use super::{Origin, Walk};
use crate::mirrors::{mirror_of, sibling_name};
use crate::tokens::{private_at, refuse};

/// The free functions of other crates that kernels can call. rustc resolves the name, and lowering
/// checks that it found the function in question.
const FOREIGN_FUNCTIONS: [&str; 9] =
    ["min", "max", "swap", "replace", "take", "from_fn", "vec2", "vec3", "vec4"];

/// The struct that stands in for a function of another crate, if `path` may name one.
pub(super) fn std_function(path: &ExprPath) -> Option<TokenStream> {
    let (name, span) = last_name(&path.path);
    let (p, ident) = (private_at(span), &path.path.segments.last()?.ident);
    FOREIGN_FUNCTIONS.contains(&name.as_str()).then(|| quote_spanned!(span=> #p::functions::#ident))
}

/// The call of `__call` on the struct that shares the name of `path`, or on `fallback` if there is none.
pub(super) fn through_import(path: &ExprPath, fallback: &TokenStream, item: &Ident) -> TokenStream {
    let (mut plain, span) = (path.path.clone(), item.span());
    let arguments = plain.segments.last_mut().map(|last| std::mem::take(&mut last.arguments));
    quote_spanned! {span=> ({
        use #fallback as __Function;
        { use #plain as __Function; __Function #arguments::__call(*#item.place(&#path)) }
    })}
}

/// `Type::name` with the sibling in the method's place, and with its mirror in a trait's.
fn sibling_path(mut path: ExprPath, origin: Origin) -> ExprPath {
    if let Some(last) = path.path.segments.last_mut() {
        last.ident = sibling_name(&last.ident, origin);
    }
    let mut segments = Vec::from_iter(&path.path.segments);
    let (Some(method), Some(owner)) = (segments.pop(), segments.pop()) else { return path };
    let Some(mirror) = mirror_of(&owner.ident) else { return path };
    let (span, arguments) = (owner.ident.span(), &owner.arguments);
    match path.qself.as_ref().map(|qself| &qself.ty) {
        Some(ty) => parse_quote_spanned!(span=> <#ty as #mirror #arguments>::#method),
        None => parse_quote_spanned!(span=> #mirror #arguments::#method),
    }
}

impl Walk {
    /// Has rustc give advice if the call that should tie `witness` cannot be resolved.
    fn advise(&mut self, witness: &Ident) {
        if self.origin == Origin::User {
            self.witnesses.probe(quote_spanned!(witness.span()=> #witness.check();));
        }
    }

    pub(super) fn method(&mut self, expr: &mut Expr) -> syn::Result<TokenStream> {
        let Expr::MethodCall(call) = expr else { return self.expr(expr) };
        let (span, receiver) = (call.method.span(), self.expr(&mut call.receiver)?);
        if self.is_in_panic {
            // No other method gets here.
            let len = self.intrinsic(quote!(Len));
            return Ok(quote!(E::Call(#len, &[E::Borrow(&#receiver, false)])));
        }
        let arguments = self.arguments(call.args.iter_mut())?;
        let (witness, callee) = self.callee(span);
        self.advise(&witness);
        self.calls_methods = true;
        call.method = sibling_name(&call.method, self.origin);
        *expr = Expr::Verbatim(quote_spanned!(span=> #call.tie(#witness)));
        Ok(at(span, quote!(E::Method(#callee, &#receiver, #arguments))))
    }

    pub(super) fn call(&mut self, expr: &mut Expr) -> syn::Result<TokenStream> {
        let Expr::Call(call) = expr else { return self.expr(expr) };
        let path = match &*call.func {
            Expr::Path(path) if !self.is_variable(path) => path.clone(),
            _ => {
                let (function, span) = (self.expr(&mut call.func)?, call.paren_token.span.open());
                let arguments = self.arguments(call.args.iter_mut())?;
                return Ok(at(span, quote!(E::CallValue(&#function, #arguments))));
            }
        };
        if single_name(&path).is_some_and(|name| Some(name) == self.name.as_ref()) {
            return refuse(
                path,
                "devices have no call stack, so kernels cannot recurse; write a loop",
            );
        }
        let (_, span) = last_name(&path.path);
        if ends_capitalised(&path) {
            let (tree, copy) = self.construct(call, &path)?;
            *expr = Expr::Verbatim(copy);
            return Ok(at(span, tree));
        }
        let arguments = self.arguments(call.args.iter_mut())?;
        let callee = if belongs_to_a_type(&path) {
            let (witness, callee) = self.callee(span);
            self.advise(&witness);
            *call.func = Expr::Path(sibling_path(path, self.origin));
            *expr = Expr::Verbatim(quote_spanned!(span=> #call.tie(#witness)));
            callee
        } else {
            self.free_function(&mut call.func, &path, span)
        };
        Ok(at(span, quote!(E::Call(#callee, #arguments))))
    }

    /// The copy still calls the function itself, whose signature gives its struct the same generics.
    fn free_function(&mut self, function: &mut Expr, path: &ExprPath, span: Span) -> usize {
        let (witness, item) = (self.witness(span), self.witness(span));
        let found = match std_function(path) {
            // Only `global_id` and its kin get here. Lowering notices if the name stands for another function.
            _ if self.is_in_panic => {
                let p = private_at(span);
                quote_spanned!(span=> ({ #item.place(&#path); #p::position::#path::__call(#p::position::#path) }))
            }
            Some(fallback) => through_import(path, &fallback, &item),
            None => quote_spanned!(span=> #path::__call(*#item.place(&#path))),
        };
        // As the value of the block, the function would be coerced, and no longer tell a closure its parameters' types.
        *function = Expr::Verbatim(quote_spanned!(span=> ({ #found.tie(#witness); #item }.any())));
        self.advise(&witness);
        match self.origin {
            Origin::User => self.read_callee("named", &[&witness, &item], span),
            Origin::Builtin => self.read_callee("callee", &[&witness], span),
        }
    }

    /// A tuple struct, a variant, or a function with a capital. Each has a type that a pattern can name.
    fn construct(
        &mut self,
        call: &mut ExprCall,
        path: &ExprPath,
    ) -> syn::Result<(TokenStream, TokenStream)> {
        let values = call.args.iter_mut().map(|argument| self.stored(argument));
        let fields = positions(values.collect::<syn::Result<_>>()?, &call)?;
        let ((name, span), arguments) = (last_name(&path.path), &call.args);
        let (p, (witness, callee)) = (private_at(span), self.callee(span));
        let (item, result) = (self.witness(span), self.witness(span));
        let copy = quote_spanned! {span=> ({
            let __named @ #path { .. } = #p::any() else { loop {} };
            __named.__called(*#item.place(&#path), #result).tie(#witness);
            #result.see(#item.any()(#arguments))
        })};
        Ok((quote!(E::Record { path: Some((#callee, #name)), fields: #fields, rest: None }), copy))
    }

    fn arguments<'a>(
        &mut self,
        all: impl Iterator<Item = &'a mut Expr>,
    ) -> syn::Result<TokenStream> {
        all.map(|argument| self.argument(argument)).collect::<syn::Result<Vec<_>>>().map(list)
    }

    /// An argument may be a method, such as `f32::max`.
    fn argument(&mut self, argument: &mut Expr) -> syn::Result<TokenStream> {
        let Expr::Path(path) = argument else { return self.expr(argument) };
        let (_, span) = last_name(&path.path);
        if ends_capitalised(path) || !belongs_to_a_type(path) {
            return self.expr(argument);
        }
        let (p, (witness, callee)) = (private_at(span), self.callee(span));
        let sibling = sibling_path(path.clone(), self.origin);
        self.advise(&witness);
        *argument =
            Expr::Verbatim(quote_spanned!(span=> #p::method_value(#path, #sibling, #witness)));
        Ok(quote!(E::Function(#callee)))
    }
}
