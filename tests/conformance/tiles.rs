//! Tiles that a subgroup multiplies, and asynchronous copies.

use anabranch::prelude::*;
use anabranch::{Dialect, Error, Result, TileElement};
use anabranch_ir::MatrixUnits;

use crate::rig::{Rig, cpu};
use crate::spy;

cases![
    tiles_multiply_from_buffers_and_shared_memory if Rig::is_quick,
    tile_beyond_its_view_faults,
    lanes_that_are_elsewhere_harm_nothing if Rig::is_quick,
    copies_arrive_in_sets,
];

pub(crate) mod simulated {
    use super::*;
    cases_without_rig![
        every_kind_of_unit_and_none_gives_the_product,
        sources_use_the_units,
        missing_wait_for_a_copy_is_a_race,
    ];
}

/// Adds the product of `a`, which is 16 by 32, and `b` to `c`. The second half of the depth passes through shared memory
/// in which the tiles start at `shift`, and `b`'s is transposed if `b` is.
#[kernel]
fn add_product<H: TileElement>(a: View<H, 2>, b: View<H, 2>, shift: usize, mut c: ViewMut<f32, 2>) {
    let mut memory = shared::<H, { 32 * 24 }>();
    let mut staged = ViewMut::new(&mut memory, [32, 24]);
    for at in (local_id()..256).step_by(group_size()) {
        let (row, column) = (at / 16, at % 16);
        staged[[row, shift + column]] = a[[row, 16 + column]];
        let index = if b.is_row_major() { [16 + row, column] } else { [16 + column, row] };
        staged[[16 + row, shift + column]] = b[index];
    }
    barrier();
    let (staged, mut sums) = (staged.as_view(), SumTile::load(c.as_view(), [0, 0]));
    sums.add_product(&LeftTile::load(a, [0, 0]), &RightTile::load(b, [0, 0]));
    let right = match b.is_row_major() {
        true => RightTile::load(staged, [16, shift]),
        false => RightTile::load(staged.transposed(), [shift, 16]),
    };
    sums.add_product(&LeftTile::load(staged, [0, shift]), &right);
    sums.store(&mut c, [0, 0]);
}

fn check_products<H: TileElement>(rig: &Rig, cases: &[(usize, bool)]) -> Result<()> {
    let (queue, mut random) = (rig.careful_queue()?, fastrand::Rng::with_seed(1));
    let [left, right, old] =
        [512, 512, 256].map(|len| Vec::from_iter((0..len).map(|_| random.i8(-9..=9) as f32)));
    let halves = |all: &[f32]| queue.upload(&Vec::from_iter(all.iter().map(|it| it.cast::<H>())));
    let a = halves(&left)?.view([16, 32])?;
    for &(shift, is_transposed) in cases {
        let b = if is_transposed {
            halves(&right)?.view([16, 32])?.transposed()
        } else {
            halves(&right)?.view([32, 16])?
        };
        let (c, right) = (queue.upload(&old)?.view([16, 16])?, queue.read_view(&b)?);
        queue
            .launch(add_product(&a, &b, shift, &c).groups(1, rig.device.info().subgroup_size()))?;
        let sum = |at: usize| {
            (0..32)
                .map(|k| left[at / 16 * 32 + k] * right[k * 16 + at % 16].cast::<f32>())
                .sum::<f32>()
        };
        let expected = Vec::from_iter((0..256).map(|at| old[at] + sum(at)));
        assert_eq!(queue.read_view(&c)?, expected, "at {shift}, transposed: {is_transposed}");
    }
    Ok(())
}

fn tiles_multiply_from_buffers_and_shared_memory(rig: &Rig) -> Result<()> {
    // The aligned launch comes first, since a small launch takes any variant that is safe for it.
    check_products::<f16>(rig, &[(8, false), (3, false)])?;
    check_products::<bf16>(rig, &[(8, true), (3, true)])
}

fn every_kind_of_unit_and_none_gives_the_product() -> Result<()> {
    for (lanes, units) in [(32, Some(MatrixUnits::Wmma)), (32, None), (64, None)] {
        let cpu = anabranch_cpu::with_subgroups_of(lanes);
        let (device, _) = spy::wrap(cpu, |description| description.matrix_units = units);
        tiles_multiply_from_buffers_and_shared_memory(&Rig::new(device, false))?;
    }
    Ok(())
}

fn sources_use_the_units() -> Result<()> {
    let queue = cpu(32).queue(Order::InOrder)?;
    let (a, c) = (queue.zeros::<f16>(512)?.view([16, 32])?, queue.zeros(256)?.view([16, 16])?);
    for (dialect, word) in [(Dialect::Cuda, "mma.sync"), (Dialect::Hip, "mfma_f32_16x16x16f16")] {
        assert!(
            add_product(&a, &a.transposed(), 0, &c)
                .source(dialect)
                .is_some_and(|it| it.contains(word))
        );
    }
    assert_error!(
        queue.launch(add_product(&a, &a, 0, &c).groups(1, 48)),
        Error::InvalidArgument { .. },
        "whole subgroups of 32"
    );
    Ok(())
}

#[kernel]
fn clear_tile(corner: [usize; 2], mut c: ViewMut<f32, 2>) {
    SumTile::zero().store(&mut c, corner);
}

fn tile_beyond_its_view_faults(rig: &Rig) -> Result<()> {
    let (queue, lanes) = (rig.queue(Order::InOrder)?, rig.device.info().subgroup_size());
    let whole = queue.upload(&[1.0; 20 * 40])?.view([20, 40])?;
    let (block, beside) = (whole.slice((.., ..20))?, whole.slice((.., 20..))?);
    for corner in [[0, 5], [5, 0], [usize::MAX - 7, 0]] {
        let outcome = queue.launch(clear_tile(corner, &block).groups(1, lanes))?.wait();
        assert_error!(outcome, Error::KernelFault { .. }, "out of bounds", file!());
    }
    assert_eq!(queue.read_view(&beside)?, [1.0; 400]);
    Ok(())
}

fn lanes_that_are_elsewhere_harm_nothing(rig: &Rig) -> Result<()> {
    /// Only the first subgroup is whole.
    #[kernel]
    fn square(mut c: ViewMut<f32, 3>) {
        let mut ones = shared::<f16, 256>();
        for at in (local_id()..256).step_by(group_size()) {
            ones[at] = f16::ONE;
        }
        barrier();
        if subgroup_id() > 0 && subgroup_lane() % 3 == 1 {
            return;
        }
        let (ones, mut sums) = (View::new(&ones, [16, 16]), SumTile::zero());
        sums.add_product(&LeftTile::load(ones, [0, 0]), &RightTile::load(ones, [0, 0]));
        sums.store(&mut c.row_mut(subgroup_id()), [0, 0]);
    }
    let queue = rig.queue(Order::InOrder)?;
    let c = queue.zeros(512)?;
    queue.launch(square(&c.view([2, 16, 16])?).groups(1, 2 * rig.device.info().subgroup_size()))?;
    assert_eq!(queue.read(&c)?[..256], [16.0; 256]);
    Ok(())
}

/// Reverses each of three rows of 64 elements, which all are under way before the first is used.
#[kernel]
fn reverse_rows(from: &[u32], unfinished: [usize; 3], to: &mut [u32]) {
    let mut rows = shared::<[u32; 64], 3>();
    for row in 0..3 {
        copy_async::<u32, 4>(from, row * 64 + 4 * local_id(), &mut rows[row], 4 * local_id());
        wait_for_copies(3);
    }
    for row in 0..3 {
        wait_for_copies(unfinished[row]);
        barrier();
        for at in (local_id()..64).step_by(group_size()) {
            to[row * 64 + at] = rows[row][63 - at];
        }
    }
}

fn reverse(queue: &Queue, start: usize, unfinished: [usize; 3]) -> Result<bool> {
    let (all, to) = (Vec::from_iter(1..=200), queue.zeros(192)?);
    queue.launch(
        reverse_rows(&queue.upload(&all)?.slice(start..)?, unfinished, &to).groups(1, 16),
    )?;
    Ok(queue.read(&to)?.iter().eq(all[start..][..192].chunks(64).flat_map(|row| row.iter().rev())))
}

fn copies_arrive_in_sets(rig: &Rig) -> Result<()> {
    // Each wait ends one more set, which is empty.
    assert!(
        reverse(&rig.careful_queue()?, 0, [3; 3])? && reverse(&rig.careful_queue()?, 1, [0; 3])?
    );
    Ok(())
}

fn missing_wait_for_a_copy_is_a_race() -> Result<()> {
    let queue = Rig::new(cpu(32), false).careful_queue()?;
    for unfinished in [[4, 3, 3], [9; 3]] {
        assert_error!(reverse(&queue, 0, unfinished), Error::KernelRace { .. }, "a copy to rows[");
    }
    Ok(())
}
