//! The IR's expressions, which are pure and total.

use crate::fault::Line;
use crate::ops::{BinaryOp, UnaryOp};
use crate::scalar::ScalarType;

/// An index into a kernel's variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VarId(pub usize);

/// An index into a kernel's arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ArrayId(pub usize);

/// `array[index]`, for an index that has been checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Cell {
    /// The array.
    pub array: ArrayId,
    /// The position of a scalar in it.
    pub index: Expr,
    /// Where the source makes the access.
    pub at: Line,
}

impl Cell {
    /// A cell that no line of the source accesses.
    pub(crate) fn new(array: ArrayId, index: Expr) -> Self {
        Self { array, index, at: Line::default() }
    }
}

/// A pure computation of one scalar.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    /// The result's type.
    pub ty: ScalarType,
    /// How it is computed.
    pub kind: ExprKind,
}

/// How a scalar is computed.
#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    /// An encoded value.
    Constant(u64),
    /// A variable's value.
    Var(VarId),
    /// Where the item is in its launch.
    Geometry(Geometry),
    /// The scalar in a cell.
    Load(Box<Cell>),
    /// An operation on one operand.
    Unary(UnaryOp, Box<Expr>),
    /// An operation on two operands, which have one type except in a shift.
    Binary(BinaryOp, Box<[Expr; 2]>),
    /// Rust's `as`.
    Cast(Box<Expr>),
    /// The same bits as a float, or a float's as an unsigned integer.
    Bitcast(Box<Expr>),
    /// A condition, the value if it holds, and the value if not.
    Select(Box<[Expr; 3]>),
    /// `a * b + c`, rounded once.
    MulAdd(Box<[Expr; 3]>),
    /// A `u64` with a bit for each lane for which a condition holds. The whole subgroup computes it.
    Ballot(Box<Expr>),
    /// A value, as the lane that a `u64` names has it. The whole subgroup computes it.
    Shuffle(Box<[Expr; 2]>),
}

impl Expr {
    pub(crate) fn constant(ty: ScalarType, bits: u64) -> Self {
        Self { ty, kind: ExprKind::Constant(ty.wrap(bits)) }
    }

    pub(crate) fn index(value: usize) -> Self {
        Self::constant(ScalarType::U64, value as u64)
    }

    pub(crate) fn truth(value: bool) -> Self {
        Self::constant(ScalarType::Bool, value.into())
    }

    pub(crate) fn geometry(what: Geometry) -> Self {
        Self { ty: ScalarType::U64, kind: ExprKind::Geometry(what) }
    }

    pub(crate) fn select(condition: Self, then: Self, otherwise: Self) -> Self {
        match (condition.as_constant(), then.as_constant(), otherwise.as_constant()) {
            (Some(0), ..) => otherwise,
            (Some(_), ..) => then,
            (_, Some(a), Some(b)) if a == b => then,
            (_, Some(1), Some(0)) if then.ty == ScalarType::Bool => condition,
            (_, Some(0), Some(1)) if then.ty == ScalarType::Bool => condition.not(),
            _ => {
                Self { ty: then.ty, kind: ExprKind::Select(Box::new([condition, then, otherwise])) }
            }
        }
    }

    pub(crate) fn ballot(self) -> Self {
        Self { ty: ScalarType::U64, kind: ExprKind::Ballot(Box::new(self)) }
    }

    /// Its encoded value, if it is a constant.
    pub fn as_constant(&self) -> Option<u64> {
        if let ExprKind::Constant(bits) = self.kind { Some(bits) } else { None }
    }

    pub(crate) fn as_integer(&self) -> Option<i128> {
        self.as_constant().filter(|_| self.ty.is_whole()).map(|bits| self.ty.integer(bits))
    }

    pub(crate) fn as_var(&self) -> Option<VarId> {
        if let ExprKind::Var(var) = self.kind { Some(var) } else { None }
    }

    /// Its operation and operands, if it has two.
    pub fn as_binary(&self) -> Option<(BinaryOp, &Self, &Self)> {
        let ExprKind::Binary(op, operands) = &self.kind else { return None };
        Some((*op, &operands[0], &operands[1]))
    }

    pub(crate) fn unary(self, op: UnaryOp) -> Self {
        Self { ty: self.ty, kind: ExprKind::Unary(op, Box::new(self)) }
    }

    /// The negation of a condition.
    pub(crate) fn not(self) -> Self {
        use BinaryOp::{Eq, Ge, Gt, Le, Lt, Ne};
        let opposite = |op: BinaryOp| {
            let pairs = [(Eq, Ne), (Ne, Eq), (Lt, Ge), (Ge, Lt), (Gt, Le), (Le, Gt)];
            pairs.into_iter().find(|pair| pair.0 == op).map(|pair| pair.1)
        };
        match self.kind {
            ExprKind::Constant(bits) => Self::truth(bits == 0),
            ExprKind::Unary(UnaryOp::Not, inner) => *inner,
            ExprKind::Binary(op, operands) if !operands[0].ty.is_float() => match opposite(op) {
                Some(op) => Self { kind: ExprKind::Binary(op, operands), ..self },
                None => Self { kind: ExprKind::Binary(op, operands), ..self }.unary(UnaryOp::Not),
            },
            _ => self.unary(UnaryOp::Not),
        }
    }

    /// Folds what is known about indices and conditions, so that needless checks are not printed.
    pub(crate) fn binary(self, op: BinaryOp, right: Self) -> Self {
        use BinaryOp::{Add, BitAnd, BitOr, Le, Mul, Rem, Sub};
        use ScalarType::{Bool, U64};
        let ty = if op.is_comparison() { Bool } else { self.ty };
        if let Some((a, b)) = self.as_integer().zip(right.as_integer())
            && let Some(result) = op.on_integers(self.ty, a, b)
        {
            return Self::constant(ty, result as u64);
        }
        match (self.ty, self.as_constant(), op, right.as_constant()) {
            (U64, _, Add | Sub, Some(0)) | (U64, _, Mul, Some(1)) => self,
            (U64, Some(0), Add, _) | (U64, Some(1), Mul, _) => right,
            (U64, _, Le, Some(u64::MAX)) => Self::truth(true),
            (U64, _, Rem, Some(1)) => Self::index(0),
            (Bool, _, BitAnd, Some(1)) | (Bool, _, BitOr, Some(0)) => self,
            (Bool, Some(1), BitAnd, _) | (Bool, Some(0), BitOr, _) => right,
            (Bool, _, BitAnd | BitOr, Some(_)) => right,
            (Bool, Some(_), BitAnd | BitOr, _) => self,
            (U64, Some(0), Mul, _) => self,
            _ => Self { ty, kind: ExprKind::Binary(op, Box::new([self, right])) },
        }
    }

    pub(crate) fn cast(self, ty: ScalarType) -> Self {
        match self.as_constant() {
            _ if self.ty == ty => self,
            Some(bits) if self.ty.is_whole() && ty.is_whole() => Self::constant(ty, bits),
            _ if (self.ty.is_half() || ty.is_half())
                && ![self.ty, ty].contains(&ScalarType::F32) =>
            {
                self.cast(ScalarType::F32).cast(ty)
            }
            _ => Self { ty, kind: ExprKind::Cast(Box::new(self)) },
        }
    }

    pub(crate) fn bitcast(self, ty: ScalarType) -> Self {
        Self { ty, kind: ExprKind::Bitcast(Box::new(self)) }
    }

    /// Visits the parts of this expression, and then the whole.
    pub(crate) fn visit(&mut self, visit: &mut dyn FnMut(&mut Self)) {
        self.parts_mut().iter_mut().for_each(|part| part.visit(visit));
        visit(self);
    }

    pub(crate) fn parts_mut(&mut self) -> &mut [Self] {
        use ExprKind as K;
        match &mut self.kind {
            K::Constant(_) | K::Var(_) | K::Geometry(_) => &mut [],
            K::Load(cell) => std::slice::from_mut(&mut cell.index),
            K::Unary(_, a) | K::Cast(a) | K::Bitcast(a) | K::Ballot(a) => std::slice::from_mut(a),
            K::Binary(_, all) | K::Shuffle(all) => &mut **all,
            K::Select(all) | K::MulAdd(all) => &mut **all,
        }
    }

    pub(crate) fn parts(&self) -> &[Self] {
        use ExprKind as K;
        match &self.kind {
            K::Constant(_) | K::Var(_) | K::Geometry(_) => &[],
            K::Load(cell) => std::slice::from_ref(&cell.index),
            K::Unary(_, a) | K::Cast(a) | K::Bitcast(a) | K::Ballot(a) => std::slice::from_ref(a),
            K::Binary(_, all) | K::Shuffle(all) => &**all,
            K::Select(all) | K::MulAdd(all) => &**all,
        }
    }

    /// Shows this expression and each of its parts to `look`.
    pub fn for_each(&self, look: &mut dyn FnMut(&Self)) {
        self.parts().iter().for_each(|part| part.for_each(look));
        look(self);
    }

    /// Whether `test` holds for this expression or for any of its parts.
    pub(crate) fn any(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self) || self.parts().iter().any(|part| part.any(test))
    }

    /// Whether evaluating this reads memory, which must not happen before its time.
    pub(crate) fn loads(&self) -> bool {
        self.any(&|part| matches!(part.kind, ExprKind::Load(_)))
    }

    /// Whether this has a division of integers that is defined only once its checks have passed.
    pub(crate) fn may_divide_badly(&self) -> bool {
        self.any(&|part| {
            matches!(part.as_binary(), Some((BinaryOp::Div | BinaryOp::Rem, _, divisor))
                if part.ty.is_whole() && divisor.as_integer().is_none_or(|known| known <= 0))
        })
    }

    /// Whether a condition may be what makes evaluating this valid.
    pub fn needs_guard(&self) -> bool {
        self.loads() || self.may_divide_badly()
    }

    /// Whether evaluating this takes so long that a branch around it pays.
    pub(crate) fn is_slow(&self) -> bool {
        use BinaryOp::{Atan2, Div, Hypot, Powf, Rem};
        self.any(&|part| {
            matches!(
                part.kind,
                ExprKind::Unary(UnaryOp::Maths(_), _)
                    | ExprKind::Binary(Div | Rem | Powf | Atan2 | Hypot, _)
            )
        })
    }

    pub(crate) fn is_deeper_than(&self, depth: usize) -> bool {
        depth == 0 || self.parts().iter().any(|part| part.is_deeper_than(depth - 1))
    }

    /// Takes back a [`UnaryOp::Within`] at the top, for a place where what proved it may not hold.
    pub(crate) fn relax(&mut self) {
        if let ExprKind::Unary(UnaryOp::Within(_), inner) = &mut self.kind {
            *self = std::mem::replace(inner, Self::truth(false));
        }
    }

    /// Folds this operation again, since an operand may have become a constant.
    pub(crate) fn refold(&mut self) {
        if self.parts().iter().all(|part| part.as_constant().is_none()) {
            return;
        }
        let Self { ty, kind } = std::mem::replace(self, Self::truth(false));
        *self = match kind {
            ExprKind::Binary(op, operands) => {
                let [a, b] = *operands;
                a.binary(op, b)
            }
            ExprKind::Select(operands) => {
                let [condition, a, b] = *operands;
                Self::select(condition, a, b)
            }
            ExprKind::Cast(a) => a.cast(ty),
            ExprKind::Unary(UnaryOp::Not, a) if ty == ScalarType::Bool => a.not(),
            ExprKind::Unary(op, a) => match a.as_integer().and_then(|it| op.on_integer(ty, it)) {
                Some(result) => Self::constant(ty, result as u64),
                None => a.unary(op),
            },
            kind => Self { ty, kind },
        };
    }
}

/// A coordinate or extent of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the others are the language's functions of those names")]
pub enum Geometry {
    GlobalId(Axis),
    GlobalSize(Axis),
    LocalId(Axis),
    GroupId(Axis),
    GroupSize(Axis),
    GroupCount(Axis),
    /// The item's position among all those of its group, with x counting fastest.
    Rank,
    /// The number of items in a group, along all axes.
    GroupItems,
}

/// An axis of a launch; `as usize` gives its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Axis {
    X,
    Y,
    Z,
}
