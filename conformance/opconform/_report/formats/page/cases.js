
// The list of cases. Only one page of rows is in the document at a time.

const PAGE = 50;
const MOST_OPTIONS = 1000;
const DIFFER = "backends differ";
const form = $("#filters");
const everyCase = data.id.map((_, i) => i);
const orders = new Map();
let found = [];
let page = 0;
let index;

const outcomeOf = (run, i) => run.outcome[i];
const failureOf = (run, i) => outcomeOf(run, i) === "failed" && run.status[i];
const largest = (column, i) => Math.max(...data.runs.map((run) => run[column][i] ?? -1));
const SORT_KEYS = {
  "": (i) => Math.min(...data.runs.map((run) => data.outcomes.indexOf(outcomeOf(run, i)))),
  ulp: (i) => -largest("ulp", i),
  seconds: (i) => -largest("seconds", i),
  elements: (i) => data.elements[i] ?? Number.MAX_VALUE,
};

function ordered(sort) {
  if (!orders.has(sort)) {
    const keys = everyCase.map(SORT_KEYS[sort]);
    orders.set(sort, everyCase.slice().sort((a, b) => keys[a] - keys[b]));
  }
  return orders.get(sort);
}

function searchIndex() {
  const name = (i) => [data.id[i], data.op[i], data.dtype[i], data.place[i]].join(" ");
  return (index ??= {
    names: everyCase.map((i) => name(i).toLowerCase()),
    texts: data.texts.map((text) => text.toLowerCase()),
  });
}

function wordTest(word, runs) {
  const { names, texts } = searchIndex();
  const inText = texts.map((text) => text.includes(word));
  return (i) => names[i].includes(word) || runs.some((run) => inText[run.text[i]]);
}

function tests({ q, run, status, op, dtype, group }) {
  const runs = run ? [data.runs[run]] : data.runs;
  const hasStatus = status === DIFFER
    ? (i) => data.runs.some((r) => outcomeOf(r, i) !== outcomeOf(data.runs[0], i))
    : (i) => runs.some((r) => outcomeOf(r, i) === status || failureOf(r, i) === status);
  return [
    op && ((i) => data.op[i] === op),
    dtype && ((i) => data.dtype[i] === dtype),
    group && ((i) => runs[0].group[i] === +group),
    status && hasStatus,
    ...q.toLowerCase().split(/\s+/).filter(Boolean).map((word) => wordTest(word, runs)),
  ].filter(Boolean);
}

function applyFilters() {
  const filters = Object.fromEntries(new FormData(form));
  const all = tests(filters);
  found = ordered(filters.sort ?? "").filter((i) => all.every((test) => test(i)));
  const exact = filters.q ? found.findIndex((i) => data.id[i] === filters.q) : -1;
  if (exact > 0) found.unshift(...found.splice(exact, 1));
  turnTo(0);
  if (found.length === 1 || exact >= 0) $("#cases .row").click();
  return new URLSearchParams(Object.entries(filters).filter(([, value]) => value)).toString();
}

function setFilters(filters) {
  for (const field of form.querySelectorAll("[name]")) field.value = filters[field.name] ?? "";
}

function turnTo(wanted) {
  page = wanted;
  const [start, end] = [page * PAGE, Math.min((page + 1) * PAGE, found.length)];
  $("#cases tbody").replaceChildren(...found.slice(start, end).map(caseRow));
  const cause = form.elements.group.value ? " with one cause" : "";
  $("#shown").textContent = found.length
    ? `${number(start + 1)} to ${number(end)} of ${number(found.length)}${cause}`
    : "No case matches.";
  $("#previous").disabled = page === 0;
  $("#next").disabled = end === found.length;
}

const badge = (run, i) =>
  make("span", { class: `badge ${slug(outcomeOf(run, i))}` }, run.status[i] ?? "no result");

function caseRow(i) {
  const toggle = make("button", { class: "link", "aria-expanded": false }, data.id[i]);
  const row = make("tr", { class: "row" },
    make("td", {}, toggle),
    make("td", {}, data.op[i]),
    make("td", {}, data.dtype[i]),
    make("td", { class: "number" }, data.elements[i] !== null && number(data.elements[i])),
    ...data.runs.map((run) => make("td", { class: "outcome" },
      badge(run, i), run.ulp[i] > 0 && make("small", {}, `${short(run.ulp[i])} ULP`))));
  row.addEventListener("click", () => {
    const open = toggle.getAttribute("aria-expanded") === "true";
    toggle.setAttribute("aria-expanded", !open);
    if (open) row.nextSibling.remove();
    else row.after(detailRow(i, row.cells.length));
  });
  return row;
}

function detailRow(i, width) {
  const accounts = data.runs.flatMap((run) => [
    make("p", {}, badge(run, i), " ", make("code", { class: "id" }, run.label), " ",
      run.seconds[i] && make("small", {}, `${short(run.seconds[i] * 1000)} ms`)),
    run.text[i] && make("pre", {}, data.texts[run.text[i]]),
    run.rerun[i] && make("div", { class: "command" },
      make("code", {}, run.rerun[i]), make("button", { class: "copy" }, "Copy")),
  ]);
  const place = data.place[i] && make("p", {}, make("small", {}, data.place[i]));
  return make("tr", { class: "detail" }, make("td", { colspan: width }, place, ...accounts));
}

function prepareCases() {
  const distinct = (values) => [...new Set(values)].filter(Boolean).slice(0, MOST_OPTIONS).sort();
  const failures = distinct(data.runs.flatMap((run) => distinct(everyCase.map((i) => failureOf(run, i)))));
  const { run, status, op, dtype } = form.elements;
  addOptions(run, data.runs.keys(), (r) => data.runs[r].label);
  addOptions(status, [...data.outcomes, ...(data.runs.length > 1 ? [DIFFER] : [])]);
  addOptions(status, failures, (name) => `failed: ${name}`);
  const inMatrix = [...document.querySelectorAll("tbody[data-op]")].map((row) => row.dataset.op);
  addOptions(op, distinct(inMatrix.concat(data.op)));
  addOptions(dtype, distinct(data.dtype));
  $("#cases thead").append(make("tr", {},
    ...["case", "operator", "dtype"].map((title) => make("th", {}, title)),
    make("th", { class: "number" }, "elements"),
    ...data.runs.map((each) => make("th", {}, each.label))));
}
