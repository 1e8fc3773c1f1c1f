//! Closures and iterators, in kernels and from the host.

use std::array;

use anabranch::prelude::*;
use anabranch::{Dialect, Error, FaultKind, Result};

use crate::rig::Rig;

cases![
    closures_capture_as_in_rust,
    closures_keep_what_they_took_from_a_variable,
    functions_take_and_return_closures,
    consumers_behave_as_in_rust,
    adapters_call_closures_in_rusts_order,
    slices_and_arrays_have_their_methods,
    own_iterators_have_the_adapters,
    group_operations_may_be_inside_closures,
    the_host_passes_closures,
    other_captures_give_the_same_source,
    fault_in_a_closure_names_its_line,
];

const INPUTS: [i32; 5] = [-7, 0, 1, 3, 6];

fn closures_capture_as_in_rust(rig: &Rig) -> Result<()> {
    #[device]
    fn captures(a: i32, b: i32) -> [i32; 8] {
        let (mut total, mut row, mut own) = (a, [a, b, 1], b);
        let frozen = move |i: usize| row[i] + total;
        let mut count = move || {
            own += 1;
            own
        };
        let mut add = |amount: i32| {
            if amount < 0 {
                return total;
            }
            total += amount;
            row[amount as usize % 3] = total;
            0
        };
        let refused = add(a) + add(b);
        count();
        let mut twin = count;
        twin();
        let scale = |factor: i32| move |(x, y): (i32, i32)| x * factor + y;
        [frozen(1), total, row[0] + row[1], refused, count(), twin(), own, scale(a)((b, 2))]
    }
    compare!(rig, captures: fn(i32) -> [i32; 8], INPUTS);
    Ok(())
}

fn closures_keep_what_they_took_from_a_variable(rig: &Rig) -> Result<()> {
    #[device]
    struct Ticket(i32);
    #[device]
    fn redeem(ticket: Ticket) -> i32 {
        ticket.0
    }
    #[device]
    fn kept(a: i32, b: i32) -> [i32; 8] {
        let (row, mut ticket, mut state) = ([a, b, 3, 4], Ticket(a), (None, [0; 2]));
        let mut cursor = (&row[..], 0);
        let (head, old) = ((0..2).map(|i| cursor.0[i]), || redeem(ticket));
        (cursor.0, ticket) = (&cursor.0[2..], Ticket(b));
        let head = head.sum();
        let mut advance = || cursor = (&cursor.0[1..], cursor.1 + cursor.0[0]);
        advance();
        (a..b).for_each(|n| {
            state.1[n as usize % 2] += state.0.unwrap_or(5);
            state.0 = Some(n);
        });
        let before = std::mem::take(&mut state.0).unwrap_or(9);
        state.0 = Some(1);
        [
            head,
            old(),
            ticket.0,
            cursor.0[0],
            cursor.1,
            before,
            state.1[0] - state.1[1],
            state.0.unwrap(),
        ]
    }
    compare!(rig, kept: fn(i32) -> [i32; 8], INPUTS);
    Ok(())
}

fn functions_take_and_return_closures(rig: &Rig) -> Result<()> {
    #[device]
    fn twice(value: i32, function: impl Fn(i32) -> i32) -> i32 {
        function(function(value))
    }
    #[device]
    fn repeat<F: FnMut(i32)>(times: i32, body: &mut F) {
        (0..times).for_each(body);
    }
    #[device]
    fn adder(amount: i32) -> impl Fn(i32) -> i32 {
        move |value| value + amount
    }
    #[device]
    fn evens(values: &[i32]) -> impl Iterator<Item = i32> {
        values.iter().copied().filter(|value| value % 2 == 0)
    }
    #[device]
    fn halve(value: i32) -> i32 {
        value / 2
    }
    #[device]
    struct Scaled<F> {
        function: F,
        factor: i32,
    }
    #[device]
    impl<F: Fn(i32) -> i32> Scaled<F> {
        fn at(&self, value: i32) -> i32 {
            (self.function)(value) * self.factor
        }
    }
    #[device]
    fn passed(a: i32, b: i32) -> [i32; 7] {
        let mut digits = 0;
        repeat(a, &mut |i| digits = digits * 10 + i + 1);
        [
            twice(a, |value| value.wrapping_mul(b)),
            twice(a, adder(b)),
            twice(b, halve),
            twice(a, i32::abs),
            digits,
            evens(&[a, b, 4]).sum(),
            Scaled { function: adder(a), factor: 3 }.at(b),
        ]
    }
    compare!(rig, passed: fn(i32) -> [i32; 7], INPUTS);
    Ok(())
}

fn consumers_behave_as_in_rust(rig: &Rig) -> Result<()> {
    #[device]
    fn consumed(a: i32, b: i32) -> [i32; 20] {
        let row = [a, 3, b, -3, a + b, 3];
        let (part, mut rest) = (&row[..b.clamp(0, 6) as usize], row.iter());
        let position = |found: Option<usize>| found.map_or(-1, |at| at as i32);
        let by_size = |x: &(usize, &i32), y: &(usize, &i32)| x.1.abs().cmp(&y.1.abs());
        [
            part.iter().sum(),
            (a..=b).map(|n| n.max(1)).product(),
            part.iter().map(|&n| n as f32 * 0.5).sum::<f32>() as i32,
            part.iter().rev().fold(1, |hash, n| hash * 7 + n),
            part.iter().copied().reduce(i32::wrapping_sub).unwrap_or(9),
            part.iter().any(|&n| n < 0).into(),
            part.iter().all(|&n| n > 0).into(),
            (a..b).filter(|n| n % 2 == 0).count() as i32,
            position(part.iter().position(|&n| n == 3)),
            rest.find(|n| **n == 3).map_or(0, |n| n + 1),
            rest.nth(1).copied().unwrap_or(0),
            rest.next_back().copied().unwrap_or(0) + rest.len() as i32,
            part.iter().min().copied().unwrap_or(9),
            (a..b).map(|n| n * (2 - n)).max().unwrap_or(9),
            position(part.iter().enumerate().min_by(by_size).map(|it| it.0)),
            position(part.iter().enumerate().max_by(by_size).map(|it| it.0)),
            position((0..part.len()).min_by_key(|&i| part[i].abs())),
            position((0..part.len()).max_by_key(|&i| part[i].abs())),
            (a..b).take_while(|&n| n < 4).last().unwrap_or(9),
            part.iter().find_map(|&n| 10i32.checked_div(n - 1)).unwrap_or(9),
        ]
    }
    compare!(rig, consumed: fn(i32) -> [i32; 20], INPUTS);
    Ok(())
}

fn adapters_call_closures_in_rusts_order(rig: &Rig) -> Result<()> {
    /// A digest of the items of a chain, and one of the values that `note` was called with.
    macro_rules! chains {
        (|$a:ident, $b:ident, $note:ident| $count:literal: $($chain:expr,)*) => {
            #[device]
            fn chains($a: i32, $b: i32) -> [[i32; 2]; $count] {
                [$({
                    let mut noted = 1i32;
                    let $note = |n: i32| {
                        noted = noted.wrapping_mul(31).wrapping_add(n);
                        n
                    };
                    let items = $chain.fold(1i32, |hash, n| hash.wrapping_mul(31).wrapping_add(n));
                    [items, noted]
                }),*]
            }
        };
    }
    chains! { |a, b, note| 20:
        (a..b).map(note).filter(|n| n % 3 != 0),
        (a..b).map(note).rev(),
        (a..=b).map(note).skip(2).take(3),
        (a..b).map(note).step_by(3),
        (a..).map(note).take_while(|&n| n < b),
        (a..b).filter(|n| n % 2 == 0).map(note).zip(1..).map(|(n, i)| n * i),
        (a..b).map(note).enumerate().rev().map(|(i, n)| n << i),
        (a..b).chain([a, b]).map(note).filter_map(|n| 20i32.checked_div(n)),
        (a..b).chain(0..2).rev().map(note),
        (a..b).step_by(2).rev().skip(1).map(note),
        (a..b).zip([4, 5, 6]).rev().map(|(n, m)| n * m).map(note),
        (a..b).take(4).rev().map(note),
        (a..b).zip(&[4, 5, 6, 7]).skip(1).rev().step_by(2).map(|(n, m)| n * m).map(note),
        (a..b).zip(2..9).step_by(2).zip((b..9).skip(1).enumerate().zip(a..5)).map(|((n, m), ((i, k), l))| n * m + (k << i) - l).map(note),
        (a..=b).zip((0..5).rev()).skip(2).map(|(n, m)| n * m).map(note),
        (a..b).map(note).zip(&[4, 5]).map(|(n, m)| n * m),
        (a..b).filter(|&n| n != 2).map(note).zip(0..2).map(|(n, m)| n * m),
        (a..b).map(|n| n * a).zip(0..3).skip(1).clone().map(|(n, m)| n + m).map(note),
        (a..b).skip(1).step_by(2).enumerate().skip(1).map(|(i, n)| n + i as i32).map(note),
        (a..b).filter(|n| n % 3 != 1).skip(1).step_by(2).map(note),
    }
    compare!(rig, chains: fn(i32) -> [[i32; 2]; 20], INPUTS);
    Ok(())
}

fn slices_and_arrays_have_their_methods(rig: &Rig) -> Result<()> {
    #[device]
    fn slices(a: i32, b: i32) -> [i32; 14] {
        let mut calls = 0;
        let mut row: [i32; 7] = array::from_fn(|i| {
            calls += 1;
            calls * 2 + a * i as i32 / 6
        });
        let (size, sorted) = (b.clamp(1, 9) as usize, [-7, -2, 0, 1, 5, 6]);
        let rises = row.windows(size).map(|w| w[w.len() - 1] - w[0]).sum();
        let tails = row.chunks(size).rev().fold(0, |hash, c| hash * 5 + c.last().unwrap());
        row.chunks_mut(size).for_each(|chunk| chunk.reverse());
        row.iter_mut().zip(sorted).for_each(|(own, other)| *own += other);
        let mut used = 0..=2;
        used.nth(size);
        let squares = row.map(|n| (n * n, n));
        [
            rises,
            tails,
            squares[1].0 + squares[6].1,
            row.chunks_exact(size).len() as i32,
            sorted.binary_search(&a).map_or(-1, |at| at as i32),
            sorted.binary_search_by(|n| n.cmp(&b)).unwrap_or_else(|at| at + 10) as i32,
            sorted.partition_point(|&n| n < a + b) as i32,
            sorted.contains(&b).into(),
            row.get(size..size + 2).and_then(|part| part.first()).copied().unwrap_or(-1),
            match &row[size.min(7)..] {
                [] => 0,
                [only] => *only,
                [first, middle @ .., last] => first - last + middle.len() as i32,
            },
            [a, b].map(|n| n as f32).into_iter().max_by(f32::total_cmp).unwrap() as i32,
            (a..b).contains(&1).into(),
            (row[used.clone()].len() * 10 + row.get(used).map_or(9, <[i32]>::len) + (..=size).end)
                as i32,
            row.last_mut().map_or(0, |last| std::mem::replace(last, a)) + row[6],
        ]
    }
    compare!(rig, slices: fn(i32) -> [i32; 14], INPUTS);
    Ok(())
}

fn own_iterators_have_the_adapters(rig: &Rig) -> Result<()> {
    /// The positions of the set bits.
    #[device]
    struct Bits(u32);
    #[device]
    impl Iterator for Bits {
        type Item = u32;

        fn next(&mut self) -> Option<Self::Item> {
            let position = (self.0 != 0).then(|| self.0.trailing_zeros())?;
            self.0 &= self.0 - 1;
            Some(position)
        }
    }
    #[device]
    struct Set(u32);
    #[device]
    impl IntoIterator for &Set {
        type Item = u32;
        type IntoIter = Bits;

        fn into_iter(self) -> Bits {
            Bits(self.0)
        }
    }
    #[device]
    fn bits(a: i32, b: i32) -> [u32; 4] {
        let (mut bits, mut digits) = (Bits(a as u32), 0);
        for position in &Set(b as u32 & 0xff) {
            digits = digits * 10 + position;
        }
        let first = bits.by_ref().take(2).sum();
        [digits, first, bits.next().unwrap_or(99), bits.skip(1).step_by(3).map(|n| n * n).sum()]
    }
    compare!(rig, bits: fn(i32) -> [u32; 4], INPUTS);
    Ok(())
}

fn group_operations_may_be_inside_closures(rig: &Rig) -> Result<()> {
    #[kernel]
    fn column_sums(rows: &[[u32; 3]], sums: &mut [[u32; 4]]) {
        let row = rows[local_id()];
        let [a, b, c] = row.map(group_sum);
        // Items leave this loop in different rounds.
        let present = (0..row[0]).map(|_| group_sum(1)).sum();
        sums[local_id()] = [a, b, c, present];
    }
    let queue = rig.queue(Order::InOrder)?;
    let (rows, sums) = (queue.upload(&[[0, 1, 5], [1, 2, 5], [3, 3, 5]])?, queue.zeros(3)?);
    queue.launch(column_sums(&rows, &sums).groups(1, 3))?;
    assert_eq!(queue.read(&sums)?, [0, 2, 4].map(|present| [4, 6, 15, present]));
    Ok(())
}

#[kernel]
fn combine<F: Fn(f32, f32) -> f32>(f: DeviceFn<F>, a: &[f32], b: &mut [f32]) {
    b[global_id()] = f(a[global_id()], b[global_id()]);
}

fn the_host_passes_closures(rig: &Rig) -> Result<()> {
    #[device]
    #[derive(Clone, Copy)]
    enum Blend {
        Keep,
        Mix { weights: [f32; 2] },
    }
    #[kernel]
    fn fold_kept<T: Number, Keep: Fn(&T) -> bool, Fold: Fn(T, T) -> T>(
        keep: DeviceFn<Keep>,
        values: &mut [T],
        fold: DeviceFn<Fold>,
    ) {
        values[0] = values.iter().copied().filter(&*keep).fold(T::ZERO, &*fold);
    }
    fn check<F: Fn(f32, f32) -> f32 + Copy>(queue: &Queue, f: DeviceFn<F>) -> Result<()> {
        let (a, b) = (queue.upload(&[1.0, 8.0])?, queue.upload(&[2.0, -4.0])?);
        queue.launch(combine(f, &a, &b).over(2))?;
        assert_eq!(queue.read(&b)?, [f(1.0, 2.0), f(8.0, -4.0)]);
        Ok(())
    }
    let queue = rig.queue(Order::InOrder)?;
    check(&queue, device_fn!(|a: f32, b: f32| a - b))?;
    check(&queue, device_fn!(|a: f32, b: f32| a + b))?;
    for k in [0.25f32, 8.0] {
        check(&queue, device_fn!(move |a: f32, b: f32| a.max(b * k)))?;
    }
    for (blend, offset) in [(Blend::Keep, -3i64), (Blend::Mix { weights: [0.5, 2.0] }, 1 << 33)] {
        let blended = device_fn!(move |a: f32, b: f32| -> f32 {
            let Blend::Mix { weights } = blend else { return offset as f32 };
            weights.iter().zip([a, b]).map(|(w, x)| w * x).sum::<f32>() + (offset >> 32) as f32
        });
        check(&queue, blended)?;
    }
    let (values, least, base) = (queue.upload(&[4u32, 1, 7, 5])?, 4u32, 10u32);
    let keep = device_fn!(move |value: &u32| *value >= least);
    queue
        .launch(fold_kept(keep, &values, device_fn!(move |a: u32, b: u32| a * base + b)).over(1))?;
    assert_eq!(queue.read(&values)?[0], 475);
    Ok(())
}

fn other_captures_give_the_same_source(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let (a, b) = (queue.zeros(1)?, queue.zeros(1)?);
    let [first, second] = [1.5f32, 99.0].map(|k| {
        combine(device_fn!(move |a: f32, b: f32| a + b * k), &a, &b).source(Dialect::Cuda)
    });
    assert_eq!(first.unwrap(), second.unwrap());
    Ok(())
}

fn fault_in_a_closure_names_its_line(rig: &Rig) -> Result<()> {
    const LINE: u32 = line!() + 2;
    let weights = [1.0f32, 2.0];
    let weigh = device_fn!(move |a: f32, b: f32| weights[a as usize] * b);
    let queue = rig.queue(Order::InOrder)?;
    assert_error!(
        queue.launch(combine(weigh, &queue.upload(&[2.0])?, &queue.zeros(1)?).over(1))?.wait(),
        Error::KernelFault { kind: FaultKind::OutOfBounds, line: LINE, .. },
        file!()
    );
    Ok(())
}
