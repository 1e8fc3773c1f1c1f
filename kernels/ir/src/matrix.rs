//! The kinds of hardware that multiply tiles of 16 by 16 elements, and how those are spread over a subgroup.

use crate::expr::{Cell, Expr, ExprKind, Geometry, VarId};
use crate::kernel::Kernel;
use crate::ops::BinaryOp::{Add, BitOr, Div, Mul, Rem, Shl};
use crate::scalar::ScalarType::{U16, U32};
use crate::stmt::Stmt;

/// The number of rows of a tile, and of columns.
pub const TILE_SIDE: usize = 16;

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
}

impl MatrixUnits {
    /// The width of the subgroups that they work in.
    pub fn lanes(self) -> usize {
        if self == Self::Mfma { 64 } else { 32 }
    }

    /// Where a lane's `element` of a factor is: its row in the left factor or its column in the right, and its depth.
    pub fn in_factor(self, lane: usize, element: usize) -> [usize; 2] {
        match self {
            Self::Mma => {
                [lane / 4 + element / 2 % 2 * 8, lane % 4 * 2 + element % 2 + element / 4 * 8]
            }
            Self::Mfma | Self::Wmma => [lane % 16, lane / 16 * (256 / self.lanes()) + element],
        }
    }

    /// The row and the column of a lane's `element` of the sums.
    pub fn in_sums(self, lane: usize, element: usize) -> [usize; 2] {
        let [line, depth] = self.in_factor(lane, element);
        if self == Self::Mma { [line, depth] } else { [depth, line] }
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
