//! One OpenCL device: its limits, memory, kernels and events.

use std::sync::OnceLock;

use anabranch_core::backend::{
    Block, Description, Driver, DriverError, DriverResult, Foreign, Handle, MemoryKind,
    NativeEvent, Program, Stream, StreamOptions, host_free_memory,
};
use anabranch_core::{Capability, DeviceKind};
use anabranch_ir::{Dialect, Kernel, MAX_GROUP_SIZE, MatrixUnits};
use cl3::command_queue::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
use cl3::device::{
    CL_DEVICE_ATOMIC_ORDER_SEQ_CST, CL_DEVICE_ATOMIC_SCOPE_DEVICE, CL_DEVICE_SVM_FINE_GRAIN_BUFFER,
    CL_DEVICE_TYPE_CPU, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, CL_FP_DENORM, get_device_data,
};
use cl3::event::{
    CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_PROFILING_COMMAND_END, get_event_info,
    get_event_profiling_info,
};
use cl3::types::cl_device_id;
use opencl3::device::Device;
use opencl3::error_codes::ClError;
use opencl3::platform::Platform;
use parking_lot::Mutex;

use crate::context::Context;
use crate::library::{cl, failed};
use crate::program;
use crate::stream::OpenClStream;

/// The specification leaves writing one buffer from two queues undefined, even in disjoint ranges.
/// On these platforms the conformance suite shows that it works.
const CONCURRENT_SLICES: [&str; 2] = ["Portable Computing Language", NVIDIA];

const NVIDIA: &str = "NVIDIA CUDA";

/// AMD's GPUs count a launch's items along an axis in 32 bits.
const AMD_VENDOR_ID: u32 = 0x1002;

const CL_DEVICE_SUB_GROUP_SIZES_INTEL: u32 = 0x4108;

pub(crate) struct OpenClDevice {
    id: Handle,
    description: Description,
    options: &'static str,
    /// The further options for a kernel with a fence or with subgroups.
    fence_options: &'static str,
    /// Whether the device is the host, and kernels can write to the host's memory as they run.
    shares_memory: bool,
    /// Made on first use, because a GPU's context takes hundreds of megabytes.
    context: OnceLock<Context>,
    opening: Mutex<()>,
}

impl OpenClDevice {
    /// The device, or why it cannot be used.
    pub(crate) fn new(platform: Platform, id: cl_device_id) -> Result<Self, String> {
        let device = Device::new(id);
        let fence_options = fence_options(platform, device);
        let description = describe(platform, device, fence_options.is_some())
            .map_err(|error| format!("a device cannot be queried: {error}"))?;
        let usable = device.available().and_then(|available| {
            Ok(available && device.compiler_available()? && device.endian_little()?)
        });
        let outdated = device.version().is_ok_and(|version| {
            ["OpenCL 1.0", "OpenCL 1.1"].iter().any(|old| version.starts_with(old))
        });
        if !usable.unwrap_or(false) || outdated {
            return Err(format!(
                "{} is unavailable, big-endian, older than 1.2 or without a compiler",
                description.name
            ));
        }
        let exact = device
            .single_fp_config()
            .is_ok_and(|config| config & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0);
        let options = if exact { "-w -cl-fp32-correctly-rounded-divide-sqrt" } else { "-w" };
        let shares_memory = description.kind == DeviceKind::Cpu
            && device.svm_mem_capability() & CL_DEVICE_SVM_FINE_GRAIN_BUFFER != 0;
        Ok(Self {
            id: Handle(id),
            description,
            options,
            fence_options: fence_options.unwrap_or_default(),
            shares_memory,
            context: OnceLock::new(),
            opening: Mutex::new(()),
        })
    }

    fn is_host(&self) -> bool {
        self.description.kind == DeviceKind::Cpu
    }

    pub(crate) fn context(&self) -> DriverResult<&Context> {
        let _opening = self.opening.lock();
        match self.context.get() {
            Some(context) => Ok(context),
            None => Context::new(self.id, &self.description)
                .map(|context| self.context.get_or_init(|| context)),
        }
    }
}

/// What the compiler needs for a fence that covers the whole device, if the device has such a fence.
fn fence_options(platform: Platform, device: Device) -> Option<&'static str> {
    const WANTED: u64 = CL_DEVICE_ATOMIC_ORDER_SEQ_CST | CL_DEVICE_ATOMIC_SCOPE_DEVICE;
    if platform.name().ok()? == NVIDIA {
        return Some("");
    }
    if device.opencl_c_version().ok()?.starts_with("OpenCL C 2.") {
        return Some(" -cl-std=CL2.0");
    }
    // OpenCL C 3.0 declares the names of only those orders and scopes that atomics have too.
    let offered =
        device.atomic_fence_capabilities().ok()? & device.atomic_memory_capabilities().ok()?;
    (offered & WANTED == WANTED).then_some(" -cl-std=CL3.0")
}

/// The width of a GPU's subgroups, if a kernel can be sure of it. OpenCL does not fix which items are in one, but
/// these makers' GPUs fill them in order. The extensions need a later OpenCL C, as a fence does.
fn subgroup_size(
    platform: &str,
    device: Device,
    has_later_c: bool,
    has: &dyn Fn(&str) -> bool,
) -> Option<usize> {
    let has_shuffles =
        has("cl_intel_subgroups") || has("cl_khr_subgroups") && has("cl_khr_subgroup_shuffle");
    let lanes = match device.dev_type().ok()? & CL_DEVICE_TYPE_CPU == 0 {
        true if platform == NVIDIA => device.wrap_size_nv().ok()? as usize,
        true if has_shuffles && has_later_c && has("cl_intel_required_subgroup_size") => {
            let sizes = get_device_data(device.id(), CL_DEVICE_SUB_GROUP_SIZES_INTEL).ok()?;
            sizes.as_chunks().0.contains(&32usize.to_ne_bytes()).then_some(32)?
        }
        true if has_shuffles && has_later_c && has("cl_amd_device_attribute_query") => {
            device.wavefront_width_amd().ok()? as usize
        }
        _ => return None,
    };
    [32, 64].contains(&lanes).then_some(lanes)
}

fn describe(platform: Platform, device: Device, has_fence: bool) -> Result<Description, ClError> {
    let platform = platform.name()?;
    let extents = device.max_work_item_sizes()?;
    let extensions = device.extensions()?;
    let has = |name: &str| extensions.split(' ').any(|extension| extension == name);
    let has_out_of_order =
        device.queue_on_host_properties()? & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0;
    let capabilities = [
        (Capability::F64, has("cl_khr_fp64")),
        (
            Capability::Atomic64,
            has("cl_khr_int64_base_atomics") && has("cl_khr_int64_extended_atomics"),
        ),
        (Capability::DeviceFence, has_fence),
        (Capability::NativeCode, true),
        (Capability::ForeignMemory, true),
        (Capability::NarrowBuffers, true),
        (Capability::Subnormals, device.single_fp_config()? & CL_FP_DENORM != 0),
        (Capability::NativeOutOfOrder, has_out_of_order),
        (Capability::ConcurrentSlices, CONCURRENT_SLICES.contains(&platform.as_str())),
    ];
    let counts_in_32_bits = device.vendor_id()? == AMD_VENDOR_ID || device.address_bits()? == 32;
    let has_tensor_cores =
        platform == NVIDIA && device.compute_capability_major_nv().is_ok_and(|major| major >= 8);
    let driver = format!("{platform} {}", device.driver_version()?);
    // This driver offers more, and then lets no kernel have it. Each would be compiled for both sizes.
    let max_group_size = if driver.starts_with("rusticl 22.") { 32 } else { MAX_GROUP_SIZE };
    Ok(Description {
        name: device.name()?.trim().to_owned(),
        driver,
        kind: if device.dev_type()? & CL_DEVICE_TYPE_CPU == 0 {
            DeviceKind::Gpu
        } else {
            DeviceKind::Cpu
        },
        is_emulated: false,
        compute_units: device.max_compute_units()? as usize,
        memory: device.global_mem_size()? as usize,
        max_allocation: device.max_mem_alloc_size()? as usize,
        max_group_size: device.max_work_group_size()?.min(max_group_size),
        max_group_extent: [0, 1, 2]
            .map(|axis| extents.get(axis).map_or(1, |&n| n.min(MAX_GROUP_SIZE))),
        max_items: if counts_in_32_bits { u32::MAX as usize } else { usize::MAX },
        shared_memory: device.local_mem_size()? as usize,
        subgroup_size: subgroup_size(&platform, device, has_fence, &has).unwrap_or(1),
        matrix_units: has_tensor_cores.then_some(MatrixUnits::Mma),
        dialect: Some(Dialect::OpenCl),
        runs_ir: false,
        native_alignment: (device.mem_base_addr_align()? as usize / 8).max(1),
        capabilities: capabilities
            .into_iter()
            .filter_map(|(capability, has)| has.then_some(capability))
            .collect(),
    })
}

// SAFETY: OpenCL aligns buffers to at least 128 bytes and is thread-safe but for a kernel's
// arguments, which are locked. A stream's operations are ordered by its queue or by their events.
unsafe impl Driver for OpenClDevice {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    /// Only AMD's driver tells this for a GPU, in KiB.
    fn free_memory(&self) -> DriverResult<Option<usize>> {
        let on_gpu = || {
            Device::new(self.id.0)
                .global_free_memory_amd()
                .ok()
                .map(|free| free.saturating_mul(1024))
        };
        Ok(if self.is_host() { host_free_memory() } else { on_gpu() })
    }

    fn allocate(&self, kind: MemoryKind, size: usize) -> DriverResult<Block> {
        match kind {
            MemoryKind::Device => self.context()?.allocate(size),
            MemoryKind::Pinned if self.is_host() => Block::on_heap(size),
            MemoryKind::Pinned => self.context()?.pin(size),
        }
    }

    unsafe fn free(&self, kind: MemoryKind, block: Block) {
        if kind == MemoryKind::Pinned && self.is_host() {
            // SAFETY: `allocate` took the block from the heap, and it is idle.
            unsafe { block.free_on_heap() };
        } else if let Some(context) = self.context.get() {
            // SAFETY: `allocate` took the block from the context, and it is idle.
            unsafe { context.free(block) };
        }
    }

    /// Each device has a context of its own, and OpenCL cannot pin memory that it did not allocate.
    unsafe fn adopt(&self, _: &dyn Driver, kind: MemoryKind, _: Block) -> bool {
        kind == MemoryKind::Pinned && self.is_host()
    }

    fn foreign(&self) -> Option<&dyn Foreign> {
        Some(self)
    }

    fn compile(&self, kernel: &Kernel) -> DriverResult<Program> {
        let fence_options =
            if kernel.uses_fence || kernel.uses_subgroups { self.fence_options } else { "" };
        program::compile(self.context()?, kernel, &[self.options, fence_options].concat())
    }

    fn stream(&'static self, options: StreamOptions) -> DriverResult<Box<dyn Stream>> {
        Ok(Box::new(OpenClStream::new(self.context()?, options, self.shares_memory)?))
    }

    unsafe fn query(&self, event: NativeEvent) -> DriverResult<bool> {
        match get_event_info(event.handle.0, CL_EVENT_COMMAND_EXECUTION_STATUS).map(i32::from) {
            Ok(status) if status >= 0 => Ok(status == CL_COMPLETE),
            Ok(code) | Err(code) => Err(failed("clGetEventInfo")(code)),
        }
    }

    unsafe fn wait(&self, event: NativeEvent) -> DriverResult<()> {
        // SAFETY: the event is live.
        unsafe { cl!(clWaitForEvents(1, &raw const event.handle.0)) }
    }

    unsafe fn elapsed(&self, start: NativeEvent, end: NativeEvent) -> DriverResult<f64> {
        const CALL: &str = "clGetEventProfilingInfo";
        let no_times = || DriverError::new(CALL, 0, "this driver takes no times");
        let nanoseconds = |event: NativeEvent| {
            get_event_profiling_info(event.handle.0, CL_PROFILING_COMMAND_END)
                .map(u64::from)
                .map_err(failed(CALL))
                // Rusticl 22 takes no times. It gives the same few nanoseconds for every event instead.
                .and_then(|time| (time > 3).then_some(time).ok_or_else(no_times))
        };
        Ok(nanoseconds(end)?.wrapping_sub(nanoseconds(start)?).cast_signed() as f64 / 1e9)
    }

    unsafe fn release(&self, event: NativeEvent) {
        // SAFETY: the event is live, and this is its last use.
        let _ = unsafe { cl!(clReleaseEvent(event.handle.0)) };
    }
}
