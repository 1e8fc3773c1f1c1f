//! Walks a function's body: resolves its names, and emits the code that builds its syntax tree.
//!
//! The walk edits a copy of the body in place, passing through a witness whatever has a type that
//! the tree needs. Each step returns the tokens that build its part of the tree.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::visit_mut::VisitMut;
use syn::{Block, Ident, Lifetime, Pat, PatType, ReturnType};

use crate::signature::{Declaration, is_single_reference};
use crate::tree::{binding, coerced, declare, list, node, private, private_at, sequence, wild};

/// Whose function it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    User,
    /// The language's own, which may skip checks and reports its faults at its caller.
    Builtin,
}

/// An expression, which can be a constant's, for a closure that gives the `syntax::Function`.
pub(crate) fn source(
    function: &Declaration,
    block: &Block,
    origin: Origin,
) -> syn::Result<TokenStream> {
    let sig = &function.sig;
    let (mut params, mut output, mut block) =
        (function.params.clone(), sig.output.clone(), block.clone());
    let mut erase = Erase(sig.generics.lifetimes().map(|it| it.lifetime.clone()).collect());
    params.iter_mut().for_each(|param| erase.visit_pat_type_mut(param));
    erase.visit_return_type_mut(&mut output);
    erase.visit_block_mut(&mut block);

    let is_unsafe = function.is_unsafe() || origin == Origin::Builtin;
    let mut walk = Walk { function: Some(sig.ident.clone()), is_unsafe, ..Walk::default() };
    let mut params: Vec<Pat> =
        params.into_iter().map(|it| Pat::Type(PatType { attrs: Vec::new(), ..it })).collect();
    let patterns = params.iter_mut().map(|param| walk.irrefutable(param));
    let patterns = list(patterns.collect::<syn::Result<Vec<_>>>()?);
    let mut body = walk.block(&mut block, Use::Operand)?;
    if let ReturnType::Type(_, ty) = &output
        && is_single_reference(ty)
    {
        let id = walk.new_id();
        let result = declare(coerced(binding(id, "result", false, wild())), Some(body));
        body = sequence(vec![result], Some(node(quote!(Local(#id)))));
    }

    let p = private();
    let tracks_caller = function.attrs.iter().any(|attr| attr.path().is_ident("track_caller"));
    let file = match tracks_caller || origin == Origin::Builtin {
        true => quote!(None),
        false => quote_spanned!(sig.ident.span()=> Some(::core::file!())),
    };
    let Walk { witnesses, callees, .. } = walk;
    Ok(quote! {{
        #[allow(warnings, unused, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        let source = {
            use #p::{Overloaded as _, Receiver as _};
            #(#witnesses)*
            let _ = || #output {
                #(let #params = #p::any();)*
                #block
            };
            #(#callees)*
            move || #p::Function { file: ::core::option::Option::#file, params: #patterns, body: #body }
        };
        source
    }})
}

/// Leaves a function's own lifetimes to inference.
struct Erase(Vec<Lifetime>);

impl VisitMut for Erase {
    fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
        reference.lifetime.take_if(|lifetime| self.0.contains(lifetime));
        self.visit_type_mut(&mut reference.elem);
    }
}

/// What becomes of an expression's value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    /// It is discarded, or something around it checks that kernels can hold it.
    Checked,
    /// It is bound or passed on, so a choice between references has to be refused here.
    Operand,
}

/// A loop or labelled block around the expression being walked.
pub(crate) struct Exit {
    pub(crate) label: Option<Lifetime>,
    pub(crate) is_loop: bool,
    pub(crate) target: usize,
}

#[derive(Default)]
pub(crate) struct Walk {
    /// The name of the function.
    pub(crate) function: Option<Ident>,
    /// Whether the walk is in an `unsafe` block or function.
    pub(crate) is_unsafe: bool,
    /// The variables in scope with their ids, innermost last.
    pub(crate) scope: Vec<(Ident, usize)>,
    pub(crate) exits: Vec<Exit>,
    witnesses: Vec<TokenStream>,
    callees: Vec<TokenStream>,
    ids: usize,
}

impl Walk {
    pub(crate) fn new_id(&mut self) -> usize {
        self.ids += 1;
        self.ids
    }

    /// Declares a witness of a type that is yet to be inferred.
    pub(crate) fn witness(&mut self, at: Span) -> Ident {
        let (p, name) = (private_at(at), Ident::new(&format!("__w{}", self.witnesses.len()), at));
        self.witnesses.push(quote_spanned!(at=> let #name = #p::Witness::NEW;));
        name
    }

    /// Declares a witness of a function's struct, and a variable for that function's `Callee`.
    pub(crate) fn callee(&mut self, at: Span) -> (Ident, Ident) {
        let (p, witness) = (private_at(at), self.witness(at));
        let callee = Ident::new(&format!("__f{}", self.callees.len()), at);
        self.callees.push(quote_spanned!(at=> let #callee = #p::callee(#witness);));
        (witness, callee)
    }

    /// Walks something whose variables go out of scope at its end.
    pub(crate) fn scoped<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.len();
        let walked = walk(self);
        self.scope.truncate(outer);
        walked
    }

    /// An expression for the id of the variable that `path` names, if it names one.
    ///
    /// Inside `macro_rules!`, names that are spelt alike need not be the same. Only rustc can tell,
    /// so where there is a choice the expression declares each candidate and leaves it to rustc.
    pub(crate) fn resolve(&self, path: &syn::ExprPath) -> Option<TokenStream> {
        let name = path.path.get_ident().filter(|_| path.qself.is_none())?;
        let (names, ids): (Vec<&Ident>, Vec<usize>) = self
            .scope
            .iter()
            .filter(|(known, _)| known.unraw() == name.unraw())
            .map(|(known, id)| (known, id))
            .unzip();
        match ids.as_slice() {
            [] => None,
            [id] => Some(quote!(#id)),
            _ => Some(quote!({ #(let #names = #ids;)* #name })),
        }
    }
}
