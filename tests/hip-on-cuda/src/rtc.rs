//! hiprtc, over NVRTC. `hip-sys` does not declare it, so the real one is tested apart.

use std::ffi::{CStr, c_char, c_int};
use std::sync::LazyLock;

use anabranch_core::gpu::{Binary, Compiler};
use anabranch_ir::Source;
use cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
};

use crate::device::{ARCHITECTURE, cuda_attribute};

const SUCCESS: c_int = 0;
const INVALID_OPTION: c_int = 5;
const COMPILATION: c_int = 6;

/// Gives CUDA C the words of HIP that it lacks, and takes away some that hiprtc does not have.
const PRELUDE: &str = r#"
static __device__ unsigned long long hip_ballot(int holds) { return __ballot_sync(~0u, holds); }
template <class T> static __device__ T hip_shuffle(T value, int lane) { return __shfl_sync(~0u, value, lane); }
struct hip_half {
    unsigned short bits;
    hip_half() = default;
    __device__ hip_half(float a) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(a)); }
    __device__ operator float() const { float a; asm("cvt.f32.f16 %0, %1;" : "=f"(a) : "h"(bits)); return a; }
};
template <class To, class From> static __device__ To hip_bit_cast(From a) { To b; memcpy(&b, &a, sizeof b); return b; }
static __device__ void hip_wave_barrier() { __syncwarp(); }
#define __builtin_amdgcn_wave_barrier hip_wave_barrier
#define __builtin_amdgcn_fence(order, scope) __threadfence_block()
#define __ballot hip_ballot
#define __shfl hip_shuffle
#define _Float16 hip_half
#define __builtin_bit_cast(To, a) hip_bit_cast<To>(a)
#define __ballot_sync not_in_hiprtc
#define __shfl_sync not_in_hiprtc
#define __shfl_down_sync not_in_hiprtc
#define __syncwarp not_in_hiprtc
#line 1
"#;

static COMPILER: LazyLock<Result<Compiler, String>> = LazyLock::new(|| {
    let capability = [
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
    ];
    let [Ok(major), Ok(minor)] = capability.map(cuda_attribute) else {
        return Err("there is no GPU".to_owned());
    };
    anabranch_cuda::compiler(13, 10 * major + minor)
});

#[derive(Default)]
struct Program {
    source: Source,
    binary: Option<Binary>,
    log: String,
}

impl Program {
    fn code(&self) -> &[u8] {
        self.binary.as_ref().map_or(&[], |binary| &binary.code)
    }
}

/// Defines functions of hiprtc.
macro_rules! hiprtc {
    ($(fn $name:ident($($parameter:tt: $ty:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $ty),*) -> c_int {
            // SAFETY: the caller keeps hiprtc's rules for pointers, and a program is one made here.
            unsafe { $body };
            SUCCESS
        }
    )*};
}

hiprtc! {
    fn hiprtcVersion(major: *mut c_int, minor: *mut c_int) {
        (*major, *minor) = (0, 0);
    }

    fn hiprtcCreateProgram(
        program: *mut *mut Program, text: *const c_char, _: *const c_char, _: c_int,
        _: *const *const c_char, _: *const *const c_char,
    ) {
        let text = PRELUDE.to_owned() + &CStr::from_ptr(text).to_string_lossy();
        let source = Source { text, ..Source::default() };
        *program = Box::into_raw(Box::new(Program { source, ..Program::default() }));
    }

    fn hiprtcDestroyProgram(program: *mut *mut Program) {
        drop(Box::from_raw(*program));
    }

    fn hiprtcAddNameExpression(program: *mut Program, name: *const c_char) {
        (*program).source.entry = CStr::from_ptr(name).to_string_lossy().into_owned();
    }

    fn hiprtcCompileProgram(program: *mut Program, count: c_int, options: *const *const c_char) {
        let (program, wanted) = (&mut *program, format!("--offload-arch={ARCHITECTURE}"));
        let options = std::slice::from_raw_parts(options, count as usize);
        if options.iter().all(|option| CStr::from_ptr(*option).to_bytes() != wanted.as_bytes()) {
            program.log = "the real hiprtc crashes on an architecture that it does not know".to_owned();
            return INVALID_OPTION;
        }
        let compile = |compiler: &Compiler| {
            let compiled = compiler.compile(&program.source, !program.source.entry.is_empty());
            compiled.map_err(|error| error.message.to_string())
        };
        match COMPILER.as_ref().map_err(String::clone).and_then(compile) {
            Ok(binary) => program.binary = Some(binary),
            Err(log) => {
                program.log = log;
                return COMPILATION;
            }
        }
    }

    fn hiprtcGetLoweredName(program: *mut Program, _: *const c_char, name: *mut *const c_char) {
        let Some(binary) = &(*program).binary else { return COMPILATION };
        *name = binary.entry.as_ptr();
    }

    fn hiprtcGetProgramLogSize(program: *mut Program, size: *mut usize) {
        *size = (&*program).log.len();
    }

    fn hiprtcGetProgramLog(program: *mut Program, log: *mut u8) {
        let text = &(*program).log;
        log.copy_from(text.as_ptr(), text.len());
    }

    fn hiprtcGetCodeSize(program: *mut Program, size: *mut usize) {
        *size = (*program).code().len();
    }

    fn hiprtcGetCode(program: *mut Program, code: *mut u8) {
        let bytes = (*program).code();
        code.copy_from(bytes.as_ptr(), bytes.len());
    }
}
