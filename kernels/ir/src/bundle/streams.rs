//! Buffers of which each item touches only its own element. A bundle moves those in one wide access.

use std::collections::HashSet;

use crate::census::Census;
use crate::expr::{ArrayId, Axis, Cell, Expr, ExprKind, Geometry, VarId};
use crate::fault::Line;
use crate::kernel::{Kernel, Param, Space};
use crate::ops::BinaryOp::{Add, BitAnd};
use crate::scalar::ScalarType;
use crate::stmt::Stmt;

/// The widest access, in bytes.
const VECTOR: usize = 16;

pub(super) struct Stream {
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

fn cell(array: ArrayId, index: Expr) -> Cell {
    Cell { array, index, at: Line::default() }
}

impl Stream {
    /// The buffers that the kernel uses, and the number of items in a bundle, if all are streams.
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
        let items =
            VECTOR / buffers.iter().map(|(array, _)| kernel.arrays[array.0].ty.size()).max()?;
        let stream = |(array, len): (ArrayId, VarId)| {
            let (uses, like) = (census.arrays[array.0], kernel.arrays[array.0].clone());
            let values = kernel.new_array(&like.name, like.ty, Space::Local(items));
            let stored = (uses.writes > 0)
                .then(|| kernel.new_array("stored", ScalarType::Bool, Space::Local(items)));
            Self { array, len, is_read: uses.reads > 0, items, values, stored }
        };
        Some((buffers.into_iter().map(stream).collect(), items))
    }

    fn lanes(&self) -> impl Iterator<Item = Expr> + use<> {
        (0..self.items).map(Expr::index)
    }

    /// Starts a bundle whose elements from `first` on are all there.
    pub(super) fn load(&self, kernel: &mut Kernel, first: &Expr, out: &mut Vec<Stmt>) {
        if let Some(stored) = self.stored {
            out.extend(
                self.lanes().map(|lane| Stmt::Store(cell(stored, lane), Expr::truth(false))),
            );
        }
        if self.is_read {
            let ty = kernel.arrays[self.array.0].ty;
            let parts = Vec::from_iter(self.lanes().map(|_| kernel.new_var("part", ty, true)));
            out.push(Stmt::LoadVector(parts.clone(), cell(self.array, first.clone())));
            let keep = |(lane, part): (Expr, VarId)| {
                Stmt::Store(cell(self.values, lane), kernel.read(part))
            };
            out.extend(self.lanes().zip(parts).map(keep));
        }
    }

    /// Writes the elements that items have stored to.
    pub(super) fn store(&self, kernel: &Kernel, first: &Expr) -> Option<Stmt> {
        let [value, is_stored] =
            [self.values, self.stored?].map(|of| move |lane: Expr| kernel.load(cell(of, lane)));
        let all = self.lanes().map(is_stored).reduce(|a, b| a.binary(BitAnd, b))?;
        let whole =
            Stmt::StoreVector(cell(self.array, first.clone()), self.lanes().map(value).collect());
        let one = |lane: Expr| {
            let to = cell(self.array, first.clone().binary(Add, lane.clone()));
            Stmt::when(is_stored(lane.clone()), Stmt::Store(to, value(lane)))
        };
        Some(Stmt::If(all, vec![whole], self.lanes().map(one).collect()))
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
            Stmt::Let(var, value) if census.vars[var.0].writes == 1 && is_id(value) => {
                ids.insert(*var);
            }
            Stmt::Store(cell, _) => all_own &= !is_foreign(cell),
            Stmt::LoadVector(_, cell)
            | Stmt::StoreVector(cell, _)
            | Stmt::Atomic(_, _, cell, _) => {
                all_own &= !is_buffer(cell);
            }
            _ => {}
        }
        true
    });
    all_own
}

/// Makes an item use the registers of its `lane`, in place of the buffers.
pub(super) fn redirect(item: &mut Vec<Stmt>, streams: &[Stream], lane: &Expr) {
    let stream_of = |cell: &Cell| streams.iter().find(|it| it.array == cell.array);
    Stmt::retain_all(item, &mut |statement| {
        statement.visit_exprs(&mut |expr| {
            if let ExprKind::Load(from) = &mut expr.kind
                && let Some(stream) = stream_of(from)
            {
                **from = cell(stream.values, lane.clone());
            }
        });
        if let Stmt::Store(to, value) = statement
            && let Some(&Stream { values, stored: Some(stored), .. }) = stream_of(to)
        {
            let store = |array: ArrayId, value: Expr| Stmt::Store(cell(array, lane.clone()), value);
            let both = vec![store(values, value.clone()), store(stored, Expr::truth(true))];
            *statement = Stmt::If(Expr::truth(true), both, Vec::new());
        }
        true
    });
}
