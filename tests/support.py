"""Small tables and models that many tests share."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from scipy import stats
from torch import nn

import fairtrain
from fairtrain.data.declaration import Declaration
from fairtrain.data.encoding import Encoder
from fairtrain.data.inference import infer_schema
from fairtrain.penalty import burden, posterior, sampling
from fairtrain.recourse import cchvae
from fairtrain.recourse.cost import Range
from fairtrain.recourse.decision import MarginDecision
from fairtrain.recourse.finder import CounterfactualFinder
from fairtrain.recourse.space import Space
from fairtrain.training import stacks

EDUCATION = ["none", "school", "college", "degree"]
JOBS = ["clerk", "driver", "manager", "nurse", "teacher"]
LOANS = {
    "sensitive": ["sex"],
    "desired": "repaid",
    "fixed": ["age"],
    "increase_only": ["education"],
    "decrease_only": ["debt"],
    "ordinal": {"education": EDUCATION},
    "bounds": {"income": (0, 80_000)},
}
LOANS_OVERRIDES = [
    "dataset=table",
    "dataset.target=status",
    "dataset.desired=repaid",
    "dataset.sensitive=[sex]",
    "dataset.fixed=[age]",
]


def loans(n=1200, seed=0):
    """Women repay less often here, so a plain model burdens those who do. Job is a proxy."""
    rng = np.random.default_rng(seed)
    woman = rng.random(n) < 0.4
    merit, education = rng.normal(size=n) - woman, rng.integers(4, size=n)
    job = np.where(
        woman & (rng.random(n) < 0.85), 3, rng.choice(5, n, p=[0.24, 0.24, 0.24, 0.04, 0.24])
    )
    X = pd.DataFrame(
        {
            "income": (42_000 + 10_000 * merit).clip(2000, 79_000).astype(int),
            "debt": rng.beta(2, 4, n),
            "age": rng.uniform(18, 70, n),
            "education": np.array(EDUCATION)[education],
            "job": np.array(JOBS)[job],
            "owner": rng.choice(["no", "yes"], n),
            "sex": np.where(woman, "female", "male"),
        }
    )
    log_odds = 1.6 * merit - 3 * X.debt + 0.6 + 0.4 * education + 0.01 * X.age + 0.6 * (job == 2)
    repaid = rng.random(n) < 1 / (1 + np.exp(-log_odds))
    return X, pd.Series(np.where(repaid, "repaid", "default"), name="status")


def encoder_for(table, **declared):
    schema = infer_schema(table, Declaration.from_mapping(declared), use_sensitive=False)
    return Encoder.fit(table, schema)


def encode(encoder, table):
    return torch.from_numpy(encoder.encode(table))


def linear_problem(dimensions, seed, n=60):
    """People well inside the unit box, a linear margin, and each one's exact distance to it."""
    rng = np.random.default_rng(seed)
    corners = pd.DataFrame(np.linspace([0.0] * dimensions, [1.0] * dimensions, 3)).rename(
        columns=str
    )
    weights = torch.tensor(rng.normal(size=dimensions), dtype=torch.float32)
    weights *= 10 / weights.norm()
    points = torch.tensor(rng.uniform(0.35, 0.65, (20 * n, dimensions)), dtype=torch.float32)

    def margin(rows):
        return (rows - 0.5) @ weights - 0.5

    people = points[margin(points) < -0.3][:n]
    finder = CounterfactualFinder(Space(encoder_for(corners), Range()), MarginDecision(margin))
    return finder, people, -margin(people) / weights.norm()


def mid_ranks(training, values):
    """The percentile cost's positions, by SciPy."""
    training = np.sort(pd.Series(training).dropna())
    return np.interp(values, training, (stats.rankdata(training) - 0.5) / len(training))


def compute_hybrid_positions(training, values):
    span = np.ptp(np.quantile(training, [0.01, 0.99], method="inverted_cdf"))
    return (mid_ranks(training, values) + np.asarray(values) / span) / 2


def generated(seed, n=900):
    """A table of random shape, its labels and its columns' description.

    It has long tails, ties, blanks, an order and a category, and a U-shaped column ``u`` that is
    declared to have a direction all the same.
    """
    rng = np.random.default_rng(seed)
    makers = (
        lambda: rng.normal(size=n),
        lambda: rng.lognormal(8, 1.5, n).round(),
        lambda: rng.poisson(1.5, n),
        lambda: (rng.random(n) < 0.3) * rng.exponential(size=n),
        lambda: rng.integers(2, size=n),
    )
    X = pd.DataFrame({f"x{i}": makers[rng.integers(5)]() for i in range(rng.integers(2, 6))})
    signs = pd.Series(rng.choice([-1, 1], X.shape[1]), X.columns)
    X["u"], signs["u"] = rng.normal(size=n), rng.choice([-1, 1])
    merit = 4 * (X.rank(pct=True) - 0.5) @ signs - X.u**2 + 1
    level, group = rng.integers(4, size=n), rng.random(n) < 1 / (1 + np.exp(X.x1.rank(pct=True)))
    X = X.assign(
        x0=X.x0.mask(rng.random(n) < 0.1),
        education=np.array(EDUCATION)[level],
        job=pd.Series(rng.choice(JOBS, n)).mask(rng.random(n) < 0.1),
        sex=np.where(group, "female", "male"),
    )
    y = pd.Series(merit + level / 2 - 0.75 > rng.logistic(size=n)).map({True: "yes", False: "no"})
    columns = {
        "sensitive": ["sex"],
        "desired": "yes",
        "ordinal": {"education": EDUCATION},
        "higher_is_better": [*signs.index[signs > 0], "education"],
        "lower_is_better": [*signs.index[signs < 0]],
    }
    return X, y, columns


def dropout_network(n_inputs, n_outputs):
    return nn.Sequential(
        nn.Linear(n_inputs, 16), nn.BatchNorm1d(16), nn.Tanh(), nn.Dropout(0.1),
        nn.Linear(16, n_outputs),
    )  # fmt: skip


class RootCost(fairtrain.Cost):
    switch, blank = 0.7, 0.3

    def __init__(self, power=0.5):
        self.power = power

    def position(self, values, column):
        share = (values - column.minimum) / column.span
        return np.sign(share) * np.abs(share) ** self.power


class Ladder(fairtrain.Search):
    """All scalars together, toward one of the corners of what is allowed."""

    def find(self, state):
        own = state.people[:, None, : state.space.n_scalars]
        low, high = state.space.limits(state.people[:, None])
        corners = torch.stack([high, torch.where(state.space.may_rise, high, low), low], 2)
        shares = torch.linspace(0, 1, 30).to(own)[:, None, None]
        state.offer(state.everyone, own[:, :, None].lerp(corners, shares).flatten(1, 2))


class Variance(fairtrain.Objective):
    def __call__(self, awb):
        return awb.var(-1, correction=0)


def trainer(epochs=3, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    keeps = any(isinstance(c, ModelCheckpoint) for c in options.get("callbacks", ()))
    return Trainer(
        max_epochs=epochs, accelerator="cpu", enable_checkpointing=keeps, **quiet | options
    )


@contextmanager
def short_fits():
    """The CCHVAE, the sampler's network and validation take most of a tiny run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cchvae, "STEPS", 30)
        patch.setattr(posterior, "STEPS", 100)
        patch.setattr(stacks, "CURVE_POINTS", 3)
        for module in (sampling, burden):
            patch.setattr(module, "BATCH_COUNT", 8)
        yield
