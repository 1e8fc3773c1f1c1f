//! One function while it is being translated: its instructions and its expressions.

use anabranch_ir::{Expr, ExprKind, Geometry, Kernel, ScalarType};
use rustc_hash::FxHashMap;
use spirv::{GlslStd450Op, Op, SelectionControl};

use super::control::Construct;
use super::indices::LowWord;
use super::module::{Code, GLSL, Id, Module};
use super::products::Products;
use super::shared::SharedMemory;
use super::variables::Variables;

/// Lavapipe gives wrong results where branches, or loops, nest over 80 deep. The rest is left for what it inlines.
const MAX_LAVAPIPE_DEPTH: usize = 64;

/// Whose code a function is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Kernel,
    /// One of [`crate::routines`], in which some operations are less exact.
    Routine,
}

pub(super) struct Body<'a, 'm> {
    pub(super) module: &'a mut Module<'m>,
    pub(super) kernel: &'a Kernel,
    pub(super) origin: Origin,
    pub(super) variables: Variables,
    pub(super) code: Code,
    first_block: Id,
    /// The block that instructions go into, unless the last one has ended and no other has begun.
    pub(super) block: Option<Id>,
    /// For the integers that have a constant part.
    pub(super) low_words: FxHashMap<Id, LowWord>,
    pub(super) products: Products,
    /// For each array that is not in shared memory, its device address or its variable, once it has one.
    pub(super) arrays: Vec<Option<Id>>,
    pub(super) shared: SharedMemory,
    pub(super) geometry: FxHashMap<Geometry, Id>,
    /// A zero that the driver takes to differ between lanes. Lavapipe loads from an address that is the same in all lanes
    /// even where no lane is active, and so after a failed check.
    pub(super) varying_zero: Option<Id>,
    /// Whether an item may have touched a writable buffer by now. Until then, a barrier has only shared memory to order.
    pub(super) has_touched_outputs: bool,
    /// The number of branches around the code.
    branches: usize,
    /// The loops and blocks around the code, outermost first.
    pub(super) constructs: Vec<Construct>,
    /// The variables that say where a jump out of several of those is going, and what a faulting item reports.
    pub(super) going: Option<Id>,
    pub(super) report: Vec<Id>,
}

impl<'a, 'm> Body<'a, 'm> {
    pub(super) fn new(module: &'a mut Module<'m>, kernel: &'a Kernel, origin: Origin) -> Self {
        let first_block = module.id();
        Self {
            module,
            kernel,
            origin,
            variables: Variables::of(kernel),
            code: Code::default(),
            first_block,
            block: Some(first_block),
            low_words: FxHashMap::default(),
            products: Products::default(),
            arrays: vec![None; kernel.arrays.len()],
            shared: SharedMemory::default(),
            geometry: FxHashMap::default(),
            varying_zero: None,
            has_touched_outputs: false,
            branches: 0,
            constructs: Vec::new(),
            going: None,
            report: Vec::new(),
        }
    }

    /// Adds the function to the module. A parameter is its type and its id.
    pub(super) fn finish(self, result: Id, param: Option<[Id; 2]>) -> Id {
        let types = Vec::from_iter([result].into_iter().chain(param.map(|[ty, _]| ty)));
        let (ty, id) = (self.module.declare_type(Op::TypeFunction, &types), self.module.id());
        let out = &mut self.module.functions;
        out.push(Op::Function, &[&[result, id, 0, ty]]);
        param.inspect(|param| out.push(Op::FunctionParameter, &[param]));
        out.push(Op::Label, &[&[self.first_block]]);
        out.0.extend(self.variables.declarations.0.into_iter().chain(self.code.0));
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
            self.enclosed(|body| arm(body, holds));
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
            ExprKind::Var(var) => {
                let value = self.read(*var);
                self.products.note_read(value);
                value
            }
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
        if !then.needs_guard() && !otherwise.needs_guard() {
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
