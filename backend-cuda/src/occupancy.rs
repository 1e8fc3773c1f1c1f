//! How many groups the registers of a multiprocessor hold.

/// A multiprocessor has four schedulers, and each has 512 registers for each lane.
const SCHEDULERS: u32 = 4;
const REGISTERS: u32 = 512;

/// An item's registers are allocated so many at a time.
const GRANULE: u32 = 8;

/// With this many warps, a multiprocessor hides its latencies well enough.
const ENOUGH_WARPS: u32 = 16;

/// One group more than fit now, if too few warps fit and a sixteenth fewer registers would make room for that group.
pub(crate) fn groups_within_reach(items: u32, registers: u32) -> Option<u32> {
    let warps = items.div_ceil(32);
    let groups = |registers: u32| {
        REGISTERS / registers.next_multiple_of(GRANULE).max(GRANULE) * SCHEDULERS / warps
    };
    let (now, with_fewer) = (groups(registers), groups(registers - registers / 16));
    (now * warps < ENOUGH_WARPS && with_fewer > now).then_some(now + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kernel_just_over_a_step_with_few_warps_is_bounded() {
        let reach =
            |items: u32, all: [u32; 4]| all.map(|registers| groups_within_reach(items, registers));
        assert_eq!(reach(256, [128, 129, 136, 137]), [None, Some(2), Some(2), None]);
        assert_eq!(reach(128, [168, 169, 180, 255]), [None, Some(3), None, None]);
        assert_eq!(reach(256, [0, 33, 65, 81]), [None; 4]);
    }
}
