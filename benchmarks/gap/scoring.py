"""From each fold's distances to curves. Groups' sums are pooled before any gap is taken."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.gap.arena import MEASURES
from fairtrain.data.dataset import LabelledTable

MIN_GROUP_SIZE = 100  # desired-label rows in the table
BUDGET = {"accuracy lost": 1.0, "AUC lost": 1.5}
RESAMPLES = 200
Fold = dict[str, np.ndarray]


def compute_curve(dataset: LabelledTable, folds: Sequence[Fold]) -> pd.DataFrame:
    """A row for each model, the reference first, as changes from that one."""
    positions, distances, scores, accepted = (
        np.concatenate([fold[key] for fold in folds], -1)
        for key in ("positions", "distances", "scores", "accepted")
    )
    desired, logs = dataset.desired[positions], np.mean([f["log_distances"] for f in folds], 0)
    resistance = np.exp(logs - logs[0])
    factors = np.random.default_rng(0).standard_exponential(
        (RESAMPLES + 1, desired.sum()), np.float32
    )
    factors[0] = 1
    gaps, worsts = {}, {}  # by attribute: [draws, models, measures]
    for attribute in dataset.attributes:
        large = np.flatnonzero(np.bincount(attribute.codes[dataset.desired]) >= MIN_GROUP_SIZE)
        masks = [attribute.codes[positions[desired]] == group for group in large]
        awb = [
            np.tensordot(factors[:, m], distances[..., desired][..., m], (1, 2)).T
            / factors[:, m].sum(1)
            for m in masks
        ]
        gaps[attribute.name], worsts[attribute.name] = np.ptp(awb, axis=0).T, np.max(awb, axis=0).T
    left, worst = (
        (total := sum(each.values())[0]) / total[0] / resistance.clip(max=1)
        for each in (gaps, worsts)
    )
    grown = [
        (np.quantile(draws[1:, :, 0] - draws[1:, :1, 0], 0.025, axis=0) > 0, f"{what} by {name}")
        for what, each in (("gap", gaps), ("worst", worsts))
        for name, draws in each.items()
    ]
    accuracy, auc = (accepted == desired).mean(1), [roc_auc_score(desired, own) for own in scores]
    columns = {
        "net gap left": left.mean(1),
        "worst group": worst[:, 0],
        "resistance": resistance[:, 0],
        "accuracy lost": 100 * (accuracy[0] - accuracy),
        "AUC lost": 100 * (auc[0] - np.array(auc)),
        "mean score": 100 * (scores.mean(1) - scores[0].mean()),
        **{" ".join(measure): own for measure, own in zip(MEASURES, left.T, strict=False)},
        "grown": [", ".join(name for mask, name in grown if mask[i]) for i in range(len(left))],
    }
    return pd.DataFrame(columns).astype(dict.fromkeys(list(columns)[:-1], float))


def choose_point(validation: pd.DataFrame) -> int:
    """The least net gap left within the budget, which may be the reference's."""
    is_allowed = (validation[list(BUDGET)] <= pd.Series(BUDGET)).all(axis=1)
    return int(validation["net gap left"].where(is_allowed).idxmin())
