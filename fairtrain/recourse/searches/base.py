"""What a search is."""

from fairtrain.components import Part
from fairtrain.errors import FairtrainError
from fairtrain.recourse.searches.state import SearchState
from fairtrain.recourse.searches.surrogates import Burden, SurrogateBatch, estimate_by_search


class Search(Part):
    """The base of all searches. Write :meth:`find`, and it serves audits and training alike.

    Attributes:
        needs: Any of ``"gradients"``, ``"pool"``, ``"vae"`` and ``"audited"``, for a search that
            uses the state's ``decision.margin``, ``pool``, ``vae`` or ``audited``.

    This one moves all of a person's numbers a like share of the way to their upper limits:

    >>> import torch
    >>> class Upward(Search):
    ...     def find(self, state):
    ...         own = state.people[:, None, : state.space.n_scalars]
    ...         _, highest = state.space.limits(state.people[:, None])
    ...         shares = torch.linspace(0, 1, 50).to(own)[:, None]
    ...         state.offer(state.everyone, own + shares * (highest - own))
    >>> import fairtrain
    >>> fairtrain.check_part(Upward())
    """

    needs: tuple[str, ...] = ()
    # Whether it can search several networks' people at once: see fairtrain.recourse.batching.
    runs_together = False

    def find(self, state: SearchState) -> None:
        """Propose points for the rejected ``state.people``, through :meth:`SearchState.offer`."""
        raise FairtrainError(f"{type(self).__name__} must define find(state).")

    def surrogate(self, batch: SurrogateBatch) -> Burden:
        """What the regulariser runs on each call. By default, :meth:`find` at three thresholds.

        Override it with something that treats all members at once, if training is too slow.
        """
        return estimate_by_search(self.find, batch)
