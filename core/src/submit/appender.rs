//! Puts steps into one stream, behind places in others.

use smallvec::SmallVec;

use crate::backend::Op;
use crate::completion::wake;
use crate::context::Context;
use crate::memory::Access;
use crate::order::{Mode, Place};
use crate::stream::{Covering, Extra, Part, Pushed, Step, Stream};

/// The latest place in each of some streams.
#[derive(Default)]
pub(super) struct Latest(pub(super) SmallVec<[Place; 2]>);

impl Latest {
    #[inline]
    pub(super) fn add(&mut self, place: Place) {
        match self.0.iter_mut().find(|known| known.stream == place.stream) {
            Some(known) => known.seq = known.seq.max(place.seq),
            None => self.0.push(place),
        }
    }
}

pub(crate) struct Appender {
    pub(crate) context: &'static Context,
    pub(crate) stream: &'static Stream,
    /// What the next step has to wait for.
    waits: Latest,
}

impl Appender {
    #[inline]
    pub(crate) fn new(context: &'static Context, stream: &'static Stream) -> Self {
        Self { context, stream, waits: Latest::default() }
    }

    /// Makes the next step wait for a place in any stream of the device.
    #[inline]
    pub(crate) fn wait_for(&mut self, place: Place) {
        if place.stream != self.stream.id {
            self.waits.add(place);
        }
    }

    /// Submits a step. `touches` is the memory that it uses, besides that of the commands which end with it.
    ///
    /// # Safety
    /// As for [`Stream::push`], once the stream has reached the places that it was told to wait for.
    #[inline]
    pub(crate) unsafe fn push(&mut self, step: Step<'_>, touches: &[Access]) -> Pushed {
        // The timestamp that starts a traced command waits as the command does, so that its span has no wait in it.
        let touches_nothing =
            || matches!((step.op, &step.extra), (Op::Nothing, _) | (Op::Timestamp, Extra::Hook(_)));
        // SAFETY: passed on to the caller.
        unsafe {
            if self.context.device.has_concurrent_slices || touches_nothing() {
                self.push_behind_waits(step)
            } else {
                self.push_exclusively(step, touches)
            }
        }
    }

    /// For a device whose streams cannot share an allocation. These waits exist only between submitted operations,
    /// so no rule sees them, and a held command delays nothing by them.
    ///
    /// # Safety
    /// As for [`Appender::push`].
    unsafe fn push_exclusively(&mut self, step: Step<'_>, touches: &[Access]) -> Pushed {
        let (context, ending) =
            (self.context, if let Part::Last(jobs) = &step.part { jobs.as_slice() } else { &[] });
        let all = touches.iter().chain(ending.iter().flat_map(|job| &job.accesses));
        let accesses = Vec::from_iter(
            all.filter(|access| access.allocation.is_from(&context.memory)).cloned(),
        );
        wake::deferred(|| {
            let _exclusive = context.exclusive.lock();
            for access in &accesses {
                let uses = access.allocation.last_uses.lock();
                let conflicts =
                    uses.iter().filter(|(_, mode)| mode.writes() || access.mode.writes());
                conflicts.for_each(|(place, _)| self.wait_for(*place));
            }
            // SAFETY: passed on to the caller.
            let pushed = unsafe { self.push_behind_waits(step) };
            accesses.iter().for_each(|access| note_use(access, pushed.place));
            pushed
        })
    }

    /// # Safety
    /// As for [`Appender::push`]; and where slices of an allocation conflict, the waits cover that too.
    #[inline]
    unsafe fn push_behind_waits(&mut self, step: Step<'_>) -> Pushed {
        let fences = (!self.waits.0.is_empty()).then(|| self.take_fences());
        // SAFETY: passed on to the caller.
        unsafe { self.stream.push(step, fences.as_deref().unwrap_or_default()) }
    }

    fn take_fences(&mut self) -> SmallVec<[Covering; 2]> {
        self.waits.0.drain(..).filter_map(|it| Stream::get(it.stream).fence(it.seq, true)).collect()
    }
}

/// A write replaces all earlier uses, and a read those of its stream that only read.
fn note_use(access: &Access, place: Place) {
    let mut uses = access.allocation.last_uses.lock();
    uses.retain(|(earlier, mode): &(Place, Mode)| {
        !access.mode.writes() && (mode.writes() || earlier.stream != place.stream)
    });
    uses.push((place, access.mode));
}
