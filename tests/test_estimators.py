import logging
import os
import pickle
import random
import signal
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from fairtrain import FairClassifier, FairRegressor, FairtrainError, FairtrainWarning
from tests.support import LOANS, loans

X, Y = loans(600)


def quick(**params):
    return FairClassifier(**LOANS | {"epochs": 2} | params)


class LastClassDesired(FairClassifier):
    """scikit-learn's checks make up their own labels, so none can be declared beforehand."""

    def get_params(self, deep=True):
        return super().get_params(deep) | (
            {"desired": self._labels.pop()} if getattr(self, "_labels", None) else {}
        )

    def fit(self, X, y, sample_weight=None):
        self._labels = [] if y is None else list(np.asarray(y).ravel()[-1:])
        return super().fit(X, y, sample_weight)


@pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")
@parametrize_with_checks(
    [
        LastClassDesired(lambda_nawb=0, epochs=12, learning_rate=0.02),
        FairRegressor(epochs=12, learning_rate=0.02),
    ],
    expected_failed_checks=lambda estimator: {
        "check_classifiers_train": "among three classes, predict follows the desired set's total "
        "probability, which is not always the likeliest class",
        "check_sample_weight_equivalence_on_dense_data": "repeated rows are batched differently",
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_works_inside_scikit_learns_tools_with_no_routing():
    pipeline = make_pipeline(FunctionTransformer(), quick(epochs=5))
    assert cross_val_score(pipeline, X, Y, cv=2, scoring="roc_auc").min() > 0.7
    search = GridSearchCV(pipeline, {"fairclassifier__lambda_nawb": [0, 0.5]}, cv=2).fit(X, Y)
    assert search.score(X, Y) > 0.65


def test_pickling_and_cloning(lender):
    copy = pickle.loads(pickle.dumps(lender))
    np.testing.assert_array_equal(copy.predict_proba(X), lender.predict_proba(X))
    pd.testing.assert_frame_equal(
        copy.counterfactuals(X[:40], "latent"), lender.counterfactuals(X[:40], "latent")
    )
    assert clone(lender).get_params() == lender.get_params()


def test_fitting_writes_nothing_and_leaves_global_state_alone(tmp_path, monkeypatch, capfd):
    def state():
        return (
            torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate(),
            dict(os.environ), list(warnings.filters), logging.getLogger("pytorch_lightning").level,
            signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM),
            torch.get_num_threads(), torch.is_grad_enabled(),
            torch.are_deterministic_algorithms_enabled(),
        )  # fmt: skip

    monkeypatch.chdir(tmp_path)
    quick().fit(X, Y)  # importing the libraries may register things once
    before, table = state(), X.copy()
    quick(acf=True, lambda_nawb=[0.1, 1]).fit(X, Y).counterfactuals(X[:30], "spheres")
    assert state() == before and X.equals(table)
    assert not list(tmp_path.iterdir()) and capfd.readouterr() == ("", "")


def test_decisions_do_not_depend_on_order_or_batch_size(lender):
    people = pd.concat([X, lender.counterfactuals(X[:100])])  # these lie right at the boundary
    whole, order = lender.predict(people), np.random.default_rng(0).permutation(len(people))
    np.testing.assert_array_equal(lender.predict(people.iloc[order]), whole[order])
    np.testing.assert_array_equal(
        [lender.predict(people.iloc[[i]])[0] for i in range(-40, 0)], whole[-40:]
    )


def test_columns_are_found_by_name_and_the_sensitive_one_is_not_needed(lender):
    other = X[X.columns[::-1]].drop(columns="sex").assign(note="hello")
    np.testing.assert_array_equal(lender.predict_proba(other), lender.predict_proba(X))


def test_any_finite_number_is_scored_as_given(lender):
    incomes = [30_000, 30_000.5, 200_000, 400_000, 1e300]
    scores = lender.model_.decisive_scores(lender._encode(X.iloc[[0] * 5].assign(income=incomes)))
    assert len(set(scores)) == 5 and np.isfinite(scores).all()


@pytest.mark.parametrize("labels", [(True, False), (0, 1), (2.0, 1.0), ("a", "B")])
def test_predictions_are_in_the_users_labels(labels):
    y = Y.map(dict(zip(["repaid", "default"], labels, strict=True)))
    model = quick(desired=labels[0], lambda_nawb=0, epochs=5).fit(X, y)
    np.testing.assert_array_equal(model.classes_, np.unique(y))
    np.testing.assert_array_equal(
        model.predict(X), model.classes_[model.predict_proba(X).argmax(1)]
    )
    assert model.predict(X).dtype == y.to_numpy().dtype and model.score(X, y) > 0.65


def test_dtypes_spelling_and_indexes_do_not_change_the_model():
    index = pd.Index(np.arange(len(X))[::-1] // 2, name="id")
    messy = X.assign(sex=X.sex.mask(X.index % 3 == 0, " " + X.sex.str.upper())).set_axis(index)
    messy = messy.astype({"income": "Int64", "job": "category", "owner": object, "debt": "Float64"})
    labels = Y.mask(Y.index % 5 == 0, Y.str.title()).set_axis(index)
    model = quick().fit(messy, labels)
    np.testing.assert_array_equal(model.predict_proba(messy), quick().fit(X, Y).predict_proba(X))
    found = model.counterfactuals(messy[:50])
    assert found.index.equals(index[:50][model.predict(messy[:50]) == "default"])
    assert found.job.dtype == "category"


def test_an_unseen_category_gets_one_warning_and_the_commonest_level(lender):
    with pytest.warns(FairtrainWarning, match="'job' has 'pilot'") as caught:
        scores = lender.predict_proba(X.assign(job="pilot"))
    assert len(caught) == 1
    np.testing.assert_array_equal(scores, lender.predict_proba(X.assign(job="nurse")))


def test_empty_cells_are_filled_from_training_rows_and_counted(lender):
    with pytest.warns(FairtrainWarning, match="3 in 'income'"):
        scores = lender.predict_proba(X[:3].assign(income=np.nan))
    median = loans()[0].income.quantile(0.5, interpolation="lower") // 100 * 100  # one person's
    np.testing.assert_array_equal(scores, lender.predict_proba(X[:3].assign(income=median)))


def test_constant_columns_do_no_harm():
    table = X.assign(one=1, same="text")
    found = quick().fit(table, Y).counterfactuals(table[:50])
    assert found.cf_found.all() and (found.one == 1).all() and (found.same == "text").all()


def test_alternatives_change_different_features(lender):
    found = lender.counterfactuals(X[:60], alternatives=3, in_words=True).query("cf_found")
    assert (lender.predict(found) == "repaid").all() and found.index.value_counts().max() == 3
    for row, options in found.groupby(level=0):
        columns = X.columns.drop("sex")
        changed = {
            tuple(changes) for changes in (options[columns] != X.loc[row, columns]).to_numpy()
        }
        assert len(changed) == len(options)
        first = options.iloc[0]
        assert (
            first.income == X.income[row]
            or f"income {X.income[row]:,} -> {first.income:,}" in first.cf_changes
        )


@pytest.mark.parametrize(
    ("table", "y", "params", "message"),
    [
        (X, Y.mask(Y.index.isin([4, 9])), {}, "'status' is empty.* first in rows 4, 9"),
        (
            X,
            Y,
            {"desired": "paid"},
            "'paid' is not in the target 'status', which has 'default', 'repaid'",
        ),
        (X, Y, {"desired": None}, "set desired to one of 'default', 'repaid'"),
        (
            X,
            Y,
            {"fixed": ["aeg"]},
            "no column 'aeg'. Did you mean 'age'\\? Found: 'income', 'debt'",
        ),
        (X, Y, {"sensitive": []}, "at least one sensitive column"),
        (X, Y, {"increase_only": ["job"]}, "'job' may move one way only"),
        (X, Y, {"fixed": ["debt"]}, "'debt' is listed under fixed and decrease_only"),
        (X, Y, {"bounds": {"income": (9, 1)}}, "bounds of 'income'"),
        (X, Y, {"ordinal": {"education": ["none", "school"]}}, "leaves out 'college', 'degree'"),
        (X, Y, {"lambda_nawb": -1}, "lambda_nawb should be greater than or equal to 0"),
        (X, Y, {"threshold": 0.5, "approval_rate": 0.5}, "not both"),
        (X, Y.sample(frac=1, random_state=0), {}, "index of y differs"),
        (X, Y.where(Y == "repaid", "repaid"), {}, "has one class"),
        (X.assign(status=Y), Y, {}, "still holds the target"),
        (
            X.assign(debt=X.debt.mask(X.index == 7, np.inf)),
            Y,
            {},
            "'debt' has infinite values.*rows 7",
        ),
        (
            X.assign(name=[f"n{i}" for i in X.index]),
            Y,
            {},
            "'name' looks like an identifier or free text",
        ),
        (X.assign(customer_id=7 * X.index), Y, {}, "'customer_id' looks like an identifier"),
        (X.assign(day=pd.Timestamp("2020-01-01")), Y, {}, "'day' holds dates"),
        (X.assign(blank=np.nan), Y, {}, "'blank' is empty in every training row"),
        (pd.concat([X, X.job], axis=1), Y, {}, "Duplicate column name 'job'"),
        (pd.concat([X, pd.DataFrame(np.zeros((600, 2000)))], axis=1), Y, {}, "the limits are"),
    ],
)
def test_bad_input_is_named(table, y, params, message):
    with pytest.raises(FairtrainError, match=message):
        quick(**params).fit(table, y)
