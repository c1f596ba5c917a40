"""How cells become levels: ``"Yes"`` and ``" yes"`` are one level, as are 1, 1.0 and true."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from fairtrain.errors import FairtrainError, format_rows, format_values

Level = str | int | float | bool
MISSING = -1
UNSEEN = -2
TRUTHS = {"false": "0", "true": "1"}
POINT_ZERO = re.compile(r"^(-?\d+)\.0$")
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)")


class PrintedLevel(str):
    """The text of a ``value`` of another type, such as an interval, a date or a tuple."""

    value: Any


def as_level(value: Any) -> Level:
    plain = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if isinstance(plain, Level):
        return plain
    level = PrintedLevel(plain)
    level.value = plain
    return level


def get_value(level: Any) -> Any:
    """The way back from :func:`as_level`."""
    return level.value if isinstance(level, PrintedLevel) else level


def normalise_level(value: Any) -> str:
    """The form in which two spellings of one level are equal."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    text = unicodedata.normalize("NFKC", str(value)).strip().casefold()
    return TRUTHS.get(text) or POINT_ZERO.sub(r"\1", text)


def format_level(level: Level) -> str:
    """A level as it is shown."""
    return normalise_level(level) if isinstance(level, float) else str(level).strip()


def list_levels(column: pd.Series) -> tuple[Level, ...]:
    """The column's levels, sorted, each in its most common spelling."""
    counts = column.value_counts(sort=False)
    spellings: dict[str, Level] = {}
    for value, _ in sorted(counts[counts > 0].items(), key=lambda item: (-item[1], str(item[0]))):
        spellings.setdefault(normalise_level(level := as_level(value)), level)
    spellings.pop("", None)
    return tuple(sorted(spellings.values(), key=_get_sort_key))


def _get_sort_key(level: Level) -> tuple[bool, Any]:
    return (True, normalise_level(level)) if isinstance(level, str) else (False, level)


def match(column: pd.Series, levels: Sequence[Level]) -> np.ndarray:
    """Each cell's position in ``levels``, or ``MISSING`` or ``UNSEEN``.

    A number matches the one text that spells it, since a reader may have turned ``01`` into 1.

    >>> match(pd.Series([1, "1", " B", None]), ["01", "b"])
    array([ 0, -2,  1, -1])
    """
    positions = {"": MISSING} | {
        normalise_level(level): index for index, level in enumerate(levels)
    }
    by_amount: dict[tuple[bool, Decimal | None], int] = {}
    for index, level in enumerate(levels):
        if (amount := _parse_amount(level)) is not None:
            place = isinstance(level, str), amount
            by_amount[place] = UNSEEN if place in by_amount else index

    def position(value: Any) -> int:
        found = positions.get(normalise_level(value), UNSEEN)
        if found == UNSEEN and by_amount:
            return by_amount.get((not isinstance(value, str), _parse_amount(value)), UNSEEN)
        return found

    codes, values = pd.factorize(column)
    return np.array([*map(position, values), MISSING])[codes]


def _parse_amount(value: Any) -> Decimal | None:
    return Decimal(text) if NUMBER.fullmatch(text := normalise_level(value)) else None


def respell_levels(column: pd.Series, levels: Sequence[Level]) -> pd.Series:
    """With each cell that matches one of the ``levels`` spelt as that is."""
    codes, cells = match(column, levels), column.astype(object)
    matched = np.array([*levels, None, None], object)[codes]
    is_exact = cells.isin([level for level in levels if isinstance(level, str)])
    return cells.where((codes < 0) | is_exact, matched).infer_objects()


def parse_numeric_codes(codes: Sequence[Level]) -> list[float]:
    return (
        pd.to_numeric(pd.Series(codes, dtype=object), errors="coerce")
        .dropna()
        .astype(float)
        .tolist()
    )


def mask_missing_codes(column: pd.Series, codes: Sequence[Level]) -> pd.Series:
    """The column, empty wherever it holds one of the ``codes``."""
    if not codes:
        return column
    if column.dtype.kind in "iuf":  # matching each of a million numbers by its spelling is slow
        return column.mask(column.isin(parse_numeric_codes(codes)))
    return column.mask(match(column, codes) >= 0).infer_objects()


def parse_numbers(column: pd.Series) -> np.ndarray:
    """The column as float64, with NaN for empty cells."""
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    if np.isfinite(values).all():
        return values
    suspects = column[~np.isfinite(values)]
    bad = suspects[match(suspects, ()) != MISSING]
    if len(bad):
        kind = "infinite values" if np.isinf(values).any() else "cells that are not numbers"
        raise FairtrainError(
            f"Column {column.name!r} has {kind}: {format_values(bad.unique(), 3)} "
            f"in {format_rows(bad.index)}. Correct or empty them."
        )
    return values
