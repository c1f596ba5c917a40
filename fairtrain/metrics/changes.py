"""What counterfactuals ask of people: one by one in words, and by group in figures."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairtrain.data.column import BLANK
from fairtrain.data.encoding import Encoder
from fairtrain.data.groups import Attribute
from fairtrain.data.levels import format_level
from fairtrain.metrics.bootstrap import suppress_nan_warnings

NOT_FOUND = "no legal change was found"
DECIDED_BY = "decided by what cannot change"
OVER_LIMIT = "[the shortest found, but over the limit of"
CHANGE_COLUMNS = ["attribute", "group", "feature", "share_changed", "share_of_distance"]
CHANGE_COLUMNS += ["mean_change", "mean_absolute_change", "most_common_level"]


@suppress_nan_warnings()
def summarise_changes(
    encoder: Encoder,
    people: np.ndarray,
    points: np.ndarray,
    squared: np.ndarray,
    weights: np.ndarray,
    attributes: Sequence[Attribute],
) -> pd.DataFrame:
    """How often each group's found counterfactuals change each feature, and by how much.

    Mean changes are in the user's units (levels, for an ordinal) over those who change the feature
    and had a value. ``share_of_distance`` is the feature's part of the group's ``squared``
    distance, which is ``[n, movable features]``.
    """
    parts = []
    for attribute in attributes:
        codes, n_groups = attribute.codes, len(attribute.groups)
        sums = partial(_sum_by_group, attribute, weights)
        sizes, totals = sums(1), sums(squared.sum(1))
        for column, own in zip((*encoder.scalars, *encoder.blocks), squared.T, strict=True):
            where = encoder.slices[column.name]
            moved = (people[:, where] != points[:, where]).any(1)
            n_moved = sums(moved)
            part = {
                "attribute": attribute.name,
                "group": attribute.groups,
                "feature": column.name,
                "share_changed": n_moved / sizes,
                "share_of_distance": sums(own) / totals,
            }
            if column.feature.kind != "categorical":
                known = moved & (
                    people[:, encoder.flags[column.name]] == 0 if column.has_flag else True
                )
                after, before = (column.unscale(rows[:, where.start]) for rows in (points, people))
                change, n_known = (after - before) * known, sums(known)
                part["mean_change"] = sums(change) / n_known
                part["mean_absolute_change"] = sums(abs(change)) / n_known
            if column.levels:
                tally = np.zeros((n_groups, len(column.levels)))
                np.add.at(
                    tally,
                    (codes[moved], column.decode(points[moved, where]).astype(int)),
                    weights[moved],
                )
                names = np.array([format_level(level) for level in column.levels], object)
                part["most_common_level"] = np.where(
                    n_moved > 0, names[tally.argmax(1)], np.array(None)
                )
            parts.append(pd.DataFrame(part))
    return pd.concat([*parts, pd.DataFrame()], ignore_index=True).reindex(columns=CHANGE_COLUMNS)


def _sum_by_group(
    attribute: Attribute, weights: np.ndarray, values: np.ndarray | int
) -> np.ndarray:
    return np.bincount(attribute.codes, values * weights, len(attribute.groups))


def describe(encoder: Encoder, before: pd.DataFrame, after: pd.DataFrame) -> list[str]:
    """Each counterfactual's changes, such as ``income 31,000 -> 34,200; housing rent -> own``."""
    phrases = _describe_changes(encoder, before, after, _format_rounded_away)
    return ["; ".join(changes.values()) or NOT_FOUND for changes in phrases]


def describe_reasons(
    encoder: Encoder,
    before: pd.DataFrame,
    after: pd.DataFrame,
    features: Sequence[Sequence[str]],
    max_changes: int,
) -> list[str]:
    """The changes of each row's ``features``, in that order and with the new values exact.

    For a row that ``after`` has not found, the features are those that stand in the way.
    """
    phrases, lines = _describe_changes(encoder, before, after, _format_exactly), []
    for changes, names, found in zip(phrases, features, after.cf_found, strict=True):
        if found:
            line = "; ".join(changes[name] for name in names)
            lines.append(line + f" {OVER_LIMIT} {max_changes}]" * (len(names) > max_changes))
        else:
            lines.append(NOT_FOUND + f"; {DECIDED_BY}: {', '.join(names)}" * bool(names))
    return lines


def is_over_limit(lines: pd.Series) -> np.ndarray:
    return lines.str.contains(OVER_LIMIT, regex=False).to_numpy(bool)


def _describe_changes(
    encoder: Encoder,
    before: pd.DataFrame,
    after: pd.DataFrame,
    numbers: Callable[[Any, Any], tuple[str, str]],
) -> list[dict[str, str]]:
    """For each row, by feature."""
    phrases: list[dict[str, str]] = [{} for _ in range(len(before))]
    for column in encoder.features:
        cells = [column.feature.cells(frame) for frame in (before, after)]
        old, new = (each.to_numpy(object, na_value=None) for each in cells)
        blank = column.feature.blanked(cells[0]).isna().to_numpy()
        for row in np.flatnonzero(old != new):
            was = None if blank[row] else old[row]
            words = (
                _format_levels(was, new[row])
                if column.levels
                else numbers(was, cells[1].array[row])
            )
            phrases[row][column.name] = f"{column.name} {words[0]} -> {words[1]}"
    return phrases


def _format_exactly(old: float | None, new: float) -> tuple[str, str]:
    """The new value with the digits that spell it in its own precision; the old cut short."""
    if isinstance(new, np.floating):
        new = float(str(new))
    shown = _format_in_full(new) if float(f"{float(new):.15g}") == float(new) else f"{new:,}"
    if old is None:
        return BLANK, shown
    sizes = [size for size in (abs(float(old)) / 100, abs(float(new) - float(old)) / 10) if size]
    decimals = max(2, -math.floor(math.log10(min(sizes, default=1))))
    return _format_in_full(old if float(old).is_integer() else round(float(old), decimals)), shown


def _format_levels(old: str | None, new: str) -> tuple[str, str]:
    return BLANK if old is None else format_level(old), format_level(new)


def _format_rounded_away(old: float | None, new: float) -> tuple[str, str]:
    """The new value is rounded away from the old, so that what is shown is still enough."""
    if old is None:
        return BLANK, _format_in_full(new)
    shown, rise = float(new), float(new) - float(old)
    if rise and len(f"{shown:.10g}") > len(f"{shown:.6g}") and not shown.is_integer():
        scale = 10.0 ** max(2 - math.floor(math.log10(abs(rise))), 0)
        new = (math.ceil if rise > 0 else math.floor)(shown * scale) / scale
    return _format_in_full(old), _format_in_full(new)


def _format_in_full(value: float) -> str:
    """With every digit of a whole number, and all that a float can be trusted with."""
    return f"{int(value):,}" if float(value).is_integer() else f"{float(value):,.15g}"
