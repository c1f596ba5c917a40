"""Generated pipelines against enumeration: no false proof, and a near-optimal default search."""

from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)

import fairtrain
from fairtrain import FairtrainError
from fairtrain.recourse.searches import Exact, exact

pytestmark = pytest.mark.filterwarnings("ignore")
VALUES = {"a": range(12), "b": range(8), "c": range(5), "job": list("pqrstuvw")}
STEPS = {
    "passthrough": lambda: "passthrough",
    "one-hot": lambda: OneHotEncoder(handle_unknown="ignore"),
    "imputed zero": lambda: SimpleImputer(missing_values=0),
    "robust": RobustScaler,
    "quantile": lambda: QuantileTransformer(n_quantiles=20),
    "target": TargetEncoder,
    "max-abs": MaxAbsScaler,
}
MODELS = {
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=10, max_depth=3),
    "missing=0": lambda: xgboost.XGBClassifier(n_estimators=10, max_depth=3, missing=0),
    "dart": lambda: xgboost.XGBClassifier(n_estimators=10, booster="dart", rate_drop=0.3),
    "zero_as_missing": lambda: lightgbm.LGBMClassifier(
        n_estimators=15, num_leaves=6, zero_as_missing=True, verbose=-1
    ),
}


def generate_table(seed):
    """In ``a``, a count of 0 is as bad as a high one."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({name: rng.choice(values, 700) for name, values in VALUES.items()})
    merit = 1 - 0.5 * X.a.replace(0, 11) + X.b / 2 - (X.c - 2) ** 2 / 2 + X.job.isin(["p", "q"])
    return X, (merit > rng.logistic(size=700)) * 1


def build_pipeline(steps, model):
    parts = [(step, [name]) for name, step in zip("abc", steps, strict=True)]
    encode = make_column_transformer((OneHotEncoder(), ["job"]), *parts, sparse_threshold=1)
    return make_pipeline(encode, model)


def search(model, X, y, method, **columns):
    people = X[:30].assign(group=np.arange(30) % 2)
    return fairtrain.audit(
        model, people, X_train=X, y_train=y, sensitive=["group"], desired=1, methods=[method],
        cost="range", monotone=False, **({"count": list("abc")} | columns),
    ).counterfactuals.droplevel(0)  # fmt: skip


@pytest.mark.parametrize("seed", range(8))
def test_both_searches_find_what_enumeration_does(seed, monkeypatch):
    X, y = generate_table(seed)
    names = np.random.default_rng(seed).choice(list(STEPS), 3) if seed > 3 else ["passthrough"] * 3
    model = build_pipeline([STEPS[name]() for name in names], [*MODELS.values()][seed % 4]())
    grid = pd.DataFrame(product(*VALUES.values()), columns=list(VALUES))
    accepted = grid[model.fit(X, y).predict(grid) == 1]

    def enumerate_distance(person):
        squares = sum(((accepted[n] - person[n]) / max(VALUES[n])) ** 2 for n in "abc")
        return np.sqrt(squares + 2 * (accepted.job != person.job)).min()

    quick = search(model, X, y, "spheres")
    expected = X.loc[quick.index].apply(enumerate_distance, axis=1)
    assert len(expected) > 8 and quick.cf_distance.mean() <= 1.01 * expected.mean()
    monkeypatch.setattr(exact.GrowingSpheres, "find", lambda *_: None)  # no initial solution
    proven = search(model, X, y, Exact(tolerance=1e-3))
    assert set(proven.cf_status) == {"optimal"} and (proven.cf_lower_bound <= expected + 1e-6).all()
    np.testing.assert_allclose(proven.cf_distance, expected, rtol=2e-3)


@pytest.mark.parametrize(
    ("step", "model", "message"),
    [
        (
            "passthrough",
            MODELS["xgboost"],
            "a zero of a sparse matrix, it is not monotone in .*'a'",
        ),
        ("passthrough", MODELS["zero_as_missing"], "zero_as_missing, it is not monotone"),
        ("one-hot", LogisticRegression, "OneHotEncoder, it is not linear in the number 'a'"),
        ("imputed zero", LogisticRegression, "SimpleImputer, it is not linear"),
        ("passthrough", lambda: xgboost.XGBClassifier(booster="gblinear"), "gblinear"),
    ],
)
def test_a_real_number_with_a_special_value_is_refused_by_name(step, model, message):
    X, y = generate_table(0)
    pipeline = build_pipeline([STEPS[step](), "passthrough", "passthrough"], model()).fit(X, y)
    with pytest.raises(FairtrainError, match=message):
        search(pipeline, X, y, "exact", real=["a"], count=["b", "c"])
    assert search(pipeline, X, y, "spheres", real=["a"], count=["b", "c"]).cf_found.all()


def test_the_default_search_is_near_exact_with_many_free_columns_blanks_and_limits():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.lognormal(size=(1500, 9))).add_prefix("x")
    y = (np.log(X) @ rng.normal(size=9) > rng.logistic(size=1500)) * 1
    X = X.assign(x0=X.x0.mask(rng.random(1500) < 0.2), x1=(X.x1 * 10).round())
    X["job"] = pd.Categorical(rng.choice(list("pqr"), 1500))
    model = lightgbm.LGBMClassifier(n_estimators=25, num_leaves=8, verbose=-1).fit(X, y)
    distances = fairtrain.audit(
        model, X[:30].assign(group=np.arange(30) % 2), X_train=X, y_train=y, sensitive=["group"],
        desired=1, methods=["spheres", "exact"], step_size={"x1": 3}, largest_change={"x2": 0.5},
    ).counterfactuals.groupby("method").cf_distance.mean()  # fmt: skip
    assert distances["exact"] <= distances["spheres"] <= 1.05 * distances["exact"]


@pytest.mark.parametrize("scaler", [MinMaxScaler, StandardScaler, RobustScaler])
def test_a_value_that_a_scaler_takes_to_a_blank_is_found_inside_a_wide_range(scaler):
    X = pd.DataFrame({"a": np.tile(np.arange(100, 4000, 100), 10), "job": "p"})
    zero = scaler().fit(X[["a"]]).inverse_transform([[0]]).round().item()
    y = ((X.a == zero) | (X.a > 3000)) * 1
    encode = make_column_transformer((scaler(), ["a"]))
    model = make_pipeline(encode, xgboost.XGBClassifier(n_estimators=5, missing=0)).fit(X, y)
    with pytest.raises(FairtrainError, match="missing=0, it is not monotone in the number 'a'"):
        search(model, X, y, "exact", count=["a"], bounds={"a": (0, 4100)})
