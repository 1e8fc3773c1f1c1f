//! Compiles C++ kernels with a vendor's run-time compiler, which needs no GPU.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use anabranch_ir::{Kernel, Source, translate};
use libloading::Library;

use crate::backend::{self, Description, DriverError, DriverResult, Handle};
use crate::cache::CacheEntry;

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
    pub code: Vec<u8>,
}

impl Binary {
    fn to_bytes(&self) -> Vec<u8> {
        [self.entry.as_bytes_with_nul(), &self.code].concat()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let entry = CStr::from_bytes_until_nul(bytes).ok()?;
        Some(Self { entry: entry.to_owned(), code: bytes[entry.count_bytes() + 1..].to_vec() })
    }
}

/// A binary that a driver has loaded.
pub struct Loaded {
    /// Its entry point.
    pub function: Handle,
    /// The most items in one of its groups.
    pub max_group_size: usize,
    /// The bytes of an item that are not in registers.
    pub local_bytes: usize,
    /// The groups that a compute unit would hold with a few registers less, if that is worth compiling again for.
    pub groups_within_reach: Option<u32>,
}

/// How a compiler spells its functions.
#[derive(Clone, Copy)]
pub struct RtcNames {
    /// What they all start with.
    pub prefix: &'static str,
    /// What those that fetch machine code call it.
    pub code: &'static str,
    /// The one that compiles, for errors.
    pub compile: &'static str,
}

/// A run-time compiler's library, which stays loaded until the process ends.
pub struct Rtc {
    names: RtcNames,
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
    code: Output,
    library: Library,
}

impl Rtc {
    /// Loads the library.
    ///
    /// # Safety
    /// If there is such a file, it is a compiler whose functions of these names have the usual signatures.
    pub unsafe fn open(file: &OsStr, names: RtcNames) -> Result<&'static Self, libloading::Error> {
        let name = |rest: &str| format!("{}{rest}", names.prefix);
        let code = format!("Get{}", names.code);
        // SAFETY: passed on to the caller. The pointers are used only while the library lives.
        unsafe {
            let library = Library::new(file)?;
            Ok(Box::leak(Box::new(Self {
                names,
                create: *library.get(name("CreateProgram"))?,
                compile: *library.get(name("CompileProgram"))?,
                destroy: *library.get(name("DestroyProgram"))?,
                version: *library.get(name("Version"))?,
                add_name: *library.get(name("AddNameExpression"))?,
                symbol: *library.get(name("GetLoweredName"))?,
                log: (
                    *library.get(name("GetProgramLogSize"))?,
                    *library.get(name("GetProgramLog"))?,
                ),
                code: (*library.get(name(&code) + "Size")?, *library.get(name(&code))?),
                library,
            })))
        }
    }

    /// A function that only one vendor's compiler has, or only some of its releases.
    ///
    /// # Safety
    /// `F` is the type of the function with this name.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: passed on to the caller. The library is never unloaded.
        unsafe { self.library.get(name) }.ok().map(|function| *function)
    }
}

/// A run-time compiler, set up for one architecture.
pub struct Compiler {
    rtc: &'static Rtc,
    /// The options for generated source, and those for native source.
    options: [Vec<String>; 2],
}

impl Compiler {
    /// Native source may include the headers of any of the `toolkits` that are there.
    pub fn new(rtc: &'static Rtc, options: Vec<String>, toolkits: &[PathBuf]) -> Self {
        let headers = toolkits.iter().map(|root| root.join("include")).filter(|it| it.is_dir());
        let native = options.iter().cloned().chain(headers.map(|it| format!("-I{}", it.display())));
        Self { rtc, options: [options.clone(), native.collect()] }
    }

    /// All that a binary depends on, besides its source.
    fn identity(&self, native: bool) -> String {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { (self.rtc.version)(&raw mut major, &raw mut minor) };
        format!("{} {major}.{minor} {:?}", self.rtc.names.prefix, self.options[usize::from(native)])
    }

    /// Prints `kernel` for a device, and takes its binary from the cache or compiles it.
    ///
    /// `load` gets only whole binaries.
    pub fn build(
        &self,
        kernel: &Kernel,
        Description { name, driver, dialect, .. }: &Description,
        load: impl Fn(&Binary) -> DriverResult<Loaded>,
    ) -> DriverResult<backend::Program> {
        let print =
            |kernel: &Kernel| dialect.and_then(|it| translate(kernel, it)).unwrap_or_default();
        let (source, native) = (print(kernel), kernel.native.is_some());
        let build = |source: &Source| {
            let binary = self.compile(source, native)?;
            Ok((load(&binary)?, Some(binary.to_bytes())))
        };
        let cached = CacheEntry::new(&source, &[&self.identity(native), name, driver]);
        let Loaded { function: handle, max_group_size, .. } = cached.load_or_build(
            |bytes| load(&Binary::from_bytes(&bytes)?).ok(),
            || {
                let plain: (Loaded, _) = build(&source)?;
                let bounded = plain.0.groups_within_reach.and_then(|groups| {
                    build(&print(&Kernel { resident_groups: Some(groups), ..kernel.clone() })).ok()
                });
                // Spilling would cost more than the further group gains.
                let spills_no_more = |(it, _): &(Loaded, _)| it.local_bytes <= plain.0.local_bytes;
                Ok(bounded.filter(spills_no_more).unwrap_or(plain))
            },
        )?;
        Ok(backend::Program {
            handle,
            max_group_size,
            shared_bytes: source.shared_bytes as u32,
            native,
        })
    }

    /// The same for a kernel of the backend's own, whose entry point is `extern "C"`.
    pub fn build_own<T>(
        &self,
        source: &Source,
        Description { name, driver, .. }: &Description,
        load: impl Fn(&Binary) -> DriverResult<T>,
    ) -> DriverResult<T> {
        CacheEntry::new(source, &[&self.identity(false), name, driver]).load_or_build(
            |bytes| load(&Binary::from_bytes(&bytes)?).ok(),
            || self.compile(source, false).and_then(|it| Ok((load(&it)?, Some(it.to_bytes())))),
        )
    }

    /// Compiles `source`. If that is `native`, its entry is a C++ name, which may need mangling.
    pub fn compile(&self, source: &Source, native: bool) -> DriverResult<Binary> {
        let rtc = self.rtc;
        let refused =
            |code: c_int, message: &str| DriverError::new(rtc.names.compile, code, message);
        let terminated = |text: &String| {
            CString::new(text.as_str()).map_err(|error| refused(0, &error.to_string()))
        };
        let (text, entry) = (terminated(&source.text)?, terminated(&source.entry)?);
        let options = self.options[usize::from(native)].iter().map(terminated);
        let options = options.collect::<DriverResult<Vec<_>>>()?;
        let options = Vec::from_iter(options.iter().map(|option| option.as_ptr()));
        let mut program = null_mut();
        // SAFETY: the strings outlive the calls. The program, and the symbol that it owns, are used
        // only until it is destroyed.
        unsafe {
            let status = (rtc.create)(
                &raw mut program,
                text.as_ptr(),
                c"kernel.cu".as_ptr(),
                0,
                null(),
                null(),
            );
            if status != 0 {
                return Err(refused(status, "the compiler could not start"));
            }
            let mangled = native && (rtc.add_name)(program, entry.as_ptr()) == 0;
            let status = (rtc.compile)(program, options.len() as c_int, options.as_ptr());
            let mut symbol = null();
            let found = status == 0
                && mangled
                && (rtc.symbol)(program, entry.as_ptr(), &raw mut symbol) == 0;
            let entry = if found { CStr::from_ptr(symbol).to_owned() } else { entry };
            let code = (status == 0).then(|| fetch(program, rtc.code)).flatten().ok_or_else(|| {
                let log = fetch(program, rtc.log).unwrap_or_default();
                refused(status, String::from_utf8_lossy(&log).trim_end_matches('\0'))
            });
            (rtc.destroy)(&raw mut program);
            code.map(|code| Binary { entry, code })
        }
    }
}

/// # Safety
/// `program` is live, and the functions are those of its library.
unsafe fn fetch(program: Program, (get_size, get): Output) -> Option<Vec<u8>> {
    let mut size = 0;
    // SAFETY: passed on to the caller; the buffer has the size that the compiler asked for.
    unsafe {
        (get_size(program, &raw mut size) == 0 && size > 0).then_some(())?;
        // One more, for a terminator that the size may leave out.
        let mut bytes = vec![0; size + 1];
        (get(program, bytes.as_mut_ptr()) == 0).then(|| bytes[..size].to_vec())
    }
}
