//! Lowers calls of functions and methods, by inlining them.

use std::collections::HashMap;

use super::control::{Destination, Join};
use super::frame::{Indirection, malformed};
use super::model::{LowerError, Lowered, Stop, Value};
use super::{Lowering, UNNAMED};
use crate::expr::Expr;
use crate::scalar::ScalarType;
use crate::stmt::{Scope, Stmt};
use crate::syntax::{Callee, CalleeId, Expr as E, Function, Intrinsic, Pattern};

impl Lowering {
    pub(super) fn call(&mut self, callee: Callee, arguments: Vec<Value>) -> Lowered<Value> {
        match callee {
            Callee::Function(function) => self
                .real_call(function, &arguments)?
                .map_or_else(|| self.inline(function, arguments), Ok),
            Callee::Intrinsic(intrinsic) => self.intrinsic(intrinsic, arguments),
            Callee::Together(scope, callee) => {
                let mut arguments = Vec::from_iter(arguments.into_iter().map(|it| self.settle(it)));
                self.together(scope, |lowering, present| {
                    arguments.insert(0, Value::Scalar(present));
                    lowering.call(*callee, arguments)
                })
            }
            Callee::Named { called, found, .. } if path(called()) != path(found()) => {
                Err(Stop::Invalid(LowerError::Unmarked(called())))
            }
            Callee::Named { callee, .. } => self.call(*callee, arguments),
            Callee::Missing => malformed(),
        }
    }

    pub(super) fn inline(
        &mut self,
        function: &'static Function,
        arguments: Vec<Value>,
    ) -> Lowered<Value> {
        let (instance, code) = (self.instance(function)?, function.code);
        self.in_new_frame(instance, HashMap::new(), |lowering| {
            lowering.run(code.params, arguments, &code.body)
        })
    }

    /// Binds the parameters of a function or closure in its frame, and lowers its body.
    pub(super) fn run(
        &mut self,
        params: &'static [Pattern],
        arguments: Vec<Value>,
        body: &'static E,
    ) -> Lowered<Value> {
        params
            .iter()
            .zip(arguments)
            .try_for_each(|(param, value)| self.bind_value(param, value))?;
        self.labelled(Destination::Return, |lowering| lowering.value(body))
    }

    pub(super) fn method(
        &mut self,
        callee: CalleeId,
        receiver: &'static E,
        arguments: &'static [E],
    ) -> Lowered<Value> {
        let callee = self.callee(callee);
        let mut receiver =
            self.receiver_indirection(callee).and_then(|it| self.receiver(receiver, it))?;
        if arguments.iter().any(|argument| self.may_write(argument)) {
            receiver = self.settle(receiver);
        }
        let arguments = std::iter::once(receiver).chain(self.values(arguments)?).collect();
        self.call(callee, arguments)
    }

    fn receiver_indirection(&mut self, callee: Callee) -> Lowered<Indirection> {
        match callee {
            Callee::Function(function) => match function.code.params.first() {
                Some(Pattern::Typed(ty, _)) => self.instance(function)?.indirection(*ty),
                _ => malformed(),
            },
            Callee::Intrinsic(intrinsic) => Ok(Indirection {
                levels: usize::from(!intrinsic.is_arithmetic()),
                mutable: matches!(intrinsic, Intrinsic::Update(_)),
            }),
            _ => malformed(),
        }
    }

    /// Borrows or dereferences the receiver of a method, as rustc does, to give it the levels of `self`.
    fn receiver(&mut self, receiver: &'static E, wanted: Indirection) -> Lowered<Value> {
        if wanted.levels == 0 {
            return match self.value(receiver)? {
                Value::Ref(place) => self.follow(*place, 0).and_then(|place| self.read(place)),
                value => Ok(value),
            };
        }
        let place = match receiver.is_place() {
            true => self.place(receiver, wanted.mutable)?,
            false => self.value(receiver).and_then(|value| {
                let mutable = wanted.mutable && !matches!(value, Value::Ref(_));
                self.hold(UNNAMED, value, mutable)
            })?,
        };
        self.follow(place, wanted.levels - 1).map(Value::reference)
    }

    /// Lowers `body` for all items of a scope. It is told which of them are here.
    pub(super) fn together(
        &mut self,
        scope: Scope,
        body: impl FnOnce(&mut Self, Expr) -> Lowered<Value>,
    ) -> Lowered<Value> {
        self.kernel.uses_groups = true;
        self.kernel.uses_subgroups |= self.kernel.subgroup_size > 1;
        if scope == Scope::Subgroup && self.kernel.subgroup_size == 1 {
            return body(self, Expr::truth(true));
        }
        let (present, mut join) =
            (self.kernel.new_var("present", ScalarType::Bool, false), Join::default());
        let steps = self.nested(|lowering| body(lowering, lowering.kernel.read(present)))?;
        let steps = self.finish(steps, &mut join)?;
        self.statements.push(Stmt::Together(scope, present, steps));
        self.after(join)
    }
}

/// The name of a function or of its struct, without the generic arguments at its end.
fn path(name: &str) -> &str {
    let mut depth = 0;
    let opens_arguments = |c: char| {
        depth += i32::from(c == '>') - i32::from(c == '<');
        depth == 0
    };
    // The arrow of a function pointer among the arguments is no bracket.
    let brackets = name.replace("->", "--");
    match name.ends_with('>') {
        true => brackets.rfind(opens_arguments).map_or(name, |end| &name[..end]),
        false => name,
    }
}
