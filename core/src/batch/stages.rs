//! Cuts a batch at the nodes that the host has to see to: prints, and loops that the driver cannot run.

use std::sync::Arc;

use super::{Batch, BatchNode, MAX_NATIVE_NODES, NativeGraphs};
use crate::backend::Address;
use crate::command::Operation;
use crate::device::Device;

/// One step of such a batch. Each follows all those before it.
pub(crate) enum Stage {
    Run(Arc<Batch>),
    /// A launch that prints.
    Print(Box<BatchNode>),
    /// Goes back to the stage with index `start` while the flag is not zero, until there have been `most` rounds.
    Repeat {
        start: usize,
        flag: Address,
        most: usize,
        node: Box<BatchNode>,
    },
}

/// Whether a node is no part of a [`Stage::Run`].
pub(super) fn is_stage(node: &BatchNode) -> bool {
    node.operation.bounds_loop() || node.operation.prints()
}

pub(super) fn cut(device: &'static Device, nodes: &[BatchNode]) -> Vec<Stage> {
    let (mut stages, mut open_loops, mut first) = (Vec::new(), Vec::new(), 0);
    for part in nodes.split_inclusive(is_stage) {
        let bound = part.last().filter(|node| is_stage(node));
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
            Some((node, Operation::Launch { .. })) => {
                stages.push(Stage::Print(Box::new(node.clone())))
            }
            _ => open_loops.push(stages.len()),
        }
        first += part.len();
    }
    stages
}
