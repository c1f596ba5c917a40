"""The results as Markdown."""

from collections.abc import Iterator
from itertools import product
from statistics import median

import numpy as np

from benchmarks.markdown import pipe_table
from benchmarks.search.contests import CONTESTS, SIZES, Target
from benchmarks.search.measurement import Cell, Run, on_rows_both_solved, speedup
from benchmarks.search.preparation import Preparation

Runs = dict[int, Run]
AT_EACH_SIZE = "at " + " / ".join(f"{size:,}" for size in SIZES)
LARGEST = SIZES[-1]


def report(dataset: str, preparation: Preparation, cells: dict[str, Cell]) -> str:
    parts = (_notes(preparation), _contenders(cells), _pairs(cells), _targets(dataset, cells))
    return "\n\n".join([f"## {dataset}", *filter(None, parts)]) + "\n"


def _notes(preparation: Preparation) -> str:
    tuned = ", ".join(f"{name}={value:g}" for name, value in preparation.tuned["vanilla"].items())
    return (
        f"{preparation.rejected_rows:,} rejected test rows, tiled for larger sizes. A slow peer "
        "stops at its most rows, and that rate stands for the larger sizes. "
        f"VanillaCF, tuned on training rows: `{tuned}`. One VAE fit takes "
        f"{preparation.our_fit_seconds:.1f} s for us and {preparation.relax_fit_seconds:.1f} s "
        "for ReLax; it is in no figure below."
    )


def _contenders(cells: dict[str, Cell]) -> str:
    def row(contest: str, name: str, runs: Runs) -> list[str]:
        largest = runs[LARGEST]
        distinct = {run.rows: run for run in runs.values()}.values()
        return [
            contest,
            name,
            f"{largest.rows:,}",
            " / ".join(f"{run.rows_a_second:,.0f}" for run in distinct),
            " / ".join(f"{run.cold:.3f}" for run in distinct),
            f"{median(run.imports for run in distinct):.1f}",
            f"{largest.valid:.1%}",
            f"{largest.valid_unrounded:.1%}",
            f"{np.nanmean(largest.distances):.3f}",
        ]

    header = [
        "Contest",
        "Contender",
        "Most rows",
        f"Rows a second, warm, {AT_EACH_SIZE}",
        "First call, s",
        "Imports, s",
        "Valid",
        "Valid before rounding",
        "Mean distance",
    ]
    return pipe_table(
        header, [row(c, *entry) for c, cell in cells.items() for entry in cell.items()]
    )


def _pairs(cells: dict[str, Cell]) -> str:
    def row(cell: Cell, our_name: str, peer_name: str) -> list[str]:
        ours, peer = cell[our_name], cell[peer_name]
        our_distance, peer_distance = on_rows_both_solved(ours[LARGEST], peer[LARGEST])
        return [
            our_name,
            peer_name,
            " / ".join(f"{speedup(ours[size], peer[size]):,.2f}x" for size in SIZES),
            f"{our_distance:.3f} / {peer_distance:.3f}",
        ]

    rows = [
        row(cell, ours.name, peer.name)
        for name, cell in cells.items()
        for ours, peer in product(CONTESTS[name].ours, CONTESTS[name].peers)
    ]
    distance = "Mean distance on rows both solved, ours / peer"
    return pipe_table(["Ours", "Peer", f"Speed-up, warm, {AT_EACH_SIZE}", distance], rows)


def _targets(dataset: str, cells: dict[str, Cell]) -> str:
    lines = []
    for name, cell in cells.items():
        contest = CONTESTS[name]
        if contest.target and dataset in contest.target.datasets:
            for ours, peer in product(contest.ours, contest.peers[:1]):
                lines += [
                    f"- **{'Met' if met else 'Missed'}**: {ours.name} against {peer.name}: {text}."
                    for met, text in _checks(contest.target, cell[ours.name], cell[peer.name])
                ]
    return "\n".join(lines)


def _checks(target: Target, ours: Runs, peer: Runs) -> Iterator[tuple[bool, str]]:
    if target.speedup:
        ratios = {size: speedup(ours[size], peer[size]) for size in SIZES[1:]}
        measured = " and ".join(f"{ratio:.2f}x at {size:,} rows" for size, ratio in ratios.items())
        yield min(ratios.values()) >= target.speedup, f"{measured} (at least {target.speedup:g}x)"
    our_run, peer_run = ours[LARGEST], peer[LARGEST]
    if least := (peer_run.valid if target.no_fewer_valid else target.valid):
        yield our_run.valid >= least, f"{our_run.valid:.1%} valid (at least {least:.1%})"
    if most := target.distance_ratio:
        our_distance, peer_distance = on_rows_both_solved(our_run, peer_run)
        ratio = our_distance / peer_distance
        yield ratio <= most, f"{ratio:.2f} of its distance (at most {most:g})"
