//! Transposes a matrix by way of tiles in shared memory, so that both loads and stores go along rows.

use anabranch::prelude::*;
use anabranch::{After, Result};

use crate::steps::Steps;

/// The number of neighbours in an access.
const WIDTH: usize = 4;

/// Writes to `to` the transpose of `from`, which has `rows` rows of `columns` elements.
#[track_caller]
pub fn transpose<'q, T: Number>(
    queue: impl Into<After<'q>>,
    from: &Buffer<T>,
    [rows, columns]: [usize; 2],
    to: &Buffer<T>,
) -> Result<Event> {
    let mut steps = Steps::new("transpose", queue);
    steps.check_len("from", from, &[rows, columns])?;
    steps.check_len("to", to, &[columns, rows])?;
    let (from, to) = (from.view([rows, columns])?, to.view([columns, rows])?);
    let (call, side) =
        match size_of::<[[T; 65]; 64]>() <= steps.device().max_shared_memory().min(32 << 10) {
            true => (transpose_tiles::<T, 64, 65>(&from, &to), 64),
            false => (transpose_tiles::<T, 32, 33>(&from, &to), 32),
        };
    // Tiles are numbered along one axis, whose limit is the highest.
    steps.launch(call, rows.div_ceil(side) * columns.div_ceil(side), steps.items_up_to(256))
}

/// The spare column in a `PITCH` puts the elements of a column in different banks.
#[kernel]
fn transpose_tiles<T: Number, const SIDE: usize, const PITCH: usize>(
    from: View<T, 2>,
    mut to: ViewMut<T, 2>,
) {
    let mut tile = shared::<[T; PITCH], SIDE>();
    let [rows, columns] = from.shape();
    // Neighbouring groups store to neighbouring places.
    let down = rows.div_ceil(SIDE);
    let (top, left) = (group_id() % down * SIDE, group_id() / down * SIDE);
    let is_whole = top + SIDE <= rows && left + SIDE <= columns;
    let turns = SIDE * SIDE / WIDTH / group_size();
    let place = |turn: usize| {
        let at = (turn * group_size() + local_id()) * WIDTH;
        (at / SIDE, at % SIDE)
    };
    if is_whole {
        #[unroll(4)]
        for turn in 0..turns {
            let (y, x) = place(turn);
            tile[y][x..x + WIDTH].copy_from_slice(&from.load_vector::<WIDTH>([top + y, left + x]));
        }
    } else {
        for at in (local_id()..SIDE * SIDE).step_by(group_size()) {
            let (y, x) = (at / SIDE, at % SIDE);
            tile[y][x] = from.get([top + y, left + x]).copied().unwrap_or(T::ZERO);
        }
    }
    barrier();
    if is_whole {
        #[unroll(4)]
        for turn in 0..turns {
            let (y, x) = place(turn);
            to.store_vector::<WIDTH>([left + y, top + x], std::array::from_fn(|i| tile[x + i][y]));
        }
    } else {
        for at in (local_id()..SIDE * SIDE).step_by(group_size()) {
            let (y, x) = (at / SIDE, at % SIDE);
            if let Some(element) = to.get_mut([left + y, top + x]) {
                *element = tile[x][y];
            }
        }
    }
}
