//! Shares the images out between devices, by who is free.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anabranch::Result;
use anabranch::prelude::*;

use crate::frame::{Frame, Line};

/// A line that has rivals is free while it has fewer images than this under way.
const UNDER_WAY: usize = 2;

/// One line for each device, or if the work is `split`, one over the first two.
pub(crate) fn lines(devices: &[Device], split: bool, order: Order) -> Result<Vec<Line>> {
    let line = |devices: &[Device]| {
        let sobel = devices.get(1).map(|device| device.queue(order)).transpose()?;
        Ok(Line { blur: devices[0].queue(order)?, sobel })
    };
    devices.chunks(if split { 2 } else { 1 }).map(line).collect()
}

/// What a run of some frames took.
pub(crate) struct Tally {
    /// From the first upload to the last download.
    pub(crate) time: Duration,
    /// The number of frames that each line did.
    pub(crate) shares: Vec<usize>,
}

/// Filters every frame.
pub(crate) fn run(frames: &[&Frame], lines: &[Line]) -> Result<Tally> {
    frames.iter().try_for_each(|frame| frame.wipe(lines))?;
    lines.iter().try_for_each(Line::finish)?;
    share_out(frames, lines)
}

/// Gives each frame to the line that is free first, and waits for all.
pub(crate) fn share_out(frames: &[&Frame], lines: &[Line]) -> Result<Tally> {
    let (start, next) = (Instant::now(), AtomicUsize::new(0));
    let work = |index: usize| {
        let (mut under_way, mut taken) = (VecDeque::<Event>::new(), 0);
        while let Some(frame) = frames.get(next.fetch_add(1, Relaxed)) {
            under_way.push_back(frame.enqueue(index, &lines[index])?);
            taken += 1;
            if lines.len() > 1 && under_way.len() == UNDER_WAY {
                under_way.pop_front().iter().try_for_each(Event::wait)?;
            }
        }
        Ok(taken)
    };
    let shares: Vec<Result<usize>> = std::thread::scope(|scope| {
        let others = Vec::from_iter((1..lines.len()).map(|index| scope.spawn(move || work(index))));
        let others = others.into_iter().map(|thread| thread.join().expect("it does not panic"));
        [work(0)].into_iter().chain(others).collect()
    });
    // Every line, so that none keeps a failure for the next run.
    lines.iter().map(Line::finish).fold(Ok(()), Result::and)?;
    Ok(Tally { time: start.elapsed(), shares: shares.into_iter().collect::<Result<_>>()? })
}
