
// The filters of the list of cases. Each one that is set is shown, with a link that removes it.

const MOST_OPTIONS = 1000;
const DIFFER = "backends differ";
const form = $("#filters");
const everyCase = data.id.map((_, i) => i);

const differs = (i) => data.runs.some((run) => run.outcome[i] !== data.runs[0].outcome[i]);
const onBackend = (run) => (data.runs.length > 1 ? ` (on ${data.runs[run].label})` : "");
const described = (list) => (n) => (list[n]?.words ? list[n].words + onBackend(list[n].run) : n);

// `test` makes, from the filter's value, a test of one run's result for one case.
const FILTERS = {
  q: { label: "search", test: searchTest },
  run: { label: "backend", test: (r) => (run) => run === data.runs[r], words: (r) => data.runs[r]?.label ?? r },
  status: {
    label: "status",
    test: (status) => (run, i) =>
      status === DIFFER ? differs(i) : run.outcome[i] === status || run.status[i] === status,
  },
  severity: { label: "severity", test: (severity) => (run, i) => run.severity[i] === severity },
  op: { label: "operator", test: (op) => (_, i) => data.op[i] === op },
  dtype: { label: "dtype", test: (dtype) => (_, i) => data.dtype[i] === dtype },
  group: { label: "cause", test: (n) => (run, i) => run.group[i] === +n, words: described(data.groups) },
  reason: { label: "reason", test: (n) => (run, i) => run.reason[i] === +n, words: described(data.reasons) },
};

const activeFilters = (state) => Object.keys(FILTERS).filter((name) => state[name]);

// A case is listed if one backend's result fits every filter.
function matching(cases, state) {
  const tests = activeFilters(state).map((name) => FILTERS[name].test(state[name]));
  if (!tests.length) return cases.slice();
  return cases.filter((i) => data.runs.some((run) => tests.every((test) => test(run, i))));
}

const without = (name) => address("cases", refiltered({ [name]: "" }));

function showFilters() {
  for (const field of form.elements) {
    const value = view[field.name] ?? "";
    if (field.value !== value) field.value = value; // or the caret would jump
    if (field.selectedIndex < 0) field.selectedIndex = 0;
  }
  const chips = activeFilters(view).map((name) => {
    const { label, words = String } = FILTERS[name];
    const link = { class: "filter", href: without(name), title: `Remove: ${words(view[name])}` };
    return make("a", link, make("span", {}, make("small", {}, `${label} `), words(view[name])), "✕");
  });
  const clear = make("a", { id: "clear", href: address("cases", { plot: view.plot }) }, "Clear all");
  $("#active").replaceChildren(...chips, ...(chips.length ? [clear] : []));
}

// For an empty list: the filters whose removal would bring cases back.
function waysOut() {
  return activeFilters(view).flatMap((name) => {
    const count = matching(everyCase, { ...view, [name]: "" }).length;
    const words = `${number(count)} without the ${FILTERS[name].label} filter`;
    return count ? [make("p", {}, make("a", { href: without(name) }, words))] : [];
  });
}

function prepareFilters() {
  const distinct = (values) => [...new Set(values)].filter(Boolean).slice(0, MOST_OPTIONS).sort();
  const occurring = (column) => distinct(data.runs.flatMap((run) => distinct(run[column])));
  const { run, status, severity, op, dtype } = form.elements;
  addOptions(run, data.runs.keys(), (r) => data.runs[r].label);
  addOptions(status, [...data.outcomes, ...(data.runs.length > 1 ? [DIFFER] : [])]);
  const exact = occurring("status").filter((name) => !data.outcomes.includes(name));
  addOptions(status, exact, (name) => `only ${name}`);
  const severities = occurring("severity");
  addOptions(severity, data.severities.filter((name) => severities.includes(name)));
  severity.hidden = !severities.length;
  const inMatrix = [...document.querySelectorAll("tbody[data-op]")].map((row) => row.dataset.op);
  addOptions(op, distinct(inMatrix.concat(data.op)));
  addOptions(dtype, distinct(data.dtype));
}
