"""scikit-learn's tools that hand an estimator the labels 0, 1, ... in place of the user's own.

With labels 1 and 2, ``desired=1`` would then name the other class. They pass on no trace of the
first labels, so the only place to find those is the tool itself, further up the call stack.
"""

import inspect
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np

from fairtrain.data.levels import normalise_level
from fairtrain.errors import FairtrainError, format_values, warn

ENSEMBLES = ("VotingClassifier", "StackingClassifier", "BaggingClassifier")
THEIR_WORKERS = ("_fit_single_estimator", "_parallel_build_estimators", "_fit_and_predict")


def translate_desired(desired: tuple[Any, ...], y: Any) -> tuple[Any, ...]:
    """``desired`` in the labels of ``y``, if one of those tools has replaced them."""
    if not (isinstance(y, np.ndarray) and y.dtype.kind == "i"):
        return desired
    frames = list(_iterate_scikit_learn_frames())
    originals = [classes for frame in frames if (classes := _read_classes(frame)) is not None]
    if originals:
        positions = {
            normalise_level(label): position for position, label in enumerate(originals[-1])
        }
        if absent := [label for label in desired if normalise_level(label) not in positions]:
            raise FairtrainError(
                f"The desired value {format_values(absent)} is not in y, which has "
                f"{format_values(originals[-1].tolist())}."
            )
        return tuple(positions[normalise_level(label)] for label in desired)
    if any(map(_may_have_reencoded, frames)):
        warn(
            "scikit-learn numbers the classes from 0 here, and with n_jobs their own labels cannot "
            f"be seen. desired={format_values(desired)} is taken as such a number. Unless your "
            "labels are 0, 1 and so on, leave n_jobs out."
        )
    return desired


def _iterate_scikit_learn_frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith("sklearn."):
            yield frame


def _read_classes(frame: FrameType) -> np.ndarray | None:
    if frame.f_code.co_name == "cross_val_predict":
        return getattr(frame.f_locals.get("le"), "classes_", None)
    owner = frame.f_locals.get("self")
    is_ensemble = any(base.__name__ in ENSEMBLES for base in type(owner).__mro__)
    return getattr(owner, "classes_", None) if is_ensemble else None


def _may_have_reencoded(frame: FrameType) -> bool:
    return frame.f_code.co_name in THEIR_WORKERS and frame.f_locals.get("method") != "predict"
