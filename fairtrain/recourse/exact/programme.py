"""A mixed-integer linear programme, built in blocks and solved by HiGHS."""

from dataclasses import dataclass

import highspy
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array

# These programmes are small and start from a good bound, so the solver's heuristics seldom pay.
OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_allow_restart": False,
    "mip_detect_symmetry": False,
    "mip_pscost_minreliable": 0,
    "mip_abs_gap": 1e-9,
}


@dataclass(frozen=True)
class Solution:
    """No feasible point costs less than ``bound``, which is infinite if there is none."""

    bound: float
    values: np.ndarray | None = None


class Programme:
    def __init__(self) -> None:
        self.n_variables = self.n_rows = 0
        self._variables: list[np.ndarray] = []
        self._entries: list[list[np.ndarray]] = []
        self._limits: list[np.ndarray] = []

    def variables(
        self,
        n: int,
        low: ArrayLike = 0.0,
        high: ArrayLike = 1.0,
        whole: ArrayLike = False,
        cost: ArrayLike = 0.0,
    ) -> np.ndarray:
        """The numbers of ``n`` new variables."""
        self._variables.append(
            np.array([np.broadcast_to(v, n) for v in (low, high, whole, cost)], float)
        )
        self.n_variables += n
        return np.arange(self.n_variables - n, self.n_variables)

    def rows(
        self,
        n: int,
        *terms: tuple[ArrayLike, ...],
        low: ArrayLike = -np.inf,
        high: ArrayLike = np.inf,
    ) -> None:
        """``n`` constraints. A term is their positions, variables and factors, which broadcast."""
        for term in terms:
            rows, columns, factors = (part.ravel() for part in np.broadcast_arrays(*term))
            self._entries.append([rows + self.n_rows, columns, factors])
        self._limits.append(np.array([np.broadcast_to(v, n) for v in (low, high)], float))
        self.n_rows += n

    def solve(self, gap: float, seconds: float) -> Solution:
        """To within a relative ``gap``, or as far as the time allows."""
        low, high, whole, cost = np.hstack(self._variables)
        rows, columns, factors = map(np.concatenate, zip(*self._entries, strict=True))
        indices = rows.astype(np.int32), columns.astype(np.int32)
        matrix = coo_array(
            (factors.astype(float), indices), (self.n_rows, self.n_variables)
        ).tocsc()
        matrix.eliminate_zeros()
        solver = highspy.Highs()
        for name, value in (OPTIONS | {"mip_rel_gap": gap, "time_limit": seconds}).items():
            solver.setOptionValue(name, value)
        lowest, highest = np.hstack(self._limits)
        solver.passModel(
            self.n_variables, self.n_rows, matrix.nnz, int(highspy.MatrixFormat.kColwise),
            int(highspy.ObjSense.kMinimize), 0.0, cost, low, high, lowest, highest,
            matrix.indptr, matrix.indices, matrix.data, whole.astype(np.int32),
        )  # fmt: skip
        solver.run()
        status, info, statuses = solver.getModelStatus(), solver.getInfo(), highspy.HighsModelStatus
        if status == statuses.kInfeasible:
            return Solution(np.inf)
        if status not in (statuses.kOptimal, statuses.kTimeLimit):
            return Solution(0.0)
        is_solved = status == statuses.kOptimal
        bound = info.mip_dual_bound if whole.any() else info.objective_function_value * is_solved
        has_point = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
        return Solution(
            max(bound, 0.0), np.array(solver.getSolution().col_value) if has_point else None
        )
