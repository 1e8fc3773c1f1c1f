//! The backends in this build, each asked for its devices once.

use std::fmt;
use std::sync::OnceLock;

use anabranch_core::DeviceHandle;
use anabranch_core::backend::{Discovery, Opened};
use cfg_if::cfg_if;

/// Defines `$name` as a backend's `discover`, or as a function that says how to get it.
macro_rules! discover_with {
    ($name:ident, $feature:literal, $discover:path) => {
        cfg_if! {
            if #[cfg(feature = $feature)] {
                use $discover as $name;
            } else {
                fn $name() -> Discovery {
                    Err(concat!("this program was built without Anabranch's `", $feature, "` feature").to_owned())
                }
            }
        }
    };
}

discover_with!(cuda, "cuda", anabranch_cuda::discover);
discover_with!(hip, "hip", anabranch_hip::discover);
discover_with!(opencl, "opencl", anabranch_opencl::discover);
discover_with!(vulkan, "vulkan", anabranch_vulkan::discover);
discover_with!(cpu, "cpu", anabranch_cpu::discover);

static BACKENDS: [Backend; 5] = [
    Backend::new("cuda", cuda),
    Backend::new("hip", hip),
    Backend::new("opencl", opencl),
    Backend::new("vulkan", vulkan),
    Backend::new("cpu", cpu),
];

/// A device, or why it is left out.
type Found = Result<DeviceHandle, String>;

/// A way to reach devices: `cuda`, `hip`, `opencl`, `vulkan` or `cpu`.
///
/// ```
/// # use anabranch::prelude::*;
/// # let _ = Device::best()?;
/// for backend in anabranch::Backend::all() {
///     println!("{}: {}", backend.name(), backend.unavailable().unwrap_or("ready"));
/// }
/// # Ok::<(), anabranch::Error>(())
/// ```
pub struct Backend {
    name: &'static str,
    discover: fn() -> Discovery,
    found: OnceLock<Result<Vec<Found>, String>>,
}

impl Backend {
    const fn new(name: &'static str, discover: fn() -> Discovery) -> Self {
        Self { name, discover, found: OnceLock::new() }
    }

    /// Every backend, the preferred first, whether or not it has devices here.
    pub fn all() -> &'static [Self] {
        &BACKENDS
    }

    /// Its name in a device spec.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// If it has no devices here: why not, and what to install.
    pub fn unavailable(&self) -> Option<&str> {
        self.found().err()
    }

    /// Why each device was left out, if the backend can use some of this machine's devices and not others.
    pub fn left_out(&self) -> impl Iterator<Item = &str> {
        self.found().into_iter().flatten().filter_map(|found| Some(found.as_ref().err()?.as_str()))
    }

    pub(crate) fn devices(&self) -> impl Iterator<Item = DeviceHandle> {
        self.found().into_iter().flatten().flatten().copied()
    }

    /// The device with this index in its spec, or why there is none.
    pub(crate) fn device(&self, index: usize) -> Found {
        self.found()?.get(index).cloned().unwrap_or_else(|| {
            let specs = self.devices().map(|device| device.info().spec().to_string());
            Err(format!("this machine has {}", Vec::from_iter(specs).join(", ")))
        })
    }

    /// Fails unless at least one device is usable.
    fn found(&self) -> Result<&[Found], &str> {
        let open = |(index, opened): (usize, Opened)| {
            opened.map(|driver| DeviceHandle::new(self.name, index, driver))
        };
        let found = self.found.get_or_init(|| {
            let found = Vec::from_iter((self.discover)()?.into_iter().enumerate().map(open));
            if found.iter().any(Result::is_ok) {
                return Ok(found);
            }
            let mut reasons = Vec::from_iter(found.into_iter().filter_map(Result::err));
            reasons.dedup();
            Err(if reasons.is_empty() {
                "its driver found none".into()
            } else {
                reasons.join("; ")
            })
        });
        found.as_deref().map_err(String::as_str)
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Backend({})", self.name)
    }
}
