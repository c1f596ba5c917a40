"""Rows to vectors and back.

Numbers are min-max scaled, two-valued features are 0 or 1, and other categories are one-hot. A
vector is laid out as ``[movable scalars | movable one-hot blocks | fixed | flags | context]``, so
that a search works on slices. Derived features stand among the fixed. A flag is 1 where its scalar
is blank. Context is the sensitive columns that a decision reads although they are not features.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
import pandas as pd

from fairtrain.data import limits
from fairtrain.data.column import BLANK, Column, ImputationLog
from fairtrain.data.decoding import write_values
from fairtrain.data.inference import require_columns
from fairtrain.data.levels import Level
from fairtrain.data.links import compute_derived, sort_derived
from fairtrain.data.schema import Feature, Schema
from fairtrain.data.weighting import is_weighted
from fairtrain.errors import FairtrainError


class Encoder:
    """``features`` and ``context`` keep the table's order; ``slices`` says where each one went.

    ``flags`` has the position of each flag, by its column's name.
    """

    def __init__(self, features: Sequence[Column], context: Sequence[Column] = ()) -> None:
        self.features, self.context = tuple(features), tuple(context)
        self.columns = self.features + self.context
        movable = [column for column in features if column.feature.moves]
        self.scalars = [column for column in movable if not column.is_one_hot]
        self.blocks = [column for column in movable if column.is_one_hot]
        fixed = [column for column in features if not column.feature.moves]
        by_name = {column.name: column for column in features}
        self.derived = [by_name[f.name] for f in sort_derived([c.feature for c in features])]
        layout = [*self.scalars, *self.blocks, *fixed]
        flagged = [column.name for column in layout if column.has_flag]
        self.value_width = sum(column.width for column in features)
        self.feature_width = self.value_width + len(flagged)
        self.width = self.feature_width + sum(column.width for column in context)
        self.slices = _build_slices(layout, 0) | _build_slices(context, self.feature_width)
        self.flags = {name: index for index, name in enumerate(flagged, self.value_width)}

    @classmethod
    def fit(
        cls,
        table: pd.DataFrame,
        schema: Schema,
        with_context: bool = False,
        rows: np.ndarray | slice = slice(None),
        *,
        weights: np.ndarray | None = None,
        fewest_rows: int = 1,
        fill_blanks: bool = False,
        keep_far_values: bool = False,
    ) -> Self:
        """Learn ranges, ranks, levels and blanks from the training ``rows`` of ``table``.

        It gives away no value that under ``fewest_rows`` rows have. ``weights`` are the table's.
        """
        weights = weights[rows] if weights is not None and is_weighted(weights) else None

        def fitted(feature: Feature, is_context: bool = False) -> Column:
            cells = feature.cells(table).iloc[rows]
            sensitive = is_context or feature in schema.sensitive
            column = Column.fit(
                cells, feature, sensitive, weights,
                fewest_rows=fewest_rows, keep_far_values=keep_far_values or is_context,
            )  # fmt: skip
            if fewest_rows > 1 and column.blank_level is not None:  # a model of ours, to deploy
                return replace(column, fill=column.blank_level)
            return column if sensitive or fill_blanks else column.with_blanks_as_inputs(cells)

        # As context, ordered groups are one-hot too: their effects need not be linear.
        context = [
            replace(feature, kind="categorical") if feature.kind == "ordinal" else feature
            for feature in (schema.context if with_context else ())
        ]
        return cls([fitted(f) for f in schema.features], [fitted(f, True) for f in context])

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def inputs(self) -> list[str]:
        """The table's columns that it reads."""
        return list(dict.fromkeys(n for column in self.columns for n in column.feature.columns))

    @property
    def number_columns(self) -> list[str]:
        return [column.name for column in self.columns if not column.levels]

    @property
    def fraction_columns(self) -> list[str]:
        return [column.name for column in self.columns if not column.levels and column.maximum <= 1]

    @property
    def blank_codes(self) -> dict[str, tuple[Level, ...]]:
        return {c.name: c.feature.missing for c in self.columns if c.feature.missing}

    @property
    def output_names(self) -> list[str]:
        """A name for each position of a vector, such as ``income`` or ``housing=rent``."""
        names = np.empty(self.width, object)
        for column in self.columns:
            names[self.slices[column.name]] = column.output_names
        names[list(self.flags.values())] = [f"{name}={BLANK}" for name in self.flags]
        return names.tolist()

    @property
    def spans(self) -> np.ndarray:
        """How many of its column's own units make one encoded unit, at each position."""
        return self._spread([1.0 if c.is_one_hot else c.span for c in self.columns], 1.0)

    @property
    def directions(self) -> dict[str, str]:
        """Of each feature whose values have an order."""
        return {c.name: c.feature.direction for c in self.features if not c.is_one_hot}

    @property
    def signs(self) -> np.ndarray:
        """``[feature_width]``: 1 where higher is better, -1 where lower is, and otherwise 0."""
        return self._spread([c.feature.sign for c in self.columns], 0.0)[: self.feature_width]

    @property
    def is_read(self) -> np.ndarray:
        """``[feature_width]``: false where a network of ours must ignore a derived feature."""
        return self._spread([c.feature.is_read for c in self.columns], 1)[: self.feature_width] > 0

    def _spread(self, by_column: Sequence[float], at_flags: float) -> np.ndarray:
        values = np.full(self.width, at_flags, np.float64)
        for column, value in zip(self.columns, by_column, strict=True):
            values[self.slices[column.name]] = value
        return values

    def positions(self, columns: Sequence[Column]) -> np.ndarray:
        return np.concatenate([np.arange(self.width)[self.slices[c.name]] for c in columns])

    def with_features(self, features: Sequence[Feature]) -> Self:
        """The same encoding under other constraints, which may lay it out differently."""
        changed = {feature.name: feature for feature in features}
        columns = [replace(c, feature=changed.get(c.name, c.feature)) for c in self.features]
        return type(self)(columns, self.context)

    def with_blanks_of(self, table: pd.DataFrame) -> Self:
        """With a flag for each movable scalar that is blank in ``table``, and was not in training.

        Its value stays the one that fills it; the flag makes leaving it cost what it should.
        """
        require_columns(table, self.inputs)
        blank = {
            c.name
            for c in (*self.scalars, *self.derived)
            if not c.has_blanks and c.is_blank(c.feature.cells(table)).any()
        }
        if not blank:
            return self
        columns = [c.with_flag() if c.name in blank else c for c in self.features]
        return type(self)(columns, self.context)

    def with_ranks(self, training: pd.DataFrame, weights: np.ndarray) -> Self:
        """With ranks from the ``training`` rows wherever it has none."""
        columns = [
            c if c.knots else c.with_ranks(c.feature.cells(training), weights)
            for c in self.features
        ]
        return type(self)(columns, self.context)

    def places_of(self, other: Encoder) -> np.ndarray:
        """Where each position of ``other``'s vectors is in this one's, which has all of them."""
        indices = np.empty(other.width, np.intp)
        indices[other.positions(other.columns)] = self.positions(other.columns)
        indices[list(other.flags.values())] = [self.flags[name] for name in other.flags]
        return indices

    def encode(
        self, table: pd.DataFrame, repairs: ImputationLog | None = None, dtype: type = np.float32
    ) -> np.ndarray:
        """``[n, width]``. Filled cells are warned of, or left to the given ``repairs``."""
        require_columns(table, self.inputs)
        if (
            self.width > limits.MAX_ENCODED_WIDTH
            or len(table) * self.width > limits.MAX_ENCODED_CELLS
        ):
            widest = max(self.columns, key=lambda column: column.width)
            raise FairtrainError(
                f"{len(table):,} rows of {self.width:,} encoded columns are over the limit of "
                f"{limits.MAX_ENCODED_WIDTH:,} columns and {limits.MAX_ENCODED_CELLS:,} cells. "
                f"The widest is {widest.name!r}, with {widest.width} levels."
            )
        noted = repairs or ImputationLog()
        encoded: np.ndarray = np.zeros((len(table), self.width), dtype)
        for column in self.columns:
            values = column.read(column.feature.cells(table), noted)
            start = self.slices[column.name].start
            if column.has_flag:
                encoded[:, self.flags[column.name]] = np.isnan(values)
            values = np.where(np.isnan(values), column.fill, values)
            if column.is_one_hot:
                encoded[np.arange(len(table)), start + values.astype(np.intp)] = 1
            else:
                encoded[:, start] = column.scale(values)
        if repairs is None:
            noted.report()
        return encoded

    def decode(
        self, points: np.ndarray, people: np.ndarray, table: pd.DataFrame, rows: np.ndarray
    ) -> pd.DataFrame:
        """The ``rows`` of ``table``, encoded as ``people``, after moving to the legal ``points``.

        A cell that did not move is copied, so it comes back exactly as it was given.
        """
        moved = table.take(rows).reset_index(drop=True)
        differs = points != people
        for column in (*self.scalars, *self.blocks, *self.derived):
            where = self.slices[column.name]
            changed = differs[:, where].any(1)
            if changed.any():
                values = column.decode(points[:, where])
                if column.feature.formula:
                    values = self._recalculated(column, values, moved, differs)
                for name, cells in write_values(moved, changed, values, column).items():
                    moved[name] = cells
        return moved

    def _recalculated(
        self, column: Column, values: np.ndarray, moved: pd.DataFrame, differs: np.ndarray
    ) -> np.ndarray:
        """A formula's exact values, where its parts have moved. A vector has only seven digits."""
        feature = column.feature
        if feature.cuts or feature.decimals is not None:
            return values
        parts = [part for part in self.features if part.name in feature.parts]
        exact = compute_derived(feature, {part.name: part.read(moved[part.name]) for part in parts})
        return np.where(
            differs[:, self.positions(parts)].any(1) & np.isfinite(exact), exact, values
        )


def _build_slices(columns: Sequence[Column], start: int) -> dict[str, slice]:
    ends = pairwise(accumulate((column.width for column in columns), initial=start))
    return {column.name: slice(*where) for column, where in zip(columns, ends, strict=True)}
