//! Kernels mean what Rust means. Most cases compare a function with itself, run on the host.

use anabranch::prelude::*;
use anabranch::{Capability, Error, FaultKind, Result, Scalar};

use crate::rig::Rig;

#[path = "../../examples/pipeline/filters.rs"]
mod filters;

cases![
    exactly_the_items_asked_for_run,
    scalars_of_every_width_arrive,
    integers_behave_as_in_rust,
    floats_behave_as_in_rust,
    doubles_behave_as_in_rust if |rig| rig.has(Capability::F64),
    control_flow_behaves_as_in_rust,
    arrays_and_references_behave_as_in_rust,
    literals_get_the_types_that_rustc_gives_them,
    names_from_macros_keep_their_hygiene,
    generic_kernels_are_kept_apart,
    faults_name_their_line_and_touch_nothing_foreign,
    recursion_is_an_error,
    method_of_a_trait_is_not_taken_for_rusts_own,
    image_filters_equal_plain_rust,
];

/// Runs `$function` on the device and on the host for every pair of `$inputs`, and compares the
/// `$n` results of each by `$key`.
macro_rules! compare {
    ($rig:expr, $function:ident: fn($input:ty) -> [$output:ty; $n:literal], $inputs:expr, $key:expr) => {{
        #[kernel]
        fn apply(inputs: &[$input], results: &mut [[$output; $n]]) {
            results[global_id_y() * inputs.len() + global_id()] =
                $function(inputs[global_id_y()], inputs[global_id()]);
        }
        let (queue, inputs) = ($rig.queue(Order::InOrder)?, $inputs);
        let results = queue.zeros(inputs.len() * inputs.len())?;
        queue.launch(apply(&queue.upload(&inputs)?, &results).over([inputs.len(); 2]))?;
        for (i, actual) in queue.read(&results)?.into_iter().enumerate() {
            let (a, b) = (inputs[i / inputs.len()], inputs[i % inputs.len()]);
            assert_eq!(
                actual.map($key),
                $function(a, b).map($key),
                "{} of {a:?} and {b:?}",
                stringify!($input)
            );
        }
    }};
}

fn exactly_the_items_asked_for_run(rig: &Rig) -> Result<()> {
    #[kernel]
    fn visit(visits: &mut [u32]) {
        visits[(global_id_z() * global_size_y() + global_id_y()) * global_size() + global_id()] +=
            1;
    }
    let queue = rig.queue(Order::OutOfOrder)?;
    for size in [[1, 1, 1], [257, 1, 1], [33, 9, 1], [5, 3, 7], [1, 600_000, 1], [1, 2, 70_000]] {
        let visits = queue.zeros(size.iter().product())?;
        queue.launch(visit(&visits).over(size))?;
        assert!(queue.read(&visits)?.iter().all(|&count| count == 1), "{size:?}");
    }
    Ok(())
}

fn scalars_of_every_width_arrive(rig: &Rig) -> Result<()> {
    #[kernel]
    fn widen(
        a: i8,
        b: u64,
        c: bool,
        d: i16,
        _: u8,
        e: f32,
        f: usize,
        nothing: &[u16],
        out: &mut [[i64; 7]],
    ) {
        out[0] = [a as i64, b as i64, c as i64, d as i64, e as i64, f as i64, nothing.len() as i64];
    }
    let queue = rig.queue(Order::InOrder)?;
    let out = queue.zeros(1)?;
    queue
        .launch(widen(-3, 1 << 40, true, -300, 9, -2.5, 1 << 33, &queue.zeros(0)?, &out).over(1))?;
    assert_eq!(queue.read(&out)?, [[-3, 1 << 40, 1, -300, -2, 1 << 33, 0]]);
    Ok(())
}

fn integers_behave_as_in_rust(rig: &Rig) -> Result<()> {
    macro_rules! check {
        ($($ty:ident)*) => {$({
            #[device]
            fn operations(a: $ty, b: $ty) -> [$ty; 22] {
                let divisible = b != 0 && (a != $ty::MIN || b != !0);
                [
                    a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b) >> 1, a.wrapping_neg(),
                    a.saturating_add(b), a.saturating_sub(b), a.wrapping_shl(b as u32), a.wrapping_shr(b as u32),
                    if divisible { a / b } else { 0 }, if divisible { a % b } else { 0 },
                    a & b, a | b, a ^ b, !a >> 1, a.min(b), a.max(b), a.clamp(3, 100),
                    (a < b) as $ty + 2 * (a >= b) as $ty + 4 * (a.wrapping_add(1) < a) as $ty,
                    a as i8 as $ty, (a as u64 >> 33) as $ty, a as u16 as $ty, a as f32 as $ty,
                ]
            }
            let inputs = [0, 1, 2, 7, 33, 65, $ty::MAX, $ty::MAX - 1, $ty::MAX / 3, $ty::MIN, $ty::MIN + 1, !0, !6];
            compare!(rig, operations: fn($ty) -> [$ty; 22], inputs, |result| result);
        })*};
    }
    check!(u8 i8 u16 i16 u32 i32 u64 i64);
    Ok(())
}

macro_rules! check_floats {
    ($rig:expr, $ty:ident) => {{
        const SPECIAL: [$ty; 4] = [$ty::NAN, $ty::NEG_INFINITY, $ty::MIN, -0.0];
        #[device]
        fn operations(a: $ty, b: $ty) -> [$ty; 24] {
            let pick = usize::from(a > b) + 2 * usize::from(b > 1.0);
            [
                a + b, a - b, a * b, a / b, a % b, -a, a.abs(), a.sqrt(), a.floor(), a.ceil(), a.mul_add(b, 0.1),
                a.min(b).abs(), a.max(b).abs(), a.clamp(0.0, 1.0), (a != b) as u8 as $ty, (a <= b) as u8 as $ty,
                a as u8 as $ty, a as i32 as $ty, a as u64 as $ty, a as i64 as $ty, a as f32 as $ty,
                SPECIAL[pick], $ty::INFINITY, i64::MIN as $ty,
            ]
        }
        let inputs = [0.0, -0.0, 1.0, -1.0, 0.1, -2.5, 300.0, 3e9, -1e19, 1e30, $ty::MAX, $ty::INFINITY, $ty::NAN];
        compare!($rig, operations: fn($ty) -> [$ty; 24], inputs, |result| format!("{result:?}"));
        Ok(())
    }};
}

fn floats_behave_as_in_rust(rig: &Rig) -> Result<()> {
    check_floats!(rig, f32)
}

fn doubles_behave_as_in_rust(rig: &Rig) -> Result<()> {
    check_floats!(rig, f64)
}

fn control_flow_behaves_as_in_rust(rig: &Rig) -> Result<()> {
    #[device]
    fn first_divisor(n: u32) -> u32 {
        for candidate in 2..n {
            if n % candidate < 1 {
                return candidate;
            }
        }
        n
    }
    #[device]
    #[expect(clippy::needless_late_init, reason = "what is being tested")]
    fn flow(a: u32, mut b: u32) -> [u32; 7] {
        let mut local = 0;
        'rows: for kernel in 0..a {
            let kernel = kernel * 2;
            for half in 0..=b {
                if half == 1 {
                    continue;
                } else if half > kernel {
                    continue 'rows;
                } else if kernel + half == 11 {
                    break 'rows;
                }
                local += kernel ^ half;
            }
        }
        let mut größe = a;
        let or = loop {
            größe += 3;
            if größe & 4 == 0 {
                break größe * 2;
            }
        };
        let found = 'search: {
            while b > 0 {
                b -= 1;
                if a > b && a - b == 2 {
                    break 'search b;
                }
            }
            99
        };
        let mut rounds = 0;
        for _ in 250..=255 - a as u8 {
            rounds += 1;
        }
        let mut changed = a;
        let in_order = changed + {
            changed += 5;
            changed
        } * {
            changed = 1;
            changed + 1
        };
        let later;
        if a > 3 || first_divisor(b + 9) == 3 {
            later = 1
        } else {
            later = 2
        }
        [local, or, found, rounds, in_order, later, first_divisor(a * a + b)]
    }
    compare!(rig, flow: fn(u32) -> [u32; 7], [0, 1, 2, 3, 5, 6, 7, 12], |result| result);
    Ok(())
}

fn arrays_and_references_behave_as_in_rust(rig: &Rig) -> Result<()> {
    const TABLE: [[usize; 3]; 2] = [[1, 2, 3], [40, 50, 60]];
    #[device]
    fn bump(value: &mut usize) -> usize {
        *value += 1;
        *value
    }
    #[device]
    #[expect(clippy::needless_range_loop, reason = "kernels have no iterators")]
    fn total(values: &[usize]) -> usize {
        let mut total = 0;
        for i in 0..values.len() {
            total += values[i];
        }
        total
    }
    #[device]
    fn arrays(a: usize, b: usize) -> [usize; 7] {
        let mut grid = TABLE;
        let before = grid[a % 2];
        grid[a % 2][b % 3] += 100;
        bump(&mut grid[1][0]);
        let mut row = if a < b { [a; 3] } else { grid[0] };
        let mut i = 0;
        row[bump(&mut i)] = i + 7;
        let view = &row;
        let guarded = b < view.len() && view[b] > 0;
        [
            total(&before),
            total(&grid[0]),
            total(&grid[1]),
            total(view),
            i + bump(&mut i),
            guarded as usize,
            TABLE[1][0],
        ]
    }
    compare!(rig, arrays: fn(usize) -> [usize; 7], [0, 1, 2, 3, 1000], |result| result);
    Ok(())
}

fn literals_get_the_types_that_rustc_gives_them(rig: &Rig) -> Result<()> {
    #[device]
    #[expect(clippy::unnecessary_cast, reason = "what is being tested")]
    fn literals(n: u32, m: u32) -> [u64; 7] {
        let wide: u64 = 1 << (n + 32);
        let late = 200;
        let narrow: u8 = late;
        [
            wide,
            narrow.wrapping_add(m as u8) as u64,
            5_000_000_000 as u64,
            !0 as u64,
            -(3_000_000_000) as i64 as u64,
            (1 << (n + 28)) as u64,
            -128i8 as u64,
        ]
    }
    compare!(rig, literals: fn(u32) -> [u64; 7], [0, 1, 3], |result| result);
    Ok(())
}

fn names_from_macros_keep_their_hygiene(rig: &Rig) -> Result<()> {
    macro_rules! define {
        ($outer:ident, $label:lifetime) => {
            #[device]
            fn hygienic($outer: u32, b: u32) -> [u32; 2] {
                let a = 100;
                let left = $label: {
                    10 + 'x: {
                        if b == 0 {
                            break $label 1;
                        }
                        break 'x 2;
                    }
                };
                [a + $outer, left]
            }
        };
    }
    define!(a, 'x);
    assert_eq!(hygienic(5, 0), [105, 1]);
    compare!(rig, hygienic: fn(u32) -> [u32; 2], [0, 5], |result| result);
    Ok(())
}

fn generic_kernels_are_kept_apart(rig: &Rig) -> Result<()> {
    #[device]
    fn larger<T: Scalar>(a: T, b: T) -> T {
        if a > b { a } else { b }
    }
    #[kernel]
    fn raise<T: Scalar + anabranch::Pod, const STEP: usize>(floor: T, values: &mut [T]) {
        values[global_id() * STEP] = larger(values[global_id() * STEP], floor);
    }
    let queue = rig.queue(Order::InOrder)?;
    let (floats, bytes) = (queue.upload(&[1.0f32, 9.0, 1.0])?, queue.upload(&[-9i8, -9, -9])?);
    queue.launch(raise::<_, 1>(2.5, &floats).over(2))?;
    queue.launch(raise::<_, 2>(-1, &bytes).over(2))?;
    queue.launch(raise::<_, 1>(-5, &bytes).over(3))?;
    assert_eq!(
        (queue.read(&floats)?, queue.read(&bytes)?),
        (vec![2.5, 9.0, 1.0], vec![-1, -5, -1])
    );
    Ok(())
}

fn faults_name_their_line_and_touch_nothing_foreign(rig: &Rig) -> Result<()> {
    const FIRST_LINE: u32 = line!() + 3;
    #[kernel]
    fn risky(at: usize, dividend: i32, divisor: i32, values: &mut [i32]) {
        assert!(dividend != 13, "unlucky");
        let quotient = dividend / divisor;
        values[at] = quotient;
    }
    let queue = rig.queue(Order::InOrder)?;
    let all = queue.zeros::<i32>(4)?;
    for (at, dividend, divisor, expected, offset) in [
        (0, 13, 0, FaultKind::Assertion, 0),
        (0, 1, 0, FaultKind::DivisionByZero, 1),
        (0, i32::MIN, -1, FaultKind::DivisionOverflow, 1),
        (2, 1, 1, FaultKind::OutOfBounds, 2),
        (usize::MAX, 1, 1, FaultKind::OutOfBounds, 2),
    ] {
        let outcome = queue.launch(risky(at, dividend, divisor, &all.slice(1..3)?).over(1))?.wait();
        assert_error!(outcome, Error::KernelFault { kind, .. } if kind == expected, format!("{}:{}", file!(), FIRST_LINE + offset));
        queue.fill(&all.slice(1..3)?, 0)?;
        assert_eq!(queue.read(&all)?, [0; 4]);
    }
    Ok(())
}

fn recursion_is_an_error(rig: &Rig) -> Result<()> {
    #[device]
    fn factorial(n: u32) -> u32 {
        if n == 0 { 1 } else { n * factorial(n - 1) }
    }
    #[kernel]
    fn recursive(out: &mut [u32]) {
        out[0] = factorial(out[0]);
    }
    let (queue, [a]) = (rig.queue(Order::InOrder)?, rig.buffers([1])?);
    assert_error!(
        queue.launch(recursive(&a).over(1)),
        Error::Compile { .. },
        "`factorial` calls itself"
    );
    Ok(())
}

fn method_of_a_trait_is_not_taken_for_rusts_own(rig: &Rig) -> Result<()> {
    trait Root {
        fn sqrt(self) -> Self;
    }
    impl Root for u32 {
        fn sqrt(self) -> Self {
            self.isqrt()
        }
    }
    #[kernel]
    fn root(values: &mut [u32]) {
        values[0] = values[0].sqrt();
    }
    let (queue, [a]) = (rig.queue(Order::InOrder)?, rig.buffers([9])?);
    assert_error!(queue.launch(root(&a).over(1)), Error::Compile { .. }, "a trait");
    Ok(())
}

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
