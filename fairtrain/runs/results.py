"""Measure a run's candidates on every split, and lay the results out as its tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fairtrain.data.weighting import is_weighted
from fairtrain.evaluation.effects import Scorer
from fairtrain.evaluation.evaluator import ACCURACY, Evaluator
from fairtrain.evaluation.group_audit import GroupAudit
from fairtrain.metrics import views
from fairtrain.metrics.alternative import Estimate, compute_losses, compute_worst_nawb
from fairtrain.metrics.approval import find_cut
from fairtrain.metrics.bootstrap import compute_interval, suppress_nan_warnings
from fairtrain.metrics.choice import Budget, find_pareto_front
from fairtrain.metrics.gain import average_defined, compute_ratio
from fairtrain.metrics.measurement import COLUMNS, Draws, Metrics, average_over_seeds
from fairtrain.progress import create_progress_bar
from fairtrain.report.data import ReportData, flatten_counterfactuals, join_columns
from fairtrain.report.subgroups import Subgroups
from fairtrain.report.tables import KIND_ORDER
from fairtrain.training.frontier import Curve
from fairtrain.training.pipeline import Training

# The do-nothing control lowers the reference's threshold until this share of its training
# false negatives is left.
CONTROL_SHARES = (0.85, 0.7, 0.5)


@dataclass(eq=False)
class Entry:
    """One candidate over the seeds. A plain model, a control or an incumbent has no ``strength``.

    One that is not ``requested`` only shows the trade-off, and is measured on test rows alone, by
    its own ``evaluator`` if it reads other columns.
    """

    kind: str
    strength: float
    models: Sequence[Any]
    measured: dict[str, list[Metrics]] = field(default_factory=dict)
    group_audit: GroupAudit | None = None  # of the first seed on test rows, if it is shown
    requested: bool = True
    is_rate_held: bool = True
    evaluator: Evaluator | None = None


class RunResults:
    """``entries`` are all candidates. Those that are ``shown`` are audited in full.

    ``folds`` are the results whose test rows it covers: itself, unless it is pooled.
    """

    def __init__(self, training: Training, curves: Sequence[Curve] = ()) -> None:
        self.folds = [self]
        self.training, self.dataset = training, training.data.dataset
        candidates, incumbent = training.candidates, training.incumbent
        self.evaluators = {split: training.evaluator(split) for split in self.dataset.rows}
        self.test_table = self.dataset.table.iloc[self.dataset.rows["test"]]
        trained = {
            strength: Entry(
                "trained",
                strength,
                models,
                {"val": [*candidates.validation[strength]]},
                is_rate_held=strength not in candidates.unheld,
            )
            for strength, models in candidates.models.items()
        }
        self.reference, self.saved = trained[0.0], trained[candidates.chosen]
        self.in_use: Entry | None = None
        self.baseline = self.reference
        extra = [entry for curve in curves for entry in self._build_entries(curve)]
        if incumbent and training.incumbent_validation:
            measured = {"val": [training.incumbent_validation]}
            self.in_use = Entry("incumbent", np.nan, [incumbent], measured)
            self.entries = [self.in_use, *trained.values(), *extra]
            first = {"incumbent": self.in_use} if incumbent.finder else {"copy": self.reference}
            self.shown = first | {"trained": self.saved}
            return
        plain = [Entry("plain", np.nan, candidates.plain)] if candidates.plain else []
        self.baseline = plain[0] if plain else self.reference
        self.entries = [*plain, *trained.values(), *extra, *self._controls()]
        self.shown = {"plain": plain[0]} if plain else {}
        self.shown |= {"reference": self.reference, "trained": self.saved}
        if self.saved is self.reference:
            del self.shown["reference" if plain else "trained"]

    def _build_entries(self, curve: Curve) -> Iterator[Entry]:
        training = self.training
        evaluator = None if curve.data is training.data else training.evaluator("test", curve.data)
        for weight, models in curve.models.items():
            yield Entry(
                curve.kind, weight, models,
                requested=False, is_rate_held=weight not in curve.unheld, evaluator=evaluator,
            )  # fmt: skip

    def measure(self, keep_outcomes: bool = False) -> Self:
        """To ``keep_outcomes`` of the test rows lets folds be pooled."""
        for entry in self.entries if keep_outcomes else ():
            (entry.evaluator or self.evaluators["test"]).cohort.keeps_outcomes = True
        with create_progress_bar("Testing", 2, "split", self.training.context.progress) as bar:
            for entry in dict.fromkeys(self.shown.values()) if self.dataset.labels else ():
                entry.group_audit = self.evaluators["test"].audit(entry.models[0])
                entry.measured["test"] = [entry.group_audit.measurement]
            for split, evaluator in self.evaluators.items():
                entries = [entry for entry in self.entries if entry.requested or split == "test"]
                for other in dict.fromkeys(entry.evaluator for entry in entries):
                    own = [entry for entry in entries if entry.evaluator is other]
                    self._measure(own, split, other or evaluator)
                bar.update(split != "val")
        return self

    def _measure(self, entries: Sequence[Entry], split: str, evaluator: Evaluator) -> None:
        """Whatever is not measured yet."""
        waiting = [
            (entry, model)
            for entry in entries
            for model in entry.models[len(entry.measured.setdefault(split, [])) :]
        ]
        ours = evaluator.measure_all([model for e, model in waiting if e is not self.in_use])
        for entry, model in waiting:
            measured = evaluator.measure(model) if entry is self.in_use else next(ours)
            entry.measured[split].append(measured)

    @property
    def budget(self) -> Budget:
        return self.evaluators["val"].budget(self._baseline("val"))

    def _baseline(self, split: str) -> Draws:
        """The incumbent's figures. The plain model or the reference has any that it lacks."""
        own = self.in_use.measured[split][0].draws if self.in_use else {}
        return average_over_seeds(self.baseline.measured[split]) | own

    def _controls(self) -> Iterator[Entry]:
        if self.dataset.labels:
            desired = self.dataset.desired_in("train")
            rows, weights = (
                self.training.data.rows["train"][desired],
                self.dataset.weights_in("train")[desired],
            )
            scores = [(model, model.decisive_scores(rows)) for model in self.reference.models]
            for share in CONTROL_SHARES:
                moved = [
                    replace(
                        m,
                        cut=find_cut(
                            s, 1 - share * (s <= m.cut) @ weights / weights.sum(), weights
                        ),
                    )
                    for m, s in scores
                ]
                yield Entry("control", np.nan, moved, requested=False)

    def report_data(self) -> ReportData:
        notice = self.saved.models[0].legal_notice
        if self.dataset.labels is None:
            return ReportData.of_regression(
                {n: e.measured["test"][0] for n, e in self.shown.items()}, notice
            )
        group_audits = {name: e.group_audit for name, e in self.shown.items() if e.group_audit}
        in_use, incumbent, past = self.in_use, self.training.incumbent, None
        if in_use and incumbent and not incumbent.finder:
            past = (
                incumbent.outcomes.accepted[self.evaluators["test"].positions],
                in_use.measured["test"][0],
            )
        report_data = ReportData.of(
            group_audits, self.test_table, self.dataset.labels, notice, budget=self.budget,
            against=self.training.settings.impact_against, past=past,
            rule=f"The model in use accepts where {incumbent.rule}." if incumbent else "",
        )  # fmt: skip
        own = self.reference.measured["test"][0].draws
        if in_use:
            lost = compute_losses(own, in_use.measured["test"][0].draws, self.budget)
            copy_lost = {metric: Estimate.of(lost[metric]) for metric in lost}
            report_data = replace(
                report_data, copy_lost=copy_lost, keeps_copy=self.saved is self.reference
            )
        elif len(self.shown) == 1 and len(self.training.candidates.models) > 1:
            report_data = report_data.judged(own, own)  # no candidate was chosen
        fold, names = self.folds[0], list(self.shown)
        scorers = {name: fold._scorer(fold.shown[name]) for name in (names[0], names[-1])}
        subject = fold.shown[names[-1]].group_audit
        assert subject is not None
        return report_data.with_effects(scorers, subject, fold.test_table)

    def _scorer(self, entry: Entry) -> Scorer:
        model = entry.models[0]
        if entry is self.in_use:
            return model.scorer.take(self.dataset.rows["test"])
        return Scorer(self.test_table[model.encoder.inputs], model.outcomes)

    def subgroups(self) -> Subgroups | None:
        """Of the saved model, on its own test rows. A regression has none."""
        if (audit := self.folds[0].saved.group_audit) is None:
            return None
        return Subgroups.of(audit, self.folds[0].test_table[list(self.dataset.columns)])

    def metrics(self) -> pd.DataFrame:
        """The plain model's rows, or an incumbent's, have a blank ``lambda_nawb``."""
        seeds = self.training.settings.seeds
        parts = [
            measurement.table().assign(lambda_nawb=entry.strength, seed=seed, split=split)
            for entry in self.entries
            if entry.requested
            for split in self.evaluators
            for seed, measurement in zip(seeds, entry.measured[split], strict=False)
        ]
        return pd.concat(parts)[["lambda_nawb", "seed", "split", *COLUMNS]].replace("", None)

    def _stored(self) -> list[Entry]:
        return [entry for entry in dict.fromkeys(self.shown.values()) if entry.kind != "plain"]

    def predictions(self) -> pd.DataFrame:
        evaluator, parts = self.evaluators["test"], []
        groups = pd.DataFrame(
            {a.name: np.array(a.groups, object)[a.codes] for a in evaluator.attributes}
        )
        for entry in self._stored():
            columns = {"lambda_nawb": entry.strength, "row": self.test_table.index}
            if entry.group_audit:
                outcomes, label = entry.group_audit.outcomes, self.dataset.desired_in("test")
                columns |= {
                    "label": label * 1,
                    "score": np.nan if outcomes.score is None else outcomes.score,
                    "decision": outcomes.accepted * 1,
                }
            else:
                score = entry.models[0].outputs(evaluator.rows)[:, 0].numpy()
                columns |= {"label": evaluator.y, "score": score, "decision": np.nan}
            if is_weighted(self.dataset.weights):
                columns["weight"] = evaluator.weights
            parts.append(join_columns(pd.DataFrame(columns), groups))
        return pd.concat(parts)

    def counterfactuals(self) -> pd.DataFrame:
        return pd.concat(
            flatten_counterfactuals(
                entry.group_audit.table(self.test_table), lambda_nawb=entry.strength
            )
            for entry in self._stored()
            if entry.group_audit
        )

    @suppress_nan_warnings()
    def frontier(self) -> pd.DataFrame:
        """Means over seeds. A blank method is the mean over the methods."""
        records = []
        for split in ("val", "test"):
            reference, methods = self._baseline(split), self.evaluators[split].methods
            first = self.in_use if "incumbent" in self.shown else self.baseline
            assert first is not None
            table, names = first.measured[split][0].table(), self.evaluators[split].names
            is_clear = {m: views.has_clear_gap(table, names, method=m) for m in ("", *methods)}
            for entry in sorted(
                (e for e in self.entries if split in e.measured), key=_get_sort_key
            ):
                draws = (
                    reference if entry is self.in_use else average_over_seeds(entry.measured[split])
                )
                flags = {"rate_held": entry.is_rate_held, "requested": entry.requested}
                records += [
                    self._point(entry, split, method, draws, reference)
                    | {"reference_gap_is_clear": clear, **flags}
                    for method, clear in is_clear.items()
                ]
        frontier = pd.DataFrame(records)
        candidate = frontier.lambda_nawb.where(frontier.requested)
        judged = frontier.query(
            "split == 'val' and method == '' and model == 'trained' and rate_held"
        )
        front = judged.lambda_nawb[
            find_pareto_front(judged.accuracy.to_numpy(), judged.net_gap_left.to_numpy())
        ]
        return frontier.assign(
            pareto=candidate.isin(front), chosen=candidate == self.saved.strength
        )

    def _point(
        self, entry: Entry, split: str, method: str, draws: Draws, reference: Draws
    ) -> dict[str, object]:
        evaluator, unknown = self.evaluators[split], np.nan * draws[ACCURACY]
        methods = [method] if method else evaluator.methods
        worst = [compute_worst_nawb(own, methods, evaluator.names) for own in (draws, reference)]
        figures = {
            "approval_rate": draws["", "", "approval_rate"],
            "accuracy": draws[ACCURACY],
            "accuracy_change": draws[ACCURACY] - reference[ACCURACY],
            "gap": evaluator.gap(draws, method),
            **evaluator.gains(draws, reference, method),
            "auc": draws.get(("", "", "auc"), unknown),
            "bad_rate": draws["", "", "bad_rate"],
            "fnr_gap": average_defined([draws["", name, "fnr_gap"] for name in evaluator.names]),
            "worst_nawb": worst[0],
            "worst_nawb_ratio": compute_ratio(*worst),
        }
        if entry is self.in_use:  # what it lacks of its own is not the copy's
            own = entry.measured[split][0].draws
            lacking = (
                []
                if entry.group_audit
                else ["gap", "worst_nawb", "worst_nawb_ratio", *evaluator.gains(draws, draws)]
            )
            figures |= dict.fromkeys(lacking + ["auc"] * (("", "", "auc") not in own), unknown)
        record = {
            "model": entry.kind,
            "lambda_nawb": entry.strength,
            "split": split,
            "method": method,
        }
        for name, values in figures.items():
            low, high = map(float, compute_interval(values))
            record |= {name: values[0], f"{name}_low": low, f"{name}_high": high}
        return record


def _get_sort_key(entry: Entry) -> tuple[int, float]:
    return KIND_ORDER[entry.kind], float(np.nan_to_num(entry.strength))
