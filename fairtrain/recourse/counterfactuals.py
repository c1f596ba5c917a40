"""What a search returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fairtrain.data.encoding import Encoder
from fairtrain.errors import FairtrainError, format_values

STATUSES = ("optimal", "bounded", "no recourse")


@dataclass(frozen=True)
class Counterfactuals:
    """Where nothing was found, the point is the person at the distance of no recourse.

    A search that proves also has each person's ``lower_bound``, and their place in ``STATUSES``.
    """

    points: Tensor
    found: Tensor
    distance: Tensor
    lower_bound: Tensor | None = None
    status: Tensor | None = None

    def with_proof(self, bounds: Tensor, tolerance: float) -> Self:
        is_hopeless = bounds.isinf() & ~self.found
        is_optimal = self.found & (self.distance <= bounds * (1 + tolerance) + 1e-6)
        status = torch.where(is_hopeless, 2, torch.where(is_optimal, 0, 1))
        return replace(self, lower_bound=bounds.minimum(self.distance), status=status)

    def _each(self, change: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, **{k: change(v) for k, v in vars(self).items() if v is not None})

    def take(self, people: slice | np.ndarray | Tensor) -> Self:
        return self._each(lambda values: values[people])

    def with_rows(self, rows: Tensor, other: Self) -> Self:
        """With the results of ``other`` at the indices ``rows``."""
        fields = {name: values for name, values in vars(self).items() if values is not None}
        return replace(
            self, **{n: v.index_copy(0, rows, vars(other)[n]) for n, v in fields.items()}
        )

    def cpu(self) -> Self:
        return self._each(Tensor.cpu)

    def table(self, encoder: Encoder, table: pd.DataFrame, people: Tensor) -> pd.DataFrame:
        """``cf_found``, ``cf_distance`` and the features in the user's units.

        ``people`` are the rows of ``table``, encoded. One with no counterfactual stays as it is.
        """
        own = table[
            [*dict.fromkeys(n for column in encoder.features for n in column.feature.columns)]
        ]
        moved = encoder.decode(self.points.numpy(), people.numpy(), own, np.arange(len(own)))
        summary = {"cf_found": self.found.numpy(), "cf_distance": self.distance.double().numpy()}
        if self.lower_bound is not None and self.status is not None:
            summary["cf_lower_bound"] = self.lower_bound.double().numpy()
            summary["cf_status"] = np.array(STATUSES)[self.status.numpy()]
        if taken := summary.keys() & set(own):
            raise FairtrainError(
                f"Rename the feature {format_values(taken)}: results use that name."
            )
        return pd.concat([pd.DataFrame(summary), moved], axis=1).set_axis(table.index)
