"""What an audit returns."""

import textwrap
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairtrain.data.declaration import as_tuple
from fairtrain.data.inference import require_columns
from fairtrain.data.labels import Labels
from fairtrain.data.schema import Feature
from fairtrain.data.tables import write_table
from fairtrain.errors import FairtrainError, format_values, warn
from fairtrain.evaluation.effects import Scorer
from fairtrain.evaluation.group_audit import GroupAudit
from fairtrain.files import require_empty_directory, stage_directory
from fairtrain.metrics import views
from fairtrain.metrics.measurement import compute_paired_change
from fairtrain.metrics.switch import compute_adverse_impact, count_gains_and_losses
from fairtrain.report import text
from fairtrain.report.data import ReportData, flatten_counterfactuals
from fairtrain.report.subgroups import Subgroups

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class AuditResult:
    """Labelled pandas tables, with 95% intervals in ``<metric>_low`` and ``<metric>_high``.

    ``rule`` is a sentence that says what share of the rows is accepted, and where.
    """

    def __init__(
        self,
        group_audit: GroupAudit,
        table: pd.DataFrame,
        labels: Labels,
        scorer: Scorer,
        notice: str | None,
        rule: str,
    ) -> None:
        self._group_audit, self._table = group_audit, table
        self._labels, self._notice = labels, notice
        self._scorer, self.rule = scorer, rule
        self.metrics = group_audit.measurement.table()

    @cached_property
    def overall(self) -> pd.DataFrame:
        """Accuracy, approval rate, AUC, and the shares with no recourse or with a reversal."""
        return views.pivot_overall(self.metrics)

    @cached_property
    def by_group(self) -> pd.DataFrame:
        """Counts, rates, burden, AWB and NAWB, by method, attribute and group."""
        return views.pivot_by_group(self.metrics)

    @cached_property
    def by_attribute(self) -> pd.DataFrame:
        """Gaps, ratios and the worst-off group, by method and attribute."""
        return views.pivot_by_attribute(self.metrics, self.by_group)

    @cached_property
    def by_method(self) -> pd.DataFrame:
        """With ``exact``: by what share each method's mean distance is over the least possible."""
        return views.pivot_by_method(self.metrics)

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """The worst-off group under each method, and whether the methods agree, by attribute."""
        return views.compute_agreement(self.by_attribute)

    @cached_property
    def changes(self) -> pd.DataFrame:
        """How often and how far each feature must change, by method, attribute and group."""
        return self._group_audit.changes()

    @cached_property
    def counterfactuals(self) -> pd.DataFrame:
        """Each false negative's counterfactual, by method and by the row's label in ``X``."""
        return self._group_audit.table(self._table)

    @property
    def cost(self) -> str:
        """The name of the cost under which the distances are measured."""
        return self._group_audit.space.cost.name

    @property
    def directions(self) -> dict[str, str]:
        """By feature: ``higher`` or ``lower`` is better, ``either`` way, or it is ``unclear``."""
        return self._group_audit.encoder.directions

    @property
    def features(self) -> tuple[Feature, ...]:
        """The model's features, with the constraints that the searches kept to."""
        return tuple(column.feature for column in self._group_audit.encoder.features)

    @cached_property
    def reversals(self) -> pd.Series:
        """By feature with a direction: the share of the rejected whom a worse value lets in."""
        shares = pd.Series(self._group_audit.reversals, name="reversal_share", dtype=float)
        return shares.rename_axis("feature")

    def subgroups(
        self, method: str | None = None, *, columns: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """``[rules, figures]``: short rules whose NAWB is well above the rest's, worst first.

        They are found on some of the rows, and confirmed and measured on the others. Each ``rule``
        works in ``X.query``. One that ``uses_inputs`` may only restate what the model does.

        Args:
            method: One of the audit's searches. By default ``gradient``, or else ``spheres``, or
                else the first.
            columns: Those of ``X`` that rules may use. By default, all. Identifiers, free text,
                dates and weights are never used.

        >>> import fairtrain
        >>> X, y, columns = fairtrain.load_dataset("compas")
        >>> def rule(rows):
        ...     return rows.priors_count < 3
        >>> result = fairtrain.audit(rule, X, y, X_train=X, y_train=y, methods=["nn"], **columns)
        >>> result.subgroups(columns=["race"]).rule.tolist()
        ['race == "African-American"']
        """
        table = self._table
        if columns is not None:
            if not (names := list(dict.fromkeys(map(str, as_tuple(columns))))):
                raise FairtrainError("columns is empty. Name those that rules may use.")
            require_columns(table, names)
            table = table[names]
        return Subgroups.of(self._group_audit, table, method).table

    def compare(self, baseline: AuditResult) -> pd.DataFrame:
        """The change from ``baseline`` to this model, with paired intervals."""
        if not isinstance(baseline, AuditResult):
            raise FairtrainError("The baseline must be another model's audit, of the same rows.")
        own, other = self._group_audit, baseline._group_audit
        if not (
            self._table.index.equals(baseline._table.index)
            and np.array_equal(own.cohort.desired, other.cohort.desired)
            and np.array_equal(own.cohort.weights, other.cohort.weights)
            and np.array_equal(own.cohort.bootstrap.blocks, other.cohort.bootstrap.blocks)
        ):
            raise FairtrainError(
                "Both audits must use the same rows, weights, person, desired outcome and "
                "random_state."
            )
        if not own.space.has_cost_of(other.space):
            raise FairtrainError(
                f"Both audits must use the same cost and weights, not {own.space.cost!r} and "
                f"{other.space.cost!r}. Give both the same cost and cost_weights."
            )
        theirs = {f.name: f.best for f in baseline.features if f.moves}
        if differ := [f.name for f in self.features if theirs.get(f.name, f.best) != f.best]:
            warn(
                f"The audits use different directions for {format_values(differ)}, so their "
                "distances differ by that too. Declare the same for both."
            )
        if len(own.encoder.features) != len(other.encoder.features):
            warn("The models have different numbers of features, so their NAWB differs in scale.")
        change = compute_paired_change(other.measurement, own.measurement)
        return change.set_index(["method", "attribute", "metric"])

    def adverse_impact(self, against: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """By attribute and group: its approval rate over another group's, with an interval.

        ``against`` names that group, as in ``{"sex": "Male"}``. By default it is the most approved.
        """
        audit = self._group_audit
        return compute_adverse_impact(audit.cohort, {"": audit.outcomes.accepted}, against).loc[""]

    def switch(self, baseline: AuditResult) -> pd.DataFrame:
        """By attribute and group: who gains and who loses if this model replaces ``baseline``."""
        self.compare(baseline)  # refuses audits that are not paired
        before, after = (each._group_audit.outcomes.accepted for each in (baseline, self))
        return count_gains_and_losses(self._group_audit.cohort, before, after)

    def figures(self) -> dict[str, Figure]:
        """By name: ``fnr``, ``burden``, ``plane``, ``nawb`` and, with scores, ``calibration``."""
        from fairtrain.report import figures

        return figures.draw_all(self._build_report_data())

    def save(
        self,
        directory: str | Path,
        baseline: AuditResult | None = None,
        *,
        impact_against: Mapping[str, Any] | None = None,
    ) -> Path:
        """Write ``report.html``, the tables and the figures into a new or empty directory."""
        from fairtrain.report import figures, pages

        directory, report_data = (
            require_empty_directory(Path(directory)),
            self._build_report_data(baseline, impact_against),
        )
        scorers = {"baseline": baseline._scorer} if baseline else {}
        report_data = report_data.with_effects(
            scorers | {"model": self._scorer}, self._group_audit, self._table
        )
        drawn = figures.draw_all(report_data)
        with stage_directory(directory) as scratch:
            write_table(self.metrics, scratch / "metrics.csv")
            write_table(
                flatten_counterfactuals(self.counterfactuals), scratch / "counterfactuals.csv"
            )
            write_table(self.changes.reset_index(), scratch / "changes.csv")
            if baseline:
                write_table(self.compare(baseline).reset_index(), scratch / "comparison.csv")
                write_table(self.switch(baseline).reset_index(), scratch / "switch.csv")
            write_table(report_data.impact.reset_index(), scratch / "impact.csv")
            for name, figure in drawn.items():
                figures.save_png(figure, scratch / f"{name}.png")
            subgroups = Subgroups.of(self._group_audit, self._table)
            pages.write_report(report_data, subgroups, scratch / "report.html")
        return directory

    def summary(self, baseline: AuditResult | None = None) -> str:
        report_data = self._build_report_data(baseline)
        rule = textwrap.fill(self.rule, text.WIDTH)
        directions = text.format_directions(report_data.features)
        return f"{rule}\n\n{directions}\n\n{text.format_summary(report_data)}"

    def _build_report_data(
        self, baseline: AuditResult | None = None, against: Any = None
    ) -> ReportData:
        group_audits = {"model": self._group_audit}
        if baseline:
            self.compare(baseline)  # refuses audits that are not paired
            group_audits = {"baseline": baseline._group_audit, **group_audits}
        return ReportData.of(
            group_audits, self._table, self._labels, self._notice, against=against, rule=self.rule
        )

    __str__ = summary
