//! One function while it is being translated: its instructions, its variables and its expressions.

use anabranch_ir::{BinaryOp, Expr, ExprKind, Geometry, Kernel, ScalarType, Stmt, VarId};
use rustc_hash::FxHashMap;
use spirv::{GlslStd450Op, Op, SelectionControl, StorageClass};

use super::control::Construct;
use super::module::{Code, GLSL, Id, Module};

/// Lavapipe gives wrong results where branches, or loops, nest over 80 deep. The rest is left for what it inlines.
const MAX_LAVAPIPE_DEPTH: usize = 64;

/// Whose code a function is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Kernel,
    /// One of [`crate::routines`], in which some operations are less exact.
    Routine,
}

#[derive(Clone, Copy)]
enum Binding {
    /// It is set once, before all its uses.
    Value(Id),
    Pointer(Id),
}

pub(super) struct Body<'a, 'm> {
    pub(super) module: &'a mut Module<'m>,
    pub(super) kernel: &'a Kernel,
    pub(super) origin: Origin,
    /// SPIR-V wants them before all other instructions.
    variables: Code,
    pub(super) code: Code,
    first_block: Id,
    /// The block that instructions go into, unless the last one has ended and no other has begun.
    pub(super) block: Option<Id>,
    bindings: Vec<Option<Binding>>,
    /// For each variable, whether anything sets it apart from its declaration.
    is_reassigned: Vec<bool>,
    /// For each array, its device address or its variable, once it has one.
    pub(super) arrays: Vec<Option<Id>>,
    pub(super) geometry: FxHashMap<Geometry, Id>,
    /// A zero that the driver takes to differ between lanes. Lavapipe loads from an address that is the same in all lanes
    /// even where no lane is active, and so after a failed check.
    pub(super) varying_zero: Option<Id>,
    /// The number of branches around the code.
    branches: usize,
    /// The loops and blocks around the code, outermost first.
    pub(super) constructs: Vec<Construct>,
    /// The variables that say where a jump out of several of those is going, how a group has voted, and what a
    /// faulting item reports.
    pub(super) going: Option<Id>,
    pub(super) vote: Option<Id>,
    pub(super) report: Vec<Id>,
}

impl<'a, 'm> Body<'a, 'm> {
    pub(super) fn new(module: &'a mut Module<'m>, kernel: &'a Kernel, origin: Origin) -> Self {
        let mut writes = vec![0; kernel.vars.len()];
        Stmt::assigned(&kernel.body).into_iter().for_each(|var| writes[var.0] += 1);
        Stmt::for_each(&kernel.body, &mut |statement| {
            if let Stmt::Let(var, _) = statement {
                writes[var.0] -= 1;
            }
        });
        let first_block = module.id();
        Self {
            module,
            kernel,
            origin,
            variables: Code::default(),
            code: Code::default(),
            first_block,
            block: Some(first_block),
            bindings: vec![None; kernel.vars.len()],
            is_reassigned: writes.into_iter().map(|count: usize| count > 0).collect(),
            arrays: vec![None; kernel.arrays.len()],
            geometry: FxHashMap::default(),
            varying_zero: None,
            branches: 0,
            constructs: Vec::new(),
            going: None,
            vote: None,
            report: Vec::new(),
        }
    }

    /// Adds the function to the module. Each parameter is its type and its id.
    pub(super) fn finish(self, result: Id, params: &[[Id; 2]]) -> Id {
        let types = Vec::from_iter([result].into_iter().chain(params.iter().map(|[ty, _]| *ty)));
        let (ty, id) = (self.module.declare_type(Op::TypeFunction, &types), self.module.id());
        let out = &mut self.module.functions;
        out.push(Op::Function, &[&[result, id, 0, ty]]);
        params.iter().for_each(|param| out.push(Op::FunctionParameter, &[param]));
        out.push(Op::Label, &[&[self.first_block]]);
        out.0.extend(self.variables.0.into_iter().chain(self.code.0));
        out.push(Op::FunctionEnd, &[]);
        id
    }

    /// An instruction whose result has a type of the module.
    pub(super) fn typed(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        let id = self.module.id();
        self.code.push(op, &[&[ty, id], operands]);
        id
    }

    /// An instruction that gives a value.
    pub(super) fn op(&mut self, op: Op, ty: ScalarType, operands: &[u32]) -> Id {
        let ty = self.module.value_type(ty);
        self.typed(op, ty, operands)
    }

    pub(super) fn glsl(&mut self, function: GlslStd450Op, ty: ScalarType, operands: &[Id]) -> Id {
        self.op(Op::ExtInst, ty, &[&[GLSL, function as u32], operands].concat())
    }

    /// An instruction whose second operand is a constant of the first one's type.
    pub(super) fn with_constant(&mut self, op: Op, ty: ScalarType, value: Id, bits: u64) -> Id {
        let constant = self.module.constant(ty, bits);
        self.op(op, ty, &[value, constant])
    }

    /// Compares an integer with a constant.
    pub(super) fn compare(&mut self, op: Op, ty: ScalarType, value: Id, bits: u64) -> Id {
        let constant = self.module.constant(ty, bits);
        self.op(op, ScalarType::Bool, &[value, constant])
    }

    pub(super) fn store(&mut self, pointer: Id, value: Id) {
        self.code.push(Op::Store, &[&[pointer, value]]);
    }

    pub(super) fn variable(&mut self, ty: Id, initial: Option<Id>) -> Id {
        let class = StorageClass::Function;
        let (pointer, id) = (self.module.pointer_type(class, ty), self.module.id());
        self.variables.push(Op::Variable, &[&[pointer, id, class as u32], initial.as_slice()]);
        id
    }

    /// A variable that starts as zero.
    pub(super) fn scalar_variable(&mut self, ty: ScalarType) -> Id {
        let (zero, ty) = (self.module.constant(ty, 0), self.module.value_type(ty));
        self.variable(ty, Some(zero))
    }

    fn binding(&mut self, var: VarId) -> Binding {
        let known = self.bindings[var.0];
        let new = || Binding::Pointer(self.scalar_variable(self.kernel.vars[var.0].ty));
        let binding = known.unwrap_or_else(new);
        *self.bindings[var.0].insert(binding)
    }

    /// Gives a variable its first value, at a place that all its uses come after.
    pub(super) fn declare(&mut self, var: VarId, value: Id) {
        match self.is_reassigned[var.0] {
            true => self.assign(var, value),
            false => self.bindings[var.0] = Some(Binding::Value(value)),
        }
    }

    pub(super) fn assign(&mut self, var: VarId, value: Id) {
        if let Binding::Pointer(pointer) = self.binding(var) {
            self.store(pointer, value);
        }
    }

    pub(super) fn read(&mut self, var: VarId) -> Id {
        match self.binding(var) {
            Binding::Value(value) => value,
            Binding::Pointer(pointer) => self.op(Op::Load, self.kernel.vars[var.0].ty, &[pointer]),
        }
    }

    pub(super) fn begin(&mut self, block: Id) {
        self.code.push(Op::Label, &[&[block]]);
        self.block = Some(block);
    }

    /// Ends the block with a jump, if control gets here, and says whether it does.
    pub(super) fn jump(&mut self, to: Id) -> bool {
        self.block.take().inspect(|_| self.code.push(Op::Branch, &[&[to]])).is_some()
    }

    /// Goes on with the block in which ways meet, or ends there if none leads to it.
    pub(super) fn meet(&mut self, block: Id, is_reached: bool) {
        self.begin(block);
        if !is_reached {
            self.code.push(Op::Unreachable, &[]);
            self.block = None;
        }
    }

    /// Translates `arm(true)` for when `condition` holds, and `arm(false)` for when it does not.
    pub(super) fn branch(&mut self, condition: Id, arm: &mut dyn FnMut(&mut Self, bool)) {
        let [then, otherwise, merge] = [(); 3].map(|()| self.module.id());
        self.code.push(Op::SelectionMerge, &[&[merge, SelectionControl::NONE.bits()]]);
        self.code.push(Op::BranchConditional, &[&[condition, then, otherwise]]);
        let mut is_reached = false;
        self.branches += 1;
        self.check_depth(self.branches);
        for (block, holds) in [(then, true), (otherwise, false)] {
            self.begin(block);
            arm(self, holds);
            is_reached |= self.jump(merge);
        }
        self.branches -= 1;
        self.meet(merge, is_reached);
    }

    pub(super) fn check_depth(&mut self, depth: usize) {
        if depth > MAX_LAVAPIPE_DEPTH && self.module.target.features.is_lavapipe {
            self.module
                .refuse("branches or loops that nest over 64 deep, which lavapipe gets wrong");
        }
    }

    pub(super) fn when(&mut self, condition: Id, mut then: impl FnMut(&mut Self)) {
        self.branch(condition, &mut |body, holds| {
            if holds {
                then(body);
            }
        });
    }

    pub(super) fn values(&mut self, exprs: &[Expr]) -> Vec<Id> {
        exprs.iter().map(|expr| self.value(expr)).collect()
    }

    pub(super) fn value(&mut self, expr: &Expr) -> Id {
        match &expr.kind {
            ExprKind::Constant(bits) => self.module.constant(expr.ty, *bits),
            ExprKind::Var(var) => self.read(*var),
            ExprKind::Geometry(what) => {
                let known = self.geometry.get(what).copied();
                known.unwrap_or_else(|| self.module.refuse("a position outside a kernel"))
            }
            ExprKind::Load(cell) => self.load(cell),
            ExprKind::Unary(op, a) => self.unary(*op, a),
            ExprKind::Binary(op, operands) => self.binary(*op, operands),
            ExprKind::Cast(a) => self.value_as(a, expr.ty),
            ExprKind::Bitcast(a) => {
                let value = self.value(a);
                self.bitcast(value, a.ty, expr.ty)
            }
            ExprKind::Select(operands) => self.select(operands),
            ExprKind::MulAdd(operands) => self.mul_add(operands),
            ExprKind::Ballot(holds) => self.ballot(holds),
            ExprKind::Shuffle(operands) => self.shuffle(operands),
        }
    }

    /// The condition may be what makes a load or a division in an arm valid.
    fn select(&mut self, operands @ [condition, then, otherwise]: &[Expr; 3]) -> Id {
        if !needs_guard(then) && !needs_guard(otherwise) {
            let operands = self.values(operands);
            return self.op(Op::Select, then.ty, &operands);
        }
        let (condition, mut sources) = (self.value(condition), Vec::new());
        self.branch(condition, &mut |body, holds| {
            sources.push(body.value(if holds { then } else { otherwise }));
            sources.extend(body.block);
        });
        self.op(Op::Phi, then.ty, &sources)
    }
}

fn needs_guard(expr: &Expr) -> bool {
    let mut found = false;
    expr.for_each(&mut |part| {
        found |= matches!(part.kind, ExprKind::Load(_))
            || matches!(part.as_binary(), Some((BinaryOp::Div | BinaryOp::Rem, _, divisor))
                if divisor.ty.is_whole() && divisor.as_constant().is_none());
    });
    found
}
