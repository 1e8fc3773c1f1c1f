//! Walks blocks, statements, branches and loops.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{
    Block, Expr, ExprForLoop, ExprIf, ExprWhile, Label, Lifetime, Macro, RangeLimits, Stmt, Token,
};

use crate::body::{Exit, Use, Walk, boxed, line, node, optional, refuse, unit};

impl Walk {
    pub(crate) fn block(&mut self, block: &mut Block, usage: Use) -> syn::Result<TokenStream> {
        let outer = self.scope.len();
        let (mut statements, mut value) = (Vec::new(), None);
        let count = block.stmts.len();
        for (i, statement) in block.stmts.iter_mut().enumerate() {
            match statement {
                Stmt::Expr(expr, None) if i + 1 == count => value = Some(self.used(expr, usage)?),
                _ => statements.push(self.statement(statement)?),
            }
        }
        self.scope.truncate(outer);
        let value = optional(value);
        Ok(node(quote!(Block(::std::vec![#(#statements),*], #value))))
    }

    fn statement(&mut self, statement: &mut Stmt) -> syn::Result<TokenStream> {
        match statement {
            Stmt::Expr(expr, _) => self.used(expr, Use::Checked),
            Stmt::Macro(call) => {
                refuse_cfg(&call.attrs)?;
                self.assertion(&mut call.mac)
            }
            Stmt::Item(item) => refuse(
                item,
                "move this item out of the function, or a `const` to its outermost block",
            ),
            Stmt::Local(local) => {
                refuse_cfg(&local.attrs)?;
                let value = match &mut local.init {
                    Some(init) if init.diverge.is_some() => {
                        return refuse(local, "kernels do not support `let .. else`; use `if`");
                    }
                    Some(init) => Some(self.expr(&mut init.expr)?),
                    None => None,
                };
                let (local, value) = (self.bind(&local.pat)?, optional(value));
                Ok(node(quote!(Let(#local, #value))))
            }
        }
    }

    /// `assert!`, whose message is dropped: a fault reports its file and line.
    pub(crate) fn assertion(&mut self, call: &mut Macro) -> syn::Result<TokenStream> {
        if call.path.segments.last().is_none_or(|name| name.ident != "assert") {
            return refuse(&call.path, "the only macro that kernels support is `assert!`");
        }
        let arguments = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)?;
        let Some(mut condition) = arguments.into_iter().next() else {
            return refuse(call, "`assert!` needs a condition");
        };
        let (tree, line) = (boxed(self.expr(&mut condition)?), line(call.path.span()));
        call.tokens = quote!(#condition, "");
        Ok(node(quote!(Assert(#tree, #line))))
    }

    pub(crate) fn branch(&mut self, branch: &mut ExprIf) -> syn::Result<TokenStream> {
        let condition = self.expr(&mut branch.cond)?;
        let then = self.block(&mut branch.then_branch, Use::Checked)?;
        let otherwise = match &mut branch.else_branch {
            Some((_, otherwise)) => self.used(otherwise, Use::Checked)?,
            None => unit(),
        };
        Ok(if_else(condition, then, otherwise))
    }

    pub(crate) fn labelled(
        &mut self,
        label: &Label,
        block: &mut Block,
    ) -> syn::Result<TokenStream> {
        let (target, body) =
            self.enclose(Some(label), false, |walk, _| walk.block(block, Use::Checked))?;
        Ok(node(quote!(Labelled(#target, ::std::boxed::Box::new(#body)))))
    }

    pub(crate) fn endless(
        &mut self,
        label: Option<&Label>,
        body: &mut Block,
    ) -> syn::Result<TokenStream> {
        self.repeat(label, |walk, _| walk.block(body, Use::Checked))
    }

    pub(crate) fn repeat_while(&mut self, repeat: &mut ExprWhile) -> syn::Result<TokenStream> {
        self.repeat(repeat.label.as_ref(), |walk, target| {
            let nothing = boxed(unit());
            let condition = walk.expr(&mut repeat.cond)?;
            let body = walk.block(&mut repeat.body, Use::Checked)?;
            Ok(if_else(condition, body, node(quote!(Break(#target, #nothing)))))
        })
    }

    fn repeat(
        &mut self,
        label: Option<&Label>,
        round: impl FnOnce(&mut Self, usize) -> syn::Result<TokenStream>,
    ) -> syn::Result<TokenStream> {
        let (target, body) = self.enclose(label, true, round)?;
        Ok(node(quote!(Loop(#target, ::std::boxed::Box::new(#body)))))
    }

    pub(crate) fn count(&mut self, repeat: &mut ExprForLoop) -> syn::Result<TokenStream> {
        const RANGES_ONLY: &str = "kernels loop over `a..b` or `a..=b`; otherwise use `while`";
        let Expr::Range(range) = &mut *repeat.expr else {
            return refuse(&repeat.expr, RANGES_ONLY);
        };
        let (Some(start), Some(end)) = (&mut range.start, &mut range.end) else {
            return refuse(range, RANGES_ONLY);
        };
        let (start, end) = (self.expr(start)?, self.expr(end)?);
        let inclusive = matches!(range.limits, RangeLimits::Closed(_));
        let outer = self.scope.len();
        let local = self.bind(&repeat.pat)?;
        let (target, body) = self.enclose(repeat.label.as_ref(), true, |walk, _| {
            walk.block(&mut repeat.body, Use::Checked)
        })?;
        self.scope.truncate(outer);
        let parts = boxed(quote!([#start, #end, #body]));
        Ok(node(
            quote!(For { target: #target, local: #local, inclusive: #inclusive, parts: #parts }),
        ))
    }

    /// The boxed value of a `break` or `return`.
    pub(crate) fn carried(&mut self, value: Option<&mut Expr>) -> syn::Result<TokenStream> {
        value.map_or_else(|| Ok(unit()), |value| self.used(value, Use::Checked)).map(boxed)
    }

    /// An expression for the target of the `break` or `continue` at `keyword`. As with variables,
    /// rustc chooses between labels that are spelt alike.
    pub(crate) fn target(
        &self,
        label: Option<&Lifetime>,
        keyword: impl ToTokens,
    ) -> syn::Result<TokenStream> {
        let matches = |exit: &&Exit| match label {
            Some(label) => exit.label.as_ref().is_some_and(|own| own.ident == label.ident),
            None => exit.is_loop,
        };
        let innermost_first: Vec<&Exit> = self.exits.iter().rev().filter(matches).collect();
        let Some(Exit { target, .. }) = innermost_first.first() else {
            return refuse(keyword, "there is no such loop or block to leave");
        };
        if label.is_none() || innermost_first.len() == 1 {
            return Ok(quote!(#target));
        }
        let enclose = |inner: TokenStream, Exit { label, target, .. }: &Exit| quote!(#label: { #inner } return #target;);
        let choice = innermost_first.into_iter().fold(quote!(break #label;), enclose);
        Ok(quote!((|| { #choice })()))
    }

    fn enclose(
        &mut self,
        label: Option<&Label>,
        is_loop: bool,
        body: impl FnOnce(&mut Self, usize) -> syn::Result<TokenStream>,
    ) -> syn::Result<(usize, TokenStream)> {
        let target = self.new_id();
        self.exits.push(Exit { label: label.map(|label| label.name.clone()), is_loop, target });
        let body = body(self, target)?;
        self.exits.pop();
        Ok((target, body))
    }
}

fn if_else(condition: TokenStream, then: TokenStream, otherwise: TokenStream) -> TokenStream {
    node(quote!(If(::std::boxed::Box::new([#condition, #then, #otherwise]))))
}

/// The tree would keep a statement that `#[cfg]` takes out of the function.
pub(crate) fn refuse_cfg(attributes: &[syn::Attribute]) -> syn::Result<()> {
    match attributes.iter().find(|a| a.path().is_ident("cfg") || a.path().is_ident("cfg_attr")) {
        Some(cfg) => refuse(
            cfg,
            "kernels do not support `#[cfg]` inside a body; branch on a `const` instead",
        ),
        None => Ok(()),
    }
}
