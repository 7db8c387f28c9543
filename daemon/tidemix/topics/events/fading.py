"""Deaths: a topic has ended when the documents that it explains have stopped coming."""

from dataclasses import dataclass

FADED = 0.22  # of its usual support; higher takes a lull for a death
FLOOR = 0.002  # the least usual support, so that a topic cannot dwindle for ever
DOUBT = 1.0  # the shortfall in support that proves a death; it makes thin streams wait longer
CAP = 1.5  # a surge counts as so many times the usual, so that its end is no death


@dataclass
class Track:
    """A live topic. Its support is the sum of its fits to the documents, before it learns them."""

    id: int
    usual: float = 0.0  # its life's mean support, for each document of the stream
    age: int = 0  # in slices
    support: float = 0.0  # in the slice that is being filled
    shortfall: float = 0.0  # a CUSUM of support under FADED times the usual
    faded_since: int | None = None

    def death(self, start: int, documents: int) -> int | None:
        """Take in the slice that began at `start`. Returns when the topic died, if that is proven.

        One slice proves nothing: a second must confirm it.
        """
        support, usual = self.support, max(self.usual, FLOOR)
        self.age, self.support = self.age + 1, 0.0
        self.shortfall = max(0.0, self.shortfall + FADED * usual * documents - support)
        if not self.shortfall:
            rate = min(support / documents, CAP * usual if self.age > 2 else 1)
            self.usual += (rate - self.usual) / (self.age + 1)
            self.faded_since = None
        elif self.faded_since is None:
            self.faded_since = start
        elif self.shortfall >= DOUBT:
            return self.faded_since
        return None
