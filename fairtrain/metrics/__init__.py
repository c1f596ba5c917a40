"""Pure functions of labels, decisions and distances. Nothing here runs a search."""

from fairtrain.metrics.functional import (
    burden,
    false_negative_rate,
    gap,
    nawb,
    net_gap_left,
    resistance,
)

__all__ = ["burden", "false_negative_rate", "gap", "nawb", "net_gap_left", "resistance"]
