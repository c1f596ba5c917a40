"""Every kind of foreign model is asked about rows as its owner would ask, by the real libraries.

Each maker returns the model, the owner's own way to prepare a table and to get its decisions, any
arguments that the audit needs, and how the owner would save it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import catboost
import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import polars
import pyarrow as pa
import pytest
import skops.io
import torch
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from torch import nn

import fairtrain
from tests.onnx_graphs import convert_linear_model, convert_one_hot_pipeline

pytestmark = pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")


def applicants(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "annual pay": rng.normal(40, 10, n).round().astype("int32"),
            "debt": pd.Series(rng.integers(64, size=n) / 64, dtype="float32"),
            "branch": rng.choice(["01", "02", "10"], n),
            "owner": rng.random(n) < 0.5,
            "product": rng.choice([10, 20, 30], n),
            "job": rng.choice(["clerk", "driver", "nurse"], n),
            "sex": rng.choice(["female", "male"], n),
        }
    )
    merit = (X["annual pay"] - 40) / 8 - 3 * X.debt + 1.5 * X.owner + 1.5 * (X.branch == "01")
    merit += 1.5 * (X["product"] == 20) + (X.job == "nurse") - 0.5
    return X, (merit > rng.logistic(size=n)).astype(int).rename("repaid")


(TRAIN, Y_TRAIN), (TEST, Y) = applicants(600, 0), applicants(120, 1)
CODES, NUMBERS = ["branch", "product", "job"], ["annual pay", "debt", "owner"]
ALL = list(TRAIN.columns.drop("sex"))
QUIET = {"iterations": 15, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


@dataclass
class Owned:
    model: Any
    decide: Callable
    prepare: Callable = lambda X: X
    options: dict = field(default_factory=dict)
    save: tuple[str, Callable] | None = None
    has_names: bool = True


def categories(X):
    return X.astype(dict.fromkeys(CODES, "category"))


def numbers(X):
    return X[[*NUMBERS, "product", "sex"]]


def matrix(X):
    return X[[*NUMBERS, "product"]].to_numpy(float)


def as_skops(model):
    return "model.skops", lambda path: skops.io.dump(model, path)


def pipeline():
    codes = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    encode = make_column_transformer(
        (codes, ["branch", "job"]),
        (OneHotEncoder(handle_unknown="ignore"), ["owner", "product"]),
        (StandardScaler(), ["annual pay", "debt"]),
    )
    model = make_pipeline(encode, LogisticRegression()).fit(TRAIN[ALL], Y_TRAIN)
    return Owned(model, lambda X: model.predict(X[ALL]), save=as_skops(model))


def pipeline_with_a_later_encoder():
    def prepare(X):
        return X.astype({"product": str})

    fill = make_column_transformer((SimpleImputer(), NUMBERS[:2]), remainder="passthrough")
    codes = [f"remainder__{name}" for name in CODES]
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), codes), remainder=StandardScaler()
    )
    model = make_pipeline(fill.set_output(transform="pandas"), encode, LogisticRegression())
    model.fit(prepare(TRAIN)[ALL], Y_TRAIN)
    return Owned(model, lambda X: model.predict(X[ALL]), prepare, save=as_skops(model))


def histogram_boosting():
    model = HistGradientBoostingClassifier(max_iter=10).fit(categories(TRAIN)[ALL], Y_TRAIN)
    return Owned(model, lambda X: model.predict(X[ALL]), categories, save=as_skops(model))


def fitted_on_an_array():
    model = make_pipeline(StandardScaler(), LinearSVC()).fit(matrix(TRAIN), Y_TRAIN)
    return Owned(model, lambda X: model.predict(matrix(X)), numbers, {}, as_skops(model), False)


def points_from_a_regressor():
    model = Ridge().fit(TRAIN[NUMBERS], 400 + 300 * Y_TRAIN)
    return Owned(
        model, lambda X: model.predict(X[NUMBERS]) >= 575, options={"threshold": 575},
        save=as_skops(model),
    )  # fmt: skip


def xgboost_that_stopped_early():
    train = categories(TRAIN)[ALL]
    model = xgboost.XGBClassifier(
        learning_rate=1, early_stopping_rounds=4, enable_categorical=True, n_jobs=1
    ).fit(train[:400], Y_TRAIN[:400], eval_set=[(train[400:], Y_TRAIN[400:])], verbose=False)
    save = "model.ubj", model.save_model
    return Owned(model, lambda X: model.predict(X[ALL]), categories, save=save)


def xgboost_booster():
    def data(X, y=None):
        return xgboost.DMatrix(X[ALL], y, enable_categorical=True)

    options = {"objective": "binary:logistic", "nthread": 1}
    model = xgboost.train(options, data(categories(TRAIN), Y_TRAIN), 8)
    save = "model.json", model.save_model
    return Owned(model, lambda X: model.predict(data(X)) > 0.5, categories, save=save)


def lightgbm_wrapper():
    model = lightgbm.LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1)

    def prepare(X):
        return categories(X).assign(product=pd.Categorical(X["product"], ordered=True))

    model.fit(prepare(TRAIN)[ALL], Y_TRAIN)
    save = "model.txt", model.booster_.save_model
    return Owned(model, lambda X: model.predict(X[ALL]), prepare, save=save)


def lightgbm_booster_of_the_other_class():
    data = lightgbm.Dataset(matrix(TRAIN), 1 - Y_TRAIN, categorical_feature=[3])
    model = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, data, 15)
    options, save = {"threshold": 0.4, "accept": "below"}, ("model.lgb", model.save_model)
    return Owned(model, lambda X: model.predict(matrix(X)) < 0.4, numbers, options, save, False)


def catboost_wrapper():
    model = catboost.CatBoostClassifier(cat_features=[2, 3, 4, 5], **QUIET).fit(TRAIN[ALL], Y_TRAIN)
    return Owned(model, lambda X: model.predict(X[ALL]), save=("model.cbm", model.save_model))


def catboost_that_read_codes_as_numbers():
    def prepare(X):
        return X.astype({"branch": int})

    model = catboost.CatBoost({"loss_function": "Logloss", "cat_features": CODES, **QUIET})
    model.fit(prepare(TRAIN)[ALL], Y_TRAIN)
    save = "model.json", lambda path: model.save_model(path, format="json")
    return Owned(model, lambda X: model.predict(X[ALL]) > 0, prepare, save=save)


def calibrated_catboost():
    inner = catboost.CatBoostClassifier(**QUIET)
    model = CalibratedClassifierCV(inner, cv=2).fit(TRAIN[NUMBERS], Y_TRAIN)
    return Owned(model, lambda X: model.predict(X[NUMBERS]))


def onnx_of(graph, feed, *others, **options):
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    save = "model.onnx", lambda path: path.write_bytes(graph.SerializeToString())
    return Owned(session, lambda X: session.run(None, feed(X))[0], *others, save=save, **options)


def onnx_with_an_input_for_each_column():
    names = ["debt", "branch", "job", "product"]
    encode = make_column_transformer((OneHotEncoder(), names[1:]), remainder="passthrough")
    model = make_pipeline(encode, LogisticRegression()).fit(TRAIN[names], Y_TRAIN)
    graph = convert_one_hot_pipeline(model, TRAIN[names])
    return onnx_of(graph, lambda X: {name: X[[name]].to_numpy() for name in names})


def onnx_with_one_matrix():
    def feed(X):
        return {"X": matrix(X).astype("float32")}

    model = LogisticRegression(max_iter=500).fit(matrix(TRAIN), Y_TRAIN)
    return onnx_of(convert_linear_model(model), feed, numbers, has_names=False)


class EmbeddingFirst(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.products, self.head = nn.Embedding(31, 2), nn.Linear(5, 1)
        self.head.weight.data = torch.tensor([[0.3, 0.3, 0.12, -3.0, 1.5]])
        self.head.bias.data.fill_(-4)

    def forward(self, rows):
        hidden = torch.cat([self.products(rows[:, 3].long()), rows[:, :3]], 1)
        return hidden, self.head(hidden)


def torch_of(model, module):
    def decide(X):
        return (module(torch.tensor(matrix(X)).float())[1][:, 0] > 0).numpy()

    return Owned(model, decide, numbers, {"categorical": ["product"]}, has_names=False)


def torch_with_an_embedding_and_a_tuple():
    return torch_of(module := EmbeddingFirst(), module)


def torch_exported_for_one_batch_size():
    example = torch.tensor(matrix(TRAIN[:7])).float()
    return torch_of(torch.export.export(module := EmbeddingFirst(), (example,)), module)


def scorecard():
    def points(X):
        assert X.dtypes.equals(TRAIN.dtypes[X.columns])
        return 450 + 3 * X["annual pay"] + 20 * X.owner + 15 * (X.branch == "01")

    return Owned(points, lambda X: points(X) >= 575, options={"threshold": 575})


MAKERS = [
    pipeline_with_a_later_encoder,
    pipeline, histogram_boosting, fitted_on_an_array, points_from_a_regressor,
    xgboost_that_stopped_early, xgboost_booster, lightgbm_wrapper,
    lightgbm_booster_of_the_other_class, catboost_wrapper, catboost_that_read_codes_as_numbers,
    calibrated_catboost, onnx_with_an_input_for_each_column, onnx_with_one_matrix,
    torch_with_an_embedding_and_a_tuple, torch_exported_for_one_batch_size, scorecard,
]  # fmt: skip
HAVE_NO_FILE = (
    calibrated_catboost, scorecard, torch_with_an_embedding_and_a_tuple,
    torch_exported_for_one_batch_size,
)  # fmt: skip
METHODS = ["nn", "spheres"]


def audit(owned, as_given=lambda X: X, methods=METHODS):
    X, X_train = (as_given(owned.prepare(rows)) for rows in (TEST, TRAIN))
    return fairtrain.audit(
        owned.model, X, Y.to_numpy(), X_train=X_train, y_train=Y_TRAIN.to_numpy(),
        sensitive=["sex"], desired=1, methods=methods, **owned.options,
    )  # fmt: skip


@cache
def audited(make):
    return (owned := make()), audit(owned)


@pytest.fixture(params=MAKERS, ids=lambda make: make.__name__)
def case(request):
    return audited(request.param)


def test_decisions_are_the_owners_and_the_owner_accepts_each_counterfactual(case):
    owned, result = case
    X = owned.prepare(TEST)
    accepted = np.asarray(owned.decide(X), bool)
    if owned.has_names and not callable(owned.model):
        assert "product" not in result.directions
    assert 0.15 < accepted.mean() < 0.85 and result.overall.value["auc"] > 0.65
    assert result.overall.value["accuracy"] == pytest.approx(np.mean(accepted == Y))
    assert str(result).startswith(f"Accepted: {accepted.mean():.1%} of the 120 rows, where")
    found = result.counterfactuals.loc["spheres"]
    assert found.index.tolist() == X.index[~accepted & (Y == 1)].tolist() and found.cf_found.all()
    for _, own in result.counterfactuals.query("cf_found").groupby("method"):
        features = own.droplevel(0).iloc[:, 2:]
        assert features.dtypes.equals(X.dtypes[features.columns])
        moved = X.loc[features.index].assign(**features)
        assert np.all(owned.decide(moved))
        if "product" not in result.directions:  # the model takes it for codes, not for an amount
            assert set(moved["product"]) <= set(X["product"])


def test_a_model_with_names_does_not_mind_the_order_of_the_columns(case):
    owned, result = case

    def swapped(X):
        return X[X.columns[::-1]]

    if owned.has_names:
        other = audit(owned, swapped, ["nn"]).by_group
        pd.testing.assert_frame_equal(other.fnr.to_frame(), result.by_group.loc[["nn"], ["fnr"]])
        np.testing.assert_allclose(other.nawb, result.by_group.nawb["nn"], rtol=1e-5)
    else:
        assert "in this order: 'annual pay', 'debt', 'owner', 'product'" in " ".join(
            str(result).split()
        )
        told = Owned(**vars(owned) | {"options": owned.options | {"inputs": [*NUMBERS, "product"]}})
        other = audit(told, swapped, ["nn"]).by_group
        np.testing.assert_allclose(other.nawb, result.by_group.nawb["nn"], rtol=1e-5)


@pytest.mark.parametrize("make", [pipeline, lightgbm_wrapper, catboost_wrapper, fitted_on_an_array])
@pytest.mark.parametrize("convert", [polars.from_pandas, pa.Table.from_pandas])
def test_any_frame_gives_the_same_audit(make, convert):
    owned, result = audited(make)
    other = audit(owned, lambda X: convert(X.astype({"product": int})), ["nn"])
    np.testing.assert_allclose(other.by_group.nawb, result.by_group.nawb["nn"], rtol=1e-5)


@pytest.mark.parametrize("make", [make for make in MAKERS if make not in HAVE_NO_FILE])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_the_command_line_gives_what_python_does(make, kind, cli, tmp_path):
    owned, result = audited(make)
    name, save = owned.save
    save(tmp_path / name)
    for file, X, y in ((f"test.{kind}", TEST, Y), (f"train.{kind}", TRAIN, Y_TRAIN)):
        getattr(owned.prepare(X).assign(repaid=y), f"to_{kind}")(file, index=False)
    flags = [word for key, value in owned.options.items() for word in (f"--{key}", value)]
    if name.endswith("skops"):
        flags += ["--trust", "none", *skops.io.get_untrusted_types(file=name)]
    printed = cli(
        "audit", name, f"test.{kind}", "--train", f"train.{kind}", "--target", "repaid",
        "--desired", "1", "--sensitive", "sex", "--methods", "nn", *flags,
    )  # fmt: skip
    assert printed[printed.index("Accepted") :].startswith(result.rule.partition(", where")[0])
    expected = str(audit(owned, methods=["nn"]))
    assert expected[expected.index("accuracy") : expected.index("By sex")] in printed
