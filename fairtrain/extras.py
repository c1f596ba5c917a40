"""Optional dependencies, and the error for one that is not installed."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fairtrain.errors import FairtrainError

EXTRA_BY_MODULE = {name: name for name in ("onnx", "skops", "catboost", "lightgbm", "xgboost")}
EXTRA_BY_MODULE["onnxruntime"] = "onnx"
WITHOUT_PYTHON_315_BUILD = ("onnxruntime", "catboost")  # as the markers in pyproject.toml


@contextmanager
def report_missing_extras() -> Iterator[None]:
    """Turn the import error of an optional dependency into a message with the remedy."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = str(error.name).partition(".")[0]
        if module not in EXTRA_BY_MODULE:
            raise
        command = f'pip install ".[{EXTRA_BY_MODULE[module]}]"'
        if module in WITHOUT_PYTHON_315_BUILD and sys.version_info >= (3, 15):
            raise FairtrainError(
                f"This needs {module}, which has no build for Python 3.15 yet. "
                f"Use Python 3.14, and in a clone run: {command}"
            ) from None
        raise FairtrainError(
            f"This needs {module}, which is not installed. In a clone, run: {command}"
        ) from None
