// The blend's two charts: weights and losses, with held and pinned stretches marked.

const MARGIN = { left: 46, right: 96, top: 18, bottom: 24 };
const DASHES = ["none", "6 3", "2 2", "8 3 2 3"];

const modelLook = (model) => ({
  "--hue": HUES[model % HUES.length],
  "--dash": DASHES[model % DASHES.length],
});
const stretchName = (pinned) => (pinned === null ? "held" : `pinned to v${pinned}`);

/** The scales of a chart whose values run from `low` to `high`, and a way to draw in it. */
function chartFrame(trace, element, low, high, format) {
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
      drawStretches(trace, x, plot),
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

function drawStretches(trace, x, plot) {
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
function drawWeights(trace) {
  const { points, models } = trace;
  const wholePercent = (value) => `${Math.round(100 * value)}%`;
  const { x, y, draw } = chartFrame(trace, byId("weights"), 0, 1, wholePercent);
  const samples = range(0, 101).map((step) => {
    const at = trace.low + (step / 100) * (trace.high - trace.low);
    return { x: x(at), i: lastPassing(points, (point) => point.at <= at) };
  });
  const [areas, names, ends] = [[], [], []];
  let floors = points.map(() => 1);
  models.forEach((name, model) => {
    const tops = floors;
    floors = points.map(({ weights }, i) => tops[i] - (weights[model] ?? 0));
    // Each area reaches the axis, and the next model's is painted over it.
    const steps = points.map(({ at }, i) => `${i ? `H${x(at)}` : ""}V${y(tops[i]).toFixed(1)}`);
    const d = `M${MARGIN.left - 2} ${y(0) + 2}${steps.join("")}h2V${y(0) + 2}Z`;
    areas.push(svg("path", { class: "area", ...modelLook(model), d }));

    const cells = samples.map((each) => ({
      x: each.x,
      top: y(tops[each.i]),
      bottom: y(floors[each.i]),
    }));
    const room = roomiest(cells, textWidth(name, 12) + 8, 12, []);
    if (room)
      names.push(svg("text", { class: "name", x: room.x, y: room.y, "font-size": 12 }, name));
    const weight = tops.at(-1) - floors.at(-1);
    if (weight > 0.005)
      ends.push({ name, weight, y: y(tops.at(-1) - weight / 2), look: modelLook(model) });
  });
  ends.sort((a, b) => b.weight - a.weight);
  draw([areas, names], ends);
  return x;
}

/** The scale fits the blend and the typical model, so that one wild model cannot flatten the rest. */
function drawLosses(trace) {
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
  const high = Math.max(quantile(series[0].values, 0.98), points.at(-1).blend, typical);
  const slack = 0.12 * (high - low) || 0.05;
  const { x, y, draw } = chartFrame(
    trace,
    byId("losses"),
    Math.max(0, low - slack),
    high + slack,
    String,
  );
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
      name: values.at(-1) > high + slack ? `↑ ${name}` : name,
      y: y(values.at(-1)),
      look: { ...look, class: `end ${look.class ?? ""}` },
    }));
  draw(lines.reverse(), labels);
}
