"""Multirun, launchers and DDP, all on this machine."""

import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairtrain.report.comparison import as_latex, as_markdown
from tests.support import LOANS_OVERRIDES, loans

QUICK = ["dataset=german", "epochs=3", "methods=[gradient]", "frontier=false"]
TRAIN = Path(__file__).parents[2] / "train.py"


@pytest.mark.full_pages
def test_a_sweep_ends_in_one_comparison_though_a_job_fails_and_skips_what_is_done(cli, tmp_path):
    sweep = ["train", "-m", *QUICK, "lambda_nawb=0.2,1", "learning_rate=0.01,7"]
    printed = cli(*sweep, status=1)
    assert printed.count("FAILED") == 2 and "learning_rate should be less than 1" in printed
    (directory,) = (tmp_path / "runs").iterdir()
    rows = pd.read_csv(directory / "comparison.csv").query("split == 'test' and method.isna()")
    assert (
        rows.lambda_nawb.dropna().tolist() == [0, 0.2, 1] and (rows.model == "control").sum() == 3
    )
    assert "FAILED" in (directory / "comparison.html").read_text()
    assert cli(*sweep, status=1).count("finished already") == 2


def test_compare_takes_any_finished_runs(cli, tmp_path, compas_run):
    cli("train", *QUICK, "output_dir=runs/a")
    cli("train", *QUICK, "acf=true", "output_dir=runs/b")
    printed = cli("compare", "runs", compas_run, "-o", "both")
    assert all(
        word in printed for word in ("compas", "german", "acf=True", "plain", "threshold moved")
    )
    own = pd.read_csv(compas_run / "frontier.csv")
    joint = pd.read_csv(tmp_path / "both/comparison.csv").query("dataset == 'compas'")
    np.testing.assert_allclose(sorted(joint.gap), sorted(own.gap))
    assert "--force" in cli("compare", "runs", "-o", "both", status=2)
    assert "no finished run" in cli("compare", "both", "-o", "none", status=2)
    assert "no finished run in both" in cli("compare", "runs", "both", "-o", "none", status=2)


def test_the_study_walk_through_pools_its_splits(cli, tmp_path):
    page = (TRAIN.parent / "docs/study.md").read_text()
    sweep, compare = (shlex.split(line)[1:] for line in re.findall("^fairtrain .*", page, re.M))
    cli(*sweep, "n_splits=2", "epochs=2", "methods=[nn]", "searches=[nn]")
    printed = cli(*compare)
    assert "compas, 2 splits: NAWB gap by race, sex" in printed and "seed=" not in printed
    directories = list(tmp_path.glob("study/compas-*"))
    assert len(directories) == 4

    blind = [f for f in directories if "use_sensitive: false" in (f / "config.yaml").read_text()]
    own = pd.concat(pd.read_csv(f / "metrics.csv") for f in blind).query("split == 'test'")
    rows = pd.read_csv("tables/comparison.csv").query("split == 'test' and method.isna()")
    rows = rows[rows.variant == "use_sensitive=False"]
    assert (rows.model == "chosen").sum() == 1 and (rows.n_splits == 2).all()
    rows = rows[rows.model == "trained"].set_index("lambda_nawb")

    def means(metric, *attributes):
        wanted = (own.metric == metric) & (own.attribute.isin(attributes) | (not attributes))
        return own[wanted].groupby("lambda_nawb").value.mean()

    gaps = means("nawb_gap", "race", "sex")
    expected = {"gap": gaps, "gap_left": gaps / gaps[0], "gap_by_sex": means("nawb_gap", "sex")}
    expected |= {"auc": means("auc"), "fnr_gap": means("fnr_gap", "race", "sex")}
    expected["net_gap_left"] = rows.gap_left / rows.resistance.clip(upper=1)
    for name, values in expected.items():
        np.testing.assert_allclose(rows[name], values, rtol=1e-6)
    assert (rows.gap_left_low <= rows.gap_left).all() and rows.gap_left_high[2] > rows.gap_left[2]
    cell = f"{rows.accuracy[2]:.1%}"
    assert (
        f"| use\\_sensitive=False | lambda=2 | {rows.approval_rate[2]:.1%} | {cell} |"
        in Path("tables/comparison.md").read_text()
    )
    assert f"& {cell[:-1]}\\% &" in Path("tables/comparison.tex").read_text()
    assert Path("tables/comparison.pdf").read_bytes().startswith(b"%PDF")
    assert "λ=2</text>" in Path("tables/comparison.svg").read_text()


def test_a_share_of_a_gap_that_may_be_nothing_is_marked(cli, tmp_path):
    X, y = loans(400)
    X.assign(status=y, sex=np.resize(["a", "b"], 400), day="2024-01-31").to_csv(
        "a.csv", index=False
    )
    command = ["train", *LOANS_OVERRIDES, "dataset.path=a.csv", *QUICK[1:], "n_splits=2"]
    assert "set n_seeds" in cli(*command, "dataset.split_by_date=day", status=2)
    printed = cli(*command, "dataset.drop=[day]", "searches=[nn]", "output_dir=out")
    assert re.search(r"lambda=0.5 +[\d.]+ +† +[\d.]+ +†", printed)
    assert "% left" not in next(tmp_path.glob("out/*/summary.txt")).read_text()


def test_users_text_stays_text_in_markdown_and_latex():
    table = {"50% | $x_1$": pd.DataFrame({"<b>&": ["-1.5"]}, ["[a]\\input{b}\n#"])}
    assert r"| \[a\]\\input{b} \# | -1.5 |" in as_markdown(table, [])
    latex = as_latex(table, ["one\ntwo"])
    assert r"{[}a{]}\textbackslash{}input\{b\} \# & $-$1.5 \\" in latex and "% one two" in latex
    assert r"\caption{50\% \textbar{} \$x\_1\$.}" in latex


def test_a_missing_launcher_points_to_the_extras(cli):
    printed = cli("train", "-m", "hydra/launcher=cluster", status=2)
    assert "Launchers are extras" in printed and "provider=" not in printed


def run(*arguments, cwd):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}  # loopback
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "launcher",
    [["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"], ["hydra/launcher=submitit_local"]],
    ids=["joblib", "submitit"],
)
@pytest.mark.slow
def test_launchers(launcher, tmp_path):
    run(
        TRAIN,
        "-m",
        *QUICK,
        "epochs=1",
        "lambda_nawb=0",
        "seed=0,1",
        "output_dir=sweep",
        *launcher,
        cwd=tmp_path,
    )
    assert set(pd.read_csv(tmp_path / "sweep/comparison.csv").n_splits) == {2}


@pytest.mark.full_fits
@pytest.mark.parametrize(
    "started_by", ["fairtrain", pytest.param("torchrun", marks=pytest.mark.slow)]
)
def test_two_processes_train_the_model_that_one_does(cli, tmp_path, monkeypatch, started_by):
    job = [*QUICK, "lambda_nawb=2", "epochs=2"]
    cli("train", *job, "output_dir=one")
    job += ["trainer.devices=2", "trainer.strategy=ddp", "output_dir=two"]
    command = ["-m", "fairtrain", "train", *job]
    if started_by == "torchrun":
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        launch = [
            "-m",
            "torch.distributed.run",
            "--nproc-per-node=2",
            "--master-addr=127.0.0.1",
            f"--master-port={port}",
        ]
        command = [*launch, TRAIN, *job]
    else:  # as in a batch script, where nothing starts a second task
        for name, value in {"SLURM_NTASKS": "2", "SLURM_PROCID": "0", "NODE_RANK": "1"}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("PYTHONPATH", str(TRAIN.parent))
    printed = run(*command, cwd=tmp_path)
    assert printed.count("Files:") == 1 and "GLOBAL_RANK" not in printed
    one, two = (
        pd.read_csv(tmp_path / name / "predictions.csv").pivot(
            index="row", columns="lambda_nawb", values="score"
        )
        for name in ("one", "two")
    )
    assert (one[2] - one[0]).abs().max() > 0.02  # the regulariser did act
    np.testing.assert_allclose(two, one, atol=1e-3)


def test_a_version_1_run_directory_still_opens(cli, tmp_path):
    """Never write this fixture again."""
    assert "lambda=0.5" in cli("compare", Path(__file__).parents[1] / "fixtures" / "run-v1")
    assert len(pd.read_csv(tmp_path / "comparison.csv")) == 14


def test_a_whole_version_1_run_is_audited_as_it_was_and_compared_with_new_ones(cli, tmp_path):
    """Never write this fixture again."""
    old = Path(__file__).parents[1] / "fixtures" / "run-v1-with-model"
    printed = cli("audit", old, "--methods", "nn", "gradient", "-o", "audit")
    assert "range cost" in printed and "Reversals cannot be counted" in printed
    then = pd.read_csv(old / "metrics.csv").query("split == 'test' and lambda_nawb == 0.5")
    keys = ["method", "attribute", "group", "metric"]
    both = then.merge(pd.read_csv("audit/metrics.csv"), on=keys, how="left")
    searched = both.method == "gradient"  # it has been improved since
    np.testing.assert_allclose(both.value_y[~searched], both.value_x[~searched], atol=1e-6)
    burdens = both[searched & (both.metric == "burden")]
    np.testing.assert_allclose(burdens.value_y, burdens.value_x, rtol=0.03)
    assert "Reversals: making" in cli("audit", old, "--methods", "nn", "--monotone")

    cli("train", *QUICK, "dataset.corrected=false", "output_dir=new")
    assert "cost=range" in cli("compare", old, "new")
    assert "at the hybrid cost" in cli("audit", "new", "--methods", "nn", "--baseline", old)


def test_runs_with_and_without_acf_share_one_baseline(cli):
    for acf in ("false", "true"):
        cli("train", "dataset=german", f"acf={acf}", "epochs=2", f"output_dir=runs/{acf}")
    cli("compare", "runs")
    rows = pd.read_csv("comparison.csv").query("split == 'test' and method == 'gradient'")
    baselines = (rows.gap / rows.gap_left).dropna()
    assert rows.variant.nunique() == 2 and np.ptp(baselines) < 1e-6 * baselines.mean()
