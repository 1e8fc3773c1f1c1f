//! Every operator, cast and method over edge values, and random functions, against rustc's own.

use std::fmt::Debug;

use anabranch::prelude::*;
use anabranch::{Capability, Error, Float, Number, Pod, Result};
use anabranch_corpus::generated::WORDS;
use anabranch_corpus::{Table, floats, generated, integers, panics};

use crate::panics::caught;
use crate::rig::{Rig, cpu};

cases![
    narrow_integers_behave_as_in_rust,
    wide_integers_behave_as_in_rust,
    floats_behave_as_in_rust,
    doubles_behave_as_in_rust if |rig| rig.has(Capability::F64),
    halves_behave_as_in_rust,
    every_half_converts_both_ways,
    fast_functions_keep_their_tolerances,
    kernels_fault_exactly_where_rust_panics,
    long_matches_and_sums_run,
    random_functions_behave_as_in_rust,
    random_methods_enums_and_closures_behave_as_in_rust,
    random_group_operations_behave_as_in_the_interpreter,
];

/// Runs a table for every pair of `inputs`, in groups of `group_size` or of the library's choice.
fn results<T: Pod, R: Pod>(
    queue: &Queue,
    table: &Table<T, R>,
    inputs: &[T],
    group_size: Option<usize>,
) -> Result<Vec<R>> {
    let pairs = inputs.len() * inputs.len();
    let results = queue.zeros(pairs * table.labels.len())?;
    let call = (table.kernel)(&queue.upload(inputs)?, &results);
    queue.launch(match group_size {
        Some(size) => call.groups(pairs / size, size),
        None => call.over(pairs),
    })?;
    queue.read(&results)
}

/// Checks that `agree` holds for each expression's index, its value on the device and that on the host.
fn check<T: Pod + Debug, R: Pod + Debug>(
    rig: &Rig,
    table: &Table<T, R>,
    inputs: &[T],
    agree: impl Fn(usize, R, R) -> bool,
) -> Result<()> {
    let (all, mut wrong) = (results(&rig.queue(Order::InOrder)?, table, inputs, None)?, Vec::new());
    for (pair, actual) in all.chunks(table.labels.len()).enumerate() {
        let (a, b) = (inputs[pair / inputs.len()], inputs[pair % inputs.len()]);
        for (i, (&actual, expected)) in actual.iter().zip((table.on_host)(a, b)).enumerate() {
            if !agree(i, actual, expected) && wrong.iter().all(|(known, _)| *known != i) {
                wrong.push((
                    i,
                    format!(
                        "{} for {a:?} and {b:?} is {actual:?}, not {expected:?}",
                        table.labels[i]
                    ),
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "in {}: {wrong:#?}", std::any::type_name::<T>());
    Ok(())
}

fn equal(_: usize, actual: u64, expected: u64) -> bool {
    actual == expected
}

fn check_integer<T: integers::Specimen>(rig: &Rig) -> Result<()> {
    check(rig, &T::TABLE, T::EDGES, equal)
}

fn narrow_integers_behave_as_in_rust(rig: &Rig) -> Result<()> {
    let checks =
        [check_integer::<u8>, check_integer::<i8>, check_integer::<u16>, check_integer::<i16>];
    checks.iter().try_for_each(|check| check(rig))
}

fn wide_integers_behave_as_in_rust(rig: &Rig) -> Result<()> {
    let checks = [
        check_integer::<u32>,
        check_integer::<i32>,
        check_integer::<u64>,
        check_integer::<i64>,
        check_integer::<usize>,
        check_integer::<isize>,
    ];
    checks.iter().try_for_each(|check| check(rig))
}

/// How many floats lie from one to the other. Two NaNs are equal.
pub(crate) fn distance<T: Float>(a: T, b: T) -> u64 {
    let position = |value: T| {
        let magnitude = match size_of::<T>() {
            4 => value.abs().cast::<f32>().to_bits().into(),
            _ => value.abs().cast::<f64>().to_bits() as i64,
        };
        if value.is_sign_negative() { -1 - magnitude } else { magnitude }
    };
    match (a.is_nan(), b.is_nan()) {
        (false, false) => position(a).abs_diff(position(b)),
        (true, true) => 0,
        _ => u64::MAX,
    }
}

pub(crate) fn is_subnormal<T: Float>(value: T) -> bool {
    if size_of::<T>() == 4 {
        value.cast::<f32>().is_subnormal()
    } else {
        value.cast::<f64>().is_subnormal()
    }
}

fn check_float<T: floats::Specimen>(rig: &Rig) -> Result<()> {
    /// What Rust's own functions may be off by.
    const HOST_ERROR: u64 = 2;
    let flushes = rig.has(Capability::Subnormals).is_err();
    let edges =
        Vec::from_iter(T::EDGES.iter().copied().filter(|it| !(flushes && is_subnormal(*it))));
    let is_within = |units: u64, actual: T, expected: T| {
        distance(actual, expected) <= units
            || flushes && is_subnormal(expected) && actual == T::ZERO
    };
    check(rig, &T::EXACT, &edges, |_, a, b| is_within(0, a, b))?;
    check(rig, &T::TO_INTEGERS, &edges, equal)?;
    check(rig, &T::APPROXIMATE, &edges, |i, a, b| is_within(T::TOLERANCES[i] + HOST_ERROR, a, b))
}

fn floats_behave_as_in_rust(rig: &Rig) -> Result<()> {
    check_float::<f32>(rig)
}

fn doubles_behave_as_in_rust(rig: &Rig) -> Result<()> {
    check_float::<f64>(rig)
}

fn halves_behave_as_in_rust(rig: &Rig) -> Result<()> {
    let inputs = [
        0.0,
        -0.0,
        1.0,
        -2.5,
        0.1,
        2049.0,
        2051.0,
        65_519.0,
        65_520.0,
        3e-8,
        1e-6,
        1e38,
        f32::MAX,
        f32::NEG_INFINITY,
        f32::NAN,
    ];
    // The inverse of such a number is a subnormal `bf16`.
    let suits =
        |it: &f32| rig.has(Capability::Subnormals).is_ok() || !(1e37..f32::INFINITY).contains(it);
    let for_bf16 = Vec::from_iter(inputs.into_iter().filter(suits));
    check(rig, &floats::F16, &inputs, equal).and(check(rig, &floats::BF16, &for_bf16, equal))
}

fn fast_functions_keep_their_tolerances(rig: &Rig) -> Result<()> {
    #[kernel]
    fn fast(inputs: &[f32], results: &mut [[f32; 2]]) {
        let x = inputs[global_id()];
        results[global_id()] = [fast_exp(x), fast_ln(x.abs())];
    }
    let inputs = Vec::from_iter((-400..400).map(|i| (i as f32 + 0.3) / 5.0));
    let (queue, ulp) = (rig.queue(Order::InOrder)?, f64::from(f32::EPSILON));
    let results = queue.zeros(inputs.len())?;
    queue.launch(fast(&queue.upload(&inputs)?, &results).over(inputs.len()))?;
    for (x, results) in inputs.into_iter().map(f64::from).zip(queue.read(&results)?) {
        let ([exp, ln], true_ln) = (results.map(f64::from), x.abs().ln());
        assert!((exp / x.exp() - 1.0).abs() <= (3.0 + 2.0 * x.abs()) * ulp, "{exp} for {x}");
        assert!((ln - true_ln).abs() <= 4.0 * ulp * true_ln.abs().max(1.0), "{ln} for {x}");
    }
    Ok(())
}

/// Each is widened. So is the next, and the floats halfway to it and on either side are narrowed.
fn every_half_converts_both_ways(rig: &Rig) -> Result<()> {
    #[device]
    fn converted<T: Number>(this: T, next: T) -> [f32; 4] {
        let wide = this.cast::<f32>();
        let middle = wide
            .to_bits()
            .wrapping_add(next.cast::<f32>().to_bits().wrapping_sub(wide.to_bits()) / 2);
        let mut results = [wide; 4];
        for (result, offset) in results[1..].iter_mut().zip(-1..=1) {
            *result = f32::from_bits(middle.wrapping_add_signed(offset)).cast::<T>().cast();
        }
        results
    }
    #[kernel]
    fn convert<T: Number>(all: &[T], results: &mut [[f32; 4]]) {
        results[global_id()] = converted(all[global_id()], all[global_id() + 1]);
    }
    fn check<T: Number>(queue: &Queue, step: usize) -> Result<()> {
        let all: Vec<T> = (0..=u16::MAX).step_by(step).map(anabranch::bytemuck::cast).collect();
        let results = queue.zeros(all.len() - 1)?;
        queue.launch(convert(&queue.upload(&all)?, &results).over(results.len()))?;
        for (pair, actual) in all.windows(2).zip(queue.read(&results)?) {
            // The bits of a NaN are left open, so nothing lies halfway to one.
            let compared = if pair.iter().any(|it| it.cast::<f32>().is_nan()) { 1 } else { 4 };
            let mut both = actual.into_iter().zip(converted(pair[0], pair[1])).take(compared);
            assert!(both.all(|(a, b)| distance(a, b) == 0), "{pair:?} gave {actual:?}");
        }
        Ok(())
    }
    let (queue, step) = (rig.queue(Order::InOrder)?, if rig.is_oclgrind() { 61 } else { 1 });
    check::<f16>(&queue, step).and(check::<bf16>(&queue, step))
}

fn kernels_fault_exactly_where_rust_panics(rig: &Rig) -> Result<()> {
    #[kernel]
    fn take_risk(which: usize, a: i32, b: i32, result: &mut [i64]) {
        result[0] = panics::risk(which, a, b);
    }
    let (queue, inputs) = (rig.queue(Order::InOrder)?, [i32::MIN, -1, 0, 1, 2, 3, 4]);
    let pairs = inputs.map(|a| inputs.map(|b| (a, b))).concat();
    for (which, label) in panics::LABELS.iter().enumerate() {
        let expected =
            Vec::from_iter(pairs.iter().map(|&(a, b)| caught(|| panics::risk(which, a, b)).ok()));
        assert!(
            expected.contains(&None) && expected.iter().any(Option::is_some),
            "{label} shows nothing"
        );
        // Oclgrind takes long to start each launch. It gets one that faults, and one that does not.
        let firsts =
            [true, false].map(|faults| expected.iter().position(|it| it.is_none() == faults));
        let cases = pairs.iter().zip(expected).enumerate();
        for (_, (&(a, b), expected)) in
            cases.filter(|(i, _)| !rig.is_oclgrind() || firsts.contains(&Some(*i)))
        {
            let result = queue.zeros(1)?;
            queue.launch(take_risk(which, a, b, &result).over(1))?;
            let actual = match queue.read(&result) {
                Err(Error::KernelFault { file, .. }) if file.ends_with("panics.rs") => None,
                result => Some(result?[0]),
            };
            assert_eq!(actual, expected, "{label} for {a} and {b}");
        }
    }
    Ok(())
}

fn long_matches_and_sums_run(rig: &Rig) -> Result<()> {
    check(rig, &generated::LONG, &[0, 1, 150, 299, 300], equal)
}

fn random_functions_behave_as_in_rust(rig: &Rig) -> Result<()> {
    generated::PLAIN.iter().try_for_each(|table| check(rig, table, &WORDS[..8], equal))
}

fn random_methods_enums_and_closures_behave_as_in_rust(rig: &Rig) -> Result<()> {
    generated::NATURAL.iter().try_for_each(|table| check(rig, table, &WORDS[..8], equal))
}

/// Groups of 50 have a subgroup that is cut short.
fn random_group_operations_behave_as_in_the_interpreter(rig: &Rig) -> Result<()> {
    let reference =
        cpu(rig.device.info().subgroup_size()).queue_builder(Order::InOrder).checked().build()?;
    let queue = rig.queue(Order::InOrder)?;
    for table in generated::COLLECTIVE {
        let [actual, expected] =
            [&queue, &reference].map(|queue| results(queue, table, &WORDS, Some(50)));
        assert_eq!(actual?, expected?, "{}", table.labels[0]);
    }
    Ok(())
}
