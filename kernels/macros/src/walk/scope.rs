//! Resolves the names of variables and labels.
//!
//! Inside `macro_rules!`, names that are spelt alike need not be the same. Where they come from different
//! expansions, the tree declares each candidate and leaves the choice to rustc.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Ident, Label, Lifetime};

use super::Walk;
use super::tree::{list, local, positions};
use crate::tokens::{is_capitalised, private, refuse};

/// A name with the expansion that it comes from.
#[derive(Clone)]
struct Name {
    ident: Ident,
    text: String,
    expansion: String,
}

impl Name {
    fn new(ident: &Ident) -> Self {
        // Spans cannot be compared, but those with one location print alike only if they resolve alike.
        let expansion = format!("{:?}", Span::call_site().resolved_at(ident.span()));
        Self { ident: ident.clone(), text: ident.unraw().to_string(), expansion }
    }
}

struct Variable {
    name: Name,
    mutable: bool,
    /// The number of loops and closures around its declaration.
    depth: usize,
    /// A use in a deeper loop or closure counts twice.
    uses: usize,
    /// Whether a closure that has been walked to its end uses it.
    is_captured: bool,
    /// Whether it has been assigned since then.
    is_reassigned: bool,
}

/// A loop or labelled block around the expression that is being walked.
struct Exit {
    label: Option<Name>,
    is_loop: bool,
    target: usize,
}

#[derive(Default)]
pub(super) struct Scope {
    /// All that the function has so far. A variable's id is its position.
    variables: Vec<Variable>,
    /// The ids of those in scope, innermost last.
    visible: Vec<usize>,
    depth: usize,
    /// For each enclosing closure: the id of its first own variable, and the ids of the variables that it captures.
    closures: Vec<(usize, Vec<usize>)>,
    /// In a `device_fn!`, the ids of the host's variables that it uses.
    hosts: Option<Vec<usize>>,
    exits: Vec<Exit>,
    targets: usize,
}

impl Scope {
    pub(super) fn new(captures_from_host: bool) -> Self {
        Self { hosts: captures_from_host.then(Vec::new), ..Self::default() }
    }

    /// A variable that no name in the source refers to.
    pub(super) fn temporary(&mut self, name: &Ident, mutable: bool) -> usize {
        self.variables.push(Variable {
            name: Name::new(name),
            mutable,
            depth: self.depth,
            uses: 0,
            is_captured: false,
            is_reassigned: false,
        });
        self.variables.len() - 1
    }

    pub(super) fn declare(&mut self, name: &Ident, mutable: bool) -> usize {
        let id = self.temporary(name, mutable);
        self.visible.push(id);
        id
    }

    /// The id that the next variable will have.
    pub(super) fn next_id(&self) -> usize {
        self.variables.len()
    }

    /// The variable of this very name that has been declared since `first_id`.
    pub(super) fn declared_since(&self, first_id: usize, name: &Ident) -> Option<usize> {
        let name = Name::new(name);
        (first_id..self.next_id()).find(|id| {
            let known = &self.variables[*id].name;
            known.text == name.text && known.expansion == name.expansion
        })
    }

    /// The variables that a name may refer to, innermost first, and whether it is sure to be the first.
    fn candidates(&self, name: &Ident) -> (Vec<usize>, bool) {
        let (name, mut found) = (Name::new(name), Vec::<usize>::new());
        for &id in self.visible.iter().rev().chain(self.hosts.iter().flatten()) {
            let known = &self.variables[id].name;
            if known.text == name.text
                && found
                    .iter()
                    .all(|inner| self.variables[*inner].name.expansion != known.expansion)
            {
                found.push(id);
                if known.expansion == name.expansion {
                    let is_sure = found.len() == 1;
                    return (found, is_sure);
                }
            }
        }
        (found, false)
    }

    /// The names of the variables in scope.
    pub(super) fn names(&self) -> impl Iterator<Item = &Ident> {
        self.visible.iter().map(|id| &self.variables[*id].name.ident)
    }

    pub(super) fn has(&self, name: &Ident) -> bool {
        !self.candidates(name).0.is_empty()
    }

    /// In a `device_fn!`, takes a name in lower case that is not yet known for a variable of the host.
    pub(super) fn capture_from_host(&mut self, name: &Ident) {
        if self.hosts.is_some() && !is_capitalised(name) && !self.has(name) {
            let id = self.temporary(name, false);
            self.variables[id].uses = 2;
            self.hosts.iter_mut().for_each(|hosts| hosts.push(id));
        }
    }

    /// An expression for the id of the variable that a name refers to, if it refers to one.
    pub(super) fn resolve(&mut self, name: &Ident) -> Option<TokenStream> {
        let (ids, is_sure) = self.candidates(name);
        for &id in &ids {
            let variable = &mut self.variables[id];
            variable.uses += if is_sure && variable.depth == self.depth { 1 } else { 2 };
            let is_hosts = self.hosts.as_ref().is_some_and(|hosts| hosts.contains(&id));
            for (first_own, captures) in &mut self.closures {
                if (id < *first_own || is_hosts) && !captures.contains(&id) {
                    captures.push(id);
                }
            }
        }
        let innermost = ids.first()?;
        if is_sure {
            return Some(quote!(#innermost));
        }
        let (p, ids) = (private(), ids.iter().rev());
        let names = ids.clone().map(|id| &self.variables[*id].name.ident);
        Some(quote!({ #(let #names = #p::Variable(#ids);)* #p::Variable::id(#name) }))
    }

    /// Takes note of an assignment to a variable or to one of its fields.
    pub(super) fn assign(&mut self, name: &Ident) {
        for id in self.candidates(name).0 {
            self.variables[id].is_reassigned |= self.variables[id].is_captured;
        }
    }

    pub(super) fn reassigned(&self) -> impl Iterator<Item = usize> {
        (0..self.next_id()).filter(|id| self.variables[*id].is_reassigned)
    }

    pub(super) fn used_once(&self) -> impl Iterator<Item = usize> {
        (0..self.next_id()).filter(|id| self.variables[*id].uses == 1)
    }

    /// An expression for the target of the `break` or `continue` at `keyword`.
    pub(super) fn target(
        &self,
        label: Option<&Lifetime>,
        keyword: impl ToTokens,
    ) -> syn::Result<TokenStream> {
        let suits = |exit: &&Exit| match label {
            Some(label) => exit.label.as_ref().is_some_and(|own| own.ident == label.ident),
            None => exit.is_loop,
        };
        let innermost_first = Vec::from_iter(self.exits.iter().rev().filter(suits));
        let Some(Exit { target, .. }) = innermost_first.first() else {
            return refuse(keyword, "there is no such loop or block to leave");
        };
        if label.is_none() || innermost_first.len() == 1 {
            return Ok(quote!(#target));
        }
        let enclose = |inner: TokenStream, Exit { label, target, .. }: &Exit| {
            let label = label
                .iter()
                .map(|it| Lifetime { apostrophe: it.ident.span(), ident: it.ident.clone() });
            quote!(#(#label:)* { #inner } break '__found #target;)
        };
        let choice = innermost_first.into_iter().fold(quote!(break #label;), enclose);
        Ok(quote!('__found: { #choice }))
    }
}

impl Walk {
    /// Walks something whose variables go out of scope at its end.
    pub(super) fn scoped<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.visible.len();
        let walked = walk(self);
        self.scope.visible.truncate(outer);
        walked
    }

    /// Walks something that may run several times.
    pub(super) fn repeated<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        self.scope.depth += 1;
        let walked = walk(self);
        self.scope.depth -= 1;
        walked
    }

    /// Walks something that can be left, and gives its target too.
    pub(super) fn enclose<T>(
        &mut self,
        label: Option<&Label>,
        is_loop: bool,
        body: impl FnOnce(&mut Self, usize) -> syn::Result<T>,
    ) -> syn::Result<(usize, T)> {
        let (target, label) = (self.scope.targets, label.map(|it| Name::new(&it.name.ident)));
        self.scope.targets += 1;
        self.scope.exits.push(Exit { label, is_loop, target });
        let body = self.scoped(|walk| body(walk, target))?;
        self.scope.exits.pop();
        Ok((target, body))
    }

    /// Walks a closure, and gives the list of its captures too.
    pub(super) fn capturing<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> (T, TokenStream) {
        self.scope.closures.push((self.scope.next_id(), Vec::new()));
        let walked = self.scoped(|it| it.repeated(walk));
        let captures = self.scope.closures.pop().map(|(_, ids)| ids).unwrap_or_default();
        captures.iter().for_each(|id| self.scope.variables[*id].is_captured = true);
        let variables = &self.scope.variables;
        let describe = |id: &usize| {
            let Variable { name: Name { text, .. }, mutable, .. } = &variables[*id];
            let is_first =
                captures.iter().find(|it| variables[**it].name.text == *text) == Some(id);
            local(*id, &if is_first { text.clone() } else { format!("{text}.{id}") }, *mutable)
        };
        (walked, list(captures.iter().map(describe)))
    }

    /// The host's variables that a `device_fn!` uses, and the pattern for a tuple of them.
    pub(super) fn captured_by_host(&self) -> (Vec<Ident>, syn::Result<TokenStream>) {
        let ids = self.scope.hosts.iter().flatten();
        let names =
            Vec::from_iter(ids.clone().map(|id| self.scope.variables[*id].name.ident.clone()));
        let bind = |id: &usize| {
            let local = local(*id, &self.scope.variables[*id].name.text, false);
            quote!(P::Bind(#local, &P::Wild))
        };
        let fields = positions(ids.map(bind).collect(), names.last());
        (names, fields.map(|fields| quote!(P::Record { name: "", fields: #fields, last: &[] })))
    }
}
