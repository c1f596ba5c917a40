"""A foreign model as a decision that searches can query, once it has proved to answer truly."""

from contextlib import suppress
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fairtrain.adapters.estimators import Estimator
from fairtrain.adapters.modules import Module
from fairtrain.adapters.rule import Rule
from fairtrain.data.encoding import Encoder
from fairtrain.errors import FairtrainError
from fairtrain.recourse.decision import Decision
from fairtrain.recourse.margin import Margin, compute_value_and_gradient
from fairtrain.recourse.space import Space

if TYPE_CHECKING:
    from fairtrain.adapters.structures import StructureProber
    from fairtrain.recourse.exact.structure import Structure
    from fairtrain.recourse.exact.trees import Ensemble

CHECKED_ROWS = 1000
# A mixture may draw lots for one row in a thousand, so a small table is asked about many times.
REPEATED_ANSWERS, MOST_TIMES = 20_000, 16
ROUNDING = 1e-4  # of the answers' size, by which they may differ from one batch to another
MARGIN_TOLERANCE = 1e-2
Rows = tuple[pd.DataFrame, Tensor]  # a table, and the same encoded


class TableDecision(Decision):
    """Decodes points into the owner's own columns, and asks the model.

    Ids count through the audited rows and on through the training rows.
    """

    def __init__(self, rule: Rule, encoder: Encoder, audited: Rows, training: Rows | None) -> None:
        self.rule, self.encoder, read = rule, encoder, rule.model.columns
        self.audited = audited[0][read], audited[1]
        self.training = training and (training[0][read], training[1])
        self._prober: StructureProber | None = None

    def _decode(self, points: Tensor, ids: Tensor) -> pd.DataFrame:
        (table, encoded), rows = self.audited, ids.cpu().numpy()
        if self.training and rows[0] >= len(table):
            (table, encoded), rows = self.training, rows - len(table)
        return self.encoder.decode(points.cpu().numpy(), encoded.numpy()[rows], table, rows)

    def accepts(self, points: Tensor, ids: Tensor) -> Tensor:
        margins = self.rule.margins(self._decode(points, ids))
        return torch.from_numpy(margins > self.rule.model.adapter.clearance).to(points.device)

    def leaves(self, points: Tensor, ids: Tensor) -> Tensor | None:
        model = self.rule.model
        if not isinstance(model.adapter, Estimator):
            return None
        leaves = model.adapter.leaves(model.inputs(self._decode(points, ids)))
        return None if leaves is None else torch.from_numpy(leaves).to(points.device)

    def structure(self, space: Space, people: Tensor, ids: Tensor) -> Structure:
        return self._get_prober(space).structure(ids.numpy())

    def read_ensemble(self, space: Space, ids: Tensor) -> Ensemble | None:
        from fairtrain.adapters.internals import NotProvableError

        with suppress(NotProvableError):
            if (prober := self._get_prober(space)).internals.trees:
                return cast("Ensemble", prober.structure(ids.numpy()))
        return None

    def _get_prober(self, space: Space) -> StructureProber:
        """Kept, since neither the cost nor the directions change what it reads."""
        from fairtrain.adapters.structures import StructureProber

        self._prober = self._prober or StructureProber(self.rule, space, *self.audited)
        return self._prober

    def checked_margins(self, space: Space) -> np.ndarray:
        """Of the audited rows, if the model answers alike each time, and after our encoding."""
        (table, rows), rule = self.audited, self.rule
        times = min(max(REPEATED_ANSWERS // len(table), 2), MOST_TIMES)
        first, *others = (rule.answers(rule.model.own_inputs(table)) for _ in range(times))
        if share := max(_compute_mismatch_share(first, other) for other in others):
            raise FairtrainError(
                f"Asked twice about the same rows, the model answered {share:.1%} of them "
                "differently. A model that draws lots has no nearest accepted row. Audit one of "
                "the models that it draws from, or a function of its mean score."
            )
        # In another order, and beside rows that have moved, as a search has them.
        ids = torch.from_numpy(np.random.default_rng(0).permutation(len(rows))[:CHECKED_ROWS])
        people, space = rows[ids], space.to(torch.device("cpu"))
        moved = space.legalise(space.as_candidates(people.roll(1, 0)), people)[: len(ids) // 2]
        decoded = self._decode(torch.cat([moved, people]), torch.cat([ids[: len(moved)], ids]))
        again = rule.answers(rule.model.inputs(decoded))[len(moved) :]
        few = rule.answers(rule.model.inputs(self._decode(people[:2], ids[:2])))
        if share := _compute_mismatch_share(first[[*ids, *ids[:2]]], np.r_[again, few]):
            raise FairtrainError(
                f"The model answered {share:.1%} of the rows differently once they stood among "
                "other rows. Its answer must depend on a row's own cells alone: not on the index, "
                "the order, a statistic of the batch or a seeded draw."
            )
        margins = rule.margin(torch.from_numpy(first))
        self.margin = self._differentiable(people, margins[ids])
        return margins.numpy()

    def _differentiable(self, people: Tensor, expected: Tensor) -> Margin | None:
        """A module's margin on encoded rows, if that has a gradient and gives the same answers.

        It only guides a search. Whether a point is accepted is still asked through the table.
        """
        rule, adapter = self.rule, self.rule.model.adapter
        if not isinstance(adapter, Module) or not adapter.dtype.is_floating_point:
            return None
        to_inputs = adapter.to_inputs(self.encoder, rule.model.columns)

        def margin(points: Tensor) -> Tensor:
            return rule.margin(adapter.forward(to_inputs(points))).float()

        try:
            values, slopes = compute_value_and_gradient(margin, people)
        except RuntimeError, IndexError:
            return None
        agrees = values.double().allclose(expected, MARGIN_TOLERANCE, MARGIN_TOLERANCE)
        return margin if agrees and slopes.isfinite().all() and slopes.any() else None


def _compute_mismatch_share(first: np.ndarray, second: np.ndarray) -> float:
    size = np.quantile(np.abs(first), 0.9, method="lower")
    return float(1 - np.isclose(first, second, ROUNDING, ROUNDING * size).all(1).mean())
