"""A model as it is deployed: encoder, network, threshold, and what its searches need."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fairtrain.data.column import ImputationLog
from fairtrain.data.encoding import Encoder
from fairtrain.data.frames import as_table, has_names, match_header_case
from fairtrain.data.labels import Labels
from fairtrain.data.schema import Feature
from fairtrain.deploy.reject import RejectOption
from fairtrain.errors import FairtrainError, format_values
from fairtrain.metrics.approval import find_cut
from fairtrain.metrics.outcomes import Outcomes
from fairtrain.nn.mlp import StackedMLP
from fairtrain.nn.stack import Stack, compute_desired_log_odds
from fairtrain.precision import use_plain_torch
from fairtrain.recourse.cchvae import CCHVAE
from fairtrain.recourse.cost import Cost
from fairtrain.recourse.decision import MarginDecision
from fairtrain.recourse.finder import CounterfactualFinder
from fairtrain.recourse.margin import Margin
from fairtrain.recourse.pool import Pool
from fairtrain.recourse.space import Space

if TYPE_CHECKING:
    from fairtrain.recourse.exact.structure import Structure


@dataclass(frozen=True)
class Prediction:
    """``score`` is the probability of a desired outcome; ``classes`` index the labels."""

    score: np.ndarray
    accepted: np.ndarray
    classes: np.ndarray
    probabilities: np.ndarray

    def outcomes(self, true_classes: np.ndarray) -> Outcomes:
        right = self.classes == true_classes if self.probabilities.shape[1] > 2 else None
        return Outcomes(self.accepted, self.score, class_is_right=right)


@dataclass(frozen=True)
class Model:
    """Accepts where the log-odds of a desired outcome, plus any reject option, exceed ``cut``.

    A regression model has no ``labels``, and its network's output is the prediction. ``weight``
    names the column of the training rows' weights, and ``arguments`` are those of its estimator.
    """

    encoder: Encoder
    network: Stack
    columns: tuple[str, ...]  # of the training table, in order, whether or not they are read
    target: str
    labels: Labels | None
    sensitive: tuple[Feature, ...]
    cost: Cost
    cut: float = 0.0
    reject: RejectOption | None = None
    vae: CCHVAE | None = None
    pool: Pool | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    weight: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no training row, as a saved model holds none."""
        return {item.name: getattr(self, item.name) for item in fields(self)} | {"pool": None}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = type(self)(**copy.deepcopy(self.__getstate__(), memo))
        return replace(twin, pool=copy.deepcopy(self.pool, memo))

    @property
    def threshold(self) -> float:
        return 0.5 * (1 + math.tanh(self.cut / 2))

    @property
    def legal_notice(self) -> str | None:
        """A sentence for people who must know that decisions read sensitive columns."""
        read = [f.name for f in self.sensitive if f.name in self.encoder.slices]
        if not read:
            return None
        return (
            f"This model needs the sensitive columns {format_values(read)} at prediction time. "
            "Some laws forbid that; check before you deploy it."
        )

    def table(self, X: Any, name: str = "the model") -> pd.DataFrame:
        """A data frame's columns are found by name; an array's are those of training, in order."""
        table = as_table(X)
        if has_names(X):
            return match_header_case(table, self.columns)
        if table.shape[1] != len(self.columns):
            raise FairtrainError(
                f"X has {table.shape[1]} features, but {name} is expecting "
                f"{len(self.columns)} features as input."
            )
        return table.set_axis(list(self.columns), axis=1)

    @cached_property
    @use_plain_torch()
    def space(self) -> Space:
        return Space(self.encoder, self.cost)

    @cached_property
    def _precise(self) -> Stack:
        return self.network.most_precise()

    @torch.no_grad()
    def outputs(self, rows: Tensor) -> Tensor:
        """In float64, so that no decision depends on the order or the number of rows."""
        return torch.cat([self._precise(block.double())[0] for block in rows.split(8192)])

    def decisive_scores(self, rows: Tensor, outputs: Tensor | None = None) -> np.ndarray:
        """What is compared with ``cut``."""
        outputs = self.outputs(rows) if outputs is None else outputs
        scores = compute_desired_log_odds(outputs, self.network.is_desired)
        return (scores + self.reject.offset(self.encoder, rows) if self.reject else scores).numpy()

    def predict(self, rows: Tensor) -> Prediction:
        outputs = self.outputs(rows)
        accepted = self.decisive_scores(rows, outputs) > self.cut
        is_desired = torch.tensor(self.network.is_desired)
        logits = outputs * is_desired if outputs.shape[1] == 1 else outputs
        # The likeliest class on the side of the decision, so that the two never disagree.
        other_side = is_desired != torch.from_numpy(accepted)[:, None]
        return Prediction(
            score=compute_desired_log_odds(outputs, self.network.is_desired).sigmoid().numpy(),
            accepted=accepted,
            classes=logits.masked_fill(other_side, -torch.inf).argmax(1).numpy(),
            probabilities=logits.softmax(1).numpy(),
        )

    def outcomes(self, table: pd.DataFrame) -> Outcomes:
        prediction = self.predict(torch.from_numpy(self.encoder.encode(table, ImputationLog())))
        return Outcomes(prediction.accepted, prediction.score)

    def approval_rate(self, rows: Tensor, weights: np.ndarray) -> float:
        return float(np.average(self.decisive_scores(rows) > self.cut, weights=weights))

    def held_at(self, approval_rate: float, rows: Tensor, weights: np.ndarray) -> Self:
        """The model with its scores shifted so that it accepts that share of ``rows``."""
        network = self.network.member(0)
        network.shift_scores(
            self.cut - find_cut(self.decisive_scores(rows), approval_rate, weights)
        )
        return replace(self, network=network)

    def with_features(self, features: Sequence[Feature]) -> Self:
        """The same decisions, with other constraints on counterfactuals."""
        return self.with_encoder(self.encoder.with_features(features))

    def with_encoder(self, encoder: Encoder) -> Self:
        """The same decisions from ``encoder``, which may have more flags or another layout.

        The CCHVAE is conditional on the fixed features, so it is lost if those change.
        """
        if encoder is self.encoder:
            return self
        indices, pool = torch.from_numpy(encoder.places_of(self.encoder)), self.pool
        if pool:
            rows = pool.rows.new_zeros(len(pool.rows), encoder.width)
            pool = replace(pool, rows=rows.index_copy_(1, indices, pool.rows))
        movable = [[c.name for c in e.scalars + e.blocks] for e in (encoder, self.encoder)]
        inputs = indices[: self.encoder.feature_width]
        return replace(
            self,
            encoder=encoder,
            network=self.network.with_inputs(inputs, encoder.feature_width),
            vae=self.vae if movable[0] == movable[1] else None,
            pool=pool,
        )

    @use_plain_torch()
    def with_training_rows(
        self,
        table: pd.DataFrame,
        target: pd.Series,
        seed: int = 0,
        weights: np.ndarray | None = None,
    ) -> Self:
        """The model with a pool drawn from these rows, and with a CCHVAE if it has none."""
        assert self.labels is not None
        rows = torch.from_numpy(self.encoder.encode(table, ImputationLog()))
        vae = self.vae or CCHVAE.fit(self.space, rows, seed, weights)
        return replace(self, pool=Pool.of(rows, self.labels.known_wanted(target), seed), vae=vae)

    def finder(self, device: torch.device | str = "cpu", *, seed: int = 0) -> CounterfactualFinder:
        """Searches against the deployed decision, on ``device``."""
        network = copy.deepcopy(self.network).to(device)

        def margin(points: Tensor) -> Tensor:
            margins = network.score(points)[0] - self.cut
            return margins + self.reject.offset(self.encoder, points) if self.reject else margins

        return CounterfactualFinder(
            self.space.to(torch.device(device)),
            _Deployed(margin, self.network, device)
            if isinstance(self.network, StackedMLP)
            else MarginDecision(margin),
            pool=self.pool.to(device) if self.pool else None,
            vae=copy.deepcopy(self.vae).to(device) if self.vae else None,
            seed=seed,
        )


class Deployable:
    """An estimator or a module of ours."""

    def deployed(self) -> Model:
        raise NotImplementedError


class _Deployed(MarginDecision):
    def __init__(self, margin: Margin, network: StackedMLP, device: torch.device | str) -> None:
        super().__init__(margin)
        self.network, self.device = network, device

    def structure(self, space: Space, people: Tensor, ids: Tensor) -> Structure:
        from fairtrain.recourse.exact.structure import Network

        if len(self.network.is_desired) > 2:
            raise FairtrainError("Method 'exact' needs a model with two classes.")
        first = copy.deepcopy(self.network.input_layer).double()
        layers = [
            (weights[0].double().numpy(), biases[0, 0].double().numpy())
            for weights, biases in zip(self.network.weights, self.network.biases, strict=True)
        ]
        network = Network(
            layers, np.zeros(len(people)), lambda rows: first(torch.from_numpy(rows)).numpy()
        )
        # The threshold, and any reject option, which reads only what nobody can change.
        margins = self.margin(people.to(self.device)).double().cpu().numpy()
        network = replace(network, offsets=margins - network.outputs(people.double().numpy()))
        if first.ramps is not None and first.ramp_sources is not None:
            ends, sources = first.ramps[:2].float().numpy(), first.ramp_sources.numpy()
            network.edges = {int(s): np.unique(ends[:, sources == s]) for s in np.unique(sources)}
        return network
