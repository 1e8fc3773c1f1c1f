//! The text of prints and panics. A device sends only the arguments' words, and the host formats those.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::types::Type;

/// What stands for an argument that was not sent, and for a whole message that lacks a width or a precision.
pub const NOT_SHOWN: &str = "<not shown>";

/// How an argument travels.
#[derive(Clone, Debug, PartialEq)]
pub enum Encoding {
    /// As the words of a `Packed`.
    Value(Type),
    /// As a length in one word, and that many elements.
    Slice(Type),
    /// A `&str`, as one word that counts into the kernel's texts.
    Text,
}

/// An argument that has arrived.
#[derive(Clone, Copy)]
pub enum Received<'a> {
    /// The words of a value.
    Value(&'a [u32]),
    /// A slice's length, and the words of its elements.
    Slice(usize, &'a [u32]),
    /// A `&str`.
    Text(&'a str),
    /// It was not sent.
    Missing,
}

type Write = dyn Fn(&[Received<'_>]) -> Option<String> + Send + Sync;

/// A format string with the types of its arguments.
pub struct Format {
    pub(crate) arguments: Vec<Option<Encoding>>,
    pub(crate) write: Box<Write>,
}

/// Where a message goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// To standard output.
    Output,
    /// To standard error.
    Error,
    /// Into the error of a fault.
    Fault,
}

/// An index into a kernel's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageId(pub(crate) usize);

#[derive(Clone)]
struct Message {
    channel: Channel,
    format: Arc<Format>,
    /// For each argument.
    is_sent: Vec<bool>,
}

/// All that a kernel can say.
#[derive(Clone, Default)]
pub struct Messages {
    list: Vec<Message>,
    texts: Vec<String>,
}

impl fmt::Debug for Messages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Messages({})", self.list.len())
    }
}

impl Messages {
    pub(crate) fn add(
        &mut self,
        channel: Channel,
        format: Arc<Format>,
        is_sent: Vec<bool>,
    ) -> MessageId {
        let is_same = |it: &Message| Arc::ptr_eq(&it.format, &format) && it.is_sent == is_sent;
        MessageId(self.list.iter().position(is_same).unwrap_or_else(|| {
            self.list.push(Message { channel, format, is_sent });
            self.list.len() - 1
        }))
    }

    /// The word that stands for a `&str`.
    pub(crate) fn add_text(&mut self, text: &str) -> u32 {
        self.texts.iter().position(|known| known == text).unwrap_or_else(|| {
            self.texts.push(text.to_owned());
            self.texts.len() - 1
        }) as u32
    }

    /// Formats a message from its arguments' words. That runs the user's `Debug` and `Display`.
    pub fn format<'a>(&'a self, id: MessageId, mut words: &'a [u32]) -> Option<(Channel, String)> {
        let Message { channel, format, is_sent } = self.list.get(id.0)?;
        let arguments = format.arguments.iter().zip(is_sent).map(|(encoding, is_sent)| {
            let encoding = encoding.as_ref().filter(|_| *is_sent);
            encoding.and_then(|it| self.receive(it, &mut words)).unwrap_or(Received::Missing)
        });
        let arguments = Vec::from_iter(arguments);
        let text = catch_unwind(AssertUnwindSafe(|| (format.write)(&arguments)));
        let text = text.unwrap_or_else(|_| Some("<formatting panicked>\n".to_owned()));
        Some((*channel, text.unwrap_or_else(|| NOT_SHOWN.to_owned())))
    }

    fn receive<'a>(&'a self, encoding: &Encoding, words: &mut &'a [u32]) -> Option<Received<'a>> {
        Some(match encoding {
            Encoding::Value(ty) => Received::Value(words.split_off(..ty.words())?),
            Encoding::Slice(element) => {
                let len = *words.split_off_first()? as usize;
                Received::Slice(len, words.split_off(..len.checked_mul(stride(element))?)?)
            }
            Encoding::Text => Received::Text(self.texts.get(*words.split_off_first()? as usize)?),
        })
    }
}

/// The words from one element of a slice to the next. An empty element gets one, so that a slice's size limits its length.
pub(crate) fn stride(element: &Type) -> usize {
    element.words().max(1)
}
