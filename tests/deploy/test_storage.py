import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import fairtrain
from fairtrain import FairtrainError
from fairtrain.deploy.onnx import export_onnx
from tests.support import LOANS, generated, loans

FIXTURES = Path(__file__).parents[1] / "fixtures"
X, Y = loans(300, seed=4)


def test_a_saved_model_decides_and_explains_as_before(lender, tmp_path):
    loaded = fairtrain.load(lender.save(tmp_path / "lender.fairtrain"))
    np.testing.assert_array_equal(loaded.predict_proba(X), lender.predict_proba(X))
    for method in ("gradient", "latent", "cchvae"):
        pd.testing.assert_frame_equal(
            loaded.counterfactuals(X, method), lender.counterfactuals(X, method)
        )
    assert loaded.get_params() == lender.get_params()
    assert [path.name for path in tmp_path.iterdir()] == ["lender.fairtrain"]


def test_peoples_rows_are_stored_only_on_request(lender, tmp_path):
    expected, (X_train, y_train) = lender.counterfactuals(X, "nn"), loans()
    private = fairtrain.load(lender.save(tmp_path / "private"))
    assert (
        max(len(tensor) for tensor in load_file(tmp_path / "private").values() if tensor.dim())
        <= 64
    )
    with pytest.raises(FairtrainError, match="'nn' draws on training rows"):
        private.counterfactuals(X, "nn")
    pd.testing.assert_frame_equal(
        private.counterfactuals(X, "nn", X_train=X_train, y_train=y_train), expected
    )
    whole = fairtrain.load(lender.save(tmp_path / "whole", include_pool=True))
    pd.testing.assert_frame_equal(whole.counterfactuals(X, "nn"), expected)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-5] + bytes([data[-5] ^ 1]) + data[-4:],
        lambda data: data.replace(b"repaid", b"repaiD"),
    ],
    ids=["empty", "cut short", "one bit", "header"],
)
def test_a_damaged_file_is_refused(lender, tmp_path, damage):
    file = lender.save(tmp_path / "model")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(FairtrainError, match="is damaged"):
        fairtrain.load(file)


def test_a_newer_format_is_refused(lender, tmp_path):
    file = lender.save(tmp_path / "model")
    save_file(
        load_file(file),
        tmp_path / "newer",
        safe_open(file, "pt").metadata() | {"fairtrain_format": "4"},
    )
    with pytest.raises(FairtrainError, match=r"format version 4.*Upgrade"):
        fairtrain.load(tmp_path / "newer")


def test_a_failed_save_keeps_the_earlier_file(lender, tmp_path, monkeypatch):
    file = lender.save(tmp_path / "model")
    earlier, write = file.read_bytes(), Path.write_bytes

    def disk_fills(path, data):
        write(path, data[:100])
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", disk_fills)
    with pytest.raises(OSError, match="No space"):
        lender.save(file)
    assert file.read_bytes() == earlier and list(tmp_path.iterdir()) == [file]


def test_a_version_1_model_still_opens():
    """It has ACF, a reject option, a CCHVAE and a pool. Never write these fixtures again."""
    model = fairtrain.load(FIXTURES / "model-v1.safetensors")
    rows = pd.read_csv(FIXTURES / "model-v1-decisions.csv")
    np.testing.assert_array_equal(model.predict(rows), rows.prediction)
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], rows.score, atol=1e-9)
    assert (model.cost, model.monotone) == ("range", False)
    assert all(
        model.counterfactuals(rows, method).cf_found.mean() > 0.9 for method in ("latent", "nn")
    )
    assert (
        "sensitive columns 'sex'"
        in json.loads(safe_open(FIXTURES / "model-v1.safetensors", "pt").metadata()["model"])[
            "notice"
        ]
    )


def through_onnx(estimator, table, tmp_path):
    export_onnx(estimator.model_, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    feed = {
        column.name: table[column.name].fillna("").to_numpy(object)
        if "string" in column.type
        else table[column.name].to_numpy(float)
        for column in session.get_inputs()
    }
    return dict(
        zip((output.name for output in session.get_outputs()), session.run(None, feed), strict=True)
    )


@pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"desired": "default", "approval_rate": 0.3, "use_sensitive": True},
        {"desired": ["repaid", "early"], "acf": True},
        {
            "sensitive": ["sex", "job", "age"],
            "edges": {"age": [30, 50]},
            "reject_option": True,
            "max_accuracy_drop": 9,
        },
    ],
    ids=["plain", "operating point", "classes and ACF", "reject option"],
)
def test_onnx_gives_equal_decisions(params, tmp_path):
    table, y = loans(2000)
    table["branch"] = table.index % 3 * 10
    if isinstance(params.get("desired"), list):
        y = y.where((y == "default") | (table.owner == "no"), "early")
    model = fairtrain.FairClassifier(
        **LOANS | params, categorical=["branch"], lambda_nawb=0, epochs=5
    ).fit(table, y)
    assert not params.get("reject_option") or model.model_.reject.band > 0
    at_boundary = model.counterfactuals(table[:200]).combine_first(table[:200])
    odd = table[:200].assign(
        debt=np.nan, job="pilot", owner=table.owner.str.upper(), branch=5, income=table.income + 0.5
    )
    rows = pd.concat([table, at_boundary, odd])
    result = through_onnx(model, rows, tmp_path)
    desired = np.isin(model.classes_, model.desired)
    np.testing.assert_array_equal(result["prediction"], model.predict(rows))
    np.testing.assert_array_equal(result["decision"], np.isin(model.predict(rows), model.desired))
    np.testing.assert_allclose(result["score"], model.predict_proba(rows) @ desired, atol=1e-6)


@pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")
@pytest.mark.parametrize("seed", range(3))
def test_blanks_codes_and_far_values_survive_saving_and_export(seed, tmp_path):
    table, y, columns = generated(seed)
    table["u"] = table.u.mask(table.index % 40 == 0, 1e6).mask(table.index % 40 == 1, -1e4)
    table["x1"] = table.x1.mask(table.index % 7 == 0, -5)
    table["job"] = table.job.mask(table.index % 11 == 0, "n/a")
    model = fairtrain.FairClassifier(
        **columns, missing={"x1": [-5], "job": ["n/a"]}, cost_weights={"u": 2}, acf=seed == 1,
        lambda_nawb=0, epochs=4,
    ).fit(table, y)  # fmt: skip
    loaded = fairtrain.load(model.save(tmp_path))
    pd.testing.assert_frame_equal(loaded.counterfactuals(table), model.counterfactuals(table))
    assert loaded.directions_ == model.directions_ and loaded.missing == model.missing
    rows = pd.concat([table, table.assign(u=3e6, job="pilot", education="")])
    np.testing.assert_allclose(
        through_onnx(loaded, rows, tmp_path)["score"], model.predict_proba(rows)[:, 1], atol=1e-6
    )


def test_a_regressor_is_saved_and_exported(tmp_path):
    table = X.drop(columns="income")
    model = fairtrain.FairRegressor(sensitive=["sex"], acf=True, epochs=3).fit(table, X.income)
    loaded = fairtrain.load(model.save(tmp_path))
    np.testing.assert_array_equal(loaded.predict(table), model.predict(table))
    np.testing.assert_allclose(
        through_onnx(loaded, table, tmp_path)["prediction"], model.predict(table), rtol=1e-9
    )


def test_a_loaded_model_reads_an_array_in_the_order_of_fit(tmp_path):
    array = np.column_stack([X.sex == "male", X.income, X.debt])
    model = fairtrain.FairClassifier(sensitive=["0"], desired="repaid", acf=True, epochs=2).fit(
        array, Y
    )
    loaded = fairtrain.load(model.save(tmp_path))
    np.testing.assert_array_equal(loaded.predict_proba(array), model.predict_proba(array))
