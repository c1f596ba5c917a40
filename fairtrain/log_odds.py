"""Probabilities as log-odds, the scale on which networks score."""

import math


def to_log_odds(probability: float) -> float:
    return math.log(probability / (1 - probability))
