//! Compares footprints and their map with plain sets of bytes.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

const SIZE: usize = 1500;

fn bytes(footprint: &Footprint) -> BTreeSet<usize> {
    let all =
        footprint.levels().fold(Vec::from_iter(footprint.first_run()), |inner, (count, pitch)| {
            (0..count).flat_map(|row| inner.iter().map(move |byte| byte + row * pitch)).collect()
        });
    assert_eq!(
        (all.len(), all.iter().max().map(|last| last + 1)),
        (footprint.len(), Some(footprint.span().end))
    );
    BTreeSet::from_iter(all)
}

/// Some pitches come again and again, and some are multiples of others.
fn footprint(random: &mut Rng) -> Footprint {
    let mut made = Footprint::contiguous(0..random.usize(1..9));
    for _ in 0..random.usize(..4) {
        let len = made.span().end;
        let usual = [4, 8, 12, 24, 48, 96, 100, 240].into_iter().filter(|pitch| *pitch >= len);
        let pitch = random
            .choice(Vec::from_iter(usual.take(3).chain([len + random.clone().usize(..9)])))
            .unwrap();
        made = made.repeated(random.usize(1..=((SIZE - len) / pitch + 1).min(14)), pitch);
    }
    made.moved_to(random.usize(..=SIZE - made.span().end))
}

#[test]
fn footprints_are_cut_compared_and_joined_as_sets_are() {
    let (mut random, mut joins) = (Rng::with_seed(1), 0);
    for _ in 0..5000 {
        let (a, b) = (footprint(&mut random), footprint(&mut random));
        assert_eq!(a.overlaps(&b), !bytes(&a).is_disjoint(&bytes(&b)), "{a:?} and {b:?}");
        let cut = Vec::from_iter(a.within(&b.span()).iter().flat_map(bytes));
        assert_eq!(cut, Vec::from_iter(bytes(&a).range(b.span()).copied()), "{a:?} within {b:?}");
        let next = if random.bool() { a.within(&b.span()).pop().unwrap_or(b) } else { a.clone() };
        let stacked = a.levels().next().map_or(0, |(count, pitch)| count * pitch);
        let distance = random.choice([a.first_run().len(), stacked, a.span().len()]).unwrap();
        let next = next.moved_to(a.span().start + distance);
        if let Some(joined) = a.joined(&next) {
            assert_eq!(
                (bytes(&joined), joined.len()),
                (&bytes(&a) | &bytes(&next), a.len() + next.len())
            );
            joins += usize::from(!joined.is_contiguous());
        }
    }
    assert!(joins > 500, "{joins}");
}

#[test]
fn map_has_the_value_of_each_byte() {
    for seed in 0..150 {
        let (mut random, mut map) = (Rng::with_seed(seed), FootprintMap::<u32>::default());
        let mut expected = [None; SIZE];
        for _ in 0..30 {
            let (changed, value) = (footprint(&mut random), random.u32(..4));
            let (is_set, new) = (random.bool(), Some(value).filter(|value| *value > 0));
            let change =
                |old: Option<u32>| if is_set { new } else { Some((old.unwrap_or(9) + value) % 5) };
            match is_set {
                true => map.set(&changed, new, |_| {}),
                false => map.update(&changed, change, |_| {}),
            }
            bytes(&changed).into_iter().for_each(|byte| expected[byte] = change(expected[byte]));
            if random.u8(..8) == 0 {
                map.compact(|value| *value != 2, u32::eq);
                expected.iter_mut().for_each(|value| _ = value.take_if(|value| *value == 2));
            }
            for asked in [footprint(&mut random), Footprint::contiguous(0..SIZE)] {
                let (mut found, mut values) = (Vec::new(), BTreeSet::new());
                map.pieces(&asked, |piece, value| {
                    found.extend(bytes(&piece).into_iter().map(|byte| (byte, value.copied())));
                });
                found.sort_unstable();
                assert_eq!(
                    found,
                    Vec::from_iter(bytes(&asked).into_iter().map(|it| (it, expected[it]))),
                    "{seed}"
                );
                map.overlapping(&asked, |run, value| {
                    assert!(expected[run].iter().all(|it| *it == Some(*value)));
                    values.insert(*value);
                });
                assert_eq!(values, found.iter().filter_map(|(_, value)| *value).collect());
            }
        }
    }
}

#[test]
fn columns_and_faces_cost_the_same_for_any_number_of_rows() {
    let cost = |side: usize| {
        let mut map = FootprintMap::default();
        let (row, plane) = (4 * side, 4 * side * side);
        let at = |start: usize, len: usize| Footprint::contiguous(start + 20..start + 20 + len);
        map.set(&at(0, side * plane), Some(0), |_| {});
        let all = [
            at(4, 4).repeated(side * side, row),
            at(row, row).repeated(side, plane),
            at(plane + row + 4, row - 8).repeated(side - 2, row).repeated(side - 2, plane),
            at(8, 4).repeated(side * side / 2, 2 * row),
            at(row - 4, 4).repeated(side * side, row),
        ];
        let efforts = all.map(|footprint| {
            map.set(&footprint, Some(1), |_| {});
            map.effort(&footprint)
        });
        (efforts, map.len())
    };
    assert_eq!(cost(10), cost(10_000));
    assert!(cost(10).0.iter().all(|effort| effort.is_some_and(|it| it < 200)));
}

#[test]
fn pitches_without_a_small_common_multiple_are_given_up_on() {
    let column = |pitch: usize| Footprint::contiguous(0..1).repeated(50_000, pitch);
    let mut map = FootprintMap::default();
    map.set(&column(100_002), Some(()), |_| {});
    assert_eq!(map.effort(&column(100_004).moved_to(1)), None);
    assert!(column(100_002).overlaps(&column(100_004).moved_to(1)));
}
