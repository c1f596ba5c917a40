"""Try ReLax's settings on training rows. A process of its own, in ReLax's environment."""

import json
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import jax
import numpy as np
from relax.methods.cchvae import CCHVAE, keras  # ReLax chooses Keras's backend

from benchmarks.search.adapters import relax
from benchmarks.search.problem import Problem

STEPS = (5, 10, 20, 50)
LEARNING_RATES = (0.01, 0.03, 0.1, 0.3)
LAMBDAS = (1.0, 3.0, 10.0, 30.0, 100.0)
VAE_SEEDS = range(3)  # its fits differ widely

Trials = Iterator[tuple[dict[str, Any], np.ndarray]]


def vanilla_trials(problem: Problem) -> Trials:
    @partial(jax.jit, static_argnames="n_steps")
    def search(people: jax.Array, **settings: Any) -> jax.Array:
        return relax.generate(problem, relax.vanilla_cf(problem, **settings), people)

    for n_steps, lr, lambda_ in product(STEPS, LEARNING_RATES, LAMBDAS):
        settings = {"n_steps": n_steps, "lr": lr, "lambda_": lambda_}
        points = relax.in_chunks(partial(search, **settings))(problem.tuning_rows())
        yield {"method": "vanilla", "settings": settings}, points


def cchvae_trials(problem: Problem) -> Trials:
    data = relax.data_module(problem)
    for seed in VAE_SEEDS:
        keras.utils.set_random_seed(seed)
        start = time.perf_counter()
        method = CCHVAE().train(data, verbose=0)
        seconds = time.perf_counter() - start
        np.savez(relax.vae_file(problem, seed), *method.vae.get_weights())
        points = relax.build(problem, "cchvae", seed=seed)(problem.tuning_rows())
        yield {"method": "cchvae", "settings": {"seed": seed}, "fit_seconds": seconds}, points


def main(output: Path, directory: str) -> None:
    problem = Problem.load(Path(directory))
    trials, points = zip(*vanilla_trials(problem), *cchvae_trials(problem), strict=True)
    np.savez(output, trials=json.dumps(trials), points=points)


if __name__ == "__main__":
    main(Path(sys.argv[1]), **json.loads(sys.argv[2]))
