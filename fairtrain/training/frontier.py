"""The models that show a run's trade-off. They are measured, and never chosen or saved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from fairtrain.deploy.model import Model
from fairtrain.penalty.objectives import as_objective
from fairtrain.precision import use_plain_torch
from fairtrain.training.assembly import StackPlan
from fairtrain.training.data_modules import FairDataModule
from fairtrain.training.engine import resolve_device
from fairtrain.training.operating_point import as_models, hold_approval_rates
from fairtrain.training.pipeline import Training, build_data_module
from fairtrain.training.settings import AUTO_STRENGTHS, Hardware, Settings
from fairtrain.training.stacks import RunContext, train_members, train_references

MAX_CURVE_POINTS = 5  # of group_aware and fnr_penalty


@dataclass(frozen=True)
class Curve:
    """By ``lambda_nawb``, a model for each seed. The ``unheld`` miss the approval rate."""

    kind: str
    data: FairDataModule
    models: dict[float, list[Model]]
    unheld: frozenset[float]


def extend_weights(requested: Sequence[float]) -> list[float]:
    """With one step of a factor of 4 below and two above, within the range that ``auto`` tries.

    >>> extend_weights([0.5]), extend_weights([1, 16])
    ([0.125, 0.5, 2.0, 8.0], [0.25, 1, 16])
    """
    positive = [weight for weight in requested if weight]
    steps = min(positive) / 4, max(positive) * 4, max(positive) * 16
    added = [w for w in steps if w <= max(AUTO_STRENGTHS) and (w > steps[0] or w >= 0.1)]
    return sorted([*positive, *added])


@use_plain_torch()
def train_frontier(training: Training) -> list[Curve]:
    """The reject option has none, since each of its models needs a band that is chosen for it."""
    settings = training.settings
    if not any(settings.lambda_nawb) or settings.reject_option:
        return []
    return [_train_curve(training, *variant) for variant in _list_variants(training)]


def _list_variants(training: Training) -> Iterator[tuple[str, FairDataModule, Settings, StackPlan]]:
    data, settings, plan = training.data, training.settings, training.plan
    weights = extend_weights(settings.lambda_nawb)
    if added := [weight for weight in weights if weight not in settings.lambda_nawb]:
        yield "trained", data, replace(settings, lambda_nawb=tuple(added)), plan
    indices = np.linspace(0, len(weights) - 1, MAX_CURVE_POINTS).round().astype(int)
    settings = replace(settings, lambda_nawb=tuple(weights[index] for index in indices))
    plan = replace(plan, sampler=None)
    if not (settings.use_sensitive or settings.acf):
        aware = build_data_module(data.dataset, settings, with_context=True)
        aware.teacher = data.teacher
        yield "group_aware", aware, settings, replace(plan, population=None, reads_context=True)
    if as_objective(settings.objective).statistic != "fnr":
        yield "fnr_penalty", data, replace(settings, objective="equal_opportunity"), plan


def _train_curve(
    training: Training, kind: str, data: FairDataModule, settings: Settings, plan: StackPlan
) -> Curve:
    hardware = Hardware(accelerator=training.context.hardware.accelerator)
    context = RunContext(hardware, progress=training.context.progress, title=f"Frontier, {kind}")
    plan, references = plan.fitted(data, settings, resolve_device(hardware)), training.references
    if plan.reads_context and settings.network is not None:  # a user's module cannot be widened
        references = train_references(data, settings, context, plan)
    elif plan.reads_context:
        features = torch.arange(data.encoder.feature_width)
        references = {
            seed: replace(own, network=own.network.with_inputs(features, data.encoder.width))
            for seed, own in references.items()
        }
    members = train_members(data, settings, context, plan, references)
    networks = {member: result.network for member, result in members.items() if member[0]}
    anchors = zip(settings.seeds, training.candidates.models[0.0], strict=True)
    held, missed = hold_approval_rates(
        as_models(networks, data, settings, plan.vae),
        data,
        plan.anchors or {(0.0, seed): model for seed, model in anchors},
    )
    models = {w: [held[w, seed] for seed in settings.seeds] for w in settings.lambda_nawb}
    return Curve(kind, data, models, frozenset(missed))
