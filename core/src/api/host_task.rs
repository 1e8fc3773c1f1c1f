//! Closures as commands, and the pinned memory that they are lent.

use super::buffer::sealed::Sealed as _;
use super::closure::{Outcome, attempt};
use super::pinned::Pinned;
use crate::backend::Handle;
use crate::error::Error;
use crate::host::{HostDependency, HostJob, run_as_task};
use crate::memory::{Accesses, Region};
use crate::order::Mode;
use bytemuck::Pod;

/// The pinned memory that a host task reads, or that it writes.
///
/// | Pass | The task gets |
/// |---|---|
/// | `()` | `()` |
/// | A [`Pinned<T>`] | `&[T]` to read, or `&mut [T]` to write |
/// | A tuple of up to four of these, or an array | The same of what it gets for each |
/// | A slice or a `Vec` of them | A `Vec` of what it gets for each |
///
/// A reference to any of them does as well.
pub trait PinnedRanges: sealed::Sealed {
    /// What a task that reads the memory gets.
    type Slices<'a>;
    /// What a task that writes it gets.
    type SlicesMut<'a>;

    /// Puts each range down in `loan`.
    #[doc(hidden)]
    fn declare(&self, loan: &mut Loan);

    /// # Safety
    /// The next spans are those that `declare` of this type gave, and nothing writes them for `'a`.
    #[doc(hidden)]
    unsafe fn lend<'a>(spans: &mut Spans) -> Self::Slices<'a>;

    /// # Safety
    /// As for `lend`, and nothing else reads them either.
    #[doc(hidden)]
    unsafe fn lend_mut<'a>(spans: &mut Spans) -> Self::SlicesMut<'a>;
}

mod sealed {
    pub trait Sealed {}
}

/// What a task has declared so far.
pub struct Loan {
    mode: Mode,
    accesses: Accesses,
    spans: Vec<(Handle, usize)>,
}

impl Loan {
    fn add<T>(&mut self, region: &Region) {
        let name = if self.mode.writes() { "writes" } else { "reads" };
        self.accesses.push(region.access::<T>(name, self.mode));
        self.spans.push((region.host_address(), region.len::<T>()));
    }
}

/// The start and length of each range. Before those of a list stands its length.
pub struct Spans(std::vec::IntoIter<(Handle, usize)>);

impl Spans {
    fn next<T>(&mut self) -> *mut [T] {
        let (start, len) = self.0.next().unwrap_or((Handle::NULL, 0));
        std::ptr::slice_from_raw_parts_mut(start.0.cast(), len)
    }
}

/// Implements [`PinnedRanges`]. In `$gather`, `$each!(R)` stands for what the task gets for an `R`.
macro_rules! ranges {
    ([$($generics:tt)*] $ty:ty => $slices:ty, $slices_mut:ty;
     |$this:tt, $loan:tt| $declare:expr; |$spans:tt, $each:ident| $gather:expr) => {
        impl<$($generics)*> sealed::Sealed for $ty {}

        #[allow(unused, clippy::unused_unit, reason = "one text serves every shape")]
        impl<$($generics)*> PinnedRanges for $ty {
            type Slices<'a> = $slices;
            type SlicesMut<'a> = $slices_mut;

            fn declare(&self, $loan: &mut Loan) {
                let $this = self;
                $declare;
            }

            unsafe fn lend<'a>($spans: &mut Spans) -> Self::Slices<'a> {
                macro_rules! $each { ($part:ty) => { <$part>::lend($spans) }; }
                // SAFETY: the parts are taken in the order in which they were declared.
                unsafe { $gather }
            }

            unsafe fn lend_mut<'a>($spans: &mut Spans) -> Self::SlicesMut<'a> {
                macro_rules! $each { ($part:ty) => { <$part>::lend_mut($spans) }; }
                // SAFETY: as for `lend`.
                unsafe { $gather }
            }
        }
    };
    ($($part:ident $index:tt)*) => {
        ranges!([$($part: PinnedRanges),*] ($($part,)*) => ($($part::Slices<'a>,)*), ($($part::SlicesMut<'a>,)*);
            |parts, loan| { $(parts.$index.declare(loan);)* }; |spans, each| ($(each!($part),)*));
    };
}

ranges!();
ranges!(A 0 B 1);
ranges!(A 0 B 1 C 2);
ranges!(A 0 B 1 C 2 D 3);

ranges!([R: PinnedRanges + ?Sized] &R => R::Slices<'a>, R::SlicesMut<'a>;
    |part, loan| R::declare(part, loan); |spans, each| each!(R));

ranges!([R: PinnedRanges] Vec<R> => Vec<R::Slices<'a>>, Vec<R::SlicesMut<'a>>;
    |parts, loan| parts.as_slice().declare(loan); |spans, each| each!([R]));

ranges!([R: PinnedRanges, const N: usize] [R; N] => [R::Slices<'a>; N], [R::SlicesMut<'a>; N];
    |parts, loan| parts.iter().for_each(|part| part.declare(loan));
    |spans, each| std::array::from_fn(|_| each!(R)));

ranges!([R: PinnedRanges] [R] => Vec<R::Slices<'a>>, Vec<R::SlicesMut<'a>>;
    |parts, loan| {
        loan.spans.push((Handle::NULL, parts.len()));
        parts.iter().for_each(|part| part.declare(loan));
    };
    |spans, each| (0..spans.next::<()>().len()).map(|_| each!(R)).collect());

impl<T: Pod> sealed::Sealed for Pinned<T> {}

impl<T: Pod> PinnedRanges for Pinned<T> {
    type Slices<'a> = &'a [T];
    type SlicesMut<'a> = &'a mut [T];

    fn declare(&self, loan: &mut Loan) {
        loan.add::<T>(self.region());
    }

    unsafe fn lend<'a>(spans: &mut Spans) -> &'a [T] {
        // SAFETY: pinned elements are aligned and were zeroed; the caller vouches for the rest.
        unsafe { &*spans.next() }
    }

    unsafe fn lend_mut<'a>(spans: &mut Spans) -> &'a mut [T] {
        // SAFETY: as for `lend`.
        unsafe { &mut *spans.next() }
    }
}

/// The accesses of a host task, and what to run for a job that has just those.
pub(super) fn prepare<R: PinnedRanges, W: PinnedRanges>(
    reads: &R,
    writes: &W,
    task: impl for<'a> FnOnce(R::Slices<'a>, W::SlicesMut<'a>) -> Outcome + Send + 'static,
) -> (Accesses, HostJob) {
    let mut loan = Loan { mode: Mode::Read, accesses: Accesses::new(), spans: Vec::new() };
    reads.declare(&mut loan);
    // As in a kernel, what can be written can be read too.
    loan.mode = Mode::ReadWrite;
    writes.declare(&mut loan);
    let (mut spans, dependency) = (Spans(loan.spans.into_iter()), HostDependency::new());
    let host_job = HostJob::host_task(move |job| {
        let _dependency = dependency;
        let call = || {
            if job.command.has_failed() {
                // Dropping it runs the user's code too.
                drop(task);
                return Ok(());
            }
            // SAFETY: these types declared the spans in this order. The job keeps them alive and free of
            // conflicts until this returns, and the task cannot keep slices of a lifetime that it does not know.
            unsafe { task(R::lend(&mut spans), W::lend_mut(&mut spans)) }
        };
        run_as_task(&job.command, || attempt(call))
            .map_err(|reason| Error::HostTaskFailed { command: job.command.site, reason })
    });
    (loan.accesses, host_job)
}
