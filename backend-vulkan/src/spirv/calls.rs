//! Calls the kernel's own functions and the routines, each of which is translated at its first call.

use std::sync::{Arc, LazyLock};

use anabranch_ir::{Expr, Kernel, ScalarType, VarId, lower_function};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use spirv::Op;

use super::body::{Body, Origin};
use super::module::{Callee, Id, Module};
use crate::routines::Routine;

type Lowered = FxHashMap<(Routine, ScalarType), Option<Arc<Kernel>>>;

static LOWERED: LazyLock<Mutex<Lowered>> = LazyLock::new(Mutex::default);

impl Body<'_, '_> {
    pub(super) fn call(&mut self, results: &[VarId], function: &Arc<Kernel>, arguments: &[Expr]) {
        let (callee, arguments) =
            (Callee::Function(Arc::as_ptr(function).addr()), self.values(arguments));
        let values = self.invoke(callee, function, Origin::Kernel, &arguments);
        results.iter().zip(values).for_each(|(var, value)| self.assign(*var, value));
    }

    pub(super) fn routine(&mut self, routine: Routine, ty: ScalarType, arguments: &[Id]) -> Id {
        let params = vec![if ty.is_half() { ScalarType::U32 } else { ty }; arguments.len()];
        let lower = || lower_function(routine.source(ty)?, &params).map(Arc::new);
        let Some(function) = LOWERED.lock().entry((routine, ty)).or_insert_with(lower).clone()
        else {
            return self.module.refuse("an operation for which there is no routine");
        };
        self.invoke(Callee::Routine(routine, ty), &function, Origin::Routine, arguments)[0]
    }

    fn invoke(
        &mut self,
        callee: Callee,
        function: &Kernel,
        origin: Origin,
        arguments: &[Id],
    ) -> Vec<Id> {
        let known = self.module.callees.get(&callee).copied();
        let id = known.unwrap_or_else(|| define(self.module, function, origin));
        self.module.callees.insert(callee, id);
        let ty = results_type(self.module, function);
        let all = self.typed(Op::FunctionCall, ty, &[&[id], arguments].concat());
        let extract = |(var, index): (&VarId, u32)| {
            self.op(Op::CompositeExtract, function.vars[var.0].ty, &[all, index])
        };
        function.results.iter().zip(0..).map(extract).collect()
    }
}

/// A function returns its results in a struct.
fn results_type(module: &mut Module<'_>, function: &Kernel) -> Id {
    let types = function.results.iter().map(|var| module.value_type(function.vars[var.0].ty));
    let types = Vec::from_iter(types);
    module.declare_type(Op::TypeStruct, &types)
}

fn define(module: &mut Module<'_>, function: &Kernel, origin: Origin) -> Id {
    let (ty, mut body) = (results_type(module, function), Body::new(module, function, origin));
    let params = Vec::from_iter(function.inputs().map(|var| {
        let param = [body.module.value_type(function.vars[var.0].ty), body.module.id()];
        body.declare(var, param[1]);
        param
    }));
    body.statements(&function.body);
    if body.block.is_some() {
        let results = Vec::from_iter(function.results.iter().map(|var| body.read(*var)));
        let all = body.typed(Op::CompositeConstruct, ty, &results);
        body.code.push(Op::ReturnValue, &[&[all]]);
    }
    body.finish(ty, &params)
}
