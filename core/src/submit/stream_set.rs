//! The streams of one queue, and the choice between them that makes it out-of-order.

use parking_lot::Mutex;

use crate::backend::StreamOptions;
use crate::command::Engine;
use crate::context::Context;
use crate::error::Result;
use crate::info::Order;
use crate::order::{Place, StreamId};
use crate::stream::Stream;

/// Copies one way share their link, and need several streams only so that one that has to wait does not hold up the rest.
fn max_streams(engine: Engine) -> usize {
    if engine == Engine::Compute { 8 } else { 4 }
}

pub(crate) struct StreamSet {
    pub(crate) context: &'static Context,
    pub(super) order: Order,
    /// The stream of an in-order queue's commands, and the last resort of an out-of-order one.
    pub(crate) first: &'static Stream,
    /// For each engine, least recently used first.
    by_engine: Mutex<[Vec<&'static Stream>; 5]>,
    /// For each of those streams, the further ones over which its batches spread.
    helpers: Mutex<Vec<(StreamId, &'static Stream)>>,
}

impl StreamSet {
    pub(crate) fn new(
        context: &'static Context,
        order: Order,
        options: StreamOptions,
    ) -> Result<Self> {
        let first = context.take_stream(options)?;
        let by_engine = Mutex::new([vec![first], vec![], vec![], vec![], vec![]]);
        Ok(Self { context, order, first, by_engine, helpers: Mutex::default() })
    }

    /// `stream` and then its helpers: `count` in all, or as many as the driver gives.
    pub(crate) fn with_helpers(
        &self,
        stream: &'static Stream,
        count: usize,
    ) -> Vec<&'static Stream> {
        let mut helpers = self.helpers.lock();
        let known =
            helpers.iter().filter(|(helped, _)| *helped == stream.id).map(|(_, helper)| *helper);
        let mut streams = Vec::from_iter([stream].into_iter().chain(known).take(count));
        while streams.len() < count
            && let Ok(new) = self.context.take_stream(stream.options)
        {
            helpers.push((stream.id, new));
            streams.push(new);
        }
        streams
    }

    /// Whether this many operations can go to any stream without waiting for the device.
    pub(crate) fn has_room_for(&self, operations: usize) -> bool {
        let has_room = |stream: &&Stream| stream.has_room_for(operations);
        let helpers_have_room = self.helpers.lock().iter().map(|(_, helper)| helper).all(has_room);
        helpers_have_room && self.by_engine.lock().iter().flatten().all(has_room)
    }

    /// The stream on which work with these predecessors has to wait for the least that it does not depend on.
    #[inline]
    pub(super) fn choose(&self, engine: Engine, predecessors: &[Place]) -> &'static Stream {
        if self.order == Order::InOrder && !matches!(engine, Engine::Join | Engine::DelayedJoin) {
            return self.first;
        }
        self.choose_among_all(engine, predecessors)
    }

    /// One that ends with a predecessor, else one known to be idle, else one that ends with what a
    /// predecessor has waited for, else a new one. Only then is the driver asked for one that is idle,
    /// which costs a third of a launch. Failing that, it is the least recently used.
    fn choose_among_all(&self, engine: Engine, predecessors: &[Place]) -> &'static Stream {
        let streams = &mut self.by_engine.lock()[engine as usize];
        let ends_with_predecessor =
            |stream: &&Stream| stream.end().is_some_and(|end| predecessors.contains(&end));
        let has_ended =
            |stream: &&Stream| stream.end().is_some_and(|end| stream.finished() >= end.seq);
        let ends_before =
            |place: &Place| Stream::get(place.stream).first_that_precedes(place.seq, streams);
        let known = streams
            .iter()
            .rposition(ends_with_predecessor)
            .or_else(|| streams.iter().position(has_ended))
            .or_else(|| predecessors.iter().take(4).find_map(ends_before));
        if known.is_none()
            && streams.len() < max_streams(engine)
            && let Ok(new) = self.context.take_stream(self.first.options)
        {
            streams.push(new);
        } else if !streams.is_empty() {
            let is_idle = |stream: &&Stream| stream.end().is_some() && stream.is_idle();
            let chosen = known.or_else(|| streams.iter().position(is_idle));
            streams[chosen.unwrap_or(0)..].rotate_left(1);
        }
        let chosen = streams.last().copied().unwrap_or(self.first);
        chosen.claim();
        chosen
    }
}

impl Drop for StreamSet {
    fn drop(&mut self) {
        let helpers = self.helpers.get_mut().iter().map(|(_, helper)| helper);
        self.context
            .return_streams(self.by_engine.get_mut().iter().flatten().chain(helpers).copied());
    }
}
