"""A clean stop on SIGTERM and Ctrl-C."""

import signal
from threading import Event


def stop_on_signal() -> Event:
    """The first signal sets the event. A second ends the process at once, which loses nothing."""
    stopping = Event()
    signals = (signal.SIGTERM, signal.SIGINT)

    def stop(*_: object) -> None:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
        stopping.set()

    for number in signals:
        signal.signal(number, stop)
    return stopping
