//! Commands that are recorded once, and replayed as one.

mod change;
mod entry;
mod infer;
mod plan;
mod recorder;
mod repeat;
pub(super) mod stray;

use std::fmt::{self, Write};
use std::sync::Arc;

pub use change::Change;
pub(super) use recorder::Recorder;
pub(super) use repeat::Repeat;

use super::roaming::Placement;
use crate::batch::Batch;
use crate::context::Context;
use crate::error::{CallSite, Error, Result};
use crate::info::DeviceSpec;
use crate::memory::{Accesses, Owner};
use crate::order::Reason;
use entry::Recording;
use plan::Plan;
use repeat::LatestLoop;

/// Commands from `Device::record`, for `Queue::replay`.
///
/// It keeps its buffers and kernels alive. It never changes: [`Graph::change`] gives another graph.
/// Any number of threads and queues may replay it at once, ordered by its data like any commands.
#[derive(Clone)]
pub struct Graph(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub(super) context: &'static Context,
    plan: Plan,
    is_native: bool,
    /// All that it touches: disjoint, and in the order of their positions.
    accesses: Accesses,
    recording: Recording,
    nodes: Vec<CallSite>,
    /// The nodes beyond these are joins.
    entry_of_node: Vec<usize>,
    edges: Vec<GraphEdge>,
    latest_loop: LatestLoop,
    _owners: Vec<Owner>,
}

/// One node of a graph must complete before another starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GraphEdge {
    /// The index of the earlier node in [`Graph::nodes`].
    pub from: usize,
    /// That of the later one.
    pub to: usize,
    /// Why.
    pub reason: Reason,
    /// If the reason is data, the name of the later node's argument.
    pub argument: Option<&'static str>,
}

impl Graph {
    /// The graph of what `commands` adds to a recorder.
    #[track_caller]
    pub(super) fn record<E: From<Error>>(
        context: &'static Context,
        commands: impl FnOnce(&Arc<Recorder>) -> Result<(), E>,
    ) -> Result<Self, E> {
        /// Ends the recording also if `commands` fails or panics.
        struct Open(Arc<Recorder>);
        impl Drop for Open {
            fn drop(&mut self) {
                self.0.end();
            }
        }
        let open = Open(Arc::new(Recorder::new(context)));
        let (outcome, stray) = stray::watch(|| commands(&open.0));
        outcome?;
        let (recording, _imports) = open.0.end();
        if let Some(stray) = stray.filter(|_| recording.entries.is_empty()) {
            stray::warn(CallSite::here("record"), stray);
        }
        Ok(Self::new(context, CallSite::here("record"), recording, None)?)
    }

    /// It shares the native graphs of `like` if it has the same shape.
    fn new(
        context: &'static Context,
        site: CallSite,
        recording: Recording,
        like: Option<&Plan>,
    ) -> Result<Self> {
        let (vertices, accesses) =
            (infer::order(&recording.entries), infer::accesses(&recording.entries));
        let mut listed =
            Vec::from_iter((0..vertices.len()).filter(|&index| vertices[index].is_node));
        listed.sort_by_key(|&index| vertices[index].entry.is_none());
        let mut node_of_vertex = vec![0; vertices.len()];
        listed.iter().enumerate().for_each(|(node, &index)| node_of_vertex[index] = node);
        let mut edges = Vec::new();
        for (vertex, &to) in
            vertices.iter().zip(&node_of_vertex).filter(|(vertex, _)| vertex.is_node)
        {
            let edge = |&(from, reason, argument): &infer::Link| GraphEdge {
                from: node_of_vertex[from],
                to,
                reason,
                argument,
            };
            edges.extend(vertex.links.iter().map(edge));
        }

        let nodes = listed.iter().map(|&index| vertices[index].site).collect();
        let entry_of_node = listed.iter().filter_map(|&index| vertices[index].entry).collect();
        let (plan, is_native) = Plan::new(context, site, vertices, &recording, &accesses, like)?;
        let _owners = accesses.iter().map(|access| Owner::new(&access.allocation)).collect();
        let inner = Inner {
            context,
            plan,
            is_native,
            accesses,
            recording,
            nodes,
            entry_of_node,
            edges,
            latest_loop: LatestLoop::default(),
            _owners,
        };
        Ok(Self(Arc::new(inner)))
    }

    /// The device on which it runs.
    pub fn device(&self) -> DeviceSpec {
        self.0.context.device.spec()
    }

    /// Its commands, in the order in which they were recorded. One that does nothing, such as a marker,
    /// is a node only if it joins more than eight others. After them come the nodes named `join`, each of which stands
    /// between over 64 commands and others that would need an edge from all of those.
    pub fn nodes(&self) -> &[CallSite] {
        &self.0.nodes
    }

    /// The order between its nodes, with no edge that others imply.
    pub fn edges(&self) -> &[GraphEdge] {
        &self.0.edges
    }

    /// The number of commands in its longest chain.
    pub fn depth(&self) -> usize {
        let own = |node: usize| usize::from(node < self.0.entry_of_node.len());
        let mut depths = Vec::from_iter((0..self.nodes().len()).map(own));
        self.edges().iter().for_each(|edge| {
            depths[edge.to] = depths[edge.to].max(depths[edge.from] + own(edge.to))
        });
        depths.into_iter().max().unwrap_or(0)
    }

    /// Whether the driver runs it with one call. If not, the library spreads its nodes over a few streams.
    pub fn is_native(&self) -> bool {
        self.0.is_native
    }

    /// The graph in Graphviz's DOT language, with the reason for each edge.
    pub fn to_dot(&self) -> String {
        let mut dot = String::from("digraph {\n    node [shape=box];\n");
        for (i, CallSite { name, location }) in self.nodes().iter().enumerate() {
            let _ = writeln!(
                dot,
                "    {i} [label={}];",
                label(&format!("{name}\n{}:{}", location.file(), location.line()))
            );
        }
        for GraphEdge { from, to, reason, argument } in self.edges() {
            let text =
                argument.map_or(reason.to_string(), |argument| format!("{reason}: {argument}"));
            let _ = writeln!(dot, "    {from} -> {to} [label={}];", label(&text));
        }
        dot + "}\n"
    }

    /// Starts to describe a graph like this one, with other scalars, sizes or buffers.
    pub fn change(&self) -> Change<'_> {
        Change::new(self)
    }
}

impl Inner {
    /// The batch and the accesses of a replay, and its roaming buffers if it has any.
    pub(super) fn place(
        &self,
        site: CallSite,
    ) -> Result<(Arc<Batch>, Accesses, Option<Placement<'_>>)> {
        self.plan.place(self.context, site, &self.recording, &self.accesses)
    }
}

/// A DOT string that shows `text` as it is.
fn label(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\n")
    )
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Graph({} nodes and {} edges on {})",
            self.nodes().len(),
            self.edges().len(),
            self.device()
        )
    }
}

#[test]
fn a_label_stays_text() {
    assert_eq!(label("C:\\new\\a \"b\" &lt;\n];"), r#""C:\\new\\a \"b\" &amp;lt;\n];""#);
}
