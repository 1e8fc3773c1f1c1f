//! Writes a trace as one page. Its script puts the program's names only into text nodes and on a canvas.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::{Span, Trace, compact, micros};

/// Numbers each distinct text, so that the page has it once.
#[derive(Default)]
struct Words(FxHashMap<String, usize>);

impl Words {
    fn number(&mut self, text: impl ToString) -> usize {
        let next = self.0.len();
        *self.0.entry(text.to_string()).or_insert(next)
    }

    fn into_json(self) -> Value {
        let mut words = Vec::from_iter(self.0);
        words.sort_by_key(|(_, number)| *number);
        words.into_iter().map(|(word, _)| word).collect()
    }
}

/// In the order in which `page.js` takes it apart.
fn span(span: &Span, words: &mut Words) -> Value {
    let queue =
        span.queue.as_ref().map_or(String::new(), |queue| format!("{queue} on {}", queue.device));
    let [name, site, kind, queue] =
        [span.title(), span.location(), format!("{:?}", span.kind), queue]
            .map(|it| words.number(it));
    let edges =
        Vec::from_iter(span.edges.iter().map(|(from, reason)| [*from, words.number(reason)]));
    let [enqueued, start, end] = [span.enqueued, span.start, span.end].map(micros);
    json!([name, site, kind, queue, span.row, span.bytes, enqueued, start, end, edges])
}

pub(super) fn write(trace: &Trace) -> String {
    let (mut words, summary) = (Words::default(), trace.summary());
    let spans = Vec::from_iter(trace.spans.iter().map(|it| compact(&span(it, &mut words))));
    let others = [
        ("words", words.into_json()),
        ("rows", trace.rows.iter().map(|row| json!([row.heading(), row.name])).collect()),
        ("figures", json!(summary.figures().map(|(name, time)| (name, micros(time))))),
        ("critical", json!(summary.critical_path)),
        ("advice", trace.advice().iter().map(|it| json!([it.to_string(), it.span])).collect()),
        ("omissions", json!(trace.omissions().unwrap_or_default())),
    ];
    let mut fields = BTreeMap::from(others.map(|(name, value)| (name, compact(&value))));
    fields.insert("spans", to_raw_value(&spans).ok());
    // Only strings have that character, and with it one could end the script.
    let data = serde_json::to_string(&fields).unwrap_or_default().replace('<', "\\u003c");
    let (page, script) = (include_str!("page.html"), include_str!("page.js"));
    format!(
        "{page}<script type=\"application/json\" id=\"data\">{data}</script>\n<script>\n{script}</script>\n"
    )
}
