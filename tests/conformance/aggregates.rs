//! Structs, tuples, sub-slices, tables and wide accesses.

use anabranch::prelude::*;
use anabranch::{Number, Pod, Result, Zeroable};

use crate::rig::Rig;

cases![
    structs_are_parameters_locals_and_elements,
    items_write_different_fields_of_one_element,
    values_are_copied_and_references_are_not,
    helpers_take_global_shared_and_local_slices,
    constants_come_from_the_enclosing_rust,
    vectors_move_the_right_elements_at_any_alignment,
];

#[device]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Point(i16, i16);

#[device]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(16))]
struct Particle {
    id: u64,
    path: [Point; 3],
    charge: f32,
    flags: [u8; 6],
    r#type: f16,
}

/// Not a buffer's element, so it may have padding and a `bool`.
#[device]
#[derive(Clone, Copy)]
struct Settings<T> {
    enabled: bool,
    step: (u8, T),
    seed: Particle,
    limit: Option<i16>,
}

fn particle(i: u8) -> Particle {
    let path = [1, 2, 3].map(|k| Point(k * i16::from(i), -k));
    Particle { id: u64::from(i) << 40, path, charge: i.into(), flags: [i; 6], r#type: i.into() }
}

fn structs_are_parameters_locals_and_elements(rig: &Rig) -> Result<()> {
    #[device]
    fn moved(before: Particle, settings: &Settings<f32>) -> Particle {
        let Particle { path: [first, _, Point(x, y)], mut flags, .. } = before;
        flags[usize::from(flags[0]) % 6] = settings.step.0;
        let x = x.min(settings.limit.unwrap_or(0));
        let mut after =
            Particle { path: [Point(y, x), first, settings.seed.path[1]], flags, ..before };
        if settings.enabled {
            after.charge += settings.step.1;
            after.path[2].0 -= 1;
        }
        after.r#type += settings.seed.r#type;
        after.id |= settings.seed.id >> 8;
        after
    }
    #[kernel]
    fn advance(settings: Settings<f32>, before: &[Particle], after: &mut [Particle]) {
        after[global_id()] = moved(before[global_id()], &settings);
    }
    let settings = Settings { enabled: true, step: (200, 0.5), seed: particle(9), limit: Some(20) };
    let (queue, all) = (rig.queue(Order::InOrder)?, Vec::from_iter((0..20).map(particle)));
    let (before, after) = (queue.upload(&all)?, queue.zeros(20)?);
    queue.launch(advance(settings, &before.slice(3..)?, &after.slice(1..)?).over(17))?;
    assert_eq!(
        queue.read(&after)?[1..18],
        Vec::from_iter(all[3..].iter().map(|it| moved(*it, &settings)))
    );
    Ok(())
}

fn items_write_different_fields_of_one_element(rig: &Rig) -> Result<()> {
    #[kernel]
    fn label(all: &mut [Particle]) {
        let particle = &mut all[1];
        match global_id() {
            i @ 0..6 => particle.flags[i] = 5,
            i @ 6..9 => particle.path[i - 6] = Point(5 * (i as i16 - 5), 5 - i as i16),
            9 => particle.id = 5 << 40,
            10 => particle.charge = 5.0,
            _ => particle.r#type = f16::from_f32(5.0),
        }
    }
    let queue = rig.careful_queue()?;
    let all = queue.zeros(3)?;
    queue.launch(label(&all).over(12))?;
    assert_eq!(queue.read(&all)?, [Particle::default(), particle(5), Particle::default()]);
    Ok(())
}

fn values_are_copied_and_references_are_not(rig: &Rig) -> Result<()> {
    #[device]
    fn spoil(mut copy: (i32, [i32; 2]), target: &mut i32) -> i32 {
        copy.1[0] += 1;
        *target += copy.0;
        copy.1[0]
    }
    #[device]
    fn second<'a>(_: &[i32], pair: &'a mut (i32, [i32; 2])) -> &'a mut i32 {
        &mut pair.1[1]
    }
    #[device]
    #[expect(clippy::explicit_auto_deref, reason = "what is being tested")]
    fn aliased(a: i32, b: i32) -> [i32; 10] {
        let mut pair = (a, [b, 3]);
        let before = pair;
        let spoilt = spoil(pair, &mut pair.0);
        *second(&[], &mut pair) += 10;
        let mut inner = &mut pair.1[0];
        let outer = &mut inner;
        spoil(before, *outer);
        **outer *= 2;
        let mut swapped = (a, b);
        swapped = (swapped.1, swapped.0 + swapped.1);
        let (mut x, mut row) = (a, [1, 2, 3]);
        [row[0], x, _] = [row[2], row[0], x];
        std::mem::swap(&mut x, &mut row[1]);
        let (chosen, ..) = if a < b { (pair,) } else { (before,) };
        [
            pair.0,
            pair.1[0],
            pair.1[1],
            before.1[0],
            spoilt,
            swapped.0 - swapped.1,
            x,
            row[0],
            row[1],
            chosen.1[1],
        ]
    }
    compare!(rig, aliased: fn(i32) -> [i32; 10], [-4, 0, 9]);
    Ok(())
}

fn helpers_take_global_shared_and_local_slices(rig: &Rig) -> Result<()> {
    mod helpers {
        #[anabranch::device]
        pub(super) fn row<T>(matrix: &[T], index: usize) -> &[T] {
            &matrix[index * 4..][..4]
        }
        #[anabranch::device]
        pub(super) fn accumulate(to: &mut [u32], from: &[u32]) {
            for (to, from) in to.iter_mut().zip(from) {
                *to += from;
            }
        }
    }
    use helpers::accumulate;
    #[kernel]
    fn gather(matrix: &[u32], out: &mut [u32]) {
        let (mut tile, mut own) = (shared::<u32, 8>(), [100; 4]);
        let (low, high) = tile.split_at_mut(4);
        accumulate(low, helpers::row(matrix, 1));
        high.fill(20);
        accumulate(&mut own[1..=2], &tile[3..]);
        accumulate(&mut tile, &own);
        out[1..].copy_from_slice(&tile[..5]);
    }
    let queue = rig.queue(Order::InOrder)?;
    let out = queue.zeros(6)?;
    queue.launch(gather(&queue.upload(&Vec::from_iter(0..8))?, &out).groups(1, 1))?;
    assert_eq!(queue.read(&out)?, [0, 104, 112, 126, 107, 20]);
    Ok(())
}

fn constants_come_from_the_enclosing_rust(rig: &Rig) -> Result<()> {
    const CORNERS: [(Point, [bool; 2]); 2] =
        [(Point(1, -2), [true, false]), (Point(30, 40), [false, true])];
    const PRIMES: &[i32] = &[2, 3, 5, 7];
    static SQUARES: [i32; 4] = [0, 1, 4, 9];
    enum Kind {
        Heavy = 12,
    }
    #[device]
    fn emptied(row: &mut [i32; 4]) -> i32 {
        row[1] = 0;
        row[1] + row[2]
    }
    #[device]
    #[expect(const_item_mutation, reason = "what is being tested")]
    fn looked_up(a: usize, b: usize) -> [i32; 6] {
        const ROW: [i32; 4] = [5, 6, 7, 8];
        let (Point(x, y), flags) = CORNERS[a % 2];
        let inner = {
            use std::f32::consts::PI;
            const SCALE: f32 = 100.0;
            (PI * SCALE) as i32
        };
        let corner = if flags[b % 2] { x } else { y };
        let sizes = Kind::Heavy as i32 + size_of::<Particle>() as i32 + const { 2i32.pow(5) };
        [corner.into(), PRIMES[a] * SQUARES[b], inner, sizes, emptied(&mut ROW), ROW[a]]
    }
    compare!(rig, looked_up: fn(usize) -> [i32; 6], [0, 1, 2, 3]);
    Ok(())
}

fn vectors_move_the_right_elements_at_any_alignment(rig: &Rig) -> Result<()> {
    /// Reverses each run of `N`, by way of shared memory.
    #[kernel]
    fn reverse<T: Number, const N: usize>(skew: usize, from: &[T], to: &mut [T]) {
        let (mut tile, at) = (shared::<T, 160>(), local_id() * N);
        store_vector(&mut tile, skew + at, load_vector::<T, N>(from, at));
        let mut lanes: [T; N] = load_vector(&tile, skew + at);
        for i in 0..N / 2 {
            lanes.swap(i, N - 1 - i);
        }
        store_vector(to, at, lanes);
    }
    fn check<T: Number, const N: usize>(queue: &Queue) -> Result<()> {
        let values = Vec::from_iter((0..4 * N + 4).map(usize::cast::<T>));
        for skew in 0..4 {
            let (from, to) = (queue.upload(&values)?, queue.upload(&values)?);
            queue.launch(
                reverse::<T, N>(skew, &from.slice(skew..)?, &to.slice(skew..)?).groups(1, 4),
            )?;
            let mut expected = values.clone();
            expected[skew..].chunks_exact_mut(N).take(4).for_each(<[T]>::reverse);
            assert_eq!(queue.read(&to)?, expected);
        }
        Ok(())
    }
    let checks = [
        check::<f32, 4>,
        check::<i8, 32>,
        check::<f16, 8>,
        check::<i64, 2>,
        check::<u32, 6>,
        check::<u16, 3>,
    ];
    let queue = rig.careful_queue()?;
    checks.iter().try_for_each(|check| check(&queue))
}
