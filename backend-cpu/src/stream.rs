//! A stream: it turns operations into steps, for a thread of its own or for a shuffler.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use anabranch_core::backend::{
    self, DriverError, DriverResult, Handle, KernelFault, NativeEvent, Op, Stream,
};

use crate::launch::{Launch, Program};
use crate::shuffle::Shuffler;
use crate::step::{Faults, OwnedOp, Signal, Step};

/// What runs the steps.
enum Runner {
    Thread(Sender<Step>),
    /// With this stream's number there.
    Shuffler(&'static Shuffler, usize),
}

pub(crate) struct CpuStream {
    runner: Runner,
    faults: Arc<Faults>,
    checked: bool,
}

impl CpuStream {
    pub(crate) fn start(checked: bool, shuffler: Option<&'static Shuffler>) -> DriverResult<Self> {
        let faults = Arc::<Faults>::default();
        let slots = Arc::clone(&faults);
        let runner = match shuffler {
            Some(shuffler) => Runner::Shuffler(shuffler, shuffler.add_stream(slots)),
            None => Runner::Thread(start_thread(slots)?),
        };
        Ok(Self { runner, faults, checked })
    }
}

fn start_thread(faults: Arc<Faults>) -> DriverResult<Sender<Step>> {
    let (steps, received) = channel::<Step>();
    let serve = move || {
        let mut health = Ok(());
        // SAFETY: whoever submitted a step keeps its memory alive and free of conflicts.
        received.into_iter().for_each(|step| unsafe { step.run(&faults, &mut health) });
    };
    let thread = std::thread::Builder::new().name("anabranch cpu".to_owned());
    thread.spawn(serve).map(|_| steps).map_err(|error| DriverError::no_thread(&error))
}

impl Stream for CpuStream {
    unsafe fn submit(
        &mut self,
        op: Op<'_>,
        waits: &[NativeEvent],
        signal: backend::Signal,
    ) -> DriverResult<Option<NativeEvent>> {
        let timed = matches!(op, Op::Timestamp);
        let op = match op {
            Op::Nothing | Op::Timestamp => OwnedOp::Nothing,
            Op::Launch { program, grid, args, slot } => {
                // SAFETY: `compile` has leaked it.
                let program: &'static Program = unsafe { &*program.handle.0.cast() };
                OwnedOp::Launch(
                    Launch {
                        program,
                        grid: *grid,
                        args: args.to_vec(),
                        checked: self.checked,
                        shuffle: None,
                    },
                    slot.unwrap_or(0),
                )
            }
            Op::Native(_) | Op::Graph(_) | Op::LoopStart | Op::LoopEnd { .. } => {
                return Err(DriverError::new("submit", 0, "there is no native stream"));
            }
            Op::Fill { to, size, pattern } => OwnedOp::Fill(to.pointer(), size, pattern),
            Op::Copy { from, to, size } => {
                OwnedOp::Copy { from: from.pointer(), to: to.pointer(), size }
            }
            Op::Upload { from, to, size } => OwnedOp::Copy { from, to: to.pointer(), size },
            Op::Download { from, to, size } => OwnedOp::Copy { from: from.pointer(), to, size },
            Op::UploadRows { from, to, rows } => OwnedOp::CopyRows { from, to: to.pointer(), rows },
            Op::DownloadRows { from, to, rows } => {
                OwnedOp::CopyRows { from: from.pointer(), to, rows }
            }
        };
        let share = |event: &NativeEvent| {
            let signal = event.handle.0.cast_const().cast::<Signal>();
            // SAFETY: a live event is a pointer from `Arc::into_raw`.
            unsafe {
                Arc::increment_strong_count(signal);
                Arc::from_raw(signal)
            }
        };
        let signal = (signal != backend::Signal::Nobody).then(Arc::<Signal>::default);
        let step = Step { waits: waits.iter().map(share).collect(), op, signal: signal.clone() };
        match &self.runner {
            Runner::Thread(steps) => steps
                .send(step)
                .map_err(|_| DriverError::new("send", 0, "the stream's thread has ended"))?,
            Runner::Shuffler(shuffler, stream) => shuffler.push(*stream, step),
        }
        Ok(signal.map(|signal| NativeEvent {
            handle: Handle(Arc::into_raw(signal).cast_mut().cast()),
            timed,
        }))
    }

    fn take_faults(&mut self, slots: Range<usize>) -> DriverResult<Vec<(usize, KernelFault)>> {
        Ok(self.faults.lock().extract_if(.., |(slot, _)| slots.contains(slot)).collect())
    }
}
