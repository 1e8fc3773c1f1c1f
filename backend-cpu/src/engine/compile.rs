//! Turns a kernel's IR into bytecode.

use std::sync::Arc;

use anabranch_ir::ScalarType::{U32, U64};
use anabranch_ir::{
    Array, ArrayId, AtomicOp, BinaryOp, Cell, Expr, ExprKind, Geometry, Kernel, Label, ScalarType,
    Space, Stmt, UnaryOp, VarId, without_short_loops,
};

use super::access::Place;
use super::atomics::only_added_to;
use super::builder::Builder;
use super::code::{Code, Function};
use super::draft::{Draft, Operation};
use super::group::SPARE_REGISTERS;
use super::isa::Isa;
use super::registers::Register;
use super::step::Step;

/// How many operations deep an index is searched for constants.
const INDEX_DEPTH: usize = 4;

/// The output of an instruction that has none.
const NOWHERE: Register = Register(0);

pub(crate) fn compile(kernel: &Kernel, isa: Isa) -> Code {
    let mut code = Code::new(isa, vec![size_of::<u64>() as u8; SPARE_REGISTERS]);
    code.sees_groups = kernel.uses_groups || kernel.arrays.iter().any(|it| it.space.is_shared());
    code.sums = only_added_to(kernel);
    add_function(&mut code, kernel, &mut Vec::new());
    code
}

/// Compiles a kernel or a function, after the functions that it calls, and returns its position. `compiled` has the
/// functions that need not be compiled again. The kernel's arrays keep their numbers.
fn add_function(
    code: &mut Code,
    kernel: &Kernel,
    compiled: &mut Vec<(Arc<Kernel>, usize)>,
) -> usize {
    let kernel = &without_short_loops(kernel);
    let (first_array, first_label) = (code.arrays.len(), code.labels);
    code.arrays.extend_from_slice(&kernel.arrays);
    code.labels += kernel.labels;
    let (mut assignments, vars) = (vec![0; kernel.vars.len()], vec![None; kernel.vars.len()]);
    Stmt::assigned(&kernel.body).into_iter().for_each(|var| assignments[var.0] += 1);
    let mut compiler = Compiler {
        kernel,
        out: Builder::new(code),
        compiled,
        first_array,
        first_label,
        assignments,
        vars,
    };
    let parameters = Vec::from_iter(kernel.inputs().map(|var| compiler.parameter(var)));
    kernel.body.iter().for_each(|statement| compiler.statement(statement));
    let results = Vec::from_iter(kernel.results.iter().map(|var| compiler.result(*var)));
    let steps = compiler.out.finish();
    code.functions.push(Function { parameters, results, steps });
    code.functions.len() - 1
}

struct Compiler<'a> {
    kernel: &'a Kernel,
    out: Builder<'a>,
    compiled: &'a mut Vec<(Arc<Kernel>, usize)>,
    /// Where the kernel's own begin among those of all functions.
    first_array: usize,
    first_label: u32,
    /// For each variable, the number of statements that set it, and its register once it has one.
    assignments: Vec<u32>,
    vars: Vec<Option<Register>>,
}

impl Compiler<'_> {
    fn statement(&mut self, statement: &Stmt) {
        let first_label = self.first_label;
        let label = |label: &Label| Label(first_label + label.0);
        let step = match statement {
            Stmt::Let(var, value) if self.assignments[var.0] == 1 => {
                let register = self.expr(value, None);
                return match self.out.can_change(register) {
                    true => self.assign(*var, Operation::Copy, &[register]),
                    false => self.vars[var.0] = Some(register),
                };
            }
            Stmt::Let(var, value) | Stmt::Assign(var, value) => {
                let to = self.var(*var);
                let register = self.expr(value, Some(to));
                if register != to {
                    self.assign(*var, Operation::Copy, &[register]);
                }
                return;
            }
            Stmt::Store(cell, value) => return self.store(cell, 0, value),
            Stmt::StoreVector(cell, values, _) => {
                return (0..).zip(values).for_each(|(after, value)| self.store(cell, after, value));
            }
            Stmt::LoadVector(vars, cell, _) => return self.load_all(vars, cell),
            Stmt::CopyVector(vars, to, from, _) => {
                let ExprKind::Load(cell) = &from.kind else { return };
                self.load_all(vars, cell);
                return (0..)
                    .zip(vars)
                    .for_each(|(after, var)| self.store(to, after, &self.kernel.read(*var)));
            }
            Stmt::LoadTile(words, cell, is_transposed, _) => {
                return self
                    .kernel
                    .tile_by_shuffles(words, cell, *is_transposed)
                    .iter()
                    .for_each(|it| self.statement(it));
            }
            Stmt::MultiplyTiles(sums, ty, operands) => {
                return self.multiply_tiles(sums, *ty, operands);
            }
            Stmt::Atomic(var, AtomicOp::Load, cell, _) => return self.load_all(&[*var], cell),
            Stmt::Atomic(var, op, cell, operands) => {
                let (place, index) = self.place(cell, 0);
                let mut inputs = vec![index];
                inputs.extend(operands.iter().map(|operand| self.expr(operand, None)));
                return self.assign(*var, Operation::Atomic(place, *op), &inputs);
            }
            Stmt::Fence => return self.out.emit(Operation::Fence, U64, &[], NOWHERE),
            Stmt::Call(results, function, arguments) => {
                return self.call(results, function, arguments);
            }
            Stmt::If(condition, then, otherwise) => Step::If(
                self.expr(condition, None),
                self.nested(then, false),
                self.nested(otherwise, false),
            ),
            Stmt::Loop(own, _, round) => {
                let outer = self.out.enter_loop(
                    Stmt::assigned(round).into_iter().filter_map(|var| self.vars[var.0]),
                );
                round.iter().for_each(|statement| self.statement(statement));
                return self.out.leave_loop(outer, label(own));
            }
            Stmt::Block(own, statements) => Step::Block(label(own), self.nested(statements, false)),
            Stmt::Break(target) => Step::Break(label(target)),
            Stmt::Continue(target) => Step::Continue(label(target)),
            Stmt::Fault(fault) => {
                let numbers = fault.item.iter().chain(&fault.values);
                Step::Fault(fault.site, numbers.map(|it| self.as_type(it, U64)).collect())
            }
            Stmt::Together(_, present, statements) => {
                let present = self.var(*present);
                self.out.outdate(present);
                Step::Together(present, self.nested(statements, true))
            }
            // Lanes take each step together, and copies are done at once. No kernel that runs here has a `Clear` or a `Vote`.
            Stmt::Barrier(_)
            | Stmt::SubgroupBarrier
            | Stmt::AwaitCopies(_)
            | Stmt::Clear(..)
            | Stmt::Vote(..) => return,
        };
        self.out.push(step);
    }

    fn nested(&mut self, statements: &[Stmt], is_collective: bool) -> Vec<Step<Draft>> {
        let outer = self.out.enter(is_collective);
        statements.iter().for_each(|statement| self.statement(statement));
        self.out.leave(outer)
    }

    fn call(&mut self, results: &[VarId], function: &Arc<Kernel>, arguments: &[Expr]) {
        let position = self.compiled.iter().find(|it| Arc::ptr_eq(&it.0, function)).map(|it| it.1);
        let position = position.unwrap_or_else(|| {
            let position = add_function(self.out.code, function, self.compiled);
            self.compiled.push((Arc::clone(function), position));
            position
        });
        let callee = &self.out.code.functions[position];
        let (parameters, returned) = (callee.parameters.clone(), callee.results.clone());
        for (argument, parameter) in arguments.iter().zip(parameters) {
            let (value, parameter) = (self.expr(argument, None), self.out.fixed(parameter));
            self.out.emit(Operation::Copy, argument.ty, &[value], parameter);
        }
        self.out.push(Step::Call(position));
        for (var, result) in results.iter().zip(returned) {
            let result = self.out.fixed(result);
            self.assign(*var, Operation::Copy, &[result]);
        }
    }

    /// An instruction has too few operands, so they go through a local array that has no name.
    fn multiply_tiles(&mut self, sums: &[VarId], ty: ScalarType, operands: &[Expr]) {
        let Some(units) = self.kernel.matrix_units else { return };
        let (arrays, space) = (&mut self.out.code.arrays, Space::Local(operands.len()));
        let known =
            arrays.iter().position(|it| it.name.is_empty() && it.ty == U32 && it.space == space);
        let array = ArrayId(known.unwrap_or_else(|| {
            arrays.push(Array { name: String::new(), ty: U32, space });
            arrays.len() - 1
        }));
        let indices = Vec::from_iter((0..operands.len() as u64).map(|word| {
            let word = self.out.constant(word);
            self.in_local_array(word)
        }));
        let place = Place { array, index: U64, shift: 0 };
        for (operand, &index) in operands.iter().zip(&indices) {
            let value = self.expr(operand, None);
            self.out.emit(Operation::Store(place), U32, &[index, value], NOWHERE);
        }
        self.out.emit(Operation::MultiplyTiles(array, units), ty, &[], NOWHERE);
        for (var, &index) in sums.iter().zip(&indices[sums.len()..]) {
            self.assign(*var, Operation::Load(place), &[index]);
        }
    }

    /// Writes the scalar that lies so many `after` a cell.
    fn store(&mut self, cell: &Cell, after: u64, value: &Expr) {
        let ((place, index), register) = (self.place(cell, after), self.expr(value, None));
        self.out.emit(
            Operation::Store(place),
            self.kernel.arrays[cell.array.0].ty,
            &[index, register],
            NOWHERE,
        );
    }

    fn load_all(&mut self, vars: &[VarId], cell: &Cell) {
        for (after, var) in (0..).zip(vars) {
            let (place, index) = self.place(cell, after);
            self.assign(*var, Operation::Load(place), &[index]);
        }
    }

    /// The register that has an expression's value. That is `to`, if there is one and something is left to compute.
    fn expr(&mut self, expr: &Expr, to: Option<Register>) -> Register {
        let lanes = self.kernel.subgroup_size;
        let (operation, ty, inputs): (_, _, &[&Expr]) = match &expr.kind {
            ExprKind::Constant(bits) => return self.out.constant(*bits),
            ExprKind::Var(var) => return self.var(*var),
            ExprKind::Geometry(what) => {
                self.out.code.sees_groups |=
                    !matches!(what, Geometry::GlobalId(_) | Geometry::GlobalSize(_));
                return self.out.geometry(*what);
            }
            ExprKind::Unary(UnaryOp::Within(narrow), inner)
                if let Some((op, a, b)) = inner.as_binary().filter(|it| it.0.is_comparison()) =>
            {
                let operands = [a, b].map(|operand| self.expr(operand, None));
                let ty = if operands.iter().all(|it| self.out.narrows_cheaply(*it)) {
                    *narrow
                } else {
                    a.ty
                };
                let operands = operands.map(|it| self.out.cast(it, a.ty, ty, None));
                return self.out.binary(op, ty, operands, to);
            }
            ExprKind::Bitcast(a) | ExprKind::Unary(UnaryOp::Within(_), a) => {
                return self.expr(a, to);
            }
            ExprKind::Cast(a) => {
                let register = self.expr(a, None);
                return self.out.cast(register, a.ty, expr.ty, to);
            }
            ExprKind::Load(cell) => {
                let (place, index) = self.place(cell, 0);
                if matches!(
                    self.kernel.arrays[cell.array.0].space,
                    Space::Input | Space::Constant(_)
                ) {
                    return self.out.compute(Operation::Load(place), [expr.ty; 2], &[index], to);
                }
                let to = to.unwrap_or_else(|| self.out.temporary(expr.ty));
                self.out.emit(Operation::Load(place), expr.ty, &[index], to);
                return to;
            }
            ExprKind::Binary(op, operands) => {
                // The amount of a shift has a type of its own.
                let ty = operands[0].ty;
                let operands = operands.each_ref().map(|operand| self.as_type(operand, ty));
                return self.out.binary(*op, ty, operands, to);
            }
            ExprKind::Unary(op, a) => {
                let register = self.expr(a, None);
                return self.out.unary(*op, a.ty, register, to);
            }
            ExprKind::Select(all) => (Operation::Select, expr.ty, &all.each_ref()),
            ExprKind::MulAdd(all) => (
                Operation::MulAdd { negates_product: false, negates_addend: false },
                expr.ty,
                &all.each_ref(),
            ),
            ExprKind::Ballot(holds) => (Operation::Ballot(lanes), holds.ty, &[holds]),
            ExprKind::Shuffle(all) => {
                let inputs = [self.expr(&all[0], None), self.as_type(&all[1], U32)];
                return self.out.compute(Operation::Shuffle(lanes), [expr.ty; 2], &inputs, to);
            }
        };
        let inputs = Vec::from_iter(inputs.iter().map(|input| self.expr(input, None)));
        self.out.compute(operation, [ty, expr.ty], &inputs, to)
    }

    /// An expression's value, cast to `ty`.
    fn as_type(&mut self, expr: &Expr, ty: ScalarType) -> Register {
        let register = self.expr(expr, None);
        self.out.cast(register, expr.ty, ty, None)
    }

    /// The scalar that lies so many `after` a cell, and the register of its index.
    fn place(&mut self, cell: &Cell, after: u64) -> (Place, Register) {
        let (array, mut index) =
            (ArrayId(self.first_array + cell.array.0), self.as_type(&cell.index, U64));
        if self.kernel.is_local(cell.array) {
            if after != 0 {
                let after = self.out.constant(after);
                index = self.out.binary(BinaryOp::Add, U64, [index, after], None);
            }
            return (Place { array, index: U64, shift: 0 }, self.in_local_array(index));
        }
        let (index, shift) = self.out.split_index(index, INDEX_DEPTH);
        let (index, ty) = self.out.before_widening(index).unwrap_or((index, U64));
        (Place { array, index: ty, shift: shift.wrapping_add(after) }, index)
    }

    fn in_local_array(&mut self, index: Register) -> Register {
        let [items, rank] =
            [Geometry::GroupItems, Geometry::Rank].map(|what| self.out.geometry(what));
        let row = self.out.binary(BinaryOp::Mul, U64, [index, items], None);
        self.out.binary(BinaryOp::Add, U64, [row, rank], None)
    }

    fn assign(&mut self, var: VarId, operation: Operation, inputs: &[Register]) {
        let register = self.var(var);
        self.out.emit(operation, self.kernel.vars[var.0].ty, inputs, register);
    }

    fn var(&mut self, var: VarId) -> Register {
        *self.vars[var.0].get_or_insert_with(|| self.out.variable(self.kernel.vars[var.0].ty))
    }

    /// The program's register in which a caller or a launch leaves a parameter.
    fn parameter(&mut self, var: VarId) -> Register {
        let passed = self.out.code.add_register(self.kernel.vars[var.0].ty.size());
        let own = self.out.fixed(passed);
        match self.assignments[var.0] {
            0 => self.vars[var.0] = Some(own),
            _ => self.assign(var, Operation::Copy, &[own]),
        }
        passed
    }

    /// The program's register in which a caller finds a result.
    fn result(&mut self, var: VarId) -> Register {
        let ty = self.kernel.vars[var.0].ty;
        let returned = self.out.code.add_register(ty.size());
        let (value, own) = (self.var(var), self.out.fixed(returned));
        self.out.emit(Operation::Copy, ty, &[value], own);
        returned
    }
}
