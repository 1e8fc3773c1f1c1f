//! Converts between values and the words of a `Packed`, which [`Type::words`] describes.

use super::Lowering;
use super::branches::is_variant;
use super::frame::malformed;
use super::model::{Kind, Lowered, Place, Value, variant_index};
use crate::expr::Expr;
use crate::ops::BinaryOp::{Add, BitOr, Eq, Lt, Mul, Ne, Shl, Shr};
use crate::scalar::ScalarType::{self, Bool, U32, U64};
use crate::stmt::Stmt;
use crate::types::{TAG, Type, tag_type};

pub(super) fn after(start: &Expr, words: usize) -> Expr {
    start.clone().binary(Add, Expr::index(words))
}

/// Where the element `index` of an array starts.
fn element_start(start: &Expr, index: &Expr, element: &Type) -> Expr {
    let offset = match index.as_constant() {
        Some(index) => Expr::index(index as usize * element.words()),
        None => index.clone().binary(Mul, Expr::index(element.words())),
    };
    start.clone().binary(Add, offset)
}

fn is_stored_as_bits(ty: ScalarType) -> bool {
    ty.is_float() || ty.is_half()
}

impl Lowering {
    /// The value in a place that holds an array of words.
    pub(super) fn unpack(&mut self, ty: &Type, words: Place) -> Lowered<Value> {
        let words = self.target(words)?;
        self.unpack_at(ty, &words, &Expr::index(0))
    }

    fn word(&mut self, words: &Place, at: Expr) -> Lowered<Expr> {
        let word = self.element(words, at)?;
        self.operand(Value::reference(word))
    }

    fn unpack_at(&mut self, ty: &Type, words: &Place, start: &Expr) -> Lowered<Value> {
        match ty {
            Type::Scalar(ty) => {
                let mut bits = self.word(words, start.clone())?;
                if ty.size() == 8 {
                    let high = self.word(words, after(start, 1))?.cast(U64);
                    bits = bits.cast(U64).binary(BitOr, high.binary(Shl, Expr::constant(U32, 32)));
                }
                Ok(Value::Scalar(match *ty {
                    Bool => bits.binary(Ne, Expr::constant(U32, 0)),
                    ty if is_stored_as_bits(ty) => bits.cast(ty.unsigned()).bitcast(ty),
                    ty => bits.cast(ty),
                }))
            }
            Type::Array(element, len) => self.array_from(*len, |lowering, i| {
                lowering.unpack_at(element, words, &element_start(start, i, element))
            }),
            Type::Record { variants: [], fields, .. } => {
                let (mut parts, mut offset) = (Vec::new(), 0);
                for field in fields {
                    parts.push((
                        field.name,
                        self.unpack_at(&field.ty, words, &after(start, offset))?,
                    ));
                    offset += field.ty.words();
                }
                Ok(Value::Record(Kind::Struct, parts))
            }
            Type::Record { variants, fields, .. } => {
                let word = self.word(words, start.clone()).map(|word| self.fixed(word))?;
                let [zero, one, count] =
                    [0, 1, variants.len()].map(|n| Expr::constant(U32, n as u64));
                // A word that is no variant's position stands for the first.
                let tag = match tag_type(variants) {
                    Bool if variants.len() == 1 => Expr::truth(false),
                    Bool => word.binary(Eq, one),
                    _ => Expr::select(word.clone().binary(Lt, count), word, zero),
                };
                let mut parts = vec![(TAG, Value::Scalar(tag))];
                for payload in fields.iter().skip(1) {
                    parts.push((
                        payload.name,
                        self.unpack_at(&payload.ty, words, &after(start, 1))?,
                    ));
                }
                Ok(Value::Record(Kind::Enum(variants), parts))
            }
        }
    }

    /// The array of words for a value. Those that its variant does not need are zero.
    pub(super) fn pack(&mut self, ty: &Type, value: Value) -> Lowered<Value> {
        let value = Place::Fixed(self.settle(value));
        let words = self.array(vec![Value::Scalar(Expr::constant(U32, 0)); ty.words()])?;
        let place = self.target(Place::Fixed(words.clone()))?;
        self.pack_at(ty, value, &place, &Expr::index(0)).map(|()| words)
    }

    /// Writes the low half of `word`.
    pub(super) fn put_word(&mut self, words: &Place, at: Expr, word: Expr) -> Lowered<()> {
        let place = self.element(words, at)?;
        self.write(place, Value::Scalar(word.cast(U32)))
    }

    /// The words of a short value, each as an expression of its own.
    pub(super) fn words(&mut self, ty: &Type, value: Place) -> Lowered<Vec<Expr>> {
        let mut words = Vec::new();
        match ty {
            Type::Scalar(ty) => {
                let (scalar, unsigned) = (self.operand(Value::reference(value))?, ty.unsigned());
                let bits = if is_stored_as_bits(*ty) {
                    scalar.bitcast(unsigned)
                } else {
                    scalar.cast(unsigned)
                };
                let high = bits.clone().binary(Shr, Expr::constant(U32, 32));
                words.extend(
                    [bits, high].map(|it| it.cast(U32)).into_iter().take(ty.size().div_ceil(4)),
                );
            }
            Type::Array(element, len) => {
                let elements = self.target(value)?;
                for index in (0..*len).filter(|_| element.words() > 0) {
                    let value = self.element(&elements, Expr::index(index))?;
                    words.extend(self.words(element, value)?);
                }
            }
            Type::Record { variants: [], fields, .. } => {
                for field in fields {
                    words.extend(self.words(&field.ty, self.field(&value, field.name)?)?);
                }
            }
            Type::Record { variants, fields, .. } => {
                let tag = self.tag(&value)?;
                words.push(tag.clone().cast(U32));
                words.resize(ty.words(), Expr::constant(U32, 0));
                for field in fields.iter().skip(1) {
                    let Some(payload) = self.find_field(&value, field.name) else { continue };
                    let is_active = is_variant(tag.clone(), variant_index(variants, field.name)?);
                    for (word, own) in words[1..].iter_mut().zip(self.words(&field.ty, payload)?) {
                        *word = Expr::select(is_active.clone(), own, word.clone());
                    }
                }
            }
        }
        Ok(words)
    }

    pub(super) fn pack_at(
        &mut self,
        ty: &Type,
        value: Place,
        words: &Place,
        start: &Expr,
    ) -> Lowered<()> {
        match ty {
            Type::Scalar(_) => {
                let mut own = self.words(ty, value)?.into_iter().enumerate();
                own.try_for_each(|(i, word)| self.put_word(words, after(start, i), word))
            }
            Type::Array(element, len) => {
                let elements = self.target(value)?;
                self.for_each_index(*len, |lowering, i| {
                    let value = lowering.element(&elements, i.clone())?;
                    lowering.pack_at(element, value, words, &element_start(start, i, element))
                })
            }
            Type::Record { variants: [], fields, .. } => {
                let mut offset = 0;
                for field in fields {
                    let part = self.field(&value, field.name)?;
                    self.pack_at(&field.ty, part, words, &after(start, offset))?;
                    offset += field.ty.words();
                }
                Ok(())
            }
            Type::Record { variants, fields, .. } => {
                let Some((tag_field, payloads)) = fields.split_first() else { return malformed() };
                self.pack_at(&tag_field.ty, self.field(&value, TAG)?, words, start)?;
                let tag = self.tag(&value)?;
                for field in payloads {
                    let Some(payload) = self.find_field(&value, field.name) else { continue };
                    let (steps, _) = self.nested(|lowering| {
                        lowering.pack_at(&field.ty, payload, words, &after(start, 1))
                    })?;
                    let is_active = is_variant(tag.clone(), variant_index(variants, field.name)?);
                    self.statements.push(Stmt::If(is_active, steps, Vec::new()));
                }
                Ok(())
            }
        }
    }
}
