"""Round numbers: which a feature has, and how they come back exactly from an encoded row."""

import copy
import math
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from fairtrain.data.column import Column
from fairtrain.data.encoding import Encoder

WIDEST_GAP = 0.025  # between round values: of the training rows, and of the training range
FINEST_SECOND_DIGIT = 0.002  # of the range; down to here, any number of two digits is round
MOST_DIGITS = 12
ENCODING_ERROR = 3e-7  # a few of float32's steps


def list_round_values(column: Column) -> np.ndarray:
    """The sorted values that a reason may ask for. They are finer where the rows are denser."""
    low, high = column.bounds
    if column.levels or column.feature.kind == "binary":
        return np.arange(column.minimum, column.maximum + column.step / 2, column.step)
    knots, ranks = np.array(column.knots or [low]), np.array(column.ranks or [0])
    top = math.ceil(math.log10(max(high - low, column.span)))
    units = [f * 10.0**power for power in range(top, top - MOST_DIGITS, -1) for f in (1, 0.5)]
    starts = units[0] * np.arange(low // units[0], high // units[0] + 1)
    values = [starts]
    for width, unit in pairwise(units):
        # Rows on a gap's ends do not count, or a crowd at 0 would make 1 a round number.
        first, last = knots.searchsorted(starts, "right"), knots.searchsorted(starts + width) - 1
        rows = ranks[last.clip(0)] - ranks[first.clip(max=len(ranks) - 1)]
        outside = np.maximum(starts - column.maximum, column.minimum - starts - width).clip(0)
        is_wide = (rows > WIDEST_GAP) | (width > WIDEST_GAP * (column.span + 4 * outside))
        is_wide |= width > (high - low) / 4 > 0  # bounds may be far narrower than the range
        if width > FINEST_SECOND_DIGIT * column.span:
            is_wide |= np.abs(starts + width / 2) < 10 * width
        starts = starts[is_wide & (starts < high) & (starts + width > low)]
        if unit < column.step or not len(starts):
            break
        starts = (starts[:, None] + unit * np.arange(round(width / unit))).ravel()
        values.append(starts := to_unit(starts, unit / 5))
    found = np.unique(np.concatenate(values))
    return found[(found >= low) & (found <= high)]


def to_unit(values: np.ndarray, sizes: Any, way: Any = np.round) -> np.ndarray:
    """Rounded at the largest power of ten within ``sizes``, to the float that its digits spell.

    >>> to_unit(np.array([0.29999999, 34_170]), np.array([0.05, 500])).tolist()
    [0.3, 34200.0]
    """
    power = np.floor(np.log10(np.maximum(sizes, 1e-300)) + 1e-9)
    up, down = 10.0 ** np.maximum(-power, 0), 10.0 ** np.maximum(power, 0)
    return way(values * up / down) * down / up + 0.0  # which turns -0.0 into 0.0


@dataclass(frozen=True)
class _Printed(Column):
    precision: Any = np.float64

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        values = super().decode(encoded)
        if self.levels or self.feature.kind == "binary":
            return values
        error = ENCODING_ERROR * np.abs(values - self.minimum) + 4 * np.spacing(np.abs(values))
        if error.max() >= self.step / 2:
            (low, high), rounded = self.bounds, to_unit(values, 10 * error).clip(*self.bounds)
            values = np.select([values - low < error, high - values < error], [low, high], rounded)
        return values.astype(self.precision).astype(float)


def as_printed(encoder: Encoder, table: pd.DataFrame) -> Encoder:
    """An encoder for decoding only, which gives 0.35 where ``encoder`` would give 0.34999999.

    A cut-off at a round number can lie between the two. It also writes changed fixed features.
    """

    def printed(column: Column) -> Column:
        dtype = column.feature.cells(table).dtype
        precision = getattr(dtype, "numpy_dtype", dtype) if dtype.kind == "f" else np.float64
        own = {item.name: getattr(column, item.name) for item in fields(column)}
        return _Printed(**own, precision=precision)

    decoder = copy.copy(encoder)
    decoder.scalars = [printed(c) for c in encoder.scalars + list_fixed_features(encoder)]
    return decoder


def list_fixed_features(encoder: Encoder) -> list[Column]:
    return [column for column in encoder.features if column.feature.change == "fixed"]
