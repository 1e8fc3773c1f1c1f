//! Prints from kernels, and the messages of their panics. The same functions, called on the host, give the right text.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anabranch::prelude::*;
use anabranch::{Data, Error, Result};

use crate::child::{self, by_spec};
use crate::rig::{Rig, add};

cases![
    text_is_that_of_the_host if by_spec,
    lines_come_out_before_a_wait_returns_whatever_runs_them if by_spec,
    output_is_bounded_and_says_what_it_dropped if by_spec,
    messages_are_those_of_the_host,
    message_leaves_out_what_a_kernel_cannot_send,
    failed_buffer_can_be_inspected,
];

pub(crate) fn play(part: &str) -> Option<Result<()>> {
    Some(match part {
        "print values" => print_values(),
        "print everywhere" => print_everywhere(),
        "print too much" => print_too_much(),
        _ => return None,
    })
}

/// What a child writes to standard output, and to standard error.
fn streams(rig: &Rig, part: &str) -> [String; 2] {
    let output = child::command(rig, part).output().unwrap();
    let streams = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{}", streams[1]);
    streams
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Particle {
    position: [f32; 2],
    charge: i8,
    state: State,
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Free,
    Bound { to: u64 },
    Decayed(u16, bool),
}

impl fmt::Display for Particle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "charge {:+} at {:?}", self.charge, self.position)
    }
}

#[device]
fn particle(i: usize) -> Particle {
    let state = match i % 3 {
        0 => State::Free,
        1 => State::Bound { to: u64::MAX - i as u64 },
        _ => State::Decayed(i as u16, true),
    };
    Particle { position: [i as f32 / 4.0, -0.0], charge: 1 - i as i8, state }
}

const UNIT: &str = "µm";

#[device]
#[inline(never)]
fn show_generic<T: Data + fmt::Debug>(label: &str, value: &T) -> u32 {
    println!("{label:>6}: {value:?}");
    1
}

#[device]
fn show(i: usize, row: &[i32]) {
    let (x, width, r#type) = (1.5 * i as f32 - 2.0, i % 5, particle(i));
    println!("{{{i}}} {x} {x:+08.2} {x:e} {x:width$.0$}{UNIT} {:#x} {:.*}", i % 3, 2, x,);
    println!("{} {} {} {:#b}", i as i64 - i64::MAX, -(i as i16), f16::from_f32(x), i as u8);
    println!("{type} {type:?}\n{:#?}", (i.is_multiple_of(2), [Some(r#type.state), None]));
    println!("{:?} {:?} {:?}", &row[..i % 4], row[i % 4..].first().copied(), [i as u32; 7]);
    for value in row.iter().filter(|value| **value > i as i32).take(2) {
        print!("{value} ");
    }
    println!();
    show_generic(if i.is_multiple_of(2) { "even" } else { "odd" }, &(x, f32::NAN));
    let (twice, _) = dbg!(2 * dbg!(i), r#type.position);
    eprint!("{twice}");
    eprintln!(concat!(" of {}", " rows"), row.len());
    dbg!();
}

#[kernel]
fn show_all(row: &[i32]) {
    show(global_id_y() * global_size() + global_id(), row);
}

const ROW: [i32; 5] = [-7, 3, 90, 41, 12];
const HOST: &str = "=== on the host\n";

fn print_values() -> Result<()> {
    let queue = Device::best()?.queue(Order::OutOfOrder)?;
    queue.launch(show_all(&queue.upload(&ROW)?).over([35, 2]))?.wait()?;
    print!("{HOST}");
    eprint!("{HOST}");
    (0..70).for_each(|i| show(i, &ROW));
    Ok(())
}

fn text_is_that_of_the_host(rig: &Rig) -> Result<()> {
    for stream in streams(rig, "print values") {
        let (of_device, of_host) = stream.split_once(HOST).unwrap();
        assert!(of_host.lines().count() > 70);
        assert_eq!(of_device, of_host);
    }
    Ok(())
}

#[kernel]
fn tell(label: u32, values: &[u32]) {
    println!("{label}: {}", values[0]);
}

#[kernel]
fn count_down(left: &mut [u32]) {
    left[0] -= 1;
    println!("left: {}", left[0]);
}

#[kernel]
fn fault_among_barriers(values: &mut [u32]) {
    let (i, mut tile) = (local_id(), shared::<u32, 4>());
    tile[i] = 10 * i as u32;
    barrier();
    println!("item {i} sees {}", tile[3 - i]);
    barrier();
    if i == 2 {
        println!("item 2 is about to fault");
        values[tile[i] as usize] = 1;
        println!("item 2 has gone on");
    }
}

fn print_everywhere() -> Result<()> {
    let device = Device::best()?;
    let queue = device.queue(Order::OutOfOrder)?;
    let (values, left, spoilt) = (queue.zeros(1)?, queue.upload(&[3])?, queue.zeros(1)?);
    let step = |queue: &Queue, label: u32| {
        (0..20).try_for_each(|_| queue.launch(add(1, &values).over(1)).map(drop))?;
        queue.launch(tell(label, &values).over(1)).map(drop)
    };
    (0..3).try_for_each(|label| step(&queue, label))?;
    let graph = device.record(|queue| (3..5).try_for_each(|label| step(queue, label)))?;
    queue.replay(&graph)?;
    queue.replay(&graph)?.wait()?;
    println!("replayed");
    let round = device.record(|queue| queue.launch(count_down(&left).over(1)).map(drop))?;
    queue.replay_while(&round, &left, 10)?.wait()?;

    let faulty = |queue: &Queue| queue.launch(fault_among_barriers(&spoilt).groups(1, 4));
    assert_error!(faulty(&queue)?.wait(), Error::KernelFault { item: [2, 0, 0], .. });
    assert_error!(queue.launch(tell(9, &spoilt).over(1))?.wait(), Error::KernelFault { .. });
    queue.fill(&spoilt, 0)?;
    let graph = device.record(|queue| faulty(queue).map(drop))?;
    assert_error!(queue.replay(&graph)?.wait(), Error::KernelFault { item: [2, 0, 0], .. });
    Ok(())
}

fn lines_come_out_before_a_wait_returns_whatever_runs_them(rig: &Rig) -> Result<()> {
    let steps =
        "0: 20\n1: 40\n2: 60\n3: 80\n4: 100\n3: 120\n4: 140\nreplayed\nleft: 2\nleft: 1\nleft: 0\n";
    let fault =
        "item 0 sees 30\nitem 1 sees 20\nitem 2 sees 10\nitem 2 is about to fault\nitem 3 sees 0\n";
    assert_eq!(streams(rig, "print everywhere"), [format!("{steps}{fault}{fault}"), String::new()]);
    Ok(())
}

#[kernel]
fn dump(label: u32, values: &[u32]) {
    println!("{label} {} {values:?}", global_id());
}

fn print_too_much() -> Result<()> {
    let queue = Device::best()?.queue(Order::InOrder)?;
    let values = queue.zeros(300_000)?;
    for (label, (items, len)) in (0..).zip([(200_000, 0), (50_000, 100_000), (3, 300_000), (1, 1)])
    {
        queue.launch(dump(label, &values.slice(..len)?).over(items))?;
    }
    queue.finish()
}

fn output_is_bounded_and_says_what_it_dropped(rig: &Rig) -> Result<()> {
    let [output, errors] = streams(rig, "print too much");
    let lines = |label: char| output.lines().filter(move |line| line.starts_with(label));
    assert_eq!(['0', '1', '2', '3'].map(|label| lines(label).count()), [16_384, 2, 0, 1]);
    assert!(lines('1').all(|line| line.ends_with(&format!(" {:?}", vec![0; 100_000]))));
    let dropped = ["183616 of its 200000 prints", "49998 of its 50000 prints", "3 of its 3 prints"];
    assert_eq!(errors.lines().count(), dropped.len(), "{errors}");
    assert!(errors.lines().zip(dropped).all(|(line, it)| line.contains(it)), "{errors}");
    Ok(())
}

#[device]
#[inline(never)]
fn root(square: u32, label: &str) -> u32 {
    assert!(square < 100, "{label}: {square} is over {}, by {}", 99, (square as u64 - 99) << 32);
    square / 2
}

#[device]
fn complain(kind: u32, i: usize, values: &[f32]) {
    let (found, state) = (particle(i), particle(i + 2).state);
    match kind {
        0 => assert!(values[i] > 9.0, "values[{i}] of {} is {:.2}", values.len(), -values[i]),
        1 => assert_eq!(found.state, state),
        2 => assert_ne!(i + 1, 3, "with {{{found}}} and {n}", n = i * 2),
        3 => panic!("{found:?}"),
        4 => unreachable!("{:>i$}", kind),
        5 => _ = values.get(i + 9).expect("there is a value"),
        6 => _ = values.get(9).ok_or(state).expect(if i == 2 { "it is free" } else { "" }),
        7 => _ = root(i as u32 * 70, "side"),
        _ => todo!("the {UNIT}"),
    }
}

#[kernel]
fn complain_in_one_item(kind: u32, values: &[f32]) {
    let i = global_id();
    if i == 2 {
        complain(kind, i, values);
    }
    barrier();
}

fn message_of(event: Result<Event>) -> String {
    let error = event.and_then(|event| event.wait()).unwrap_err();
    let Error::KernelFault { message: Some(message), .. } = &error else { panic!("{error}") };
    assert!(error.to_string().ends_with(&format!(": {message}")));
    message.to_string()
}

fn messages_are_those_of_the_host(rig: &Rig) -> Result<()> {
    let (queue, values) = (rig.queue(Order::OutOfOrder)?, [1.0, 2.0, 3.125]);
    let buffer = queue.upload(&values)?;
    for kind in 0..9 {
        let panic = catch_unwind(AssertUnwindSafe(|| complain(kind, 2, &values))).unwrap_err();
        let literal = panic.downcast_ref::<&str>().map(ToString::to_string);
        let launch = queue.launch(complain_in_one_item(kind, &buffer).groups(1, 4));
        assert_eq!(Some(message_of(launch)), literal.or(panic.downcast_ref().cloned()));
    }
    Ok(())
}

#[device]
#[derive(Clone, Copy)]
struct Span(u32);

impl Span {
    fn len(self) -> String {
        self.0.to_string()
    }
}

impl std::ops::Add for Span {
    type Output = u32;

    fn add(self, other: Self) -> u32 {
        self.0 + other.0
    }
}

impl std::ops::Index<u32> for Span {
    type Output = u32;

    fn index(&self, _: u32) -> &u32 {
        &self.0
    }
}

const NAMES: [&str; 2] = ["first", "second"];

#[kernel]
fn complain_obscurely(span: Span, values: View<u32, 2>, plain: &[u32]) {
    let (n, long) = (span.0, [span.0; 17]);
    assert!(
        n == 0,
        "{} {} {} {} {} {} {n:w$} {:p} {plain:?} {long:?} {} in {}",
        span + span,
        span[1],
        span.len(),
        NAMES[n as usize],
        NAMES.join("-"),
        n as u8 as char,
        &n,
        values[[0, 1]],
        global_id(),
        w = 1,
    );
}

const TICK: std::time::Duration = std::time::Duration::from_millis(1);

/// It hides the kernels' function of this name.
fn group_count() -> String {
    String::new()
}

#[kernel]
fn check_first<F: Fn(u32) -> u32>(check: DeviceFn<F>, values: &[u32]) {
    check(values[0]);
}

fn message_leaves_out_what_a_kernel_cannot_send(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let values = queue.upload(&[4, 5])?;
    let launch = queue.launch(complain_obscurely(Span(1), &values.view([1, 2])?, &values).over(1));
    let none = |count: usize| "<not shown> ".repeat(count);
    assert_eq!(message_of(launch), format!("{}1 {}5 in 0", none(6), none(3)));

    let (name, limit) = (String::from("layer"), 3);
    let check = device_fn!(move |value: u32| {
        assert!(
            value < limit,
            "{name} {:?} {} {} {value} {limit}",
            TICK * value,
            group_count(),
            value as f64
        );
        value
    });
    let launch = check_first(check, &values).over(1);
    assert_eq!(message_of(queue.launch(launch)), format!("{}4 3", none(4)));
    let check =
        device_fn!(|value: u32| -> u32 { panic!("{:.*}", value.count_ones() as usize, 1.25) });
    assert_eq!(message_of(queue.launch(check_first(check, &values).over(1))), "<not shown>");
    Ok(())
}

#[kernel]
fn overrun(steps: &mut [u32]) {
    for step in 0..=steps.len() as u32 {
        steps[step as usize] = step + 1;
    }
}

fn failed_buffer_can_be_inspected(rig: &Rig) -> Result<()> {
    let (queue, far) = (rig.queue(Order::OutOfOrder)?, crate::rig::cpu(32).queue(Order::InOrder)?);
    let (own, roaming) = (queue.zeros(3)?, Buffer::roaming(&[0; 3])?);
    for (steps, reader) in [(own, &queue), (roaming, &far)] {
        queue.launch(overrun(&steps).over(1))?;
        for _ in 0..2 {
            assert_eq!(reader.read_ignoring_failure(&steps)?, [1, 2, 3]);
            assert_error!(reader.read(&steps), Error::KernelFault { .. });
        }
    }
    Ok(())
}
