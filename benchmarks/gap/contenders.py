"""Each contender trains six networks, from a weak penalty to a strong one."""

import pickle
import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.cache import cache_directory
from benchmarks.gap import effort_peers, rate_peers
from benchmarks.gap.arena import Arena
from benchmarks.peers import add_peers_to_path
from fairtrain.errors import FairtrainWarning
from fairtrain.files import stage_file
from fairtrain.nn.stack import Stack

OURS = "fairtrain"
CONTENDERS: dict[str, Callable[[Arena], list[Stack]]] = {
    OURS: Arena.train_curve,
    "fairtrain, FNR alone": partial(Arena.train_curve, objective="equal_opportunity"),
    "fairret": rate_peers.fairret,
    "Fairlearn GridSearch": rate_peers.grid_search,
    "bounded effort": effort_peers.bounded_effort,
}


def get_result_file(name: str, fold: int, contender: str) -> Path:
    return cache_directory("gap") / name / re.sub(r"\W+", "_", contender) / f"{fold}.pickle"


def run_fold(name: str, fold: int, contenders: list[str]) -> None:
    """Cache, for each contender and split, what :meth:`Arena.measure` gives."""
    if not (missing := [c for c in contenders if not get_result_file(name, fold, c).exists()]):
        return
    add_peers_to_path()
    warnings.simplefilter("ignore", FairtrainWarning)
    arena = Arena(name, fold)
    for contender in missing:
        models = arena.build_models(CONTENDERS[contender](arena))
        splits = ("val", "test", "train") if contender == OURS else ("val", "test")
        with stage_file(get_result_file(name, fold, contender)) as scratch:
            scratch.write_bytes(pickle.dumps({s: arena.measure(models, s) for s in splits}))
