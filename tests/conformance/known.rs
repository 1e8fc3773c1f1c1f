//! The cases that Rusticl 22 on llvmpipe cannot run.

use crate::rig::Rig;

const SMALL_GROUPS: &str = "its groups have at most 32 items";
const NO_TIMES: &str = "its driver takes no times";

const LLVMPIPE: &[(&str, &[&str])] = &[
    (
        NO_TIMES,
        &[
            "timestamps_bracket_a_kernel",
            "timestamps_show_a_copy_overlapping_a_kernel",
            "every_kind_of_command_has_its_span",
            "devices_share_the_hosts_time_axis",
            "summary_shows_a_copy_beside_a_kernel",
            "advice_follows_what_the_program_does",
        ],
    ),
    (
        SMALL_GROUPS,
        &[
            "kernel_library_can_be_recorded",
            "group_sums_through_shared_memory",
            "shared_memory_starts_zeroed_every_time",
            "items_may_return_before_a_barrier",
            "fault_strands_no_barrier",
            "shared_memory_can_be_sized_at_launch",
            "unanimous_vote_counts_the_width_that_the_device_reports",
            "subgroups_shuffle_vote_and_fold",
            "groups_fold_and_scan",
            "every_type_can_be_shuffled_and_summed",
            "fault_ends_a_loop_that_its_subgroup_is_in",
            "narrow_atomics_apply_every_update",
            "bodies_move_as_in_plain_rust",
            "layer_equals_plain_rust",
        ],
    ),
];

/// Why a case cannot run on a device, if that is known.
pub(crate) fn obstacle(rig: &Rig, topic: &str, case: &str) -> Option<&'static str> {
    rig.is_llvmpipe().then_some(())?;
    match topic {
        "kernels::library" => Some(SMALL_GROUPS),
        "kernels::differential" => Some("its compiler takes minutes for such long kernels"),
        _ => LLVMPIPE.iter().find(|(_, cases)| cases.contains(&case)).map(|(why, _)| *why),
    }
}
