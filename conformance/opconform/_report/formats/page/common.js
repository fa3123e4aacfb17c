// The scripts of this folder are joined into one module. None of them turns text into markup.

const $ = (selector) => document.querySelector(selector);
const number = (value) => value.toLocaleString("en");
const slug = (name) => name.replaceAll(" ", "-");
const SVG_TAGS = new Set(["svg", "line", "text", "circle", "rect", "path", "title", "svg:a"]);

function make(tag, attributes, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.replace("svg:", ""))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean));
  return element;
}

function short(value) {
  const size = Math.abs(value);
  const plain = size === 0 || (size >= 1e-3 && size < 1e4);
  return plain ? String(+value.toPrecision(4)) : value.toExponential(1).replace(/(\.0)?e\+?/, "e");
}

function addOptions(select, values, label = (value) => value) {
  for (const value of values) select.add(new Option(label(value), value));
}

async function unpack(encoded) {
  const binary = atob(encoded);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

const data = await unpack($("#data").textContent);
