// Draws the river, its axis and the overview of the whole history beneath it.

const AXIS_HEIGHT = 22;
// A silence is pointed out if it would have taken this much of the axis.
const LONG_SILENCE = 0.04;

/** A band that forks from a relative, or flows into one, fades from or to the relative's colour. */
function drawBand(band) {
  const { topic, head, tail, cells } = band;
  const path = svg("path", { d: outline(band) });
  const group = svg("g", { class: "band", "data-topic": topic.id, "--hue": topic.hue }, path);
  if (head.joins || tail.joins) {
    const stop = ({ x }, { hue }) => svg("stop", { offset: (x - head.x) / (tail.x - head.x), "--hue": hue });
    const id = `fade-${topic.id}`;
    group.append(svg("linearGradient", { id },
      stop(head, head.joins ?? topic),
      stop(cells[Math.min(1, cells.length - 1)], topic),
      stop(cells.at(-2) ?? cells[0], topic),
      stop(tail, tail.joins ?? topic)));
    path.style.fill = `url(#${id})`;
  }
  return group;
}

function periodTicks(story, view, { x, box }) {
  const shown = story.periods.slice(view.from, view.to);
  const [low, high] = [shown[0].start, shown.at(-1).start].map((time) => story.calendarTime(time));
  // The axis skips silences, so the ticks are spaced for the time that is left.
  const covered = sum(shown.map(({ start, end }) => end - start));
  const most = Math.min(2000, (box.width / 90) * Math.max(1, (high - low) / covered) || 1);
  const ticks = story.timed
    ? timeTicks(low, high, most, story.daily ? DAY : 0)
    : countTicks(low, high, most);
  return ticks.flatMap(({ at, label }) => {
    const period = lastPassing(story.periods, ({ start }) => story.calendarTime(start) <= at);
    const { start, end } = story.periods[period];
    const into = (at - story.calendarTime(start)) / (end - start || 1);
    if (into < 1) return [{ x: x(period + into), label }];
    const resumes = story.periods[period + 1]?.start;
    const soon = resumes - at < (covered / most) * 0.25;
    return soon ? [{ x: x(period + 1), label }] : [];
  });
}

function drawSilences(story, view, { x, box }) {
  const { periods } = story;
  const covered = sum(periods.slice(view.from, view.to).map(({ start, end }) => end - start));
  let taken = 0;
  return range(view.from + 1, view.to).map((period) => {
    const length = periods[period].start - periods[period - 1].end;
    if (!story.timed || length < Math.max(LONG_SILENCE * covered, MINUTE) || x(period) < taken) return null;
    taken = x(period) + 16;
    const bottom = box.top + box.height;
    return svg("g", { class: "silence", transform: `translate(${x(period)} ${bottom}) rotate(-90)` },
      svg("rect", { y: -7, width: box.height, height: 14 }),
      svg("text", { x: box.height / 2 }, `${duration(length)} without documents`));
  });
}

/** Draw the periods of `view`, standing out those in `lit` if there is such a set. */
function drawRiver({ story, order, view, lit, selected }) {
  const river = byId("river");
  const { width, height } = river.getBoundingClientRect();
  const bank = LANES * LANE_HEIGHT + 4;
  const layout = layOut(order, view, { width, top: bank, height: height - 2 * bank - AXIS_HEIGHT });
  const bands = [...layout.bands.values()];
  const stands = (topic) => !lit || lit.has(topic);
  const look = ({ topic }) => (topic === selected ? "selected" : stands(topic) ? "lit" : "dim");
  const events = story.events.filter(({ period, before, after }) =>
    period >= view.from && period < view.to && [...before, ...after].some(stands));
  fill(river,
    bands.map((band) => svg("g", { class: look(band) }, drawBand(band))),
    drawSilences(story, view, layout),
    svg("rect", { id: "future", y: bank, height: layout.box.height }),
    bands.map((band) => {
      const label = bandLabel(band);
      return label && svg("g", { class: look(band) }, label);
    }),
    svg("path", { id: "cursor" }),
    drawEvents(events, layout),
    svg("path", { class: "baseline", d: `M0 ${height - AXIS_HEIGHT}H${width}` }),
    drawAxis(periodTicks(story, view, layout), height - AXIS_HEIGHT, width),
    svg("rect", { id: "brush", height: height - AXIS_HEIGHT }));
  return layout;
}

/** Move the line that marks the chosen period, and veil what comes after it. */
function drawCursor({ x, box }, period) {
  const [middle, after] = [x(period + 0.5), x(period + 1)];
  const last = after >= box.width;
  byId("cursor").setAttribute("d", last ? "" : `M${middle} ${box.top}v${box.height}`);
  build(byId("future"), { x: middle, width: last ? 0 : box.width - middle }, []);
}

/** Documents in each period of the whole history, with the part in view picked out. */
function drawOverview({ periods }, view) {
  const overview = byId("overview");
  const { width, height } = overview.getBoundingClientRect();
  const bars = clamp(Math.floor(width / 4), 1, periods.length);
  const edge = (bar) => Math.floor((bar * periods.length) / bars);
  const means = range(0, bars).map((bar) => {
    const pooled = periods.slice(edge(bar), edge(bar + 1));
    return sum(pooled.map((period) => period.documents)) / pooled.length;
  });
  const most = greatest(means) || 1;
  fill(overview, means.map((mean, bar) => {
    const tall = Math.max(1, (mean / most) * height);
    return svg("rect", {
      class: edge(bar + 1) > view.from && edge(bar) < view.to ? "inside" : "outside",
      x: (bar * width) / bars, y: height - tall, width: (0.85 * width) / bars, height: tall,
    });
  }));
}
