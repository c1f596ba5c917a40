"""Other libraries' frames, dummy columns, re-encoded labels, and what a model gives away."""

import re

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
import torch
from joblib import parallel_config
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairtrain
from fairtrain import FairClassifier, FairtrainError, FairtrainWarning
from fairtrain.data.dummies import find_dummies
from tests.support import LOANS, loans, trainer

X, Y = loans(600)
JOBS = [f"job_{job}" for job in sorted(set(X.job))]


def quick(**params):
    return FairClassifier(**LOANS | {"epochs": 3, "lambda_nawb": 0} | params)


@pytest.mark.parametrize(
    "convert",
    [
        polars.from_pandas,
        lambda table: polars.from_pandas(table).lazy(),
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
        lambda table: table.to_records(index=False),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_any_frame_is_read_by_name(convert, lender):
    swapped = convert(X[X.columns[::-1]])
    np.testing.assert_array_equal(lender.predict_proba(swapped), lender.predict_proba(X))
    with pytest.raises(FairtrainError, match="no column 'debt'"):
        lender.predict(convert(X.rename(columns={"debt": "loans"})))


def test_fitting_on_polars_is_fitting_on_pandas():
    frame = polars.from_pandas(X.assign(status=Y))
    model = quick().fit(frame.drop("status"), frame["status"])
    np.testing.assert_array_equal(model.predict_proba(X), quick().fit(X, Y).predict_proba(X))
    assert model.feature_names_in_.tolist() == X.columns.tolist()
    with pytest.raises(FairtrainError, match="still holds the target"):
        quick().fit(frame, frame["status"])


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("dtype", [bool, "float32"])
def test_dummy_columns_cost_and_move_as_their_category_does(drop_first, dtype):
    table = X[["income", "debt", "job", "sex"]]
    spread = pd.get_dummies(table, columns=["job"], drop_first=drop_first, dtype=dtype)
    inputs = spread.columns.drop("sex")
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(spread[inputs], Y)

    def on_the_category(rows):
        own = pd.get_dummies(rows.drop(columns="sex"))
        return model.predict(own.reindex(columns=inputs, fill_value=0))

    options = {"sensitive": ["sex"], "desired": "repaid", "y_train": Y, "fixed": ["debt"]}
    options |= {"methods": ["nn", "spheres"], "cost_weights": {"job": 0.03}}
    result = fairtrain.audit(model, spread, Y, X_train=spread, **options)
    expected = fairtrain.audit(on_the_category, table, Y, X_train=table, drop=["sex"], **options)
    np.testing.assert_allclose(result.by_group.nawb["nn"], expected.by_group.nawb["nn"], rtol=1e-5)
    jobs = result.counterfactuals.filter(like="job_")
    assert set(jobs.sum(axis=1)) <= {1, 1 - drop_first} and (jobs.dtypes == dtype).all()
    assert result.changes.xs("job", level="feature").share_changed.min() > 0.1


def test_one_fixed_dummy_fixes_its_category_and_a_sensitive_one_takes_its_siblings_along():
    spread = pd.get_dummies(X, columns=["job", "sex"])
    with pytest.warns(FairtrainWarning, match="'sex_male' would give away"):
        model = quick(sensitive=["sex_female"], fixed=["job_nurse"]).fit(spread, Y)
    found = model.counterfactuals(spread)
    pd.testing.assert_frame_equal(found[JOBS], spread.loc[found.index, JOBS])
    assert "sex_male" not in found
    with pytest.raises(FairtrainError, match="one at most is 1"):
        model.predict(spread.assign(job_nurse=True))
    with pytest.raises(FairtrainError, match="are one category, so increase_only"):
        quick(sensitive=["sex_female"], increase_only=["job_nurse"]).fit(spread, Y)


def test_which_columns_are_taken_for_dummies():
    rng = np.random.default_rng(0)
    level, rare = rng.integers(3, size=400), rng.permutation(400)
    table = pd.DataFrame(
        {
            **{f"cat__home_{name}": level == i for i, name in enumerate(["own", "rent_free", "x"])},
            **{f"cat__job_{i}": rare % 4 == i for i in (1, 2)},
            "has_boat": rare < 5,
            "has_plane": rare > 395,  # never both, but only by chance
            "car": rng.random(400) < 0.5,
            "coastal": (rare % 3 == 2) & (rare % 2 == 0),
            **{name: rare % 3 == i for i, name in enumerate(["north", "south", "east"])},
        }
    )
    assert find_dummies(table, table.columns) == {
        "cat__home": tuple(table.columns[:3]),
        "cat__job": ("cat__job_1", "cat__job_2"),
        "north/south/east": ("north", "south", "east"),
    }


def test_labels_that_scikit_learn_renumbers_keep_their_meaning():
    y = np.where(Y == "repaid", 1, 2)
    model = quick(desired=1, approval_rate=0.2, epochs=6)
    voter = VotingClassifier([("ours", model)]).fit(X, y)
    np.testing.assert_array_equal(voter.predict(X), clone(model).fit(X, y).predict(X))
    chances = cross_val_predict(quick(desired=1), X, y, cv=2, method="predict_proba")
    as_words = cross_val_predict(quick(), X, Y, cv=2, method="predict_proba")
    np.testing.assert_allclose(chances, as_words[:, ::-1])
    with pytest.raises(FairtrainError, match="0 is not in y, which has 1, 2"):
        cross_val_predict(quick(desired=0), X, y, cv=2, method="predict_proba")


def test_where_the_labels_cannot_be_seen_a_warning_says_so():
    voter = VotingClassifier([("ours", quick(desired=1))], n_jobs=2)
    with parallel_config("threading"), pytest.warns(FairtrainWarning, match="leave n_jobs out"):
        voter.fit(X, np.where(Y == "repaid", 1, 2))


def test_every_argument_survives_saving(tmp_path):
    table = X.assign(leak=Y, w=1 + X.index % 2)
    options = {"drop": ["leak"], "weight": "w", "validation_size": 0.3, "lambda_nawb": [0, 1]}
    model = quick(**options, searches=["nn"], methods=["nn"]).fit(table, Y)
    again = clone(fairtrain.load(model.save(tmp_path)))
    assert again.get_params() == model.get_params()
    data = fairtrain.FairDataModule(table, Y, **LOANS, drop=["leak"], weight="w")
    trainer(1, limit_val_batches=0).fit(module := fairtrain.FairModule(data, 0), data)
    made = fairtrain.load(FairClassifier.from_module(module).save(tmp_path))
    assert (made.drop, made.weight) == (("leak",), "w")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": ["debt"]}, "reads 'debt', so an audit cannot drop it"),
        ({"drop": ["dept"]}, "no column 'dept'"),
        ({"count": ["debt"]}, "reads 'debt' as real"),
        ({"categorical": ["income"]}, "reads 'income' as count"),
        ({"categorical": ["jobs"]}, "no column 'jobs'"),
        ({"ordinal": {"education": ["degree", "college", "school", "none"]}}, "as ordered 'none'"),
        ({"missing": {"incme": [0]}}, "no column 'incme'"),
        ({"edges": {"age": [40]}}, "sensitive columns only"),
        ({"accept": "below"}, "not for a fairtrain model"),
    ],
)
def test_an_audit_refuses_to_read_our_models_columns_in_another_way(options, message, lender):
    with pytest.raises(FairtrainError, match=message):
        fairtrain.audit(lender, X, Y, methods=["nn"], **options)


def test_everything_works_under_a_default_of_float64(lender, tmp_path):
    def figures():
        model = quick(lambda_nawb=0.5).fit(X, Y)
        loaded = fairtrain.load(model.save(tmp_path))
        loss, network = fairtrain.NAWBLoss(X, Y, **LOANS, warmup=1), torch.nn.Linear(10, 1)
        assert all(loss(network).isfinite() for _ in range(3)) and len(loss.predict(network, X))
        return [
            loaded.predict_proba(X),
            loaded.counterfactuals(X[:40], "rt", X_train=X, y_train=Y).cf_distance,
            loaded.counterfactuals(X[:40], alternatives=2).cf_distance,
            fairtrain.audit(model, X[:100], Y[:100], fixed=["debt"]).by_group.nawb,
        ]

    expected = figures()
    torch.set_default_dtype(torch.float64)
    try:
        for own, other in zip(figures(), expected, strict=True):
            np.testing.assert_allclose(own, other)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("desired", ["rare", "common"])
def test_a_model_that_decides_the_same_for_nearly_everyone_is_named(desired):
    table, _ = loans(3000)
    table["flagged"] = table.index % 500 == 0
    y = np.where(table.flagged | (table.index % 150 == 1), "rare", "common")
    words = f"{'rejects' if desired == 'rare' else 'accepts'} (nearly )?every training row"
    with pytest.warns(FairtrainWarning, match=words):
        quick(desired=desired, epochs=10).fit(table, y)
    options = {"X_train": table, "sensitive": ["sex"], "desired": desired, "methods": ["spheres"]}
    result = fairtrain.audit(
        lambda rows: np.where(rows.flagged, "rare", "common"), table[:600], y[:600], **options
    )
    assert "the same for nearly everyone" in " ".join(str(result).split())


@pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")
def test_no_one_persons_value_is_in_the_model_or_its_export(cli, tmp_path):
    table = X.assign(gain=np.where(X.index == 9, 54_321.5, 0), wealth=X.debt * 91_237.3)
    table.loc[7, ["job", "sex", "income"]] = "Self-employed: one name", "one of a kind", 987_654_321
    model = quick(acf=True, sensitive=["sex", "age"], edges={"age": [40]}, fixed=[], bounds=None)
    file = model.fit(table, Y).save(tmp_path / "model")
    cli("export", file, "model.onnx")
    stored = file.read_bytes() + (tmp_path / "model.onnx").read_bytes()
    assert b"one name" not in stored and b"one of a kind" not in stored and b"nurse" in stored
    written = {float(n) for n in re.findall(rb"\d+\.?\d*", stored)}
    for name in ("income", "debt", "age", "gain", "wealth"):
        counts = table[name].value_counts()
        alone = counts.index[counts == 1].to_numpy(float)
        ends = np.sort(alone)[[0, -1, len(alone) // 2, -2 % len(alone)]]
        assert not written & set(ends) and not any(end.tobytes() in stored for end in ends)
    found = model.counterfactuals(table)
    assert (
        found.cf_found.all()
        and (model.predict(found.assign(**table[["sex", "age"]])) == "repaid").all()
    )


@pytest.mark.parametrize("width", [10**5, 10**17])
def test_the_words_for_a_19_digit_feature_are_enough(width):
    table = pd.DataFrame({"serial": 4 * 10**18 + (X.income * (width // 10**5)), "sex": X.sex})
    model = FairClassifier(sensitive=["sex"], desired="repaid", lambda_nawb=0, epochs=6)
    found = model.fit(table, Y).counterfactuals(table, in_words=True)
    shown = [int(words.split("-> ")[1].replace(",", "")) for words in found.cf_changes]
    assert len(shown) > 50 and (model.predict(pd.DataFrame({"serial": shown})) == "repaid").all()
