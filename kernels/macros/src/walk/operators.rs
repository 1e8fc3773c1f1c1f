//! Walks operators. The copy keeps each, so that rustc infers its types as usual, and a probe then finds
//! the function for the types of its operands.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprIndex, ExprTry, ExprUnary, UnOp};

use super::tree::{at, line, list};
use super::{Origin, Walk};
use crate::mirrors::{ARITHMETIC, COMPARISONS, mirror_path, sibling_name};
use crate::tokens::{private_at, refuse};

/// The path of the sibling for a method of one of Rust's traits.
fn sibling(std_trait: &str, method: &str, span: Span) -> TokenStream {
    let (mirror, name) = (
        mirror_path(std_trait, span),
        sibling_name(&format_ident!("{method}", span = span), Origin::Builtin),
    );
    quote_spanned!(span=> #mirror::#name)
}

fn symbol(op: &BinOp) -> String {
    op.to_token_stream().to_string()
}

/// The trait of an operator that takes its operands and gives a result.
pub(super) fn arithmetic(op: &BinOp) -> Option<&'static str> {
    ARITHMETIC.iter().find(|it| it.0 == symbol(op)).map(|it| it.1)
}

/// The trait and the method of the operator that `op` assigns with, if it assigns.
fn updating(op: &BinOp) -> Option<(&'static str, &'static str)> {
    let symbol = symbol(op);
    let plain = symbol.strip_suffix('=')?;
    ARITHMETIC.iter().find(|it| it.0 == plain).map(|it| (it.1, it.2))
}

impl Walk {
    pub(super) fn unary(&mut self, unary: &mut ExprUnary) -> syn::Result<TokenStream> {
        let (span, operand) = (unary.op.span(), self.expr(&mut unary.expr)?);
        let function = match unary.op {
            UnOp::Deref(_) => return Ok(quote!(E::Deref(&#operand))),
            UnOp::Not(_) => sibling("Not", "not", span),
            _ if self.is_in_panic => {
                let p = private_at(span);
                let callee = self.intrinsic(quote!(Unary(#p::UnaryOp::Neg)));
                return Ok(quote!(E::Call(#callee, &[#operand])));
            }
            _ => sibling("Neg", "neg", span),
        };
        let witness = self.witnessed(&mut unary.expr, span);
        let callee = self.probe(quote_spanned!(span=> #function(#witness.any())), span);
        Ok(at(span, quote!(E::Call(#callee, &[#operand]))))
    }

    /// Takes the operators along the left edge in a loop, since a sum may have hundreds.
    pub(super) fn binary(&mut self, expr: &mut Expr) -> syn::Result<TokenStream> {
        if let Expr::Binary(update) = expr
            && let Some(operator) = updating(&update.op)
        {
            return self.update(update, operator);
        }
        let mut chain = Vec::new();
        while let Expr::Binary(binary) = expr {
            let left = std::mem::replace(&mut *binary.left, Expr::PLACEHOLDER);
            chain.extend(match std::mem::replace(expr, left) {
                Expr::Binary(binary) => Some(binary),
                _ => None,
            });
        }
        let (first, mut operations) = (self.expr(expr)?, Vec::new());
        for mut binary in chain.into_iter().rev() {
            std::mem::swap(&mut *binary.left, expr);
            operations.push(self.operation(&mut binary)?);
            *expr = Expr::Binary(binary);
        }
        let operations = list(operations);
        Ok(quote!(E::Operations(&#first, #operations)))
    }

    /// An operator whose left operand has been walked.
    fn operation(&mut self, binary: &mut ExprBinary) -> syn::Result<TokenStream> {
        let ExprBinary { left, op, right, .. } = binary;
        let (span, symbol, tree) = (op.span(), symbol(op), self.expr(right)?);
        let find = |table: &[(&str, &'static str, &'static str)]| {
            table.iter().find(|it| it.0 == symbol).map(|it| sibling(it.1, it.2, span))
        };
        let operator = if let Some(name) = arithmetic(op).filter(|_| self.is_in_panic) {
            let (p, name) = (private_at(span), format_ident!("{name}"));
            let callee = self.intrinsic(quote!(Binary(#p::BinaryOp::#name)));
            quote!(Arithmetic(#callee))
        } else if let Some(function) = find(&ARITHMETIC) {
            let (left, right) = (self.witnessed(left, span), self.witnessed(right, span));
            let callee =
                self.probe(quote_spanned!(span=> #function(#left.any(), #right.any())), span);
            quote!(Arithmetic(#callee))
        } else if let Some(function) = find(&COMPARISONS) {
            let (left, right) =
                (self.witnessed_place(left, span), self.witnessed_place(right, span));
            let call = quote_spanned!(span=> #function(&*#left.any_place(), &*#right.any_place()));
            let callee = self.probe(call, span);
            quote!(Comparison(#callee))
        } else {
            match op {
                BinOp::And(_) => quote!(And),
                BinOp::Or(_) => quote!(Or),
                _ => return refuse(op, "kernels do not support this operator"),
            }
        };
        let line = line(span);
        Ok(quote!(Operation { line: #line, operator: Operator::#operator, right: #tree }))
    }

    fn update(
        &mut self,
        ExprBinary { left, op, right, .. }: &mut ExprBinary,
        (std_trait, method): (&str, &str),
    ) -> syn::Result<TokenStream> {
        let (span, operands) = (op.span(), list([self.expr(left)?, self.expr(right)?]));
        let (to, by) = (self.witnessed_place(left, span), self.witnessed(right, span));
        let function = sibling(&format!("{std_trait}Assign"), &format!("{method}_assign"), span);
        let callee = self.probe(quote_spanned!(span=> #function(#to.any_place(), #by.any())), span);
        let primitive = self.probe(quote_spanned!(span=> #to.and(#by).if_primitive()), span);
        Ok(at(
            span,
            quote!(E::Update { operands: #operands, callee: #callee, primitive: #primitive }),
        ))
    }

    pub(super) fn index(&mut self, index: &mut ExprIndex) -> syn::Result<TokenStream> {
        let span = index.bracket_token.span.open();
        let operands = list([self.expr(&mut index.expr)?, self.expr(&mut index.index)?]);
        let whole = self.witnessed_place(&mut index.expr, span);
        let position = self.witnessed(&mut index.index, span);
        let pair = self.witnesses.tied_by(
            span,
            |pair| quote_spanned!(span=> #pair.same((*#whole.any_place()).__indexed(#position));),
        );
        let read = if self.is_in_panic { "index_if_any" } else { "index" };
        let read = format_ident!("{read}", span = span);
        let read = self.probe(quote_spanned!(span=> #pair.#read()), span);
        let write = self.probe(quote_spanned!(span=> #pair.index_mut()), span);
        Ok(at(span, quote!(E::Index(#operands, #read, #write))))
    }

    pub(super) fn propagate(&mut self, question: &mut ExprTry) -> syn::Result<TokenStream> {
        let (span, operand) = (question.question_token.span, self.expr(&mut question.expr)?);
        let (p, from, to) =
            (private_at(span), self.witnessed(&mut question.expr, span), &self.result);
        let conversion =
            self.probe(quote_spanned!(span=> #p::errors(#from, #to).conversion()), span);
        Ok(at(span, quote!(E::Try(&#operand, #conversion))))
    }
}
