
// Events. Each changes the address, and the page is then drawn from that.

function draw() {
  showFilters();
  showCases();
  showPlots();
}

function go(section, state, options) {
  remember(section, state, options);
  draw();
}

function scrollToSection(section) {
  document.getElementById(section)?.scrollIntoView();
  const open = section === "cases" && view.case && $("#cases .detail");
  if (open) [open, open.previousSibling].forEach((row) => row?.scrollIntoView({ block: "nearest" }));
}

function followAddress({ scroll }) {
  const [section, state] = parsed(location.hash);
  view = state;
  typing = false;
  keepViewInLinks();
  draw();
  if (scroll) scrollToSection(section);
  try {
    history.replaceState("visited", "");
  } catch {
    // as in `remember`
  }
}

function followLink(link) {
  const [section, state] = parsed(link.getAttribute("href"));
  const inPlace = link.closest("#active");
  go(section, { plot: view.plot, ...state });
  if (!inPlace) scrollToSection(section);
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
  go("cases", refiltered({ page: page + step && page + step + 1 }));
  scrollToSection("cases");
}

const ACTIONS = {
  previous: () => turn(-1),
  next: () => turn(1),
  theme() {
    const { style } = document.documentElement;
    const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    style.colorScheme = (style.colorScheme || preferred) === "dark" ? "light" : "dark";
  },
};

document.addEventListener("click", (event) => {
  const control = event.target.closest("button, a[href]");
  if (control?.matches(".copy")) copy(control);
  else if (control?.matches("button")) ACTIONS[control.id]?.();
  else if (control && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    followLink(control);
  }
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  form.elements.q.focus();
});
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target: { name, value } }) => {
  go("cases", refiltered({ [name]: value }), { replace: typing && name === "q" });
  typing = name === "q";
});
form.elements.q.addEventListener("focus", () => setTimeout(searchIndex)); // ready for the first key
form.elements.q.addEventListener("blur", () => (typing = false));
$("#plot-op").addEventListener("change", ({ target }) => go("accuracy", { ...view, plot: target.value }));
// On Back and Forward the browser restores the scroll position. An address typed in has none.
addEventListener("popstate", ({ state }) => followAddress({ scroll: !state }));

prepareFilters();
prepareCases();
preparePlots();
document.body.classList.add("ready");
document.querySelectorAll(".scroll").forEach(addScrollCues);
followAddress({ scroll: true });
