//! Kernels with methods, traits, enums, closures and iterators, beside the same written out by hand.

#[path = "../../examples/tracer/light/mod.rs"]
pub(crate) mod light;

use std::f32::consts::TAU;

use anabranch::Launch;
use anabranch::prelude::*;

use crate::kernels::{REPEATS, digits, repeatedly};
use crate::table::{Figures, race};
use crate::{Result, scaled};
use light::scene::{BOUNCES, ENOUGH, EYE, FLOOR, Scene, SceneBuffers, render, still_life};
use light::shapes::{NEAREST, Sphere};
use light::vector::Vec3;

fn compare(queue: &Queue, launches: [Launch; 2]) -> Result<Figures> {
    let [mut natural, mut by_hand] = launches.map(|launch| repeatedly(queue, vec![launch]));
    Ok(race(&mut natural, &mut by_hand)?.per(REPEATS))
}

/// The path tracer of the examples.
pub(crate) fn tracer(device: &Device) -> Result<Figures> {
    let (queue, (spheres, materials)) = (device.queue(Order::InOrder)?, still_life());
    let (size, samples) = ([scaled(device, 1920), scaled(device, 1080)], 16);
    let scene = SceneBuffers {
        spheres: queue.upload(&spheres)?,
        materials: queue.upload(&materials)?,
        samples,
    };
    let pictures = [queue.zeros(size[0] * size[1])?, queue.zeros(size[0] * size[1])?];
    let by_hand = render_by_hand(&scene.spheres, &scene.materials.cast()?, samples, &pictures[1]);
    let figures = compare(&queue, [render(&scene, &pictures[0]).over(size), by_hand.over(size)])?;
    let on_host = Scene { spheres: &spheres, materials: &materials, samples };
    let pictures = [queue.read(&pictures[0])?, queue.read(&pictures[1])?];
    figures.checked(pictures.map(|picture| on_host.agreement(&picture, size) >= ENOUGH))
}

#[device]
fn fraction(state: &mut u32) -> f32 {
    *state = state.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
    let word = (*state >> ((*state >> 28) + 4) ^ *state).wrapping_mul(277_803_737);
    ((word >> 22 ^ word) >> 8) as f32 / (1 << 24) as f32
}

#[device]
fn random_direction(state: &mut u32) -> (f32, f32, f32) {
    let height = 2.0 * fraction(state) - 1.0;
    let ((sin, cos), radius) = ((TAU * fraction(state)).sin_cos(), (1.0 - height * height).sqrt());
    (radius * cos, height, radius * sin)
}

/// A material is the position of its variant, and then the bits of its fields.
#[kernel]
fn render_by_hand(spheres: &[Sphere], materials: &[[u32; 5]], samples: u32, picture: &mut [Vec3]) {
    let (x, y, width, height) = (global_id(), global_id_y(), global_size(), global_size_y());
    let mut state = ((y * width + x) as u32).wrapping_mul(0x9e37_79b9);
    let (mut red, mut green, mut blue) = (0.0, 0.0, 0.0);
    for _ in 0..samples {
        let right = (x as f32 + fraction(&mut state) - width as f32 / 2.0) / height as f32;
        let up = 0.37 - (y as f32 + fraction(&mut state)) / height as f32;
        let scale = rsqrt(right * right + up * up + 1.7 * 1.7);
        let (mut dx, mut dy, mut dz) = (right * scale, up * scale, -1.7 * scale);
        let Vec3(mut ox, mut oy, mut oz) = EYE;
        let (mut r, mut g, mut b) = (1.0, 1.0, 1.0);
        for _ in 0..BOUNCES {
            let (mut nearest, mut material) = (-oy / dy, FLOOR.1);
            let (mut nx, mut ny, mut nz) = (0.0, 1.0, 0.0);
            if nearest > NEAREST {
                if ((ox + dx * nearest).floor() + (oz + dz * nearest).floor()) as i32 % 2 == 0 {
                    material = FLOOR.0;
                }
            } else {
                nearest = f32::INFINITY;
            }
            for sphere in spheres {
                let Vec3(cx, cy, cz) = sphere.centre;
                let (tx, ty, tz) = (cx - ox, cy - oy, cz - oz);
                let middle = tx * dx + ty * dy + tz * dz;
                let square =
                    middle * middle - (tx * tx + ty * ty + tz * tz) + sphere.radius * sphere.radius;
                if square > 0.0 {
                    let half_chord = square.sqrt();
                    let distance = if middle - half_chord > NEAREST {
                        middle - half_chord
                    } else {
                        middle + half_chord
                    };
                    if distance > NEAREST && distance < nearest {
                        let inverse = sphere.radius.recip();
                        nx = (ox + dx * distance - cx) * inverse;
                        ny = (oy + dy * distance - cy) * inverse;
                        nz = (oz + dz * distance - cz) * inverse;
                        (nearest, material) = (distance, sphere.material);
                    }
                }
            }
            if nearest == f32::INFINITY {
                let high = dy.max(0.0).sqrt();
                red += r * (0.85 - 0.7 * high);
                green += g * (0.8 - 0.5 * high);
                blue += b * 0.75;
                break;
            }
            (ox, oy, oz) = (ox + dx * nearest, oy + dy * nearest, oz + dz * nearest);
            let [kind, first, second, third, fourth] = materials[material as usize];
            let (tr, tg, tb) =
                (f32::from_bits(first), f32::from_bits(second), f32::from_bits(third));
            let along = dx * nx + dy * ny + dz * nz;
            if kind == 3 {
                (red, green, blue) = (red + r * tr, green + g * tg, blue + b * tb);
                break;
            } else if kind == 2 {
                let (index, cos) = (tr, along.abs());
                let (side, ratio) = if along < 0.0 { (1.0, index.recip()) } else { (-1.0, index) };
                let square = 1.0 - ratio * ratio * (1.0 - cos * cos);
                let head_on = ((1.0 - index) / (1.0 + index)).powi(2);
                if square < 0.0
                    || fraction(&mut state) < head_on + (1.0 - head_on) * (1.0 - cos).powi(5)
                {
                    (dx, dy, dz) =
                        (dx - nx * 2.0 * along, dy - ny * 2.0 * along, dz - nz * 2.0 * along);
                } else {
                    let bend = side * (ratio * cos - square.sqrt());
                    (dx, dy, dz) =
                        (dx * ratio + nx * bend, dy * ratio + ny * bend, dz * ratio + nz * bend);
                }
            } else if kind == 1 {
                let ((rx, ry, rz), roughness) =
                    (random_direction(&mut state), f32::from_bits(fourth));
                dx = dx - nx * 2.0 * along + rx * roughness;
                dy = dy - ny * 2.0 * along + ry * roughness;
                dz = dz - nz * 2.0 * along + rz * roughness;
                (r, g, b) = (r * tr, g * tg, b * tb);
            } else {
                let (rx, ry, rz) = random_direction(&mut state);
                (dx, dy, dz) = (nx * 1.001 + rx, ny * 1.001 + ry, nz * 1.001 + rz);
                (r, g, b) = (r * tr, g * tg, b * tb);
            }
            let scale = rsqrt(dx * dx + dy * dy + dz * dz);
            (dx, dy, dz) = (dx * scale, dy * scale, dz * scale);
        }
    }
    let share = (samples as f32).recip();
    picture[y * width + x] = Vec3(red * share, green * share, blue * share);
}

/// A sparse matrix, in compressed rows.
#[device]
struct Csr<'a> {
    starts: &'a [u32],
    columns: &'a [u32],
    values: &'a [f32],
}

#[device]
impl Csr<'_> {
    fn row(&self, row: usize) -> impl Iterator<Item = (usize, f32)> {
        let range = self.starts[row] as usize..self.starts[row + 1] as usize;
        let columns = self.columns[range.clone()].iter().map(|&column| column as usize);
        columns.zip(self.values[range].iter().copied())
    }
}

#[kernel]
fn multiply<F: Fn(f32) -> f32>(matrix: Csr, x: &[f32], activate: DeviceFn<F>, y: &mut [f32]) {
    y[global_id()] =
        activate(matrix.row(global_id()).map(|(column, value)| value * x[column]).sum());
}

#[kernel]
fn multiply_by_hand(
    starts: &[u32],
    columns: &[u32],
    values: &[f32],
    x: &[f32],
    limit: f32,
    y: &mut [f32],
) {
    let (row, mut sum) = (global_id(), 0.0);
    for at in starts[row] as usize..starts[row + 1] as usize {
        sum += values[at] * x[columns[at] as usize];
    }
    y[row] = f32::min(sum, limit);
}

/// A banded matrix times a vector.
pub(crate) fn sparse(device: &Device) -> Result<Figures> {
    let (rows, limit, queue) = (scaled(device, 1 << 23), 200.0f32, device.queue(Order::InOrder)?);
    let (mut starts, mut columns) = (vec![0], Vec::new());
    for row in 0..rows {
        columns.extend((0..4 + row % 9).map(|i| ((row + 7 * i) % rows) as u32));
        starts.push(columns.len() as u32);
    }
    let (values, x) = (digits(columns.len()), digits(rows));
    let matrix = CsrBuffers {
        starts: queue.upload(&starts)?,
        columns: queue.upload(&columns)?,
        values: queue.upload(&values)?,
    };
    let (on_device, results) = (queue.upload(&x)?, [queue.zeros(rows)?, queue.zeros(rows)?]);
    let natural =
        multiply(&matrix, &on_device, device_fn!(move |sum: f32| sum.min(limit)), &results[0]);
    let by_hand = multiply_by_hand(
        &matrix.starts,
        &matrix.columns,
        &matrix.values,
        &on_device,
        limit,
        &results[1],
    );
    let figures = compare(&queue, [natural.over(rows), by_hand.over(rows)])?;
    let on_host = Csr { starts: &starts, columns: &columns, values: &values };
    let expected = |row: usize| {
        on_host.row(row).map(|(column, value)| value * x[column]).sum::<f32>().min(limit)
    };
    let results = [queue.read(&results[0])?, queue.read(&results[1])?];
    figures.checked(results.map(|y| y.into_iter().eq((0..rows).map(expected))))
}
