//! Wakers that can be taken back, each known by its address.

use std::task::Waker;

use rustc_hash::FxHashMap;

#[derive(Default)]
pub(crate) struct Listeners(FxHashMap<usize, Waker>);

impl Listeners {
    pub(crate) fn add(&mut self, waker: &Waker) {
        self.0.insert(waker.data().addr(), waker.clone());
    }

    pub(crate) fn remove(&mut self, waker: &Waker) {
        self.0.remove(&waker.data().addr());
    }

    pub(crate) fn take(&mut self) -> impl Iterator<Item = Waker> + use<> {
        std::mem::take(&mut self.0).into_values()
    }
}
