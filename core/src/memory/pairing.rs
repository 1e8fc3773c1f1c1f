//! Which byte of a copy's source goes to which of its destination.

use std::cmp::Reverse;

use crate::order::Footprint;

/// A side of a copy, which is also its index in a pair.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    From,
    To,
}

#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub(crate) len: usize,
    /// In bytes, for each side.
    pub(crate) strides: [usize; 2],
}

/// Runs of bytes that adjoin on both sides, repeated along some axes. Offsets count from each side's first byte.
#[derive(Clone)]
pub(crate) struct Pairing {
    pub(crate) run: usize,
    /// The outermost first. None has a length of one, or could be merged with the next.
    pub(crate) axes: Vec<Axis>,
}

/// A part of a copy, and where it starts on each side.
pub(crate) type Chunk = ([usize; 2], Pairing);

impl Pairing {
    pub(crate) fn dense(size: usize) -> Self {
        Self { run: size, axes: Vec::new() }
    }

    /// It goes through the `leading` side in the order of its addresses.
    pub(crate) fn new(run: usize, axes: impl IntoIterator<Item = Axis>, leading: Side) -> Self {
        let mut axes = Vec::from_iter(axes);
        axes.sort_by_key(|axis| Reverse(axis.strides[leading as usize]));
        Self::merged(run, axes)
    }

    /// Between the same bytes of two allocations.
    pub(crate) fn of(footprint: &Footprint) -> Self {
        let axes = footprint.levels().map(|(len, pitch)| Axis { len, strides: [pitch; 2] });
        Self::merged(footprint.first_run().len(), axes.collect())
    }

    fn merged(mut run: usize, axes: Vec<Axis>) -> Self {
        if axes.iter().any(|axis| axis.len == 0) {
            return Self::dense(0);
        }
        let mut kept = Vec::<Axis>::new();
        for axis in axes.into_iter().rev().filter(|axis| axis.len > 1) {
            match kept.last_mut() {
                None if axis.strides == [run; 2] => run *= axis.len,
                Some(inner) if axis.strides == inner.strides.map(|it| it * inner.len) => {
                    inner.len *= axis.len
                }
                _ => kept.push(axis),
            }
        }
        kept.reverse();
        Self { run, axes: kept }
    }

    pub(crate) fn runs(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    /// The bytes that it copies.
    pub(crate) fn size(&self) -> usize {
        self.runs() * self.run
    }

    pub(crate) fn is_dense(&self) -> bool {
        self.axes.is_empty()
    }

    /// The bytes from a side's first to its last.
    pub(crate) fn extent(&self, side: Side) -> usize {
        let reach = |axis: &Axis| (axis.len - 1) * axis.strides[side as usize];
        self.axes.iter().map(reach).sum::<usize>() + self.run
    }

    /// The same, with the runs of one side packed in their order.
    pub(crate) fn packed(&self, side: Side) -> Self {
        let (mut axes, mut size) = (self.axes.clone(), self.run);
        for axis in axes.iter_mut().rev() {
            axis.strides[side as usize] = size;
            size *= axis.len;
        }
        Self::merged(self.run, axes)
    }

    /// Splits off the axis with this index from the others.
    pub(crate) fn without(&self, index: usize) -> (Axis, Self) {
        let mut axes = self.axes.clone();
        (axes.remove(index), Self { run: self.run, axes })
    }

    /// Visits the offsets of each run, in order.
    pub(crate) fn for_each_run(&self, mut visit: impl FnMut([usize; 2])) {
        for_each_offset(&self.axes, [0; 2], &mut visit);
    }

    /// Cuts it into parts of at most `max_size` bytes, in order. That is a power of two.
    pub(crate) fn chunks(&self, max_size: usize) -> Vec<Chunk> {
        let (mut whole, mut size) = (self.axes.len(), self.run);
        while whole > 0 && size * self.axes[whole - 1].len <= max_size {
            whole -= 1;
            size *= self.axes[whole].len;
        }
        let mut chunks = Vec::new();
        if size > max_size {
            self.for_each_run(|start| {
                let part = |at| (start.map(|it| it + at), Self::dense(max_size.min(size - at)));
                chunks.extend((0..size).step_by(max_size).map(part));
            });
        } else if let Some((cut, outer)) = self.axes[..whole].split_last() {
            for_each_offset(outer, [0; 2], &mut |start| {
                for at in (0..cut.len).step_by(max_size / size) {
                    let part = Axis { len: (max_size / size).min(cut.len - at), ..*cut };
                    let axes = [&[part], &self.axes[whole..]].concat();
                    chunks.push((moved(start, cut, at), Self::merged(self.run, axes)));
                }
            });
        } else if size > 0 {
            chunks.push(([0; 2], self.clone()));
        }
        chunks
    }
}

fn moved(start: [usize; 2], axis: &Axis, steps: usize) -> [usize; 2] {
    [start[0] + steps * axis.strides[0], start[1] + steps * axis.strides[1]]
}

fn for_each_offset(axes: &[Axis], start: [usize; 2], visit: &mut impl FnMut([usize; 2])) {
    match axes {
        [] => visit(start),
        [last] => (0..last.len).for_each(|index| visit(moved(start, last, index))),
        [outer, inner @ ..] => {
            (0..outer.len).for_each(|it| for_each_offset(inner, moved(start, outer, it), visit))
        }
    }
}

#[test]
fn chunks_pair_the_same_bytes_in_the_same_order() {
    let pairs = |chunks: Vec<Chunk>| {
        let mut all = Vec::new();
        for ([from, to], pairing) in chunks {
            pairing.for_each_run(|at| {
                all.extend((0..pairing.run).map(|byte| (from + at[0] + byte, to + at[1] + byte)));
            });
        }
        all
    };
    let axes = [(3, [1000, 9]), (5, [100, 300]), (4, [9, 40]), (1, [7, 7])];
    let whole = Pairing::new(9, axes.map(|(len, strides)| Axis { len, strides }), Side::From);
    let expected = pairs(vec![([0; 2], whole.clone())]);
    assert!(expected.len() == 540 && expected.is_sorted());
    for max_size in (0..11).map(|power| 1 << power) {
        let chunks = whole.chunks(max_size);
        assert!(chunks.iter().all(|(_, chunk)| chunk.size() <= max_size));
        assert_eq!(pairs(chunks), expected);
    }
}
