//! Knows which floats are products that a sum may be fused with.
//!
//! A product that has been used already is not: `p - p.floor()` must take both from the same rounded value.

use rustc_hash::FxHashMap;

use super::module::Id;

#[derive(Default)]
pub(super) struct Products(FxHashMap<Id, Product>);

struct Product {
    factors: [Id; 2],
    /// How often it has been read from variables, other than to be copied.
    uses: usize,
}

impl Products {
    pub(super) fn note(&mut self, product: Id, factors: [Id; 2]) {
        self.0.insert(product, Product { factors, uses: 0 });
    }

    pub(super) fn note_read(&mut self, value: Id) {
        self.0.entry(value).and_modify(|product| product.uses += 1);
    }

    /// The latest read, if there was one, only moved the value to a variable.
    pub(super) fn note_assigned(&mut self, value: Id) {
        self.0.entry(value).and_modify(|product| product.uses = product.uses.saturating_sub(1));
    }

    /// The factors of an operand, if it is a product and this is its first use.
    pub(super) fn factors(&self, operand: Id) -> Option<[Id; 2]> {
        self.0.get(&operand).filter(|product| product.uses <= 1).map(|product| product.factors)
    }

    pub(super) fn forget_all(&mut self) {
        self.0.clear();
    }
}
