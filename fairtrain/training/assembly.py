"""The parts of one stack, made from a table and settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch

from fairtrain.deploy.model import Model
from fairtrain.nn.mlp import StackedMLP
from fairtrain.nn.modules import ModuleStack
from fairtrain.nn.monotone import MonotoneConstraint
from fairtrain.nn.stack import InputLayer, Stack
from fairtrain.penalty.burden import BurdenPenalty
from fairtrain.penalty.objectives import as_objective
from fairtrain.penalty.sampling import PenaltySampler, Population, require_trainable
from fairtrain.recourse.cchvae import CCHVAE
from fairtrain.recourse.cost import as_cost
from fairtrain.recourse.searches import as_searches
from fairtrain.recourse.space import Space
from fairtrain.training.data_modules import FairDataModule
from fairtrain.training.settings import Settings

Member = tuple[float, int]  # strength and seed


def build_space(
    data: FairDataModule, settings: Settings, device: torch.device | str = "cpu"
) -> Space:
    return Space(data.encoder, as_cost(settings.cost, settings.cost_weights), device)


def check_parts(settings: Settings) -> None:
    """Settings check names alone, as the objects' base classes are slow to import."""
    as_searches(settings.searches)
    as_searches(settings.methods)
    as_objective(settings.objective)
    as_cost(settings.cost)


@dataclass(frozen=True)
class StackPlan:
    """A stack's members, and what the stacks of one run share.

    Attributes:
        trained_references: By seed. With them there is no warm-up.
        anchors, anchor_rates: The plain models and, by seed, their approval rates. Without them,
            a member is held at its reference's rate.
        resistance_leads: By search: the log resistance to hold, if not 0.
        plain: Whether to leave ACF out.
        reads_context: Whether the members read the sensitive columns after the features.
        unsearched_epochs: Those after which validation runs no search.
    """

    members: Sequence[Member]
    vae: CCHVAE | None = None
    population: Population | None = None
    sampler: PenaltySampler | None = None
    trained_references: Mapping[int, Stack] = field(default_factory=dict)
    anchors: Mapping[Member, Model] = field(default_factory=dict)
    anchor_rates: Mapping[int, float] = field(default_factory=dict)
    resistance_leads: Mapping[str, float] = field(default_factory=dict)
    plain: bool = False
    reads_context: bool = False
    unsearched_epochs: tuple[int, ...] = ()

    def fitted(self, data: FairDataModule, settings: Settings, device: torch.device) -> Self:
        """With the CCHVAE and the sampler, where they are needed and lacking."""
        dataset, plan = data.dataset, self
        rows, weights = data.weighted("train")
        if not dataset.labels:
            return self
        if self.sampler is None and self.penalised:
            space, population = build_space(data, settings), self.population
            if population is None:
                desired, attributes = dataset.desired_in("train"), dataset.attributes_in("train")
                require_trainable(space, desired, attributes)
                reads_all = self.reads_context or settings.acf
                width = data.encoder.width if reads_all else data.encoder.feature_width
                population = Population.fit(
                    rows, width, desired, attributes, weights, settings.penalty, settings.seed
                )
            rate = settings.approval_rate or population.estimate_approval_rate(settings.threshold)
            sampler = PenaltySampler(
                population, space, settings.penalty, approval_rate=rate, holdout=data.holdout_mask,
                statistic=as_objective(settings.objective).statistic, seed=settings.seed,
            )  # fmt: skip
            plan = replace(plan, population=population, sampler=sampler)
        if self.vae is None:
            space = build_space(data, settings, device)
            vae = CCHVAE.fit(space, rows.to(device), settings.seed, weights).cpu()
            plan = replace(plan, vae=vae)
        return plan

    @property
    def seeds(self) -> list[int]:
        return [seed for strength, seed in self.members if not strength]

    @property
    def penalised(self) -> list[Member]:
        return [(strength, seed) for strength, seed in self.members if strength]

    @property
    def references(self) -> list[int]:
        """For each member, the index of its reference among the members."""
        return [self.members.index((0.0, seed)) for _, seed in self.members]

    def get_rates(self, settings: Settings, seeds: Sequence[int]) -> list[float] | None:
        """The approval rate of each of those ``seeds``, if it is set beforehand."""
        if self.anchor_rates:
            return [self.anchor_rates[seed] for seed in seeds]
        return [settings.approval_rate] * len(seeds) if settings.approval_rate else None

    def build_network(
        self, data: FairDataModule, settings: Settings, seeds: Sequence[int], blind: bool = False
    ) -> tuple[Stack, MonotoneConstraint | None]:
        """A ``blind`` network ignores any sensitive columns among its inputs."""
        rows, encoder, labels = data.rows["train"], data.encoder, data.dataset.labels
        width = encoder.width if self.reads_context else encoder.feature_width
        inputs = InputLayer.fit(rows, width, None if self.plain else data.effects)
        padding = 0, encoder.width - encoder.feature_width
        is_read = np.pad(encoder.is_read, padding, constant_values=True)
        for feature in data.dataset.schema.sensitive if blind else ():
            is_read[encoder.slices.get(feature.name, slice(0))] = False
        for buffer in (inputs.scale, inputs.shift):
            buffer *= torch.from_numpy(is_read[:width])
        is_desired = labels.is_desired if labels else ()
        share = data.dataset.desired_share if labels else 0.5
        if settings.network is not None:
            return ModuleStack(inputs, settings.network, is_desired, seeds).start_at(share), None
        if data.teacher is not None and inputs.effects is None:
            inputs = InputLayer(inputs.scale, inputs.shift, None, *data.teacher.ramps)
        network = StackedMLP.initialise(inputs, settings.hidden, is_desired, seeds, share)
        if not encoder.signs.any():
            return network, None
        signs = torch.from_numpy(np.pad(encoder.signs, padding))
        constraint = MonotoneConstraint(network, signs)
        constraint.initialise(network, rows)
        return network, constraint

    def build_penalty(self, data: FairDataModule, settings: Settings) -> BurdenPenalty | None:
        if self.sampler is None or not self.penalised:
            return None
        return BurdenPenalty(
            build_space(data, settings),
            self.sampler,
            self.vae,
            as_searches(settings.searches),
            as_objective(settings.objective),
            [self.seeds.index(seed) for _, seed in self.penalised],
            self.resistance_leads,
        )
