"""Numbers as people write them: either decimal mark, grouped digits, words for missing."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairtrain.data.levels import Level, parse_numeric_codes
from fairtrain.data.tables.cells import is_numeric, is_text, match_pattern, strip_cells
from fairtrain.data.tables.layout import Source
from fairtrain.errors import FairtrainError, warn

Codes = Mapping[str, Sequence[Level]]  # by column, what stands for a blank
_MISSING = ["na", "n/a", "#n/a", "<na>", "nan", "none", "null", "?", "-", ".", "\u2013"]
_MINUS = "\u2212"
_SPACERS = " '\u00a0\u2009\u202f\u2019"  # what groups digits, besides the other mark


def _build_pattern(mark: str, other: str) -> str:
    thousands = rf"[1-9]\d{{0,2}}([{other}{_SPACERS}]\d{{3}})+"
    lakhs = rf"[1-9]\d?([{other}]\d\d)+[{other}]\d{{3}}"
    digits = rf"(\d+|{thousands}|{lakhs})([{mark}]\d*)?|[{mark}]\d+"
    return rf"[-+{_MINUS}]?(({digits})([eE][-+]?\d+)?|(?i:inf|infinity))"


_NUMBER = {".": _build_pattern(".", ","), ",": _build_pattern(",", ".")}
_ANY_NUMBER = "|".join(_NUMBER.values())
_UNIT = r"[\p{Sc}%]"
_WITH_UNIT = rf"-?\p{{Sc}}\pZ?({_ANY_NUMBER})|({_ANY_NUMBER})\pZ?{_UNIT}"
_AMOUNT = rf"[-(]?(\p{{Sc}}\pZ?)?({_ANY_NUMBER})(\pZ?[\p{{Sc}}%])?[-)]?"  # $5, 5%, (5), 5-


class NumberParser:
    """Parses a file's columns piece by piece. Arrow does it, once the decimal mark is known."""

    def __init__(
        self,
        source: Source,
        decimal: str | None,
        text: Collection[str] = (),
        missing: Codes | None = None,
    ) -> None:
        self._source, self._text, self._missing = source, text, missing or {}
        self._marks = dict.fromkeys(source.names, decimal) if decimal else {}
        self.units: dict[str, str] = {}  # by column: the sign that all its numbers have, if any

    def parse(self, name: str, cells: pa.Array) -> pa.Array | None:
        """The cells as integers or floats, or None if any of them is not a number."""
        numbers, unit = self._parse_unitless(name, cells), ""
        if numbers is None:
            text = _mask_missing_words(cells, self._missing.get(name, ()))
            units = pc.extract_regex(text, f"(?P<unit>{_UNIT})").drop_null().flatten()[0].unique()
            if len(units) != 1 or match_pattern(text, _WITH_UNIT).false_count:
                return None
            numbers, unit = self._parse_unitless(name, _strip_unit(text)), units[0].as_py()
        if numbers is None or numbers.null_count == len(numbers):
            return numbers
        if unit == "%" and name not in self.units:
            warn(f"Column {name!r} holds percentages. They are read as written: 50% is 50.")
        return numbers if self.units.setdefault(name, unit) == unit else None

    def _parse_unitless(self, name: str, cells: pa.Array) -> pa.Array | None:
        if is_numeric(cells):
            return cells
        if pa.types.is_decimal(cells.type):
            return cells.cast(pa.string()).cast(pa.float64())
        if is_text(cells) and (numbers := self._parse_plain(name, cells)) is not None:
            return numbers
        text = _mask_missing_words(cells, self._missing.get(name, ()))
        if (numbers := self._parse_plain(name, text)) is not None:
            return numbers
        if match_pattern(text, _ANY_NUMBER).false_count:
            return None
        mark = self._mark(name, text) if match_pattern(text, ".*[.,].*").true_count else "."
        if match_pattern(text, _NUMBER[mark]).false_count:
            return None
        text = pc.replace_substring_regex(text, f"[{'.,'.replace(mark, '')}{_SPACERS}]", "")
        return _cast_to_numbers(
            pc.replace_substring(pc.replace_substring(text, mark, "."), _MINUS, "-")
        )

    def parse_column(self, name: str, pieces: list[pa.Array], declared: bool) -> np.ndarray | None:
        """Integers if every number is whole and none is missing, else floats; or None."""
        parsed = []
        for cells in pieces:
            if (numbers := self.parse(name, cells)) is None:
                return None
            parsed.append(numbers)
        blanks = sum(x.null_count for x in parsed)
        if not declared and sum(x.null_count for x in pieces) < blanks == sum(map(len, pieces)):
            return None  # with no number beside them, NA and None are categories
        arrays = [x.to_numpy(zero_copy_only=False) for x in parsed]
        whole = all(
            x.dtype.kind == "i" or np.all((x == np.trunc(x)) & (abs(x) < 2**53)) for x in arrays
        )
        return np.concatenate(arrays, dtype=np.int64 if whole else np.float64, casting="unsafe")

    def stray(self, name: str, cells: pa.Array, start: int = 0) -> str:
        """Describe the first cell that kept a column from being parsed."""
        text = _mask_missing_words(cells, self._missing.get(name, ()))
        mark = self._marks.get(name) or _infer_decimal_mark(text)
        row = pc.index(match_pattern(text, _NUMBER[mark] if mark else _ANY_NUMBER), False).as_py()
        if row < 0:
            return f"Column {name!r} has numbers in {self.units[name]}, and others without it"
        place = f"Column {name!r} holds {text[row].as_py()[:80]!r} in data row {start + row + 1:,}"
        if match_pattern(text[row : row + 1], _WITH_UNIT).true_count:
            return f"{place}, and not every cell is a number in that unit"
        if match_pattern(text[row : row + 1], _ANY_NUMBER).true_count:
            return f"{place}, which is not a number where the decimal mark is {mark!r}"
        return f"{place}, which is not a number"

    def _parse_plain(self, name: str, text: pa.Array) -> pa.Array | None:
        """The usual case, ungrouped digits, without the cost of a regular expression."""
        mark = next((mark for mark in ".," if _has_substring(text, mark)), None)
        try:
            numbers = _cast_to_numbers(
                pc.replace_substring(text, ",", ".") if mark == "," else text
            )
        except pa.ArrowInvalid:
            return None
        return numbers if mark is None or mark == self._mark(name, text) else None

    def _mark(self, name: str, text: pa.Array) -> str:
        """The column's decimal mark. The other columns settle one that has only 1.234 or 1,234."""
        if mark := self._marks.get(name) or _infer_decimal_mark(text) or self._evidence.get(name):
            return self._marks.setdefault(name, mark)
        marks = set(self._evidence.values())
        if self._source.separator == "," and not _has_substring(text, ","):
            marks.add(".")  # between commas, a point is a decimal point
        if len(marks) == 1:
            return marks.pop()
        value = text.filter(match_pattern(text, ".*[.,].*"))[0].as_py()
        raise FairtrainError(
            f"Column {name!r} holds {value!r}, and the file does not show whether that mark "
            "starts the decimals or groups thousands. Set the decimal option to '.' or ','."
        )

    @cached_property
    def _evidence(self) -> dict[str, str]:
        """The mark of each column that shows one, from a pass over the whole file."""
        marks: dict[str, str] = {}
        for batch in self._source.batches():
            for name, cells in zip(batch.column_names, batch.columns, strict=True):
                if name in marks or name in self._text or not is_text(cells):
                    continue
                text = _strip_unit(_mask_missing_words(cells.unique()))
                if (mark := _infer_decimal_mark(text)) and is_mostly_numbers(text):
                    marks[name] = mark
        return marks


def is_mostly_numbers(cells: pa.Array) -> bool:
    """Whether over half of the filled cells are numbers, or amounts such as $5."""
    amounts = match_pattern(_mask_missing_words(cells), _AMOUNT)
    return bool(amounts.true_count > amounts.false_count)


def _mask_missing_words(cells: pa.Array, codes: Sequence[Level] = ()) -> pa.Array:
    """Text, emptied of words for missing. A code that is a number stays as it is."""
    words = [str(code).strip().lower() for code in codes if not parse_numeric_codes([code])]
    text = strip_cells(cells)
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array([*_MISSING, *words])), None, text)


def _strip_unit(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, rf"\pZ?{_UNIT}\pZ?", "")


def _infer_decimal_mark(text: pa.Array) -> str | None:
    """The decimal mark under which more of the cells are numbers."""
    point, comma = (match_pattern(text, _NUMBER[mark]).true_count for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def _cast_to_numbers(text: pa.Array) -> pa.Array:
    numbers = text.cast(pa.float64())
    if (pc.max(pc.abs(numbers)).as_py() or 0) >= 2**53:  # a float would round long identifiers
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.int64())
    return numbers


def _has_substring(text: pa.Array, mark: str) -> bool:
    return bool(pc.match_substring(text, mark).true_count)
