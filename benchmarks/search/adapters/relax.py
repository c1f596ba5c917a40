"""ReLax at its fastest: jitted, in chunks that fit the cache, and without progress bars."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from relax import DataModule, Feature, FeaturesList
from relax.methods import cchvae, sphere, vanilla
from relax.methods.base import CFModule
from relax.strategy import VmapStrategy

from benchmarks.search.problem import Problem, Search

CHUNK = 250

# A bar calls back into Python from the compiled loop, and there is no option to turn it off.
for module in (cchvae, sphere, vanilla):
    module.loop_tqdm = lambda steps: lambda body: body


def build(problem: Problem, method: str, **settings: Any) -> Search:
    make = {"vanilla": vanilla_cf, "sphere": growing_sphere, "cchvae": fitted_cchvae}[method]
    return in_chunks(jax.jit(partial(generate, problem, make(problem, **settings))))


def in_chunks(search: Callable[[np.ndarray], jax.Array]) -> Search:
    def chunked(people: np.ndarray) -> np.ndarray:
        starts = range(0, len(people), CHUNK)
        return np.concatenate([search(people[start : start + CHUNK]) for start in starts])

    return chunked


def generate(problem: Problem, method: CFModule, people: jax.Array) -> jax.Array:
    def probabilities(values: jax.Array) -> jax.Array:
        *hidden, (last_weight, last_bias) = problem.layers
        for weight, bias in hidden:
            values = jax.nn.relu(values @ weight + bias)
        accepted = jax.nn.sigmoid(values @ last_weight + last_bias)
        return jnp.concatenate([1 - accepted, accepted], -1)

    targets = jnp.tile(jnp.array([0.0, 1.0]), (len(people), 1))
    keys = jax.random.split(jax.random.PRNGKey(0), len(people))
    return VmapStrategy()(method.generate_cf, people, probabilities, targets, keys)


def vanilla_cf(problem: Problem, n_steps: int, lr: float, lambda_: float) -> CFModule:
    method = vanilla.VanillaCF({"n_steps": n_steps})
    # Assigned past the config's validation, so that tuning can trace them and compile once.
    method.config.lr, method.config.lambda_ = lr, lambda_
    return _with_categories_frozen(problem, method)


def growing_sphere(problem: Problem, **config: Any) -> CFModule:
    return _with_categories_frozen(problem, sphere.GrowingSphere(config))


def _with_categories_frozen(problem: Problem, method: CFModule) -> CFModule:
    """Left free, categories make these methods slower and their distances several times longer."""
    width = problem.train.shape[1]
    is_scalar = np.arange(width) < problem.n_scalars
    low, high = (np.resize(bound, width) for bound in (problem.low, problem.high))
    method.set_apply_constraints_fn(
        lambda person, points, hard: jnp.where(is_scalar, points.clip(low, high), person)
    )
    method.before_generate_cf()
    return method


def vae_file(problem: Problem, seed: int) -> Path:
    return problem.directory / f"relax-vae-{seed}.npz"


def fitted_cchvae(problem: Problem, seed: int, **config: Any) -> CFModule:
    method = cchvae.CCHVAE(config)
    method.vae = cchvae.CHVAE(method.config.vae_layers)
    method.vae(problem.train[:1])  # creates the weights
    with np.load(vae_file(problem, seed)) as stored:
        method.vae.set_weights(list(stored.values()))
    method.vae.set_apply_constraints_fn(data_module(problem).apply_constraints)
    return method


def data_module(problem: Problem) -> DataModule:
    """Built from arrays, since ReLax's own loaders download. It encodes rows as we do."""
    rows = problem.train.copy()
    # Our ranges have rounded ends. With two rows at those, ReLax's own scaling changes nothing.
    rows[:, : problem.n_scalars] = rows[:, : problem.n_scalars].clip(0, 1)
    rows[:2, : problem.n_scalars] = [[0], [1]]
    scalars = [Feature(f"x{i}", rows[:, [i]], "minmax") for i in range(problem.n_scalars)]
    categories = [
        Feature(f"x{start}", rows[:, start:stop].argmax(1, keepdims=True), "ohe")
        for start, stop in problem.blocks
    ]
    fixed = [
        Feature(f"x{i}", rows[:, [i]], "identity", is_immutable=True)
        for i in range(problem.n_movable, rows.shape[1])
    ]
    label = Feature("accepted", problem.train_accepted[:, None].astype(int), "identity")
    data = DataModule.from_features(
        FeaturesList([*scalars, *categories, *fixed]), FeaturesList([label])
    )
    np.testing.assert_allclose(data.xs, rows, atol=1e-6)
    return data
