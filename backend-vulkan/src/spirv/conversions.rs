//! Converts scalars between types, and to and from their form in memory.

use anabranch_ir::Expr;
use anabranch_ir::ScalarType::{self, Bool, F32, U32, U64};
use spirv::Op;

use super::body::Body;
use super::module::Id;
use crate::routines::Routine;

impl Body<'_, '_> {
    /// Cuts a value of 32 bits to a narrower type, and extends it again.
    pub(super) fn wrap(&mut self, value: Id, ty: ScalarType) -> Id {
        let spare = 32u32.saturating_sub(ty.width());
        if spare == 0 {
            return value;
        }
        let operand = self.width_operand(if ty.is_signed() { spare } else { u32::MAX >> spare });
        if !ty.is_signed() {
            return self.op(Op::BitwiseAnd, U32, &[value, operand]);
        }
        let raised = self.op(Op::ShiftLeftLogical, U32, &[value, operand]);
        self.op(Op::ShiftRightArithmetic, U32, &[raised, operand])
    }

    pub(super) fn value_as(&mut self, expr: &Expr, to: ScalarType) -> Id {
        if let Some(bits) = expr.as_constant().filter(|_| expr.ty.is_whole() && to.is_whole()) {
            return self.module.constant(to, to.wrap(bits));
        }
        let value = self.value(expr);
        self.cast(value, expr.ty, to)
    }

    /// Rust's `as`.
    pub(super) fn cast(&mut self, value: Id, from: ScalarType, to: ScalarType) -> Id {
        match (from.is_float(), to.is_float()) {
            _ if from == to => value,
            _ if from.is_half() => self.routine(Routine::Widen, from, &[value]),
            _ if to.is_half() => self.routine(Routine::Narrow(to), from, &[value]),
            _ if to == Bool => self.compare(Op::INotEqual, from, value, 0),
            _ if from == Bool => {
                let [one, zero] = [1, 0].map(|it| self.module.word(it));
                let number = self.op(Op::Select, U32, &[value, one, zero]);
                self.cast(number, U32, to)
            }
            (true, true) => self.float(Op::FConvert, to, &[value]),
            (true, false) => self.saturate(value, from, to),
            (false, true) if from.is_signed() => self.op(Op::ConvertSToF, to, &[value]),
            (false, true) => self.op(Op::ConvertUToF, to, &[value]),
            (false, false) if (from.size() == 8) == (to.size() == 8) => self.wrap(value, to),
            (false, false) => {
                let op = if from.is_signed() { Op::SConvert } else { Op::UConvert };
                let resized = self.op(op, to, &[value]);
                self.note_resized(resized, value);
                self.wrap(resized, to)
            }
        }
    }

    /// Converting a float that does not fit is undefined, so zero is converted in its place.
    fn saturate(&mut self, value: Id, from: ScalarType, to: ScalarType) -> Id {
        let (least, greatest) = to.bounds();
        // Both limits are zero or a power of two, so the float type holds them exactly.
        let [low, high, zero] = [least, greatest + 1, 0].map(|limit| match from {
            F32 => self.module.constant(from, (limit as f32).to_bits().into()),
            _ => self.module.constant(from, (limit as f64).to_bits()),
        });
        let is_high = self.op(Op::FOrdGreaterThanEqual, Bool, &[value, high]);
        let is_low = self.op(Op::FOrdLessThan, Bool, &[value, low]);
        let is_not_low = self.op(Op::FOrdGreaterThanEqual, Bool, &[value, low]);
        let fits = self.op(Op::LogicalNotEqual, Bool, &[is_not_low, is_high]);
        let safe = self.op(Op::Select, from, &[fits, value, zero]);
        let whole =
            self.op(if to.is_signed() { Op::ConvertFToS } else { Op::ConvertFToU }, to, &[safe]);
        [(is_high, greatest), (is_low, least)].into_iter().fold(whole, |whole, (holds, limit)| {
            let limit = self.module.constant(to, limit as u64);
            self.op(Op::Select, to, &[holds, limit, whole])
        })
    }

    /// Between types of one size.
    pub(super) fn bitcast(&mut self, value: Id, from: ScalarType, to: ScalarType) -> Id {
        match from.is_float() == to.is_float() {
            true if from.is_signed() == to.is_signed() => value,
            true => self.wrap(value, to),
            false => self.op(Op::Bitcast, to, &[value]),
        }
    }

    /// A value as an unsigned integer of its size.
    pub(super) fn bits_of(&mut self, value: Id, ty: ScalarType) -> Id {
        if ty == Bool {
            self.cast(value, Bool, U32)
        } else {
            self.bitcast(value, ty, ty.unsigned())
        }
    }

    /// The reverse.
    pub(super) fn with_bits(&mut self, bits: Id, ty: ScalarType) -> Id {
        if ty == Bool { self.cast(bits, U32, Bool) } else { self.bitcast(bits, ty.unsigned(), ty) }
    }

    /// The low and the high word of 64 bits.
    pub(super) fn halves(&mut self, bits: Id) -> [Id; 2] {
        let high = self.with_constant(Op::ShiftRightLogical, U64, bits, 32);
        [bits, high].map(|it| self.op(Op::UConvert, U32, &[it]))
    }

    /// The reverse.
    pub(super) fn joined(&mut self, halves: [Id; 2]) -> Id {
        let pair = self.module.words_type(2);
        let both = self.typed(Op::CompositeConstruct, pair, &halves);
        self.op(Op::Bitcast, U64, &[both])
    }

    /// The value that lies this many bytes into some words.
    pub(super) fn extract(&mut self, words: &[Id], offset: usize, ty: ScalarType) -> Id {
        let bits = match ty.size() {
            8 => self.joined([words[offset / 4], words[offset / 4 + 1]]),
            4 => words[offset / 4],
            _ => {
                let shift = 8 * (offset % 4) as u64;
                let lowered =
                    self.with_constant(Op::ShiftRightLogical, U32, words[offset / 4], shift);
                self.with_constant(Op::BitwiseAnd, U32, lowered, (1 << (8 * ty.size())) - 1)
            }
        };
        self.with_bits(bits, ty)
    }

    /// The words that some values of one type fill.
    pub(super) fn packed(&mut self, values: &[Id], ty: ScalarType) -> Vec<Id> {
        let mut words = Vec::new();
        for (offset, value) in (0..).step_by(ty.size()).zip(values) {
            let bits = self.bits_of(*value, ty);
            match words.last_mut() {
                _ if ty.size() == 8 => words.extend(self.halves(bits)),
                Some(word) if offset % 4 != 0 => {
                    let raised =
                        self.with_constant(Op::ShiftLeftLogical, U32, bits, 8 * (offset % 4));
                    *word = self.op(Op::BitwiseOr, U32, &[*word, raised]);
                }
                _ => words.push(bits),
            }
        }
        words
    }
}
