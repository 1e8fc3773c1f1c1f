//! Runs a launch's groups, on several threads if there are many.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anabranch_core::backend::{Arg, Grid, KernelFault, host_cores};
use anabranch_ir::{Kernel, Param};

use crate::group::Group;
use crate::memory::{Global, Storage};

/// A thread is worth starting for this many groups.
const GROUPS_PER_THREAD: u64 = 32;

pub(crate) struct Launch {
    pub(crate) kernel: &'static Kernel,
    pub(crate) grid: Grid,
    pub(crate) args: Vec<Arg>,
    /// Whether to look for races, for which the groups take turns.
    pub(crate) checked: bool,
    /// If present, the groups take turns too: backwards, and round from the one that this picks.
    pub(crate) shuffle: Option<u64>,
}

impl Launch {
    /// Runs until every group has, or one faults.
    ///
    /// # Safety
    /// The arguments match the kernel, and their buffers meet the requirements of [`Global::new`].
    pub(crate) unsafe fn run(&self) -> Option<KernelFault> {
        let [across, down, deep] = self.grid.groups.map(u64::from);
        let groups = across * down * deep;
        let (next, fault) = (AtomicU64::new(0), OnceLock::new());
        let work = || {
            // SAFETY: passed on to the caller.
            let mut group = unsafe { self.prepare() };
            while fault.get().is_none()
                && let index = next.fetch_add(1, Relaxed)
                && index < groups
            {
                let index =
                    self.shuffle.map_or(index, |first| (first % groups + groups - index) % groups);
                if let Err(finding) =
                    group.run([index % across, index / across % down, index / across / down])
                {
                    fault.get_or_init(|| finding);
                }
            }
        };
        std::thread::scope(|scope| {
            let cores =
                if self.checked || self.shuffle.is_some() { 1 } else { host_cores() as u64 };
            for _ in 1..(groups / GROUPS_PER_THREAD).min(cores) {
                // If no thread can be had, the others do its share.
                drop(std::thread::Builder::new().spawn_scoped(scope, work));
            }
            work();
        });
        fault.into_inner()
    }

    /// # Safety
    /// As for [`Launch::run`].
    unsafe fn prepare(&self) -> Group<'_> {
        let mut group = Group::new(self.kernel, self.grid, self.checked);
        for (param, arg) in self.kernel.params.iter().zip(&self.args) {
            let (slice, len) = match (param, *arg) {
                (Param::Scalar(var), Arg::Scalar { bits, .. }) => {
                    group.pass_scalar(*var, bits);
                    continue;
                }
                (Param::Input(slice) | Param::Output(slice), Arg::Buffer { len, .. })
                | (Param::Shared(slice), Arg::Shared { len, .. }) => (slice, len),
                _ => continue,
            };
            group.pass_scalar(slice.len, len);
            for view in &slice.views {
                let (size, ty) = (len as usize * slice.element_size, self.kernel.arrays[view.0].ty);
                group.arrays[view.0] = match *arg {
                    Arg::Buffer { start, .. } => {
                        // SAFETY: passed on to the caller. Views of one buffer use different bytes of it.
                        Storage::Global(unsafe { Global::new(start, size, ty) })
                    }
                    _ => Storage::Shared(vec![1; size / ty.size()]),
                };
            }
        }
        group
    }
}
