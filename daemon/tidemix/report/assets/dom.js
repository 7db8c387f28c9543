// Building elements. Strings only ever become text nodes, so users' words cannot become markup.

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const sum = (values) => values.reduce((total, value) => total + value, 0);
const greatest = (values) => values.reduce((most, value) => Math.max(most, value), -Infinity);
const range = (from, to) => Array.from({ length: Math.max(0, to - from) }, (_, i) => from + i);

/** The index of the last item that passes `test`, where all that pass come first; else 0. */
function lastPassing(items, test) {
  let [low, high] = [0, items.length - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (test(items[middle])) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** Children may be nested in arrays, and falsy ones are left out. */
function fill(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(Infinity)) if (child) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

/** Attributes named `on…` are listeners, and those named `--…` are CSS variables. */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value);
  }
  return fill(element, children);
}

const html = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const note = (...text) => html("p", { class: "note" }, text);

/** Fill anew, keeping the scroll position and the focus, which is found again by `data-key`. */
function refill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  const { scrollTop } = element;
  fill(element, children).scrollTop = scrollTop;
  if (key) element.querySelector(`[data-key="${key}"]`)?.focus({ preventScroll: true });
}

const ruler = document.createElement("canvas").getContext("2d");
const FONT = getComputedStyle(document.body).fontFamily;

function textWidth(text, size) {
  ruler.font = `600 ${size}px ${FONT}`;
  return ruler.measureText(text).width;
}

function shorten(text, size, width) {
  const letters = [...text];
  if (textWidth(text, size) <= width) return text;
  const cut = (length) => `${letters.slice(0, length).join("")}…`;
  return cut(lastPassing(range(0, letters.length), (n) => textWidth(cut(n), size) <= width));
}

const pointerX = (event, element) => event.clientX - element.getBoundingClientRect().left;

function showTooltip(event, ...lines) {
  const tooltip = fill(byId("tooltip"), lines);
  tooltip.hidden = !lines.length;
  tooltip.style.left = `${Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20)}px`;
  tooltip.style.top = `${event.clientY + 18}px`;
}

/** List the generations in `select` and return the chosen one: the newest, until one is picked. */
function pickGeneration(select, generations) {
  const picked = generations.find((each) => `${each.generation}` === select.dataset.picked);
  const chosen = picked ?? generations.at(-1);
  const option = ({ generation }) =>
    html("option", { value: generation }, `Generation ${generation}`);
  fill(select, generations.map(option)).value = chosen?.generation;
  select.hidden = generations.length < 2;
  return chosen;
}
