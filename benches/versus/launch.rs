//! The cost of launching a tiny kernel.

use anabranch::prelude::*;
use cudarc::driver::{LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

use crate::kernels::saxpy;
use crate::raw::{Cuda, KERNELS, Raw, Value};
use crate::table::{Figures, ROUNDS, race};
use crate::{Result, scaled};

const ITEMS: usize = 32;
const LAUNCHES: usize = 20_000;
pub(crate) const THREADS: usize = 8;

/// A queue on which each launch adds one to a counter.
pub(crate) struct Ours {
    pub(crate) queue: Queue,
    ones: Buffer<f32>,
    counter: Buffer<f32>,
}

impl Ours {
    pub(crate) fn new(device: &Device, order: Order) -> Result<Self> {
        let queue = device.queue(order)?;
        Ok(Self { ones: queue.upload(&[1.0; ITEMS])?, counter: queue.zeros(ITEMS)?, queue })
    }

    #[inline]
    pub(crate) fn launch(&self) -> anabranch::Result<Event> {
        self.queue.launch(saxpy(1.0, &self.ones, &self.counter).over(ITEMS))
    }

    pub(crate) fn run(&self, launches: usize) -> Result {
        for _ in 0..launches {
            self.launch()?;
        }
        Ok(self.queue.finish()?)
    }

    /// The same, for an even number. No two launches in a row, or a batch apart, have the same scalar.
    fn run_with_new_scalars(&self, launches: usize) -> Result {
        for pair in 0..launches / 2 {
            for amount in [2.0 + pair as f32, -(pair as f32)] {
                self.queue.launch(saxpy(amount, &self.ones, &self.counter).over(ITEMS))?;
            }
        }
        Ok(self.queue.finish()?)
    }

    /// Whether it has counted this many launches in each round.
    pub(crate) fn has_run(&self, launches: usize) -> bool {
        self.queue.read(&self.counter).is_ok_and(|counter| is_count(&counter, launches))
    }
}

fn is_count(counter: &[f32], launches: usize) -> bool {
    counter == [(ROUNDS * launches) as f32; ITEMS]
}

/// The same on a stream of the driver's, whose work is waited for before this is dropped.
struct Baseline<'a, R: Raw> {
    raw: &'a R,
    stream: R::Stream,
    launch: R::Launch,
    ones_and_counter: [R::Memory; 2],
}

impl<'a, R: Raw> Baseline<'a, R> {
    fn new(raw: &'a R, program: R::Program) -> Result<Self> {
        let stream = raw.stream()?;
        let [ones, counter] =
            [raw.upload(stream, &[1f32; ITEMS])?, raw.upload(stream, &[0f32; ITEMS])?];
        let arguments = [Value::Float(1.0), Value::Memory(&ones), Value::Memory(&counter)];
        let launch = raw.bind(program, "tiny", &arguments, [[1, 1], [ITEMS, 1]])?;
        Ok(Self { raw, stream, launch, ones_and_counter: [ones, counter] })
    }

    /// Each launch signals `event`, as for a caller that would order other streams by it.
    fn run(&self, launches: usize, mut event: Option<&mut R::Event>) -> Result {
        for _ in 0..launches {
            // SAFETY: each item has an element of both buffers, which only this stream uses.
            unsafe { self.raw.launch(self.stream, &self.launch, &[], event.as_deref_mut()) }?;
        }
        self.raw.finish(self.stream)
    }

    fn has_run(&self, launches: usize) -> bool {
        // SAFETY: the counter has this length.
        unsafe { self.raw.download(self.stream, &self.ones_and_counter[1], ITEMS) }
            .is_ok_and(|counter| is_count(&counter, launches))
    }
}

pub(crate) fn chain(device: &Device, raw: &impl Raw, order: Order) -> Result<Figures> {
    chain_of(device, raw, order, Ours::run)
}

/// The baseline keeps its scalar, which costs a raw launch no more.
pub(crate) fn with_new_scalars(device: &Device, raw: &impl Raw, order: Order) -> Result<Figures> {
    chain_of(device, raw, order, Ours::run_with_new_scalars)
}

fn chain_of(
    device: &Device,
    raw: &impl Raw,
    order: Order,
    run: fn(&Ours, usize) -> Result,
) -> Result<Figures> {
    let (ours, baseline) = (Ours::new(device, order)?, Baseline::new(raw, raw.compile(KERNELS)?)?);
    let mut event = (order == Order::OutOfOrder).then(|| raw.event()).transpose()?;
    race(&mut || run(&ours, LAUNCHES), &mut || baseline.run(LAUNCHES, event.as_mut()))?
        .per(LAUNCHES)
        .on([&ours.queue])
        .checked([ours.has_run(LAUNCHES), baseline.has_run(LAUNCHES)])
}

pub(crate) fn round_trip(device: &Device, raw: &impl Raw) -> Result<Figures> {
    let trips = scaled(device, 4000);
    let ours = Ours::new(device, Order::InOrder)?;
    let baseline = Baseline::new(raw, raw.compile(KERNELS)?)?;
    let our_round = &mut || Ok((0..trips).try_for_each(|_| ours.launch()?.wait())?);
    race(our_round, &mut || (0..trips).try_for_each(|_| baseline.run(1, None)))?
        .per(trips)
        .on([&ours.queue])
        .checked([ours.has_run(trips), baseline.has_run(trips)])
}

/// Each thread has its own queue.
pub(crate) fn from_threads(device: &Device, raw: &impl Raw) -> Result<Figures> {
    const EACH: usize = LAUNCHES / THREADS;
    let program = raw.compile(KERNELS)?;
    let ours = (0..THREADS).map(|_| Ours::new(device, Order::InOrder));
    let mut ours = ours.collect::<Result<Vec<_>>>()?;
    let baselines = (0..THREADS).map(|_| Baseline::new(raw, program));
    let mut baselines = baselines.collect::<Result<Vec<_>>>()?;
    race(&mut || in_parallel(&mut ours, |it| it.run(EACH)), &mut || {
        in_parallel(&mut baselines, |it| raw.enter().and_then(|()| it.run(EACH, None)))
    })?
    .per(LAUNCHES)
    .on(ours.iter().map(|it| &it.queue))
    .checked([ours.iter().all(|it| it.has_run(EACH)), baselines.iter().all(|it| it.has_run(EACH))])
}

/// Calls `run` on each of `all`, each on a thread of its own.
pub(crate) fn in_parallel<T: Send>(all: &mut [T], run: impl Fn(&T) -> Result + Sync) -> Result {
    std::thread::scope(|scope| {
        let run = &run;
        let start = |one: &'_ mut T| run(one).map_err(|error| error.to_string());
        let threads = Vec::from_iter(all.iter_mut().map(|one| scope.spawn(move || start(one))));
        threads.into_iter().try_for_each(|it| Ok(it.join().map_err(|_| "a thread panicked")??))
    })
}

/// cudarc's safe layer orders streams by whole buffers, with events.
pub(crate) fn against_cudarc(device: &Device, cuda: &Cuda) -> Result<Figures> {
    let (ours, stream) = (Ours::new(device, Order::InOrder)?, cuda.context.new_stream()?);
    let tiny =
        cuda.context.load_module(Ptx::from_binary(cuda.cubin(KERNELS)?))?.load_function("tiny")?;
    let (ones, mut counter) =
        (stream.clone_htod(&[1f32; ITEMS])?, stream.alloc_zeros::<f32>(ITEMS)?);
    let shape =
        LaunchConfig { grid_dim: (1, 1, 1), block_dim: (ITEMS as u32, 1, 1), shared_mem_bytes: 0 };
    race(&mut || ours.run(LAUNCHES), &mut || {
        for _ in 0..LAUNCHES {
            // SAFETY: these are the kernel's parameters, and each item has an element of both buffers.
            unsafe {
                stream.launch_builder(&tiny).arg(&1f32).arg(&ones).arg(&mut counter).launch(shape)
            }?;
        }
        Ok(stream.synchronize()?)
    })?
    .per(LAUNCHES)
    .on([&ours.queue])
    .checked([ours.has_run(LAUNCHES), is_count(&stream.clone_dtoh(&counter)?, LAUNCHES)])
}
