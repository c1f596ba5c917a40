"""One training job, from its config to a finished directory."""

import hashlib
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairtrain import __version__
from fairtrain.checks import Flag, check
from fairtrain.data.dataset import LabelledTable
from fairtrain.data.declaration import as_tuple
from fairtrain.errors import FairtrainError
from fairtrain.files import write_text
from fairtrain.report.text import format_directions, format_schema
from fairtrain.runs import directory as run_directory
from fairtrain.runs.config import Config, resolve_dataset, to_yaml
from fairtrain.runs.incumbent import ConfiguredIncumbent
from fairtrain.runs.loading import add_inferred_kinds, build_dataset
from fairtrain.training.settings import Hardware, Settings, Splits

if TYPE_CHECKING:
    from fairtrain.evaluation.incumbent import Incumbent
    from fairtrain.runs.results import RunResults
    from fairtrain.training.pipeline import Training

# Settings that may be the user's objects. A run's config keeps the entries that made them.
PARTS = ("network", "cost", "objective", "searches", "methods", "callbacks")


@dataclass(frozen=True)
class Job:
    """``code`` is a digest of the user's parts; ``extras`` makes their callbacks and logger."""

    config: Config
    settings: Settings
    hardware: Hardware
    code: str
    extras: Callable[[Path], dict[str, Any]]


def run_job(job: Job, parent: Path | None, say: Callable[[str], None], warnings: list[str]) -> Path:
    """Train into ``output_dir``, or into a directory under ``parent`` that is named for the job.

    ``warnings`` is where the caller gathers what was warned of; the report repeats it.
    """
    config, settings = job.config, job.settings
    fold_count = check("n_folds", config["n_folds"], Splits)
    stored = settings.to_mapping() | {key: config[key] for key in PARTS}
    stored |= {"n_folds": fold_count, "frontier": check("frontier", config["frontier"], Flag)}
    described = resolve_dataset(config["dataset"], settings.monotone)
    in_use = ConfiguredIncumbent.of(config)
    build_fold = partial(
        build_dataset, dict(described), settings, in_use.column if in_use else None, fold_count
    )
    dataset = build_fold(0)
    if in_use:
        stored |= in_use.stored
        described["drop"] = [*as_tuple(described["drop"]), *as_tuple(in_use.column)] or None

    def bind(fold: LabelledTable) -> Incumbent | None:
        return in_use.bound(described, fold, settings) if in_use else None

    def train_folds(incumbent: Incumbent | None) -> Iterator[Training]:
        yield _train_fold(job, dataset, incumbent, directory)
        # The other folds' directories go with the checkpoints, so their curves need no searches.
        hardware = replace(job.hardware, search_every=settings.epochs + settings.penalty.steps)
        for index in range(1, fold_count):
            fold, scratch = build_fold(index), directory / "checkpoints" / f"fold-{index}"
            yield _train_fold(replace(job, hardware=hardware), fold, bind(fold), scratch)

    if not dataset.attributes:
        raise FairtrainError(
            "Name the columns that define groups, as in 'dataset.sensitive=[sex]'."
        )
    identity = _compute_identity(
        stored, job.code + (in_use.digest(dataset) if in_use else ""), dataset
    )
    slug = re.sub(r"\W+", "_", described["name"])[:40]
    directory = (
        parent / f"{slug}-{identity[:8]}"
        if parent
        else Path(str(config["output_dir"])).expanduser()
    )
    if job.hardware.is_follower:
        if not run_directory.is_finished(directory, identity):
            list(train_folds(bind(dataset)))
        return directory
    sizes = ", ".join(f"{len(rows):,} {split}" for split, rows in dataset.rows.items())
    folds = f" in each of {fold_count} folds" * (fold_count > 1)
    say(f"{described['name']}: {sizes} rows{folds}; {len(dataset.schema.features)} features.")
    if described["path"]:
        say(format_schema(dataset.schema))
    if dataset.labels:
        say(format_directions(dataset.schema.features))
    if run_directory.is_finished(directory, identity):
        say("This run is finished already.")
    else:
        strengths = settings.lambda_nawb
        resolved = config | stored | {"dataset": described, "output_dir": str(directory)}
        resolved["lambda_nawb"] = strengths[0] if len(strengths) == 1 else list(strengths)
        incumbent = bind(dataset)
        with run_directory.lock_run_directory(directory, identity):
            write_text(directory / "config.yaml", to_yaml(resolved))
            write_text(directory / "dataset.yaml", to_yaml(add_inferred_kinds(described, dataset)))
            results = _measure_folds(list(train_folds(incumbent)), stored["frontier"])

            from fairtrain.runs.outputs import write_results

            review = write_results(results, directory, resolved, warnings)
            write_text(directory / run_directory.SUMMARY, review.summary(brief=True) + "\n")
            run_directory.write_record(directory, identity, review.about)
    say("\n" + (directory / run_directory.SUMMARY).read_text("utf-8"))
    say(f"Files:   {directory}  (start with report.html)")
    if described["path"]:
        say(f"Columns: edit a copy of {directory / 'dataset.yaml'}, and pass it as dataset=FILE")
    say(f"Curves:  tensorboard --logdir {shlex.quote(str(directory / 'tensorboard'))}")
    return directory


def _compute_identity(stored: Config, code: str, dataset: LabelledTable) -> str:
    """Equal for two jobs exactly if they train the same thing."""
    described = (__version__, stored, code, dataset.schema, dataset.labels, dataset.fingerprint)
    return hashlib.sha256(repr(described).encode()).hexdigest()


def _train_fold(
    job: Job, dataset: LabelledTable, incumbent: Incumbent | None, directory: Path
) -> Training:
    from fairtrain.training.pipeline import train  # torch and Lightning take seconds to import
    from fairtrain.training.stacks import RunContext

    shown = not job.hardware.is_follower
    context = RunContext(job.hardware, directory, shown, extras=partial(job.extras, directory))
    return train(dataset, job.settings, context, incumbent)


def _measure_folds(trainings: list[Training], with_frontier: bool) -> RunResults:
    from fairtrain.runs.folds import pool_folds
    from fairtrain.runs.results import RunResults
    from fairtrain.training.frontier import train_frontier

    is_pooled = len(trainings) > 1
    folds = [
        RunResults(training, train_frontier(training) if with_frontier else ()).measure(is_pooled)
        for training in trainings
    ]
    return pool_folds(folds) if is_pooled else folds[0]
