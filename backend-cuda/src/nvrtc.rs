//! Finds an NVRTC that knows a GPU, and sets it up for that GPU.

use std::ffi::{OsStr, OsString, c_int};
use std::path::PathBuf;

use anabranch_core::env;
use anabranch_core::gpu::{Compiler, Rtc, RtcNames};

/// Names NVRTC's library file, for one that the system's loader does not find.
const OVERRIDE: &str = "ANABRANCH_NVRTC";

const OLDEST_MAJOR: i32 = 11;

const NAMES: RtcNames = RtcNames { prefix: "nvrtc", code: "CUBIN", compile: "nvrtcCompileProgram" };

/// The newest NVRTC that compiles for `architecture`, a compute capability such as 90 for 9.0, and whose
/// output a driver for CUDA `driver_major` can run. Each release drops old architectures and adds new ones.
///
/// It gives machine code, because a driver refuses PTX from a newer NVRTC.
pub fn compiler(driver_major: i32, architecture: i32) -> Result<Compiler, String> {
    let rtc = match env::path(OVERRIDE) {
        Some(file) => named(file.as_os_str(), architecture)?,
        None => installed(driver_major, architecture)?,
    };
    let options =
        vec![format!("--gpu-architecture=sm_{architecture}"), "--disable-warnings".to_owned()];
    Ok(Compiler::new(rtc, options, &toolkits()))
}

fn named(file: &OsStr, architecture: i32) -> Result<&'static Rtc, String> {
    let problem = match open(file) {
        Ok(rtc) if knows(rtc, architecture) => return Ok(rtc),
        Ok(_) => format!("names {file:?}, which cannot compile for sm_{architecture}"),
        Err(error) => format!("names {file:?}, which is not a usable NVRTC: {error}"),
    };
    // The best device would otherwise quietly be another.
    env::warn(OVERRIDE, &problem);
    Err(format!("{OVERRIDE} {problem}"))
}

fn installed(driver_major: i32, architecture: i32) -> Result<&'static Rtc, String> {
    let mut found = candidates(driver_major).filter_map(|file| open(&file).ok()).peekable();
    let problem = match found.peek() {
        Some(_) => format!(
            "no NVRTC that is installed can compile for sm_{architecture}; install the cuda-nvrtc package of a CUDA \
             release that supports this GPU"
        ),
        None => format!(
            "NVRTC (libnvrtc) for CUDA {driver_major} or earlier was not found; install the CUDA toolkit or its \
             cuda-nvrtc package"
        ),
    };
    found
        .find(|rtc| knows(rtc, architecture))
        .ok_or_else(|| format!("{problem}, or set {OVERRIDE} to the library's path"))
}

fn open(file: &OsStr) -> Result<&'static Rtc, String> {
    // SAFETY: the file is NVRTC by its name, or by the user's word.
    unsafe { Rtc::open(file, NAMES) }.map_err(|error| error.to_string())
}

/// A release before 11.2 cannot be asked, and is given the benefit of the doubt.
fn knows(rtc: &Rtc, architecture: i32) -> bool {
    type Query = unsafe extern "C" fn(*mut c_int) -> c_int;
    // SAFETY: these are the signatures in NVRTC's header, and the list has the length that NVRTC asked for.
    unsafe {
        let [Some(get_count), Some(get_list)] =
            ["nvrtcGetNumSupportedArchs", "nvrtcGetSupportedArchs"]
                .map(|it| rtc.function::<Query>(it))
        else {
            return true;
        };
        let mut count = 0;
        get_count(&raw mut count);
        let mut known = vec![0; count.try_into().unwrap_or(0)];
        !known.is_empty() && get_list(known.as_mut_ptr()) == 0 && known.contains(&architecture)
    }
}

/// Where a CUDA toolkit may be.
fn toolkits() -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::path);
    named.chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from)).collect()
}

/// File names for the system's loader, the newest first, each followed by its places in a toolkit.
fn candidates(newest_major: i32) -> impl Iterator<Item = OsString> {
    (OLDEST_MAJOR..=newest_major).rev().flat_map(|major| {
        let file = match major {
            11 if cfg!(windows) => "nvrtc64_112_0.dll".to_owned(),
            11 => "libnvrtc.so.11.2".to_owned(),
            _ if cfg!(windows) => format!("nvrtc64_{major}0_0.dll"),
            _ => format!("libnvrtc.so.{major}"),
        };
        let roots = toolkits().into_iter().chain([format!("/usr/local/cuda-{major}").into()]);
        let folders =
            roots.flat_map(|root| ["lib64", "lib", "bin"].map(|folder| root.join(folder)));
        [PathBuf::new()].into_iter().chain(folders).map(move |folder| folder.join(&file).into())
    })
}
