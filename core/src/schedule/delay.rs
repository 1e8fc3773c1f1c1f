//! Follows which long operation a short command waits for.
//!
//! A batch starts and ends as a whole. So that no command waits for a long one that it does not depend on, all of a
//! batch are short, and wait for the same long operation or for none.

use crate::order::{Command, Delay, Place};
use crate::stream::Stream;

/// The operation that may keep a submitted command from completing soon, unless that is known to have completed.
#[inline]
pub(super) fn cause(command: &Command) -> Option<Place> {
    let place = match *command.delay.get()? {
        Delay::Own => command.place()?,
        Delay::Behind(place) => place,
    };
    unless_finished(place)
}

#[inline]
pub(super) fn unless_finished(place: Place) -> Option<Place> {
    (Stream::get(place.stream).finished() < place.seq).then_some(place)
}

/// The delay of a short command, once it has one more predecessor, with this cause.
#[inline]
pub(super) fn with(delay: Option<Delay>, cause: Option<Place>) -> Option<Delay> {
    match (delay, cause) {
        (_, None) => delay,
        (None, Some(place)) => Some(Delay::Behind(place)),
        (Some(Delay::Behind(known)), Some(place)) if known.stream == place.stream => {
            Some(Delay::Behind(Place { seq: known.seq.max(place.seq), ..place }))
        }
        _ => Some(Delay::Own),
    }
}
