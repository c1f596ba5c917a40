"""Run a contest on a dataset, and compare two contenders' runs."""

from dataclasses import dataclass

import numpy as np

from benchmarks.search import processes
from benchmarks.search.contests import SIZES, Contender, Contest
from benchmarks.search.judge import ScoredDecision
from benchmarks.search.preparation import Preparation
from benchmarks.search.problem import Problem


@dataclass(frozen=True)
class Run:
    """Times are in seconds. ``distances`` are NaN where the legal row is rejected."""

    imports: float
    cold: float
    warm: float
    distances: np.ndarray
    valid_unrounded: float

    @property
    def rows(self) -> int:
        return len(self.distances)

    @property
    def rows_a_second(self) -> float:
        return self.rows / self.warm

    @property
    def valid(self) -> float:
        return float(np.isfinite(self.distances).mean())


# By contender's name, then by size. Above its ``most_rows``, a contender's run is of that many.
Cell = dict[str, dict[int, Run]]


def measure(contest: Contest, preparation: Preparation) -> Cell:
    cell: Cell = {}
    # Sizes outermost, so that the two sides of a ratio are timed moments apart.
    for size in SIZES:
        for contender in (*contest.ours, *contest.peers):
            runs, rows = cell.setdefault(contender.name, {}), min(size, contender.most_rows)
            same = next((run for run in runs.values() if run.rows == rows), None)
            runs[size] = same or _run(contender, rows, preparation)
    return cell


def _run(contender: Contender, rows: int, preparation: Preparation) -> Run:
    library, method, directory = contender.library, contender.method, preparation.directory
    tuned = preparation.tuned.get(method, {}) if library == "relax" else {}
    result = processes.run(
        library,
        "worker",
        directory=str(directory),
        library=library,
        method=method,
        settings=tuned | contender.settings,
        rows=rows,
    )
    judge, points = ScoredDecision(directory), result.pop("points")
    return Run(
        **{name: float(seconds) for name, seconds in result.items()},
        distances=judge.distances(points, Problem.load(directory).people(rows)),
        valid_unrounded=float(judge.accepts(points).mean()),
    )


def speedup(ours: Run, peer: Run) -> float:
    return ours.rows_a_second / peer.rows_a_second


def on_rows_both_solved(ours: Run, peer: Run) -> tuple[float, float]:
    """Our mean distance and the peer's. A shorter run's rows are the first of a longer one's."""
    rows = min(ours.rows, peer.rows)
    both = np.stack([ours.distances[:rows], peer.distances[:rows]])
    our_mean, peer_mean = both[:, np.isfinite(both).all(0)].mean(1)
    return float(our_mean), float(peer_mean)
