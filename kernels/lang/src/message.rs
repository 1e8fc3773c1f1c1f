//! Rebuilds the arguments of a kernel's prints and panics on the host, where Rust's own formatting takes them.

use std::fmt;

use anabranch_ir::{Encoding, NOT_SHOWN, Received};

use crate::data::{Flatten, Reader};
use crate::witness::Witness;

/// What a kernel can send to the host. `Via` only keeps the `impl`s apart.
#[diagnostic::on_unimplemented(
    message = "kernels cannot print a value of type `{Self}`",
    note = "print `&str`, scalars, and arrays, slices, tuples, `Option`s and `#[device]` types of scalars",
    note = "turn an `Option<&T>` into a value with `copied()`; bound a generic type by `anabranch::Data`"
)]
pub trait Printable<Via> {
    /// What formats as this type does.
    type OnHost;

    /// How it travels.
    fn encoding() -> Encoding;
    /// The value that has arrived.
    fn rebuild(received: Received<'_>) -> Option<Self::OnHost>;
}

/// A `Via` for a type that is no reference.
pub struct Itself;

#[diagnostic::do_not_recommend]
impl<T: Flatten> Printable<Itself> for T {
    type OnHost = T;

    fn encoding() -> Encoding {
        Encoding::Value(T::ty())
    }

    fn rebuild(received: Received<'_>) -> Option<T> {
        let Received::Value(words) = received else { return None };
        Some(Reader(words).take())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Flatten> Printable<Itself> for [T] {
    type OnHost = Vec<T>;

    fn encoding() -> Encoding {
        Encoding::Slice(T::ty())
    }

    fn rebuild(received: Received<'_>) -> Option<Vec<T>> {
        let Received::Slice(len, words) = received else { return None };
        let mut words = Reader(words);
        Some((0..len).map(|_| words.take()).collect())
    }
}

#[diagnostic::do_not_recommend]
impl Printable<Itself> for str {
    type OnHost = String;

    fn encoding() -> Encoding {
        Encoding::Text
    }

    fn rebuild(received: Received<'_>) -> Option<String> {
        let Received::Text(text) = received else { return None };
        Some(text.to_owned())
    }
}

macro_rules! references {
    ($($reference:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Printable<Via> + ?Sized, Via> Printable<(Via,)> for $reference {
            type OnHost = T::OnHost;

            fn encoding() -> Encoding {
                T::encoding()
            }

            fn rebuild(received: Received<'_>) -> Option<T::OnHost> {
                T::rebuild(received)
            }
        }
    )*};
}

references!(&T, &mut T);

/// How one argument is sent, if it is, and how it is rebuilt as a `T`.
pub struct Carrier<T> {
    encoding: Option<Encoding>,
    rebuild: fn(Received<'_>) -> Option<T>,
}

impl<T> Carrier<T> {
    /// How the argument travels, if it does.
    pub fn encoding(&self) -> Option<Encoding> {
        self.encoding.clone()
    }

    /// The argument at `index`.
    pub fn receive(&self, all: &[Received<'_>], index: usize) -> Shown<T> {
        Shown(all.get(index).copied().and_then(self.rebuild))
    }
}

/// The carrier of a print's argument.
pub fn printed<T: Printable<Via> + ?Sized, Via>(_: Witness<T>) -> Carrier<T::OnHost> {
    Carrier { encoding: Some(T::encoding()), rebuild: T::rebuild }
}

/// Finds the carrier of a panic's argument.
pub trait Reported<T: Printable<Via> + ?Sized, Via> {
    /// That carrier.
    fn reported(self) -> Carrier<T::OnHost>;
}

impl<T: Printable<Via> + ?Sized, Via> Reported<T, Via> for Witness<T> {
    fn reported(self) -> Carrier<T::OnHost> {
        printed(self)
    }
}

/// Stands in for [`Reported`] for all other types, which a panic leaves out.
pub trait LeftOut {
    /// A carrier that sends nothing.
    fn reported(&self) -> Carrier<usize> {
        Carrier { encoding: None, rebuild: |_| None }
    }
}

impl<T: ?Sized> LeftOut for Witness<T> {}

/// An argument on the host, unless it was left out.
pub struct Shown<T>(Option<T>);

impl Shown<usize> {
    /// One that was left out. A `usize` suits every format.
    pub const MISSING: Self = Self(None);

    /// For a width or a precision, which has to be a `usize` itself.
    pub fn count(self) -> Option<usize> {
        self.0
    }
}

macro_rules! formats {
    ($($format:ident)*) => {$(
        impl<T: fmt::$format> fmt::$format for Shown<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match &self.0 {
                    Some(value) => value.fmt(f),
                    None => f.write_str(NOT_SHOWN),
                }
            }
        }
    )*};
}

formats!(Debug Display Binary Octal LowerHex UpperHex LowerExp UpperExp);

/// A kernel's references have no addresses.
impl<T> fmt::Pointer for Shown<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NOT_SHOWN)
    }
}

/// The text of each argument of `dbg!`.
#[doc(hidden)]
#[macro_export]
macro_rules! __stringify_each {
    ($($value:expr),* $(,)?) => { [$(::core::stringify!($value)),*] };
}
