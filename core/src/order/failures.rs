//! The failures that a queue's `finish` and its markers have yet to report.

use parking_lot::Mutex;

use crate::error::Error;

/// The commands of one queue between two calls of `finish`, known by how many such calls came before.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Epoch(pub(crate) u64);

#[derive(Default)]
pub(crate) struct QueueFailures {
    /// For each epoch that is open and has one, the number of its earliest command that has failed, and why.
    earliest: Mutex<Vec<(Epoch, u64, Error)>>,
}

impl QueueFailures {
    pub(super) fn note(&self, epoch: Epoch, seq: u64, error: &Error) {
        let mut earliest = self.earliest.lock();
        earliest.retain(|(of, known, _)| *of != epoch || *known < seq);
        if earliest.iter().all(|(of, ..)| *of != epoch) {
            earliest.push((epoch, seq, error.clone()));
        }
    }

    pub(super) fn failure_before(&self, epoch: Epoch, seq: u64) -> Option<Error> {
        let earliest = self.earliest.lock();
        earliest
            .iter()
            .find(|(of, at, _)| *of == epoch && *at < seq)
            .map(|(.., error)| error.clone())
    }

    /// Forgets an epoch whose commands are all done, and returns its earliest failure.
    pub(crate) fn close(&self, epoch: Epoch) -> Option<Error> {
        self.earliest.lock().extract_if(.., |(of, ..)| *of == epoch).next().map(|(.., error)| error)
    }
}
