
// Error against input or size. The input axis is ever more compressed away from 1 and -1,
// and has places of its own for infinities and NaN.

const BOX = { width: 400, height: 224, left: 44, right: 392, top: 8, bottom: 188 };
const FIRST_PLOTS = 6;
const UNBOUNDED = 1e300;
const SLOT = 28; // the width of the place of an input that is not finite
const LABEL = 34; // the least distance between the labels of the input axis
const SIGNS = { passed: "●", failed: "✕", "known failure": "◆", tolerated: "◆" };
let plotted;

// Sizes below `least` come together at zero.
const warp = (least) => (x) => {
  const from = (size) => Math.asinh(Math.log10(size));
  return Math.sign(x) * (from(Math.abs(x) + least) - from(least));
};
const scale = (low, high, from, to) => (v) => from + ((v - low) / (high - low)) * (to - from);
const powers = (from, to) => Array.from({ length: to - from + 1 }, (_, k) => +`1e${from + k}`);

const pointsOf = (plot) => plot.points.map(([i, x, error, expected, got], k) =>
  ({ i, x, error, expected, got, k, outcome: data.runs[plot.run].outcome[i] }));

// An axis has `at`, which places a value, and `ticks`: pairs of a value and its label.
function inputAxis(plot, points) {
  const has = (name) => points.some(({ x }) => x === name);
  const finite = points.map(({ x }) => x).filter(Number.isFinite);
  const after = ["inf", "nan"].filter(has);
  const slots = new Map(after.map((name, k) => [name, BOX.right - SLOT * (after.length - k - 0.5)]));
  if (has("-inf")) slots.set("-inf", BOX.left + SLOT / 2);
  const bySize = plot.kind === "size";
  const [low, high] = [Math.min(bySize ? 1 : -1, ...finite), Math.max(bySize ? 10 : 1, ...finite)];
  const wrong = points.filter(({ x, got }) => got && x && Number.isFinite(x)).map(({ x }) => Math.abs(x));
  const least = Math.max(Math.min(0.2, ...wrong.map((size) => size / 100)), Number.MIN_VALUE);
  const squeeze = bySize ? Math.log10 : warp(least);
  const across = scale(squeeze(low), squeeze(high),
    BOX.left + 12 + (has("-inf") ? SLOT + 4 : 0), BOX.right - 14 - SLOT * after.length);
  const at = (x) => slots.get(x) ?? across(squeeze(x));
  const ticks = [...slots.keys()].map((name) => [name, name === "nan" ? "NaN" : name]);
  const round = [1, 10, 1e4, 1e38, 1e308, ...powers(2, 308), 1e-4, ...powers(-323, -1).reverse()];
  for (const x of [0, ...round.flatMap((size) => [size, -size])]) {
    const free = ticks.every(([other]) => Math.abs(at(other) - at(x)) >= LABEL);
    if (x >= low && x <= high && free) ticks.push([x, short(x)]);
  }
  return { at, ticks };
}

// The bound keeps its place, with 1% to 100% below it and as many decades as it takes above.
function shareAxis(points) {
  const most = Math.max(10, ...points.map(({ error }) => error).filter((error) => error < UNBOUNDED));
  const decades = Math.ceil(Math.log10(most));
  const unbounded = points.some(({ error }) => error >= UNBOUNDED);
  const bound = points.some(({ error }) => error > 1) ? 112 : 48;
  const below = scale(-2, 0, BOX.bottom - 6, bound);
  // A gap keeps the mildest wrong element clear of the line.
  const above = scale(0, decades, bound - 4, BOX.top + (unbounded ? 28 : 6));
  const at = (share) => {
    if (share >= UNBOUNDED) return BOX.top + 8;
    return share > 1 ? above(Math.log10(share)) : below(Math.log10(Math.max(share, 0.01)));
  };
  const steps = [...new Set([Math.ceil(decades / 2), decades])].map((power) => +`1e${power}`);
  const ticks = [[0.01, "≤1%"], [0.1, "10%"], [1, "bound"], ...steps.map((x) => [x, `${short(x)}x`])];
  return { at, bound, ticks: unbounded ? [...ticks, [UNBOUNDED, "∞"]] : ticks };
}

function ulpAxis(points) {
  const decades = Math.max(1, Math.ceil(Math.log10(points.at(-1).error)));
  const up = scale(0, decades, BOX.bottom - 8, BOX.top + 6);
  const ticks = powers(0, decades).filter((_, power) => power % Math.ceil(decades / 4) === 0);
  return { at: (ulps) => up(Math.log10(Math.max(ulps, 1))), ticks: ticks.map((x) => [x, short(x)]) };
}

function grid(plot, across, up) {
  const [x1, x2] = [BOX.left, BOX.right];
  const outside = { class: "outside", x: x1, y: BOX.top, width: x2 - x1, height: up.bound - BOX.top };
  const title = { size: "elements of the largest tensor", input: "input", ulp: "input; errors in ULPs, with no bound recorded" };
  return [
    up.bound && make("rect", outside),
    ...across.ticks.flatMap(([value, label]) => {
      const x = across.at(value);
      return [
        make("line", { x1: x, x2: x, y1: BOX.top, y2: BOX.bottom }),
        make("text", { x, y: BOX.bottom + 14, "text-anchor": "middle" }, label)];
    }),
    ...up.ticks.flatMap(([value, label]) => {
      const [y, kind] = [up.at(value), label === "bound" ? "bound" : ""];
      return [
        make("line", { class: kind, x1, x2, y1: y, y2: y }),
        make("text", { class: kind, x: x1 - 5, y: y + 4, "text-anchor": "end" }, label)];
    }),
    make("text", { x: (x1 + x2) / 2, y: BOX.height - 5, "text-anchor": "middle" }, title[plot.kind]),
  ];
}

function pointWords(plot, { x, error, expected, got }) {
  const input = Number.isFinite(x) && Math.abs(x) >= 1e7 ? x.toExponential() : x;
  const where = plot.kind === "size" ? `With ${number(x)} elements` : `At the input ${input}`;
  const label = data.runs[plot.run].label;
  if (plot.kind === "ulp") {
    return `${where}, ${label} is ${short(error)} ULP off. The results do not say whether this element passed.`;
  }
  if (error <= 1) return `${where}, ${label} is right: it uses ${short(error * 100)}% of the bound.`;
  const size = error < UNBOUNDED ? `${short(error)}x the bound` : "past any bound";
  return `${where}, ${label} is wrong: ${got ? `expected ${expected}, got ${got}, ` : ""}${size}.`;
}

const toneOf = (plot, point) => (plot.kind === "ulp" ? "not-run" : slug(point.outcome));

// What the chosen point shows, if it comes from the case `i`.
function pointNote(i) {
  const [n, k] = (view.point ?? "").split(".").map((part) => parseInt(part));
  const [plot, point] = [data.plots[n], data.plots[n] && pointsOf(data.plots[n])[k]];
  if (point?.i !== i) return null;
  const other = point.got ? " The findings below name one element of the case, which may be another." : "";
  return make("p", { class: `note ${toneOf(plot, point)}` }, make("b", {}, pointWords(plot, point)), other);
}

function mark(plot, point, x, y) {
  const tone = toneOf(plot, point);
  const id = data.id[point.i];
  const state = { q: id, case: id, point: `${data.plots.indexOf(plot)}.${point.k}`, plot: view.plot };
  const shape = tone === "failed" ? `M${x - 3} ${y - 3}l6 6m0 -6l-6 6` : `M${x} ${y - 4}l4 4l-4 4l-4 -4z`;
  const link = make("svg:a", { class: `point ${tone}`, href: address("cases", state), tabindex: -1 },
    make("title", {}, `${pointWords(plot, point)}\n${id}`),
    make("circle", { cx: x, cy: y, r: tone === "passed" || tone === "not-run" ? 2.6 : 4.5 }));
  if (plot.kind !== "ulp" && point.error > 1) link.append(make("path", { d: shape }));
  return link;
}

function figure(plot) {
  const points = pointsOf(plot);
  const across = inputAxis(plot, points);
  const up = plot.kind === "ulp" ? ulpAxis(points) : shareAxis(points);
  const name = `${plot.op} ${plot.dtype}${onBackend(plot.run)}`;
  const filters = { op: plot.op, dtype: plot.dtype, run: data.runs.length > 1 && String(plot.run), plot: view.plot };
  const tally = Object.keys(SIGNS).filter((outcome) => plot.tally[outcome]).map((outcome) =>
    make("a", { class: `chip ${slug(outcome)}`, href: address("cases", { ...filters, status: outcome }) },
      `${number(plot.tally[outcome])} ${outcome}`));
  const unseen = plot.tally.failed && plot.kind !== "ulp" && !points.some((point) => point.outcome === "failed");
  return make("figure", { class: "card" },
    make("figcaption", {}, make("h3", {}, name), make("span", { class: "legend" },
      ...tally, plot.severity && make("span", { class: `severity ${plot.severity}` }, plot.severity))),
    make("svg", { viewBox: `0 0 ${BOX.width} ${BOX.height}`, role: "img", "aria-label": name },
      ...grid(plot, across, up),
      ...points.map((point) => mark(plot, point, across.at(point.x), up.at(point.error)))),
    unseen && make("small", {}, "Its failures have no wrong element to draw."));
}

function showPlots() {
  const op = data.plots.some((plot) => plot.op === view.plot) ? view.plot : "";
  if (op === plotted) return;
  $("#plot-op").value = plotted = op;
  const seen = new Set();
  const isFirst = ({ op, run }) => !seen.has(`${run} ${op}`) && seen.add(`${run} ${op}`);
  const plots = op ? data.plots.filter((plot) => plot.op === op) : data.plots.filter(isFirst).slice(0, FIRST_PLOTS);
  const nothing = make("p", { class: "lead" }, "No errors were recorded.");
  $("#plots").replaceChildren(...(plots.length ? plots.map(figure) : [nothing]));
}

function preparePlots() {
  addOptions($("#plot-op"), [...new Set(data.plots.map((plot) => plot.op))].sort());
  $("#plot-op").parentNode.hidden = !data.plots.length;
  const shown = Object.keys(SIGNS).filter((outcome) => data.plots.some((plot) => plot.kind !== "ulp" && plot.tally[outcome]));
  $("#plot-legend").append(
    ...shown.map((outcome) => make("span", { class: `chip ${slug(outcome)}` }, `${SIGNS[outcome]} ${outcome}`)));
}
