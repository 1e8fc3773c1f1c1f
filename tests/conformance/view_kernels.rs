//! Views in kernels.

use anabranch::prelude::*;
use anabranch::{Error, FaultKind, Result};

use crate::rig::Rig;

cases![
    each_axis_is_checked,
    functions_take_views_and_their_rows_and_blocks,
    launch_over_a_view_gives_each_item_its_index,
    struct_holds_views_and_a_slice_can_be_seen_as_one,
    own_type_may_be_called_view,
];

fn counting(queue: &Queue, len: usize) -> Result<Buffer<u32>> {
    queue.upload(&Vec::from_iter(0..len as u32))
}

fn each_axis_is_checked(rig: &Rig) -> Result<()> {
    const FIRST_LINE: u32 = line!() + 4;
    #[kernel]
    fn pick(at: &[u32], from: View<u32, 2>, to: &mut [u32]) {
        let (row, column, end) = (at[0] as usize, at[1] as usize, at[2] as usize);
        to[0] = from[[row, column]];
        to[1] = from.slice((.., ..end)).shape()[1] as u32;
        to[2] = from.row(at[3] as usize)[[0]];
    }
    let queue = rig.careful_queue()?;
    let (block, to) = (counting(&queue, 30)?.view([5, 6])?.slice((1..4, 1..3))?, queue.zeros(3)?);
    let launch =
        |at: [u32; 4]| queue.launch(pick(&queue.upload(&at)?, &block, &to).over(1))?.wait();
    launch([2, 1, 2, 1])?;
    assert_eq!(queue.read(&to)?, [20, 2, 13]);
    // All but the first would be within the buffer.
    for (at, offset, expected) in [
        ([9, 0, 0, 0], 0, (9, 3)),
        ([0, 2, 0, 0], 0, (2, 2)),
        ([0, 0, 3, 0], 1, (3, 2)),
        ([0, 0, 0, 3], 2, (3, 3)),
    ] {
        queue.discard(&to)?;
        let Err(Error::KernelFault {
            kind: FaultKind::OutOfBounds,
            file,
            line,
            bounds: Some(bounds),
            ..
        }) = launch(at)
        else {
            panic!("{at:?} does not fault");
        };
        assert_eq!(
            (file, line, (bounds.index, bounds.len)),
            (file!(), FIRST_LINE + offset, expected)
        );
    }
    Ok(())
}

#[device]
fn total(values: View<u32, 1>) -> u32 {
    (0..values.shape()[0]).map(|i| values[[i]]).sum()
}

#[device]
fn describe(from: View<u32, 3>, mut to: ViewMut<u32, 2>) {
    let plane = from.row(1);
    to[[0, 0]] = total(plane.row(2));
    to[[0, 1]] = total(plane.transposed().row(2));
    to.row_mut(0)[[2]] = total(plane.slice((1.., 1..=2)).row(1).slice(1..));
    to.slice_mut((1..2, 1..))[[0, 0]] = *from.get([0, 1, 2]).unwrap_or(&99);
    to.transposed_mut()[[0, 1]] = *from.get([0, 9, 0]).unwrap_or(&99);
    to[[1, 2]] = to.as_view().slice((2.., 3..)).shape()[1] as u32 + total(to.as_view().row(0));
}

fn functions_take_views_and_their_rows_and_blocks(rig: &Rig) -> Result<()> {
    #[kernel]
    fn run(from: View<u32, 3>, mut to: ViewMut<u32, 2>) {
        describe(from, to.reborrow());
    }
    let queue = rig.careful_queue()?;
    let whole = counting(&queue, 96)?.view([2, 6, 8])?;
    for from in
        [whole.clone(), whole.step_by([1, 2, 2])?, whole.slice((.., 1..5, 3..))?.transposed()]
    {
        let (to, mut expected) = (queue.zeros(6)?.view([3, 2])?.transposed(), [0; 6]);
        queue.launch(run(&from, &to).over(1))?;
        describe(
            View::new(&queue.read_view(&from)?, from.shape()),
            ViewMut::new(&mut expected, [2, 3]),
        );
        assert_eq!(queue.read_view(&to)?, expected);
    }
    let mut on_host = [0; 6];
    describe(View::new(&Vec::from_iter(0..18), [2, 3, 3]), ViewMut::new(&mut on_host, [2, 3]));
    assert_eq!(on_host, [48, 42, 17, 99, 5, 107]);
    Ok(())
}

fn launch_over_a_view_gives_each_item_its_index(rig: &Rig) -> Result<()> {
    #[kernel]
    fn number<const N: usize>(mut to: ViewMut<u32, N>) {
        let at = to.global_index();
        to[at] += at.iter().fold(0, |digits, index| 10 * digits + *index as u32);
    }
    fn check<const N: usize>(queue: &Queue, shape: [usize; N]) -> Result<()> {
        let view = queue.zeros(shape.iter().product())?.view(shape)?;
        queue.launch(number(&view).over(&view))?;
        let along = |outer: Vec<u32>, len: usize| {
            outer.iter().flat_map(|it| (0..len as u32).map(move |i| 10 * it + i)).collect()
        };
        assert_eq!(queue.read_view(&view)?, shape.into_iter().fold(vec![0], along));
        Ok(())
    }
    let queue = rig.careful_queue()?;
    check(&queue, [5])
        .and(check(&queue, [2, 7]))
        .and(check(&queue, [4, 2, 3]))
        .and(check(&queue, [3, 2, 5, 4]))
}

fn struct_holds_views_and_a_slice_can_be_seen_as_one(rig: &Rig) -> Result<()> {
    #[device]
    struct Pair<'a> {
        left: View<'a, [u16; 2], 2>,
        right: &'a [u32],
    }
    #[kernel]
    fn combine(pair: Pair, to: &mut [u32]) {
        let mut to = ViewMut::new(to, [2, 2]);
        let at = to.global_index();
        to[at] = u32::from(pair.left[at][1]) + View::new(pair.right, [2, 2]).transposed()[at];
    }
    let queue = rig.careful_queue()?;
    let left =
        queue.upload(&[1, 2, 3, 4, 5, 6].map(|it| [0, 10 * it]))?.view([2, 3])?.slice((.., 1..))?;
    let (pair, to) = (PairBuffers { left, right: counting(&queue, 4)? }, queue.zeros(4)?);
    queue.launch(combine(&pair, &to).over(&pair.left))?;
    assert_eq!(queue.read(&to)?, [20, 32, 51, 63]);
    assert_error!(
        queue.launch(combine(&pair, &to.slice(1..)?).over(1))?.wait(),
        Error::KernelFault { .. }
    );
    Ok(())
}

fn own_type_may_be_called_view(rig: &Rig) -> Result<()> {
    #[device]
    #[derive(Clone, Copy)]
    struct View<T, const N: usize>([T; N]);
    #[kernel]
    fn look<const N: usize>(view: View<u32, N>, to: &mut [u32]) {
        to[0] = view.0[N - 1];
    }
    let queue = rig.queue(Order::InOrder)?;
    let to = queue.zeros(1)?;
    queue.launch(look(View([1, 2]), &to).over(1))?;
    assert_eq!(queue.read(&to)?, [2]);
    Ok(())
}
