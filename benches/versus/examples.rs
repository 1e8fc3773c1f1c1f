//! The examples' kernels on a CPU, beside the same in plain Rust with rayon.

#[path = "../../examples/pipeline/filters.rs"]
#[expect(dead_code, reason = "its reference is written to be obvious, and not to be fast")]
mod filters;
#[path = "../../examples/sha256/hash.rs"]
#[expect(dead_code, reason = "only the kernel is measured")]
mod hash;

use anabranch::prelude::*;
use anabranch::{Launch, Pod};
use rayon::prelude::*;

use crate::Result;
use crate::abstraction::light::scene::{ENOUGH, Scene, SceneBuffers, render, still_life};
use crate::abstraction::light::vector::Vec3;
use crate::kernels::{digits, physics, saxpy as saxpy_kernel, slab};
use crate::table::{Figures, ROUNDS, race};

type Measure = fn(&Queue) -> Result<Figures>;

pub(crate) const ROWS: [(&str, Measure); 6] = [
    ("saxpy", saxpy),
    ("stencil", stencil),
    ("nbody", nbody),
    ("tracer", tracer),
    ("sha256", sha256),
    ("filters", filters),
];

/// Times some launches and `plain`. Returns the figures, and what each has left as its result.
fn compare<T: Pod>(
    queue: &Queue,
    launches: &[Launch],
    result: &Buffer<T>,
    mut plain: impl FnMut(&mut [T]),
) -> Result<(Figures, [Vec<T>; 2])> {
    let mut expected = queue.read(result)?;
    let mut ours = || {
        launches.iter().try_for_each(|launch| queue.launch(launch.clone()).map(drop))?;
        Ok(queue.finish()?)
    };
    let seconds = race(&mut ours, &mut || {
        plain(&mut expected);
        Ok(())
    })?;
    Ok((seconds.per(1), [queue.read(result)?, expected]))
}

fn if_equal<T: PartialEq>((figures, [ours, theirs]): (Figures, [Vec<T>; 2])) -> Result<Figures> {
    figures.checked([ours == theirs, true])
}

fn saxpy(queue: &Queue) -> Result<Figures> {
    let x = digits(1 << 25);
    let y = queue.upload(&x)?;
    let launch = saxpy_kernel(2.0, &queue.upload(&x)?, &y).over(x.len());
    if_equal(compare(queue, &[launch], &y, |y| {
        y.par_iter_mut().zip(&x).for_each(|(y, x)| *y += 2.0 * x)
    })?)
}

fn stencil(queue: &Queue) -> Result<Figures> {
    let size @ [width, height] = [1 << 13, 1 << 12];
    let (cells, next) = (digits(width * (height + 2)), queue.zeros(width * height)?);
    let launch = slab::relax(&queue.upload(&cells)?, &next).over(size);
    if_equal(compare(queue, &[launch], &next, |next| {
        next.par_chunks_mut(width).enumerate().for_each(|(y, next)| {
            let [above, row, below] = [0, 1, 2].map(|i| &cells[(y + i) * width..][..width]);
            (next[0], next[width - 1]) = (row[0], row[width - 1]);
            for x in 1..width - 1 {
                next[x] = (row[x - 1] + row[x + 1] + above[x] + below[x]) * 0.25;
            }
        });
    })?)
}

fn nbody(queue: &Queue) -> Result<Figures> {
    const DT: f32 = 0.01;
    let bodies = physics::cloud(1 << 13);
    let (velocities, next) = (queue.zeros(bodies.len())?, queue.zeros(bodies.len())?);
    let call = physics::step(DT, &queue.upload(&bodies)?, &velocities, &next);
    let launch = call.groups(bodies.len() / physics::TILE, physics::TILE);
    let mut moved = bodies.clone();
    let (figures, results) = compare(queue, &[launch], &velocities, |velocities| {
        (velocities, &mut moved, &bodies).into_par_iter().for_each(|(velocity, moved, body)| {
            let acceleration = bodies.iter().fold([0.0; 3], |sum, other| body.pulled(other, sum));
            *moved = body.advanced(velocity, acceleration, DT);
        });
    })?;
    figures.checked(results.map(|it| physics::error(DT * ROUNDS as f32, &bodies, &it) < 1e-3))
}

fn scene(queue: &Queue, samples: u32) -> Result<SceneBuffers> {
    let (spheres, materials) = still_life();
    Ok(SceneBuffers {
        spheres: queue.upload(&spheres)?,
        materials: queue.upload(&materials)?,
        samples,
    })
}

fn tracer(queue: &Queue) -> Result<Figures> {
    let (size @ [width, height], samples, (spheres, materials)) = ([480, 270], 4, still_life());
    let (on_host, picture) =
        (Scene { spheres: &spheres, materials: &materials, samples }, queue.zeros(width * height)?);
    let launch = render(&scene(queue, samples)?, &picture).over(size);
    let (figures, pictures) = compare(queue, &[launch], &picture, |picture: &mut [Vec3]| {
        picture
            .par_iter_mut()
            .enumerate()
            .for_each(|(at, pixel)| *pixel = on_host.pixel([at % width, at / width], size));
    })?;
    figures.checked(pictures.map(|picture| on_host.agreement(&picture, size) >= ENOUGH))
}

/// Messages of 200 to 400 bytes. The baseline copies whole blocks, and has the kernel's rounds.
fn sha256(queue: &Queue) -> Result<Figures> {
    let (count, mut random, mut bounds) = (1 << 15, fastrand::Rng::with_seed(1), vec![0]);
    (0..count).for_each(|i| bounds.push(bounds[i] + random.usize(200..400)));
    let (bytes, digests) =
        (Vec::from_iter((0..bounds[count]).map(|_| random.u8(..))), queue.zeros(count)?);
    let launch =
        hash::sha256(&queue.upload(&bytes)?, &queue.upload(&bounds)?, &digests).over(count);
    if_equal(compare(queue, &[launch], &digests, |digests| {
        digests.par_iter_mut().zip(bounds.par_windows(2)).for_each_init(
            Vec::new,
            |padded, (state, bounds)| {
                let message = &bytes[bounds[0]..bounds[1]];
                padded.clear();
                padded.extend_from_slice(message);
                padded.push(0x80);
                padded.resize((message.len() + 9).next_multiple_of(64) - 8, 0);
                padded.extend((8 * message.len()).to_be_bytes());
                *state = hash::INITIAL;
                for block in padded.as_chunks::<4>().0.as_chunks::<16>().0 {
                    hash::compress(state, block.map(u32::from_be_bytes));
                }
            },
        );
    })?)
}

/// The three kernels of the image pipeline.
fn filters(queue: &Queue) -> Result<Figures> {
    let (size @ [width, height], mut random) = ([3840, 2160], fastrand::Rng::with_seed(1));
    let image = Vec::from_iter((0..width * height).map(|_| random.u8(..)));
    let (sums, blurred, edges) =
        (queue.zeros(image.len())?, queue.zeros(image.len())?, queue.zeros(image.len())?);
    let calls = [
        filters::blur_rows(&queue.upload(&image)?, &sums),
        filters::blur_columns(&sums, &blurred),
        filters::sobel(&blurred, &edges),
    ];
    let (mut sums, mut blurred) = (vec![0u16; image.len()], vec![0u8; image.len()]);
    if_equal(compare(queue, &calls.map(|call| call.over(size)), &edges, |edges| {
        let near = |at: usize, tap: usize, radius: usize, len: usize| {
            (at + tap).saturating_sub(radius).min(len - 1)
        };
        let blur = |[a, b, c, d, e]: [u16; 5]| a + 4 * b + 6 * c + 4 * d + e;
        sums.par_chunks_mut(width).zip(image.par_chunks(width)).for_each(|(sums, row)| {
            for (x, sum) in sums.iter_mut().enumerate() {
                *sum = blur(std::array::from_fn(|tap| row[near(x, tap, 2, width)].into()));
            }
        });
        blurred.par_chunks_mut(width).enumerate().for_each(|(y, blurred)| {
            let rows: [_; 5] =
                std::array::from_fn(|tap| &sums[near(y, tap, 2, height) * width..][..width]);
            for (x, pixel) in blurred.iter_mut().enumerate() {
                *pixel = ((blur(rows.map(|row| row[x])) + 128) >> 8) as u8;
            }
        });
        edges.par_chunks_mut(width).enumerate().for_each(|(y, edges)| {
            let rows: [_; 3] =
                std::array::from_fn(|tap| &blurred[near(y, tap, 1, height) * width..][..width]);
            for (x, edge) in edges.iter_mut().enumerate() {
                let columns = [near(x, 0, 1, width), x, near(x, 2, 1, width)];
                let [[a, b, c], [d, _, e], [f, g, h]] =
                    rows.map(|row| columns.map(|x| i32::from(row[x])));
                let (gx, gy) = (c + 2 * e + h - a - 2 * d - f, f + 2 * g + h - a - 2 * b - c);
                *edge = (gx.abs() + gy.abs()).min(255) as u8;
            }
        });
    })?)
}

/// The first launch of the path tracer, for one pixel, on a new device. The baseline is a later launch.
pub(crate) fn first_launch() -> Result<Figures> {
    let prepare = |_| {
        let queue = Device::from_driver("cpu", anabranch_cpu::with_subgroups_of(32))
            .queue(Order::InOrder)?;
        let launch = render(&scene(&queue, 1)?, &queue.zeros(1)?).over([1, 1]);
        Ok((queue, launch))
    };
    let all = (0..ROUNDS).map(prepare).collect::<Result<Vec<_>>>()?;
    let [mut first, mut later] = [all.iter(), all.iter()].map(|mut left| {
        move || {
            let (queue, launch) = left.next().ok_or("there are too many rounds")?;
            Ok(queue.launch(launch.clone())?.wait()?)
        }
    });
    Ok(race(&mut first, &mut later)?.per(1))
}
