"""A finished training as people read it: the verdict, every candidate, and the page."""

import platform
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import pandas as pd

from fairtrain import __version__
from fairtrain.data.tables import write_table
from fairtrain.files import require_empty_directory, stage_directory
from fairtrain.report import answer, tables, text, tradeoff
from fairtrain.report.answer import METRICS
from fairtrain.report.data import ReportData
from fairtrain.report.subgroups import Subgroups
from fairtrain.runs.results import RunResults

LIBRARIES = ("torch", "pytorch-lightning", "numpy", "pandas", "scikit-learn", "hydra-core")


@dataclass(frozen=True, repr=False)
class Review:
    """The model that was kept, beside the one in use, on test rows. Print it, or :meth:`save` it.

    Attributes:
        frontier: Every candidate, on validation and test rows, as a run's ``frontier.csv``.
        metrics: Every figure of each, as ``metrics.csv``.
    """

    report_data: ReportData
    subgroups: Subgroups | None
    about: dict[str, Any]
    metrics: pd.DataFrame
    frontier: pd.DataFrame | None
    can_add_folds: bool = False

    @classmethod
    def of(
        cls, results: RunResults, name: str, warnings: list[str], can_add_folds: bool = False
    ) -> Self:
        report_data = results.report_data()
        verdict = report_data.judgement.verdict if report_data.judgement else None
        about = {
            "dataset": name,
            **_build_run_record(results),
            "verdict": verdict,
            "warnings": warnings,
        }
        frontier = results.frontier() if results.dataset.labels else None
        return cls(
            report_data, results.subgroups(), about, results.metrics(), frontier, can_add_folds
        )

    @property
    def verdict(self) -> str | None:
        """``"fairer alternative"``, ``"none found"`` or ``"too few rows"``."""
        return self.about["verdict"]

    @property
    def candidates(self) -> pd.DataFrame:
        """By name: each one's figures on the test rows, over all methods."""
        assert self.frontier is not None
        rows = self.frontier.query("split == 'test' and method == ''")
        names = tables.get_candidate_names(rows).rename("candidate")
        return rows.drop(columns=["split", "method"]).set_axis(names)

    @property
    def switch(self) -> pd.DataFrame | None:
        """By attribute and group: who gains and who loses, and their true outcomes."""
        return self.report_data.switch

    @property
    def impact(self) -> pd.DataFrame:
        """By model, attribute and group: the adverse impact ratio, with its interval."""
        return self.report_data.impact

    def summary(self, brief: bool = False) -> str:
        """The answer and the trade-off. Unless ``brief``, the figures by group follow."""
        report_data, rows = self.report_data, f"{self.about['rows']['test']:,} test rows"
        details = f"On {rows}:\n\n{text.format_summary(report_data)}"
        if self.frontier is None or report_data.judgement is None:
            return details
        baseline = answer.get_baseline_name(report_data)
        legend = (
            f"On {rows}, at the {report_data.cost} cost, net gap and worst NAWB over {baseline}'s:"
        )
        parts = [
            text.wrap_sentences([self.answer[0], " ".join(self.answer[1:])]),
            f"{legend}\n{text.as_text(tradeoff.build_table(self.frontier), index_names=True)}",
            text.wrap_sentences(
                [*self.curve_sentences, *filter(None, [report_data.rule, report_data.notice])]
            ),
        ]
        if not brief:
            parts += [
                details,
                text.wrap_sentences([self.about["choice"]]),
                text.format_decision(report_data, with_answer=False),
            ]
        return "\n\n".join(filter(None, parts))

    __str__ = summary

    @property
    def answer(self) -> list[str]:
        """The verdict in words, with what would settle it."""
        lead = f"{answer.get_question(self.report_data)} {answer.get_headline(self.report_data)}"
        return [lead, *answer.describe_answer(self.report_data), *self._advice]

    @property
    def _advice(self) -> list[str]:
        is_open = self.verdict == "too few rows" and self.can_add_folds
        return ["To test on every row, set n_folds=5."] if is_open else []

    @property
    def curve_sentences(self) -> list[str]:
        if self.frontier is None:
            return []
        is_blind = self.report_data.notice is None
        return tradeoff.describe_curves(self.frontier, self.report_data.attributes, is_blind)

    def save(self, directory: str | Path) -> Path:
        """Write ``report.html`` and the tables into a new or empty directory."""
        with stage_directory(directory := require_empty_directory(Path(directory))) as scratch:
            self.write(scratch)
        return directory

    def write(self, directory: Path, config: str = "") -> None:
        from fairtrain.report import figures, frontier, pages  # Matplotlib is slow to import

        report_data, drawn = self.report_data, None
        write_table(self.metrics, directory / "metrics.csv")
        if self.frontier is not None:
            drawn = frontier.draw_run_frontier(self.frontier)
            write_table(self.frontier.replace("", None), directory / "frontier.csv")
            figures.save_png(drawn.figure, directory / "frontier.png")
            named = {"changes": report_data.changes, "impact": self.impact, "switch": self.switch}
            for name, table in named.items():
                if table is not None:
                    write_table(table.reset_index(), directory / f"{name}.csv")
        run = pages.RunPage(
            self.about, config, self.frontier, drawn, self.curve_sentences, self._advice
        )
        pages.write_report(report_data, self.subgroups, directory / "report.html", run)


def _describe_choice(results: RunResults) -> str:
    settings, candidates = results.training.settings, results.training.candidates
    said = f"The saved model has lambda_nawb={candidates.chosen:g} and seed {settings.seed}."
    if len(results.folds) > 1:
        said += f" It is the first of {len(results.folds)} folds', whose test rows are pooled."
    if len(settings.lambda_nawb) == 1:
        return said
    margins = " and ".join(f"{p:.2g} point(s) in {METRICS[m]}" for m, p in results.budget.items())
    said += f" It was chosen on validation rows, by net gap left and a budget of {margins}"
    return said + ", of those that hold the approval rate" * bool(candidates.unheld) + "."


def _build_run_record(results: RunResults) -> dict[str, Any]:
    training, candidates = results.training, results.training.candidates
    data, settings, model = training.data, training.settings, candidates.model
    quality = model.vae and model.vae.reconstruction(model.space, data.rows["val"])
    budget = dict(results.budget) if model.labels else {}
    return {
        "task": settings.task,
        "data_fingerprint": data.dataset.fingerprint,
        "table_fingerprint": replace(data.dataset, rows={}).fingerprint,
        "rows": {split: len(own.positions) for split, own in results.evaluators.items()},
        "n_folds": len(results.folds),
        "seeds": list(settings.seeds),
        "lambda_nawb": candidates.chosen,
        "choice": _describe_choice(results) if model.labels else "",
        "accuracy_budget": budget.get("accuracy"),
        "budget": budget,
        "threshold": model.threshold if model.labels else None,
        "reject_band": model.reject.band if model.reject else None,
        "notice": model.legal_notice,
        "cchvae": asdict(quality) if quality else None,
        "versions": {"fairtrain": __version__, "python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
    }
