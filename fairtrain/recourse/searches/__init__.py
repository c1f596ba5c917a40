"""The searches for a counterfactual, by name."""

from typing import Any

from fairtrain.components import as_part
from fairtrain.data.declaration import as_tuple
from fairtrain.errors import FairtrainError, build_unknown_name_error
from fairtrain.recourse.searches.base import Search
from fairtrain.recourse.searches.exact import Exact
from fairtrain.recourse.searches.gradient import GradientSearch
from fairtrain.recourse.searches.latent import LatentClimb, LatentShells
from fairtrain.recourse.searches.neighbours import MinimumObservable, NearestNeighbour, SharedLeaves
from fairtrain.recourse.searches.spheres import GrowingSpheres

__all__ = ["BUILT_IN", "Exact", "GradientSearch", "Search", "as_search", "as_searches"]
NEEDS = ("gradients", "pool", "vae", "audited", "structure")
BUILT_IN: dict[str, type[Search]] = {
    search.name: search
    for search in (
        NearestNeighbour,
        MinimumObservable,
        SharedLeaves,
        LatentShells,
        LatentClimb,
        GradientSearch,
        GrowingSpheres,
        Exact,
    )
}


def as_search(method: Any) -> Search:
    """From a name or an object."""
    search = as_part("method" if isinstance(method, str) else "search", method, Search, BUILT_IN)
    for need in set(as_tuple(search.needs)) - set(NEEDS):
        raise build_unknown_name_error(f"need, in the search {search.name!r},", need, NEEDS)
    return search


def as_searches(methods: Any) -> tuple[Search, ...]:
    """One or more, without repeats."""
    searches: dict[str, Search] = {}
    for method in as_tuple(methods) or ("",):
        search = as_search(method)
        if searches.setdefault(search.name, search) is not search and method is search:
            raise FairtrainError(f"Two searches are named {search.name!r}. Set the name of one.")
    return tuple(searches.values())
