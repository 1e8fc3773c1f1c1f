//! Jacobi's method on several devices. The plates roam, so no halo is copied by hand.

use anabranch::Result;
use anabranch::prelude::*;

/// Sets each cell to the mean of its four neighbours. `around` has one more cell on every side.
#[kernel]
pub(crate) fn relax(around: View<f32, 2>, mut next: ViewMut<f32, 2>) {
    let [y, x] = next.global_index();
    next[[y, x]] =
        (around[[y + 1, x]] + around[[y + 1, x + 2]] + around[[y, x + 1]] + around[[y + 2, x + 1]])
            * 0.25;
}

/// A plate whose outermost cells are fixed.
pub(crate) struct Solver {
    queues: Vec<Queue>,
    by_columns: bool,
    now: BufferView<f32, 2>,
    next: BufferView<f32, 2>,
}

impl Solver {
    /// Each device gets some of the rows, or of the columns.
    pub(crate) fn new(
        devices: &[Device],
        cells: &[f32],
        width: usize,
        by_columns: bool,
    ) -> Result<Self> {
        let queues = devices.iter().map(|it| it.queue(Order::OutOfOrder)).collect::<Result<_>>()?;
        let plate = || Buffer::roaming(cells)?.view([cells.len() / width, width]);
        Ok(Self { queues, by_columns, now: plate()?, next: plate()? })
    }

    /// Enqueues one step.
    pub(crate) fn step(&mut self) -> Result<()> {
        let (inner, parts) = (self.now.shape().map(|len| len.saturating_sub(2)), self.queues.len());
        for (index, queue) in self.queues.iter().enumerate().filter(|_| !inner.contains(&0)) {
            let (mut block, axis) = (inner.map(|len| 0..len), usize::from(self.by_columns));
            block[axis] = index * inner[axis] / parts..(index + 1) * inner[axis] / parts;
            let [rows, columns] = block;
            let around =
                self.now.slice((rows.start..rows.end + 2, columns.start..columns.end + 2))?;
            let next =
                self.next.slice((rows.start + 1..=rows.end, columns.start + 1..=columns.end))?;
            queue.launch(relax(&around, &next).over(&next))?;
        }
        std::mem::swap(&mut self.now, &mut self.next);
        Ok(())
    }

    /// All but the first and the last row, once all steps so far are done.
    pub(crate) fn read(&self) -> Result<Vec<f32>> {
        self.queues[0].read_view(&self.now.slice((1..self.now.shape()[0] - 1, ..))?)
    }
}
