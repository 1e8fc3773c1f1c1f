//! Conjugate gradients on a sparse matrix: a round as three kernels, which also decide whether there is another.

use anabranch::Result;
use anabranch::prelude::*;

/// The number of items in a group, each of which has one unknown.
pub(crate) const GROUP: usize = 256;

/// Compressed rows: row `i` has the entries `starts[i]..starts[i + 1]`.
#[device]
pub(crate) struct Matrix<'a> {
    starts: &'a [u32],
    columns: &'a [u32],
    values: &'a [f64],
}

/// The same on the host.
pub(crate) struct Sparse {
    pub(crate) starts: Vec<u32>,
    pub(crate) columns: Vec<u32>,
    pub(crate) values: Vec<f64>,
}

impl Sparse {
    /// The Laplacian of a grid with fixed edges, which is symmetric and positive definite.
    pub(crate) fn laplacian(width: usize, height: usize) -> Self {
        let mut matrix = Self { starts: vec![0], columns: Vec::new(), values: Vec::new() };
        for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
            let around =
                [(y.wrapping_sub(1), x), (y, x.wrapping_sub(1)), (y, x), (y, x + 1), (y + 1, x)];
            for (row, column) in
                around.into_iter().filter(|&(row, column)| row < height && column < width)
            {
                matrix.columns.push((row * width + column) as u32);
                matrix.values.push(if (row, column) == (y, x) { 4.0 } else { -1.0 });
            }
            matrix.starts.push(matrix.columns.len() as u32);
        }
        matrix
    }

    /// The length of `right - self * x`, relative to that of `right`.
    pub(crate) fn error(&self, x: &[f64], right: &[f64]) -> f64 {
        let term =
            |entry: u32| self.values[entry as usize] * x[self.columns[entry as usize] as usize];
        let rows =
            self.starts.array_windows().map(|&[start, end]| (start..end).map(term).sum::<f64>());
        (square_length(rows.zip(right).map(|(row, right)| right - row))
            / square_length(right.iter().copied()))
        .sqrt()
    }
}

pub(crate) fn square_length(vector: impl Iterator<Item = f64>) -> f64 {
    vector.map(|value| value * value).sum()
}

/// The sum of what each group of an earlier launch has found.
#[device]
fn total(parts: &[f64]) -> f64 {
    group_sum((local_id()..parts.len()).step_by(GROUP).map(|group| parts[group]).sum::<f64>())
}

/// `product = matrix * direction`, and each group's part of `direction · product`.
#[kernel]
fn multiply(matrix: Matrix, direction: &[f64], product: &mut [f64], parts: &mut [f64]) {
    let (row, mut term) = (global_id(), 0.0);
    if row < product.len() {
        let entries = matrix.starts[row] as usize..matrix.starts[row + 1] as usize;
        let sum: f64 =
            entries.map(|at| matrix.values[at] * direction[matrix.columns[at] as usize]).sum();
        (product[row], term) = (sum, direction[row] * sum);
    }
    let part = group_sum(term);
    if local_id() == 0 {
        parts[group_id()] = part;
    }
}

/// Moves along the direction, and finds each group's part of the residual's new square length. `squares` has the latest
/// such length, and gets it again as the one before.
#[kernel]
fn advance(
    curvature: &[f64],
    direction: &[f64],
    product: &[f64],
    squares: &mut [f64],
    x: &mut [f64],
    residual: &mut [f64],
    parts: &mut [f64],
) {
    let (row, step, mut term) = (global_id(), squares[0] / total(curvature), 0.0);
    if row < x.len() {
        x[row] += step * direction[row];
        residual[row] -= step * product[row];
        term = residual[row] * residual[row];
    }
    let part = group_sum(term);
    if local_id() == 0 {
        parts[group_id()] = part;
    }
    if row == 0 {
        squares[1] = squares[0];
    }
}

/// Finds the next direction. `progress` has whether to go on, and the number of rounds.
#[kernel]
fn turn(
    goal: f64,
    parts: &[f64],
    residual: &[f64],
    squares: &mut [f64],
    direction: &mut [f64],
    progress: &mut [u32],
) {
    let (row, square) = (global_id(), total(parts));
    if row < direction.len() {
        direction[row] = residual[row] + square / squares[1] * direction[row];
    }
    if row == 0 {
        squares[0] = square;
        (progress[0], progress[1]) = (u32::from(square > goal), progress[1] + 1);
    }
}

/// Solves one system, as often as it is asked to.
pub(crate) struct Solver {
    /// Starts from zero, and repeats a round until it has converged.
    pub(crate) solve: Graph,
    pub(crate) x: Buffer<f64>,
    /// The number of rounds that it took.
    pub(crate) rounds: Buffer<u32>,
}

impl Solver {
    /// It stops once the residual is `tolerance` times as long as `right`, which is not zero, or after `most` rounds.
    pub(crate) fn new(
        queue: &Queue,
        matrix: &Sparse,
        right: &[f64],
        tolerance: f64,
        most: usize,
    ) -> Result<Self> {
        let (device, len, groups) = (Device::of(queue), right.len(), right.len().div_ceil(GROUP));
        let square = square_length(right.iter().copied());
        let matrix = MatrixBuffers {
            starts: queue.upload(&matrix.starts)?,
            columns: queue.upload(&matrix.columns)?,
            values: queue.upload(&matrix.values)?,
        };
        let (right, x, residual) = (queue.upload(right)?, queue.zeros(len)?, queue.zeros(len)?);
        let (direction, squares, progress) = (queue.zeros(len)?, queue.zeros(2)?, queue.zeros(2)?);

        let round = device.record(|queue| {
            let (product, curvature, parts) =
                (queue.uninit(len)?, queue.uninit(groups)?, queue.uninit(groups)?);
            for call in [
                multiply(&matrix, &direction, &product, &curvature),
                advance(&curvature, &direction, &product, &squares, &x, &residual, &parts),
                turn(
                    tolerance * tolerance * square,
                    &parts,
                    &residual,
                    &squares,
                    &direction,
                    &progress,
                ),
            ] {
                queue.launch(call.groups(groups, GROUP))?;
            }
            Ok(())
        })?;
        let solve = device.record(|queue| {
            queue.fill(&x, 0.0)?;
            queue.copy(&right, &residual)?;
            queue.copy(&right, &direction)?;
            queue.fill(&squares, square)?;
            queue.fill(&progress, 0)?;
            queue.replay_while(&round, &progress.slice(..1)?, most).map(drop)
        })?;
        Ok(Self { solve, x, rounds: progress.slice(1..)? })
    }
}
