//! Threads for work that blocks. They start when there is more of it, and end when idle.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// How long a thread of the library waits for more work before it ends.
pub(crate) const IDLE_LIFE: Duration = Duration::from_secs(2);

/// Is told why, if no thread could be started for it. It does not panic.
type Task = Box<dyn FnOnce(Result<(), &io::Error>) + Send>;

struct State {
    tasks: VecDeque<Task>,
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
    pub(crate) const fn new(name: &'static str, max_threads: usize) -> Self {
        let state = Mutex::new(State { tasks: VecDeque::new(), threads: 0, free: 0 });
        Self { name, max_threads, state, arrived: Condvar::new() }
    }

    /// Has `task` run. Up to the limit on threads, no other task holds it up.
    pub(crate) fn run(&'static self, task: Task) {
        let mut state = self.state.lock();
        state.tasks.push_back(task);
        self.recruit(state);
    }

    /// Finds a thread for the next task. That one finds the next, so a flood of short tasks starts few.
    fn recruit(&'static self, mut state: MutexGuard<'_, State>) {
        if state.tasks.is_empty() {
            return;
        }
        if state.free > 0 || state.threads == self.max_threads {
            self.arrived.notify_one();
            return;
        }
        match std::thread::Builder::new().name(self.name.to_owned()).spawn(|| self.serve()) {
            Ok(_) => (state.threads, state.free) = (state.threads + 1, 1),
            Err(error) if state.threads == 0 => {
                let stranded = std::mem::take(&mut state.tasks);
                drop(state);
                stranded.into_iter().for_each(|task| task(Err(&error)));
            }
            // A thread that is busy now will get to it.
            Err(_) => {}
        }
    }

    fn serve(&'static self) {
        let mut state = self.state.lock();
        loop {
            self.arrived.wait_while_for(&mut state, |state| state.tasks.is_empty(), IDLE_LIFE);
            state.free -= 1;
            let Some(task) = state.tasks.pop_front() else { break };
            self.recruit(state);
            task(Ok(()));
            state = self.state.lock();
            state.free += 1;
        }
        state.threads -= 1;
    }
}
