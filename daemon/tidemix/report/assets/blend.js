// The reader's place in the blend's history, and a table of the snapshot there.

let trace = null;
// The version that the reader has picked, or null to stay with the newest.
let pickedVersion = null;

/** Whether event time makes a useful axis: a wild date or a long silence would squeeze the rest. */
function spreadInTime(points) {
  if (points.some(({ ts }) => ts === null)) return false;
  const span = points.at(-1).ts - points[0].ts;
  const leaps = points.slice(1).map(({ ts }, i) => Math.abs(ts - points[i].ts));
  return greatest([0, ...leaps]) < span / 2;
}

function showBlend(data) {
  byId("blend").hidden = !data;
  if (!data) return;
  const { points } = data;
  if (trace?.generation !== data.generation) pickedVersion = null;
  const timed = spreadInTime(points);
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
      timed
        ? `${asMoment(trace.low)} to ${asMoment(trace.high)} UTC`
        : "drawn along the count of records",
    ].join(" · "),
  );
  drawBlend();
}

function drawBlend() {
  trace.x = drawWeights(trace);
  drawLosses(trace);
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
  const loss = (value) => value?.toFixed(4) ?? "–";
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
