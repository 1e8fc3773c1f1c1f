//! Seeded random programs on views and roaming buffers, beside an oracle that knows each byte: its value, its mark,
//! the commands that have used it, and the devices that hold it.

use std::collections::BTreeSet;

use anabranch::prelude::*;
use anabranch::trace::{Kind, Trace, Tracer};
use anabranch::{After, Error, PinnedView, Reason, Result};
use fastrand::Rng;

use super::seeds;
use crate::rig::Rig;
use crate::spy;

cases![
    views_and_roaming_buffers_match_an_oracle_of_bytes,
    #[alone]
    edges_and_moves_match_an_oracle_of_bytes,
];

pub(crate) mod shuffled {
    use super::bytes_match_in_adverse_orders_on_full_devices;
    cases_without_rig![bytes_match_in_adverse_orders_on_full_devices];
}

const LEN: usize = 600;

/// The shapes that a memory is seen in. Some of their pitches divide others, and some do not.
const SHAPES: [[usize; 3]; 5] = [[4, 9, 10], [6, 6, 10], [3, 10, 12], [5, 7, 9], [3, 6, 6]];

/// Of each device an out-of-order queue, and then of each a strict one that is in order.
const QUEUES: usize = 4;

/// The memories: a buffer of each device, two that roam, and pinned memory.
const ROAMING: [usize; 2] = [2, 3];
const PINNED: usize = 4;

#[kernel]
fn mix(faults: bool, from: View<u8, 3>, mut to: ViewMut<u8, 3>) {
    assert!(!faults);
    let at = to.global_index();
    to[at] = to[at].wrapping_mul(3).wrapping_add(from[at]);
}

#[derive(Clone, Default)]
struct Byte {
    /// Absent if it is unspecified.
    value: Option<u8>,
    is_marked: bool,
    /// By their numbers since the latest wait.
    writer: Option<usize>,
    readers: Vec<usize>,
    /// Which of the devices would need it moved.
    is_stale: [bool; 2],
}

/// A view, and the positions of its elements among the bytes of all memories.
struct Operand {
    view: Result<BufferView<u8, 3>, PinnedView<u8, 3>>,
    bytes: Vec<usize>,
}

/// The same calls for both kinds of memory.
macro_rules! cut {
    ($memory:expr, $start:expr, $whole:expr, $is_transposed:expr, $ranges:expr, $steps:expr) => {{
        let view =
            $memory.slice($start..$start + $whole.iter().product::<usize>())?.view($whole)?;
        let view = if $is_transposed { view.transposed() } else { view };
        let [a, b, c] = $ranges.clone();
        view.slice((a, b, c))?.step_by($steps)?
    }};
}

enum Step {
    Fill(Operand, u8),
    Write(Operand, Vec<u8>),
    Copy(Operand, Operand),
    Mix { from: Operand, to: Operand, faults: bool },
    Discard(Buffer<u8>, Vec<usize>),
}

impl Step {
    fn enqueue(&self, queue: &After<'_>) -> Result<Event> {
        let buffer = |operand: &Operand| operand.view.clone().expect("it is not pinned");
        match self {
            Self::Fill(to, value) => queue.fill_view(&buffer(to), *value),
            Self::Write(to, data) => queue.write_view(&buffer(to), data),
            Self::Copy(from, to) => match (&from.view, &to.view) {
                (Ok(from), Ok(to)) => queue.copy(from, to),
                (Ok(from), Err(to)) => queue.copy(from, to),
                (Err(from), Ok(to)) => queue.copy(from, to),
                (Err(from), Err(to)) => queue.copy(from, to),
            },
            Self::Mix { from, to, faults } => {
                queue.launch(mix(*faults, &buffer(from), &buffer(to)).over(&buffer(to)))
            }
            Self::Discard(buffer, _) => queue.discard(buffer),
        }
    }

    fn source(&self) -> &[usize] {
        if let Self::Copy(from, _) | Self::Mix { from, .. } = self { &from.bytes } else { &[] }
    }

    fn target(&self) -> &[usize] {
        match self {
            Self::Fill(to, _) | Self::Write(to, _) | Self::Copy(_, to) | Self::Mix { to, .. } => {
                &to.bytes
            }
            Self::Discard(_, bytes) => bytes,
        }
    }

    fn is_aliased(&self) -> bool {
        self.source().iter().any(|byte| self.target().contains(byte))
    }

    fn apply(&self, bytes: &mut [Byte]) {
        for (index, &to) in self.target().iter().enumerate() {
            let from = self.source().get(index).and_then(|&from| bytes[from].value);
            bytes[to].value = match self {
                Self::Fill(_, value) => Some(*value),
                Self::Write(_, data) => Some(data[index]),
                Self::Copy(..) => from,
                Self::Mix { .. } => from
                    .zip(bytes[to].value)
                    .map(|(from, to)| to.wrapping_mul(3).wrapping_add(from)),
                Self::Discard(..) => None,
            };
        }
    }
}

/// What the oracle expects of an accepted command.
struct Expected {
    event: Event,
    queue: usize,
    fails: bool,
    follows: BTreeSet<usize>,
}

struct Program<'a> {
    rigs: [&'a Rig; 2],
    random: Rng,
    queues: Vec<Queue>,
    buffers: Vec<Buffer<u8>>,
    pinned: Pinned<u8>,
    bytes: Vec<Byte>,
    /// Since the latest wait: the commands, and the bytes that should have moved to each device.
    commands: Vec<Expected>,
    moved: [usize; 2],
}

impl<'a> Program<'a> {
    fn new(rigs: [&'a Rig; 2], seed: u64) -> Result<Self> {
        let queue = |index: usize| match index {
            0 | 1 => rigs[index].builder(Order::OutOfOrder),
            _ => rigs[index % 2].builder(Order::InOrder).strict(),
        };
        let queues =
            (0..QUEUES).map(|it| queue(it).name("model").build()).collect::<Result<Vec<_>>>()?;
        let (ordinary, ones) = ([queues[0].zeros(LEN)?, queues[1].zeros(LEN)?], [1; LEN]);
        let buffers = [ordinary, [Buffer::roaming_zeros(LEN)?, Buffer::roaming(&ones)?]].concat();
        queues.iter().try_for_each(Queue::finish)?;
        let byte = |index: usize| Byte {
            value: Some((index / LEN == ROAMING[1]).into()),
            is_stale: [ROAMING.contains(&(index / LEN)); 2],
            ..Byte::default()
        };
        let (pinned, bytes) =
            (rigs[0].device.pinned(LEN)?, (0..(PINNED + 1) * LEN).map(byte).collect());
        let random = Rng::with_seed(seed);
        Ok(Self {
            rigs,
            random,
            queues,
            buffers,
            pinned,
            bytes,
            commands: Vec::new(),
            moved: [0; 2],
        })
    }

    /// The index of a queue's device. If both are the same, that is zero.
    fn device_of(&self, queue: usize) -> usize {
        usize::from(!std::ptr::eq(self.rigs[queue % 2], self.rigs[0]))
    }

    fn operand(&mut self, memories: &[usize], shape: [usize; 3]) -> Result<Operand> {
        let random = &mut self.random;
        let (memory, whole) = (*random.choice(memories).unwrap(), random.choice(SHAPES).unwrap());
        let start = random.choice([0, 0, 7, LEN - whole.iter().product::<usize>()]).unwrap();
        let (mut lens, mut strides) = (whole, [whole[1] * whole[2], whole[2], 1]);
        let is_transposed = random.u8(..4) == 0;
        if is_transposed {
            lens.swap(1, 2);
            strides.swap(1, 2);
        }
        let steps = [0, 1, 2].map(|axis| {
            random
                .choice([1, 1, 2, 3])
                .filter(|it| (shape[axis] - 1) * it < lens[axis])
                .unwrap_or(1)
        });
        let ranges = [0, 1, 2].map(|axis| {
            let reach = (shape[axis] - 1) * steps[axis] + 1;
            let first = random.usize(..=lens[axis] - reach);
            first..first + reach
        });
        let bytes = (0..3).fold(vec![memory * LEN + start], |outer, axis| {
            let along = ranges[axis].clone().step_by(steps[axis]);
            outer
                .iter()
                .flat_map(|byte| along.clone().map(move |it| byte + it * strides[axis]))
                .collect()
        });
        let view = match self.buffers.get(memory) {
            Some(buffer) => Ok(cut!(buffer, start, whole, is_transposed, ranges, steps)),
            None => Err(cut!(self.pinned, start, whole, is_transposed, ranges, steps)),
        };
        Ok(Operand { view, bytes })
    }

    fn step(&mut self, queue: usize, is_recorded: bool) -> Result<Step> {
        let shape = [3, 6, 6].map(|most| self.random.choice([1, most, 2, most / 2]).unwrap());
        let own = [queue % 2, ROAMING[0], ROAMING[1]];
        let any = if is_recorded { &own[..] } else { &[0, 1, ROAMING[0], ROAMING[1], PINNED] };
        Ok(match self.random.u8(if is_recorded { 3 } else { 0 }..16) {
            0..2 => {
                let to = self.operand(&own, shape)?;
                let data = to.bytes.iter().map(|_| self.random.u8(..)).collect();
                Step::Write(to, data)
            }
            2 => {
                let (memory, start) =
                    (self.random.choice(own).unwrap(), self.random.usize(..LEN - 9));
                let bytes = Vec::from_iter((start..start + 9).map(|byte| memory * LEN + byte));
                Step::Discard(self.buffers[memory].slice(start..start + 9)?, bytes)
            }
            3..7 => Step::Fill(self.operand(&own, shape)?, self.random.u8(..)),
            7..12 => Step::Copy(self.operand(any, shape)?, self.operand(any, shape)?),
            _ => {
                let faults = self.random.u8(..25) == 0;
                Step::Mix {
                    from: self.operand(&own, shape)?,
                    to: self.operand(&own, shape)?,
                    faults,
                }
            }
        })
    }

    /// Notes that a device needs these bytes.
    fn fetch(&mut self, device: usize, bytes: impl IntoIterator<Item = usize>) {
        for byte in bytes {
            self.moved[device] +=
                usize::from(std::mem::take(&mut self.bytes[byte].is_stale[device]));
        }
    }

    /// Enqueues one step, or a replay of several.
    fn command(&mut self, gate: &Event) -> Result<()> {
        let (queue, count) =
            (self.random.usize(..QUEUES), if self.random.u8(..8) == 0 { 3 } else { 1 });
        let steps = (0..count).map(|_| self.step(queue, count > 1)).collect::<Result<Vec<_>>>()?;
        let (is_strict, device) = (queue >= 2, self.device_of(queue));
        let after = self.queues[queue]
            .after(Some(gate).filter(|_| !is_strict && self.random.u8(..10) == 0));
        let outcome = match &*steps {
            [step] => step.enqueue(&after),
            _ => (self.rigs[queue % 2].device)
                .record(|queue| {
                    steps.iter().try_for_each(|step| step.enqueue(&queue.into()).map(drop))
                })
                .and_then(|graph| after.replay(&graph)),
        };
        if steps.iter().any(Step::is_aliased) {
            assert_error!(outcome, Error::Aliased { .. });
            return Ok(());
        }
        let (mut reads, mut writes) = (BTreeSet::new(), BTreeSet::new());
        for step in &steps {
            let updated = if matches!(step, Step::Mix { .. }) { step.target() } else { &[] };
            reads.extend(step.source().iter().chain(updated).filter(|it| !writes.contains(*it)));
            writes.extend(step.target());
        }
        self.fetch(device, reads.iter().copied());
        let writers = reads.union(&writes).filter_map(|&byte| self.bytes[byte].writer);
        let readers = writes.iter().flat_map(|&byte| self.bytes[byte].readers.iter().copied());
        let follows = BTreeSet::from_iter(writers.chain(readers));
        if is_strict && follows.iter().any(|&earlier| self.commands[earlier].queue != queue) {
            assert_error!(outcome, Error::Hazard { .. });
            return Ok(());
        }
        let fails = reads.iter().any(|&byte| self.bytes[byte].is_marked)
            || steps.iter().any(|step| matches!(step, Step::Mix { faults: true, .. }));
        steps.iter().for_each(|step| step.apply(&mut self.bytes));
        let (number, is_discarded) = (self.commands.len(), matches!(*steps, [Step::Discard(..)]));
        reads.iter().for_each(|&byte| self.bytes[byte].readers.push(number));
        for &byte in &writes {
            let roams = ROAMING.contains(&(byte / LEN)) && !is_discarded;
            let (value, is_stale) =
                (self.bytes[byte].value, [0, 1].map(|it| roams && it != device));
            self.bytes[byte] = Byte {
                value,
                is_marked: fails,
                writer: Some(number),
                readers: Vec::new(),
                is_stale,
            };
        }
        self.commands.push(Expected { event: outcome?, queue, fails, follows });
        Ok(())
    }

    /// Reads some view, and compares that with the oracle.
    fn read(&mut self, seed: u64) -> Result<()> {
        let queue = self.random.usize(..2);
        let Operand { view, bytes } = self.operand(&[queue, ROAMING[0], ROAMING[1]], [3, 6, 6])?;
        self.fetch(self.device_of(queue), bytes.iter().copied());
        let read = self.queues[queue].read_view(&view.expect("it is not pinned"));
        assert_eq!(
            read.is_err(),
            bytes.iter().any(|&byte| self.bytes[byte].is_marked),
            "seed {seed}: {read:?}"
        );
        for (&byte, actual) in bytes.iter().zip(read.unwrap_or_default()) {
            assert_eq!(
                self.bytes[byte].value.unwrap_or(actual),
                actual,
                "seed {seed}, byte {byte}"
            );
        }
        Ok(())
    }

    fn compare(&self, trace: &Trace, seed: u64) {
        let spans = trace.spans();
        let is_named = |index: &usize, name: &str| {
            spans[*index].queue.as_ref().is_some_and(|it| it.name.as_deref() == Some(name))
        };
        let ours = Vec::from_iter((0..spans.len()).filter(|index| is_named(index, "model")));
        for (expected, &index) in self.commands.iter().zip(&ours) {
            let by_data = spans[index]
                .edges
                .iter()
                .filter(|(_, reason)| !matches!(reason, Reason::QueueOrder | Reason::WaitList));
            let follows =
                BTreeSet::from_iter(by_data.filter_map(|(from, _)| ours.binary_search(from).ok()));
            // A later reader in a queue that is in order stands in for an earlier one.
            let mut missing = expected.follows.difference(&follows);
            assert!(
                follows.is_subset(&expected.follows)
                    && missing.all(|&it| self.commands[it].queue >= 2),
                "seed {seed}: {} follows {follows:?}, and not {:?}",
                spans[index].site,
                expected.follows
            );
        }
        let mut moved = [0; 2];
        for span in spans.iter().filter(|span| span.kind == Kind::Move) {
            let is_first =
                span.queue.as_ref().is_some_and(|it| it.device == self.rigs[0].device.spec());
            moved[usize::from(!is_first)] += span.bytes;
        }
        // Twins have one name.
        let is_ambiguous = self.rigs[0].device.spec() == self.rigs[1].device.spec();
        let counted = |[first, second]: [usize; 2]| {
            if is_ambiguous { [first + second, 0] } else { [first, second] }
        };
        assert_eq!(
            (ours.len(), moved),
            (self.commands.len() + 2, counted(self.moved)),
            "seed {seed}"
        );
    }

    fn run(mut self, seed: u64, is_traced: bool) -> Result<()> {
        // Whole replicas never grow, which would take moves too.
        for (queue, buffer) in self.queues[..2]
            .iter()
            .flat_map(|queue| ROAMING.map(|it| (queue, it)))
            .filter(|_| is_traced)
        {
            let whole = self.buffers[buffer].view([1, 1, LEN])?;
            queue.launch(mix(false, &whole.slice((.., .., ..0))?, &whole).over(0))?.wait()?;
        }
        for _ in 0..8 {
            let (tracer, gate) = (is_traced.then(Tracer::start), UserEvent::new());
            (0..20).try_for_each(|_| self.command(&gate.event()))?;
            gate.complete();
            (0..2).try_for_each(|_| self.read(seed))?;
            self.queues.iter().for_each(|queue| drop(queue.finish()));
            for Expected { event, fails, .. } in &self.commands {
                assert_eq!(
                    event.wait().is_err(),
                    *fails,
                    "seed {seed}: {event:?} gave {:?}",
                    event.wait()
                );
            }
            tracer.into_iter().for_each(|tracer| self.compare(&tracer.finish(), seed));
            (self.commands, self.moved) = Default::default();
            self.bytes.iter_mut().for_each(|byte| (byte.writer, byte.readers) = Default::default());
        }
        Ok(())
    }
}

fn views_and_roaming_buffers_match_an_oracle_of_bytes(rig: &Rig) -> Result<()> {
    seeds(3).try_for_each(|seed| Program::new(rig.both(), seed)?.run(seed, false))
}

fn edges_and_moves_match_an_oracle_of_bytes(rig: &Rig) -> Result<()> {
    seeds(1).try_for_each(|seed| Program::new(rig.both(), seed)?.run(seed, true))
}

/// For some seeds, another thread keeps asking for all memory, and so has the replicas evicted.
fn bytes_match_in_adverse_orders_on_full_devices() -> Result<()> {
    const MEMORY: usize = 1 << 16;
    let shuffled = |seed: u64| {
        let rig =
            Rig::new(spy::wrap(anabranch_cpu::shuffled(seed), |it| it.memory = MEMORY).0, false);
        if seed & 2 == 0 { rig } else { rig.eager() }
    };
    seeds(30).try_for_each(|seed| {
        let rigs = shuffled(seed).paired_with(&shuffled(!seed), seed % 2 == 0);
        let program = Program::new(rigs.pair(), seed)?;
        let queues = program.queues.clone();
        std::thread::scope(|scope| {
            let running = scope.spawn(move || program.run(seed, false));
            while seed % 3 == 0 && !running.is_finished() {
                queues.iter().for_each(|queue| drop(queue.uninit::<u8>(MEMORY)));
                std::thread::yield_now();
            }
            running.join().expect("the program does not panic")
        })
    })
}
