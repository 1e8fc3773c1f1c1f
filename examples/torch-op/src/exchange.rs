//! Python's side of DLPack: capsules, and the two ways in which an object gives up its tensor.

use std::ffi::{CStr, c_void};
use std::ptr::{NonNull, null_mut};

use anabranch::dlpack::sys::{DLDevice, DLPackExchangeAPI, kDLCPU};
use anabranch::dlpack::{self, Element, Stream, Tensor, VERSION};
use anabranch::native;
use anabranch::prelude::*;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use pyo3::{ffi, intern};

use crate::raise;

const VERSIONED: &CStr = c"dltensor_versioned";
const UNVERSIONED: &CStr = c"dltensor";

/// An object with a tensor.
pub(crate) enum Producer<'a, 'py> {
    /// Its type has a table of C functions, as PyTorch's has. That is many times quicker, and tells the current stream.
    Table(&'static DLPackExchangeAPI, Tensor),
    /// It has the method `__dlpack__`, which orders a stream of ours behind its own.
    Method(&'a Bound<'py, PyAny>, DLDevice),
}

impl<'a, 'py> Producer<'a, 'py> {
    pub(crate) fn of(object: &'a Bound<'py, PyAny>) -> PyResult<Self> {
        let py = object.py();
        let table = object.get_type().getattr_opt(intern!(py, "__dlpack_c_exchange_api__"))?;
        let table = table.and_then(|table| pointer_in(&table, c"dlpack_exchange_api"));
        // SAFETY: a capsule of this name points to such a table, which lives as long as the process.
        let table = table.map(|table| unsafe { table.cast::<DLPackExchangeAPI>().as_ref() });
        let Some(table) = table.filter(|table| table.version.major == VERSION.major) else {
            let (device_type, device_id) =
                object.call_method0(intern!(py, "__dlpack_device__"))?.extract()?;
            return Ok(Self::Method(object, DLDevice { device_type, device_id }));
        };
        let mut managed = null_mut();
        // SAFETY: the object is of the table's type. The function gives a tensor away, or raises an exception.
        unsafe {
            let status = (table.managed_tensor_from_py_object_no_sync)(
                object.as_ptr().cast(),
                &raw mut managed,
            );
            let managed =
                NonNull::new(managed).filter(|_| status == 0).ok_or_else(|| PyErr::fetch(py))?;
            Ok(Self::Table(table, Tensor::from_raw(managed).map_err(raise)?))
        }
    }

    pub(crate) fn device(&self) -> DLDevice {
        match self {
            Self::Table(_, tensor) => tensor.device(),
            Self::Method(_, device) => *device,
        }
    }

    /// The stream on which the producer enqueues its work now, if it tells that.
    pub(crate) fn current_stream(&self) -> PyResult<Option<native::Stream>> {
        let (DLDevice { device_type, device_id }, mut stream) = (self.device(), null_mut());
        let (Self::Table(table, _), true) = (self, device_type != kDLCPU) else { return Ok(None) };
        // SAFETY: the pointer is to a local.
        match unsafe { (table.current_work_stream)(device_type, device_id, &raw mut stream) } {
            0 => Ok(Some(native::Stream::from_handle(stream))),
            _ => Err(Python::attach(PyErr::fetch)),
        }
    }

    /// A view for `queue`, which is about to acquire the stream `acquired`, if there is one.
    ///
    /// # Safety
    /// The producer's later work on the tensor follows the commands on the view.
    pub(crate) unsafe fn import<T: Element, const N: usize>(
        self,
        queue: &Queue,
        acquired: Option<native::Stream>,
    ) -> PyResult<BufferView<T, N>> {
        let own = self
            .current_stream()?
            .filter(|own| Some(own.handle()) != acquired.map(native::Stream::handle));
        let (tensor, stream) = match self {
            Self::Table(_, tensor) => (tensor, own.map_or(Stream::Unordered, Stream::On)),
            Self::Method(object, _) => (ask(object, Stream::of(queue))?, Stream::of(queue)),
        };
        // SAFETY: the tensor is ready on that stream, or on the one that the caller acquires.
        unsafe { dlpack::import(queue, tensor, stream) }.map_err(raise)
    }
}

/// Calls `__dlpack__`, and takes the tensor out of the capsule.
fn ask(object: &Bound<'_, PyAny>, stream: Stream) -> PyResult<Tensor> {
    let (py, arguments) = (object.py(), PyDict::new(object.py()));
    arguments.set_item("stream", stream.to_argument())?;
    arguments.set_item("max_version", (VERSION.major, VERSION.minor))?;
    let capsule = object.call_method(intern!(py, "__dlpack__"), (), Some(&arguments))?;
    // SAFETY: a capsule of either name has such a tensor. With its new name, the capsule no longer deletes that.
    unsafe {
        if let Some(managed) = pointer_in(&capsule, VERSIONED) {
            ffi::PyCapsule_SetName(capsule.as_ptr(), c"used_dltensor_versioned".as_ptr());
            return Tensor::from_raw(managed.cast()).map_err(raise);
        }
        let managed = pointer_in(&capsule, UNVERSIONED);
        let managed =
            managed.ok_or_else(|| PyTypeError::new_err("`__dlpack__` returned no tensor"))?;
        ffi::PyCapsule_SetName(capsule.as_ptr(), c"used_dltensor".as_ptr());
        Ok(Tensor::from_unversioned(managed.cast()))
    }
}

fn pointer_in(capsule: &Bound<'_, PyAny>, name: &CStr) -> Option<NonNull<c_void>> {
    capsule.cast::<PyCapsule>().ok()?.pointer_checked(Some(name)).ok()
}

/// What `__dlpack__` returns.
pub(crate) fn capsule(
    py: Python<'_>,
    tensor: Tensor,
    is_versioned: bool,
) -> PyResult<Bound<'_, PyCapsule>> {
    /// A consumer that takes the tensor renames the capsule.
    unsafe extern "C" fn delete_unless_taken(capsule: *mut ffi::PyObject) {
        // SAFETY: Python passes the capsule, which still owns its tensor if it has its first name.
        unsafe {
            let pointer = |name: &CStr| {
                let is_named = ffi::PyCapsule_IsValid(capsule, name.as_ptr()) != 0;
                is_named.then(|| NonNull::new(ffi::PyCapsule_GetPointer(capsule, name.as_ptr())))?
            };
            drop(pointer(VERSIONED).map(|managed| Tensor::from_raw(managed.cast())));
            drop(pointer(UNVERSIONED).map(|managed| Tensor::from_unversioned(managed.cast())));
        }
    }
    let (managed, name): (NonNull<c_void>, _) = match is_versioned {
        true => (tensor.into_raw().cast(), VERSIONED),
        false => (tensor.into_unversioned().map_err(raise)?.cast(), UNVERSIONED),
    };
    // SAFETY: the name is static, and the destructor suits the pointer.
    unsafe {
        let capsule =
            ffi::PyCapsule_New(managed.as_ptr(), name.as_ptr(), Some(delete_unless_taken));
        Ok(Bound::from_owned_ptr_or_err(py, capsule)?.cast_into_unchecked())
    }
}
