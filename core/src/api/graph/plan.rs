//! The batch that a graph runs. The batch is made again whenever the graph's roaming buffers have other replicas.

use std::sync::Arc;

use super::entry::Recording;
use super::infer::{self, Vertex};
use crate::api::roaming::{KeptBatch, Need, Placement};
use crate::batch::{Batch, BatchNode, Links, MAX_NATIVE_NODES, NativeGraphs};
use crate::command::Operation;
use crate::context::Context;
use crate::error::{CallSite, Result};
use crate::memory::{Access, Accesses};

pub(super) enum Plan {
    Fixed(Arc<Batch>),
    Roaming {
        vertices: Vec<Vertex>,
        /// What has to lie in one replica, for each roaming buffer.
        spans: Vec<Access>,
        graphs: Option<Arc<NativeGraphs>>,
        kept: Arc<KeptBatch>,
    },
}

impl Plan {
    /// Also says whether the driver runs it with one call. It shares the native graphs of `like` if it has the same shape.
    pub(super) fn new(
        context: &'static Context,
        site: CallSite,
        vertices: Vec<Vertex>,
        recording: &Recording,
        accesses: &[Access],
        like: Option<&Self>,
    ) -> Result<(Self, bool)> {
        let spans = infer::roaming_spans(accesses);
        let (placement, replicas) = Placement::new(context, site, &spans, Need::Device)?;
        drop(placement);
        let batch = batch(context, &vertices, recording, &replicas, like.and_then(Self::graphs))?;
        let is_native = batch.graphs.as_ref().is_some_and(|graphs| graphs.prepare(&batch));
        if spans.is_empty() {
            return Ok((Self::Fixed(batch), is_native));
        }
        let (graphs, kept) = (batch.graphs.clone(), KeptBatch::new(context));
        kept.set(replicas.into_vec(), batch);
        Ok((Self::Roaming { vertices, spans, graphs, kept }, is_native))
    }

    fn graphs(&self) -> Option<&Arc<NativeGraphs>> {
        match self {
            Self::Fixed(batch) => batch.graphs.as_ref(),
            Self::Roaming { graphs, .. } => graphs.as_ref(),
        }
    }

    /// The batch for a replay, and the graph's `accesses` in the memory that it uses.
    pub(super) fn place(
        &self,
        context: &'static Context,
        site: CallSite,
        recording: &Recording,
        accesses: &Accesses,
    ) -> Result<(Arc<Batch>, Accesses, Option<Placement<'_>>)> {
        let (vertices, spans, kept) = match self {
            Self::Fixed(batch) => return Ok((Arc::clone(batch), accesses.clone(), None)),
            Self::Roaming { vertices, spans, kept, .. } => (vertices, spans, kept),
        };
        loop {
            let (mut placement, replicas) = Placement::new(context, site, spans, Need::Device)?;
            if let Some((batch, placed)) = kept.get(&replicas).zip(placement.placed(accesses)) {
                return Ok((batch, placed, Some(placement)));
            }
            drop(placement);
            let batch = batch(context, vertices, recording, &replicas, self.graphs())?;
            kept.set(replicas.into_vec(), batch);
        }
    }
}

/// The nodes of all entries, with their edges. A vertex that only joins others gets a node that does nothing.
fn batch(
    context: &'static Context,
    vertices: &[Vertex],
    recording: &Recording,
    replicas: &[Access],
    like: Option<&Arc<NativeGraphs>>,
) -> Result<Arc<Batch>> {
    let (mut nodes, mut last_of_vertex) = (Vec::new(), Vec::new());
    for Vertex { site, entry, is_node, links, .. } in vertices {
        let mut own =
            entry.map_or(Ok(Vec::new()), |it| recording.entries[it].nodes(context, replicas))?;
        if *is_node && own.is_empty() {
            own.push(BatchNode {
                site: *site,
                operation: Operation::Nothing,
                after: Links::new(),
                memory: None,
            });
        }
        let mut after = Links::from_iter(links.iter().map(|link| last_of_vertex[link.0]));
        for node in own {
            let after = std::mem::replace(&mut after, Links::from_elem(nodes.len(), 1));
            nodes.push(BatchNode { after, ..node });
        }
        last_of_vertex.push(nodes.len().saturating_sub(1));
    }
    let new =
        || (!nodes.is_empty()).then(|| NativeGraphs::new(context.device, &nodes, MAX_NATIVE_NODES));
    let graphs = like.filter(|graphs| graphs.fits(&nodes)).cloned().or_else(new);
    Ok(Batch::new(nodes, graphs))
}
