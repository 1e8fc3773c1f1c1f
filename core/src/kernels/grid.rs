//! Turns the size of a launch into groups that the device allows.

use anabranch_ir::{Axis, Bundle, Kernel};

use crate::backend::Grid;
use crate::error::{CallSite, Error, Limit, Result};
use crate::info::DeviceInfo;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    Items([usize; 3]),
    Groups { count: [usize; 3], size: [usize; 3] },
}

/// A launch of fewer items needs a thread for each, to fill a GPU.
const MIN_BUNDLED_ITEMS: usize = 1 << 20;

/// The most items in a group that the library picks.
const PICKED_GROUP: usize = 256;

impl Shape {
    /// The axis along which it would pay to run several items in one thread.
    #[inline]
    pub(crate) fn bundle_axis(self) -> Option<Axis> {
        match self {
            Self::Items([(MIN_BUNDLED_ITEMS..), 1, 1]) => Some(Axis::X),
            Self::Items([x, y @ (32..), z])
                if x.saturating_mul(y).saturating_mul(z) >= MIN_BUNDLED_ITEMS =>
            {
                Some(Axis::Y)
            }
            _ => None,
        }
    }

    /// The grid to launch, in groups of `max_size` items at most, or `None` if it has no items.
    #[inline(always)]
    pub(crate) fn grid(
        self,
        kernel: &Kernel,
        max_size: usize,
        info: &DeviceInfo,
        command: CallSite,
    ) -> Result<Option<Grid>> {
        let max_size = max_size.min(info.max_group_size());
        // The commonest launch is far from every limit.
        if let Self::Items([items @ 1..MIN_BUNDLED_ITEMS, 1, 1]) = self
            && !kernel.uses_groups
            && max_size.min(info.max_group_extent()[0]) >= PICKED_GROUP
        {
            return Ok(Some(Grid {
                groups: [items.div_ceil(PICKED_GROUP) as u32, 1, 1],
                group_size: [PICKED_GROUP as u32, 1, 1],
                items: [items as u64, 1, 1],
            }));
        }
        self.any_grid(kernel, max_size, info, command)
    }

    fn any_grid(
        self,
        kernel: &Kernel,
        max_size: usize,
        info: &DeviceInfo,
        command: CallSite,
    ) -> Result<Option<Grid>> {
        let (count, size) = match self {
            Self::Items(_) if kernel.uses_groups => return Err(Error::NeedsGroups { command }),
            Self::Items(mut threads) => {
                if let Some(Bundle { axis, items, .. }) = kernel.bundle {
                    threads[axis as usize] = threads[axis as usize].div_ceil(items);
                }
                let size = choose_group(threads, max_size, info);
                (each_axis(|axis| threads[axis].div_ceil(size[axis])), size)
            }
            Self::Groups { size, .. } if size.contains(&0) => {
                return Err(Error::EmptyGroup { command });
            }
            Self::Groups { count, size } => (count, size),
        };
        let product =
            |axes: [usize; 3]| axes.into_iter().map(|n| n as u128).fold(1, u128::saturating_mul);
        let device = info.spec();
        Limit::GroupSize.check(device, product(size), max_size)?;
        if kernel.uses_tiles && !product(size).is_multiple_of(kernel.subgroup_size as u128) {
            let expected = format!("whole subgroups of {}, for tiles", kernel.subgroup_size).into();
            return Err(Error::InvalidArgument { command, argument: "size", expected });
        }
        if count.contains(&0) {
            return Ok(None);
        }
        for axis in 0..3 {
            Limit::GroupExtent(axis).check(
                device,
                size[axis] as u128,
                info.max_group_extent()[axis],
            )?;
            Limit::GroupCount(axis).check(
                device,
                count[axis] as u128,
                info.max_group_count()[axis],
            )?;
        }
        Limit::Groups.check(device, product(count), info.max_group_count()[0])?;
        Limit::Items.check(device, product([count[0], size[0], 1]), info.max_items())?;
        let items = match self {
            Self::Items(items) => items,
            Self::Groups { .. } => each_axis(|axis| count[axis] * size[axis]),
        };
        Ok(Some(Grid {
            groups: each_axis(|axis| count[axis] as u32),
            group_size: each_axis(|axis| size[axis] as u32),
            items: each_axis(|axis| items[axis] as u64),
        }))
    }
}

/// Unlike `array::map`, this is always inlined, which a launch's cost shows.
#[inline(always)]
fn each_axis<T>(value: impl Fn(usize) -> T) -> [T; 3] {
    [value(0), value(1), value(2)]
}

/// One of few shapes, since some drivers compile a kernel again for each.
fn choose_group(items: [usize; 3], max_size: usize, info: &DeviceInfo) -> [usize; 3] {
    let budget = 1 << max_size.clamp(1, PICKED_GROUP).ilog2();
    let fits =
        |axis: usize, size: usize| items[axis].div_ceil(size) <= info.max_group_count()[axis];
    let rows = 8.min(budget);
    let size = match items {
        [_, 1, 1] => [budget, 1, 1],
        _ if !fits(2, 1) => [1, (budget / 64).max(1), budget.min(64)],
        _ if !fits(1, rows) => [1, budget, 1],
        [_, 1, _] => [budget, 1, 1],
        // Long runs of neighbouring addresses suit memory best.
        [(1024..), ..] if fits(1, 2) && budget >= 2 => [budget / 2, 2, 1],
        _ => [budget / rows, rows, 1],
    };
    each_axis(|axis| size[axis].min(info.max_group_extent()[axis]).max(1))
}
