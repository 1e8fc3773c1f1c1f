//! Collects a function's instructions. A value that is needed twice is computed once, and some operations are combined.

use anabranch_ir::BinaryOp::{
    self, Add, BitAnd, BitOr, Div, Ge, Gt, Le, Lt, Mul, Rem, Shl, Shr, Sub,
};
use anabranch_ir::ScalarType::{self, Bool, F32, I32, U32, U64};
use anabranch_ir::{Encode, Geometry, Label, UnaryOp};
use rustc_hash::FxHashMap;

use super::allocate::finish;
use super::code::{Code, Instruction};
use super::draft::{Draft, Operation, Virtual};
use super::registers::Register;
use super::step::Step;

/// A register at one time: with the number of its changes so far, if it is a variable's.
type Version = (Register, Option<u32>);

/// An operation on some type, and its inputs.
type Computation = (Operation, ScalarType, [Version; 3]);

/// Its registers are indices into `registers`.
pub(super) struct Builder<'a> {
    pub(super) code: &'a mut Code,
    registers: Vec<Virtual>,
    changes: Vec<Option<u32>>,
    /// For each register, the number of loops in whose rounds it may change.
    depths: Vec<usize>,
    /// For each enclosing loop, the instructions that go before it.
    hoisted: Vec<Vec<Draft>>,
    /// By the register of the program that each stands for; and the values of those that are constants.
    fixed: FxHashMap<Register, Register>,
    constants: FxHashMap<Register, u64>,
    known: Known,
    is_collective: bool,
    steps: Vec<Step<Draft>>,
}

/// What all active lanes have computed, in both directions and in order.
#[derive(Default)]
struct Known {
    results: FxHashMap<Computation, Version>,
    origins: FxHashMap<Version, Computation>,
    order: Vec<(Computation, Version)>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(code: &'a mut Code) -> Self {
        let (hoisted, fixed, constants, known, steps) = Default::default();
        let registers = vec![Virtual::Fixed(Register::default())];
        Self {
            code,
            registers,
            changes: vec![None],
            depths: vec![0],
            hoisted,
            fixed,
            constants,
            known,
            is_collective: false,
            steps,
        }
    }

    pub(super) fn finish(self) -> Vec<Step<Instruction>> {
        finish(self.steps, &self.registers, self.code)
    }

    pub(super) fn push(&mut self, step: Step<Draft>) {
        self.steps.push(step);
    }

    pub(super) fn emit(
        &mut self,
        operation: Operation,
        ty: ScalarType,
        inputs: &[Register],
        output: Register,
    ) {
        let draft = Draft {
            operation,
            ty,
            inputs: padded(inputs),
            output,
            is_collective: self.is_collective,
            is_last_use: [false; 3],
            merges: false,
        };
        self.outdate(output);
        self.append(draft);
    }

    fn append(&mut self, draft: Draft) {
        match self.steps.last_mut() {
            Some(Step::Do(drafts)) => drafts.push(draft),
            _ => self.steps.push(Step::Do(vec![draft])),
        }
    }

    /// Starts a list of steps that only some lanes may take, or that all take if it `is_collective`.
    pub(super) fn enter(&mut self, is_collective: bool) -> Outer {
        // Lanes that join in have not computed what the others have.
        let (steps, known) = (
            std::mem::take(&mut self.steps),
            is_collective.then(|| std::mem::take(&mut self.known)),
        );
        let outer = Outer {
            steps,
            known,
            facts: self.known.order.len(),
            is_collective: self.is_collective,
        };
        self.is_collective |= is_collective;
        outer
    }

    pub(super) fn leave(&mut self, outer: Outer) -> Vec<Step<Draft>> {
        for (computation, result) in self.known.order.drain(outer.facts..) {
            self.known.results.remove(&computation);
            self.known.origins.remove(&result);
        }
        outer.known.into_iter().for_each(|known| self.known = known);
        self.is_collective = outer.is_collective;
        std::mem::replace(&mut self.steps, outer.steps)
    }

    /// Starts the round of a loop, which may change some `variables` that exist already.
    pub(super) fn enter_loop(&mut self, variables: impl Iterator<Item = Register>) -> Outer {
        self.hoisted.push(Vec::new());
        for variable in variables {
            self.outdate(variable);
            self.depths[variable.index()] = self.hoisted.len();
        }
        self.enter(false)
    }

    /// Adds the loop, after what its rounds would all compute alike.
    pub(super) fn leave_loop(&mut self, outer: Outer, label: Label) {
        let round = self.leave(outer);
        self.hoisted.pop().into_iter().flatten().for_each(|draft| self.append(draft));
        self.push(Step::Loop(label, round));
    }

    pub(super) fn unary(
        &mut self,
        op: UnaryOp,
        ty: ScalarType,
        a: Register,
        to: Option<Register>,
    ) -> Register {
        match self.origin_of(a) {
            Some((Operation::Binary(order @ (Lt | Le)), compared, [a, b, _]))
                if op == UnaryOp::Not && ty == Bool && compared.is_whole() =>
            {
                self.binary(if order == Lt { Le } else { Lt }, compared, [b, a], to)
            }
            _ => self.compute(Operation::Unary(op), [ty; 2], &[a], to),
        }
    }

    /// The integer of 32 bits that a register of 64 has been cast from, with its type.
    pub(super) fn before_widening(&self, register: Register) -> Option<(Register, ScalarType)> {
        match self.origin_of(register)? {
            (Operation::CastTo(wide), from @ (U32 | I32), [narrow, ..])
                if wide.is_whole() && wide.size() == 8 =>
            {
                Some((narrow, from))
            }
            _ => None,
        }
    }

    /// Whether narrowing a register of 64 bits is free, or is done only once.
    pub(super) fn narrows_cheaply(&self, register: Register) -> bool {
        self.before_widening(register).is_some()
            || self.registers[register.index()].size().is_none()
    }

    /// The register with the result of an operation that has no effect. That is `to`, if there is one and the result is new.
    pub(super) fn compute(
        &mut self,
        operation: Operation,
        [ty, result]: [ScalarType; 2],
        inputs: &[Register],
        to: Option<Register>,
    ) -> Register {
        let computation = (operation, ty, padded(inputs).map(|it| self.version(it)));
        if let Some(known) = self.known.results.get(&computation).filter(|it| self.is_current(it)) {
            return known.0;
        }
        // A load may be out of bounds where it is not reached, and more lanes run what is collective.
        let depth = self.hoisted.len();
        let is_invariant = inputs.iter().all(|it| self.depths[it.index()] < depth)
            && !matches!(operation, Operation::Load(_))
            && !self.is_collective;
        let output = to.filter(|_| !is_invariant).unwrap_or_else(|| self.temporary(result));
        match self.hoisted.last_mut().filter(|_| is_invariant) {
            Some(hoisted) => {
                hoisted.push(Draft {
                    operation,
                    ty,
                    inputs: padded(inputs),
                    output,
                    is_collective: false,
                    is_last_use: [false; 3],
                    merges: false,
                });
                self.depths[output.index()] = depth - 1;
            }
            None => self.emit(operation, ty, inputs, output),
        }
        let result = self.version(output);
        self.known.results.insert(computation, result);
        self.known.origins.insert(result, computation);
        self.known.order.push((computation, result));
        output
    }

    /// Both operands have the type `ty`.
    pub(super) fn binary(
        &mut self,
        op: BinaryOp,
        ty: ScalarType,
        [a, b]: [Register; 2],
        to: Option<Register>,
    ) -> Register {
        let [left, right] = [a, b].map(|it| self.constants.get(&it).copied());
        let one = Some(if ty == F32 {
            1f32.encode()
        } else if ty.is_float() {
            1f64.encode()
        } else {
            1
        });
        let power = right.filter(|it| !ty.is_float() && it.is_power_of_two());
        let (op, inputs) = match (op, power) {
            (Mul | Div, _) if right == one => return a,
            (Mul, _) if left == one => return b,
            (Mul, Some(power)) => (Shl, [a, self.constant(power.ilog2().into())]),
            (Div, Some(power)) if !ty.is_signed() => {
                (Shr, [a, self.constant(power.ilog2().into())])
            }
            (Rem, Some(power)) if !ty.is_signed() => (BitAnd, [a, self.constant(power - 1)]),
            (BitOr, _)
                if let Some(inputs) =
                    self.rotation(ty, [a, b]).or_else(|| self.rotation(ty, [b, a])) =>
            {
                return self.compute(Operation::RotateLeft, [ty; 2], &inputs, to);
            }
            (Gt, _) => (Lt, [b, a]),
            (Ge, _) => (Le, [b, a]),
            _ => (op, [a, b]),
        };
        self.compute(
            Operation::Binary(op),
            [ty, if op.is_comparison() { Bool } else { ty }],
            &inputs,
            to,
        )
    }

    pub(super) fn cast(
        &mut self,
        register: Register,
        from: ScalarType,
        ty: ScalarType,
        to: Option<Register>,
    ) -> Register {
        let are_whole = from.is_whole() && ty.is_whole();
        match self.constants.get(&register) {
            _ if from == ty || (are_whole && from.size() == ty.size()) => register,
            Some(&bits) if are_whole => self.constant(ty.wrap(from.wrap(bits))),
            _ if are_whole
                && ty.size() == 4
                && let Some((narrow, _)) = self.before_widening(register) =>
            {
                narrow
            }
            _ => self.compute(Operation::CastTo(ty), [from, ty], &[register], to),
        }
    }

    /// An index as a register plus a constant, so that neighbouring accesses share the register. It looks `depth` deep.
    pub(super) fn split_index(&mut self, index: Register, depth: usize) -> (Register, u64) {
        if let Some(&constant) = self.constants.get(&index) {
            return (self.constant(0), constant);
        }
        let Some((op, operands)) = self.origin(index, U64).filter(|_| depth > 0) else {
            return (index, 0);
        };
        let (zero, [(a, first), (b, second)]) =
            (self.constant(0), operands.map(|it| self.split_index(it, depth - 1)));
        match op {
            _ if first == 0 && second == 0 => (index, 0),
            Add if a == zero || b == zero => {
                (if a == zero { b } else { a }, first.wrapping_add(second))
            }
            Sub if b == zero => (a, first.wrapping_sub(second)),
            Add => (self.binary(Add, U64, [a, b], None), first.wrapping_add(second)),
            Mul | Shl if b == zero && first != 0 => {
                let shift = if op == Mul {
                    first.wrapping_mul(second)
                } else {
                    first.wrapping_shl(second as u32)
                };
                (self.binary(op, U64, [a, operands[1]], None), shift)
            }
            _ => (index, 0),
        }
    }

    /// What is shifted both ways to give two registers, and how far to the left, if together they are a rotation.
    fn rotation(&self, ty: ScalarType, [left, right]: [Register; 2]) -> Option<[Register; 2]> {
        let ((Shl, [value, up]), (Shr, [same, down])) =
            (self.origin(left, ty)?, self.origin(right, ty)?)
        else {
            return None;
        };
        let sum = self.constants.get(&up)? % u64::from(ty.width())
            + self.constants.get(&down)? % u64::from(ty.width());
        (value == same && sum == u64::from(ty.width()) && !ty.is_signed()).then_some([value, up])
    }

    /// The computation that has given a register's value, if its inputs are still as they were.
    fn origin_of(&self, register: Register) -> Option<(Operation, ScalarType, [Register; 3])> {
        let (operation, ty, inputs) = *self.known.origins.get(&self.version(register))?;
        inputs.iter().all(|it| self.is_current(it)).then(|| (operation, ty, inputs.map(|it| it.0)))
    }

    /// The same, if it is an operation on two of a type.
    fn origin(&self, register: Register, ty: ScalarType) -> Option<(BinaryOp, [Register; 2])> {
        match self.origin_of(register)? {
            (Operation::Binary(op), own, [a, b, _]) if own == ty => Some((op, [a, b])),
            _ => None,
        }
    }

    fn version(&self, register: Register) -> Version {
        (register, self.changes[register.index()])
    }

    fn is_current(&self, version: &Version) -> bool {
        self.version(version.0) == *version
    }

    /// Forgets what a variable's register holds, and what has been computed from it.
    pub(super) fn outdate(&mut self, register: Register) {
        self.changes[register.index()].iter_mut().for_each(|changes| *changes += 1);
    }

    pub(super) fn can_change(&self, register: Register) -> bool {
        self.changes[register.index()].is_some()
    }

    pub(super) fn constant(&mut self, bits: u64) -> Register {
        let register = self.code.constant(bits);
        let own = self.fixed(register);
        self.constants.insert(own, bits);
        own
    }

    pub(super) fn geometry(&mut self, what: Geometry) -> Register {
        let register = self.code.geometry(what);
        self.fixed(register)
    }

    /// The function's name for a register of the program.
    pub(super) fn fixed(&mut self, register: Register) -> Register {
        let own = self
            .fixed
            .get(&register)
            .copied()
            .unwrap_or_else(|| self.add(Virtual::Fixed(register), None));
        self.fixed.insert(register, own);
        own
    }

    /// A register that one instruction sets.
    pub(super) fn temporary(&mut self, ty: ScalarType) -> Register {
        self.add(Virtual::Free(ty.size() as u8), None)
    }

    pub(super) fn variable(&mut self, ty: ScalarType) -> Register {
        self.add(Virtual::Free(ty.size() as u8), Some(0))
    }

    fn add(&mut self, register: Virtual, changes: Option<u32>) -> Register {
        self.registers.push(register);
        self.changes.push(changes);
        self.depths.push(if register.size().is_some() { self.hoisted.len() } else { 0 });
        Register(self.registers.len() as u32 - 1)
    }
}

/// What a builder sets aside during an inner list.
pub(super) struct Outer {
    steps: Vec<Step<Draft>>,
    known: Option<Known>,
    /// The number of computations that were known at its start.
    facts: usize,
    is_collective: bool,
}

fn padded(inputs: &[Register]) -> [Register; 3] {
    std::array::from_fn(|position| inputs.get(position).copied().unwrap_or_default())
}
