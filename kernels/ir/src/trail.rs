//! A table whose changes can be taken back, for passes that try each arm of a branch in turn.

/// A value for each of some numbers.
pub(crate) struct Trail<T> {
    values: Vec<T>,
    /// Each change so far, with the value that it replaced.
    undo: Vec<(usize, T)>,
}

/// A state to which a [`Trail`] can be rewound.
#[derive(Clone, Copy)]
pub(crate) struct Mark(usize);

impl<T: Clone + Default> Trail<T> {
    pub(crate) fn new() -> Self {
        Self { values: Vec::new(), undo: Vec::new() }
    }

    pub(crate) fn get(&self, index: usize) -> T {
        self.values.get(index).cloned().unwrap_or_default()
    }

    pub(crate) fn set(&mut self, index: usize, value: T) {
        if self.values.len() <= index {
            self.values.resize_with(index + 1, T::default);
        }
        self.undo.push((index, std::mem::replace(&mut self.values[index], value)));
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark(self.undo.len())
    }

    pub(crate) fn rewind(&mut self, Mark(len): Mark) {
        self.undo.drain(len..).rev().for_each(|(index, old)| self.values[index] = old);
    }

    /// Rewinds, and gives the latest value of all that had changed, in ascending order.
    pub(crate) fn take_changes(&mut self, mark: Mark) -> Vec<(usize, T)> {
        let mut changed = Vec::from_iter(self.undo[mark.0..].iter().map(|change| change.0));
        changed.sort_unstable();
        changed.dedup();
        let changes = changed.into_iter().map(|index| (index, self.get(index))).collect();
        self.rewind(mark);
        changes
    }

    /// Pairs what two arms have changed: for each number, its value at the end of either arm.
    pub(crate) fn compare(&self, [a, b]: &[Vec<(usize, T)>; 2]) -> Vec<(usize, [T; 2])> {
        let find = |changes: &[(usize, T)], index: usize| {
            changes.binary_search_by_key(&index, |it| it.0).ok().map(|at| changes[at].1.clone())
        };
        let only_in_b = b.iter().filter(|(index, _)| find(a, *index).is_none());
        let ends =
            |index: usize| [a, b].map(|arm| find(arm, index).unwrap_or_else(|| self.get(index)));
        a.iter().chain(only_in_b).map(|(index, _)| (*index, ends(*index))).collect()
    }
}
