//! The library on random data, beside CUB and cuBLAS; and on OpenCL, beside itself on CUDA.

mod nvidia;

use anabranch::prelude::*;
use anabranch::{Pod, library};

pub(crate) use nvidia::against_nvidia;

use crate::Result;
use crate::kernels::{REPEATS, digits};
use crate::table::{Figures, Seconds, race_prepared};

/// A name, and what makes its case.
type Row = (&'static str, fn() -> Case);

pub(crate) const ROWS: [Row; 15] = [
    ("sum", sum),
    ("reduce", reduce),
    ("scan", scan),
    ("select", select),
    ("histogram", histogram),
    ("sort", || sort(false)),
    ("sort_pairs", || sort(true)),
    ("transpose", transpose),
    ("gemm_f16", || gemm::<f16>("gemm_f16", [4096; 3])),
    ("gemm_bf16", || gemm::<bf16>("gemm_bf16", [4096; 3])),
    ("gemm_f32", || gemm::<f32>("gemm_f32", [4096; 3])),
    ("vector_f16", || gemm::<f16>("gemm_f16", [1, 4096, 4096])),
    ("vector_f32", || gemm::<f32>("gemm_f32", [1, 4096, 4096])),
    ("layer_f16", || gemm::<f16>("gemm_f16", [512, 768, 3072])),
    ("layer_f32", || gemm::<f32>("gemm_f32", [512, 768, 3072])),
];

const LEN: usize = 1 << 28;

/// Enqueues our side, for a case's inputs and then its outputs.
type Enqueue = fn(&Queue, &[Buffer<u8>], [usize; 3]) -> anabranch::Result<Event>;

/// Whether our outputs are right, given the baseline's.
type Agrees = fn(&[Vec<u8>], &[Vec<u8>]) -> bool;

/// What both sides of a row compute.
pub(crate) struct Case {
    inputs: Vec<Vec<u8>>,
    /// What those hold at first.
    outputs: Vec<Vec<u8>>,
    sizes: [usize; 3],
    ours: Enqueue,
    /// Whether ours works on copies of the inputs in its outputs, which are made before the clock starts.
    is_in_place: bool,
    /// The function in `nvidia.cu`.
    baseline: &'static str,
    agrees: Agrees,
    /// The number of calls in a round.
    repeats: usize,
    /// The work of one call, in the billions of a unit that its rate is given in.
    work: (usize, &'static str),
}

impl Case {
    /// For an input of [`LEN`] elements, which is read once, and outputs of these bytes.
    fn streaming(baseline: &'static str, input: Vec<u8>, outputs: &[usize], ours: Enqueue) -> Self {
        Self {
            work: (input.len() + outputs.iter().sum::<usize>(), "GB/s"),
            inputs: vec![input],
            outputs: outputs.iter().map(|&len| vec![0; len]).collect(),
            sizes: [LEN, 0, 0],
            ours,
            is_in_place: false,
            baseline,
            agrees: |ours, theirs| ours == theirs,
            repeats: REPEATS,
        }
    }

    fn figures(&self, seconds: Seconds) -> Figures {
        seconds.rate_in(self.work.0 * self.repeats, self.work.1)
    }
}

/// A case on one of our devices.
struct Ours<'a> {
    case: &'a Case,
    queue: Queue,
    buffers: Vec<Buffer<u8>>,
}

impl<'a> Ours<'a> {
    fn new(device: &Device, case: &'a Case) -> Result<Self> {
        let queue = device.queue(Order::InOrder)?;
        let buffers = case.inputs.iter().chain(&case.outputs).map(|bytes| queue.upload(bytes));
        Ok(Self { case, buffers: buffers.collect::<anabranch::Result<_>>()?, queue })
    }

    fn prepare(&self) -> Result {
        let (inputs, outputs) = self.buffers.split_at(self.case.inputs.len());
        for (from, to) in inputs.iter().zip(outputs).filter(|_| self.case.is_in_place) {
            self.queue.copy(from, to)?;
        }
        Ok(self.queue.finish()?)
    }

    fn round(&self) -> Result {
        for _ in 0..self.case.repeats {
            (self.case.ours)(&self.queue, &self.buffers, self.case.sizes)?;
        }
        Ok(self.queue.finish()?)
    }

    fn outputs(&self) -> Result<Vec<Vec<u8>>> {
        let outputs = self.buffers[self.case.inputs.len()..].iter();
        outputs.map(|buffer| Ok(self.queue.read(buffer)?)).collect()
    }
}

pub(crate) fn against_twin(device: &Device, twin: &Device, case: &Case) -> Result<Figures> {
    let (ours, twin) = (Ours::new(device, case)?, Ours::new(twin, case)?);
    let prepare = &mut || ours.prepare().and_then(|()| twin.prepare());
    let seconds = race_prepared(prepare, &mut || ours.round(), &mut || twin.round())?;
    let (outputs, expected) = (ours.outputs()?, twin.outputs()?);
    case.figures(seconds).checked([outputs == expected || (case.agrees)(&outputs, &expected), true])
}

fn random<T: Pod>(
    len: usize,
    seed: u64,
    mut element: impl FnMut(&mut fastrand::Rng) -> T,
) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    bytemuck::cast_slice(&Vec::from_iter((0..len).map(|_| element(&mut random)))).to_vec()
}

/// Their sums stay so small that they are exact in any order.
fn balanced_digits() -> Vec<u8> {
    bytemuck::cast_slice(&Vec::from_iter(digits(LEN).into_iter().map(|digit| digit - 4.5))).to_vec()
}

fn sum() -> Case {
    Case::streaming("sum", balanced_digits(), &[4], |queue, all, _| {
        library::sum::<f32>(queue, &all[0].cast()?, &all[1].cast()?)
    })
}

/// The value of the largest magnitude. No two that are as large differ in sign.
fn reduce() -> Case {
    let values = random(LEN, 1, |random| random.f32() * 1.5 - 0.5);
    Case::streaming("reduce", values, &[4], |queue, all, _| {
        let larger = device_fn!(|a: f32, b: f32| if b.abs() > a.abs() { b } else { a });
        library::reduce(queue, &all[0].cast()?, 0.0, larger, &all[1].cast()?)
    })
}

fn scan() -> Case {
    Case::streaming("scan", balanced_digits(), &[4 * LEN], |queue, all, _| {
        library::scan::<f32>(queue, &all[0].cast()?, &all[1].cast()?)
    })
}

/// It keeps half.
fn select() -> Case {
    let values = random(LEN, 2, |random| random.u32(..));
    let case = Case::streaming("select_odd", values, &[4 * LEN, 8], |queue, all, _| {
        let is_odd = device_fn!(|value: u32| value % 2 == 1);
        library::select(queue, &all[0].cast()?, is_odd, &all[1].cast()?, &all[2].cast()?)
    });
    Case { work: (6 * LEN, "GB/s"), ..case }
}

fn histogram() -> Case {
    let values = random(LEN, 3, |random| random.u32(..1 << 24) as f32 / (1 << 24) as f32);
    Case::streaming("histogram", values, &[4 * 256], |queue, all, _| {
        library::histogram(queue, &all[0].cast()?, 0.0, 1f32 / 256.0, &all[1].cast()?)
    })
}

fn sort(has_values: bool) -> Case {
    const KEYS: usize = 1 << 26;
    let inputs =
        Vec::from_iter((0..=u64::from(has_values)).map(|seed| random(KEYS, seed, |it| it.u32(..))));
    Case {
        outputs: inputs.clone(),
        inputs,
        sizes: [KEYS, 0, 0],
        ours: |queue, all, _| match all {
            [_, _, keys, values] => {
                library::sort_pairs::<u32, u32>(queue, &keys.cast()?, &values.cast()?)
            }
            _ => library::sort::<u32>(queue, &all[1].cast()?),
        },
        is_in_place: true,
        baseline: if has_values { "sort_pairs" } else { "sort" },
        agrees: |ours, theirs| ours == theirs,
        repeats: 1,
        work: (KEYS, "G/s"),
    }
}

/// The baseline only copies.
fn transpose() -> Case {
    const SIDE: usize = LEN.isqrt();
    let case =
        Case::streaming("copy", random(LEN, 4, |it| it.u32(..)), &[4 * LEN], |queue, all, _| {
            library::transpose::<u32>(queue, &all[0].cast()?, [SIDE; 2], &all[1].cast()?)
        });
    let agrees = |ours: &[Vec<u8>], copied: &[Vec<u8>]| {
        let [ours, copied] = [ours, copied].map(|it| it[0].as_chunks::<4>().0);
        (0..LEN).step_by(101).all(|at| ours[at] == copied[at % SIDE * SIDE + at / SIDE])
    };
    Case { sizes: [SIDE, SIDE, 0], agrees, ..case }
}

fn gemm<T: Float>(baseline: &'static str, sizes @ [m, k, n]: [usize; 3]) -> Case {
    let factor =
        |len: usize, seed: u64| random(len, seed, |random| (random.f32() * 2.0 - 1.0).cast::<T>());
    Case {
        inputs: vec![factor(m * k, 5), factor(k * n, 6)],
        outputs: vec![vec![0; m * n * size_of::<T>()]],
        sizes,
        ours: |queue, all, sizes| {
            library::matmul::<T>(queue, &all[0].cast()?, &all[1].cast()?, sizes, &all[2].cast()?)
        },
        is_in_place: false,
        baseline,
        // The sums are of the order of twenty. A baseline may round parts of them to `T`.
        agrees: |ours, theirs| {
            let [ours, theirs] =
                [ours, theirs].map(|it| bytemuck::pod_collect_to_vec::<u8, T>(&it[0]));
            let tolerance = 1e-2 + 200.0 * T::EPSILON.cast::<f32>();
            ours.iter()
                .zip(theirs)
                .all(|(a, b)| (a.cast::<f32>() - b.cast::<f32>()).abs() < tolerance)
        },
        repeats: if m * k * n < 1 << 32 { 20 * REPEATS } else { REPEATS },
        work: (2 * m * k * n, "GFLOP/s"),
    }
}
