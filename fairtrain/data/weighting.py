"""Rows' weights. A weight of 2 counts as the row twice, though it is no more evidence."""

from typing import Any

import numpy as np
import pandas as pd

from fairtrain.data.frames import as_column, as_table
from fairtrain.data.inference import require_columns
from fairtrain.data.levels import parse_numbers
from fairtrain.errors import FairtrainError, format_rows


def resolve_row_weights(
    X: Any, column: str | None, given: Any, what: str = "sample_weight"
) -> np.ndarray:
    """``[n]``: the ``given`` weights, or those in that ``column`` of ``X``, or else ones."""
    if column is not None:
        if given is not None:
            raise FairtrainError(f"Give {what} or the weight column {column!r}, not both.")
        require_columns(table := as_table(X), [column])
        cells = table[column]
    elif given is not None:
        cells = as_column(given, X, what).rename(what)
    else:
        return np.ones(len(as_table(X)))
    weights = parse_numbers(cells)
    if (bad := ~(weights >= 0)).any():
        raise FairtrainError(
            f"A weight is a number, 0 or more, but {cells.name!r} is empty or negative in "
            f"{format_rows(cells.index[bad])}."
        )
    if len(weights) and not weights.any():
        raise FairtrainError(f"Every weight in {cells.name!r} is zero.")
    return weights


def is_weighted(weights: np.ndarray | None) -> bool:
    return weights is not None and bool((weights != 1).any())


def count_effective_rows(weights: np.ndarray) -> float:
    """How many equally weighted rows would give as precise a mean (Kish 1965).

    >>> count_effective_rows(np.array([5.0, 5.0, 0.0]))
    2.0
    """
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def compute_mid_ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weight below each value plus half the weight at it; NaN for NaN.

    >>> compute_mid_ranks(np.array([7, 3, 7]), np.array([1.0, 4.0, 1.0]))
    array([5., 2., 5.])
    """
    codes, distinct = pd.factorize(values, sort=True)
    at = np.bincount(codes[codes >= 0], weights[codes >= 0], len(distinct))
    return np.r_[at.cumsum() - at / 2, np.nan][codes]
