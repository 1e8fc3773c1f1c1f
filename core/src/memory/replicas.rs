//! Where the bytes of a roaming buffer are: its replicas, and which of those have each byte's latest value.
//!
//! A *move* copies bytes from one replica to another. For the order of commands it only reads those bytes, so it follows
//! their writers, and their next writers follow it. What reads its result follows it as that replica's *arrival*.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::{SmallVec, smallvec};

use super::allocation::{Allocation, Owner};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::order::{Command, Footprint, FootprintMap};

/// Counts the replicas that have been made, which is as fine a clock as evicting needs.
static CLOCK: AtomicU64 = AtomicU64::new(0);

/// A device, or else the host.
pub(crate) type Whereabouts = Option<&'static Device>;

/// A range of the buffer in a device's memory. Those of one device are disjoint.
pub(crate) struct Replica {
    owner: Owner,
    pub(crate) span: Range<usize>,
    pub(crate) last_used: u64,
    /// Whether it took the place of smaller ones.
    has_grown: bool,
}

impl Replica {
    pub(crate) fn allocation(&self) -> &Arc<Allocation> {
        self.owner.allocation()
    }
}

#[derive(Clone)]
struct Holder {
    at: Whereabouts,
    /// The move that brings the bytes, unless they were written there.
    arrival: Option<Arc<Command>>,
}

impl Holder {
    /// Why it will not have the bytes, if that is known.
    fn check(&self) -> Result<()> {
        self.at.map_or(Ok(()), |device| device.health.check())?;
        self.arrival.iter().filter(|it| it.is_done()).try_for_each(|arrival| arrival.outcome())
    }

    /// The arrival, unless it is known to have succeeded.
    fn pending(&self) -> Option<&Arc<Command>> {
        self.arrival.as_ref().filter(|it| !it.is_done() || it.has_failed())
    }
}

/// The latest value of some bytes.
#[derive(Clone)]
struct Version {
    holders: SmallVec<[Holder; 2]>,
    /// Whether they have never been written, so that a fill does for a move.
    is_zero: bool,
    /// Present if their writer waited for the program. A move that took other bytes too would hold those up.
    held_writer: Option<Arc<Command>>,
}

impl Version {
    fn sound_holders(&self) -> impl Iterator<Item = &Holder> {
        self.holders.iter().filter(|holder| holder.check().is_ok())
    }

    fn holder(&self, at: Whereabouts) -> Option<&Holder> {
        self.sound_holders().find(|holder| holder.at == at)
    }

    /// Best is one that has the bytes by now, and then one that the same driver reaches.
    fn source_for(&self, target: Whereabouts) -> Result<&Holder> {
        let backend = |at: Whereabouts| at.map(|device| device.spec().backend());
        let cost = |it: &&Holder| {
            (it.pending().is_some(), backend(it.at) != backend(target), it.at.is_none())
        };
        let loss = || self.holders.iter().find_map(|holder| holder.check().err());
        // A version always has a holder, so the last error is never used.
        self.sound_holders().min_by_key(cost).ok_or_else(|| loss().unwrap_or(Error::Forked))
    }

    fn held_writer(&self) -> Option<*const Command> {
        self.held_writer.as_ref().filter(|it| it.may_wait_for_program()).map(Arc::as_ptr)
    }

    fn is_same(&self, other: &Self) -> bool {
        let holder = |it: &Holder| (it.at, it.pending().map(Arc::as_ptr));
        (self.is_zero, self.held_writer()) == (other.is_zero, other.held_writer())
            && self.holders.iter().map(holder).eq(other.holders.iter().map(holder))
    }
}

/// A move that is yet to be enqueued.
pub(crate) struct Move {
    pub(crate) footprint: Footprint,
    /// Absent for zeroes.
    pub(crate) source: Option<Arc<Allocation>>,
    /// The move that brings those bytes to the source.
    pub(crate) arrival: Option<Arc<Command>>,
    held_writer: Option<*const Command>,
}

pub(crate) struct Replicas {
    /// The whole buffer in the host's ordinary memory, whose pages are touched only where it is a holder.
    home: Arc<Allocation>,
    size: usize,
    /// For each device, by their first bytes.
    on_devices: Vec<(&'static Device, BTreeMap<usize, Replica>)>,
    /// Bytes that have been discarded have none.
    versions: FootprintMap<Version>,
    compact_len: usize,
    pub(crate) last_written: Whereabouts,
}

impl Replicas {
    pub(super) fn new(home: Arc<Allocation>, size: usize, is_zero: bool) -> Self {
        let holders = smallvec![Holder { at: None, arrival: None }];
        let mut versions = FootprintMap::default();
        let first = Version { holders, is_zero, held_writer: None };
        versions.set(&Footprint::contiguous(0..size), Some(first), |_| {});
        Self { home, size, on_devices: Vec::new(), versions, compact_len: 0, last_written: None }
    }

    /// A device's replicas that overlap `span`, from the last to the first.
    pub(crate) fn overlapping(
        &self,
        device: &Device,
        span: Range<usize>,
    ) -> impl Iterator<Item = &Replica> {
        let own = self.on_devices.iter().find(|(known, _)| *known == device);
        let before = own.into_iter().flat_map(move |(_, all)| all.range(..span.end).rev());
        before.map(|(_, replica)| replica).take_while(move |it| it.span.end > span.start)
    }

    /// Whether no device has ever had a replica.
    pub(crate) fn has_stayed_home(&self) -> bool {
        self.on_devices.is_empty()
    }

    /// A device's replica that has room for all of `span`, which counts as used now.
    #[inline]
    pub(crate) fn covering(
        &mut self,
        device: &Device,
        span: &Range<usize>,
    ) -> Option<&Arc<Allocation>> {
        let (_, own) = self.on_devices.iter_mut().find(|(known, _)| *known == device)?;
        let (_, replica) =
            own.range_mut(..=span.start).next_back().filter(|(_, it)| it.span.end >= span.end)?;
        replica.last_used = CLOCK.load(Relaxed);
        Some(replica.owner.allocation())
    }

    /// The span of a new replica for `wanted`, which replaces the replicas that it overlaps. A replica that keeps growing
    /// gets an eighth more, so that a window which slides over the buffer does not copy all earlier bytes at each step.
    pub(crate) fn span_for(&self, device: &Device, wanted: &Range<usize>) -> Range<usize> {
        let with_overlapping = |span: Range<usize>| {
            self.overlapping(device, span.clone())
                .fold(span, |all, it| all.start.min(it.span.start)..all.end.max(it.span.end))
        };
        let mut span = with_overlapping(wanted.clone());
        if self.overlapping(device, wanted.clone()).any(|replica| replica.has_grown) {
            let more = |is_growing: bool| usize::from(is_growing) * span.len() / 8;
            let (before, after) = (more(span.start == wanted.start), more(span.end == wanted.end));
            span = with_overlapping(
                span.start.saturating_sub(before)..self.size.min(span.end + after),
            );
        }
        span
    }

    /// Adds a replica, and drops the replicas within its span. Their contents must be on the way to the new replica.
    pub(crate) fn add(&mut self, device: &'static Device, span: Range<usize>, owner: Owner) {
        let known = self.on_devices.iter().position(|(known, _)| *known == device);
        let index = known.unwrap_or_else(|| {
            self.on_devices.push((device, BTreeMap::new()));
            self.on_devices.len() - 1
        });
        let own = &mut self.on_devices[index].1;
        let has_grown = own.extract_if(span.clone(), |_, _| true).count() > 0;
        let last_used = CLOCK.fetch_add(1, Relaxed) + 1;
        own.insert(span.start, Replica { owner, span, last_used, has_grown });
    }

    /// Drops the replicas within a span. All that they alone held must be on its way to the host.
    pub(crate) fn remove(&mut self, device: &'static Device, span: Range<usize>) {
        let without = |version: Option<Version>| {
            let mut version = version?;
            // One that has failed says why the bytes are gone.
            let is_needless = version.sound_holders().any(|holder| holder.at != Some(device));
            version.holders.retain(|holder| holder.at != Some(device) || !is_needless);
            Some(version)
        };
        self.versions.update(&Footprint::contiguous(span.clone()), without, |_| {});
        for (_, own) in self.on_devices.iter_mut().filter(|(known, _)| *known == device) {
            own.extract_if(span.clone(), |_, _| true).for_each(drop);
        }
    }

    /// Whether a strided footprint fits the earlier ones well enough to be moved exactly.
    pub(crate) fn admits(&self, footprint: &Footprint) -> bool {
        self.versions.effort(footprint).is_some()
    }

    /// The moves that bring a footprint's stale bytes to `target`. `arrivals` gets those that are under way.
    #[inline]
    pub(crate) fn moves_to(
        &mut self,
        target: Whereabouts,
        footprint: &Footprint,
        arrivals: &mut Vec<Arc<Command>>,
    ) -> Result<Vec<Move>> {
        if let Some(holder) = self.versions.exact(footprint).and_then(|it| it.holder(target)) {
            arrivals.extend(holder.arrival.clone());
            return Ok(Vec::new());
        }
        self.plan(footprint, target.is_some(), |version| match version.holder(target) {
            Some(holder) => {
                arrivals.extend(holder.arrival.clone());
                None
            }
            None => Some(version.source_for(target)),
        })
    }

    /// The moves that take what a device holds within `span` out of its replicas: all of it, or what it alone holds.
    pub(crate) fn moves_from(
        &self,
        device: &'static Device,
        span: Range<usize>,
        only_unique: bool,
    ) -> Result<Vec<Move>> {
        self.plan(&Footprint::contiguous(span), false, |version| {
            let is_wanted = !only_unique || version.sound_holders().count() == 1;
            version.holder(Some(device)).filter(|_| is_wanted).map(Ok)
        })
    }

    /// The moves that must succeed before another holder has all that a device holds within `span`.
    pub(crate) fn saves(&self, device: &'static Device, span: Range<usize>) -> Vec<Arc<Command>> {
        let mut saves = Vec::new();
        self.versions.pieces(&Footprint::contiguous(span), |_, version| {
            let version = version.filter(|it| it.holder(Some(device)).is_some());
            let others = version.into_iter().flat_map(Version::sound_holders);
            let arrivals = others.filter(|it| it.at != Some(device)).map(Holder::pending);
            saves.extend(arrivals.min_by_key(Option::is_some).flatten().cloned());
        });
        saves
    }

    /// Moves for the pieces of a footprint for which `source` gives one, with neighbours joined.
    fn plan<'a>(
        &'a self,
        footprint: &Footprint,
        may_fill: bool,
        mut source: impl FnMut(&'a Version) -> Option<Result<&'a Holder>>,
    ) -> Result<Vec<Move>> {
        let mut stale = Vec::new();
        self.versions.pieces(footprint, |piece, version| {
            stale.extend(version.and_then(|version| Some((piece, version, source(version)?))));
        });
        let mut moves = Vec::new();
        for (piece, version, holder) in stale {
            let (holder, held_writer) = (holder?, version.held_writer());
            let mut add = |footprint: Footprint, source: Option<&Arc<Allocation>>| {
                let arrival = source.and(holder.pending()).cloned();
                moves.push(Move { footprint, source: source.cloned(), arrival, held_writer });
            };
            match holder.at {
                _ if version.is_zero && may_fill => add(piece, None),
                None => add(piece, Some(&self.home)),
                Some(device) => self.overlapping(device, piece.span()).for_each(|replica| {
                    let parts = piece.within(&replica.span).into_iter();
                    parts.for_each(|part| add(part, Some(replica.allocation())));
                }),
            }
        }
        Ok(joined(moves))
    }

    /// Notes that a move brings some bytes to `target`.
    pub(crate) fn arrive(&mut self, target: Whereabouts, bytes: &Footprint, by: &Arc<Command>) {
        let with_target = |version: Option<Version>| {
            let mut version = version?;
            version.holders.retain(|holder| holder.at != target);
            version.holders.push(Holder { at: target, arrival: Some(Arc::clone(by)) });
            Some(version)
        };
        self.versions.update(bytes, with_target, |_| {});
        self.compact_if_grown();
    }

    /// Notes that a command writes some bytes of one replica, which makes them stale in all others.
    #[inline]
    pub(crate) fn write(&mut self, at: Whereabouts, bytes: &Footprint, writer: &Arc<Command>) {
        let held_writer = writer.may_wait_for_program().then(|| Arc::clone(writer));
        let holders = smallvec![Holder { at, arrival: None }];
        let version = Version { holders, is_zero: false, held_writer };
        self.last_written = at;
        match self.versions.exact(bytes) {
            Some(earlier) => *earlier = version,
            None => {
                self.versions.set(bytes, Some(version), |_| {});
                self.compact_if_grown();
            }
        }
    }

    pub(crate) fn discard(&mut self, bytes: &Footprint) {
        self.versions.set(bytes, None, |_| {});
    }

    fn compact_if_grown(&mut self) {
        if self.versions.len() > 2 * self.compact_len.max(32) {
            self.versions.compact(|_| true, Version::is_same);
            self.compact_len = self.versions.len();
        }
    }
}

/// Fewer moves for the same bytes. Those with different arrivals stay apart, so that none inherits the other's failure.
fn joined(mut moves: Vec<Move>) -> Vec<Move> {
    let kind = |it: &Move| {
        (it.source.as_ref().map(Arc::as_ptr), it.arrival.as_ref().map(Arc::as_ptr), it.held_writer)
    };
    moves.sort_by_key(|it| (kind(it), it.footprint.span().start));
    let mut kept = Vec::<Move>::new();
    for mut next in moves {
        // Joining may make two that did not fit together do so.
        while let Some((index, both)) =
            kept.iter().enumerate().rev().take(4).find_map(|(index, it)| {
                let is_near = kind(it) == kind(&next);
                Some((index, it.footprint.joined(&next.footprint).filter(|_| is_near)?))
            })
        {
            next = Move { footprint: both, ..kept.remove(index) };
        }
        kept.push(next);
    }
    kept
}
