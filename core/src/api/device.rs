//! An open device. The facade, which knows the backends, wraps it and adds discovery.

use std::ffi::c_void;

use bytemuck::Pod;

use super::enqueue::After;
use super::graph::Graph;
use super::pinned::Pinned;
use super::queue::{Queue, QueueBuilder};
use crate::backend::Driver;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::fork;
use crate::info::{DeviceInfo, DeviceSpec, Order};
use crate::memory::{await_dropped_owners, drop_idle_owners};

/// An open device, which stays open until the process ends.
#[derive(Clone, Copy)]
pub struct DeviceHandle(&'static Context);

impl DeviceHandle {
    /// Opens `driver` as the device `backend:index`.
    pub fn new(backend: &'static str, index: usize, driver: Box<dyn Driver>) -> Self {
        crate::trace::start_if_asked();
        Self(Context::open(DeviceSpec { backend, index }, driver))
    }

    /// The device of a queue.
    pub fn of(queue: &After<'_>) -> Self {
        Self(queue.context())
    }

    /// Its name and limits.
    pub fn info(self) -> &'static DeviceInfo {
        &self.0.device.info
    }

    /// Whether it is software that plays a GPU.
    pub fn is_emulated(self) -> bool {
        self.info().description.is_emulated
    }

    /// Starts to describe a new queue.
    pub fn queue_builder(self, order: Order) -> QueueBuilder {
        QueueBuilder::new(self.0, order)
    }

    /// Records commands as a graph.
    #[track_caller]
    pub fn record<E: From<Error>>(
        self,
        commands: impl FnOnce(&Queue) -> Result<(), E>,
    ) -> Result<Graph, E> {
        Queue::record(self.0, commands)
    }

    /// Zeroed page-locked memory.
    pub fn pinned<T: Pod>(self, len: usize) -> Result<Pinned<T>> {
        Pinned::zeroed(self.0, len)
    }

    /// The bytes that no program has allocated, if the driver tells.
    pub fn free_memory(self) -> Result<Option<usize>> {
        let device = self.0.device;
        device.health.check()?;
        device.driver.free_memory().map_err(|cause| device.error(cause))
    }

    /// The driver's context, if it has such a thing.
    pub fn native_context(self) -> Result<Option<*mut c_void>> {
        let device = self.0.device;
        device.health.check()?;
        let context = device.driver.foreign().map_or(Ok(None), |driver| driver.context());
        Ok(context.map_err(|cause| device.error(cause))?.map(|context| context.0))
    }

    /// Gives the memory that its pools keep for reuse back to the driver, and drops the owners of idle imports.
    pub fn free_idle_memory(self) {
        self.0.free_idle_memory();
        if !fork::has_lost_threads() {
            drop_idle_owners();
            await_dropped_owners();
        }
    }
}
