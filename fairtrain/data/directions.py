"""Which way each ordered feature helps, inferred from the training rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fairtrain.data.column import Column
from fairtrain.data.levels import list_levels
from fairtrain.data.limits import MIN_STORED_ROWS
from fairtrain.data.schema import Direction, Feature
from fairtrain.data.weighting import compute_mid_ranks, count_effective_rows
from fairtrain.errors import format_values, warn

MOST_ROWS = 20_000
MOST_BINS = 10
ROWS_PER_BIN = 40
CLEAR_TREND = 9.0  # a chi-squared that noise reaches a few times in a hundred
LARGEST_MISFIT = 0.15  # of the variation between the bins, beyond noise
CLEAR_OPPOSITE = 3.0  # standard errors
TAIL_SHARES, CLEAR_TAIL = (0.01, 0.02, 0.04), 4.0  # of the rows; standard errors
SMALLEST_OPPOSITE = 0.02  # of what all features explain together


def infer_directions(
    features: Sequence[Feature],
    table: pd.DataFrame,
    rows: np.ndarray,
    desired: np.ndarray,
    weights: np.ndarray,
) -> tuple[Feature, ...]:
    """``features``, with a direction for each ``unclear`` one that shows it beyond doubt.

    The outcome must rise or fall with the feature, and not go the other way once the other
    features are held equal. ``desired`` and ``weights`` are of the training ``rows`` of ``table``.
    Text with two levels counts as ordered, and becomes an ordinal if it has a direction.
    """
    if all(feature.direction != "unclear" for feature in features) or len(set(desired)) < 2:
        return tuple(features)
    sample = np.random.default_rng(0).permutation(len(rows))[:MOST_ROWS]
    rows, outcome = rows[sample], desired[sample].astype(float)
    # Scaled to the evidence that they hold, which is what the tests against noise need.
    weights = weights[sample] * count_effective_rows(weights[sample]) / weights[sample].sum()
    # Derived features are left out, since a direction is that of a feature's whole effect.
    nothing = np.full(len(rows), np.nan)
    ranks = np.stack(
        [
            nothing if f.formula else _compute_ranks(f.cells(table), f, rows, outcome, weights)
            for f in features
        ],
        1,
    )
    effects = _compute_partial_effect_signs(ranks, outcome, weights)
    inferred, contradicted = [], []
    for feature, own, effect in zip(features, ranks.T, effects, strict=True):
        # An ordinal's levels are saved, however few rows have them.
        counts = np.unique_counts(own[~np.isnan(own)])[1]
        has_rare_level = feature.kind == "categorical" and (counts < MIN_STORED_ROWS).any()
        if feature.direction == "unclear" and not has_rare_level:
            sign, fits = _fit_trend(own, outcome, weights)
            if (
                sign
                and fits
                and sign != -effect
                and not _has_reversed_tail(own, sign * outcome, weights)
            ):
                feature = _set_direction(
                    feature, feature.cells(table), "higher" if sign > 0 else "lower"
                )
            elif sign:
                contradicted.append(feature.name)
        inferred.append(feature)
    if contradicted:
        warn(
            f"The training rows contradict a single direction for {format_values(contradicted)}, "
            "so none is used. To settle it, use "
            "higher_is_better, lower_is_better or either_way."
        )
    return tuple(inferred)


def _set_direction(feature: Feature, cells: pd.Series, direction: Direction) -> Feature:
    if feature.kind == "categorical":
        feature = replace(feature, kind="ordinal", order=list_levels(feature.blanked(cells)))
    return replace(feature, direction=direction)


def _compute_ranks(
    cells: pd.Series, feature: Feature, rows: np.ndarray, outcome: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Mid-ranks, with NaN for blanks. A level without an order gets its mean outcome."""
    column = Column.fit(cells, replace(feature, change="fixed"), sensitive=False)
    values = pd.Series(column.read(cells.iloc[rows]))
    if column.is_one_hot:
        sums = pd.DataFrame(np.c_[outcome * weights, weights]).groupby(values).transform("sum")
        return (sums[0] / sums[1]).to_numpy()
    return compute_mid_ranks(values.to_numpy(), weights) / (weights[values.notna()].sum() or 1)


def _fit_trend(ranks: np.ndarray, outcome: np.ndarray, weights: np.ndarray) -> tuple[int, bool]:
    """The sign of the better isotonic fit to the binned outcome, or 0; and whether it fits well."""
    from scipy.optimize import isotonic_regression  # slow to import, and rarely needed

    known = ~np.isnan(ranks)
    ranks, outcome, weights = ranks[known], outcome[known], weights[known]
    n_bins = np.clip(weights.sum() // ROWS_PER_BIN, 2, MOST_BINS)
    bins = np.unique(ranks * n_bins // 1, return_inverse=True)[1]
    counts = np.bincount(bins, weights)
    if len(counts) < 2 or not outcome.var():
        return 0, False
    means, share = (
        np.bincount(bins, outcome * weights) / counts,
        np.average(outcome, weights=weights),
    )

    def misfit(fitted: np.ndarray) -> float:
        return counts @ (means - fitted) ** 2 / (share * (1 - share))

    rising, falling = (
        misfit(isotonic_regression(means, weights=counts, increasing=way).x)
        for way in (True, False)
    )
    total, left, spare = misfit(share), min(rising, falling), len(counts) - 2
    if total - left < CLEAR_TREND:
        return 0, False
    noise = spare + np.sqrt(2 * spare)
    return (1 if rising < falling else -1), bool(left <= LARGEST_MISFIT * total + noise)


def _has_reversed_tail(ranks: np.ndarray, outcome: np.ndarray, weights: np.ndarray) -> bool:
    """Whether an ``outcome`` that rises with ``ranks`` clearly crosses its mean again at one end.

    The bins of the trend are too wide to show that.
    """
    known = ~np.isnan(ranks)
    ranks, weights = ranks[known], weights[known]
    centred = outcome[known] - np.average(outcome[known], weights=weights)
    variance = np.average(centred**2, weights=weights)
    tails = [(ranks > 1 - share) * weights for share in TAIL_SHARES]
    tails += [(ranks < share) * -weights for share in TAIL_SHARES]
    return any(-tail @ centred > CLEAR_TAIL * np.sqrt(variance * abs(tail.sum())) for tail in tails)


def _compute_partial_effect_signs(
    ranks: np.ndarray, outcome: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The signs of a least-squares fit on all features; 0 where small or within noise."""
    known, roots = ~np.isnan(ranks), np.sqrt(weights)
    means = weights @ np.nan_to_num(ranks) / (weights @ known).clip(1e-9)
    inputs = np.where(known, ranks - means, 0) * roots[:, None]
    centred = (outcome - np.average(outcome, weights=weights)) * roots
    inverse = np.linalg.inv(inputs.T @ inputs + 1e-6 * len(inputs) * np.eye(inputs.shape[1]))
    slopes = inverse @ (inputs.T @ centred)
    fitted, lost_without = inputs @ slopes, slopes**2 / inverse.diagonal()
    noise = np.sum((centred - fitted) ** 2) / weights.sum()
    floor = max(CLEAR_OPPOSITE**2 * noise, SMALLEST_OPPOSITE * fitted @ fitted)
    return np.sign(slopes) * (lost_without > floor)
