//! Interprets one group, a statement at a time for all the items that have reached it.
//!
//! That spreads the cost of interpretation over the group, and makes a barrier do nothing.

mod arithmetic;
mod arrays;
mod checker;
mod copies;
mod eval;

use anabranch_core::backend::{Arg, Grid, KernelFault};
use anabranch_ir::{
    AtomicOp, Cell, Expr, FaultReport, Kernel, Label, Param, ScalarType, Stmt, VarId,
};

use arithmetic::Values;
use checker::Checker;
use copies::Copies;

use crate::grid::extent_of;
use crate::memory::Memory;
use crate::tiles::Layout;

/// Items of the group by their index, in ascending order.
type Items = Vec<u32>;

pub(crate) struct Group<'a> {
    kernel: &'a Kernel,
    grid: Grid,
    id: [u64; 3],
    /// For each axis, each item's position in the group. Items to spare are left out.
    local_ids: [Vec<u64>; 3],
    /// The extent that `local_ids` was made for.
    extent: [u64; 3],
    /// For each variable, a value for every item, or one for them all.
    vars: Vec<Values>,
    memory: Memory,
    /// For each label, the items that have left it, and those that wait for its next round.
    jumped: Vec<[Items; 2]>,
    spare: Vec<Values>,
    copies: Copies,
    checker: Option<Checker<'a>>,
}

impl<'a> Group<'a> {
    pub(crate) fn new(kernel: &'a Kernel, grid: Grid, checked: bool) -> Self {
        let items: usize = grid.group_size.iter().map(|&n| n as usize).product();
        Self {
            kernel,
            grid,
            id: [0; 3],
            local_ids: Default::default(),
            extent: [0; 3],
            vars: vec![vec![0]; kernel.vars.len()],
            memory: Memory::new(&kernel.arrays, items),
            jumped: vec![Default::default(); kernel.labels as usize],
            spare: Vec::new(),
            copies: Copies::default(),
            checker: checked.then(|| Checker::new(kernel, grid)),
        }
    }

    /// # Safety
    /// As for [`Memory::supply`].
    pub(crate) unsafe fn supply(&mut self, args: &[Arg]) {
        let kernel = self.kernel;
        for (var, arg) in kernel.inputs().zip(args) {
            self.vars[var.0] = vec![kernel.vars[var.0].ty.wrap(arg.value())];
        }
        // SAFETY: passed on to the caller.
        unsafe { self.memory.supply(&kernel.arrays, &kernel.params, args) };
    }

    pub(crate) fn run(&mut self, id: [u64; 3]) -> Result<(), KernelFault> {
        (self.id, self.copies) = (id, Copies::default());
        let extent @ [width, height, depth] = extent_of(&self.grid, id);
        if extent != self.extent {
            let all = || 0..width * height * depth;
            let (x, y, z) = (
                all().map(|i| i % width),
                all().map(|i| i / width % height),
                all().map(|i| i / width / height),
            );
            (self.local_ids, self.extent) = ([x.collect(), y.collect(), z.collect()], extent);
        }
        self.check(|checker| checker.start(id, extent));
        let outcome = self.list(&self.kernel.body, &mut self.everyone());
        // A fault that follows a race may well be its result.
        self.checker.as_mut().and_then(Checker::finding).map_or(outcome, Err)
    }

    fn len(&self) -> usize {
        self.local_ids[0].len()
    }

    fn everyone(&self) -> Items {
        (0..self.len() as u32).collect()
    }

    fn check(&mut self, tell: impl FnOnce(&mut Checker<'a>)) {
        self.checker.as_mut().map(tell);
    }

    /// Runs statements. Items that jump away leave `items`.
    fn list(&mut self, statements: &[Stmt], items: &mut Items) -> Result<(), KernelFault> {
        for statement in statements {
            if items.is_empty() {
                break;
            }
            match statement {
                Stmt::Let(var, value) | Stmt::Assign(var, value) => {
                    let values = self.eval(value, items);
                    self.set(*var, values, items, matches!(statement, Stmt::Let(..)));
                }
                Stmt::Store(cell, value) => self.store(cell, 0, value, items),
                Stmt::LoadVector(vars, cell, _) => {
                    for (lane, var) in (0..).zip(vars) {
                        let values = self.load(cell, lane, items);
                        self.set(*var, values, items, false);
                    }
                }
                Stmt::StoreVector(cell, values, _) => {
                    (0..)
                        .zip(values)
                        .for_each(|(lane, value)| self.store(cell, lane, value, items));
                }
                Stmt::CopyVector(vars, to, from, _) => self.start_copy(vars.len(), to, from, items),
                Stmt::AwaitCopies(sets) => self.await_copies(sets, items),
                Stmt::LoadTile(words, cell, is_transposed, _) => {
                    self.list(&self.kernel.tile_by_shuffles(words, cell, *is_transposed), items)?
                }
                Stmt::MultiplyTiles(sums, ty, operands) => {
                    self.multiply_tiles(sums, *ty, operands, items)
                }
                Stmt::Atomic(var, op, cell, operands) => {
                    self.atomic(*var, *op, cell, operands, items)
                }
                Stmt::Fence => {
                    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
                    self.check(Checker::fence);
                }
                Stmt::If(condition, then, otherwise) => {
                    self.branch(condition, then, otherwise, items)?
                }
                Stmt::Loop(label, _, body) => {
                    while !items.is_empty() {
                        self.list(body, items)?;
                        merge(items, &mut self.jumped[label.0 as usize][1]);
                        // A race might keep the loop from ever ending.
                        self.checker.as_mut().and_then(Checker::finding).map_or(Ok(()), Err)?;
                    }
                    self.land(*label, items);
                }
                Stmt::Block(label, body) => {
                    self.list(body, items)?;
                    self.land(*label, items);
                }
                Stmt::Break(label) => merge(&mut self.jumped[label.0 as usize][0], items),
                Stmt::Continue(label) => merge(&mut self.jumped[label.0 as usize][1], items),
                Stmt::Call(results, function, arguments) => {
                    self.call(results, function, arguments, items)?
                }
                Stmt::Fault(fault) => {
                    let numbers = statement.exprs().map(|expr| self.eval(expr, &items[..1])[0]);
                    return Err(KernelFault::Fault(FaultReport::new(fault.site, numbers)));
                }
                Stmt::SubgroupBarrier => self.check(Checker::subgroup_barrier),
                // The optimiser leaves none of the first, and only printed kernels have the second.
                Stmt::Clear(..) | Stmt::Vote(..) => {}
                Stmt::Barrier(at) => self.check(|checker| checker.barrier(*at, items.len())),
                Stmt::Together(_, present, body) => {
                    self.vars[present.0] = vec![0];
                    self.set(*present, vec![1], items, false);
                    self.list(body, &mut self.everyone())?;
                }
            }
        }
        Ok(())
    }

    /// Runs a function as a group of its own, which has only `items`.
    fn call(
        &mut self,
        results: &[VarId],
        function: &Kernel,
        arguments: &[Expr],
        items: &[u32],
    ) -> Result<(), KernelFault> {
        let grid = Grid {
            groups: [1; 3],
            group_size: [items.len() as u32, 1, 1],
            items: [items.len() as u64, 1, 1],
        };
        let mut callee = Group::new(function, grid, false);
        for (param, argument) in function.params.iter().zip(arguments) {
            if let Param::Scalar(var) = param {
                callee.vars[var.0] = self.eval(argument, items);
            }
        }
        callee.run([0; 3])?;
        for (var, result) in results.iter().zip(&function.results) {
            self.set(*var, std::mem::take(&mut callee.vars[result.0]), items, false);
        }
        Ok(())
    }

    /// `items` is the whole group, which has whole subgroups.
    fn multiply_tiles(&mut self, sums: &[VarId], ty: ScalarType, operands: &[Expr], items: &[u32]) {
        let Some(layout) = self.kernel.matrix_units.map(Layout::of) else { return };
        let operands = Vec::from_iter(operands.iter().map(|it| self.eval(it, items)));
        let (lanes, mut results) = (layout.lanes, vec![Values::new(); sums.len()]);
        for first in (0..items.len()).step_by(lanes) {
            let word =
                |operand: &Values, lane: usize| operand[(first + lane) % operand.len()] as u32;
            let mut words = std::array::from_fn(|i| word(&operands[i / lanes], i % lanes));
            layout.multiply(ty, &mut words);
            for (values, words) in results.iter_mut().zip(words.chunks(lanes).skip(sums.len())) {
                values.extend(words.iter().copied().map(u64::from));
            }
        }
        sums.iter().zip(results).for_each(|(var, values)| self.set(*var, values, items, false));
    }

    fn land(&mut self, label: Label, items: &mut Items) {
        merge(items, &mut self.jumped[label.0 as usize][0]);
    }

    fn branch(
        &mut self,
        condition: &Expr,
        then: &[Stmt],
        otherwise: &[Stmt],
        items: &mut Items,
    ) -> Result<(), KernelFault> {
        let holds = self.eval(condition, items);
        let count = holds.iter().sum::<u64>() as usize;
        if count == 0 || count == holds.len() {
            self.recycle([holds]);
            return self.list(if count == 0 { otherwise } else { then }, items);
        }
        let mut holds = holds.into_iter();
        let mut others: Items = items.extract_if(.., |_| holds.next() == Some(0)).collect();
        self.list(then, items)?;
        self.list(otherwise, &mut others)?;
        merge(items, &mut others);
        Ok(())
    }

    /// If the variable is `new`, no other item can read it, so one value can serve for all.
    fn set(&mut self, var: VarId, mut values: Values, items: &[u32], new: bool) {
        let len = self.len();
        let slot = &mut self.vars[var.0];
        if items.len() == len || (new && values.len() == 1) {
            std::mem::swap(slot, &mut values);
        } else {
            slot.resize(len, slot[0]);
            items
                .iter()
                .zip(values.iter().cycle())
                .for_each(|(&item, &value)| slot[item as usize] = value);
        }
        self.recycle([values]);
    }

    /// Writes the scalar that lies `lane` after a cell.
    fn store(&mut self, cell: &Cell, lane: u64, value: &Expr, items: &[u32]) {
        let (indices, values) = (self.indices(cell, lane, items), self.eval(value, items));
        self.check(|checker| checker.write(cell, items, &indices, &values));
        self.scatter(cell.array, items, &indices, &values);
        self.recycle([indices, values]);
    }

    fn atomic(&mut self, var: VarId, op: AtomicOp, cell: &Cell, operands: &[Expr], items: &[u32]) {
        let mut cells = self.indices(cell, 0, items);
        cells.resize(items.len(), cells[0]);
        let operands = Vec::from_iter(operands.iter().map(|operand| self.eval(operand, items)));
        self.check(Checker::atomic);
        let ty = self.kernel.vars[var.0].ty;
        for (i, at) in cells.iter_mut().enumerate() {
            let operand = |which: usize| operands.get(which).map_or(0, |all| all[i % all.len()]);
            let change = |old: u64| arithmetic::atomic(op, ty, old, [operand(0), operand(1)]);
            *at = self.update(cell.array, items[i], *at, change);
        }
        self.recycle(operands);
        self.set(var, cells, items, false);
    }
}

/// Moves the items of `from` into `into`.
fn merge(into: &mut Items, from: &mut Items) {
    if into.is_empty() {
        std::mem::swap(into, from);
    } else if !from.is_empty() {
        into.append(from);
        into.sort();
    }
}
