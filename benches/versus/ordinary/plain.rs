//! The same problems in plain Rust with rayon, as one would write them for a CPU.

use std::f32::consts::PI;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use rayon::prelude::*;

use super::dense::{BLOCK, HEAD};
use super::signals::{LETTERS, RADIUS};

/// Solves a problem, given its buffers and the integers of its first step.
pub(crate) type Solver = fn(&mut [Vec<u64>], &[usize]);

/// All buffers but the last, which have whole words, and the result.
fn split<const N: usize, R: Pod>(buffers: &mut [Vec<u64>]) -> ([&[u64]; N], &mut [R]) {
    let (inputs, result) = buffers.split_at_mut(N);
    (std::array::from_fn(|i| &inputs[i][..]), cast_slice_mut(&mut result[0]))
}

fn floats(words: &[u64]) -> &[f32] {
    cast_slice(words)
}

pub(super) fn csr(buffers: &mut [Vec<u64>], _: &[usize]) {
    let ([start, column, value, x], y) = split::<_, f64>(buffers);
    let (start, column): (&[u32], &[u32]) = (cast_slice(start), cast_slice(column));
    let (value, x): (&[f64], &[f64]) = (cast_slice(value), cast_slice(x));
    y.par_iter_mut().zip(start.par_windows(2)).for_each(|(y, bounds)| {
        let row = bounds[0] as usize..bounds[1] as usize;
        *y = value[row.clone()].iter().zip(&column[row]).map(|(a, &at)| a * x[at as usize]).sum();
    });
}

pub(super) fn matrix_vector(buffers: &mut [Vec<u64>], integers: &[usize]) {
    let (([matrix, vectors], products), rows, columns) =
        (split::<_, f32>(buffers), integers[0], integers[1]);
    products.par_iter_mut().enumerate().for_each(|(at, product)| {
        let [row, vector] = [(matrix, at % rows), (vectors, at / rows)]
            .map(|(all, line)| floats(all)[line * columns..][..columns].as_chunks::<4>().0);
        let of_four =
            |(a, x): (&[f32; 4], &[f32; 4])| a[0] * x[0] + a[1] * x[1] + a[2] * x[2] + a[3] * x[3];
        *product = row.iter().zip(vector).map(of_four).sum();
    });
}

/// Row by row, keeping one.
pub(super) fn alignment(buffers: &mut [Vec<u64>], _: &[usize]) {
    let (words, scores) = split::<2, i32>(buffers);
    let [first, second] = words.map(cast_slice::<_, [u8; LETTERS]>);
    (scores, first, second).into_par_iter().for_each(|(score, first, second)| {
        let mut above: [i32; LETTERS] = std::array::from_fn(|column| -(column as i32) - 1);
        for (row, letter) in (0..).zip(first) {
            let (mut diagonal, mut left) = (-row, -row - 1);
            for (above, other) in above.iter_mut().zip(second) {
                left = (diagonal + if letter == other { 2 } else { -1 }).max(left.max(*above) - 1);
                diagonal = std::mem::replace(above, left);
            }
        }
        *score = above[LETTERS - 1];
    });
}

/// Each row is reduced by a block of pivot rows at a time.
pub(super) fn lu(buffers: &mut [Vec<u64>], integers: &[usize]) {
    let (([], m), n) = (split::<_, f32>(buffers), integers[0]);
    for at in (0..n).step_by(BLOCK) {
        let eliminate = |pivots: &[f32], row: &mut [f32]| {
            for (k, pivot) in (at..).zip(pivots.chunks_exact(n)) {
                row[k] /= pivot[k];
                let factor = row[k];
                row[k + 1..]
                    .iter_mut()
                    .zip(&pivot[k + 1..])
                    .for_each(|(cell, above)| *cell -= factor * above);
            }
        };
        let (pivots, rest) = m[at * n..].split_at_mut(BLOCK * n);
        for k in 1..BLOCK {
            let (earlier, later) = pivots.split_at_mut(k * n);
            eliminate(earlier, &mut later[..n]);
        }
        rest.par_chunks_mut(n).for_each(|row| eliminate(pivots, row));
    }
}

/// The inner loop goes along rows, and so is vectorised.
pub(super) fn product(buffers: &mut [Vec<u64>], integers: &[usize]) {
    let (([a, b], c), n) = (split::<_, f32>(buffers), integers[0]);
    c.par_chunks_mut(n).zip(floats(a).par_chunks(n)).for_each(|(sums, factors)| {
        sums.fill(0.0);
        for (factor, row) in factors.iter().zip(floats(b).chunks_exact(n)) {
            sums.iter_mut().zip(row).for_each(|(sum, b)| *sum += factor * b);
        }
    });
}

pub(super) fn breadth_first(buffers: &mut [Vec<u64>], _: &[usize]) {
    let (graph, result) = split::<2, u32>(buffers);
    let [start, edges] = graph.map(cast_slice::<_, u32>);
    let first_level = |node: usize| AtomicU32::new(if node == 0 { 0 } else { u32::MAX });
    let levels: Vec<_> = (0..result.len()).into_par_iter().map(first_level).collect();
    for level in 0..12 {
        let frontier = levels.par_iter().enumerate().filter(|(_, own)| own.load(Relaxed) == level);
        frontier.for_each(|(node, _)| {
            for &other in &edges[start[node] as usize..start[node + 1] as usize] {
                if levels[other as usize].load(Relaxed) == u32::MAX {
                    levels[other as usize].store(level + 1, Relaxed);
                }
            }
        });
    }
    result.par_iter_mut().zip(levels).for_each(|(result, level)| *result = level.into_inner());
}

pub(super) fn attention(buffers: &mut [Vec<u64>], integers: &[usize]) {
    let ((inputs, results), tokens) = (split::<3, [f32; HEAD]>(buffers), integers[0]);
    let [queries, keys, values] = inputs.map(cast_slice::<_, [f32; HEAD]>);
    results.par_iter_mut().zip(queries).enumerate().for_each(|(at, (result, query))| {
        let (mut mixed, mut most, mut total) = ([0.0f32; HEAD], f32::NEG_INFINITY, 0.0);
        for (key, value) in keys.iter().zip(values).skip(at / tokens * tokens).take(tokens) {
            let score = query.iter().zip(key).map(|(q, k)| q * k).sum::<f32>();
            let new_most = most.max(score);
            let (fade, weight) = ((most - new_most).exp(), (score - new_most).exp());
            mixed
                .iter_mut()
                .zip(value)
                .for_each(|(mixed, value)| *mixed = *mixed * fade + weight * value);
            (most, total) = (new_most, total * fade + weight);
        }
        *result = mixed.map(|it| it / total);
    });
}

pub(super) fn convolution(buffers: &mut [Vec<u64>], integers: &[usize]) {
    let ((inputs, result), width, height) =
        (split::<2, f32>(buffers), integers[0] as i32, integers[1] as i32);
    let [image, weights] = inputs.map(floats);
    result.par_chunks_mut(width as usize).zip(0..height).for_each(|(results, y)| {
        for (x, result) in (0..width).zip(results) {
            let (left, right) = ((x - RADIUS).max(0), (x + RADIUS + 1).min(width));
            let of_row = |row: i32| {
                let weights = &weights
                    [((row - y + RADIUS) * (2 * RADIUS + 1) + left - x + RADIUS) as usize..];
                let pixels = &image[(row * width + left) as usize..(row * width + right) as usize];
                pixels.iter().zip(weights).map(|(pixel, weight)| pixel * weight).sum::<f32>()
            };
            *result = ((y - RADIUS).max(0)..(y + RADIUS + 1).min(height)).map(of_row).sum();
        }
    });
}

pub(super) fn particles(buffers: &mut [Vec<u64>], integers: &[usize]) {
    let (([start, positions], forces), count, side) =
        (split::<_, f32>(buffers), integers[0], integers[1] as i32);
    let (start, positions) =
        (cast_slice::<_, u32>(start), &floats(positions).as_chunks::<3>().0[..count]);
    let near = |at: f32| (at as i32 - 1).max(0)..(at as i32 + 2).min(side);
    forces.as_chunks_mut::<3>().0.par_iter_mut().zip(positions).for_each(|(result, &[x, y, z])| {
        let mut force = [0.0; 3];
        for cell in near(z).flat_map(|cz| {
            near(y).flat_map(move |cy| near(x).map(move |cx| (cz * side + cy) * side + cx))
        }) {
            for [ox, oy, oz] in
                &positions[start[cell as usize] as usize..start[cell as usize + 1] as usize]
            {
                let (dx, dy, dz) = (x - ox, y - oy, z - oz);
                let square = dx * dx + dy * dy + dz * dz;
                if square < 1.0 {
                    let push = (1.0 - square) / (square + 0.01).sqrt();
                    force = [force[0] + dx * push, force[1] + dy * push, force[2] + dz * push];
                }
            }
        }
        *result = force;
    });
}

pub(super) fn fft(buffers: &mut [Vec<u64>], integers: &[usize]) {
    let ([first, second], half) = (buffers, integers[0]) else { return };
    let (mut from, mut to) =
        (cast_slice_mut::<_, [f32; 2]>(second), cast_slice_mut::<_, [f32; 2]>(first));
    for span in (0..=half.ilog2()).map(|stage| 1 << stage) {
        let (evens, odds) = from.split_at(half);
        let butterfly = |k: usize, [a, b]: [f32; 2], [re, im]: [f32; 2]| {
            let (sin, cos) = (-PI * k as f32 / span as f32).sin_cos();
            let (c, d) = (re * cos - im * sin, re * sin + im * cos);
            ([a + c, b + d], [a - c, b - d])
        };
        to.par_chunks_mut(2 * span).enumerate().for_each(|(block, results)| {
            let (low, high) = results.split_at_mut(span);
            let join = |(k, (low, high)): (usize, (&mut [f32; 2], &mut [f32; 2]))| {
                (*low, *high) = butterfly(k, evens[block * span + k], odds[block * span + k]);
            };
            match span < 1024 {
                true => low.iter_mut().zip(high).enumerate().for_each(join),
                false => low.par_iter_mut().zip(high).enumerate().for_each(join),
            }
        });
        std::mem::swap(&mut from, &mut to);
    }
}

/// A point's coordinates are fetched once.
pub(super) fn k_means(buffers: &mut [Vec<u64>], integers: &[usize]) {
    let ((inputs, nearest), count, dimensions) =
        (split::<2, u32>(buffers), integers[0], integers[1]);
    let [points, centres] = inputs.map(floats);
    nearest.par_iter_mut().enumerate().for_each_init(Vec::new, |point, (at, nearest)| {
        point.clear();
        point.extend((0..dimensions).map(|d| points[d * count + at]));
        let mut least = f32::INFINITY;
        for (i, centre) in (0..).zip(centres.chunks_exact(dimensions)) {
            let distance = point.iter().zip(centre).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
            if distance < least {
                (*nearest, least) = (i, distance);
            }
        }
    });
}

pub(super) fn layer_norm(buffers: &mut [Vec<u64>], integers: &[usize]) {
    let (([rows, gains], results), width) = (split::<_, f32>(buffers), integers[0]);
    results.par_chunks_mut(width).zip(floats(rows).par_chunks(width)).for_each(|(results, row)| {
        let mean = row.iter().sum::<f32>() / width as f32;
        let variance = row.iter().map(|it| (it - mean).powi(2)).sum::<f32>() / width as f32;
        let scale = (variance + 1e-5).sqrt().recip();
        for ((result, value), gain) in results.iter_mut().zip(row).zip(floats(gains)) {
            *result = (value - mean) * scale * gain;
        }
    });
}
