"""Wall time and peak memory of whole commands and Python calls, each in a fresh process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.cache import measure_all
from benchmarks.markdown import markdown

Timings = dict[str, str]
SWEEP = ["lambda_nawb=[0.125,0.25,0.5,1,2,4,8,16]", "n_seeds=5"]
SEPARATE_RUNS = 3
# Tables are made in other processes, since a child's peak memory starts from its parent's.
WRITE_BUILTIN = """
import sys, fairtrain, lightgbm
X, y, columns = fairtrain.load_dataset(sys.argv[1])
X.to_csv("rows.csv", index=False)
read = X.drop(columns=list(columns["sensitive"]))
read = read.astype(dict.fromkeys(read.select_dtypes(exclude="number"), "category"))
trees = lightgbm.LGBMClassifier(num_leaves=12, verbose=-1).fit(read, y.isin(columns["desired"]))
trees.booster_.save_model("trees.txt")
"""
WRITE_SYNTHETIC = """
import sys, numpy as np, pandas as pd
from fairtrain.data.tables import write_table
n, rng = int(sys.argv[1]), np.random.default_rng(0)
group = rng.random(n) < 0.4
columns = {f"x{i}": (rng.normal(size=n) - group * (i < 5)).round(4) for i in range(30)}
columns |= {f"n{i}": rng.poisson(3, n) for i in range(10)}
columns |= {f"c{i}": pd.Categorical(rng.choice(list("abcde"), n)) for i in range(8)}
merit = sum(columns[f"x{i}"] for i in range(0, 30, 3)) / 2 + (columns["c0"] == "a")
good = merit - columns["n0"] / 3 + 1 + rng.logistic(size=n) > 0
table = pd.DataFrame(columns).assign(group=np.where(group, "b", "a"), y=np.where(good, "yes", "no"))
write_table(table, "rows.csv")
"""
PYTHON_CALLS = """
import resource, sys, time, fairtrain
from sklearn.model_selection import train_test_split
import fairtrain.training.pipeline, fairtrain.auditing.audit
X, y, columns = fairtrain.load_dataset(sys.argv[1])
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
model = fairtrain.FairClassifier(**columns)
for name, call in {
    "fit, 80% of the rows": lambda: model.fit(X_train, y_train),
    "predict, all rows": lambda: model.predict(X),
    "counterfactuals, 20%": lambda: model.counterfactuals(X_test),
    "audit, 20%, seven methods": lambda: fairtrain.audit(model, X_test, y_test).by_group,
    "fit, beside 100 trees": lambda: fairtrain.FairClassifier(
        **columns, incumbent="trees.txt", incumbent_accept="above"
    ).fit(X, y),
}.items():
    start = time.perf_counter()
    call()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(name, time.perf_counter() - start, peak, sep="|")
"""


def timed(directory: Path, *arguments: str) -> tuple[float, float]:
    """Seconds, and peak kilobytes, of ``fairtrain ARGUMENTS``."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "fairtrain", *arguments]
    with (directory / "log.txt").open("w") as log:
        process = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError((directory / "log.txt").read_text())
    return time.perf_counter() - start, usage.ru_maxrss


def shown(seconds: float, kilobytes: float) -> str:
    return f"{seconds:.{1 if seconds > 0.5 else 2}f} s, {kilobytes * 1024 / 1e9:.2f} GB"


def python(directory: Path, program: str, argument: str) -> str:
    command = [sys.executable, "-c", program, argument]
    return subprocess.run(
        command, cwd=directory, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def builtin(name: str, directory: Path) -> Timings:
    python(directory, WRITE_BUILTIN, name)
    commands = {
        "train": ["train", f"dataset={name}", "output_dir=run"],
        "audit, test rows, seven methods": ["audit", "run", "-o", "audit"],
        "predict, all rows": ["predict", "run", "rows.csv"],
        "explain, short reasons, all rows": ["explain", "run", "rows.csv", "-o", "why.csv"],
        "train, `frontier=false`": ["train", f"dataset={name}", "frontier=false"],
        "train, `auto`": ["train", f"dataset={name}", "lambda_nawb=auto"],
        "train, beside 100 trees": [
            "train",
            f"dataset={name}",
            "incumbent=trees.txt",
            "incumbent_accept=above",
        ],
        "train, 3 splits": ["train", f"dataset={name}", "n_splits=3", "output_dir=study"],
        "compare, those 3": ["compare", "study"],
        "train --help": ["train", "--help"],
    }
    timings = {
        f"`fairtrain` {k}": shown(*timed(directory, *command)) for k, command in commands.items()
    }
    for line in python(directory, PYTHON_CALLS, name).splitlines():
        call, seconds, kilobytes = line.split("|")
        timings[f"Python {call}"] = shown(float(seconds), float(kilobytes))
    return timings


def synthetic(n_rows: int, directory: Path) -> Timings:
    python(directory, WRITE_SYNTHETIC, str(n_rows))
    table = ["dataset=table", "dataset.path=rows.csv", "dataset.target=y", "dataset.desired=yes"]
    commands = {
        "train": ["train", *table, "dataset.sensitive=[group]", "output_dir=run"],
        "predict, all rows": ["predict", "run", "rows.csv"],
    }
    return {
        f"`fairtrain` {k}": shown(*timed(directory, *command)) for k, command in commands.items()
    }


def sweep(directory: Path) -> Timings:
    stacked = timed(directory, "train", "dataset=compas", *SWEEP)
    alone = [
        timed(directory, "train", "dataset=compas", f"seed={seed}")[0]
        for seed in range(SEPARATE_RUNS)
    ]
    separate = 40 * sum(alone) / len(alone)
    return {
        "8 strengths x 5 seeds, stacked": shown(*stacked),
        f"40 separate runs, from the mean of {SEPARATE_RUNS}": f"{separate:.0f} s",
        "ratio": f"{stacked[0] / separate:.2f}",
    }


def in_scratch(case: Callable[[Path], Timings]) -> Timings:
    with tempfile.TemporaryDirectory() as directory:
        return case(Path(directory))


if __name__ == "__main__":
    sections = [
        {
            name: partial(builtin, name)
            for name in ("german", "compas", "adult", "oulad", "kdd_census")
        },
        {f"{n:,}x50": partial(synthetic, n) for n in (100_000, 1_000_000)},
        {"sweep": sweep},
    ]
    cases = {name: partial(in_scratch, case) for part in sections for name, case in part.items()}
    results = measure_all("commands", cases)
    for section in sections:
        if measured := {name: results[name] for name in section if name in results}:
            print(markdown(pd.DataFrame(measured)), end="\n\n")
