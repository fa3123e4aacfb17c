"use strict";

// Sphinx stops highlighting when a word, such as exp, is found in the title of a theme's icon.
for (const title of document.querySelectorAll("svg title")) title.classList.add("nohighlight");

// Say so where a table or an example is wider than the page, and let the keyboard scroll it.
for (const box of document.querySelectorAll(".table-wrapper, .highlight > pre")) {
  const cue = document.createElement("div");
  cue.className = "opc-cue";
  const update = () => {
    const left = box.scrollLeft > 1;
    const right = box.scrollWidth - box.clientWidth - box.scrollLeft > 1;
    box.classList.toggle("opc-cut-left", left);
    box.classList.toggle("opc-cut-right", right);
    if (left || right) {
      cue.textContent = `${left ? "← " : ""}scroll for more${right ? " →" : ""}`;
      box.tabIndex = 0;
      if (!cue.isConnected) (box.closest("[class*=highlight-]") ?? box).before(cue);
    } else {
      box.removeAttribute("tabindex");
      cue.remove();
    }
  };
  box.addEventListener("scroll", update, { passive: true });
  new ResizeObserver(update).observe(box);
}
