"""One pass over validation or test rows."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from fairtrain.nn.stack import Stack
from fairtrain.precision import use_plain_torch
from fairtrain.training import logged_metrics
from fairtrain.training.assembly import StackPlan
from fairtrain.training.data_modules import FairDataModule
from fairtrain.training.operating_point import as_models, hold_approval_rates
from fairtrain.training.selection import build_evaluator
from fairtrain.training.settings import Settings

THRESHOLD_ROWS = 4096  # of the training rows, which place the thresholds when no search runs
FEWEST_RESAMPLES = 2  # a curve has no interval


class MemberSource(Protocol):
    def score(self, rows: Tensor) -> Tensor: ...

    def member(self, index: int) -> Stack: ...


class HeldOutPass:
    """Gathers a stack's outputs batch by batch, and then measures each member."""

    def __init__(
        self, data: FairDataModule, settings: Settings, plan: StackPlan, network: MemberSource
    ) -> None:
        self.data, self.settings, self.plan, self.network = data, settings, plan, network
        self.batches: list[tuple[Tensor, Tensor, Tensor]] = []

    def add(self, scores: Tensor, losses: Tensor, positions: Tensor) -> None:
        self.batches.append((scores, losses, positions))

    def finish(self, tag: str, search: bool, all_alike: bool) -> logged_metrics.Figures:
        """``all_alike`` says that each member still equals its reference."""
        scores, losses, positions = (
            torch.cat(part, -1) for part in zip(*self.batches, strict=True)
        )
        dataset, rows = self.data.dataset, positions.cpu().numpy()
        weights = dataset.weights[rows]
        found = {f"task_loss/{tag}": np.average(losses.double().cpu().numpy(), 1, weights)}
        if search:
            return found | self._searched(rows, tag, all_alike, scores.device)
        if not dataset.labels:
            return found
        training, training_weights = self.data.weighted("train")
        apart = -(-len(training) // THRESHOLD_ROWS)
        cuts = logged_metrics.compute_held_cuts(
            self.network.score(training[::apart].to(scores)).double().cpu().numpy(),
            training_weights[::apart],
            self.plan.references,
            self.settings.cut,
            self.plan.get_rates(self.settings, [seed for _, seed in self.plan.members]),
        )
        attributes = [attribute.take(rows) for attribute in dataset.attributes]
        accepted, desired = scores.double().cpu().numpy() > cuts, dataset.desired[rows]
        return found | logged_metrics.measure_decisions(accepted, desired, weights, attributes, tag)

    @use_plain_torch()
    def _searched(
        self, rows: np.ndarray, tag: str, all_alike: bool, device: torch.device
    ) -> logged_metrics.Figures:
        """Of each member as it would be deployed now."""
        data, plan = self.data, self.plan
        split = next(name for name, own in data.dataset.rows.items() if rows[0] in own)
        among = np.flatnonzero(np.isin(data.dataset.rows[split], rows))
        evaluator = build_evaluator(data, split, self.settings, device, among, FEWEST_RESAMPLES)
        measured_as = plan.references if all_alike else range(len(plan.members))
        networks = {plan.members[i]: self.network.member(i) for i in dict.fromkeys(measured_as)}
        models = as_models(networks, data, self.settings, plan.vae)
        held, _ = hold_approval_rates(models, data, plan.anchors)
        metrics = dict(zip(held, evaluator.measure_all(list(held.values())), strict=True))
        measured = [metrics[plan.members[i]] for i in measured_as]
        return logged_metrics.collect_metrics(measured, plan.references, evaluator, tag)
