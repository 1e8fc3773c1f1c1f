//! Kernels whose addresses or branches depend on their data.

use anabranch::prelude::*;

use super::{Problem, noise};
use crate::Result;
use crate::raw::Shape;

/// What `over` picks for one axis.
fn over(items: usize) -> Shape {
    [[items.div_ceil(256), 1], [256, 1]]
}

#[kernel]
fn sparse_product(start: &[u32], column: &[u32], value: &[f64], x: &[f64], y: &mut [f64]) {
    let (row, mut sum) = (global_id(), 0.0);
    for j in start[row] as usize..start[row + 1] as usize {
        sum += value[j] * x[column[j] as usize];
    }
    y[row] = sum;
}

pub(super) fn csr(problem: &mut Problem) -> Result {
    let (rows, per_row) = (problem.size(1 << 20, 1 << 19), 27);
    let doubles = |len: usize| Vec::from_iter(noise(len).into_iter().map(f64::from));
    let column_of = |j: usize| ((j / per_row + j % 3 + j % per_row / 3 * 100) % rows) as u32;
    let start = problem.input(&Vec::from_iter((0..=rows).map(|row| (row * per_row) as u32)))?;
    let column = problem.input(&Vec::from_iter((0..rows * per_row).map(column_of)))?;
    let (value, x) = (problem.input(&doubles(rows * per_row))?, problem.input(&doubles(rows))?);
    let y = problem.result(&vec![0f64; rows])?;
    problem.step(
        sparse_product(&start, &column, &value, &x, &y).over(rows),
        "sparse_product",
        &[rows],
        over(rows),
    );
    Ok(())
}

#[kernel]
fn start_search(levels: &mut [u32]) {
    levels[global_id()] = if global_id() == 0 { 0 } else { u32::MAX };
}

#[kernel]
fn visit(start: &[u32], edges: &[u32], level: u32, levels: &mut [u32]) {
    let node = global_id();
    if levels[node] == level {
        for &other in &edges[start[node] as usize..start[node + 1] as usize] {
            if levels[other as usize] == u32::MAX {
                levels[other as usize] = level + 1;
            }
        }
    }
}

pub(super) fn breadth_first(problem: &mut Problem) -> Result {
    let (nodes, mut random, mut start, mut edges) =
        (problem.size(1 << 22, 1 << 21), fastrand::Rng::with_seed(1), vec![0], Vec::new());
    for _ in 0..nodes {
        edges.extend((0..random.usize(2..15)).map(|_| random.u32(..nodes as u32)));
        start.push(edges.len() as u32);
    }
    let (start, edges, levels) =
        (problem.input(&start)?, problem.input(&edges)?, problem.result(&vec![0u32; nodes])?);
    problem.step(start_search(&levels).over(nodes), "start_search", &[nodes], over(nodes));
    for level in 0..12 {
        problem.step(
            visit(&start, &edges, level, &levels).over(nodes),
            "visit",
            &[nodes, level as usize],
            over(nodes),
        );
    }
    Ok(())
}

/// The particles are sorted by their cells, which have sides of one.
#[kernel]
fn repel(start: &[u32], positions: &[[f32; 3]], side: i32, forces: &mut [[f32; 3]]) {
    let [x, y, z] = positions[global_id()];
    let mut force = [0.0; 3];
    for cz in (z as i32 - 1).max(0)..=(z as i32 + 1).min(side - 1) {
        for cy in (y as i32 - 1).max(0)..=(y as i32 + 1).min(side - 1) {
            for cx in (x as i32 - 1).max(0)..=(x as i32 + 1).min(side - 1) {
                let cell = ((cz * side + cy) * side + cx) as usize;
                for other in start[cell]..start[cell + 1] {
                    let [ox, oy, oz] = positions[other as usize];
                    let (dx, dy, dz) = (x - ox, y - oy, z - oz);
                    let square = dx * dx + dy * dy + dz * dz;
                    if square < 1.0 {
                        let push = (1.0 - square) * rsqrt(square + 0.01);
                        force = [force[0] + dx * push, force[1] + dy * push, force[2] + dz * push];
                    }
                }
            }
        }
    }
    forces[global_id()] = force;
}

pub(super) fn particles(problem: &mut Problem) -> Result {
    let (side, mut random, mut start, mut positions) =
        (problem.size(48, 16), fastrand::Rng::with_seed(1), vec![0], Vec::new());
    for cell in 0..side * side * side {
        let corner = [cell % side, cell / side % side, cell / side / side];
        positions.extend(
            (0..random.usize(8..24)).map(|_| corner.map(|it| it as f32 + 0.99 * random.f32())),
        );
        start.push(positions.len() as u32);
    }
    let (count, start, positions) =
        (positions.len(), problem.input(&start)?, problem.input(&positions)?);
    let forces = problem.result(&vec![0f32; 3 * count])?.cast()?;
    problem.step(
        repel(&start, &positions, side as i32, &forces).over(count),
        "repel",
        &[count, side],
        over(count),
    );
    Ok(())
}

/// A point's coordinates lie a whole set of points apart.
#[kernel]
fn assign(points: &[f32], centres: &[f32], dimensions: usize, nearest: &mut [u32]) {
    let (point, count) = (global_id(), nearest.len());
    let (mut best, mut least) = (0, f32::INFINITY);
    for (i, centre) in centres.chunks_exact(dimensions).enumerate() {
        let apart = |(d, at): (usize, &f32)| (points[d * count + point] - at).powi(2);
        let distance = centre.iter().enumerate().map(apart).sum::<f32>();
        if distance < least {
            (best, least) = (i as u32, distance);
        }
    }
    nearest[point] = best;
}

/// Whole numbers, so that rounding decides nothing.
pub(super) fn k_means(problem: &mut Problem) -> Result {
    let (count, dimensions, clusters) = (problem.size(1 << 20, 200_000), 24, 32);
    let whole = |len: usize| Vec::from_iter(noise(len).into_iter().map(|it| (it * 100.0).round()));
    let (points, centres) =
        (problem.input(&whole(count * dimensions))?, problem.input(&whole(clusters * dimensions))?);
    let nearest = problem.result(&vec![0u32; count])?;
    let ours = assign(&points, &centres, dimensions, &nearest).over(count);
    problem.step(ours, "assign", &[count, dimensions, clusters], over(count));
    Ok(())
}
