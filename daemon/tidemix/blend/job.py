"""The blend as the daemon runs it: when it publishes, and what it stores."""

import logging
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from msgspec import Raw, json

from tidemix.blend import format1
from tidemix.blend.learner import NOT_WANTED, Blend
from tidemix.blend.settings import BlendSettings
from tidemix.blend.stored import BlendDelta, BlendState
from tidemix.learner import Learned, Mergeable, Origin
from tidemix.state.checkpoint import Checkpoint
from tidemix.state.codec import Format1
from tidemix.state.parts import Parts
from tidemix.transport.port import Output
from tidemix_protocol import FeatureModel, ScoreBatch, Snapshot
from tidemix_protocol.arrays import Floats
from tidemix_protocol.messages import Command, Exclusion

log = logging.getLogger(__name__)

# On files, snapshots come far faster than scorers would take them.
_SNAPSHOTS_PER_AGE = 2
_MAX_MODEL_AGE = 32

_ONE_CLASS = (
    "The labels so far are all of one class, so no weights are learned. If the records of the "
    "other class have no label, set scores.label_default."
)


class StoredBlend(Parts):
    settings: dict[str, Any]
    blend: BlendState
    snapshot: bytes | None
    """The newest that was published."""


def read_state(checkpoint: Checkpoint) -> StoredBlend | None:
    def migrate(old: Format1) -> StoredBlend:
        return StoredBlend(old["settings"], format1.migrate_state(old["blend"]), old["snapshot"])

    return checkpoint.learner(StoredBlend, migrate)


class BlendLearner(Mergeable[ScoreBatch, BlendDelta]):
    delta_type = BlendDelta

    def __init__(self, settings: BlendSettings, checkpoint: Checkpoint) -> None:
        self.settings, self.generation = settings, checkpoint.progress.generation
        self.publish_seconds = settings.publish_seconds
        stored = read_state(checkpoint)
        self.blend = Blend.restore(stored.blend, settings) if stored else Blend(settings)
        self.snapshot = Snapshot.decode(stored.snapshot) if stored and stored.snapshot else None
        if self.snapshot and self.snapshot.feature_model is not None:
            self.snapshot.with_model(self.blend.features.served)
        self._changed, self._records_at_start = False, self.blend.records

    def learn(self, records: ScoreBatch) -> Learned:
        """Publishes by the count of records, so that a run on files repeats exactly."""
        learned, start = Learned(), 0
        while start < len(records):
            start, step = self.learn_to_snapshot(records, start, _SNAPSHOTS_PER_AGE)
            learned.refusals += step.refusals
            learned.messages += step.messages
        self.blend.features.catch_up()
        return learned

    def learn_to_snapshot(
        self, records: ScoreBatch, start: int, snapshots_per_age: int, online: Floats = NOT_WANTED
    ) -> tuple[int, Learned]:
        """`learn` from row `start` until a snapshot is published. Returns the row that is next.

        A features' model is large, so as a run grows long more snapshots share one: the age that
        it may have, in versions, rises by one after each `snapshots_per_age`.
        """
        interval = self.settings.publish_records
        # A first snapshot that has had to wait for a second class comes with the next interval.
        done = self._unpublished() if self.snapshot else self._unpublished() % interval
        limit = max(1, interval - done)
        stop, refusals, publish_now = self.blend.advance(records, start, limit, online)
        due = self._has_weights() and (publish_now or stop - start - len(refusals) == limit)
        version = self.snapshot.version if self.snapshot else 0
        age = min(version // snapshots_per_age, _MAX_MODEL_AGE)
        return stop, Learned(self._next_snapshot(None, {}, age) if due else [], refusals)

    def accumulate(self, records: ScoreBatch, origin: Origin) -> Learned:
        self.blend.now = origin.now
        if origin.partitions > 1:
            refusals = self.blend.learn_partition(records, origin.partition)
            return Learned(refusals=refusals, urgent=self.blend.calls_for_snapshot)
        learned, start = Learned(), 0
        while start < len(records):
            start, refusals, publish_now = self.blend.advance(records, start, None)
            learned.refusals += refusals
            learned.urgent |= publish_now
        return learned

    def preview(self, records: ScoreBatch) -> Learned:
        return Learned(urgent=self.blend.preview(records))

    def tick(self, now: int, quiet: timedelta) -> Learned:
        urgent = self.blend.tick(now)
        self._changed |= urgent and self._has_weights()
        return Learned(urgent=urgent)

    def take_delta(self, all_read: bool) -> BlendDelta:
        return self.blend.take_delta(all_read)

    def merge(self, delta: BlendDelta) -> Learned:
        urgent = self.blend.merge(delta)
        self._changed |= urgent and self._has_weights()
        return Learned(urgent=urgent)

    def migrate_delta(self, old: Format1) -> BlendDelta:
        return format1.migrate_delta(old["blend"])

    def obey(self, command: bytes) -> None:
        is_pin = "pin" in json.decode(command, type=dict[str, Raw])
        order = Command.decode(command) if is_pin else Exclusion.decode(command)
        if order.generation != self.generation or self.snapshot is None:
            raise ValueError(f"generation {order.generation} is not being served")
        if isinstance(order, Exclusion):
            self.blend.exclude(order.name, order.excluded)
        elif order.pin:
            self._check_pin(order.pin, order.model)
            self.blend.pin(order.pin.with_model(order.model))
        else:
            self.blend.unpin()
        self._changed = True

    def publish(self, now: int | None, offsets: Mapping[str, int]) -> Learned:
        due = self._changed or (self._unpublished() and self._has_weights())
        return Learned(self._next_snapshot(now, offsets) if due else [])

    def finish(self) -> Learned:
        if self.blend.records > self._records_at_start and self.blend.finish():
            self._changed |= self._has_weights()
            if not self.blend.ready:
                log.warning(_ONE_CLASS)
        if self.blend.records > self._records_at_start and self.blend.features.has_news:
            self._changed |= self._has_weights()
        return self.publish(None, {})

    def problem(self) -> str | None:
        """Rare clicks are slow to come, so one class is a problem only if the models deny it."""
        return _ONE_CLASS if self.blend.held and not self.blend.ready else None

    def state(self) -> StoredBlend:
        snapshot = self.snapshot.encode() if self.snapshot else None
        return StoredBlend(self.settings.model_dump(mode="json"), self.blend.state(), snapshot)

    def view(self) -> Mapping[str, Any]:
        return {"snapshot": self.snapshot}

    def _has_weights(self) -> bool:
        """Until there are two classes the weights are equal, and must not replace better ones."""
        harmless = self.generation == 1 and not self.blend.held
        return self.snapshot is not None or self.blend.ready or harmless

    def _check_pin(self, pin: Snapshot, model: FeatureModel | None) -> None:
        """One that no snapshot could carry would stop the job at every start."""
        if pin.correction and pin.classes != self.blend.classes:
            raise ValueError(f"it has {pin.classes} classes, and the blend {self.blend.classes}")
        if model.generation != self.generation if model else not pin.weights:
            raise ValueError("it comes without its features' model of this generation")

    def _unpublished(self) -> int:
        return self.blend.records - (self.snapshot.records if self.snapshot else 0)

    def _next_snapshot(
        self, now: int | None, offsets: Mapping[str, int], model_age: int = 0
    ) -> list[Output]:
        """A model goes before the first snapshot that names it, and again after another."""
        last_model = self.snapshot.feature_model if self.snapshot else None
        was_held = self.snapshot is not None and self.snapshot.held
        self.snapshot = snapshot = self.blend.snapshot(
            self.generation, dict(offsets), now, model_age
        )
        self._changed, version = False, snapshot.version
        if snapshot.held and not was_held:
            log.warning("The labels look wrong, so the weights are held from version %d.", version)
        elif was_held and not snapshot.held:
            log.info("The weights follow the labels again from version %d.", version)
        messages = [Output("weights", snapshot.encode(), snapshot.ts)]
        if snapshot.model and snapshot.feature_model != last_model:
            messages.insert(0, Output("model", snapshot.model.encode(), snapshot.ts))
        return messages
