//! The heat example with one MPI rank for each device. Halos are sent and received by host tasks.

#[path = "../../heat/plate.rs"]
mod plate;
mod slab;
#[path = "../../heat/solver.rs"]
mod solver;

use std::process::ExitCode;
use std::time::Instant;

use anabranch::prelude::*;
use clap::Parser;
use mpi::point_to_point::send_receive_into;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use mpi::{Rank, Threading};

use plate::{Failure, Plate};
use slab::{Side, Slab};

/// Enqueueing never waits for a host task, so the loop waits whenever it is this many steps ahead.
const LOOKAHEAD: usize = 64;

/// Spreads heat over a plate whose rows are split between MPI ranks, and checks the result against one.
#[derive(Parser)]
struct Arguments {
    /// cuda:N, opencl:N or cpu:N, for each machine's ranks in turn [default: the best backend's devices]
    #[arg(long, value_name = "SPEC")]
    device: Vec<String>,
    #[command(flatten)]
    plate: Plate,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    // Host tasks run on the library's threads, and two may call MPI at once.
    let Some((universe, Threading::Multiple)) = mpi::initialize_with_threading(Threading::Multiple)
    else {
        eprintln!("error: this MPI does not support MPI_THREAD_MULTIPLE");
        return ExitCode::FAILURE;
    };
    let world = universe.world();
    if let Err(error) = run(&world, &arguments) {
        eprintln!("error: rank {}: {error}", world.rank());
        // The other ranks would wait for this one for ever.
        world.abort(1);
    }
    ExitCode::SUCCESS
}

fn run(
    world: &SimpleCommunicator,
    Arguments { device: specs, plate }: &Arguments,
) -> Result<(), Failure> {
    let (rank, ranks) = (world.rank(), world.size());
    let device = choose_device(specs, world.split_shared(rank).rank() as usize)?;
    plate.check_split(ranks as usize)?;
    let first_row = |rank: Rank| rank as usize * plate.size / ranks as usize;
    let cells = plate.cells(first_row(rank)..first_row(rank + 1) + 2);
    // This compiles the kernels, which no timing should include.
    Slab::new(&device, &cells, plate.size)?.step()?;
    let mut slab = Slab::new(&device, &cells, plate.size)?;
    println!("rank {rank} on {device}");
    let mut links = Vec::new();
    for (side, rank) in [(Side::Top, rank - 1), (Side::Bottom, rank + 1)] {
        if (0..ranks).contains(&rank) {
            links.push(Link {
                side,
                rank,
                sent: device.pinned(plate.size)?,
                received: device.pinned(plate.size)?,
            });
        }
    }

    world.barrier();
    let (start, mut behind) = (Instant::now(), slab.queue.marker()?);
    for step in 0..plate.steps {
        slab.step()?;
        links.iter().try_for_each(|link| link.exchange(&slab))?;
        if step % LOOKAHEAD == 0 {
            std::mem::replace(&mut behind, slab.queue.marker()?).wait()?;
        }
    }
    // The last exchange too, which nothing reads, must end before MPI is used for anything else.
    slab.queue.finish()?;
    let mut cells = slab.read()?;
    if rank > 0 {
        world.process_at_rank(0).send(&cells[..]);
        return Ok(());
    }
    (1..ranks).for_each(|other| cells.extend(world.process_at_rank(other).receive_vec::<f32>().0));
    plate.report(&cells, start.elapsed(), &device)
}

/// The device for the rank with this index among those of its machine.
fn choose_device(specs: &[String], index: usize) -> anabranch::Result<Device> {
    if !specs.is_empty() {
        return Device::open(&specs[index % specs.len()]);
    }
    let best = Device::best()?;
    let is_alike = |it: &Device| {
        it.spec().backend() == best.spec().backend() && it.info().kind() == best.info().kind()
    };
    Ok(Device::all().into_iter().filter(is_alike).cycle().nth(index).unwrap_or(best))
}

/// The way to a neighbouring rank.
struct Link {
    side: Side,
    rank: Rank,
    sent: Pinned<f32>,
    received: Pinned<f32>,
}

impl Link {
    /// No event is placed. The pinned rows order each task between its two copies, and after the last task.
    fn exchange(&self, slab: &Slab) -> anabranch::Result<()> {
        let rank = self.rank;
        slab.queue.copy(&slab.edge(self.side)?, &self.sent)?;
        slab.queue.host_task(&self.sent, &self.received, move |edge, halo| {
            let world = SimpleCommunicator::world();
            let neighbour = world.process_at_rank(rank);
            send_receive_into(edge, &neighbour, halo, &neighbour);
            Ok(())
        })?;
        slab.queue.copy(&self.received, &slab.halo(self.side)?).map(drop)
    }
}
