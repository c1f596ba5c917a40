"""The tables of a comparison: for the terminal and the page, and as Markdown and LaTeX."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter

import pandas as pd

from fairtrain.report import tables
from fairtrain.report.numbers import (
    Unit,
    format_number,
    format_percent,
    format_points,
    format_ratio,
)
from fairtrain.report.tables import NO_CLEAR_GAP, NO_CLEAR_GAP_MEANS, format_with_interval

BY_ATTRIBUTE, ATTRIBUTES_ACROSS = "NAWB gap by", 3
LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
    "*": "{*}", NO_CLEAR_GAP: r"\dag{}", "\n": " ", "\r": " ",
}  # fmt: skip


def build_sections(frontier: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """For each dataset, a few tables that are each narrow enough for a page."""
    test = frontier[(frontier.split == "test") & (frontier.method == "")]
    for dataset, rows in test.groupby("dataset", sort=False):
        by_variant = rows.groupby("variant", sort=False)
        names = pd.concat(tables.get_candidate_names(own) for _, own in by_variant)[rows.index]
        index = pd.MultiIndex.from_arrays([rows.variant, names]) if any(rows.variant) else names
        counts = rows.n_splits.unique()
        where = f"{dataset}, {counts[0]} splits" if len(counts) == 1 < counts[0] else str(dataset)
        for title, columns in _build_tables(rows, shows_splits=len(counts) > 1):
            table = pd.DataFrame(columns).set_axis(index)
            if title.startswith(BY_ATTRIBUTE):  # only the requested models have such figures
                table = table[rows.requested.to_numpy()]
            yield f"{where}: {title}", table.rename_axis([None] * table.index.nlevels)


def _build_tables(
    rows: pd.DataFrame, shows_splits: bool
) -> Iterator[tuple[str, dict[str, pd.Series]]]:
    unit, clear = Unit.of(rows.gap), rows.reference_gap_is_clear
    costs = {"splits": rows.n_splits.map(str)} if shows_splits else {}
    costs |= {
        "accepted": rows.approval_rate.map(format_percent),
        "accuracy": rows.accuracy.map(format_percent),
        "change, points": format_with_interval(
            100 * rows.filter(like="_change"), "accuracy_change", format_points
        ),
        "AUC": rows.auc.map(format_number),
        "bad rate": rows.bad_rate.map(format_percent),
        "FNR gap": rows.fnr_gap.map(format_percent),
    }
    yield "accuracy", costs
    gaps = {
        f"gap{unit.suffix}": rows.gap.map(unit),
        "gap left": rows.gap_left.map(format_ratio).where(clear, NO_CLEAR_GAP),
        "resistance": rows.resistance.map(format_ratio),
        "net gap left": format_with_interval(rows, "net_gap_left", format_ratio).where(
            clear, NO_CLEAR_GAP
        ),
        "": tables.get_candidate_notes(rows),
    }
    yield "NAWB gap", gaps
    by_attribute = rows.filter(regex="^gap_by_").dropna(axis=1, how="all")
    names = [column.removeprefix("gap_by_") for column in by_attribute]
    for start in range(0, len(names) if len(names) > 1 else 0, ATTRIBUTES_ACROSS):
        columns = {}
        for name in (shown := names[start : start + ATTRIBUTES_ACROSS]):
            is_clear = rows[f"is_clear_by_{name}"].fillna(False).astype(bool)
            columns[name] = rows[f"gap_by_{name}"].map(unit)
            left = rows[f"gap_left_by_{name}"].map(format_ratio)
            columns[f"{name}, left"] = left.where(is_clear, NO_CLEAR_GAP)
        yield f"{BY_ATTRIBUTE} {', '.join(shown)}{unit.suffix.replace(',', ';', 1)}", columns


def _split_lines(table: pd.DataFrame) -> list[list[str]]:
    """The heading and the rows, with the index in the first cells."""
    labels = table.index.to_frame().to_numpy()
    rows = [[*own, *cells] for own, cells in zip(labels, table.to_numpy(), strict=True)]
    return [list(map(str, row)) for row in [[*[""] * table.index.nlevels, *table], *rows]]


def _build_footnote(table: pd.DataFrame) -> list[str]:
    return [NO_CLEAR_GAP_MEANS] * bool((table == NO_CLEAR_GAP).any(axis=None))


def as_markdown(sections: Mapping[str, pd.DataFrame], notes: Iterable[str]) -> str:
    def text(words: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~#!]", r"\\\g<0>", " ".join(words.split()))

    parts = []
    for title, table in sections.items():
        heading, *rows = ([text(cell) for cell in line] for line in _split_lines(table))
        sides = [*["---"] * table.index.nlevels, *["--:"] * table.shape[1]]
        lines = "\n".join(f"| {' | '.join(line)} |" for line in (heading, sides, *rows))
        parts += [f"### {text(title)}", lines, *_build_footnote(table)]
    return "\n\n".join([*parts, *map(text, notes)]) + "\n"


def as_latex(sections: Mapping[str, pd.DataFrame], notes: Iterable[str]) -> str:
    """For ``\\input`` into a document that uses booktabs."""
    marks, parts = str.maketrans(LATEX), ["% Needs \\usepackage{booktabs}."]
    parts += [f"% {' '.join(note.split())}" for note in notes]
    for title, table in sections.items():
        heading, *rows = (
            [re.sub(r"(?<!\w)-(?=\d)", "$-$", cell.translate(marks)) for cell in line]
            for line in _split_lines(table)
        )
        body, width = [], table.shape[1] + 1
        for variant, own in groupby(rows, itemgetter(slice(-width))):
            # On a line of its own, since a column of them would not fit a page.
            body += [
                rf"\multicolumn{{{width}}}{{p{{.9\linewidth}}}}{{\itshape {v}}} \\" for v in variant
            ]
            body += [" & ".join(row[-width:]) + r" \\" for row in own]
        caption = " ".join([f"{title}.", *_build_footnote(table)]).translate(marks)
        parts += [
            "",
            r"\begin{table}[htbp]\centering\footnotesize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{l{'r' * table.shape[1]}}}",
            *(
                r"\toprule",
                " & ".join(heading[-width:]) + r" \\",
                r"\midrule",
                *body,
                r"\bottomrule",
            ),
            r"\end{tabular}",
            r"\end{table}",
        ]
    return "\n".join(parts) + "\n"
