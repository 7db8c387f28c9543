// Where the river's bands lie. Periods stand side by side, so silences take up no room.

const NARROWEST_COLUMN = 5;
const WIDEST_GAP = 9;

/** Top to bottom: heirs lie where their parents lay, and topics that will merge lie together. */
function stackingOrder(topics) {
  const families = new Map();
  for (const topic of topics) {
    const [main, ...others] = topic.parents;
    const family = families.get(main) ?? [];
    for (const other of others.filter((each) => families.get(each) !== family)) {
      const joining = families.get(other);
      if (family.indexOf(main) < family.length / 2) family.reverse();
      if (joining.indexOf(other) >= joining.length / 2) joining.reverse();
      for (const member of joining) {
        family.push(member);
        families.set(member, family);
      }
    }
    family.splice(family.indexOf(main) + 1, 0, topic);
    families.set(topic, family);
  }
  // Old families run down the middle, and newcomers join at the banks, where they disturb least.
  const banks = [[], []];
  [...new Set(families.values())].forEach((family, index) => banks[index % 2].push(family));
  return [...banks[0].reverse(), ...banks[1]].flat();
}

/** A topic's mean share in each column of `pooled` periods. Heirs start where parents stop. */
function poolShares(topic, view, pooled, columns) {
  const [first, end] = [Math.max(topic.first, view.from), Math.min(topic.end, view.to)];
  const columnOf = (period) =>
    period === view.to ? columns : Math.round((period - view.from) / pooled);
  const firstColumn = Math.min(columnOf(first), columns - 1);
  const endColumn = Math.max(columnOf(end), firstColumn + 1);
  const cells = range(firstColumn, endColumn).map((column) => {
    const from = column === firstColumn ? first : view.from + column * pooled;
    const to = column === endColumn - 1 ? end : view.from + (column + 1) * pooled;
    const shares = topic.shares.slice(from - topic.first, to - topic.first);
    return { column, share: sum(shares) / Math.max(shares.length, Math.floor(pooled)) };
  });
  return { topic, cells };
}

/**
 * Lay the periods of `view` out in `box`. Each band gets `cells`, {x, top, bottom} from left to
 * right, and a `head` and a `tail` of the same form: a tip, or its part of a relative's edge.
 */
function layOut(order, view, box) {
  const periods = view.to - view.from;
  const count = clamp(Math.floor(box.width / NARROWEST_COLUMN), 1, periods);
  const step = box.width / count;
  const shown = order.filter((topic) => topic.first < view.to && topic.end > view.from);
  const bands = new Map(shown.map((t) => [t, poolShares(t, view, periods / count, count)]));

  const columns = range(0, count).map(() => []);
  for (const { cells } of bands.values()) cells.forEach((cell) => columns[cell.column].push(cell));
  const crowd = greatest(columns.map((cells) => cells.length));
  const gap = Math.min(WIDEST_GAP, (0.22 * box.height) / crowd);
  const totals = columns.map((cells) => sum(cells.map((cell) => cell.share)));
  const room = (column) => (box.height - gap * columns[column].length) / totals[column];
  const scale = Math.min(1e6, ...range(0, count).map(room));
  columns.forEach((cells, column) => {
    let y = box.top + (box.height - totals[column] * scale - gap * (cells.length - 1)) / 2;
    for (const cell of cells) {
      Object.assign(cell, { x: (column + 0.5) * step, top: y, bottom: y + cell.share * scale });
      y = cell.bottom + gap;
    }
  });

  // Where a band with no relatives comes to a point: between its neighbours in that column.
  const reached = columns.map((cells) => (cells[0]?.top ?? box.top + box.height / 2) - gap / 2);
  const tip = (column) => ({ x: (column + 0.5) * step, top: reached[column], bottom: reached[column] });
  for (const band of bands.values()) {
    const { topic, cells } = band;
    const [first, last] = [cells[0], cells.at(-1)];
    band.head = first.column > 0 ? tip(first.column - 1) : { ...first, x: 0 };
    band.tail = last.column < count - 1 ? tip(last.column + 1) : { ...last, x: box.width };
    band.peak = topic.peakWithin(view.from, view.to);
    cells.forEach((cell) => (reached[cell.column] = cell.bottom + gap / 2));
  }
  for (const band of bands.values()) joinRelatives(band, bands);
  return { bands, box, x: (period) => ((period - view.from) / periods) * box.width };
}

/** Share a band's last edge among those it splits into, and its first among those it merges. */
function joinRelatives(band, bands) {
  const [first, last] = [band.cells[0], band.cells.at(-1)];
  const laid = (topics, state) => topics.filter(state).flatMap((topic) => bands.get(topic) ?? []);
  const heirs = laid(band.topic.children, (child) => child.state === "split")
    .filter(({ cells }) => cells[0].column === last.column + 1);
  const sources = laid(band.topic.parents, () => band.topic.state === "merge")
    .filter(({ cells }) => cells.at(-1).column === first.column - 1);

  function divide(edge, relatives, end, cellOf) {
    const total = sum(relatives.map((each) => cellOf(each).share)) || 1;
    let { top } = edge;
    for (const relative of relatives.sort((a, b) => cellOf(a).top - cellOf(b).top)) {
      const bottom = top + ((edge.bottom - edge.top) * cellOf(relative).share) / total;
      relative[end] = { x: edge.x, top, bottom, joins: band.topic };
      top = bottom;
    }
  }
  divide(last, heirs, "head", ({ cells }) => cells[0]);
  divide(first, sources, "tail", ({ cells }) => cells.at(-1));
  // Half a pixel of overlap hides the seam.
  if (heirs.length) band.tail = { ...last, x: last.x + 0.5 };
  if (sources.length) band.head = { ...first, x: first.x - 0.5 };
}

/** A smooth line through the points that never overshoots one, as SVG path commands. */
function curve(points) {
  const slope = ([x0, y0], [x1, y1]) => (y1 - y0) / (x1 - x0);
  const tangents = points.map((point, i) => {
    if (i === 0 || i === points.length - 1) return 0;
    const [before, after] = [slope(points[i - 1], point), slope(point, points[i + 1])];
    return before * after > 0 ? (2 * before * after) / (before + after) : 0;
  });
  const at = (x, y) => `${x.toFixed(1)} ${y.toFixed(1)}`;
  return points.map(([x, y], i) => {
    if (i === 0) return at(x, y);
    const [x0, y0] = points[i - 1];
    const reach = (x - x0) * 0.4;
    const leave = at(x0 + reach, y0 + reach * tangents[i - 1]);
    return `C${leave} ${at(x - reach, y - reach * tangents[i])} ${at(x, y)}`;
  }).join("");
}

function outline({ head, cells, tail }) {
  const edge = (side) => [head, ...cells, tail].map((cell) => [cell.x, cell[side]]);
  return `M${curve(edge("top"))}L${curve(edge("bottom").reverse())}Z`;
}
