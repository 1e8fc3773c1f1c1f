//! Strict queues.

use anabranch::prelude::*;
use anabranch::{Error, Result};

use crate::rig::{LEN, Rig, add};

cases![
    hazard_names_both_call_sites_and_the_range,
    verdict_ignores_what_has_completed,
    each_wait_of_the_host_gives_order,
    order_passes_through_other_queues,
    inferred_edges_give_no_order,
    first_contents_need_no_wait,
    every_reader_must_be_waited_for,
    old_order_is_not_forgotten,
];

type Wait<'a> = &'a dyn Fn(&Event) -> Result<()>;

fn strict(rig: &Rig, order: Order) -> Result<Queue> {
    rig.builder(order).strict().build()
}

fn hazard_names_both_call_sites_and_the_range(rig: &Rig) -> Result<()> {
    let (first, second, [x]) = (
        rig.builder(Order::InOrder).name("loader").build()?,
        strict(rig, Order::InOrder)?,
        rig.buffers([0])?,
    );
    let (filled, fill_line) = (first.fill(&x.slice(4..12)?, 1)?, line!());
    let (refused, launch_line) = (second.launch(add(1, &x.slice(..8)?).over(8)), line!());
    assert_error!(
        refused,
        Error::Hazard { ref bytes, .. } if *bytes == (16..32),
        format!("add ({}:{launch_line}) writes values[4..8]", file!()),
        format!("fill ({}:{fill_line}) writes on another queue, \"loader\"", file!()),
    );
    second.after([&filled]).launch(add(1, &x.slice(..8)?).over(8))?;
    assert_eq!(second.read(&x.slice(3..9)?)?, [1, 2, 2, 2, 2, 1]);
    second.finish()
}

fn verdict_ignores_what_has_completed(rig: &Rig) -> Result<()> {
    let (first, second, [x]) =
        (rig.queue(Order::InOrder)?, strict(rig, Order::OutOfOrder)?, rig.buffers([0])?);
    first.fill(&x, 1)?;
    let done = first.timestamp()?;
    done.since(&done)?;
    assert_error!(second.fill(&x, 2), Error::Hazard { .. });
    assert_error!(second.read(&x), Error::Hazard { .. });
    assert_eq!(first.read(&x)?, [1; LEN]);
    Ok(())
}

fn each_wait_of_the_host_gives_order(rig: &Rig) -> Result<()> {
    let (first, second, [x]) =
        (rig.queue(Order::OutOfOrder)?, strict(rig, Order::OutOfOrder)?, rig.buffers([0])?);
    let pinned = rig.device.pinned::<u32>(LEN)?;
    let waits: [Wait<'_>; 7] = [
        &Event::wait,
        &|event| event.wait_timeout(std::time::Duration::MAX).map(drop),
        &|event| {
            std::iter::repeat_with(|| event.is_complete())
                .find(|done| !matches!(done, Ok(false)))
                .unwrap()
                .map(drop)
        },
        &|_| first.finish(),
        &|_| first.marker()?.wait(),
        &|_| first.read(&x).map(drop),
        &|event| first.after([event]).copy(&x, &pinned).and_then(|_| pinned.read().map(drop)),
    ];
    for wait in waits {
        let event = first.fill(&x, 1)?;
        assert_error!(second.fill(&x, 2), Error::Hazard { .. });
        wait(&event)?;
        second.fill(&x, 2)?.wait()?;
    }
    Ok(())
}

fn order_passes_through_other_queues(rig: &Rig) -> Result<()> {
    let ([first, relay], last, [x, y]) =
        (rig.queues(Order::InOrder)?, strict(rig, Order::OutOfOrder)?, rig.buffers([0, 0])?);
    first.fill(&x, 1)?;
    relay.wait_for([&first.marker()?])?;
    let relayed = relay.fill(&y, 2)?;
    drop((first, relay));
    last.wait_for([&relayed])?;
    last.launch(add(1, &x).over(LEN))?;
    assert_error!(
        last.launch(add(1, &x).over(LEN)),
        Error::Hazard { .. },
        "the same out-of-order queue"
    );
    last.finish()
}

fn inferred_edges_give_no_order(rig: &Rig) -> Result<()> {
    let (loose, last, [x, y]) =
        (rig.queue(Order::OutOfOrder)?, strict(rig, Order::InOrder)?, rig.buffers([0, 0])?);
    loose.fill(&x, 1)?;
    let copied = loose.copy(&x, &y)?;
    assert_error!(last.after([&copied]).read(&x), Error::Hazard { earlier, .. } if earlier.name == "fill");
    assert_eq!(last.after([&copied]).read(&y)?, [1; LEN]);
    Ok(())
}

fn first_contents_need_no_wait(rig: &Rig) -> Result<()> {
    let (first, second, [a, b]) =
        (strict(rig, Order::InOrder)?, strict(rig, Order::OutOfOrder)?, rig.buffers([0, 0])?);
    first.launch(rig.slow_copy(&a, &b))?;
    let (x, y) = (first.upload(&[7; LEN])?, first.zeros::<u32>(LEN)?);
    let copied = second.copy(&x, &y)?;
    assert_eq!(second.after([&copied]).read(&y)?, [7; LEN]);
    Ok(())
}

fn every_reader_must_be_waited_for(rig: &Rig) -> Result<()> {
    let (readers, writer, [x]) =
        (rig.queue(Order::OutOfOrder)?, strict(rig, Order::InOrder)?, rig.buffers([0])?);
    let sink = readers.zeros::<u32>(LEN)?;
    for keep_first in [true, false] {
        let first = Some(readers.copy(&x, &sink)?).filter(|_| keep_first);
        let rest: Vec<Event> = (0..1000).map(|_| readers.copy(&x, &sink)).collect::<Result<_>>()?;
        assert_error!(writer.after(&rest).fill(&x, 1), Error::Hazard { .. }, "reads");
        let all = first.map_or_else(|| readers.marker(), Ok)?;
        writer.after(rest.iter().chain([&all])).fill(&x, 1)?.wait()?;
    }
    Ok(())
}

fn old_order_is_not_forgotten(rig: &Rig) -> Result<()> {
    let (queue, [ordered, unordered, counter]) =
        (strict(rig, Order::OutOfOrder)?, rig.buffers([0, 0, 0])?);
    queue.fill(&unordered, 1)?;
    let mut last = queue.fill(&ordered, 1)?;
    for _ in 0..2000 {
        last = queue.after([&last]).launch(add(1, &counter).over(LEN))?;
    }
    queue.after([&last]).fill(&ordered, 2)?;
    assert_error!(queue.after([&last]).fill(&unordered, 2), Error::Hazard { .. });
    queue.finish()
}
