//! The CPU backend's mode that runs work in adverse orders.

use std::collections::BTreeSet;

use anabranch::Result;
use anabranch::prelude::*;

use crate::child;
use crate::rig::Rig;

cases_without_rig![
    same_seed_gives_the_same_order_and_others_differ,
    seed_that_is_no_number_is_refused
];

/// What a child does, if `part` is this topic's.
pub(crate) fn play(part: &str) -> Option<Result<()>> {
    (part == "shuffled").then(|| {
        println!("{:?}", Device::best().and_then(|device| orders(&device)));
        Ok(())
    })
}

/// The order in which four independent commands ran, and that in which the groups of a launch did.
fn orders(device: &Device) -> Result<[Vec<usize>; 2]> {
    #[kernel]
    fn arrive(count: &[Atomic<u32>], order: &mut [usize]) {
        order[count[0].fetch_add(1) as usize] = group_id();
    }
    let queues = (0..4).map(|_| device.queue(Order::InOrder)).collect::<Result<Vec<_>>>()?;
    let (start, groups) = (queues[0].timestamp()?, queues[0].zeros(4)?);
    start.since(&start)?;
    let stamps = queues.iter().map(Queue::timestamp).collect::<Result<Vec<_>>>()?;
    let times = stamps.iter().map(|stamp| stamp.since(&start)).collect::<Result<Vec<_>>>()?;
    let mut commands = Vec::from_iter(0..4);
    commands.sort_by_key(|&i| times[i]);
    queues[0].launch(arrive(&queues[0].zeros(1)?, &groups).groups(4, 1))?;
    Ok([commands, queues[0].read(&groups)?])
}

fn with_seed(seed: &str) -> Result<String> {
    let mut command = child::command(&Rig::new(Device::open("cpu")?, false), "shuffled");
    Ok(child::printed(command.env("ANABRANCH_SHUFFLE", seed).spawn().unwrap()))
}

fn same_seed_gives_the_same_order_and_others_differ() -> Result<()> {
    let in_process =
        |seed: u64| orders(&Device::from_driver("shuffled", anabranch_cpu::shuffled(seed)));
    for seed in [0, 7] {
        assert_eq!(with_seed(&seed.to_string())?, format!("{:?}\n", in_process(seed)));
    }
    let all = (0..40).map(in_process).collect::<Result<Vec<_>>>()?;
    let [commands, groups] =
        [0, 1].map(|i| BTreeSet::from_iter(all.iter().map(|orders| &*orders[i])));
    assert!(commands.len() > 4 && commands.contains(&[3, 2, 1, 0][..]), "{commands:?}");
    assert!(groups.len() == 4 && !groups.contains(&[0, 1, 2, 3][..]), "{groups:?}");
    Ok(())
}

fn seed_that_is_no_number_is_refused() -> Result<()> {
    assert!(
        with_seed("yes")?.contains(r#"ANABRANCH_SHUFFLE is "yes", and should be a whole number"#)
    );
    Ok(())
}
