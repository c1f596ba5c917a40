"""Finding the columns that are a ratio, product, sum, difference or banding of others."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from fairtrain.data.formula import calculate, quote_name

FEWEST_ROWS, FEWEST_IN_A_BAND, MOST_BANDS = 30, 5, 32
MOST_COLUMNS = 200  # the number of triples grows as their cube
FEWEST_ROUNDED_VALUES = 10  # with fewer, rounding could hide any misfit
MOST_DECIMALS, FLOAT32_ERROR = 6, 1e-6
LEAST_DEFINED = 0.9  # of the rows that have both parts
MOST_MISFITS = 0.02  # of the rows
PROBE_ROWS, MAX_PROBE_MISFITS = 24, 3
FORMS = ("{} / {}", "100 * {} / {}", "{} + {}", "{} - {}", "{} * {}")


def count_decimals(values: np.ndarray) -> int | None:
    """The number of decimals to which a column seems rounded, if any."""
    values = values[np.isfinite(values) & (values != 0)][:2000]
    for decimals in range(MOST_DECIMALS + 1):
        is_longer = np.abs(values - values.round(decimals)) > 1e-7 * np.abs(values)
        if is_longer.sum() <= MOST_MISFITS * len(values):
            return decimals
    return None


def find_misfits(values: np.ndarray, formula: str, parts: Mapping[str, np.ndarray]) -> np.ndarray:
    """1 where ``values`` differ from the formula's beyond rounding; NaN where either has none."""
    with np.errstate(all="ignore"):
        own = np.asarray(calculate(formula, parts), float)
        differs = np.abs(own - values) > _compute_tolerance(values, count_decimals(values))
    return np.where(np.isfinite(own) & ~np.isnan(values), differs, np.nan)


def _compute_tolerance(values: np.ndarray, decimals: int | None) -> np.ndarray:
    sizes = np.abs(values)
    rounding = 0 if decimals is None else 0.5 * 10.0**-decimals
    return rounding + FLOAT32_ERROR * (sizes + np.nanmedian(sizes))


def find_formulas(name: str, columns: Mapping[str, np.ndarray]) -> Iterator[tuple[str, ...]]:
    """Each formula that gives the column ``name`` from two other ``columns``, with their names."""
    values = columns[name]
    others = [other for other in sorted(columns)[:MOST_COLUMNS] if other != name]
    if len(others) < 2 or (~np.isnan(values)).sum() < FEWEST_ROWS:
        return
    # In a sparse column nearly any formula fits the rows at the median, so they are no evidence.
    is_informative = ~np.isnan(values) & (values != np.nanmedian(values))
    if not len(rows := np.flatnonzero(is_informative)):
        return
    probes = rows[np.linspace(0, len(rows) - 1, min(len(rows), PROBE_ROWS)).astype(int)]
    cells = np.stack([columns[other][probes] for other in others], 1)
    allowed = _compute_tolerance(values[probes], count_decimals(values))
    for form in FORMS:
        first, second = np.nonzero(~np.eye(len(others), dtype=bool))
        if form[3] in "+*" and form.startswith("{}"):
            first, second = first[first < second], second[first < second]
        counts = np.zeros((2, len(first)), np.int8)  # of the probes that fit, and that do not
        for row, value, slack in zip(cells, values[probes], allowed, strict=True):
            with np.errstate(all="ignore"):
                own = calculate(form.format("a", "b"), {"a": row[first], "b": row[second]})
                is_near = np.abs(own - value) <= slack
            counts[0] += is_near
            counts[1] += ~is_near & ~np.isnan(row[first] + row[second])
            if not (left := counts[1] <= MAX_PROBE_MISFITS).all():
                first, second, counts = first[left], second[left], counts[:, left]
        for a, b in zip(first[counts[0] > 2], second[counts[0] > 2], strict=True):
            formula = form.format(quote_name(others[a]), quote_name(others[b]))
            parts = {part: columns[part] for part in (others[a], others[b])}
            if _is_fitting(values, is_informative, formula, parts):
                yield formula, others[a], others[b]


def _is_fitting(
    values: np.ndarray, is_informative: np.ndarray, formula: str, parts: Mapping[str, np.ndarray]
) -> bool:
    wrong, complete = (
        find_misfits(values, formula, parts),
        ~np.isnan(np.array([*parts.values()])).any(0),
    )
    known, right = ~np.isnan(wrong), wrong == 0
    if known.sum() < max(FEWEST_ROWS, LEAST_DEFINED * complete.sum()):
        return False
    if np.nansum(wrong) > MOST_MISFITS * (known & is_informative).sum():
        return False
    with np.errstate(all="ignore"):
        is_rounded = not np.allclose(calculate(formula, parts)[right], values[right], FLOAT32_ERROR)
        # Each part must matter: with any one held at its median, the formula has to fail.
        idle = (parts | {name: np.nanmedian(own)} for name, own in parts.items())  # type: ignore[operator]
        failures = (np.nansum(find_misfits(values, formula, own)[right]) for own in idle)
        matter = all(count >= FEWEST_IN_A_BAND for count in failures)
    return matter and len(np.unique(values[right])) >= (FEWEST_ROUNDED_VALUES if is_rounded else 3)


def find_bands(codes: np.ndarray, source: np.ndarray) -> tuple[list[float], list[int]] | None:
    """If each of the ``codes`` takes one stretch of ``source``: the cuts, and the codes in order.

    >>> find_bands(np.repeat([1, 0], 20), np.r_[1:21, 31:51])
    ([30.0], [1, 0])
    """
    known = (codes >= 0) & ~np.isnan(source)
    sizes = np.bincount(codes[known])
    present = np.flatnonzero(sizes)
    if known.sum() < FEWEST_ROWS or len(present) < 2 or np.sort(sizes)[-2] < FEWEST_IN_A_BAND:
        return None
    bands = {int(code): np.sort(source[known & (codes == code)]) for code in present}
    order = sorted(bands, key=lambda code: np.median(bands[code]))
    cuts = [_find_cut(bands[lower], bands[upper]) for lower, upper in pairwise(order)]
    if not all(a < b for a, b in pairwise([-np.inf, *cuts, np.inf])):
        return None
    for index, code in enumerate(order):
        if (np.digitize(bands[code], cuts) != index).sum() > round(MOST_MISFITS * sizes[code]):
            return None
    return cuts, order


def _find_cut(lower: np.ndarray, upper: np.ndarray) -> float:
    """Between two sorted bands, with the fewest values on the wrong side; NaN if there is none."""
    errors = len(lower) - np.searchsorted(lower, upper) + np.searchsorted(upper, upper)
    above = upper[errors.argmin()]
    below = lower[lower < above]
    return find_roundest_number(below[-1], above) if len(below) else np.nan


def find_roundest_number(below: float, above: float) -> float:
    """The number with the fewest digits that is over ``below``, and not over ``above``.

    >>> tuple(find_roundest_number(*ends) for ends in [(29_987, 30_012), (0, 114), (8, 9)])
    (30000.0, 100.0, 9.0)
    """
    start = -math.floor(math.log10(max(abs(below), abs(above))))
    floors = (round(math.floor(above * 10.0**d) / 10.0**d, d) for d in range(start, start + 16))
    return float(next((value for value in floors if below < value <= above), above))


def find_banding_candidates(codes: np.ndarray, sources: Sequence[np.ndarray]) -> np.ndarray:
    """A quick filter: the indices of the ``sources`` that separate the two commonest ``codes``."""
    sizes = np.bincount(codes[codes >= 0], minlength=2)
    if np.sort(sizes)[-2] < FEWEST_IN_A_BAND:
        return np.zeros(0, int)
    samples = (np.flatnonzero(codes == code)[:PROBE_ROWS] for code in sizes.argsort()[-2:])
    first, second = (np.stack([source[rows] for source in sources]) for rows in samples)
    below, above = (compare(first[:, None], second[..., None]) for compare in (np.less, np.greater))
    pair_counts = (~np.isnan(first)).sum(1) * (~np.isnan(second)).sum(1)
    return np.flatnonzero(np.maximum(below.sum((1, 2)), above.sum((1, 2))) >= 0.85 * pair_counts)
