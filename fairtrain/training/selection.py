"""The candidates that training leaves, and the choice among them on validation rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch

from fairtrain.deploy.model import Model
from fairtrain.deploy.reject import RejectOption
from fairtrain.errors import warn
from fairtrain.evaluation.evaluator import Evaluator
from fairtrain.metrics.alternative import NEGLIGIBLE, compute_losses
from fairtrain.metrics.approval import is_one_sided
from fairtrain.metrics.bootstrap import RESAMPLES
from fairtrain.metrics.choice import Budget, compute_expected_losses, estimate_loss, find_least_gap
from fairtrain.metrics.measurement import Draws, Metrics, average_over_seeds
from fairtrain.penalty.objectives import as_objective
from fairtrain.progress import create_progress_bar
from fairtrain.recourse.searches import as_searches
from fairtrain.training.assembly import Member
from fairtrain.training.data_modules import FairDataModule
from fairtrain.training.operating_point import hold_approval_rates
from fairtrain.training.settings import Settings

EXPECTING_ROWS = 20_000
BANDS = (0.0, 0.1, 0.2, 0.4, 0.7, 1.2)  # of the reject option, in log-odds


@dataclass(frozen=True)
class Candidates:
    """Each strength's models, one for each seed.

    Attributes:
        plain: The references with the ACF chain switched off, if any of it is on.
        unheld: The strengths that miss the approval rate.
        validation: Each model's figures, if there was a choice to make or they were asked for.
        chosen: The strength with the least net gap left within the budget.
    """

    models: dict[float, list[Model]]
    plain: list[Model]
    unheld: frozenset[float]
    validation: dict[float, list[Metrics]]
    chosen: float

    @property
    def model(self) -> Model:
        """The first seed's model at the chosen strength."""
        return self.models[self.chosen][0]


def build_evaluator(
    data: FairDataModule,
    split: str,
    settings: Settings,
    device: torch.device,
    among: np.ndarray | slice = slice(None),
    resamples: int = RESAMPLES,
) -> Evaluator:
    """For the split's rows, or for those ``among`` them."""
    return Evaluator(
        data.dataset,
        data.dataset.rows[split][among],
        data.rows[split][among],
        # Burden on training rows would flatter: they are their own nearest neighbours.
        searches=() if split == "train" else as_searches(settings.methods),
        objective=as_objective(settings.objective),
        budget=settings.budget,
        seed=settings.seed,
        device=device,
        resamples=resamples,
    )


def select(
    trained: Mapping[Member, Model],
    plain: Mapping[Member, Model],
    data: FairDataModule,
    settings: Settings,
    device: torch.device,
    *,
    incumbent: Metrics | None = None,
    validate: bool = False,
    progress: bool = False,
) -> Candidates:
    """Hold the approval rates, add any reject option, and choose a strength.

    ``incumbent`` has the figures of any model in use, on the validation rows.
    """
    held, missed = hold_approval_rates(trained, data, plain)
    if data.dataset.labels:
        _warn_of_rates((plain or held)[0.0, settings.seed], data, missed)
    models = {s: [held[s, seed] for seed in settings.seeds] for s in settings.strengths}
    validation, chosen = {}, settings.lambda_nawb[0]
    if validate or settings.needs_validation:
        evaluator = build_evaluator(data, "val", settings, device)
    if settings.reject_option:
        models = _add_reject_options(models, data, evaluator, progress)
    if validate or len(settings.lambda_nawb) > 1:
        measured = evaluator.measure_all([model for seeds in models.values() for model in seeds])
        with create_progress_bar("Validating", len(models), "weight", progress) as bar:
            for strength, seeds in models.items():
                validation[strength] = list(islice(measured, len(seeds)))
                bar.update()
    if len(settings.lambda_nawb) > 1:
        strengths = [s for s in models if s == 0 or s not in missed]
        means = [average_over_seeds(validation[strength]) for strength in strengths]
        budget = evaluator.budget(means[0] | (in_use := incumbent.draws if incumbent else {}))
        expected = [
            _compute_expected_losses(models[s], models[0.0], data, budget) for s in strengths
        ]
        chosen = strengths[choose(evaluator, means, expected, in_use)]
    return Candidates(models, list(plain.values()), frozenset(missed), validation, chosen)


def choose(
    evaluator: Evaluator,
    candidates: Sequence[Draws],
    expected: Sequence[Mapping[str, float]],
    incumbent: Draws | None = None,
) -> int:
    """The position of the least net gap left within the budget. The first is the reference.

    ``expected`` has what each one is expected to lose beside it, which the labels may correct.
    """
    baseline = candidates[0] | (incumbent or {})
    budget = evaluator.budget(baseline)
    gaps = [evaluator.gains(draws, baseline)["net_gap_left"][0] for draws in candidates]
    lost = np.array(
        [
            [
                estimate_loss(own, thought[metric])
                for metric, own in compute_losses(draws, candidates[0], budget).items()
            ]
            for draws, thought in zip(candidates, expected, strict=True)
        ]
    )
    allowed = np.array(list(budget.values())) + 1e-9
    if incumbent:
        # First choice goes to those that as many test rows could show to be within the margin.
        behind = [own[0] for own in compute_losses(candidates[0], baseline, budget).values()]
        errors = [
            [own.std() for own in compute_losses(d, baseline, budget).values()] for d in candidates
        ]
        for total in (lost + behind + 2 * np.array(errors), lost + behind):
            if (is_allowed := (total <= allowed).all(1) & np.less(gaps, NEGLIGIBLE)).any():
                return find_least_gap(gaps, is_allowed)
    return find_least_gap(gaps, (lost <= allowed).all(1))


def _compute_expected_losses(
    models: Sequence[Model], references: Sequence[Model], data: FairDataModule, budget: Budget
) -> dict[str, float]:
    """By the references' probabilities on training rows, as means over the seeds."""
    rows, weights = data.weighted("train")
    apart = -(-len(rows) // EXPECTING_ROWS)
    rows, shares = rows[::apart], weights[::apart] / weights[::apart].sum()
    own, theirs = (
        np.array([model.decisive_scores(rows) - model.cut for model in each])
        for each in (models, references)
    )
    probabilities = np.array([model.predict(rows).score for model in references])
    points = compute_expected_losses(own, theirs, probabilities, shares)
    return {metric: float(points[metric].mean()) for metric in budget}


def _warn_of_rates(
    anchor: Model, data: FairDataModule, missed: Mapping[float, tuple[float, float]]
) -> None:
    if is_one_sided(rate := anchor.approval_rate(*data.weighted("train"))):
        warn(
            f"The reference {'accepts' if rate > 0.5 else 'rejects'} {'nearly ' * (0 < rate < 1)}"
            "every training row, so there is no trade-off to make. Set approval_rate to the share "
            "that you accept."
        )
    for strength, (rate, wanted) in missed.items():
        warn(
            f"At lambda_nawb={strength:g}, so many scores tie that {rate:.1%} are "
            f"accepted and not {wanted:.1%}. Its gap is not comparable."
        )


def _add_reject_options(
    models: Mapping[float, list[Model]], data: FairDataModule, evaluator: Evaluator, progress: bool
) -> dict[float, list[Model]]:
    """Give each model the band with the least net gap left on validation rows, within budget."""
    (rows, weights), dataset = data.weighted("train"), data.dataset
    desired = dataset.desired_in("train")
    desired_rows = rows[desired]
    sensitive = tuple(attribute.name for attribute in dataset.attributes)
    references = [evaluator.measure(model).draws for model in models[0.0]]
    banded: dict[float, list[Model]] = {strength: [] for strength in models}
    with create_progress_bar(
        "Choosing bands", len(references) * len(models), "model", progress
    ) as bar:
        for strength, seeds in models.items():
            for model, reference in zip(seeds, references, strict=True):
                rejected = ~model.predict(desired_rows).accepted
                option = RejectOption.fit(
                    data.encoder, sensitive, desired_rows, rejected, weights[desired]
                )
                rate = model.approval_rate(rows, weights)
                trials = [
                    replace(model, reject=replace(option, band=b)).held_at(rate, rows, weights)
                    for b in BANDS
                ]
                draws = [own.draws for own in evaluator.measure_all(trials)]
                banded[strength].append(trials[_select_best_band(evaluator, draws, reference)])
                bar.update()
    return banded


def _select_best_band(evaluator: Evaluator, bands: Sequence[Draws], reference: Draws) -> int:
    """By the labels alone, since a reference's probabilities know nothing of the groups."""
    budget = evaluator.budget(reference)
    gaps = [evaluator.gains(draws, reference)["net_gap_left"][0] for draws in bands]
    lost = [compute_losses(draws, reference, budget) for draws in bands]
    return find_least_gap(
        gaps, [all(own[m][0] <= budget[m] + 1e-9 for m in budget) for own in lost]
    )
