//! Conjugate gradients for 14,000 unknowns, until they have converged.

#[path = "../../examples/solver/gradients.rs"]
mod gradients;

use anabranch::prelude::*;
use bytemuck::{cast_slice, cast_slice_mut, pod_read_unaligned};

use crate::Result;
use crate::raw::{Cuda, Raw, Value};
use crate::table::{Figures, race_prepared};
use gradients::{GROUP, Solver, Sparse, square_length};

const GRID: [usize; 2] = [140, 100];
const LEN: usize = GRID[0] * GRID[1];
const TOLERANCE: f64 = 1e-8;

/// The time of a round. The baseline launches the same three kernels in CUDA C, and reads the residual into pinned memory.
/// Only our time includes setting the vectors up.
pub(crate) fn against_reading_the_residual(device: &Device, cuda: &Cuda) -> Result<Figures> {
    let (queue, matrix) = (device.queue(Order::InOrder)?, Sparse::laplacian(GRID[0], GRID[1]));
    let right = Vec::from_iter((0..LEN).map(|at| 1.0 + (at % 7) as f64));
    let solver = Solver::new(&queue, &matrix, &right, TOLERANCE, LEN)?;

    let (stream, pinned, groups) = (cuda.stream()?, cuda.pinned(2)?, LEN.div_ceil(GROUP));
    let (starts, columns) =
        (cuda.upload(stream, &matrix.starts)?, cuda.upload(stream, &matrix.columns)?);
    let (values, zeros) = (cuda.upload(stream, &matrix.values)?, vec![0.0; LEN]);
    let vectors = (0..7).map(|_| cuda.upload(stream, &zeros)).collect::<Result<Vec<_>>>()?;
    let [x, residual, direction, product, curvature, parts, squares] =
        std::array::from_fn(|at| &vectors[at]);
    let program = cuda.compile(include_str!("solver.cu"))?;
    let bind = |entry: &str, memory: &[_]| {
        let arguments =
            [Value::Int(LEN)].into_iter().chain(memory.iter().copied().map(Value::Memory));
        cuda.bind(program, entry, &Vec::from_iter(arguments), [[groups, 1], [GROUP, 1]])
    };
    let round = [
        bind("multiply", &[&starts, &columns, &values, direction, product, curvature])?,
        bind("advance", &[curvature, direction, product, squares, x, residual, parts])?,
        bind("turn", &[parts, residual, squares, direction])?,
    ];
    let (first, mut rounds) = (square_length(right.iter().copied()), 0u32);

    // SAFETY: all is on one stream and within its memory, and is waited for.
    let (seconds, theirs) = unsafe {
        let seconds = race_prepared(
            &mut || {
                let first = [first];
                for (from, to) in
                    [(&zeros[..], x), (&right, residual), (&right, direction), (&first, squares)]
                {
                    cuda.write(stream, cast_slice(from), to, 0)?;
                }
                cuda.finish(stream)
            },
            &mut || Ok(queue.replay(&solver.solve)?.wait()?),
            &mut || {
                for count in 1..=LEN as u32 {
                    round.iter().try_for_each(|launch| cuda.launch(stream, launch, &[], None))?;
                    cuda.read(stream, squares, 0, cast_slice_mut(pinned))?;
                    cuda.finish(stream)?;
                    rounds = count;
                    if pod_read_unaligned::<f64>(cast_slice(pinned))
                        <= TOLERANCE * TOLERANCE * first
                    {
                        break;
                    }
                }
                Ok(())
            },
        )?;
        (seconds, cuda.download::<f64>(stream, x, LEN)?)
    };
    let is_solved = |x: &[f64]| matrix.error(x, &right) <= 2.0 * TOLERANCE;
    // Sums in another order may take a round more or less.
    let takes_as_long = queue.read(&solver.rounds)?[0].abs_diff(rounds) <= 1;
    seconds
        .per(rounds as usize)
        .checked([takes_as_long && is_solved(&queue.read(&solver.x)?), is_solved(&theirs)])
}
