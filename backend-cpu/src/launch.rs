//! Runs a launch's groups, on several threads if there are many.

use std::num::NonZero;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, OnceLock};

use anabranch_core::backend::{Arg, Grid};
use anabranch_ir::{Kernel, Param, SiteId};

use crate::group::Group;
use crate::memory::Global;

/// A thread is worth starting for this many groups.
const GROUPS_PER_THREAD: u64 = 32;

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

pub(crate) struct Launch {
    pub(crate) kernel: &'static Kernel,
    pub(crate) grid: Grid,
    pub(crate) args: Vec<Arg>,
}

impl Launch {
    /// Runs until every group has, or one faults.
    ///
    /// # Safety
    /// The arguments match the kernel, and their buffers meet the requirements of [`Global::new`].
    pub(crate) unsafe fn run(&self) -> Option<SiteId> {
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
                if let Err(site) =
                    group.run([index % across, index / across % down, index / across / down])
                {
                    fault.get_or_init(|| site);
                }
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..(groups / GROUPS_PER_THREAD).min(*CORES as u64) {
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
        let mut group = Group::new(self.kernel, self.grid);
        for (param, arg) in self.kernel.params.iter().zip(&self.args) {
            match (*param, *arg) {
                (Param::Scalar(var), Arg::Scalar { bits, .. }) => group.pass_scalar(var, bits),
                (Param::Buffer { array, len: var, element_size }, Arg::Buffer { start, len }) => {
                    let ty = self.kernel.arrays[array.0].ty;
                    // SAFETY: passed on to the caller.
                    group.pass_buffer(array, unsafe {
                        Global::new(start, len as usize * element_size, ty)
                    });
                    group.pass_scalar(var, len);
                }
                _ => {}
            }
        }
        group
    }
}
