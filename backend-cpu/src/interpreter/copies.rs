//! Carries out asynchronous copies as late as is allowed, so that a missing wait shows.

use anabranch_ir::{Cell, Expr, ExprKind};

use super::Group;

/// The copies of a group that have not landed.
#[derive(Default)]
pub(super) struct Copies {
    /// For each item, the number of sets that it has ended.
    ended_sets: Vec<u64>,
    pending: Vec<Pending>,
}

/// A scalar that each of some items has copied.
struct Pending {
    cell: Cell,
    scalars: Vec<Scalar>,
}

struct Scalar {
    item: u32,
    /// The number of the item's earlier sets.
    set: u64,
    index: u64,
    value: u64,
}

impl Group<'_> {
    pub(super) fn start_copy(&mut self, len: usize, to: &Cell, from: &Expr, items: &[u32]) {
        let ExprKind::Load(from) = &from.kind else { return };
        self.copies.ended_sets.resize(self.len(), 0);
        for lane in 0..len as u64 {
            let (indices, values) = (self.indices(to, lane, items), self.load(from, lane, items));
            // A device may write at any time from now on.
            self.check(|checker| checker.write(to, items, &indices, &values));
            self.check(|checker| checker.copy(to, items, &indices, true));
            let stores = indices.iter().cycle().zip(values.iter().cycle());
            let scalars = items.iter().zip(stores).map(|(&item, (&index, &value))| Scalar {
                item,
                set: self.copies.ended_sets[item as usize],
                index,
                value,
            });
            self.copies.pending.push(Pending { cell: to.clone(), scalars: scalars.collect() });
        }
    }

    pub(super) fn await_copies(&mut self, allowed: &Expr, items: &[u32]) {
        let (allowed, mut copies) = (self.eval(allowed, items), std::mem::take(&mut self.copies));
        // For each item, the sets before this one land.
        let mut due = vec![0; self.len()];
        copies.ended_sets.resize(self.len(), 0);
        for (&item, allowed) in items.iter().zip(allowed.iter().cycle()) {
            copies.ended_sets[item as usize] += 1;
            due[item as usize] = copies.ended_sets[item as usize].saturating_sub(*allowed);
        }
        copies.pending.retain_mut(|Pending { cell, scalars }| {
            let landed = scalars.extract_if(.., |scalar| scalar.set < due[scalar.item as usize]);
            let (items, indices, values): (Vec<_>, Vec<_>, Vec<_>) =
                landed.map(|scalar| (scalar.item, scalar.index, scalar.value)).collect();
            self.check(|checker| checker.write(cell, &items, &indices, &values));
            self.check(|checker| checker.copy(cell, &items, &indices, false));
            self.scatter(cell.array, &items, &indices, &values);
            !scalars.is_empty()
        });
        self.copies = copies;
    }
}
