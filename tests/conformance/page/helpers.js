// Helpers with which the cases use the timeline's page as a person would.

function place(span, dx = 0) {
  const { left, top } = canvas.getBoundingClientRect();
  return { clientX: left + xOf((span.start + span.end) / 2) + dx, clientY: top + yOf(span), bubbles: true, cancelable: true };
}

const point = (type, span, dx, more) => canvas.dispatchEvent(new PointerEvent(type, { ...place(span, dx), ...more }));
const click = span => ["pointerdown", "pointerup"].forEach(type => point(type, span));
const press = key => document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));

// Says whether the browser would go on to scroll.
const wheel = (span, deltaY, ctrlKey) => canvas.dispatchEvent(new WheelEvent("wheel", { ...place(span), deltaY, ctrlKey }));

// The pixel in the top corner of a span's bar, which no label covers.
const pixelOf = span => [...pen.getImageData(xOf((span.start + span.end) / 2), topOf(span.row) + 3, 1, 1).data];

// The arguments of each call of one of the pen's methods.
function calls(method, action = draw) {
  const all = [];
  pen[method] = (...given) => all.push(given);
  action();
  delete pen[method];
  return all;
}

function isInView(span) {
  const [x, y] = [xOf((span.start + span.end) / 2), yOf(span)];
  return LABELS <= x && x <= canvas.clientWidth && AXIS < y && y < canvas.clientHeight && canvas.getBoundingClientRect().bottom <= innerHeight;
}

const failures = [];
const check = (what, holds, seen = "") => holds || failures.push(`${what} ${seen}`);

// Replaces the page with what has failed, in JSON that is the same when written as HTML.
function report(action) {
  try { action(); } catch (error) { failures.push(error.stack); }
  const escape = c => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0");
  document.body.replaceChildren(element("output", {}, JSON.stringify(failures).replace(/[<>&]|[^ -~]/g, escape)));
}
