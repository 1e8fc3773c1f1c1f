//! Cuts a batch with loops into batches without any, for a driver that cannot run the loops itself.

use std::sync::Arc;

use super::{Batch, BatchNode, MAX_NATIVE_NODES, NativeGraphs};
use crate::backend::Address;
use crate::command::Operation;
use crate::device::Device;

/// One step of a batch with loops. Each follows all those before it.
pub(crate) enum Stage {
    Run(Arc<Batch>),
    /// Goes back to the stage with index `start` while the flag is not zero, until there have been `most` rounds.
    Repeat {
        start: usize,
        flag: Address,
        most: usize,
        node: Box<BatchNode>,
    },
}

pub(super) fn cut(device: &'static Device, nodes: &[BatchNode]) -> Vec<Stage> {
    let (mut stages, mut open_loops, mut first) = (Vec::new(), Vec::new(), 0);
    for part in nodes.split_inclusive(|node| node.operation.bounds_loop()) {
        let bound = part.last().filter(|node| node.operation.bounds_loop());
        let within_part = |node: &BatchNode| BatchNode {
            after: node.after.iter().filter_map(|earlier| earlier.checked_sub(first)).collect(),
            ..node.clone()
        };
        let own = part[..part.len() - usize::from(bound.is_some())].iter().map(within_part);
        let own = Vec::from_iter(own);
        if !own.is_empty() {
            let graphs = NativeGraphs::new(device, &own, MAX_NATIVE_NODES);
            stages.push(Stage::Run(Batch::new(own, Some(graphs))));
        }
        match bound.map(|node| (node, &node.operation)) {
            Some((node, &Operation::LoopEnd { flag, most })) => {
                let start = open_loops.pop().unwrap_or(0);
                stages.push(Stage::Repeat { start, flag, most, node: Box::new(node.clone()) });
            }
            _ => open_loops.push(stages.len()),
        }
        first += part.len();
    }
    stages
}
