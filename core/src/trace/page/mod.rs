//! Writes a trace as one page. Its scripts put the program's names only into text nodes and on a canvas.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::{Advice, Span, Trace, compact, micros, place};
use crate::context::Context;

/// Each uses only those before it.
const SCRIPTS: [&str; 7] = [
    include_str!("text.js"),
    include_str!("model.js"),
    include_str!("view.js"),
    include_str!("chart.js"),
    include_str!("details.js"),
    include_str!("overview.js"),
    include_str!("input.js"),
];

/// Numbers each distinct text, so that the page has it once.
#[derive(Default)]
struct Words(FxHashMap<String, usize>);

impl Words {
    fn number(&mut self, text: String) -> usize {
        let next = self.0.len();
        *self.0.entry(text).or_insert(next)
    }

    fn into_json(self) -> Value {
        let mut words = Vec::from_iter(self.0);
        words.sort_by_key(|(_, number)| *number);
        words.into_iter().map(|(word, _)| word).collect()
    }
}

/// In the order in which `model.js` takes it apart.
fn span(span: &Span, words: &mut Words) -> Value {
    let queue =
        span.queue.as_ref().map_or(String::new(), |queue| format!("{queue} on {}", queue.device));
    let route = span.ends.map_or(String::new(), |ends| ends.map(place).join(" → "));
    let texts = [span.title(), span.location(), format!("{:?}", span.kind), queue, route]
        .map(|it| words.number(it));
    let edges = Vec::from_iter(
        span.edges.iter().map(|&(from, reason)| [from, words.number(span.reason(reason))]),
    );
    let times = [span.enqueued, span.start, span.end].map(micros);
    json!([texts, times, span.row, span.bytes, span.batch.unwrap_or(0), edges])
}

fn advice(advice: &Advice) -> Value {
    json!({ "site": advice.site.to_string(), "text": advice.text, "lost": micros(advice.lost), "span": advice.span, "spans": advice.spans })
}

/// The devices that ran anything, with their names.
fn devices(trace: &Trace) -> Value {
    let all = Context::all().map(|context| &context.device.info);
    let queues = || trace.spans.iter().filter_map(|span| span.queue.as_ref());
    let used = all.filter(|info| queues().any(|queue| queue.device == info.spec()));
    used.map(|info| format!("{} ({})", info.spec(), info.name())).collect()
}

pub(super) fn write(trace: &Trace) -> String {
    let (mut words, summary) = (Words::default(), trace.summary());
    let spans = trace.spans.iter().chain(&trace.compilations);
    let spans = Vec::from_iter(spans.map(|it| compact(&span(it, &mut words))));
    let program = std::env::current_exe().unwrap_or_default();
    let others = [
        ("program", json!(program.file_stem().unwrap_or_default().to_string_lossy())),
        ("devices", devices(trace)),
        ("words", words.into_json()),
        ("rows", trace.rows.iter().map(|row| json!([place(row.device), row.name])).collect()),
        ("figures", json!(summary.figures().map(|(name, time)| (name, micros(time))))),
        ("critical", json!(summary.critical_path)),
        ("advice", trace.advice().iter().map(advice).collect()),
        ("omissions", json!(trace.omissions().unwrap_or_default())),
    ];
    let mut fields = BTreeMap::from(others.map(|(name, value)| (name, compact(&value))));
    fields.insert("spans", to_raw_value(&spans).ok());
    // Only strings have that character, and with it one could end the script.
    let data = serde_json::to_string(&fields).unwrap_or_default().replace('<', "\\u003c");
    let (page, style, scripts) =
        (include_str!("page.html"), include_str!("page.css"), SCRIPTS.join("\n"));
    let page = page.replace("<style></style>", &format!("<style>\n{style}</style>"));
    format!(
        "{page}<script type=\"application/json\" id=\"data\">{data}</script>\n<script>\n\"use strict\";\n{scripts}</script>\n"
    )
}
