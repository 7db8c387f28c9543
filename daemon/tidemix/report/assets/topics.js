// The reader's place in the river, and the controls that move it.

const FEWEST_PERIODS = 4;
const PLAY_SECONDS = 15;

const place = {
  story: null,
  order: [], // its topics, from the top of the river to the bottom
  view: null, // the periods on show, `from` up to `to`
  cursor: 0, // the chosen period
  selected: null, // the chosen topic
  matches: null, // the results of the search, if there is one
  lit: null, // the topics that stand out, if only some do
  events: [], // those of the lit topics in view
};
let layout = null;
let player = null;

/** Show a generation's data. If it is the one on show, the reader stays where they were. */
function showTopics(data) {
  byId("topics").hidden = !data;
  if (!data) return;
  const [old, story] = [place.story, new Story(data)];
  const last = story.periods.length - 1;
  if (old?.generation === story.generation) {
    // Whoever is at the newest period is carried along by it.
    const moved = (period) =>
      period === old.periods.length - 1 ? last : story.periodAt(old.periods[period].start);
    const from = story.periodAt(old.periods[place.view.from].start);
    place.view = { from, to: moved(place.view.to - 1) + 1 };
    place.cursor = moved(place.cursor);
    place.selected = story.byId.get(place.selected?.id) ?? null;
  } else {
    Object.assign(place, { view: { from: 0, to: last + 1 }, cursor: last, selected: null });
  }
  Object.assign(place, { story, order: stackingOrder(story.topics) });
  paint(story, place.order);
  byId("time").max = last;
  fill(
    byId("topics-summary"),
    [
      count(sum(story.periods.map((period) => period.documents)), "document"),
      count(story.periods.length, "period"),
      count(story.topics.length, "topic"),
      `${story.when(0)} to ${story.when(last)}${story.timed && !story.daily ? " UTC" : ""}`,
      story.forgotten &&
        `${count(story.forgotten, "earlier period")} left out: see tidemix report --to`,
    ]
      .filter(Boolean)
      .join(" · "),
  );
  drawTopics();
}

function drawTopics() {
  const { story, selected, view } = place;
  const query = byId("search").value.trim();
  place.matches = query ? story.search(query) : null;
  const family = selected && [
    selected,
    selected.relatives("parents"),
    selected.relatives("children"),
  ];
  const standing = family?.flat() ?? place.matches?.map(({ topic }) => topic);
  place.lit = standing ? new Set(standing) : null;
  place.events = story.events.filter(
    ({ period, topics }) =>
      period >= view.from &&
      period < view.to &&
      topics.some((topic) => place.lit?.has(topic) ?? true),
  );
  layout = drawRiver(place);
  drawOverview(story, view);
  drawEventList(place, choose);
  drawPeriod();
}

function drawPeriod() {
  const { story, cursor, selected, matches } = place;
  drawCursor(layout, cursor);
  byId("time").value = cursor;
  byId("time").ariaValueText = byId("now").textContent = story.when(cursor);
  refill(
    byId("panel"),
    selected
      ? topicPanel(story, selected, cursor, choose)
      : matches
        ? searchPanel(story, matches, choose)
        : periodPanel(story, cursor, choose),
  );
}

function zoomTo(from, length) {
  const total = place.story.periods.length;
  const kept = Math.min(Math.max(Math.round(length), FEWEST_PERIODS), total);
  const start = clamp(Math.round(from), 0, total - kept);
  place.view = { from: start, to: start + kept };
  place.cursor = clamp(place.cursor, start, start + kept - 1);
  drawTopics();
}

function zoomBy(factor) {
  const length = (place.view.to - place.view.from) * factor;
  zoomTo(place.cursor + 0.5 - length / 2, length);
}

/** Go to a period, sliding the view along if the period lies outside it. */
function goTo(period) {
  const { from, to } = place.view;
  place.cursor = clamp(period, 0, place.story.periods.length - 1);
  if (place.cursor >= from && place.cursor < to) drawPeriod();
  else zoomBy(1);
}

function choose(topic, period = place.cursor) {
  const [panel, previous] = [byId("panel"), place.selected];
  const fromPanel = panel.contains(document.activeElement);
  place.selected = topic;
  goTo(period);
  drawTopics();
  panel.scrollTop = 0;
  fill(byId("spoken"), topic && `${topic.name(period)}, ${percent(topic.shareAt(period))}`);
  // The button that was pressed is gone, so the focus goes to the way back.
  const wayBack = !topic && panel.querySelector(`[data-key="topic-${previous?.id}"]`);
  if (fromPanel) (wayBack || panel.querySelector("button") || byId("search")).focus();
}

function chooseNeighbour(direction) {
  const live = place.order.filter((topic) => topic.livesIn(place.cursor));
  const index = live.indexOf(place.selected);
  choose(live.at(index < 0 ? Math.min(direction, 0) : (index + direction) % live.length) ?? null);
}

function togglePlay() {
  fill(byId("play"), player ? "Play" : "Pause");
  if (player) {
    clearInterval(player);
    player = null;
    return;
  }
  const length = place.view.to - place.view.from;
  const pause = clamp((1000 * PLAY_SECONDS) / length, 60, 500);
  const stride = Math.max(1, Math.round((length * pause) / (1000 * PLAY_SECONDS)));
  if (place.cursor === place.view.to - 1) goTo(place.view.from);
  player = setInterval(() => {
    goTo(Math.min(place.cursor + stride, place.view.to - 1));
    if (place.cursor === place.view.to - 1) togglePlay();
  }, pause);
}

function listenToPointer(river) {
  const periodAt = (x) => layout.periodAt(x);
  const topicAt = ({ target }) =>
    place.story.byId.get(Number(target.closest("[data-topic]")?.dataset.topic)) ?? null;
  let press = null;
  const dragged = (event) => [press.x, pointerX(event, river)].sort((a, b) => a - b);

  river.onpointerdown = (event) => {
    if (event.button !== 0) return;
    press = { x: pointerX(event, river), topic: topicAt(event) };
    river.setPointerCapture(event.pointerId);
  };
  river.onpointermove = (event) => {
    const topic = topicAt(event);
    if (press) {
      const [left, right] = dragged(event);
      build(byId("brush"), { x: left, width: right - left }, []);
    }
    if (press || !topic) return showTooltip(event);
    const period = clamp(periodAt(pointerX(event, river)), topic.first, topic.end - 1);
    return showTooltip(
      event,
      html("b", {}, topic.name(period, 6)),
      note(`#${topic.id} · ${percent(topic.shareAt(period))} at ${place.story.when(period)}`),
    );
  };
  river.onpointerup = (event) => {
    if (!press) return;
    const [left, right] = dragged(event);
    if (right - left < 8) choose(press.topic, periodAt(press.x));
    else zoomTo(periodAt(left), periodAt(right) - periodAt(left) + 1);
  };
  river.onlostpointercapture = () => (press = null);
  river.onpointerleave = (event) => showTooltip(event);
}

function listenToKeys(river) {
  const keys = {
    ArrowLeft: () => goTo(place.cursor - 1),
    ArrowRight: () => goTo(place.cursor + 1),
    ArrowUp: () => chooseNeighbour(-1),
    ArrowDown: () => chooseNeighbour(1),
    Home: () => goTo(0),
    End: () => goTo(Infinity),
    "+": () => zoomBy(0.5),
    "=": () => zoomBy(0.5),
    "-": () => zoomBy(2),
    " ": togglePlay,
  };
  const anywhere = { "/": () => byId("search").focus(), Escape: () => choose(null) };
  document.onkeydown = (event) => {
    const typing = event.target === byId("search") && !(event.key === "Escape" && place.selected);
    const action = anywhere[event.key] ?? (event.target === river && keys[event.key]);
    if (!place.story || !action || typing || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
}

function setUpTopics() {
  fill(
    byId("legend"),
    Object.entries(KINDS).map(([kind, { verb }]) => html("li", {}, icon(kind), verb)),
  );
  byId("play").onclick = togglePlay;
  byId("time").oninput = (event) => goTo(event.target.valueAsNumber);
  byId("zoom-in").onclick = () => zoomBy(0.5);
  byId("zoom-out").onclick = () => zoomBy(2);
  byId("zoom-all").onclick = () => zoomTo(0, Infinity);
  byId("search").oninput = () => choose(null);
  byId("events-kind").onchange = () => drawEventList(place, choose);
  listenToPointer(byId("river"));
  listenToKeys(byId("river"));
}
