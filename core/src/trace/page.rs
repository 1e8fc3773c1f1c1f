//! Writes a trace as one page. Its script puts the program's names only into text nodes and on a canvas.

use rustc_hash::FxHashMap;

use super::json::{Micros, Text, array};
use super::{Span, Trace};
use crate::sort;

/// Numbers each distinct text, so that the page has it once.
#[derive(Default)]
struct Words(FxHashMap<String, usize>);

impl Words {
    fn number(&mut self, text: impl ToString) -> usize {
        let next = self.0.len();
        *self.0.entry(text.to_string()).or_insert(next)
    }

    fn into_json(self) -> String {
        let mut words = Vec::from_iter(self.0);
        sort::by_key(&mut words, |(_, number)| *number);
        array(words.into_iter().map(|(word, _)| Text(word)))
    }
}

/// In the order in which `page.js` takes it apart.
fn span(span: &Span, words: &mut Words) -> String {
    let queue =
        span.queue.as_ref().map_or(String::new(), |queue| format!("{queue} on {}", queue.device));
    let [name, site, kind, queue] =
        [span.site.name.to_owned(), span.location(), format!("{:?}", span.kind), queue]
            .map(|it| words.number(it));
    let edges =
        array(span.edges.iter().map(|(from, reason)| format!("[{from},{}]", words.number(reason))));
    let [enqueued, start, end] = [span.enqueued, span.start, span.end].map(Micros);
    format!(
        "[{name},{site},{kind},{queue},{},{},{enqueued},{start},{end},{edges}]",
        span.row, span.bytes
    )
}

pub(super) fn write(trace: &Trace) -> String {
    let (mut words, summary) = (Words::default(), trace.summary());
    let spans = array(trace.spans.iter().map(|it| span(it, &mut words)));
    let fields = [
        ("spans", spans),
        ("words", words.into_json()),
        (
            "rows",
            array(
                trace
                    .rows
                    .iter()
                    .map(|row| format!("[{},{}]", Text(row.heading()), Text(&row.name))),
            ),
        ),
        (
            "figures",
            array(
                summary.figures().map(|(name, time)| format!("[{},{}]", Text(name), Micros(time))),
            ),
        ),
        ("critical", array(&summary.critical_path)),
        ("advice", array(trace.advice().iter().map(|it| format!("[{},{}]", Text(it), it.span)))),
        ("omissions", Text(trace.omissions().unwrap_or_default()).to_string()),
    ];
    let data = fields.map(|(name, value)| format!("{}:{value}", Text(name))).join(",\n");
    let (page, script) = (include_str!("page.html"), include_str!("page.js"));
    format!(
        "{page}<script type=\"application/json\" id=\"data\">{{{data}}}</script>\n<script>\n{script}</script>\n"
    )
}
