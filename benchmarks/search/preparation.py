"""Once a dataset: train the shared network, and tune ReLax to it on training rows."""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch

import fairtrain
from benchmarks.paper import protocol
from benchmarks.search import processes
from benchmarks.search.judge import ScoredDecision
from benchmarks.search.problem import MODEL_FILE, Problem
from benchmarks.search.worker import timed
from fairtrain.deploy.model import Model
from fairtrain.recourse.cchvae import CCHVAE

SEED = 0
TEST_SHARE = 0.25
TOLERANCE = 1.1  # VanillaCF takes the fewest steps whose cost is within this factor of its best


@dataclass(frozen=True)
class Preparation:
    directory: Path
    rejected_rows: int
    tuned: dict[str, dict[str, Any]]  # ReLax's settings, by method
    our_fit_seconds: float
    relax_fit_seconds: float


def prepare(dataset: str, directory: Path) -> Preparation:
    problem, model = _train(dataset, directory)
    problem.save()
    _, our_fit = timed(CCHVAE.fit, model.space, torch.from_numpy(problem.train), SEED)
    vanilla, cchvae = _trials(problem)
    good = [trial for trial in vanilla if trial["cost"] <= TOLERANCE * vanilla[0]["cost"]]
    quickest = min(good, key=lambda trial: trial["settings"]["n_steps"])
    tuned = {"vanilla": quickest["settings"], "cchvae": cchvae[0]["settings"]}
    relax_fit = median(trial["fit_seconds"] for trial in cchvae)
    return Preparation(directory, len(problem.rejected), tuned, our_fit, relax_fit)


def _train(dataset: str, directory: Path) -> tuple[Problem, Model]:
    X, y, described = protocol.load(dataset)  # the peers minimise the range cost too
    described.pop("increase_only")  # and have no one-way features
    test, train = np.split(
        np.random.default_rng(SEED).permutation(len(X)), [int(TEST_SHARE * len(X))]
    )
    classifier = fairtrain.FairClassifier(
        **described, hidden=(64, 64), lambda_nawb=0, use_sensitive=True, random_state=SEED
    ).fit(X.iloc[train], y.iloc[train])
    classifier.save(directory / MODEL_FILE, include_pool=True)
    model = classifier.model_
    rows, space = model.encoder.encode(X), model.space
    accepted = model.predict(torch.from_numpy(rows)).accepted
    problem = Problem(
        directory,
        _plain_layers(model),
        low=space.low.numpy(),
        high=space.high.numpy(),
        steps=space.steps.numpy(),
        blocks=np.array([(block.start, block.stop) for block in space.blocks], int),
        train=rows[train],
        train_accepted=accepted[train],
        rejected=rows[test[~accepted[test]]],
    )
    return problem, model


def _plain_layers(model: Model) -> list[tuple[np.ndarray, np.ndarray]]:
    """The network, with its input layer folded into the first layer and its cut into the last."""
    network, inputs = model.network, model.network.input_layer
    weights = [weight[0] for weight in network.weights]
    biases = [bias[0, 0] for bias in network.biases]
    biases[0] = biases[0] + inputs.shift @ weights[0]
    weights[0] = inputs.scale[:, None] * weights[0]
    biases[-1] = biases[-1] - model.cut
    return [(w.numpy(), b.numpy()) for w, b in zip(weights, biases, strict=True)]


def _trials(problem: Problem) -> list[list[dict[str, Any]]]:
    """The trials of VanillaCF and those of CCHVAE, each by rising cost."""
    tried = processes.run("relax", "adapters.relax_trials", directory=str(problem.directory))
    judge, people = ScoredDecision(problem.directory), problem.tuning_rows()
    trials = [
        trial | {"cost": judge.cost(points, people)}
        for trial, points in zip(json.loads(tried["trials"].item()), tried["points"], strict=True)
    ]
    trials.sort(key=lambda trial: trial["cost"])
    return [[t for t in trials if t["method"] == method] for method in ("vanilla", "cchvae")]
