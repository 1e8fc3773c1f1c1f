//! What backends share about the host's own memory and processors.

use std::alloc::Layout;
use std::ops::Range;
use std::sync::LazyLock;

use anabranch_ir::FaultReport;

use super::{ALIGNMENT, Block, DriverError, DriverResult, Handle, KernelFault, PAGE};

impl Block {
    /// Allocates ordinary, zeroed memory, for a device that is the host's own processor.
    pub fn on_heap(size: usize) -> DriverResult<Self> {
        let address = Self::heap_layout(size).map_or(std::ptr::null_mut(), |layout| {
            // SAFETY: the layout's size is not zero.
            unsafe { std::alloc::alloc_zeroed(layout) }
        });
        if address.is_null() {
            return Err(
                DriverError::new("alloc", 0, "the host is out of memory").out_of_memory(true)
            );
        }
        let handle = Handle(address.cast());
        Ok(Self { handle, host: handle, size })
    }

    /// Frees memory from [`Block::on_heap`].
    ///
    /// # Safety
    /// The block came from there, and nothing uses it again.
    pub unsafe fn free_on_heap(self) {
        if let Some(layout) = Self::heap_layout(self.size) {
            // SAFETY: `on_heap` allocated the block with this layout.
            unsafe { std::alloc::dealloc(self.host.0.cast(), layout) };
        }
    }

    /// Whole pages are shared with nothing else, so another driver can lock them.
    fn heap_layout(size: usize) -> Option<Layout> {
        let align = if size.is_multiple_of(PAGE) { PAGE } else { ALIGNMENT };
        Layout::from_size_align(size.max(1), align).ok()
    }
}

/// Implements [`super::Stream::take_faults`] for slots in host memory.
///
/// # Safety
/// Those of the slots at `first` that are in `slots` are live, and no device is using them.
pub unsafe fn take_host_faults(
    first: *mut FaultReport,
    slots: Range<usize>,
) -> Vec<(usize, KernelFault)> {
    let take = |slot: usize| {
        // SAFETY: the slot is in bounds and idle. The accesses are volatile since a device wrote it.
        unsafe {
            let (report, site) = (first.add(slot), &raw mut (*first.add(slot)).site);
            (site.read_volatile() != 0).then(|| {
                let report = report.read_volatile();
                site.write_volatile(0);
                (slot, KernelFault::Fault(report))
            })
        }
    };
    slots.filter_map(take).collect()
}

/// The host's physical memory in bytes, or a guess where that cannot be read.
pub fn host_memory() -> usize {
    cfg_if::cfg_if! {
        if #[cfg(unix)] {
            // SAFETY: `sysconf` has no preconditions.
            let read = |name| usize::try_from(unsafe { libc::sysconf(name) }).ok();
            let known = read(libc::_SC_PHYS_PAGES).zip(read(libc::_SC_PAGESIZE));
        } else {
            let known: Option<(usize, usize)> = None;
        }
    }
    known.map_or(16 << 30, |(pages, size)| pages.saturating_mul(size))
}

/// The bytes that the host can give to programs without swapping, where Linux tells that.
pub fn host_free_memory() -> Option<usize> {
    let text = std::fs::read_to_string("/proc/meminfo").ok()?;
    let line = text.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    line.trim().strip_suffix(" kB")?.parse::<usize>().ok()?.checked_mul(1024)
}

/// The number of threads that the process can run at once.
pub fn host_cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}
