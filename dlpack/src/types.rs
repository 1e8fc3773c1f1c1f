//! What DLPack calls elements, devices and streams.

use std::fmt;

use anabranch_core::{DeviceSpec, Error, Queue, Result, native};
use bytemuck::Pod;
use half::{bf16, f16};

use crate::sys::{self, DLDataType, DLDevice};

/// An element that DLPack has a type for. Implement it for a type of your own to exchange, say, complex numbers.
pub trait Element: Pod {
    /// That type, which must have this one's size.
    const TYPE: DLDataType;
}

macro_rules! elements {
    ($($code:ident: $($ty:ty)*;)*) => {$($(
        impl Element for $ty {
            const TYPE: DLDataType = DLDataType { code: sys::$code, bits: 8 * size_of::<$ty>() as u8, lanes: 1 };
        }
    )*)*};
}

elements! {
    kDLInt: i8 i16 i32 i64;
    kDLUInt: u8 u16 u32 u64;
    kDLFloat: f16 f32 f64;
    kDLBfloat: bf16;
}

/// As Python's libraries name it, such as `float32`.
impl fmt::Display for DLDataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code, bits, lanes } = *self;
        match ["int", "uint", "float", "handle", "bfloat", "complex", "bool"].get(usize::from(code))
        {
            Some(kind) => write!(f, "{kind}{bits}")?,
            None => write!(f, "{bits} bits of type code {code}")?,
        }
        if lanes == 1 { Ok(()) } else { write!(f, "x{lanes}") }
    }
}

/// The kinds of memory that each backend takes. It gives out the first of its own.
const BACKENDS: [(i32, &str); 6] = [
    (sys::kDLCPU, "cpu"),
    (sys::kDLCUDA, "cuda"),
    (sys::kDLROCM, "hip"),
    (sys::kDLOpenCL, "opencl"),
    (sys::kDLCUDAHost, "cpu"),
    (sys::kDLROCMHost, "cpu"),
];

impl DLDevice {
    /// What DLPack calls a device's memory, unless that cannot be exchanged. Python's `__dlpack_device__` returns its fields.
    pub fn of(device: DeviceSpec) -> Option<Self> {
        let (device_type, _) = *BACKENDS.iter().find(|(_, name)| *name == device.backend())?;
        let device_id = if device_type == sys::kDLCPU { 0 } else { device.index() as i32 };
        Some(Self { device_type, device_id })
    }

    /// What `Device::open` takes for a device that can use this memory, if there is any.
    pub fn spec(self) -> Option<String> {
        let index = |backend: &str| if backend == "cpu" { 0 } else { self.device_id };
        self.backend().map(|backend| format!("{backend}:{}", index(backend)))
    }

    fn backend(self) -> Option<&'static str> {
        BACKENDS.iter().find(|(kind, _)| *kind == self.device_type).map(|(_, name)| *name)
    }

    pub(crate) fn suits(self, device: DeviceSpec) -> bool {
        self.backend() == Some(device.backend())
            && (device.backend() == "cpu" || usize::try_from(self.device_id) == Ok(device.index()))
    }
}

/// How the two sides of an exchange are ordered.
#[derive(Clone, Copy, Debug)]
pub enum Stream {
    /// The caller sees to it.
    Unordered,
    /// By this stream. On OpenCL that is a `cl_command_queue`. If that is null, and on the CPU, whoever hands a tensor
    /// over waits until it is idle.
    On(native::Stream),
}

impl Stream {
    /// From the `stream` argument of Python's `__dlpack__`, where `None` is the default stream and -1 asks for no order.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for any other negative number.
    #[track_caller]
    pub fn from_argument(stream: Option<isize>) -> Result<Self> {
        match stream.unwrap_or(0) {
            -1 => Ok(Self::Unordered),
            ..0 => Err(Error::invalid_argument("__dlpack__", "stream", "a stream, -1 or none")),
            address => {
                let handle = std::ptr::with_exposed_provenance_mut(address.cast_unsigned());
                Ok(Self::On(native::Stream::from_handle(handle)))
            }
        }
    }

    /// The same as that argument.
    pub fn to_argument(self) -> Option<isize> {
        match self {
            Self::Unordered => Some(-1),
            Self::On(stream) => {
                Some(stream.handle().expose_provenance().cast_signed()).filter(|it| *it != 0)
            }
        }
    }

    /// The stream, if the queue's device can follow it and make it wait.
    pub(crate) fn for_queue(self, queue: &Queue) -> Option<native::Stream> {
        let Self::On(stream) = self else { return None };
        let is_command_queue = queue.device().backend() == "opencl" && !stream.handle().is_null();
        (is_command_queue || queue.native_stream().is_some()).then_some(stream)
    }

    /// The stream to ask a producer for, and then to pass to [`import`](crate::import()) with the same queue.
    pub fn of(queue: &Queue) -> Self {
        Self::On(queue.native_stream().unwrap_or(native::Stream::from_handle(std::ptr::null_mut())))
    }
}
