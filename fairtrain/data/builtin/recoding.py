"""Turn codes and numbers into readable categories."""

from collections.abc import Mapping

import numpy as np
import pandas as pd


def label_condition(condition: pd.Series, true: str = "yes", false: str = "no") -> pd.Series:
    return condition.map({True: true, False: false})


def label_bands(numbers: pd.Series, starts: Mapping[str, float]) -> pd.Series:
    """Name each number's band, given the lowest value of every band in rising order."""
    edges = [*starts.values(), np.inf]
    return pd.cut(numbers, edges, right=False, labels=list(starts)).astype("str")


def label_age_groups(years: pd.Series) -> pd.Series:
    """The paper's three groups for Adult and Bank."""
    return label_bands(years, {"<25": 0, "25-60": 25, ">60": 61})
