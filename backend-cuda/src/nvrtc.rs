//! Finds NVRTC, and sets it up for a GPU.
//!
//! cudarc's own loader looks only for the NVRTC of its feature level, so this has a small one.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anabranch_core::env;
use anabranch_core::gpu::{Compiler, Rtc, RtcNames};

/// Names NVRTC's library file, for one that the system's loader does not find.
const OVERRIDE: &str = "ANABRANCH_NVRTC";

const OLDEST_MAJOR: i32 = 11;

const NAMES: RtcNames = RtcNames { prefix: "nvrtc", code: "CUBIN", compile: "nvrtcCompileProgram" };

/// NVIDIA's run-time compiler.
pub struct Nvrtc(&'static Rtc);

impl Nvrtc {
    /// Loads the newest NVRTC whose output a driver for CUDA `driver_major` can run.
    pub fn load(driver_major: i32) -> Result<Self, String> {
        if let Some(path) = env::path(OVERRIDE) {
            return Self::open(path.as_os_str()).map_err(|error| {
                let problem = format!("names {path:?}, which is not a usable NVRTC: {error}");
                // The best device would otherwise quietly be another.
                env::warn(OVERRIDE, &problem);
                format!("{OVERRIDE} {problem}")
            });
        }
        candidates(driver_major).iter().find_map(|name| Self::open(name).ok()).ok_or_else(|| {
            format!(
                "NVRTC (libnvrtc) for CUDA {driver_major} or earlier was not found; install the CUDA toolkit or its \
                 cuda-nvrtc package, or set {OVERRIDE} to the library's path"
            )
        })
    }

    fn open(file: &OsStr) -> Result<Self, String> {
        // SAFETY: the file is NVRTC by its name, or by the user's word.
        unsafe { Rtc::open(file, NAMES) }.map(Self).map_err(|error| error.to_string())
    }

    /// For a compute capability, such as 90 for 9.0. It gives machine code, because a driver refuses
    /// PTX from a newer NVRTC.
    pub fn compiler(&self, architecture: i32) -> Compiler {
        let options =
            vec![format!("--gpu-architecture=sm_{architecture}"), "--disable-warnings".to_owned()];
        Compiler::new(self.0, options, &toolkits())
    }
}

/// Where a CUDA toolkit may be.
fn toolkits() -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::path);
    named.chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from)).collect()
}

/// File names for the system's loader, each followed by its places in a toolkit.
fn candidates(newest_major: i32) -> Vec<OsString> {
    let roots = toolkits();
    let file = |major: i32| match major {
        11 if cfg!(windows) => "nvrtc64_112_0.dll".to_owned(),
        _ if cfg!(windows) => format!("nvrtc64_{major}0_0.dll"),
        _ => format!("libnvrtc.so.{major}"),
    };
    let mut candidates = Vec::new();
    for file in (OLDEST_MAJOR..=newest_major).rev().map(file) {
        candidates.push(OsString::from(&file));
        for root in &roots {
            candidates
                .extend(["lib64", "lib", "bin"].map(|folder| root.join(folder).join(&file).into()));
        }
    }
    candidates
}
