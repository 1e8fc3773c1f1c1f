// Says what a span is, what it waited for, and what it is ordered with.

// The most lines of neighbours, and the most links on one line.
const MAX_LINES = 40, MAX_LINKS = 16;

const link = (span, text = span.name) => element("button", { onclick: () => goTo(span) }, text);
const faint = text => element("span", { className: "faint" }, text);

function swatch(span) {
  const node = element("i", { className: "swatch" });
  node.style.background = colourOf(span);
  return node;
}

// Where it ran and for how long, as lines of text.
function facts(span) {
  const speed = rate(span.bytes, lengthOf(span));
  return [
    span.site,
    [span.queue, `${span.row.device} ${span.row.name}`].filter(Boolean).join(" · "),
    [span.route, span.bytes && size(span.bytes), speed].filter(Boolean).join(" · "),
    lengthOf(span) ? `Took ${duration(lengthOf(span))}, from ${instant(span.start)}` : `At ${instant(span.start)}`,
  ].filter(Boolean);
}

function waiting(span) {
  if (span.kind === "Compilation") return ["A launch had its kernel compiled, or loaded from the cache."];
  if (span.kind === "Batch") return ["Without a trace, these commands are submitted as one."];
  const cause = lastCause(span), isHost = span.kind === "HostWait";
  const waited = isHost ? `The thread waited ${duration(lengthOf(span))}` : `Waited ${duration(span.start - span.enqueued)} after it was enqueued`;
  if (!cause) return [`${waited}. Nothing that it follows was still running.`];
  let root = cause;
  while (root?.kind === "Empty") root = lastCause(root);
  return [`${waited}, last for `, link(cause), ...root && root !== cause ? [", which waited for ", link(root)] : [], "."];
}

// Each neighbour stands once. Those with one name, site and list of reasons share a line, with a link for each.
function neighbours(heading, edges) {
  const lines = grouped(edges, ([span, reasons]) => [span.name, span.site, reasons].join("\n"));
  const line = all => {
    const [[span, reasons]] = all, links = all.slice(0, MAX_LINKS).map(([each], i) => link(each, `${i + 1}`));
    const title = all.length > 1 ? [`${counted(all.length)} × ${span.name}: `, ...links, all.length > MAX_LINKS ? " …" : ""] : [link(span)];
    return element("li", {}, swatch(span), ...title, element("div", {}, reasons.join(", "), faint(` · ${span.site}`)));
  };
  const rest = lines.length > MAX_LINES ? [faint(`and ${counted(sum(lines.slice(MAX_LINES), all => all.length))} more`)] : [];
  return lines.length ? [element("h3", {}, heading), element("ul", {}, ...lines.slice(0, MAX_LINES).map(line)), ...rest] : [];
}

function describe(span) {
  if (!span) return [faint("Click a command, or press →, to see how long it waited and for what.")];
  const batch = span.kind !== "Batch" && span.batch && batches.find(it => it.batch === span.batch);
  return [
    element("h2", {}, swatch(span), span.name),
    element("p", { className: "faint" }, ...facts(span).map(line => element("div", {}, line))),
    element("p", {}, ...waiting(span)),
    ...span.step === undefined ? [] : [element("p", {}, `Step ${counted(span.step + 1)} of ${counted(critical.length)} on the critical path.`)],
    ...batch ? [element("p", {}, "In a ", link(batch), ".")] : [],
    ...neighbours("Follows", span.follows),
    ...neighbours("Is followed by", span.followers),
  ];
}

// Shows a span's facts beside the pointer and within the window, or hides them.
function showTip(span, x, y) {
  const tip = byId("tip");
  tip.hidden = !span;
  if (!span) return;
  tip.textContent = [span.name, ...facts(span)].join("\n");
  tip.style.left = `${clamp(x + 12, 0, innerWidth - tip.offsetWidth - 8)}px`;
  tip.style.top = `${y + 24 + tip.offsetHeight < innerHeight ? y + 16 : Math.max(y - 8 - tip.offsetHeight, 0)}px`;
}

observers.push(changes => "selected" in changes && byId("details").replaceChildren(...describe(view.selected)));
