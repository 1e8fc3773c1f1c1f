//! Loads hiprtc, and sets it up for a GPU.

use std::ffi::{CStr, c_char, c_uint};

use anabranch_core::gpu::{Compiler, Rtc, RtcNames};
use libloading::Library;

use crate::rocm::{self, Rocm};

const NAMES: RtcNames =
    RtcNames { prefix: "hiprtc", code: "Code", compile: "hiprtcCompileProgram" };

/// AMD's run-time compiler.
pub struct Hiprtc {
    rtc: &'static Rtc,
    /// The processors that it knows, if that could be found out.
    processors: Option<Vec<String>>,
}

impl Hiprtc {
    /// Loads the one that belongs to a runtime. Since ROCm 7 it is only in a library of its own.
    pub fn load(rocm: &Rocm) -> Result<Self, String> {
        let file = rocm.folder.join(format!("libhiprtc{}", rocm.version));
        // SAFETY: the file is hiprtc by its name.
        let rtc = unsafe { Rtc::open(file.as_os_str(), NAMES) }.map_err(|error| {
            format!(
                "{} is not a usable hiprtc ({error}); install the rest of ROCm's HIP runtime",
                file.display()
            )
        })?;
        Ok(Self { rtc, processors: processors(rocm) })
    }

    /// For an architecture as the runtime names it, such as `gfx90a:sramecc+:xnack-`.
    pub fn compiler(&self, architecture: &str) -> Result<Compiler, String> {
        let processor = architecture.split(':').next().unwrap_or_default();
        // hiprtc would crash on it.
        if self.processors.as_ref().is_some_and(|known| known.iter().all(|it| it != processor)) {
            return Err(format!(
                "this ROCm cannot compile for {processor:?}; install one that supports the GPU"
            ));
        }
        let options =
            vec![format!("--offload-arch={architecture}"), "-O3".to_owned(), "-w".to_owned()];
        Ok(Compiler::new(self.rtc, options, &rocm::roots()))
    }
}

/// Asks comgr, the library that does hiprtc's work.
fn processors(rocm: &Rocm) -> Option<Vec<String>> {
    type Count = unsafe extern "C" fn(*mut usize) -> c_uint;
    type Name = unsafe extern "C" fn(usize, *mut *const c_char) -> c_uint;
    let files = ["libamd_comgr.so.3", "libamd_comgr.so.2"].map(|file| rocm.folder.join(file));
    // SAFETY: the file is comgr by its name, these are the signatures in its header, and the names that
    // it gives are static. It is never unloaded, since hiprtc uses it too.
    unsafe {
        let comgr = Box::leak(Box::new(files.iter().find_map(|file| Library::new(file).ok())?));
        let (get_count, get_name) = (
            comgr.get::<Count>("amd_comgr_get_isa_count").ok()?,
            comgr.get::<Name>("amd_comgr_get_isa_name").ok()?,
        );
        let mut count = 0;
        (get_count(&raw mut count) == 0).then_some(())?;
        let processor = |index: usize| {
            let mut name = std::ptr::null();
            (get_name(index, &raw mut name) == 0 && !name.is_null()).then_some(())?;
            // Such as `amdgcn-amd-amdhsa--gfx90a`.
            Some(CStr::from_ptr(name).to_str().ok()?.split_once("--")?.1.to_owned())
        };
        (0..count).map(processor).collect()
    }
}
