// The list of events under the river, narrowed as the river is: by zoom, search or family.

const EVENTS_AT_ONCE = 200;
let eventsListed = EVENTS_AT_ONCE;

function eventRow(story, event, choose) {
  const { kind, period, before, after, topics } = event;
  const [topic] = topics;
  const length = topics.length > 1 ? 3 : 8;
  const names = (side) =>
    side.map((each, i) => [i > 0 && " and ", html("b", each.look, each.name(period, length))]);
  const attributes = { "data-key": `${kind}-${topic.id}`, onclick: () => choose(topic, period) };
  return html(
    "li",
    {},
    html(
      "button",
      attributes,
      html("span", { class: "when" }, story.when(period)),
      html("span", { class: "kind" }, icon(kind), KINDS[kind].verb),
      html("span", {}, names(before), before.length > 0 && after.length > 0 && " → ", names(after)),
      probably(story, period, event.since),
    ),
  );
}

function drawEventList(state, choose) {
  const { story } = state;
  const wanted = byId("events-kind").value;
  const events = state.events.filter(({ kind }) => !wanted || kind === wanted);
  const all = count(story.events.length, "event");
  fill(
    byId("events-title"),
    events.length < story.events.length ? `${number(events.length)} of ${all}` : all,
  );

  function showMore() {
    const next = eventsListed;
    eventsListed += EVENTS_AT_ONCE;
    drawEventList(state, choose);
    byId("events").children[next].firstChild.focus();
  }
  refill(
    byId("events"),
    events.slice(0, eventsListed).map((event) => eventRow(story, event, choose)),
    events.length > eventsListed &&
      html("li", {}, html("button", { "data-key": "more", onclick: showMore }, "Show more")),
  );
}
