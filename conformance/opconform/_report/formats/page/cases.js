
// The list of cases. Only one page of rows is in the document at a time.

const PAGE = 50;
const orders = new Map();
let page = 0;

// By outcome, then by severity, and then in the order of the groups.
function gravity(run, i) {
  const { outcomes, severities, groups } = data;
  const severity = run.severity[i] ? severities.indexOf(run.severity[i]) : severities.length;
  const grade = outcomes.indexOf(run.outcome[i]) * (severities.length + 1) + severity;
  return grade * (groups.length + 1) + (run.group[i] ?? 0);
}

const SORT_KEYS = new Map([
  ["error", (run, i) => -(run.error[i] ?? -1)],
  ["seconds", (run, i) => -(run.seconds[i] ?? -1)],
  ["elements", (_, i) => data.elements[i] ?? Number.MAX_VALUE],
]);

function ordered({ sort, run }) {
  const name = `${sort} ${run}`;
  if (!orders.has(name)) {
    const key = SORT_KEYS.get(sort) ?? gravity;
    const runs = data.runs[+run] && run ? [data.runs[+run]] : data.runs;
    const keys = everyCase.map((i) => Math.min(...runs.map((each) => key(each, i))));
    orders.set(name, everyCase.slice().sort((a, b) => keys[a] - keys[b]));
  }
  return orders.get(name);
}

function showCases() {
  const found = matching(ordered(view), view);
  const exact = view.q ? found.findIndex((i) => data.id[i] === view.q) : -1;
  if (exact > 0) found.unshift(...found.splice(exact, 1));
  const named = view.case ? found.findIndex((i) => data.id[i] === view.case) : -1;
  const opened = named < 0 && (found.length === 1 || exact >= 0) ? 0 : named;
  const wanted = named >= 0 ? Math.floor(named / PAGE) : (parseInt(view.page) || 1) - 1;
  page = Math.max(0, Math.min(wanted, Math.ceil(found.length / PAGE) - 1));
  const [start, end] = [page * PAGE, Math.min((page + 1) * PAGE, found.length)];
  const rows = found.slice(start, end).map(caseRow);
  const nothing = () => make("tr", { class: "detail" },
    make("td", { colspan: columnCount() }, make("p", {}, "No case fits all of these filters."), ...waysOut()));
  $("#cases tbody").replaceChildren(...(rows.length ? rows : [nothing()]));
  if (rows[opened - start]) toggle(rows[opened - start], found[opened]);
  $("#shown").textContent = found.length
    ? `${number(start + 1)} to ${number(end)} of ${number(found.length)}`
    : "No case matches.";
  const missing = data.runs.reduce((sum, run, r) => sum + (!view.run || +view.run === r ? run.missing : 0), 0);
  if (view.status === "not run" && missing) {
    $("#shown").append(` (${number(missing)} have no result, and are listed only if another backend has them)`);
  }
  $("#previous").disabled = page === 0;
  $("#next").disabled = end === found.length;
}

const columnCount = () => $("#cases thead tr").cells.length;

function verdict(run, i) {
  const severity = run.severity[i];
  return [
    make("span", { class: `badge ${slug(run.outcome[i])}` }, run.status[i] ?? "no result"),
    severity && make("span", { class: `severity ${severity}` }, severity),
  ];
}

function caseRow(i) {
  const several = data.runs.length > 1;
  const row = make("tr", { class: "row" },
    make("td", {}, make("button", { class: "link", "aria-expanded": false }, data.id[i])),
    ...data.runs.map((run) => make("td", { class: "outcome" },
      several && make("small", { class: "narrow" }, run.label),
      ...verdict(run, i), run.error[i] > 0 && make("small", {}, run.accuracy[i]))),
    make("td", { class: "wide" }, data.op[i]),
    make("td", { class: "wide" }, data.dtype[i]),
    make("td", { class: "wide number" }, data.elements[i] !== null && number(data.elements[i])));
  row.addEventListener("click", () => {
    const name = toggle(row, i) ? data.id[i] : "";
    remember("cases", { ...view, page: page && page + 1, case: name, point: "" }, { replace: true });
  });
  return row;
}

// Returns whether the row is now open.
function toggle(row, i) {
  const button = row.querySelector("button");
  const open = button.getAttribute("aria-expanded") !== "true";
  button.setAttribute("aria-expanded", open);
  if (open) row.after(detailRow(i));
  else row.nextSibling.remove();
  return open;
}

function account(run, i) {
  const measures = [run.accuracy[i], run.seconds[i] && `the case took ${short(run.seconds[i] * 1000)} ms`];
  const [name, n] = run.group[i] === null ? ["reason", run.reason[i]] : ["group", run.group[i]];
  const alike = n !== null && address("cases", { [name]: String(n), plot: view.plot });
  return [
    make("p", {}, make("code", { class: "id" }, run.label), " ", ...verdict(run, i), " ",
      make("small", {}, measures.filter(Boolean).join("; "))),
    run.text[i] && make("pre", {}, data.texts[run.text[i]]),
    run.worst[i] && make("pre", {}, `nearest to the bound is ${run.worst[i]}`),
    run.rerun[i] && make("div", { class: "command" },
      make("code", {}, run.rerun[i]), make("button", { class: "copy" }, "Copy")),
    alike && make("p", {}, make("a", { href: alike }, "List the cases like it")),
  ];
}

function detailRow(i) {
  const facts = [data.op[i], data.dtype[i], data.place[i]].filter(Boolean).join(", ");
  return make("tr", { class: "detail" }, make("td", { colspan: columnCount() },
    pointNote(i), make("p", {}, make("small", {}, facts)), ...data.runs.flatMap((run) => account(run, i))));
}

function prepareCases() {
  $("#cases thead").append(make("tr", {},
    make("th", {}, "case"),
    ...data.runs.map((run) => make("th", {}, run.label)),
    ...["operator", "dtype"].map((title) => make("th", {}, title)),
    make("th", { class: "number" }, "elements")));
}
