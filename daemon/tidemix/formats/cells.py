"""Cells of any type as numbers, names, texts and words. A bad cell refuses only its own row."""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from tidemix.formats.columns import INVALID, MISSING, Column, Refusals
from tidemix_protocol.arrays import Floats, Integers
from tidemix_protocol.batch import quoted

_WORDS = {"false": 0.0, "true": 1.0} | dict.fromkeys(map(str.lower, MISSING), math.nan)


def number(value: Any) -> float:
    """NaN for an empty cell, and INVALID for one that is no number.

    >>> number("0.25"), number("TRUE"), number("NA"), number("high")
    (0.25, 1.0, nan, inf)
    """
    if type(value) is str and (word := value.strip().lower()) in _WORDS:
        return _WORDS[word]
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        return INVALID


def probability(value: Any) -> float:
    """A number that a model gave. NaN and truth values are INVALID."""
    is_truth = isinstance(value, bool | str) and str(value).strip().lower() in ("true", "false")
    return INVALID if is_truth or math.isnan(found := number(value)) else found


def numbers(column: Column, count: int) -> Floats:
    found = np.full(count, np.nan) if column.numbers is None else column.numbers
    if column.values is not None:
        found = found.copy()
        for row, value in enumerate(column.values):
            if value is not None:
                found[row] = number(value)
    return found


def is_empty(column: Column) -> bool:
    no_numbers = column.numbers is None or np.isnan(column.numbers).all()
    no_values = all(value is None for value in column.values or ())
    return bool(no_numbers) and no_values and not column.packed


def name(value: Any) -> str:
    """An id or a segment. 7, 7.0 and "7" are one name."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float | Decimal) and value % 1 == 0:
        return str(int(value))
    return str(value) if isinstance(value, int | float | Decimal) else text(value)


def text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode()
    raise ValueError


def words(value: Any) -> list[str]:
    if not isinstance(value, list):
        return text(value).split()
    if set(map(type, value)) <= {str}:
        return value
    return [name(word) for word in value if word is not None]


def converted(
    convert: Callable[[Any], Any], field: str, column: Column, count: int, refusals: Refusals
) -> list[Any]:
    """Each cell as a `name`, a `text` or `words`, and None where it is empty."""
    values = column.by_row() or [None] * count
    as_they_are = {type(None)} if convert is words else {type(None), str}
    if set(map(type, values)) <= as_they_are:
        return values
    values = list(values)
    for row, value in enumerate(values):
        try:
            # pandas writes NaN for any empty cell.
            values[row] = None if value is None or value != value else convert(value)
        except UnicodeError:
            values[row] = None
            refusals.add(row, "syntax", "the record is not UTF-8. Save the file as UTF-8.")
        except ValueError:
            values[row] = None
            wanted = "text" if convert is text else "a name" if convert is name else "words"
            refusals.add(row, "field", f"field {quoted(field)} does not hold {wanted}.")
    return values


def coded(
    field: str, column: Column, count: int, refusals: Refusals
) -> tuple[list[str | None], Integers]:
    """Names, and each row's index into them."""
    if column.codes is not None and set(map(type, column.values or ())) <= {type(None), str, int}:
        return list(column.values or ()), column.codes
    return converted(name, field, column, count, refusals), np.arange(count)
