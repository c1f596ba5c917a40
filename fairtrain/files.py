"""Where the package's configs are, and how files are written."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fairtrain.errors import FairtrainError

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries conf/ inside the package; a clone has it one level up.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
RUNS = Path("runs")  # where runs go that name no directory
LOCK, SCRATCH = ".lock", f".{'[0-9a-f]' * 32}.partial*"


def _build_scratch_path(directory: Path, suffix: str = "") -> Path:
    return directory / f".{uuid.uuid4().hex}.partial{suffix}"


@contextmanager
def stage_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces ``path`` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = _build_scratch_path(path.parent, path.suffix)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def stage_directory(directory: Path) -> Iterator[Path]:
    """Yield a scratch directory whose files move into ``directory`` only if the block finishes."""
    scratch = _build_scratch_path(directory)
    try:
        yield scratch
        for file in list(scratch.glob("*")):
            file.replace(directory / file.name)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with stage_file(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file)  # or a power cut could leave the name with no text


def get_table_name(path: Path) -> str:
    """The file's name without its format.

    >>> [get_table_name(Path(name)) for name in ("app.2024.csv", "app.2025.csv.gz", "app.2026")]
    ['app.2024', 'app.2025', 'app.2026']
    """
    return re.sub(r"(?i)(?<=.)\.[a-z]+(\.gz)?$", "", path.name)


def require_empty_directory(directory: Path) -> Path:
    """What a killed process left, a lock or a scratch file, does not count."""
    directory = directory.expanduser()
    used = (file for file in directory.glob("*") if not (file.name == LOCK or file.match(SCRATCH)))
    if directory.exists() and (not directory.is_dir() or any(used)):
        raise FairtrainError(
            f"{directory} is in use, and nothing is overwritten. Name another directory."
        )
    return directory


def check_output(output: Path, force: bool, *inputs: Path | None) -> Path:
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise FairtrainError(f"{output} is one of the inputs. Name another output.")
    if output.exists() and not force:
        raise FairtrainError(f"{output} exists. Name another output, or replace it with --force.")
    return output
