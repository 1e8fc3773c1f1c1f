//! The cases that are known to fail, all on Rusticl 22 with llvmpipe. They still run.

use crate::rig::Rig;

/// Why some cases fail on a device.
pub(crate) struct Shortcoming {
    pub(crate) reason: &'static str,
    /// The failure's message has this text.
    pub(crate) symptom: &'static str,
}

pub(crate) enum Known {
    Passes,
    Fails(&'static Shortcoming),
    /// It is not run, for this reason.
    Skip(&'static str),
}

const SMALL_GROUPS: Shortcoming =
    Shortcoming { reason: "its groups have at most 32 items", symptom: "the limit of 32 on" };

const NO_TIMES: Shortcoming =
    Shortcoming { reason: "its driver takes no times", symptom: "this driver takes no times" };

const NO_SPANS: Shortcoming =
    Shortcoming { reason: "with no times, a trace lacks its commands", symptom: "it panicked" };

const LLVMPIPE: &[(Shortcoming, &[&str])] = &[
    (
        NO_TIMES,
        &[
            "timestamps_bracket_a_kernel",
            "timestamps_show_a_copy_overlapping_a_kernel",
            "verdict_ignores_what_has_completed",
        ],
    ),
    (
        NO_SPANS,
        &[
            "every_kind_of_command_has_its_span",
            "devices_share_the_hosts_time_axis",
            "summary_shows_a_copy_beside_a_kernel",
            "tracing_changes_no_failure",
            "region_has_only_its_own_commands_and_counts_the_unfinished",
            "advice_follows_what_the_program_does",
            "finish_follows_commands_that_were_done_already",
            "json_has_slices_and_arrows_and_keeps_names_as_text",
            "arrows_in_json_lie_within_one_slice_where_those_touch",
            "environment_traces_a_whole_program",
        ],
    ),
    (
        SMALL_GROUPS,
        &[
            "group_sums_through_shared_memory",
            "shared_memory_starts_zeroed_every_time",
            "items_may_return_before_a_barrier",
            "fault_strands_no_barrier",
            "shared_memory_can_be_sized_at_launch",
            "unanimous_vote_counts_the_width_that_the_device_reports",
            "subgroups_shuffle_vote_and_fold",
            "groups_fold_and_scan",
            "fault_ends_a_loop_that_its_subgroup_is_in",
            "users_operator_combines_structs_in_order",
            "subgroup_barrier_orders_its_lanes",
            "narrow_atomics_apply_every_update",
            "bodies_move_as_in_plain_rust",
        ],
    ),
];

/// The cases that count the moves between two devices in a trace. What they miss depends on which of the two takes no times.
const TRACED_PAIRS: [&str; 3] = [
    "edges_and_moves_match_an_oracle_of_bytes",
    "readers_share_replicas_and_moves_name_their_cause",
    "step_of_heat_moves_its_halos_and_nothing_else",
];

const CRASHING: [&str; 2] =
    ["every_type_can_be_shuffled_and_summed", "messages_are_those_of_the_host"];

pub(crate) fn about(rig: &Rig, topic: &str, case: &str) -> Known {
    let listed = LLVMPIPE.iter().find(|(_, cases)| cases.contains(&case));
    match topic {
        _ if TRACED_PAIRS.contains(&case) && rig.both().iter().any(|it| it.is_llvmpipe()) => {
            Known::Skip(NO_SPANS.reason)
        }
        _ if !rig.is_llvmpipe() => Known::Passes,
        "kernels::differential" => Known::Skip("its compiler takes minutes for such long kernels"),
        _ if CRASHING.contains(&case) => Known::Skip("its compiler crashes"),
        _ => listed.map_or(Known::Passes, |(shortcoming, _)| Known::Fails(shortcoming)),
    }
}
