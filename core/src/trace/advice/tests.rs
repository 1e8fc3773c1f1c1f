//! Each kind of advice on made-up timelines, whose figures are exact.

use std::time::Duration;

use super::{Problem, of};
use crate::error::CallSite;
use crate::info::DeviceSpec;
use crate::order::Reason::{self, QueueOrder, ReadAfterWrite, WaitList};
use crate::trace::{Kind, QueueName, Span, summary};

#[derive(Default)]
struct Timeline(Vec<Span>);

impl Timeline {
    /// Adds a span that was enqueued 1 µs before its start, and returns its index.
    #[track_caller]
    fn add(
        &mut self,
        kind: Kind,
        queue: usize,
        [start, length]: [u64; 2],
        edges: &[(usize, Reason)],
    ) -> usize {
        let queue = Some(QueueName {
            number: queue,
            name: None,
            device: DeviceSpec { backend: "cpu", index: 0 },
        });
        let [enqueued, start, end] =
            [start, start + 1, start + 1 + length].map(Duration::from_micros);
        let (site, edges) = (CallSite::here("step"), edges.to_vec());
        self.0.push(Span {
            site,
            kind,
            queue,
            row: 0,
            bytes: 1 << 20,
            enqueued,
            start,
            end,
            edges,
            ends: None,
            batch: None,
            thread: 0,
        });
        self.0.len() - 1
    }

    /// The span and the microseconds of each piece of advice of one kind.
    fn advice(&self, problem: Problem) -> Vec<(usize, u128)> {
        of(&self.0)
            .iter()
            .filter(|it| it.problem == problem)
            .map(|it| (it.span, it.lost.as_micros()))
            .collect()
    }
}

#[test]
fn wait_is_needless_unless_data_needs_it_or_it_costs_nothing() {
    for (data, lengths, expected) in
        [(false, [300, 200], vec![(1, 200)]), (true, [300, 200], vec![]), (false, [1, 200], vec![])]
    {
        let mut timeline = Timeline::default();
        let first = timeline.add(Kind::Launch, 1, [0, lengths[0]], &[]);
        let wait = timeline.add(Kind::Empty, 2, [300, 0], &[(first, WaitList)]);
        let edges = [(wait, QueueOrder), (first, ReadAfterWrite)];
        timeline.add(Kind::Launch, 2, [300, lengths[1]], &edges[..1 + usize::from(data)]);
        assert_eq!(timeline.advice(Problem::NeedlessWait), expected);
    }
}

#[test]
fn queue_order_is_needless_unless_the_host_waited_anyway() {
    for (waits, expected) in [(false, vec![(1, 100)]), (true, vec![])] {
        let mut timeline = Timeline::default();
        let first = timeline.add(Kind::Copy, 1, [0, 100], &[]);
        waits.then(|| timeline.add(Kind::HostWait, 1, [0, 100], &[(first, WaitList)]));
        timeline.add(Kind::Launch, 1, [100, 500], &[(first, QueueOrder)]);
        assert_eq!(timeline.advice(Problem::NeedlessWait), expected);
    }
}

#[test]
fn order_of_one_queue_is_one_cause() {
    let mut timeline = Timeline::default();
    let first = timeline.add(Kind::Launch, 1, [0, 100], &[]);
    let second = timeline.add(Kind::Launch, 1, [100, 100], &[(first, QueueOrder)]);
    timeline.add(Kind::Launch, 1, [200, 100], &[(second, QueueOrder)]);
    assert_eq!(timeline.advice(Problem::NeedlessWait), [(second, 200)]);
}

#[test]
fn host_waits_count_only_after_single_launches() {
    for (batch, rounds, expected) in [(1, 20, vec![(1, 20 * 6)]), (3, 20, vec![]), (1, 5, vec![])] {
        let mut timeline = Timeline::default();
        for round in 0..rounds {
            for i in 0..batch {
                timeline.add(Kind::Launch, 1, [100 * round + 10 * i, 10], &[]);
            }
            timeline.add(Kind::HostWait, 1, [100 * round, 10 * batch + 5], &[]);
        }
        assert_eq!(timeline.advice(Problem::HostWaits), expected);
    }
}

#[test]
fn waiting_for_an_older_launch_is_no_stall() {
    let mut timeline = Timeline::default();
    for round in 0..20 {
        timeline.add(Kind::Launch, 1, [100 * round + 300, 100], &[]);
        timeline.add(Kind::HostWait, 1, [100 * round, 99], &[]);
    }
    assert_eq!(timeline.advice(Problem::HostWaits), []);
}

#[test]
fn transfers_count_only_if_pageable_large_and_repeated() {
    let cases = [
        (Kind::Pageable, 1 << 20, 6, vec![(0, 300)]),
        (Kind::Copy, 1 << 20, 6, vec![]),
        (Kind::Pageable, 1000, 6, vec![]),
        (Kind::Pageable, 1 << 20, 2, vec![]),
    ];
    for (kind, bytes, rounds, expected) in cases {
        let mut timeline = Timeline::default();
        for round in 0..rounds {
            let index = timeline.add(kind, 1, [100 * round, 100], &[]);
            timeline.0[index].bytes = bytes;
        }
        assert_eq!(timeline.advice(Problem::PageableTransfers), expected);
    }
}

#[test]
fn queues_are_serial_unless_they_overlap_or_share_data() {
    let [in_turn, in_phases]: [fn(usize) -> usize; 2] = [|i| i % 2, |i| i / 5];
    let cases = [
        (in_turn, 100, false, vec![(1, 500)]),
        (in_turn, 101, false, vec![]),
        (in_turn, 100, true, vec![]),
        (in_phases, 100, false, vec![(5, 500)]),
    ];
    for (queue, length, data, expected) in cases {
        let mut timeline = Timeline::default();
        for i in 0..10usize {
            let edges = Vec::from_iter(
                i.checked_sub(1).filter(|_| data).map(|before| (before, ReadAfterWrite)),
            );
            timeline.add(Kind::Launch, queue(i), [100 * i as u64, length], &edges);
        }
        assert_eq!(timeline.advice(Problem::SerialQueues), expected);
    }
}

#[test]
fn wait_that_makes_queues_take_turns_is_the_only_advice() {
    let (mut timeline, mut latest) = (Timeline::default(), None);
    for i in 0..10 {
        let edges = Vec::from_iter(latest.map(|before| (before, WaitList)));
        latest = Some(timeline.add(Kind::Launch, i % 2, [100 * i as u64, 100], &edges));
    }
    let advice = Vec::from_iter(of(&timeline.0).into_iter().map(|it| (it.problem, it.spans)));
    assert_eq!(advice, [(Problem::NeedlessWait, Vec::from_iter(0..10))]);
}

#[test]
fn summary_counts_each_instant_once() {
    let mut timeline = Timeline::default();
    let upload = timeline.add(Kind::Copy, 1, [0, 40], &[]);
    timeline.add(Kind::Launch, 1, [30, 30], &[]);
    let kernel = timeline.add(Kind::Launch, 1, [50, 50], &[(upload, ReadAfterWrite)]);
    timeline.add(Kind::HostWait, 1, [0, 500], &[(kernel, WaitList)]);
    let download = timeline.add(Kind::Pageable, 1, [510, 10], &[]);
    let summary = summary::of(&timeline.0);
    assert_eq!(summary.figures().map(|(_, time)| time.as_micros()), [520, 70, 50, 10, 20, 100]);
    assert_eq!(summary.critical_path, [upload, kernel, download]);
}
