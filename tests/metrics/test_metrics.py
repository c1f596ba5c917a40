import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from scipy import stats
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score

from fairtrain.data.groups import Attribute
from fairtrain.metrics import views
from fairtrain.metrics.approval import is_held
from fairtrain.metrics.choice import find_least_gap, find_pareto_front
from fairtrain.metrics.classification import Cohort
from fairtrain.metrics.measurement import compute_paired_change
from fairtrain.metrics.outcomes import Distances, Outcomes


def measure(groups, desired, accepted, distance=None, found=None, score=None, n_features=4):
    codes, names = pd.factorize(np.array(list(groups)), sort=True)
    desired, accepted = np.array(desired, bool), np.array(accepted, bool)
    distance = np.ones((desired & ~accepted).sum()) if distance is None else np.array(distance)
    found = np.ones(len(distance), bool) if found is None else np.array(found, bool)
    cohort = Cohort(desired, [Attribute("s", tuple(names), codes)], seed=0)
    return cohort.measure(Outcomes(accepted, score, {"m": Distances(distance, found)}), n_features)


def tables(measurement):
    table = measurement.table()
    groups = views.pivot_by_group(table)
    return groups.loc["m", "s"], views.pivot_by_attribute(table, groups).loc["m", "s"]


def test_nawb_of_a_hand_worked_case():
    # a: 2 of 4 wrongly rejected, at 0.2 and 0.6. b: 1 of 5, at 0.5. c: none. d: nobody desired.
    groups, attribute = tables(
        measure(
            "aaaaabbbbbcd",
            [1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1, 0],
            [0, 0, 1, 1, 0, 0, 1, 1, 1, 1, 1, 1],
            [0.2, 0.6, 0.5],
        )
    )
    np.testing.assert_allclose(groups.fnr, [0.5, 0.2, 0, np.nan])
    np.testing.assert_allclose(groups.burden, [0.4, 0.5, np.nan, np.nan])
    np.testing.assert_allclose(groups.awb, [0.2, 0.1, 0, np.nan])
    np.testing.assert_allclose(groups.nawb, [0.05, 0.025, 0, np.nan])
    np.testing.assert_allclose(groups.nawb_share, [2 / 3, 1 / 3, 0, np.nan])
    assert groups["count"].tolist() == [5, 5, 1, 1]
    assert (attribute.nawb_gap, attribute.nawb_ratio, attribute.worst_group) == (0.05, 0, "a")


def test_one_defined_group_has_no_gap():
    _, attribute = tables(measure("aab", [1, 1, 0], [0, 1, 0]))
    assert np.isnan(attribute.nawb_gap) and pd.isna(attribute.worst_group)


def test_three_people_who_were_all_accepted_are_not_called_perfectly_fair():
    groups, _ = tables(measure("a" * 100 + "bbb", [1] * 103, [0] * 30 + [1] * 73))
    assert groups.small_group.tolist() == [False, True]
    assert groups.nawb["b"] == 0 and groups.nawb_high["b"] > groups.nawb["a"]
    assert groups.fnr_high["b"] == pytest.approx(stats.beta(0.5, 3.5).ppf(0.975), abs=0.06)


def test_a_verdict_that_rests_on_misses_is_flagged():
    groups, attribute = tables(
        measure("aaabbb", [1] * 6, [0, 0, 1, 0, 0, 1], [0.1, 3.0, 0.5, 0.5], [1, 0, 1, 1])
    )
    np.testing.assert_allclose(groups.found_share, [0.5, 1])
    np.testing.assert_allclose(groups.nawb_found_only, np.array([0.1, 0.5]) * 2 / 3 / 4)
    assert attribute.worst_group == "a" and attribute.verdict_flips


@pytest.mark.parametrize("seed", range(4))
def test_rates_equal_fairlearns_and_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    n = [300, 3000][seed % 2]
    s, y = rng.choice(list("abc"), n), rng.integers(2, size=n)
    score = (0.3 * y + 0.1 * (s == "a") + 0.6 * rng.random(n)).round(2)
    decision = (score > 0.5).astype(int)
    measurement = measure(s, y, decision, score=score)
    groups, attribute = tables(measurement)
    rates = {
        "fnr": fairlearn.false_negative_rate,
        "fpr": fairlearn.false_positive_rate,
        "approval_rate": fairlearn.selection_rate,
    }
    frame = fairlearn.MetricFrame(metrics=rates, y_true=y, y_pred=decision, sensitive_features=s)
    np.testing.assert_allclose(groups[list(rates)], frame.by_group)
    assert attribute.fnr_gap == pytest.approx(frame.difference().fnr)
    for name in (
        "demographic_parity_difference",
        "demographic_parity_ratio",
        "equalized_odds_difference",
    ):
        assert attribute[name] == pytest.approx(
            getattr(fairlearn, name)(y, decision, sensitive_features=s)
        )
    overall = views.pivot_overall(measurement.table()).value
    assert overall.accuracy == pytest.approx(accuracy_score(y, decision))
    assert overall.balanced_accuracy == pytest.approx(balanced_accuracy_score(y, decision))
    assert overall.auc == pytest.approx(roc_auc_score(y, score))


def test_calibration_error_of_a_hand_worked_case():
    groups, _ = tables(
        measure(
            "aaaabb",
            [1, 0, 1, 1, 1, 0],
            [1] * 6,
            score=np.array([0.25, 0.25, 0.95, 0.95, 0.5, 0.5]),
        )
    )
    np.testing.assert_allclose(groups.calibration_error, [(0.5 + 0.1) / 4, 0])


@pytest.mark.parametrize("n", [400, 20_000])
def test_an_interval_is_as_wide_as_the_closed_form(n):
    groups, _ = tables(measure("ab" * (n // 2), [1] * n, np.arange(n) % 10 >= 4))
    width = 2 * 1.96 * np.sqrt(0.4 * 0.6 / (n / 2))
    np.testing.assert_allclose(groups.fnr_high - groups.fnr_low, width, rtol=0.12)


def test_intervals_cover_the_truth_and_equal_groups_get_no_gap():
    covered, false_alarms = [], []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        accepted = rng.random(300) > 0.3
        distance = rng.exponential(0.4, (~accepted).sum())
        table = measure("abc" * 100, [1] * 300, accepted, distance).table().set_index("metric")
        covered += list((table.ci_low["nawb"] <= 0.03) & (table.ci_high["nawb"] >= 0.03))
        false_alarms.append(table.ci_low["nawb_gap"] > 0)
    assert np.mean(covered) >= 0.9 and np.mean(false_alarms) <= 0.1


def test_pairing_sees_a_change_that_separate_intervals_would_miss():
    accepted = np.arange(400) % 10 >= 4
    distance = np.random.default_rng(0).exponential(1, 160) * np.tile([3, 1], 80)
    before, after = (measure("ab" * 200, [1] * 400, accepted, distance * k) for k in (1, 0.9))
    change = compute_paired_change(before, after).set_index("metric")
    assert tables(after)[1].nawb_gap_high > tables(before)[1].nawb_gap
    assert change.beyond_noise["nawb_gap"] and not change.beyond_noise["accuracy"]


@pytest.mark.parametrize("seed", range(5))
def test_the_pareto_front_equals_brute_force(seed):
    points = np.random.default_rng(seed).integers(6, size=(15, 2))
    beaten = [any(a >= x and g <= y and (a, g) != (x, y) for a, g in points) for x, y in points]
    np.testing.assert_array_equal(find_pareto_front(*points.T), np.logical_not(beaten))


def test_an_approval_rate_is_held_more_tightly_where_one_decision_is_rare():
    assert is_held(0.51, 0.5, 10_000) and not is_held(0.53, 0.5, 10_000)
    assert is_held(0.991, 0.99, 10_000) and not is_held(1.0, 0.99, 10_000)
    assert is_held(0.011, 0.01, 10_000) and not is_held(0.0, 0.01, 10_000)
    assert is_held(0.5, 0.475, 20)  # as near as 20 rows allow


def test_the_least_gap_within_the_allowed_drop_is_chosen():
    assert find_least_gap([1, 0.6, 0.5, 0.1, np.nan], [True, True, True, False, True]) == 2
    assert find_least_gap([np.nan, np.nan], [True, True]) == 0


@pytest.mark.parametrize(("flips", "is_sure"), [(0, False), (1, False), (2, False), (9, True)])
def test_a_few_changed_decisions_are_within_noise(flips, is_sure):
    rows = np.arange(140)
    before, after = (
        measure("ab" * 70, rows < 100, (rows >= start) & (rows < 110)) for start in (12, 12 - flips)
    )
    change = compute_paired_change(before, after).set_index("metric")
    assert change.beyond_noise["accuracy"] == change.beyond_noise["approval_rate"] == is_sure
