//! Where an item is in its launch, its group and its subgroup.

use anabranch_ir::Geometry;
use anabranch_macros::builtin;

/// This item's position among all those of its group, with x counting fastest.
#[builtin]
#[intrinsic(Geometry(Geometry::Rank))]
pub(crate) fn rank() -> usize {
    0
}

/// The number of items in a group, along all axes.
#[builtin]
#[intrinsic(Geometry(Geometry::GroupItems))]
pub(crate) fn group_items() -> usize {
    1
}

/// The functions that kernels can name.
pub mod public {
    use anabranch_ir::Axis;
    use anabranch_ir::syntax::ask_for_position;
    use anabranch_macros::device;

    use super::{Geometry, builtin, group_items, rank};

    macro_rules! geometry {
        ($($what:ident: $x:ident $y:ident $z:ident = $host:literal, $doc:literal;)*) => {$(
            geometry!($what X $x $host, $doc, "x");
            geometry!($what Y $y $host, $doc, "y");
            geometry!($what Z $z $host, $doc, "z");
        )*};
        ($what:ident $axis:ident $name:ident $host:literal, $doc:literal, $along:literal) => {
            #[doc = concat!($doc, ", along ", $along, ".")]
            #[builtin]
            #[intrinsic(Geometry(Geometry::$what(Axis::$axis)))]
            pub fn $name() -> usize {
                ask_for_position();
                $host
            }
        };
    }

    geometry! {
        GlobalId: global_id global_id_y global_id_z = 0, "This item's index in the launch";
        GlobalSize: global_size global_size_y global_size_z = 1, "The number of items in the launch";
        LocalId: local_id local_id_y local_id_z = 0, "This item's index in its group";
        GroupId: group_id group_id_y group_id_z = 0, "The index of this item's group";
        GroupSize: group_size group_size_y group_size_z = 1, "The number of items in a group";
        GroupCount: group_count group_count_y group_count_z = 1, "The number of groups";
    }

    /// The number of lanes in a subgroup: 1, 32 or 64, as `DeviceInfo::subgroup_size` says.
    ///
    /// A group's items fill its subgroups in order, with x counting fastest. The last may be short.
    #[builtin]
    #[intrinsic(SubgroupSize)]
    pub fn subgroup_size() -> usize {
        ask_for_position();
        1
    }

    /// This item's lane in its subgroup.
    #[device]
    pub fn subgroup_lane() -> usize {
        rank() % subgroup_size()
    }

    /// The index of this item's subgroup in its group.
    #[device]
    pub fn subgroup_id() -> usize {
        rank() / subgroup_size()
    }

    /// The number of subgroups in a group.
    #[device]
    pub fn subgroup_count() -> usize {
        group_items().div_ceil(subgroup_size())
    }
}
