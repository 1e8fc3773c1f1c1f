//! A kernel with its arguments and size, before it is enqueued.

use std::any::TypeId;
use std::fmt;

use anabranch_ir::syntax::Entry;
use anabranch_ir::{Param, Scalar, Space};
use bytemuck::Pod;
use smallvec::SmallVec;

use super::buffer::Buffer;
use super::grid::{Extent, Shape};
use crate::allocation::{Access, Accesses};
use crate::backend::Arg;
use crate::error::{Error, Result};
use crate::exec::{Compiled, KernelSource};
use crate::info::DeviceSpec;
use crate::order::Mode;

/// An argument of a kernel, as generated code passes it.
pub struct Argument(Arg, Option<Access>);

impl Argument {
    /// A scalar.
    #[inline]
    pub fn scalar<T: Scalar>(value: T) -> Self {
        Self(Arg::Scalar { bits: value.encode(), size: size_of::<T>() }, None)
    }

    /// A buffer. Its name and how it is used come from the kernel, once that is compiled.
    #[inline]
    pub fn buffer<T: Pod>(buffer: &Buffer<T>) -> Self {
        let arg = Arg::Buffer { start: buffer.address(), len: buffer.len() as u64 };
        Self(arg, Some(buffer.region.access::<T>("", Mode::ReadWrite)))
    }
}

/// Binds arguments to the kernel whose source `entry` builds. The closure's type identifies it.
#[inline]
pub fn call<F, const N: usize>(name: &'static str, entry: F, arguments: [Argument; N]) -> Call
where
    F: Fn() -> Entry + Send + Sync + 'static,
{
    // The closure captures nothing, so boxing it allocates nothing.
    let source = KernelSource { name, id: TypeId::of::<F>(), entry: Box::leak(Box::new(entry)) };
    let mut call = Call { source, args: SmallVec::new(), accesses: Accesses::new() };
    for Argument(arg, access) in arguments {
        call.args.push(arg);
        if let Some(access) = access {
            call.accesses.push(access);
        }
    }
    call
}

/// A kernel with its arguments: what calling a `#[kernel]` function returns.
#[derive(Clone)]
#[must_use = "a kernel runs only when it is given a size and passed to `Queue::launch`"]
pub struct Call {
    pub(super) source: KernelSource,
    pub(super) args: SmallVec<[Arg; 4]>,
    pub(super) accesses: Accesses,
}

impl Call {
    /// Runs exactly `items` items, in groups that the library picks.
    ///
    /// A kernel that uses barriers or shared memory needs [`Call::groups`] instead.
    #[inline]
    pub fn over(self, items: impl Extent) -> Launch {
        Launch { call: self, shape: Shape::Items(items.axes()) }
    }

    /// Runs `count` groups of `size` items each.
    #[inline]
    pub fn groups(self, count: impl Extent, size: impl Extent) -> Launch {
        Launch { call: self, shape: Shape::Groups { count: count.axes(), size: size.axes() } }
    }

    /// Takes each access's name and mode from the kernel's parameter. The macro's arguments always
    /// match those, but safe code can call what the macro calls.
    pub(super) fn bind(&mut self, compiled: &Compiled, device: DeviceSpec) -> Result<()> {
        let kernel = &compiled.kernel;
        let mut accesses = self.accesses.iter_mut();
        let matches = |((param, name), arg): ((&Param, &&'static str), &Arg)| match (*param, arg) {
            (Param::Scalar(var), Arg::Scalar { size, .. }) => kernel.vars[var.0].ty.size() == *size,
            (Param::Buffer { array, element_size, .. }, Arg::Buffer { start, .. }) => {
                accesses.next().is_some_and(|access| {
                    let array = &kernel.arrays[array.0];
                    access.name = name;
                    access.mode = if matches!(array.space, Space::Input) {
                        Mode::Read
                    } else {
                        Mode::ReadWrite
                    };
                    access.element_size == element_size && start.offset & (array.ty.size() - 1) == 0
                })
            }
            _ => false,
        };
        let mut pairs = kernel.params.iter().zip(&compiled.param_names).zip(&self.args);
        if kernel.params.len() == self.args.len() && pairs.all(matches) {
            return Ok(());
        }
        Err(Error::Compile {
            kernel: self.source.name,
            device,
            log: "its arguments do not match its parameters".into(),
        })
    }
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
