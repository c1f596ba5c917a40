"""``n_splits``: one job on several splits of its table, and their pooled comparison."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from fairtrain.errors import FairtrainError
from fairtrain.files import RUNS
from fairtrain.runs.directory import RECORD
from fairtrain.runs.job import Job, run_job


def run_splits(
    job: Job,
    n_splits: int,
    sweep: Path | None,
    say: Callable[[str], None],
    gathering_warnings: Callable[[], AbstractContextManager[list[str]]],
) -> None:
    """Each split is the run that its seed would give alone. A ``sweep`` compares them itself."""
    config, first = job.config, job.settings.seed
    dataset = config["dataset"]
    if dataset["split_by_date"] or (dataset["val_path"] and dataset["test_path"]):
        raise FairtrainError(
            "n_splits needs rows that are split at random, and these are split by date or by "
            "file. For more initialisations on one split, set n_seeds."
        )
    parent, directories = sweep or _resolve_output_directory(job), []
    for seed in range(first, first + n_splits):
        if not job.hardware.is_follower:
            say(f"Split {seed - first + 1} of {n_splits}: seed={seed}")
        own = replace(
            job, config=config | {"n_splits": 1}, settings=replace(job.settings, seed=seed)
        )
        with gathering_warnings() as warnings:
            directories.append(run_job(own, parent, lambda text: None, warnings))
    if not (sweep or job.hardware.is_follower):
        from fairtrain.runs.comparison import compare

        say(f"\n== Pooled over {n_splits} splits, on test rows\n{compare(directories, parent)}")
        say(f"\nFiles: {parent}  (start with comparison.html)")


def _resolve_output_directory(job: Job) -> Path:
    """``output_dir``, or one named for the job, so that more splits add to those already there."""
    if place := job.config["output_dir"]:
        if ((directory := Path(str(place)).expanduser()) / RECORD).exists():
            raise FairtrainError(f"{directory} holds a single run. Name another output_dir.")
        return directory
    named = {key: value for key, value in job.config.items() if key not in ("n_splits", "trainer")}
    return RUNS / f"splits-{hashlib.sha256(repr(sorted(named.items())).encode()).hexdigest()[:8]}"
