//! On a GPU, one thread runs several items of a large launch. No result may show that.

use anabranch::prelude::*;
use anabranch::{DeviceKind, Error, FaultKind, Launch, Result};

use crate::rig::{Rig, noise};
use crate::spy;

cases![
    each_item_runs_once_for_any_length_and_alignment if bundles,
    elements_that_no_item_stores_to_are_kept if bundles,
    elements_may_differ_in_size if bundles,
    rows_run_once_for_any_height if bundles,
    fault_in_any_item_of_a_bundle_names_its_line if bundles,
    kernels_that_cannot_be_bundled_still_run if bundles,
];

pub(crate) mod counted {
    use super::only_large_launches_of_short_kernels_are_bundled;
    cases_without_rig![only_large_launches_of_short_kernels_are_bundled];
}

/// The fewest items that are bundled.
const MANY: usize = 1 << 20;

fn bundles(rig: &Rig) -> std::result::Result<(), String> {
    (rig.device.info().kind() == DeviceKind::Gpu).then_some(()).ok_or("it is no GPU".to_owned())
}

fn numbers(len: usize, seed: usize) -> Vec<u32> {
    noise(len, seed).into_iter().map(u32::from).collect()
}

const ADD_LINE: u32 = line!() + 4;
#[kernel]
fn add(x: &[u32], y: &mut [u32]) {
    let i = global_id();
    y[i] += x[i] + (global_size() - i) as u32;
}

fn each_item_runs_once_for_any_length_and_alignment(rig: &Rig) -> Result<()> {
    let (queue, x, y) = (rig.queue(Order::InOrder)?, numbers(MANY + 16, 1), numbers(MANY + 16, 2));
    for (items, x_at, y_at) in [(MANY, 0, 0), (MANY + 1, 1, 0), (MANY + 7, 4, 3)] {
        let (from, to) = (queue.upload(&x)?, queue.upload(&y)?);
        let launch = add(&from.slice(x_at..x_at + items)?, &to.slice(y_at..)?).over(items);
        queue.launch(launch.clone())?;
        queue.replay(&rig.device.record(|queue| queue.launch(launch).map(drop))?)?;
        let mut expected = y.clone();
        (0..items).for_each(|i| expected[y_at + i] += 2 * (x[x_at + i] + (items - i) as u32));
        assert!(queue.read(&to)? == expected, "for {items} items");
    }
    Ok(())
}

#[kernel]
fn pick(x: &[u32], by_value: &mut [u32], by_place: &mut [u32]) {
    let i = global_id();
    if i >= x.len() {
        return;
    }
    if x[i] > 100 {
        by_value[i] = x[i] / (x[i] - 100);
    }
    if !i.is_multiple_of(5) {
        by_place[i] = 1;
    }
}

fn elements_that_no_item_stores_to_are_kept(rig: &Rig) -> Result<()> {
    let (queue, x, before) = (rig.queue(Order::InOrder)?, numbers(MANY - 6, 1), numbers(MANY, 2));
    let (by_value, by_place) = (queue.upload(&before)?, queue.upload(&before)?);
    queue.launch(pick(&queue.upload(&x)?, &by_value, &by_place).over(MANY + 9))?;
    let value = |i: usize| x.get(i).filter(|&&it| it > 100).map_or(before[i], |it| it / (it - 100));
    let place = |i: usize| if i < x.len() && !i.is_multiple_of(5) { 1 } else { before[i] };
    assert!(queue.read(&by_value)?.into_iter().eq((0..MANY).map(value)));
    assert!(queue.read(&by_place)?.into_iter().eq((0..MANY).map(place)));
    Ok(())
}

#[kernel]
fn invert(bytes: &mut [u8]) {
    bytes[global_id()] ^= 0xff;
}

#[kernel]
fn widen(bytes: &[u8], halves: &mut [i16], words: &mut [u64]) {
    let i = global_id();
    halves[i] = -(bytes[i] as i16);
    words[i] = (halves[i] as u64) << 8;
}

fn elements_may_differ_in_size(rig: &Rig) -> Result<()> {
    let (queue, start) = (rig.queue(Order::InOrder)?, noise(MANY + 11, 1));
    let (bytes, halves, words) =
        (queue.upload(&start)?, queue.zeros(MANY + 11)?, queue.zeros(MANY + 11)?);
    queue.launch(invert(&bytes).over(bytes.len()))?;
    queue.launch(widen(&bytes, &halves, &words).over(bytes.len()))?;
    let expected = || start.iter().map(|byte| -i16::from(!byte));
    assert!(queue.read(&halves)?.into_iter().eq(expected()));
    assert!(queue.read(&words)?.into_iter().eq(expected().map(|half| (half as u64) << 8)));
    Ok(())
}

const BLUR_LINE: u32 = line!() + 5;
#[kernel]
fn blur(from: &[u32], to: &mut [u32]) {
    let width = global_size();
    let at = (global_id_z() * global_size_y() + global_id_y()) * width + global_id();
    to[at] += if global_id() == 0 { global_id_y() as u32 } else { from[at - 1] + from[at + width] };
}

fn rows_run_once_for_any_height(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    for size @ [width, height, depth] in [[1024, 1024, 1], [1031, 1021, 1], [65, 35, 470]] {
        let len = width * height * depth;
        let (from, to) = (numbers(len + width, 1), queue.zeros(len + 4 * width)?);
        queue.launch(blur(&queue.upload(&from)?, &to).over(size))?;
        let expected = |at: usize| match at % width {
            _ if at >= len => 0,
            0 => (at / width % height) as u32,
            _ => from[at - 1] + from[at + width],
        };
        assert!(queue.read(&to)?.into_iter().eq((0..to.len()).map(expected)), "for {size:?}");
    }
    Ok(())
}

const LOOK_UP_LINE: u32 = line!() + 4;
#[kernel]
fn look_up(places: &[u32], table: &[u32], found: &mut [u32]) {
    let at = global_id_y() * global_size() + global_id();
    found[at] = table[places[at] as usize];
}

fn fault_in_any_item_of_a_bundle_names_its_line(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let (x, all) = (queue.zeros(2 * MANY)?, queue.zeros(2 * MANY)?);
    let faults_at = |launch: Launch, expected: u32| {
        let outcome = queue.launch(launch)?.wait();
        assert_error!(outcome, Error::KernelFault { kind: FaultKind::OutOfBounds, line, .. } if line == expected);
        Ok(())
    };
    for missing in 1..=4 {
        let short = all.slice(..MANY - missing)?;
        queue.fill(&short, 0).and(faults_at(add(&x, &short).over(MANY), ADD_LINE))?;
        let short = all.slice(..MANY - missing * 1024)?;
        queue.fill(&short, 0).and(faults_at(blur(&x, &short).over([1024, 1024]), BLUR_LINE))?;
    }
    assert!(queue.read(&all.slice(MANY - 1..)?)?.iter().all(|it| *it == 0));
    let (places, found) = (queue.zeros(MANY)?, queue.zeros(MANY)?);
    queue.fill(&places.slice(6 * 1024..6 * 1024 + 1)?, 1)?;
    faults_at(look_up(&places, &x.slice(..1)?, &found).over([1024, 1024]), LOOK_UP_LINE)
}

#[kernel]
fn reverse(x: &[u32], y: &mut [u32]) {
    y[global_id()] = x[x.len() - 1 - global_id()];
}

#[kernel]
fn count_up(mut start: u32, y: &mut [u32]) {
    start += 1;
    y[global_id()] = start;
}

#[kernel]
fn locate(y: &mut [u32]) {
    y[global_id()] = (group_id() * group_size() + local_id()) as u32;
}

fn kernels_that_cannot_be_bundled_still_run(rig: &Rig) -> Result<()> {
    let (queue, x) = (rig.queue(Order::InOrder)?, numbers(MANY, 1));
    let y = queue.zeros(MANY)?;
    let result = |launch: Launch| queue.launch(launch).and_then(|_| queue.read(&y));
    assert!(result(reverse(&queue.upload(&x)?, &y).over(MANY))?.iter().eq(x.iter().rev()));
    assert!(result(count_up(6, &y).over(MANY))? == vec![7; MANY]);
    assert!(result(locate(&y).over(MANY))?.into_iter().eq(0..MANY as u32));
    Ok(())
}

fn only_large_launches_of_short_kernels_are_bundled() -> Result<()> {
    let (device, probes) = spy::open(|description| description.kind = DeviceKind::Gpu);
    let queue = device.queue(Order::InOrder)?;
    let [x, y, z] = [queue.zeros(2 * MANY)?, queue.zeros(MANY)?, queue.zeros(MANY)?];
    for (launch, expected) in [
        (add(&x, &y).over(MANY - 1), 0),
        (add(&x, &y).groups(MANY / 256, 256), 0),
        (reverse(&x, &y).over(MANY), 0),
        (locate(&y).over(MANY), 0),
        (add(&x, &y).over(MANY), 1),
        (add(&x, &z).over(MANY), 1),
        (pick(&x, &y, &z).over(MANY), 2),
        (blur(&x, &y).over([1024, 1024]), 3),
    ] {
        let name = format!("{launch:?}");
        queue.launch(launch)?;
        let bundled =
            probes.kernels.lock().unwrap().iter().filter(|it| it.bundle.is_some()).count();
        assert_eq!(bundled, expected, "after {name}");
    }
    let (around, inner) =
        (queue.zeros(1026 * 1026)?.view([1026; 2])?, queue.zeros(MANY)?.view([1024; 2])?);
    queue.launch(crate::examples::solver::relax(&around, &inner).over(&inner))?;
    let kernels = probes.kernels.lock().unwrap().clone();
    assert!(kernels.last().is_some_and(|it| it.bundle.is_some()), "a stencil on views");
    queue.finish()
}
