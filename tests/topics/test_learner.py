import random
from collections import Counter
from functools import cache

import numpy as np
import pytest

from tests.topics.streams import restored
from tidemix.state.codec import pack
from tidemix.topics import sample
from tidemix.topics.learner import TopicModel
from tidemix.topics.periods.calendar import HOUR
from tidemix.topics.settings import TopicSettings
from tidemix.topics.text import tokenizer
from tidemix.topics.themes import tracker, windows
from tidemix_protocol import Document, Evolution, Story, Tags
from tidemix_protocol.errors import SettingError, TidemixError

T0 = 1_767_571_200_000
THEMES = ("oil", "wheat", "bank")
SPAM = "claim free bitcoin prize wallet bonus winner click crypto giveaway"


def text_on(theme, rng):
    return " ".join(f"{theme}{n}" for n in rng.choices(range(40), range(45, 5, -1), k=14))


def stream(hours, themes=THEMES, extra=lambda rng: "", each=300):
    """A document's id begins with its theme."""
    documents = []
    for hour in hours:
        rng = random.Random(hour)
        for i in range(each):
            theme, time = rng.choice(themes), T0 + hour * HOUR + i * HOUR // each
            text = f"{text_on(theme, rng)} {extra(rng)}"
            documents.append(Document(text, time, f"{theme}-{hour}-{i}"))
    return documents


def mixed_in(documents, make, every=3):
    rng, mixed = random.Random(0), []
    for i, document in enumerate(documents):
        mixed.append(document)
        if i % every == 0:
            mixed.append(Document(make(rng), document.ts, f"added-{i}"))
    return mixed


def code(rng):
    return f"x{rng.getrandbits(40):x}"


def run(documents, **settings):
    model = TopicModel(TopicSettings(**settings))
    return model, model.learn(documents) + model.close()


def only(kind, messages):
    return [message for message in messages if isinstance(message, kind)]


def top_words(period, count=20):
    return {word for topic in period.topics for word, _ in topic.words[:count]}


@cache
def trained():
    return run(stream(range(5)), tags=True)


@pytest.mark.parametrize("count", [None, 4])
def test_batch_cuts_restores_and_caches_change_nothing_though_words_are_evicted(count, monkeypatch):
    documents = mixed_in(
        stream(range(4), extra=code) + stream(range(4, 8), (*THEMES, "quake")), lambda _: SPAM, 20
    )
    documents[500:500] = [Document("late oil1", T0), Document(tokens=["oil2", "New York"])]
    settings = {"vocabulary": 400, "tags": True, "count": count}
    _, expected = run(documents, **settings)

    monkeypatch.setattr(tokenizer, "CAPACITY", 300)
    model, messages, rng = TopicModel(TopicSettings(**settings)), [], random.Random(0)
    while documents:
        size = rng.choice([1, 2, 7, 150])
        messages += model.learn(documents[:size])
        model.infer(["oil1 unheard"])
        documents = documents[size:]
        if rng.random() < 0.5:
            model = restored(model)
    assert messages + model.close() == expected


@pytest.mark.parametrize("count", [None, 4])
def test_thin_periods_say_the_same_one_document_at_a_time_as_in_one_batch(count):
    documents = stream(range(3)) + stream(range(3, 90), (*THEMES, "quake"), each=7)
    documents = mixed_in(documents, lambda _: SPAM, 4)
    _, expected = run(documents, tags=True, count=count)

    model, messages = TopicModel(TopicSettings(tags=True, count=count)), []
    for n, document in enumerate(documents):
        messages += model.learn([document])
        model = restored(model) if n % 97 == 0 else model
    assert messages + model.close() == expected
    engine = TopicModel(model.settings)
    outcomes = engine.advance(documents) + engine.finish()
    sent = [each.encode() for each in outcomes if not isinstance(each, Story)]
    assert sent == [message.encode() for message in expected]


def test_a_message_that_a_program_changes_leaves_later_ones_as_they_are():
    documents = stream(range(3)) + stream(range(3, 20), each=2)
    model, said = TopicModel(), []
    for document in documents:
        for period in model.learn([document]):
            said.append(period.encode())
            for topic in period.topics:
                topic.words.clear(), topic.parents.clear(), topic.examples.clear()
    assert said == [period.encode() for period in TopicModel().learn(documents)]


def test_a_thin_period_of_long_documents_is_sampled_alike_however_it_is_cut(monkeypatch):
    monkeypatch.setattr(sample, "CAPACITY", 1500)
    documents = stream(range(12))
    for hour in range(12, 40):
        documents += stream([hour], each=40 if hour % 5 == 0 else 4)
    model = TopicModel()
    one_by_one = [period for document in documents for period in model.learn([document])]
    assert one_by_one == TopicModel().learn(documents)


def test_a_word_that_has_not_come_for_long_is_still_possible_in_the_topics(monkeypatch):
    monkeypatch.setattr(tracker, "MEMORY", 200)
    model, _ = run(stream(range(2), (*THEMES, "quake"), each=60) + stream(range(2, 60), each=60))
    _, words, phi = model.topic_words()
    assert phi[:, words.index("quake0")].min() > 1e-3 * phi[:, words.index("oil39")].min()


def test_a_small_story_keeps_its_words_to_its_end_in_a_vocabulary_full_of_larger_ones():
    rng, documents = random.Random(0), []
    for number in range(40_000):
        theme, story = rng.randrange(8), number // 200
        tokens = [f"theme{theme}x{rng.randrange(20)}" for _ in range(20)]
        if rng.random() < 0.2:
            tokens = [f"story{story}x{word}" for word in rng.sample(range(14), 10)]
        documents.append(Document(ts=T0 + 18_000 * number, tokens=tokens))
    # Out of order, a story comes in several small parts.
    documents.sort(key=lambda document: document.ts + 18_000 * rng.randrange(1500))
    messages = TopicModel(TopicSettings(vocabulary=1000)).learn(documents, stories=True)
    ends = [story for story in only(Story, messages) if story.state == "die"]
    assert len(ends) > 100
    assert min(len(story.words) for story in ends) >= 5


def test_the_words_of_thin_periods_are_ranked_again_once_a_window_is_full():
    _, periods = run(stream(range(20)) + stream(range(20, 60), each=10))
    words = [[topic.words for topic in period.topics] for period in periods]
    assert [hour for hour in range(20, 60) if words[hour] != words[hour - 1]] == [29, 39, 49, 59]


def test_the_state_of_very_long_documents_levels_off(monkeypatch):
    monkeypatch.setattr(windows, "KEPT_WORDS", 10_000)
    model, sizes = TopicModel(), []
    for hours in (range(10), range(10, 30)):
        model.learn(stream(hours, each=100))
        sizes.append(len(pack(model.state().topics.themes)))
    assert sizes[1] < 1.2 * sizes[0]


def test_a_word_first_seen_late_leads_a_topic_though_the_vocabulary_is_full_and_never_earlier():
    early, late = stream(range(9), extra=code), stream(range(9, 13), (*THEMES, "quake"), code)
    model, periods = run(early + late, vocabulary=500)
    assert not any("quake" in word for period in periods[:9] for word in top_words(period))
    assert {word.rstrip("0123456789") for word in top_words(periods[-1], 1)} == {*THEMES, "quake"}
    assert model.vocabulary_size <= 500


def test_a_document_with_more_new_words_than_the_vocabulary_holds_harms_no_topic():
    rng, documents = random.Random(0), stream(range(4))
    documents.insert(700, Document(" ".join(code(rng) for _ in range(5000))))
    _, periods = run(documents, vocabulary=1000)
    assert {word.rstrip("0123456789") for word in top_words(periods[-1], 10)} == set(THEMES)


def test_empty_documents_are_counted_and_change_nothing_else():
    plain = only(Evolution, trained()[1])
    model, periods = run(mixed_in(stream(range(5)), lambda rng: rng.choice(["", "the and of"])))
    assert [period.topics for period in periods] == [period.topics for period in plain]
    assert [period.documents for period in periods] == [400] * 5
    assert (model.empty_documents, model.copies) == (500, 0)


def test_a_stream_of_empty_documents_has_periods_without_topics():
    _, messages = run([""] * 5, period=3, tags=True)
    assert [(p.documents, p.topics) for p in only(Evolution, messages)] == [(3, []), (2, [])]
    assert [tags.topics for tags in only(Tags, messages)] == [[]] * 5


def test_no_topic_dies_of_a_silent_weekend():
    _, periods = run(stream([0, 1, 2, 3, 60, 61, 62]))
    assert len(periods) == 7
    assert {topic.state for period in periods[1:] for topic in period.topics} == {"grow"}


def test_a_long_run_on_a_few_short_texts_gives_finite_numbers_and_no_events():
    _, periods = run(["oil price", "wheat harvest", "bank rate cut"] * 10_000, period=300)
    topics = [topic for period in periods[1:] for topic in period.topics]
    assert {topic.state for topic in topics} == {"grow"}
    assert np.isfinite([x for t in topics for x in (t.share, *dict(t.words).values())]).all()


@pytest.mark.parametrize(
    "disguise",
    [
        lambda rng: SPAM,
        lambda rng: "bitcoin giveaway",
        lambda rng: f"@{code(rng)} {SPAM.upper()} {rng.random()} https://a.example/{code(rng)}",
        lambda rng: f"{code(rng)} {SPAM} {code(rng)}",
        lambda rng: f"{SPAM} oil{rng.randrange(40)}",
        lambda rng: SPAM.replace("wallet", f"bank{rng.randrange(40)}"),
    ],
    ids=["exact", "short", "addresses", "random codes", "one more word", "one word changed"],
)
def test_a_flood_of_copies_is_counted_and_tagged_but_becomes_no_topic(disguise):
    model, messages = run(stream(range(4)) + mixed_in(stream(range(4, 8)), disguise), tags=True)
    periods = only(Evolution, messages)
    assert not any("bitcoin" in top_words(period, 10) for period in periods)
    assert sum(period.documents for period in periods) == len(only(Tags, messages)) == 2800
    assert 380 <= model.copies < 400


def test_different_texts_from_a_handful_of_words_are_not_copies():
    rng = random.Random(0)
    model, _ = run([" ".join(rng.choices(SPAM.split(), k=12)) for _ in range(1000)])
    assert model.copies == 0


def test_tags_name_the_topics_of_the_last_published_period():
    last, tagged = None, 0
    for message in trained()[1]:
        if isinstance(message, Evolution):
            last = message
        elif last is None:
            assert (message.topics, message.tags, message.as_of) == ([], [], None)
        elif message.topics:
            ids, shares = zip(*message.topics, strict=True)
            [main] = [topic for topic in last.topics if topic.id == ids[0]]
            assert message.as_of == last.start
            assert message.tags == [word for word, _ in main.words[:5]]
            assert message.tags[0].startswith(message.id.split("-")[0])
            assert list(shares) == sorted(shares, reverse=True)
            assert sum(shares) == pytest.approx(1, abs=1e-3)
            tagged += 1
    assert tagged > 1150


def test_inference_finds_a_mixture_and_learns_nothing():
    model, rng = trained()[0], random.Random(1)
    before = pack(model.state())
    both, unknown = model.infer([f"{text_on('oil', rng)} {text_on('bank', rng)}", "zebra"])
    assert [share for _, share in both.topics] == pytest.approx([0.5, 0.5], abs=0.15)
    assert (unknown.topics, unknown.tags) == ([], [])
    assert pack(model.state()) == before


def test_examples_carry_a_url_and_a_snippet_unless_snippets_are_off():
    documents = [Document(d.text, d.ts, d.id, f"https://a.example/{d.id}") for d in stream([0])]
    texts = {document.id: document.text.strip() for document in documents}
    for snippets in (True, False):
        example = run(documents, snippets=snippets)[1][0].topics[0].examples[0]
        assert example.url == f"https://a.example/{example.id}"
        assert example.snippet == (texts[example.id] if snippets else None)


def test_a_smaller_vocabulary_than_the_stored_one_is_refused_and_a_larger_one_is_taken():
    state = trained()[0].state()
    with pytest.raises(SettingError, match=r"topics\.vocabulary .* `tidemix reset topics`"):
        TopicModel.restore(state, TopicSettings(vocabulary=100))
    larger = TopicModel.restore(state, TopicSettings(vocabulary=200_000))
    assert larger.infer(["oil1 oil2"]) == trained()[0].infer(["oil1 oil2"])


def exported(model, batches=None):
    files = {}
    for name, lines in model.export(batches):
        files.setdefault(name, []).extend(lines)
    return files


def test_exported_files_agree_with_each_other_and_with_the_planted_themes():
    documents = stream(range(4), extra=code)
    model, _ = run([*documents, Document(tokens=["new york", "new_york"])], vocabulary=500)
    sample = [*documents[:50], Document("")]
    files = exported(model, [sample[:20], sample[20:]])

    size, *lines = files["wordmap.txt"]
    words = {int(number): word for word, number in map(str.split, lines)}
    assert sorted(words) == list(range(int(size)))
    assert list(words.values()) == sorted(set(words.values()))
    phi, theta = np.loadtxt(files["model-final.phi"]), np.loadtxt(files["model-final.theta"])
    assert (phi.shape, theta.shape) == ((3, int(size)), (51, 3))
    assert phi.min() > 0
    assert np.allclose([*phi.sum(axis=1), *theta.sum(axis=1)], 1, atol=1e-4)
    assert len(files["topics.txt"]) == 3
    assert {"ntopics=3", "ndocs=51", f"nwords={size}"} < set(files["model-final.others"])
    assert files["model-final.twords"][:2] == [
        "Topic 0th:",
        f"\t{words[phi[0].argmax()]}   {phi[0].max():.6g}",
    ]
    *assigned, empty = files["model-final.tassign"]
    assert empty == ""
    for document, line, mixture in zip(sample, assigned, theta, strict=False):
        numbers, topics = zip(*(map(int, pair.split(":")) for pair in line.split()), strict=True)
        assert [words[number] for number in numbers[:14]] == document.text.split()[:14]
        assert Counter(topics).most_common(1)[0][0] == mixture.argmax()
        assert words[phi[mixture.argmax()].argmax()].startswith(document.id.split("-")[0])


def test_export_without_documents_has_no_theta_and_without_topics_says_so():
    assert "model-final.theta" not in exported(trained()[0])
    with pytest.raises(TidemixError, match="no live topics"):
        exported(TopicModel())
