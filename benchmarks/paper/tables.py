"""The Markdown tables of docs/paper.md."""

import pandas as pd

from benchmarks.markdown import pipe_table
from benchmarks.paper.protocol import METHODS

SHORT_NAMES = {
    "RandomForestClassifier": "forest",
    "MLPClassifier": "MLP",
    "DecisionTreeClassifier": "tree",
    "SVC": "SVM",
}


def markdown(results: pd.DataFrame) -> str:
    tables = {
        "Models, and share of false negatives with a counterfactual": (_models, ["dataset"]),
        "Group with the highest NAWB": (_worst_off, ["dataset", "attribute"]),
        "FNR and NAWB, in percent": (_rates, ["dataset", "attribute", "group"]),
    }
    sections = []
    for heading, (cells, keys) in tables.items():
        rows = [
            dict(zip(map(str.title, keys), names, strict=True)) | cells(part)
            for names, part in results.groupby(keys, sort=False)
        ]
        table = pipe_table(rows[0], (row.values() for row in rows))
        sections.append(f"### {heading}\n\n{table}\n")
    return "\n".join(sections)


def _models(dataset: pd.DataFrame) -> dict[str, str]:
    first = dataset.iloc[0]
    # The groups of any one attribute hold every false negative once.
    groups = dataset[dataset.attribute == first.attribute]
    totals = groups.assign(found=groups.found_share * groups.false_negatives).groupby("method")
    ours, theirs = totals.false_negatives.sum(), totals.published_false_negatives.sum()
    found = totals.found.sum() / ours
    return {
        "Model": SHORT_NAMES[first.classifier],
        "Test AUC": f"{first.auc:.2f}",
        "False negatives": f"{ours.iloc[0]:,} ({theirs.iloc[0]:,})",
        **{f"`{method}`": f"{found[method]:.2%}" for method in METHODS},
        "Audit, s": f"{first.audit_seconds:.0f}",
    }


def _worst_off(attribute: pd.DataFrame) -> dict[str, str]:
    cells = {}
    for method, groups in attribute.set_index("group").groupby("method", sort=False):
        ours, theirs = groups.nawb.idxmax(), groups.published_nawb.idxmax()
        cells[f"`{method}`"] = ours if ours == theirs else f"**{ours}** ({theirs})"
    return cells


def _rates(group: pd.DataFrame) -> dict[str, str]:
    first = group.iloc[0]
    return {"FNR": f"{100 * first.fnr:.1f} ({100 * first.published_fnr:.1f})"} | {
        f"`{row.method}`": f"{100 * row.nawb:.2f} ({100 * row.published_nawb:.2f})"
        for row in group.itertuples()
    }
