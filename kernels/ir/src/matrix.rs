//! The kinds of hardware that multiply tiles of 16 by 16 elements.

use crate::expr::{Cell, Expr, ExprKind, Geometry, VarId};
use crate::kernel::Kernel;
use crate::ops::BinaryOp::{Add, BitOr, Div, Mul, Rem, Shl};
use crate::scalar::ScalarType::{self, U16, U32};
use crate::spread::{COLUMN, ROW, Spread, TileLayout};
use crate::stmt::Stmt;

/// The number of 16-bit scalars that a lane names in a [`Stmt::LoadTile`].
pub(crate) const TILE_RUN: usize = 8;

/// The instructions with which a device multiplies tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MatrixUnits {
    /// NVIDIA's tensor cores, from compute capability 8.0 on. Those GPUs also copy to shared memory asynchronously.
    Mma,
    /// Those of AMD's CDNA, from gfx90a on.
    Mfma,
    /// Those of AMD's RDNA 3 and 4.
    Wmma,
    /// Vulkan's cooperative matrices, which each driver spreads in its own way.
    Cooperative {
        /// The width of a subgroup.
        lanes: usize,
        /// How the driver spreads tiles.
        layout: TileLayout,
        /// Whether the factors may be `bf16`, as well as `f16`.
        takes_bf16: bool,
    },
}

impl MatrixUnits {
    /// The width of the subgroups that they work in.
    pub fn lanes(self) -> usize {
        match self {
            Self::Mma | Self::Wmma => 32,
            Self::Mfma => 64,
            Self::Cooperative { lanes, .. } => lanes,
        }
    }

    /// How they spread tiles.
    pub fn layout(self) -> TileLayout {
        match self {
            Self::Mma => {
                let all = Spread::new(
                    [COLUMN[1], COLUMN[2], ROW[0], ROW[1], ROW[2]],
                    [COLUMN[0], ROW[3], COLUMN[3]],
                );
                TileLayout { left: all, right: all, sums: all }
            }
            Self::Mfma | Self::Wmma => TileLayout::plain(self.lanes()),
            Self::Cooperative { layout, .. } => layout,
        }
    }

    /// Whether they work with tiles of a type.
    pub(crate) fn take(self, ty: ScalarType) -> bool {
        ty != ScalarType::BF16 || !matches!(self, Self::Cooperative { takes_bf16: false, .. })
    }
}

impl Kernel {
    /// What a [`Stmt::LoadTile`] does, in plain loads and shuffles.
    pub fn tile_by_shuffles(&self, words: &[VarId], cell: &Cell, is_transposed: bool) -> Vec<Stmt> {
        let lane = Expr::geometry(Geometry::Rank).binary(Rem, Expr::index(self.subgroup_size));
        let quad = lane.clone().binary(Div, Expr::index(4));
        let pair = lane.binary(Rem, Expr::index(4)).binary(Mul, Expr::index(2));
        let scalar = |block: usize, half: usize| {
            let mut at = [quad.clone(), pair.clone().binary(Add, Expr::index(half))];
            at.rotate_left(is_transposed.into());
            let [run, within] = at;
            let owner = run.binary(Add, Expr::index(block * TILE_RUN));
            let kind = ExprKind::Shuffle(Box::new([cell.index.clone(), owner]));
            let index = Expr { ty: cell.index.ty, kind }.binary(Add, within);
            self.load(Cell { index, ..cell.clone() }).bitcast(U16).cast(U32)
        };
        let assign = |(block, word): (usize, &VarId)| {
            let high = scalar(block, 1).binary(Shl, Expr::constant(U32, 16));
            Stmt::Assign(*word, scalar(block, 0).binary(BitOr, high))
        };
        words.iter().enumerate().map(assign).collect()
    }
}
