//! What the Vulkan backend has to work around: Vulkan's limits, and the faults of drivers.

pub(crate) mod routines;

use std::sync::atomic::Ordering::SeqCst;

use anabranch::prelude::*;
use anabranch::{Capability, Error, Number, Result};
use anabranch_ir::MatrixUnits;

use crate::rig::{self, LEN, Rig, add};
use crate::spy;

cases![
    launch_may_have_more_groups_than_a_dispatch,
    arguments_may_exceed_the_push_constants,
    buffers_may_outnumber_the_allocations,
    fill_touches_only_its_own_bytes_of_a_word,
    shared_slice_may_have_any_length,
    fields_of_one_size_share_their_shared_memory,
    fields_of_several_sizes_do_so_too,
    tiles_use_the_cooperative_matrices if |rig| rig.has(Capability::MatrixUnits),
    unrolled_loops_run_every_round_once,
    indices_reach_the_end_of_the_largest_buffer,
    saturating_and_three_way_forms_keep_their_meaning,
    #[alone] launches_that_are_held_back_start_by_themselves,
    unrolling_keeps_items_in_the_same_round,
    product_is_rounded_alike_for_both_its_uses,
    tables_may_be_long,
    function_may_have_hundreds_of_arguments,
    round_may_have_a_hundred_ways_to_continue,
    nesting_that_lavapipe_gets_wrong_is_refused if |rig| rig.is_lavapipe().then_some(()).ok_or("it is not lavapipe".into()),
];

fn launch_may_have_more_groups_than_a_dispatch(rig: &Rig) -> Result<()> {
    const GROUPS: usize = 3 * 65_535 + 2;
    #[kernel]
    fn note(places: &mut [[usize; 2]]) {
        places[global_id_y() * global_size() + global_id()] = [group_id(), group_count()];
    }
    let queue = rig.queue(Order::InOrder)?;
    let places = queue.zeros(2 * GROUPS)?;
    queue.launch(note(&places).groups([GROUPS, 2], 1))?;
    assert!(queue.read(&places)?.into_iter().eq((0..2 * GROUPS).map(|at| [at % GROUPS, GROUPS])));
    Ok(())
}

/// Each launch has other arguments, and all are in flight at once.
fn arguments_may_exceed_the_push_constants(rig: &Rig) -> Result<()> {
    #[kernel]
    fn keep(bytes: [i8; 300], words: [u64; 50], kept: &mut [i64]) {
        kept[0] = i64::from(bytes[299]) + words[49] as i64 + words[0] as i64;
    }
    for rig in [rig.clone(), rig.eager()] {
        let queue = rig.queue(Order::InOrder)?;
        let kept = queue.zeros(2000)?;
        for i in 0..kept.len() {
            queue.launch(keep([-3; 300], [(i as u64) << 32; 50], &kept.slice(i..=i)?).over(1))?;
        }
        assert!(queue.read(&kept)?.into_iter().eq((0..2000).map(|i| (i << 33) - 3)));
    }
    Ok(())
}

/// A driver need allow only 4,096 allocations.
fn buffers_may_outnumber_the_allocations(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let buffers = (0..41_000).map(|_| queue.uninit::<u32>(1)).collect::<Result<Vec<_>>>()?;
    let some = || (0..).zip(&buffers).step_by(97);
    some().try_for_each(|(value, buffer)| queue.fill(buffer, value).map(drop))?;
    some().try_for_each(|(value, buffer)| queue.read(buffer).map(|read| assert_eq!(read, [value])))
}

fn fill_touches_only_its_own_bytes_of_a_word(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    for range in (0..5).flat_map(|start| (start..12).map(move |end| start..end)) {
        let (bytes, halves) = (queue.upload(&[1u8; 12])?, queue.upload(&[1u16; 12])?);
        queue.fill(&bytes.slice(range.clone())?, 0xfe)?;
        queue.fill(&halves.slice(range.clone())?, 0x03fe)?;
        let expected =
            Vec::from_iter((0..12).map(|at| if range.contains(&at) { 0x03fe } else { 1 }));
        assert_eq!(queue.read(&halves)?, expected);
        assert!(queue.read(&bytes)?.into_iter().eq(expected.into_iter().map(|it| it as u8)));
    }
    Ok(())
}

/// The longest leaves no room for rounding up.
fn shared_slice_may_have_any_length(rig: &Rig) -> Result<()> {
    #[kernel]
    fn pass_on(mut first: SharedSlice<u32>, mut second: SharedSlice<u8>, out: &mut [u32]) {
        let (last_word, last_byte) = (first.len() - 1, second.len() - 1);
        if local_id() == 1 {
            (first[last_word], second[last_byte]) = (last_word as u32, 7);
        }
        barrier();
        out[local_id()] = first[last_word] + u32::from(second[last_byte]);
    }
    let queue = rig.queue(Order::InOrder)?;
    for len in [1, 5, 100, 101, rig.device.info().max_shared_memory() / 4 - 8] {
        let out = queue.zeros(2)?;
        queue.launch(pass_on(len, 3, &out).groups(1, 2))?;
        assert_eq!(queue.read(&out)?, [len as u32 + 6; 2]);
    }
    Ok(())
}

fn fields_of_one_size_share_their_shared_memory(rig: &Rig) -> Result<()> {
    #[kernel]
    fn pass_on(mut pairs: SharedSlice<(f32, i32)>, out: &mut [f32]) {
        let last = pairs.len() - 1;
        if local_id() == 1 {
            pairs[last] = (0.5, -3);
        }
        barrier();
        out[local_id()] = pairs[last].0 * pairs[last].1 as f32;
    }
    let queue = rig.queue(Order::InOrder)?;
    let out = queue.zeros(2)?;
    queue.launch(pass_on(rig.device.info().max_shared_memory() / 8 - 8, &out).groups(1, 2))?;
    assert_eq!(queue.read(&out)?, [-1.5; 2]);
    Ok(())
}

fn fields_of_several_sizes_do_so_too(rig: &Rig) -> Result<()> {
    #[kernel]
    fn pass_on(mut all: SharedSlice<(u32, u16, u8, i8)>, out: &mut [u32]) {
        let last = all.len() - 1;
        if local_id() == 1 {
            (all[0], all[last]) = ((1, 2, 3, 4), (5000, 600, 70, -8));
        }
        barrier();
        let (a, b, c, d) = all[last * local_id()];
        out[local_id()] = (a + u32::from(b) + u32::from(c)).wrapping_add_signed(d.into());
    }
    let queue = rig.queue(Order::InOrder)?;
    let out = queue.zeros(2)?;
    queue.launch(pass_on(rig.device.info().max_shared_memory() / 8, &out).groups(1, 2))?;
    assert_eq!(queue.read(&out)?, [10, 5662]);
    Ok(())
}

/// The cases about tiles would pass with plain arithmetic too.
fn tiles_use_the_cooperative_matrices(rig: &Rig) -> Result<()> {
    let found = rig::reopen(&rig.device).and_then(|driver| driver.find_matrix_units());
    let offers_bf16 = rig.has(Capability::Bf16MatrixUnits).is_ok();
    assert!(
        matches!(found, Some(MatrixUnits::Cooperative { takes_bf16, .. }) if takes_bf16 == offers_bf16),
        "{found:?}"
    );
    Ok(())
}

fn unrolled_loops_run_every_round_once(rig: &Rig) -> Result<()> {
    #[device]
    fn mixed(digest: u32, value: i32) -> u32 {
        digest.wrapping_mul(31).wrapping_add_signed(value).wrapping_add(1)
    }
    /// The ranges have up to 13 rounds, and lie at both ends of their types too.
    #[device]
    fn walked(a: i32, b: i32) -> [u32; 5] {
        let (mut digests, end) = ([0; 5], b.min(a.saturating_add(13)));
        for i in a..end {
            digests[0] = mixed(digests[0], i);
        }
        #[unroll(3)]
        for i in a as u8..=b as u8 {
            digests[1] = mixed(digests[1], i.into());
        }
        for i in (a as usize % 16..=b as usize % 32).step_by(3) {
            digests[2] = mixed(digests[2], i as i32);
        }
        let mut i = a as i8 / 2;
        while i < b as i8 / 2 {
            (digests[3], i) = (mixed(digests[3], i.into()), i + 2);
        }
        'outer: for i in 0..3 {
            for j in a..end {
                if j == i + 6 {
                    continue 'outer;
                }
                digests[4] = mixed(digests[4], j);
            }
        }
        digests
    }
    let inputs = [i32::MIN, i32::MIN + 2, -128, -3, 0, 1, 4, 5, 9, 31, 127, i32::MAX - 4, i32::MAX];
    compare!(rig, walked: fn(i32) -> [u32; 5], inputs);
    Ok(())
}

fn unrolling_keeps_items_in_the_same_round(rig: &Rig) -> Result<()> {
    #[kernel]
    fn number(uniform: u32, numbers: &mut [[u32; 2]]) {
        let (mut carry, mut met) = (0, 0);
        #[unroll(2)]
        for at in (local_id()..numbers.len()).step_by(4) {
            numbers[at][0] = carry + group_scan(1);
            carry += group_sum(1);
        }
        #[unroll(2)]
        for _ in 0..local_id() + 1 {
            met += subgroup_sum(1);
        }
        #[unroll(2)]
        for _ in 0..uniform {
            met += group_sum(100);
        }
        numbers[local_id()][1] = met;
    }
    let queue = rig.queue(Order::InOrder)?;
    let numbers = queue.zeros(6)?;
    queue.launch(number(5, &numbers).groups(1, 4))?;
    let met = if rig.device.info().subgroup_size() < 4 { [1, 2, 3, 4] } else { [4, 7, 9, 10] };
    let expected = (0..6).map(|at| [at as u32 + 1, met.get(at).map_or(0, |met| met + 2000)]);
    assert_eq!(queue.read(&numbers)?, Vec::from_iter(expected));
    Ok(())
}

fn product_is_rounded_alike_for_both_its_uses(rig: &Rig) -> Result<()> {
    #[device]
    #[expect(clippy::eq_op, reason = "the difference is zero unless one side is fused")]
    fn parts(a: f32, b: f32) -> [f32; 3] {
        let (first, second) = (a * b, b * 1.1);
        [(a * 3.3).fract(), first - first.floor(), second - second]
    }
    compare!(rig, parts: fn(f32) -> [f32; 3], [0.7f32, 10.0, 1_234_567.9, 7_654_321.5, -1e18]);
    Ok(())
}

/// Indices are computed in 32 bits, apart from their constants.
fn indices_reach_the_end_of_the_largest_buffer(rig: &Rig) -> Result<()> {
    #[kernel]
    fn mark<T: Number>(near: usize, beyond: usize, all: &mut [T]) {
        (all[near], all[near + 1], all[beyond - 40_000]) = (T::ONE, 2.cast(), 3.cast());
    }
    fn check<T: Number>(queue: &Queue, bytes: &Buffer<u8>) -> Result<()> {
        let (all, expected) = (bytes.cast::<T>()?, [0, 1, 2, 3].map(i32::cast::<T>));
        let end = all.slice(all.len() - 4..)?;
        queue.fill(&end, T::ZERO)?;
        queue.launch(mark(all.len() - 3, all.len() - 1 + 40_000, &all).over(1))?;
        assert_eq!(queue.read(&end)?, expected);
        Ok(())
    }
    let queue = rig.queue(Order::InOrder)?;
    let bytes = queue.uninit(rig.device.info().max_allocation().min(5 << 30) / 4096 * 4096)?;
    [check::<u8>, check::<u16>, check::<u64>].iter().try_for_each(|check| check(&queue, &bytes))
}

/// As people write them by hand. NVIDIA's compiler recognises such forms, and gets them wrong.
fn saturating_and_three_way_forms_keep_their_meaning(rig: &Rig) -> Result<()> {
    #[device]
    #[expect(clippy::all, reason = "the forms are the point")]
    fn forms(a: u64, b: u64) -> [u64; 8] {
        let sum = a.wrapping_add(b);
        let order = if a < b {
            0
        } else if a == b {
            1
        } else {
            2
        };
        let narrow_order = if a as u32 == b as u32 {
            1
        } else if (a as u32) < b as u32 {
            0
        } else {
            2
        };
        [
            if a < b { 0 } else { a - b },
            if a == 0 { 0 } else { a - 1 },
            a.max(b) - b,
            if sum < a { u64::MAX } else { sum },
            a.min(!b) + b,
            (order - 1) as u64,
            (narrow_order - 1) as u64,
            (a as u8).wrapping_neg() as i8 as u64,
        ]
    }
    compare!(rig, forms: fn(u64) -> [u64; 8], [0, 1, 128, 1 << 31, 1 << 32, (1 << 40) + 5, 1 << 63, u64::MAX - 1, u64::MAX]);
    Ok(())
}

fn launches_that_are_held_back_start_by_themselves(rig: &Rig) -> Result<()> {
    let (device, probes) = spy::wrap(rig::reopen(&rig.device).unwrap(), |_| {});
    let spied = Rig::new(device, false);
    let builders =
        [spied.builder(Order::InOrder).without_batching(), spied.builder(Order::InOrder)];
    for (builder, holds_back) in builders.into_iter().zip([false, true]) {
        let (queue, [a, b]) = (builder.build()?, spied.buffers([1, 0])?);
        let (slow, changes) =
            (spied.copy_taking(100, &a, &b), || probes.holding_changes.load(SeqCst));
        queue.launch(add(1, &a).over(LEN))?.wait()?;
        queue.launch(slow)?;
        (0..5).try_for_each(|_| queue.launch(add(1, &b).over(LEN)).map(drop))?;
        while changes() % 2 == 1 {
            std::thread::yield_now();
        }
        assert_eq!((changes() > 0, queue.read(&b)?), (holds_back, vec![7; LEN]));
    }
    Ok(())
}

fn tables_may_be_long(rig: &Rig) -> Result<()> {
    static TABLES: ([i8; 50_001], [f64; 33]) = {
        let (mut bytes, mut doubles, mut i) = ([0; 50_001], [0.0; 33], 0);
        while i < bytes.len() {
            (bytes[i], doubles[i % 33]) = ((i * 7) as i8, i as f64 / 8.0);
            i += 1;
        }
        (bytes, doubles)
    };
    #[device]
    fn entries(at: usize) -> [u64; 2] {
        [TABLES.0[at] as u64, TABLES.1[at % 33].to_bits()]
    }
    #[kernel]
    fn look_up(all: &mut [[u64; 2]]) {
        all[global_id()] = entries(global_id());
    }
    let queue = rig.queue(Order::InOrder)?;
    let all = queue.zeros(TABLES.0.len())?;
    queue.launch(look_up(&all).over(all.len()))?;
    assert!(queue.read(&all)?.into_iter().eq((0..all.len()).map(entries)));
    Ok(())
}

fn function_may_have_hundreds_of_arguments(rig: &Rig) -> Result<()> {
    type Four<T> = (T, T, T, T);
    #[device]
    fn four<T: anabranch::Data>(part: T) -> Four<T> {
        (part, part, part, part)
    }
    #[device]
    #[inline(never)]
    fn ends(many: Four<Four<Four<Four<u32>>>>, last: u32) -> u32 {
        many.0.1.2.3 + 10 * last
    }
    #[kernel]
    fn call(values: &mut [u32]) {
        values[0] = ends(four(four(four(four(values[0])))), values[1]);
    }
    let queue = rig.queue(Order::InOrder)?;
    let values = queue.upload(&[3, 4])?;
    queue.launch(call(&values).over(1))?;
    assert_eq!(queue.read(&values)?, [43, 4]);
    Ok(())
}

fn round_may_have_a_hundred_ways_to_continue(rig: &Rig) -> Result<()> {
    macro_rules! define {
        ($($tens:literal)*) => { define!(@ones $([$tens 0] [$tens 1] [$tens 2] [$tens 3] [$tens 4] [$tens 5] [$tens 6] [$tens 7] [$tens 8] [$tens 9])*); };
        (@ones $([$tens:literal $ones:literal])*) => {
            #[device]
            fn walk(id: u32, rounds: u32) -> u32 {
                let mut state = 1u32;
                for round in 0..rounds {
                    $(
                        if id == $tens + $ones {
                            continue;
                        }
                        state = state.wrapping_mul(3).wrapping_add(round);
                    )*
                }
                state
            }
        };
    }
    define!(10 20 30 40 50 60 70 80 90 100);
    #[kernel]
    fn apply(rounds: u32, states: &mut [u32]) {
        states[global_id()] = walk(global_id() as u32, rounds);
    }
    let queue = rig.queue(Order::InOrder)?;
    let states = queue.zeros(128)?;
    queue.launch(apply(3, &states).over(128))?;
    assert!(queue.read(&states)?.into_iter().eq((0..128).map(|id| walk(id, 3))));
    Ok(())
}

fn nesting_that_lavapipe_gets_wrong_is_refused(rig: &Rig) -> Result<()> {
    /// Each function calls the one before it inside three branches.
    macro_rules! levels {
        ($last:ident) => {};
        ($inner:ident $outer:ident $($rest:ident)*) => {
            #[device]
            fn $outer(values: &mut [u32; 3]) {
                if values[0] > 0 {
                    if values[1] > 0 {
                        if values[2] > 0 {
                            $inner(values);
                            values[0] += 1;
                        }
                        values[1] += 1;
                    }
                    values[2] += 1;
                }
            }
            levels!($outer $($rest)*);
        };
    }
    #[device]
    fn l0(values: &mut [u32; 3]) {
        values[0] = 0;
    }
    levels!(l0 l1 l2 l3 l4 l5 l6 l7 l8 l9 l10 l11 l12 l13 l14 l15 l16 l17 l18 l19 l20 l21 l22 l23);
    #[kernel]
    fn descend(values: &mut [[u32; 3]]) {
        l23(&mut values[global_id()]);
    }
    let queue = rig.queue(Order::InOrder)?;
    assert_error!(
        queue.launch(descend(&queue.zeros(1)?).over(1)),
        Error::Compile { .. },
        "nest over 64 deep"
    );
    Ok(())
}
