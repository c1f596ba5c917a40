"""From a table and settings to deployable candidates.

The command line and the estimators both come through :func:`train`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fairtrain.components import WITHOUT_GRADIENTS, replace_gradient_methods
from fairtrain.data.dataset import LabelledTable
from fairtrain.data.groups import NO_GROUPS
from fairtrain.deploy.model import Model
from fairtrain.errors import FairtrainError
from fairtrain.evaluation.evaluator import Evaluator
from fairtrain.evaluation.incumbent import Incumbent
from fairtrain.metrics.gain import TRUE_NEGATIVE_DISTANCE
from fairtrain.metrics.measurement import Metrics
from fairtrain.metrics.switch import resolve_named_groups
from fairtrain.precision import use_plain_torch
from fairtrain.recourse.searches import as_searches
from fairtrain.training.assembly import Member, StackPlan, check_parts
from fairtrain.training.data_modules import ACFDataModule, FairDataModule
from fairtrain.training.engine import resolve_device
from fairtrain.training.operating_point import as_models
from fairtrain.training.selection import Candidates, build_evaluator, select
from fairtrain.training.settings import Settings
from fairtrain.training.stacks import RunContext, Trained, train_members, train_references
from fairtrain.training.teacher import Teacher


@dataclass(frozen=True)
class Training:
    """A finished training. ``epochs`` has each member's number; a plain one's strength is None."""

    data: FairDataModule
    settings: Settings
    context: RunContext
    plan: StackPlan
    references: dict[int, Trained]
    candidates: Candidates
    epochs: dict[tuple[float | None, int], int]
    incumbent: Incumbent | None = None
    incumbent_validation: Metrics | None = None

    def evaluator(self, split: str, data: FairDataModule | None = None) -> Evaluator:
        return build_evaluator(
            data or self.data, split, self.settings, resolve_device(self.context.hardware)
        )


@use_plain_torch()
def train(
    dataset: LabelledTable,
    settings: Settings,
    context: RunContext,
    incumbent: Incumbent | None = None,
) -> Training:
    check_parts(settings)
    if not dataset.attributes and (settings.uses_chain or settings.needs_validation or incumbent):
        raise FairtrainError(NO_GROUPS)
    resolve_named_groups(settings.impact_against, dataset.attributes)
    device, data = resolve_device(context.hardware), build_data_module(dataset, settings)
    if incumbent:
        settings = _match_incumbent(incumbent, dataset, settings)
        data.teacher = Teacher.of(incumbent, dataset, data.encoder, data.rows["train"])
    plan = StackPlan([(s, settings.seed) for s in settings.strengths]).fitted(
        data, settings, device
    )
    epochs: dict[tuple[float | None, int], int] = {}
    if settings.uses_chain and not incumbent:
        unregularised = replace(settings, lambda_nawb=(0.0,))
        results = train_references(
            data.unweighted(), unregularised, context, replace(plan, plain=True)
        )
        epochs |= {(None, seed): result.epochs for seed, result in results.items()}
        plain = _build_references(results, data, settings, plan)
        plan = replace(plan, anchors=plain)
        if dataset.labels:
            rates = {
                seed: m.approval_rate(*data.weighted("train")) for (_, seed), m in plain.items()
            }
            plan = replace(plan, anchor_rates=rates)
    references, in_use = train_references(data, settings, context, plan), None
    if incumbent:
        evaluator = build_evaluator(data, "val", settings, device)
        in_use = evaluator.measure(incumbent)
        if incumbent.finder and plan.sampler:
            copy = _build_references(references, data, settings, plan)[0.0, settings.seed]
            leads = _compute_resistance_leads(in_use, evaluator.measure(copy), evaluator, settings)
            plan = replace(plan, resistance_leads=leads)
    members = train_members(data, settings, context, plan, references)
    epochs |= {member: result.epochs for member, result in members.items()}
    models = as_models(
        {m: result.network for m, result in members.items()}, data, settings, plan.vae
    )
    candidates = select(
        models, plan.anchors, data, settings, device,
        incumbent=in_use, validate=bool(context.directory or incumbent), progress=context.progress,
    )  # fmt: skip
    return Training(
        data, settings, context, plan, references, candidates, epochs, incumbent, in_use
    )


def _build_references(
    results: Mapping[int, Trained], data: FairDataModule, settings: Settings, plan: StackPlan
) -> dict[Member, Model]:
    networks = {(0.0, seed): result.network for seed, result in results.items()}
    return as_models(networks, data, settings, plan.vae)


def _match_incumbent(incumbent: Incumbent, dataset: LabelledTable, settings: Settings) -> Settings:
    """At the incumbent's approval rate, and with methods that can judge it too."""
    outcomes, methods = incumbent.outcomes_at(dataset.rows["train"]), settings.methods
    if "auc" in settings.budget and outcomes.score is None and outcomes.ranking is None:
        raise FairtrainError("The incumbent gives no scores, so max_auc_drop cannot be judged.")
    if finder := incumbent.finder:
        methods = methods if finder.decision.margin else replace_gradient_methods(methods)
        for method in as_searches(methods):
            finder.check(method)
    rate = float(np.average(outcomes.accepted, weights=dataset.weights_in("train")))
    return replace(settings, approval_rate=rate, threshold=None, methods=methods)


def _compute_resistance_leads(
    in_use: Metrics, copy: Metrics, evaluator: Evaluator, settings: Settings
) -> dict[str, float]:
    """For each search: how much farther out, in logs, the incumbent keeps the true negatives.

    That is beside its copy, which is what the penalty searches.
    """
    leads = {
        method: float(np.nan_to_num(np.log(in_use.draws[key][0] / copy.draws[key][0])))
        for method in evaluator.methods
        for key in [(method, "", TRUE_NEGATIVE_DISTANCE)]
    }
    usual = float(np.mean(list(leads.values())))
    names = [search.name for search in as_searches(settings.searches)]
    return {n: leads.get(n, leads.get(WITHOUT_GRADIENTS.get(n, n), usual)) for n in names}


def build_data_module(
    dataset: LabelledTable, settings: Settings, with_context: bool = False
) -> FairDataModule:
    options = ("batch_size", "reweight", "use_sensitive", "monotone", "task")
    return (ACFDataModule if settings.acf else FairDataModule)(
        dataset,
        **{name: getattr(settings, name) for name in options},
        with_context=with_context or settings.reject_option,
        random_state=settings.seed,
    )
