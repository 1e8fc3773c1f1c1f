//! The kernels that copy and fill strided memory within a device.

use anabranch_lang::__private::kernel;
use anabranch_lang::Scalar;
use anabranch_lang::lang::global_id;
use bytemuck::{Pod, pod_read_unaligned};

use self::__private::{Buffer, Call};
use super::KernelSource;
use crate::backend::{Address, Arg};
use crate::memory::{Axis, Pairing, Side};

/// The most axes that a kernel goes along, and the most bytes in one launch.
const MAX_AXES: usize = 5;
const MAX_LAUNCH: usize = 1 << 30;

/// Stands in for what `#[kernel]` calls in a program, since these kernels get their memory from a command.
pub(super) mod __private {
    use std::marker::PhantomData;

    pub(super) use anabranch_lang::__private::*;

    use crate::backend::Arg;
    use crate::kernels::KernelSource;

    pub(super) type Call = (KernelSource, Vec<Arg>);
    pub(super) struct Buffer<T>(pub(super) Arg, pub(super) PhantomData<T>);

    pub(super) fn call<F: Fn() -> Entry + Send + Sync + 'static>(
        name: &'static str,
        entry: F,
    ) -> Call {
        (KernelSource::new(name, entry), Vec::new())
    }

    pub(super) fn pass_value<T: Flatten>((_, args): &mut Call, value: &T) {
        value.__flatten(&mut |ty, bits| args.push(Arg::Scalar { bits, size: ty.size() }));
    }

    pub(super) fn pass_buffer<T>((_, args): &mut Call, buffer: &Buffer<T>) {
        args.push(buffer.0);
    }
}

/// Each item copies one word, or with no source stores `value`. The axes count words, the innermost first.
///
/// # Safety
/// There is an item for each word, and the axes stay within both slices.
#[kernel(crate = "crate::kernels::strided")]
unsafe fn strided<W: Scalar + Pod, const AXES: usize, const FILLS: bool>(
    axes: [[usize; 3]; AXES],
    value: W,
    from: &[W],
    to: &mut [W],
) {
    let (mut rest, mut source, mut target) = (global_id(), 0, 0);
    #[unroll]
    for (axis, [len, from_stride, to_stride]) in axes.into_iter().enumerate() {
        let index = if axis == AXES - 1 { rest } else { rest % len };
        (source, target) = (source + index * from_stride, target + index * to_stride);
        rest /= len;
    }
    // SAFETY: passed on to the caller.
    unsafe {
        *to.get_unchecked_mut(target) = if FILLS { value } else { *from.get_unchecked(source) }
    };
}

/// A kernel with its arguments, and its number of items.
pub(crate) type StridedCall = (KernelSource, Vec<Arg>, usize);

/// The launches that copy between two places in a device's memory.
pub(crate) fn copy(from: Address, to: Address, pairing: &Pairing) -> Vec<StridedCall> {
    let mut calls = Vec::new();
    add_calls(&mut calls, [from, to], pairing, None);
    calls
}

/// The launches that write an element all over the destination of `pairing`: one for each word of the element.
pub(crate) fn fill(to: Address, pairing: &Pairing, element: &[u8]) -> Vec<StridedCall> {
    let word = word_size([to.offset, element.len()], pairing);
    let is_uniform = element.chunks(word).all(|part| element.starts_with(part));
    let element = if is_uniform { &element[..word] } else { element };
    let elements = Axis { len: pairing.run / element.len(), strides: [element.len(); 2] };
    let words = Pairing::new(word, pairing.axes.iter().copied().chain([elements]), Side::To);
    let mut calls = Vec::new();
    for (index, value) in element.chunks(word).enumerate() {
        add_calls(&mut calls, [to.add(index * word); 2], &words, Some(value));
    }
    calls
}

/// The widest word to which all is aligned.
fn word_size(offsets: [usize; 2], pairing: &Pairing) -> usize {
    let strides = pairing.axes.iter().flat_map(|axis| axis.strides);
    1 << strides.chain(offsets).fold(pairing.run | 8, |all, it| all | it).trailing_zeros()
}

fn add_calls(
    calls: &mut Vec<StridedCall>,
    ends: [Address; 2],
    pairing: &Pairing,
    value: Option<&[u8]>,
) {
    let ends_at = |offsets: [usize; 2]| [ends[0].add(offsets[0]), ends[1].add(offsets[1])];
    if pairing.axes.len() >= MAX_AXES {
        let (outer, inner) = pairing.without(0);
        let starts = (0..outer.len).map(|index| ends_at(outer.strides.map(|it| it * index)));
        return starts.for_each(|ends| add_calls(calls, ends, &inner, value));
    }
    for (offsets, chunk) in pairing.chunks(MAX_LAUNCH) {
        let ends = ends_at(offsets);
        let word = value.map_or_else(|| word_size(ends.map(|end| end.offset), &chunk), <[u8]>::len);
        let (source, args) = match word {
            1 => with_words::<u8>(ends, &chunk, value),
            2 => with_words::<u16>(ends, &chunk, value),
            4 => with_words::<u32>(ends, &chunk, value),
            _ => with_words::<u64>(ends, &chunk, value),
        };
        calls.push((source, args, chunk.size() / word));
    }
}

fn with_words<W: Scalar + Pod>(
    ends: [Address; 2],
    pairing: &Pairing,
    value: Option<&[u8]>,
) -> Call {
    let word = size_of::<W>();
    let run = Some([pairing.run / word, 1, 1]).filter(|[len, ..]| *len > 1);
    let in_words = |axis: &Axis| [axis.len, axis.strides[0] / word, axis.strides[1] / word];
    let axes = Vec::from_iter(run.into_iter().chain(pairing.axes.iter().rev().map(in_words)));
    let [from, to] = [Side::From, Side::To].map(|side| {
        let (start, len) = (ends[side as usize], (pairing.extent(side) / word) as u64);
        Buffer::<W>(Arg::Buffer { start, len }, std::marker::PhantomData)
    });
    // Each axis costs a division, and each number of them a compilation.
    match axes.len() {
        ..=2 => with_axes::<W, 2>(&axes, value, &from, &to),
        _ => with_axes::<W, MAX_AXES>(&axes, value, &from, &to),
    }
}

fn with_axes<W: Scalar + Pod, const AXES: usize>(
    axes: &[[usize; 3]],
    value: Option<&[u8]>,
    from: &Buffer<W>,
    to: &Buffer<W>,
) -> Call {
    let axes = std::array::from_fn(|axis| axes.get(axis).copied().unwrap_or([1, 0, 0]));
    // SAFETY: the slices are as long as the axes reach, and `add_calls` gives an item to each word.
    unsafe {
        match value {
            Some(value) => strided::<W, AXES, true>(axes, pod_read_unaligned(value), from, to),
            None => strided::<W, AXES, false>(axes, bytemuck::Zeroable::zeroed(), from, to),
        }
    }
}
