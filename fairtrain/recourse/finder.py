"""Any search behind one call."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from fairtrain.errors import FairtrainError
from fairtrain.recourse.cchvae import CCHVAE
from fairtrain.recourse.cost import Cost
from fairtrain.recourse.counterfactuals import Counterfactuals
from fairtrain.recourse.decision import Decision
from fairtrain.recourse.pool import Pool
from fairtrain.recourse.searches import Search, as_search
from fairtrain.recourse.searches.state import SearchState
from fairtrain.recourse.space import Space


@dataclass(frozen=True)
class CounterfactualFinder:
    """Finds counterfactuals of one decision.

    ``inferred`` names the features whose direction neither the user nor the model has vouched
    for. Such a direction is lifted for a person who has no recourse under it.
    """

    space: Space
    decision: Decision
    pool: Pool | None = None
    vae: CCHVAE | None = None
    seed: int = 0
    inferred: tuple[str, ...] = ()

    def under(self, cost: Cost) -> Self:
        """The same searches, minimising another cost."""
        return replace(self, space=Space(self.space.encoder, cost, self.space.device))

    def lack(self, search: Search) -> str | None:
        """What keeps ``search`` from running, if anything."""
        if "gradients" in search.needs and self.decision.margin is None:
            return (
                "needs a differentiable torch model. 'spheres' and 'cchvae' need only predictions"
            )
        if any(part in search.needs and getattr(self, part) is None for part in ("pool", "vae")):
            return (
                "draws on training rows. Give X_train and y_train (on the command line, --train), "
                "or save the model with its pool"
            )
        if "pool" in search.needs and self.pool and not self.pool.desired.any():
            return "draws on training rows that have the desired outcome, and there are none"
        return None

    def check(self, search: Search) -> None:
        if lack := self.lack(search):
            raise FairtrainError(f"Method {search.name!r} {lack}.")

    @torch.inference_mode(False)
    @torch.no_grad()
    def find(
        self,
        method: Search | str,
        people: Tensor,
        ids: Tensor | None = None,
        audited: Tensor | None = None,
    ) -> Counterfactuals:
        """The nearest legal, accepted row that ``method`` finds for each of ``people``.

        ``audited`` are the audited rows that the decision accepts. The search runs on the space's
        device, and the result comes back on the CPU.
        """
        self.check(search := as_search(method))
        state = SearchState(
            self.space, self.decision, people.to(self.space.device), ids, self.seed,
            pool=self.pool, vae=self.vae, audited=audited,
        )  # fmt: skip
        result = state.run(search.find, proves="structure" in search.needs).cpu()
        # A search among stored rows can fail where recourse exists, so its failure shows nothing.
        if self.inferred and not (
            result.found.all() or {*search.needs} - {"gradients", "structure"}
        ):
            rows = (~result.found).nonzero()[:, 0]
            lifted = replace(self, space=self.space.without_directions(self.inferred), inferred=())
            second = lifted.find(search, people[rows], state.ids[rows])
            result = result.with_rows(rows[second.found], second.take(second.found))
        return result
