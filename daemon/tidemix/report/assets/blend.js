// The blend's weights and losses over time, and a table of the snapshot under the cursor.

const MARGIN = { left: 46, right: 96, top: 18, bottom: 24 };
const DASHES = ["none", "6 3", "2 2", "8 3 2 3"];

let trace = null;
// The version that the reader has picked, or null to stay with the newest.
let pickedVersion = null;

const modelLook = (model) => ({
  "--hue": HUES[model % HUES.length],
  "--dash": DASHES[model % DASHES.length],
});
const stretchName = (pinned) => (pinned === null ? "held" : `pinned to v${pinned}`);

/** Snapshots lie along event time, or along the count of records if they have no spread in time. */
function showBlend(data) {
  byId("blend").hidden = !data;
  if (!data) return;
  const { points } = data;
  if (trace?.generation !== data.generation) pickedVersion = null;
  const timed = points.every(({ ts }) => ts !== null) && points.at(-1).ts > points[0].ts;
  const along = (point) => (timed ? point.ts : point.records);
  let reached = -Infinity;
  for (const point of points) point.at = reached = Math.max(reached, along(point));
  trace = { ...data, timed, along, low: points[0].at, high: reached };
  byId("snapshot").max = points.length - 1;
  fill(
    byId("blend-summary"),
    [
      count(points.at(-1).records, "record"),
      count(data.models.length, "model"),
      count(data.snapshots, "snapshot"),
      timed && `${asMoment(trace.low)} to ${asMoment(trace.high)} UTC`,
    ]
      .filter(Boolean)
      .join(" · "),
  );
  drawBlend();
}

/** The scales of a chart whose values run from `low` to `high`, and a way to draw in it. */
function chartFrame(element, low, high, format) {
  const { width, height } = element.getBoundingClientRect();
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const part = (at) => (trace.high > trace.low ? (at - trace.low) / (trace.high - trace.low) : 1);
  const x = (at) => MARGIN.left + clamp(part(at), 0, 1) * (right - MARGIN.left);
  const y = (value) => bottom - ((value - low) / (high - low)) * (bottom - MARGIN.top);
  const ticks = (trace.timed ? timeTicks : countTicks)(trace.low, trace.high, width / 110);
  const plot = {
    x: MARGIN.left,
    y: MARGIN.top,
    width: right - MARGIN.left,
    height: bottom - MARGIN.top,
  };
  const draw = (marks, labels) =>
    fill(
      element,
      roundTicks(low, high, 7).map((value) =>
        svg(
          "g",
          { class: "grid" },
          svg("path", { d: `M${MARGIN.left} ${y(value)}H${right}` }),
          svg("text", { x: MARGIN.left - 7, y: y(value) }, format(value)),
        ),
      ),
      // A nested <svg> cuts off what leaves the plot.
      svg("svg", { ...plot, viewBox: Object.values(plot).join(" ") }, marks),
      drawStretches(x, plot),
      endLabels(labels, right + 7, bottom),
      drawAxis(
        ticks.map(({ at, label }) => ({ x: x(at), label })),
        bottom,
        width,
      ),
      svg("path", { class: "cursor", d: `M0 ${MARGIN.top}V${bottom}` }),
    );
  return { x, y, draw };
}

function drawStretches(x, plot) {
  let taken = 0;
  return trace.stretches.map(({ pinned, from, to }) => {
    const width = Math.max(3, x(trace.along(to)) - x(trace.along(from)));
    const left = Math.min(x(trace.along(from)), plot.x + plot.width - width);
    const labelled = left >= taken;
    if (labelled) taken = left + textWidth(stretchName(pinned), 11) + 8;
    return svg(
      "g",
      { class: `stretch ${pinned === null ? "held" : "pinned"}` },
      svg("rect", { ...plot, x: left, width }),
      labelled && svg("text", { x: left, y: plot.y - 5 }, stretchName(pinned)),
    );
  });
}

/** Names at the right edge, as many as fit, each moved just enough to clear its neighbours. */
function endLabels(labels, x, bottom) {
  const kept = labels.slice(0, Math.floor((bottom - MARGIN.top) / 14)).sort((a, b) => a.y - b.y);
  let above = MARGIN.top - 14;
  return kept.map(({ name, y, look }, index) => {
    above = clamp(y, above + 14, bottom - 14 * (kept.length - 1 - index));
    return svg("text", { class: "end", ...look, x, y: above }, shorten(name, 12, MARGIN.right - 8));
  });
}

/** A snapshot is served until the next, so the weights are drawn as steps. */
function drawWeights() {
  const { points, models } = trace;
  const { x, y, draw } = chartFrame(
    byId("weights"),
    0,
    1,
    (value) => `${Math.round(100 * value)}%`,
  );
  const levels = points.map(() => 1);
  const labels = [];
  const areas = models.map((name, model) => {
    // Each area reaches the floor, and the next model's is painted over it.
    const steps = points.map((point, i) => `${i ? `H${x(point.at)}` : ""}V${y(levels[i])}`);
    const weight = points.at(-1).weights[model] ?? 0;
    labels.push({ name, weight, y: y(levels.at(-1) - weight / 2), look: modelLook(model) });
    points.forEach((point, i) => (levels[i] -= point.weights[model] ?? 0));
    const d = `M${MARGIN.left - 2} ${y(0)}${steps.join("")}H${x(trace.high) + 2}V${y(0) + 2}Z`;
    return svg("path", { class: "area", ...modelLook(model), d });
  });
  draw(
    areas,
    labels.sort((a, b) => b.weight - a.weight),
  );
  return x;
}

/** The scale fits the blend and the typical model, so that one wild model cannot flatten the rest. */
function drawLosses() {
  const { points, models } = trace;
  const series = [
    { name: "blend", values: points.map((point) => point.blend), look: { class: "blend" } },
    { name: "uniform", values: points.map((point) => point.uniform), look: { class: "uniform" } },
    ...models.map((name, model) => ({
      name,
      values: points.map((point) => point.losses[model]),
      look: modelLook(model),
    })),
  ];
  const quantile = (values, part) => {
    const known = values.filter((value) => value !== null).sort((a, b) => a - b);
    return known[Math.round(part * (known.length - 1))] ?? null;
  };
  const low = quantile(series[0].values, 0.01) ?? 0;
  const typical = quantile(
    series.map(({ values }) => quantile(values, 0.9)),
    0.8,
  );
  const high = Math.max(quantile(series[0].values, 0.98), typical);
  const slack = 0.12 * (high - low) || 0.05;
  const { x, y, draw } = chartFrame(byId("losses"), Math.max(0, low - slack), high + slack, String);
  const lines = series.map(({ values, look }) => {
    const steps = values.map((value, i) =>
      value === null
        ? ""
        : `${(values[i - 1] ?? null) === null ? "M" : "L"}${x(points[i].at)} ${y(value)}h0`,
    );
    return svg("g", look, svg("path", { class: "line", d: steps.join("") }));
  });
  const labels = series
    .filter(({ values }) => values.at(-1) !== null)
    .map(({ name, values, look }) => ({
      name,
      y: y(values.at(-1)),
      look: { ...look, class: `end ${look.class ?? ""}` },
    }));
  draw(lines.reverse(), labels);
}

function drawBlend() {
  trace.x = drawWeights();
  drawLosses();
  drawReadout();
}

function drawReadout() {
  const { points, models, segments } = trace;
  const index = lastPassing(points, ({ version }) => version <= (pickedVersion ?? Infinity));
  const point = points[index];
  for (const cursor of byId("blend").querySelectorAll(".cursor")) {
    cursor.setAttribute("transform", `translate(${trace.x(point.at)})`);
  }
  Object.assign(byId("snapshot"), { value: index, ariaValueText: `Version ${point.version}` });
  const weight = (value) => (value === null ? "–" : percent(value));
  const loss = (value) => value?.toPrecision(4) ?? "–";
  const swatched = (model) => html("span", { class: "model", ...modelLook(model) }, models[model]);
  const guarded = (point.held || point.pinned !== null) && stretchName(point.pinned);
  refill(
    byId("readout"),
    html("h3", {}, `Version ${point.version} `, guarded && html("mark", {}, guarded)),
    note(count(point.records, "record"), point.ts !== null && ` · ${asMoment(point.ts)}`),
    table(
      ["Model", "Weight", "Log loss"],
      [
        ...models.map((_, m) => [swatched(m), weight(point.weights[m]), loss(point.losses[m])]),
        ["uniform", "", loss(point.uniform)],
        [html("b", {}, "blend"), "", html("b", {}, loss(point.blend))],
      ],
    ),
    segments.length > 0 && [
      html("h4", {}, "Newest weights by segment"),
      table(
        ["Segment", ...models],
        segments.map(([name, weights]) => [name, ...weights.map(weight)]),
      ),
    ],
  );
}

function table(headings, rows) {
  return html(
    "table",
    {},
    html(
      "tr",
      {},
      headings.map((heading) => html("th", { scope: "col" }, heading)),
    ),
    rows.map(([name, ...cells]) =>
      html(
        "tr",
        {},
        html("th", { scope: "row" }, name),
        cells.map((cell) => html("td", {}, cell)),
      ),
    ),
  );
}

function setUpBlend() {
  const pick = (index) => {
    pickedVersion = index === trace.points.length - 1 ? null : trace.points[index].version;
    drawReadout();
  };
  byId("snapshot").oninput = (event) => pick(event.target.valueAsNumber);
  for (const chart of [byId("weights"), byId("losses")]) {
    chart.onpointermove = (event) => {
      const x = pointerX(event, chart);
      pick(lastPassing(trace.points, ({ at }) => trace.x(at) <= x));
    };
  }
}
