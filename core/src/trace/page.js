"use strict";
// Draws the timeline. Times are in microseconds.
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const canvas = byId("timeline"), pen = canvas.getContext("2d");
const LABELS = 150, AXIS = 22, ROW = 22, MAX_EDGES = 200, CRITICAL = "#d0281c";
const KINDS = {
  Launch: ["launch", "#3a76c9"], Replay: ["replay", "#6f56c5"], Fill: ["fill", "#6aa7b8"],
  Copy: ["copy", "#3d9a5f"], Pageable: ["write or read", "#b8861f"], HostTask: ["host task", "#b85c9e"],
  Empty: ["marker or wait", "#444c59"], HostWait: ["host wait", "#98a1b0"], Move: ["move", "#2f9c96"],
};

const spans = data.spans.map(([name, site, kind, queue, row, bytes, enqueued, start, end, edges]) => {
  [name, site, kind, queue] = [name, site, kind, queue].map(number => data.words[number]);
  return { name, site, kind, queue, row, bytes, enqueued, start, end, edges, followers: [], critical: false };
});
data.critical.forEach(index => spans[index].critical = true);
spans.forEach((span, index) => span.edges.forEach(([from, why]) => spans[from].followers.push([index, why])));

// Each row has its spans by their starts, and for each the latest end so far, which can be searched.
const rows = data.rows.map(([device, name]) => ({ device, name, spans: [], reach: [] }));
spans.forEach(span => rows[span.row].spans.push(span));
for (const row of rows) {
  row.spans.sort((a, b) => a.start - b.start);
  row.spans.forEach((span, i) => row.reach.push(Math.max(span.end, row.reach[i - 1] ?? 0)));
}

const first = spans.reduce((time, span) => Math.min(time, span.start), spans[0]?.start ?? 0);
const last = spans.reduce((time, span) => Math.max(time, span.end), first + 1);
let from = first, length = last - first, selected = null;

const width = () => canvas.clientWidth - LABELS;
const xOf = time => LABELS + (time - from) / length * width();
const timeAt = x => from + (x - LABELS) / width() * length;
const yOf = span => AXIS + span.row * ROW + ROW / 2;

function formatTime(micros, step = Math.abs(micros) / 100) {
  const [unit, size] = [["s", 1e6], ["ms", 1e3]].find(([, size]) => Math.abs(micros) >= size) ?? ["µs", 1];
  const digits = step > 0 ? Math.ceil(-Math.log10(step / size) - 1e-9) : 0;
  return `${(micros / size).toFixed(Math.min(Math.max(digits, 0), 9))} ${unit}`;
}

// The spans of a row that touch a range of time.
function* within(row, start, end) {
  let [low, high] = [0, row.spans.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (row.reach[middle] < start) low = middle + 1; else high = middle;
  }
  for (let i = low; i < row.spans.length && row.spans[i].start <= end; i++) {
    if (row.spans[i].end >= start) yield row.spans[i];
  }
}

function drawAxis() {
  const rough = length / width() * 110, power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find(factor => factor * power >= rough) * power;
  for (let tick = Math.ceil(from / step); tick * step < from + length; tick++) {
    pen.fillStyle = "#dde1e8";
    pen.fillRect(Math.round(xOf(tick * step)), 4, 1, canvas.clientHeight);
    pen.fillStyle = "#5a6475";
    pen.fillText(formatTime(tick * step, step), xOf(tick * step) + 4, AXIS / 2);
  }
}

// Spans that fall on a pixel which is painted already are skipped, so the work is bounded by the width.
function drawRow(row, top) {
  const right = canvas.clientWidth, scale = (right - LABELS) / length;
  let painted = -1, marked = -1;
  for (const span of within(row, from, from + length)) {
    const x = Math.max(LABELS + (span.start - from) * scale, LABELS);
    const size = Math.max(Math.min(LABELS + (span.end - from) * scale, right) - x, 1);
    if (span.critical && x + size > marked + 0.5) {
      pen.fillStyle = CRITICAL;
      pen.fillRect(x, top + ROW - 4, size, 3);
      marked = x + size;
    }
    if (x + size <= painted + 0.5) continue;
    painted = x + size;
    pen.fillStyle = KINDS[span.kind][1];
    pen.fillRect(x, top + 2, size > 3 ? size - 1 : size, ROW - 7);
    pen.fillStyle = "#fff";
    if (size > 24 && pen.measureText(span.name).width < size - 6) pen.fillText(span.name, x + 3, top + ROW / 2 - 1);
  }
}

function drawSelection(span) {
  pen.strokeStyle = "#1d2430";
  pen.strokeRect(xOf(span.start), yOf(span) - ROW / 2 + 1, Math.max(xOf(span.end) - xOf(span.start), 2), ROW - 4);
  const pairs = [...span.edges.slice(-MAX_EDGES).map(([other]) => [spans[other], span]),
                 ...span.followers.slice(0, MAX_EDGES).map(([other]) => [span, spans[other]])];
  for (const [earlier, later] of pairs) {
    const x = xOf(later.kind === "HostWait" ? later.end : later.start);
    pen.beginPath();
    pen.moveTo(xOf(earlier.end), yOf(earlier));
    pen.lineTo(x, yOf(later));
    pen.stroke();
    pen.fillStyle = "#1d2430";
    pen.fillRect(x - 2, yOf(later) - 2, 4, 4);
  }
}

function draw() {
  const height = AXIS + rows.length * ROW, zoom = Math.min(devicePixelRatio, 30000 / height);
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [canvas.clientWidth * zoom, height * zoom];
  pen.scale(zoom, zoom);
  [pen.font, pen.textBaseline] = ["11px system-ui, sans-serif", "middle"];
  if (width() <= 0) return;
  drawAxis();
  rows.forEach((row, i) => drawRow(row, AXIS + i * ROW));
  if (selected) drawSelection(selected);
  pen.clearRect(0, 0, LABELS, height);
  rows.forEach((row, i) => {
    const isNew = row.device !== rows[i - 1]?.device;
    pen.fillStyle = isNew ? "#98a1b0" : "#eef0f4";
    pen.fillRect(0, AXIS + i * ROW, canvas.clientWidth, 1);
    pen.fillStyle = "#1d2430";
    if (isNew) pen.fillText(row.device, 0, AXIS + (i + 0.5) * ROW, 70);
    pen.fillText(row.name, 76, AXIS + (i + 0.5) * ROW);
  });
}

function show(start, size) {
  length = Math.min(Math.max(size, 0.01), last - first);
  from = Math.min(Math.max(start, first), last - length);
  draw();
}

const zoom = (factor, around) => show(around - (around - from) * factor, length * factor);

function describe(span) {
  const row = rows[span.row], exact = time => formatTime(time, 0.1);
  return [
    `${span.name} (${span.site})${span.critical ? ", on the critical path" : ""}`,
    [span.queue, `${row.device} ${row.name}`, span.bytes && `${span.bytes.toLocaleString("en")} bytes`].filter(Boolean).join(" · "),
    `took ${formatTime(span.end - span.start)}: enqueued at ${exact(span.enqueued)}, started at ${exact(span.start)}, ended at ${exact(span.end)}`,
  ].join("\n");
}

function element(tag, text, ...children) {
  const node = document.createElement(tag);
  node.append(...children, text);
  return node;
}

// An item of a list that, when clicked, goes to a span.
function link(text, span) {
  const item = element("li", text);
  item.onclick = () => {
    const size = Math.max(8 * (span.end - span.start), Math.min(length, 500));
    select(span);
    show((span.start + span.end - size) / 2, size);
  };
  return item;
}

function select(span) {
  selected = span;
  const list = (verb, edges) => edges.map(([index, why]) => {
    const other = spans[index];
    return link(`${verb} ${other.name} (${other.site}): ${data.words[why]}`, other);
  });
  byId("selection").textContent = describe(span);
  byId("edges").replaceChildren(...list("follows", span.edges.slice(-MAX_EDGES)),
                                ...list("is followed by", span.followers.slice(0, MAX_EDGES)));
  draw();
}

const xIn = event => event.clientX - canvas.getBoundingClientRect().left;

function spanAt(event) {
  const row = rows[Math.floor((event.clientY - canvas.getBoundingClientRect().top - AXIS) / ROW)];
  if (!row || xIn(event) < LABELS) return null;
  const time = timeAt(xIn(event)), slack = 2 * length / width();
  const distance = span => Math.max(span.start - time, time - span.end, 0);
  return [...within(row, time - slack, time + slack)].reduce((a, b) => a && distance(a) <= distance(b) ? a : b, null);
}

let drag = null;
canvas.onpointerdown = event => drag = { x: event.clientX, from, moved: false };
addEventListener("pointerup", event => {
  const span = drag && !drag.moved && spanAt(event);
  if (span) select(span);
  drag = null;
});
addEventListener("pointermove", event => {
  if (drag && (drag.moved ||= Math.abs(event.clientX - drag.x) > 3)) {
    show(drag.from - (event.clientX - drag.x) / width() * length, length);
  }
  const tip = byId("tip"), span = !drag && event.target === canvas && spanAt(event);
  tip.hidden = !span;
  if (!span) return;
  tip.textContent = describe(span);
  tip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - 520), 0)}px`;
  tip.style.top = `${event.clientY + 16}px`;
});
canvas.addEventListener("wheel", event => {
  // Over the labels, the page scrolls as usual.
  if (xIn(event) < LABELS) return;
  event.preventDefault();
  const pixels = event.deltaMode ? 30 : 1;
  from += event.deltaX * pixels / width() * length;
  zoom(2 ** (event.deltaY * pixels / 250), timeAt(xIn(event)));
}, { passive: false });
canvas.onkeydown = ({ key }) => {
  if ("+=-".includes(key)) zoom(key === "-" ? 2 : 0.5, from + length / 2);
  if (key === "ArrowLeft" || key === "ArrowRight") show(from + length / (key === "ArrowLeft" ? -5 : 5), length);
};
canvas.ondblclick = () => show(first, last - first);
addEventListener("resize", draw);

const present = new Set(spans.map(span => span.kind));
const legend = Object.keys(KINDS).filter(kind => present.has(kind)).map(kind => KINDS[kind]);
for (const [name, colour] of [...legend, ["critical path", CRITICAL]]) {
  const swatch = element("i", "");
  swatch.style.background = colour;
  byId("legend").append(element("span", name, swatch));
}
for (const [name, time] of data.figures) byId("figures").append(element("span", name, element("b", formatTime(time))));
byId("omissions").textContent = data.omissions;
byId("advice").append(...data.advice.map(([text, index]) => link(text, spans[index])));
if (!data.advice.length) byId("advice").after(element("div", "None."));
draw();
