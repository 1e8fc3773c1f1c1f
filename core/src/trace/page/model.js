// The trace as objects. Time counts from the start of the first command, as the elapsed time does.

const data = JSON.parse(byId("data").textContent);

const least = (items, value) => items.reduce((found, item) => Math.min(found, value(item)), Infinity);
const greatest = (items, value) => items.reduce((found, item) => Math.max(found, value(item)), -Infinity);
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const lengthOf = span => span.end - span.start;
const isWork = span => !["Empty", "HostWait", "Compilation", "Batch"].includes(span.kind);

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) (groups.get(key(item)) ?? groups.set(key(item), []).get(key(item))).push(item);
  return [...groups.values()];
}

const ownRows = data.rows.map(([device, name]) => ({ device, name, spans: [] }));

// Each has the spans that it `follows` and its `followers`, as maps to the reasons.
const spans = data.spans.map(([texts, [enqueued, start, end], row, bytes, batch]) => {
  const [name, site, kind, queue, route] = texts.map(number => data.words[number]);
  return { name, site, kind, queue, route, bytes, batch, enqueued, start, end, row: ownRows[row], follows: new Map(), followers: new Map() };
});
data.spans.forEach(([, , , , , edges], index) => edges.forEach(([from, reason]) => {
  const [earlier, later] = [spans[from], spans[index]], reasons = [...later.follows.get(earlier) ?? [], data.words[reason]];
  later.follows.set(earlier, reasons);
  earlier.followers.set(later, reasons);
}));

const work = spans.filter(isWork), compilations = spans.filter(span => span.kind === "Compilation");
const zero = spans.length ? least(work.length ? work : spans, span => span.start) : 0;
for (const span of spans) for (const time of ["enqueued", "start", "end"]) span[time] -= zero;
const elapsed = Math.max(greatest(work, span => span.end), 0);
const first = Math.min(least(spans, span => span.start), 0), last = Math.max(greatest(spans, span => span.end), first + 1);

// A batch is a span too, on a row under its device's streams.
const batches = grouped(spans.filter(span => span.batch), span => span.batch).map(members => ({
  ...members[0], name: `batch of ${members.length}`, kind: "Batch", route: "", bytes: 0, members, follows: new Map(), followers: new Map(),
  start: least(members, span => span.start), end: greatest(members, span => span.end),
}));
spans.forEach(span => span.row.spans.push(span));
const rows = grouped(ownRows, row => row.device).flatMap(streams => {
  const { device } = streams[0], own = { device, name: "batches", spans: batches.filter(batch => batch.row.device === device) };
  own.spans.forEach(batch => batch.row = own);
  return own.spans.length ? [...streams, own] : streams;
});
// A row has its spans by their starts, and for each the latest end so far, which can be searched.
rows.forEach((row, index) => {
  Object.assign(row, { index, reach: [] }).spans.sort((a, b) => a.start - b.start || a.end - b.end);
  row.spans.forEach((span, i) => row.reach.push(Math.max(span.end, row.reach[i - 1] ?? -Infinity)));
});

// The first index below `count` for which `holds` does, if it also holds for all after that.
function search(count, holds) {
  let [low, high] = [0, count];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (holds(middle)) high = middle; else low = middle + 1;
  }
  return low;
}

// The spans of a row that touch a range of time.
function within(row, start, end) {
  const [from, to] = [i => row.reach[i] >= start, i => row.spans[i].start > end].map(holds => search(row.spans.length, holds));
  return row.spans.slice(from, to).filter(span => span.end >= start);
}

const critical = data.critical.map((index, step) => Object.assign(spans[index], { step }));

// The commands of each name and site, the longest in all first.
const groups = grouped(work, span => `${span.name}\n${span.site}`)
  .map(members => ({ members, total: sum(members, lengthOf), bytes: sum(members, span => span.bytes) }))
  .sort((a, b) => b.total - a.total);

// The golden angle keeps the hues of neighbours in that order apart.
const hues = new Map([...new Set(groups.map(group => group.members[0].name))].map((name, rank) => [name, (255 + 137.5 * rank) % 360]));

// What ended last of all that a span follows, unless that was before it was enqueued.
function lastCause(span) {
  const latest = [...span.follows.keys()].reduce((a, b) => a && a.end > b.end ? a : b, null);
  return latest && latest.end > span.enqueued ? latest : null;
}

// Start-up ends with the last compilation that most commands come after.
const startUpEnd = (() => {
  const starts = Float64Array.from(work, span => span.start).sort(), middle = starts[(starts.length - 1) >> 1];
  const end = greatest(compilations.filter(span => span.end <= middle), span => span.end);
  return starts[search(starts.length, i => starts[i] >= end)] ?? first;
})();
