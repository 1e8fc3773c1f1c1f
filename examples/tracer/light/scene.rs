//! The scene, and the paths of light through it.

use anabranch::prelude::*;

use super::materials::{Bounce, Material, Random};
use super::shapes::{Floor, Ray, Shape, Sphere};
use super::vector::Vec3;

pub(crate) const BOUNCES: u32 = 8;
pub(crate) const EYE: Vec3 = Vec3(0.0, 1.6, 7.5);
pub(crate) const FLOOR: Floor = Floor(0, 1);

/// The kernel takes it as `SceneBuffers`, which `#[device]` declares.
#[device]
pub(crate) struct Scene<'a> {
    pub(crate) spheres: &'a [Sphere],
    pub(crate) materials: &'a [Packed<Material>],
    pub(crate) samples: u32,
}

#[device]
impl Scene<'_> {
    /// The light that comes back along a ray.
    fn light(&self, mut ray: Ray, random: &mut Random) -> Vec3 {
        let mut filter = Vec3::ONE;
        for _ in 0..BOUNCES {
            let floor = FLOOR.nearer(&ray, None);
            let bounce = match self.spheres.iter().fold(floor, |hit, it| it.nearer(&ray, hit)) {
                Some(hit) => {
                    ray.origin = ray.at(hit.distance);
                    let material = self.materials[hit.material as usize].get();
                    material.bounce(ray.direction, hit.normal, random)
                }
                None => Bounce::Ended { light: sky(ray.direction) },
            };
            match bounce {
                Bounce::Scattered { direction, tint } => {
                    ray.direction = direction;
                    filter *= tint;
                }
                Bounce::Ended { light } => {
                    filter *= light;
                    return filter;
                }
            }
        }
        Vec3::ZERO
    }

    pub(crate) fn pixel(&self, [x, y]: [usize; 2], [width, height]: [usize; 2]) -> Vec3 {
        let mut random = Random(((y * width + x) as u32).wrapping_mul(0x9e37_79b9));
        let sample = |_| {
            let right = (x as f32 + random.fraction() - width as f32 / 2.0) / height as f32;
            let up = 0.37 - (y as f32 + random.fraction()) / height as f32;
            self.light(Ray { origin: EYE, direction: Vec3(right, up, -1.7).unit() }, &mut random)
        };
        (0..self.samples).map(sample).sum::<Vec3>() / self.samples as f32
    }
}

#[device]
fn sky(direction: Vec3) -> Vec3 {
    Vec3(0.85, 0.8, 0.75) + Vec3(-0.7, -0.5, 0.0) * direction.1.max(0.0).sqrt()
}

/// It is launched over the picture's width and height.
#[kernel]
pub(crate) fn render(scene: Scene, picture: &mut [Vec3]) {
    let ([x, y], size) = ([global_id(), global_id_y()], [global_size(), global_size_y()]);
    picture[y * size[0] + x] = scene.pixel([x, y], size);
}

/// Three large spheres in a ring of small ones, and their materials.
pub(crate) fn still_life() -> (Vec<Sphere>, Vec<Packed<Material>>) {
    let materials = [
        Material::Matte(Vec3(0.75, 0.75, 0.7)),
        Material::Matte(Vec3(0.15, 0.2, 0.25)),
        Material::Matte(Vec3(0.8, 0.15, 0.1)),
        Material::Glass { index: 1.5 },
        Material::Metal { tint: Vec3(0.9, 0.7, 0.35), roughness: 0.03 },
        Material::Lamp(Vec3(4.0, 2.8, 1.4)),
        Material::Matte(Vec3(0.1, 0.35, 0.75)),
        Material::Metal { tint: Vec3(0.8, 0.85, 0.85), roughness: 0.3 },
    ];
    let resting = |x: f32, z: f32, radius: f32, material: u32| Sphere {
        centre: Vec3(x, radius, z),
        radius,
        material,
    };
    let large = (0..3).map(|i| resting(2.1 * (i as f32 - 1.0), 0.0, 1.0, 2 + i));
    let small = (0..20).map(|i| {
        let (sin, cos) = (std::f32::consts::TAU * i as f32 / 20.0).sin_cos();
        resting(3.6 * cos, 2.4 * sin, 0.25, 3 + i % 5)
    });
    (large.chain(small).collect(), materials.map(Packed::new).to_vec())
}

/// The least [`Scene::agreement`] of a right picture. A device rounds differently, so a few paths go astray.
pub(crate) const ENOUGH: f32 = 0.97;

impl Scene<'_> {
    /// Draws some pixels on the host, and gives the share of them that look the same in `picture`.
    pub(crate) fn agreement(&self, picture: &[Vec3], size: [usize; 2]) -> f32 {
        const CHECKED: usize = 400;
        let looks_the_same = |&at: &usize| {
            let off = picture[at] - self.pixel([at % size[0], at / size[0]], size);
            off.dot(off).sqrt() < 0.01
        };
        (0..CHECKED).map(|i| i * 7919 % picture.len()).filter(looks_the_same).count() as f32
            / CHECKED as f32
    }
}
