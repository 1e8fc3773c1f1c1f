//! A stream: a thread that carries out operations in order.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anabranch_core::backend::{
    Address, DriverError, DriverResult, Finding, Handle, NativeEvent, Op, Pattern, Stream,
};
use anabranch_ir::Kernel;
use parking_lot::Mutex;

use crate::launch::Launch;

/// An event: when its stream reached it, or why that has stopped working.
#[derive(Default)]
pub(crate) struct Signal(OnceLock<DriverResult<Instant>>);

impl Signal {
    pub(crate) fn query(&self) -> DriverResult<bool> {
        self.0.get().cloned().transpose().map(|time| time.is_some())
    }

    pub(crate) fn wait(&self) -> DriverResult<Instant> {
        self.0.wait().clone()
    }
}

enum Task {
    Nothing,
    Launch(Launch, u32),
    Fill(Handle, usize, Pattern),
    Copy { from: Handle, to: Handle, size: usize },
}

struct Step {
    waits: Vec<Arc<Signal>>,
    task: Task,
    signal: Option<Arc<Signal>>,
}

/// The fault slots that are set.
type Faults = Mutex<Vec<(usize, Finding)>>;

pub(crate) struct CpuStream {
    steps: Sender<Step>,
    faults: Arc<Faults>,
    checked: bool,
}

impl CpuStream {
    pub(crate) fn start(checked: bool) -> DriverResult<Self> {
        let (steps, received) = channel();
        let faults = Arc::<Faults>::default();
        let slots = Arc::clone(&faults);
        let thread = std::thread::Builder::new().name("anabranch cpu".to_owned());
        thread
            .spawn(move || serve(&received, &slots))
            .map_err(|error| DriverError::no_thread(&error))?;
        Ok(Self { steps, faults, checked })
    }
}

impl Stream for CpuStream {
    unsafe fn submit(
        &mut self,
        op: Op<'_>,
        waits: &[NativeEvent],
        signal: bool,
    ) -> DriverResult<Option<NativeEvent>> {
        let host = |address: Address| Handle(address.block.0.wrapping_byte_add(address.offset));
        let task = match op {
            Op::Nothing | Op::Timestamp => Task::Nothing,
            Op::Launch { program, grid, args, slot } => {
                // SAFETY: a program is a kernel that `compile` leaked.
                let kernel: &'static Kernel = unsafe { &*program.handle.0.cast() };
                Task::Launch(
                    Launch { kernel, grid: *grid, args: args.to_vec(), checked: self.checked },
                    slot,
                )
            }
            Op::Native(_) | Op::Graph(_) => {
                return Err(DriverError::new("submit", 0, "there is no native stream"));
            }
            Op::Fill { to, size, pattern } => Task::Fill(host(to), size, pattern),
            Op::Copy { from, to, size } => Task::Copy { from: host(from), to: host(to), size },
            Op::Upload { from, to, size } => Task::Copy { from, to: host(to), size },
            Op::Download { from, to, size } => Task::Copy { from: host(from), to, size },
        };
        let share = |event: &NativeEvent| {
            let signal = event.handle.0.cast_const().cast::<Signal>();
            // SAFETY: a live event is a pointer from `Arc::into_raw`.
            unsafe {
                Arc::increment_strong_count(signal);
                Arc::from_raw(signal)
            }
        };
        let signal = signal.then(Arc::<Signal>::default);
        let step = Step { waits: waits.iter().map(share).collect(), task, signal: signal.clone() };
        self.steps
            .send(step)
            .map_err(|_| DriverError::new("send", 0, "the stream's thread has ended"))?;
        let timed = matches!(op, Op::Timestamp);
        Ok(signal.map(|signal| NativeEvent {
            handle: Handle(Arc::into_raw(signal).cast_mut().cast()),
            timed,
        }))
    }

    fn take_faults(&mut self, slots: Range<usize>) -> DriverResult<Vec<(usize, Finding)>> {
        Ok(self.faults.lock().extract_if(.., |(slot, _)| slots.contains(slot)).collect())
    }
}

/// A panic here would be a bug in the interpreter. It loses the device, so that callers see it.
fn serve(steps: &Receiver<Step>, faults: &Faults) {
    let mut health = Ok(());
    for Step { waits, task, signal } in steps {
        health = health
            .and_then(|()| waits.iter().try_for_each(|event| event.wait().map(drop)))
            .and_then(|()| {
                // SAFETY: whoever submitted the task keeps its memory alive and free of conflicts.
                let run = AssertUnwindSafe(|| unsafe { perform(&task, faults) });
                catch_unwind(run)
                    .map_err(|_| DriverError::new("launch", 0, "the interpreter panicked"))
            });
        signal.inspect(|signal| drop(signal.0.set(health.clone().map(|()| Instant::now()))));
    }
}

/// # Safety
/// The task meets the requirements of [`Stream::submit`].
unsafe fn perform(task: &Task, faults: &Faults) {
    // SAFETY: the memory is in bounds, aligned for the pattern, and no other thread is using it.
    unsafe {
        match *task {
            Task::Nothing => {}
            Task::Launch(ref launch, slot) => {
                if let Some(finding) = launch.run() {
                    faults.lock().push((slot as usize, finding));
                }
            }
            Task::Fill(to, size, Pattern::U8(value)) => {
                std::slice::from_raw_parts_mut(to.0.cast(), size).fill(value)
            }
            Task::Fill(to, size, Pattern::U16(value)) => {
                std::slice::from_raw_parts_mut(to.0.cast(), size / 2).fill(value)
            }
            Task::Fill(to, size, Pattern::U32(value)) => {
                std::slice::from_raw_parts_mut(to.0.cast(), size / 4).fill(value)
            }
            Task::Copy { from, to, size } => {
                to.0.cast::<u8>().copy_from_nonoverlapping(from.0.cast(), size)
            }
        }
    }
}
