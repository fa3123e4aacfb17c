/* What is wrong with the layout of the open page, in words. */
async () => {
  await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
  const faults = [];
  const article = document.querySelector("article");
  // The theme hides what sticks out of the article, so the page's own width would not tell.
  const page = document.documentElement;
  const width = Math.max(page.scrollWidth, article.getBoundingClientRect().left + article.scrollWidth);
  if (width > page.clientWidth) faults.push(`the page is ${width} px wide`);

  for (const box of article.querySelectorAll("*")) {
    const cut = box.scrollWidth > box.clientWidth + 1 && getComputedStyle(box).overflowX !== "visible";
    const cue = (box.closest("[class*=highlight-]") ?? box).previousElementSibling;
    if (cut && !(cue?.checkVisibility() && cue.innerText.includes("→"))) faults.push(`cut with no cue: ${box.innerText.slice(0, 40)}`);
  }

  const walker = document.createTreeWalker(article, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const text = walker.currentNode;
    for (const found of text.data.matchAll(/(?<![\w-])(-inf\b|-?\d[\d.]*(e[-+]?\d+)?)/g)) {
      const range = document.createRange();
      range.setStart(text, found.index);
      range.setEnd(text, found.index + found[0].length);
      const lines = new Set([...range.getClientRects()].filter((r) => r.width).map((r) => Math.round(r.top)));
      if (lines.size > 1) faults.push(`broken number: ${found[0]}`);
    }
  }
  return faults;
}
