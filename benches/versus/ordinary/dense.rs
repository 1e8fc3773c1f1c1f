//! Dense linear algebra.

use anabranch::prelude::*;

use super::{Problem, noise};
use crate::Result;

/// A subgroup to a row.
#[kernel(subgroup = 32)]
fn times_vectors(
    matrix: &[f32],
    vectors: &[f32],
    rows: usize,
    columns: usize,
    products: &mut [f32],
) {
    let (row, which) = (group_id() * subgroup_count() + subgroup_id(), group_id_y());
    if row >= rows {
        return;
    }
    let mut sum = 0.0;
    for column in (4 * subgroup_lane()..columns).step_by(4 * subgroup_size()) {
        let a = load_vector::<f32, 4>(matrix, row * columns + column);
        let x = load_vector::<f32, 4>(vectors, which * columns + column);
        sum += a[0] * x[0] + a[1] * x[1] + a[2] * x[2] + a[3] * x[3];
    }
    let sum = subgroup_sum(sum);
    if subgroup_lane() == 0 {
        products[which * rows + row] = sum;
    }
}

/// One product takes no longer than a launch, so a launch has many vectors.
pub(super) fn matrix_vector(problem: &mut Problem) -> Result {
    let (rows, columns, count) = (3072, 768, 32);
    let (matrix, vectors) =
        (problem.input(&noise(rows * columns))?, problem.input(&noise(count * columns))?);
    let products = problem.result(&vec![0f32; count * rows])?;
    let shape @ [groups, size] = [[rows / 8, count], [256, 1]];
    let ours = times_vectors(&matrix, &vectors, rows, columns, &products).groups(groups, size);
    problem.step(ours, "times_vectors", &[rows, columns], shape);
    Ok(())
}

pub(super) const BLOCK: usize = 16;

#[kernel]
fn factor_diagonal(m: &mut [f32], n: usize, at: usize) {
    let mut tile = shared::<[f32; BLOCK], BLOCK>();
    let (x, y) = (local_id(), local_id_y());
    tile[y][x] = m[(at + y) * n + at + x];
    for k in 0..BLOCK - 1 {
        barrier();
        if x == k && y > k {
            tile[y][k] /= tile[k][k];
        }
        barrier();
        if x > k && y > k {
            tile[y][x] -= tile[y][k] * tile[k][x];
        }
    }
    m[(at + y) * n + at + x] = tile[y][x];
}

#[kernel]
fn solve_perimeter(m: &mut [f32], n: usize, at: usize) {
    let mut diagonal = shared::<[f32; BLOCK], BLOCK>();
    let (mut top, mut left) = (shared::<[f32; BLOCK], BLOCK>(), shared::<[f32; BLOCK], BLOCK>());
    let (x, y, far) = (local_id(), local_id_y(), at + (group_id() + 1) * BLOCK);
    diagonal[y][x] = m[(at + y) * n + at + x];
    top[y][x] = m[(at + y) * n + far + x];
    left[y][x] = m[(far + y) * n + at + x];
    for k in 0..BLOCK {
        barrier();
        if x == k {
            left[y][k] /= diagonal[k][k];
        }
        barrier();
        if y > k {
            top[y][x] -= diagonal[y][k] * top[k][x];
        }
        if x > k {
            left[y][x] -= left[y][k] * diagonal[k][x];
        }
    }
    m[(at + y) * n + far + x] = top[y][x];
    m[(far + y) * n + at + x] = left[y][x];
}

#[kernel]
fn update_rest(m: &mut [f32], n: usize, at: usize) {
    let (mut top, mut left) = (shared::<[f32; BLOCK], BLOCK>(), shared::<[f32; BLOCK], BLOCK>());
    let (x, y) = (local_id(), local_id_y());
    let (column, row) = (at + BLOCK + global_id(), at + BLOCK + global_id_y());
    top[y][x] = m[(at + y) * n + column];
    left[y][x] = m[row * n + at + x];
    barrier();
    let mut sum = 0.0;
    for k in 0..BLOCK {
        sum += left[y][k] * top[k][x];
    }
    m[row * n + column] -= sum;
}

pub(super) fn lu(problem: &mut Problem) -> Result {
    let (n, size) = (problem.size(4096, 1024), [BLOCK; 2]);
    let mut cells = noise(n * n);
    cells.iter_mut().step_by(n + 1).for_each(|diagonal| *diagonal += n as f32);
    let m = problem.result(&cells)?;
    for at in (0..n).step_by(BLOCK) {
        let rest = (n - at) / BLOCK - 1;
        problem.step(
            factor_diagonal(&m, n, at).groups(1, size),
            "factor_diagonal",
            &[n, at],
            [[1, 1], size],
        );
        if rest > 0 {
            problem.step(
                solve_perimeter(&m, n, at).groups(rest, size),
                "solve_perimeter",
                &[n, at],
                [[rest, 1], size],
            );
            problem.step(
                update_rest(&m, n, at).groups([rest; 2], size),
                "update_rest",
                &[n, at],
                [[rest; 2], size],
            );
        }
    }
    Ok(())
}

/// A group of 256 computes a tile of 128 by 128, and an item 8 by 8 of that.
#[kernel]
fn multiply(a: &[f32], b: &[f32], n: usize, c: &mut [f32]) {
    let (mut from_a, mut from_b) = (shared::<[f32; 128], 8>(), shared::<[f32; 128], 8>());
    let (item, top, left) = (local_id(), group_id_y() * 128, group_id() * 128);
    let (x, y) = (item % 16, item / 16);
    let mut sums = [[0.0f32; 8]; 8];
    for start in (0..n).step_by(8) {
        for i in 0..4 {
            from_a[item % 2 * 4 + i][item / 2] = a[(top + item / 2) * n + start + item % 2 * 4 + i];
            from_b[item / 128 + 2 * i][item % 128] =
                b[(start + item / 128 + 2 * i) * n + left + item % 128];
        }
        barrier();
        #[unroll]
        for k in 0..8 {
            let column: [f32; 8] = std::array::from_fn(|i| from_a[k][y * 8 + i]);
            let row: [f32; 8] = std::array::from_fn(|j| from_b[k][j * 16 + x]);
            #[unroll]
            for i in 0..8 {
                #[unroll]
                for j in 0..8 {
                    sums[i][j] += column[i] * row[j];
                }
            }
        }
        barrier();
    }
    for i in 0..8 {
        for j in 0..8 {
            c[(top + y * 8 + i) * n + left + j * 16 + x] = sums[i][j];
        }
    }
}

pub(super) fn product(problem: &mut Problem) -> Result {
    let n = problem.size(4096, 1024);
    let (a, b) = (problem.input(&noise(n * n))?, problem.input(&noise(n * n + 1)[1..])?);
    let (c, shape @ [groups, size]) =
        (problem.result(&vec![0f32; n * n])?, [[n / 128; 2], [256, 1]]);
    problem.step(multiply(&a, &b, n, &c).groups(groups, size), "multiply", &[n], shape);
    Ok(())
}

pub(super) const HEAD: usize = 32;
const KEYS: usize = 64;

/// An item to a query, with a running softmax over tiles of keys.
#[kernel]
fn attend(queries: &[f32], keys: &[f32], values: &[f32], tokens: usize, results: &mut [f32]) {
    let (mut key_tile, mut value_tile) =
        (shared::<f32, { KEYS * HEAD }>(), shared::<f32, { KEYS * HEAD }>());
    let first = group_id_y() * tokens;
    let own = (first + global_id()) * HEAD;
    let query: [f32; HEAD] = std::array::from_fn(|d| queries[own + d]);
    let (mut mixed, mut most, mut total) = ([0.0f32; HEAD], f32::NEG_INFINITY, 0.0);
    for start in (0..tokens).step_by(KEYS) {
        for i in (local_id()..KEYS * HEAD).step_by(group_size()) {
            key_tile[i] = keys[(first + start) * HEAD + i];
            value_tile[i] = values[(first + start) * HEAD + i];
        }
        barrier();
        for (key, value) in key_tile.chunks_exact(HEAD).zip(value_tile.chunks_exact(HEAD)) {
            let score = query.iter().zip(key).map(|(q, k)| q * k).sum::<f32>();
            let new_most = most.max(score);
            let (fade, weight) = ((most - new_most).exp(), (score - new_most).exp());
            for d in 0..HEAD {
                mixed[d] = mixed[d] * fade + weight * value[d];
            }
            (most, total) = (new_most, total * fade + weight);
        }
        barrier();
    }
    for d in 0..HEAD {
        results[own + d] = mixed[d] / total;
    }
}

pub(super) fn attention(problem: &mut Problem) -> Result {
    let (tokens, heads) = (1024, problem.size(128, 8));
    let len = heads * tokens * HEAD;
    let [queries, keys, values] =
        [0, 1, 2].map(|skipped| problem.input(&noise(len + skipped)[skipped..]));
    let (results, shape @ [groups, size]) =
        (problem.result(&vec![0f32; len])?, [[tokens / 128, heads], [128, 1]]);
    problem.step(
        attend(&queries?, &keys?, &values?, tokens, &results).groups(groups, size),
        "attend",
        &[tokens],
        shape,
    );
    Ok(())
}
