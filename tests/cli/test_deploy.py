"""predict, explain, export and audit on files."""

import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairtrain
from fairtrain.cli import inputs
from tests.support import loans

(X, Y), (X_TRAIN, Y_TRAIN) = loans(250, seed=6), loans()


@pytest.fixture(autouse=True)
def files(cli, lender, monkeypatch):
    monkeypatch.setattr(inputs, "read_chunks", partial(inputs.read_chunks, rows=64))
    lender.save("model")
    X.assign(id=[f"{row:05}" for row in X.index], score="theirs", status=Y).to_csv(
        "people.csv", index=False
    )
    X_TRAIN.assign(status=Y_TRAIN).to_csv("train.csv", index=False)


def test_predict_keeps_order_and_identifiers_across_chunks(cli, lender):
    cli("predict", "model", "people.csv")
    scored = pd.read_csv("people.predictions.csv", dtype={"id": str})
    assert list(scored) == ["sex", "id", "score_", "status", "score", "decision", "prediction"]
    assert scored.id.tolist() == [f"{row:05}" for row in X.index]
    np.testing.assert_allclose(scored.score, lender.predict_proba(X)[:, 1])
    np.testing.assert_array_equal(scored.prediction, lender.predict(X))
    np.testing.assert_array_equal(scored.decision, scored.prediction == "repaid")


def test_repairs_are_reported_once_for_the_whole_file(cli):
    X.assign(job="pilot", debt=X.debt.mask(X.index % 50 == 0)).to_csv("odd.csv", index=False)
    printed = cli("predict", "model", "odd.csv")
    assert printed.count("'job' has 'pilot'") == 1 and printed.count("5 in 'debt'") == 1


def test_nothing_is_overwritten_or_half_written(cli):
    before = Path("people.csv").read_bytes()
    assert "one of the inputs" in cli(
        "predict", "model", "people.csv", "-o", "people.csv", "--force", status=2
    )
    assert "--force" in cli("predict", "model", "people.csv", "-o", "train.csv", status=2)
    X.assign(income=X.income.astype(str).mask(X.index == 200, "lots")).to_csv(
        "bad.csv", index=False
    )
    assert "'lots'" in cli("predict", "model", "bad.csv", "-o", "people.csv", "--force", status=2)
    assert Path("people.csv").read_bytes() == before
    assert "no model at" in cli("predict", "nothing", "people.csv", status=2)
    assert "not a fairtrain model" in cli("export", "people.csv", status=2)


def test_explain_gives_readable_changes_that_are_enough(cli, lender):
    cli("explain", "model", "people.csv", "--alternatives", 2, "--keep", "id", "-o", "why.csv")
    why = pd.read_csv("why.csv", dtype={"id": str})
    assert (
        why.query("alternative == 1").row.tolist()
        == X.index[lender.predict(X) == "default"].tolist()
    )
    assert (why.id.astype(int) == why.row).all() and why.alternative.max() == 2
    as_read = X.loc[why.row].reset_index(drop=True)
    for row, changes in why.changes.items():
        for name, _, _, new in map(str.split, changes.split("; ")):
            as_read.loc[row, name] = (
                float(new.replace(",", "")) if name in ("income", "debt") else new
            )
    assert (lender.predict(as_read) == "repaid").all() and (lender.predict(why) == "repaid").all()
    assert f"row {why.row[0]}, id {why.id[0]}: {why.changes[0]}" in cli(
        "explain", "model", "people.csv", "--keep", "id"
    )


def test_explain_shows_no_column_unless_asked(cli, lender):
    first = X.index[lender.predict(X) == "default"][0]
    printed = cli("explain", "model", "people.csv")
    assert f"row {first}: " in printed and "male" not in printed
    cli("explain", "model", "people.csv", "--keep", "income", "-o", "why.csv")
    why = pd.read_csv("why.csv")
    assert not {"sex", "status", "id"} & set(why)
    assert why.income_.tolist() == X.income[why.row].tolist() != why.income.tolist()


def test_names_that_differ_after_a_dot_get_their_own_output(cli):
    for name in ("app.2024.csv", "app.2025.csv.gz"):
        X[:5].to_csv(name, index=False)
        assert f"{name[:8]}.predictions.csv" in cli("predict", "model", name)


@pytest.mark.parametrize("command", ["predict", "explain"])
def test_sigterm_leaves_no_output(cli, monkeypatch, command):
    read_chunks, before = inputs.read_chunks, set(Path().iterdir())

    def stopped_after_one(*arguments, **options):
        yield next(read_chunks(*arguments, **options))
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(inputs, "read_chunks", stopped_after_one)
    printed = cli(command, "model", "people.csv", "-o", "out.csv", status=143)
    assert printed.strip() == "Terminated before the end." and set(Path().iterdir()) == before


def test_explain_takes_the_pool_as_an_argument(cli, lender):
    assert "--train" in cli("explain", "model", "people.csv", "--method", "nn", status=2)
    cli(
        "explain",
        "model",
        "people.csv",
        "--method",
        "nn",
        "--train",
        "train.csv",
        "-o",
        "why.parquet",
    )
    np.testing.assert_allclose(
        pd.read_parquet("why.parquet").cf_distance,
        lender.counterfactuals(X, "nn").cf_distance,
        atol=1e-6,
    )


def test_explain_is_short_by_default_and_a_method_gives_the_nearest_row(cli, lender):
    for flags, expected in {
        (): lender.counterfactuals(X, max_changes=4, in_words=True),
        ("--method", "gradient"): lender.counterfactuals(X, in_words=True),
        ("--fixed", "income"): fairtrain.explain(lender, X, fixed=["income"], in_words=True),
    }.items():
        cli("explain", "model", "people.csv", *flags, "-o", "why.csv", "--force")
        np.testing.assert_allclose(pd.read_csv("why.csv").cf_distance, expected.cf_distance, 1e-4)
    flags = ["--max-changes", 1, "--fixed", "income"]
    assert "over --max-changes 1" in cli("explain", "model", "people.csv", *flags)
    assert "max_changes" in cli("explain", "model", "people.csv", "--max-changes", 0, status=2)


def test_explain_opens_another_librarys_file_for_rows_without_outcomes(cli):
    model = make_pipeline(StandardScaler(), LogisticRegression())
    skops.io.dump(model.fit(X_TRAIN[["income", "debt", "age"]], Y_TRAIN), "theirs.skops")
    X.drop(columns="sex").assign(id="007").to_csv("new.csv", index=False)
    command = ["explain", "theirs.skops", "new.csv", "--desired", "repaid", "--fixed", "age"]
    assert "--train" in cli(*command, status=2)
    command += ["--train", "train.csv", "--target"]
    assert "'status'" in cli(*command, "statos", status=2)
    assert "--method" in cli(*command, "status", "--method", "nn", status=2)
    printed = cli(*command, "status", "--keep", "id")
    found = fairtrain.explain(
        model, X, X_train=X_TRAIN, y_train=Y_TRAIN, desired="repaid", fixed=["age"], in_words=True
    )
    assert all(f"row {row}, id 007: {line}\n" in printed for row, line in found.cf_changes.items())


def test_explaining_our_model_imports_nothing_slow():
    code = (
        "import sys; from fairtrain.cli.main import main;"
        "assert not main(['explain', 'model', 'people.csv']);"
        "assert not {'sklearn', 'pytorch_lightning'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_export_names_the_graphs_inputs(cli):
    assert "'income', 'debt'" in cli("export", "model") and Path("model.onnx").stat().st_size > 1000


def nawb_in(directory, split=None):
    metrics = pd.read_csv(Path(directory, "metrics.csv")).query(
        "metric == 'nawb' and method == 'nn'"
    )
    return (
        metrics.query("split == 'test' and lambda_nawb > 0") if split else metrics
    ).value.to_numpy()


def test_audit_of_a_run_repeats_the_runs_own_figures(cli, compas_run):
    assert "worst off" in cli("audit", compas_run, "--methods", "nn", "-o", "audit")
    np.testing.assert_allclose(nawb_in("audit"), nawb_in(compas_run, "test"))


def test_audit_of_a_skops_file_equals_the_python_call_and_can_be_a_baseline(cli):
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(
        X_TRAIN[["income", "debt", "age"]], Y_TRAIN
    )
    skops.io.dump(model, "theirs.skops")
    options = [
        "--train",
        "train.csv",
        "--target",
        "status",
        "--desired",
        "repaid",
        "--sensitive",
        "sex",
        "--fixed",
        "age",
        "--methods",
        "nn",
    ]
    cli("audit", "theirs.skops", "people.csv", *options, "-o", "audit")
    result = fairtrain.audit(
        model,
        X,
        Y,
        X_train=X_TRAIN,
        y_train=Y_TRAIN,
        sensitive=["sex"],
        desired="repaid",
        fixed=["age"],
        methods=["nn"],
    )
    np.testing.assert_allclose(nawb_in("audit"), result.by_group.nawb)
    assert "The NAWB gap by sex" in cli(
        "audit", "model", "people.csv", *options, "--baseline", "theirs.skops"
    )
    Path("theirs.pkl").write_bytes(b"\x80\x05")
    assert "skops.io.dump" in cli("audit", "theirs.pkl", "people.csv", status=2)
