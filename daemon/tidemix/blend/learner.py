"""The blend as notebooks use it. job.py fits it to the runtime."""

import logging
from copy import deepcopy
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from tidemix.blend import guard, layout, publishing
from tidemix.blend.engine import Engine, Flush
from tidemix.blend.features.layer import FeatureLayer
from tidemix.blend.order.bursts import is_sorted
from tidemix.blend.order.lineup import span_records
from tidemix.blend.settings import BlendSettings
from tidemix.blend.state import State
from tidemix.blend.stored import BlendDelta, BlendState
from tidemix.blend.watch import BLOCK, Sample, Watch, Watched
from tidemix.event_time import Watermark, without_future
from tidemix_protocol import Refusal, ScoreBatch, Snapshot
from tidemix_protocol.arrays import Floats
from tidemix_protocol.batch import NO_TIME

log = logging.getLogger(__name__)

# Until this many records are learned, a longer run with another number of classes starts afresh.
_CLASSES_SETTLED = 1000
_SAMPLES_TO_A_DELTA = 8

NOT_WANTED = np.zeros(0)


class Advanced(NamedTuple):
    """How far `Blend.advance` came."""

    stop: int
    """The first row that it has not dealt with."""
    refusals: list[Refusal]
    publish_now: bool


class Blend:
    """Learns the weights that minimise the log loss of a convex blend of models.

    Where batches are cut, and the order of the names in them, change nothing.

    >>> blend = Blend()
    >>> scores = {"sharp": [0.9, 0.1] * 50, "wrong": [0.3, 0.7] * 50}
    >>> blend.learn(ScoreBatch.from_arrays([1, 0] * 50, scores))
    []
    >>> blend.weights
    {'sharp': 1.0, 'wrong': 0.0}
    """

    def __init__(self, settings: BlendSettings | None = None) -> None:
        self.settings = settings or BlendSettings()
        self.records = 0
        self.now: int | None = None
        """The wall time on a live stream. Records dated after it count as having no time."""
        self._excluded: list[str] = []
        self._start_afresh(classes=2)
        self._watermark, self._other_classes = Watermark(), 0
        self._version = 0
        self._pinned: Snapshot | None = None
        # What the next delta tells besides what the engine has learned.
        self._base_records, self._outvoted = 0, 0
        self._unlabelled: list[Sample] = []

    @property
    def weights(self) -> dict[str, float]:
        """The global weights as learned, pinned or not. Retired models are left out."""
        return publishing.global_weights(self._engine.named)

    @property
    def classes(self) -> int:
        return self._engine.named.names.classes

    @property
    def features(self) -> FeatureLayer:
        return self._engine.features

    @property
    def ready(self) -> bool:
        """Whether it has learned weights. It learns none from labels of one class alone."""
        return guard.has_let_through(self._engine.named.state.guard)

    @property
    def held(self) -> bool:
        return guard.is_held(self._engine.named.state.guard)

    @property
    def calls_for_snapshot(self) -> bool:
        """Whether something that is not in a delta yet should be published at once."""
        return self._engine.publish_now

    def learn(self, batch: ScoreBatch, online: Floats = NOT_WANTED) -> list[Refusal]:
        """Learn a whole batch, and return the rows that were refused.

        `online`, an array as long as the batch, gets the probability that the weights of the moment
        give each true label. It is left as it is for a record that is refused or has no importance.
        """
        start, refusals = 0, []
        while start < len(batch):
            start, refused, _ = self.advance(batch, start, None, online)
            refusals += refused
        self.features.catch_up()
        return refusals

    def advance(
        self, batch: ScoreBatch, start: int, limit: int | None, online: Floats = NOT_WANTED
    ) -> Advanced:
        """`learn` from row `start`, until `limit` are accepted or a snapshot is called for."""
        if online is not NOT_WANTED and len(online) != len(batch):
            raise ValueError(f"`online` has {len(online)} rows, but the batch has {len(batch)}.")
        refusals = self._fit_classes(batch, start)
        first = start + len(refusals)
        stop = len(batch) if limit is None else min(len(batch), first + limit)
        stop, publish_now = self._engine.learn(batch, first, stop, online, self.now)
        if stop > first:
            self.records += stop - first
            self._other_classes = 0
            self._watermark.advance(batch.times[first:stop], self.now)
        return Advanced(stop, refusals, self._watch_scores([]) or publish_now)

    def learn_partition(self, batch: ScoreBatch, partition: int) -> list[Refusal]:
        """`learn` for a replica, where the input has several partitions."""
        start, refusals, span = 0, list[Refusal](), span_records(len(batch.models), len(batch))
        while start < len(batch):
            self._engine.lineup.enter(partition, self._engine.named.state)
            stop, refused, _ = self.advance(batch, start, span)
            times, named = without_future(batch.times[start:stop], self.now), self._engine.named
            self._engine.lineup.cut(partition, times, named.names.models, named.state)
            start, refusals = stop, refusals + refused
        return refusals

    def preview(self, batch: ScoreBatch) -> bool:
        """Look for broken models in scores whose labels are yet to come. The batch's are ignored.

        Returns whether a model has been suspended or let back.
        """
        samples = [Sample.of(batch[row : row + BLOCK]) for row in range(0, len(batch), BLOCK)]
        self._unlabelled = [*self._unlabelled, *samples][-_SAMPLES_TO_A_DELTA:]
        return self._watch_scores(samples)

    def tick(self, now: int) -> bool:
        """Tell the merger the wall time. Returns whether to publish now.

        A partition that it has waited for may have gone idle, and a break may then show.
        """
        self.now = now
        return self._engine.look_for_break(now)

    def flush(self, how: Flush = "step") -> None:
        """Learn the last few records now, which otherwise wait for a minibatch to fill."""
        self._engine.flush(how)

    def finish(self) -> bool:
        """The input has ended, and any sorted burst with it. Returns whether there may be one."""
        if waiting := is_sorted(self._engine.named.state.bursts) or not self.ready:
            self.flush("last")
        return waiting

    def snapshot(
        self,
        generation: int = 1,
        offsets: dict[str, int] | None = None,
        published_at: int | None = None,
        model_age: int = 0,
    ) -> Snapshot:
        """The next version, whose weights count as served from now on.

        The features' model may be `model_age` versions old, which saves making a new one.
        """
        if self._pinned and not layout.is_finite(self._engine.named.arrays):
            self._discard_damage()  # which a snapshot of the pinned weights would not show
        self._version += 1
        serve = partial(self._serve, generation, offsets or {}, published_at, model_age)
        try:
            return serve()
        except ValueError:  # A snapshot checks its own numbers.
            if layout.is_finite(self._engine.named.arrays):
                raise
            self._discard_damage()
            return serve()

    def _serve(
        self, generation: int, offsets: dict[str, int], published_at: int | None, model_age: int
    ) -> Snapshot:
        named, self._engine.published = self._engine.named, True
        pinned = self._pinned and publishing.without(self._pinned, self._excluded)
        needed = not named.names.models
        self.features.serve(generation, self._version, pinned is not None, needed, model_age)
        snapshot = publishing.serve(
            named,
            pinned,
            generation=generation,
            version=self._version,
            ts=None if self._watermark.time == NO_TIME else self._watermark.time,
            published_at=published_at,
            records=self.records,
            shadow=sorted(self.settings.shadow),
            excluded=self._excluded,
            suspended=self._watch.suspended,
            offsets=offsets,
            feature_model=model.version if (model := self.features.served) else None,
        )
        return self.features.complete(snapshot)

    def pin(self, snapshot: Snapshot) -> None:
        """Put these weights in every snapshot until `unpin`. Learning goes on underneath."""
        self.features.pin(snapshot.model)
        self._pinned = snapshot

    def unpin(self) -> None:
        self._pinned = None

    def exclude(self, model: str, excluded: bool = True) -> None:
        """Take a model's weight away, pinned or not, or let it back. It is still learned about."""
        self._excluded = sorted({*self._excluded, model} - (set() if excluded else {model}))
        self._bench()
        self.flush()

    def state(self) -> BlendState:
        named = self._engine.named
        arrays = {name: array.copy() for name, array in named.arrays.items()}
        layout.start_delta(State, arrays)
        return BlendState(
            names=named.names,
            arrays=arrays,
            applicants=dict(named.applicants),
            records=self.records,
            watermark=deepcopy(self._watermark),
            other_classes=self._other_classes,
            version=self._version,
            pinned=self._pinned,
            shadow=sorted(self.settings.shadow),
            features=self.features.state(),
            excluded=self._excluded,
            watch=deepcopy(self._watch.state),
            lined_up=self._engine.lineup.state(),
        )

    @classmethod
    def restore(cls, state: BlendState, settings: BlendSettings | None = None) -> Self:
        blend = cls(settings)
        blend._engine, blend._watch = Engine.restore(blend.settings, state), Watch(state.watch)
        blend.records = blend._base_records = state.records
        blend._watermark, blend._other_classes = deepcopy(state.watermark), state.other_classes
        blend._version, blend._pinned, blend._excluded = state.version, state.pinned, state.excluded
        blend._bench()
        if not layout.is_finite(state.arrays):
            blend._discard_damage()
        if state.shadow != sorted(blend.settings.shadow):
            blend.flush()
        return blend

    def take_delta(self, all_read: bool = False) -> BlendDelta:
        """What was learned since the last `restore`, `take_delta` or `merge`.

        `all_read` says that this replica has every partition, and has read each to its end.
        """
        # Left pending, the last few records change one row of the sums and not every learner's.
        self.flush("pending")
        engine = self._engine
        delta = BlendDelta(
            changes=engine.named.changes(),
            records=self.records - self._base_records,
            watermark=deepcopy(self._watermark),
            other_classes=self._other_classes,
            publish_now=engine.publish_now,
            outvoted=self._outvoted,
            features=self.features.take_own(),
            report=engine.lineup.report(engine.named.names.models, all_read),
            unlabelled=self._unlabelled,
        )
        self._start_delta()
        return delta

    def merge(self, delta: BlendDelta) -> bool:
        """Add what a replica has learned. Returns whether to publish now."""
        classes = delta.changes.names.classes
        if classes != self.classes and self._yields_to(delta.records + delta.outvoted):
            self._start_afresh(classes)
        self._engine.publish_now = delta.publish_now
        if not layout.is_finite({name: one.values for name, one in delta.changes.patches.items()}):
            log.error("An increment holds numbers that are not finite, so it is not learned.")
        elif classes == self.classes:
            self._engine.merge(delta, self.now)
        self.records += delta.records
        if delta.records and delta.watermark.time != NO_TIME:
            self._watermark = deepcopy(delta.watermark)
        self._other_classes = delta.other_classes
        publish_now = self._watch_scores(delta.unlabelled) or self._engine.publish_now
        self._start_delta()
        return publish_now

    def _watch_scores(self, samples: list[Sample]) -> bool:
        """Returns whether other models are suspended than before."""
        if not (samples or self._watch.state.usual):
            return False
        before = self._watch.suspended
        for sample in samples:
            self._watch.add(sample, list(self.weights))
        self._watch.labels_reached(self._watermark.time)
        if changed := self._watch.suspended != before:
            self._bench()
            self.flush()
            self._engine.publish_now = True
        return changed

    def _bench(self) -> None:
        self._engine.named.bench({*self._excluded, *self._watch.suspended})

    def _start_afresh(self, classes: int) -> None:
        self._engine, self._watch = Engine.new(self.settings, classes), Watch(Watched())
        self._bench()

    def _discard_damage(self) -> None:
        """No input is known to lead here. If some does, it must not stop the job at every start."""
        log.error("The blend holds numbers that are not finite, so it starts afresh.")
        models = self._engine.named.names.models
        self._start_afresh(self.classes)
        self._engine.named.admit(models, ())

    def _start_delta(self) -> None:
        self._engine.named.start_delta()
        self._engine.publish_now = False
        self._base_records, self._outvoted, self._unlabelled = self.records, 0, []

    def _yields_to(self, records: int) -> bool:
        """Whether so many records with another number of classes outweigh all that was learned."""
        return self._engine.named.clock < min(records, _CLASSES_SETTLED)

    def _fit_classes(self, batch: ScoreBatch, start: int) -> list[Refusal]:
        """Refuse rows with another number of classes, until they outnumber ours."""
        classes, ours = batch.scores.shape[2], self.classes
        refusals: list[Refusal] = []
        if classes == ours:
            return refusals
        reason = (
            f"it has {classes} classes, but the blend has learned {ours}."
            " If the stream has changed for good, start afresh with `tidemix reset blend`."
        )
        for row in range(start, len(batch)):
            self._other_classes += 1
            if self._yields_to(self._other_classes):
                self._start_afresh(classes)
                self._outvoted = self._other_classes
                break
            refusals.append(Refusal(row, "classes", reason))
        return refusals
