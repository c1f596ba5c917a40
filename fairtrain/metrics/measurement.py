"""A model's figures as one long table, with the draws that paired comparisons need."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fairtrain.data.groups import Attribute
from fairtrain.metrics.bootstrap import (
    compute_gap,
    compute_gap_interval,
    compute_interval,
    suppress_nan_warnings,
)
from fairtrain.metrics.gain import TRUE_NEGATIVE_DISTANCE, compute_ratio, discount_by_resistance
from fairtrain.metrics.outcomes import Outcomes

COLUMNS = ["method", "attribute", "group", "metric", "value", "ci_low", "ci_high"]
# Method, attribute and metric; blank where one does not apply.
Key = tuple[str, str, str]
Draws = dict[Key, np.ndarray]


@dataclass
class Metrics:
    records: list[tuple[str, str, str, str, float, float, float]] = field(default_factory=list)
    draws: Draws = field(default_factory=dict)
    outcomes: Outcomes | None = None  # what was measured, where folds are to be pooled

    def add(
        self, key: Key, draws: np.ndarray, limits: tuple[np.ndarray, np.ndarray] | None = None
    ) -> None:
        """A figure of the whole model or of one attribute."""
        low, high = limits or _compute_limits(draws)
        self.draws[key] = draws
        self.records.append((key[0], key[1], "", key[2], float(draws[0]), float(low), float(high)))

    def add_gap(self, key: Key, by_group: np.ndarray) -> None:
        self.add(key, compute_gap(by_group), compute_gap_interval(by_group))

    def add_groups(self, method: str, attribute: Attribute, **metrics: np.ndarray) -> None:
        for metric, draws in metrics.items():
            for group, *values in zip(
                attribute.groups, draws[0], *_compute_limits(draws), strict=True
            ):
                value, low, high = map(float, values)
                self.records.append((method, attribute.name, group, metric, value, low, high))

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.records, columns=COLUMNS)


def _compute_limits(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(draws) == 1:
        return np.full_like(draws[0], np.nan, float), np.full_like(draws[0], np.nan, float)
    return compute_interval(draws)


def average_over_seeds(measurements: Sequence[Metrics]) -> Draws:
    """Draws of the mean over seeds, which resample the seeds as well as the rows."""
    means = {}
    for key in measurements[0].draws:
        if any(key not in measurement.draws for measurement in measurements):
            continue  # only a model that is shown is cross-checked
        draws = np.stack([measurement.draws[key] for measurement in measurements], 1)
        weights = np.random.default_rng(0).dirichlet(np.ones(draws.shape[1]), len(draws))
        weights[0] = 1 / draws.shape[1]
        means[key] = (draws * weights).sum(1)
    return means


def pair_draws(before: Draws, after: Draws) -> dict[Key, tuple[np.ndarray, np.ndarray]]:
    """Each figure that both have; and ``resistance``, which starts at 1, and ``net_nawb_gap``."""
    pairs = {key: (draws, after[key]) for key, draws in before.items() if key in after}
    for (method, attribute, metric), (old, new) in list(pairs.items()):
        cost = metric.removeprefix("nawb_gap")  # blank for the chosen cost
        distances = pairs.get((method, "", TRUE_NEGATIVE_DISTANCE + cost))
        if cost != metric and distances:
            resistance = compute_ratio(distances[1], distances[0])
            pairs[method, "", f"resistance{cost}"] = np.ones_like(resistance), resistance
            pairs[method, attribute, f"net_{metric}"] = old, discount_by_resistance(new, resistance)
    return pairs


@suppress_nan_warnings()
def compute_paired_change(before: Metrics, after: Metrics) -> pd.DataFrame:
    """How each of :func:`pair_draws` changed on the same rows, and whether beyond noise."""
    records = []
    for key, (old, new) in pair_draws(before.draws, after.draws).items():
        low, high = map(float, _compute_limits(new - old))
        records.append((*key, old[0], new[0], new[0] - old[0], low, high, low > 0 or high < 0))
    names = ["method", "attribute", "metric", "before", "after", "change", "ci_low", "ci_high"]
    return pd.DataFrame(records, columns=[*names, "beyond_noise"])
