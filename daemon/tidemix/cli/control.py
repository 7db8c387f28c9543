"""`tidemix pin`, `unpin` and `reset`."""

import time
from contextlib import suppress
from typing import Literal

from msgspec import Struct, json

from tidemix.blend.settings import BlendSettings
from tidemix.cli.rows import spell_weights
from tidemix.cli.terminal import say
from tidemix.runtime.checkpoint import pack, unpack
from tidemix.settings import Settings
from tidemix.transport.port import Backend, Timed
from tidemix_protocol import Snapshot
from tidemix_protocol.errors import TidemixError
from tidemix_protocol.messages import Command
from tidemix_protocol.wire import Message

OBEY_SECONDS = 10.0
# A rollback is in a hurry and seldom goes far, so the last hour and day are searched first.
_LOOK_BACK_MS = (3_600_000, 86_400_000)


class _Identity(Struct):
    generation: int
    version: int


def pin(backend: Backend, version: int | None, embedded: bool) -> None:
    """Pin `version`, or with None, unpin. Returns once a snapshot shows it."""
    before = _served(backend)
    pinned = None if version is None else _find(backend, before, version)
    backend.command(Command(generation=before.generation, pin=pinned).encode())
    if embedded:
        _obey_here(backend)
    deadline = time.monotonic() + OBEY_SECONDS
    while (served := _served(backend)).version == before.version or (
        served.pinned_version != version
    ):
        if time.monotonic() > deadline:
            raise TidemixError(
                "The command is stored, but no worker has carried it out yet, so scorers still "
                f"have version {served.version}. The next worker to run will."
            )
        time.sleep(0.1)
    source = "the learned weights" if version is None else f"the weights of version {version}"
    say(f"Version {served.version} serves {source}: {spell_weights(served.weights)}")


def reset(backend: Backend, learner: Literal["blend", "topics"], since: int | None) -> None:
    stream: Timed = "weights" if learner == "blend" else "evolution"
    # Scorers never go back a generation, so the new one must pass any that was published.
    generation = Message.decode(backend.latest(stream) or b"{}").generation
    with suppress(TidemixError):  # state that cannot be read is a reason to reset
        if state := backend.state(learner):
            generation = max(generation, unpack(state)["generation"])
    backend.reset(learner, pack({"generation": generation + 1}), since)
    say(f"The next run starts generation {generation + 1} of the {learner}.")


def _served(backend: Backend) -> Snapshot:
    if message := backend.latest("weights"):
        return Snapshot.decode(message)
    raise TidemixError("No weights have been published yet, so there is nothing to pin or unpin.")


def _find(backend: Backend, newest: Snapshot, version: int) -> Snapshot:
    if version == newest.version:
        return newest
    identify, wanted = json.Decoder(_Identity).decode, _Identity(newest.generation, version)
    recent = [] if newest.ts is None else [newest.ts - span for span in _LOOK_BACK_MS]
    for since in [*recent, None] if 0 < version < newest.version else ():
        for message in backend.read("weights", since):
            if identify(message) == wanted:
                return Snapshot.decode(message)
    raise TidemixError(
        f"There is no version {version} in generation {newest.generation}, whose newest is "
        f"{newest.version}. `tidemix replay weights` lists those that are kept."
    )


def _obey_here(backend: Backend) -> None:
    """A store has no daemon. If a run has it open, that run carries out the command."""
    from tidemix.cli.wiring import make_worker
    from tidemix.transport.files.backend import StoreBusyError

    # The settings of the last run hold, or unpinning would bring a shadow model out.
    last_used = BlendSettings(**unpack(backend.state("blend") or b"").get("settings", {}))
    with suppress(StoreBusyError):
        make_worker("blend", backend, Settings(blend=last_used), live=False).run()
