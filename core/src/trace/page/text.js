// Makes elements, and words for numbers. Times are in microseconds.

const byId = id => document.getElementById(id);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const clamp = (value, least, most) => Math.max(Math.min(value, most), least);

// Three significant digits, in the largest of some units that are each a thousand of the one before.
function scaled(value, units) {
  const rounded = Number(value.toPrecision(3));
  const power = clamp(Math.floor(Math.log10(Math.abs(rounded)) / 3), 0, units.length - 1);
  return `${Number((rounded / 1000 ** power).toPrecision(3))} ${units[power]}`;
}

const duration = micros => micros ? scaled(micros * 1000, ["ns", "µs", "ms", "s"]) : "0";
const size = bytes => scaled(bytes, ["bytes", "kB", "MB", "GB", "TB"]);
const rate = (bytes, micros) => bytes && micros ? scaled(bytes / micros * 1e6, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]) : "";
const counted = count => count.toLocaleString("en");

// A point on the axis, as in "2 s 327 ms 845 µs". What is below `step` is left out.
function instant(micros, step = 1) {
  const nanos = Math.round(Math.abs(micros) / step) * Math.round(step * 1000);
  const parts = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]].map(([each, unit], i) => [Math.floor((i ? nanos % (1000 * each) : nanos) / each), unit]);
  const text = parts.filter(([count]) => count).map(part => part.join(" ")).join(" ");
  return text ? (micros < 0 ? "−" : "") + text : "0";
}
