//! The examples' kernels.

use anabranch::prelude::*;
use anabranch::{Result, library};

use crate::rig::Rig;

#[path = "../../examples/pipeline/filters.rs"]
mod filters;
#[path = "../../examples/sha256/hash.rs"]
mod hash;
#[path = "../../examples/cublas/layer.rs"]
mod layer;
#[path = "../../examples/nbody/physics.rs"]
mod physics;
#[path = "../../examples/heat/solver.rs"]
pub(crate) mod solver;
#[path = "../../examples/tracer/light/mod.rs"]
mod tracer;

cases![
    image_filters_equal_plain_rust,
    bodies_move_as_in_plain_rust,
    digests_are_the_standards,
    layer_equals_plain_rust if Rig::is_quick,
    heat_spreads_as_in_plain_rust,
    paths_are_traced_as_on_the_host,
];

fn image_filters_equal_plain_rust(rig: &Rig) -> Result<()> {
    let (queue, mut random) = (rig.queue(Order::OutOfOrder)?, fastrand::Rng::with_seed(1));
    for size in [[1, 1], [2, 1], [1, 5], [3, 3], [67, 41]] {
        let len = size[0] * size[1];
        let pixels: Vec<u8> =
            (0..len).map(|i| if i % 200 < 100 { random.u8(..) } else { 255 }).collect();
        let (image, sums, blurred) = (queue.upload(&pixels)?, queue.zeros(len)?, queue.zeros(len)?);
        queue.launch(filters::blur_rows(&image, &sums).over(size))?;
        queue.launch(filters::blur_columns(&sums, &blurred).over(size))?;
        queue.launch(filters::sobel(&blurred, &image).over(size))?;
        assert_eq!(queue.read(&image)?, filters::reference(&pixels, size), "{size:?}");
    }
    Ok(())
}

fn bodies_move_as_in_plain_rust(rig: &Rig) -> Result<()> {
    let (queue, start) = (rig.careful_queue()?, physics::cloud(physics::TILE + 9));
    let (bodies, velocities, next) =
        (queue.upload(&start)?, queue.zeros(start.len())?, queue.zeros(start.len())?);
    queue.launch(physics::step(0.5, &bodies, &velocities, &next).groups(2, physics::TILE))?;
    let velocities = queue.read(&velocities)?;
    assert!(physics::error(0.5, &start, &velocities) < 1e-5);
    for ((before, after), velocity) in start.iter().zip(queue.read(&next)?).zip(velocities) {
        let moved = std::array::from_fn(|axis| before.position[axis] + velocity[axis] * 0.5);
        assert_eq!((after.position, after.mass), (moved, before.mass));
    }
    Ok(())
}

fn digests_are_the_standards(rig: &Rig) -> Result<()> {
    let short = &hash::VECTORS[..4];
    let messages = Vec::from_iter(short.iter().map(|(text, times, _)| text.repeat(*times)));
    assert_eq!(
        hash::digests(&rig.careful_queue()?, &messages)?,
        Vec::from_iter(short.iter().map(|it| it.2))
    );
    Ok(())
}

/// With the library's product where the example has that of cuBLAS.
fn layer_equals_plain_rust(rig: &Rig) -> Result<()> {
    let (queue, len) = (rig.queue(Order::OutOfOrder)?, layer::SIDE * layer::SIDE);
    let (a, b, c) = (queue.zeros(len)?, queue.zeros(len)?, queue.zeros(len)?);
    queue.launch(layer::initialise(&a, &b).over(len))?;
    library::matmul(&queue, &a, &b, [layer::SIDE; 3], &c)?;
    queue.launch(layer::rectify(&c).over(len))?;
    assert_eq!(queue.read(&c)?, layer::expected());
    Ok(())
}

fn heat_spreads_as_in_plain_rust(rig: &Rig) -> Result<()> {
    const WIDTH: usize = 9;
    let mut cells = Vec::from_iter((0..7 * WIDTH).map(|i| (i * i % 17) as f32));
    let mut solver = solver::Solver::new(std::slice::from_ref(&rig.device), &cells, WIDTH, false)?;
    for _ in 0..3 {
        solver.step()?;
        let was = cells.clone();
        for at in (WIDTH..6 * WIDTH).filter(|at| (1..WIDTH - 1).contains(&(at % WIDTH))) {
            cells[at] = (was[at - 1] + was[at + 1] + was[at - WIDTH] + was[at + WIDTH]) / 4.0;
        }
    }
    assert_eq!(solver.read()?, cells[WIDTH..6 * WIDTH]);
    Ok(())
}

fn paths_are_traced_as_on_the_host(rig: &Rig) -> Result<()> {
    use tracer::scene::{ENOUGH, Scene, SceneBuffers, render, still_life};
    let (queue, (spheres, materials)) = (rig.queue(Order::InOrder)?, still_life());
    let (size, samples) = (if rig.is_oclgrind() { [16, 9] } else { [48, 27] }, 2);
    let scene = SceneBuffers {
        spheres: queue.upload(&spheres)?,
        materials: queue.upload(&materials)?,
        samples,
    };
    let picture = queue.zeros(size[0] * size[1])?;
    queue.launch(render(&scene, &picture).over(size))?;
    let share = Scene { spheres: &spheres, materials: &materials, samples }
        .agreement(&queue.read(&picture)?, size);
    assert!(share >= ENOUGH, "only {share} of the pixels are the host's");
    Ok(())
}
