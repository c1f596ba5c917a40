"""Error and mean prediction by group."""

from collections.abc import Sequence

import numpy as np

from fairtrain.data.groups import Attribute, add_intersection
from fairtrain.metrics.bootstrap import Bootstrap, suppress_nan_warnings
from fairtrain.metrics.classification import SMALL_GROUP
from fairtrain.metrics.measurement import Metrics


@suppress_nan_warnings()
def measure_regression(
    target: np.ndarray,
    prediction: np.ndarray,
    weights: np.ndarray,
    attributes: Sequence[Attribute],
    seed: int,
    people: np.ndarray | None = None,
) -> Metrics:
    bootstrap, result = Bootstrap(weights, seed, people=people), Metrics()
    error = prediction - target

    def means(attribute: Attribute) -> dict[str, np.ndarray]:
        def sums(values: np.ndarray) -> np.ndarray:
            return bootstrap.sums(values, attribute.codes, len(attribute.groups))

        count = sums(everyone := np.ones(len(target)))
        rows = bootstrap.effective_rows(everyone, attribute.codes, len(attribute.groups))
        return {
            "count": count[:1],
            "small_group": rows[None] < SMALL_GROUP,
            "mean_target": sums(target) / count,
            "mean_prediction": sums(prediction) / count,
            "mean_error": sums(error) / count,
            "mae": sums(np.abs(error)) / count,
            "rmse": np.sqrt(sums(error**2) / count),
        }

    overall = means(Attribute("", ("",), np.zeros(len(target), int)))
    for metric in ("rmse", "mae"):
        result.add(("", "", metric), overall[metric][:, 0])
    spread = (
        weights @ (target - np.average(target, weights=weights)) ** 2 if np.ptp(target) else np.nan
    )
    result.add(("", "", "r2"), np.array([1 - weights @ error**2 / spread]))
    for attribute in add_intersection(attributes):
        by_group = means(attribute)
        result.add_groups("", attribute, **by_group)
        for metric in ("mean_prediction", "mae"):
            result.add_gap(("", attribute.name, f"{metric}_gap"), by_group[metric])
    return result
