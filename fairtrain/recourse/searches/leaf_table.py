"""A sum of trees as tables, which give the effect of every one-feature change at once.

A *cell* is a set of one feature's values that answer all of the trees' tests alike. A leaf is
reached if no feature's cell excludes it, so one change can only reach the leaves that exactly one
feature excludes.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fairtrain.recourse.exact.trees import Ensemble


@dataclass(frozen=True)
class Cells:
    """One feature's ``tests``, and their ``answers`` ``[cells, tests]``."""

    tests: np.ndarray
    answers: np.ndarray


class LeafTable:
    """A point is each feature's cell, as an index among all features' cells.

    Its *codes* ``[leaves]`` sum ``feature_count + feature`` over the features that exclude a leaf:
    0 if the leaf is reached, and under ``2 * feature_count`` if one feature excludes it.
    """

    def __init__(self, ensemble: Ensemble, features: list[Cells]) -> None:
        leaves = np.flatnonzero(ensemble.children[:, 0] < 0)
        self.values, self.feature_count = ensemble.values[leaves], len(features)
        self.paths = _build_paths(ensemble, leaves)
        self.sizes = np.array([len(cells.answers) for cells in features])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.features = np.repeat(np.arange(len(features)), self.sizes)
        self.is_fixed = np.ones(len(ensemble.places), bool)
        self.is_fixed[np.concatenate([cells.tests for cells in features])] = False
        self.dtype = np.min_scalar_type(-2 * (len(features) + 1) ** 2)
        excluded = [self._find_excluded(cells.tests, cells.answers) for cells in features]
        self.cell_codes = np.vstack(
            [mask * self.dtype.type(len(features) + index) for index, mask in enumerate(excluded)]
        )
        self.differences = self._build_differences(excluded)

    def _find_excluded(self, tests: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """``[rows, leaves]``, for rows with these ``answers`` to the ``tests``."""
        paths = self.paths[np.r_[2 * tests, 2 * tests + 1]]
        return np.ascontiguousarray(np.c_[~answers, answers].astype(np.float32) @ paths > 0)

    def _build_differences(self, excluded: list[np.ndarray]) -> sparse.csr_array:
        """By leaf and code: the differences, along the cells, of the leaf's part of the gain."""
        entries, row_count = [], self.feature_count + 1
        for feature, (start, mask) in enumerate(zip(self.starts, excluded, strict=True)):
            leaves = np.flatnonzero(mask.any(0))
            # A reached leaf is lost in the cells that exclude it; another is won in the rest.
            for code, part in (
                (0, -mask[:, leaves].view(np.int8)),
                (feature + 1, ~mask[:, leaves]),
            ):
                steps = np.diff(part.view(np.int8), axis=0, prepend=np.int8(0), append=np.int8(0))
                cells, columns = np.nonzero(steps)
                gains = steps[cells, columns] * self.values[leaves[columns]]
                entries.append((gains, leaves[columns] * row_count + code, start + cells))
        gains, rows, cells = map(np.concatenate, zip(*entries, strict=True))
        shape = (len(self.values) * row_count, len(self.features) + 1)
        return sparse.csr_array((gains.astype(np.float32), (rows, cells)), shape)

    def compute_codes(self, points: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """For ``points`` ``[n, features]`` of people with these ``answers`` ``[n, tests]``."""
        fixed = self._find_excluded(np.flatnonzero(self.is_fixed), answers[:, self.is_fixed])
        codes = fixed * self.dtype.type(2 * self.feature_count)
        for cells in points.T:
            codes += self.cell_codes[cells]
        return codes

    def compute_gains(self, codes: np.ndarray) -> np.ndarray:
        """``[n, cells]``: the change in the sum if that cell's feature alone moves to it."""
        near = np.flatnonzero(codes < 2 * self.feature_count)
        bounds = np.searchsorted(near, np.arange(len(codes) + 1) * codes.shape[1])
        leaves = near - np.repeat(np.arange(len(codes)) * codes.shape[1], np.diff(bounds))
        rows = leaves * (self.feature_count + 1)
        rows += (codes.ravel()[near] - (self.feature_count - 1)).clip(0)
        selected = self.differences[rows]
        # Rows that are merged have duplicate entries, which toarray() sums.
        shape = (len(codes), selected.shape[1])
        summed = sparse.csr_array((selected.data, selected.indices, selected.indptr[bounds]), shape)
        return summed.toarray()[:, :-1].cumsum(1)


def _build_paths(ensemble: Ensemble, leaves: np.ndarray) -> sparse.csr_array:
    """``[2 * tests, leaves]``: row ``2 * test + answer`` has the leaves that it excludes."""
    inner = np.flatnonzero(ensemble.children[:, 0] >= 0)
    parents, sides = np.full(len(ensemble.children), -1), np.zeros(len(ensemble.children), int)
    parents[ensemble.children[inner]], sides[ensemble.children[inner, 1]] = inner[:, None], 1
    nodes, columns, entries = leaves, np.arange(len(leaves)), []
    while len(nodes):
        nodes, columns = nodes[parents[nodes] >= 0], columns[parents[nodes] >= 0]
        entries.append((2 * ensemble.tests[parents[nodes]] + 1 - sides[nodes], columns))
        nodes = parents[nodes]
    rows, columns = map(np.concatenate, zip(*entries, strict=True))
    shape = (2 * len(ensemble.places), len(leaves))
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)
