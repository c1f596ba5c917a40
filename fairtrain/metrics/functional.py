"""NAWB and its parts as pure functions, for counterfactual distances from any source.

``y_true``, ``y_pred``, ``distances`` and ``sensitive_features`` have one entry a row, ``[n]``, and
are paired by position, as is any ``sample_weight``. A figure that is undefined is NaN.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairtrain.data.declaration import as_tuple
from fairtrain.data.frames import as_table, has_names
from fairtrain.data.groups import JOINER, UNKNOWN
from fairtrain.data.weighting import resolve_row_weights
from fairtrain.errors import FairtrainError, format_values
from fairtrain.metrics import bootstrap, gain


def false_negative_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sensitive_features: Any,
    desired: Any,
    sample_weight: ArrayLike | None = None,
) -> pd.Series:
    """By group: of the rows whose true outcome is ``desired``, the share that is rejected.

    Several columns of ``sensitive_features``, ``[n, k]``, give the groups of their intersection.

    >>> false_negative_rate([1, 1, 1, 0], [0, 1, 0, 0], sensitive_features=list("aabb"), desired=1)
    a    0.5
    b    1.0
    Name: fnr, dtype: float64
    """
    sums = _sum_by_group(y_true, y_pred, None, sensitive_features, desired, sample_weight)
    return (sums.missed / sums.positive).rename("fnr")


def burden(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    distances: ArrayLike,
    *,
    sensitive_features: Any,
    desired: Any,
    sample_weight: ArrayLike | None = None,
) -> pd.Series:
    """By group: the false negatives' mean distance. The other rows' distances are not read.

    >>> burden([1, 1, 1], [0, 0, 1], [0.2, 0.4, None], sensitive_features=list("aab"), desired=1)
    a    0.3
    b    NaN
    Name: burden, dtype: float64
    """
    sums = _sum_by_group(y_true, y_pred, distances, sensitive_features, desired, sample_weight)
    return (sums.distance / sums.missed).rename("burden")


def nawb(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    distances: ArrayLike,
    *,
    sensitive_features: Any,
    desired: Any,
    n_features: int,
    sample_weight: ArrayLike | None = None,
) -> pd.Series:
    """By group: false negative rate times burden, over ``n_features`` (Kuratomi et al. 2022).

    >>> groups = {"sensitive_features": list("aabb"), "desired": 1, "n_features": 2}
    >>> nawb([1, 1, 1, 1], [0, 1, 1, 1], [0.4, 0, 0, 0], **groups)
    a    0.1
    b    0.0
    Name: nawb, dtype: float64
    """
    if not n_features >= 1:
        raise FairtrainError(f"n_features must be 1 or more, not {n_features!r}.")
    sums = _sum_by_group(y_true, y_pred, distances, sensitive_features, desired, sample_weight)
    return (sums.distance / sums.positive / n_features).rename("nawb")


def gap(by_group: ArrayLike) -> float:
    """The largest of the ``[groups]`` values less the smallest, if two or more are defined.

    >>> gap([0.5, float("nan"), 0.25])
    0.25
    """
    return float(bootstrap.compute_gap(np.asarray(by_group, float)[None])[0])


@bootstrap.suppress_nan_warnings()
def resistance(distances: ArrayLike, reference_distances: ArrayLike) -> float:
    """The geometric mean distance of a model's true negatives, over that of its reference's.

    >>> round(resistance([0.1, 0.4], [0.4, 0.4, 0.4]), 3)
    0.5
    """
    own, other = (
        np.log(np.asarray(values, float).clip(gain.SHORTEST)).mean()
        for values in (distances, reference_distances)
    )
    return float(np.exp(own - other))


def net_gap_left(gap: float, reference_gap: float, resistance: float) -> float:
    """The share of the reference's gap that is left, with no credit for an easier way in for all.

    >>> net_gap_left(gap=0.02, reference_gap=0.04, resistance=0.5)
    1.0
    """
    return float(
        gain.discount_by_resistance(
            gain.compute_ratio(np.array(gap), np.array(reference_gap)), np.array(resistance)
        )
    )


def _sum_by_group(
    y_true: Any, y_pred: Any, distances: Any, sensitive: Any, desired: Any, weights: Any
) -> pd.DataFrame:
    given = {"y_true": y_true, "y_pred": y_pred, "sensitive_features": sensitive}
    optional = {"distances": distances, "sample_weight": weights}
    given |= {name: values for name, values in optional.items() if values is not None}
    if len({len(values) for values in given.values()}) > 1:
        sizes = ", ".join(f"{name} has {len(values):,}" for name, values in given.items())
        raise FairtrainError(f"Each argument needs one entry a row, but {sizes}.")
    indexes = [v.index for v in given.values() if isinstance(v, pd.Series | pd.DataFrame)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise FairtrainError("The arguments have different indexes. Align them, or pass arrays.")
    truth, decided = (pd.Series(np.ravel(labels)) for labels in (y_true, y_pred))
    positive, accepted = (labels.isin(as_tuple(desired)) for labels in (truth, decided))
    if truth.hasnans or decided.hasnans:
        raise FairtrainError("y_true and y_pred must have a label in every row.")
    others = decided[~accepted & ~decided.isin(truth)].unique()
    if not (positive.any() or accepted.any()) or len(others) > (1 if positive.all() else 0):
        raise FairtrainError(
            f"desired is {format_values(as_tuple(desired))}, y_true has "
            f"{format_values(truth.unique(), 5)} and y_pred has "
            f"{format_values(decided.unique(), 5)}. All three must be in the same labels."
        )
    missed = positive & ~accepted
    lengths = np.where(
        missed, np.ravel(np.asarray(0 if distances is None else distances, float)), 0
    )
    if not (np.isfinite(lengths) & (lengths >= 0)).all():
        raise FairtrainError(
            "Every false negative needs a finite distance, 0 or more. Charge one who has no "
            "counterfactual the farthest that they could move."
        )
    columns = pd.DataFrame(
        np.asarray(as_table(sensitive) if has_names(sensitive) else sensitive, object)
    ).fillna(UNKNOWN)
    groups = columns[0] if columns.shape[1] == 1 else columns.astype(str).agg(JOINER.join, axis=1)
    rows = pd.DataFrame({"positive": positive, "missed": missed, "distance": lengths})
    factors = resolve_row_weights(rows, None, None if weights is None else np.ravel(weights))
    return rows.mul(factors, axis=0).groupby(groups.to_numpy()).sum()
