"""A sum of decision trees, as the exact search sees it."""

from dataclasses import dataclass

import numpy as np

from fairtrain.recourse.exact.paths import Moves
from fairtrain.recourse.exact.programme import Programme
from fairtrain.recourse.exact.structure import Structure

ROUNDING = 1e-6  # of a vector: a sum this near a threshold may be on either side
MARGIN_SCALE = 100.0  # so that the solver's tolerance cannot pass a tie off as acceptance


@dataclass
class Ensemble(Structure):
    """Nodes of all trees, parents first. A *test* is a question that one or more nodes ask.

    Attributes:
        children: ``[nodes, 2]``: where no and yes lead; -1 at a leaf.
        tests, values: ``[nodes]``: each one's test; and a leaf's part of the margin.
        needed: What the leaves must add up to.
        places: ``[tests]``: where in a vector the feature that it asks about starts.
        thresholds: ``[tests]``, for a scalar: the encoded value from which the answer is the second
            of its ``answers`` ``[tests, 2]``.
        by_level: For any other feature, by place: its tests, its levels' encodings, and their
            answers ``[levels, tests]``.
        identities: ``[people, tests]``: the answers for each person as they are.
    """

    roots: np.ndarray
    children: np.ndarray
    tests: np.ndarray
    values: np.ndarray
    needed: float
    places: np.ndarray
    thresholds: np.ndarray
    answers: np.ndarray
    by_level: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]]
    identities: np.ndarray

    def __post_init__(self) -> None:
        self.is_smooth, self.edges = False, {}
        self.by_threshold = {}
        for index in np.unique(self.places[self.places >= 0]).tolist():
            if index in self.by_level:
                _, levels, answers = self.by_level[index]
                differs = (answers[1:] != answers[:-1]).any(1)
                self.edges[index] = ((levels[1:, 0] + levels[:-1, 0]) / 2)[differs].astype(
                    np.float32
                )
            else:
                own = self.by_threshold[index] = np.flatnonzero(self.places == index)
                self.edges[index] = np.unique(
                    self.thresholds[own][np.isfinite(self.thresholds[own])]
                )

    def require_acceptance(
        self, programme: Programme, moves: Moves, taken: np.ndarray, person: int, budget: float
    ) -> bool:
        own = self.identities[person]
        changes, joint = self._changes(moves, own)
        is_open = changes.any(0) | joint
        # Down the trees. Where a test is open, each child gets a share of its parent's flow.
        nodes, flows, n_flows = self.roots, np.zeros(len(self.roots), int), 1
        trees, forks, leaves = np.arange(len(nodes)), [], []
        while len(nodes):
            ends = self.children[nodes, 0] < 0
            leaves.append(np.stack([trees[ends], nodes[ends], flows[ends]]))
            trees, nodes, flows = trees[~ends], nodes[~ends], flows[~ends]
            tests = self.tests[nodes]
            split = is_open[tests]
            new = n_flows + np.arange(2 * split.sum()).reshape(-1, 2)
            forks.append(np.c_[flows[split], tests[split], new])
            n_flows += new.size
            onward = self.children[nodes[~split], own[tests[~split]].astype(int)]
            nodes = np.r_[onward, self.children[nodes[split]].ravel()]
            trees, flows = (
                np.r_[trees[~split], trees[split].repeat(2)],
                np.r_[flows[~split], new.ravel()],
            )
        trees, nodes, flows = np.hstack(leaves)
        best = np.full(len(self.roots), -np.inf)
        np.maximum.at(best, trees, self.values[nodes])
        if best.sum() < self.needed:
            return False
        flow = programme.variables(n_flows, low=np.arange(n_flows) == 0)
        gains = MARGIN_SCALE * (self.values[nodes] - best[trees])
        programme.rows(1, (0, flow[flows], gains), low=MARGIN_SCALE * (self.needed - best.sum()))
        parents, tests, no, yes = np.vstack(forks).T
        used, which = np.unique(tests, return_inverse=True)
        answer = self._answers(programme, moves, taken, used, own, changes, joint)[which]
        n, rows = len(tests), np.arange(len(tests))
        programme.rows(
            n, (rows, flow[parents], -1), (rows, flow[no], 1), (rows, flow[yes], 1), low=0, high=0
        )
        programme.rows(n, (rows, flow[yes], 1), (rows, answer, -1), high=0)
        programme.rows(n, (rows, flow[no], 1), (rows, answer, 1), high=1)
        return True

    def _changes(self, moves: Moves, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """``[segments, tests]``: how each changes each answer; and the tests that several do."""
        reached, joint = (
            np.tile(own.astype(np.int8), (len(moves.ends), 1)),
            np.zeros(len(own), bool),
        )
        for index in self.edges:
            tests, levels, answers = self.by_level.get(index) or (
                self.by_threshold[index],
                None,
                None,
            )
            where = slice(index, index + (1 if levels is None else levels.shape[1]))
            moved = np.flatnonzero((moves.ends[:, where] != moves.own[where]).any(1))
            values = moves.ends[moved, where]
            if index in moves.summed:
                joint[tests] = len(moved) > 0
            elif levels is None or answers is None:
                is_past = values.astype(np.float32) >= self.thresholds[tests]
                reached[np.ix_(moved, tests)] = np.where(is_past, *self.answers[tests].T[::-1])
            else:
                nearest = np.abs(values[:, None] - levels).sum(2).argmin(1)
                reached[np.ix_(moved, tests)] = answers[nearest]
        return reached - moves.before(reached, own), joint & np.isfinite(self.thresholds)

    def _answers(
        self,
        programme: Programme,
        moves: Moves,
        taken: np.ndarray,
        tests: np.ndarray,
        own: np.ndarray,
        changes: np.ndarray,
        joint: np.ndarray,
    ) -> np.ndarray:
        """A variable for each of the ``tests``, which is 1 for yes."""
        answer, is_joint = programme.variables(len(tests), whole=joint[tests]), joint[tests]
        alone = tests[~is_joint]
        segments, rows = np.nonzero(changes[:, alone])
        programme.rows(
            len(alone), (np.arange(len(alone)), answer[~is_joint], 1),
            (rows, taken[segments], -changes[segments, alone[rows]]),
            low=own[alone], high=own[alone],
        )  # fmt: skip
        # A sum of several features is past a threshold, or short of it, as its variable says.
        summed, rows = tests[is_joint], np.arange(is_joint.sum())
        way = np.where(self.answers[summed, 1], 1, -1)
        steps = (moves.ends - moves.starts)[:, self.places[summed]] * way
        lacking = (self.thresholds[summed] - moves.own[self.places[summed]]) * way
        most = np.abs(steps).sum(0) + np.abs(lacking)
        terms = (rows, taken[:, None], steps), (rows, answer[is_joint], -most)
        programme.rows(len(summed), *terms, low=lacking - most - ROUNDING, high=lacking + ROUNDING)
        return answer
