//! The streams of one queue, and the choice between them that makes it out-of-order.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::context::Context;
use super::stream::Stream;
use crate::backend::StreamOptions;
use crate::error::Result;
use crate::info::Order;
use crate::order::{Edge, Place, StreamId};

/// Kinds of work that a GPU does with separate engines, and that so get separate streams.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Engine {
    Compute,
    Upload,
    Download,
}

impl Engine {
    /// A number that stands for both.
    #[inline]
    fn with(self, stream: StreamId) -> usize {
        stream.0 << 2 | self as usize
    }

    /// Copies one way share their link, and need several streams only so that one that has to
    /// wait does not hold up the rest.
    fn max_streams(self) -> usize {
        if self == Self::Compute { 8 } else { 4 }
    }
}

pub(crate) struct StreamSet {
    pub(crate) context: &'static Context,
    pub(super) order: Order,
    /// Whether a device may copy straight to and from the memory of another.
    pub(super) peer_copies: bool,
    /// The only stream of an in-order queue, and the last resort of an out-of-order one.
    first: &'static Stream,
    /// For each engine, least recently used first.
    by_engine: Mutex<[Vec<&'static Stream>; 3]>,
    /// The id of the stream that was chosen last, and its engine, as one number.
    latest: AtomicUsize,
    /// For each of those streams, the further ones over which its replays spread.
    helpers: Mutex<Vec<(StreamId, &'static Stream)>>,
    /// The number of this queue's held commands, and the bytes that they have copied.
    pub(super) backlog: [AtomicUsize; 2],
}

impl StreamSet {
    pub(crate) fn new(
        context: &'static Context,
        order: Order,
        options: StreamOptions,
        peer_copies: bool,
    ) -> Result<Arc<Self>> {
        let first = context.take_stream(options)?;
        let by_engine = Mutex::new([vec![first], Vec::new(), Vec::new()]);
        Ok(Arc::new(Self {
            context,
            order,
            peer_copies,
            first,
            by_engine,
            latest: AtomicUsize::new(Engine::Compute.with(first.id)),
            helpers: Mutex::default(),
            backlog: Default::default(),
        }))
    }

    /// `stream` and then its helpers: `count` in all, or as many as the driver gives.
    pub(super) fn team(&self, stream: &'static Stream, count: usize) -> Vec<&'static Stream> {
        let mut helpers = self.helpers.lock();
        let known =
            helpers.iter().filter(|(helped, _)| *helped == stream.id).map(|(_, helper)| *helper);
        let mut team = Vec::from_iter([stream].into_iter().chain(known).take(count));
        while team.len() < count
            && let Ok(new) = self.context.take_stream(stream.options)
        {
            helpers.push((stream.id, new));
            team.push(new);
        }
        team
    }

    pub(super) fn has_full_stream(&self) -> bool {
        self.by_engine.lock().iter().flatten().any(|stream| stream.is_full())
    }

    /// The stream on which a command has to wait for the least that it does not depend on.
    #[inline]
    pub(super) fn choose(&self, engine: Engine, edges: &[Edge]) -> &'static Stream {
        if self.order == Order::InOrder {
            return self.first;
        }
        // A chain goes on where it is, with no lock.
        let latest = self.latest.load(Relaxed);
        for place in edges.iter().filter_map(|edge| edge.from.place()) {
            if engine.with(place.stream) == latest {
                let stream = Stream::get(place.stream);
                if stream.submitted() == place.seq {
                    return stream;
                }
            }
        }
        let stream = self.choose_among_all(engine, edges);
        self.latest.store(engine.with(stream.id), Relaxed);
        stream
    }

    /// One that ends with a predecessor, else one known to be idle, else one that ends with what a
    /// predecessor has waited for, else a new one. Only then is the driver asked for one that is idle,
    /// which costs a third of a launch. Failing that, it is the least recently used.
    fn choose_among_all(&self, engine: Engine, edges: &[Edge]) -> &'static Stream {
        let streams = &mut self.by_engine.lock()[engine as usize];
        let places = || edges.iter().filter_map(|edge| edge.from.place());
        let ends_with_predecessor = |stream: &&Stream| {
            places().any(|place| place.stream == stream.id && place.seq == stream.submitted())
        };
        let ends_before =
            |Place { stream, seq }| Stream::get(stream).first_that_precedes(seq, streams);
        let known = streams
            .iter()
            .rposition(ends_with_predecessor)
            .or_else(|| streams.iter().position(|stream| stream.finished() >= stream.submitted()))
            .or_else(|| places().take(4).find_map(ends_before));
        if known.is_none()
            && streams.len() < engine.max_streams()
            && let Ok(new) = self.context.take_stream(self.first.options)
        {
            streams.push(new);
        } else if !streams.is_empty() {
            let chosen = known.or_else(|| streams.iter().position(|stream| stream.is_idle()));
            streams[chosen.unwrap_or(0)..].rotate_left(1);
        }
        streams.last().copied().unwrap_or(self.first)
    }
}

impl Drop for StreamSet {
    fn drop(&mut self) {
        let helpers = self.helpers.get_mut().iter().map(|(_, helper)| helper);
        self.context
            .return_streams(self.by_engine.get_mut().iter().flatten().chain(helpers).copied());
    }
}
