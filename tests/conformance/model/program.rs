//! A seeded random program, which takes each step both for real and in the model.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::time::Duration;

use anabranch::prelude::*;
use anabranch::{After, Error, ReadGuard, Result, WriteGuard};
use fastrand::Rng;

use super::sequential::{Effect, Model, Request, Role, Span};
use crate::futures::block_on;
use crate::rig::{ORDERS, Rig, add, spoil};

/// More than a tracker leaves without a join.
const CELLS: usize = 68;

/// Most commands keep to the first cells, and so conflict often.
const BUSY_CELLS: usize = 24;

/// Work for a thread that signals events and drops handles in its own time.
pub(super) type Chore = Box<dyn FnOnce() + Send>;

#[kernel]
fn accumulate(from: &[u32], to: &mut [u32]) {
    to[global_id()] += from[global_id()];
}

/// Adds the first of `from` to `to`, and reads all.
#[kernel]
fn peek(from: &[u32], to: &mut [u32]) {
    to[0] += from[0];
}

/// What all programs have of one device.
pub(super) struct Shared {
    queue: Queue,
    /// Each program's first buffer is a slice of this.
    slices: Buffer<u32>,
    /// All add to this, in any order, and note what they have added.
    counter: Buffer<u32>,
    count: AtomicU32,
}

impl Shared {
    pub(super) fn new(rig: &Rig, programs: u64) -> Result<Self> {
        let queue = rig.queue(Order::OutOfOrder)?;
        let (slices, counter) = (queue.zeros(programs as usize * CELLS)?, queue.zeros(4)?);
        Ok(Self { queue, slices, counter, count: AtomicU32::new(0) })
    }

    pub(super) fn check(&self, seed: u64) -> Result<()> {
        assert_eq!(self.queue.read(&self.counter)?, [self.count.load(Relaxed); 4], "seed {seed}");
        Ok(())
    }
}

#[derive(Clone)]
enum Memory {
    Device(Buffer<u32>),
    Host(Pinned<u32>),
}

#[expect(dead_code, reason = "it only has to stay alive")]
enum Guard {
    Read(ReadGuard<u32>),
    Write(WriteGuard<u32>),
}

struct Lane {
    queue: Queue,
    /// Whether other threads use it too, so that only each command by itself can be foreseen.
    is_shared: bool,
    is_strict: bool,
}

/// Each device has two buffers and some pinned memory, in these slots.
const SLOTS: usize = 6;
const PINNED: [usize; 2] = [2, 5];

pub(super) struct Program<'a> {
    seed: u64,
    random: Rng,
    model: Model,
    rigs: [&'a Rig; 2],
    shared: &'a [Shared; 2],
    chores: Sender<Chore>,
    lanes: Vec<Lane>,
    /// Each with its index in the model.
    slots: Vec<(usize, Memory)>,
    /// The events that the program has kept, each with its command's index in the model.
    events: Vec<(usize, Event)>,
    /// Unsignalled, each with whether it is going to fail.
    gates: Vec<(UserEvent, bool)>,
    graphs: Vec<(usize, Graph, Vec<Effect>)>,
    guard: Option<(Span, Guard)>,
}

impl<'a> Program<'a> {
    pub(super) fn new(
        [seed, thread]: [u64; 2],
        rigs: [&'a Rig; 2],
        shared: &'a [Shared; 2],
        chores: Sender<Chore>,
    ) -> Result<Self> {
        let (mut model, mut lanes) = (Model::default(), Vec::new());
        let mut random = Rng::with_seed(seed << 8 | thread);
        for (device, rig) in rigs.into_iter().enumerate() {
            for order in ORDERS {
                let (builder, strict) = (rig.builder(order), random.u8(..3) == 0);
                let queue = if strict { builder.strict() } else { builder }.build()?;
                lanes.push(Lane { queue, is_shared: false, is_strict: strict });
                model.add_queue(order, strict);
            }
            lanes.push(Lane {
                queue: shared[device].queue.clone(),
                is_shared: true,
                is_strict: false,
            });
            model.add_queue(Order::OutOfOrder, false);
        }
        let (slots, events, gates, graphs) = Default::default();
        let mut program = Self {
            seed,
            random,
            model,
            rigs,
            shared,
            chores,
            lanes,
            slots,
            events,
            gates,
            graphs,
            guard: None,
        };
        program.slots = (0..SLOTS).map(|slot| program.allocate(slot)).collect::<Result<_>>()?;
        for (device, shared) in shared.iter().enumerate() {
            let own = shared.slices.slice(thread as usize * CELLS..)?.slice(..CELLS)?;
            program.slots[3 * device] = (program.model.add_area(CELLS), Memory::Device(own));
        }
        Ok(program)
    }

    pub(super) fn run(mut self, steps: usize) -> Result<()> {
        for _ in 0..steps {
            match self.random.u8(..100) {
                0..2 => self.wait(),
                2..5 => self.poll(),
                5..7 => self.read()?,
                7..9 => self.borrow()?,
                9..13 => self.drop_something()?,
                13..15 => self.record()?,
                15..18 => self.signal_gates(),
                18..22 => self.count()?,
                22..25 => self.burst(),
                25 if self.random.u8(..4) == 0 => self.crowd(),
                _ => self.enqueue()?,
            }
        }
        self.check_all()
    }

    fn later(&self, chore: impl FnOnce() + Send + 'static) {
        self.chores.send(Box::new(chore)).expect("the other thread is there");
    }

    fn lane_of(&mut self, device: usize) -> usize {
        3 * device + self.random.usize(..3)
    }

    fn allocate(&mut self, slot: usize) -> Result<(usize, Memory)> {
        let (area, device) = (self.model.add_area(CELLS), slot / 3);
        if PINNED.contains(&slot) {
            return Ok((area, Memory::Host(self.rigs[device].device.pinned(CELLS)?)));
        }
        let (queue, value) = (self.lane_of(device), self.random.u32(..2) * self.random.u32(..1000));
        let real = &self.lanes[queue].queue;
        let buffer = if value == 0 { real.zeros(CELLS) } else { real.upload(&[value; CELLS]) }?;
        let effects = vec![Effect::Set(Span { area, cells: 0..CELLS }, value)];
        self.model.run(&Request {
            queue,
            role: Role::FirstContents,
            effects,
            ..Request::default()
        });
        Ok((area, Memory::Device(buffer)))
    }

    fn drop_something(&mut self) -> Result<()> {
        if self.random.bool() {
            let slot = self.random.usize(..SLOTS);
            // Its block is free for the new one as soon as the library thinks so.
            let replaced = std::mem::replace(
                &mut self.slots[slot].1,
                Memory::Host(self.rigs[0].device.pinned(0)?),
            );
            if self.random.bool() {
                self.later(|| drop(replaced))
            } else {
                drop(replaced)
            }
            self.slots[slot] = self.allocate(slot)?;
        } else {
            let events =
                Vec::from_iter(self.events.drain(..self.random.usize(..=self.events.len())));
            let graph = self.graphs.pop_if(|_| self.random.bool());
            self.later(|| drop((events, graph)));
        }
        Ok(())
    }

    /// `len` cells of one of `slots`.
    fn span(&mut self, slots: &[usize], len: usize) -> Span {
        let (slot, start) =
            (slots[self.random.usize(..slots.len())], self.random.usize(..=BUSY_CELLS - len));
        Span { area: self.slots[slot].0, cells: start..start + len }
    }

    /// Two that do not overlap.
    fn spans(&mut self, slots: &[usize], len: usize) -> (Span, Span) {
        let (a, b) = (self.span(slots, len), self.span(slots, len));
        if a.overlaps(&b) { self.spans(slots, len) } else { (a, b) }
    }

    fn memory(&self, Span { area, cells }: &Span) -> Memory {
        match &self.slots.iter().find(|(known, _)| known == area).expect("it is in a slot").1 {
            Memory::Device(buffer) => Memory::Device(buffer.slice(cells.clone()).unwrap()),
            Memory::Host(pinned) => Memory::Host(pinned.slice(cells.clone()).unwrap()),
        }
    }

    /// Something that a graph could hold, if `anywhere` is not set.
    fn effect(&mut self, device: usize, anywhere: bool) -> Effect {
        let (own, len, value) =
            ([3 * device, 3 * device + 1], self.random.usize(..9), self.random.u32(..1000));
        let (from, to) = match self.random.u8(..9) {
            0..2 => return Effect::Set(self.span(&own, len), value),
            2..4 => return Effect::Add(self.span(&own, len), value),
            4 => {
                let (from, to) = self.spans(&own, len);
                return Effect::Accumulate(from, to);
            }
            5 if anywhere => {
                let (from, to) = self.spans(&PINNED, len);
                return Effect::Accumulate(from, to);
            }
            _ if anywhere => self.spans(&Vec::from_iter(0..SLOTS), len),
            _ => self.spans(&[own[0], own[1], PINNED[device]], len),
        };
        Effect::Copy(from, to)
    }

    /// Enqueues an effect. Only a kernel or a host task can be asked to fail.
    fn perform(
        &self,
        queue: &After<'_>,
        effect: &Effect,
        fails: bool,
        recorded: bool,
    ) -> Result<Event> {
        use Memory::{Device, Host};
        let to = self.memory(effect.writes().expect("it writes"));
        let from =
            self.memory(effect.reads().first().copied().or(effect.writes()).expect("it writes"));
        match (effect, from, to) {
            (Effect::Set(_, value), _, Device(to)) if recorded || value % 2 == 0 => {
                queue.fill(&to, *value)
            }
            (Effect::Set(_, value), _, Device(to)) => queue.write(&to, &vec![*value; to.len()]),
            (Effect::Add(..), _, Device(to)) if fails => queue.launch(spoil(&to).over(1)),
            (Effect::Add(_, value), _, Device(to)) => queue.launch(add(*value, &to).over(to.len())),
            (Effect::Accumulate(..), Device(from), Device(to)) if to.len() < from.len() => {
                queue.launch(peek(&from, &to).over(1))
            }
            (Effect::Accumulate(..), Device(from), Device(to)) => {
                queue.launch(accumulate(&from, &to).over(to.len()))
            }
            (Effect::Accumulate(..), Host(from), Host(to)) => {
                queue.host_task(&from, &to, move |from, to| {
                    to.iter_mut().zip(from).for_each(|(to, from)| *to = to.wrapping_add(*from));
                    if fails { Err("as planned".into()) } else { Ok(()) }
                })
            }
            (Effect::Copy(..), Device(from), Device(to)) => queue.copy(&from, &to),
            (Effect::Copy(..), Device(from), Host(to)) => queue.copy(&from, &to),
            (Effect::Copy(..), Host(from), Device(to)) => queue.copy(&from, &to),
            (Effect::Copy(..), Host(from), Host(to)) => queue.copy(&from, &to),
            _ => unreachable!("{effect:?} is never made"),
        }
    }

    fn record(&mut self) -> Result<()> {
        let device = self.random.usize(..2);
        let effects =
            Vec::from_iter((0..self.random.usize(1..6)).map(|_| self.effect(device, false)));
        let graph = self.rigs[device].device.record(|queue| {
            effects.iter().try_for_each(|it| self.perform(&queue.into(), it, false, true).map(drop))
        })?;
        self.graphs.push((device, graph, effects));
        Ok(())
    }

    /// A request with a random queue and wait list, and the events of that list.
    fn request(&mut self, device: usize) -> (Request, Vec<Event>) {
        let mut request = Request { queue: self.lane_of(device), ..Request::default() };
        let mut events = Vec::new();
        for _ in 0..self.random.usize(..3).min(self.events.len()) {
            let (command, event) = &self.events
                [self.events.len() - 1 - self.random.usize(..self.events.len().min(12))];
            if !self.model.has_failed(*command) || self.random.u8(..4) == 0 {
                request.waits.push(*command);
                events.push(event.clone());
            }
        }
        if self.random.u8(..12) == 0 {
            let gate = UserEvent::new();
            request.fails = self.random.u8(..6) == 0;
            events.push(gate.event());
            self.gates.push((gate, request.fails));
        }
        (request, events)
    }

    /// Checks the verdict on a request, and says whether it was accepted.
    fn judge<T>(&self, request: &Request, outcome: &Result<T>) -> bool {
        let is_guarded = self.guard.as_ref().is_some_and(|(held, guard)| {
            request.effects.iter().any(|effect| {
                let reads = effect.reads().into_iter().filter(|_| matches!(guard, Guard::Write(_)));
                reads.chain(effect.writes()).any(|span| span.overlaps(held))
            })
        });
        let (is_hazard, error) = (self.model.is_hazard(request), outcome.as_ref().err());
        let is_right = match error {
            Some(Error::Guarded { .. }) => is_guarded,
            Some(Error::Hazard { .. }) => is_hazard,
            _ => !is_guarded && !is_hazard,
        };
        assert!(is_right, "seed {}: {request:?} gave {error:?}", self.seed);
        !is_guarded && !is_hazard
    }

    fn enqueue(&mut self) -> Result<()> {
        let graph = self.random.choice(&self.graphs).filter(|_| self.random.u8(..8) == 0).cloned();
        let device = graph.as_ref().map_or(self.random.usize(..2), |(device, ..)| *device);
        let (mut request, events) = self.request(device);
        let Lane { queue, is_shared, .. } = &self.lanes[request.queue];
        let (queue, is_shared) = (queue.clone(), *is_shared);
        let outcome = match (graph, self.random.u8(..12)) {
            (Some((_, graph, effects)), _) => {
                request.effects = effects;
                queue.after(&events).replay(&graph)
            }
            (None, 0) if !is_shared => {
                request.role = Role::Marker;
                queue.after(&events).marker()
            }
            (None, 1) if !is_shared => {
                request.role = Role::WaitFor;
                queue.wait_for(&events)
            }
            (None, _) => {
                let effect = self.effect(device, true);
                let can_fail = match &effect {
                    Effect::Accumulate(from, _) => matches!(self.memory(from), Memory::Host(_)),
                    other => matches!(other, Effect::Add(..)),
                };
                let fails = can_fail && self.random.u8(..16) == 0;
                request.fails |= fails;
                request.effects.push(effect);
                self.perform(&queue.after(&events), &request.effects[0], fails, false)
            }
        };
        if self.judge(&request, &outcome) {
            self.events.push((self.model.run(&request), outcome?));
        }
        Ok(())
    }

    /// Adds to the counter that all programs share. No strict queue could foresee its verdict on that.
    fn count(&mut self) -> Result<()> {
        let (device, amount) = (self.random.usize(..2), self.random.u32(..1000));
        let (lane, Shared { counter, count, .. }) = (self.lane_of(device), &self.shared[device]);
        if !self.lanes[lane].is_strict {
            let event = self.lanes[lane].queue.launch(add(amount, counter).over(counter.len()))?;
            count.fetch_add(amount, Relaxed);
            self.events
                .push((self.model.run(&Request { queue: lane, ..Request::default() }), event));
        }
        Ok(())
    }

    /// Enqueues effects on one queue with nothing between them, so that they can share a batch. Some of them fault.
    fn enqueue_all(&mut self, device: usize, effects: Vec<Effect>) {
        let lane = self.lane_of(device);
        let fails = Vec::from_iter(
            effects.iter().map(|it| matches!(it, Effect::Add(..)) && self.random.u8(..48) == 0),
        );
        let queue = After::from(&self.lanes[lane].queue);
        let outcomes = Vec::from_iter(
            effects
                .iter()
                .zip(&fails)
                .map(|(effect, fails)| self.perform(&queue, effect, *fails, true)),
        );
        drop(queue);
        for ((effect, fails), outcome) in effects.into_iter().zip(fails).zip(outcomes) {
            let request =
                Request { queue: lane, effects: vec![effect], fails, ..Request::default() };
            if self.judge(&request, &outcome) {
                self.events.push((self.model.run(&request), outcome.unwrap()));
            }
        }
    }

    /// A few effects, some times over.
    fn burst(&mut self) {
        let device = self.random.usize(..2);
        let effects =
            Vec::from_iter((0..self.random.usize(1..5)).map(|_| self.effect(device, false)));
        let count = effects.len() * self.random.usize(2..6);
        self.enqueue_all(device, effects.into_iter().cycle().take(count).collect());
    }

    /// Writes each cell of a buffer by itself, or reads all of it many times, or both.
    fn crowd(&mut self) {
        let device = self.random.usize(..2);
        let [all, other] = [0, 1].map(|slot| self.slots[3 * device + slot].0);
        let cell = |area: usize, cell: usize| Span { area, cells: cell..cell + 1 };
        let (writes, reads) = [(CELLS, 3), (0, CELLS), (CELLS, CELLS)][self.random.usize(..3)];
        self.enqueue_all(
            device,
            (0..writes).map(|i| Effect::Set(cell(all, i), i as u32)).collect(),
        );
        let read =
            |i: usize| Effect::Accumulate(Span { area: all, cells: 0..CELLS }, cell(other, i));
        self.enqueue_all(device, (0..reads).map(read).collect());
    }

    /// They are signalled in any order, and at any time from now on.
    fn signal_gates(&mut self) {
        self.random.shuffle(&mut self.gates);
        for (gate, fails) in std::mem::take(&mut self.gates) {
            let drops = self.random.bool();
            let signal = move || match (fails, drops) {
                (false, _) => gate.complete(),
                (true, false) => gate.fail("as planned"),
                (true, true) => drop(gate),
            };
            if self.random.bool() { self.later(signal) } else { signal() }
        }
    }

    fn settle(&mut self, command: usize, outcome: Result<()>) {
        assert_eq!(
            outcome.is_err(),
            self.model.has_failed(command),
            "seed {}, command {command}: {outcome:?}",
            self.seed
        );
        self.model.observe(command);
    }

    fn wait(&mut self) {
        self.signal_gates();
        let (lane, event) =
            (self.random.usize(..self.lanes.len()), self.random.choice(&self.events).cloned());
        match (event, self.random.u8(..3)) {
            (Some((command, event)), 0) => self.settle(command, event.wait()),
            (Some((command, event)), 1) => self.settle(command, block_on(event)),
            _ if self.lanes[lane].is_shared => {}
            _ => {
                let outcome = self.lanes[lane].queue.finish();
                assert_eq!(
                    outcome.is_err(),
                    self.model.finish(lane),
                    "seed {}: {outcome:?}",
                    self.seed
                );
            }
        }
    }

    /// What this finds depends on timing, and the model is told.
    fn poll(&mut self) {
        let Some((command, event)) = self.random.choice(&self.events).cloned() else { return };
        match if self.random.bool() {
            event.is_complete()
        } else {
            event.wait_timeout(Duration::ZERO)
        } {
            Ok(false) => {}
            other => self.settle(command, other.map(drop)),
        }
    }

    fn read(&mut self) -> Result<()> {
        let (device, len) = (self.random.usize(..2), self.random.usize(1..=BUSY_CELLS));
        let span = self.span(&[3 * device, 3 * device + 1], len);
        let (mut request, events) = self.request(device);
        request.effects.push(Effect::Read(span.clone()));
        self.signal_gates();
        let Memory::Device(buffer) = self.memory(&span) else { unreachable!("it is a buffer") };
        let queue = self.lanes[request.queue].queue.after(&events);
        let outcome = if self.random.bool() {
            queue.read(&buffer)
        } else {
            queue.read_async(&buffer).and_then(block_on)
        };
        if self.judge(&request, &outcome) {
            let command = self.model.run(&request);
            self.model.observe_access(&span, false);
            self.settle(command, outcome.clone().map(drop));
            outcome.iter().for_each(|read| {
                assert_eq!(Some(read), self.model.values(&span).as_ref(), "seed {}", self.seed)
            });
        }
        Ok(())
    }

    /// Takes a guard, and sometimes keeps it until the next.
    fn borrow(&mut self) -> Result<()> {
        self.guard = None;
        self.signal_gates();
        let (len, writes, value) =
            (self.random.usize(1..9), self.random.bool(), self.random.u32(..1000));
        let span = self.span(&PINNED, len);
        let Memory::Host(pinned) = self.memory(&span) else { unreachable!("it is pinned") };
        self.model.observe_access(&span, writes);
        let guard = if writes {
            let mut guard = pinned.write()?;
            guard.fill(value);
            self.model.overwrite(&span, value);
            Some(Guard::Write(guard))
        } else {
            let guard = pinned.read().ok();
            assert_eq!(
                guard.as_deref().map(<[u32]>::to_vec),
                self.model.values(&span),
                "seed {}",
                self.seed
            );
            guard.map(Guard::Read)
        };
        self.guard = Some(span).zip(guard).filter(|_| self.random.bool());
        Ok(())
    }

    fn check_all(&mut self) -> Result<()> {
        self.guard = None;
        self.signal_gates();
        let parts = (0..BUSY_CELLS).map(|cell| cell..cell + 1).chain(Some(BUSY_CELLS..CELLS));
        for (slot, cells) in
            (0..SLOTS).flat_map(|slot| parts.clone().map(move |cells| (slot, cells)))
        {
            let span = Span { area: self.slots[slot].0, cells };
            let actual = match self.memory(&span) {
                Memory::Device(buffer) => self.lanes[slot / 3 * 3 + 2].queue.read(&buffer),
                Memory::Host(pinned) => pinned.read().map(|guard| guard.to_vec()),
            };
            assert_eq!(actual.ok(), self.model.values(&span), "seed {}: {span:?}", self.seed);
        }
        for (command, event) in std::mem::take(&mut self.events) {
            self.settle(command, event.wait());
        }
        Ok(())
    }
}
