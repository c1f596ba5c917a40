"""Self-contained HTML pages: no scripts, and nothing to fetch."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from fairtrain import __version__
from fairtrain.files import write_text
from fairtrain.metrics.changes import NOT_FOUND
from fairtrain.report import answer, charts, figures, numbers, tables, text, verdict
from fairtrain.report.cautions import list_cautions
from fairtrain.report.data import ReportData
from fairtrain.report.example import select_lead_method
from fairtrain.report.frontier import Frontier
from fairtrain.report.subgroups import Subgroups


@dataclass(frozen=True)
class RunPage:
    """What a run's page has beyond an audit's. ``config`` is YAML, or blank."""

    about: dict[str, Any]
    config: str
    candidates: pd.DataFrame | None
    frontier: Frontier | None
    curve_sentences: list[str]
    advice: list[str]


def write_report(
    report_data: ReportData, subgroups: Subgroups | None, path: Path, run: RunPage | None = None
) -> None:
    shown = {
        "report_data": report_data,
        "subgroups": subgroups,
        "drawn": figures.draw_for_page(report_data),
    }
    _render_page("report.html", path, title=answer.get_question(report_data), run=run, **shown)


def write_comparison(
    sections: dict[str, pd.DataFrame], frontier: Frontier | None, notes: list[str], path: Path
) -> None:
    shown = {"sections": sections, "frontier": frontier, "notes": notes}
    _render_page("comparison.html", path, title="Comparison of runs", **shown)


def _render_page(template: str, path: Path, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader("fairtrain.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"table": _render_table, "svg": _render_svg}
    helpers = {"tables": tables, "verdict": verdict, "version": __version__}
    helpers |= {
        "cautions": list_cautions,
        "directions": text.format_directions,
        "lead_method": select_lead_method,
    }
    helpers |= {"answer": answer, "charts": charts, "numbers": numbers, "not_found": NOT_FOUND}
    write_text(path, environment.get_template(template).render(helpers | values))


def _render_table(table: pd.DataFrame) -> Markup:
    cells = table.map(
        lambda value: value if isinstance(value, str) else numbers.format_number(value)
    )
    # pandas escapes cells and labels.
    html = cells.to_html(
        border=0, index_names=False, index=not isinstance(table.index, pd.RangeIndex)
    )
    # Where a cell must wrap, its interval goes under its value in one piece.
    html = re.sub(r" (\(\S+ to \S+\))</td>", r" <small>\1</small></td>", html)
    if (cells == tables.NO_CLEAR_GAP).any(axis=None):
        html += f'<p class="lead">{tables.NO_CLEAR_GAP_MEANS}</p>'
    return Markup(html)


def _render_svg(figure: Figure | Frontier) -> Markup:
    # Matplotlib escapes the text it draws.
    return Markup(figure.to_svg() if isinstance(figure, Frontier) else figures.to_svg(figure))
