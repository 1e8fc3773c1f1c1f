//! How a queue is built.

use std::fmt;
use std::sync::Arc;

use super::Queue;
use crate::api::enqueue::QueueState;
use crate::backend::StreamOptions;
use crate::command::Sequencer;
use crate::context::Context;
use crate::env::{is_on, warn};
use crate::error::{Error, Result};
use crate::fork;
use crate::info::{Capability, DeviceKind, Order, Priority};
use crate::schedule::{Batching, Scheduler};
use crate::submit::StreamSet;

const CHECK: &str = "ANABRANCH_CHECK";

/// Describes a queue, from `Device::queue_builder`.
#[derive(Clone)]
#[must_use = "call `build` to get the queue"]
pub struct QueueBuilder {
    context: &'static Context,
    order: Order,
    strict: bool,
    name: Option<Arc<str>>,
    options: StreamOptions,
    peer_copies: bool,
    batching: Batching,
}

impl QueueBuilder {
    pub(in crate::api) fn new(context: &'static Context, order: Order) -> Self {
        Self {
            context,
            order,
            strict: false,
            name: None,
            options: StreamOptions::default(),
            peer_copies: true,
            batching: Batching::Predicted,
        }
    }

    /// Refuses, with [`Error::Hazard`], a command that only its data would order after another.
    ///
    /// This is for programs that place their own events and want a missing one named.
    ///
    /// ```
    /// # use anabranch::prelude::*;
    /// let queue = Device::best()?.queue_builder(Order::OutOfOrder).strict().build()?;
    /// let values = queue.zeros(4)?;
    /// let filled = queue.fill(&values, 1)?;
    /// assert!(matches!(queue.read(&values), Err(anabranch::Error::Hazard { .. })));
    /// assert_eq!(queue.after([&filled]).read(&values)?, [1; 4]);
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    pub fn strict(self) -> Self {
        Self { strict: true, ..self }
    }

    /// What errors and traces call the queue.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into().into()), ..self }
    }

    /// Whose work a busy device takes up first. A backend without priorities ignores it.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.options.priority = priority;
        self
    }

    /// Runs on the driver's own out-of-order queue rather than on several in-order ones.
    ///
    /// The queue's meaning stays the same, for either [`Order`]. The device must support
    /// [`Capability::NativeOutOfOrder`]. Some drivers overlap nothing on such a queue.
    pub fn native_out_of_order(mut self) -> Self {
        self.options.native_out_of_order = true;
        self
    }

    /// Fails a launch whose items race, or whose barriers only some items reach, and names the lines.
    ///
    /// The device must support [`Capability::Checker`], as `cpu:N` does. With `ANABRANCH_CHECK=1`,
    /// every queue of such a device is checked.
    ///
    /// ```
    /// # use anabranch::prelude::*;
    /// #[kernel]
    /// fn collide(values: &mut [usize]) {
    ///     values[0] = global_id();
    /// }
    ///
    /// let queue = Device::open("cpu")?.queue_builder(Order::InOrder).checked().build()?;
    /// let outcome = queue.launch(collide(&queue.zeros(1)?).over(2))?.wait();
    /// assert!(matches!(outcome, Err(anabranch::Error::KernelRace { .. })));
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    pub fn checked(mut self) -> Self {
        self.options.checked = true;
        self
    }

    /// Sends copies between two devices through the host, even where their driver offers a direct way.
    ///
    /// With `ANABRANCH_NO_PEER_COPIES=1`, every queue does so.
    pub fn without_peer_copies(self) -> Self {
        Self { peer_copies: false, ..self }
    }

    /// Submits every command by itself. Otherwise a queue gathers short commands that keep coming in the same order,
    /// and hands them to a GPU's driver together, which changes only time.
    ///
    /// With `ANABRANCH_NO_BATCHING=1`, every queue does so.
    pub fn without_batching(self) -> Self {
        Self { batching: Batching::Off, ..self }
    }

    /// For tests: batches all that the rules allow, on any kind of device, whether or not that pays.
    #[doc(hidden)]
    pub fn with_eager_batching(self) -> Self {
        Self { batching: Batching::Eager, ..self }
    }

    /// For tests: batches as usual, but as if the program took no time between its commands. A test build is about
    /// as slow as a program may be whose commands are batched.
    #[doc(hidden)]
    pub fn with_untimed_batching(self) -> Self {
        Self { batching: Batching::Untimed, ..self }
    }

    /// The batching that it asks for, where that is possible and can pay.
    fn batching(&self) -> Batching {
        let device = self.context.device;
        // Without native graphs, a batch saves only the events of an out-of-order queue.
        let can_pay = device.info.kind() == DeviceKind::Gpu
            && (device.driver.has_graphs() || self.order == Order::OutOfOrder);
        let is_wanted =
            !self.options.submits_at_once && (can_pay || self.batching == Batching::Eager);
        // Where slices take turns, a batch would also wait for long commands that only one of its own does.
        if is_wanted && device.has_concurrent_slices { self.batching } else { Batching::Off }
    }

    /// Makes the queue.
    pub fn build(mut self) -> Result<Queue> {
        let info = &self.context.device.info;
        if self.options.native_out_of_order {
            Error::unless_supported(info, Capability::NativeOutOfOrder)?;
        }
        if self.options.checked {
            Error::unless_supported(info, Capability::Checker)?;
        }
        match (is_on(CHECK), info.supports(Capability::Checker)) {
            (true, true) => self.options.checked = true,
            (true, false) => warn(
                CHECK,
                &format!("checks nothing on {}; set ANABRANCH_DEVICE=cpu too", info.spec()),
            ),
            (false, _) => {}
        }
        let peer_copies = self.peer_copies && !is_on("ANABRANCH_NO_PEER_COPIES");
        self.options.submits_at_once =
            self.batching == Batching::Off || is_on("ANABRANCH_NO_BATCHING");
        fork::expect_threads();
        let scheduler = Scheduler::new(
            StreamSet::new(self.context, self.order, self.options)?,
            self.batching(),
        );
        let sequencer = Sequencer::new(self.context.device, self.order, self.strict, self.name);
        Ok(Queue {
            state: Arc::new(QueueState { sequencer, scheduler, peer_copies }),
            recorder: None,
        })
    }
}

impl fmt::Debug for QueueBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "QueueBuilder({:?} on {})", self.order, self.context.device.spec())
    }
}
