"""``n_folds``: the results of one job on each fold, as one run in which every row is tested."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairtrain.evaluation.folds import concatenate_outcomes
from fairtrain.evaluation.group_audit import build_summaries
from fairtrain.runs.results import Entry, RunResults


def pool_folds(folds: Sequence[RunResults]) -> RunResults:
    """The first fold's results, with test figures over all folds' rows.

    Each fold chooses on its own validation rows, so the saved model's figures are those of that
    procedure. Its examples, like its weights, are the first fold's.
    """
    first, pooled = folds[0], copy.copy(folds[0])
    positions = np.concatenate([fold.evaluators["test"].positions for fold in folds])
    evaluator = first.evaluators["test"].for_positions(positions)
    feature_count, summaries = (
        len(first.dataset.schema.features),
        build_summaries(evaluator.objective),
    )

    def pool_entries(entries: Sequence[Entry]) -> Entry:
        by_seed = zip(*(entry.measured["test"] for entry in entries), strict=True)
        outcomes = [
            concatenate_outcomes([m.outcomes for m in own if m.outcomes]) for own in by_seed
        ]
        measured = [evaluator.cohort.measure(own, feature_count, summaries) for own in outcomes]
        audit = entries[0].group_audit and replace(
            entries[0].group_audit,
            cohort=evaluator.cohort,
            outcomes=outcomes[0],
            measurement=measured[0],
        )
        return replace(
            entries[0],
            measured=entries[0].measured | {"test": measured},
            group_audit=audit,
            is_rate_held=all(entry.is_rate_held for entry in entries),
        )

    by_candidate = zip(*(fold.entries for fold in folds), strict=True)
    entries = {own[0]: pool_entries(own) for own in by_candidate}
    pooled.entries, pooled.reference = list(entries.values()), entries[first.reference]
    pooled.baseline = entries[first.baseline]
    pooled.in_use, pooled.saved = first.in_use and entries[first.in_use], entries[first.saved]
    if first.saved is not first.reference:
        pooled.saved = pool_entries([fold.saved for fold in folds])
    entries[first.saved] = pooled.saved
    pooled.shown = {name: entries[entry] for name, entry in first.shown.items()}
    pooled.evaluators, pooled.folds = first.evaluators | {"test": evaluator}, list(folds)
    pooled.test_table = first.dataset.table.iloc[positions]
    return pooled
