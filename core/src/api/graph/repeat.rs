//! A graph as the body of a loop.
//!
//! The body's commands become those of the enclosing recording, between two more that start and end the loop. So order,
//! changes and roaming buffers need to know nothing of loops.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Graph;
use super::entry::{Entry, Recording};
use crate::api::request::Request;
use crate::context::Context;
use crate::error::{CallSite, Result};
use crate::memory::{Access, Accesses};
use crate::order::Role;

/// The entries that a loop has besides those of its body.
pub(super) const LOOP_ENTRIES: usize = 4;

/// What `replay_while` was asked for.
#[derive(Clone)]
pub(in crate::api) struct Repeat {
    pub(in crate::api) site: CallSite,
    pub(in crate::api) flag: Access,
    /// Above zero.
    pub(in crate::api) most: usize,
}

impl Repeat {
    fn is_same(&self, other: &Self) -> bool {
        (self.site, self.flag.position(), self.most)
            == (other.site, other.flag.position(), other.most)
    }
}

/// The latest loop that a graph has been the body of, since most programs run one loop many times.
#[derive(Default)]
pub(super) struct LatestLoop(Mutex<Option<(Repeat, Graph)>>);

impl Recording {
    /// Appends a loop, or changes nothing. The loop follows all earlier entries, and all later entries follow the loop.
    pub(super) fn add_loop(
        &mut self,
        context: &'static Context,
        body: &Self,
        Repeat { site, flag, most }: Repeat,
    ) -> Result<()> {
        let first = self.entries.len();
        let barrier = |at: usize, request: Request| {
            let mut bound = Entry::new(site, Role::WaitFor, vec![at], request);
            bound
                .lower(context)
                .map(|()| [Entry::new(site, Role::Marker, vec![], Request::Nothing), bound])
        };
        let start = barrier(first, Request::LoopStart)?;
        let inside = first + start.len();
        let end = Request::LoopEnd(Accesses::from_iter([flag]), most);
        let end = barrier(inside + body.entries.len(), end)?;
        let moved = body.entries.iter().cloned().map(|mut entry| {
            entry.waits.iter_mut().for_each(|wait| *wait += inside);
            entry
        });
        self.entries.extend(start.into_iter().chain(moved).chain(end));
        for buffer in &body.scratch {
            if !self.scratch.iter().any(|known| known.position() == buffer.position()) {
                self.scratch.push(buffer.clone());
            }
        }
        Ok(())
    }
}

impl Graph {
    /// The graph that repeats this one.
    pub(in crate::api) fn repeated(&self, repeat: Repeat) -> Result<Self> {
        let (body, latest) = (&*self.0, self.0.latest_loop.0.lock().clone());
        if let Some((_, graph)) = latest.as_ref().filter(|(known, _)| known.is_same(&repeat)) {
            return Ok(graph.clone());
        }
        let mut recording = Recording::default();
        recording.add_loop(body.context, &body.recording, repeat.clone())?;
        let like = latest.as_ref().map(|(_, graph)| &graph.0.plan);
        let graph = Self::new(body.context, repeat.site, recording, like)?;
        // The loop is kept only if that keeps no more memory alive.
        if body.accesses.iter().any(|it| Arc::ptr_eq(&it.allocation, &repeat.flag.allocation)) {
            // Dropped after the lock, since a graph may hold closures and owners of the user's.
            let _replaced = body.latest_loop.0.lock().replace((repeat, graph.clone()));
        }
        Ok(graph)
    }
}
