//! Lowers prints, which write to [the console](crate::console), and panics, whose arguments go into their fault.

use std::sync::Arc;

use super::frame::malformed;
use super::model::{Lowered, Place, Stop, Value, unsupported};
use super::packed::after;
use super::{Lowering, fault_at};
use crate::console::{CLAIMED, FIRST_RECORD, HEADER, MAX_COUNTED, MAX_PRINTS, PRINTS, WORDS};
use crate::expr::{Axis, Expr, Geometry};
use crate::fault::{FAULT_VALUES, FaultKind, FaultSite};
use crate::kernel::{Param, Space};
use crate::message::{Channel, Encoding, Format, stride};
use crate::ops::AtomicOp;
use crate::ops::BinaryOp::{Add, BitOr, Le, Lt, Mul, Shl, Shr};
use crate::scalar::ScalarType::{U32, U64};
use crate::stmt::Stmt;
use crate::syntax::{Constant, ConstantId, Expr as E};
use crate::types::Type;

const WORD: Type = Type::Scalar(U32);

/// The host rebuilds a value on its stack.
const MAX_VALUE_WORDS: usize = 1 << 12;

/// The type of a value, or of a slice's elements.
fn type_of(encoding: &Encoding) -> &Type {
    match encoding {
        Encoding::Value(ty) | Encoding::Slice(ty) => ty,
        Encoding::Text => &WORD,
    }
}

impl Lowering {
    fn format(&self, id: ConstantId) -> Lowered<Arc<Format>> {
        match self.frame().instance.constants.get(id) {
            Some(Constant::Format(format)) => Ok(Arc::clone(format)),
            _ => malformed(),
        }
    }

    fn argument(&mut self, argument: &'static E) -> Lowered<Place> {
        self.place(argument, false).and_then(|place| self.target(place))
    }

    /// Faults with the arguments that can be computed, as far as the report has room for them.
    pub(super) fn panic(&mut self, format: ConstantId, arguments: &'static [E]) -> Lowered<Value> {
        let (format, mut words, mut is_sent) = (self.format(format)?, Vec::new(), Vec::new());
        for (argument, encoding) in arguments.iter().zip(&format.arguments) {
            let room = 2 * FAULT_VALUES - words.len();
            let ty = encoding.as_ref().filter(|it| !matches!(it, Encoding::Slice(_))).map(type_of);
            let own = ty.filter(|ty| ty.words() <= room).and_then(|ty| {
                self.nested(|it| it.argument(argument).and_then(|place| it.words(ty, place))).ok()
            });
            is_sent.push(own.is_some());
            if let Some((statements, own)) = own {
                self.statements.extend(statements);
                words.extend(own.ok_or(Stop::Diverged)?);
            }
        }
        let joined = |pair: &[Expr]| match pair {
            [low, high] => {
                let high = high.clone().cast(U64).binary(Shl, Expr::constant(U32, 32));
                low.clone().cast(U64).binary(BitOr, high)
            }
            _ => pair[0].clone().cast(U64),
        };
        // A check is moved and merged as a whole, so what it reports must not depend on memory.
        let values =
            words.chunks(2).map(joined).map(|it| if it.loads() { self.fixed(it) } else { it });
        let values = Vec::from_iter(values);
        let message = Some(self.kernel.messages.add(Channel::Fault, format, is_sent));
        let site = FaultSite { message, ..self.site(FaultKind::Assertion, values.len()) };
        let fault = fault_at(self.site_id(site), values);
        self.statements.push(fault);
        Err(Stop::Diverged)
    }

    pub(super) fn print(
        &mut self,
        channel: Channel,
        format: ConstantId,
        arguments: &'static [E],
    ) -> Lowered<Value> {
        let (format, mut parts, mut size) = (self.format(format)?, Vec::new(), Expr::index(HEADER));
        for (argument, encoding) in arguments.iter().zip(&format.arguments) {
            let (Some(encoding), place) = (encoding, self.argument(argument)?) else {
                return malformed();
            };
            if type_of(encoding).words() > MAX_VALUE_WORDS {
                return unsupported("printing a value of over 16 KiB; print a slice of it");
            }
            let words = match encoding {
                Encoding::Slice(ty) => {
                    after(&self.len(&place)?.binary(Mul, Expr::index(stride(ty))), 1)
                }
                _ => Expr::index(type_of(encoding).words()),
            };
            let end = self.fixed(size.clone().binary(Add, words));
            parts.push((encoding, place, std::mem::replace(&mut size, end)));
        }
        let message =
            self.kernel.messages.add(channel, Arc::clone(&format), vec![true; parts.len()]);
        self.with_record(&size, |lowering, console, start| {
            let [x, y, z] =
                [Axis::X, Axis::Y, Axis::Z].map(|it| Expr::geometry(Geometry::GlobalId(it)));
            let high = x.clone().binary(Shr, Expr::constant(U32, 32));
            for (at, word) in [(0, size.clone()), (2, z), (3, y), (4, high), (5, x)] {
                lowering.put_word(console, after(start, at), word)?;
            }
            for (encoding, place, offset) in parts {
                lowering.put_argument(
                    encoding,
                    place,
                    console,
                    &start.clone().binary(Add, offset),
                )?;
            }
            lowering.put_word(console, after(start, 1), Expr::index(message.0 + 1))
        })
        .map(|()| Value::UNIT)
    }

    fn put_argument(
        &mut self,
        encoding: &Encoding,
        value: Place,
        console: &Place,
        start: &Expr,
    ) -> Lowered<()> {
        let Encoding::Slice(ty) = encoding else {
            return self.pack_at(type_of(encoding), value, console, start);
        };
        let len = self.len(&value)?;
        self.put_word(console, start.clone(), len.clone())?;
        self.for_each_below(len, |lowering, index| {
            let offset = index.clone().binary(Mul, Expr::index(stride(ty)));
            let element = lowering.element(&value, index.clone())?;
            lowering.pack_at(ty, element, console, &after(start, 1).binary(Add, offset))
        })
    }

    /// Counts a print, and has `write` fill in its record of `size` words if there is room.
    fn with_record(
        &mut self,
        size: &Expr,
        write: impl FnOnce(&mut Self, &Place, &Expr) -> Lowered<()>,
    ) -> Lowered<()> {
        let console = &self.console();
        let counted = self.count(console, PRINTS, None)?;
        self.when(counted.binary(Lt, Expr::index(MAX_COUNTED)), |it| {
            let earlier = it.count(console, PRINTS, Some(Expr::index(1)))?;
            it.when(earlier.binary(Lt, Expr::index(MAX_PRINTS)), |it| {
                it.when(size.clone().binary(Lt, Expr::index(WORDS)), |it| {
                    let start =
                        after(&it.count(console, CLAIMED, Some(size.clone()))?, FIRST_RECORD);
                    let start = it.fixed(start);
                    let fits =
                        start.clone().binary(Add, size.clone()).binary(Le, Expr::index(WORDS));
                    it.when(fits, |it| write(it, console, &start))
                })
            })
        })
    }

    /// The first print adds it to the kernel's parameters.
    fn console(&mut self) -> Place {
        let known = self.console.take();
        let console =
            known.unwrap_or_else(|| self.memory("console", &WORD, Space::Output, Param::Output));
        (self.console, self.kernel.prints) = (Some(console.clone()), true);
        Place::Sequence(console)
    }

    /// What one of the console's counts was, before `more` was added to it.
    fn count(&mut self, console: &Place, at: usize, more: Option<Expr>) -> Lowered<Expr> {
        let op = if more.is_some() { AtomicOp::Update(Add) } else { AtomicOp::Load };
        let count = self.element(console, Expr::index(at))?;
        let found = self.atomic(op, count, Vec::from_iter(more.map(|it| it.cast(U32))))?;
        Ok(self.operand(found)?.cast(U64))
    }

    fn when(
        &mut self,
        condition: Expr,
        then: impl FnOnce(&mut Self) -> Lowered<()>,
    ) -> Lowered<()> {
        let (steps, _) = self.nested(then)?;
        self.statements.push(Stmt::If(condition, steps, Vec::new()));
        Ok(())
    }
}
