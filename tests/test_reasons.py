"""Short reasons, judged by reading their words back and asking the model."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import fairtrain
from fairtrain import FairtrainError, FairtrainWarning
from tests.support import EDUCATION, generated, loans, mid_ranks

X, (X_TRAIN, Y_TRAIN) = loans(200, seed=6)[0], loans()
UNIFORM = pd.DataFrame(np.random.default_rng(0).random((500, 6)), columns=list("abcdef"))
LOW = UNIFORM[:12] * 0.2 + 0.05


def changes_in(line):
    """The new values by feature, in the printed order."""
    parts = (part.split(" ") for part in line.partition(" [")[0].split("; "))
    return {name: new for name, _, _, new in parts}


def as_printed(people, plans):
    rows = people.to_dict("records")
    for row, plan in zip(rows, plans, strict=True):
        for name, new in plan.items():
            row[name] = float(new.replace(",", "")) if people[name].dtype.kind in "if" else new
    return pd.DataFrame(rows).astype(people.dtypes.to_dict())


def checked(found, people, accepts):
    """The plans, once each is accepted as printed, equals the table, and has nothing needless."""
    found = found[found.cf_found]
    people, plans = people.loc[found.index], [changes_in(line) for line in found.cf_changes]
    after, features = as_printed(people, plans), found.columns[:-3]
    assert len(found) and accepts(after).all()
    pd.testing.assert_frame_equal(
        after[features], found[features].reset_index(drop=True), check_exact=True
    )
    undone = [(row, name) for row, plan in enumerate(plans) for name in plan]
    less = [{k: v for k, v in plans[row].items() if k != name} for row, name in undone]
    assert not accepts(as_printed(people.iloc[[row for row, _ in undone]], less)).any()
    return plans


def explain(rule, people=LOW, train=UNIFORM, **options):
    options = {"desired": 1, "in_words": True, "monotone": False} | options
    return fairtrain.explain(rule, people, X_train=train, **options)


def test_our_models_reasons_are_short_round_legal_and_ranked(lender):
    found = fairtrain.explain(lender, people := X.drop(columns="sex"), in_words=True)
    assert found.index.equals(X.index[lender.predict(X) == "default"]) and found.cf_found.all()
    plans = checked(found, people, lambda rows: lender.predict(rows) == "repaid")
    before = people.loc[found.index]
    assert max(map(len, plans)) <= 4 and found.age.equals(before.age)
    assert (found.debt <= before.debt).all() and found.income.between(before.income, 80_000).all()
    assert (found.education.map(EDUCATION.index) >= before.education.map(EDUCATION.index)).all()
    raised = found.income != before.income
    assert (found.income[raised] % 100 == 0).all()
    assert (found.income - before.income)[raised].min() >= 50
    for row, plan in enumerate(plans):
        less = [{k: v for k, v in plan.items() if k != name} for name in plan]
        chances = lender.predict_proba(as_printed(before.iloc[[row] * len(plan)], less))[:, 1]
        assert (np.diff(chances) > -1e-6).all()
    pd.testing.assert_frame_equal(found, lender.counterfactuals(X, max_changes=4, in_words=True))
    assert list(fairtrain.explain(lender, X[:9])) == list(lender.counterfactuals(X[:9]))


@pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")
def test_trees_with_blanks_ties_and_categories():
    table, y, columns = generated(0)
    codes = make_column_transformer(
        (OrdinalEncoder(), ["job", "education", "sex"]), remainder="passthrough"
    )
    trees = HistGradientBoostingClassifier(max_iter=15, random_state=0)
    model = make_pipeline(codes, trees).fit(table, y)
    found = fairtrain.explain(
        model, table[:60], X_train=table, y_train=y, alternatives=2, in_words=True, **columns
    )
    checked(found, table, lambda rows: model.predict(rows) == "yes")
    assert found.cf_found.all() and found.sex.equals(table.sex[found.index])
    for _, lines in found.cf_changes.groupby(level=0):
        first, *others = map(changes_in, lines)
        assert not any(next(iter(first)) in other for other in others)
    assert found.index.has_duplicates


def test_the_distance_is_the_printed_ones_and_near_the_least_for_those_features():
    weights = np.array([3, 2.5, 2, 1, 0.5, 0])

    def points(rows):
        return np.sqrt(rows) @ weights

    found = explain(points, threshold=5.5, accept="above", cost="percentile")
    plans = checked(found, LOW, lambda rows: points(rows) > 5.5)
    after = as_printed(LOW, plans)
    shifts = [mid_ranks(UNIFORM[n], after[n]) - mid_ranks(UNIFORM[n], LOW[n]) for n in LOW]
    np.testing.assert_allclose(found.cf_distance, np.linalg.norm(shifts, axis=0), atol=1e-4)
    for (row, person), plan in zip(LOW.iterrows(), plans, strict=True):
        least, grid = (
            np.inf,
            np.array(list(itertools.product(np.arange(1, 20) / 20, repeat=len(plan)))),
        )
        for names in itertools.combinations("abcd", len(plan)):
            moved = pd.DataFrame({**person, **dict(zip(names, grid.T, strict=True))})
            costs = [
                mid_ranks(UNIFORM[n], moved[n]) - mid_ranks(UNIFORM[n], person[n]) for n in names
            ]
            least = np.linalg.norm(costs, axis=0)[points(moved) > 5.5].min(initial=least)
        assert found.cf_distance[row] < 1.05 * least


@pytest.mark.parametrize(("dtype", "side"), [("f8", "ge"), ("f8", "gt"), ("f4", "ge")])
def test_a_cut_off_at_a_round_number_is_met_exactly(dtype, side):
    def rule(rows):
        return getattr(rows.a, side)(0.7) & getattr(rows.b, side)(0.3)

    found = explain(rule, LOW.astype(dtype), UNIFORM.astype(dtype))
    for plan in checked(found, LOW.astype(dtype), rule):
        assert (plan == {"a": "0.7", "b": "0.3"}) == (side == "ge") and len(plan["a"]) <= 4


def test_a_way_in_between_round_numbers_gets_more_digits():
    def rule(rows):
        return rows.a.between(0.6003, 0.6092)

    plans = checked(explain(rule, UNIFORM[["a"]][:8], UNIFORM[["a"]]), UNIFORM[["a"]], rule)
    assert all(len(plan["a"]) <= 6 for plan in plans)


def test_a_way_in_at_the_very_bound_is_printed_in_full():
    def rule(rows):
        return rows.a == UNIFORM.a.max()

    assert len(checked(explain(rule, LOW[:2]), LOW, rule)) == 2


@pytest.mark.parametrize("options", [{}, {"threshold": 4.6, "accept": "above"}])
def test_if_so_few_changes_cannot_do_it_the_shortest_is_given_and_flagged(options):
    def rule(rows):
        return rows.sum(axis=1) if options else rows.sum(axis=1) > 4.6

    with pytest.warns(FairtrainWarning, match="For 12 of the rejected, nothing within max_changes"):
        found = explain(rule, max_changes=3, **options)
    plans = checked(found, LOW, lambda rows: rows.sum(axis=1) > 4.6)
    most = LOW.sum(axis=1).to_numpy()[:, None] + np.cumsum(-np.sort(LOW - 0.97), 1)
    assert (np.array(list(map(len, plans))) <= (most <= 4.6).sum(1) + 1).all()
    assert found.cf_changes.str.endswith("over the limit of 3]").all()


def test_no_recourse_names_the_fixed_features_that_decide_it_and_no_others():
    def rule(rows):
        return (rows.age > 25) & (rows.job != "driver") & (rows.income > 50_000)

    found = explain(rule, X, X_TRAIN, fixed=["age", "job", "owner"], sensitive=["sex"])
    people = X.loc[found.index]
    assert found.cf_found.equals((people.age > 25) & (people.job != "driver"))
    for row, line in found.cf_changes[~found.cf_found].items():
        truth = {"age": X.age[row] <= 25, "job": X.job[row] == "driver"}
        assert set(line.split(": ")[1].split(", ")) == {name for name in truth if truth[name]}


def test_nobody_rejected_and_nothing_movable(lender):
    assert fairtrain.explain(lender, X[lender.predict(X) == "repaid"], alternatives=2).empty
    assert explain(lambda rows: rows.a > 0, alternatives=2).empty
    found = explain(lambda rows: rows.a > 0.4, fixed=list(LOW), alternatives=2)
    assert found.cf_changes.str.endswith("change: a").all() and len(found) == len(LOW)


@pytest.mark.parametrize(
    "options", [{"max_changes": 0}, {"max_changes": 1.5}, {"alternatives": 11}, {"fixd": ["age"]}]
)
def test_bad_arguments_are_named(lender, options):
    with pytest.raises(FairtrainError, match=next(iter(options))):
        fairtrain.explain(lender, X, **options)


def test_without_outcomes_a_warning_names_the_features_that_may_get_worse():
    with pytest.warns(FairtrainWarning, match="worse value of 'b'. Give y_train"):
        explain(lambda r: r.a > 0, monotone=None, higher_is_better=["a"], fixed=list("cdef"))


def test_a_method_is_not_silently_ignored(lender):
    with pytest.raises(FairtrainError, match="Leave out method"):
        lender.counterfactuals(X, "nn", max_changes=2)
