//! Compiles CUDA C with NVRTC, which needs no GPU.
//!
//! cudarc's own loader looks only for the NVRTC of its feature level, so this has a small one.

use std::ffi::{CStr, CString, OsString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use anabranch_core::backend::{DriverError, DriverResult};
use anabranch_ir::Source;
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

/// A compiled kernel.
pub struct Binary {
    /// Its entry point's symbol.
    pub entry: CString,
    /// The machine code.
    pub cubin: Vec<u8>,
}

impl Binary {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        [self.entry.as_bytes_with_nul(), &self.cubin].concat()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let entry = CStr::from_bytes_until_nul(bytes).ok()?;
        Some(Self { entry: entry.to_owned(), cubin: bytes[entry.count_bytes() + 1..].to_vec() })
    }
}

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
    version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int,
    add_name: unsafe extern "C" fn(Program, *const c_char) -> c_int,
    symbol: unsafe extern "C" fn(Program, *const c_char, *mut *const c_char) -> c_int,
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
                version: *library.get("nvrtcVersion")?,
                add_name: *library.get("nvrtcAddNameExpression")?,
                symbol: *library.get("nvrtcGetLoweredName")?,
                log: (*library.get("nvrtcGetProgramLogSize")?, *library.get("nvrtcGetProgramLog")?),
                cubin: (*library.get("nvrtcGetCUBINSize")?, *library.get("nvrtcGetCUBIN")?),
                _library: library,
            })
        }
    }

    pub(crate) fn version(&self) -> String {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { (self.version)(&raw mut major, &raw mut minor) };
        format!("NVRTC {major}.{minor}")
    }

    /// The options for a compute capability, such as 90 for 9.0. They ask for machine code, because
    /// a driver refuses PTX from a newer NVRTC. `native` source may include a toolkit's headers.
    pub fn options(&self, architecture: i32, native: bool) -> Vec<String> {
        let headers = toolkits()
            .into_iter()
            .map(|root| root.join("include"))
            .filter(|it| native && it.is_dir());
        [format!("--gpu-architecture=sm_{architecture}"), "--disable-warnings".to_owned()]
            .into_iter()
            .chain(headers.map(|folder| format!("--include-path={}", folder.display())))
            .collect()
    }

    /// Compiles `source`. If that is `native`, its entry is a C++ name, which may need mangling.
    pub fn compile(
        &self,
        source: &Source,
        native: bool,
        options: &[String],
    ) -> DriverResult<Binary> {
        let terminated = |text: &String| {
            CString::new(text.as_str())
                .map_err(|error| DriverError::new("nvrtcCreateProgram", 0, &error.to_string()))
        };
        let (text, entry) = (terminated(&source.text)?, terminated(&source.entry)?);
        let options = options.iter().map(terminated).collect::<DriverResult<Vec<_>>>()?;
        let options = Vec::from_iter(options.iter().map(|option| option.as_ptr()));
        let mut program = null_mut();
        // SAFETY: the strings outlive the calls. The program, and the symbol that it owns, are used
        // only until it is destroyed.
        unsafe {
            let code = (self.create)(
                &raw mut program,
                text.as_ptr(),
                c"kernel.cu".as_ptr(),
                0,
                null(),
                null(),
            );
            if code != 0 {
                return Err(DriverError::new("nvrtcCreateProgram", code, "NVRTC could not start"));
            }
            let mangled = native && (self.add_name)(program, entry.as_ptr()) == 0;
            let code = (self.compile)(program, options.len() as c_int, options.as_ptr());
            let mut symbol = null();
            let found = code == 0
                && mangled
                && (self.symbol)(program, entry.as_ptr(), &raw mut symbol) == 0;
            let entry = if found { CStr::from_ptr(symbol).to_owned() } else { entry };
            let cubin = fetch(program, self.cubin).filter(|_| code == 0).ok_or_else(|| {
                let log = fetch(program, self.log).unwrap_or_default();
                DriverError::new(
                    "nvrtcCompileProgram",
                    code,
                    String::from_utf8_lossy(&log).trim_end_matches('\0'),
                )
            });
            (self.destroy)(&raw mut program);
            cubin.map(|cubin| Binary { entry, cubin })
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

/// Where a CUDA toolkit may be.
fn toolkits() -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os);
    named.map(PathBuf::from).chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from)).collect()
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
