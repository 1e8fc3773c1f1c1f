//! Exports the HIP calls that Anabranch uses, and forwards them to the CUDA driver. It never ships.
//!
//! The compiler checks each signature against `hip-sys`, and the HIP backend is not a dependency, so the
//! two agree only if the backend's table is right. It shows one NVIDIA GPU as two devices. Where HIP leaves
//! something undefined, or does it only by chance, this prints why and returns an error.

/// Defines functions of HIP's runtime, each as a body that returns an [`status::Outcome`].
macro_rules! export {
    ($(fn $name:ident($($parameter:ident: $ty:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        pub(crate) unsafe extern "C" fn $name($($parameter: $ty),*) -> hip_sys::hiprt::hipError_t {
            const _: unsafe extern "C" fn($($ty),*) -> hip_sys::hiprt::hipError_t = hip_sys::hiprt::$name;
            #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe, reason = "one text serves every function")]
            // SAFETY: the caller keeps HIP's rules for pointers and handles, which cover CUDA's.
            let call = || -> crate::status::Outcome { unsafe { $body } };
            crate::status::report(stringify!($name), call())
        }
    )*};
}

mod device;
mod event;
mod graph;
mod kernel;
mod memory;
mod rtc;
mod status;
mod stream;
#[cfg(test)]
mod tests;
