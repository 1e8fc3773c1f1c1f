//! The little of JSON that a trace needs.

use std::fmt::{self, Display, Write};
use std::time::Duration;

/// A value as a JSON string, which is safe inside an HTML `<script>` too.
pub(super) struct Text<T>(pub(super) T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for c in self.0.to_string().chars() {
            match c {
                '\0'..' ' | '"' | '\\' | '<' => write!(f, "\\u{:04x}", u32::from(c))?,
                _ => f.write_char(c)?,
            }
        }
        f.write_char('"')
    }
}

/// A time as a number of microseconds, to the nanosecond.
pub(super) struct Micros(pub(super) Duration);

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0.as_micros(), self.0.as_nanos() % 1000)
    }
}

/// Values that are JSON already, as an array.
pub(super) fn array(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut text = String::from("[");
    for (i, item) in items.into_iter().enumerate() {
        let _ = write!(text, "{}{item}", if i == 0 { "" } else { "," });
    }
    text + "]"
}
