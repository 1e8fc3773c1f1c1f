//! What `device_fn!` expands to: the closure, the values that it captures, and its source.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Block, Expr, ExprClosure, Generics, Pat, ReturnType, parse_quote};

use crate::cfg::FirstCondition;
use crate::tokens::{private, refuse};
use crate::walk::{Origin, Outcome, Parenthesise, Source, Walked, without_hints};

pub(crate) fn expand(mut closure: ExprClosure) -> syn::Result<TokenStream> {
    let mut first = FirstCondition::default();
    first.visit_expr_closure_mut(&mut closure);
    if let Some(condition) = first.0 {
        return refuse(condition, "use `cfg!` here, or move this code to a `#[device]` function");
    }
    Parenthesise.visit_expr_closure_mut(&mut closure);
    let typed = |input: &Pat| match input {
        Pat::Type(param) => Ok(param.clone()),
        _ => refuse(input, "give this parameter a type, as in `|a: f32| ..`"),
    };
    let body: Block = match &*closure.body {
        Expr::Block(body) if body.label.is_none() => body.block.clone(),
        body => parse_quote!({ #body }),
    };
    let (p, captures) = (private(), format_ident!("__captures"));
    let source = Source {
        origin: Origin::User,
        site: Some(closure.inputs_begin.span()),
        name: None,
        name_if_never_inlined: None,
        generics: &Generics::default(),
        is_unsafe: false,
        params: closure.inputs.iter().map(typed).collect::<syn::Result<_>>()?,
        result: match &closure.output {
            ReturnType::Type(_, ty) => Outcome::Type(ty.clone()),
            ReturnType::Default => Outcome::ArgumentOf(quote!(__result.see)),
        },
        body: body.clone(),
        requirement: None,
        captures: Some(captures.clone()),
    };
    let arguments = Vec::from_iter(source.params.iter().map(|_| quote!(#p::any())));
    let Walked { inference, callee, captured } = source.walk()?;
    let body = without_hints(body);
    *closure.body = if matches!(*closure.body, Expr::Block(_)) {
        parse_quote!(#body)
    } else {
        parse_quote!({ #body })
    };
    closure.capture.get_or_insert_default();
    // The first branch has rustc infer the witnesses from the host's closure before it checks the copy.
    Ok(quote! {{
        let __captured = (#(#captured,)*);
        #[allow(unused_braces)]
        let __closure = (#closure,);
        let __returned = #p::Witness::returned_by(|| (__closure.0)(#(#arguments),*));
        #p::with_source(__closure, __captured, __returned, const {
            let (#captures, __result) = (#p::Witness::NEW, #p::Witness::NEW);
            if false {
                #p::ClosureSource { types: (#captures, __result), callee: #p::Callee::Missing }
            } else {
                #inference
                #p::ClosureSource { types: (#captures, __result), callee: #callee }
            }
        })
    }})
}
