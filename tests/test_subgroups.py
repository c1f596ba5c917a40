import html
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import fairtrain
from fairtrain.data.groups import build_attributes
from fairtrain.data.schema import Feature
from fairtrain.errors import FairtrainError
from fairtrain.metrics.classification import Cohort
from fairtrain.metrics.subgroups.columns import iterate_conditions
from fairtrain.metrics.subgroups.conditions import evaluate_rule, format_rule, list_conditions
from fairtrain.metrics.subgroups.confirmation import compute_p_values, confirm
from fairtrain.metrics.subgroups.discovery import discover, split

EAST = '<b>"east"</b>'
PLANTED = '`home region` == "<b>\\"east\\"</b>" and age >= 50'
ODD = {
    "net debt": pd.Series([-9, 0, 0, 120.5, 4000, None]),
    "it's `odd`": pd.Series(['a"b', "c'd", "e\\", "f\ng", "@h and `i`", None]),
    "class": pd.Series([1, 2, 3, 1, 2, None], dtype="category"),
    "größe": pd.Series([0.1, 0.2, 0.3, -0.7, 0.1, None], dtype="float32"),
    "0": pd.Series([1, 2, -3, -9, 5, None], dtype="Int64"),
    "loose": pd.Series([1, 2.5, 3, -9, 7, None], dtype=object),
    "flag": pd.Series([True, False, True, None, False, True], dtype="boolean"),
    "text": pd.Series(["a", "b", "c", "-9", "a", None], dtype="string"),
}


@pytest.mark.parametrize("name", ODD)
def test_a_condition_means_what_query_makes_of_it_and_never_mixes_blanks_with_values(name):
    table = pd.DataFrame(ODD).assign(**{"all rows": 1})
    is_blank = (table[name].isna() | table[name].isin([-9, "-9"])).to_numpy(bool)
    conditions = list_conditions(table[name], missing=[-9])
    assert len(conditions) >= 4
    for condition in conditions:
        inside = evaluate_rule([condition], table)
        queried = table.query(f"{format_rule([condition])} and `all rows` == 1")
        assert list(queried.index) == list(np.flatnonzero(inside)), condition
        assert len(set(is_blank[inside])) <= 1, condition


def test_only_columns_that_describe_people_are_used():
    rng, n = np.random.default_rng(0), 200
    weights = rng.integers(1, 4, n) * 1.0
    columns = {
        "number": rng.permutation(10 * n)[:n],
        "branch_id": rng.integers(5, size=n),
        "note": [f"note {i}" if i % 4 else None for i in range(n)],
        "day": pd.date_range("2020", periods=n),
        "tags": [["a"]] * n,
        "w": weights,
        "inf": rng.random(n),
        "rent": rng.random(n),
        "race": rng.choice([1, 2, 3, 99], n),
        "home_own": np.arange(n) % 2 == 0,
        "home_let": np.arange(n) % 2 == 1,
    }
    table, home = pd.DataFrame(columns), Feature("home", "categorical", dummies=(*columns,)[-2:])
    with pytest.warns(UserWarning, match="empty"):
        race = build_attributes(table, [Feature("race", "categorical", missing=(99,))])
    conditions = list(iterate_conditions(table, [home], race, weights))
    assert {each.column for each in conditions} == {"rent", "race", "home_own", "home_let"}
    words = set(map(str, conditions))
    assert {"race == 2", "race != 2 and race != 99", "home_own == True", "rent < 0.5"} <= words


def test_a_p_value_is_the_share_of_arrangements_in_which_any_rule_does_as_well():
    inside = np.array([np.arange(12) < 4, np.arange(12) >= 8])
    load = np.isin(np.arange(12), [0, 1, 2]) * 1.0
    as_well = [inside[:, rows].all(1).any() for rows in combinations(range(12), 3)]
    assert compute_p_values(inside, load, np.ones(12))[0] == pytest.approx(
        np.mean(as_well), abs=0.012
    )


@pytest.mark.parametrize("spread", [1, 5])
def test_the_level_holds_with_skewed_distances_uneven_weights_and_a_wider_spread(spread):
    rng, inside = np.random.default_rng(0), np.arange(600) // 60 == np.arange(5)[:, None]
    scale, alarms = np.where(inside[0], spread, 1), 0
    for _ in range(40):
        load = (rng.random(600) < 0.3 / scale) * scale * rng.lognormal(0, 1.5, 600)
        alarms += compute_p_values(inside, load, rng.lognormal(0, 0.5, 600)).min() <= 0.025
    assert alarms <= 3


def test_a_rule_that_is_high_only_by_its_overlap_with_another_is_dropped():
    rng, rows = np.random.default_rng(0), np.arange(2000)
    inside = np.array([rows < 300, (rows >= 150) & (rows < 450)])
    missed = rng.random(2000) < np.where(inside[0], 0.7, 0.1)
    assert len(confirm(inside[1:], missed, 1.0 * missed, np.ones(2000), 1)) == 1
    assert list(confirm(inside, missed, 1.0 * missed, np.ones(2000), 1).index) == [0]


def test_an_effect_in_the_searched_rows_alone_is_not_reported():
    table, cohort = pd.DataFrame({"a": np.arange(2000) % 4}), Cohort(np.ones(2000, bool), [], 0)
    missed = np.random.default_rng(0).random(2000) < 0.2
    for rows, expected in [(split(cohort)[0], []), (np.arange(2000), ["a >= 3"])]:
        missed[rows] |= table.a.to_numpy()[rows] == 3
        distance = np.where(missed, 1, np.nan)
        assert (
            list(discover(table, cohort, distance, list_conditions(table.a), 1)[0].rule) == expected
        )


@pytest.fixture(scope="module")
def lending():
    """The model reads incomes, which are lower among older easterners."""
    rng, n = np.random.default_rng(0), 3000
    X = pd.DataFrame(
        {
            "sex": rng.choice(["F", "M"], n),
            "home region": rng.choice([EAST, "west", "south"], n),
            "age": rng.integers(20, 80, n),
            "w": rng.integers(0, 4, n),
        },
        index=rng.permutation(n),
    )
    X["income"] = rng.normal(50, 10, n) - 12 * X.eval(PLANTED)
    X["savings"] = rng.normal(0, 1, n)
    y = pd.Series(rng.random(n) < 0.7, X.index)

    def audit(labels=y, least=42):
        return fairtrain.audit(
            lambda rows: rows.income + rows.savings > least, X, labels, X_train=X, y_train=y,
            inputs=["income", "savings"], sensitive=["sex"], desired=True, weight="w",
            methods=["nn"], monotone=False,
        )  # fmt: skip

    return X, y, audit, audit()


def test_the_figures_are_those_of_the_confirming_rows(lending):
    X, y, _, result = lending
    rules = result.subgroups()
    assert rules.nawb.is_monotonic_decreasing and (rules.nawb_low > rules.rest_nawb).all()
    assert list(rules.rule[~rules.uses_inputs]) == [PLANTED]
    assert rules.rule.str.contains("income <").sum() == 1
    found = result.counterfactuals.loc["nn"]
    held = X.assign(d=found.cf_distance, to=found.income).iloc[split(result._group_audit.cohort)[1]]
    assert y[held.index].all()
    for rule in rules.itertuples():
        own = held.query(rule.rule)
        missed, rest = own.dropna(), held.drop(own.index)
        truth = {
            "count": X.query(rule.rule).w.sum(),
            "desired_count": own.w.sum(),
            "fnr": missed.w.sum() / own.w.sum(),
            "burden": np.average(missed.d, weights=missed.w),
            "nawb": np.average(own.d.fillna(0), weights=own.w) / 2,
            "rest_nawb": np.average(rest.d.fillna(0), weights=rest.w) / 2,
        }
        assert {name: getattr(rule, name) for name in truth} == pytest.approx(truth)
        rise = np.average(missed.to - missed.income, weights=missed.w)
        assert rule.most_common_change == f"income: 100% change it, by +{rise:#.3g} on average"


def test_without_outcomes_there_are_rules_but_no_nawb(lending):
    rules = lending[2](labels=None).subgroups().set_index("rule")
    assert rules[["desired_count", "fnr", "burden", "nawb", "rest_nawb"]].isna().all(axis=None)
    own = rules.loc[PLANTED]
    assert own.rejected_load == pytest.approx(own.rejection_rate * own.rejected_burden / 2)


def test_no_finding_is_an_empty_table_and_bad_input_is_refused(lending):
    *_, audit, result = lending
    for nothing in (result.subgroups("nn", columns="sex"), audit(least=5).subgroups()):
        assert nothing.empty and nothing.dtypes.equals(result.subgroups().dtypes)
    for wrong, message in [
        ({"method": "gradient"}, "no audited method 'gradient'"),
        ({"columns": ["agee"]}, "Did you mean 'age'"),
        ({"columns": []}, "columns is empty"),
    ]:
        with pytest.raises(FairtrainError, match=message):
            result.subgroups(**wrong)


def test_the_page_shows_a_rule_as_text(lending, tmp_path):
    page = (lending[3].save(tmp_path / "audit") / "report.html").read_text()
    assert "<b>\\" not in page and "<b>&" not in page and PLANTED in html.unescape(page)


def test_a_run_reports_its_subgroups(compas_run):
    assert "<h3>Subgroups with a heavy burden</h3>" in (compas_run / "report.html").read_text()
