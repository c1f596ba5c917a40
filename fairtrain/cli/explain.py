"""``fairtrain explain``: what each rejected row would have to change, in words."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator

import pandas as pd

from fairtrain import model_files
from fairtrain.checks import Seed, check
from fairtrain.cli.arguments import list_description_flags
from fairtrain.cli.console import print_message
from fairtrain.cli.inputs import iterate_chunks, open_model, read_labelled, resolve_component
from fairtrain.data.column import ImputationLog
from fairtrain.data.tables import open_table_writer
from fairtrain.deploy.explain import MAX_CHANGES, explain_with_nearest, explain_with_reasons
from fairtrain.errors import FairtrainError
from fairtrain.files import check_output
from fairtrain.metrics.changes import is_over_limit
from fairtrain.report.data import join_columns

# Chunk by chunk: the columns to copy, and the counterfactuals under the rows' positions in those.
Explained = Iterator[tuple[pd.DataFrame, pd.DataFrame]]


def run(arguments: Namespace) -> None:
    # Explanations get passed on, and the other columns may hold a person's race or true label.
    arguments.keep = arguments.keep or []
    if arguments.max_changes is None:
        arguments.max_changes = MAX_CHANGES
    if arguments.output:
        check_output(
            arguments.output, arguments.force, arguments.data, arguments.model, arguments.train
        )
    tables = _iterate_tables(_explain_chunks(arguments), arguments.max_changes)
    if arguments.output:
        with open_table_writer(arguments.output) as write:
            for results, kept, features in tables:
                write(join_columns(results, join_columns(features, kept, ours_first=False)))
        print_message(f"Wrote {arguments.output}")
        return
    for results, kept, _ in tables:
        for row, cells in zip(results.itertuples(), kept.to_numpy(object), strict=True):
            names = "".join(f", {name} {cell}" for name, cell in zip(kept, cells, strict=True))
            print_message(
                f"row {row.row}{names}: {row.changes}"
                if row.alternative == 1
                else f"    or: {row.changes}"
            )


def _explain_chunks(arguments: Namespace) -> Explained:
    path, flags = arguments.model, list_description_flags(arguments)
    is_foreign = path.is_file() and model_files.detect_file_kind(path) in model_files.AUDITED
    if not (is_foreign or flags):
        return _as_saved(arguments)
    if arguments.method:
        case = "another library's model" if is_foreign else flags[0]
        raise FairtrainError(
            f"--method does not go with {case}. Leave it out, or get the nearest rows from "
            "fairtrain audit --methods."
        )
    from fairtrain.cli.explain_any import explain_any  # scikit-learn is slow to import

    return iter([explain_any(arguments)])


def _as_saved(arguments: Namespace) -> Explained:
    """A model of ours, under its own constraints."""
    model, method = (
        open_model(arguments.model, arguments),
        resolve_component("search", arguments.method),
    )
    seed, repairs = check("seed", arguments.seed, Seed), ImputationLog()
    if method and arguments.train and model.labels:
        rows = read_labelled(arguments.train, model.encoder, model.target, arguments)
        model = model.with_training_rows(*rows)
    if model.legal_notice:
        print_message(f"note: {model.legal_notice}", sys.stderr)
    for kept, values in iterate_chunks(model.encoder, arguments):
        options = {"alternatives": arguments.alternatives, "repairs": repairs, "seed": seed}
        if method:
            yield kept, explain_with_nearest(model, values, method, **options)
        else:
            yield kept, explain_with_reasons(model, values, arguments.max_changes, **options)
    repairs.report()


def _iterate_tables(explained: Explained, max_changes: int) -> Iterator[tuple[pd.DataFrame, ...]]:
    """For each chunk: our results, the kept columns, and the counterfactuals' features."""
    n: Counter[str] = Counter()
    for kept, found in explained:
        results = found[["cf_found", "cf_distance"]].assign(
            row=kept.index[found.index],
            alternative=found.groupby(level=0).cumcount() + 1,
            changes=found.cf_changes,
        )
        first = results[results.alternative == 1]
        n.update(rows=len(kept), rejected=len(first), found=first.cf_found.sum())
        n.update(long=is_over_limit(first.changes).sum())
        yield (
            results[["row", "alternative", "changes", "cf_found", "cf_distance"]],
            kept.iloc[found.index].reset_index(drop=True),
            found.iloc[:, 2:-1].reset_index(drop=True),
        )
    print_message(
        f"{n['rejected']:,} of {n['rows']:,} rows are rejected; "
        + f"{n['found']:,} have a counterfactual."
        + f" {n['long']:,} of those are over --max-changes {max_changes}." * bool(n["long"]),
        sys.stderr,
    )
