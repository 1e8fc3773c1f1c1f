// Asks the page about a trace of `scene` in mod.rs.

const device = work.find(span => span.name === "late_copy").row.device, named = name => spans.filter(span => span.name === name);
const [cameras, merges, details] = [named("late_copy"), named("merge"), byId("details")];
const layout = () => JSON.stringify(["#chart", "#totals", "#details", "#advice", "footer"].map(it => document.querySelector(it).getBoundingClientRect()));
const opening = { ...view, layout: layout() };

check("the title has the program and the device", /^conformance/.test(document.title) && document.title.includes(`${device} (`), document.title);
check("names stay text", document.images.length === 0);
check("the page fits its window", document.documentElement.scrollHeight <= Math.max(innerHeight, 420));
check("the elapsed time is that of the axis", Math.abs(data.figures[0][1] - elapsed) < 0.01 && least(work, span => span.start) === 0);
check("it opens after start-up", compilations.length > 0 && compilations.every(span => span.end <= view.from) && isInView(merges.at(-1)));
press("f");
check("the whole trace has the compilations", compilations.every(span => span.name.startsWith("compile ") && span.start >= view.from));

const table = [...byId("groups").rows].map(row => [...row.cells].map(cell => cell.textContent));
const [name, site, count, total, share, speed] = table[0];
check("the table starts with the slowest", name === "late_copy" && /mod\.rs:\d+$/.test(site) && count === "12", table[0]);
check("it has their time", total === duration(sum(cameras, lengthOf)) && parseFloat(share) > 30 && speed.endsWith("B/s"), table[0]);
check("the shares add up", Math.abs(sum(table, row => parseFloat(row[4])) - 100) < 1);
for (const wanted of [`copy host → ${device}`, `copy ${device} → host`, `copy ${device} → cpu:1`, `move for add host → ${device}`]) {
  check("the table has", table.some(row => row[0] === wanted), `${wanted} in ${table.map(row => row[0])}`);
}
check("each name has a colour", new Set(work.map(colourOf)).size === new Set(work.map(span => span.name)).size);

goTo(cameras[5]);
const plain = pixelOf(cameras[5]), rowOf = name => byId("groups").rows[table.findIndex(row => row[0] === name)];
clear();
rowOf("merge").click();
check("a row highlights its commands", view.highlighted.size === 3 && merges.every(span => view.highlighted.has(span)));
goTo(cameras[5]);
check("the others fade", pixelOf(cameras[5])[3] < plain[3] / 2);
rowOf("merge").click();
check("a second click ends that", view.highlighted === null);
show(cameras[5].start, 2 * lengthOf(cameras[5]));
check("labels are shortened", /^l.*…$/.test(labelOf(cameras[5], 34)) && calls("fillText").some(([text]) => text.startsWith("la")));

show(cameras[4].start, cameras[7].end - cameras[4].start);
clear();
const corners = calls("lineTo"), passes = span => corners.some(([x, y]) => Math.abs(x - xOf(span.end)) < 1 && Math.abs(y - yOf(span)) < rowHeight() / 2);
check("the critical path is one line", calls("stroke").length === 1 && cameras.slice(4, 8).every(passes));
goTo(cameras[4]);
press("]");
check("next follows the path", view.selected === cameras[5] && details.textContent.includes("on the critical path"));
byId("previous").click();
check("previous goes back", view.selected === cameras[4] && isInView(cameras[4]));

goTo(merges[1]);
const [before, after] = [...details.querySelectorAll("ul")].map(list => [...list.children].map(line => line.textContent));
check("it says how long it waited, and for what", /Waited \d.* after it was enqueued, last for (late_copy|wait_for, which waited for late_copy)\./.test(details.textContent), details.textContent);
check("no line repeats", new Set(before).size === before.length && new Set(after).size === after.length, before);
check("each neighbour stands once", details.querySelectorAll("li button").length === merges[1].follows.size + merges[1].followers.size);
check("with all its reasons", before.some(line => /^4 × late_copy: 1234read after write, write after read/.test(line)), before);
check("a queue's name is text", details.textContent.includes("<img src=x"));
goTo(named("finish").at(-1));
check("`finish` has no wait list", details.textContent.includes("the host waits") && !details.textContent.includes("wait list"), details.textContent);
goTo(batches.find(batch => batch.members.length > 1));
check("a batch highlights its commands", view.selected.members.every(span => view.highlighted.has(span)) && view.selected.row.name === "batches");

press("0");
const advice = [...byId("advice").querySelectorAll("button")];
check("one item names the misplaced wait", /^About .* lostwait_for \(/.test(advice[0].textContent) && !byId("advice").textContent.includes("never ran"), byId("advice").textContent);
check("it looks clickable", getComputedStyle(advice[0]).cursor === "pointer");
press("n");
check("a key opens it", view.selected.name === "wait_for" && isInView(view.selected) && advice[0].ariaCurrent === "true");
check("it highlights its commands", cameras.every(span => view.highlighted.has(span)) && !view.highlighted.has(merges[0]));
check("nothing has moved", layout() === opening.layout && document.querySelector("footer").offsetHeight > 0);

press("Escape");
press("ArrowRight");
const start = view.selected;
goTo(cameras[0]);
press("ArrowRight");
check("keys select", isWork(start) && view.selected.row === cameras[0].row && view.selected.start > cameras[0].start && isInView(view.selected));
press("ArrowUp");
check("also on another row", view.selected.row.index === cameras[0].row.index - 1 && isInView(view.selected));

for (const span of [cameras[0], cameras.at(-1), merges.at(-1)]) {
  goTo(span);
  point("pointermove", span);
  const { left, right, top, bottom } = byId("tip").getBoundingClientRect();
  check("the tip is whole", byId("tip").textContent.startsWith(span.name) && left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight, byId("tip").textContent);
}
press("0");
goTo(cameras[6]);
const { length } = view, middle = place(cameras[6]).clientX;
check("the wheel is left to scroll", wheel(cameras[6], -500, false) && view.length === length);
wheel(cameras[6], -250, true);
check("with Ctrl it zooms", Math.abs(view.length / length - 0.5) < 0.01 && Math.abs(place(cameras[6]).clientX - middle) < 4);
[["pointerdown", 0], ["pointermove", 30], ["pointerup", 0]].forEach(([type, dx]) => point(type, cameras[6], dx, { shiftKey: true }));
check("a drag with Shift pans", Math.abs(place(cameras[6]).clientX - middle - 30) < 5);
const wanted = 40 / width() * view.length;
[["pointerdown", -20], ["pointermove", 20], ["pointerup", 20]].forEach(([type, dx]) => point(type, cameras[6], dx));
check("a plain drag zooms", Math.abs(view.length / wanted - 1) < 0.05 && isInView(cameras[6]));
clear();
click(cameras[6]);
check("a click selects", view.selected === cameras[6]);
show(elapsed / 2, 0.5);
check("ticks stay short", ticks().all.every(([, label]) => /^\+(0|\d{1,3}(\.\d+)? [nµ]s)$/.test(label)) && ticks().corner.includes("ms"), JSON.stringify(ticks()));
check("times read well", instant(2327845) === "2 s 327 ms 845 µs" && duration(2327845) === "2.33 s" && duration(999.7) === "1 ms");

byId("reset").click();
check("reset goes back", view.from === opening.from && view.length === opening.length && !view.selected);
const looks = () => [getComputedStyle(document.body).backgroundColor, pixelOf(cameras[5]).join()], light = looks();
press("t");
check("the other theme differs", looks().every((colour, i) => colour !== light[i]));
