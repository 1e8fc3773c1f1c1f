//! The backends in this build, each asked for its devices once.

use std::fmt;
use std::sync::OnceLock;

use anabranch_core::backend::Discovery;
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
discover_with!(cpu, "cpu", anabranch_cpu::discover);

static BACKENDS: [Backend; 4] = [
    Backend::new("cuda", cuda),
    Backend::new("hip", hip),
    Backend::new("opencl", opencl),
    Backend::new("cpu", cpu),
];

/// A way to reach devices: `cuda`, `hip`, `opencl` or `cpu`.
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
    found: OnceLock<Result<Vec<anabranch_core::Device>, String>>,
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
        self.devices().err()
    }

    pub(crate) fn devices(&self) -> Result<&[anabranch_core::Device], &str> {
        let found = self.found.get_or_init(|| {
            let drivers = (self.discover)()?.into_iter().enumerate();
            Ok(drivers
                .map(|(index, driver)| anabranch_core::Device::new(self.name, index, driver))
                .collect())
        });
        found.as_deref().map_err(String::as_str)
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Backend({})", self.name)
    }
}
