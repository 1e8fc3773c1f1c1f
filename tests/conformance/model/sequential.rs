//! What the rules say that a program does, worked out one command after another.

use std::collections::BTreeSet;
use std::ops::Range;

use anabranch::Order;

/// Commands, by their index in the program.
type Commands = BTreeSet<usize>;

/// Some cells of one allocation, which is known by its index.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Span {
    pub(super) area: usize,
    pub(super) cells: Range<usize>,
}

impl Span {
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.area == other.area
            && self.cells.start.max(other.cells.start) < self.cells.end.min(other.cells.end)
    }
}

/// What a command, or a node of a graph, does to memory.
#[derive(Clone, Debug)]
pub(super) enum Effect {
    Read(Span),
    Set(Span, u32),
    Add(Span, u32),
    Copy(Span, Span),
    /// Adds the first to the second.
    Accumulate(Span, Span),
}

impl Effect {
    pub(super) fn reads(&self) -> Vec<&Span> {
        match self {
            Self::Read(from) | Self::Add(from, _) | Self::Copy(from, _) => vec![from],
            Self::Accumulate(from, to) => vec![from, to],
            Self::Set(..) => Vec::new(),
        }
    }

    pub(super) fn writes(&self) -> Option<&Span> {
        match self {
            Self::Read(_) => None,
            Self::Set(to, _) | Self::Add(to, _) | Self::Copy(_, to) | Self::Accumulate(_, to) => {
                Some(to)
            }
        }
    }
}

/// How a command relates to the others of its queue.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Role {
    #[default]
    Plain,
    FirstContents,
    Marker,
    WaitFor,
}

#[derive(Debug, Default)]
pub(super) struct Request {
    pub(super) queue: usize,
    pub(super) role: Role,
    pub(super) waits: Vec<usize>,
    pub(super) effects: Vec<Effect>,
    /// Whether it fails by itself, or by a user event in its wait list.
    pub(super) fails: bool,
}

#[derive(Clone)]
struct Cell {
    /// `None` once a failed command may have written it.
    value: Option<u32>,
    writer: Option<usize>,
    readers: Commands,
}

struct Command {
    role: Role,
    failed: bool,
    /// Itself, and all that it follows by queue order and wait lists.
    follows: Commands,
}

struct Queue {
    order: Order,
    strict: bool,
    /// What the next command follows by queue order.
    leads: Commands,
    all: Commands,
    failed: bool,
}

#[derive(Default)]
pub(super) struct Model {
    areas: Vec<Vec<Cell>>,
    queues: Vec<Queue>,
    commands: Vec<Command>,
    /// What the host has waited for.
    observed: Commands,
}

impl Model {
    pub(super) fn add_queue(&mut self, order: Order, strict: bool) {
        let (leads, all) = Default::default();
        self.queues.push(Queue { order, strict, leads, all, failed: false });
    }

    /// Returns the index of this many new cells, all zero.
    pub(super) fn add_area(&mut self, len: usize) -> usize {
        self.areas.push(vec![Cell { value: Some(0), writer: None, readers: Commands::new() }; len]);
        self.areas.len() - 1
    }

    fn cells(&self, span: &Span) -> &[Cell] {
        &self.areas[span.area][span.cells.clone()]
    }

    fn cells_mut(&mut self, span: &Span) -> &mut [Cell] {
        &mut self.areas[span.area][span.cells.clone()]
    }

    /// `None` if any is marked as failed.
    pub(super) fn values(&self, span: &Span) -> Option<Vec<u32>> {
        self.cells(span).iter().map(|cell| cell.value).collect()
    }

    pub(super) fn has_failed(&self, command: usize) -> bool {
        self.commands[command].failed
    }

    /// The commands that an access to `span` has to follow.
    fn conflicts(&self, span: &Span, writes: bool) -> Commands {
        let of = |cell: &Cell| {
            Vec::from_iter(cell.readers.iter().filter(|_| writes).chain(&cell.writer).copied())
        };
        self.cells(span).iter().flat_map(of).collect()
    }

    fn follows(&self, request: &Request) -> Commands {
        let queue = &self.queues[request.queue];
        let by_queue = if request.role == Role::Marker { &queue.all } else { &queue.leads };
        let by_list = request.waits.iter().flat_map(|&wait| &self.commands[wait].follows);
        by_queue.iter().chain(by_list).copied().collect()
    }

    /// Rule 4.
    pub(super) fn is_hazard(&self, request: &Request) -> bool {
        let follows = self.follows(request);
        let accesses = request.effects.iter().flat_map(|effect| {
            effect
                .reads()
                .into_iter()
                .map(|it| (it, false))
                .chain(effect.writes().map(|it| (it, true)))
        });
        let is_ordered = |earlier: usize| {
            self.commands[earlier].role == Role::FirstContents
                || follows.contains(&earlier)
                || self.observed.contains(&earlier)
        };
        self.queues[request.queue].strict
            && !accesses.flat_map(|(span, writes)| self.conflicts(span, writes)).all(is_ordered)
    }

    /// Carries out a command that was accepted, and returns its index.
    pub(super) fn run(&mut self, request: &Request) -> usize {
        let (id, mut follows) = (self.commands.len(), self.follows(request));
        let mut failed = request.fails
            || request.waits.iter().any(|&wait| self.has_failed(wait))
            || request.role == Role::Marker && self.queues[request.queue].failed;
        for effect in &request.effects {
            failed |= !self.apply(effect, id);
        }
        for span in request.effects.iter().filter_map(Effect::writes) {
            for cell in self.cells_mut(span) {
                *cell = Cell {
                    value: cell.value.filter(|_| !failed),
                    writer: Some(id),
                    readers: Commands::new(),
                };
            }
        }
        follows.insert(id);
        let queue = &mut self.queues[request.queue];
        if queue.order == Order::InOrder || request.role == Role::WaitFor {
            queue.leads.extend(&follows);
        }
        queue.all.extend(&follows);
        queue.failed |= failed;
        self.commands.push(Command { role: request.role, failed, follows });
        id
    }

    /// Returns false if it reads what is marked as failed.
    fn apply(&mut self, effect: &Effect, id: usize) -> bool {
        let mut inputs = Vec::new();
        for span in effect.reads() {
            self.cells_mut(span).iter_mut().for_each(|cell| _ = cell.readers.insert(id));
            inputs.push(self.values(span));
        }
        let Some(inputs) = inputs.into_iter().collect::<Option<Vec<_>>>() else { return false };
        let constant =
            if let Effect::Set(_, value) | Effect::Add(_, value) = effect { *value } else { 0 };
        if let Some(to) = effect.writes() {
            for (i, cell) in self.cells_mut(to).iter_mut().enumerate() {
                cell.value =
                    Some(inputs.iter().fold(constant, |sum, input| sum.wrapping_add(input[i])));
            }
        }
        true
    }

    /// The host has learnt that a command is complete.
    pub(super) fn observe(&mut self, command: usize) {
        self.observed.extend(&self.commands[command].follows);
    }

    /// The host has waited for what stood between it and an access to `span`.
    pub(super) fn observe_access(&mut self, span: &Span, writes: bool) {
        self.conflicts(span, writes).into_iter().for_each(|command| self.observe(command));
    }

    /// The host has set these cells through a guard.
    pub(super) fn overwrite(&mut self, span: &Span, value: u32) {
        self.cells_mut(span).fill(Cell {
            value: Some(value),
            writer: None,
            readers: Commands::new(),
        });
    }

    /// Returns whether `finish` reports a failure.
    pub(super) fn finish(&mut self, queue: usize) -> bool {
        self.observed.extend(&self.queues[queue].all);
        std::mem::take(&mut self.queues[queue].failed)
    }
}
