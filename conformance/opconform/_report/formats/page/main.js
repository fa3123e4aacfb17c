
// Events. The filters are kept after "#?" in the address, so that a view can be sent to someone.

function refresh(remember = "replaceState") {
  const query = applyFilters();
  try {
    history[remember](null, "", query ? `#?${query}` : "#cases");
  } catch {
    // A sandboxed frame may not change its address.
  }
}

function followAddress() {
  if (!location.hash.startsWith("#?")) return;
  setFilters(Object.fromEntries(new URLSearchParams(location.hash.slice(2))));
  applyFilters();
  $("#cases").scrollIntoView();
}

// An element's data attributes, with those of its cell and its rows, are the filters it stands for.
function listCases(element) {
  const sources = [element.closest("tbody"), element.closest("td"), element];
  const filters = Object.assign({}, ...sources.map((source) => source?.dataset));
  if (!Object.keys(filters).length) return;
  setFilters(filters);
  refresh("pushState");
  $("#cases").scrollIntoView();
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected"; // over plain HTTP there is no clipboard
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function turn(step) {
  turnTo(page + step);
  $("#cases").scrollIntoView();
}

const ACTIONS = {
  previous: () => turn(-1),
  next: () => turn(1),
  clear() {
    setFilters({});
    refresh();
  },
  theme() {
    const { style } = document.documentElement;
    const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    style.colorScheme = (style.colorScheme || preferred) === "dark" ? "light" : "dark";
  },
};

document.addEventListener("click", ({ target }) => {
  const control = target.closest("button, circle");
  if (control?.matches(".copy")) copy(control);
  else if (control) (ACTIONS[control.id] ?? listCases)(control);
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  form.elements.q.focus();
});
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  if (target.name === "run") form.elements.group.value = ""; // each run numbers its own causes
  refresh();
});
form.elements.q.addEventListener("focus", () => setTimeout(searchIndex)); // ready for the first key
addEventListener("hashchange", followAddress);

prepareCases();
preparePlots();
applyFilters();
document.body.classList.add("ready");
followAddress();
