"""No file or pickle holds a value that only one training row has, unless it is asked to."""

import copy
import pickle
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairtrain
from fairtrain import FairtrainError
from tests.support import LOANS, LOANS_OVERRIDES, loans

pytestmark = pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")
PLANTED = ["astronaut", "platinum", "987654321", "987,654,321", "0.7654321"]


def plant_values():
    """In the first row: a rare level, an outlier, a plain value, and a band of its own."""
    X, y = loans(600)
    X["savings"] = np.random.default_rng(0).integers(100, 9000, 600)
    X["tier"] = np.where(X.savings > 4000, "gold", "basic")
    X.loc[0, ["job", "savings", "tier", "debt"]] = "astronaut", 987654321, "platinum", 0.7654321
    return X, y


def find_planted(content):
    numbers = [
        struct.pack(kind, value) for kind in ("f", "d", ">d") for value in (987654321, 0.7654321)
    ]
    return [value for value in (*map(str.encode, PLANTED), *numbers) if value in content]


def test_a_pickle_holds_no_row_and_a_deep_copy_keeps_the_pool():
    X, y = plant_values()
    model = fairtrain.FairClassifier(**LOANS, epochs=2, incumbent=lambda rows: rows.income > 35_000)
    content = pickle.dumps(model.fit(X, y).set_params(incumbent=None))
    rows = model.model_.pool.rows.numpy()
    assert not find_planted(content) and not any(row.tobytes() in content for row in rows)
    restored = pickle.loads(content)
    np.testing.assert_array_equal(restored.predict_proba(X), model.predict_proba(X))
    with pytest.raises(FairtrainError, match="Give X_train"):
        restored.counterfactuals(X[:20], "nn")
    assert restored.counterfactuals(X[:20], "nn", X_train=X, y_train=y).cf_found.any()
    twin = copy.deepcopy(model)
    assert twin.counterfactuals(X[:20], "nn").cf_found.any() and twin.review_.verdict
    # Like scikit-learn's encoders, this transformer keeps every level, but no row's numbers.
    residualizer = fairtrain.ACFResidualizer(sensitive=["sex"]).fit(X[["debt", "sex"]])
    assert not find_planted(pickle.dumps(residualizer))


@pytest.mark.full_pages
def test_no_file_of_a_run_holds_a_training_rows_value(cli):
    X, y = plant_values()
    X.assign(status=y).to_csv("train.csv", index=False)
    X_new, y_new = loans(300, seed=1)
    held_out = X_new.assign(status=y_new, savings=np.arange(300) * 29 + 100)
    held_out["tier"] = np.where(held_out.savings > 4000, "gold", "basic")
    held_out[::2].to_csv("val.csv", index=False)
    held_out[1::2].to_csv("test.csv", index=False)
    paths = ["dataset.path=train.csv", "dataset.val_path=val.csv", "dataset.test_path=test.csv"]
    printed = cli("train", *LOANS_OVERRIDES, *paths, "epochs=2", "output_dir=run")
    cli("export", "run", "run/model.onnx")
    assert "astronaut" in printed and "987,654,321" in printed  # the user must be able to find them
    files = [file for file in Path("run").rglob("*") if file.is_file()]
    assert {str(f): found for f in files if (found := find_planted(f.read_bytes()))} == {}
    assert "'savings' has 1 outlying value" in Path("run/run.json").read_text()
    Path("copy.yaml").write_text(Path("run/dataset.yaml").read_text())
    cli("train", "dataset=copy.yaml", "epochs=1", "lambda_nawb=0", "output_dir=again")


def test_onnx_equals_predict_where_a_level_is_called_none(cli):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = loans(600)
    X = X[["income", "sex"]].assign(cover=X.job.replace({"nurse": "None"}).astype(object))
    X.loc[X.cover == "driver", "cover"] = None
    model = fairtrain.FairClassifier(sensitive=["sex"], desired="repaid", lambda_nawb=0, epochs=2)
    cli("export", model.fit(X, y).save("m.safetensors"), "m.onnx")
    feed = {"income": X.income.to_numpy(float), "cover": X.cover.to_numpy(object)}
    (scores,) = onnxruntime.InferenceSession("m.onnx").run(["score"], feed)
    np.testing.assert_allclose(scores, model.predict_proba(X)[:, 1], atol=1e-9)
    assert pd.isna(feed["cover"]).any()
