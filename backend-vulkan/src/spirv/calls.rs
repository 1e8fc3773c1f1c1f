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
        let ty = struct_type(self.module, function, function.inputs());
        let arguments = self.typed(Op::CompositeConstruct, ty, arguments);
        let ty = struct_type(self.module, function, function.results.iter().copied());
        let all = self.typed(Op::FunctionCall, ty, &[id, arguments]);
        let extract = |(var, index): (&VarId, u32)| {
            self.op(Op::CompositeExtract, function.vars[var.0].ty, &[all, index])
        };
        function.results.iter().zip(0..).map(extract).collect()
    }
}

/// A function takes its arguments in one struct, since it can have only 255 parameters, and returns its results in one.
fn struct_type(
    module: &mut Module<'_>,
    function: &Kernel,
    vars: impl Iterator<Item = VarId>,
) -> Id {
    let types = Vec::from_iter(vars.map(|var| module.value_type(function.vars[var.0].ty)));
    module.declare_type(Op::TypeStruct, &types)
}

fn define(module: &mut Module<'_>, function: &Kernel, origin: Origin) -> Id {
    let ty = struct_type(module, function, function.results.iter().copied());
    let parameter = [struct_type(module, function, function.inputs()), module.id()];
    let mut body = Body::new(module, function, origin);
    for (var, index) in function.inputs().zip(0..) {
        let value = body.op(Op::CompositeExtract, function.vars[var.0].ty, &[parameter[1], index]);
        body.declare(var, value);
    }
    body.statements(&function.body);
    if body.block.is_some() {
        let results = Vec::from_iter(function.results.iter().map(|var| body.read(*var)));
        let all = body.typed(Op::CompositeConstruct, ty, &results);
        body.code.push(Op::ReturnValue, &[&[all]]);
    }
    body.finish(ty, Some(parameter))
}
