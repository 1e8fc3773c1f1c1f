//! Lets a queue that finds nothing to batch stop looking for a while.
//!
//! Looking takes two readings of the clock and a lock for each command. A queue that *rests* saves those. Its rests
//! start short and double, so a program that then begins to repeat itself has lost little for the time that it has run.

/// One batched command saves about as much as it costs to look at this many.
const WORTH: u64 = 20;

/// A queue rests once it has looked at this many commands that no batch has paid for.
const MAX_UNPAID: u64 = 2048;

/// The longest rest, in commands.
const MAX_REST: u64 = 16 * MAX_UNPAID;

#[derive(Default)]
pub(super) struct Patience {
    unpaid: u64,
    /// The length of the latest rest, unless batches have paid for all commands since.
    rest: u64,
}

impl Patience {
    /// Counts a command that the queue has looked at. Returns for how many commands to rest, if it is time to.
    #[inline]
    pub(super) fn count(&mut self, is_batched: bool) -> Option<u64> {
        self.unpaid = if is_batched { self.unpaid.saturating_sub(WORTH) } else { self.unpaid + 1 };
        match self.unpaid {
            0 => self.rest = 0,
            MAX_UNPAID => {
                // Half is left unpaid, so that one lucky batch does not make the rests short again.
                self.unpaid /= 2;
                self.rest = (2 * self.rest).clamp(MAX_UNPAID, MAX_REST);
                return Some(self.rest);
            }
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rests(patience: &mut Patience, commands: u64, is_batched: impl Fn(u64) -> bool) -> Vec<u64> {
        (0..commands).filter_map(|index| patience.count(is_batched(index))).collect()
    }

    #[test]
    fn rests_double_up_to_the_limit_and_start_again_after_batches() {
        let mut patience = Patience::default();
        let all = rests(&mut patience, 7 * 1024, |_| false);
        assert_eq!(all, [2048, 4096, 8192, 16_384, 32_768, 32_768]);
        assert_eq!(rests(&mut patience, 64 + 2048, |index| index < 64), [2048]);
    }

    #[test]
    fn queue_that_batches_a_tenth_never_rests() {
        assert!(rests(&mut Patience::default(), 100_000, |index| index % 1000 < 100).is_empty());
    }
}
