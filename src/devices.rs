//! Finds and opens devices.

use std::ffi::c_void;
use std::fmt;
use std::hash::{Hash, Hasher};

use anabranch_core::backend::Driver;
use anabranch_core::{
    After, DeviceHandle, DeviceInfo, DeviceKind, DeviceSpec, Error, Graph, Order, Pinned, Queue,
    QueueBuilder, Result,
};
use bytemuck::Pod;

use crate::backends::Backend;

/// A GPU or CPU that runs kernels. Once opened, it stays open until the process ends.
///
/// ```
/// # use anabranch::prelude::*;
/// let device = Device::open("cpu:1")?;
/// assert!(Device::all().contains(&device));
/// println!("{device} has {} bytes", device.info().memory());
/// # Ok::<(), anabranch::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(DeviceHandle);

impl Device {
    /// The device that `ANABRANCH_DEVICE` names, or else the first of [`Device::all`], unless that is software
    /// that plays a GPU, as lavapipe is.
    pub fn best() -> Result<Self> {
        let chosen = std::env::var_os("ANABRANCH_DEVICE").unwrap_or_default();
        match chosen.to_string_lossy().trim() {
            "" => Self::preferred().next().ok_or_else(|| {
                let reason = |backend: &Backend| {
                    let why = backend.unavailable().unwrap_or("it has only software devices");
                    format!("{}: {why}", backend.name())
                };
                Error::no_device(
                    "at all",
                    &Backend::all().iter().map(reason).collect::<Vec<_>>().join("; "),
                )
            }),
            spec => Self::open(spec).map_err(|error| error.of_variable("ANABRANCH_DEVICE")),
        }
    }

    /// The device `cuda:N`, `hip:N`, `opencl:N`, `vulkan:N` or `cpu:N`.
    ///
    /// Letter case and outer spaces do not matter, and `:0` may be left out. Opening a device twice
    /// gives the same one. With the `cpu` feature, `cpu:0` and `cpu:1` always open.
    pub fn open(spec: &str) -> Result<Self> {
        let (name, index) = spec.trim().split_once(':').unwrap_or((spec.trim(), "0"));
        let backend =
            Backend::all().iter().find(|backend| backend.name().eq_ignore_ascii_case(name));
        let index = index.parse::<usize>().ok().filter(|_| !index.starts_with('+'));
        let (backend, index) = backend.zip(index).ok_or_else(|| Error::invalid_spec(spec))?;
        let missing =
            |reason: String| Error::no_device(&format!("{}:{index}", backend.name()), &reason);
        backend.device(index).map(Self).map_err(missing)
    }

    /// Every device: the GPUs of CUDA, HIP, OpenCL and Vulkan; then OpenCL's CPUs and the two of `cpu`; and last Vulkan's
    /// software devices.
    ///
    /// A GPU appears once for each backend that reaches it. [`Backend::unavailable`] says why a
    /// backend has none, and [`Backend::left_out`] why it lacks some.
    pub fn all() -> Vec<Self> {
        let software = Self::of_kind(DeviceKind::Cpu).filter(Self::is_emulated);
        Self::preferred().chain(software).collect()
    }

    /// The device of a queue, or of `queue.after(..)`.
    ///
    /// ```
    /// # use anabranch::prelude::*;
    /// let queue = Device::open("cpu:1")?.queue(Order::InOrder)?;
    /// assert_eq!(Device::of(&queue), Device::open("cpu:1")?);
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    pub fn of<'a>(queue: impl Into<After<'a>>) -> Self {
        Self(DeviceHandle::of(&queue.into()))
    }

    /// Opens a driver that is not one of the backends', for tests that wrap one.
    #[doc(hidden)]
    pub fn from_driver(backend: &'static str, driver: Box<dyn Driver>) -> Self {
        Self(DeviceHandle::new(backend, 0, driver))
    }

    /// Lazy, so that no driver is loaded beyond the first that is needed.
    fn preferred() -> impl Iterator<Item = Self> {
        let cpus = Self::of_kind(DeviceKind::Cpu).filter(|device| !device.is_emulated());
        Self::of_kind(DeviceKind::Gpu).chain(cpus)
    }

    fn of_kind(kind: DeviceKind) -> impl Iterator<Item = Self> {
        let all = Backend::all().iter().flat_map(Backend::devices).map(Self);
        all.filter(move |device| device.info().kind() == kind)
    }

    fn is_emulated(&self) -> bool {
        self.0.is_emulated()
    }

    /// What opens this device, such as `cuda:0`.
    pub fn spec(&self) -> DeviceSpec {
        self.info().spec()
    }

    /// Its name and limits.
    pub fn info(&self) -> &DeviceInfo {
        self.0.info()
    }

    /// A new queue.
    pub fn queue(&self, order: Order) -> Result<Queue> {
        self.queue_builder(order).build()
    }

    /// Starts to describe a new queue that is strict, or has a name or a priority.
    pub fn queue_builder(&self, order: Order) -> QueueBuilder {
        self.0.queue_builder(order)
    }

    /// Records launches, copies, fills and loops as a graph, for [`Queue::replay`]. Nothing runs.
    ///
    /// The queue that `commands` gets is out-of-order, so the graph's shape follows from the data. On it,
    /// blocking calls, allocation and outside events are errors. Afterwards, so are that queue and its events.
    ///
    /// ```
    /// # use anabranch::prelude::*;
    /// # let device = Device::best()?;
    /// # let queue = device.queue(Order::OutOfOrder)?;
    /// # #[kernel]
    /// # fn add(amount: u32, values: &mut [u32]) {
    /// #     values[global_id()] += amount;
    /// # }
    /// let values = queue.zeros(4)?;
    /// let graph = device.record(|queue| {
    ///     queue.launch(add(1, &values).over(4))?;
    ///     queue.launch(add(2, &values).over(4))?;
    ///     Ok(())
    /// })?;
    /// queue.replay(&graph)?;
    /// queue.replay(&graph)?;
    /// assert_eq!(queue.read(&values)?, [6; 4]);
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    #[track_caller]
    pub fn record(&self, commands: impl FnOnce(&Queue) -> Result<()>) -> Result<Graph> {
        self.0.record(commands)
    }

    /// Like [`Device::record`], for a closure with an error type of the caller's own.
    ///
    /// ```
    /// # use anabranch::prelude::*;
    /// # let device = Device::best()?;
    /// # let values = device.queue(Order::InOrder)?.zeros::<u32>(4)?;
    /// let graph = device.try_record(|queue| -> Result<(), Box<dyn std::error::Error>> {
    ///     queue.fill(&values, "7".parse()?)?;
    ///     Ok(())
    /// })?;
    /// assert_eq!(graph.nodes().len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn try_record<E: From<Error>>(
        &self,
        commands: impl FnOnce(&Queue) -> Result<(), E>,
    ) -> Result<Graph, E> {
        self.0.record(commands)
    }

    /// `len` zeroed elements of page-locked host memory, for copies that overlap other work.
    pub fn pinned<T: Pod>(&self, len: usize) -> Result<Pinned<T>> {
        self.0.pinned(len)
    }

    /// The bytes of its memory that no program has allocated, or `None` if its driver does not tell, as NVIDIA's
    /// OpenCL does not. What [`Device::free_idle_memory`] would give back counts as allocated.
    pub fn free_memory(&self) -> Result<Option<usize>> {
        self.0.free_memory()
    }

    /// The `cl_context` in which other code makes the memory and the queues that it shares with this device, or on CUDA
    /// the primary `CUcontext`. Other backends have none. It lives until the process ends.
    pub fn native_context(&self) -> Result<Option<*mut c_void>> {
        self.0.native_context()
    }

    /// Gives the driver back the memory of dropped buffers, which is otherwise kept for reuse. It also drops the owners
    /// of imports that have become idle, without the usual delay, and waits up to a second for any that another thread is dropping.
    ///
    /// This is for sharing the device with other code. Anabranch does it by itself before it runs out.
    pub fn free_idle_memory(&self) {
        self.0.free_idle_memory();
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.spec() == other.spec()
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.spec().hash(state);
    }
}

/// The spec and the name: `cuda:0 (NVIDIA H100)`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{} ({})", self.spec(), self.info().name()))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.spec())
    }
}
