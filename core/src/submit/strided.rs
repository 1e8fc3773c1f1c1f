//! Builds strided copies and fills from a device's operations.
//!
//! Within a device, a kernel does them. To and from the host, the driver copies rows. It is slow with narrow ones, so a
//! kernel packs those into scratch memory, or out of it.

use crate::backend::{Address, Rows};
use crate::command::Operation;
use crate::context::Context;
use crate::error::{CallSite, Result};
use crate::info::DeviceKind;
use crate::kernels::strided::{self, StridedCall};
use crate::kernels::{Shape, Target};
use crate::memory::{Lease, Location, Pairing, Side};

/// The most bytes that pass through one block of scratch memory.
pub(super) const CHUNK: usize = 4 << 20;

/// A GPU copies rows of this many bytes at the rate of its link.
const WIDE_ROW: usize = 512;

/// Up to this many runs are copied one by one, and up to this many sets of rows.
pub(super) const FEW: usize = 4;

/// Drivers take no larger pitch.
const MAX_PITCH: usize = 1 << 30;

/// The launches that copy within a device's own memory.
pub(super) fn within(
    context: &'static Context,
    site: CallSite,
    [from, to]: [Address; 2],
    pairing: &Pairing,
) -> Result<Vec<Operation>> {
    if pairing.is_dense() {
        return Ok(each_run([from, to].map(Location::Device), pairing));
    }
    launches(context, site, strided::copy(from, to, pairing))
}

/// The launches that write `element` all over the destination of `pairing`.
pub(crate) fn fill(
    context: &'static Context,
    site: CallSite,
    to: Address,
    pairing: &Pairing,
    element: &[u8],
) -> Result<Vec<Operation>> {
    launches(context, site, strided::fill(to, pairing, element))
}

fn launches(
    context: &'static Context,
    site: CallSite,
    calls: Vec<StridedCall>,
) -> Result<Vec<Operation>> {
    let launch = |(source, args, items): StridedCall| {
        let (variants, device) = (&context.kernel(&source)?.plain, context.device);
        let shape = Shape::Items([items, 1, 1]);
        let chosen = variants.choose(Target { source: &source, device, site }, shape, &args)?;
        Ok(chosen.map_or(Operation::Nothing, |(compiled, grid, estimate)| Operation::Launch {
            compiled,
            grid,
            args: args.into(),
            estimate,
        }))
    };
    calls.into_iter().map(launch).collect()
}

/// Whether a driver copies these rows between a device and the host about as fast as the same bytes packed.
pub(super) fn suits_driver(context: &Context, pairing: &Pairing) -> bool {
    let is_wide = pairing.run >= WIDE_ROW || context.device.info.kind() == DeviceKind::Cpu;
    pairing.runs() <= FEW || is_wide && row_copies(pairing) <= FEW
}

/// About how many operations [`by_rows`] gives.
pub(crate) fn row_copies(pairing: &Pairing) -> usize {
    pairing.runs() / pairing.axes.iter().map(|axis| axis.len).max().unwrap_or(1)
}

/// Whether packing is worth it for a copy whose `near` side is on the device, and whose other is on the host.
pub(super) fn wants_scratch(context: &Context, pairing: &Pairing, near: Side) -> bool {
    !suits_driver(context, pairing) && pairing.packed(near).runs() < pairing.runs()
}

/// The size of a block that holds any chunk of a copy. There are few sizes, so that idle blocks get used again.
pub(super) fn scratch_size(pairing: &Pairing) -> usize {
    pairing.size().min(CHUNK).next_power_of_two()
}

/// The operations that copy between a device's own memory and pinned memory, in order. `scratch` is idle memory of the
/// device with room for all bytes.
pub(super) fn across(
    context: &'static Context,
    site: CallSite,
    [from, to]: [Location; 2],
    pairing: &Pairing,
    scratch: Option<&Lease>,
) -> Result<Vec<Operation>> {
    let scratch = scratch.filter(|_| !pairing.is_dense());
    let via = scratch.map(|lease| Address { block: lease.block.handle, offset: 0 });
    let (first, second) = (|| pairing.packed(Side::To), || pairing.packed(Side::From));
    Ok(match (from, via, to) {
        (Location::Device(from), Some(via), _) => [
            within(context, site, [from, via], &first())?,
            by_rows([Location::Device(via), to], &second()),
        ]
        .concat(),
        (_, Some(via), Location::Device(to)) => [
            by_rows([from, Location::Device(via)], &first()),
            within(context, site, [via, to], &second())?,
        ]
        .concat(),
        _ => by_rows([from, to], pairing),
    })
}

/// One copy of rows for each step along all axes but the longest.
pub(crate) fn by_rows([from, to]: [Location; 2], pairing: &Pairing) -> Vec<Operation> {
    let axes = pairing.axes.iter().enumerate();
    let allowed = axes.filter(|(_, axis)| axis.strides.iter().all(|pitch| *pitch <= MAX_PITCH));
    let longest = allowed.max_by_key(|(_, axis)| axis.len).filter(|_| pairing.runs() > FEW);
    let Some((axis, rest)) = longest.map(|(index, _)| pairing.without(index)) else {
        return each_run([from, to], pairing);
    };
    let (rows, mut all) =
        (Rows { width: rest.run, count: axis.len, pitches: axis.strides }, Vec::new());
    rest.for_each_run(|at| {
        all.push(Operation::Rows { from: from.add(at[0]), to: to.add(at[1]), rows })
    });
    all
}

pub(super) fn each_run([from, to]: [Location; 2], pairing: &Pairing) -> Vec<Operation> {
    let (size, mut all) = (pairing.run, Vec::new());
    pairing.for_each_run(|at| {
        all.push(Operation::Copy { from: from.add(at[0]), to: to.add(at[1]), size })
    });
    all
}
