//! Programs that have little to gain from batches, and must lose nothing. The baseline is a queue without batching.

use std::time::{Duration, Instant};

use anabranch::prelude::*;

use crate::Result;
use crate::common::{LANES, rounds_for, slowly};
use crate::table::{Figures, race};

/// Every launch of a program changes the same counters.
pub(crate) struct Program {
    queue: Queue,
    counters: Buffer<u32>,
    spare: Buffer<u32>,
    /// The rounds of a kernel of 200 µs.
    long: u32,
    random: fastrand::Rng,
}

/// Runs a round of a program, and returns how many launches that was.
pub(crate) type Round = fn(&mut Program) -> Result<usize>;

macro_rules! scramblers {
    ($($name:ident $factor:literal)*) => {$(
        #[kernel]
        fn $name(counters: &mut [u32]) {
            counters[global_id()] = counters[global_id()].wrapping_mul($factor).wrapping_add(1);
        }
    )*};
}

scramblers!(times_3 3 times_5 5 times_7 7 times_9 9);

impl Program {
    fn new(queue: Queue, long: u32) -> Result<Self> {
        let random = fastrand::Rng::with_seed(1);
        Ok(Self { counters: queue.zeros(LANES)?, spare: queue.zeros(LANES)?, queue, long, random })
    }

    fn launch(&self, kernel: usize) -> Result {
        let call = [times_3, times_5, times_7, times_9][kernel];
        Ok(self.queue.launch(call(&self.counters).over(LANES)).map(drop)?)
    }

    /// Any of four kernels, with a wait after about every fortieth.
    pub(crate) fn never_repeating(&mut self) -> Result<usize> {
        const LAUNCHES: usize = 10_000;
        for _ in 0..LAUNCHES {
            let kernel = self.random.usize(..4);
            self.launch(kernel)?;
            if self.random.u8(..40) == 0 {
                self.queue.finish()?;
            }
        }
        Ok(self.queue.finish().map(|()| LAUNCHES)?)
    }

    /// Ten short kernels, a long one, ten short ones and a wait.
    pub(crate) fn long_and_short(&mut self) -> Result<usize> {
        const STEPS: usize = 100;
        for _ in 0..STEPS {
            (0..10).try_for_each(|i| self.launch(i % 4))?;
            self.queue.launch(slowly(self.long, &self.counters, &self.spare).over(LANES))?;
            (0..10).try_for_each(|i| self.launch(i % 4))?;
            self.queue.finish()?;
        }
        Ok(21 * STEPS)
    }

    /// The host computes for 10 µs after each launch, and waits after every twentieth.
    pub(crate) fn host_work(&mut self) -> Result<usize> {
        const LAUNCHES: usize = 2000;
        for i in 1..=LAUNCHES {
            self.launch(i % 4)?;
            let start = Instant::now();
            while start.elapsed() < Duration::from_micros(10) {}
            if i % 20 == 0 {
                self.queue.finish()?;
            }
        }
        Ok(LAUNCHES)
    }
}

pub(crate) fn against_no_batching(device: &Device, round: Round) -> Result<Figures> {
    let (builder, long) = (
        device.queue_builder(Order::InOrder),
        rounds_for(device, Duration::from_micros(200), LANES)?,
    );
    let mut ours = Program::new(builder.clone().build()?, long)?;
    let (mut baseline, mut launches) =
        (Program::new(builder.without_batching().build()?, long)?, 0);
    let seconds = race(&mut || round(&mut ours).map(|count| launches = count), &mut || {
        round(&mut baseline).map(drop)
    })?;
    let is_same = ours.queue.read(&ours.counters)? == baseline.queue.read(&baseline.counters)?;
    seconds.per(launches).on([&ours.queue]).checked([is_same, true])
}
