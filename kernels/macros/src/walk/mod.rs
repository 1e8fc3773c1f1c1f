//! Turns a function's body into a constant expression for its `Callee`.
//!
//! That has the body's syntax tree, and lists of what only rustc knows: the function that each call and
//! operator refers to, and the type of each literal. To learn those, the walk edits a copy of the body in
//! place, so that whatever has such a type passes through a *witness*. The copy goes into a closure that is
//! never called, inference gives each witness its type, and the lists read the witnesses outside that closure.
//! Each step of the walk returns the tokens of its part of the tree.
//!
//! The copy starts with `loop {}`, so rustc checks its types and not its borrows.

mod calls;
mod closures;
mod control;
mod expr;
mod loops;
mod messages;
mod operators;
mod paths;
mod patterns;
mod placeholders;
mod prepare;
mod scope;
mod std_macros;
mod tree;
mod witnesses;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::visit_mut::VisitMut;
use syn::{Block, Expr, Generics, Ident, Pat, PatType};

use self::prepare::Prepare;
pub(crate) use self::prepare::{Parenthesise, without_hints};
use self::scope::Scope;
use self::tree::list;
use self::witnesses::Witnesses;
pub(crate) use crate::mirrors::Origin;
use crate::tokens::{no_lints, private, private_at};

/// A function to walk.
pub(crate) struct Source<'a> {
    pub(crate) origin: Origin,
    /// Where its name is, or `None` if its faults are reported at its caller.
    pub(crate) site: Option<Span>,
    /// Its name, if calling that would be recursion.
    pub(crate) name: Option<&'a Ident>,
    /// Its name, if it is not to be inlined.
    pub(crate) name_if_never_inlined: Option<String>,
    pub(crate) generics: &'a Generics,
    pub(crate) is_unsafe: bool,
    pub(crate) params: Vec<PatType>,
    pub(crate) result: Outcome,
    pub(crate) body: Block,
    /// An expression for the witness of a constant that has to evaluate before the function can be used.
    pub(crate) requirement: Option<TokenStream>,
    /// For a `device_fn!`, the witness of its captures, which become its first parameter.
    pub(crate) captures: Option<Ident>,
}

/// How a function's result gets its type.
pub(crate) enum Outcome {
    Type(Box<syn::Type>),
    /// As the parameter of this function.
    ArgumentOf(TokenStream),
}

/// A walked function.
pub(crate) struct Walked {
    /// Statements that declare the witnesses and have rustc infer their types.
    pub(crate) inference: TokenStream,
    /// An expression for the `Callee`, which must be the value of a constant to live long enough.
    pub(crate) callee: TokenStream,
    /// The variables that a `device_fn!` captures.
    pub(crate) captured: Vec<Ident>,
}

impl Source<'_> {
    pub(crate) fn callee(self) -> syn::Result<TokenStream> {
        self.walk().map(|Walked { inference, callee, .. }| quote!({ #inference #callee }))
    }

    pub(crate) fn walk(mut self) -> syn::Result<Walked> {
        let mut prepare = Prepare::new(self.origin, self.generics);
        self.params.iter_mut().for_each(|param| prepare.visit_pat_type_mut(param));
        if let Outcome::Type(ty) = &mut self.result {
            prepare.visit_type_mut(ty);
        }
        prepare.visit_block_mut(&mut self.body);
        prepare.finish()?;

        let mut walk = Walk::new(&self);
        let (mut params, mut copy) = (self.params.clone(), self.body.clone());
        let (mut patterns, mut bindings) = (Vec::new(), TokenStream::new());
        for PatType { pat, ty, .. } in &mut params {
            let p = private();
            let (pattern, binding) = walk.parameter(pat, quote!(#p::any::<#ty>()))?;
            patterns.push(pattern);
            bindings.extend(binding);
        }
        let body = walk.block(&mut copy).map(|body| walk.returned(body))?;
        if let Some(requirement) = &self.requirement {
            let (witness, _) = walk.callee(Span::call_site());
            walk.witnesses.probe(quote!(#witness.same(#requirement);));
        }
        let (captured, captures) = walk.captured_by_host();
        if let Some(witness) = &self.captures {
            patterns.insert(0, captures?);
            bindings = quote!(let (#(#captured,)*) = #witness.any(); #bindings);
        }

        let (p, no_lints) = (private(), no_lints());
        let probes = walk.witnesses.take_probes();
        let copy = self.dead_closure(&walk.result, bindings, &copy, &probes);
        let look_alikes = (walk.calls_methods && self.origin == Origin::User)
            .then(|| self.look_alikes(&walk.witness(Span::call_site()), &captured));
        let (first, batches, statements) =
            (walk.witnesses.first(), walk.witnesses.all_batches(), &walk.statements);
        let inference = quote! {
            #first
            #no_lints
            let _ = { use #p::methods::*; #copy; #look_alikes };
            #batches
            #statements
        };
        Ok(Walked {
            inference,
            callee: walk.function(self.site, self.name_if_never_inlined, patterns, body),
            captured,
        })
    }

    fn dead_closure(
        &self,
        result: &Ident,
        bindings: TokenStream,
        body: &Block,
        probes: &TokenStream,
    ) -> TokenStream {
        let p = private();
        let typed = match &self.result {
            Outcome::Type(ty) => quote!(#result.see(#p::any::<#ty>());),
            Outcome::ArgumentOf(function) => quote!(#function(#result.any());),
        };
        let safety = self.is_unsafe.then(|| quote!(unsafe));
        quote!(|| { loop {} #typed #bindings return #result.see(#safety #body); #probes #result.any() })
    }

    /// The body once more, with traits in scope that have the real names of the language's methods. Where
    /// a trait of the user's would take a call away from such a method, rustc finds that call ambiguous.
    fn look_alikes(&self, result: &Ident, captured: &[Ident]) -> TokenStream {
        let (p, params) = (private(), &self.params);
        let captures = self.captures.iter();
        let bindings = quote! {
            use #p::look_alikes::*;
            #(let #params = #p::any();)*
            return #result.any();
        };
        let captured = quote!((#(#captured,)*));
        let bindings = quote!(#(let #captured = #captures.any();)* #bindings);
        self.dead_closure(result, bindings, &without_hints(self.body.clone()), &quote!())
    }
}

struct Walk {
    origin: Origin,
    /// The name of the function, if calling that would be recursion.
    name: Option<Ident>,
    const_params: Vec<Ident>,
    scope: Scope,
    /// The witness of what the innermost function or closure returns.
    result: Ident,
    calls_methods: bool,
    /// Whether it is in an argument of a panic, where an operator, a call or a constant may be one that only the host has. Lowering then leaves that
    /// argument out.
    is_in_panic: bool,

    witnesses: Witnesses,
    /// Statements for after the copy.
    statements: TokenStream,
    callees: Vec<TokenStream>,
    types: Vec<TokenStream>,
    /// Statements that each add one constant to `__constants`.
    constants: TokenStream,
    constant_count: usize,
}

impl Walk {
    fn new(source: &Source<'_>) -> Self {
        let mut witnesses = Witnesses::default();
        Self {
            origin: source.origin,
            name: source.name.cloned(),
            const_params: source.generics.const_params().map(|it| it.ident.clone()).collect(),
            scope: Scope::new(source.captures.is_some()),
            result: witnesses.add(Span::call_site()),
            witnesses,
            calls_methods: false,
            is_in_panic: false,
            statements: TokenStream::new(),
            callees: Vec::new(),
            types: Vec::new(),
            constants: TokenStream::new(),
            constant_count: 0,
        }
    }

    /// Declares a witness of a type that is yet to be inferred.
    fn witness(&mut self, at: Span) -> Ident {
        self.witnesses.add(at)
    }

    /// Replaces `expr` with the same value, passed through a new witness.
    fn witnessed(&mut self, expr: &mut Expr, at: Span) -> Ident {
        let witness = self.witness(at);
        *expr = Expr::Verbatim(quote_spanned!(at=> #witness.see(#expr)));
        witness
    }

    /// The same for a place, which is not moved.
    fn witnessed_place(&mut self, expr: &mut Expr, at: Span) -> Ident {
        let witness = self.witness(at);
        *expr = Expr::Verbatim(quote_spanned!(at=> (*#witness.place(&(#expr)))));
        witness
    }

    /// Lists the callee that the library's function `reader` finds from some witnesses, and gives its id.
    fn read_callee(&mut self, reader: &str, witnesses: &[&Ident], at: Span) -> usize {
        let (p, reader) = (private_at(at), Ident::new(reader, at));
        self.callees.push(quote_spanned!(at=> #p::#reader(#(#witnesses),*)));
        self.callees.len() - 1
    }

    /// Lists an intrinsic, whatever the types of its operands are.
    fn intrinsic(&mut self, intrinsic: TokenStream) -> usize {
        let p = private();
        self.callees.push(quote!(#p::Callee::Intrinsic(#p::Intrinsic::#intrinsic)));
        self.callees.len() - 1
    }

    /// Declares a witness of a function, and lists that function.
    fn callee(&mut self, at: Span) -> (Ident, usize) {
        let witness = self.witness(at);
        let id = self.read_callee("callee", &[&witness], at);
        (witness, id)
    }

    /// Lists the function behind `call`, which is a call of a sibling for the end of the copy.
    fn probe(&mut self, call: TokenStream, at: Span) -> usize {
        let witness = self.witnesses.tied_by(at, |it| quote_spanned!(at=> #call.tie(#it);));
        self.read_callee("callee", &[&witness], at)
    }

    fn type_of(&mut self, witness: &Ident) -> usize {
        self.types.push(quote!(#witness.name()));
        self.types.len() - 1
    }

    fn list_constant(&mut self, constant: TokenStream) -> usize {
        self.constants.extend(quote!(#constant(__constants);));
        self.constant_count += 1;
        self.constant_count - 1
    }

    /// The pattern of a parameter, and the statement that binds `argument` to it in the copy.
    fn parameter(
        &mut self,
        pattern: &mut Pat,
        argument: impl ToTokens,
    ) -> syn::Result<(TokenStream, TokenStream)> {
        let witness = self.witness(Span::call_site());
        let (ty, tree) = (self.type_of(&witness), self.irrefutable(pattern)?);
        Ok((quote!(P::Typed(#ty, &#tree)), quote!(let #pattern = #witness.see(#argument);)))
    }

    /// A value that the innermost function or closure returns.
    fn returned(&mut self, tree: TokenStream) -> TokenStream {
        let ty = self.type_of(&self.result.clone());
        quote!(E::Coerced(#ty, &#tree))
    }

    fn function(
        self,
        site: Option<Span>,
        name_if_never_inlined: Option<String>,
        params: Vec<TokenStream>,
        body: TokenStream,
    ) -> TokenStream {
        let (p, no_lints, params) = (private(), no_lints(), list(params));
        let file = tree::optional(site.map(|span| quote_spanned!(span=> ::core::file!())));
        let name = tree::optional(name_if_never_inlined.map(|name| quote!(#name)));
        let (callees, types, constants) = (list(self.callees), list(self.types), self.constants);
        let constants = match self.constant_count {
            0 => quote!(None),
            _ => quote!(Some(&move |__constants: &mut ::std::vec::Vec<#p::Constant>| {
                #no_lints
                let () = { use #p::constants::*; #constants };
            })),
        };
        let (used_once, reassigned) = (self.scope.used_once(), self.scope.reassigned());
        quote! {
            #p::Callee::Function(&#p::Function {
                code: {
                    #no_lints
                    static CODE: #p::Code = {
                        use ::core::option::Option::{None, Some};
                        use #p::{Arm, Closure, Expr as E, Limit, Local, Loop, Operation, Operator, Pattern as P};
                        #p::Code { file: #file, name_if_never_inlined: #name, params: #params, body: #body, used_once: &[#(#used_once),*], reassigned: &[#(#reassigned),*] }
                    };
                    &CODE
                },
                callees: #callees,
                types: #types,
                constants: ::core::option::Option::#constants,
            })
        }
    }
}
