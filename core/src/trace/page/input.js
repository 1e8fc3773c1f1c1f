// Turns the pointer, the wheel and keys into changes of the view, and opens the page.

function pointOf({ clientX, clientY }) {
  const { left, top } = canvas.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

let drag = null;
canvas.onpointerdown = event => {
  const [x, y] = pointOf(event);
  if (event.button === 0) drag = { x: Math.max(x, LABELS), from: view.from, pans: y < AXIS || event.shiftKey, hasMoved: false };
};
addEventListener("pointermove", event => {
  const [x, y] = pointOf(event);
  if (drag && (drag.hasMoved ||= Math.abs(x - drag.x) > 4)) {
    if (drag.pans) show(drag.from - (x - drag.x) / width() * view.length, view.length);
    else drawRange(drag.x, clamp(x, LABELS, canvas.clientWidth));
  }
  canvas.style.cursor = y < AXIS ? "grab" : "";
  showTip(!drag && event.target === canvas && spanAt(x, y), event.clientX, event.clientY);
});
addEventListener("pointerup", event => {
  const [x, y] = pointOf(event), ended = drag;
  drag = null;
  if (ended && !ended.hasMoved) select(spanAt(x, y));
  if (ended?.hasMoved && !ended.pans) {
    const [from, to] = [ended.x, clamp(x, LABELS, canvas.clientWidth)].map(timeAt).sort((a, b) => a - b);
    if (to > from) show(from, to - from); else draw();
  }
});
canvas.onpointercancel = () => { drag = null; draw(); };
canvas.onpointerleave = () => showTip(null);
canvas.ondblclick = reset;

// The wheel alone scrolls, as everywhere. A pinch arrives as the wheel with Ctrl.
canvas.addEventListener("wheel", event => {
  const pixels = event.deltaMode ? 30 : 1, sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
  if (event.ctrlKey || event.metaKey) zoom(2 ** (event.deltaY * pixels / 250), timeAt(pointOf(event)[0]));
  else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) show(view.from + sideways * pixels / width() * view.length, view.length);
  else return;
  event.preventDefault();
}, { passive: false });

// The span of a row that starts nearest to a time.
function nearest(row, time) {
  const after = search(row.spans.length, i => row.spans[i].start >= time);
  return row.spans.slice(Math.max(after - 1, 0), after + 1).sort((a, b) => Math.abs(a.start - time) - Math.abs(b.start - time))[0];
}

// Selects a neighbour on the same row or on the next. With no selection, it starts at the left of the view.
function moveSelection(along, across) {
  const { selected } = view;
  const span = !selected ? work.find(it => it.end > view.from) ?? spans[0]
    : across ? rows[selected.row.index + across] && nearest(rows[selected.row.index + across], selected.start)
    : selected.row.spans[selected.row.spans.indexOf(selected) + along];
  if (span) goTo(span);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  draw();
}

const switchTheme = () => setTheme(document.documentElement.dataset.theme !== "dark");
const pan = direction => show(view.from + direction * view.length / 5, view.length);

// Each action, with its button if it has one, and its keys.
const actions = [
  [reset, "reset", "0"],
  [showWhole, "whole", "f"],
  [() => zoom(0.5, view.selected?.start), "zoom-in", "+", "=", "w"],
  [() => zoom(2), "zoom-out", "-", "s"],
  [() => stepAlongPath(-1), "previous", "["],
  [() => stepAlongPath(1), "next", "]"],
  [switchTheme, "theme", "t"],
  [() => pan(-1), null, "a"],
  [() => pan(1), null, "d"],
  [() => moveSelection(-1, 0), null, "ArrowLeft"],
  [() => moveSelection(1, 0), null, "ArrowRight"],
  [() => moveSelection(0, -1), null, "ArrowUp"],
  [() => moveSelection(0, 1), null, "ArrowDown"],
  [openNextAdvice, null, "n"],
  [clear, null, "Escape"],
];
actions.forEach(([action, id]) => id && (byId(id).onclick = action));
addEventListener("keydown", event => {
  const [action] = actions.find(([, , ...keys]) => keys.includes(event.key)) ?? [];
  // Some keyboards type a bracket with Ctrl and Alt together.
  if (!action || event.metaKey || event.ctrlKey !== event.altKey) return;
  event.preventDefault();
  action();
});

prefersDark.onchange = () => setTheme(prefersDark.matches);
setTheme(prefersDark.matches);
reset();
