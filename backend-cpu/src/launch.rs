//! Runs a launch's groups: on the engine, with helpers if they take long, or in turn on the interpreter.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use anabranch_core::backend::{Arg, Grid, KernelFault};
use anabranch_ir::{AtomicOp, FaultReport, Kernel, Stmt};

use crate::engine::{self, BLOCK, Code, Isa, Runner};
use crate::grid::{group_count, group_id, item_count, regrouped};
use crate::interpreter::Group;
use crate::pool;

/// A helper takes some microseconds to wake, and is worth that for so much work.
const WORK_PER_THREAD: Duration = Duration::from_micros(40);

/// Work is cut into at least this many groups or claims for each thread, so that all finish together.
const PARTS_PER_THREAD: usize = 4;

/// The most groups that a thread claims at once. Neighbours share cache lines, and stream from memory together.
const MAX_CLAIM: u64 = 256;

/// A kernel, as a device has compiled it.
pub(crate) struct Program {
    kernel: Kernel,
    /// `None` on a device that only interprets.
    code: Option<Code>,
    threads: usize,
    /// Whether a group may wait for earlier ones, which then must not wait behind others in a claim.
    may_wait: bool,
    /// How many nanoseconds a group took in the last launch, or `u64::MAX` before the first.
    group_time: AtomicU64,
}

impl Program {
    pub(crate) fn new(kernel: &Kernel, isa: Option<Isa>, threads: usize) -> Self {
        let polls = |it: &Stmt| matches!(it, Stmt::Fence | Stmt::Atomic(_, AtomicOp::Load, ..));
        Self {
            kernel: kernel.clone(),
            code: isa.map(|isa| engine::compile(kernel, isa)),
            threads,
            may_wait: kernel.body.iter().any(|statement| statement.any(&polls)),
            group_time: AtomicU64::new(u64::MAX),
        }
    }
}

pub(crate) struct Launch {
    pub(crate) program: &'static Program,
    pub(crate) grid: Grid,
    pub(crate) args: Vec<Arg>,
    /// Whether to look for races.
    pub(crate) checked: bool,
    /// If present, the groups go backwards, and round from the one that this picks.
    pub(crate) shuffle: Option<u64>,
}

/// A launch has panicked, which is a bug in this backend.
pub(crate) struct Panicked;

impl Launch {
    /// Runs until every group has, or one faults.
    ///
    /// # Safety
    /// The arguments meet the requirements of [`crate::memory::Memory::supply`] until this returns.
    pub(crate) unsafe fn run(self) -> Result<Option<KernelFault>, Panicked> {
        // SAFETY: passed on to the caller.
        unsafe {
            match &self.program.code {
                Some(code) if !self.checked => SharedLaunch::new(self, code).lead(),
                _ => catch_unwind(AssertUnwindSafe(|| self.interpret())).map_err(|_| Panicked),
            }
        }
    }

    /// # Safety
    /// As for [`Launch::run`].
    unsafe fn interpret(&self) -> Option<KernelFault> {
        let mut group = Group::new(&self.program.kernel, self.grid, self.checked);
        // SAFETY: passed on to the caller.
        unsafe { group.supply(&self.args) };
        let count = group_count(&self.grid);
        (0..count).find_map(|index| {
            let index = self.shuffle.map_or(index, |first| (first % count + count - index) % count);
            group.run(group_id(&self.grid, index)).err()
        })
    }
}

/// A launch whose groups any thread may claim.
struct SharedLaunch {
    launch: Launch,
    code: &'static Code,
    /// Whether the buffers may be used. A helper holds the lock while it works, and one that comes too late does nothing.
    /// So a launch never waits for helpers that are busy with another.
    is_open: RwLock<bool>,
    /// The first group that is not claimed, and the first that need not run.
    next: AtomicU64,
    end: AtomicU64,
    /// That of the first group with a fault, so that the number of threads does not change it.
    fault: Mutex<Option<(u64, FaultReport)>>,
    has_panicked: AtomicBool,
}

impl SharedLaunch {
    fn new(mut launch: Launch, code: &'static Code) -> Arc<Self> {
        let (items, threads) = (item_count(&launch.grid), launch.program.threads);
        let width =
            code.max_width().map(|most| most.min(items as usize / (PARTS_PER_THREAD * threads)));
        launch.grid =
            width.and_then(|width| regrouped(&launch.grid, width, BLOCK)).unwrap_or(launch.grid);
        let (end, (next, fault, has_panicked)) =
            (group_count(&launch.grid).into(), Default::default());
        Arc::new(Self { launch, code, is_open: RwLock::new(true), next, end, fault, has_panicked })
    }

    /// Works on the stream's thread, and calls helpers as soon as the launch is expected or seen to be long.
    ///
    /// # Safety
    /// As for [`Launch::run`].
    unsafe fn lead(self: Arc<Self>) -> Result<Option<KernelFault>, Panicked> {
        let (program, groups) = (self.launch.program, group_count(&self.launch.grid));
        let (mut threads, mut start) = (1, Instant::now());
        let mut plan_for = |group_time: u64, groups: u64| {
            let worth = group_time.saturating_mul(groups) / WORK_PER_THREAD.as_nanos() as u64;
            let wanted = worth.min(groups).min(program.threads as u64);
            if wanted > threads
                && let Some(pool) = pool::helpers(program.threads)
            {
                for launch in (threads..wanted).map(|_| Arc::clone(&self)) {
                    pool.spawn(move || launch.help());
                }
                threads = wanted;
            }
        };
        plan_for(program.group_time.load(Relaxed), groups);
        let mut done = 0;
        let after_claim = |claimed: u64| {
            if claimed == 0 {
                return start = Instant::now();
            }
            done += claimed;
            let group_time = start.elapsed().as_nanos() as u64 / done;
            program.group_time.store(group_time, Relaxed);
            plan_for(group_time, groups.saturating_sub(self.next.load(Relaxed)));
        };
        // SAFETY: passed on to the caller.
        unsafe { self.work(after_claim) };
        *self.is_open.write().unwrap_or_else(PoisonError::into_inner) = false;
        let fault = self.fault.lock().unwrap_or_else(PoisonError::into_inner).take();
        if self.has_panicked.load(Relaxed) {
            Err(Panicked)
        } else {
            Ok(fault.map(|it| KernelFault::Fault(it.1)))
        }
    }

    fn help(&self) {
        if let Ok(is_open) = self.is_open.try_read()
            && *is_open
        {
            // SAFETY: `lead` does not return while the lock is held.
            unsafe { self.work(|_| {}) };
        }
    }

    /// Runs groups while there are any. It tells `progress` 0 when it is ready, and then the size of each claim that is done.
    ///
    /// # Safety
    /// As for [`Launch::run`].
    unsafe fn work(&self, mut progress: impl FnMut(u64)) {
        let Launch { program, grid, args, .. } = &self.launch;
        let work = || {
            // SAFETY: passed on to the caller.
            let mut runner = unsafe {
                Runner::new(self.code, &program.kernel.params, *grid, args, program.threads)
            };
            progress(0);
            loop {
                // Claims shrink towards the end, so that all threads finish together.
                let left = self.end.load(Relaxed).saturating_sub(self.next.load(Relaxed));
                let claim = (left / (PARTS_PER_THREAD * program.threads) as u64)
                    .clamp(1, if program.may_wait { 1 } else { MAX_CLAIM });
                let first = self.next.fetch_add(claim, Relaxed);
                for index in first..first + claim {
                    if index >= self.end.load(Relaxed) {
                        return;
                    }
                    if let Err(report) = runner.run(group_id(grid, index)) {
                        return self.stop_at(index, *report);
                    }
                }
                progress(claim);
            }
        };
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            self.has_panicked.store(true, Relaxed);
            self.end.store(0, Relaxed);
        }
    }

    fn stop_at(&self, index: u64, report: FaultReport) {
        self.end.fetch_min(index, Relaxed);
        let mut fault = self.fault.lock().unwrap_or_else(PoisonError::into_inner);
        if fault.as_ref().is_none_or(|earlier| index < earlier.0) {
            *fault = Some((index, report));
        }
    }
}
