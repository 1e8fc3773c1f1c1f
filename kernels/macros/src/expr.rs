//! Walks expressions, and refuses those that kernels do not support.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{
    Attribute, BinOp, Expr, ExprBinary, ExprCall, ExprMethodCall, Ident, Lit, Stmt, Type, UnOp,
};

use crate::body::{Use, Walk, boxed, line, node, private, refuse, require};
use crate::control::refuse_cfg;

/// Methods of slices and atomics, which borrow their receiver.
const PLACE_METHODS: &[&str] = &["len", "is_empty", "fetch_add"];

const SCALAR_METHODS: &[&str] = &[
    "min",
    "max",
    "clamp",
    "abs",
    "sqrt",
    "floor",
    "ceil",
    "mul_add",
    "saturating_add",
    "saturating_sub",
    "wrapping_add",
    "wrapping_sub",
    "wrapping_mul",
    "wrapping_neg",
    "wrapping_shl",
    "wrapping_shr",
];

impl Walk {
    pub(crate) fn expr(&mut self, expr: &mut Expr) -> syn::Result<TokenStream> {
        self.used(expr, Use::Operand)
    }

    pub(crate) fn used(&mut self, expr: &mut Expr, usage: Use) -> syn::Result<TokenStream> {
        refuse_cfg(&attributes(expr)?)?;
        let tree = match expr {
            Expr::Paren(inner) => return self.used(&mut inner.expr, usage),
            Expr::Group(inner) => return self.used(&mut inner.expr, usage),
            Expr::Block(block) => match &block.label {
                Some(label) => self.labelled(label, &mut block.block)?,
                None => return self.block(&mut block.block, usage),
            },
            Expr::If(branch) => self.branch(branch)?,
            Expr::Loop(repeat) => self.endless(repeat.label.as_ref(), &mut repeat.body)?,
            _ => return self.plain(expr),
        };
        if usage == Use::Operand {
            require(expr, "owned");
        }
        Ok(tree)
    }

    /// An expression that does not choose between values.
    fn plain(&mut self, expr: &mut Expr) -> syn::Result<TokenStream> {
        let p = private();
        if literal(expr).is_some() {
            return Ok(self.constant(expr, quote!(_)));
        }
        let variant = match expr {
            Expr::Path(path) => match self.resolve(path) {
                Some(id) => quote!(Local(#id)),
                None => return Ok(self.constant(expr, quote!(_))),
            },
            Expr::Unary(unary) => {
                let operand = boxed(self.expr(&mut unary.expr)?);
                match unary.op {
                    UnOp::Deref(_) => quote!(Deref(#operand)),
                    UnOp::Not(_) => quote!(Unary(#p::UnaryOp::Not, #operand)),
                    _ => quote!(Unary(#p::UnaryOp::Neg, #operand)),
                }
            }
            Expr::Binary(binary) => self.binary(binary)?,
            Expr::Assign(assign) => {
                let operands = self.pair(&mut assign.left, &mut assign.right)?;
                require(&mut assign.right, "owned");
                quote!(Assign(::core::option::Option::None, #operands, 0))
            }
            Expr::Cast(cast) => {
                let operand = self.cast_operand(&mut cast.expr, &cast.ty)?;
                self.conversion(operand, expr)
            }
            Expr::Index(index) => {
                let line = line(index.bracket_token.span.open());
                let operands = self.pair(&mut index.expr, &mut index.index)?;
                quote!(Index(#operands, #line))
            }
            Expr::Reference(reference) => {
                let operand = boxed(self.expr(&mut reference.expr)?);
                quote!(Borrow(#operand))
            }
            Expr::Array(array) if !array.elems.is_empty() => {
                let elements = self.list(&mut array.elems)?;
                require(expr, "owned");
                quote!(Array(#elements))
            }
            Expr::Repeat(repeat) => {
                let (element, len) = (boxed(self.expr(&mut repeat.expr)?), &repeat.len);
                let variant = quote!(Repeat(#element, #len));
                require(expr, "owned");
                variant
            }
            Expr::Call(call) => match converted(call) {
                Some(operand) => {
                    let operand = self.expr(operand)?;
                    self.conversion(operand, expr)
                }
                None => self.call(call)?,
            },
            Expr::MethodCall(call) => self.method(call)?,
            Expr::Break(leave) => {
                let target = self.target(leave.label.as_ref(), leave.break_token)?;
                let value = self.carried(leave.expr.as_deref_mut())?;
                quote!(Break(#target, #value))
            }
            Expr::Continue(next) => {
                let target = self.target(next.label.as_ref(), next.continue_token)?;
                quote!(Continue(#target))
            }
            Expr::Return(leave) => {
                let value = self.carried(leave.expr.as_deref_mut())?;
                quote!(Return(#value))
            }
            Expr::While(repeat) => return self.repeat_while(repeat),
            Expr::ForLoop(repeat) => return self.count(repeat),
            Expr::Macro(call) => return self.assertion(&mut call.mac),
            _ => return refuse(&expr, advice(expr)),
        };
        Ok(node(variant))
    }

    /// A literal or a path to a constant. rustc computes its value, in the type that it inferred.
    fn constant(&mut self, expr: &mut Expr, ty: TokenStream) -> TokenStream {
        let witness = self.witness(ty, expr.span());
        let tree = quote_spanned!(expr.span()=> ::anabranch::__private::constant(#witness, #expr));
        see(expr, &witness);
        tree
    }

    fn conversion(&mut self, operand: TokenStream, expr: &mut Expr) -> TokenStream {
        let witness = self.witness(quote!(_), expr.span());
        let ty = quote_spanned!(expr.span()=> ::anabranch::__private::scalar(#witness));
        see(expr, &witness);
        quote!(Cast(::std::boxed::Box::new(#operand), #ty))
    }

    /// rustc types a bare literal under `as` by the cast's target, which a witness would hide.
    fn cast_operand(&mut self, operand: &mut Expr, target: &Type) -> syn::Result<TokenStream> {
        let p = private();
        let hint = match literal(operand) {
            _ if matches!(target, Type::Infer(_)) => return self.expr(operand),
            Some(Lit::Int(number)) if number.suffix().is_empty() => Some(quote!(IntegerLiteral)),
            Some(Lit::Float(number)) if number.suffix().is_empty() => Some(quote!(FloatLiteral)),
            Some(_) => return self.expr(operand),
            None => None,
        };
        if let Some(hint) = hint {
            return Ok(self.constant(operand, quote!(<#target as #p::Scalar>::#hint)));
        }
        match operand {
            Expr::Paren(inner) => self.cast_operand(&mut inner.expr, target),
            Expr::Group(inner) => self.cast_operand(&mut inner.expr, target),
            Expr::Unary(unary) if !matches!(unary.op, UnOp::Deref(_)) => {
                let op = if matches!(unary.op, UnOp::Not(_)) { quote!(Not) } else { quote!(Neg) };
                let inner = boxed(self.cast_operand(&mut unary.expr, target)?);
                Ok(node(quote!(Unary(#p::UnaryOp::#op, #inner))))
            }
            Expr::Block(block) if block.label.is_none() => match block.block.stmts.as_mut_slice() {
                [Stmt::Expr(only, None)] => self.cast_operand(only, target),
                _ => self.expr(operand),
            },
            _ => self.expr(operand),
        }
    }

    fn binary(&mut self, binary: &mut ExprBinary) -> syn::Result<TokenStream> {
        let p = private();
        let operands = self.pair(&mut binary.left, &mut binary.right)?;
        let line = line(binary.op.span());
        let compute = |op: TokenStream| quote!(Binary(#p::BinaryOp::#op, #operands, #line));
        let update = |op: TokenStream| quote!(Assign(::core::option::Option::Some(#p::BinaryOp::#op), #operands, #line));
        // Arrays and slices can be compared too, but not in kernels.
        let mut compare = |op: TokenStream| {
            require(&mut binary.left, "operand");
            compute(op)
        };
        Ok(match binary.op {
            BinOp::And(_) => quote!(And(#operands)),
            BinOp::Or(_) => quote!(Or(#operands)),
            BinOp::Add(_) => compute(quote!(Add)),
            BinOp::Sub(_) => compute(quote!(Sub)),
            BinOp::Mul(_) => compute(quote!(Mul)),
            BinOp::Div(_) => compute(quote!(Div)),
            BinOp::Rem(_) => compute(quote!(Rem)),
            BinOp::BitAnd(_) => compute(quote!(BitAnd)),
            BinOp::BitOr(_) => compute(quote!(BitOr)),
            BinOp::BitXor(_) => compute(quote!(BitXor)),
            BinOp::Shl(_) => compute(quote!(Shl)),
            BinOp::Shr(_) => compute(quote!(Shr)),
            BinOp::Eq(_) => compare(quote!(Eq)),
            BinOp::Ne(_) => compare(quote!(Ne)),
            BinOp::Lt(_) => compare(quote!(Lt)),
            BinOp::Le(_) => compare(quote!(Le)),
            BinOp::Gt(_) => compare(quote!(Gt)),
            BinOp::Ge(_) => compare(quote!(Ge)),
            BinOp::AddAssign(_) => update(quote!(Add)),
            BinOp::SubAssign(_) => update(quote!(Sub)),
            BinOp::MulAssign(_) => update(quote!(Mul)),
            BinOp::DivAssign(_) => update(quote!(Div)),
            BinOp::RemAssign(_) => update(quote!(Rem)),
            BinOp::BitAndAssign(_) => update(quote!(BitAnd)),
            BinOp::BitOrAssign(_) => update(quote!(BitOr)),
            BinOp::BitXorAssign(_) => update(quote!(BitXor)),
            BinOp::ShlAssign(_) => update(quote!(Shl)),
            BinOp::ShrAssign(_) => update(quote!(Shr)),
            op => return refuse(op, "kernels do not support this operator"),
        })
    }

    /// `f(a)` becomes `f::__call(witness, a)`, on the struct that shares the function's name.
    fn call(&mut self, call: &mut ExprCall) -> syn::Result<TokenStream> {
        let arguments = self.list(&mut call.args)?;
        let function = match &*call.func {
            Expr::Path(path) if self.resolve(path).is_none() => path,
            other => return refuse(other, "kernels call `#[device]` functions, by name"),
        };
        let span = function.span();
        let witness = self.witness(quote!(_), span);
        *call.func = Expr::Verbatim(quote_spanned!(span=> #function::__call));
        call.args.insert(0, Expr::Verbatim(witness.to_token_stream()));
        Ok(quote_spanned!(span=> Call(::anabranch::__private::callee(#witness), #arguments)))
    }

    fn method(&mut self, call: &mut ExprMethodCall) -> syn::Result<TokenStream> {
        let name = call.method.to_string();
        let on_scalar = SCALAR_METHODS.contains(&name.as_str());
        if !on_scalar && !PLACE_METHODS.contains(&name.as_str()) {
            let known = [PLACE_METHODS, SCALAR_METHODS].concat().join(", ");
            return refuse(
                &call.method,
                format!("kernels do not support `{name}`; their methods are {known}"),
            );
        }
        let operands = self.list(std::iter::once(&mut *call.receiver).chain(&mut call.args))?;
        if on_scalar {
            require(&mut call.receiver, "operand");
        }
        let capitalise = |word: &str| word[..1].to_uppercase() + &word[1..];
        let method = format_ident!("{}", name.split('_').map(capitalise).collect::<String>());
        let (p, line) = (private(), line(call.method.span()));
        Ok(quote!(Method(#p::Method::#method, #operands, #line)))
    }

    fn pair(&mut self, left: &mut Expr, right: &mut Expr) -> syn::Result<TokenStream> {
        let (left, right) = (self.expr(left)?, self.expr(right)?);
        Ok(boxed(quote!([#left, #right])))
    }

    fn list<'a>(
        &mut self,
        exprs: impl IntoIterator<Item = &'a mut Expr>,
    ) -> syn::Result<TokenStream> {
        let trees =
            exprs.into_iter().map(|expr| self.expr(expr)).collect::<syn::Result<Vec<_>>>()?;
        Ok(quote!(::std::vec![#(#trees),*]))
    }
}

fn see(expr: &mut Expr, witness: &Ident) {
    *expr = Expr::Verbatim(quote_spanned!(expr.span()=> #witness.see(#expr)));
}

/// The literal that `expr` is. A minus sign is part of it, since `128i8` alone is out of range.
fn literal(expr: &Expr) -> Option<&Lit> {
    match expr {
        Expr::Lit(literal) => Some(&literal.lit),
        Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => match &*unary.expr {
            Expr::Lit(literal) => Some(&literal.lit),
            _ => None,
        },
        _ => None,
    }
}

/// The `a` of `T::from(a)`, which between scalars is a cast. The call is made to name the trait, so
/// that a module's own `from` fails to build and is not taken for one.
fn converted(call: &mut ExprCall) -> Option<&mut Expr> {
    let Expr::Path(function) = &*call.func else { return None };
    let mut segments: Vec<_> = function.path.segments.iter().collect();
    segments.pop().filter(|last| last.ident == "from" && call.args.len() == 1)?;
    let colons = function.path.leading_colon;
    let ty = match &function.qself {
        Some(qualified) => qualified.ty.to_token_stream(),
        None if segments.is_empty() => return None,
        None => quote!(#colons #(#segments)::*),
    };
    *call.func =
        Expr::Verbatim(quote_spanned!(function.span()=> <#ty as ::core::convert::From<_>>::from));
    call.args.first_mut()
}

/// The attributes that stand before `expr`.
fn attributes(expr: &Expr) -> syn::Result<Vec<Attribute>> {
    let leading = |input: ParseStream<'_>| {
        let attributes = input.call(Attribute::parse_outer)?;
        input.parse::<TokenStream>().map(|_| attributes)
    };
    leading.parse2(expr.to_token_stream())
}

fn advice(expr: &Expr) -> &'static str {
    match expr {
        Expr::Match(_) | Expr::Let(_) => "kernels do not support patterns; use `if` and `else`",
        Expr::Closure(_) => "kernels do not support closures; write a `#[device]` function",
        Expr::Range(_) => {
            "kernels support a range only after `for .. in`; index with an offset instead"
        }
        Expr::Tuple(_) | Expr::Struct(_) | Expr::Field(_) => {
            "kernels do not support tuples or structs; use separate variables or an array"
        }
        _ => "kernels do not support this kind of expression",
    }
}
