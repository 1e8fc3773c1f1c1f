//! Kernels as people write them, safe and untuned, beside the same algorithms in CUDA C.
//!
//! On NVIDIA's OpenCL the baseline is the same Rust on CUDA, and on a CPU it is plain Rust.

mod dense;
mod irregular;
mod plain;
mod signals;

use anabranch::prelude::*;
use anabranch::{DeviceKind, Error, Launch, Pod};

use crate::Result;
use crate::kernels::{REPEATS, repeatedly};
use crate::raw::{Cuda, Raw, Shape, Value};
use crate::table::{Figures, race};

/// Sets a problem up.
type Setup = fn(&mut Problem) -> Result;

pub(crate) const ROWS: [(&str, Setup, plain::Solver); 12] = [
    ("csr", irregular::csr, plain::csr),
    ("matrix_vector", dense::matrix_vector, plain::matrix_vector),
    ("alignment", signals::alignment, plain::alignment),
    ("lu", dense::lu, plain::lu),
    ("product", dense::product, plain::product),
    ("breadth_first", irregular::breadth_first, plain::breadth_first),
    ("attention", dense::attention, plain::attention),
    ("convolution", signals::convolution, plain::convolution),
    ("particles", irregular::particles, plain::particles),
    ("fft", signals::fft, plain::fft),
    ("k_means", irregular::k_means, plain::k_means),
    ("layer_norm", signals::layer_norm, plain::layer_norm),
];

const BASELINES: &str = include_str!("baselines.cu");

/// A launch of ours, and the entry, the integers and the shape of the same in C. That takes all buffers first.
struct Step(Launch, &'static str, Vec<usize>, Shape);

/// Some buffers, of which the last holds the result, and the launches that compute it.
pub(crate) struct Problem {
    queue: Queue,
    buffers: Vec<Buffer<u8>>,
    steps: Vec<Step>,
    /// Turns the bytes of the result into numbers.
    decode: fn(&[u8]) -> Vec<f64>,
}

impl Problem {
    fn on(device: &Device, setup: Setup) -> Result<Self> {
        let queue = device.queue(Order::InOrder)?;
        let mut problem =
            Self { queue, buffers: Vec::new(), steps: Vec::new(), decode: |_| Vec::new() };
        setup(&mut problem).map(|()| problem)
    }

    /// One of two sizes, by the kind of device.
    fn size(&self, on_gpu: usize, on_cpu: usize) -> usize {
        if self.queue.device_info().kind() == DeviceKind::Gpu { on_gpu } else { on_cpu }
    }

    fn input<T: Pod>(&mut self, data: &[T]) -> Result<Buffer<T>> {
        let buffer = self.queue.upload(data)?;
        self.buffers.push(buffer.cast()?);
        Ok(buffer)
    }

    fn result<T: Pod + Into<f64>>(&mut self, data: &[T]) -> Result<Buffer<T>> {
        self.decode =
            |bytes| bytemuck::pod_collect_to_vec::<u8, T>(bytes).into_iter().map(T::into).collect();
        self.input(data)
    }

    fn step(&mut self, ours: Launch, entry: &'static str, integers: &[usize], shape: Shape) {
        self.steps.push(Step(ours, entry, integers.to_vec(), shape));
    }

    fn launches(&self) -> Vec<Launch> {
        self.steps.iter().map(|step| step.0.clone()).collect()
    }

    /// Runs it once. Later runs may start from the result.
    fn solve(&self) -> Result<Vec<f64>> {
        self.launches().into_iter().try_for_each(|launch| self.queue.launch(launch).map(drop))?;
        Ok((self.decode)(&self.queue.read(self.buffers.last().ok_or("it has no result")?)?))
    }
}

/// Numbers from -1 to 1.
fn noise(len: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.f32() * 2.0 - 1.0).collect()
}

/// Whether two results differ only by rounding, and are more than zeros.
fn agree(ours: &[f64], theirs: &[f64]) -> bool {
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-3 * b.abs().max(1.0);
    ours.len() == theirs.len()
        && ours.iter().zip(theirs).all(is_close)
        && ours.iter().any(|it| *it != 0.0)
}

pub(crate) fn against_cuda_c(device: &Device, cuda: &Cuda, setup: Setup) -> Result<Figures> {
    let (problem, stream, program) =
        (Problem::on(device, setup)?, cuda.stream()?, cuda.compile(BASELINES)?);
    let copy = |buffer: &Buffer<u8>| cuda.upload(stream, &problem.queue.read(buffer)?);
    let memory = problem.buffers.iter().map(copy).collect::<Result<Vec<_>>>()?;
    let bind = |Step(_, entry, integers, shape): &Step| {
        let arguments =
            memory.iter().map(Value::Memory).chain(integers.iter().copied().map(Value::Int));
        cuda.bind(program, entry, &Vec::from_iter(arguments), *shape)
    };
    let theirs = problem.steps.iter().map(bind).collect::<Result<Vec<_>>>()?;
    // SAFETY: each baseline makes the accesses that ours has just made with checks, to buffers of the same sizes.
    let solve =
        || theirs.iter().try_for_each(|launch| unsafe { cuda.launch(stream, launch, &[], None) });
    let (ours, last) = (problem.solve()?, memory.len() - 1);
    solve()?;
    // SAFETY: the memory has this length, and only this stream uses it.
    let expected = (problem.decode)(&unsafe {
        cuda.download(stream, &memory[last], problem.buffers[last].len())
    }?);
    let seconds = race(&mut repeatedly(&problem.queue, problem.launches()), &mut || {
        (0..REPEATS).try_for_each(|_| solve())?;
        cuda.finish(stream)
    })?;
    seconds.per(REPEATS).checked([agree(&ours, &expected), true])
}

pub(crate) fn against_plain_rust(
    device: &Device,
    setup: Setup,
    solver: plain::Solver,
) -> Result<Figures> {
    let problem = Problem::on(device, setup)?;
    let copy = |buffer: &Buffer<u8>| Ok(bytemuck::pod_collect_to_vec(&problem.queue.read(buffer)?));
    let mut buffers = problem.buffers.iter().map(copy).collect::<Result<Vec<Vec<u64>>>>()?;
    let ours = match problem.solve() {
        Err(error) if matches!(error.downcast_ref(), Some(Error::SubgroupSize { .. })) => {
            return Ok(Figures::Needs("subgroups of another width"));
        }
        other => other?,
    };
    let (last, integers) = (buffers.len() - 1, &problem.steps[0].2);
    solver(&mut buffers, integers);
    let expected =
        (problem.decode)(&bytemuck::cast_slice(&buffers[last])[..problem.buffers[last].len()]);
    let mut our_round = || {
        problem
            .launches()
            .into_iter()
            .try_for_each(|launch| problem.queue.launch(launch).map(drop))?;
        Ok(problem.queue.finish()?)
    };
    let seconds = race(&mut our_round, &mut || {
        solver(&mut buffers, integers);
        Ok(())
    })?;
    seconds.per(1).checked([agree(&ours, &expected), true])
}

pub(crate) fn against_twin(device: &Device, twin: &Device, setup: Setup) -> Result<Figures> {
    let [ours, theirs] = [Problem::on(device, setup)?, Problem::on(twin, setup)?];
    let is_right = agree(&ours.solve()?, &theirs.solve()?);
    let [mut ours, mut theirs] = [&ours, &theirs].map(|it| repeatedly(&it.queue, it.launches()));
    race(&mut ours, &mut theirs)?.per(REPEATS).checked([is_right, true])
}
