//! Reductions, scans and histograms.

use anabranch::prelude::*;
use anabranch::{Result, library};

use super::{lengths, result, skewed, values};
use crate::rig::Rig;

cases![
    reductions_equal_plain_rust,
    small_reduction_is_one_launch,
    extremes_pass_over_nan_and_are_the_first,
    scans_equal_plain_rust,
    narrow_numbers_are_summed_wide_and_rounded_once,
    operator_need_not_commute,
    lines_of_a_view_are_folded_and_scanned if Rig::is_quick,
    histograms_equal_plain_rust,
    bins_are_exact,
    more_elements_than_the_groups_take_at_once if Rig::is_quick,
];

fn reductions_equal_plain_rust(rig: &Rig) -> Result<()> {
    fn check<T: Number>(queue: &Queue, len: usize) -> Result<()> {
        let (a, b) = (values::<T>(len, 1), values::<T>(len, 2));
        let (x, y) = (queue.upload(&a)?, skewed(queue, &b)?);
        let sum =
            |all: &mut dyn Iterator<Item = T>| [all.map(T::cast::<i64>).sum::<i64>().cast::<T>()];
        assert_eq!(
            result(queue, 1, |out| library::sum(queue, &x, out))?,
            sum(&mut a.iter().copied())
        );
        assert_eq!(
            result(queue, 1, |out| library::dot(queue, &x, &y, out))?,
            sum(&mut a.iter().zip(&b).map(|(a, b)| *a * *b))
        );
        assert_eq!(
            result(queue, 1, |out| library::min(queue, &y, out))?,
            [b.iter().copied().fold(T::GREATEST, T::min)]
        );
        assert_eq!(
            result(queue, 1, |out| library::max(queue, &x, out))?,
            [a.iter().copied().fold(T::LEAST, T::max)]
        );
        Ok(())
    }
    let queue = rig.careful_queue()?;
    lengths(rig)
        .into_iter()
        .try_for_each(|len| check::<f32>(&queue, len).and(check::<i8>(&queue, len)))
}

fn small_reduction_is_one_launch(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let (all, total) = (queue.upload(&[2f32; 4099])?, queue.zeros(1)?);
    let before = queue.statistics().commands;
    library::sum(&queue, &all, &total)?;
    assert_eq!(queue.statistics().commands - before, 1);
    library::sum(&queue, &all, &all.slice(..1)?)?;
    assert_eq!((queue.read(&total)?[0], queue.read(&all)?[0]), (8198.0, 8198.0));
    Ok(())
}

fn extremes_pass_over_nan_and_are_the_first(rig: &Rig) -> Result<()> {
    let (queue, mut random) = (rig.careful_queue()?, fastrand::Rng::with_seed(1));
    let special = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY];
    let mut cases =
        vec![vec![f32::NAN; 3], vec![f32::NAN, f32::INFINITY], vec![f32::NEG_INFINITY; 2]];
    for len in lengths(rig) {
        let mut all = values::<f32>(len, 8);
        for value in special.into_iter().filter(|_| len > 0).take(1 + len % 3) {
            (0..3).for_each(|_| all[random.usize(..len)] = value);
        }
        cases.push(all);
    }
    for all in cases {
        let buffer = queue.upload(&all)?;
        let least = all.iter().copied().fold(f32::INFINITY, f32::min);
        let greatest = all.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let first = |wanted: f32| {
            [all.iter().position(|it| *it == wanted).map_or(u64::MAX, |at| at as u64)]
        };
        assert_eq!(result(&queue, 1, |out| library::min(&queue, &buffer, out))?, [least]);
        assert_eq!(result(&queue, 1, |out| library::max(&queue, &buffer, out))?, [greatest]);
        assert_eq!(result(&queue, 1, |out| library::arg_min(&queue, &buffer, out))?, first(least));
        assert_eq!(
            result(&queue, 1, |out| library::arg_max(&queue, &buffer, out))?,
            first(greatest)
        );
    }
    Ok(())
}

fn running_sums<T: Number>(values: &[T]) -> Vec<T> {
    let add = |sum: &mut T, value: &T| {
        *sum += *value;
        Some(*sum)
    };
    std::iter::once(T::ZERO).chain(values.iter().scan(T::ZERO, add)).collect()
}

fn scans_equal_plain_rust(rig: &Rig) -> Result<()> {
    fn check<T: Number>(queue: &Queue, len: usize) -> Result<()> {
        let all = values::<T>(len, 3);
        let (aligned, skewed, sums) =
            (queue.upload(&all)?, skewed(queue, &all)?, running_sums(&all));
        assert_eq!(result(queue, len, |out| library::scan(queue, &aligned, out))?, sums[1..]);
        library::scan_exclusive(queue, &skewed, &skewed)?;
        assert_eq!(queue.read(&skewed)?, sums[..len]);
        Ok(())
    }
    let queue = rig.careful_queue()?;
    lengths(rig).into_iter().try_for_each(|len| check::<f32>(&queue, len))
}

fn narrow_numbers_are_summed_wide_and_rounded_once(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let runs = Vec::from_iter((0..8192).map(|i| f16::from_f32([20.0, -20.0][i / 1024 % 2])));
    let runs = queue.upload(&runs)?;
    assert_eq!(result(&queue, 1, |out| library::sum(&queue, &runs, out))?, [f16::ZERO]);
    let ones = queue.upload(&[bf16::ONE; 5000])?;
    let nearest = Vec::from_iter((1..=5000).map(|sum| bf16::from_f32(sum as f32)));
    assert_eq!(result(&queue, 5000, |out| library::scan(&queue, &ones, out))?, nearest);
    assert_eq!(result(&queue, 1, |out| library::dot(&queue, &ones, &ones, out))?, nearest[4999..]);
    for (axis, shape) in [[2500, 2], [2, 2500]].into_iter().enumerate() {
        let sums = result::<bf16>(&queue, 2, |out| {
            library::sum_axis(&queue, &ones.view(shape)?, axis, out)
        })?;
        assert_eq!(sums, [nearest[2499]; 2]);
    }
    let (bytes, sums) =
        (queue.upload(&[255u8; 3000])?, Vec::from_iter((0..=3000u64).map(|i| 255 * i)));
    assert_eq!(result::<u64>(&queue, 1, |out| library::sum_as(&queue, &bytes, out))?, sums[3000..]);
    assert_eq!(
        result::<u64>(&queue, 3000, |out| library::scan_as(&queue, &bytes, out))?,
        sums[1..]
    );
    let before =
        result::<u64>(&queue, 3000, |out| library::scan_exclusive_as(&queue, &bytes, out))?;
    assert_eq!(before, sums[..3000]);
    Ok(())
}

/// The map `x -> x * factor + offset`.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Affine {
    factor: u32,
    offset: u32,
}

const IDENTITY: Affine = Affine { factor: 1, offset: 0 };

#[device]
impl Affine {
    /// An odd factor forgets nothing.
    fn of(seed: u32) -> Self {
        Self { factor: seed | 1, offset: seed.rotate_left(9) }
    }

    fn then(self, next: Self) -> Self {
        let offset = self.offset.wrapping_mul(next.factor).wrapping_add(next.offset);
        Self { factor: self.factor.wrapping_mul(next.factor), offset }
    }
}

fn composing() -> DeviceFn<impl Fn(Affine, Affine) -> Affine + Copy> {
    device_fn!(|a: Affine, b: Affine| a.then(b))
}

fn seeds(len: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    Vec::from_iter((0..len).map(|_| random.u32(..)))
}

fn compositions(maps: impl Iterator<Item = Affine>) -> impl Iterator<Item = Affine> {
    maps.scan(IDENTITY, |all, map| {
        *all = all.then(map);
        Some(*all)
    })
}

fn operator_need_not_commute(rig: &Rig) -> Result<()> {
    let (queue, op, map) =
        (rig.careful_queue()?, composing(), device_fn!(|seed: u32| Affine::of(seed)));
    for len in lengths(rig).into_iter().step_by(2) {
        let all = Vec::from_iter(seeds(len).into_iter().map(Affine::of));
        let running = Vec::from_iter(compositions(all.iter().copied()));
        let (total, seeds, maps) = (
            [*running.last().unwrap_or(&IDENTITY)],
            skewed(&queue, &seeds(len))?,
            queue.upload(&all)?,
        );
        assert_eq!(
            result(&queue, 1, |out| library::reduce(&queue, &maps, IDENTITY, op, out))?,
            total
        );
        assert_eq!(
            result(&queue, 1, |out| library::map_reduce(&queue, &seeds, map, IDENTITY, op, out))?,
            total
        );
        assert!(
            result(&queue, len, |out| library::map_scan(&queue, &seeds, map, IDENTITY, op, out))?
                == running
        );
        library::scan_with(&queue, &maps, IDENTITY, op, &maps)?;
        assert!(queue.read(&maps)? == running);
    }
    Ok(())
}

fn lines_of_a_view_are_folded_and_scanned(rig: &Rig) -> Result<()> {
    let (queue, op) = (rig.careful_queue()?, composing());
    for whole in [[3, 5, 42], [2, 3001, 4], [1, 1, 9002], [2, 0, 6]] {
        let all = Vec::from_iter(seeds(whole.iter().product()).into_iter().map(Affine::of));
        for axis in 0..3 {
            let view = queue.upload(&all)?.view(whole)?.slice((.., .., 1..))?;
            let (shape, mut expected) = (view.shape(), queue.read_view(&view)?);
            let (outer, inner): (usize, usize) =
                (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
            let mut totals = vec![IDENTITY; outer * inner];
            for (line, total) in totals.iter_mut().enumerate() {
                for along in 0..shape[axis] {
                    let element =
                        &mut expected[(line / inner * shape[axis] + along) * inner + line % inner];
                    *total = total.then(*element);
                    *element = *total;
                }
            }
            let reduce =
                |out: &Buffer<Affine>| library::reduce_axis(&queue, &view, axis, IDENTITY, op, out);
            assert!(result(&queue, totals.len(), reduce)? == totals, "{shape:?} along {axis}");
            let sums =
                if axis == 1 { view.clone() } else { queue.zeros(view.len())?.view(shape)? };
            library::scan_axis(&queue, &view, axis, IDENTITY, op, &sums)?;
            assert!(queue.read_view(&sums)? == expected, "{shape:?} along {axis}");
        }
    }
    Ok(())
}

fn histograms_equal_plain_rust(rig: &Rig) -> Result<()> {
    let queue = rig.careful_queue()?;
    for (len, bins) in lengths(rig).into_iter().zip([6, 4097, 4096, 1, 0, 5000, 3]) {
        let all = values::<i32>(len, 4);
        let mut expected = vec![0; bins];
        for value in all.iter().filter(|&&value| value >= -7) {
            expected.get_mut((value + 7) as usize / 2).into_iter().for_each(|count| *count += 1);
        }
        let (whole, real) = (queue.upload(&all)?, queue.upload(&values::<f32>(len, 4))?);
        assert_eq!(
            result(&queue, bins, |out| library::histogram(&queue, &whole, -7, 2, out))?,
            expected
        );
        assert_eq!(
            result(&queue, bins, |out| library::histogram(&queue, &real, -7.5, 2.0, out))?,
            expected
        );
    }
    let extremes = queue.upload(&[i32::MIN, -1, 0, i32::MAX])?;
    assert_eq!(
        result(&queue, 4, |out| library::histogram(&queue, &extremes, i32::MIN, 1 << 30, out))?,
        [1; 4]
    );
    let special = queue.upload(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -0.25, 0.5])?;
    assert_eq!(
        result(&queue, 2, |out| library::histogram(&queue, &special, 0.0, 1.0, out))?,
        [1, 0]
    );
    Ok(())
}

pub(super) fn bins_are_exact(rig: &Rig) -> Result<()> {
    fn count<T: Number>(
        queue: &Queue,
        all: &[f32],
        [start, width]: [f32; 2],
        bins: usize,
    ) -> Result<Vec<u32>> {
        let all = queue.upload(&Vec::from_iter(all.iter().map(|value| value.cast::<T>())))?;
        result(queue, bins, |out| library::histogram(queue, &all, start.cast(), width.cast(), out))
    }
    let queue = &rig.queue(Order::InOrder)?;
    let integers = Vec::from_iter((-200..200).map(|it| it as f32));
    assert_eq!(count::<bf16>(queue, &integers, [-200.0, 1.0], 400)?, [1; 400]);
    assert_eq!(count::<f16>(queue, &[-5e4, -1e4, 1e4, 5e4], [-6e4, 3e4], 4)?, [1; 4]);
    assert_eq!(count::<f32>(queue, &[-1e-8, 0.999_999_94], [-1.0, 1.0], 2)?, [1, 1]);
    let far = [-3e38, -1e-30, 0.0, 3e38, f32::MAX, f32::INFINITY];
    assert_eq!(count::<f32>(queue, &far, [-3e38, 3e38], 3)?, [2, 1, 2]);

    // The floats beside each edge. With these exponents, an `f64` has each edge exactly.
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..10 {
        let [start, width] = [random.f32() * 200.0 - 100.0, random.f32() + 0.01];
        let edges =
            Vec::from_iter((0..=300).map(|i| f64::from(start) + f64::from(i) * f64::from(width)));
        let near =
            |edge: &f64| [(*edge as f32).next_down(), *edge as f32, (*edge as f32).next_up()];
        let all = Vec::from_iter(edges.iter().flat_map(near));
        let inside = |bin: &[f64]| {
            all.iter().filter(|it| (bin[0]..bin[1]).contains(&f64::from(**it))).count() as u32
        };
        assert_eq!(
            count::<f32>(queue, &all, [start, width], 300)?,
            Vec::from_iter(edges.windows(2).map(inside))
        );
    }
    Ok(())
}

fn more_elements_than_the_groups_take_at_once(rig: &Rig) -> Result<()> {
    let (queue, all) = (rig.queue(Order::OutOfOrder)?, values::<f32>((1 << 20) + 5003, 7));
    let (buffer, sums) = (queue.upload(&all)?, running_sums(&all));
    assert!(result(&queue, all.len(), |out| library::scan(&queue, &buffer, out))? == sums[1..]);
    assert_eq!(result(&queue, 1, |out| library::sum(&queue, &buffer, out))?, sums[all.len()..]);
    Ok(())
}
