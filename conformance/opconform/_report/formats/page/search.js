
// What a word in the search box matches. A status, a severity or a dtype matches only itself.

const KEYWORDS = new Set(data.keywords.map(slug));
const DTYPES = new Set(data.dtypes);
let index;

function searchIndex() {
  const name = (i) => [data.id[i], data.op[i], data.dtype[i], data.place[i]].join(" ");
  return (index ??= {
    names: data.id.map((_, i) => name(i).toLowerCase()),
    texts: data.texts.map((text) => text.toLowerCase()),
  });
}

function textTest(words) {
  const { names, texts } = searchIndex();
  const inText = texts.map((text) => text.includes(words));
  return (run, i) => names[i].includes(words) || inText[run.text[i]] || run.status[i]?.startsWith(words);
}

function keywordTest(word) {
  const outcome = word === "fail" ? "failed" : data.keywords.find((each) => slug(each) === word);
  return (run, i) => run.outcome[i] === outcome || run.status[i] === word || run.severity[i] === word;
}

function dtypeTest(word) {
  const { names } = searchIndex();
  const whole = new RegExp(`(?<![a-z])${word}(?![a-z0-9])`);
  return (_, i) => whole.test(names[i]);
}

function wordTest(word) {
  if (word.startsWith('"')) return textTest(word.replaceAll('"', ""));
  if (KEYWORDS.has(word)) return keywordTest(word);
  return DTYPES.has(word) ? dtypeTest(word) : textTest(word);
}

function searchTest(query) {
  const words = query.toLowerCase().match(/"[^"]*"?|known failure|not run|\S+/g) ?? [];
  const tests = words.map((word) => wordTest(word.startsWith('"') ? word : slug(word)));
  return (run, i) => data.id[i] === query || tests.every((test) => test(run, i));
}
