// What the page shows now: a range of time, a selected span, and some highlighted ones with what they belong to.

const view = { from: first, length: last - first, selected: null, highlighted: null, owner: null };
const observers = [];

function update(changes) {
  Object.assign(view, changes);
  observers.forEach(observer => observer(changes));
}

function show(from, length) {
  length = clamp(length, 0.05, last - first);
  update({ from: clamp(from, first, last - length), length });
}

function zoom(factor, around = view.from + view.length / 2) {
  const length = clamp(view.length * factor, 0.05, last - first);
  show(around - (around - view.from) * length / view.length, length);
}

const showWhole = () => show(first, last - first);
const highlight = (owner, members) => update({ owner, highlighted: members ? new Set(members) : null });

function select(span) {
  if (span?.members) highlight(span, [span, ...span.members]);
  else if (view.owner?.members && view.owner === view.selected) highlight(null);
  update({ selected: span });
}

// Selects a span and brings it into view. It zooms only if the span, or for a marker its neighbours, would be a sliver or not fit.
function goTo(span) {
  const neighbours = [...span.follows.keys(), ...span.followers.keys()].filter(isWork);
  const around = Math.max(greatest(neighbours, lengthOf), 1), scale = lengthOf(span) || around;
  const length = scale * 200 < view.length || lengthOf(span) > view.length ? 16 * clamp(around, scale, 3 * scale) : view.length;
  if (length !== view.length || span.start < view.from || span.end > view.from + length) show((span.start + span.end - length) / 2, length);
  select(span);
}

function clear() {
  update({ selected: null, highlighted: null, owner: null });
}

function reset() {
  clear();
  show(startUpEnd, (elapsed > startUpEnd ? elapsed : last) - startUpEnd);
}

// Goes one command forwards or back along the critical path: from the selection, or else from the start of the view.
function stepAlongPath(direction) {
  const time = view.selected?.start ?? view.from, after = search(critical.length, i => critical[i].start >= time);
  const step = view.selected?.step === undefined ? after - (direction < 0) : view.selected.step + direction;
  if (critical.length) goTo(critical[clamp(step, 0, critical.length - 1)]);
}
