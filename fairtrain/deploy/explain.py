"""Counterfactuals for the rows of a table that a model rejects: the nearest, or short reasons.

Tables here are under the rows' positions: ``cf_found``, ``cf_distance``, features, ``cf_changes``.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from fairtrain.checks import Count, check
from fairtrain.data.column import ImputationLog
from fairtrain.deploy.model import Model
from fairtrain.errors import FairtrainError, format_rows, warn
from fairtrain.metrics.changes import describe, describe_reasons, is_over_limit
from fairtrain.precision import use_plain_torch
from fairtrain.recourse.reasons.finding import find_reasons
from fairtrain.recourse.reasons.rounding import as_printed
from fairtrain.recourse.reasons.scored_decision import ScoredDecision
from fairtrain.recourse.searches import Search, as_search
from fairtrain.recourse.searches.gradient import GradientSearch
from fairtrain.recourse.space import Space

MAX_CHANGES = 4
Alternatives = Annotated[Count, Field(le=10)]


@use_plain_torch()
def explain_with_reasons(
    model: Model,
    table: pd.DataFrame,
    max_changes: int = MAX_CHANGES,
    *,
    alternatives: int = 1,
    repairs: ImputationLog | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """:func:`build_reasons_table` for a model of ours."""
    model, rows, accepted = _decide_rows(model, table, repairs)
    judge = ScoredDecision(model.finder().decision.margin)
    return build_reasons_table(
        model.space, judge, table, rows, accepted, max_changes, alternatives, seed
    )


def build_reasons_table(
    space: Space,
    judge: ScoredDecision,
    table: pd.DataFrame,
    rows: Tensor,
    accepted: np.ndarray,
    max_changes: int,
    alternatives: int,
    seed: int = 0,
) -> pd.DataFrame:
    """Short reasons for those not ``accepted``. ``rows`` are all of ``table``, encoded."""
    max_changes = check("max_changes", max_changes, Count)
    alternatives = check("alternatives", alternatives, Alternatives)
    table, encoder = table.reset_index(drop=True), as_printed(space.encoder, table)
    ids, parts = torch.from_numpy(np.flatnonzero(~accepted)), []
    for each in find_reasons(space, judge, rows[ids], ids, max_changes, alternatives, seed):
        before = table.iloc[each.ids.numpy()]
        found = each.counterfactuals.table(encoder, before, rows[each.ids])
        parts.append(
            _add_descriptions(
                found, describe_reasons(encoder, before, found, each.features, max_changes)
            )
        )
    return pd.concat(parts).sort_index(kind="stable")


def restore_index(found: pd.DataFrame, table: pd.DataFrame, in_words: bool) -> pd.DataFrame:
    """``found`` under ``table``'s index, with the features first."""
    found = found.set_axis(table.index[found.index])
    if (is_long := is_over_limit(found.cf_changes)).any():
        warn(
            f"For {is_long.sum():,} of the rejected, nothing within max_changes was found. They "
            f"have the fewest changes that were: {format_rows(found.index[is_long])}."
        )
    words = ["cf_changes"] if in_words else []
    return found[[*found.columns[2:-1], *found.columns[:2], *words]]


@use_plain_torch()
def explain_with_nearest(
    model: Model,
    table: pd.DataFrame,
    method: Search | str,
    *,
    alternatives: int = 1,
    thorough: bool = True,
    in_words: bool = True,
    repairs: ImputationLog | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """The nearest counterfactuals that ``method`` finds.

    Each further alternative holds fixed the feature that moved most in the one before. Only a
    person's first is listed even if it was not found.
    """
    check("alternatives", alternatives, Alternatives)
    search = GradientSearch(thorough) if method == GradientSearch.name else as_search(method)
    if alternatives > 1 and "vae" in search.needs:
        raise FairtrainError(
            f"{search.name!r} cannot hold features fixed for alternatives. Use 'gradient'."
        )
    table = table.reset_index(drop=True)
    model, _, accepted = _decide_rows(model, table, repairs)
    waiting = {frozenset[str](): table.index[~accepted].to_numpy()}
    parts = []
    for number in range(alternatives):
        searched, waiting = waiting, {}
        for held, rows in searched.items():
            found, moved_most = _search_rows(model, table.iloc[rows], held, search, seed)
            solved = found.cf_found.to_numpy()
            parts.append(found[solved] if number else found)
            for name in np.unique(moved_most[solved]):
                earlier = waiting.get(held | {name}, rows[:0])
                waiting[held | {name}] = np.append(earlier, rows[solved & (moved_most == name)])
    found = pd.concat(parts).sort_index(kind="stable")
    words = describe(model.encoder, table.iloc[found.index], found) if in_words else None
    return _add_descriptions(found, words or [""] * len(found))


def _decide_rows(
    model: Model, table: pd.DataFrame, repairs: ImputationLog | None
) -> tuple[Model, Tensor, np.ndarray]:
    """The model made ready for ``table``'s blanks, the rows encoded, and which it accepts."""
    if model.labels is None:
        raise FairtrainError("A regression model rejects nobody, so it has no counterfactuals.")
    model = model.with_encoder(model.encoder.with_blanks_of(table))
    rows = torch.from_numpy(model.encoder.encode(table, repairs))
    return model, rows, model.predict(rows).accepted


def _add_descriptions(found: pd.DataFrame, words: list[str]) -> pd.DataFrame:
    if "cf_changes" in found:
        raise FairtrainError("Rename the feature 'cf_changes': results use that name.")
    return found.copy().assign(cf_changes=pd.array(words, "str"))  # pandas warns of many blocks


def _search_rows(
    model: Model, table: pd.DataFrame, held: frozenset[str], search: Search, seed: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """The counterfactuals that leave ``held`` alone, and the feature that each moves most."""
    if held:
        features = [column.feature for column in model.encoder.features if column.name in held]
        model = model.with_features([replace(feature, change="fixed") for feature in features])
    encoder = model.encoder
    people = torch.from_numpy(encoder.encode(table, ImputationLog()))
    result = model.finder(seed=seed).find(search, people)
    names = np.array([column.name for column in encoder.scalars + encoder.blocks] or [""])
    squared = functional.pad(model.space.squared_costs(result.points, people), (0, 1), value=-1)
    moved_most = names[squared.argmax(1).numpy()]
    return result.table(encoder, table, people), moved_most
