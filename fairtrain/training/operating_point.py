"""From trained networks to models that all accept the same share of people.

Accepting more people would shrink every NAWB without making anything fairer.
"""

import copy
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from torch import Tensor, nn

from fairtrain.data.weighting import count_effective_rows
from fairtrain.deploy.model import Model
from fairtrain.errors import FairtrainError
from fairtrain.metrics.approval import estimate_excess_approvals, find_corrected_cut, is_held
from fairtrain.nn.stack import Stack
from fairtrain.recourse.cchvae import CCHVAE
from fairtrain.recourse.cost import as_cost
from fairtrain.recourse.pool import Pool
from fairtrain.training.assembly import Member
from fairtrain.training.data_modules import FairDataModule
from fairtrain.training.settings import Settings


def as_models(
    networks: Mapping[Member, Stack], data: FairDataModule, settings: Settings, vae: CCHVAE | None
) -> dict[Member, Model]:
    """Each stack of one as a model on the CPU. References are at the chosen operating point."""
    dataset, pool, stored = data.dataset, None, settings.to_mapping()
    cost, vae = as_cost(settings.cost, settings.cost_weights), vae and _copy_to_cpu(vae)
    if dataset.labels:
        pool = Pool.of(data.rows["train"], dataset.desired_in("train"), settings.seed)
    models = {}
    for (strength, seed), trained in networks.items():
        network = _copy_to_cpu(trained)
        if not all(weights.isfinite().all() for weights in network.parameters()):
            raise FairtrainError("Training diverged. Lower learning_rate or lambda_nawb.")
        if not dataset.labels:
            network.rescale_outputs(*data.target_scale)
        model = Model(
            data.encoder, network, dataset.columns, dataset.target, dataset.labels,
            dataset.schema.sensitive, cost, cut=settings.cut, vae=vae, pool=pool,
            settings=stored | {"lambda_nawb": strength, "seed": seed, "n_seeds": 1},
            weight=dataset.weight,
        )  # fmt: skip
        if settings.approval_rate and not strength:
            scores = {
                s: (model.decisive_scores(rows), dataset.weights_in(s))
                for s, rows in data.rows.items()
                if s != "test"
            }
            wanted = data.teacher.accepts_unseen if data.teacher else None
            cut = find_corrected_cut(
                scores["train"], scores.get("val"), settings.approval_rate, wanted
            )
            model = replace(model, cut=cut)
        models[strength, seed] = model
    return models


def _copy_to_cpu[Module: nn.Module](module: Module) -> Module:
    return copy.deepcopy(module).cpu().float()


def hold_approval_rates(
    models: Mapping[Member, Model], data: FairDataModule, plain: Mapping[Member, Model]
) -> tuple[dict[Member, Model], dict[float, tuple[float, float]]]:
    """Shift every model to accept as many training rows as its seed's plain or reference model.

    A model can fit the penalty's rows too well, so the shift is then corrected on rows that the
    penalty never saw. Also returns, for each strength that misses, its rate and the wanted one.
    """
    if not data.dataset.labels:
        return dict(models), {}
    train, held, missed = data.weighted("train"), {}, dict[float, tuple[float, float]]()
    anchors = {seed: model for (strength, seed), model in (plain or models).items() if not strength}
    rates = {seed: anchor.approval_rate(*train) for seed, anchor in anchors.items()}
    for (strength, seed), model in models.items():
        if model is not (anchor := anchors[seed]):
            model = replace(model, cut=anchor.cut).held_at(rates[seed], *train)
            if is_held(
                rate := model.approval_rate(*train), rates[seed], count_effective_rows(train[1])
            ):
                model = _hold_rate(*data.unseen, model, anchor)
            else:
                missed.setdefault(strength, (rate, rates[seed]))
        held[strength, seed] = model
    return held, missed


def _hold_rate(rows: Tensor, weights: np.ndarray, model: Model, anchor: Model) -> Model:
    accepted, wanted = (each.decisive_scores(rows) > each.cut for each in (model, anchor))
    excess = estimate_excess_approvals(accepted, wanted, weights)
    rate = np.average(accepted, weights=weights)
    return model.held_at(rate - excess, rows, weights) if excess else model
