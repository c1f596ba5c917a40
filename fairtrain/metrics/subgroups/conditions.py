"""What a rule may say of a column, in the words of ``DataFrame.query``."""

import keyword
import operator
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import count, pairwise

import numpy as np
import pandas as pd

from fairtrain.data.levels import Level, mask_missing_codes
from fairtrain.data.limits import MAX_CATEGORIES

QUANTILES = np.r_[0, 0.05, np.arange(1, 10) / 10, 0.95, 1]  # one threshold lies between each two
NUMBERS = ("integer", "floating", "mixed-integer-float")
OPERATORS = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt,
    ">=": operator.ge, "isna": lambda cells, _: cells.isna(),
    "notna": lambda cells, _: cells.notna(),
}  # fmt: skip
Term = tuple[str, Level | None]  # an operator and its literal


@dataclass(frozen=True)
class Condition:
    """A comparison, and after it any ``terms`` that keep blanks out of it.

    >>> condition = Condition("net debt", (("<", 100), ("!=", -9)))
    >>> print(condition)
    `net debt` < 100 and `net debt` != -9
    >>> condition.holds(pd.Series([50, -9, None]))
    array([ True, False, False])
    """

    column: str
    terms: tuple[Term, ...]

    def holds(self, cells: pd.Series) -> np.ndarray:
        """``[n]``, from the column's ``[n]`` cells."""
        return np.all([_evaluate_term(cells, term) for term in self.terms], 0)

    def words(self) -> list[str]:
        name = self.column
        if not name.isidentifier() or keyword.iskeyword(name):
            name = f"`{name.replace('`', '``')}`"
        return [
            f"{name}.{sign}()" if value is None else f"{name} {sign} {_format_literal(value)}"
            for sign, value in self.terms
        ]

    def __str__(self) -> str:
        return format_rule([self])


Rule = Sequence[Condition]


def format_rule(rule: Rule) -> str:
    """As ``DataFrame.query`` reads it."""
    return " and ".join(dict.fromkeys(word for condition in rule for word in condition.words()))


def can_be_named(column: str) -> bool:
    """Whether ``DataFrame.query`` has any way to refer to it.

    >>> can_be_named("it's `odd`"), can_be_named("two\\nlines"), can_be_named("inf")
    (True, False, False)
    """
    is_respelt = column.isidentifier() and unicodedata.normalize("NFKC", column) != column
    breaks = any(char.isspace() and char not in " \xa0" for char in column)
    return not (is_respelt or breaks or column in ("inf", "Inf"))


def evaluate_rule(rule: Rule, table: pd.DataFrame) -> np.ndarray:
    """``[n]``: whether each row of ``table`` meets every condition."""
    return np.all([condition.holds(table[condition.column]) for condition in rule], 0)


def list_conditions(
    cells: pd.Series, is_category: bool = False, missing: Sequence[Level] = ()
) -> list[Condition]:
    """Those worth trying on a column ``[n]``, in which the codes ``missing`` stand for a blank.

    >>> [str(each) for each in list_conditions(pd.Series(["a", "b", None], name="x"))]
    ['x == "a"', 'x == "b"', 'x.isna()', 'x.notna()']
    """
    is_known = mask_missing_codes(cells, missing).notna()
    known, blanks = cells[is_known], cells[~is_known].drop_duplicates()
    codes = _list_literal_levels(blanks)
    if pd.api.types.infer_dtype(cells) in NUMBERS and not is_category and known.nunique() > 2:
        terms = list(_iterate_thresholds(known.to_numpy(float)))
    else:
        levels = _list_literal_levels(known)
        levels = levels if len(levels) <= MAX_CATEGORIES else []  # numbers that are held as text
        signs = ("==", "!=") if len(levels) > 2 else ("==",)
        terms = [(sign, level) for sign in signs for level in levels]
    # A blank is neither low, nor high, nor another level, whatever its dtype would make of that.
    guards: list[Term] = [("!=", code) for code in codes]
    filled: list[Term] = [("notna", None)] * blanks.hasnans
    choices: list[list[Term]] = []
    for sign, value in terms:
        caught = (
            _list_literal_levels(blanks[_evaluate_term(blanks, (sign, value))]) if codes else []
        )
        needed = [guard for guard in guards if guard[1] in caught] + filled * (sign == "!=")
        choices.append([(sign, value), *needed])
    choices += [[("==", code)] for code in codes]
    choices += [[("isna", None)]] * blanks.hasnans
    choices += [guards + filled] if guards + filled else []
    return [Condition(str(cells.name), tuple(choice)) for choice in choices]


def _evaluate_term(cells: pd.Series, term: Term) -> np.ndarray:
    return OPERATORS[term[0]](cells, term[1]).to_numpy(bool, na_value=False)


def _format_literal(value: Level) -> str:
    if not isinstance(value, str):
        return repr(value)
    # pandas takes a doubled backslash before the closing quote for an escaped quote.
    escapes = {'"': r"\"", "\\": r"\x5c"}
    return '"' + "".join(escapes.get(char) or repr(char)[1:-1] for char in value) + '"'


def _list_literal_levels(cells: pd.Series) -> list[Level]:
    """The values that a literal can spell."""
    values = (v.item() if isinstance(v, np.generic) else v for v in cells.dropna().unique())
    return [
        int(value) if isinstance(value, float) and value.is_integer() else value
        for value in values
        if isinstance(value, Level) and value not in (np.inf, -np.inf)
    ]


def _iterate_thresholds(values: np.ndarray) -> Iterator[Term]:
    if not len(values := values[np.isfinite(values)]):
        return
    for low, high in pairwise(np.unique(np.quantile(values, QUANTILES, method="lower"))):
        cut = _find_roundest_number(low, high)
        yield from (("<", cut), (">=", cut))
    if np.mean(values == 0) > QUANTILES[1]:  # "none at all" is a class of its own
        yield from (("<=", 0), (">", 0))


def _find_roundest_number(low: float, high: float) -> float:
    """The number with fewest digits that is above ``low``, and at most ``high``.

    >>> tuple(_find_roundest_number(*ends) for ends in [(47, 52), (0.31, 0.36), (-1200, -900)])
    (50, 0.35, -1000)
    """
    start, end = Decimal(str(low)), Decimal(str(high))
    powers = count(max(abs(start), abs(end)).adjusted() + 1, -1)
    steps = (Decimal(digit).scaleb(power) for power in powers for digit in (5, 1))
    cuts = ((end / step).to_integral_value("ROUND_FLOOR") * step for step in steps)
    cut = next(cut for cut in cuts if cut > start)
    return int(cut) if cut == int(cut) and abs(cut) < 2**63 else float(cut)
