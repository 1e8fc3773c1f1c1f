//! Threads for work that blocks. They start when there is more of it, and end when idle.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// How long a thread of the library waits for more work before it ends.
pub(super) const IDLE_LIFE: Duration = Duration::from_secs(2);

/// Is told why, if no thread could be started for it. It does not panic.
type Chore = Box<dyn FnOnce(Result<(), &io::Error>) + Send>;

struct State {
    chores: VecDeque<Chore>,
    threads: usize,
    /// The threads that are starting or asleep.
    free: usize,
}

pub(crate) struct Workers {
    name: &'static str,
    max_threads: usize,
    state: Mutex<State>,
    arrived: Condvar,
}

impl Workers {
    pub(super) const fn new(name: &'static str, max_threads: usize) -> Self {
        let state = Mutex::new(State { chores: VecDeque::new(), threads: 0, free: 0 });
        Self { name, max_threads, state, arrived: Condvar::new() }
    }

    /// Has `chore` run. Up to the limit on threads, no other chore holds it up.
    pub(super) fn run(&'static self, chore: Chore) {
        let mut state = self.state.lock();
        state.chores.push_back(chore);
        self.recruit(state);
    }

    /// Finds a thread for the next chore. That one finds the next, so a flood of short chores starts few.
    fn recruit(&'static self, mut state: MutexGuard<'_, State>) {
        if state.chores.is_empty() {
            return;
        }
        if state.free > 0 || state.threads == self.max_threads {
            self.arrived.notify_one();
            return;
        }
        match std::thread::Builder::new().name(self.name.to_owned()).spawn(|| self.serve()) {
            Ok(_) => (state.threads, state.free) = (state.threads + 1, 1),
            Err(error) if state.threads == 0 => {
                let stranded = std::mem::take(&mut state.chores);
                drop(state);
                stranded.into_iter().for_each(|chore| chore(Err(&error)));
            }
            // A thread that is busy now will get to it.
            Err(_) => {}
        }
    }

    fn serve(&'static self) {
        let mut state = self.state.lock();
        loop {
            self.arrived.wait_while_for(&mut state, |state| state.chores.is_empty(), IDLE_LIFE);
            state.free -= 1;
            let Some(chore) = state.chores.pop_front() else { break };
            self.recruit(state);
            chore(Ok(()));
            state = self.state.lock();
            state.free += 1;
        }
        state.threads -= 1;
    }
}
