"""Propose rules whose rows have a high mean load. Nothing here is evidence: it sees noise too."""

from collections.abc import Container, Iterator, Sequence
from heapq import nlargest

import numpy as np
import pandas as pd
from scipy.special import xlogy

from fairtrain.metrics.bootstrap import suppress_nan_warnings
from fairtrain.metrics.classification import SMALL_GROUP
from fairtrain.metrics.subgroups.conditions import Condition, Rule, evaluate_rule

LEAST_RATIO = 1.5  # of a rule's mean load to that of the rest
MOST_SHARE = 0.75  # of the rows. A rule with more only says that the others are well off.
MOST_CONDITIONS = 3
MOST_RULES = 5  # from each of the two passes
PRICE = 6.0  # of a condition, in deviance: about 2.5 standard errors
SAME_ROWS = 0.5  # rules that share more of their rows (Jaccard) are near-duplicates
CAP = 6  # median distances, beyond which a distance counts no more
BEAM = 16
SHORTLIST = 1000  # conditions, which bounds the memory


@suppress_nan_warnings()
def propose(
    table: pd.DataFrame,
    load: np.ndarray,
    weights: np.ndarray,
    conditions: Sequence[Condition],
    inputs: Container[str] = (),
) -> list[Rule]:
    """Rules for the rows of ``table``, which have ``load`` and ``weights`` ``[n]``.

    Rules on the model's ``inputs`` are the strongest and say the least, so a first pass goes
    without them.

    >>> table = pd.DataFrame({"age": np.arange(200) % 80})
    >>> old, young = (Condition("age", ((sign, 50),)) for sign in (">=", "<"))
    >>> propose(table, 1.0 * (table.age >= 50).to_numpy(), np.ones(200), [old, young]) == [[old]]
    True
    """
    if not load.any():
        return []
    load = load.clip(max=CAP * np.median(load[load > 0]))  # or rules chase a few far people
    others = [each for each in conditions if each.column not in inputs]
    kept: list[tuple[Rule, np.ndarray]] = []
    for allowed in [others, conditions] if len(others) < len(conditions) else [others]:
        for rule in _cover_sequentially(table, load, weights, allowed, inputs):
            own = evaluate_rule(rule, table)
            overlaps = (weights @ (own & other) / (weights @ (own | other)) for _, other in kept)
            is_small = np.average(own, weights=weights) <= MOST_SHARE
            if is_small and max(overlaps, default=0) <= SAME_ROWS:
                kept.append((rule, own))
    return [rule for rule, _ in kept]


def _cover_sequentially(
    table: pd.DataFrame,
    load: np.ndarray,
    weights: np.ndarray,
    conditions: Sequence[Condition],
    inputs: Container[str],
) -> Iterator[Rule]:
    """The best rule, then the best among the rows that are left, and so on."""
    tried = ((each, each.holds(table[each.column])) for each in conditions)
    large = (pair for pair in tried if SMALL_GROUP <= pair[1].sum() < len(table))
    shortlist = nlargest(SHORTLIST, large, lambda pair: _score_alone(pair[1], load, weights))
    left = np.ones(len(load), bool)
    for _ in range(MOST_RULES):
        if not shortlist:
            return
        masks = np.array([mask[left] for _, mask in shortlist])
        if not (best := _find_best_rule(masks, load[left], weights[left])):
            return
        rule = sorted((shortlist[index][0] for index in best), key=conditions.index)
        yield rule
        left &= ~evaluate_rule(rule, table)
        # Or "income < 20" would be followed by "income < 30", and that by "income < 40".
        spent = {(each.column, each.terms[0][0][0]) for each in rule if each.column in inputs}
        shortlist = [(c, m) for c, m in shortlist if (c.column, c.terms[0][0][0]) not in spent]


def _find_best_rule(masks: np.ndarray, load: np.ndarray, weights: np.ndarray) -> list[int]:
    """By beam search: positions in ``masks`` ``[conditions, n]``, or none if no rule pays."""
    weights, matrix = weights / weights.mean(), masks.T.astype(np.float32)
    parts = np.array([weights, weights * load, weights**2], np.float32)[:, None]
    beam: list[list[int]] = [[]]
    finalists: list[tuple[float, list[int]]] = []
    for length in range(1, MOST_CONDITIONS + 1):
        inside = np.array([masks[rule].all(0) for rule in beam])
        size, total, squares = ((parts * inside) @ matrix).astype(float)
        scores = _compute_deviance(size, total, load, weights)
        is_large = np.minimum(size**2 / squares, len(load) - size) >= SMALL_GROUP
        scores = np.where(is_large, scores, 0)
        distinct, indices = np.unique(scores.astype(np.float32), return_index=True)
        indices = indices[distinct > 0][::-1][:BEAM]  # rules with the same rows have the same score
        beam = [[*beam[index // len(masks)], index % len(masks)] for index in indices.tolist()]
        finalists += zip(scores.flat[indices] - PRICE * length, beam, strict=True)
        if not beam:
            break
    for score, rule in sorted(finalists, reverse=True):
        if score > 0 and _is_sound(masks[rule], load, weights):
            return rule
    return []


def _is_sound(masks: np.ndarray, load: np.ndarray, weights: np.ndarray) -> bool:
    """It is well above the rest, and each condition matters among the rows that meet the others.

    Otherwise ``sex == "F"`` could ride along with a rule that has nothing to do with sex.
    """
    for index, mask in enumerate(masks):
        among = np.delete(masks, index, 0).all(0)
        if _score_alone(mask[among], load[among], weights[among]) < PRICE:
            return False
    return is_well_above(np.logical_and.reduce(masks), load, weights)


def is_well_above(inside: np.ndarray, load: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the rows ``inside`` have ``LEAST_RATIO`` times the others' load. All are ``[n]``."""
    own, rest = (weights @ (load * side) / (weights @ side) for side in (inside, ~inside))
    return bool(own >= LEAST_RATIO * rest)


def is_additional(
    inside: np.ndarray, other: np.ndarray, load: np.ndarray, weights: np.ndarray
) -> bool:
    """Whether the rows ``inside`` still stand out, given who is in ``other``. All are ``[n]``."""
    return (
        sum(_score_alone(inside[side], load[side], weights[side]) for side in (other, ~other))
        >= PRICE
    )


def _score_alone(mask: np.ndarray, load: np.ndarray, weights: np.ndarray) -> float:
    return float(_compute_deviance(weights @ mask, (weights * load) @ mask, load, weights))


def _compute_deviance(
    size: np.ndarray, total: np.ndarray, load: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Quasi-Poisson, of rows with that ``size`` and ``total`` load. It is 0 unless they are high.

    Unlike a z-score, it expects a higher mean to come with a wider spread.
    """
    whole, everyone = weights @ load, weights.sum()
    mean, rest = whole / everyone, np.maximum(whole - total, 0)
    gain = xlogy(total, total / size / mean) + xlogy(rest, rest / (everyone - size) / mean)
    deviance = 2 * gain * whole / (weights**2 @ (load - mean) ** 2)
    return np.where((total > mean * size) & np.isfinite(deviance), deviance, 0)
