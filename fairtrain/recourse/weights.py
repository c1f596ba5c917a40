"""The weights of features in a cost, as users give them."""

from typing import Annotated, Any

from pydantic import Field

from fairtrain.checks import Number, check
from fairtrain.data.declaration import parse_column_table

# Beyond such ratios a feature is as good as free, or fixed.
Weight = Annotated[Number, Field(ge=0.01, le=100)]


def as_weights(value: Any) -> tuple[tuple[str, float], ...]:
    """From ``{column: weight}`` or ``[[column, weight], ...]``."""
    given = parse_column_table("cost_weights", value, "[[debt,2]]")
    return tuple(
        (name, check(f"The cost weight of {name!r}", row[0] if len(row) == 1 else row, Weight))
        for name, row in sorted(given.items())
    )
