"""``fairtrain train``: Hydra composes the config and launches the jobs."""

import hashlib
import json
import os
import sys
import traceback
from argparse import Action, ArgumentParser
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from unittest.mock import patch

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fairtrain.cli import components
from fairtrain.cli.console import print_message, print_warnings
from fairtrain.cli.overrides import MULTIRUN, list_options, quote_path, read_arguments
from fairtrain.cli.startup import freeze_imported_objects
from fairtrain.errors import FairtrainError, build_unknown_name_error
from fairtrain.files import CONF, RUNS, write_text
from fairtrain.runs.escaping import unescape_interpolations

if TYPE_CHECKING:
    from fairtrain.training.settings import Hardware

FAILURES = "failed"
USAGE = """\
usage: fairtrain train [-m] [KEY=VALUE ...]

  fairtrain train dataset=compas lambda_nawb=0.5
  fairtrain train dataset=compas 'lambda_nawb=[0.5,2,8]' n_seeds=5     one stacked run
  fairtrain train dataset=german lambda_nawb=auto n_folds=5              tests every row once
  fairtrain train -m dataset=compas,adult acf=false,true                 a job for each combination
  fairtrain train dataset=table dataset.path=loans.csv dataset.target=status \\
      dataset.desired=repaid 'dataset.sensitive=[sex]' 'dataset.fixed=[age]'

Config groups. A dataset may be a YAML file of your own. The others take your own class, as in
network._target_=my_module.MyNetwork network.width=64, or your files under --config-dir DIR.
{groups}

{keys}"""


def run(argv: list[str]) -> int:
    source = (CONF / "config.yaml").read_text("utf-8")
    if {"-h", "--help"} & set(argv):
        groups = (f"  {g:10} {', '.join(list_options(g))}" for g in ("dataset", *components.GROUPS))
        keys = source[source.index("task:") : source.index("# fairtrain keeps")].rstrip()
        print_message(USAGE.format(groups="\n".join(groups), keys=keys))
        return 0
    flags, overrides = read_arguments(argv, yaml.safe_load(source))
    if not MULTIRUN & set(flags) and "hydra.mode=MULTIRUN" not in overrides:
        _run_hydra([*overrides, *flags])
        return 0
    sweep = _resolve_sweep_directory(overrides)
    for stale in (sweep / FAILURES).glob("job-*.txt"):
        stale.unlink()
    try:
        _run_hydra([*overrides, f"hydra.sweep.dir={quote_path(sweep.absolute())}", *flags])
    except Exception as error:  # a launcher lost a job; the others are still worth comparing
        if not sweep.exists():
            raise
        write_text(sweep / FAILURES / "job-launcher.txt", f"The launcher failed: {error}")
    return _compare_sweep(sweep)


def _run_hydra(argv: list[str]) -> None:
    # Hydra reads sys.argv, and unless told otherwise prints a job's error with a traceback.
    own_arguments, sys.argv = sys.argv, [sys.argv[0], *argv]
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        with patch.object(ArgumentParser, "add_argument", _add_argument_with_text_help):
            hydra.main(str(CONF), "config", version_base="1.3")(_run_composed_job)()
    except (HydraException, OmegaConfBaseException) as error:
        raise _shorten_error(error) from None
    finally:
        sys.argv = own_arguments


def _add_argument_with_text_help(parser: ArgumentParser, *names: str, **options: Any) -> Action:
    """Hydra 1.3 passes an object as one ``help``, which Python 3.14's argparse refuses."""
    if options.get("help") is not None:
        options["help"] = str(options["help"])
    return super(ArgumentParser, parser).add_argument(*names, **options)


def _shorten_error(error: Exception) -> FairtrainError:
    group, _, option = str(getattr(error, "missing_cfg_file", "")).rpartition("/")
    if group in ("dataset", *components.GROUPS):
        return build_unknown_name_error(
            f"option of {group}", option, getattr(error, "options", None) or ()
        )
    message = str(error).split("\nConfig search path")[0].split("\n    full_key")[0].strip()
    if "hydra/launcher" in message:
        message += '\nLaunchers are extras. In a clone: pip install ".[joblib,slurm]"'
    return FairtrainError(message)


def _run_composed_job(composed: DictConfig) -> None:
    runtime = HydraConfig.get()
    if runtime.mode != RunMode.MULTIRUN:
        _train_config(composed, None)
        return
    # A job that fails leaves a note and lets the others go on, in whatever process they run.
    sweep, title = Path(runtime.sweep.dir), " ".join(runtime.overrides.task)
    print_message(f"\n== Job {runtime.job.num}: {title}")
    try:
        _train_config(composed, sweep)
    except Exception as error:
        print_message(f"error: {error}", sys.stderr)
        details = (
            "" if isinstance(error, FairtrainError | OSError) else f"\n{traceback.format_exc()}"
        )
        reason = " ".join(str(error).split())
        write_text(
            sweep / FAILURES / f"job-{runtime.job.num}.txt", f"FAILED {title}: {reason}{details}"
        )


def _train_config(composed: DictConfig, parent: Path | None) -> None:
    """``parent`` is the directory of the sweep, if this is a job of one."""
    from fairtrain.checks import check
    from fairtrain.training.settings import Hardware, Settings, Splits

    config = cast(dict[str, Any], OmegaConf.to_container(composed, resolve=False))
    # A dataset's values are the user's text, where ${...} is no reference. The callbacks and the
    # logger are resolved once the job has its directory.
    for key in config.keys() - {"dataset", "callbacks", "logger"}:
        value = composed[key]
        config[key] = (
            OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
        )
    config = components.shorten_config(config) | {
        "dataset": unescape_interpolations(config["dataset"])
    }
    settings = Settings.from_mapping(config | components.build_components(config))
    hardware = _as_launched(check("trainer", config["trainer"], Hardware))
    code = components.compute_code_digest(
        [value for key, value in config.items() if key != "dataset"]
    )

    import_module("torch")
    freeze_imported_objects()
    from fairtrain.runs.job import Job, run_job

    job = Job(config, settings, hardware, code, partial(components.build_trainer_extras, composed))
    if (n_splits := check("n_splits", config["n_splits"], Splits)) > 1:
        from fairtrain.runs.splits import run_splits

        run_splits(job, n_splits, parent, print_message, print_warnings)
        return
    with print_warnings() as warnings:
        run_job(job, parent or (None if config["output_dir"] else RUNS), print_message, warnings)


def _as_launched(hardware: Hardware) -> Hardware:
    """``ddp`` stands only if srun or torchrun has started the processes. Otherwise we do."""
    if hardware.strategy != "ddp":
        return hardware
    wanted = hardware.devices * hardware.num_nodes
    if "LOCAL_RANK" in os.environ:
        started = int(os.environ.get("WORLD_SIZE", wanted))
    else:  # SLURM_NTASKS would not do: a batch script has it too
        started = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
    if started == 1:
        return replace(hardware, strategy="auto")
    if started != wanted:
        raise FairtrainError(
            f"The launcher started {started} processes, but trainer.devices times "
            f"trainer.num_nodes is {wanted}."
        )
    return hardware


def _resolve_sweep_directory(overrides: list[str]) -> Path:
    """``output_dir``, or a directory named for the jobs, so that a repeated sweep finds its own."""
    from fairtrain.runs.directory import RECORD

    named = [
        o
        for o in OverridesParser.create().parse_overrides(overrides)
        if o.key_or_group == "output_dir"
    ]
    if named and named[-1].is_sweep_override():
        raise FairtrainError("A sweep has one output_dir, and a directory in it for each job.")
    if named and (place := named[-1].value()) is not None:
        directory = Path(unescape_interpolations(str(getattr(place, "text", place)))).expanduser()
        if (directory / RECORD).exists():
            raise FairtrainError(f"{directory} holds a single run. Name another output_dir.")
        return directory
    jobs = sorted(o for o in overrides if not o.lstrip("+").startswith(("hydra", "trainer")))
    return RUNS / f"sweep-{hashlib.sha256(json.dumps(jobs).encode()).hexdigest()[:8]}"


def _compare_sweep(sweep: Path) -> int:
    from fairtrain.runs.comparison import compare

    notes = sorted((sweep / FAILURES).glob("job-*.txt"))
    failures = [note.read_text("utf-8").splitlines()[0] for note in notes]
    if not sweep.exists():  # Hydra only printed the config
        return 0
    print_message(f"\n== Comparison, on test rows\n{compare([sweep], sweep, failures)}")
    print_message(f"\nFiles: {sweep}  (start with comparison.html)")
    return 1 if failures else 0
