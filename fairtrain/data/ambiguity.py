"""Two spellings that would merge into one level, although their outcomes differ."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairtrain.data.levels import normalise_level
from fairtrain.data.schema import Feature
from fairtrain.errors import FairtrainError

MIN_ROW_COUNT = 10  # of each spelling
CLEAR_DIFFERENCE = 4.5  # standard errors


def require_unambiguous_levels(
    features: Sequence[Feature], table: pd.DataFrame, outcomes: np.ndarray
) -> None:
    """``Male`` and ``male`` are one level. The ratings ``AA`` and ``Aa`` may be two."""
    values = pd.Series(outcomes, dtype=float)
    for feature in (f for f in features if not (f.is_number or f.dummies or f.is_rule)):
        codes, spellings = pd.factorize(table[feature.name])
        keys = pd.Series([normalise_level(spelling) for spelling in spellings])
        if keys.is_unique:
            continue
        statistics = values.groupby(codes).agg(["mean", "size"]).drop(-1, errors="ignore")
        for _, level in statistics[statistics["size"] >= MIN_ROW_COUNT].groupby(keys):
            extremes = level.loc[[level["mean"].idxmin(), level["mean"].idxmax()]]
            error = values.std() * np.sqrt((1 / extremes["size"]).sum())
            if np.ptp(extremes["mean"]) > CLEAR_DIFFERENCE * error:
                first, second = spellings[extremes.index]
                raise FairtrainError(
                    f"Column {feature.name!r} has {first!r} and {second!r}, which are read as one "
                    "level, but their outcomes differ. Rename one if they are two levels, or "
                    "spell them alike if they are one."
                )
