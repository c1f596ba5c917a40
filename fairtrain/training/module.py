"""The LightningModule: one step trains every member of a stack on the same batch."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau

from fairtrain.checks import Count, check
from fairtrain.components import DEFAULT_SEARCHES, SEARCHES, check_name, to_plain_data
from fairtrain.deploy.model import Deployable, Model
from fairtrain.errors import FairtrainError
from fairtrain.nn.external import use_eval_mode
from fairtrain.nn.mlp import compute_default_weight_decay
from fairtrain.nn.modules import ModuleStack, NetworkFactory
from fairtrain.nn.stack import Stack, compute_desired_log_odds
from fairtrain.penalty.burden import POINTS_PER_NAT, BurdenPenalty
from fairtrain.penalty.config import PenaltyConfig
from fairtrain.penalty.guards import compute_reversal_loss
from fairtrain.penalty.objectives import Objective
from fairtrain.precision import use_plain_torch
from fairtrain.recourse.cost import Cost
from fairtrain.recourse.searches import Search
from fairtrain.training import logged_metrics, losses
from fairtrain.training.assembly import Member, StackPlan, check_parts
from fairtrain.training.batches import HeldOutBatch, TrainingBatch
from fairtrain.training.callbacks import (
    get_monitored_tags,
    reset_best_scores,
    restart_weight_averaging,
    set_base_rates,
)
from fairtrain.training.data_modules import FairDataModule
from fairtrain.training.held_out import HeldOutPass
from fairtrain.training.operating_point import as_models
from fairtrain.training.schedule import Schedule
from fairtrain.training.selection import select
from fairtrain.training.settings import Settings

# The constructor's arguments that are settings. The data module holds the others.
SETTINGS = (
    "lambda_nawb", "network", "hidden", "searches", "methods", "cost", "cost_weights", "objective",
    "penalty", "max_accuracy_drop", "max_auc_drop", "max_bad_rate_rise",
    "approval_rate", "threshold", "n_seeds", "learning_rate", "weight_decay",
)  # fmt: skip


class FairModule(LightningModule, Deployable):
    """A network that trains against unequal burden, beside its unregularised reference.

    There is one *member* for each ``lambda_nawb`` and seed, the reference's 0 included. The warm-up
    trains the references; every other member then starts as a copy of its own, which is frozen.

    Args:
        data: The table, which the Trainer must be given too.
        network: ``network(n_inputs, n_outputs)`` makes an ``nn.Module`` from standardised rows
            ``[n, n_inputs]`` to logits ``[n, n_outputs]``. By default, a monotone MLP.
        optimizer: From the parameters to an optimiser. By default, AdamW at ``learning_rate``.
        scheduler: From that optimiser to a scheduler, which steps after each epoch, or to
            Lightning's dict for one. By default the rate falls to 0 by the end of each phase.
        search_every: Validation runs the searches after every so many epochs.
        plan: For a run that is divided into several stacks.

    The other arguments are those of :class:`~fairtrain.FairClassifier`. ``docs/lightning.md`` lists
    what is logged.

    >>> import fairtrain, pytorch_lightning as pl
    >>> X, y, columns = fairtrain.load_dataset("compas")
    >>> data = fairtrain.FairDataModule(X, y, **columns)
    >>> module = FairModule(data, lambda_nawb=0.5, searches=["nn"], methods=["nn"])
    >>> pl.Trainer(max_epochs=2, barebones=True).fit(module, data)
    >>> fairtrain.FairClassifier.from_module(module).predict(X[:2]).shape
    (2,)
    """

    is_logged = True  # logging takes a twentieth of a run, so it is off where nothing reads it
    strengths: Tensor  # of the penalised members

    @use_plain_torch()
    def __init__(
        self,
        data: FairDataModule,
        lambda_nawb: float | Sequence[float] | Literal["auto"] | None = None,
        *,
        network: NetworkFactory | None = None,
        hidden: Sequence[int] = Settings.hidden,
        searches: Sequence[Search | str] = DEFAULT_SEARCHES,
        methods: Sequence[Search | str] = SEARCHES,
        cost: Cost | str = Settings.cost,
        cost_weights: Mapping[str, float] | None = None,
        objective: Objective | str = "gap",
        penalty: PenaltyConfig | Mapping[str, Any] | None = None,
        max_accuracy_drop: float | None = None,
        max_auc_drop: float | None = None,
        max_bad_rate_rise: float | None = None,
        approval_rate: float | None = None,
        threshold: float | None = None,
        n_seeds: int = 1,
        learning_rate: float = Settings.learning_rate,
        weight_decay: float | None = None,
        optimizer: Callable[[Iterable[nn.Parameter]], Optimizer] | None = None,
        scheduler: Callable[[Optimizer], Any] | None = None,
        search_every: int = 1,
        random_state: int = 0,
        plan: StackPlan | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in SETTINGS}
        super().__init__()
        if not isinstance(data, FairDataModule):
            raise FairtrainError(f"data must be a FairDataModule, not a {type(data).__name__}.")
        settings = Settings.from_mapping(given | data.options | {"seed": random_state})
        check_parts(settings)
        if settings.needs_validation and not plan:
            data.split("val")  # a choice needs these rows; better to say so before training
        members = [(strength, seed) for seed in settings.seeds for strength in settings.strengths]
        self.data, self.settings, self.plan = data, settings, plan or StackPlan(members)
        self.make_optimizer, self.make_scheduler = optimizer, scheduler
        self.search_every = check("search_every", search_every, Count)
        self._record(optimizer=optimizer, scheduler=scheduler, search_every=self.search_every)

        plan = self.plan
        has_members = any(settings.lambda_nawb)
        is_blind = (data.teacher is None and has_members) or plan.reads_context
        self.reference, self.constraint = plan.build_network(data, settings, plan.seeds, is_blind)
        self.penalised: Stack | None = None
        if plan.penalised:
            self.penalised, _ = plan.build_network(data, settings, [s for _, s in plan.penalised])
        if plan.trained_references:
            for index, seed in enumerate(plan.seeds):
                self.reference.load_member(index, plan.trained_references[seed])
            self.reference.requires_grad_(False)
        self.schedule = Schedule(
            0 if plan.trained_references else None if plan.penalised else math.inf
        )
        self.penalty: BurdenPenalty | None = None
        self.vae: nn.Module | None = None
        self.figures: logged_metrics.Figures = {}
        self.weight_decay = settings.weight_decay or 0.0
        strengths = torch.tensor([strength for strength, _ in plan.penalised])
        self.register_buffer("strengths", strengths, persistent=False)

    def _record(self, **others: Any) -> None:
        """As plain data, so that a checkpoint opens without pickle."""
        stored = self.settings.to_mapping()
        kept = {name: stored[name] for name in SETTINGS} | {"random_state": stored["seed"]}
        self.save_hyperparameters(kept | to_plain_data(others))

    def forward(self, rows: Tensor) -> Tensor:
        """Every member's logits ``[members, n, outputs]``, from encoded rows ``[n, width]``."""
        with use_eval_mode(self.reference) if self.schedule.is_warm else nullcontext():
            outputs = [self.reference(rows)]
        if self.penalised is not None and self.schedule.is_warm:
            outputs.append(self.penalised(rows))
        return torch.cat(outputs)[self._get_stack_indices()]

    def score(self, rows: Tensor) -> Tensor:
        """``[members, n]``: the log-odds of a desired outcome."""
        return compute_desired_log_odds(self(rows), self.reference.is_desired)

    def member(self, index: int) -> Stack:
        """A frozen copy of one member. During the warm-up, that is its reference."""
        index = self._get_stack_indices()[index]
        if self.penalised is None or index < len(self.reference):
            return self.reference.member(index)
        return self.penalised.member(index - len(self.reference))

    def _get_stack_indices(self) -> list[int]:
        """Where each member is, among the references followed by the penalised members."""
        plan = self.plan
        stacked = [(0.0, seed) for seed in plan.seeds] + plan.penalised
        indices = {member: index for index, member in enumerate(stacked)}
        return [indices[strength * self.schedule.is_warm, seed] for strength, seed in plan.members]

    # What is fitted before training

    @use_plain_torch()
    def prepare(self, device: torch.device) -> None:
        """Fit the CCHVAE and the regulariser's sampler, once."""
        if self.vae is None:
            self.plan = self.plan.fitted(self.data, self.settings, device)
            self.vae, self.penalty = (
                self.plan.vae,
                self.plan.build_penalty(self.data, self.settings),
            )
            self.to(self.device, self.dtype)

    def setup(self, stage: str) -> None:
        if (given := self.trainer.datamodule) not in (None, self.data):  # type: ignore[attr-defined]
            self._require_same_rows(getattr(given, "identity", None), "The Trainer's data module")
        self.data.trainer = self.trainer
        self.prepare(self.trainer.strategy.root_device)
        restart_weight_averaging(self.trainer, self, stage)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["fairtrain_data"] = self.data.identity

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._require_same_rows(checkpoint.get("fairtrain_data"), "The checkpoint's data")
        self.prepare(torch.device("cpu"))

    def _require_same_rows(self, identity: str | None, whose: str) -> None:
        if identity != self.data.identity:
            raise FairtrainError(
                f"{whose} differs from the module's in rows, columns or split, so it is encoded "
                "in another way. For new rows, use FairClassifier.from_module(module)."
            )

    # Training

    def configure_optimizers(self) -> OptimizerLRScheduler:
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        make_optimizer = check_name("optimizer", self.make_optimizer, ())
        optimizer = (make_optimizer or self._adam)(weights)
        if make_scheduler := check_name("scheduler", self.make_scheduler, ()):
            scheduler = make_scheduler(optimizer)
            if isinstance(scheduler, ReduceLROnPlateau):
                scheduler = {"scheduler": scheduler, "monitor": "loss/val"}
            return {"optimizer": optimizer, "lr_scheduler": scheduler}
        falling = LambdaLR(optimizer, lambda _: self.schedule.rate_factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": falling, "interval": "step"}}

    def _adam(self, weights: list[nn.Parameter]) -> Optimizer:
        """With the table's weight decay, which would not suit another optimiser."""
        if self.settings.weight_decay is None:
            sizes = len(self.data.rows["train"]), self.data.encoder.feature_width
            self.weight_decay = compute_default_weight_decay(*sizes)
        # Lightning's Tuner sets it there.
        self.settings = replace(self.settings, learning_rate=self.hparams["learning_rate"])
        # Under mixed precision, Lightning cannot clip a fused optimiser's gradients.
        is_fused = not (self._trainer and self._trainer.gradient_clip_val)
        return torch.optim.Adam(weights, self.settings.learning_rate, (0.9, 0.99), fused=is_fused)

    def on_train_start(self) -> None:
        trainer, rate = self.trainer, self.hparams["learning_rate"]
        if rate != self.settings.learning_rate:  # LearningRateFinder has set it
            self.settings = replace(self.settings, learning_rate=rate)
            set_base_rates(trainer, rate)
        steps_per_epoch = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
        self.schedule.plan(trainer.estimated_stepping_batches - self.global_step, steps_per_epoch)
        if self.penalty is not None:
            self.penalty.rank, self.penalty.world_size = self.global_rank, trainer.world_size

    def on_train_epoch_start(self) -> None:
        # The task's loss and the penalty, of the references and then of the penalised members.
        self._totals, self._batch_count = self.strengths.new_zeros(2, len(self.plan.members)), 0

    @property
    def is_warming_up(self) -> bool:
        """Whether there is a penalty that has yet to act."""
        return self.penalised is not None and not self.schedule.is_warm

    def task_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """``[members, n]``, from ``[members, n, outputs]``. Override it for another loss."""
        return losses.compute_task_losses(outputs, targets, self.settings.task == "regression")

    def on_train_batch_start(self, batch: TrainingBatch, index: int) -> None:
        """All that needs the host, so that the step itself can be traced whole."""
        if self.is_warming_up and self.schedule.step >= self.schedule.warmup:
            self.start_members()
            restart_weight_averaging(self.trainer, self)
            reset_best_scores(self.trainer)
            self._totals[0, len(self.reference) :] = self._totals[0, self._seed_indices]
        if isinstance(stack := self._trained_stack, ModuleStack):
            stack.step = self.schedule.step * self.trainer.accumulate_grad_batches + index
        self._batch_count += 1

    @use_plain_torch()
    def start_members(self) -> None:
        """End the warm-up: copy each reference into its members, and measure it for the penalty."""
        assert self.penalised is not None and self.penalty is not None
        for index, reference_index in enumerate(self._seed_indices):
            self.penalised.load_member(index, self.reference.member(reference_index))
        rates = self.plan.get_rates(self.settings, self.plan.seeds)
        with use_eval_mode(self.reference):
            self.penalty.set_reference(self.reference, self.settings.cut, rates)
        self.schedule.is_warm = True

    @property
    def _seed_indices(self) -> list[int]:
        return [self.plan.seeds.index(seed) for _, seed in self.plan.penalised]

    @property
    def _trained_stack(self) -> Stack:
        return self.reference if self.penalised is None or self.is_warming_up else self.penalised

    @property
    def _idle_parameters(self) -> list[nn.Parameter]:
        idle = self.reference if self.schedule.is_warm else self.penalised
        return [] if idle is None else [p for p in idle.parameters() if p.requires_grad]

    def training_step(self, batch: TrainingBatch, index: int) -> Tensor:
        rows, targets, weights = batch
        stack, penalty = self._trained_stack, self.penalty
        outputs = stack(rows).to(weights)
        if penalty is None or not self.schedule.is_warm:
            loss = self.task_losses(outputs, targets) @ weights
            self._totals[0, : len(loss)] += loss.detach()
        else:
            loss = self._compute_member_losses(penalty, outputs, batch, index)
        total = loss.sum() + self._compute_reversal_loss(rows)
        if penalty is not None and penalty.world_size > 1:  # DDP expects every parameter's gradient
            total = total + 0 * sum(weights.sum() for weights in self._idle_parameters)
        return total

    def _compute_member_losses(
        self, penalty: BurdenPenalty, outputs: Tensor, batch: TrainingBatch, index: int
    ) -> Tensor:
        (rows, targets, weights), config, first = batch, penalty.config, len(self.reference)
        with torch.no_grad(), use_eval_mode(self.reference):
            reference_outputs = self.reference(rows).to(weights)
            self._totals[0, :first] += self.task_losses(reference_outputs, targets) @ weights
            self._totals[0, first:] += self.task_losses(outputs, targets) @ weights
        targets = losses.build_distillation_targets(reference_outputs[penalty.references])
        distillation = self.task_losses(outputs, targets) @ weights
        with use_eval_mode(self._trained_stack), torch.autocast(self.device.type, enabled=False):
            # An epoch starts with a search, so that a resumed run repeats itself.
            terms = penalty(self._trained_stack, search=index % config.search_interval == 0)
        weighted = self.strengths * terms.penalty
        self._totals[1, first:] += weighted.detach()
        calibration = config.calibration_weight * (1 + self.strengths) * terms.miscalibration
        points = terms.accuracy + weighted + calibration
        return points / POINTS_PER_NAT + config.distillation_weight * distillation

    def _compute_reversal_loss(self, rows: Tensor) -> Tensor | float:
        """A user's network is not monotone by construction, so it pays for any reversal."""
        stack, encoder = self._trained_stack, self.data.encoder
        weight = self.settings.penalty.reversal_weight
        if not (isinstance(stack, ModuleStack) and weight and encoder.signs.any()):
            return 0.0
        rng = np.random.default_rng([self.settings.seed, self.schedule.step, 3])
        draws = rows.new_tensor(rng.random((2, len(rows))))
        with use_eval_mode(stack):
            return weight * compute_reversal_loss(stack.score, encoder, rows, draws).sum()

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        for weights in self._idle_parameters:  # or an optimiser's momentum would move them
            weights.grad = None

    def update(self, optimizer: Any, closure: Any) -> None:
        """One step, with AdamW's decoupled decay while the references learn from labels.

        With our MLP and searches, its shapes are fixed and no value leaves the device.
        """
        if not self.schedule.is_warm:
            self.reference.scale_parameters(1 - optimizer.param_groups[0]["lr"] * self.weight_decay)
        optimizer.step(closure=closure)
        if self.constraint is not None:
            self.constraint.project(self._trained_stack)

    def optimizer_step(self, epoch: int, index: int, optimizer: Any, closure: Any = None) -> None:
        self.update(optimizer, closure)
        if self.is_warming_up:
            reset_best_scores(self.trainer)
        self.schedule.step += 1

    def on_train_epoch_end(self) -> None:
        totals = self.trainer.strategy.reduce(self._totals) / max(self._batch_count, 1)
        task, penalty = totals[:, self._get_stack_indices()].double().cpu().numpy()
        self._report({"loss/train": task} | ({"loss/penalty": penalty} if self.penalty else {}))

    # Validation and test

    def on_validation_start(self) -> None:
        self._held_out = HeldOutPass(self.data, self.settings, self.plan, self)
        if self.is_warming_up and self.trainer.state.fn == "fit":
            reset_best_scores(self.trainer)

    def on_test_start(self) -> None:
        self._held_out = HeldOutPass(self.data, self.settings, self.plan, self)

    def validation_step(self, batch: HeldOutBatch, index: int) -> None:
        rows, targets, positions = batch
        outputs = self(rows).to(rows)
        scores = compute_desired_log_odds(outputs, self.reference.is_desired)
        self._held_out.add(scores, self.task_losses(outputs, targets), positions)

    def test_step(self, batch: HeldOutBatch, index: int) -> None:
        self.validation_step(batch, index)

    def on_validation_epoch_end(self) -> None:
        trainer, epoch = self.trainer, self.current_epoch + 1
        is_due = epoch % self.search_every < (trainer.check_val_every_n_epoch or 1)
        is_due &= epoch not in self.plan.unsearched_epochs
        is_due |= any(map(logged_metrics.NEEDS_SEARCH.match, get_monitored_tags(trainer)))
        if not trainer.sanity_checking:
            self._finish_pass("val", search=is_due or trainer.state.fn != "fit")

    def on_test_epoch_end(self) -> None:
        self._finish_pass("test", search=True)

    def _finish_pass(self, split: str, search: bool) -> None:
        found = self._held_out.finish(split, search, all_alike=self.is_warming_up)
        changes = np.zeros(len(self.plan.members))
        if self.penalty is not None:
            points = self.strengths * (self.penalty.value - self.penalty.reference_value)
            changes[len(self.reference) :] = points.double().cpu().numpy() / POINTS_PER_NAT
        total = found[f"task_loss/{split}"] + changes[self._get_stack_indices()]
        self._report(found | {f"loss/{split}": total})

    def _report(self, found: logged_metrics.Figures) -> None:
        """Keep each member's figures, and log their means over the members that were asked for."""
        self.figures |= found
        if not self.is_logged:
            return
        asked = [strength in self.settings.lambda_nawb for strength, _ in self.plan.members]
        # A run trains its references in a stack of their own.
        means = np.array(list(found.values()))[:, asked if any(asked) else slice(None)].mean(1)
        logged = dict(zip(found, torch.from_numpy(means).float(), strict=True))
        self.log_dict(logged, sync_dist=self.trainer.world_size > 1)

    # Prediction

    def members(self) -> dict[Member, Stack]:
        """By strength and seed: a frozen copy of each member."""
        return {member: self.member(i) for i, member in enumerate(self.plan.members)}

    @use_plain_torch()
    def deployed(self) -> Model:
        """At the reference's approval rate; of several strengths, the best on validation rows."""
        if not self.schedule.step or self.is_warming_up:
            raise FairtrainError(
                f"The module has taken {self.schedule.step} steps, and is not past its warm-up, "
                "so the regulariser has not acted. Train it for longer, or take a later checkpoint."
            )
        self.prepare(self.device)
        epochs = math.ceil(self.schedule.step / self.data.steps_per_epoch)
        settings = replace(self.settings, epochs=epochs)
        models = as_models(self.members(), self.data, settings, self.plan.vae)
        return select(models, {}, self.data, settings, self.device).model

    def on_predict_start(self) -> None:
        self._deployed = self.deployed()

    def predict_step(self, batch: Tensor | Sequence[Tensor], *_: int) -> dict[str, Any]:
        """The deployed model's ``score``, ``decision`` and ``prediction``, each ``[n]``."""
        model, rows = self._deployed, (batch if isinstance(batch, Tensor) else batch[0]).cpu()
        if model.labels is None:
            return {"prediction": model.outputs(rows)[:, 0]}
        result = model.predict(rows)
        return {
            "score": torch.from_numpy(result.score),
            "decision": torch.from_numpy(result.accepted),
            "prediction": np.array(model.labels.classes)[result.classes],
        }
