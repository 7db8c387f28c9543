// Draws the river, its axis and the overview of the whole history beneath it.

const AXIS_HEIGHT = 22;
// A silence is pointed out if it would have taken this much of the axis.
const LONG_SILENCE = 0.1;

/** A band that forks from a relative, or flows into one, fades from or to the relative's colour. */
function drawBand(band) {
  const { topic, head, tail, cells } = band;
  const path = svg("path", { d: outline(band) });
  const group = svg("g", { class: "band", "data-topic": topic.id, ...topic.look }, path);
  if (head.joins || tail.joins) {
    const stop = ({ x }, { look }) =>
      svg("stop", { offset: (x - head.x) / (tail.x - head.x), ...look });
    const fade = Math.min(3, Math.floor((cells.length - 1) / 2));
    const id = `fade-${topic.id}`;
    group.append(
      svg(
        "linearGradient",
        { id },
        stop(head, head.joins ?? topic),
        stop(cells[fade], topic),
        stop(cells.at(-1 - fade), topic),
        stop(tail, tail.joins ?? topic),
      ),
    );
    path.style.fill = `url(#${id})`;
  }
  return group;
}

const timeCovered = ({ periods }, view) =>
  sum(periods.slice(view.from, view.to).map(({ start, end }) => end - start));

/** The long silences in view: the period that ends each, and its length. */
function silencesIn(story, view) {
  const { periods, timed } = story;
  const least = Math.max(LONG_SILENCE * timeCovered(story, view), MINUTE);
  return range(view.from + 1, view.to)
    .map((period) => ({ period, length: periods[period].start - periods[period - 1].end }))
    .filter(({ length }) => timed && length >= least);
}

/** Each run of periods between long silences has its own ticks, and says when it starts. */
function periodTicks(story, view, silences, { x }) {
  const startOf = (period) => story.calendarTime(story.periods[period].start);
  const edges = [view.from, ...silences.map(({ period }) => period), view.to];
  return edges.slice(1).flatMap((to, run) => {
    const from = edges[run];
    const most = Math.max(1, (x(to) - x(from)) / 90);
    const [low, high] = [startOf(from), startOf(to - 1)];
    const round = story.timed
      ? timeTicks(low, high, most, story.daily ? DAY : 0)
      : countTicks(low, high, most);
    const ticks = round.map(({ at, label }) => {
      const period = lastPassing(story.periods, ({ start }) => story.calendarTime(start) <= at);
      const { start, end } = story.periods[period];
      return { x: x(period + Math.min(1, (at - startOf(period)) / (end - start || 1))), label };
    });
    return story.timed ? [{ x: x(from), label: asDay(low) }, ...ticks] : ticks;
  });
}

/** The longest are named, and those too close to one of them only marked. */
function drawSilences(silences, { x, box }) {
  const named = [];
  return silences
    .toSorted((a, b) => b.length - a.length)
    .map(({ period, length }) => {
      const room = named.every((other) => Math.abs(other - x(period)) > 30);
      if (room) named.push(x(period));
      const thick = room ? 13 : 3;
      return svg(
        "g",
        {
          class: "silence",
          transform: `translate(${x(period)} ${box.top + box.height}) rotate(-90)`,
        },
        svg("rect", { y: -thick / 2, width: box.height, height: thick }),
        room && svg("text", { x: box.height / 2 }, `${duration(length)} without documents`),
      );
    });
}

/** Draw the reader's place, and return its layout. */
function drawRiver(place) {
  const { story, view, lit, selected, events } = place;
  const river = byId("river");
  const { width, height } = river.getBoundingClientRect();
  const bank = LANES * LANE_HEIGHT + 4;
  const layout = layOut(place, { width, top: bank, height: height - 2 * bank - AXIS_HEIGHT });
  const bands = [...layout.bands.values()];
  const emphasis = ({ topic }) => ({
    class: topic === selected ? "selected" : !lit || lit.has(topic) ? "lit" : "dim",
  });
  const marks = placeMarks(events, layout);
  const silences = silencesIn(story, view);
  const obstacles = obstaclesOf(marks, silences, layout);
  fill(
    river,
    bands.map((band) => svg("g", emphasis(band), drawBand(band))),
    svg("rect", { id: "future", y: bank, height: layout.box.height }),
    bands.map((band) => {
      const label = bandLabel(band, obstacles, layout);
      return label && svg("g", emphasis(band), label);
    }),
    drawSilences(silences, layout),
    svg("path", { id: "cursor" }),
    marks.map(drawMark),
    svg("path", { class: "baseline", d: `M0 ${height - AXIS_HEIGHT}H${width}` }),
    drawAxis(periodTicks(story, view, silences, layout), height - AXIS_HEIGHT, width),
    svg("rect", { id: "brush", height: height - AXIS_HEIGHT }),
  );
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
  fill(
    overview,
    means.map((mean, bar) => {
      const tall = Math.max(1, (mean / most) * height);
      return svg("rect", {
        class: edge(bar + 1) > view.from && edge(bar) < view.to ? "inside" : "outside",
        x: (bar * width) / bars,
        y: height - tall,
        width: Math.max(0, width / bars - 1),
        height: tall,
      });
    }),
  );
}
