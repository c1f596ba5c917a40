"""The figures that are logged for held-out rows, under their tags. Each has a value a member."""

import re
from collections.abc import Sequence

import numpy as np

from fairtrain.data.groups import Attribute
from fairtrain.evaluation.evaluator import Evaluator
from fairtrain.metrics.approval import find_cut
from fairtrain.metrics.bootstrap import suppress_nan_warnings
from fairtrain.metrics.measurement import Metrics

Figures = dict[str, np.ndarray]
OVERALL = ("accuracy", "approval_rate", "auc", "rmse", "mae")
NEEDS_SEARCH = re.compile(r"(val_(gap_)?)?(burden|nawb|resistance)|(net_)?gap_left|auc|rmse|mae")


def compute_held_cuts(
    scores: np.ndarray,
    weights: np.ndarray,
    references: Sequence[int],
    cut: float,
    rates: list[float] | None,
) -> np.ndarray:
    """``[members, 1]``: where each accepts its share of the rows that gave ``scores``."""
    shares = rates or np.average(scores > cut, 1, weights)[list(references)]
    return np.array([[find_cut(*own, weights)] for own in zip(scores, shares, strict=True)])


@suppress_nan_warnings()
def measure_decisions(
    accepted: np.ndarray,
    desired: np.ndarray,
    weights: np.ndarray,
    attributes: Sequence[Attribute],
    split: str,
) -> Figures:
    """What needs no search, from ``[members, n]`` decisions."""
    figures = {
        f"accuracy/{split}": np.average(accepted == desired, 1, weights),
        f"approval_rate/{split}": np.average(accepted, 1, weights),
    }
    weights = weights[desired]
    for attribute in attributes:
        codes, n_groups = attribute.codes[desired], len(attribute.groups)
        missed = np.array(
            [np.bincount(codes, ~row[desired] * weights, n_groups) for row in accepted]
        )
        fnr = missed / np.bincount(codes, weights, n_groups)
        tags = [f"{split}_fnr/{attribute.name}/{group}" for group in attribute.groups]
        figures |= dict(zip(tags, fnr.T, strict=True))
        gap = np.nanmax(fnr, 1) - np.nanmin(fnr, 1)
        figures[f"{split}_gap_fnr/{attribute.name}"] = np.where(
            np.isfinite(fnr).sum(1) > 1, gap, np.nan
        )
    return figures


def collect_metrics(
    measured: Sequence[Metrics], references: Sequence[int], evaluator: Evaluator, split: str
) -> Figures:
    """From the real searches, as ``metrics.csv`` has them."""
    by_member = [
        tag_metrics(own, measured[reference], evaluator, split)
        for own, reference in zip(measured, references, strict=True)
    ]
    return {tag: np.array([member[tag] for member in by_member]) for tag in by_member[0]}


@suppress_nan_warnings()
def tag_metrics(
    own: Metrics, reference: Metrics, evaluator: Evaluator, split: str
) -> dict[str, float]:
    """One member's figures."""
    figures, attributes = {}, {attribute.name for attribute in evaluator.attributes}
    for method, attribute, group, metric, value, *_ in own.records:
        name = "_".join(filter(None, [metric.removesuffix("_gap"), method]))
        if metric in OVERALL and not attribute:
            figures[f"{metric}/{split}"] = value
        elif attribute in attributes and metric in ("fnr", "burden", "nawb"):
            figures[f"{split}_{name}/{attribute}/{group}"] = value
        elif attribute in attributes and metric in ("fnr_gap", "burden_gap", "nawb_gap"):
            figures[f"{split}_gap_{name}/{attribute}"] = value
    if evaluator.dataset.labels and attributes and evaluator.methods:
        gains = evaluator.gains(own.draws, reference.draws)
        figures[f"nawb_gap/{split}"] = evaluator.gap(own.draws)[0]
        figures |= {f"{name}/{split}": values[0] for name, values in gains.items()}
        for method in evaluator.methods:
            resistance = evaluator.gains(own.draws, reference.draws, method)["resistance"]
            figures[f"{split}_resistance/{method}"] = resistance[0]
    return figures
