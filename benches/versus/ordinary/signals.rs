//! Kernels on sequences and images.

use std::f32::consts::PI;

use anabranch::prelude::*;

use super::{Problem, noise};
use crate::Result;

pub(super) const LETTERS: usize = 64;

/// A group aligns two words, one anti-diagonal of the table at a time.
#[kernel]
fn align(first: &[u8], second: &[u8], scores: &mut [i32]) {
    let (mut table, mut across) =
        (shared::<[i32; LETTERS + 2], { LETTERS + 1 }>(), shared::<u8, LETTERS>());
    let (row, letter) = (local_id(), first[global_id()]);
    across[row] = second[global_id()];
    (table[row + 1][0], table[0][row + 1]) = (-(row as i32) - 1, -(row as i32) - 1);
    if row == 0 {
        table[0][0] = 0;
    }
    for step in 0..2 * LETTERS - 1 {
        barrier();
        if step >= row && step - row < LETTERS {
            let column = step - row;
            let paired = table[row][column] + if letter == across[column] { 2 } else { -1 };
            table[row + 1][column + 1] =
                paired.max(table[row][column + 1].max(table[row + 1][column]) - 1);
        }
    }
    if row == LETTERS - 1 {
        scores[group_id()] = table[LETTERS][LETTERS];
    }
}

pub(super) fn alignment(problem: &mut Problem) -> Result {
    let (pairs, mut random) = (problem.size(1 << 15, 1 << 12), fastrand::Rng::with_seed(1));
    let [first, second] = [(); 2]
        .map(|()| problem.input(&Vec::from_iter((0..pairs * LETTERS).map(|_| random.u8(..4)))));
    let scores = problem.result(&vec![0i32; pairs])?;
    problem.step(
        align(&first?, &second?, &scores).groups(pairs, LETTERS),
        "align",
        &[],
        [[pairs, 1], [LETTERS, 1]],
    );
    Ok(())
}

pub(super) const RADIUS: i32 = 3;

#[kernel]
fn convolve(image: &[f32], weights: &[f32], width: i32, height: i32, result: &mut [f32]) {
    let (x, y, mut sum) = (global_id() as i32, global_id_y() as i32, 0.0);
    for dy in -RADIUS..=RADIUS {
        for dx in -RADIUS..=RADIUS {
            let (column, row) = (x + dx, y + dy);
            if (0..width).contains(&column) && (0..height).contains(&row) {
                let weight = weights[((dy + RADIUS) * (2 * RADIUS + 1) + dx + RADIUS) as usize];
                sum += weight * image[(row * width + column) as usize];
            }
        }
    }
    result[(y * width + x) as usize] = sum;
}

pub(super) fn convolution(problem: &mut Problem) -> Result {
    let (width, height) = (4096, problem.size(4096, 512));
    let (image, weights) = (problem.input(&noise(width * height))?, problem.input(&noise(49))?);
    let result = problem.result(&vec![0f32; width * height])?;
    let ours =
        convolve(&image, &weights, width as i32, height as i32, &result).over([width, height]);
    problem.step(ours, "convolve", &[width, height], [[width / 128, height / 2], [128, 2]]);
    Ok(())
}

/// One stage of Stockham's transform, which joins transforms of `span` points.
#[kernel]
fn butterflies(from: &[[f32; 2]], span: usize, to: &mut [[f32; 2]]) {
    let (i, half) = (global_id(), global_size());
    let k = i % span;
    let (sin, cos) = (-PI * k as f32 / span as f32).sin_cos();
    let ([a, b], [re, im]) = (from[i], from[i + half]);
    let (c, d) = (re * cos - im * sin, re * sin + im * cos);
    let at = i / span * 2 * span + k;
    to[at] = [a + c, b + d];
    to[at + span] = [a - c, b - d];
}

pub(super) fn fft(problem: &mut Problem) -> Result {
    let stages = problem.size(22, 20);
    let points = 1 << stages;
    let signal = Vec::from_iter(noise(2 * points).into_iter().map(|it| it / 1024.0));
    let buffers = [problem.input(&signal)?.cast()?, problem.result(&signal)?.cast()?];
    for stage in 0..stages {
        let (from, to, span) = (&buffers[1 - stage % 2], &buffers[stage % 2], 1 << stage);
        let ours = butterflies(from, span, to).over(points / 2);
        problem.step(
            ours,
            "butterflies",
            &[points / 2, span, stage % 2],
            [[points / 512, 1], [256, 1]],
        );
    }
    Ok(())
}

/// A group to a row.
#[kernel]
fn normalise(rows: &[f32], gains: &[f32], results: &mut [f32]) {
    let width = gains.len();
    let row = &rows[group_id() * width..(group_id() + 1) * width];
    let own = || (local_id()..width).step_by(group_size());
    let mean = group_sum(own().map(|i| row[i]).sum::<f32>()) / width as f32;
    let variance = group_sum(own().map(|i| (row[i] - mean).powi(2)).sum::<f32>()) / width as f32;
    let scale = rsqrt(variance + 1e-5);
    for i in own() {
        results[group_id() * width + i] = (row[i] - mean) * scale * gains[i];
    }
}

pub(super) fn layer_norm(problem: &mut Problem) -> Result {
    let (count, width) = (1 << 14, 2000);
    let (rows, gains) = (problem.input(&noise(count * width))?, problem.input(&noise(width))?);
    let results = problem.result(&vec![0f32; count * width])?;
    problem.step(
        normalise(&rows, &gains, &results).groups(count, 256),
        "normalise",
        &[width],
        [[count, 1], [256, 1]],
    );
    Ok(())
}
