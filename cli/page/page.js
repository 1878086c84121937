"use strict";
// Text from the model reaches the page only as text nodes. Only the rows in view exist.
const model = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const most = (items, of) => items.reduce((best, item) => Math.max(best, of(item)), 0);
const ROW = 26;
const timed = !model.untimed_reason;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; ++unit) value /= step;
  return `${value >= 100 ? Math.round(value) : Number(value.toPrecision(3))} ${units[unit]}`;
}
const bytesText = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB"]);
const timeText = (ms) => scaled(ms * 1000, 1000, ["µs", "ms", "s"]);
const typeText = (tensor) => `${tensor.dtype}[${tensor.shape.join(", ")}]`;
const sourceName = (node) => node.name || `#${node.index}`;

const COLOURS = {
  Conv: "#3b82f6", ConvTranspose: "#3b82f6", MatMul: "#8b5cf6", Attention: "#ec4899",
  Recurrent: "#ec4899", Map: "#14b8a6", input: "#8b93a1", output: "#8b93a1",
};
const colourOf = (node) => COLOURS[node.kind] || "#84a916";

// The graph: inputs, then steps in the order in which they run, then outputs.

const firstStep = model.inputs.length;
const boundary = (kind) => (spec) =>
  ({ kind, name: spec.name, output: typeText(spec), tactic: "", sources: [], reads: [] });
const steps = model.steps.map((step, number) => {
  const links = model.links[number];
  const reads = [...links.inputs, ...links.steps.map((other) => firstStep + other)];
  return { ...step, number, reads, weightBytes: links.weight_bytes };
});
const outputs = model.outputs.map(boundary("output"));
model.links.forEach((links, number) => {
  for (const output of links.outputs) outputs[output].reads.push(firstStep + number);
});
const nodes = [...model.inputs.map(boundary("input")), ...steps, ...outputs];
nodes.forEach((node, at) => {
  node.at = at;
  node.readers = [];
  for (const read of node.reads) nodes[read].readers.push(at);
  const names = node.sources.map((source) => `${source.name} ${source.op_type}`);
  node.words = [node.kind, node.name, node.tactic, node.output, ...names].join(" ").toLowerCase();
});
const lastReader = (node) => node.readers.at(-1) ?? node.at;

// Each result keeps a lane until its last reader, as a branch does in a log of commits.
const laneEnds = [];
for (const node of nodes) {
  const free = laneEnds.findIndex((end) => end <= node.at);
  node.lane = free < 0 ? laneEnds.length : free;
  laneEnds[node.lane] = lastReader(node);
}
const laneWidth = Math.min(14, 180 / laneEnds.length);
const graphWidth = Math.max(44, Math.ceil(laneWidth * laneEnds.length) + 12);

const totalTime = sum(steps, (step) => step.milliseconds);
const longestTime = most(steps, (step) => step.milliseconds);
const share = (ms) => `${(totalTime ? (100 * ms) / totalTime : 0).toFixed(1)}%`;
let listed = nodes;
let chosen = null;

function pen(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}
const accent = () => getComputedStyle(document.body).getPropertyValue("--accent");

function drawEdges(first, last) {
  const canvas = byId("edges");
  const height = (last - first) * ROW;
  canvas.hidden = listed !== nodes;
  if (canvas.hidden) return;
  Object.assign(canvas.style, { top: `${first * ROW}px`, width: `${graphWidth}px`, height: `${height}px` });
  const context = pen(canvas, graphWidth, height);
  const x = (node) => 6 + node.lane * laneWidth;
  const y = (node) => (Math.max(first - 2, Math.min(node.at, last + 2)) - first + 0.5) * ROW;
  const edge = (from, to) => {
    context.moveTo(x(from), y(from));
    context.lineTo(x(from), y(to) - ROW * 0.7);
    context.quadraticCurveTo(x(from), y(to), x(to), y(to));
  };
  const stroke = (colour, width, wanted) => {
    context.beginPath();
    for (const from of nodes.slice(0, last)) {
      for (const reader of from.readers) {
        if (reader >= first && wanted(from, nodes[reader])) edge(from, nodes[reader]);
      }
    }
    Object.assign(context, { strokeStyle: colour, lineWidth: width }).stroke();
  };
  stroke("#8b93a1", 1.2, () => true);
  stroke(accent(), 2, (from, to) => from === chosen || to === chosen);
  for (const node of nodes.slice(first, last)) {
    context.beginPath();
    context.arc(x(node), y(node), 4.5, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: colourOf(node) }).fill();
  }
}

function rowOf(node, position) {
  const time = element("span", "number", timed && node.milliseconds ? timeText(node.milliseconds) : "");
  const filled = longestTime && node.milliseconds ? (100 * node.milliseconds) / longestTime : 0;
  time.style.background = `linear-gradient(90deg, ${colourOf(node)}55 ${filled}%, transparent 0)`;
  const row = element("div", node === chosen ? "row chosen" : "row",
    element("span", ""), element("span", "number faint", node.number ?? ""),
    element("span", "kind", node.kind), element("span", "", node.output),
    element("span", node.on_reference ? "warning" : "faint", node.tactic),
    element("span", "", node.name ?? node.sources.map((source) => source.op_type).join(" + ")), time);
  for (const cell of row.children) cell.title = cell.textContent;
  row.style.top = `${position * ROW}px`;
  row.onclick = () => choose(node === chosen ? null : node);
  return row;
}

function drawList() {
  const list = byId("list");
  byId("rows").style.height = `${listed.length * ROW}px`;
  const last = Math.min(listed.length, Math.ceil((list.scrollTop + list.clientHeight) / ROW) + 10);
  const first = Math.max(0, Math.min(last, Math.floor(list.scrollTop / ROW)) - 10);
  byId("rows").replaceChildren(...listed.slice(first, last).map((node, i) => rowOf(node, first + i)));
  drawEdges(first, last);
}

// Both charts have the steps along the x axis. A box is [first step, last step, bottom, top, colour].
function drawChart(canvas, boxes) {
  const context = pen(canvas);
  const [width, height] = [canvas.clientWidth / steps.length, canvas.clientHeight];
  const gap = width > 4 ? 1 : 0;
  for (const [first, last, bottom, top, colour] of boxes) {
    context.fillStyle = colour;
    context.fillRect(first * width, height * (1 - top), Math.max(1, (last + 1 - first) * width - gap),
      Math.max(1, height * (top - bottom) - gap));
  }
  if (chosen?.number === undefined) return;
  context.strokeStyle = accent();
  context.strokeRect(chosen.number * width - 0.5, 0.5, Math.max(1, width), height - 1);
}

function drawCharts() {
  drawChart(byId("times"), longestTime
    ? steps.map((step) => [step.number, step.number, 0, step.milliseconds / longestTime, colourOf(step)])
    : []);
  drawChart(byId("memory"), model.scratch.map(({ first, last, offset, bytes }) => [
    first, last, offset / model.scratch_bytes, (offset + bytes) / model.scratch_bytes,
    `${colourOf(steps[first])}b0`,
  ]));
}

const table = (rows) => element("table", "", ...rows.map(([label, ...cells]) =>
  element("tr", "", element("td", "faint", label),
    ...cells.map((cell) => element("td", cells.length > 1 ? "number" : "", cell)))));

function titled(title, items) {
  const MOST_SHOWN = 200;
  const rest = items.length > MOST_SHOWN ? [`and ${items.length - MOST_SHOWN} more`] : [];
  return items.length ? [element("h3", "", title), ...items.slice(0, MOST_SHOWN), ...rest] : [];
}

const label = (node) => (node.name === undefined ? `#${node.number} ${node.kind}` : `${node.kind} ${node.name}`);

function link(node, suffix = "") {
  const button = element("button", "", label(node) + suffix);
  button.onclick = () => choose(node);
  return button;
}

function overview() {
  const kinds = new Map();
  for (const step of steps) {
    if (!kinds.has(step.kind)) kinds.set(step.kind, []);
    kinds.get(step.kind).push(step);
  }
  const totals = [...kinds].map(([kind, all]) => [kind, all.length, sum(all, (step) => step.milliseconds)]);
  totals.sort((a, b) => b[2] - a[2]);
  const slowest = timed ? [...steps].sort((a, b) => b.milliseconds - a.milliseconds).slice(0, 8) : [];
  return [
    element("h2", "", "By kind"),
    table(totals.map(([kind, count, ms]) => [kind, `${count}×`, ...(timed ? [timeText(ms), share(ms)] : [])])),
    ...titled("Slowest steps", slowest.map((step) => link(step, `, ${timeText(step.milliseconds)}`))),
  ];
}

function detailsOf(node) {
  const ms = timed && node.milliseconds;
  const live = model.scratch.filter(({ first, last }) => first <= node.number && node.number <= last);
  const facts = [
    ["result", node.output],
    ["tactic", node.on_reference ? "reference evaluator, on the host" : node.tactic],
    ["time", ms && `${timeText(ms)} (${share(ms)})`],
    ["arithmetic", ms && node.flops && `${(node.flops / ms / 1e6).toFixed(1)} GFLOP/s`],
    ["traffic", ms && node.bytes && `${(node.bytes / ms / 1e6).toFixed(1)} GB/s`],
    ["weights", node.weightBytes && bytesText(node.weightBytes)],
    ["scratch in use", live.length && bytesText(sum(live, (buffer) => buffer.bytes))],
  ];
  const back = element("button", "", "← all steps");
  back.onclick = () => choose(null);
  return [
    back, element("h2", "", label(node)), table(facts.filter(([, value]) => value)),
    ...titled("Reads", node.reads.map((at) => link(nodes[at]))),
    ...titled("Read by", node.readers.map((at) => link(nodes[at]))),
    ...titled("The model's nodes", node.sources.map((source) =>
      element("p", "", element("span", "faint", `${source.op_type} `), sourceName(source)))),
  ];
}

function choose(node) {
  chosen = node;
  if (node && !listed.includes(node)) {
    byId("search").value = "";
    byId("slowest").checked = false;
    relist();
  }
  const list = byId("list");
  const top = listed.indexOf(node) * ROW;
  if (node && (top < list.scrollTop || top + ROW > list.scrollTop + list.clientHeight)) {
    list.scrollTop = top - list.clientHeight / 2;
  }
  byId("details").replaceChildren(...(node ? detailsOf(node) : overview()));
  drawList();
  drawCharts();
}

function relist() {
  const wanted = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  listed = wanted.length ? nodes.filter((node) => wanted.every((word) => node.words.includes(word))) : nodes;
  if (byId("slowest").checked) {
    listed = [...listed].sort((a, b) => (b.milliseconds ?? 0) - (a.milliseconds ?? 0));
  }
  byId("count").textContent = wanted.length ? `${listed.length} found` : "";
  byId("list").scrollTop = 0;
  drawList();
}

document.title = byId("title").textContent = model.title;
document.body.style.setProperty("--lanes", `${graphWidth}px`);
byId("facts").append(...[
  ["device", model.device],
  ["precision", model.precision],
  ["steps", steps.length],
  ["time of the steps", timed && timeText(totalTime)],
  ["weights read", bytesText(sum(steps, (step) => step.weightBytes))],
  ["scratch memory", bytesText(model.scratch_bytes)],
  ["inputs", model.given.map((input) => `${input.name} ${typeText(input)}`).join(", ")],
].filter(([, value]) => value).map(([name, value]) =>
  element("div", "", element("dt", "", name), element("dd", "", value))));
byId("untimed").hidden = timed;
byId("untimed").textContent = `No times, since the run failed. Give it real inputs with --inputs. ${model.untimed_reason}`;
byId("times").parentElement.hidden = !timed;
byId("times-caption").textContent = `Time per step, up to ${timeText(longestTime)}`;
byId("memory-caption").textContent =
  `Memory plan: each box is a tensor, from the step that writes it to the last that reads it, at its place in ${bytesText(model.scratch_bytes)}`;

for (const canvas of [byId("times"), byId("memory")]) {
  canvas.onclick = (event) => choose(steps[Math.floor((event.offsetX / canvas.clientWidth) * steps.length)]);
}
byId("search").oninput = byId("slowest").onchange = relist;
byId("list").onscroll = drawList;
byId("list").onkeydown = (event) => {
  const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!move) return;
  event.preventDefault();
  choose(listed[listed.indexOf(chosen) + move] ?? chosen);
};
onresize = () => choose(chosen);
choose(null);
