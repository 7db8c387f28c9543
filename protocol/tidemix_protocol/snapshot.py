"""The weights message, and the blend that a scorer computes from it."""

from msgspec import Struct, field

from tidemix_protocol.wire import Message


class Measure(Struct):
    """One recent measure of quality, for the blend as served, the uniform blend and each model."""

    blend: float | None = None
    uniform: float | None = None
    models: dict[str, float] = field(default_factory=dict)


class Snapshot(Message, kw_only=True):
    """Everything that a scorer needs, so that swapping one for the next is atomic."""

    version: int
    ts: int | None = None
    published_at: int | None = None
    records: int = 0
    classes: int = 2
    held: bool = False
    pinned_version: int | None = None
    weights: dict[str, float]
    segments: dict[str, dict[str, float]] = field(default_factory=dict)
    log_loss: Measure = field(default_factory=Measure)
    normalized_entropy: Measure = field(default_factory=Measure)
    calibration: Measure = field(default_factory=Measure)
    offsets: dict[str, int] = field(default_factory=dict)
