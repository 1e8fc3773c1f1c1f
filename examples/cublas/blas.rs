//! The three functions of cuBLAS that the example needs, loaded at run time.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use anabranch::Outcome;
use anabranch::native::{Memory, Stream};
use libloading::Library;

type Pointer = *mut c_void;
type Sgemm = unsafe extern "C" fn(
    Pointer,
    c_int,
    c_int,
    c_int,
    c_int,
    c_int,
    &f32,
    Pointer,
    c_int,
    Pointer,
    c_int,
    &f32,
    Pointer,
    c_int,
) -> c_int;

/// `CUBLAS_OP_N`.
const AS_IT_IS: c_int = 0;

/// Neither the library nor its handle is ever released, since work may still be running.
pub(crate) struct Blas {
    library: &'static Library,
    /// Made at first use, when the device's context is current.
    handle: Pointer,
}

// SAFETY: a cuBLAS handle may be used from any thread, one at a time.
unsafe impl Send for Blas {}

impl Blas {
    pub(crate) fn load() -> Option<Self> {
        let names = ["libcublas.so.13", "libcublas.so.12", "cublas64_13.dll", "cublas64_12.dll"];
        // SAFETY: these are NVIDIA's library, by its well-known names.
        let library = names.into_iter().find_map(|name| unsafe { Library::new(name) }.ok())?;
        Some(Self { library: Box::leak(Box::new(library)), handle: null_mut() })
    }

    /// Enqueues `c = a * b`, for square matrices that are stored row after row.
    ///
    /// # Safety
    /// The stream and the memory are a CUDA device's, and each matrix has `side * side` floats.
    pub(crate) unsafe fn multiply(
        &mut self,
        stream: Stream,
        side: c_int,
        matrices: [Memory; 3],
    ) -> Outcome {
        let check = |call: &str, status: c_int| match status {
            0 => Ok(()),
            _ => Err(format!("{call} returned {status}")),
        };
        let ([a, b, c], n) = (matrices.map(Memory::pointer), side);
        // SAFETY: these are the signatures in `cublas_api.h`, and the caller vouches for the rest.
        unsafe {
            let create = self
                .library
                .get::<unsafe extern "C" fn(&mut Pointer) -> c_int>("cublasCreate_v2")?;
            let set_stream = self
                .library
                .get::<unsafe extern "C" fn(Pointer, Pointer) -> c_int>("cublasSetStream_v2")?;
            let sgemm = self.library.get::<Sgemm>("cublasSgemm_v2")?;
            if self.handle.is_null() {
                check("cublasCreate", create(&mut self.handle))?;
            }
            check("cublasSetStream", set_stream(self.handle, stream.handle()))?;
            // cuBLAS stores column after column, so it sees the transposes, and they multiply in reverse.
            Ok(check(
                "cublasSgemm",
                sgemm(self.handle, AS_IT_IS, AS_IT_IS, n, n, n, &1.0, b, n, a, n, &0.0, c, n),
            )?)
        }
    }
}
