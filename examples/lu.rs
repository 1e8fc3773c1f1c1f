//! Factors a matrix by blocks over several devices. No copy and no event is written.
//!
//! The matrix roams, and each launch names the blocks that it uses. The devices take the block columns in turn, so only
//! the column that has just been factored has to travel.

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

use anabranch::prelude::*;
use clap::Parser;
use clap::builder::RangedU64ValueParser;

/// The rows and columns of a block.
const BLOCK: usize = 32;

/// Factors a matrix into L and U, without pivoting, and checks the result.
#[derive(Parser)]
struct Arguments {
    /// cuda:N, hip:N, opencl:N, vulkan:N or cpu:N, once for each device [default: the best device, and the next]
    #[arg(long, value_name = "SPEC")]
    device: Vec<String>,
    /// The number of rows, and of columns
    #[arg(long, default_value_t = 256, value_parser = RangedU64ValueParser::<usize>::new().range(1..=32_768))]
    size: usize,
}

/// Factors a block on the diagonal, with an item for each row.
#[kernel]
fn factor(mut diagonal: ViewMut<f32, 2>) {
    let ([size, _], row) = (diagonal.shape(), local_id());
    for k in 0..size {
        if k < row && row < size {
            diagonal[[row, k]] /= diagonal[[k, k]];
            for column in k + 1..size {
                diagonal[[row, column]] -= diagonal[[row, k]] * diagonal[[k, column]];
            }
        }
        barrier();
    }
}

/// Solves `x · triangle = block` for each row `x` of the block, in its place. Only the upper triangle is read.
#[kernel]
fn solve(has_unit_diagonal: bool, triangle: View<f32, 2>, mut block: ViewMut<f32, 2>) {
    let mut row = block.row_mut(global_id());
    for column in 0..row.shape()[0] {
        let known: f32 = (0..column).map(|k| row[[k]] * triangle[[k, column]]).sum();
        let pivot = if has_unit_diagonal { 1.0 } else { triangle[[column, column]] };
        row[[column]] = (row[[column]] - known) / pivot;
    }
}

/// `rest -= left · above`.
#[kernel]
fn update(left: View<f32, 2>, above: View<f32, 2>, mut rest: ViewMut<f32, 2>) {
    let [row, column] = rest.global_index();
    rest[[row, column]] -=
        (0..left.shape()[1]).map(|k| left[[row, k]] * above[[k, column]]).sum::<f32>();
}

fn factor_by_blocks(queues: &[Queue], matrix: &BufferView<f32, 2>) -> anabranch::Result<()> {
    let [size, _] = matrix.shape();
    let blocks =
        Vec::from_iter((0..size).step_by(BLOCK).map(|start| start..size.min(start + BLOCK)));
    for (step, own) in blocks.iter().enumerate() {
        let (queue, below) = (&queues[step % queues.len()], own.end..size);
        let diagonal = matrix.slice((own.clone(), own.clone()))?;
        let left = matrix.slice((below.clone(), own.clone()))?;
        queue.launch(factor(&diagonal).groups(1, BLOCK))?;
        queue.launch(solve(false, &diagonal, &left).over(below.len()))?;
        for (index, columns) in blocks.iter().enumerate().skip(step + 1) {
            let queue = &queues[index % queues.len()];
            let above = matrix.slice((own.clone(), columns.clone()))?;
            let rest = matrix.slice((below.clone(), columns.clone()))?;
            queue.launch(
                solve(true, &diagonal.transposed(), &above.transposed()).over(columns.len()),
            )?;
            queue.launch(update(&left, &above, &rest).over(&rest))?;
        }
    }
    Ok(())
}

/// The largest difference between `matrix · x` and `L · U · x`, relative to the former, for some `x`.
fn residual(matrix: &[f32], factors: &[f32], size: usize) -> f64 {
    let times = |matrix: &[f32], x: &[f64], row: usize, columns: std::ops::Range<usize>| -> f64 {
        columns.map(|column| f64::from(matrix[row * size + column]) * x[column]).sum()
    };
    let x = Vec::from_iter((0..size).map(|i| 1.0 + (i % 7) as f64));
    let upper = Vec::from_iter((0..size).map(|row| times(factors, &x, row, row..size)));
    let error = |row: usize| {
        (upper[row] + times(factors, &upper, row, 0..row)) / times(matrix, &x, row, 0..size) - 1.0
    };
    (0..size).map(|row| error(row).abs()).max_by(f64::total_cmp).unwrap_or(0.0)
}

fn run(Arguments { device: specs, size }: Arguments) -> Result<(), Box<dyn Error>> {
    let mut devices = specs.iter().map(|spec| Device::open(spec)).collect::<Result<Vec<_>, _>>()?;
    if devices.is_empty() {
        let best = Device::best()?;
        let next = Device::all().into_iter().find(|device| *device != best);
        devices.extend([best].into_iter().chain(next));
    }
    devices.iter().for_each(|device| println!("{device}"));
    let queues =
        devices.iter().map(|it| it.queue(Order::OutOfOrder)).collect::<Result<Vec<_>, _>>()?;

    // Its diagonal outweighs the rest of each row, so it needs no pivoting.
    let element = |at: usize| {
        if at.is_multiple_of(size + 1) { size as f32 } else { (at * at % 97) as f32 / 97.0 }
    };
    let elements = Vec::from_iter((0..size * size).map(element));
    let (matrix, start) = (Buffer::roaming(&elements)?.view([size, size])?, Instant::now());
    factor_by_blocks(&queues, &matrix)?;
    let factors = queues[0].read_view(&matrix)?;
    let (time, residual) = (start.elapsed(), residual(&elements, &factors, size));
    println!("{size} x {size} in {time:.1?}, with compiling; the residual is {residual:.1e}");
    if residual < 1e-4 { Ok(()) } else { Err("the factors are wrong".into()) }
}

fn main() -> ExitCode {
    sigpipe::reset();
    u8::from(run(Arguments::parse()).inspect_err(|error| eprintln!("error: {error}")).is_err())
        .into()
}

#[test]
fn any_devices_factor_any_size() {
    let all = Vec::from_iter(Device::all().iter().map(|device| device.spec().to_string()));
    for size in [1, BLOCK, 3 * BLOCK + 5] {
        run(Arguments { device: all.clone(), size }).unwrap();
    }
}
