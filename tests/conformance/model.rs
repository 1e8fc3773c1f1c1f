//! Seeded random programs, whose results, failures and verdicts must match a sequential model.

use std::collections::BTreeSet;
use std::ops::Range;

use anabranch::prelude::*;
use anabranch::{Error, Result};
use fastrand::Rng;

use crate::rig::{ORDERS, Rig, add};

cases![random_programs_match_a_sequential_model];

const CELLS: usize = 48;

/// Commands, by their index in the program.
type Commands = BTreeSet<usize>;

#[derive(Clone, Default)]
struct Cell {
    /// `None` once a failed command may have written it.
    value: Option<u32>,
    writer: Option<usize>,
    readers: Commands,
}

struct Command {
    event: Event,
    failed: bool,
    /// Itself, and all that it follows by queue order and wait lists.
    follows: Commands,
}

struct Lane {
    queue: Queue,
    strict: bool,
    /// What the next command follows by queue order.
    leads: Commands,
    all: Commands,
    failed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Fill,
    Write,
    Add,
    Copy,
    Marker,
    WaitFor,
}

struct Program {
    random: Rng,
    buffer: Buffer<u32>,
    cells: Vec<Cell>,
    lanes: Vec<Lane>,
    commands: Vec<Command>,
    /// Unsignalled, each with whether it is going to fail.
    gates: Vec<(UserEvent, bool)>,
    observed: Commands,
}

fn random_programs_match_a_sequential_model(rig: &Rig) -> Result<()> {
    for seed in 0..12 {
        let mut program = Program::new(rig, seed)?;
        for _ in 0..250 {
            match program.random.u8(..25) {
                0 => program.wait(),
                _ => program.enqueue(seed)?,
            }
        }
        program.check(rig, seed)?;
    }
    Ok(())
}

impl Program {
    fn new(rig: &Rig, seed: u64) -> Result<Self> {
        let lane = |i: usize| {
            let (builder, strict) = (rig.builder(ORDERS[i % 2]), i >= 2);
            let queue = if strict { builder.strict() } else { builder }.build()?;
            Ok(Lane { queue, strict, leads: Commands::new(), all: Commands::new(), failed: false })
        };
        let lanes: Vec<Lane> = (0..4).map(lane).collect::<Result<_>>()?;
        let (buffer, cells) =
            (lanes[0].queue.zeros(CELLS)?, vec![Cell { value: Some(0), ..Cell::default() }; CELLS]);
        let (commands, gates, observed) = Default::default();
        Ok(Self { random: Rng::with_seed(seed), buffer, cells, lanes, commands, gates, observed })
    }

    fn signal_gates(&mut self) {
        self.random.shuffle(&mut self.gates);
        for (gate, fails) in self.gates.drain(..) {
            if fails { gate.fail("as planned") } else { gate.complete() }
        }
    }

    fn wait(&mut self) {
        self.signal_gates();
        if let Some(command) = self.random.choice(&self.commands).filter(|_| self.random.bool()) {
            assert_eq!(command.event.wait().is_err(), command.failed);
            self.observed.extend(&command.follows);
        } else {
            let lane = &mut self.lanes[self.random.usize(..4)];
            assert_eq!(lane.queue.finish().is_err(), std::mem::take(&mut lane.failed));
            self.observed.extend(&lane.all);
        }
    }

    /// The cells that a command reads, and those that it writes.
    fn ranges(&mut self, kind: Kind) -> [Range<usize>; 2] {
        let len = self.random.usize(1..6);
        let [a, b] =
            [(); 2].map(|()| self.random.usize(..=CELLS - len)).map(|start| start..start + len);
        match kind {
            Kind::Fill | Kind::Write => [0..0, a],
            Kind::Add => [a.clone(), a],
            Kind::Copy if a.start.abs_diff(b.start) < len => self.ranges(kind),
            Kind::Copy => [a, b],
            Kind::Marker | Kind::WaitFor => [0..0, 0..0],
        }
    }

    fn enqueue(&mut self, seed: u64) -> Result<()> {
        use Kind::{Add, Copy, Fill, Marker, WaitFor, Write};
        let kind = self
            .random
            .choice([Fill, Write, Add, Add, Add, Copy, Copy, Copy, Marker, WaitFor])
            .unwrap();
        let ([read, written], value, id) =
            (self.ranges(kind), self.random.u32(..1000), self.commands.len());
        let lane = &mut self.lanes[self.random.usize(..4)];
        let mut follows = if kind == Marker { lane.all.clone() } else { lane.leads.clone() };
        let mut failed = self.cells[read.clone()].iter().any(|cell| cell.value.is_none())
            || (kind == Marker && lane.failed);
        let mut waits = Vec::new();
        for _ in 0..self.random.usize(..3).min(id) {
            let earlier = &self.commands[id - 1 - self.random.usize(..id.min(12))];
            if !earlier.failed || self.random.u8(..4) == 0 {
                waits.push(earlier.event.clone());
                follows.extend(&earlier.follows);
                failed |= earlier.failed;
            }
        }
        if self.random.u8(..12) == 0 {
            let (gate, fails) = (UserEvent::new(), self.random.u8(..6) == 0);
            waits.push(gate.event());
            self.gates.push((gate, fails));
            failed |= fails;
        }

        let (after, from, to) = (
            lane.queue.after(&waits),
            self.buffer.slice(read.clone())?,
            self.buffer.slice(written.clone())?,
        );
        let outcome = match kind {
            Fill => after.fill(&to, value),
            Write => after.write(&to, &vec![value; to.len()]),
            Add => after.launch(add(value, &to).over(to.len())),
            Copy => after.copy(&from, &to),
            Marker => after.marker(),
            WaitFor => lane.queue.wait_for(&waits),
        };
        let writers =
            read.clone().chain(written.clone()).filter_map(|i| self.cells[i].writer.as_ref());
        let mut conflicts = writers.chain(written.clone().flat_map(|i| &self.cells[i].readers));
        let refused = lane.strict
            && conflicts
                .any(|earlier| !follows.contains(earlier) && !self.observed.contains(earlier));
        assert_eq!(
            matches!(outcome, Err(Error::Hazard { .. })),
            refused,
            "seed {seed}, command {id}: {outcome:?}"
        );
        if refused {
            return Ok(());
        }

        follows.insert(id);
        if lane.queue.order() == Order::InOrder || kind == WaitFor {
            lane.leads.extend(&follows);
        }
        lane.all.extend(&follows);
        lane.failed |= failed;
        self.commands.push(Command { event: outcome?, failed, follows });
        for (offset, i) in written.enumerate() {
            let source =
                (!read.is_empty()).then(|| &mut self.cells[read.start + offset]).and_then(|cell| {
                    cell.readers.insert(id);
                    cell.value
                });
            let result = source.unwrap_or(0) + if kind == Copy { 0 } else { value };
            self.cells[i] = Cell {
                value: (!failed).then_some(result),
                writer: Some(id),
                readers: Commands::new(),
            };
        }
        Ok(())
    }

    fn check(&mut self, rig: &Rig, seed: u64) -> Result<()> {
        self.signal_gates();
        let queue = rig.queue(Order::OutOfOrder)?;
        for (i, cell) in self.cells.iter().enumerate() {
            assert_eq!(
                queue.read(&self.buffer.slice(i..=i)?).ok().map(|values| values[0]),
                cell.value,
                "seed {seed}, cell {i}"
            );
        }
        for (id, command) in self.commands.iter().enumerate() {
            assert_eq!(command.event.wait().is_err(), command.failed, "seed {seed}, command {id}");
        }
        Ok(())
    }
}
