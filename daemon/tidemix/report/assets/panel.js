// The panel beside the river: a period's topics, the results of a search, or one topic in full.

const MOST_LISTED = 100;
const MOST_RELATIVES = 12;
const CHARTED_WORDS = 10;

function topicButton(topic, period, choose, ...details) {
  const attributes = {
    class: "topic",
    "data-key": `topic-${topic.id}`,
    ...topic.look,
    onclick: () => choose(topic, period),
  };
  return html("button", attributes, html("span", { class: "words" }, topic.name(period)), details);
}

function shortList(items, most, draw) {
  return [
    html(
      "ul",
      {},
      items.slice(0, most).map((item) => html("li", {}, draw(item))),
    ),
    items.length > most && note(`and ${number(items.length - most)} more`),
  ];
}

function periodPanel(story, period, choose) {
  const live = story.topics.filter((topic) => topic.livesIn(period));
  live.sort((a, b) => b.shareAt(period) - a.shareAt(period));
  return [
    html("h3", {}, story.when(period)),
    note(`${count(live.length, "topic")} in ${count(story.periods[period].documents, "document")}`),
    shortList(live, MOST_LISTED, (topic) => {
      const share = topic.shareAt(period);
      return topicButton(
        topic,
        period,
        choose,
        html("span", { class: "figure" }, percent(share)),
        html("span", { class: "bar", "--part": share / live[0].shareAt(period) || 0 }),
      );
    }),
  ];
}

function searchPanel(story, matches, choose) {
  return [
    html("h3", {}, `${count(matches.length, "topic")} found`),
    !matches.length && note("Only the top words of each topic are searched."),
    shortList(matches, MOST_LISTED, ({ topic, word, period }) =>
      topicButton(
        topic,
        period,
        choose,
        html("span", { class: "note" }, html("mark", {}, word), ` from ${story.when(period)}`),
      ),
    ),
  ];
}

function topicPanel(story, topic, cursor, choose) {
  const period = clamp(cursor, topic.first, topic.end - 1);
  const relatives = (title, link) => {
    const topics = topic.relatives(link);
    return (
      topics.length > 0 && [
        html("h4", {}, title),
        shortList(topics, MOST_RELATIVES, (each) =>
          topicButton(
            each,
            each.peak,
            choose,
            html(
              "span",
              { class: "note" },
              `#${each.id}, ${story.when(each.first)} to ${story.when(each.end - 1)}`,
            ),
          ),
        ),
      ]
    );
  };
  const frame = topic.frameAt(period);
  return [
    html("button", { class: "back", "data-key": "back", onclick: () => choose(null) }, "← Back"),
    html("h3", { class: "title", ...topic.look }, topic.name(period)),
    note(`Topic #${topic.id} · ${percent(topic.shareAt(period))} at ${story.when(period)}`),
    html(
      "dl",
      {},
      lifeFacts(story, topic).map(([term, fact]) => [html("dt", {}, term), html("dd", {}, fact)]),
    ),
    relatives("Ancestors", "parents"),
    relatives("Heirs", "children"),
    html("h4", {}, "Words over time"),
    wordChart(story, topic, period),
    frame.examples.length > 0 && [
      html("h4", {}, `Examples from ${story.when(frame.period)}`),
      html("ul", { class: "examples" }, frame.examples.map(example)),
    ],
  ];
}

function lifeFacts(story, topic) {
  const origins = { new: "New", split: "Split off", merge: "Formed", grow: "First shown" };
  const dated = (period, since) => [story.when(period), probably(story, period, since)];
  const [heir] = topic.children;
  return [
    [origins[topic.state], dated(topic.first, topic.since)],
    ["Peak", `${percent(topic.shareAt(topic.peak))} at ${story.when(topic.peak)}`],
    heir
      ? [heir.state === "split" ? "Split" : "Merged", dated(heir.first, heir.since)]
      : topic.death
        ? ["Ended", dated(topic.end, topic.death.since)]
        : ["Last shown", story.when(topic.end - 1)],
  ];
}

/** An event is reported once it is confirmed, which may be some periods after it began. */
function probably(story, period, since) {
  const earlier = since !== null && since < story.periods[period].start;
  return earlier && html("span", { class: "note" }, ` probably since ${story.moment(since)}`);
}

/** A row for each word, as tall at each time as the word is likely in the topic. */
function wordChart(story, topic, period) {
  const { frames, first, end } = topic;
  const weights = frames.map((frame) => new Map(frame.words));
  const peaks = new Map();
  for (const [word, weight] of frames.flatMap((frame) => frame.words)) {
    peaks.set(word, Math.max(peaks.get(word) ?? 0, weight));
  }
  const strongest = [...peaks.keys()].sort((a, b) => peaks.get(b) - peaks.get(a));
  const current = topic
    .frameAt(period)
    .words.slice(0, CHARTED_WORDS * 0.7)
    .map(([word]) => word);
  const words = [...new Set([...current, ...strongest])].slice(0, CHARTED_WORDS);
  const x = (at) => (100 * (at - first)) / (end - first);
  const row = (word) => {
    const steps = frames.map((_, i) => {
      const tall = Math.sqrt((weights[i].get(word) ?? 0) / peaks.get(strongest[0]) || 0);
      return `V${1 - tall}H${x(frames[i + 1]?.period ?? end)}`;
    });
    return [
      html("span", { title: word }, word),
      svg(
        "svg",
        { viewBox: "0 0 100 1", preserveAspectRatio: "none", "aria-hidden": true },
        svg("path", { d: `M0 1${steps.join("")}V1Z` }),
        svg("path", { class: "cursor", d: `M${x(period + 0.5)} 0v1` }),
      ),
    ];
  };
  return html(
    "div",
    { class: "word-chart", ...topic.look },
    words.map(row),
    html(
      "p",
      { class: "note" },
      [first, end - 1].map((at) => html("span", {}, story.when(at))),
    ),
  );
}

function example([id, snippet, url], index) {
  const text = snippet || id || url || "A document with no id";
  const link = {
    href: url,
    target: "_blank",
    rel: "noopener noreferrer",
    "data-key": `link-${index}`,
  };
  return html(
    "li",
    { dir: "auto" },
    /^https?:\/\//i.test(url ?? "") ? html("a", link, text) : text,
    snippet && id && html("span", { class: "note" }, ` ${id}`),
  );
}
