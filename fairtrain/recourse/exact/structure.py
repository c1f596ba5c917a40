"""What the exact search must know of a model, and that for networks of ReLU layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fairtrain.recourse.exact.paths import Moves
from fairtrain.recourse.exact.programme import Programme

MULTIPLIERS = np.array([0, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])[:, None, None]
Layer = tuple[np.ndarray, np.ndarray]  # weights [inputs, outputs], and biases


class Structure:
    """A model, for the people whom a search was given.

    Attributes:
        edges: By place in a vector: the least values past which a model that has steps may change.
        is_smooth: Whether it changes between those too.
        identities: ``[people, k]``: what besides their vectors tells people apart for the model.
    """

    edges: dict[int, np.ndarray]
    is_smooth: bool
    identities: np.ndarray

    def require_acceptance(
        self, programme: Programme, moves: Moves, taken: np.ndarray, person: int, budget: float
    ) -> bool:
        """Add the constraints that say so. False if no move within the ``budget`` can meet them."""
        raise NotImplementedError


@dataclass
class Network(Structure):
    """The margin is the ``layers`` of ``inputs(rows)``, plus each person's entry of ``offsets``.

    A linear model has one layer.
    """

    layers: Sequence[Layer]
    offsets: np.ndarray
    inputs: Callable[[np.ndarray], np.ndarray] = np.asarray

    def __post_init__(self) -> None:
        self.edges, self.is_smooth, self.identities = {}, True, self.offsets[:, None].round(4)

    def outputs(self, rows: np.ndarray) -> np.ndarray:
        values = self.inputs(rows)
        for index, (weights, biases) in enumerate(self.layers):
            values = (values.clip(0) if index else values) @ weights + biases
        return values[:, 0]

    def require_acceptance(
        self, programme: Programme, moves: Moves, taken: np.ndarray, person: int, budget: float
    ) -> bool:
        own = self.inputs(moves.own[None])[0]
        reached = self.inputs(moves.ends) - own
        limits = self._limits(own, reached, moves, budget)
        if limits[-1][1][0] + self.offsets[person] <= 0:
            return False
        # A layer's values are constants + variables @ factors. At first, those are inputs' changes.
        changed, steps = reached.any(0), reached - moves.before(reached, 0)
        n = changed.sum()
        variables, factors, constants = (
            programme.variables(n, -np.inf, np.inf),
            np.eye(len(own))[changed],
            own,
        )
        indices = np.arange(n)
        programme.rows(
            n, (indices, taken[:, None], steps[:, changed]), (indices, variables, -1), low=0, high=0
        )
        for (weights, biases), (low, high) in zip(self.layers[:-1], limits, strict=False):
            factors, constants = factors @ weights, constants @ weights + biases
            open_, on = (low < 0) & (high > 0), low >= 0
            n, indices = int(open_.sum()), np.arange(open_.sum())
            outputs, gates = (
                programme.variables(n, high=high[open_]),
                programme.variables(n, whole=True),
            )
            excess = (indices, outputs, 1), (indices, variables[:, None], -factors[:, open_])
            programme.rows(n, *excess, low=constants[open_])
            programme.rows(n, *excess, (indices, gates, -low[open_]), high=(constants - low)[open_])
            programme.rows(n, (indices, outputs, 1), (indices, gates, -high[open_]), high=0)
            variables, constants = np.r_[variables, outputs], constants * on
            factors = np.r_[factors * on, np.eye(len(on))[open_]]
        weights, biases = self.layers[-1]
        needed = -(constants @ weights + biases)[0] - self.offsets[person]
        programme.rows(1, (0, variables, (factors @ weights)[:, 0]), low=needed)
        return True

    def _limits(
        self, own: np.ndarray, reached: np.ndarray, moves: Moves, budget: float
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each unit's range. Most units then keep their sign, and need no binary variable.

        Two linear functions of the move enclose each unit. A row holds such a function's change at
        a vertex, and the last row its value at the person.
        """
        starts = np.flatnonzero(np.diff(moves.features, prepend=-1))

        def highest(function: np.ndarray) -> np.ndarray:
            """Over moves within the budget, by Lagrange's bound, which splits by feature."""
            prices = MULTIPLIERS * np.maximum.reduceat(function[:-1], starts).clip(0).sum(0)
            net = function[:-1] - prices * (moves.costs[:, None] / budget)
            gains = np.maximum.reduceat(net, starts, 1).clip(0).sum(1) + prices[:, 0]
            return function[-1] + gains.min(0) + 1e-6

        lower = upper = np.r_[reached, own[None]]
        limits = []
        for weights, biases in self.layers:
            rising, falling = weights.clip(0), weights.clip(max=0)
            lower, upper = lower @ rising + upper @ falling, upper @ rising + lower @ falling
            lower[-1] += biases
            upper[-1] += biases
            limits.append((low := -highest(-lower), high := highest(upper)))
            slope = high.clip(0) / (high.clip(0) - low.clip(max=0))
            upper[-1] -= low.clip(max=0)
            lower, upper = lower * (slope > 0.5), upper * slope
        return limits
