"""What ties themes to stories, and what a theme's entry and a document's tags say."""

import random
from collections import Counter
from functools import cache

import numpy as np
from msgspec.structs import replace

from tests.topics.streams import STANDING, T0, events, hour_of, live, restored, subject
from tidemix.topics.arrivals import Arrivals
from tidemix.topics.bags import Bags
from tidemix.topics.lda.model import Lda
from tidemix.topics.lda.online_em import Prior
from tidemix.topics.learner import TopicModel
from tidemix.topics.periods.calendar import DAY, HOUR
from tidemix.topics.settings import TopicSettings
from tidemix.topics.text.vocabulary import Vocabulary
from tidemix.topics.themes.merges import find_duplicates
from tidemix.topics.themes.tracker import Themes
from tidemix.topics.themes.windows import FACTS, Window
from tidemix_protocol import Document, Evolution, Story, Tags

FLOOD = ["flood", "levee", "river", "evacuated", "sandbags", "rainfall", "crest", "boats"]
WIRE = (
    "senate passes harbour bill after dockers end their long strike over wages pensions and hours"
)


def among_standing(hours, make, every=8, during=(4,)):
    """`make` gives the text of the documents that are added in the hours `during`."""
    rng, documents = random.Random(0), []
    for hour in range(hours):
        for n, document in enumerate(hour_of(STANDING, hour)):
            documents.append(replace(document, source=f"{document.id.split()[0]} daily"))
            if hour in during and n % every == 0:
                source = "wire" if n % (4 * every) else "radio"
                documents.append(Document(make(rng), document.ts, f"added {n}", source=source))
    return documents


def flood(rng):
    return " ".join(rng.sample(FLOOD, 5))


def only(kind, messages):
    return [message for message in messages if isinstance(message, kind)]


@cache
def flooded():
    """The model an hour after a flood, all that it said, and the flood's theme at its birth."""
    model = TopicModel(TopicSettings(tags=True))
    messages = model.learn(among_standing(6, flood, during=(4, 5)), stories=True)
    [born] = [t for t in only(Evolution, messages)[-1].topics if t.state == "new"]
    return model, messages, born


def test_a_program_that_asks_for_no_stories_gets_only_periods():
    model = TopicModel()
    messages = model.learn(among_standing(6, flood)) + model.close()
    assert [type(message) for message in messages] == [Evolution] * 6


def test_a_large_story_seeds_a_theme_that_has_its_id_and_its_title():
    _, messages, born = flooded()
    told = [story for story in only(Story, messages) if story.id == born.story]
    assert {word for word, _ in born.words} == set(FLOOD)
    assert (born.since, told[0].state) == (T0 + 4 * HOUR, "new")
    assert born.title in {story.title for story in told}
    assert (told[0].topic, told[-1].topic) == (None, born.id)


def test_thin_periods_follow_a_seeding_storys_titles_however_they_are_cut():
    rng, documents = random.Random(1), among_standing(6, flood, during=(4, 5))
    for hour in range(6, 60):
        documents += hour_of(STANDING, hour, 3)
        late = T0 + (hour + 1) * HOUR - 1
        documents += [Document(flood(rng), late, f"more {hour} {n}") for n in range(3)]
    whole = TopicModel().learn(documents, stories=True)
    [born] = [t for p in only(Evolution, whole)[1:] for t in p.topics if t.story]

    model, messages = TopicModel(), []
    for first in range(0, len(documents), 17):
        messages += model.learn(documents[first : first + 17], stories=True)
        model = restored(model) if first % 170 == 0 else model
    assert messages == whole
    titles, shown = [], set()
    for message in whole:
        if isinstance(message, Story) and message.id == born.story:
            titles.append(None if message.state == "die" else message.title)
        elif isinstance(message, Evolution) and titles and titles[-1]:
            shown |= (now := {topic.title for topic in message.topics if topic.id == born.id})
            assert now <= {titles[-1]}
    assert len(shown) > 1


def test_a_new_themes_own_documents_carry_its_story_from_the_first_on():
    model, messages, born = flooded()
    tags = only(Tags, messages)
    assert {t.story == born.story for t in tags if t.id.startswith("added")} == {True}
    assert {t.story == born.story for t in tags if not t.id.startswith("added")} == {False}
    [inferred] = model.infer(["river crest boats levee"])
    assert (inferred.story, inferred.topics) == (born.story, [(born.id, 1.0)])
    assert inferred.confidence > 0.5


def test_a_theme_counts_its_documents_by_source():
    _, messages, born = flooded()
    last = only(Evolution, messages)[-1]
    [oil] = [topic for topic in last.topics if subject(topic) == "oil"]
    written = Counter(document.id.split()[0] for document in hour_of(STANDING, 4))
    assert (oil.sources, oil.title) == (
        [("oil daily", written["oil"])],
        ", ".join(w for w, _ in oil.words[:4]),
    )
    assert [source for source, _ in born.sources] == ["wire", "radio"]


def test_a_match_on_one_lesser_word_gets_no_tag_and_coverage_tells_a_partial_match():
    model = TopicModel()
    model.learn([d for hour in range(3) for d in hour_of([f"t{n}" for n in range(20)], hour, 900)])
    weak, partial, full = model.infer(
        Document(tokens=tokens)
        for tokens in (
            ["t0_40"],
            ["t0_0", "t0_1", "t0_2", "common_1", "common_2", "common_3"],
            ["t0_0", "t0_1", "t0_2"],
        )
    )
    assert (weak.topics, weak.tags, weak.coverage) == ([], [], 0)
    assert partial.topics == full.topics != []
    assert 0.4 < partial.coverage < 0.65 < 0.85 < full.coverage


def test_a_long_text_keeps_its_lesser_themes_only_beside_a_sure_one():
    model = TopicModel()
    model.learn([d for hour in range(3) for d in hour_of([f"t{n}" for n in range(20)], hour, 900)])
    common = [f"common_{n}" for n in range(30)]
    main = [f"t0_{rank}" for rank in range(12)]
    lesser = [[f"t{n}_1", f"t{n}_2", *common] for n in range(1, 20)]
    alone = model.infer(Document(tokens=tokens) for tokens in lesser)
    beside = model.infer(Document(tokens=main + tokens) for tokens in lesser)
    assert [tags.topics for tags in alone] == [[]] * 19
    assert sum(len(tags.topics) == 2 for tags in beside) > 10


def test_a_story_does_not_wait_for_documents_that_the_clock_holds_back():
    documents = among_standing(2, flood, during=(1,))[:400]
    model = TopicModel(TopicSettings(lateness="50m", tags=True))
    messages = model.learn(documents, stories=True)
    [story] = [s for s in only(Story, messages) if s.state == "new" and s.words[0][0] in FLOOD]
    assert model.documents == 300
    later = only(Tags, restored(model).close())
    assert {tags.story for tags in later if tags.id.startswith("added")} == {story.id}


def test_a_wire_story_in_many_versions_is_a_story_and_no_theme():
    def version(rng):
        words = WIRE.split()
        del words[rng.randrange(len(words))], words[rng.randrange(len(words))]
        return " ".join(words)

    model = TopicModel()
    messages = model.learn(among_standing(6, version, every=1), stories=True) + model.close()
    assert max(s.documents for s in only(Story, messages) if s.words[0][0] in WIRE) > 200
    assert events(only(Evolution, messages)) == []


def test_documents_too_old_to_learn_get_empty_tags_in_their_place():
    documents = [document for hour in range(3) for document in hour_of(STANDING, hour)]
    documents[700:700] = [Document("oil", T0 - 60 * DAY, f"old {n}") for n in range(3)]
    model = TopicModel(TopicSettings(tags=True))
    model.set_wall_time(T0 + 3 * HOUR, live=True)
    tags = only(Tags, model.learn(documents))
    assert [each.id for each in tags] == [document.id for document in documents]
    assert [(each.topics, each.story) for each in tags[700:703]] == [([], None)] * 3


def without_stories(hours):
    """The periods that the themes give when they hear of no story."""
    themes, vocabulary, periods = Themes(TopicSettings()), Vocabulary(TopicSettings()), []
    for hour, documents in enumerate(hours):
        [corpus] = vocabulary.admit(vocabulary.tokenize(documents))
        arrivals = Arrivals.without_stories(np.arange(corpus.size) + hour * 10_000, corpus)
        themes.offer(themes.learn(arrivals, np.zeros(corpus.size, bool), None), documents)
        start = T0 + hour * HOUR
        [closed] = themes.close([start], np.zeros(1, int), vocabulary.id_to_word)
        live = closed.listing.topics.items()
        topics = [topic.completed(closed.entries.get(at)) for at, topic in live] + closed.dead
        periods.append(
            Evolution(generation=1, start=start, end=start + HOUR, documents=0, topics=topics)
        )
    return periods


def test_a_genre_that_is_no_story_becomes_a_theme_dated_from_its_start():
    subjects = [STANDING] * 4 + [[*STANDING, "earnings"]] * 3
    periods = without_stories(hour_of(each, hour, 1000) for hour, each in enumerate(subjects))
    [born] = [topic for period in periods[1:] for topic in period.topics if topic.state != "grow"]
    assert (born.state, subject(born), born.story) == ("new", "earnings", None)
    assert born.since == T0 + 4 * HOUR


def test_two_themes_that_turn_out_to_be_one_subject_merge():
    hours = [["port", "strike", *STANDING]] + [["port+strike", *STANDING]] * 3
    periods = without_stories(hour_of(each, hour, 600) for hour, each in enumerate(hours))
    assert [event[1:] for event in events(periods)] == [("merge", "port+strike")]
    assert live(periods[-1]) == sorted(["port+strike", *STANDING])


def test_a_theme_with_hardly_any_words_of_its_own_merges_with_none():
    documents = [document for hour in range(2) for document in hour_of(STANDING, hour)]
    vocabulary = Vocabulary(TopicSettings())
    [corpus] = vocabulary.admit(vocabulary.tokenize(documents))
    bags, lda = Bags.of(corpus), Lda(Prior(0.1, 0.01, 0), 0, 60)
    lda.learn(bags, np.full(bags.size, 1e-4))
    words = np.array(vocabulary.id_to_word + [""] * (lda.words - len(vocabulary)))
    for name in STANDING:
        lda.add(np.char.startswith(words, name) * 1000.0)
    lda.add(np.isin(words, ["oil_0"]) * 1000.0)
    lda.rank()
    assert list(find_duplicates(lda, Window(bags, np.zeros(bags.size, FACTS)))) == []


def test_an_old_model_explains_headlines_as_well_as_a_young_one():
    """Two words in five are never seen again, so the vocabulary grows as in real headlines."""
    rng, weights = random.Random(0), [1 / (rank + 4) for rank in range(150)]

    def headline(n):
        theme, ranks = rng.randrange(20), rng.choices(range(150), weights, k=3)
        return Document(tokens=[*(f"t{theme}_{rank}" for rank in ranks), f"a{n}", f"b{n}"])

    model = TopicModel(TopicSettings(period=2000))
    periods = model.learn([headline(n) for n in range(44_000)])
    young, old = (sum(topic.share for topic in periods[at].topics) for at in (6, -1))
    assert old > 0.97 * young > 0.6
