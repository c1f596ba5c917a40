"""The examples and the README's Python run as they stand, and a wheel works outside the clone."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from pytorch_lightning import Trainer

import fairtrain

ROOT = Path(__file__).parents[1]
OWN_PARTS = ROOT / "examples" / "own_parts"


@pytest.fixture
def short_epochs(monkeypatch):
    start = Trainer.__init__
    monkeypatch.setattr(
        Trainer, "__init__", lambda own, **given: start(own, **given | {"limit_train_batches": 8})
    )


@pytest.mark.usefixtures("short_epochs")
@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_example(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example))
    assert re.search(r"By \w+, (the worst off is|the methods disagree)", capsys.readouterr().out)


def test_own_parts_in_an_own_trainer(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(OWN_PARTS)
    names = runpy.run_path(str(OWN_PARTS / "own_trainer.py"))
    assert "under gradient, one_or_all" in " ".join(capsys.readouterr().out.split())
    loaded = fairtrain.load("model.safetensors", network=names["Residual"])
    assert (loaded.predict(names["X"]) == names["model"].predict(names["X"])).all()
    for file in OWN_PARTS.glob("*.py"):
        assert not re.search(r"(from|import) fairtrain\.", file.read_text())


@pytest.mark.slow
def test_own_parts_in_a_sweep(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [OWN_PARTS / "sweep.sh", "epochs=2", "methods=[one_or_all]", "frontier=false"],
        cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True,
    )  # fmt: skip
    assert done.returncode == 0, done.stdout + done.stderr
    rows = pd.read_csv(tmp_path / "study/comparison.csv")
    assert set(rows.variant) == {"network=mlp", "network=my_parts.Residual(width=32)"}
    assert set(rows.method.dropna()) == {"one_or_all"}
    for logged in (logs := list(tmp_path.glob("study/*/logs/version_0/metrics.csv"))):
        assert pd.read_csv(logged)["loss/val"].count() == 10
    assert len(logs) == 2


def run_page(page):
    names = {}
    exec("\n".join(re.findall("```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)), names)
    return names


@pytest.mark.usefixtures("short_epochs")
def test_the_readmes_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (run_page("README.md")["result"].by_group.nawb > 0).all()


@pytest.mark.usefixtures("short_epochs")
def test_the_incumbent_walk_through(tmp_path, monkeypatch, capsys):
    X, y, columns = fairtrain.load_dataset("adult")
    monkeypatch.setattr(fairtrain, "load_dataset", lambda name: (X[::12], y[::12], columns))
    monkeypatch.chdir(tmp_path)
    names = run_page("docs/incumbent.md")
    assert "Is there a fairer model that is as good?" in capsys.readouterr().out
    rows, in_use, X_test = names["challenger"].review_.candidates, names["in_use"], names["X_test"]
    assert rows.accuracy["incumbent"] == pytest.approx(
        in_use.score(X_test[names["read"]], names["y_test"])
    )
    assert len(rows) == 7 and "“Male” for sex" in Path("review/report.html").read_text()


@pytest.mark.parametrize(
    ("page", "method"), [("lightning.md", "gradient"), ("extending.md", "scatter")]
)
def test_a_pages_python(page, method, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_page(f"docs/{page}")
    assert f"under {method}" in " ".join(capsys.readouterr().out.split())
