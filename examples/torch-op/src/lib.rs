//! A Python module whose operations are Rust kernels. They work in place on the tensors of PyTorch, NumPy or any other
//! library with DLPack, and keep their order on PyTorch's current stream. `check.py` says how to build and run it.

mod exchange;

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use anabranch::dlpack::sys::DLDevice;
use anabranch::dlpack::{self, Stream};
use anabranch::native;
use anabranch::prelude::*;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use exchange::Producer;

#[kernel]
fn add_scaled(a: f32, x: View<f32, 2>, mut y: ViewMut<f32, 2>) {
    let at = y.global_index();
    y[at] += a * x[at];
}

#[kernel]
fn count_up(mut values: ViewMut<f32, 2>) {
    let [row, column] = values.global_index();
    values[[row, column]] = (row * values.shape()[1] + column) as f32;
}

/// A device, and the address of the stream that the producer works on there.
type Lane = (DLDevice, Option<usize>);

/// One for each of the producer's streams, so that those stay independent.
static QUEUES: LazyLock<Mutex<HashMap<Lane, Queue>>> = LazyLock::new(Mutex::default);

fn queue_for(device: DLDevice, stream: Option<native::Stream>) -> PyResult<Queue> {
    let mut queues = QUEUES.lock().unwrap_or_else(PoisonError::into_inner);
    let lane = (device, stream.map(|stream| stream.handle().addr()));
    if let Some(queue) = queues.get(&lane) {
        return Ok(queue.clone());
    }
    let spec = device
        .spec()
        .ok_or_else(|| PyValueError::new_err(format!("no backend takes {device:?}")))?;
    let queue =
        Device::open(&spec).and_then(|device| device.queue(Order::InOrder)).map_err(raise)?;
    Ok(queues.entry(lane).or_insert(queue).clone())
}

fn raise(error: anabranch::Error) -> PyErr {
    PyRuntimeError::new_err(error.to_string())
}

/// `y += a * x`, for `float32` tensors of one shape, with up to two axes and any strides. Their memory must not
/// interleave.
#[pyfunction]
fn saxpy(py: Python<'_>, a: f32, x: &Bound<'_, PyAny>, y: &Bound<'_, PyAny>) -> PyResult<()> {
    let (x, y) = (Producer::of(x)?, Producer::of(y)?);
    // Only a stream that both producers work on orders their later work.
    let other = x.current_stream()?.map(native::Stream::handle);
    let stream = y.current_stream()?.filter(|stream| Some(stream.handle()) == other);
    let queue = queue_for(y.device(), stream)?;
    // SAFETY: the launch follows the producer's work on the tensors. Its later work follows the launch: by the stream, or
    // because this call waits.
    unsafe {
        let (x, y) = (x.import(&queue, stream)?, y.import(&queue, stream)?);
        if x.shape() != y.shape() {
            return Err(PyValueError::new_err(format!(
                "the shapes differ: {:?} and {:?}",
                x.shape(),
                y.shape()
            )));
        }
        let launch = add_scaled(a, &x, &y).over(&y);
        let Some(stream) = stream else {
            return py.detach(|| queue.launch(launch)?.wait()).map_err(raise);
        };
        queue.acquire(stream, []).map_err(raise)?;
        queue.launch(launch).map_err(raise)?;
        queue.release(stream, []).map(drop).map_err(raise)
    }
}

/// A matrix of Anabranch's that counts up from zero. `torch.from_dlpack` and `numpy.from_dlpack` take it.
#[pyclass(frozen)]
struct Ramp {
    queue: Queue,
    values: BufferView<f32, 2>,
}

#[pymethods]
impl Ramp {
    #[new]
    fn new(device: &str, rows: usize, columns: usize) -> PyResult<Self> {
        let build = || {
            let queue = Device::open(device)?.queue(Order::InOrder)?;
            let values = queue.uninit(rows.saturating_mul(columns))?.view([rows, columns])?;
            queue.launch(count_up(&values).over(&values))?;
            Ok(Self { queue, values })
        };
        build().map_err(raise)
    }

    fn __dlpack_device__(&self) -> PyResult<(i32, i32)> {
        let device = DLDevice::of(self.queue.device());
        let device =
            device.ok_or_else(|| PyValueError::new_err("DLPack has no name for the device"))?;
        Ok((device.device_type, device.device_id))
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        if copy == Some(true) || dl_device.is_some() && dl_device != Some(self.__dlpack_device__()?)
        {
            return Err(pyo3::exceptions::PyBufferError::new_err(
                "a ramp is shared, and never copied",
            ));
        }
        let stream = Stream::from_argument(stream).map_err(raise)?;
        // SAFETY: no command uses the values again, and the protocol has the consumer name a live stream.
        let tensor = py.detach(|| unsafe { dlpack::export(&self.queue, &self.values, stream) });
        exchange::capsule(
            py,
            tensor.map_err(raise)?,
            max_version.is_some_and(|(major, _)| major >= 1),
        )
    }
}

/// Waits for all operations so far, raises the first failure among them, and lets go of their tensors.
#[pyfunction]
fn synchronize(py: Python<'_>) -> PyResult<()> {
    let queues =
        Vec::from_iter(QUEUES.lock().unwrap_or_else(PoisonError::into_inner).values().cloned());
    let finish = |queue: &Queue| queue.finish().map(|()| Device::of(queue).free_idle_memory());
    py.detach(|| queues.iter().try_for_each(finish)).map_err(raise)
}

#[pymodule]
fn torch_op(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(saxpy, module)?)?;
    module.add_function(wrap_pyfunction!(synchronize, module)?)?;
    module.add_class::<Ramp>()?;
    // A tensor's deleter needs the interpreter, so none may be left for a thread of the library when that ends.
    module.py().import("atexit")?.call_method1("register", (module.getattr("synchronize")?,))?;
    Ok(())
}
