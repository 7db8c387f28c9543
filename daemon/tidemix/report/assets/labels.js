// The words and marks on the river. Where there is no room for all, the largest topics win.

const KINDS = {
  new: { verb: "new", sign: "M-3.5 0h7M0-3.5v7" },
  split: { verb: "split", sign: "M-4 0h3l4-3M-1 0l4 3" },
  merge: { verb: "merged", sign: "M4 0h-3l-4-3M1 0l-4 3" },
  die: { verb: "ended", sign: "M-2.7-2.7l5.4 5.4M-2.7 2.7l5.4-5.4" },
};
const LANES = 2;
const LANE_HEIGHT = 19;
const MOST_MARKS = 40;

const mark = (kind, attributes = {}) =>
  svg("g", { class: `mark ${kind}`, ...attributes },
    svg("circle", { r: 7.5 }),
    svg("path", { d: KINDS[kind].sign }));
const icon = (kind) =>
  svg("svg", { class: "icon", viewBox: "-9 -9 18 18", "aria-hidden": true }, mark(kind));

/** The middle of the tallest stretch of a band that is `width` long, and its height. */
function roomiest(cells, width) {
  let best = { height: 0 };
  for (let from = 0, to = 0; from < cells.length; from++) {
    while (to < cells.length && cells[to].x - cells[from].x < width) to++;
    if (to === cells.length) break;
    const stretch = cells.slice(from, to + 1);
    const top = greatest(stretch.map((cell) => cell.top));
    const height = -greatest(stretch.map((cell) => -cell.bottom)) - top;
    if (height > best.height) best = { height, x: (cells[from].x + cells[to].x) / 2, y: top + height / 2 };
  }
  return best;
}

/** A band's words inside it, as large and as many as fit. */
function bandLabel({ topic, cells, head, tail, peak }) {
  const body = [head, ...cells, tail].filter((cell) => !cell.joins);
  if (tail.x - head.x < 30) return null;
  for (const [length, size] of [[3, 15], [3, 13], [3, 11], [2, 11], [1, 11], [1, 9]]) {
    const text = topic.name(peak, length);
    const { height, x, y } = roomiest(body, textWidth(text, size) + 16);
    if (height >= size * (size > 11 ? 1.5 : 0.9)) {
      return svg("text", { class: "name", x, y, "font-size": size }, text);
    }
  }
  return null;
}

/** Where an event's mark goes: on a tip, at a fork or at a confluence. */
function eventPoint({ kind, before, after }, bands) {
  const opens = kind === "new" || kind === "merge";
  const band = bands.get(opens ? after[0] : before[0]);
  if (!band) return null;
  const cell = opens ? band.cells[0] : band.cells.at(-1);
  return { x: cell.x, y: (cell.top + cell.bottom) / 2, size: band.topic.shareAt(band.peak) };
}

function eventWords({ kind, period, before, after }) {
  if (kind === "split") return after.map((topic) => topic.name(period, 1)).join(" / ");
  if (kind === "merge") return before.map((topic) => topic.name(period, 1)).join(" + ");
  return [...before, ...after][0].name(period, 2);
}

/** Marks for the events, and for as many as fit, words on the banks with a line to the mark. */
function drawEvents(events, { bands, box }) {
  const points = events.flatMap((event) => {
    const point = eventPoint(event, bands);
    return point ? [{ event, ...point }] : [];
  });
  const marked = [];
  for (const point of points.sort((a, b) => b.size - a.size)) {
    const clear = marked.every(({ x, y }) => Math.hypot(x - point.x, y - point.y) > 20);
    if (clear && marked.length < MOST_MARKS) marked.push(point);
  }
  const callouts = [];
  return marked.map((point) =>
    svg("g", { class: "event", "data-topic": point.event.topic.id },
      drawCallout(point, callouts, box),
      mark(point.event.kind, { transform: `translate(${point.x} ${point.y})` })));
}

/** Find a lane where neither the words nor the line cross those of the callouts `placed`. */
function drawCallout({ event, x, y }, placed, box) {
  const { verb } = KINDS[event.kind];
  const words = shorten(eventWords(event), 12, 190);
  const width = textWidth(`${verb} ${words}`, 12) + 8;
  const above = y < box.top + box.height / 2;
  const covers = (callout, at) => callout.left - 6 < at && at < callout.left + callout.width + 6;
  const clash = (a, b) => {
    if (a.lane !== b.lane) return a.lane < b.lane ? covers(a, b.x) : covers(b, a.x);
    return covers(a, b.left) || covers(b, a.left);
  };
  const spot = range(0, LANES)
    .flatMap((lane) => [x, x - width].map((left) => ({ above, lane, left, width, x })))
    .filter(({ left }) => left >= 0 && left + width <= box.width)
    .find((each) => !placed.some((other) => other.above === above && clash(each, other)));
  if (!spot) return null;
  placed.push(spot);
  const offset = (spot.lane + 0.6) * LANE_HEIGHT;
  const level = above ? box.top - offset : box.top + box.height + offset;
  const flipped = spot.left < x;
  return [
    svg("path", { class: "leader", d: `M${x} ${y}V${level + (above ? -6 : 6)}` }),
    svg("text", { x: x + (flipped ? -5 : 5), y: level, "text-anchor": flipped ? "end" : "start" },
      svg("tspan", { class: "verb" }, `${verb} `), words),
  ];
}
