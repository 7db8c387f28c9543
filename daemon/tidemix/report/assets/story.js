// One generation's topics as linked objects, with the events between them. Nothing is drawn here.

const fold = (text) => text.normalize("NFKC").toLowerCase();

class Topic {
  constructor(data, { forgotten, shareUnits }) {
    this.id = data.id;
    this.state = data.state;
    this.since = data.since;
    this.death = data.death;
    this.first = data.first - forgotten;
    this.shares = data.shares.map((units) => units / shareUnits);
    this.end = this.first + this.shares.length;
    this.frames = data.frames.map((frame) => ({ ...frame, period: frame.period - forgotten }));
    this.firstSeen = data.firstSeen.map(([word, period]) => ({ word, period: period - forgotten }));
    this.peak = this.first + this.shares.indexOf(greatest(this.shares));
    this.parents = [];
    this.children = [];
  }

  livesIn(period) {
    return this.first <= period && period < this.end;
  }

  shareAt(period) {
    return this.shares[period - this.first] ?? 0;
  }

  /** The words and examples as last recorded by `period`. A long life keeps only some periods'. */
  frameAt(period) {
    return this.frames[lastPassing(this.frames, (frame) => frame.period <= period)];
  }

  name(period = this.peak, length = 3) {
    const words = this.frameAt(period).words.slice(0, length);
    return words.map(([word]) => word).join(", ") || `topic ${this.id}`;
  }

  leadsWith(word) {
    return this.frames.some(({ words }) => words.slice(0, 3).some(([each]) => each === word));
  }

  /** Every topic reached by following `link`, "parents" or "children", the nearest first. */
  relatives(link) {
    const found = new Set(this[link]);
    for (const topic of found) topic[link].forEach((next) => found.add(next));
    return [...found];
  }
}

class Story {
  constructor(data) {
    this.generation = data.generation;
    this.forgotten = data.forgotten;
    this.timed = data.clock === "time";
    this.periods = data.periods.map(([start, end, documents]) => ({
      start,
      end,
      documents,
      share: 0,
    }));
    // A day is an hour longer or shorter where the clocks change.
    const wholeDays = ({ start, end }) =>
      end - start > HOUR && (end - start + HOUR) % DAY <= 2 * HOUR;
    this.daily = this.timed && this.periods.every(wholeDays);
    this.topics = data.topics.map((topic) => new Topic(topic, data));
    this.byId = new Map(this.topics.map((topic) => [topic.id, topic]));
    for (const { id, parents } of data.topics) {
      const topic = this.byId.get(id);
      topic.parents = parents
        .filter((each) => each !== id)
        .flatMap((each) => this.byId.get(each) ?? []);
      topic.parents.forEach((parent) => parent.children.push(topic));
      topic.shares.forEach((share, age) => (this.periods[topic.first + age].share += share));
    }
    this.events = this.topics.flatMap((topic) => this.eventsOf(topic));
    this.events.sort((a, b) => a.period - b.period);
  }

  eventsOf(topic) {
    const { state, first, since, parents, death } = topic;
    const events = [];
    const add = (kind, period, began, before, after) =>
      events.push({ kind, period, since: began, before, after, topics: [...after, ...before] });
    // The topics that a history opens with were there before it.
    if (state === "new" && first > this.topics[0].first) add("new", first, since, [], [topic]);
    if (state === "merge" && parents.length) add("merge", first, since, parents, [topic]);
    if (state === "split" && parents[0]?.children[0] === topic) {
      add("split", first, since, parents, parents[0].children);
    }
    if (death) add("die", topic.end, death.since, [topic], []);
    return events;
  }

  /** The period that holds a time or position, or the last one before it. */
  periodAt(time) {
    return lastPassing(this.periods, ({ start }) => start <= time);
  }

  /** Days begin in the daemon's time zone. 13 hours on, UTC has the same date as nearly all. */
  calendarTime(time) {
    return this.daily ? Math.floor((time + 13 * HOUR) / DAY) * DAY : time;
  }

  moment(time) {
    if (!this.timed) return `document ${number(time)}`;
    return this.daily ? asDate(this.calendarTime(time)) : asMoment(time);
  }

  when(period) {
    return this.moment(this.periods[period].start);
  }

  /** Topics that have had every word of the query among their top words. Those it names come first. */
  search(query) {
    const topic = this.byId.get(Number(query.match(/^#(\d+)$/)?.[1]));
    if (topic) return [{ topic, word: `#${topic.id}`, period: topic.first }];
    const terms = fold(query)
      .split(/[\s,·，、]+/)
      .filter(Boolean);
    // Chinese is searched anywhere in a word; elsewhere "oil" should not find "soil".
    const holds = (word, term) =>
      /\p{sc=Han}/u.test(term) ? word.includes(term) : word.startsWith(term);
    const matches = this.topics.flatMap((each) => {
      each.folded ??= each.firstSeen.map(({ word }) => fold(word));
      const places = terms.map((term) => {
        const exact = each.folded.indexOf(term);
        return exact >= 0 ? exact : each.folded.findIndex((word) => holds(word, term));
      });
      if (!places.length || places.includes(-1)) return [];
      const exact = each.folded[places[0]] === terms[0];
      const { word, period } = each.firstSeen[places[0]];
      return [{ topic: each, word, period, exact, leads: each.leadsWith(word) }];
    });
    return matches.sort((a, b) => b.exact - a.exact || b.leads - a.leads || a.period - b.period);
  }
}
