//! Views on the host: making them, what they touch, and copies, fills, writes and reads of them.

use anabranch::prelude::*;
use anabranch::{Error, Pod, Result};

use crate::rig::{CHUNK, Rig, noise};

cases![
    blocks_steps_and_axes_have_their_elements,
    wrong_shapes_and_ranges_are_refused,
    empty_views_do_nothing,
    column_does_not_wait_for_its_neighbour,
    failure_marks_only_the_elements_of_a_view,
    guard_conflicts_only_with_the_elements_of_a_view,
    fills_take_any_element,
    graph_orders_views_by_their_elements_and_moves_them_to_other_buffers,
    graph_copies_views_of_pinned_memory,
    irregular_views_stay_correct,
    discard_clears_marks_and_is_ordered_as_a_write,
    scratch_and_uninit_can_be_recorded,
    recorded_uninit_keeps_no_failure_from_an_earlier_replay,
];

pub(crate) mod pairs {
    use super::large_views_are_copied_between_all_kinds_of_memory;
    cases![large_views_are_copied_between_all_kinds_of_memory];
}

#[kernel]
pub(crate) fn add_to(from: View<u32, 2>, mut to: ViewMut<u32, 2>) {
    let at = to.global_index();
    to[at] += from[at];
}

#[kernel]
fn spoil_view(mut values: ViewMut<u32, 1>) {
    let [len] = values.shape();
    values[[len]] = 0;
}

fn counting(queue: &Queue, len: usize) -> Result<Buffer<u32>> {
    queue.upload(&Vec::from_iter(0..len as u32))
}

fn blocks_steps_and_axes_have_their_elements(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::OutOfOrder)?;
    let whole = counting(&queue, 123)?.slice(3..)?.view([2, 3, 4, 5])?;
    let block = whole.slice((1.., ..=1, 1..3, 2..=4))?.step_by([7, 1, 1, 2])?;
    assert_eq!((block.shape(), block.len()), ([1, 2, 2, 2], 8));
    assert_eq!(queue.read_view(&block)?, [70, 72, 75, 77, 90, 92, 95, 97]);
    assert_eq!(queue.read_view(&block.transposed())?, [70, 75, 72, 77, 90, 95, 92, 97]);
    let column = whole.index_axis(0, 1)?.index_axis(2, 4)?.index_axis(1, 0)?;
    assert_eq!(queue.read_view(&column.slice(1..)?.transposed())?, [87, 107]);
    queue.write_view(&block.transposed(), &[0, 1, 2, 3, 4, 5, 6, 7])?;
    let packed = queue.zeros(8)?;
    queue.copy(&block, &packed)?;
    assert_eq!(queue.read(&packed)?, [0, 2, 1, 3, 4, 6, 5, 7]);
    Ok(())
}

fn wrong_shapes_and_ranges_are_refused(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let (buffer, other) = (counting(&queue, 12)?, counting(&queue, 12)?);
    let matrix = buffer.view([3, 4])?;
    assert_error!(buffer.view([5, 2]), Error::Shape { expected: 10, actual: 12, .. }, file!());
    assert_error!(buffer.view([usize::MAX; 4]), Error::Shape { .. });
    assert_error!(matrix.slice((.., 2..5)), Error::OutOfRange { end: 5, len: 4, .. });
    assert_error!(matrix.step_by([1, 0]), Error::InvalidArgument { .. }, "above zero");
    assert_error!(matrix.index_axis(2, 0), Error::InvalidArgument { .. }, "below 2");
    assert_error!(matrix.index_axis(0, usize::MAX), Error::OutOfRange { .. });
    assert_error!(
        queue.copy(&matrix, &other.view([4, 3])?),
        Error::ShapeMismatch { .. },
        "[3, 4]",
        "[4, 3]"
    );
    assert_error!(
        queue.write_view(&matrix, &[0; 11]),
        Error::LengthMismatch { from: 11, to: 12, .. }
    );
    let (left, middle) = (matrix.slice((.., ..2))?, matrix.slice((.., 1..3))?);
    assert_error!(
        queue.launch(add_to(&left, &middle).over(&left)),
        Error::Aliased { first: "from", second: "to", .. }
    );
    assert_eq!(queue.read_view(&matrix.step_by([usize::MAX; 2])?)?, [0]);
    Ok(())
}

fn empty_views_do_nothing(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let buffer = counting(&queue, 12)?;
    let (matrix, nothing) = (buffer.view([3, 4])?, queue.zeros::<u32>(0)?);
    for empty in
        [matrix.slice((3.., 4..))?, matrix.slice((.., ..0))?, nothing.view([0, usize::MAX])?]
    {
        queue.fill_view(&empty, 1)?;
        queue.write_view(&empty, &[])?;
        queue.copy(&empty, &empty)?;
        queue.launch(add_to(&empty, &empty).over(&empty))?;
        assert!(empty.is_empty() && queue.read_view(&empty.transposed())?.is_empty());
    }
    assert_eq!(queue.read(&buffer)?, Vec::from_iter(0..12));
    Ok(())
}

fn column_does_not_wait_for_its_neighbour(rig: &Rig) -> Result<()> {
    let (queue, gate) = (rig.queue(Order::OutOfOrder)?, UserEvent::new());
    let matrix = counting(&queue, 6)?.view([2, 3])?;
    queue.after([&gate.event()]).fill_view(&matrix.index_axis(1, 0)?, 9)?;
    let (middle, right) = (matrix.slice((.., 1..2))?, matrix.slice((.., 2..))?);
    queue.launch(add_to(&middle, &right).over(&right))?;
    assert_eq!(queue.read_view(&right)?, [3, 9]);
    let row = queue.fill_view(&matrix.slice((1.., ..2))?, 7)?;
    assert!(!row.is_complete()?);
    gate.complete();
    assert_eq!(queue.read_view(&matrix)?, [9, 1, 3, 7, 7, 9]);
    Ok(())
}

fn failure_marks_only_the_elements_of_a_view(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::OutOfOrder)?;
    let matrix = counting(&queue, 9)?.view([3, 3])?;
    queue.launch(spoil_view(&matrix.index_axis(1, 1)?).over(1))?;
    assert_eq!(queue.read_view(&matrix.step_by([1, 2])?)?, [0, 2, 3, 5, 6, 8]);
    queue.fill_view(&matrix.step_by([2, 1])?, 0)?;
    assert_eq!(queue.read_view(&matrix.index_axis(0, 2)?)?, [0; 3]);
    assert_error!(queue.read_view(&matrix.index_axis(0, 1)?), Error::KernelFault { .. });
    Ok(())
}

fn guard_conflicts_only_with_the_elements_of_a_view(rig: &Rig) -> Result<()> {
    let (queue, pinned) = (rig.queue(Order::OutOfOrder)?, rig.device.pinned::<u32>(12)?);
    let (values, matrix) = (counting(&queue, 3)?, pinned.view([3, 4])?);
    let mut guard = pinned.slice(5..8)?.write()?;
    queue.copy(&values, &matrix.index_axis(1, 0)?)?.wait()?;
    assert_error!(queue.copy(&values, &matrix.index_axis(1, 2)?), Error::Guarded { ref bytes, .. } if *bytes == (24..28));
    guard.fill(7);
    drop(guard);
    assert_eq!(*pinned.read()?, [0, 0, 0, 0, 1, 7, 7, 7, 2, 0, 0, 0]);
    Ok(())
}

fn fills_take_any_element(rig: &Rig) -> Result<()> {
    fn fill<T: Pod + PartialEq + std::fmt::Debug>(queue: &Queue, value: T) -> Result<()> {
        let (buffer, zero) = (queue.zeros::<T>(10)?, T::zeroed());
        queue.fill_view(&buffer.slice(1..)?.view([3, 3])?.slice((1.., 1..))?, value)?;
        assert_eq!(
            queue.read(&buffer)?,
            [zero, zero, zero, zero, zero, value, value, zero, value, value]
        );
        Ok(())
    }
    let queue = rig.queue(Order::InOrder)?;
    fill(&queue, 7u8).and(fill(&queue, [1u8, 2, 3])).and(fill(&queue, 0x0102u16))?;
    fill(&queue, [1f32, 2.0, 3.0]).and(fill(&queue, [5u64; 4])).and(fill(&queue, [1u32, 2, 3, 4]))
}

fn graph_orders_views_by_their_elements_and_moves_them_to_other_buffers(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::OutOfOrder)?;
    let (first, second) = (counting(&queue, 8)?, queue.zeros(8)?);
    let column = |index: usize| first.view([2, 4])?.slice((.., index..=index));
    let graph = rig.device.record(|queue| {
        queue.fill_view(&column(0)?, 10)?;
        queue.fill_view(&column(2)?, 20)?;
        queue.launch(add_to(&column(0)?, &column(1)?).over(&column(1)?)).map(drop)
    })?;
    assert_eq!(Vec::from_iter(graph.edges().iter().map(|edge| (edge.from, edge.to))), [(0, 2)]);
    let gate = UserEvent::new();
    queue.after([&gate.event()]).fill_view(&column(3)?, 30)?;
    queue.replay(&graph)?.wait()?;
    gate.complete();
    queue.replay(&graph.change().buffer(&first, &second).build()?)?;
    assert_eq!(queue.read(&first)?, [10, 11, 20, 30, 10, 15, 20, 30]);
    assert_eq!(queue.read(&second)?, [10, 10, 20, 0, 10, 10, 20, 0]);
    assert_error!(
        graph.change().buffer(&column(0)?, &column(3)?).build(),
        Error::InvalidArgument { .. }
    );
    Ok(())
}

fn graph_copies_views_of_pinned_memory(rig: &Rig) -> Result<()> {
    let (queue, [from, to]) =
        (rig.queue(Order::InOrder)?, [rig.device.pinned::<u32>(48)?, rig.device.pinned(48)?]);
    from.write()?.copy_from_slice(&Vec::from_iter(0..48));
    let (buffer, [from, result]) =
        (queue.zeros(48)?.view([6, 8])?, [from.view([6, 8])?, to.view([6, 8])?]);
    let graph = rig.device.record(|queue| {
        queue.copy(&from.slice((.., ..6))?, &buffer.slice((.., 2..))?.transposed())?;
        queue.copy(&buffer.slice((.., 2..4))?, &result.slice((.., ..2))?)?;
        queue.copy(&from.index_axis(1, 7)?, &result.index_axis(1, 2)?).map(drop)
    })?;
    queue.replay(&graph)?;
    let expected =
        Vec::from_iter((0..6).flat_map(|row| [row, 8 + row, 8 * row + 7, 0, 0, 0, 0, 0]));
    assert_eq!(*to.read()?, *expected);
    Ok(())
}

/// The pitches have no common multiple within the buffer, and there are too many rows to go through.
fn irregular_views_stay_correct(rig: &Rig) -> Result<()> {
    const LEN: usize = 20_000 * 211;
    let queue = rig.queue(Order::OutOfOrder)?;
    let (buffer, mut expected) = (queue.zeros::<u8>(LEN)?, vec![0; LEN]);
    for (value, pitch) in [(1, 211), (2, 199), (3, 197), (4, 193), (5, 211)] {
        queue.fill_view(&buffer.view([LEN])?.slice(value as usize..)?.step_by([pitch])?, value)?;
        expected[value as usize..].iter_mut().step_by(pitch).for_each(|byte| *byte = value);
    }
    assert!(queue.read(&buffer)? == expected);
    Ok(())
}

fn discard_clears_marks_and_is_ordered_as_a_write(rig: &Rig) -> Result<()> {
    let (queue, gate) = (rig.queue(Order::OutOfOrder)?, UserEvent::new());
    let (buffer, copy) = (counting(&queue, 4)?, queue.zeros(2)?);
    queue.launch(spoil_view(&buffer.slice(2..)?.view([2])?).over(1))?;
    queue.after([&gate.event()]).copy(&buffer.slice(..2)?, &copy)?;
    let discarded = queue.discard(&buffer)?;
    assert!(!discarded.is_complete()?);
    gate.complete();
    assert_eq!((queue.read(&buffer)?.len(), queue.read(&copy)?), (4, vec![0, 1]));
    queue.launch(spoil_view(&buffer.view([4])?).over(1))?;
    queue.replay(&rig.device.record(|queue| queue.discard(&buffer).map(drop))?)?;
    queue.read(&buffer).map(drop)
}

fn recorded_uninit_keeps_no_failure_from_an_earlier_replay(rig: &Rig) -> Result<()> {
    let (queue, [from, to]) = (rig.queue(Order::InOrder)?, rig.buffers([1, 0])?);
    let graph = rig.device.record(|queue| {
        let doubled = queue.uninit(from.len())?;
        queue.launch(crate::rig::sum(&from, &from, &doubled).over(from.len()))?;
        queue.copy(&doubled, &to).map(drop)
    })?;
    queue.launch(crate::rig::spoil(&from).over(1))?;
    assert_error!(queue.replay(&graph)?.wait(), Error::KernelFault { .. });
    queue.fill(&from, 2).and_then(|_| queue.replay(&graph))?;
    assert_eq!((queue.read(&to)?[0], graph.nodes().len()), (4, 2));
    Ok(())
}

fn scratch_and_uninit_can_be_recorded(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let (values, before) = (counting(&queue, 4)?.view([2, 2])?, queue.statistics().commands);
    assert_eq!((queue.uninit::<u32>(5)?.len(), queue.statistics().commands), (5, before));
    let graph = rig.device.record(|queue| {
        let (sums, turned) = (queue.scratch(4)?.view([2, 2])?, queue.uninit(4)?.view([2, 2])?);
        queue.copy(&values.transposed(), &turned)?;
        queue.launch(add_to(&turned, &sums).over(&sums))?;
        queue.launch(add_to(&sums, &values).over(&sums)).map(drop)
    })?;
    queue.replay(&graph).and_then(|_| queue.replay(&graph))?;
    assert_eq!(queue.read_view(&values)?, [0, 6, 6, 12]);
    Ok(())
}

/// Each goes from the host to one device, to the other, to pinned memory, back and to the host.
fn large_views_are_copied_between_all_kinds_of_memory(rig: &Rig) -> Result<()> {
    let [here, there] = rig.pair().map(|rig| rig.queue(Order::OutOfOrder));
    let (here, there) = (here?, there?);
    // Rows that are longer than a chunk, wide rows over several chunks, narrow rows, and many sets of rows.
    for (whole, [planes, rows, width]) in [
        ([1, 2, CHUNK + 9], [1, 2, CHUNK + 3]),
        ([2, 2100, 1030], [2, 2099, 1025]),
        ([1, 3000, 40], [1, 3000, 3]),
        ([30, 20, 40], [29, 18, 16]),
    ] {
        let (len, data) = (whole.iter().product(), noise(planes * rows * width, width));
        let [first, second, last] = [here.zeros::<u8>(len)?, there.zeros(len)?, here.zeros(len)?];
        let pinned = rig.device.pinned::<u8>(len)?;
        let block = |shift: usize| (..planes, ..rows, shift..shift + width);
        here.write_view(&first.view(whole)?.slice(block(0))?, &data)?;
        there.copy(&first.view(whole)?.slice(block(0))?, &second.view(whole)?.slice(block(1))?)?;
        there.copy(&second.view(whole)?.slice(block(1))?, &pinned.view(whole)?.slice(block(2))?)?;
        here.copy(&pinned.view(whole)?.slice(block(2))?, &last.view(whole)?.slice(block(3))?)?;
        assert!(here.read_view(&last.view(whole)?.slice(block(3))?)? == data, "{whole:?}");
        let total = |bytes: &[u8]| bytes.iter().map(|&byte| u64::from(byte)).sum::<u64>();
        let totals =
            [total(&there.read(&second)?), total(&pinned.read()?), total(&here.read(&last)?)];
        assert_eq!(totals, [total(&data); 3], "bytes between the rows of {whole:?} were written");
    }
    Ok(())
}
