"""Train a network for each strength and seed, in as few stacks as memory allows."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback
from pytorch_lightning.loggers.logger import DummyLogger

from fairtrain.nn.stack import Stack
from fairtrain.training import engine
from fairtrain.training.assembly import Member, StackPlan
from fairtrain.training.data_modules import FairDataModule
from fairtrain.training.module import SETTINGS, FairModule
from fairtrain.training.settings import Hardware, Settings

STACK_BYTES = 2**29
MOST_MEMBERS = 256
POINTS_PER_ROW = 20  # about what the searches score for each searched row
CURVE_POINTS = 10  # of a curve that needs searches; also the members' number of epochs


@dataclass(frozen=True)
class RunContext:
    """Where to train, and what to show and keep on the way. With no directory, nothing is kept.

    ``extras`` makes the user's ``callbacks`` and ``logger`` for one stack.
    """

    hardware: Hardware = field(default_factory=Hardware)
    directory: Path | None = None
    progress: bool = False
    extras: Callable[[], dict[str, Any]] = dict
    title: str = "Training"


@dataclass(frozen=True)
class Trained:
    """A stack of one, and the epochs that it had. A callback may have stopped it early."""

    network: Stack
    epochs: int


def plan_stacks(settings: Settings, most: int) -> Iterator[list[Member]]:
    """Stacks of at most ``most`` members. Each holds the reference of each of its seeds."""
    others, seeds = settings.strengths[1:], settings.seeds
    for first in range(0, max(len(others), 1), most - 1):
        strengths = (0.0, *others[first : first + most - 1])
        n_seeds = most // len(strengths)
        for start in range(0, len(seeds), n_seeds):
            yield [(s, seed) for seed in seeds[start : start + n_seeds] for s in strengths]


def train_references(
    data: FairDataModule, settings: Settings, context: RunContext, plan: StackPlan
) -> dict[int, Trained]:
    """By seed. Their curves need searches only if no member is to follow."""
    most = context.hardware.max_members or _count_members_that_fit(data, settings, plan)
    stacks = [
        [(0.0, seed) for seed in seeds] for seeds in batched(settings.seeds, most, strict=False)
    ]
    every = context.hardware.search_every or max(settings.epochs // CURVE_POINTS, 1)
    if any(settings.lambda_nawb) and not context.hardware.search_every:
        every = settings.epochs
    kind, title = ("plain", "Plain model") if plan.plain else ("reference", "Reference")
    phase = _Phase(
        f"{kind}-{most}", title, settings.epochs, every, dict.fromkeys(settings.seeds, 0)
    )
    trained = _train_stacks(data, settings, context, plan, stacks, phase)
    return {seed: result for (_, seed), result in trained.items()}


def train_members(
    data: FairDataModule,
    settings: Settings,
    context: RunContext,
    plan: StackPlan,
    references: Mapping[int, Trained],
) -> dict[Member, Trained]:
    """Every member, the ``references`` included. It takes no more steps than they were given."""
    if not any(settings.lambda_nawb):
        return {(0.0, seed): result for seed, result in references.items()}
    step_count = min(settings.penalty.steps, settings.epochs * data.steps_per_epoch)
    epochs, hardware = min(CURVE_POINTS, step_count), context.hardware
    most = hardware.max_members or _count_members_that_fit(data, settings, plan)
    first_epochs = {seed: result.epochs for seed, result in references.items()}
    phase = _Phase(f"stack-{most}", context.title, epochs, hardware.search_every or 1, first_epochs)
    plan = replace(plan, trained_references={s: result.network for s, result in references.items()})
    data, stacks = (
        data.with_epoch_length(math.ceil(step_count / epochs)),
        plan_stacks(settings, most),
    )
    return _train_stacks(data, settings, context, plan, list(stacks), phase)


@dataclass(frozen=True)
class _Phase:
    """``first_epochs`` has, by seed, the number of epochs that came before it."""

    checkpoint_name: str
    title: str
    epochs: int
    search_every: int
    first_epochs: Mapping[int, int]


def _train_stacks(
    data: FairDataModule,
    settings: Settings,
    context: RunContext,
    plan: StackPlan,
    stacks: Sequence[list[Member]],
    phase: _Phase,
) -> dict[Member, Trained]:
    trained, directory = dict[Member, Trained](), context.directory
    for number, members in enumerate(stacks, 1):
        module = FairModule(
            data,
            **{name: getattr(settings, name) for name in SETTINGS},
            search_every=phase.search_every,
            random_state=settings.seed,
            # The last point of a curve is the final audit's.
            plan=replace(plan, members=members, unsearched_epochs=(phase.epochs,)),
        )
        title = phase.title + f" {number}/{len(stacks)}" * (len(stacks) > 1)
        callbacks: list[Callback] = [engine.EpochBar(title)] if context.progress else []
        if directory:
            from fairtrain.training.curves import Curves  # TensorBoard is slow to import

            callbacks.append(Curves(directory, plan.plain, phase.first_epochs))
        name, extras = f"{phase.checkpoint_name}-{number}.ckpt", context.extras()
        if extras.get("logger") and any(settings.lambda_nawb) and not plan.trained_references:
            extras["logger"] = DummyLogger()  # or one job would be two of the logger's runs
        engine.fit(
            module,
            epochs=phase.epochs,
            hardware=context.hardware,
            own_callbacks=callbacks,
            checkpoint=directory and directory / "checkpoints" / name,
            **extras,
        )
        epochs = math.ceil(module.schedule.step / data.steps_per_epoch)
        for (strength, seed), network in module.members().items():
            trained[strength, seed] = Trained(network, phase.first_epochs[seed] + epochs)
    return trained


def _count_members_that_fit(data: FairDataModule, settings: Settings, plan: StackPlan) -> int:
    network, _ = plan.build_network(data, settings, [0])
    weights = sum(weights.numel() for weights in network.parameters())
    # Each bias stands for a unit.
    units = data.encoder.width + sum(
        w.numel() for w in network.parameters() if w.squeeze().ndim < 2
    )
    sampled = settings.penalty.scored_rows + POINTS_PER_ROW * settings.penalty.searched_rows
    rows = min(data.batch_size, len(data.rows["train"])) + sampled
    # Adam keeps four numbers a weight; a pass and its gradients, about four a unit and row.
    return max(2, min(STACK_BYTES // (16 * (weights + units * rows)), MOST_MEMBERS))
