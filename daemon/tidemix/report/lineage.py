"""One topic's family: itself, the topics that it came from and the topics that it became."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tidemix_protocol.errors import TidemixError
from tidemix_protocol.messages import Evolution


class Lineage:
    """Traced in one reading of a history and applied in another, so no period is held in memory.

    Ids count within a generation, and the newest is meant.
    """

    def __init__(self, history: Iterable[Evolution], topic_id: int) -> None:
        generations: dict[int, dict[int, list[int]]] = defaultdict(dict)
        for evolution in history:
            known = generations[evolution.generation]
            for topic in evolution.topics:
                known.setdefault(topic.id, topic.parents)
        self.generation = max(generations, default=1)
        parents = generations[self.generation]
        if topic_id not in parents:
            raise TidemixError(
                f"There is no topic {topic_id} in generation {self.generation}. "
                "`tidemix replay evolution` lists the topics with their ids."
            )

        # Topics stand in order of birth, so one sweep each way reaches every relative.
        self._line = {topic_id}
        for child, its_parents in parents.items():
            if self._line.intersection(its_parents):
                self._line.add(child)
        self._ancestors = {topic_id}
        for child in reversed(parents):
            if child in self._ancestors:
                self._ancestors.update(parents[child])

    def narrow(self, evolutions: Iterable[Evolution]) -> Iterator[Evolution]:
        """Yield the periods in which the family appears, with its topics only.

        Heirs born after the tracing are taken in, so a live stream can be followed.
        """
        for evolution in evolutions:
            if evolution.generation != self.generation:
                continue
            self._line.update(t.id for t in evolution.topics if self._line.intersection(t.parents))
            family = [t for t in evolution.topics if t.id in self._line or t.id in self._ancestors]
            if family:
                yield replace(evolution, topics=family)
