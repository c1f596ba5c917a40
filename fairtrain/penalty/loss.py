"""``NAWBLoss``: the regulariser for your own network and training loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, Unpack

import pandas as pd
import torch
from torch import Tensor, nn

from fairtrain.checks import Count, Flag, Seed, check, check_operating_point
from fairtrain.components import DEFAULT_SEARCHES
from fairtrain.data.dataset import LabelledTable
from fairtrain.data.declaration import Columns, Declaration
from fairtrain.data.encoding import Encoder
from fairtrain.data.frames import as_table, as_target
from fairtrain.data.labels import Labels
from fairtrain.errors import FairtrainError, warn
from fairtrain.metrics.approval import find_corrected_cut
from fairtrain.nn.external import compute_module_log_odds, require_logits, use_eval_mode
from fairtrain.penalty.burden import POINTS_PER_NAT, BurdenPenalty
from fairtrain.penalty.config import PenaltyConfig, as_config
from fairtrain.penalty.objectives import Objective, as_objective
from fairtrain.penalty.sampling import (
    PenaltySampler,
    Population,
    build_holdout_mask,
    require_trainable,
)
from fairtrain.precision import use_default_dtype, use_plain_torch
from fairtrain.recourse.cchvae import CCHVAE
from fairtrain.recourse.cost import Cost, as_cost
from fairtrain.recourse.decision import MarginDecision
from fairtrain.recourse.pool import sample_rows
from fairtrain.recourse.reversals import (
    TRIED_FOR_REVERSALS,
    compute_reversal_shares,
    find_reversals,
)
from fairtrain.recourse.searches import Search, as_searches
from fairtrain.recourse.space import Space
from fairtrain.recourse.weights import as_weights


@dataclass(frozen=True)
class _SingleStack:
    """A user's network as a stack of one."""

    network: nn.Module
    labels: Labels

    def score(self, rows: Tensor) -> Tensor:
        return compute_module_log_odds(self.network, rows.reshape(-1, rows.shape[-1]), self.labels)[
            None
        ]

    def member(self, index: int) -> Self:
        return self


class NAWBLoss(nn.Module):
    """A penalty on unequal NAWB, to add to any loss of a network that reads :attr:`inputs`.

    It samples the training rows itself, so a call needs only the network. That maps
    ``[n, n_inputs]`` to one logit a row, or to one for each class.

    Args:
        X, y: The training rows, whose ``columns`` are described as for
            :class:`~fairtrain.FairClassifier`. The other settings are that class's too.
        sample_weight: For the penalty and the threshold. Weigh your own loss likewise.
        approval_rate: The share of rows to accept. By default, that of an unregularised MLP.
        warmup: This many first calls return 0. The network as it is then becomes the
            reference of the gap and the guards, so it should have learnt the task roughly.

    Attributes:
        inputs: ``X``, encoded, as ``[n, n_inputs]``.
        targets: For two classes, 1.0 for the class that a single logit scores: class 1 if the
            labels are 0 and 1, else the desired one. For more, positions in ``classes``.

    >>> import fairtrain
    >>> X, y, columns = fairtrain.load_dataset("compas")
    >>> nawb = NAWBLoss(X, y, **columns, searches=["gradient"])
    >>> net = nn.Linear(nawb.n_inputs, 1)
    >>> task = nn.functional.binary_cross_entropy_with_logits(net(nawb.inputs)[:, 0], nawb.targets)
    >>> (task + 0.5 * nawb(net)).backward()
    >>> nawb.score(net, X[:3]).shape
    torch.Size([3])
    """

    inputs: Tensor
    targets: Tensor
    call_count: Tensor

    @use_plain_torch()
    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        use_sensitive: bool = False,
        cost: Cost | str = "hybrid",
        cost_weights: Mapping[str, float] | None = None,
        monotone: bool = True,
        objective: Objective | str = "gap",
        searches: Sequence[Search | str] = DEFAULT_SEARCHES,
        penalty: PenaltyConfig | Mapping[str, Any] | None = None,
        approval_rate: float | None = None,
        warmup: int = 100,
        random_state: int = 0,
        **columns: Unpack[Columns],
    ) -> None:
        super().__init__()
        declared, config = Declaration.from_keywords(columns), as_config(penalty)
        chosen, minimised = as_searches(searches), as_objective(objective)
        charged = as_cost(cost, as_weights(cost_weights))
        check_operating_point(approval_rate, None)
        monotone, seed = (
            check("monotone", monotone, Flag),
            check("random_state", random_state, Seed),
        )
        self.warmup = check("warmup", warmup, Count)
        target = as_target(y, X)
        dataset = LabelledTable.build(
            as_table(X), target, declared,
            sample_weight=sample_weight, use_sensitive=use_sensitive, monotone=monotone,
        )  # fmt: skip
        if not dataset.weights.all():
            raise FairtrainError("NAWBLoss needs every weight above 0. Leave the other rows out.")
        self._weights = dataset.weights
        assert dataset.labels is not None
        self.labels = dataset.labels.as_targets()
        self.classes = self.labels.classes
        self.encoder = Encoder.fit(dataset.table, dataset.schema, weights=dataset.weights)
        self.n_inputs, targets = self.encoder.width, torch.from_numpy(self.labels.codes(target))
        inputs = torch.from_numpy(self.encoder.encode(dataset.table))
        self.register_buffer(
            "targets", targets.float() if len(self.classes) == 2 else targets, persistent=False
        )

        space = Space(self.encoder, charged)
        desired, weights = dataset.desired, dataset.weights
        require_trainable(space, desired, dataset.attributes)
        population = Population.fit(
            inputs, self.n_inputs, desired, dataset.attributes, weights, config, seed
        )
        self.approval_rate = approval_rate or population.estimate_approval_rate()
        self._space, self._seed, self._unseen = space, seed, build_holdout_mask(len(inputs), seed)
        sampler = PenaltySampler(
            population, space, config, statistic=minimised.statistic,
            approval_rate=self.approval_rate, holdout=self._unseen, seed=seed,
        )  # fmt: skip
        needs_vae = any("vae" in search.needs for search in chosen)
        vae = CCHVAE.fit(space, inputs, seed, weights) if needs_vae else None
        self.penalty = BurdenPenalty(space, sampler, vae, chosen, minimised, references=[0])
        self.register_buffer("inputs", inputs, persistent=False)
        self.register_buffer("call_count", torch.tensor(0))

    def encode(self, X: Any) -> Tensor:
        """``[n, n_inputs]``: other rows, as the network reads them."""
        return torch.from_numpy(self.encoder.encode(as_table(X))).to(self.inputs)

    def forward(self, network: nn.Module) -> Tensor:
        """The penalty, a scalar."""
        if self.inputs.dtype != torch.float32:
            raise FairtrainError("Leave NAWBLoss in float32. It converts rows for your network.")
        if not torch.is_grad_enabled():  # as in validation, which must not change the training
            return self.penalty.value[0] / POINTS_PER_NAT
        step, stack = int(self.call_count) - self.warmup, _SingleStack(network, self.labels)
        self.call_count += 1
        if step < 0:  # there is no graph yet, but backward() must still work
            return self.inputs.new_zeros((), requires_grad=True)
        if step == 3 * self.warmup:  # a new network's logits are all small
            require_logits(self.score(network))
        with use_eval_mode(network), use_default_dtype(torch.float32):
            if step == 0:
                self.penalty.set_reference(stack, 0.0, [self.approval_rate])
            search = step % self.penalty.config.search_interval == 0
            return self.penalty(stack, search).penalty[0] / POINTS_PER_NAT

    @torch.no_grad()
    def score(self, network: nn.Module, X: Any = None) -> Tensor:
        """``[n]``: the log-odds of a desired outcome, for ``X`` or for the training rows."""
        rows = self.inputs if X is None else self.encode(X)
        with use_eval_mode(network):
            return torch.cat(
                [compute_module_log_odds(network, block, self.labels) for block in rows.split(8192)]
            )

    def threshold(self, network: nn.Module) -> float:
        """The :meth:`score` above which the network accepts its share of the training rows.

        If the rows that the penalty never saw miss that share beyond noise, they decide instead.
        """
        return self._cut(self.score(network))

    def _cut(self, training_scores: Tensor) -> float:
        scores = training_scores.double().cpu().numpy()
        unseen = scores[self._unseen], self._weights[self._unseen]
        return find_corrected_cut((scores, self._weights), unseen, self.approval_rate)

    def predict(self, network: nn.Module, X: Any) -> Tensor:
        """``[n]``: whether each row of ``X`` is accepted. Warns if the network has reversals."""
        cut = self._cut(scores := self.score(network))
        if (shares := self._reversals(network, scores, cut)).any():
            worst = ", ".join(f"{name} ({share:.1%})" for name, share in shares[shares > 0].items())
            warn(f"The network accepts rejected training rows once a feature gets worse: {worst}.")
        return self.score(network, X) > cut

    def reversals(self, network: nn.Module) -> pd.Series:
        """By feature: the share of the rejected training rows that a worse value lets in.

        Your network cannot be made monotone, so check this before you deploy it.
        """
        scores = self.score(network)
        return self._reversals(network, scores, self._cut(scores))

    @use_plain_torch()
    def _reversals(self, network: nn.Module, scores: Tensor, cut: float) -> pd.Series:
        rejected = (scores <= cut).nonzero()[:, 0].cpu().numpy()
        tried = sample_rows(rejected, self._seed, TRIED_FOR_REVERSALS)
        people = self.inputs[tried]
        decision = MarginDecision(
            lambda rows: compute_module_log_odds(network, rows, self.labels) - cut
        )
        space = self._space.to(people.device)
        with use_eval_mode(network):
            admitted = find_reversals(space, decision, people, torch.arange(len(people)))
        shares = pd.Series(
            compute_reversal_shares(admitted if len(tried) else {}, self._weights[tried]),
            name="reversal_share",
            dtype=float,
        )
        return shares.rename_axis("feature")
