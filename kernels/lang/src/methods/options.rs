//! The methods of `Option`, `Result`, `Ordering` and `bool`.

use std::cmp::Ordering;
use std::fmt::Debug;

use anabranch_macros::builtin;

use super::on_references;
use crate::data::Flatten;
use crate::ops::DeviceClone;

#[builtin(OptionMethods, OptionLookAlikes)]
impl<T> Option<T> {
    fn is_some(&self) -> bool {
        !self.is_none()
    }

    fn is_none(&self) -> bool {
        matches!(self, None)
    }

    fn is_some_and(self, holds: impl FnOnce(T) -> bool) -> bool {
        self.map_or(false, holds)
    }

    fn is_none_or(self, holds: impl FnOnce(T) -> bool) -> bool {
        self.map_or(true, holds)
    }

    fn as_ref(&self) -> Option<&T> {
        if let Some(value) = self { Some(value) } else { None }
    }

    fn as_mut(&mut self) -> Option<&mut T> {
        if let Some(value) = self { Some(value) } else { None }
    }

    fn unwrap(self) -> T {
        let Some(value) = self else { panic!() };
        value
    }

    fn expect(self, message: &str) -> T {
        let Some(value) = self else { panic!("{message}") };
        value
    }

    fn unwrap_or(self, otherwise: T) -> T {
        if let Some(value) = self { value } else { otherwise }
    }

    fn unwrap_or_else<F: FnOnce() -> T>(self, otherwise: F) -> T {
        if let Some(value) = self { value } else { otherwise() }
    }

    fn unwrap_or_default(self) -> T
    where
        T: Default + Flatten,
    {
        self.unwrap_or(T::default())
    }

    fn map<U, F: FnOnce(T) -> U>(self, convert: F) -> Option<U> {
        if let Some(value) = self { Some(convert(value)) } else { None }
    }

    fn map_or<U, F: FnOnce(T) -> U>(self, otherwise: U, convert: F) -> U {
        if let Some(value) = self { convert(value) } else { otherwise }
    }

    fn map_or_else<U, D: FnOnce() -> U, F: FnOnce(T) -> U>(self, otherwise: D, convert: F) -> U {
        if let Some(value) = self { convert(value) } else { otherwise() }
    }

    fn and<U>(self, other: Option<U>) -> Option<U> {
        if self.is_some() { other } else { None }
    }

    fn and_then<U, F: FnOnce(T) -> Option<U>>(self, next: F) -> Option<U> {
        self.map_or(None, next)
    }

    fn or(self, other: Option<T>) -> Option<T> {
        if self.is_some() { self } else { other }
    }

    fn or_else<F: FnOnce() -> Option<T>>(self, other: F) -> Option<T> {
        if self.is_some() { self } else { other() }
    }

    fn filter<P: FnOnce(&T) -> bool>(self, keep: P) -> Option<T> {
        self.and_then(|value| keep(&value).then_some(value))
    }

    fn zip<U>(self, other: Option<U>) -> Option<(T, U)> {
        Some((self?, other?))
    }

    fn ok_or<E>(self, error: E) -> Result<T, E> {
        if let Some(value) = self { Ok(value) } else { Err(error) }
    }

    fn ok_or_else<E, F: FnOnce() -> E>(self, error: F) -> Result<T, E> {
        if let Some(value) = self { Ok(value) } else { Err(error()) }
    }

    fn take(&mut self) -> Option<T> {
        std::mem::replace(self, None)
    }

    fn replace(&mut self, value: T) -> Option<T> {
        std::mem::replace(self, Some(value))
    }
}

on_references!(OptionLookAlikes[Sized] Option<T>);

#[builtin(ReferenceOptionMethods)]
impl<'a, T: 'a> Option<&'a T> {
    fn copied(self) -> Option<T> {
        self.map(|value| *value)
    }

    fn cloned(self) -> Option<T>
    where
        T: DeviceClone,
    {
        self.map(|value| value.clone())
    }
}

#[builtin(NestedOptionMethods)]
impl<T> Option<Option<T>> {
    fn flatten(self) -> Option<T> {
        self.unwrap_or(None)
    }
}

#[builtin(PrintableResultMethods)]
impl<T, E: Flatten + Debug> Result<T, E> {
    fn expect(self, message: &str) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("{message}: {error:?}"),
        }
    }
}

#[builtin(ResultMethods)]
impl<T, E> Result<T, E> {
    fn is_ok(&self) -> bool {
        !self.is_err()
    }

    fn is_err(&self) -> bool {
        matches!(self, Err(_))
    }

    fn is_ok_and(self, holds: impl FnOnce(T) -> bool) -> bool {
        self.ok().is_some_and(holds)
    }

    fn ok(self) -> Option<T> {
        if let Ok(value) = self { Some(value) } else { None }
    }

    fn err(self) -> Option<E> {
        if let Err(error) = self { Some(error) } else { None }
    }

    fn unwrap(self) -> T {
        self.ok().unwrap()
    }

    // By reference, so that rustc prefers the one that can show the error.
    fn expect(&self, message: &str) -> T {
        let Ok(value) = *self else { panic!("{message}") };
        value
    }

    fn unwrap_or(self, otherwise: T) -> T {
        self.ok().unwrap_or(otherwise)
    }

    fn unwrap_or_else<F: FnOnce(E) -> T>(self, otherwise: F) -> T {
        match self {
            Ok(value) => value,
            Err(error) => otherwise(error),
        }
    }

    fn unwrap_or_default(self) -> T
    where
        T: Default + Flatten,
    {
        self.ok().unwrap_or_default()
    }

    fn map<U, F: FnOnce(T) -> U>(self, convert: F) -> Result<U, E> {
        self.and_then(|value| Ok(convert(value)))
    }

    fn map_or<U, F: FnOnce(T) -> U>(self, otherwise: U, convert: F) -> U {
        self.ok().map_or(otherwise, convert)
    }

    fn map_err<G, F: FnOnce(E) -> G>(self, convert: F) -> Result<T, G> {
        self.or_else(|error| Err(convert(error)))
    }

    fn and_then<U, F: FnOnce(T) -> Result<U, E>>(self, next: F) -> Result<U, E> {
        match self {
            Ok(value) => next(value),
            Err(error) => Err(error),
        }
    }

    fn or_else<G, F: FnOnce(E) -> Result<T, G>>(self, other: F) -> Result<T, G> {
        match self {
            Ok(value) => Ok(value),
            Err(error) => other(error),
        }
    }
}

#[builtin(OrderingMethods)]
impl Ordering {
    fn is_lt(self) -> bool {
        matches!(self, Ordering::Less)
    }

    fn is_eq(self) -> bool {
        matches!(self, Ordering::Equal)
    }

    fn is_gt(self) -> bool {
        matches!(self, Ordering::Greater)
    }

    fn is_ge(self) -> bool {
        !self.is_lt()
    }

    fn is_ne(self) -> bool {
        !self.is_eq()
    }

    fn is_le(self) -> bool {
        !self.is_gt()
    }

    fn reverse(self) -> Ordering {
        0.cmp(&(self as i32))
    }

    fn then(self, next: Ordering) -> Ordering {
        if self.is_eq() { next } else { self }
    }

    fn then_with<F: FnOnce() -> Ordering>(self, next: F) -> Ordering {
        if self.is_eq() { next() } else { self }
    }
}

#[builtin(BoolMethods)]
impl bool {
    fn then<T, F: FnOnce() -> T>(self, value: F) -> Option<T> {
        if self { Some(value()) } else { None }
    }

    fn then_some<T>(self, value: T) -> Option<T> {
        if self { Some(value) } else { None }
    }
}
