"""The log: one line to an entry on standard error, as text or JSON."""

import logging
import sys
from datetime import UTC, datetime

import orjson

from tidemix.monitoring.settings import LogSettings


def configure(settings: LogSettings) -> None:
    """Send the whole process's log to standard error. A later call replaces an earlier one."""
    handler = _StandardError()
    handler.setFormatter(_Json() if settings.format == "json" else _Text())
    root, level = logging.getLogger(), logging.getLevelNamesMapping()[settings.level.upper()]
    root.handlers = [old for old in root.handlers if not isinstance(old, _StandardError)]
    root.addHandler(handler)
    logging.captureWarnings(True)

    debugging = level == logging.DEBUG
    # Libraries stop at INFO: below it, kafka-python logs its settings and the SASL exchange.
    root.setLevel(logging.INFO if debugging else max(level, logging.WARNING))
    # It also logs an error for each retry, where the worker reports the outage once.
    logging.getLogger("kafka").setLevel(logging.INFO if debugging else logging.CRITICAL)
    for package in ("tidemix", "tidemix_protocol"):
        logging.getLogger(package).setLevel(level)


def printable(text: str) -> str:
    r"""Spell out whatever could break a line or steer a terminal.

    >>> print(printable("地震\n\x1b[2J"))
    地震\n\x1b[2J
    """
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            # Looked up each time, because a progress bar swaps it to keep lines above itself.
            sys.stderr.write(self.format(record) + "\n")
            sys.stderr.flush()
        except Exception:
            self.handleError(record)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        when = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        library = "" if record.name.startswith("tidemix") else f"{record.name}: "
        lines = [f"{when} {record.levelname:<7} {library}{record.getMessage()}"]
        if record.exc_info:
            # Indented, so that no line of an exception's text can pass for an entry.
            lines += [f"    {line}" for line in self.formatException(record.exc_info).split("\n")]
        return "\n".join(map(printable, lines))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": printable(record.getMessage()),
        }
        if record.exc_info:
            lines = self.formatException(record.exc_info).split("\n")
            entry["exception"] = "\n".join(map(printable, lines))
        return orjson.dumps(entry).decode()
