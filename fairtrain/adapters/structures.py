"""A foreign model's internals, restated on encoded vectors for the exact search.

A pipeline may scale and encode its columns in many ways. Rather than restate each of them, this
sends trial rows through the pipeline, and sees what its last step is handed.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from torch import Tensor

from fairtrain.adapters.internals import Internals, build_not_provable_error, read_internals
from fairtrain.adapters.rule import Rule
from fairtrain.adapters.tree_dumps import SplitTest
from fairtrain.data.column import Column
from fairtrain.data.decoding import write_values
from fairtrain.data.encoding import Encoder
from fairtrain.recourse.exact.structure import Network, Structure
from fairtrain.recourse.exact.trees import Ensemble
from fairtrain.recourse.space import Space

CHECKED_ROWS, LARGEST_MERIT, MISFIT = 1000, 12.0, 1e-3
TIE = 1e-7
BISECTIONS = 40
MAX_ENUMERATED_VALUES, GRID_VALUES = 1024, 33


class StructureProber:
    """``table`` holds the audited rows, and ``rows`` the same encoded."""

    def __init__(self, rule: Rule, space: Space, table: pd.DataFrame, rows: Tensor) -> None:
        self.rule, self.space, self.table, self.rows = rule, space, table, rows.numpy()
        self.internals: Internals = read_internals(rule.model.adapter)
        if rule.reading is None:
            raise build_not_provable_error("it gives no scores")
        # A trial may take any value, even one that its person could not reach.
        free = [
            replace(c.feature, step_size=None, largest_change=None) for c in space.encoder.features
        ]
        self.encoder: Encoder = space.encoder.with_features(free)
        self.columns = [*self.encoder.scalars, *self.encoder.blocks, *space.links.derived]

    def structure(self, ids: np.ndarray) -> Structure:
        if not self.internals.trees:
            return self._linear(ids)
        ensemble, answer_tests = self._ensemble
        return replace(ensemble, identities=answer_tests(self._matrix(self.table.iloc[ids])))

    def _matrix(self, table: pd.DataFrame) -> np.ndarray:
        return self.internals.matrix(self.rule.model.inputs(table))

    def _trials(self, column: Column, values: np.ndarray, row: int) -> np.ndarray:
        """What the last step reads for a ``row``, with ``column`` alone at each of the values."""
        people = self.rows[np.full(len(values), row)]
        points, where = people.copy(), self.encoder.slices[column.name]
        points[:, where], people[:, where] = values, np.nan  # so that each value is written
        return self._matrix(
            self.encoder.decode(points, people, self.table, np.full(len(values), row))
        )

    def _span(self, column: Column) -> np.ndarray:
        """``[values, width]``: each level, encoded; or the two ends of a number's range."""
        if column.is_one_hot:
            return np.eye(len(column.levels), column.width)
        if column.feature.cuts:
            return column.scale(np.unique(column.feature.bands))[:, None]
        if column.levels:
            return column.scale(np.arange(len(column.levels), dtype=float))[:, None]
        ends = column.scale(np.array(column.bounds))
        if column.feature.formula:  # a person who is out of its range may move within that excess
            own = self.rows[:, self.encoder.slices[column.name].start]
            ends = np.array([min(ends[0], own.min()), max(ends[1], own.max())])
        return ends[:, None]

    def _probe_number(self, column: Column) -> tuple[np.ndarray, np.ndarray, bool]:
        """Sorted values of a number, the matrix at each, and whether they are all that it can take.

        Each allowed step is monotone but for its special values, so these show any other shape.
        """
        low, high = column.bounds
        if column.feature.formula:
            ends = column.unscale(self._span(column)[:, 0])
            low, high = min(low, ends[0]), max(high, ends[1])
        is_whole = column.feature.kind == "count"
        is_complete = is_whole and high - low < MAX_ENUMERATED_VALUES and not column.feature.formula
        if is_complete:
            values = np.arange(low, high + 1)
            return values, self._compute_matrix_at(column, values), True

        def complete(values: np.ndarray) -> np.ndarray:
            """With each one's neighbours, so that a single odd value shows as two changes."""
            step = 1 if is_whole else (high - low) * 1e-7
            values = np.r_[values - step, values, values + step]
            values = np.unique(values.round() if is_whole else values)
            return values[(values >= low) & (values <= high)]

        special = [*self.internals.special_values, *self.internals.blank_codes]
        values = complete(np.r_[np.linspace(low, high, GRID_VALUES), special])
        matrix = self._compute_matrix_at(column, values)
        if len(crossings := _find_crossings(values, matrix, self.internals.blank_codes)):
            values = np.union1d(values, complete(crossings))
            matrix = self._compute_matrix_at(column, values)
        return values, matrix, False

    def _compute_matrix_at(self, column: Column, values: np.ndarray) -> np.ndarray:
        table = self.table.take(np.zeros(len(values), int)).reset_index(drop=True)
        table = table.assign(**write_values(table, np.ones(len(values), bool), values, column))
        try:
            return self._matrix(table)
        except ValueError as error:
            raise build_not_provable_error(
                f"its pipeline refuses values of {column.name!r}: {error}"
            ) from None

    def _refuse_shape(self, column: Column, matrix: np.ndarray, shape: str) -> NoReturn:
        steps = sorted(set(self.internals.special_values.values()))
        has_blank = (np.isnan(matrix).any(0) & ~np.isnan(matrix).all(0)).any()
        cause = self.internals.blank_rule if has_blank else " or ".join(steps)
        raise build_not_provable_error(
            f"through {cause}, it is not {shape} in the number {column.name!r}"
        )

    def _bases(self, column: Column) -> Iterator[int]:
        """A row to try values on; and one where it is blank, which may feed an input of its own."""
        yield 0
        yield from np.flatnonzero(column.is_blank(column.feature.cells(self.table)))[:1].tolist()

    def _calibration(self, total: Callable[[np.ndarray], np.ndarray]) -> tuple[float, float]:
        """The factor and the constant that take the ``total`` of a matrix to the margin.

        That they give the model's own scores is also the check that its insides were read rightly.
        """
        ids = np.random.default_rng(0).permutation(len(self.rows))[:CHECKED_ROWS]
        people = torch.from_numpy(self.rows[ids])
        moved = self.space.legalise(self.space.as_candidates(people.roll(1, 0)), people)
        table = self.space.encoder.decode(
            torch.cat([people, moved]).numpy(),
            self.rows[np.r_[ids, ids]],
            self.table,
            np.r_[ids, ids],
        )
        merits, sums, cut = (
            self.rule.merits(table),
            total(self._matrix(table)),
            self.rule.cut or 0.0,
        )
        usable = np.abs(merits) < LARGEST_MERIT
        if self.internals.is_probability:
            merits, cut, usable = expit(merits), float(expit(cut)), np.isfinite(merits)
        elif self.rule.reading and self.rule.reading.scale != "probability":
            usable = np.isfinite(merits)
        if len(set(sums[usable])) < 2:
            raise build_not_provable_error(
                "its scores are too nearly the same, or too sure, to read"
            )
        factor, constant = np.polyfit(sums[usable], merits[usable] - cut, 1)
        margins = factor * sums + constant
        # Single precision cannot tell a chance near 1 from 1.
        allowed = MISFIT + 1e-6 * np.exp(np.abs(merits).clip(max=LARGEST_MERIT))
        is_clear, accepted = np.abs(margins) > MISFIT, self.rule.margins(table) > 0
        if (np.abs(margins + cut - merits) > allowed)[usable].any() or ((margins > 0) != accepted)[
            is_clear
        ].any():
            raise build_not_provable_error("its parts do not add up to its decisions")
        return float(factor), float(constant)

    def _linear(self, ids: np.ndarray) -> Network:
        weights = self.internals.weights
        assert weights is not None
        factor, constant = self._calibration(lambda matrix: matrix @ weights)
        slopes, encoder = np.zeros(self.encoder.width), self.encoder
        curves: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # of ordinals: each level's gain

        def straight(rows: np.ndarray) -> np.ndarray:
            """What the model is linear in: far values unsqueezed, and levels as their gains."""
            rows = rows.astype(float)
            for column in self.columns:
                if (index := encoder.slices[column.name].start) in curves:
                    rows[:, index] = np.interp(rows[:, index], *curves[index])
                elif column.is_squeezed:
                    rows[:, index] = (column.unscale(rows[:, index]) - column.minimum) / column.span
            return rows

        for column in self.columns:
            values, where = self._span(column), encoder.slices[column.name]
            if _is_number(column):
                numbers, matrix, _ = self._probe_number(column)
                line = np.interp(numbers, numbers[[0, -1]], (sums := matrix @ weights)[[0, -1]])
                if np.abs(factor * (sums - line)).max() > MISFIT:
                    self._refuse_shape(column, matrix, "linear")
            for row in self._bases(column):
                own = self.table.iloc[[row]]
                gains = (self._trials(column, values, row) - self._matrix(own)) @ weights
                is_blank = column.has_blanks and column.is_blank(column.feature.cells(own))[0]
                if column.is_one_hot:
                    slopes[where][: len(gains)] = gains - gains[0]
                    slopes[where.stop - 1] = -gains[0] if is_blank else slopes[where.stop - 1]
                    continue
                if len(values) > 2:
                    curves[where.start] = values[:, 0], gains - gains[0]
                points = np.tile(self.rows[row], (3, 1))
                points[1:, where] = values[[0, -1]]
                start, first, last = straight(points)[:, where.start]
                slope = (gains[-1] - gains[0]) / (last - first or 1)
                slopes[where.start] = slope = 1 if where.start in curves else slope
                if is_blank:
                    slopes[encoder.flags[column.name]] = slope * (first - start) - gains[0]
        network = Network([(factor * slopes[:, None], np.zeros(1))], np.zeros(len(ids)), straight)
        margins = factor * self._matrix(self.table.iloc[ids]) @ weights + constant
        network = replace(network, offsets=margins - network.outputs(self.rows[ids]))
        network.edges = {
            p: ((v[1:] + v[:-1]) / 2).astype(np.float32) for p, (v, _) in curves.items()
        }
        self._require_agreement(network, ids, lambda matrix: factor * matrix @ weights + constant)
        return network

    def _require_agreement(
        self, network: Network, ids: np.ndarray, margin: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        """A number that the pipeline takes for codes, say, would not be linear."""
        indices = np.resize(np.arange(len(ids)), CHECKED_ROWS)
        people = torch.from_numpy(self.rows[ids[indices]])
        others = torch.from_numpy(
            self.rows[np.random.default_rng(0).integers(len(self.rows), size=len(indices))]
        )
        moved = self.space.legalise(self.space.as_candidates(others), people).numpy()
        table = self.space.encoder.decode(moved, people.numpy(), self.table, ids[indices])
        own = network.outputs(moved) + network.offsets[indices]
        if not np.allclose(own, margin(self._matrix(table)), MISFIT, MISFIT):
            raise build_not_provable_error("it is not linear in its columns' values")

    @cached_property
    def _ensemble(self) -> tuple[Ensemble, Callable[[np.ndarray], np.ndarray]]:
        """Without any people; and the function from a matrix to its tests' answers."""
        trees = self.internals.trees or []
        roots = np.cumsum([0, *map(len, trees[:-1])])
        nodes = [
            (left, right, own, root)
            for tree, root in zip(trees, roots, strict=True)
            for left, right, own in tree
        ]
        tests = list(dict.fromkeys(own for _, _, own, _ in nodes if isinstance(own, SplitTest)))
        numbers = {test: number for number, test in enumerate(tests)}
        children = np.array(
            [
                (left + root, right + root) if left >= 0 else (-1, -1)
                for left, right, _, root in nodes
            ]
        )
        asked = np.array(
            [numbers[own] if isinstance(own, SplitTest) else -1 for _, _, own, _ in nodes]
        )
        values = np.array([0.0 if isinstance(own, SplitTest) else own for _, _, own, _ in nodes])

        def answers(matrix: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
            chosen = tests if among is None else [tests[number] for number in among]
            return (
                np.array([test.answers(matrix) for test in chosen], bool).reshape(-1, len(matrix)).T
            )

        def total(matrix: np.ndarray) -> np.ndarray:
            rights, at = answers(matrix), np.tile(roots, (len(matrix), 1))
            while (inner := children[at, 0] >= 0).any():
                right = np.take_along_axis(rights, asked[at].clip(0), 1)
                at = np.where(inner, children[at, right.astype(int)], at)
            return values[at].sum(1)

        factor, constant = self._calibration(total)
        indices, read = np.full(len(tests), -1), np.array([test.column for test in tests])
        thresholds, sides = np.full(len(tests), np.inf, np.float32), np.zeros((len(tests), 2), bool)
        by_level = {}
        for column in self.columns:
            span, index = self._span(column), self.encoder.slices[column.name].start
            if _is_number(column):
                probes, matrix, is_complete = self._probe_number(column)
            else:
                matrix = self._trials(column, span, 0)
            fed = _find_varying(matrix)
            for row in self._bases(column):
                own_matrix = self._matrix(self.table.iloc[[row]])
                fed |= _find_varying(np.r_[own_matrix, self._trials(column, span[:1], row)])
            indices[own := np.flatnonzero(fed[read])] = index
            probed = answers(matrix, own)
            if not _is_number(column):
                by_level[index] = own, span, probed
            elif (np.diff(probed, axis=0).sum(0) > 1).any() or any(tests[n].levels for n in own):
                if not is_complete:
                    self._refuse_shape(column, matrix, "monotone")
                by_level[index] = own, column.scale(probes)[:, None], probed
            elif len(own):
                sides[own] = probed[[0, -1]].T
                is_turning = probed[0] != probed[-1]
                thresholds[own[is_turning]] = self._turning_points(
                    column, [tests[n] for n in own[is_turning]], probes, matrix
                )
        classes = self.rule.labels.is_desired
        wins_ties = classes[0] if self.rule.goes_by_labels else self.rule.is_inclusive
        needed = -constant + (-TIE if wins_ties else TIE)
        return Ensemble(
            roots, children, asked, factor * values, needed, indices, thresholds, sides, by_level,
            np.zeros((0, len(tests)), bool),
        ), answers  # fmt: skip

    def _turning_points(
        self, column: Column, tests: list[SplitTest], probes: np.ndarray, matrix: np.ndarray
    ) -> np.ndarray:
        """The least encoded value at which each of the ``tests`` changes its answer."""
        if not tests:
            return np.zeros(0)
        indices = np.arange(len(tests))
        columns, thresholds, blanks = (
            np.array([getattr(test, name) for test in tests])
            for name in ("column", "threshold", "is_blank_right")
        )

        def answer(values: np.ndarray) -> np.ndarray:
            return np.where(np.isnan(values), blanks, values > thresholds)

        probed, encoded = answer(fed := matrix[:, columns]), column.scale(probes)
        after = (probed != probed[0]).argmax(0)
        low, high = encoded[after - 1].astype(np.float32), encoded[after].astype(np.float32)
        # Most steps are affine, so that the first two trials enclose the point.
        first, second = fed[after - 1, indices], fed[after, indices]
        guess = low + np.nan_to_num((thresholds - first) / (second - first)) * (high - low)
        step = column.step / column.span
        guesses = [guess + sign * (step + 2e-7 * (np.abs(guess) + 0.01)) for sign in (-1, 1)]
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            if ((middle == low) | (middle == high) | (high - low < step / 4)).all():
                break
            if guesses:
                middle = guesses.pop().astype(np.float32).clip(low, high)
            is_same = (
                answer(self._trials(column, middle[:, None], 0)[indices, columns]) == probed[0]
            )
            low, high = np.where(is_same, middle, low), np.where(is_same, high, middle)
        return high


def _find_crossings(values: np.ndarray, matrix: np.ndarray, codes: Sequence[float]) -> np.ndarray:
    """Short decimals next to each value that a scaler takes to one of the ``codes``."""
    found = [np.zeros(0)]
    for offsets in (matrix - code for code in codes):
        rows, columns = np.nonzero(offsets[:-1] * offsets[1:] < 0)
        before, after = offsets[rows, columns], offsets[rows + 1, columns]
        crossings = values[rows] + np.diff(values)[rows] * before / (before - after)
        found += [crossings.round(decimals) for decimals in range(5)]
    return np.concatenate(found)


def _is_number(column: Column) -> bool:
    return not (column.levels or column.feature.cuts or column.feature.kind == "binary")


def _find_varying(matrix: np.ndarray) -> np.ndarray:
    return ~np.isclose(matrix, matrix[0], 0, 0, equal_nan=True).all(0)
