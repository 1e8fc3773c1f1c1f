//! Compiles CUDA C with NVRTC, which needs no GPU.
//!
//! cudarc's own loader looks only for the NVRTC of its feature level, so this has a small one.

use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use anabranch_core::backend::{DriverError, DriverResult};
use libloading::Library;

/// Names NVRTC's library file, for one that the system's loader does not find.
const OVERRIDE: &str = "ANABRANCH_NVRTC";

const OLDEST_MAJOR: i32 = 11;

type Program = *mut c_void;
type Strings = *const *const c_char;

/// The functions that give the size of an output, and then the output.
type Output = (
    unsafe extern "C" fn(Program, *mut usize) -> c_int,
    unsafe extern "C" fn(Program, *mut u8) -> c_int,
);

/// NVIDIA's run-time compiler.
pub struct Nvrtc {
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Strings,
        Strings,
    ) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: Output,
    cubin: Output,
    _library: Library,
}

impl Nvrtc {
    /// Loads the newest NVRTC whose output a driver for CUDA `driver_major` can run.
    pub fn load(driver_major: i32) -> Result<Self, String> {
        if let Some(path) = std::env::var_os(OVERRIDE).filter(|path| !path.is_empty()) {
            return Self::open(&path).map_err(|error| {
                format!("{OVERRIDE} names {path:?}, which is not a usable NVRTC: {error}")
            });
        }
        candidates(driver_major).iter().find_map(|name| Self::open(name).ok()).ok_or_else(|| {
            format!(
                "NVRTC (libnvrtc) for CUDA {driver_major} or earlier was not found; install the CUDA toolkit or its \
                 cuda-nvrtc package, or set {OVERRIDE} to the library's path"
            )
        })
    }

    fn open(name: &OsString) -> Result<Self, libloading::Error> {
        // SAFETY: the library is NVRTC, and these are the signatures in `nvrtc.h`. The pointers are
        // used only while `self`, and so the library, lives.
        unsafe {
            let library = Library::new(name)?;
            Ok(Self {
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                log: (*library.get("nvrtcGetProgramLogSize")?, *library.get("nvrtcGetProgramLog")?),
                cubin: (*library.get("nvrtcGetCUBINSize")?, *library.get("nvrtcGetCUBIN")?),
                _library: library,
            })
        }
    }

    /// Machine code for a compute capability, such as 90 for 9.0. It is not PTX, because a driver
    /// refuses PTX from a newer NVRTC.
    pub fn cubin(&self, source: &str, architecture: i32) -> DriverResult<Vec<u8>> {
        let text = |text: &str| {
            CString::new(text)
                .map_err(|error| DriverError::new("nvrtcCreateProgram", 0, &error.to_string()))
        };
        let (source, target) =
            (text(source)?, text(&format!("--gpu-architecture=sm_{architecture}"))?);
        let options = [target.as_ptr(), c"--disable-warnings".as_ptr()];
        let mut program = null_mut();
        // SAFETY: the strings outlive the calls, and the program is used only until it is destroyed.
        unsafe {
            let code = (self.create)(
                &raw mut program,
                source.as_ptr(),
                c"kernel.cu".as_ptr(),
                0,
                null(),
                null(),
            );
            if code != 0 {
                return Err(DriverError::new("nvrtcCreateProgram", code, "NVRTC could not start"));
            }
            let code = (self.compile)(program, options.len() as c_int, options.as_ptr());
            let result = fetch(program, self.cubin).filter(|_| code == 0).ok_or_else(|| {
                let log = fetch(program, self.log).unwrap_or_default();
                DriverError::new(
                    "nvrtcCompileProgram",
                    code,
                    String::from_utf8_lossy(&log).trim_end_matches('\0'),
                )
            });
            (self.destroy)(&raw mut program);
            result
        }
    }
}

/// # Safety
/// `program` is live, and the functions are those of its library.
unsafe fn fetch(program: Program, (get_size, get): Output) -> Option<Vec<u8>> {
    let mut size = 0;
    // SAFETY: passed on to the caller; the buffer has the size that NVRTC asked for.
    unsafe {
        (get_size(program, &raw mut size) == 0 && size > 0).then_some(())?;
        let mut bytes = vec![0; size];
        (get(program, bytes.as_mut_ptr()) == 0).then_some(bytes)
    }
}

/// File names for the system's loader, each followed by its places in a toolkit.
fn candidates(newest_major: i32) -> Vec<OsString> {
    let roots =
        ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let roots: Vec<PathBuf> =
        roots.chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from)).collect();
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
