//! The one way from an accepted command to a stream or a thread.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, MutexGuard};

use super::batcher::{Batcher, Batching, OpenBatch};
use super::deadline::{self, Deferring};
use super::hold::{self, Backlog, RELEASERS};
use super::node::Work;
use super::{delay, pace, reclaim};
use crate::batch::{Batch, GraphCache};
use crate::command::{Engine, Job, Operation};
use crate::completion::Milestone;
use crate::order::{Command, Delay};
use crate::submit::{StreamSet, Submission};

/// There is one for each queue.
pub(crate) struct Scheduler {
    pub(crate) streams: StreamSet,
    batching: Batching,
    batcher: Mutex<Batcher>,
    /// The number of the first command that is offered to the batcher again, after a rest.
    rests_until: AtomicU64,
    graphs: Mutex<GraphCache>,
    backlog: Arc<Backlog>,
    /// The number of commands that have been submitted in batches.
    batched: AtomicU64,
}

impl Scheduler {
    pub(crate) fn new(streams: StreamSet, batching: Batching) -> Arc<Self> {
        let (batcher, rests_until, graphs, backlog, batched) = Default::default();
        Arc::new(Self { streams, batching, batcher, rests_until, graphs, backlog, batched })
    }

    pub(crate) fn batched(&self) -> u64 {
        self.batched.load(Relaxed)
    }

    /// Sees to it that an accepted command is carried out. It may take parts of `work`.
    ///
    /// # Safety
    /// `work` is from a `Node` for this queue's device, whose accesses the job has.
    #[inline]
    pub(crate) unsafe fn dispatch(self: &Arc<Self>, job: Job, work: &mut Work<'_>) {
        let is_resting = job.command.stamp.seq < self.rests_until.load(Relaxed);
        // SAFETY: passed on to the caller.
        unsafe {
            match work {
                _ if self.batching == Batching::Off => self.dispatch_alone(job, work),
                Work::Operation(_) if is_resting => self.dispatch_alone(job, work),
                Work::Operation(operation) if may_be_batched(&job, operation) => {
                    if let Some(job) = self.offer(job, operation) {
                        self.dispatch_alone(job, work);
                        pace::resume();
                    }
                }
                _ => {
                    let closed = self.batcher.lock().interrupt();
                    closed.into_iter().for_each(|batch| self.submit_batch(batch, true));
                    self.dispatch_alone(job, work);
                }
            }
        }
    }

    /// Adds a short command to the open batch if that is expected to pay, and else gives its job back.
    ///
    /// # Safety
    /// As for [`Scheduler::dispatch`].
    #[inline]
    unsafe fn offer(self: &Arc<Self>, job: Job, operation: &mut Operation) -> Option<Job> {
        let pace = pace::arrive(self.batching != Batching::Untimed);
        let mut batcher = self.batcher.lock();
        let verdict = batcher.judge(self.batching, &job, operation, pace);
        let is_deferred = verdict.expected > 0;
        if let Some(rest) = batcher.patience.count(is_deferred) {
            self.rests_until.store(job.command.stamp.seq + rest, Relaxed);
        }
        let mut fit =
            (is_deferred && !verdict.starts_run).then(|| batcher.open.fit(&job)).flatten();
        if fit.is_none() {
            if let Some(batch) = batcher.close() {
                MutexGuard::unlocked(&mut batcher, || self.submit_batch(batch, true));
            }
            fit = is_deferred.then(|| batcher.open.fit(&job)).flatten();
        }
        let Some(fit) = fit else { return Some(job) };
        let first = batcher.open.jobs.is_empty().then(|| Arc::clone(&job.command));
        batcher.open.push(
            job,
            std::mem::replace(operation, Operation::Nothing),
            fit,
            verdict.expected,
        );
        // Another thread may have begun to wait for the command before it got here.
        let is_awaited =
            batcher.open.jobs.last().is_some_and(|job| job.command.progress.is_awaited());
        let closed = (verdict.expected == 1 || is_awaited || batcher.open.is_full())
            .then(|| batcher.close())
            .flatten();
        drop(batcher);
        match (closed, first) {
            (Some(batch), _) => self.submit_batch(batch, true),
            (None, Some(first)) => {
                deadline::watch(first, Arc::clone(self) as Arc<dyn Deferring>);
                pace::resume();
            }
            (None, None) => {}
        }
        None
    }

    /// Submits a command at once if its driver can see all that it waits for, and holds it if not.
    ///
    /// # Safety
    /// As for [`Scheduler::dispatch`].
    #[inline]
    unsafe fn dispatch_alone(self: &Arc<Self>, job: Job, work: &mut Work<'_>) {
        // SAFETY: passed on to the caller.
        let Some(host_job) = (unsafe { work.take_host_job() }) else {
            // SAFETY: passed on to the caller.
            return unsafe {
                if hold::is_ready(&job) {
                    self.submit(job, work)
                } else {
                    self.submit_when_ready(job, work)
                }
            };
        };
        let (obstacles, device) =
            (hold::obstacles(&job, Milestone::Done), self.streams.context.device);
        self.backlog
            .hold(job, obstacles, 0, true, move |job, permit| host_job.start(job, device, permit));
    }

    /// # Safety
    /// As for [`Scheduler::dispatch`].
    unsafe fn submit_when_ready(self: &Arc<Self>, job: Job, work: &mut Work<'_>) {
        // The caller of a read waits anyway, and so does a command that only a batch stands in the way of.
        let is_read = matches!(work, Work::Read { .. });
        let mut obstacles = hold::obstacles(&job, Milestone::Submitted);
        obstacles.retain(|(obstacle, milestone)| {
            if is_read || *milestone == Milestone::Submitted && hold::is_worth_waiting_for(obstacle)
            {
                job.command.health().sleep(&obstacle.progress, *milestone, None);
            }
            // If the device is lost, that has cut the wait short.
            !obstacle.has_reached(*milestone)
        });
        if obstacles.is_empty() {
            // SAFETY: passed on to the caller.
            return unsafe { self.submit(job, work) };
        }
        let bytes = if let Work::Write { data, .. } = work { data.len() } else { 0 };
        // A join may follow the very command that the caller is yet to dispatch.
        let is_join = matches!(work, Work::Join);
        let (scheduler, mut work) = (Arc::clone(self), work.take().into_owned());
        self.backlog.hold(job, obstacles, bytes, !is_join, move |job, permit| {
            let may_wait = work.may_wait() || !scheduler.streams.has_room_for(1);
            let submit = move || {
                // SAFETY: passed on to the caller.
                unsafe { scheduler.submit(job, &mut work) };
                drop(permit);
            };
            if may_wait { RELEASERS.run(Box::new(move |_| submit())) } else { submit() }
        });
    }

    /// Submits a command whose predecessors have all got far enough.
    ///
    /// # Safety
    /// As for [`Scheduler::dispatch`].
    #[inline]
    unsafe fn submit(&self, job: Job, work: &mut Work<'_>) {
        let causes = job.edges.iter().map(|edge| delay::cause(&edge.from));
        if let Some(delay) = causes.fold((!work.is_short()).then_some(Delay::Own), delay::with) {
            let _ = job.command.delay.set(delay);
        }
        if work.may_use_other_devices() {
            job.uses_other_devices().then(|| reclaim::note(&job));
            job.check_devices().unwrap_or_else(|loss| job.command.fail(loss));
        }
        // SAFETY: passed on to the caller.
        unsafe { work.submit(&self.streams, job) };
    }

    /// Unless it `may_wait`, it does without a native graph rather than wait for one.
    fn submit_batch(&self, batch: OpenBatch, may_wait: bool) {
        let (first_traced, OpenBatch { jobs, nodes, .. }) = (batch.first_traced(), batch);
        let (device, len, is_eager) =
            (self.streams.context.device, nodes.len(), self.batching == Batching::Eager);
        // A traced command needs timestamps of its own.
        if len == 1 || first_traced.is_some() {
            for (job, node) in jobs.into_iter().zip(nodes) {
                if let Some((span, first)) =
                    job.command.span.get().zip(first_traced).filter(|_| len > 1)
                {
                    span.batch.get_or_init(|| first);
                }
                // SAFETY: `dispatch` was given both together. The job fitted into a batch, so it is ready once those before it
                // are submitted.
                unsafe { Work::Operation(node.operation).submit(&self.streams, job) };
            }
            return pace::resume();
        }
        let found = device.driver.has_graphs().then(|| self.graphs.lock().find(device, &nodes));
        let batch = Batch::new(
            nodes,
            found.and_then(|(graphs, is_known)| (is_known || is_eager).then_some(graphs)),
        );
        let may_build = || is_eager || self.graphs.lock().pay_for(len);
        let is_soon_free = |borrower: &Command| may_wait && delay::cause(borrower).is_none();
        let loan = batch
            .graphs
            .as_ref()
            .and_then(|it| it.borrow(&batch, &jobs[0].command, may_build, is_soon_free));
        self.graphs.lock().note_run(len, loan.is_some());
        self.batched.fetch_add(len as u64, Relaxed);
        let mut submission = Submission::begin(&self.streams, Engine::Compute, jobs);
        submission.wants_fence = true;
        // SAFETY: `dispatch` was given each node with its job, and the nodes have all the edges among those jobs.
        unsafe { batch.submit(submission, &self.streams, loan) };
        pace::resume();
    }

    /// Submits a batch without keeping the caller waiting for the device.
    fn submit_promptly(self: Arc<Self>, batch: OpenBatch) {
        // A batch on streams has a step at each end, and a traced command has three more.
        let steps = if batch.first_traced().is_some() { 4 } else { 1 };
        if self.streams.has_room_for(steps * batch.nodes.len() + 2) {
            self.submit_batch(batch, false);
        } else {
            batch.jobs.iter().for_each(reclaim::note);
            RELEASERS.run(Box::new(move |_| self.submit_batch(batch, false)));
        }
    }
}

impl Deferring for Scheduler {
    fn close(self: Arc<Self>, first: &Arc<Command>, only_if_idle: bool) -> bool {
        let mut batcher = self.batcher.lock();
        if !batcher.open.starts_with(first) {
            return true;
        }
        if only_if_idle && std::mem::take(&mut batcher.is_active) {
            return false;
        }
        let closed = batcher.interrupt();
        drop(batcher);
        closed.into_iter().for_each(|batch| Arc::clone(&self).submit_promptly(batch));
        true
    }
}

/// A copy to or from elsewhere has streams of its own.
#[inline]
fn may_be_batched(job: &Job, operation: &Operation) -> bool {
    let is_local = match operation {
        Operation::Copy { .. } => {
            operation.engine() == Engine::Compute && !job.uses_other_devices()
        }
        Operation::Launch { .. } | Operation::Fill { .. } => true,
        _ => false,
    };
    is_local && operation.estimate().is_short()
}
