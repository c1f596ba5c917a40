"""The verdict on pairs of models whose true story is known."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fairtrain
from fairtrain.report.example import Example

rng = np.random.default_rng(0)
N = 4000
X = pd.DataFrame({"history": rng.normal(size=N), "payment": rng.normal(size=N)})
X["group"] = np.where(X.history + rng.normal(size=N) / 2 > 0, "a", "b")
Y = pd.Series(X.history + X.payment > rng.logistic(size=N))


def audit(score, table=X, **options):
    def probability(rows):
        return 1 / (1 + np.exp(-score(rows).clip(-30, 30)))

    return fairtrain.audit(
        probability, table, Y, X_train=table, y_train=Y, sensitive=["group"], desired=True,
        **{"fixed": ["history"], "methods": ["spheres"], "cost": "percentile"} | options,
    )  # fmt: skip


def words(result, baseline):
    return " ".join(result.summary(baseline).split())


def plain(rows):
    return rows.history + rows.payment


@pytest.fixture(scope="module")
def reference():
    return audit(plain)


def test_an_easy_way_in_for_everyone_is_not_called_a_fall():
    """The same people are accepted, but raising a bonus that nobody has now lets anyone in."""
    table = X.assign(bonus=0.0)
    options = {"bounds": {"bonus": (0, 1)}, "higher_is_better": ["bonus"], "real": ["bonus"]}
    before, after = (
        audit(
            lambda rows, k=k: plain(rows) + k * rows.bonus,
            table,
            fixed=["history", "payment"],
            **options,
        )
        for k in (8, 40)
    )
    change = after.compare(before).loc["spheres"]
    assert change.after["", "resistance"] == pytest.approx(0.2, rel=0.05)
    assert change.after["group", "nawb_gap"] == pytest.approx(
        0.2 * change.before["group", "nawb_gap"], rel=0.05
    )
    assert change.after["group", "net_nawb_gap"] == pytest.approx(
        change.before["group", "nawb_gap"], rel=0.05
    )
    verdict = words(after, before)
    assert "fell" not in verdict and "the way in is easier for everyone" in verdict
    assert "0.20 under spheres (percentile cost)" in verdict and "below 1 beyond noise" in verdict


def test_a_real_fall_is_called_one_with_all_that_it_cost(reference):
    fairer = audit(lambda rows: plain(rows) + 0.8 * np.where(rows.group == "b", 1, -1))
    verdict = words(fairer, reference)
    for part in (
        "at the percentile cost, fell beyond noise under spheres",
        "At the range cost it fell beyond noise under spheres",
        "Resistance, the distance of the rightly rejected",
        "Reversals: making one feature worse gets 0.0%",
        "No recourse: no search found a way in for",
        "That is over the accuracy budget of 1 point(s).",
    ):
        assert part in verdict
    assert "disagree" not in verdict
    auc = fairer.compare(reference).loc["", "", "auc"]
    assert f"AUC went from {auc.before:.3f} to {auc.after:.3f}" in verdict and auc.ci_high < 0


def test_costs_that_disagree_are_said_to():
    """Group a lacks what has a long tail, and b what has none: each cost names another."""
    table = pd.DataFrame({"wealth": np.exp(2.5 * X.payment).clip(0, 2000), "group": X.group})
    table["history"] = np.random.default_rng(1).random(N)

    def score(rows):
        return np.where(rows.group == "a", np.log(rows.wealth + 1e-9) - 1, 4 * (rows.history - 0.4))

    assert "The two costs disagree: at the range cost it is b" in " ".join(
        str(audit(score, table, fixed=[], higher_is_better=["history"])).split()
    )

    def eased(rows):
        return score(rows) + 2 * (rows.group == "a")

    before, after = (
        audit(s, table, fixed=[], higher_is_better=["history"]) for s in (score, eased)
    )
    verdict = words(after, before)
    assert "The two costs disagree." in verdict and "Accepting more people" in verdict


def test_audits_under_different_costs_are_not_compared(reference):
    with pytest.raises(fairtrain.FairtrainError, match="same cost and weights"):
        audit(plain, cost="range").compare(reference)
    with pytest.warns(fairtrain.FairtrainWarning, match="different directions for 'payment'"):
        audit(plain, monotone=False).compare(reference)


def test_the_aucs_interval_is_as_wide_as_a_plain_bootstraps(reference):
    samples = np.random.default_rng(0).integers(N, size=(200, N))
    spread = np.std([roc_auc_score(Y[rows], plain(X)[rows]) for rows in samples])
    auc = reference.overall.loc["auc"]
    assert auc.ci_high - auc.ci_low == pytest.approx(2 * 1.96 * spread, rel=0.15)


def test_the_example_is_from_the_worst_off_group_of_any_attribute():
    table = X.assign(coin=np.arange(N) % 2)
    result = fairtrain.audit(
        lambda rows: plain(rows) > 0, table, Y, X_train=table, y_train=Y, desired=True,
        sensitive=["coin", "group"], methods=["nn"],
    )  # fmt: skip
    example = Example.of({"model": result._group_audit}, table)
    assert (example.attribute, example.group) == ("group", "b")
