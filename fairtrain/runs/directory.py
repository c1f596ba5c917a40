"""A run's directory belongs to one job, which alone may resume it or find it finished."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fairtrain.errors import FairtrainError, format_values
from fairtrain.files import LOCK, SCRATCH, require_empty_directory, write_text
from fairtrain.migration import FORMAT_VERSION

RECORD = "run.json"
SUMMARY = "summary.txt"
# What other commands read beside the record.
READ_BACK = ("config.yaml", "frontier.csv", "metrics.csv")
OUTPUTS = (
    *READ_BACK, SUMMARY, "model/model.safetensors", "report.html", "dataset.yaml", "frontier.png",
    "predictions.csv", "counterfactuals.csv", "changes.csv", "impact.csv", "switch.csv",
    "tensorboard",
)  # fmt: skip
_REMEDY = "Restore it, or move the directory away and train again."


def read_record(directory: Path, needed: Sequence[str] = READ_BACK) -> dict[str, Any] | None:
    """What the directory's run says of itself, or None if it holds no run.

    Those of the ``needed`` outputs that a finished run wrote must still be whole.
    """
    if not (directory / RECORD).is_file():
        return None
    try:
        record = json.loads((directory / RECORD).read_bytes())
        version = int(record["fairtrain_format"])
    except (ValueError, KeyError, TypeError) as error:
        raise FairtrainError(
            f"{directory / RECORD} is damaged, or is not fairtrain's. {_REMEDY}"
        ) from error
    if version > FORMAT_VERSION:
        raise FairtrainError(f"{directory} was made by a newer fairtrain. Upgrade to open it.")
    then, now = record.get("sizes", {}), _get_file_sizes(directory)
    # Training again unasked could replace a model that is in use with a slightly different one.
    if lost := [name for name in needed if name in then and now.get(name, -1) < then[name]]:
        raise FairtrainError(
            f"The run in {directory} has lost all or part of {format_values(lost)}. {_REMEDY}"
        )
    return record


def _get_file_sizes(directory: Path) -> dict[str, int]:
    found = {name: path for name in OUTPUTS if (path := directory / name).exists()}
    return {name: path.stat().st_size if path.is_file() else 0 for name, path in found.items()}


def is_finished(directory: Path, identity: str) -> bool:
    record = read_record(directory, needed=())
    if not (record and record["identity"] == identity and record["finished"]):
        return False
    return bool(read_record(directory, OUTPUTS))


def write_record(directory: Path, identity: str, about: dict[str, Any] | None = None) -> None:
    """Written with ``about`` as a run's very last act, which marks it as finished."""
    record = {"fairtrain_format": FORMAT_VERSION, "identity": identity, "finished": bool(about)}
    if about:
        record |= about | {"sizes": _get_file_sizes(directory)}
    write_text(directory / RECORD, json.dumps(record, indent=1) + "\n")


@contextmanager
def lock_run_directory(directory: Path, identity: str) -> Iterator[None]:
    """Hold the directory for the job ``identity``, whose checkpoints go once it has finished."""
    if read_record(directory, needed=()) is None:
        require_empty_directory(directory)
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / LOCK, blocking=False).acquire()
    except Timeout:
        raise FairtrainError(f"Another process is running in {directory}.") from None
    with lock:
        for place in (".", "checkpoints", "model"):
            for scratch in (directory / place).glob(
                SCRATCH
            ):  # a killed process could not remove it
                scratch.unlink()
        record = read_record(directory, needed=())
        # A job that was stopped before its first epoch has left nothing to lose.
        has_work = record and (record["finished"] or any(directory.glob("checkpoints/*")))
        if record and has_work and record["identity"] != identity:
            raise FairtrainError(
                f"{directory} holds a run with other settings or data, and nothing is overwritten. "
                "Name another output_dir."
            )
        if not has_work:
            write_record(directory, identity)
        yield
        shutil.rmtree(directory / "checkpoints", ignore_errors=True)
