
// Error against input. The input axis is linear near zero and ever more compressed beyond.

const BOX = { width: 400, height: 200, left: 40, right: 386, top: 10, bottom: 164 };
const FIRST_PLOTS = 6;
const COLOURS = 5;

const series = (run) => `series-${run % COLOURS}`;
const warp = (x) => Math.sign(x) * Math.asinh(Math.log10(1 + Math.min(Math.abs(x), 1e300) * 5));
const scale = (low, high, from, to) => (v) => from + ((v - low) / (high - low)) * (to - from);

function inputTicks(low, high, toX) {
  const ticks = [0];
  for (const sign of [-1, 1]) {
    let last = 0;
    for (let power = -1; power <= 300; power++) {
      const x = sign * 10 ** power;
      if (x >= low && x <= high && Math.abs(toX(x) - toX(last)) > 36) ticks.push((last = x));
    }
  }
  return ticks;
}

function axes(low, high, decades, toX, toY) {
  const parts = [];
  for (let power = 0; power <= decades; power += Math.ceil(decades / 4)) {
    const y = toY(10 ** power);
    parts.push(
      make("line", { x1: BOX.left, x2: BOX.right, y1: y, y2: y }),
      make("text", { x: BOX.left - 6, y: y + 4, "text-anchor": "end" }, short(10 ** power)));
  }
  for (const value of inputTicks(low, high, toX)) {
    const x = toX(value);
    parts.push(
      make("line", { x1: x, x2: x, y1: BOX.top, y2: BOX.bottom }),
      make("text", { x, y: BOX.bottom + 15, "text-anchor": "middle" }, short(value)));
  }
  const middle = (BOX.left + BOX.right) / 2;
  return [...parts, make("text", { x: middle, y: BOX.height - 5, "text-anchor": "middle" }, "input")];
}

function figure(plot) {
  const [low, high, worst] = [Math.min(-1, ...plot.x), Math.max(1, ...plot.x), plot.ulp[0]];
  const decades = Math.max(1, Math.ceil(Math.log10(worst)));
  const across = scale(warp(low), warp(high), BOX.left + 6, BOX.right - 6);
  const up = scale(Math.log10(0.5) - decades / 40, decades, BOX.bottom, BOX.top);
  const toX = (x) => across(warp(x));
  const toY = (ulp) => up(Math.log10(Math.max(ulp, 0.5)));
  const points = plot.x.map((x, k) => {
    const [run, ulp, id] = [plot.run[k], plot.ulp[k], data.id[plot.case[k]]];
    const tip = `${short(ulp)} ULP at ${x} on ${data.runs[run].label}\n${id}`;
    const at = { cx: toX(x), cy: toY(ulp), r: 3, class: series(run), "data-q": id };
    return make("circle", at, make("title", {}, tip));
  });
  const name = `${plot.op} ${plot.dtype}`;
  return make("figure", { class: "card" },
    make("figcaption", {}, make("h3", {}, name), make("small", {}, `up to ${short(worst)} ULP`)),
    make("svg", { viewBox: `0 0 ${BOX.width} ${BOX.height}`, role: "img", "aria-label": name },
      ...axes(low, high, decades, toX, toY), ...points));
}

function drawPlots() {
  const op = $("#plot-op").value;
  const worstOfEach = data.plots.filter((plot) => plot === data.plots.find((p) => p.op === plot.op));
  const plots = op ? data.plots.filter((plot) => plot.op === op) : worstOfEach.slice(0, FIRST_PLOTS);
  const nothing = make("p", { class: "lead" }, "No errors were recorded.");
  $("#plots").replaceChildren(...(plots.length ? plots.map(figure) : [nothing]));
}

function preparePlots() {
  addOptions($("#plot-op"), [...new Set(data.plots.map((plot) => plot.op))].sort());
  $("#plot-op").parentNode.hidden = !data.plots.length;
  $("#plot-legend").append(
    ...data.runs.map((run, r) => make("span", { class: `chip ${series(r)}` }, `● ${run.label}`)));
  $("#plot-op").addEventListener("change", drawPlots);
  drawPlots();
}
