//! The native graphs of the shapes that a queue's batches have had lately.
//!
//! Building a graph costs about two launches for each node. It is paid for from what earlier graphs have saved, so no
//! sequence of shapes can cost more than a few per cent.

use std::sync::Arc;

use super::{BatchNode, NativeGraphs};
use crate::device::Device;

const MAX_SHAPES: usize = 32;

/// The most nodes in the instances of one shape. That is as far as a stream lets the host run ahead.
const MAX_NODES: usize = 512;

/// For one node: the cost of building it, and the credit for running it in a native graph or without one.
const BUILD_COST: usize = 32;
const HIT_CREDIT: usize = 8;
const MISS_CREDIT: usize = 1;

/// The nodes that a new queue may build, and the most that any may save up for.
const FIRST_NODES: usize = 128;
const MAX_SAVED_NODES: usize = 2048;

pub(crate) struct GraphCache {
    /// Least recently used first.
    shapes: Vec<Arc<NativeGraphs>>,
    credit: usize,
}

impl Default for GraphCache {
    fn default() -> Self {
        Self { shapes: Vec::new(), credit: FIRST_NODES * BUILD_COST }
    }
}

impl GraphCache {
    /// The graphs for the shape of `nodes`, and whether that has been seen before.
    pub(crate) fn find(
        &mut self,
        device: &'static Device,
        nodes: &[BatchNode],
    ) -> (Arc<NativeGraphs>, bool) {
        let known = self.shapes.iter().rposition(|shape| shape.fits(nodes));
        let graphs = known.map_or_else(
            || NativeGraphs::new(device, nodes, MAX_NODES),
            |index| self.shapes.remove(index),
        );
        self.shapes.drain(..usize::from(self.shapes.len() == MAX_SHAPES));
        self.shapes.push(Arc::clone(&graphs));
        (graphs, known.is_some())
    }

    /// Takes the cost of building this many nodes, or says that there is too little.
    pub(crate) fn pay_for(&mut self, nodes: usize) -> bool {
        self.credit.checked_sub(nodes * BUILD_COST).map(|left| self.credit = left).is_some()
    }

    pub(crate) fn note_run(&mut self, nodes: usize, is_native: bool) {
        let earned = nodes * if is_native { HIT_CREDIT } else { MISS_CREDIT };
        self.credit = (self.credit + earned).min(MAX_SAVED_NODES * BUILD_COST);
    }
}
