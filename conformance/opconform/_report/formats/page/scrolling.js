
// Above and below a table that is larger than its box, what lies out of view.

function addScrollCues(box) {
  const button = (step) => {
    const control = make("button", { type: "button", class: "link" });
    control.addEventListener("click", () => box.scrollBy({ left: step * box.clientWidth * 0.6 }));
    return control;
  };
  const [back, on] = [button(-1), button(1)];
  const cue = make("div", { class: "cue" }, back, on);
  const below = make("p", { class: "cue lead" });
  box.before(cue);
  box.after(below);

  function describe(control, titles, before, after) {
    const failing = titles.filter((title) => title.matches(".failed")).length;
    const columns = `${titles.length} more ${titles.length === 1 ? "column" : "columns"}`;
    control.textContent = titles.length ? `${before}${columns}${failing ? `, ${failing} with failures` : ""}${after}` : "";
    control.classList.toggle("failed", failing > 0);
    control.disabled = !titles.length;
  }

  function update() {
    const edge = (element) => element.getBoundingClientRect();
    const { left, right, bottom } = edge(box);
    const fixed = box.querySelector("thead .op");
    const titles = [...box.querySelectorAll("thead th:not(.op)")];
    cue.hidden = box.scrollWidth <= box.clientWidth + 1;
    describe(back, titles.filter((title) => edge(title).left < (fixed ? edge(fixed).right : left) - 2), "← ", "");
    describe(on, titles.filter((title) => edge(title).right > right + 2), "", " →");
    const rows = [...box.querySelectorAll("tbody[data-op]")].filter((row) => edge(row).bottom > bottom + 2);
    below.hidden = box.scrollHeight <= box.clientHeight + 1;
    below.textContent = rows.length ? `↓ ${number(rows.length)} more in the table` : "\u00a0";
  }

  box.addEventListener("scroll", update, { passive: true });
  // In a frame of its own, since showing a cue may change the sizes that are observed.
  const observer = new ResizeObserver(() => requestAnimationFrame(update));
  observer.observe(box);
  observer.observe(box.firstElementChild);
}
