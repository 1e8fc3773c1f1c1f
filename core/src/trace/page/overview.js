// Fills in what is about the whole trace: the title, the figures, the time for each kernel, and the advice.

const MAX_GROUPS = 500;

document.title = [data.program, data.devices.join(", ")].filter(Boolean).join(" on ") + " · Anabranch timeline";
byId("program").textContent = data.program;
byId("devices").textContent = data.devices.join(", ");
byId("omissions").textContent = data.omissions;
byId("empty").hidden = spans.length > 0;

const figures = [...data.figures, ...compilations.length ? [["compiling", sum(compilations, lengthOf)]] : []];
byId("figures").append(...figures.map(([name, time]) => element("span", {}, element("b", {}, duration(time)), name)));

const busy = sum(groups, group => group.total);
const groupRows = groups.slice(0, MAX_GROUPS).map(({ members, total, bytes }) => {
  const [{ name, site }] = members, share = busy ? `${(100 * total / busy).toFixed(1)}%` : "";
  const numbers = [counted(members.length), duration(total), share, rate(bytes, total)].map(text => element("td", {}, text));
  const row = element("tr", { tabIndex: 0 }, element("td", { title: name }, swatch(members[0]), name), element("td", { title: site }, site.split(/[/\\]/).at(-1)), ...numbers);
  row.onclick = () => {
    if (view.owner === row) return highlight(null);
    highlight(row, members);
    if (!members.some(span => span.end >= view.from && span.start <= view.from + view.length)) goTo(members[0]);
  };
  row.onkeydown = ({ key }) => key === "Enter" && row.click();
  return row;
});
byId("groups").append(...groupRows);
if (groups.length > MAX_GROUPS) byId("totals").append(faint(`and ${counted(groups.length - MAX_GROUPS)} that took less`));

const adviceButtons = data.advice.map(({ site, text, lost, span, spans: about }) => {
  const button = element("button", {}, element("b", {}, `About ${duration(lost)} lost`), `${site} ${text}.`);
  button.onclick = () => {
    goTo(spans[span]);
    highlight(button, about.map(index => spans[index]));
  };
  return button;
});
byId("advice").append(...adviceButtons.length ? adviceButtons : [faint("None: the trace shows no time lost to ordering or transfers.")]);

function openNextAdvice() {
  const button = adviceButtons[(adviceButtons.indexOf(view.owner) + 1) % adviceButtons.length];
  button?.click();
  button?.scrollIntoView({ block: "nearest" });
}

observers.push(changes => "owner" in changes && [...groupRows, ...adviceButtons].forEach(node => node.ariaCurrent = node === view.owner));
