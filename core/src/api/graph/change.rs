//! Makes a graph from another, with other scalars, sizes or buffers.

use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;

use super::Graph;
use super::entry::{Entry, Recording};
use crate::api::buffer::Storage;
use crate::api::launch::{Call, Launch};
use crate::api::request::Request;
use crate::api::roaming::with_room;
use crate::error::{CallSite, Error, Result};
use crate::kernels::Shape;
use crate::memory::{Access, Accesses};
use crate::order::Mode;
use crate::schedule::reclaim;

/// Changes to a graph, from [`Graph::change`]. All name what that graph has, and all apply at once.
///
/// ```
/// # use anabranch::prelude::*;
/// # let device = Device::best()?;
/// # let queue = device.queue(Order::OutOfOrder)?;
/// # #[kernel]
/// # fn add(amount: u32, values: &mut [u32]) {
/// #     values[global_id()] += amount;
/// # }
/// let (a, b) = (queue.zeros(4)?, queue.zeros(4)?);
/// let graph = device.record(|queue| queue.launch(add(1, &a).over(4)).map(drop))?;
/// queue.replay(&graph.change().scalars(add(5, &a)).buffer(&a, &b).build()?)?;
/// assert_eq!((queue.read(&a)?, queue.read(&b)?), (vec![0; 4], vec![5; 4]));
/// # Ok::<(), anabranch::Error>(())
/// ```
#[must_use = "call `build` to get the changed graph"]
pub struct Change<'a> {
    graph: &'a Graph,
    calls: Vec<NewCall>,
    buffers: Vec<(CallSite, [Access; 2])>,
    /// A call that has named a view for a buffer.
    with_view: Option<CallSite>,
}

/// What takes the place of some launches.
struct NewCall {
    site: CallSite,
    node: Option<usize>,
    call: Call,
    /// Absent if only scalars change.
    shape: Option<Shape>,
}

impl NewCall {
    /// Whether it is meant for a launch of `old`, apart from that launch's node.
    fn replaces(&self, old: &Call) -> bool {
        let memory = |access: &Access| {
            let whole = self.shape.is_none().then(|| access.footprint.clone());
            (Arc::as_ptr(&access.allocation), access.footprint.span().start, whole)
        };
        let takes_any_buffers = self.shape.is_some() && self.node.is_some();
        self.call.source.id() == old.source.id()
            && (takes_any_buffers
                || self.call.accesses.iter().map(memory).eq(old.accesses.iter().map(memory)))
    }

    /// What its argument has to be, for when it replaces nothing.
    fn unmatched(&self) -> Error {
        let (argument, expected) = match (self.shape, self.node) {
            (None, _) => {
                ("call", "of a kernel that the graph launches there, with the same buffers")
            }
            (Some(_), None) => (
                "launch",
                "of a kernel that the graph launches with slices that start at the same places",
            ),
            (Some(_), Some(_)) => ("launch", "of the kernel that the graph launches at that node"),
        };
        Error::InvalidArgument { command: self.site, argument, expected: expected.into() }
    }
}

impl<'a> Change<'a> {
    pub(super) fn new(graph: &'a Graph) -> Self {
        Self { graph, calls: Vec::new(), buffers: Vec::new(), with_view: None }
    }

    /// Gives the scalars of `call` to every launch of that kernel with just those buffers:
    /// `.scalars(saxpy(3.0, &x, &y))`.
    #[track_caller]
    pub fn scalars(self, call: Call) -> Self {
        self.with("scalars", None, call, None)
    }

    /// Like [`Change::scalars`], for the one launch that has this index in [`Graph::nodes`].
    #[track_caller]
    pub fn scalars_of(self, node: usize, call: Call) -> Self {
        self.with("scalars_of", Some(node), call, None)
    }

    /// Replaces every launch of the same kernel whose slices start at the same places. That changes the size, the scalars and
    /// the lengths of the slices: `.launch(saxpy(3.0, &x.slice(..n)?, &y.slice(..n)?).over(n))`.
    #[track_caller]
    pub fn launch(self, launch: Launch) -> Self {
        self.with("launch", None, launch.call, Some(launch.shape))
    }

    /// Puts `launch`, with any arguments, in the place of the launch of that kernel that has this index in [`Graph::nodes`].
    #[track_caller]
    pub fn launch_of(self, node: usize, launch: Launch) -> Self {
        self.with("launch_of", Some(node), launch.call, Some(launch.shape))
    }

    #[track_caller]
    fn with(
        mut self,
        name: &'static str,
        node: Option<usize>,
        call: Call,
        shape: Option<Shape>,
    ) -> Self {
        self.calls.push(NewCall { site: CallSite::here(name), node, call, shape });
        self
    }

    /// Puts `new` wherever the graph uses `old`, and a slice or a view of it wherever it uses that of `old`.
    ///
    /// Both are buffers or both pinned memory, of one length. To swap two, name both ways.
    #[track_caller]
    pub fn buffer<T: Pod, S: Storage<T>>(mut self, old: &S, new: &S) -> Self {
        let both = [old, new].map(|it| it.region().access::<T>("", Mode::Read));
        self.buffers.push((CallSite::here("buffer"), both));
        self.with_view = self.with_view.or(old.strides().and(Some(CallSite::here("buffer"))));
        self
    }

    /// Makes the graph, whose edges follow from its new buffers. Replays of the old one are unaffected.
    #[track_caller]
    pub fn build(mut self) -> Result<Graph> {
        let (old, site) = (&*self.graph.0, CallSite::here("build"));
        let Recording { mut entries, mut scratch } = old.recording.clone();
        let mut changed = vec![false; entries.len()];
        for new in &self.calls {
            let mut found = false;
            let of_node =
                |node: usize| old.entry_of_node.get(node).map_or(0..0, |index| *index..index + 1);
            for index in new.node.map_or(0..entries.len(), of_node) {
                if let Request::Launch(launch) = &old.recording.entries[index].request
                    && new.replaces(&launch.call)
                {
                    let shape = new.shape.unwrap_or(launch.shape);
                    entries[index].request =
                        Request::Launch(Launch { call: new.call.clone(), shape });
                    (changed[index], found) = (true, true);
                }
            }
            if !found {
                return Err(new.unmatched());
            }
        }
        self.check_buffers()?;
        // Graphs on other buffers are independent, which shared scratch would spoil.
        let renewed = if self.buffers.is_empty() { 0 } else { scratch.len() };
        let named = self.buffers.clone();
        let is_named = |buffer: &Access| overlapping(&named, |(_, [old, _])| old, buffer).is_some();
        for buffer in scratch[..renewed].iter_mut().filter(|buffer| !is_named(buffer)) {
            let allocate = || {
                reclaim::allocate::<u8>(old.context, &old.context.memory, buffer.footprint.len())
            };
            let new = with_room(old.context, site, allocate)?;
            let new = Access { allocation: Arc::clone(new.allocation()), ..buffer.clone() };
            self.buffers.push((site, [std::mem::replace(buffer, new.clone()), new]));
        }
        self.sort_buffers();
        for (entry, changed) in entries.iter_mut().zip(changed) {
            if self.move_accesses(entry)? || changed {
                entry.lower(old.context)?;
            }
        }
        Graph::new(old.context, site, Recording { entries, scratch }, Some(&old.plan))
    }

    /// Puts the replacements in the order of what they replace, and drops the empty ones.
    fn sort_buffers(&mut self) {
        self.buffers.retain(|(_, [old, _])| !old.footprint.is_empty());
        self.buffers.sort_by_key(|(_, [old, _])| old.position());
    }

    fn check_buffers(&mut self) -> Result<()> {
        let whole = "the buffer or the pinned memory that the view is of";
        self.with_view.map_or(Ok(()), |site| require(false, site, "old", whole))?;
        for (command, [old, new]) in &self.buffers {
            let [from, to] = [new, old].map(|it| it.footprint.len() / it.element_size);
            if from != to {
                return Err(Error::LengthMismatch { command: *command, from, to });
            }
            let is_used = to == 0
                || overlapping(&self.graph.0.accesses, |it| it, old).is_some()
                || self.graph.0.accesses.iter().any(|strided| strided.overlaps(old));
            require(is_used, *command, "old", "memory that the graph uses")?;
        }
        self.sort_buffers();
        self.buffers.array_windows().try_for_each(|[(_, [before, _]), (command, [old, _])]| {
            require(!before.overlaps(old), *command, "old", "apart from all else that is replaced")
        })
    }

    /// Says whether any of the entry's memory was replaced.
    fn move_accesses(&self, entry: &mut Entry) -> Result<bool> {
        let (mut accesses, mut moved): (Accesses, bool) =
            (entry.request.accesses().cloned().unwrap_or_default(), false);
        for access in &mut accesses {
            if let Some((site, [old, new])) =
                overlapping(&self.buffers, |(_, [old, _])| old, access)
            {
                let [old, own] = [old, &*access].map(|it| it.footprint.span());
                require(
                    old.start <= own.start && own.end <= old.end,
                    *site,
                    "old",
                    "the whole of each argument that it overlaps",
                )?;
                access.footprint =
                    access.footprint.moved_to(new.footprint.span().start + (own.start - old.start));
                (access.allocation, moved) = (Arc::clone(&new.allocation), true);
            }
        }
        entry.request.set_accesses(accesses);
        Ok(moved)
    }
}

/// One of `sorted` that overlaps `wanted`. Their spans are disjoint, and in the order of their positions.
fn overlapping<'a, T>(
    sorted: &'a [T],
    access: impl Fn(&T) -> &Access,
    wanted: &Access,
) -> Option<&'a T> {
    let end = (wanted.position().0, wanted.footprint.span().end);
    let before_end = &sorted[..sorted.partition_point(|it| access(it).position() < end)];
    let reaches =
        |it: &&T| (access(it).position().0, access(it).footprint.span().end) > wanted.position();
    before_end.iter().rev().take_while(reaches).find(|it| access(it).overlaps(wanted))
}

fn require(holds: bool, command: CallSite, argument: &'static str, expected: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::InvalidArgument { command, argument, expected: expected.into() })
    }
}

impl fmt::Debug for Change<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Change({:?})", self.graph)
    }
}
