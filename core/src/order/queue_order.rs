//! The order that a queue puts on its commands, whatever they touch. A recording has the same.

use std::sync::Arc;

use super::command::{Command, Pending, Role};
use crate::info::Order;

pub(crate) struct QueueOrder {
    order: Order,
    /// What the next command follows: in order the latest, else the latest `wait_for`.
    leader: Option<Arc<Command>>,
    /// Out of order: the latest marker or timestamp, and all commands since.
    outstanding: Pending,
}

impl QueueOrder {
    pub(crate) fn new(order: Order) -> Self {
        Self { order, leader: None, outstanding: Pending::default() }
    }

    /// Whether a command follows all before it.
    #[inline]
    pub(crate) fn covers_queue(&self, role: Role) -> bool {
        self.order == Order::InOrder || matches!(role, Role::Marker | Role::Timestamp)
    }

    #[inline]
    pub(crate) fn leader(&self) -> Option<&Arc<Command>> {
        self.leader.as_ref()
    }

    /// Visits what the next command follows, the oldest first.
    #[inline]
    pub(crate) fn predecessors(&self, role: Role, mut visit: impl FnMut(&Arc<Command>)) {
        self.leader.iter().for_each(&mut visit);
        if self.covers_queue(role) {
            self.outstanding.iter().for_each(visit);
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, role: Role, command: &Arc<Command>) {
        if self.order == Order::InOrder || role == Role::WaitFor {
            self.leader = Some(Arc::clone(command));
        }
        if self.order == Order::OutOfOrder {
            if self.covers_queue(role) {
                self.outstanding.clear();
            }
            self.outstanding.push(Arc::clone(command));
        }
    }
}
