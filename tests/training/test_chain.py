"""ACF, reweighting and the reject option."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import fairtrain
from fairtrain.data.dataset import LabelledTable
from fairtrain.data.declaration import Declaration
from fairtrain.training.data_modules import compute_balancing_weights
from tests.support import LOANS, loans


def additive(n=900, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"group": rng.choice(list("abc"), n), "age": rng.uniform(20, 60, n)})
    X["u"] = rng.normal(size=n) + X.group.map({"a": 0, "b": 2, "c": -1}) + 0.05 * X.age
    X["v"] = 100 * rng.normal(size=n) - 80 * (X.group == "b")
    return X, X.u + X.v / 100 + rng.normal(size=n) / 2


def test_residuals_equal_per_column_least_squares_fitted_on_training_rows():
    (train, _), (test, _) = loans(500), loans(100, seed=1)
    test.index += 1000
    residuals = fairtrain.ACFResidualizer(["sex", "job", "age"]).fit(train).transform(test)

    def design(table):
        return pd.get_dummies(table[["sex", "job", "age"]], drop_first=True, dtype=float)

    def features(table):
        return pd.get_dummies(
            table[["income", "debt", "education", "owner"]], prefix_sep="=", dtype=float
        ).drop(columns="owner=no")

    expected = features(test) - LinearRegression(tol=0).fit(design(train), features(train)).predict(
        design(test)
    )
    pd.testing.assert_frame_equal(residuals, expected, check_like=True, atol=1e-7)


def test_the_data_module_fits_the_residualiser_on_training_rows_only():
    X, y = additive()
    rows = {"train": np.arange(500), "test": np.arange(500, 900)}
    declared = Declaration(desired=(True,), sensitive=("group", "age"), edges={"age": (40,)})
    data = fairtrain.ACFDataModule(
        LabelledTable.build(X, y > 2, declared, split=lambda strata: rows)
    )
    expected = fairtrain.ACFResidualizer(["group", "age"]).fit(X[:500]).transform(X)
    pd.testing.assert_frame_equal(data.residualizer.transform(X), expected, atol=1e-3)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_swapping_the_group_and_its_effect_leaves_the_prediction(task):
    X, y = additive()
    shared = {"sensitive": ["group", "age"], "edges": {"age": [40]}, "acf": True, "epochs": 8}
    if task == "regression":
        predict = fairtrain.FairRegressor(**shared).fit(X, y).predict
    else:
        predict = fairtrain.FairClassifier(**shared, desired=True).fit(X, y > 2).predict_proba
    effects = fairtrain.ACFResidualizer(["group", "age"]).fit(X).effects_
    people = X[X.group == "a"]
    swapped = people.assign(group="b", age=people.age + 10)
    assert np.abs(predict(swapped) - predict(people)).max() > 0.1
    swapped[["u", "v"]] += effects.loc["group=b"] - effects.loc["group=a"] + 10 * effects.loc["age"]
    np.testing.assert_allclose(predict(swapped), predict(people), atol=1e-4)


def test_acf_evens_out_a_regressions_mean_predictions():
    X, y = additive()
    X = X.drop(columns="age")
    plain, fair = (
        fairtrain.FairRegressor(sensitive=["group"], acf=acf, epochs=15).fit(X, y)
        for acf in (False, True)
    )
    spread = [
        np.ptp(pd.Series(model.predict(X)).groupby(X.group).mean()) for model in (plain, fair)
    ]
    assert plain.score(X, y) > 0.85 and spread[1] < 0.1 * spread[0]


def test_regression_refuses_the_regulariser():
    with pytest.raises(fairtrain.FairtrainError, match="lambda_nawb must be 0 in regression"):
        fairtrain.FairRegressor(sensitive=["group"], lambda_nawb=0.5).fit(*additive())


def test_reweighting_five_groups_makes_group_and_label_independent():
    rng = np.random.default_rng(0)
    groups = rng.integers(5, size=2000)
    labels = (rng.random(2000) < 0.2 + 0.15 * groups) * 1
    rows = pd.DataFrame(
        {"group": groups, "label": labels, "weight": compute_balancing_weights(groups, labels)}
    )
    cells = rows.groupby(["group", "label"]).weight
    assert (cells.nunique() == 1).all() and cells.ngroups == 10
    np.testing.assert_allclose(
        cells.sum().unstack(), np.outer(np.bincount(groups), np.bincount(labels)) / 2000
    )


@pytest.mark.parametrize(
    ("acf", "reweight", "reject"), list(itertools.product([False, True], repeat=3))[1:]
)
def test_every_combination_gives_accepted_counterfactuals_in_the_original_features(
    acf, reweight, reject
):
    X, y = loans(1000)
    X["region"] = np.random.default_rng(0).choice(list("abcde"), len(X))
    model = fairtrain.FairClassifier(
        **LOANS | {"sensitive": ["sex", "region"]},
        acf=acf,
        reweight=reweight,
        reject_option=reject,
        epochs=4,
        methods=["gradient"],
    ).fit(X, y)
    found = model.counterfactuals(X[:150])
    assert found.cf_found.all() and found.age.equals(X.age[found.index])
    assert (model.predict(found.join(X[["sex", "region"]])) == "repaid").all()
    assert bool(model.model_.legal_notice) == (acf or reject)
    if acf or reject:
        with pytest.raises(fairtrain.FairtrainError, match="no column 'sex'"):
            model.predict(X.drop(columns="sex"))


def test_the_reject_option_acts_only_within_its_band_and_for_the_deprived():
    X, y = loans(4000)
    model = fairtrain.FairClassifier(**LOANS, lambda_nawb=0, reject_option=True, epochs=10).fit(
        X, y
    )
    band, accepted = model.model_.reject.band, model.predict(X) == "repaid"
    probability = model.predict_proba(X)[:, 1]
    log_odds = np.log(probability / (1 - probability))
    within = np.abs(log_odds) < band
    assert band > 0
    np.testing.assert_array_equal(accepted[within], X.sex[within] == "female")
    np.testing.assert_array_equal(accepted[~within], log_odds[~within] > 0)


def test_an_empty_cell_leaves_a_continuous_sensitive_column_continuous():
    X, _ = additive()
    with pytest.warns(fairtrain.FairtrainWarning, match="1 in 'age'"):
        holed = fairtrain.ACFResidualizer(["group", "age"]).fit(
            X.assign(age=X.age.mask(X.index == 0))
        )
    whole = fairtrain.ACFResidualizer(["group", "age"]).fit(X)
    pd.testing.assert_frame_equal(holed.effects_, whole.effects_, atol=0.1)
