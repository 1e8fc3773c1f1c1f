// Helpers with which `page.rs` uses the timeline's page as a person would.

function place(span, dx = 0) {
  const { left, top } = canvas.getBoundingClientRect();
  return { clientX: left + xOf((span.start + span.end) / 2) + dx, clientY: top + yOf(span), bubbles: true };
}

const point = (type, span, dx) => canvas.dispatchEvent(new PointerEvent(type, place(span, dx)));
const wheel = (span, deltaY) => canvas.dispatchEvent(new WheelEvent("wheel", { ...place(span), deltaY }));

function colourUnder(span, dy) {
  const [r, g, b] = pen.getImageData(xOf((span.start + span.end) / 2), yOf(span) + dy, 1, 1).data;
  return "#" + [r, g, b].map(part => part.toString(16).padStart(2, "0")).join("");
}

function rectangles(action) {
  let count = 0;
  pen.fillRect = () => count++;
  action();
  delete pen.fillRect;
  return count;
}

// Replaces the page with the action's value or error, in JSON that is the same when written as HTML.
function report(action) {
  let value;
  try { value = action(); } catch (error) { value = String(error); }
  const escape = c => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0");
  document.body.replaceChildren(element("output", JSON.stringify(value).replace(/[<>&]|[^ -~]/g, escape)));
}
