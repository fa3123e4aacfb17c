
// The address holds the whole view, as "#section?name=value&...", so Back, reload and links keep it.

let view = {};
// Keys typed one after another make one step of the history.
let typing = false;

function address(section, state) {
  const query = String(new URLSearchParams(Object.entries(state).filter(([, value]) => value)));
  return `#${section}${query && "?"}${query}`;
}

function parsed(hash) {
  const [, section, query] = hash.match(/^#?([^?]*)\??(.*)$/s);
  return [section || (query && "cases"), Object.fromEntries(new URLSearchParams(query))];
}

function remember(section, state, { replace = false } = {}) {
  view = state;
  typing = false;
  const hash = address(section, state);
  try {
    history[replace || hash === location.hash ? "replaceState" : "pushState"]("visited", "", hash);
  } catch {
    // A sandboxed frame may not change its address.
  }
  keepViewInLinks();
}

function keepViewInLinks() {
  for (const link of document.querySelectorAll("nav a, a.section")) {
    link.setAttribute("href", address(parsed(link.getAttribute("href"))[0], view));
  }
}

// The view with other filters, and so without the page and the case that were open.
const refiltered = (changes) => ({ ...view, page: "", case: "", point: "", ...changes });
