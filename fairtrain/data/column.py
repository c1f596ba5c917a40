"""One feature, with what the training rows say of it."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Self

import numpy as np
import pandas as pd

from fairtrain.data.distribution import (
    Distribution,
    count_negative_codes,
    find_inlier_range,
    rank_table,
)
from fairtrain.data.groups import UNKNOWN
from fairtrain.data.levels import (
    MISSING,
    UNSEEN,
    Level,
    format_level,
    list_levels,
    match,
    normalise_level,
    parse_numbers,
)
from fairtrain.data.schema import Feature
from fairtrain.errors import FairtrainError, format_values, warn

FLOAT32_MAX = float(np.finfo(np.float32).max)
BLANK, RARE = "(empty)", "(rare)"
PYTHON_BLANKS = {"None", "nan", "<NA>"}  # as text
LEAST_OFFSET = 1e-6  # in encoded units; a few of float32's steps
SQUEEZED_WIDTH = 0.5  # what the far values at one end take up, in encoded units


@dataclass
class ImputationLog:
    """Cells that encoding had to fill in, gathered so that each kind is reported once."""

    empty: Counter[str] = field(default_factory=Counter)
    unseen: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def report(self) -> None:
        if self.empty:
            counts = ", ".join(f"{count:,} in {name!r}" for name, count in self.empty.items())
            warn(f"Empty cells were filled from the training rows: {counts}.")
        if self.unseen:
            values = "; ".join(
                f"{n!r} has {format_values(sorted(v), 5)}" for n, v in self.unseen.items()
            )
            counts = "; ".join(f"{n!r} has {len(v):,}" for n, v in self.unseen.items())
            lead = "Categories not seen in training, or rare there, are treated as empty"
            warn(f"{lead}: {values}.", redacted=f"{lead}: {counts}.")


@dataclass(frozen=True)
class Column:
    """A value is a number, or a position in ``levels``. It encodes to ``(value - minimum) / span``.

    Attributes:
        minimum, maximum: The training range, without the values far apart from the rest.
        fill: The value under which a blank is encoded.
        has_blanks: Whether a blank is a state of its own: one more level of a one-hot column, or
            else a flag beside the value.
        learnt_blanks: Whether the training rows had any. If not, a model sees only ``fill``.
        knots, ranks: Values, over the whole training range, and their mid-ranks.
        knees, slopes: Below the first knee and above the second, the encoding goes on at these
            slopes, so that a far value cannot swamp a network.
    """

    feature: Feature
    levels: tuple[Level, ...]
    minimum: float
    maximum: float
    fill: float
    has_blanks: bool = False
    learnt_blanks: bool = False
    knots: tuple[float, ...] = field(default=(), repr=False)
    ranks: tuple[float, ...] = field(default=(), repr=False)
    knees: tuple[float, float] = (-1.0, 2.0)
    slopes: tuple[float, float] = (1.0, 1.0)

    @classmethod
    def fit(
        cls,
        cells: pd.Series,
        feature: Feature,
        sensitive: bool,
        weights: np.ndarray | None = None,
        *,
        fewest_rows: int = 1,
        keep_far_values: bool = True,
    ) -> Self:
        """The range or levels, the ranks, and the value that fills blanks.

        It holds no level and no value that under ``fewest_rows`` of the training ``cells`` have.
        """
        cells = feature.blanked(cells)
        has_third_group = sensitive and feature.kind == "binary" and cells.hasnans
        if feature.is_number and (feature.edges or not has_third_group):
            if not np.isnan(values := parse_numbers(cells)).all():
                seen = _build_distribution(values, weights)
                return cls._of_numbers(feature, seen, fewest_rows, keep_far_values)
        elif levels := feature.order or list_levels(cells):
            # A group of two or three is still a group.
            fewest = 0 if feature.order else min(fewest_rows, 2) if sensitive else fewest_rows
            column = cls._of_levels(feature, cells, levels, sensitive, weights, fewest)
            return column.with_ranks(cells, weights, fewest_rows)
        raise FairtrainError(
            f"Column {feature.name!r} is empty in every training row. List it under drop."
        )

    @classmethod
    def _of_levels(
        cls,
        feature: Feature,
        cells: pd.Series,
        levels: tuple[Level, ...],
        sensitive: bool,
        weights: np.ndarray | None,
        fewest_rows: int,
    ) -> Self:
        codes = match(cells, levels)
        known = codes >= 0
        kept = np.bincount(codes[known], minlength=len(levels)) >= fewest_rows
        sizes = np.bincount(codes[known], None if weights is None else weights[known], len(levels))
        levels, fill = tuple(compress(levels, kept)), int(sizes[kept].argmax()) if kept.any() else 0
        if sensitive and not (known.all() and kept.all()):  # their own group, as in every report
            levels += () if UNKNOWN in map(normalise_level, levels) else (UNKNOWN,)
            fill = [normalise_level(level) for level in levels].index(UNKNOWN)
        if not levels:
            feature, levels = replace(feature, change="fixed"), (RARE,)
        return cls(feature, levels, 0.0, len(levels) - 1.0, fill)

    @classmethod
    def _of_numbers(
        cls, feature: Feature, seen: Distribution, fewest_rows: int, keep_far_values: bool
    ) -> Self:
        if feature.kind == "binary" and seen.rows.min() < fewest_rows and np.ptp(seen.values) != 1:
            seen = Distribution.of(np.full(seen.rows.sum(), seen.median))  # no third value is legal
        usual = whole = float(seen.values[0]), float(seen.values[-1])
        if not keep_far_values:
            may_have_codes = feature.change != "fixed" and (feature.low or 0) >= 0
            start = count_negative_codes(seen.values) if may_have_codes else 0
            usual = find_inlier_range(
                seen.values[start:], seen.weights[start:], feature.low, feature.high
            )
            _warn_of_far_values(feature, seen.values, *usual)
        fill, has_far_values = seen.vague(seen.median, -1, usual, fewest_rows), usual != whole
        seen, usual = seen.disguised(usual, fewest_rows)
        column = cls(feature, (), *usual, max(fill, float(seen.values[0])))._ranked(
            seen, fewest_rows
        )
        return column._squeezing(*seen.values[[0, -1]]) if has_far_values else column

    def with_ranks(
        self, cells: pd.Series, weights: np.ndarray | None = None, fewest_rows: int = 1
    ) -> Self:
        """With the mid-ranks of the training ``cells``; see :func:`rank_table`."""
        if self.is_one_hot:
            return self
        if np.isnan(values := self.read(cells)).all():
            values, weights = np.array([self.fill], float), None
        return self._ranked(_build_distribution(values, weights), fewest_rows)

    def _ranked(self, seen: Distribution, fewest_rows: int) -> Self:
        if not self.feature.moves:
            return self
        knots, ranks = rank_table(seen, fewest_rows)
        return replace(self, knots=tuple(knots.tolist()), ranks=tuple(ranks.tolist()))

    def _squeezing(self, lowest: float, highest: float) -> Self:
        lowest, low, high, highest = self.scale(np.r_[lowest, self.bounds, highest])
        first, second = min(self.knees[0], float(low)), max(self.knees[1], float(high))
        down, up = (
            SQUEEZED_WIDTH / max(float(beyond), SQUEEZED_WIDTH)
            for beyond in (first - lowest, highest - second)
        )
        return replace(self, knees=(first, second), slopes=(down, up))

    def with_blanks_as_inputs(self, cells: pd.Series) -> Self:
        """With blank as a state of its own, if any of the training ``cells`` is blank."""
        if not self.is_blank(cells).any():
            return self
        if self.is_one_hot:
            return replace(self, has_blanks=True, learnt_blanks=True, fill=len(self.levels))
        return replace(self.with_flag(self.step / 2), learnt_blanks=True)

    def with_flag(self, offset: float = 0.0) -> Self:
        """A blank lies just off the value that fills it, so that taking that value is a move."""
        offset = max(offset, LEAST_OFFSET * self.span) * (1 if self.fill < self.maximum else -1)
        return replace(self, has_blanks=True, fill=self.fill + offset)

    @property
    def blank_level(self) -> int | None:
        """The index of a level that pandas and ONNX Runtime cannot tell from a blank."""
        return next((i for i, level in enumerate(self.levels) if level in PYTHON_BLANKS), None)

    @property
    def name(self) -> str:
        return self.feature.name

    @property
    def span(self) -> float:
        return self.maximum - self.minimum or 1.0

    @property
    def is_one_hot(self) -> bool:
        return self.feature.kind != "ordinal" and len(self.levels) > 2

    @property
    def is_squeezed(self) -> bool:
        return min(self.slopes) < 1

    @property
    def has_flag(self) -> bool:
        return self.has_blanks and not self.is_one_hot

    @property
    def width(self) -> int:
        """Without its flag."""
        return len(self.levels) + self.has_blanks if self.is_one_hot else 1

    @property
    def output_names(self) -> list[str]:
        if self.feature.kind == "ordinal" or not self.levels:
            return [self.name]
        levels = (*self.levels, BLANK)[: self.width] if self.is_one_hot else self.levels[-1:]
        return [f"{self.name}={format_level(level)}" for level in levels]

    @property
    def step(self) -> float:
        """The smallest change of value; 0 for a real number."""
        whole = max(1.0, math.ulp(max(-self.minimum, self.maximum)))  # past 16 digits, floats skip
        return {"real": 0.0, "binary": self.span}.get(self.feature.kind, whole)

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.feature.low, self.feature.high
        if low is None:
            low = self.minimum if high is None else min(self.minimum, high)
        if high is None:
            high = max(self.maximum, low)
        # Bounds that come after fitting cannot reach into the squeezed ends, where steps shrink.
        first, second = (self.minimum + knee * self.span for knee in self.knees)
        low = max(low, first) if self.slopes[0] < 1 else low
        high = min(high, second) if self.slopes[1] < 1 else high
        is_whole = self.feature.kind == "count"
        return (float(math.ceil(low)), float(math.floor(high))) if is_whole else (low, high)

    def scale(self, values: np.ndarray) -> np.ndarray:
        scaled = self._bend((values - self.minimum) / self.span, *self.slopes)
        return np.clip(scaled, -FLOAT32_MAX, FLOAT32_MAX)

    def unscale(self, encoded: np.ndarray) -> np.ndarray:
        straight = self._bend(encoded.astype(np.float64), *(1 / slope for slope in self.slopes))
        return straight * self.span + self.minimum

    def _bend(self, scaled: np.ndarray, down: float, up: float) -> np.ndarray:
        if not self.is_squeezed:
            return scaled
        inside = scaled.clip(*self.knees)
        return inside + (scaled - inside) * np.where(scaled < inside, down, up)

    def read(self, cells: pd.Series, repairs: ImputationLog | None = None) -> np.ndarray:
        """The cells' values; NaN for a blank, or for an unseen level, which ``repairs`` notes."""
        cells = self.feature.blanked(cells)
        if self.levels:
            codes = match(cells, self.levels)
            values, empty = np.where(codes < 0, np.nan, codes), codes == MISSING
            if repairs and (unseen := codes == UNSEEN).any():
                repairs.unseen[self.name].update(map(format_level, cells[unseen].unique()))
        else:
            empty = np.isnan(values := parse_numbers(cells))
        if repairs and empty.any() and not self.learnt_blanks:
            repairs.empty[self.name] += int(empty.sum())
        return values

    def is_blank(self, cells: pd.Series) -> np.ndarray:
        return np.isnan(self.read(cells))

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        """The values of legal vectors' ``[n, width]`` part."""
        if self.is_one_hot:
            return encoded.argmax(1)
        if self.feature.formula:  # it goes where its parts take it
            values, decimals = self.unscale(encoded[:, 0]), self.feature.decimals
            if self.feature.cuts:
                bands = np.array(self.feature.bands)
                return bands[np.abs(values[:, None] - bands).argmin(1)]
            decimals = 0 if self.feature.kind == "count" else decimals
            return values if decimals is None else values.round(decimals)
        if self.feature.kind == "binary" and not self.levels:
            return np.where(encoded[:, 0] > 0.5, self.maximum, self.minimum)
        values = self.unscale(encoded[:, 0])
        return np.clip(values.round() if self.step else values, *self.bounds)


def _build_distribution(values: np.ndarray, weights: np.ndarray | None) -> Distribution:
    present = ~np.isnan(values)
    return Distribution.of(values[present], None if weights is None else weights[present])


def _warn_of_far_values(feature: Feature, values: np.ndarray, low: float, high: float) -> None:
    # Whoever declared a bound on that side has dealt with them.
    far = ((values < low) & (feature.low is None)) | ((values > high) & (feature.high is None))
    if far.any():
        remedy = (
            "No counterfactual moves there. List a code for a blank under missing, or allow a real "
            "value under bounds."
        )
        warn(
            f"Column {feature.name!r} has {format_values(f'{v:,.12g}' for v in values[far])}, far "
            f"from its other values ({low:,.12g} to {high:,.12g}). {remedy}",
            redacted=f"Column {feature.name!r} has {far.sum()} outlying value(s). {remedy}",
        )
