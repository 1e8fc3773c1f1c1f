//! Walks blocks, statements, branches and jumps.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{
    Arm, Block, Expr, ExprIf, ExprLet, ExprMacro, ExprMatch, Item, ItemConst, ItemStatic, Label,
    Lifetime, Local, Pat, Stmt,
};

use crate::tree::{
    at, binding, boxed, declare, if_else, node, parts, refuse, refuse_cfg, sequence, unit, wild,
};
use crate::walk::{Exit, Use, Walk};

impl Walk {
    pub(crate) fn block(&mut self, block: &mut Block, usage: Use) -> syn::Result<TokenStream> {
        let (mut items, mut statements, mut value) = (Vec::new(), Vec::new(), None);
        let last = block.stmts.len().saturating_sub(1);
        self.scoped(|walk| {
            for (i, statement) in block.stmts.iter_mut().enumerate() {
                if let Stmt::Macro(call) = statement {
                    let expr = ExprMacro { attrs: call.attrs.clone(), mac: call.mac.clone() };
                    let end = call.semi_token.or((i < last).then(Default::default));
                    *statement = Stmt::Expr(Expr::Macro(expr), end);
                }
                let span = statement.span();
                match statement {
                    Stmt::Expr(expr, None) if i == last => {
                        value = Some(at(span, walk.used(expr, usage)?))
                    }
                    Stmt::Expr(expr, end) => {
                        statements.push(at(span, walk.used(expr, Use::Checked)?));
                        end.get_or_insert_default();
                    }
                    Stmt::Local(local) => statements.push(at(span, walk.local(local)?)),
                    Stmt::Item(
                        Item::Const(ItemConst { ident, .. })
                        | Item::Static(ItemStatic { ident, .. }),
                    ) if walk.scope.iter().any(|(variable, _)| variable == ident) => {
                        return refuse(ident, "this hides a variable; give it another name");
                    }
                    Stmt::Item(
                        item @ (Item::Const(_) | Item::Static(_) | Item::Type(_) | Item::Use(_)),
                    ) => {
                        items.push(item.clone());
                    }
                    other => return refuse(other, "move this item out of the function"),
                }
            }
            Ok(())
        })?;
        // The tree is built outside the body's copy, and may need the values of these items.
        let tree = sequence(statements, value);
        Ok(quote!({ #(#items)* #tree }))
    }

    fn local(&mut self, local: &mut Local) -> syn::Result<TokenStream> {
        refuse_cfg(&local.attrs)?;
        let Some(init) = &mut local.init else {
            return self.uninitialised(&mut local.pat);
        };
        let value = self.expr(&mut init.expr)?;
        let Some((_, otherwise)) = &mut init.diverge else {
            return Ok(declare(self.irrefutable(&mut local.pat)?, Some(value)));
        };
        let otherwise = self.used(otherwise, Use::Checked)?;
        Ok(if_else(self.matches(&mut local.pat, value)?, unit(), otherwise))
    }

    fn uninitialised(&mut self, pattern: &mut Pat) -> syn::Result<TokenStream> {
        match pattern {
            Pat::Type(typed) => self.uninitialised(&mut typed.pat),
            Pat::Ident(_) => Ok(declare(self.irrefutable(pattern)?, None)),
            _ => refuse(pattern, "give this pattern a value, or declare one name at a time"),
        }
    }

    /// The condition `let pattern = value`.
    pub(crate) fn condition(&mut self, condition: &mut ExprLet) -> syn::Result<TokenStream> {
        let value = self.expr(&mut condition.expr)?;
        self.matches(&mut condition.pat, value)
    }

    fn matches(&mut self, pattern: &mut Pat, value: TokenStream) -> syn::Result<TokenStream> {
        let (pattern, value) = (self.pattern(pattern, true)?, boxed(value));
        Ok(node(quote!(Matches(#pattern, #value))))
    }

    pub(crate) fn branch(&mut self, branch: &mut ExprIf) -> syn::Result<TokenStream> {
        let (condition, then) = self.scoped(|walk| {
            syn::Result::Ok((
                walk.expr(&mut branch.cond)?,
                walk.block(&mut branch.then_branch, Use::Checked)?,
            ))
        })?;
        let otherwise = match &mut branch.else_branch {
            Some((_, otherwise)) => self.used(otherwise, Use::Checked)?,
            None => unit(),
        };
        Ok(if_else(condition, then, otherwise))
    }

    /// A chain of `if let`. The arms are exhaustive, so the last needs no test.
    pub(crate) fn choice(&mut self, choice: &mut ExprMatch) -> syn::Result<TokenStream> {
        let (id, value) = (self.new_id(), self.expr(&mut choice.expr)?);
        let (mut chain, subject) = (None, node(quote!(Local(#id))));
        for arm in choice.arms.iter_mut().rev() {
            chain = Some(self.scoped(|walk| walk.arm(arm, subject.clone(), chain))?);
        }
        Ok(sequence(vec![declare(binding(id, "subject", false, wild()), Some(value))], chain))
    }

    fn arm(
        &mut self,
        arm: &mut Arm,
        subject: TokenStream,
        rest: Option<TokenStream>,
    ) -> syn::Result<TokenStream> {
        refuse_cfg(&arm.attrs)?;
        let (pattern, guard) = match &mut arm.pat {
            Pat::Guard(guarded) => (&mut *guarded.pat, Some(&mut *guarded.guard)),
            plain => (plain, None),
        };
        let (pattern, guard) =
            (self.pattern(pattern, true)?, guard.map(|it| self.expr(it)).transpose()?);
        let body = at(arm.body.span(), self.used(&mut arm.body, Use::Checked)?);
        arm.comma.get_or_insert_default();
        let Some(rest) = rest else {
            return Ok(sequence(vec![declare(pattern, Some(subject))], Some(body)));
        };
        let subject = boxed(subject);
        let and = |test: TokenStream, guard: TokenStream| {
            let both = parts([test, guard]);
            node(quote!(And(#both)))
        };
        let condition = guard.into_iter().fold(node(quote!(Matches(#pattern, #subject))), and);
        Ok(if_else(condition, body, rest))
    }

    pub(crate) fn labelled(
        &mut self,
        label: &Label,
        block: &mut Block,
    ) -> syn::Result<TokenStream> {
        let (target, body) =
            self.enclose(Some(label), false, |walk, _| walk.block(block, Use::Checked))?;
        Ok(node(quote!(Labelled(#target, #body))))
    }

    /// The boxed value of a `break` or `return`.
    pub(crate) fn carried(&mut self, value: Option<&mut Expr>) -> syn::Result<TokenStream> {
        value.map_or_else(|| Ok(unit()), |value| self.owned(value)).map(boxed)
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

    /// Walks something that can be left. Gives its target and its boxed tree.
    pub(crate) fn enclose(
        &mut self,
        label: Option<&Label>,
        is_loop: bool,
        body: impl FnOnce(&mut Self, usize) -> syn::Result<TokenStream>,
    ) -> syn::Result<(usize, TokenStream)> {
        let target = self.new_id();
        self.exits.push(Exit { label: label.map(|label| label.name.clone()), is_loop, target });
        let body = self.scoped(|walk| body(walk, target))?;
        self.exits.pop();
        Ok((target, boxed(body)))
    }
}
