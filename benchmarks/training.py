"""Seconds of training on one thread, at equal network, batch size and epochs."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import pandas as pd
import torch
from sklearn.neural_network import MLPClassifier
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.cache import measure_all
from benchmarks.markdown import markdown
from benchmarks.peers import add_peers_to_path
from benchmarks.splits import split_dataset
from fairtrain.recourse.cchvae import CCHVAE
from fairtrain.training.assembly import StackPlan, build_space
from fairtrain.training.data_modules import FairDataModule
from fairtrain.training.settings import Settings
from fairtrain.training.stacks import RunContext, train_members, train_references

CURVE = Settings(lambda_nawb=(0.125, 0.25, 0.5, 1, 2, 4, 8, 16))


def seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def plain_loop(data: FairDataModule, penalty: Callable[[Tensor, Tensor], Tensor] | None) -> None:
    x, y = data.rows["train"], data.targets("train")
    sizes = pairwise([x.shape[1], *CURVE.hidden, 1])
    network = nn.Sequential(*(m for pair in sizes for m in (nn.Linear(*pair), nn.ReLU())))[:-1]
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    for _ in range(CURVE.epochs):
        for batch in torch.randperm(len(x)).tensor_split(data.steps_per_epoch):
            logits = network(x.index_select(0, batch))
            loss = functional.binary_cross_entropy_with_logits(logits[:, 0], y[batch])
            optimiser.zero_grad()
            (loss + penalty(logits, batch) if penalty else loss).backward()
            optimiser.step()


def measure(name: str) -> dict[str, float]:
    from fairlearn.reductions import GridSearch, TruePositiveRateParity
    from fairret.loss import NormLoss
    from fairret.statistic import TruePositiveRate

    data = FairDataModule(split_dataset(name, CURVE))
    x, y, attributes = (
        data.rows["train"],
        data.targets("train"),
        data.dataset.attributes_in("train"),
    )
    groups = torch.cat([torch.eye(len(a.groups))[a.codes] for a in attributes], 1)
    torch.optim.AdamW([torch.zeros(1)])  # its first use imports for a second, which is not training
    start = time.process_time()
    vae = CCHVAE.fit(build_space(data, CURVE), x, seed=0)
    vae_seconds = time.process_time() - start

    def ours(settings: Settings) -> None:
        plan = StackPlan([(0.5, 0)], vae).fitted(data, settings, torch.device("cpu"))
        references = train_references(data, settings, RunContext(), plan)
        train_members(data, settings, RunContext(), plan, references)

    def fairret() -> None:
        norm = NormLoss(TruePositiveRate())
        plain_loop(data, None)
        plain_loop(data, lambda logits, at: 0.1 * norm(logits, groups[at], y[at, None]))

    def grid_search() -> None:
        epochs = {"max_iter": CURVE.epochs, "n_iter_no_change": CURVE.epochs}
        network = MLPClassifier(CURVE.hidden, batch_size=data.batch_size, **epochs)
        with warnings.catch_warnings(action="ignore"):
            GridSearch(network, TruePositiveRateParity(), grid_size=len(CURVE.lambda_nawb)).fit(
                x.numpy(), y.numpy().astype(int), sensitive_features=groups[:, 0].numpy()
            )

    swept = seconds(partial(ours, CURVE))
    alone = seconds(partial(ours, replace(CURVE, lambda_nawb=(0.5,), n_seeds=1)))
    pair, gridded = seconds(fairret), seconds(grid_search)
    return {
        "fairtrain: one model with its reference": alone,
        "fairret, in a plain loop: the same two": pair,
        "fairtrain over fairret": alone / pair,
        "fairtrain: a curve of eight weights": swept,
        "Fairlearn GridSearch: eight points": gridded,
        "fairtrain over GridSearch": swept / gridded,
        "The CCHVAE's one fit, not counted above": vae_seconds,
    }


if __name__ == "__main__":
    from threadpoolctl import threadpool_limits

    add_peers_to_path()
    threadpool_limits(1)
    torch.set_num_threads(1)
    cases = {name: partial(measure, name) for name in ("compas", "adult")}
    print(markdown(pd.DataFrame(measure_all("training", cases)), "{:.2f}"))
