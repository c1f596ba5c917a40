"""The target's classes, and which of them people want."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fairtrain.data import limits
from fairtrain.data.levels import (
    MISSING,
    UNSEEN,
    Level,
    list_levels,
    match,
    normalise_level,
    parse_numbers,
)
from fairtrain.errors import FairtrainError, format_rows, format_values


@dataclass(frozen=True)
class Labels:
    classes: tuple[Level, ...]
    is_desired: tuple[bool, ...]

    @classmethod
    def fit(cls, target: pd.Series, desired: Sequence[Any]) -> Self:
        _refuse_empty_cells(target, ~has_outcome(target))
        distinct = target.nunique()
        classes = list_levels(target) if distinct <= 10 * limits.MAX_CLASSES else ()
        fractions = sum(isinstance(level, float) and not level.is_integer() for level in classes)
        if not 0 < len(classes) <= limits.MAX_CLASSES or fractions > 2:
            raise FairtrainError(
                f"The target {target.name!r} looks continuous, with {distinct:,} different values "
                f"(there may be {limits.MAX_CLASSES} classes). For a number, use regression."
            )
        if len(classes) < 2:
            raise FairtrainError(
                f"The target {target.name!r} has one class: {format_values(classes)}."
            )
        if not desired:
            raise FairtrainError(
                f"Say which outcome people want: set desired to one of {format_values(classes)}."
            )
        known = [normalise_level(level) for level in classes]
        if absent := [value for value in desired if normalise_level(value) not in known]:
            raise FairtrainError(
                f"The desired value {format_values(absent)} is not in the target {target.name!r}, "
                f"which has {format_values(classes)}."
            )
        wanted = {normalise_level(value) for value in desired}
        if wanted == set(known):
            raise FairtrainError("Every class is listed as desired, so nobody can be rejected.")
        return cls(classes, tuple(name in wanted for name in known))

    @property
    def desired(self) -> tuple[Level, ...]:
        return tuple(c for c, wanted in zip(self.classes, self.is_desired, strict=True) if wanted)

    @property
    def desired_in_words(self) -> str:
        return " or ".join(format_values([label]) for label in self.desired)

    @property
    def single_score_sign(self) -> int:
        """-1 if a user's model with one output scores the outcome that people do not want.

        With labels 0 and 1 such a score is for class 1, as everyone trains it; otherwise it is
        taken to be for the desired outcome.
        """
        is_zero_one = [normalise_level(level) for level in self.classes] == ["0", "1"]
        return -1 if is_zero_one and self.is_desired[0] else 1

    @property
    def numpy_order(self) -> np.ndarray:
        """The positions of the classes as ``numpy.unique`` sorts them, which minds letter case."""
        return np.argsort(np.array(self.classes), kind="stable")

    def in_order(self, positions: Iterable[int]) -> Self:
        classes, is_desired = zip(
            *((self.classes[i], self.is_desired[i]) for i in positions), strict=True
        )
        return type(self)(classes, is_desired)

    def as_targets(self) -> Self:
        """As ``NAWBLoss.targets`` counts them: of two, the one that one logit scores is last."""
        if len(self.classes) > 2:
            return self.in_order(self.numpy_order)
        return self.in_order([1, 0]) if self.is_desired[0] and self.single_score_sign > 0 else self

    def codes(self, target: pd.Series) -> np.ndarray:
        """Each row's position in ``classes``."""
        codes = match(target, self.classes)
        _refuse_empty_cells(target, codes == MISSING)
        if (codes == UNSEEN).any():
            raise FairtrainError(
                f"{target.name!r} has {format_values(target[codes == UNSEEN].unique(), 5)}, "
                f"but the classes are {format_values(self.classes)}."
            )
        return codes

    def wanted(self, target: pd.Series) -> np.ndarray:
        """Whether each row's class is a desired one."""
        return np.array(self.is_desired)[self.codes(target)]

    def known_wanted(self, target: pd.Series) -> np.ndarray:
        """As :meth:`wanted`, and false where the outcome is not known."""
        wanted = has_outcome(target)
        wanted[wanted.copy()] = self.wanted(target[wanted])
        return wanted


def has_outcome(target: pd.Series) -> np.ndarray:
    return match(target, ()) != MISSING


def parse_regression_target(target: pd.Series) -> np.ndarray:
    values = parse_numbers(target)
    _refuse_empty_cells(target, np.isnan(values))
    return values


def _refuse_empty_cells(target: pd.Series, empty: np.ndarray) -> None:
    if empty.any():
        raise FairtrainError(
            f"The target {target.name!r} is empty (NaN) in {empty.sum():,} of {len(empty):,} rows, "
            f"first in {format_rows(target.index[empty])}. Fill or remove them."
        )
