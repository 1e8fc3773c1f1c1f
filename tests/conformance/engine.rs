//! What is particular to the CPU's engine: indices that have patterns, its own maths functions, and its threads.

use std::fmt::Debug;

use anabranch::prelude::*;
use anabranch::{Backend, Error, Result};
use fastrand::Rng;

use crate::child;
use crate::rig::{Rig, add, cpu, setting};

cases_without_rig![
    arithmetic_on_positions_behaves_as_in_rust,
    loads_at_any_stride_stay_within_their_array,
    items_that_wait_keep_their_variables,
    every_item_of_any_shape_runs_once,
    maths_functions_keep_their_tolerances,
    product_with_two_uses_is_rounded_for_both,
    sums_that_threads_keep_apart_all_arrive,
    first_group_with_a_fault_is_reported,
    #[alone]
    short_launch_is_not_held_by_one_that_has_all_threads,
    variable_sets_the_number_of_threads,
];

/// A queue for each choice of vector instructions.
fn queues() -> Result<[Queue; 2]> {
    let baseline = Device::from_driver("baseline", anabranch_cpu::with_baseline_instructions(32));
    Ok([cpu(32).queue(Order::InOrder)?, baseline.queue(Order::InOrder)?])
}

/// Each operand is a number plus multiples of an item's coordinates, and so is uniform or has a pattern.
fn arithmetic_on_positions_behaves_as_in_rust() -> Result<()> {
    macro_rules! check {
        ($($ty:ident)*) => {$({
            #[device]
            fn results([x, y]: [usize; 2], terms: [[$ty; 3]; 2]) -> [u64; 22] {
                let [a, b] = terms.map(|[first, across, down]| {
                    first.wrapping_add(across.wrapping_mul(x as $ty)).wrapping_add(down.wrapping_mul(y as $ty))
                });
                let [quotient, rest] = [a.checked_div(b).unwrap_or(0), a.checked_rem(b).unwrap_or(0)];
                let [less, at_most, equal] = [a < b, a <= b, a == b].map(u64::from);
                [
                    a.wrapping_add(b) as u64, a.wrapping_sub(b) as u64, a.wrapping_mul(b) as u64, quotient as u64,
                    rest as u64, (a & b) as u64, (a | b) as u64, (a ^ b) as u64, a.wrapping_shl(b as u32) as u64,
                    a.wrapping_shr(b as u32) as u64, a.min(b) as u64, a.max(b) as u64, less, at_most, equal,
                    (a % 16 / 4) as u64, a as i32 as u64, a as u32 as u64, a as i8 as u64, (a as f32).to_bits().into(),
                    (a as f64 * 1.5) as $ty as u64, a.rotate_left(5) as u64,
                ]
            }
            #[kernel]
            fn apply(terms: [[$ty; 3]; 2], all: &mut [[u64; 22]]) {
                all[global_id_y() * global_size() + global_id()] = results([global_id(), global_id_y()], terms);
            }
            let mut random = Rng::with_seed(setting("ANABRANCH_TEST_SEED", 1));
            for queue in queues()? {
                for _ in 0..400 {
                    let terms = [(); 2].map(|()| terms(&mut random).map(|it| it as $ty));
                    let size @ [width, height] = [random.usize(1..90), random.usize(1..4)];
                    let all = queue.zeros(width * height)?;
                    queue.launch(apply(terms, &all).over(size))?;
                    for (at, actual) in queue.read(&all)?.into_iter().enumerate() {
                        assert_eq!(actual, results([at % width, at / width], terms), "item {at} of {size:?}, for {terms:?}");
                    }
                }
            }
        })*};
    }
    check!(u32 i32 u64 i64);
    Ok(())
}

/// The number lies near one at which some type wraps.
fn terms(random: &mut Rng) -> [u64; 3] {
    let edge = [0, 0, 0, 1 << 31, 1 << 32, 1 << 50, 1 << 63][random.usize(..7)];
    let is_uniform = random.u8(..3) == 0;
    let [across, down] = [(); 2].map(|()| {
        [0, 1, 1, 1, 2, 3, 64, -1, -7, 1 << 26][random.usize(..10)] * i64::from(!is_uniform)
    });
    [u64::wrapping_add_signed(edge, random.i64(-40..40)), across as u64, down as u64]
}

/// Vectors load whole blocks, also where the items at their ends have no element.
fn loads_at_any_stride_stay_within_their_array() -> Result<()> {
    #[kernel]
    fn pick<T: Number>(from: &[T], first: i32, stride: i32, to: &mut [T]) {
        let at = first + stride * global_id() as i32;
        if (0..from.len() as i32).contains(&at) && global_id() % 23 != 5 {
            to[global_id()] = from[at as usize];
        }
    }
    fn check<T: Number + Debug>(queue: &Queue) -> Result<()> {
        let all = Vec::from_iter((1..=201).map(|it: u32| it.cast::<T>()));
        let from = queue.upload(&all)?.slice(1..)?;
        for (first, stride) in [-21, 0, 3, 199]
            .into_iter()
            .flat_map(|first| (-1..6).map(move |stride| (first, stride)))
        {
            let to = queue.zeros(230)?;
            queue.launch(pick(&from, first, stride, &to).over(230))?;
            let element =
                |i: i32| all[1..].get((first + stride * i) as usize).filter(|_| i % 23 != 5);
            let expected = Vec::from_iter((0..230).map(|i| element(i).copied().unwrap_or(T::ZERO)));
            assert_eq!(queue.read(&to)?, expected, "from {first} in steps of {stride}");
        }
        Ok(())
    }
    for queue in &queues()? {
        [check::<u8>, check::<i16>, check::<f32>, check::<u64>]
            .iter()
            .try_for_each(|check| check(queue))?;
    }
    Ok(())
}

/// The variables start uniform or with a pattern, and items leave loops and rounds at different times.
fn items_that_wait_keep_their_variables() -> Result<()> {
    #[device]
    fn walk(id: usize, limit: usize) -> [usize; 4] {
        let (mut counter, mut position, mut sum, mut last) = (0, id, 0, limit);
        'outer: while counter < limit {
            counter += 1;
            if (id + counter) % 5 == 1 {
                continue;
            }
            for step in 0..id % 7 {
                (position, last) = (position + limit * 2, position);
                if position % 61 == step {
                    break 'outer;
                } else if position % 11 == 1 {
                    continue 'outer;
                }
                sum += last * step;
            }
            std::mem::swap(&mut sum, &mut last);
        }
        [counter, position, sum, last]
    }
    #[kernel]
    fn apply(limit: usize, all: &mut [[usize; 4]]) {
        all[global_id()] = walk(global_id(), limit);
    }
    for queue in queues()? {
        for limit in [0, 1, 2, 9, 40] {
            let all = queue.zeros(3001)?;
            queue.launch(apply(limit, &all).over(3001))?;
            assert!(
                queue.read(&all)?.into_iter().eq((0..3001).map(|id| walk(id, limit))),
                "up to {limit}"
            );
        }
    }
    Ok(())
}

/// The engine groups the items anew if the kernel cannot tell.
fn every_item_of_any_shape_runs_once() -> Result<()> {
    #[kernel]
    fn count(all: &mut [u32]) {
        all[(global_id_z() * global_size_y() + global_id_y()) * global_size() + global_id()] += 1;
    }
    let queue = cpu(32).queue(Order::InOrder)?;
    for size in [
        [1, 1, 1],
        [1_000_003, 1, 1],
        [1, 70_001, 1],
        [3, 5, 7001],
        [17, 1025, 2],
        [1025, 17, 3],
        [49, 49, 49],
    ] {
        let all = queue.zeros(size.iter().product())?;
        queue.launch(count(&all).over(size))?;
        assert!(queue.read(&all)?.iter().all(|it| *it == 1), "{size:?}");
    }
    Ok(())
}

/// An `f32` is compared with Rust's function for `f64`. An `f64` is too, which may itself be off by one.
fn maths_functions_keep_their_tolerances() -> Result<()> {
    const TOLERANCES: [f64; 11] = [3.0, 3.0, 3.0, 3.0, 3.0, 3.0, 4.0, 4.0, 5.0, 5.0, 16.0];
    #[device]
    fn functions<F: Float>(x: F, y: F) -> [F; 11] {
        [
            x.exp(),
            x.exp2(),
            x.exp_m1(),
            x.ln(),
            x.log2(),
            x.log10(),
            x.sin(),
            x.cos(),
            x.tan(),
            x.tanh(),
            x.powf(y),
        ]
    }
    #[kernel]
    fn apply<F: Float>(inputs: &[F], results: &mut [[F; 11]]) {
        results[global_id()] =
            functions(inputs[global_id()], inputs[inputs.len() - 1 - global_id()]);
    }
    fn check<F: Float>(queue: &Queue, margin: f64, unit: fn(f64) -> f64) -> Result<()> {
        let mut random = Rng::with_seed(setting("ANABRANCH_TEST_SEED", 1));
        let mut input = |kind: usize| match kind % 6 {
            0 => f64::from_bits(random.u64(..)),
            1 => f32::from_bits(random.u32(..)).into(),
            2 => (random.f64() - 0.5) * 2f64.powi(random.i32(-8..20)),
            3 => f64::from(random.i32(-70_000..70_000)) * std::f64::consts::FRAC_PI_2,
            4 => 1.0 + (random.f64() - 0.5) * 2f64.powi(random.i32(-20..2)),
            _ => (random.f64() - 0.5) * [3.0, 300.0, 2300.0][random.usize(..3)],
        };
        let inputs = Vec::from_iter(
            (0..setting("ANABRANCH_TEST_INPUTS", 60_000) as usize)
                .map(|kind| input(kind).cast::<F>()),
        );
        let results = queue.zeros(inputs.len())?;
        queue.launch(apply(&queue.upload(&inputs)?, &results).over(inputs.len()))?;
        for ((x, y), actual) in inputs.iter().zip(inputs.iter().rev()).zip(queue.read(&results)?) {
            let (x, y) = (x.cast::<f64>(), y.cast::<f64>());
            for (i, (actual, exact)) in
                actual.map(F::cast::<f64>).into_iter().zip(functions(x, y)).enumerate()
            {
                let is_same = actual == exact.cast::<F>().cast::<f64>()
                    || (actual.is_nan() && exact.is_nan());
                let error = (actual - exact).abs() / unit(exact.abs());
                assert!(
                    is_same || error <= TOLERANCES[i] - margin,
                    "function {i} is {error} off for {x:e} and {y:e}"
                );
            }
        }
        Ok(())
    }
    let queue = cpu(32).queue(Order::InOrder)?;
    check::<f32>(&queue, 0.0, |it| ((it as f32).next_up() - it as f32).into())?;
    check::<f64>(&queue, 1.0, |it| it.next_up() - it)
}

fn product_with_two_uses_is_rounded_for_both() -> Result<()> {
    #[kernel]
    fn fractions(x: &[f32], scale: f32, results: &mut [[f32; 2]]) {
        let product = x[global_id()] * scale;
        results[global_id()] = [product.fract(), product - product.floor()];
    }
    let queue = cpu(32).queue(Order::InOrder)?;
    let (x, results) = (queue.upload(&[0.7, 0.9, 0.1, 1.3])?, queue.zeros(4)?);
    queue.launch(fractions(&x, 10.0, &results).over(4))?;
    assert_eq!(queue.read(&results)?, [[0.0; 2]; 4]);
    Ok(())
}

/// Only `bins` may be summed apart: the old values of `tickets` are used.
fn sums_that_threads_keep_apart_all_arrive() -> Result<()> {
    const ITEMS: usize = 700_000;
    #[kernel]
    fn count(bins: &[Atomic<i64>], tickets: &[Atomic<u32>], taken: &mut [u8]) {
        bins[global_id() % 7].fetch_sub(2);
        taken[tickets[0].fetch_add(1) as usize] = 1;
    }
    let queue = cpu(32).queue(Order::InOrder)?;
    let (bins, taken) = (queue.upload(&[5i64; 9])?, queue.zeros(ITEMS)?);
    queue.launch(count(&bins.slice(1..)?, &queue.zeros(1)?, &taken).over(ITEMS))?;
    assert_eq!(queue.read(&bins)?, [&[5][..], &[5 - 200_000; 7], &[5]].concat());
    assert!(queue.read(&taken)?.iter().all(|it| *it == 1));
    Ok(())
}

fn first_group_with_a_fault_is_reported() -> Result<()> {
    #[kernel]
    fn overrun(values: &mut [u32]) {
        values[group_id() * group_size() + local_id()] = 1;
    }
    let queue = cpu(32).queue(Order::InOrder)?;
    for _ in 0..20 {
        let launch = overrun(&queue.zeros(300_001)?).groups(10_000, 64);
        assert_error!(
            queue.launch(launch)?.wait(),
            Error::KernelFault { item: [300_001, 0, 0], .. }
        );
    }
    Ok(())
}

/// The long launch has groups for every thread of the pool, and the short one asks for helpers too.
fn short_launch_is_not_held_by_one_that_has_all_threads() -> Result<()> {
    let (long, short) = (Rig::new(cpu(32), false), cpu(32).queue(Order::InOrder)?);
    let ([from, to], values) = (long.buffers([1, 0])?, short.zeros(1 << 16)?);
    let launch = long.copies_taking(200, 4 * long.device.info().compute_units(), &from, &to);
    let slow = long.queue(Order::InOrder)?.launch(launch)?;
    short.launch(add(1, &values).over(1 << 16))?.wait()?;
    assert!(!slow.is_complete()?);
    slow.wait()
}

/// What a child does, if `part` is this topic's.
pub(crate) fn play(part: &str) -> Option<Result<()>> {
    (part == "threads").then(|| {
        if let Some(why) =
            Backend::all().iter().find(|it| it.name() == "cpu").and_then(|it| it.unavailable())
        {
            println!("{why}");
            return Ok(());
        }
        every_item_of_any_shape_runs_once()?;
        println!("{}", Device::open("cpu")?.info().compute_units());
        Ok(())
    })
}

fn variable_sets_the_number_of_threads() -> Result<()> {
    let rig = Rig::new(Device::open("cpu")?, false);
    let cores = std::thread::available_parallelism().unwrap().to_string();
    let cases = [
        ("1", "1"),
        (" 5\r", "5"),
        ("0", &cores),
        ("many", "should be a whole number"),
        ("9999", "at most 1024"),
    ];
    for (value, expected) in cases {
        let printed = child::printed(
            child::command(&rig, "threads").env("ANABRANCH_CPU_THREADS", value).spawn().unwrap(),
        );
        assert!(printed.trim().ends_with(expected), "{printed:?} for {value:?}");
    }
    Ok(())
}
