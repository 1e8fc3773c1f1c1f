//! The simulated GPU's graphs, whose nodes run in any order that the edges allow.

use std::mem::discriminant;
use std::ptr::without_provenance_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use anabranch_core::backend::Handle;
use fastrand::Rng;
use parking_lot::Mutex;

use super::operation::Operation;

#[derive(Clone)]
struct Node {
    operation: Operation,
    /// Zero, or the number of the loop whose body it is in.
    part: usize,
    parents: usize,
    children: Vec<usize>,
}

/// A node's handle is its index.
#[derive(Clone, Default)]
pub(super) struct Graph(Vec<Node>);

/// What a graph's handle points to: a whole graph, or the body of a loop in one.
#[derive(Clone, Default)]
pub(super) struct Part {
    pub(super) whole: Arc<Mutex<Graph>>,
    pub(super) number: usize,
}

impl Graph {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn add(&mut self, part: usize, after: &[Handle], operation: Operation) -> Handle {
        let index = self.0.len();
        assert!(
            after.iter().all(|parent| self.0[parent.0.addr()].part == part),
            "an edge leaves its graph"
        );
        after.iter().for_each(|parent| self.0[parent.0.addr()].children.push(index));
        self.0.push(Node { operation, part, parents: after.len(), children: Vec::new() });
        Handle(without_provenance_mut(index))
    }
}

pub(super) struct Executable {
    graph: Mutex<Graph>,
    /// From when it is enqueued until its last node has run.
    is_running: AtomicBool,
}

impl Executable {
    pub(super) fn new(graph: Graph) -> Self {
        Self { graph: Mutex::new(graph), is_running: AtomicBool::new(false) }
    }

    pub(super) fn is_running(&self) -> bool {
        self.is_running.load(SeqCst)
    }

    /// Returns false if the operation is of another kind than the node's.
    pub(super) fn replace(&self, node: Handle, operation: Operation) -> bool {
        let kind = discriminant(&operation);
        let known = &mut self.graph.lock().0[node.0.addr()].operation;
        discriminant(&std::mem::replace(known, operation)) == kind
    }

    pub(super) fn start(self: &Arc<Self>) -> Arc<Self> {
        self.is_running.store(true, SeqCst);
        Arc::clone(self)
    }

    pub(super) fn run(&self, random: &mut Rng, mut run: impl FnMut(&Operation)) {
        run_part(&self.graph.lock().0, 0, random, &mut run);
        self.is_running.store(false, SeqCst);
    }
}

/// Of the nodes that are ready it mostly takes the latest, which a missing edge lets overtake the most.
fn run_part(nodes: &[Node], part: usize, random: &mut Rng, run: &mut dyn FnMut(&Operation)) {
    let mut waiting_for = Vec::from_iter(nodes.iter().map(|node| node.parents));
    let is_first = |index: &usize| waiting_for[*index] == 0 && nodes[*index].part == part;
    let mut ready = Vec::from_iter((0..nodes.len()).filter(is_first));
    while let Some(latest) = ready.len().checked_sub(1) {
        let chosen = if random.u8(..4) == 0 { random.usize(..=latest) } else { latest };
        let node = &nodes[ready.remove(chosen)];
        run(&node.operation);
        while let Operation::Loop(body, condition) = node.operation
            && condition.load(SeqCst)
        {
            run_part(nodes, body, random, run);
        }
        for &child in &node.children {
            waiting_for[child] -= 1;
            if waiting_for[child] == 0 {
                ready.insert(ready.partition_point(|&index| index < child), child);
            }
        }
    }
}
