//! The buffer of `u32`s that a kernel which prints gets as its last argument.
//!
//! It starts as zeros. Its first word counts the prints, and its second the words that those have claimed. Then comes a
//! record for each print that has found room: its size, its message, its item and its arguments.

use crate::message::{Channel, MessageId, Messages};

/// Its length.
pub const WORDS: usize = 1 << 18;

/// The most prints that it takes. With this many claims of at most [`WORDS`], the second count cannot wrap.
pub const MAX_PRINTS: usize = 1 << 14;

/// The first count stops about here, so that it cannot wrap either.
pub(crate) const MAX_COUNTED: usize = 1 << 31;

pub(crate) const PRINTS: usize = 0;
pub(crate) const CLAIMED: usize = 1;
pub(crate) const FIRST_RECORD: usize = 2;

/// The words of a record before its arguments: the size, one more than the message's id, and the item's z, y and the two
/// halves of its x. The id is written last.
pub(crate) const HEADER: usize = 6;

/// What a launch has printed.
pub struct Output {
    /// Item by item, and in each item's own order.
    pub prints: Vec<(Channel, String)>,
    /// The number that found no room. It is a lower bound from 2³¹ prints on.
    pub dropped: usize,
}

/// Formats what a launch has left in its buffer.
pub fn read(words: &[u32], messages: &Messages) -> Output {
    let (mut rest, mut records) = (words.get(FIRST_RECORD..).unwrap_or_default(), Vec::new());
    while let Some(record) = rest.split_off(..rest.first().map_or(0, |size| *size as usize))
        && let Some((&[_, id, z, y, high, low], arguments)) = record.split_first_chunk::<HEADER>()
    {
        records.extend(id.checked_sub(1).map(|id| ([z, y, high, low], id, arguments)));
    }
    records.sort_by_key(|(item, ..)| *item);
    let format = |(_, id, arguments)| messages.format(MessageId(id as usize), arguments);
    let prints = Vec::from_iter(records.into_iter().filter_map(format));
    let tried = words.get(PRINTS).map_or(0, |count| *count as usize);
    Output { dropped: tried.saturating_sub(prints.len()), prints }
}
