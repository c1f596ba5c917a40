"""Figures as text, in units that give them two or three digits."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

UNDEFINED = "n/a"
UNITS = {1.0: "", 1e3: ", per 1,000", 1e6: ", per million", 1e9: ", per billion"}


def format_number(value: object) -> str:
    """Three significant digits, never in exponent form.

    >>> format_number(1234.5), format_number(0.012345), format_number(float("nan"))
    ('1,234', '0.0123', 'n/a')
    """
    if not isinstance(value, float):
        return f"{value:,}" if type(value) is int else str(value)
    if not math.isfinite(value) or value == 0:
        return "0" if value == 0 else UNDEFINED
    return f"{value:,.{min(_count_decimals(value), 8)}f}"


def _count_decimals(value: float) -> int:
    return max(2 - math.floor(math.log10(abs(value))), 0)


def format_fixed(value: float, spec: str) -> str:
    return format(value, spec) if math.isfinite(value) else UNDEFINED


def format_ratio(value: float) -> str:
    return format_fixed(value, ".2f")


def format_percent(value: float) -> str:
    return format_fixed(value, ".1%")


def format_points(change: float) -> str:
    """A change that is in points already."""
    return format_fixed(change, "+z.2f")


@dataclass(frozen=True)
class Unit:
    """One unit for figures that are read together. Calling it formats one of them.

    >>> unit = Unit.of([0.0042, 0.00031, 0.00000599, 0.0000001])
    >>> f"NAWB{unit.suffix}", unit(0.0042), unit(0.00031), unit(0.0000001)
    ('NAWB, per 1,000', '4.20', '0.31', '<0.01')
    """

    factor: float = 1.0
    decimals: int = 3

    @classmethod
    def of(cls, values: Any) -> Self:
        sizes = np.abs(np.asarray(values, float))
        if not (largest := sizes[np.isfinite(sizes)].max(initial=0)):
            return cls()
        factor = next((f for f in UNITS if largest * f >= (0.1 if f == 1 else 1)), max(UNITS))
        return cls(factor, min(_count_decimals(largest * factor) + (largest * factor >= 10), 3))

    @property
    def suffix(self) -> str:
        return UNITS[self.factor]

    def __call__(self, value: float) -> str:
        if not math.isfinite(value) or value == 0:
            return format_number(float(value))
        scaled, least = value * self.factor, 10.0**-self.decimals
        if 0 < scaled < least / 2:
            return f"<{least:.{self.decimals}f}"
        return f"{scaled:z,.{min(_count_decimals(scaled), self.decimals)}f}"
