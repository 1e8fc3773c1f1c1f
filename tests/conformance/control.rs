//! Branches, loops, patterns and the order of evaluation, each against the same function on the host.

use anabranch::prelude::*;
use anabranch::{Number, Result};

use crate::rig::Rig;

cases![
    control_flow_behaves_as_in_rust,
    patterns_behave_as_in_rust,
    iterators_behave_as_in_rust,
    updates_are_evaluated_in_rusts_order,
];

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
    compare!(rig, flow: fn(u32) -> [u32; 7], [0, 1, 2, 3, 5, 6, 7, 12]);
    Ok(())
}

fn patterns_behave_as_in_rust(rig: &Rig) -> Result<()> {
    const LIMIT: i32 = 40;
    #[device]
    fn halved(n: i32) -> Option<i32> {
        if n % 2 == 0 && n != 0 { Some(n / 2) } else { None }
    }
    #[device]
    fn matched(a: i32, b: i32) -> [i32; 8] {
        let mut guards = 0;
        let class = match a {
            i32::MIN..=-10 => 0,
            -9..0 | 1 | 3 => 1,
            0 if {
                guards += 1;
                b > 0
            } =>
            {
                2
            }
            LIMIT => 3,
            small @ 4..LIMIT if small > b => small,
            other => other.saturating_neg(),
        };
        let quadrant = match (a < 0, b.signum()) {
            (true, -1) => 1,
            (true, _) => 2,
            (false, sign @ (0 | 1)) => sign + 3,
            _ => 5,
        };
        let (mut rest, mut steps) = (a, 0);
        while let Some(half) = halved(rest) {
            (rest, steps) = (half, steps + 1);
        }
        let both = if let Some(x) = halved(a)
            && let Some(y @ 1..) = halved(b)
            && x < y
        {
            y.wrapping_sub(x)
        } else {
            -1
        };
        let Some(sum) = a.checked_add(b) else { return [7; 8] };
        let row = [a, b, sum];
        let shape = match &row[..(b & 3) as usize] {
            [] => 0,
            [only] => *only,
            &[0, second] => second,
            _ => 9,
        };
        [
            class,
            guards,
            quadrant,
            rest,
            steps,
            both,
            shape,
            matches!(sum, 1..=9 | 41 if a != 1).into(),
        ]
    }
    compare!(rig, matched: fn(i32) -> [i32; 8], [i32::MIN, -10, -9, -1, 0, 1, 2, 3, 4, 8, 39, 40, i32::MAX]);
    Ok(())
}

fn iterators_behave_as_in_rust(rig: &Rig) -> Result<()> {
    #[device]
    fn mixed(digest: &mut i64, value: i64) {
        *digest = digest.wrapping_mul(31).wrapping_add(value).wrapping_add(1);
    }
    #[device]
    fn iterated(a: i8, b: i8) -> [i64; 7] {
        let (mut digests, step, mut row) =
            ([0; 7], (b as u8 as usize).max(1), [3, 1, 4, 1, 5, 9, 2]);
        for i in (a..b).rev() {
            mixed(&mut digests[0], i.into());
        }
        for i in (a..i8::MAX).step_by(step) {
            mixed(&mut digests[1], i.into());
        }
        for i in (a..=b).step_by(7).rev().skip(2).take(step) {
            mixed(&mut digests[2], i.into());
        }
        #[unroll(2)]
        for i in (0..=u64::MAX).rev().step_by(usize::MAX / 3 - step) {
            mixed(&mut digests[3], i as i64);
        }
        for (i, (value, weight)) in row.iter_mut().zip(a..b).enumerate().rev() {
            *value += i64::from(weight) * i as i64;
        }
        for value in &row[step % 7..] {
            mixed(&mut digests[4], *value);
        }
        for chunk in row.chunks_exact_mut(step % 4 + 1) {
            chunk[0] = chunk.len() as i64;
        }
        #[unroll]
        for value in row {
            row[6] = 0;
            mixed(&mut digests[5], value);
        }
        for &byte in b"text".iter().rev() {
            mixed(&mut digests[6], byte.into());
        }
        digests
    }
    compare!(rig, iterated: fn(i8) -> [i64; 7], [i8::MIN, -20, -1, 0, 1, 3, 50, 126, i8::MAX]);
    Ok(())
}

/// The right side comes first for primitive types, and the left for all others.
fn updates_are_evaluated_in_rusts_order(rig: &Rig) -> Result<()> {
    #[device]
    fn next(counter: &mut usize) -> usize {
        *counter += 1;
        *counter - 1
    }
    #[device]
    fn generic<T: Number>(to: &mut [T], from: &[T]) {
        let mut counter = 0;
        to[next(&mut counter)] += from[next(&mut counter)];
    }
    #[device]
    #[expect(clippy::op_ref, reason = "what is being tested")]
    fn updated(a: u32, b: u32) -> [u32; 8] {
        let (mut to, from, mut counter) = ([0; 8], [a, b, 3, 4, 5, 6], 0);
        to[next(&mut counter)] += from[next(&mut counter)];
        to[next(&mut counter)] += &from[next(&mut counter)];
        to[next(&mut counter)] += next(&mut counter) as u32 + &1;
        generic(&mut to[6..], &from);
        to
    }
    compare!(rig, updated: fn(u32) -> [u32; 8], [1, 2]);
    Ok(())
}
