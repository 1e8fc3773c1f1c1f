//! A kernel with its arguments and size, before it is enqueued.

use std::fmt;

use anabranch_ir::{Dialect, Param, console};

use super::extent::Extent;
use crate::backend::{Address, Arg, Handle};
use crate::command::{Args, Operation, check_owner};
use crate::context::Context;
use crate::error::{CallSite, Error, Limit, Result};
use crate::info::DeviceInfo;
use crate::kernels::{KernelSource, Lowered, Shape, Target, for_any_launch};
use crate::memory::Accesses;
use crate::order::Mode;

/// A kernel with its arguments: what calling a `#[kernel]` function returns.
#[derive(Clone)]
#[must_use = "a kernel runs only when it is given a size and passed to `Queue::launch`"]
pub struct Call {
    pub(super) source: KernelSource,
    pub(super) args: Args,
    pub(super) accesses: Accesses,
}

impl Call {
    /// Runs exactly `items` items, in groups that the library picks.
    ///
    /// A native kernel, or one that uses group operations or shared memory, needs [`Call::groups`] instead.
    #[inline]
    pub fn over(self, items: impl Extent) -> Launch {
        Launch { call: self, shape: Shape::Items(items.axes()) }
    }

    /// Runs `count` groups of `size` items each.
    #[inline]
    pub fn groups(self, count: impl Extent, size: impl Extent) -> Launch {
        Launch { call: self, shape: Shape::Groups { count: count.axes(), size: size.axes() } }
    }

    /// What errors and traces call the launch, in place of the kernel's name. With `#[track_caller]`, that lets a
    /// function report its launches as its caller's own call.
    #[inline]
    pub fn named(mut self, name: &'static str) -> Self {
        self.source.name = name;
        self
    }

    /// The kernel's source in one of the drivers' languages, for people to read. No such driver need be there.
    ///
    /// It is the variant that is safe for any launch. Subgroups have 32 lanes in CUDA C, 64 in HIP and one in OpenCL C. A native kernel has only
    /// the sources that it was declared with.
    pub fn source(&self, dialect: Dialect) -> Option<String> {
        self.source
            .text(dialect, dialect.usual_subgroup_size(), &|kernel| Some(for_any_launch(kernel)))
    }

    /// Completes each argument from the kernel's parameter. The macro's arguments always match those,
    /// but safe code can call what the macro calls.
    #[inline(always)]
    fn bind(&mut self, lowered: &Lowered, info: &DeviceInfo, command: CallSite) -> Result<()> {
        let (kernel, device) = (&lowered.plain.kernel, info.spec());
        let mismatch = || {
            let log = "its arguments do not match its parameters".into();
            Error::Compile { kernel: command.name, device, log }
        };
        if kernel.params.len() != self.args.len() + usize::from(kernel.prints) {
            return Err(mismatch());
        }
        let (mut accesses, mut shared) = (self.accesses.iter_mut(), 0);
        for (param, arg) in kernel.params.iter().zip(&mut self.args) {
            match (param, arg) {
                (Param::Scalar(var), Arg::Scalar { size, .. })
                    if kernel.vars[var.0].ty.size() == *size => {}
                (Param::Input(slice) | Param::Output(slice), Arg::Buffer { start, len }) => {
                    let is_aligned = start.offset & (slice.align - 1) == 0;
                    let access = accesses
                        .next()
                        .filter(|it| is_aligned && it.element_size == slice.element_size);
                    let access = access.ok_or_else(mismatch)?;
                    access.name = slice.name;
                    access.mode =
                        if matches!(param, Param::Input(_)) { Mode::Read } else { Mode::ReadWrite };
                    if kernel.native.is_some() {
                        check_native_start(start.offset, slice.name, info, command)?;
                        *len = access.footprint.len() as u64;
                    }
                }
                (Param::Shared(slice), Arg::Shared { len, size }) => {
                    let bytes =
                        (u128::from(*len) * slice.element_size as u128).max(1).next_multiple_of(16);
                    shared += bytes;
                    let total = shared + lowered.shared_bytes as u128;
                    Limit::SharedMemory.check(device, total, info.max_shared_memory())?;
                    *size = bytes as usize;
                }
                _ => return Err(mismatch()),
            }
        }
        if kernel.prints {
            // The console gets its memory when the launch is run.
            let start = Address { block: Handle::NULL, offset: 0 };
            self.args.push(Arg::Buffer { start, len: console::WORDS as u64 });
        }
        Ok(())
    }
}

#[inline(never)]
fn check_native_start(
    offset: usize,
    argument: &'static str,
    info: &DeviceInfo,
    command: CallSite,
) -> Result<()> {
    let (alignment, device) = (info.description.native_alignment, info.spec());
    if offset.is_multiple_of(alignment) {
        return Ok(());
    }
    let expected = format!(
        "a slice that starts at a multiple of {alignment} bytes, for a native kernel on {device}"
    );
    Err(Error::InvalidArgument { command, argument, expected: expected.into() })
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Call({})", self.source.name)
    }
}

/// A kernel with its arguments and its size, for `Queue::launch`.
#[derive(Clone, Debug)]
#[must_use = "a kernel runs only when it is passed to `Queue::launch`"]
pub struct Launch {
    pub(super) call: Call,
    pub(super) shape: Shape,
}

impl Launch {
    /// Checks the launch for a device, compiles the kernel unless there are no items, and moves the arguments into the
    /// result.
    #[inline]
    pub(super) fn take_operation(
        &mut self,
        context: &'static Context,
        site: CallSite,
    ) -> Result<Operation> {
        let (lowered, device) = (context.kernel(&self.call.source)?, context.device);
        self.call.bind(lowered, &device.info, site)?;
        check_owner(device, site, &self.call.accesses)?;
        let target = Target { source: &self.call.source, device, site };
        // Bundles are only an optimisation, so the limits of the kernel as it was written apply to a bundled launch too.
        let chosen = if let Some(axis) = self.shape.bundle_axis()
            && let Some(bundled) = lowered.bundled(axis, &device.info)
            && self.shape.grid(&lowered.plain.kernel, usize::MAX, &device.info, site).is_ok()
            && let Ok(chosen) = bundled.choose(target, self.shape, &self.call.args)
        {
            chosen
        } else {
            lowered.plain.choose(target, self.shape, &self.call.args)?
        };
        let Some((compiled, grid, estimate)) = chosen else { return Ok(Operation::Nothing) };
        Ok(Operation::Launch {
            compiled,
            grid,
            args: std::mem::take(&mut self.call.args),
            estimate,
        })
    }
}
