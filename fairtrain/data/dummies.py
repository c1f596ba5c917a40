"""Dummy columns, such as ``home_own`` and ``home_rent``, which together are one category.

If each moved alone, a counterfactual could give a person two homes, or none.
"""

import os
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairtrain.data.levels import MISSING, TRUTHS, UNSEEN, match, normalise_level
from fairtrain.errors import FairtrainError, format_rows, format_values

NONE = "(none)"  # the level of a row with no 1, as drop_first leaves one
SEPARATOR = re.compile(r"[\W_]+")
# Columns that are never 1 together are one category only if chance would have made them so in
# this many rows.
FEWEST_EXPECTED_CLASHES = 5


def find_dummies(table: pd.DataFrame, names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The categories among the columns ``names``, each with its columns.

    Those are 0-or-1 columns, never 1 together, that share the start of their names; or that stand
    side by side with exactly one 1 in each row.

    >>> table = pd.get_dummies(pd.DataFrame({"home": ["own", "rent", "shared"]}))
    >>> find_dummies(table, table.columns)
    {'home': ('home_own', 'home_rent', 'home_shared')}
    """
    cells = {name: codes for name in names if (codes := _parse_bits(table[name])) is not None}
    by_prefix = defaultdict(list)
    for name in cells:
        for separator in SEPARATOR.finditer(name, 1):
            by_prefix[name[: separator.start()]].append(name)
    found: dict[str, tuple[str, ...]] = {}

    def take(members: Sequence[str]) -> None:
        if set(members) <= cells.keys() and _is_category(members, [cells[m] for m in members]):
            name = _find_common_prefix(members)
            if not name or name in table or name in found:
                name = "/".join(members)
            found[name] = tuple(members)
            for member in members:
                del cells[member]

    for prefix in sorted(by_prefix, key=len):
        take(by_prefix[prefix])
    for first in list(cells):
        if first in cells:
            take(_find_exclusive_run(cells, first))
    return found


def _parse_bits(column: pd.Series) -> np.ndarray | None:
    """0, 1 or ``MISSING`` for each cell, if the column holds nothing else."""
    if any((match(part, (0, 1)) == UNSEEN).any() for part in (column.iloc[:20], column)):
        return None
    return match(column, (0, 1)).astype(np.int8)


def _is_category(members: Sequence[str], columns: list[np.ndarray]) -> bool:
    bits = np.stack(columns, 1)
    ones = bits[(bits != MISSING).all(1)]
    in_row, counts = ones.sum(1), ones.sum(0).astype(float)
    if (counts > 0).sum() < 2 or in_row.max() > 1:
        return False
    clashes = (counts.sum() ** 2 - counts @ counts) / 2 / len(ones)
    return bool(
        in_row.all() or (_find_common_prefix(members) and clashes >= FEWEST_EXPECTED_CLASHES)
    )


def _find_exclusive_run(cells: dict[str, np.ndarray], first: str) -> list[str]:
    """The columns from ``first`` on, until two are 1 together or every row has its 1."""
    run, taken = [first], cells[first] == 1
    for name in list(cells)[list(cells).index(first) + 1 :]:
        if taken.all() or (taken & (cells[name] == 1)).any():
            break
        run.append(name)
        taken |= cells[name] == 1
    return run


def _find_common_prefix(members: Sequence[str]) -> str:
    shared = os.path.commonprefix(list(members))  # noqa: RUF071
    return shared[: max((found.start() for found in SEPARATOR.finditer(shared)), default=0)]


def get_dummy_levels(members: Sequence[str]) -> list[str]:
    """A level for each column, without what all their names start with; and last, ``NONE``."""
    start = len(_find_common_prefix(members))
    short = [name[start + bool(start) :] for name in members]
    is_clear = len({*map(normalise_level, short), "", NONE}) == len(members) + 2
    return [*(short if is_clear else members), NONE]


def join_dummies(table: pd.DataFrame, members: Sequence[str], name: str) -> pd.Series:
    """The category, blank wherever one of its columns is."""
    bits = np.stack([match(table[member], (0, 1)) for member in members], 1)
    if (bad := (bits == UNSEEN).any(1) | ((bits == 1).sum(1) > 1)).any():
        raise FairtrainError(
            f"The columns {format_values(members, 5)} are one category, so each is 0 or 1, and one "
            f"at most is 1. That is not so in {format_rows(table.index[bad])}."
        )
    codes = np.where((bits == 1).any(1), bits.argmax(1), len(members))
    codes[(bits == MISSING).any(1)] = -1
    levels = pd.Categorical.from_codes(codes, get_dummy_levels(members))
    return pd.Series(levels, table.index, name=name)


def get_dummy_values(cells: pd.Series) -> tuple[object, object]:
    """As a dummy column spells them."""
    example = next(iter(cells.dropna()), 0)
    if isinstance(example, str):
        return ("False", "True") if example.strip().lower() in TRUTHS else ("0", "1")
    return (False, True) if isinstance(example, bool | np.bool_) else (0, 1)
