//! Foresees whether the commands that a queue is about to get are worth a batch.
//!
//! A *burst* is short commands with no pause, wait or other command between them. It is cut into *runs*, at points
//! that depend only on those commands, so a program that repeats itself has the same runs again. A run is deferred, to
//! become a batch, if the same one has come twice at this point and was bound by the host. Its batch then closes with
//! its last command, so a right guess never waits for the deadline.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::pace::Pace;
use crate::command::{Job, Operation};

/// The usual lengths of a burst's runs, of which the last goes on. The first is short, so that the device starts soon.
/// They grow slowly, since the host can only wait while a burst's last batch runs.
const LENGTHS: [usize; 4] = [16, 32, 32, 64];
const LAST_STAGE: usize = LENGTHS.len() - 1;

/// The fewest and the most commands in a batch.
const MIN_BATCH: usize = 3;
pub(super) const MAX_BATCH: usize = 2 * LENGTHS[LAST_STAGE];

/// A run is bound by the host if it has fewer microseconds for each command: on the device, and in the program.
const MAX_DEVICE_TIME: f32 = 8.0;
const MAX_HOST_TIME: f32 = 4.0;

/// Beyond this many, all predictions are forgotten.
const MAX_PREDICTIONS: usize = 512;

/// What is to become of a command.
#[derive(Clone, Copy)]
pub(super) struct Verdict {
    /// Whether it must not share a batch with the command before it.
    pub(super) starts_run: bool,
    /// The number of commands that are still expected for its batch, with itself. If that is zero, it goes at once.
    pub(super) expected: usize,
}

struct Prediction {
    hash: u64,
    len: usize,
    /// From one to three. At two, it is acted on.
    confidence: u8,
}

struct Member {
    signature: usize,
    /// The length of the longest start of the run that also ends with this member, and is shorter than the run so far.
    border: usize,
    /// When it would end, if the run started at once.
    end: f32,
}

#[derive(Default)]
struct Run {
    members: Vec<Member>,
    /// The number in its queue of the first member.
    first: u64,
    /// Stands for what came before it.
    context: u64,
    hash: u64,
    /// In microseconds: its longest path, its load on the device, and the gaps between its members.
    path: f32,
    load: f32,
    gaps: f32,
}

impl Run {
    #[inline]
    fn push(&mut self, signature: usize, start: f32, operation: &Operation) {
        let mut border = self.members.last().map(|last| last.border);
        while let Some(len) = border.filter(|&len| self.members[len].signature != signature) {
            border = len.checked_sub(1).map(|last| self.members[last].border);
        }
        let estimate = operation.estimate();
        let end = start + estimate.duration;
        self.members.push(Member { signature, border: border.map_or(0, |len| len + 1), end });
        self.hash = FxBuildHasher.hash_one((self.hash, signature));
        (self.path, self.load) = (self.path.max(end), self.load + estimate.load);
    }

    /// Whether it ends before the next command. A batch ends as a whole, so it is best cut where that is needed anyway.
    #[inline]
    fn is_complete(&self, stage: usize, next_follows_last: bool) -> bool {
        let len = self.members.len();
        len >= 2 * LENGTHS[stage]
            || len >= LENGTHS[stage] && next_follows_last && (stage < 2 || self.is_at_landmark())
    }

    /// Whether a burst that goes on in the same way will be cut at this point again: after whole periods, or else
    /// after any few commands that hash to a chosen value.
    fn is_at_landmark(&self) -> bool {
        let len = self.members.len();
        let period = len - self.members[len - 1].border;
        let latest: [usize; 4] = std::array::from_fn(|back| self.members[len - 1 - back].signature);
        if 2 * period <= len {
            len.is_multiple_of(period)
        } else {
            FxBuildHasher.hash_one(latest).is_multiple_of(16)
        }
    }

    fn is_worth_a_batch(&self) -> bool {
        let len = self.members.len();
        len >= MIN_BATCH
            && self.path.max(self.load) < MAX_DEVICE_TIME * len as f32
            && self.gaps < MAX_HOST_TIME * len as f32
    }
}

#[derive(Default)]
pub(super) struct Predictor {
    run: Run,
    /// The number of runs before it in its burst, up to [`LAST_STAGE`].
    stage: usize,
    /// The length that it is expected to have, if it is deferred.
    expected: usize,
    /// The hash of the run before it.
    previous: u64,
    pauses: u64,
    /// By their contexts.
    predictions: FxHashMap<u64, Prediction>,
}

impl Predictor {
    /// Takes note of a short command.
    #[inline]
    pub(super) fn observe(&mut self, job: &Job, operation: &Operation, pace: Pace) -> Verdict {
        if std::mem::replace(&mut self.pauses, pace.pauses) != pace.pauses {
            self.end_burst();
        }
        let (stamp, mut start, mut follows_last) = (&job.command.stamp, 0f32, false);
        for earlier in
            job.edges.iter().map(|edge| &edge.from.stamp).filter(|it| it.queue() == stamp.queue())
        {
            if let Some(member) =
                self.run.members.get(earlier.seq.wrapping_sub(self.run.first) as usize)
            {
                (start, follows_last) =
                    (start.max(member.end), follows_last || earlier.seq + 1 == stamp.seq);
            }
        }
        if self.run.is_complete(self.stage, follows_last) {
            self.end_run();
            (self.stage, start) = (LAST_STAGE.min(self.stage + 1), 0.0);
        }
        let (signature, position) =
            (operation.signature() << 1 | usize::from(follows_last), self.run.members.len());
        if position == 0 {
            (self.run.first, self.run.context) =
                (stamp.seq, FxBuildHasher.hash_one((self.previous, self.stage, signature)));
            self.expected = self
                .predictions
                .get(&self.run.context)
                .filter(|it| it.confidence >= 2)
                .map_or(0, |it| it.len);
        }
        self.run.gaps += pace.gap;
        self.run.push(signature, start, operation);
        Verdict { starts_run: position == 0, expected: self.expected.saturating_sub(position) }
    }

    /// Takes note of a pause, a wait or a command that is not short.
    #[inline]
    pub(super) fn end_burst(&mut self) {
        if !self.run.members.is_empty() {
            self.end_run();
            // Where a long burst happens to end says nothing about the next.
            self.previous = if self.stage == LAST_STAGE { 0 } else { self.previous };
        }
        self.stage = 0;
    }

    fn end_run(&mut self) {
        let (Run { context, hash, .. }, len, is_worth_it) =
            (&self.run, self.run.members.len(), self.run.is_worth_a_batch());
        if self.predictions.len() == MAX_PREDICTIONS {
            self.predictions.clear();
        }
        let new = Prediction { hash: *hash, len, confidence: 1 };
        match self.predictions.get_mut(context) {
            Some(known) if is_worth_it && known.hash == *hash => {
                known.confidence = 3.min(known.confidence + 1)
            }
            // Every burst has to end somewhere.
            Some(known) if self.stage == LAST_STAGE && len < known.len.min(LENGTHS[LAST_STAGE]) => {
            }
            Some(known) if known.confidence > 1 => known.confidence -= 1,
            _ if is_worth_it => _ = self.predictions.insert(*context, new),
            Some(_) => _ = self.predictions.remove(context),
            None => {}
        }
        self.previous = *hash;
        self.run.members.clear();
        self.run = Run { members: std::mem::take(&mut self.run.members), ..Run::default() };
    }
}
