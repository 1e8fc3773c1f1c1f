//! What every case is given: a device, its queues, and kernels that force an order.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anabranch::prelude::*;
use anabranch::{Capability, Launch, QueueBuilder, Result};
use anabranch_core::backend::Driver;

pub(crate) const ORDERS: [Order; 2] = [Order::InOrder, Order::OutOfOrder];

/// The length of the buffers that slow kernels work on. It is one group, which takes one core.
pub(crate) const LEN: usize = 16;

/// The size of the pieces in which the library moves memory through the host.
pub(crate) const CHUNK: usize = 4 << 20;

/// Sizes in bytes at which moving it in pieces could go wrong.
pub(crate) const ODD_SIZES: [usize; 7] = [1, 3, 4097, CHUNK - 1, CHUNK, CHUNK + 1, 5 * CHUNK + 7];

pub(crate) fn noise(len: usize, seed: usize) -> Vec<u8> {
    // A prime length, so that no two chunks are alike.
    let mut period = vec![0; len.min(65_521)];
    fastrand::Rng::with_seed(seed as u64).fill(&mut period);
    let mut bytes = period.repeat(len.div_ceil(period.len().max(1)));
    bytes.truncate(len);
    bytes
}

/// The number in an environment variable, which makes a case longer or different.
pub(crate) fn setting(variable: &str, usual: u64) -> u64 {
    anabranch_core::env::number(variable).unwrap().unwrap_or(usual)
}

/// One test. Those that make their own devices take no rig.
pub(crate) struct Case<Run = fn(&Rig) -> Result<()>> {
    pub(crate) name: &'static str,
    pub(crate) run: Run,
    /// Why the case cannot run on a device, if it cannot.
    pub(crate) needs: fn(&Rig) -> std::result::Result<(), String>,
    /// Whether it runs while no other case does. That is for one that depends on how long a kernel takes,
    /// or on what the process shares: the tracer, a device's idle memory or the library's threads.
    pub(crate) is_alone: bool,
}

pub(crate) type CaseWithoutRig = Case<fn() -> Result<()>>;

/// Lists a module's cases. One may have `#[alone]` before it, and `if` with its `needs` after it.
macro_rules! cases {
    ($($(#[$alone:ident])? $name:ident $(if $needs:expr)?),* $(,)?) => {
        pub(crate) const CASES: &[$crate::rig::Case] = &[$(cases!(@case $name, [$($alone)?] $($needs)?)),*];
    };
    (@case $name:ident, [$($alone:ident)?] $($needs:expr)?) => {
        $crate::rig::Case {
            name: stringify!($name),
            run: $name,
            needs: cases!(@needs $($needs)?),
            is_alone: cases!(@is $($alone)?),
        }
    };
    (@needs) => { |_| Ok(()) };
    (@needs $needs:expr) => { $needs };
    (@is) => { false };
    (@is alone) => { true };
}

/// Lists a module's cases that make their own devices.
macro_rules! cases_without_rig {
    ($($(#[$alone:ident])? $name:ident),* $(,)?) => {
        pub(crate) const CASES: &[$crate::rig::CaseWithoutRig] = &[$(cases!(@case $name, [$($alone)?])),*];
    };
}

/// Asserts that a result is an error that matches a pattern, and whose message has some texts.
macro_rules! assert_error {
    ($result:expr, $pattern:pat $(if $guard:expr)? $(, $text:expr)* $(,)?) => {
        match $result.map(drop) {
            Err(ref error @ $pattern) $(if $guard)? => {
                let _message = error.to_string();
                $(assert!(_message.contains(&$text.to_string()), "{_message:?} lacks {:?}", $text);)*
            }
            other => panic!("expected {}, but got {other:?}", stringify!($pattern)),
        }
    };
}

/// Runs `$function` on the device and on the host for every pair of `$inputs`, and compares the `$n`
/// results of each.
macro_rules! compare {
    ($rig:expr, $function:ident: fn($input:ty) -> [$output:ty; $n:literal], $inputs:expr) => {{
        #[kernel]
        fn apply(inputs: &[$input], results: &mut [[$output; $n]]) {
            results[global_id_y() * inputs.len() + global_id()] =
                $function(inputs[global_id_y()], inputs[global_id()]);
        }
        let (queue, inputs) = ($rig.queue(Order::InOrder)?, $inputs);
        let results = queue.zeros(inputs.len() * inputs.len())?;
        queue.launch(apply(&queue.upload(&inputs)?, &results).over([inputs.len(); 2]))?;
        for (i, actual) in queue.read(&results)?.into_iter().enumerate() {
            let (a, b) = (inputs[i / inputs.len()], inputs[i % inputs.len()]);
            assert_eq!(actual, $function(a, b), "for {a:?} and {b:?}");
        }
    }};
}

/// A second driver for a device of a backend.
pub(crate) fn reopen(device: &Device) -> Option<Box<dyn Driver>> {
    let discover = match device.spec().backend() {
        "cuda" => anabranch_cuda::discover,
        "hip" => anabranch_hip::discover,
        "opencl" => anabranch_opencl::discover,
        "vulkan" => anabranch_vulkan::discover,
        _ => anabranch_cpu::discover,
    };
    discover().ok()?.into_iter().nth(device.spec().index())?.ok()
}

/// A new CPU device whose subgroups have this many lanes.
pub(crate) fn cpu(lanes: usize) -> Device {
    Device::from_driver("own", anabranch_cpu::with_subgroups_of(lanes))
}

#[kernel]
pub(crate) fn add(amount: u32, values: &mut [u32]) {
    values[global_id()] += amount;
}

#[kernel]
pub(crate) fn sum(a: &[u32], b: &[u32], total: &mut [u32]) {
    let i = global_id();
    total[i] = a[i] + b[i];
}

/// Faults, and so marks all of `values` as failed.
#[kernel]
pub(crate) fn spoil(values: &mut [u32]) {
    values[values.len()] = 0;
}

/// `to = from`, read only after `rounds` steps of a generator that never gives zero.
#[kernel]
fn late_copy(rounds: u32, from: &[u32], to: &mut [u32]) {
    let mut state = global_id() as u32 + 1;
    for _ in 0..rounds {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    to[global_id()] = from[global_id() + usize::from(state == 0)];
}

#[derive(Clone)]
pub(crate) struct Rig {
    pub(crate) device: Device,
    /// Whether queues are built on the driver's own out-of-order queue.
    pub(crate) native: bool,
    pub(crate) peer_copies: bool,
    /// Whether queues batch all that they may.
    is_eager: bool,
    /// For cases about two devices, the second.
    other: Option<Box<Rig>>,
    rounds_per_millisecond: Arc<OnceLock<u32>>,
}

impl Rig {
    pub(crate) fn new(device: Device, native: bool) -> Self {
        Self {
            device,
            native,
            peer_copies: true,
            is_eager: false,
            other: None,
            rounds_per_millisecond: Arc::default(),
        }
    }

    pub(crate) fn eager(&self) -> Self {
        Self { is_eager: true, ..self.clone() }
    }

    pub(crate) fn paired_with(&self, other: &Self, peer_copies: bool) -> Self {
        let other = Some(Box::new(Self { peer_copies, ..other.clone() }));
        Self { peer_copies, other, ..self.clone() }
    }

    pub(crate) fn pair(&self) -> [&Self; 2] {
        [self, self.other.as_ref().expect("the topic runs on pairs")]
    }

    /// The pair, or else this one twice.
    pub(crate) fn both(&self) -> [&Self; 2] {
        [self, self.other.as_deref().unwrap_or(self)]
    }

    pub(crate) fn has(&self, capability: Capability) -> std::result::Result<(), String> {
        self.device
            .info()
            .supports(capability)
            .then_some(())
            .ok_or_else(|| format!("no {capability}"))
    }

    /// Whether the device is Oclgrind, on which large launches take minutes.
    pub(crate) fn is_oclgrind(&self) -> bool {
        self.device.info().name().contains("Oclgrind")
    }

    /// What a case with large launches needs.
    pub(crate) fn is_quick(&self) -> std::result::Result<(), String> {
        (!self.is_oclgrind()).then_some(()).ok_or("Oclgrind is too slow".into())
    }

    /// Whether the device is Mesa's for the CPU, as Rusticl offers it.
    pub(crate) fn is_llvmpipe(&self) -> bool {
        self.device.info().name().contains("llvmpipe") && !self.is_vulkan()
    }

    /// Whether it is the same as a device of Vulkan.
    pub(crate) fn is_lavapipe(&self) -> bool {
        self.device.info().name().contains("llvmpipe") && self.is_vulkan()
    }

    pub(crate) fn is_vulkan(&self) -> bool {
        self.device.spec().backend() == "vulkan"
    }

    /// Whether a driver compiles its kernels. Otherwise it is built on the CPU backend.
    pub(crate) fn compiles(&self) -> bool {
        self.device.info().dialect().is_some() || self.is_vulkan()
    }

    /// Asserts that a graph is native on a device that has such graphs. HIP is sure to take only a chain.
    #[track_caller]
    pub(crate) fn assert_native_where_possible(&self, graph: &Graph) {
        let backend = self.device.spec().backend();
        if backend != "hip" || graph.depth() == graph.nodes().len() {
            assert_eq!(
                graph.is_native(),
                ["cuda", "hip", "vulkan", "simulated"].contains(&backend)
            );
        }
    }

    /// Asserts that a slow copy has ended, and has left `value` in `to`.
    ///
    /// Its event alone would show little: once a command is done, the library takes the predecessors to be
    /// done too, and no longer waits for them. A read on a stream of its own then finds what is really there.
    #[track_caller]
    pub(crate) fn assert_copied(&self, copy: &Event, to: &Buffer<u32>, value: u32) -> Result<()> {
        assert!(copy.is_complete()?, "the copy is not complete");
        assert_eq!(
            self.queue(Order::InOrder)?.read(to)?,
            [value; LEN],
            "the copy is still running"
        );
        Ok(())
    }

    /// An in-order queue, which is checked if the device has a checker.
    pub(crate) fn careful_queue(&self) -> Result<Queue> {
        let builder = self.builder(Order::InOrder);
        if self.has(Capability::Checker).is_ok() { builder.checked() } else { builder }.build()
    }

    pub(crate) fn builder(&self, order: Order) -> QueueBuilder {
        let builder = self.device.queue_builder(order);
        let builder = if self.peer_copies { builder } else { builder.without_peer_copies() };
        let builder = if self.is_eager { builder.with_eager_batching() } else { builder };
        if self.native { builder.native_out_of_order() } else { builder }
    }

    pub(crate) fn queue(&self, order: Order) -> Result<Queue> {
        self.builder(order).build()
    }

    pub(crate) fn queues<const N: usize>(&self, order: Order) -> Result<[Queue; N]> {
        let queues: Vec<Queue> = (0..N).map(|_| self.queue(order)).collect::<Result<_>>()?;
        Ok(queues.try_into().expect("there are N"))
    }

    /// Idle buffers of [`LEN`] elements, each filled with one of `values`.
    pub(crate) fn buffers<const N: usize>(&self, values: [u32; N]) -> Result<[Buffer<u32>; N]> {
        let queue = self.queue(Order::InOrder)?;
        let buffers: Vec<_> =
            values.iter().map(|&value| queue.upload(&[value; LEN])).collect::<Result<_>>()?;
        queue.finish()?;
        Ok(buffers.try_into().expect("there are N"))
    }

    /// A copy that takes long enough for anything that fails to wait for it to get ahead.
    pub(crate) fn slow_copy(&self, from: &Buffer<u32>, to: &Buffer<u32>) -> Launch {
        self.copy_taking(30, from, to)
    }

    /// A copy of [`LEN`] elements that reads its source after about this many milliseconds.
    pub(crate) fn copy_taking(
        &self,
        milliseconds: u32,
        from: &Buffer<u32>,
        to: &Buffer<u32>,
    ) -> Launch {
        self.copy_after(milliseconds * self.speed(), from, to)
    }

    /// So many groups that each make such a copy.
    pub(crate) fn copies_taking(
        &self,
        milliseconds: u32,
        groups: usize,
        from: &Buffer<u32>,
        to: &Buffer<u32>,
    ) -> Launch {
        late_copy(milliseconds * self.speed(), from, to).groups([1, groups], LEN)
    }

    fn speed(&self) -> u32 {
        *self.rounds_per_millisecond.get_or_init(|| self.calibrate().expect("the slow kernel runs"))
    }

    /// Where a loop cannot have that many rounds, rows of items share them and all store the same.
    fn copy_after(&self, rounds: u32, from: &Buffer<u32>, to: &Buffer<u32>) -> Launch {
        let rows = if self.is_llvmpipe() { rounds.div_ceil(30_000).max(1) } else { 1 };
        late_copy(rounds / rows, from, to).over([LEN, rows as usize])
    }

    /// Also compiles both kernels, which might otherwise wait for a slow one that is running.
    fn calibrate(&self) -> Result<u32> {
        let (queue, [from, to]) = (self.queue(Order::InOrder)?, self.buffers([0, 0])?);
        queue.launch(add(0, &to).over(LEN))?;
        let time = |rounds: u32| {
            let start = Instant::now();
            queue.launch(self.copy_after(rounds, &from, &to))?.wait().map(|()| start.elapsed())
        };
        let mut rounds = 256;
        loop {
            let fastest = time(rounds)?.min(time(rounds)?).min(time(rounds)?);
            if fastest > Duration::from_millis(5) {
                return Ok((f64::from(rounds) / fastest.as_secs_f64() / 1e3) as u32 + 1);
            }
            rounds *= 2;
        }
    }
}
