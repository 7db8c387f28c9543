"""Births: a group of recent documents that no live theme is about becomes a theme.

The group is a story that has grown large, a burst of new words that no one story accounts for, or
a subject that `search.py` has found. Nothing limits how many are born but the evidence for each.
"""

from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np

from tidemix.topics.bags import Bags
from tidemix.topics.lda.top_words import TopWords
from tidemix.topics.themes.change import Change
from tidemix.topics.themes.clustering import cluster
from tidemix.topics.themes.profile import Profile, Usage
from tidemix.topics.themes.windows import Recent
from tidemix_protocol.arrays import Floats, Integers, Mask

RECENT = 1000  # the documents among which a story is counted, or two windows if they hold more
LARGE = 10  # of them, without copies; fewer give too few words to start a theme
LARGE_SHARE = 0.01  # of the latest window, which keeps a dense stream's themes few
BURST = 5.0  # a word leaps if a window has it at so many times its earlier rate,
BURST_DOCUMENTS = 6  # and in so many documents
BURST_GROUPS = 12  # the most bursts in one window
LEADING = 10  # of a theme's top words; if they leap, that is a surge
SAME = 0.5  # the cosine at which a group is a live theme that goes on
SAME_AS_YOUNG = 0.2  # a young theme may so far have only a part of its subject's words
YOUNG = 2  # windows
MIN_NOVELTY = 0.6  # of a story's words' uses that are new; below this, it may only mix old themes


class Known(NamedTuple):
    """The themes that a group must be unlike, to be born."""

    top: TopWords
    ages: Integers  # [theme], in windows

    def covers(self, profile: Profile) -> bool:
        same = np.where(self.ages <= YOUNG, SAME_AS_YOUNG, SAME)
        return bool((profile.cosines(self.top) >= same).any())

    def extended(self, column: Floats) -> "Known":
        """These, and a theme that is born now with these counts."""
        return Known(self.top.extended(column), np.append(self.ages, 0))


def large_stories(recent: Recent, published: Container[int]) -> list[int]:
    """The ids of the stories that are large and still running, largest first."""
    stories = recent.text.facts["story"]
    now, counted = stories[recent.back(1) :], stories[recent.reach(RECENT, 2) :]
    ids, sizes = np.unique(now, return_counts=True)
    running = ids[sizes >= max(2, LARGE_SHARE * len(now))].tolist()
    size = {id_: np.count_nonzero(counted == id_) for id_ in running if id_ in published}
    return sorted((id_ for id_ in size if size[id_] >= LARGE), key=lambda id_: -size[id_])


def sudden(
    recent: Recent, stories: list[int], known: Known, words: int, seed: int
) -> Iterator[Change]:
    """A birth for each story or burst that is unlike the `known` themes, and new or unexplained."""
    first = recent.reach(3 * RECENT, 4)
    (text, facts), latest = recent.since(first), recent.back(1) - first
    whole = Usage.of(text, words)
    bursts = list(_bursts(text, latest, whole, known.top, seed))
    counted = np.arange(text.size) >= recent.reach(RECENT, 2) - first
    groups = [(story, (facts["story"] == story) & counted) for story in stories]
    # Happenings that begin together can be taken for one story, which their bursts then part.
    groups = [group for group in groups if not _is_divided(group[1], bursts)]
    for story, members in groups + [(0, burst) for burst in bursts]:
        profile = Profile.within(text.where(members), whole)
        if known.covers(profile) or not profile.is_subject():
            continue
        since = onset(facts["period"], members)
        split = int(np.argmax(facts["period"] == since))
        usages = (Usage.of(text.part(rows), words) for rows in np.s_[:split, split:])
        novel = split and profile.novelty(*usages) >= MIN_NOVELTY
        if novel or np.mean(facts["fit"][members] == 0) >= 0.5:
            column = profile.column(words)
            known = known.extended(column)
            yield Change("new", since, [], [column], story, facts["number"][members])


def _bursts(text: Bags, latest: int, whole: Usage, known: TopWords, seed: int) -> Iterator[Mask]:
    """Groups of the documents from row `latest` on, by words that have leapt and lead no theme."""
    window = text.part(slice(latest, None))
    least, now = max(LARGE, LARGE_SHARE * window.size), Usage.of(window, len(whole.frequency))
    common = window.words[now.frequency.take(window.words) >= BURST_DOCUMENTS]
    observed, earlier_entries = now.frequency.take(common), max(whole.entries - now.entries, 1)
    # One use more than was seen, since a short past proves little of a word's rate.
    expected = (whole.frequency.take(common) - observed + 1) * float(now.entries) / earlier_entries
    risen = np.zeros(len(now.frequency) + 1, bool)  # with room for NO_WORD
    risen[common[observed >= BURST * expected]] = True
    risen[known.words[:, :LEADING]] = False
    bags = window.only(risen)
    if np.count_nonzero(chosen := bags.lengths >= 2) >= least:
        labels = np.full(text.size, -1)
        labels[latest:][chosen] = cluster(bags.where(chosen), seed, BURST_GROUPS)
        sizes = np.bincount(labels + 1)[1:]
        largest_first = np.argsort(-sizes, kind="stable")
        yield from (labels == group for group in largest_first if sizes[group] >= least)


def _is_divided(members: Mask, bursts: list[Mask]) -> bool:
    least = max(LARGE, np.count_nonzero(members) / 3)
    return len([burst for burst in bursts if np.count_nonzero(members & burst) >= least]) > 1


def onset(periods: Integers, members: Mask) -> int:
    """The period in which the members began to come: the CUSUM estimate of a change point."""
    rate = members[members.argmax() :].mean()
    return int(periods[np.argmin(np.cumsum(members - rate / 4) - members)])
