import pytest

from tests.report.histories import family_history, period, topic
from tidemix.report.lineage import Lineage
from tidemix_protocol.errors import TidemixError


def ids(evolutions):
    return {topic.id for evolution in evolutions for topic in evolution.topics}


@pytest.mark.parametrize(
    ("topic_id", "family"),
    [(1, {1, 4, 5, 7}), (4, {1, 4}), (5, {1, 5, 7}), (7, {1, 2, 5, 7}), (3, {3})],
)
def test_a_family_is_ancestors_and_heirs_but_not_siblings_or_partners(topic_id, family):
    assert ids(Lineage(family_history(), topic_id).narrow(family_history())) == family


def test_the_periods_run_from_the_first_ancestor_to_the_death():
    narrowed = list(Lineage(family_history(), 4).narrow(family_history()))
    states = [topic.state for evolution in narrowed for topic in evolution.topics]
    assert states == ["new", *["grow"] * 4, "split", *["grow"] * 10, "die"]


def test_heirs_are_found_in_a_late_range_and_in_a_stream_that_goes_on():
    history = family_history()
    assert ids(Lineage(history, 1).narrow(history[18:])) == {7}
    assert ids(Lineage(history[:3], 1).narrow(history)) == {1, 4, 5, 7}


def test_an_id_is_looked_up_in_the_newest_generation_unless_another_is_named():
    history = [*family_history(), period(30, [topic(1, "afresh", state="new")], generation=2)]
    assert list(Lineage(history, 1).narrow(history)) == history[-1:]
    with pytest.raises(TidemixError, match="no topic 4 in generation 2"):
        Lineage(history, 4)
