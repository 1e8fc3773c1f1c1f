//! loom fails a test if a thread sleeps for ever, or if a result is read without being ordered after its write.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Wake, Waker};

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicBool, AtomicUsize};
use loom::thread::{JoinHandle, spawn};

use crate::countdown::when_all;
use crate::parker::Parker;
use crate::progress::Milestone::{self, Done, Submitted};
use crate::progress::Progress;

/// It writes a result just before each milestone.
#[derive(Default)]
struct Command {
    progress: Progress,
    results: [UnsafeCell<u32>; 2],
}

// SAFETY: that the protocol orders all uses of the cells is what loom checks.
unsafe impl Sync for Command {}

impl Command {
    fn reach(&self, milestone: Milestone) {
        // SAFETY: loom checks this access.
        self.results[usize::from(milestone == Done)].with_mut(|result| unsafe { *result += 1 });
        let mut due = Vec::new();
        self.progress.reach(milestone, &mut due);
        due.into_iter().for_each(Waker::wake);
    }

    #[track_caller]
    fn has_reached_once(&self, milestone: Milestone) {
        // SAFETY: loom checks this access.
        let result = self.results[usize::from(milestone == Done)].with(|it| unsafe { *it });
        assert_eq!(result, 1);
    }

    fn reach_elsewhere(self: &Arc<Self>, milestones: &'static [Milestone]) -> JoinHandle<()> {
        let command = Arc::clone(self);
        spawn(move || milestones.iter().for_each(|&milestone| command.reach(milestone)))
    }

    /// Submits it once each of `obstacles` has got far enough.
    fn hold(self: &Arc<Self>, obstacles: &[(&Arc<Self>, Milestone)]) {
        let (command, seen) = (
            Arc::clone(self),
            Vec::from_iter(obstacles.iter().map(|&(it, at)| (Arc::clone(it), at))),
        );
        when_all(obstacles.iter().map(|(it, milestone)| (&it.progress, *milestone)), move || {
            seen.iter().for_each(|(obstacle, milestone)| obstacle.has_reached_once(*milestone));
            command.reach(Submitted);
        });
    }
}

fn commands<const N: usize>() -> [Arc<Command>; N] {
    [(); N].map(|()| Arc::default())
}

fn join<const N: usize>(threads: [JoinHandle<()>; N]) {
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

#[test]
fn held_command_is_released_once_after_all_its_obstacles() {
    loom::model(|| {
        let [own, foreign, held] = commands();
        let threads = [own.reach_elsewhere(&[Submitted]), foreign.reach_elsewhere(&[Done])];
        held.hold(&[(&own, Submitted), (&foreign, Done)]);
        join(threads);
        held.has_reached_once(Submitted);
    });
}

#[test]
fn each_milestone_releases_only_what_waits_for_it() {
    loom::model(|| {
        let [first, early, late] = commands();
        let thread = first.reach_elsewhere(&[Submitted, Done]);
        late.hold(&[(&first, Done)]);
        early.hold(&[(&first, Submitted)]);
        join([thread]);
        [early, late].iter().for_each(|it| it.has_reached_once(Submitted));
    });
}

#[test]
fn sleeper_wakes_at_the_end_of_a_chain_that_is_still_being_built() {
    loom::model(|| {
        let [gate, middle, last] = commands();
        let signaller = gate.reach_elsewhere(&[Done]);
        let (parker, awaited) = (Arc::<Parker>::default(), Arc::clone(&last));
        let sleeper = spawn(move || {
            parker.sleep(&awaited.progress, Submitted, None, || false);
            awaited.has_reached_once(Submitted);
        });
        middle.hold(&[(&gate, Done)]);
        last.hold(&[(&middle, Submitted)]);
        join([signaller, sleeper]);
    });
}

#[test]
fn command_that_the_host_completes_counts_as_submitted() {
    loom::model(|| {
        let [task] = commands();
        let thread = task.reach_elsewhere(&[Done]);
        Arc::<Parker>::default().sleep(&task.progress, Submitted, None, || false);
        task.has_reached_once(Done);
        join([thread]);
    });
}

#[test]
fn lost_device_wakes_a_sleeper_whose_command_never_completes() {
    loom::model(|| {
        let ([stuck], parker, is_lost) =
            (commands(), Arc::<Parker>::default(), Arc::<AtomicBool>::default());
        let (rung, loss) = (Arc::clone(&parker), Arc::clone(&is_lost));
        let thread = spawn(move || {
            loss.store(true, Release);
            rung.unpark_all();
        });
        parker.sleep(&stuck.progress, Done, None, || is_lost.load(Acquire));
        assert!(is_lost.load(Acquire));
        join([thread]);
    });
}

#[test]
fn future_is_woken_unless_it_sees_the_command_done_or_is_dropped() {
    #[derive(Default)]
    struct Count(AtomicUsize);
    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Relaxed);
        }
    }
    loom::model(|| {
        let ([command], [kept, dropped]) = (commands(), [(); 2].map(|()| Arc::<Count>::default()));
        let (thread, progress) = (command.reach_elsewhere(&[Submitted, Done]), &command.progress);
        progress.listen(&Arc::clone(&kept).into());
        let was_done = progress.has_reached(Done);
        progress.listen(&Arc::clone(&dropped).into());
        progress.forget(&Arc::clone(&dropped).into());
        join([thread]);
        assert!(matches!((kept.0.load(Relaxed), was_done), (1, _) | (0, true)));
        assert_eq!([&kept, &dropped].map(Arc::strong_count), [1, 1], "a waker was kept");
    });
}

/// A thread that waits for a command closes its batch, unless the command has yet to join that.
#[test]
fn command_that_joins_a_batch_late_sees_that_it_is_waited_for() {
    loom::model(|| {
        let ([batched, held], open) = (commands(), Arc::new(crate::sync::Mutex::new(false)));
        let (command, batch) = (Arc::clone(&batched), Arc::clone(&open));
        let joiner = spawn(move || {
            let mut is_open = batch.lock();
            *is_open = !command.progress.is_awaited();
            if !*is_open {
                command.reach(Submitted);
            }
        });
        held.hold(&[(&batched, Submitted)]);
        if std::mem::take(&mut *open.lock()) {
            batched.reach(Submitted);
        }
        join([joiner]);
        held.has_reached_once(Submitted);
    });
}
