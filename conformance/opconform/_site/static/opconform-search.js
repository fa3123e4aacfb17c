/* Puts an operator's page first when the query is one of its names, however that is written. */
"use strict";

const OperatorSearch = (() => {
  // How well a name fits the query, from best to worst.
  const OWN = 6; // softmax_v2
  const OWN_FOLDED = 5; // softmaxv2
  const QUALIFIED = 4; // torch.softmax, for torch.softmax
  const BARE = 3; // softmax, for torch.softmax
  const RELATED = 2; // SoftmaxV3, for softmax_v2
  const PART = 1; // softmax, for log_softmax_v2

  // Sphinx gives 100 to an entry of the index, 16 to a title and 11 to a part of a function's name.
  const NAMED_SCORE = 1000;
  const PART_SCORE = 14;

  const fold = (name) => name.toLowerCase().replace(/[^\p{Letter}\p{Number}]/gu, "");

  /* Without the library's decoration: torch.nn.Softmax, aten::add.Tensor, aclnnInplaceAdd. */
  const bare = (name) => {
    const aten = name.match(/\baten(?:\.|::)(\w+)/i);
    const last = aten ? aten[1] : name.split(/\.|::/).pop();
    return last.replace(/^(aclnn_?(inplace)?|_np[ix]?_|_contrib_)|GetWorkspaceSize$|\(.*/gi, "");
  };

  /* Also without a version, and with one word for a gradient. */
  const root = (name) =>
    fold(bare(name).replace(/(_d|(?<=[a-z\d])D)$/, ""))
      .replace(/v\d+(?=d?$|grad|backward)/, "")
      .replace(/^backward(.+)/, "$1grad")
      .replace(/(backward(data)?|bwd|gradient)$/, "grad");

  /* Whether the query starts at one of the name's words, and is more than a word's first letters. */
  const isPart = (query, name) => {
    const words = name.toLowerCase().split("_");
    const starts = (_, i) => fold(words.slice(i).join("")).startsWith(query);
    return words.includes(query) || (query.length > 3 && words.some(starts));
  };

  const forms = (text) => ({ text, folded: fold(text), bare: fold(bare(text)), root: root(text) });

  const fit = (query, name, isOwn) => {
    const same = name.folded === query.folded;
    if (same && isOwn) return name.text === query.text ? OWN : OWN_FOLDED;
    if (same && name.bare !== name.folded) return QUALIFIED;
    if (name.bare === query.bare) return BARE;
    if (name.root === query.root) return RELATED;
    return isOwn && isPart(query.folded, name.text) ? PART : 0;
  };

  /* A page's best name, and its rank: numbers that are compared in turn, the larger first. */
  const match = (query, page) => {
    const names = page.names
      .map(({ name, group }) => ({ name: name.text, group, fit: fit(query, name, group === 0) }))
      .sort((a, b) => b.fit - a.fit);
    const best = names[0];
    const fitting = names.filter((each) => each.fit === best.fit);
    // Max is ONNX's word for maximum, and max is PyTorch's for reduce_max.
    const spelled = names.find((each) => each.name === query.text);
    const rank = [
      best.fit,
      page.root === query.root,
      Boolean(spelled) && /[A-Z]/.test(query.text),
      -best.group,
      fitting.length,
      -page.title.length,
    ];
    return { page, name: (spelled ?? best).name, rank };
  };

  const byRank = (a, b) => a.rank.map((x, i) => b.rank[i] - x).find((gap) => gap !== 0) ?? 0;

  /* A function that gives the pages that a query names, the best first. */
  const finder = (data) => {
    const pages = data.map((page) => ({
      ...page,
      root: root(page.title),
      names: [page.own, ...page.foreign].flatMap((texts, group) =>
        texts.map((text) => ({ name: forms(text), group })),
      ),
    }));
    return (text) => {
      const query = forms(text.trim());
      const matches = query.root ? pages.map((page) => match(query, page)) : [];
      return matches.filter((each) => each.rank[0]).sort(byRank);
    };
  };

  /* Sphinx's results are [page, title, anchor, remark, score, file, kind], with the best last. */
  const merge = (results, found) => {
    const ours = found.map(({ page, name, rank }, place) => {
      const score = rank[0] === PART ? PART_SCORE - place / found.length : NAMED_SCORE - place;
      const remark = fold(name) === fold(page.title) ? page.summary : `${name}: ${page.summary}`;
      return [page.page, page.title, "", remark || "operator", score, "", "title"];
    });
    const listed = new Set(found.map((each) => each.page.page));
    const others = results.filter(([page, , anchor]) => anchor || !listed.has(page));
    // Sphinx ranks the minor entries of the index last whatever their score, so nothing is sorted.
    const named = ours.filter((each) => each[4] > PART_SCORE).reverse();
    const parts = ours.filter((each) => each[4] <= PART_SCORE).reverse();
    const cut = others.findLastIndex((each) => each[4] <= PART_SCORE) + 1;
    return [...others.slice(0, cut), ...parts, ...others.slice(cut), ...named];
  };

  // Sphinx has a hook to score results, but none to add one.
  const data = document.getElementById("opconform-names");
  if (data && typeof Search !== "undefined") {
    const find = finder(JSON.parse(data.textContent));
    const search = Search._performSearch;
    Search._performSearch = (query, ...rest) => merge(search(query, ...rest), find(query));
  }
  return { finder };
})();
