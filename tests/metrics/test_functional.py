import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, false_negative_rate

import fairtrain
from fairtrain import FairtrainError, metrics
from tests.support import loans


@pytest.mark.parametrize("seed", range(5))
def test_against_fairlearn_and_a_loop(seed):
    rng = np.random.default_rng(seed)
    truth, decided, groups = (
        rng.integers(2, size=200),
        rng.integers(2, size=200),
        rng.integers(4, size=200),
    )
    distances, given = rng.random(200), {"sensitive_features": groups, "desired": 1}
    frame = MetricFrame(
        metrics=false_negative_rate, y_true=truth, y_pred=decided, sensitive_features=groups
    )
    burdens = [distances[(groups == g) & (truth > decided)].mean() for g in range(4)]
    np.testing.assert_allclose(metrics.false_negative_rate(truth, decided, **given), frame.by_group)
    np.testing.assert_allclose(metrics.burden(truth, decided, distances, **given), burdens)
    nawb = metrics.nawb(truth, decided, distances, **given, n_features=7)
    np.testing.assert_allclose(nawb, frame.by_group * burdens / 7)
    assert metrics.gap(nawb) == pytest.approx(nawb.max() - nawb.min())


def test_an_audits_counterfactuals_give_its_figures(lender):
    X, y = loans(500, seed=2)
    result = fairtrain.audit(lender, X, y, sensitive=["sex", "job"], methods=["gradient"])
    distances = result.counterfactuals.loc["gradient"].cf_distance.reindex(X.index)
    nawb = metrics.nawb(
        y, lender.predict(X), distances, sensitive_features=X[["sex", "job"]], desired="repaid",
        n_features=6,
    )  # fmt: skip
    audited = result.by_group.nawb["gradient", "sex & job"]
    np.testing.assert_allclose(nawb[audited.index], audited)


def test_undefined_is_nan():
    nawb = metrics.nawb(
        [1, 0], [1, 0], [0, 0], sensitive_features=["a", "b"], desired=1, n_features=1
    )
    assert nawb["a"] == 0 and np.isnan([nawb["b"], metrics.gap(nawb)]).all()
    assert np.isnan([metrics.resistance([], [1]), metrics.net_gap_left(1, 0, 1)]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"distances": [1]}, "distances has 1"),
        ({"distances": [np.nan, 1, 1]}, "finite distance"),
        ({"desired": "Yes"}, "same labels"),
        ({"y_pred": [0, 1, 1]}, "same labels"),
        ({"y_true": [None, "yes", "no"]}, "a label in every row"),
        ({"distances": pd.Series([1, 1, 1], [2, 1, 0])}, "different indexes"),
    ],
)
def test_bad_input(change, message):
    given = {"y_true": pd.Series(["yes", "yes", "no"]), "y_pred": ["no", "yes", "no"]}
    given |= {"distances": [1, 1, 1], "sensitive_features": list("aab"), "desired": "yes"}
    with pytest.raises(FairtrainError, match=message):
        metrics.nawb(**given | change, n_features=1)
