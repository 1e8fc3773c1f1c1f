//! Some rows of the plate on one device, and Jacobi's step for them.

use std::ops::Range;

use anabranch::Result;
use anabranch::prelude::*;

/// Sets each cell to the mean of its four neighbours. `around` has one more row above, and one below.
#[kernel]
pub(crate) fn relax(around: &[f32], next: &mut [f32]) {
    let (x, width) = (global_id(), global_size());
    let at = (global_id_y() + 1) * width + x;
    next[at - width] = if x == 0 || x == width - 1 {
        around[at]
    } else {
        (around[at - 1] + around[at + 1] + around[at - width] + around[at + width]) * 0.25
    };
}

#[derive(Clone, Copy)]
pub(crate) enum Side {
    Top,
    Bottom,
}

/// Its own rows lie between two halos, each a copy of a neighbour's edge or a fixed side of the plate.
pub(crate) struct Slab {
    pub(crate) queue: Queue,
    width: usize,
    rows: usize,
    now: Buffer<f32>,
    next: Buffer<f32>,
}

impl Slab {
    /// `cells` includes the halos.
    pub(crate) fn new(device: &Device, cells: &[f32], width: usize) -> Result<Self> {
        let queue = device.queue(Order::OutOfOrder)?;
        let (now, next) = (queue.upload(cells)?, queue.upload(cells)?);
        Ok(Self { queue, width, rows: cells.len() / width - 2, now, next })
    }

    /// Enqueues one step. Only the two edges read a halo, so the interior overlaps the exchange.
    pub(crate) fn step(&mut self) -> Result<()> {
        let last = self.rows;
        for rows in
            [1..2, last.max(2)..last + 1, 2..last].into_iter().filter(|rows| !rows.is_empty())
        {
            let around = self.slice(&self.now, rows.start - 1..rows.end + 1)?;
            let size = [self.width, rows.len()];
            self.queue.launch(relax(&around, &self.slice(&self.next, rows)?).over(size))?;
        }
        std::mem::swap(&mut self.now, &mut self.next);
        Ok(())
    }

    /// The row that the neighbour on this side needs.
    pub(crate) fn edge(&self, side: Side) -> Result<Buffer<f32>> {
        self.row([1, self.rows][side as usize])
    }

    /// Where that neighbour's edge goes.
    pub(crate) fn halo(&self, side: Side) -> Result<Buffer<f32>> {
        self.row([0, self.rows + 1][side as usize])
    }

    /// Its own rows, once all steps so far are done.
    pub(crate) fn read(&self) -> Result<Vec<f32>> {
        self.queue.read(&self.slice(&self.now, 1..self.rows + 1)?)
    }

    fn row(&self, row: usize) -> Result<Buffer<f32>> {
        self.slice(&self.now, row..row + 1)
    }

    fn slice(&self, cells: &Buffer<f32>, rows: Range<usize>) -> Result<Buffer<f32>> {
        cells.slice(rows.start * self.width..rows.end * self.width)
    }
}
