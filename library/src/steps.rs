//! Enqueues the commands of one call, each after the one before it and all under the call's name.

use anabranch::prelude::*;
use anabranch::{After, Call, DeviceInfo, DeviceKind, Error, Extent, Limit, Pod, Result};

pub(crate) struct Steps<'q> {
    name: &'static str,
    queue: After<'q>,
    latest: Option<Event>,
    /// Pairs of a kernel's name for an argument, and the caller's.
    names: &'static [[&'static str; 2]],
}

impl<'q> Steps<'q> {
    pub(crate) fn new(name: &'static str, queue: impl Into<After<'q>>) -> Self {
        Self { name, queue: queue.into(), latest: None, names: &[] }
    }

    /// Has errors use the second name of each pair, where a kernel's parameter has the first.
    pub(crate) fn rename(&mut self, names: &'static [[&'static str; 2]]) {
        self.names = names;
    }

    pub(crate) fn device(&self) -> &DeviceInfo {
        self.queue.device_info()
    }

    /// The most items, up to `wanted`, that a group can have along x. It is a power of two if `wanted` is.
    pub(crate) fn items_up_to(&self, wanted: usize) -> usize {
        let most = self.device().max_group_size().min(self.device().max_group_extent()[0]);
        wanted.min(1 << most.max(1).ilog2())
    }

    /// The size of group for a kernel whose subgroups work by themselves.
    pub(crate) fn group_size(&self) -> usize {
        match (self.device().subgroup_size(), self.device().kind()) {
            // A thread runs one group at a time.
            (1, DeviceKind::Cpu) => self.items_up_to(16),
            (1, _) => self.items_up_to(64),
            _ => self.items_up_to(256),
        }
    }

    /// The number of subgroups in such a group.
    pub(crate) fn subgroups(&self) -> usize {
        self.group_size().div_ceil(self.device().subgroup_size())
    }

    /// Memory with any contents, for the steps to pass things on in.
    #[track_caller]
    pub(crate) fn temporary<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.queue.uninit(len)
    }

    #[track_caller]
    pub(crate) fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.queue.scratch(len)
    }

    #[track_caller]
    pub(crate) fn launch(
        &mut self,
        call: Call,
        groups: impl Extent,
        size: impl Extent,
    ) -> Result<Event> {
        let launch = call.named(self.name).groups(groups, size);
        match self.queue.and(&self.latest).launch(launch) {
            Ok(event) => Ok(self.latest.insert(event).clone()),
            Err(error) => Err(self.in_callers_terms(error)),
        }
    }

    #[track_caller]
    fn in_callers_terms(&self, mut error: Error) -> Error {
        let rename = |name: &mut &'static str| {
            *name = self.names.iter().find(|pair| pair[0] == *name).map_or(name, |pair| pair[1]);
        };
        match &mut error {
            Error::Aliased { first, second, .. } => [first, second].into_iter().for_each(rename),
            Error::WrongDevice { argument, .. } => rename(argument),
            Error::LimitExceeded { limit: Limit::LocalArrays, .. } => {
                let expected = format!("of smaller elements: an item holds several, and {error}");
                return Error::invalid_argument(self.name, "values", &expected);
            }
            _ => {}
        }
        error
    }

    /// Launches at least this many subgroups.
    #[track_caller]
    pub(crate) fn launch_subgroups(&mut self, call: Call, subgroups: usize) -> Result<Event> {
        self.launch(call, subgroups.div_ceil(self.subgroups()), self.group_size())
    }

    /// Launches at least this many items.
    #[track_caller]
    pub(crate) fn launch_items(&mut self, call: Call, items: usize) -> Result<Event> {
        let size = self.items_up_to(256);
        self.launch(call, items.div_ceil(size), size)
    }

    #[track_caller]
    pub(crate) fn copy<T: Number>(&mut self, from: &Buffer<T>, to: &Buffer<T>) -> Result<Event> {
        self.launch_items(copy(from, to), to.len())
    }

    /// Checks that a buffer has as many elements as the product of `extents`.
    #[track_caller]
    pub(crate) fn check_len<T: Pod>(
        &self,
        argument: &'static str,
        buffer: &Buffer<T>,
        extents: &[usize],
    ) -> Result<()> {
        let expected = extents.iter().fold(1u128, |all, &len| all.saturating_mul(len as u128));
        if buffer.len() as u128 == expected {
            return Ok(());
        }
        Err(Error::shape(self.name, argument, expected, buffer.len()))
    }

    /// Refuses the call unless an argument is as `expected`.
    #[track_caller]
    pub(crate) fn require(
        &self,
        holds: bool,
        argument: &'static str,
        expected: impl std::fmt::Display,
    ) -> Result<()> {
        if holds {
            return Ok(());
        }
        Err(Error::invalid_argument(self.name, argument, &expected.to_string()))
    }
}

#[kernel]
fn copy<T: Number>(values: &[T], result: &mut [T]) {
    if global_id() < result.len() {
        result[global_id()] = values[global_id()];
    }
}
