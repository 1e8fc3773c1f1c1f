// Draws the timeline. The canvas is as large as its panel, and the rows scroll within it.

const chart = byId("chart"), canvas = byId("timeline"), pen = canvas.getContext("2d");
const LABELS = 128, AXIS = 24, MAX_ARROWS = 200;

const width = () => canvas.clientWidth - LABELS;
const rowHeight = () => clamp(Math.floor((chart.clientHeight - AXIS) / rows.length), 20, 36);
const xOf = time => LABELS + (time - view.from) / view.length * width();
const timeAt = x => view.from + (x - LABELS) / width() * view.length;
const topOf = row => AXIS + row.index * rowHeight() - chart.scrollTop;
const yOf = span => topOf(span.row) + rowHeight() / 2;

// As CSS, with the theme's variables in it.
function colourOf(span) {
  const plain = { Empty: "ink", HostWait: "wait", Batch: "wait", Compilation: "compile" }[span.kind];
  return plain ? `var(--${plain})` : `oklch(var(--bar) ${hues.get(span.name)})`;
}

const resolved = new Map();

// The same for the canvas.
function paint(colour) {
  const key = document.documentElement.dataset.theme + colour;
  const value = (_, variable) => getComputedStyle(canvas).getPropertyValue(variable);
  if (!resolved.has(key)) resolved.set(key, colour.replace(/var\((.*?)\)/, value));
  pen.fillStyle = pen.strokeStyle = resolved.get(key);
}

// The ticks, with their labels. Far from zero, those count from the time in the corner.
function ticks() {
  const rough = view.length / width() * 90, power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find(factor => factor * power >= rough) * power, start = Math.ceil(view.from / step);
  const base = Math.abs(start) > 150 ? start : 0, all = [];
  for (let tick = start; tick * step <= view.from + view.length; tick++) {
    all.push([tick * step, (base ? "+" : "") + duration((tick - base) * step)]);
  }
  return { all, corner: base ? instant(base * step, power) : "" };
}

function drawAxis() {
  const { all, corner } = ticks();
  paint("var(--panel)");
  pen.fillRect(0, 0, canvas.clientWidth, AXIS);
  paint("var(--faint)");
  pen.fillText(corner, 6, AXIS / 2, LABELS - 10);
  all.forEach(([time, label]) => pen.fillText(label, xOf(time) + 4, AXIS / 2));
  all.forEach(([time]) => pen.fillRect(Math.round(xOf(time)), 6, 1, AXIS - 6));
}

// The time before the first command and after the last is shaded.
function drawGrid() {
  paint("var(--panel)");
  pen.fillRect(0, 0, clamp(xOf(0), 0, canvas.clientWidth), canvas.clientHeight);
  pen.fillRect(clamp(xOf(elapsed), 0, canvas.clientWidth), 0, canvas.clientWidth, canvas.clientHeight);
  paint("var(--line)");
  ticks().all.forEach(([time]) => pen.fillRect(Math.round(xOf(time)), 0, 1, canvas.clientHeight));
}

// As much of a span's name as fits. The end of a transfer's route says the most.
function labelOf(span, room) {
  const fits = text => pen.measureText(text).width <= room;
  const text = span.route && !fits(span.name) ? span.route.slice(span.route.indexOf("→")) : span.name;
  if (fits(text)) return text;
  const letters = [...text], shortened = count => letters.slice(0, count).join("") + "…";
  const count = search(letters.length, count => !fits(shortened(count))) - 1;
  return count > 0 ? shortened(count) : "";
}

// Spans that fall on a pixel which is painted already are skipped, so the drawing is bounded by the width.
function drawBars(visible, top) {
  const right = canvas.clientWidth, scale = width() / view.length, height = rowHeight() - 7;
  let painted = -1;
  for (const span of visible) {
    const x = Math.max(LABELS + (span.start - view.from) * scale, LABELS);
    const size = Math.max(Math.min(LABELS + (span.end - view.from) * scale, right) - x, 1);
    if (x + size <= painted + 0.5) continue;
    painted = x + size;
    paint(colourOf(span));
    pen.fillRect(x, top + 2, size > 3 ? size - 1 : size, height);
    if (size < 20) continue;
    paint(isWork(span) ? "var(--on-bar)" : "var(--ink)");
    pen.fillText(labelOf(span, size - 6), x + 3, top + 2.5 + height / 2);
  }
}

function drawRow(row) {
  const visible = within(row, view.from, view.from + view.length);
  pen.globalAlpha = view.highlighted ? 0.2 : 1;
  drawBars(visible, topOf(row));
  pen.globalAlpha = 1;
  if (view.highlighted) drawBars(visible.filter(span => view.highlighted.has(span)), topOf(row));
}

// The corners of one line that runs under the path's commands, and changes rows where the next one starts.
// Where the commands are too dense to tell apart, it passes through a sample.
function pathCorners() {
  const [from, to] = [view.from, view.from + view.length].map(time => search(critical.length, i => critical[i].start >= time));
  const visible = critical.slice(Math.max(from - 1, 0), to + 1), isDense = visible.length > width() / 8;
  const [corners, scale, height, offset] = [[], width() / view.length, rowHeight(), AXIS - chart.scrollTop - 3];
  for (const span of visible) {
    const [start, end] = [span.start, span.end].map(time => LABELS + (time - view.from) * scale), y = offset + (span.row.index + 1) * height;
    const [reached, level] = corners.at(-1) ?? [-Infinity, y];
    if (!isDense || span === visible.at(-1) || end - reached > 10) corners.push([start, level], [start, y], [end, y]);
  }
  return corners;
}

function stroke(corners, lineWidth) {
  pen.beginPath();
  corners.forEach(([x, y]) => pen.lineTo(clamp(x, -1e6, 1e6), y));
  pen.lineWidth = lineWidth;
  pen.stroke();
}

function drawSelection(span) {
  paint("var(--ink)");
  const [left, right] = [span.start, span.end].map(time => clamp(xOf(time), 0, canvas.clientWidth + 2));
  pen.lineWidth = 2;
  pen.strokeRect(left - 1, topOf(span.row) + 1, right - left + 2, rowHeight() - 5);
  const pairs = [...[...span.follows.keys()].slice(-MAX_ARROWS).map(other => [other, span]),
                 ...[...span.followers.keys()].slice(0, MAX_ARROWS).map(other => [span, other])];
  for (const [earlier, later] of pairs) {
    const x = xOf(later.kind === "HostWait" ? later.end : later.start);
    stroke([[xOf(earlier.end), yOf(earlier)], [x, yOf(later)]], 0.75);
    pen.fillRect(x - 2, yOf(later) - 2, 4, 4);
  }
}

function drawRowName(row) {
  const isNew = row.device !== rows[row.index - 1]?.device, y = topOf(row);
  paint(isNew ? "var(--faint)" : "var(--line)");
  pen.fillRect(0, y - 1, isNew ? canvas.clientWidth : LABELS, 1);
  paint("var(--ink)");
  if (isNew) pen.fillText(row.device, 6, y + rowHeight() / 2, 54);
  paint("var(--faint)");
  pen.fillText(row.name, 66, y + rowHeight() / 2, LABELS - 70);
}

function draw() {
  byId("below-chart").style.height = `${Math.max(AXIS + rows.length * rowHeight() - chart.clientHeight, 0)}px`;
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  [pen.font, pen.textBaseline, pen.lineJoin] = ["11px system-ui, sans-serif", "middle", "round"];
  if (width() <= 0 || !spans.length) return;
  const visible = rows.filter(row => topOf(row) > -rowHeight() && topOf(row) < canvas.clientHeight);
  drawGrid();
  visible.forEach(drawRow);
  paint("var(--critical)");
  stroke(pathCorners(), 1.5);
  if (view.selected) drawSelection(view.selected);
  pen.clearRect(0, 0, LABELS, canvas.clientHeight);
  visible.forEach(drawRowName);
  drawAxis();
}

// Shades the range that a drag is about to zoom to.
function drawRange(from, to) {
  draw();
  paint("var(--accent)");
  pen.globalAlpha = 0.2;
  pen.fillRect(from, 0, to - from, canvas.clientHeight);
}

// The span at a point of the canvas, or within a few pixels of it.
function spanAt(x, y) {
  const row = rows[Math.floor((y + chart.scrollTop - AXIS) / rowHeight())];
  if (!row || x < LABELS || y < AXIS) return null;
  const time = timeAt(x), slack = 3 * view.length / width(), distance = span => Math.max(span.start - time, time - span.end, 0);
  return within(row, time - slack, time + slack).reduce((a, b) => a && distance(a) <= distance(b) ? a : b, null);
}

observers.push(({ selected }) => {
  if (selected) chart.scrollTop = clamp(chart.scrollTop, AXIS + (selected.row.index + 1) * rowHeight() - chart.clientHeight, selected.row.index * rowHeight());
  draw();
});
chart.onscroll = draw;
addEventListener("resize", draw);
