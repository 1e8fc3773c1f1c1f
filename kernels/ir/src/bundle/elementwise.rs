//! Buffers of which each item touches only its own element. A bundle moves those in one wide access.

use std::collections::HashSet;

use crate::census::Census;
use crate::expr::{ArrayId, Axis, Cell, Expr, ExprKind, Geometry, VarId};
use crate::kernel::{Kernel, Param, Space};
use crate::ops::BinaryOp::{Add, BitAnd};
use crate::scalar::ScalarType;
use crate::stmt::{Alignment, Stmt, WIDEST_ACCESS};

pub(super) struct Elementwise {
    array: ArrayId,
    pub(super) len: VarId,
    is_read: bool,
    /// The number of items in a bundle.
    items: usize,
    /// Their elements, in registers.
    values: ArrayId,
    /// Which of those have been stored to, if any can be.
    stored: Option<ArrayId>,
}

impl Elementwise {
    /// The buffers that the kernel uses, and the number of items in a bundle, if all are elementwise.
    pub(super) fn all(kernel: &mut Kernel, census: &Census) -> Option<(Vec<Self>, usize)> {
        let mut buffers = Vec::new();
        for param in &kernel.params {
            let (Param::Input(slice) | Param::Output(slice)) = param else { continue };
            for &array in slice.views.iter().filter(|view| census.arrays[view.0].any()) {
                (slice.element_size == kernel.arrays[array.0].ty.size()).then_some(())?;
                buffers.push((array, slice.len));
            }
        }
        let is_buffer = |cell: &Cell| buffers.iter().any(|(array, _)| *array == cell.array);
        touches_only_its_own(&mut kernel.body, census, is_buffer).then_some(())?;
        let items = WIDEST_ACCESS
            / buffers.iter().map(|(array, _)| kernel.arrays[array.0].ty.size()).max()?;
        let buffer = |(array, len): (ArrayId, VarId)| {
            let (uses, like) = (census.arrays[array.0], kernel.arrays[array.0].clone());
            let values = kernel.new_array(&like.name, like.ty, Space::Local(items));
            let stored = (uses.writes > 0)
                .then(|| kernel.new_array("stored", ScalarType::Bool, Space::Local(items)));
            Self { array, len, is_read: uses.reads > 0, items, values, stored }
        };
        Some((buffers.into_iter().map(buffer).collect(), items))
    }

    fn members(&self) -> impl Iterator<Item = Expr> + use<> {
        (0..self.items).map(Expr::index)
    }

    /// Starts a bundle whose elements from `first` on are all there.
    pub(super) fn load(&self, kernel: &mut Kernel, first: &Expr, out: &mut Vec<Stmt>) {
        if let Some(stored) = self.stored {
            out.extend(
                self.members()
                    .map(|member| Stmt::Store(Cell::new(stored, member), Expr::truth(false))),
            );
        }
        if self.is_read {
            let ty = kernel.arrays[self.array.0].ty;
            let parts = Vec::from_iter(self.members().map(|_| kernel.new_var("part", ty, true)));
            out.push(Stmt::LoadVector(
                parts.clone(),
                Cell::new(self.array, first.clone()),
                Alignment::Unknown,
            ));
            let keep = |(member, part): (Expr, VarId)| {
                Stmt::Store(Cell::new(self.values, member), kernel.read(part))
            };
            out.extend(self.members().zip(parts).map(keep));
        }
    }

    /// Writes the elements that items have stored to.
    pub(super) fn store(&self, kernel: &Kernel, first: &Expr) -> Option<Stmt> {
        let [value, is_stored] = [self.values, self.stored?]
            .map(|of| move |member: Expr| kernel.load(Cell::new(of, member)));
        let all = self.members().map(is_stored).reduce(|a, b| a.binary(BitAnd, b))?;
        let whole = Stmt::StoreVector(
            Cell::new(self.array, first.clone()),
            self.members().map(value).collect(),
            Alignment::Unknown,
        );
        let one = |member: Expr| {
            let to = Cell::new(self.array, first.clone().binary(Add, member.clone()));
            Stmt::when(is_stored(member.clone()), Stmt::Store(to, value(member)))
        };
        Some(Stmt::If(all, vec![whole], self.members().map(one).collect()))
    }
}

/// Whether each access to a buffer is a plain one at `global_id()`.
fn touches_only_its_own(
    item: &mut Vec<Stmt>,
    census: &Census,
    is_buffer: impl Fn(&Cell) -> bool,
) -> bool {
    let (mut ids, mut all_own) = (HashSet::new(), true);
    Stmt::retain_all(item, &mut |statement| {
        let is_id = |expr: &Expr| match expr.kind {
            ExprKind::Geometry(what) => what == Geometry::GlobalId(Axis::X),
            ExprKind::Var(var) => ids.contains(&var),
            _ => false,
        };
        let is_foreign = |cell: &Cell| is_buffer(cell) && !is_id(&cell.index);
        statement.visit_exprs(&mut |expr| {
            all_own &= !matches!(&expr.kind, ExprKind::Load(cell) if is_foreign(cell));
        });
        match statement {
            Stmt::Assign(var, value) if census.vars[var.0].writes == 1 && is_id(value) => {
                ids.insert(*var);
            }
            Stmt::Store(cell, _) => all_own &= !is_foreign(cell),
            _ => all_own &= !statement.cell().is_some_and(&is_buffer),
        }
        true
    });
    all_own
}

/// Makes an item use the registers of its `member`, in place of the buffers.
pub(super) fn redirect(item: &mut Vec<Stmt>, buffers: &[Elementwise], member: &Expr) {
    let buffer_of = |cell: &Cell| buffers.iter().find(|it| it.array == cell.array);
    Stmt::retain_all(item, &mut |statement| {
        statement.visit_exprs(&mut |expr| {
            if let ExprKind::Load(from) = &mut expr.kind
                && let Some(buffer) = buffer_of(from)
            {
                **from = Cell::new(buffer.values, member.clone());
            }
        });
        if let Stmt::Store(to, value) = statement
            && let Some(&Elementwise { values, stored: Some(stored), .. }) = buffer_of(to)
        {
            let store =
                |array: ArrayId, value: Expr| Stmt::Store(Cell::new(array, member.clone()), value);
            let both = vec![store(values, value.clone()), store(stored, Expr::truth(true))];
            *statement = Stmt::all(both);
        }
        true
    });
}
