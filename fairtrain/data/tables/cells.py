"""Columns of cells as text, and the apostrophe that keeps a spreadsheet from running them."""

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA = r"'*\s*[=+\-@]."  # earlier apostrophes count, so that escaping can be undone
_SIGNED_NUMBER = r"^\s*[+-][\d.,]+([eE][+-]?\d+)?\s*$"


def is_text(cells: pa.Array) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def is_numeric(cells: pa.Array) -> bool:
    return bool(pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type))


def decode_dictionary(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def as_text(cells: pa.Array) -> pa.Array:
    """Spell a column of any type as a CSV file would."""
    if pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType):
        return pa.array([None if x is None else str(x) for x in cells.to_pylist()], pa.string())
    if "binary" in str(cells.type):  # bytes that are not UTF-8 are spelt out, as \xff
        spelt = [x.decode(errors="backslashreplace") if x else None for x in cells.to_pylist()]
        return pa.array(spelt, pa.string())
    text = cells.cast(pa.string())
    if pa.types.is_boolean(cells.type):
        return pc.utf8_capitalize(text)
    if pa.types.is_floating(cells.type):
        return pc.if_else(pc.is_nan(cells), None, text)
    if pa.types.is_timestamp(cells.type):
        return pc.replace_substring_regex(text, r"( 00:00:00)?(\.0+)?$", "", max_replacements=1)
    return text


def strip_cells(cells: pa.Array) -> pa.Array:
    """Text without stray spaces, and null where nothing is left."""
    text = pc.utf8_trim_whitespace(as_text(cells))
    empty = pc.equal(text, "")
    return pc.if_else(empty, None, text) if empty.true_count else text


def match_pattern(text: pa.Array, pattern: str) -> pa.Array:
    """Which cells match ``pattern`` as a whole. Null cells stay null."""
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def escape_formulas(text: pa.Array) -> pa.Array:
    risky = pc.match_substring_regex(text, f"(?s)^{_FORMULA}")
    if not risky.true_count:
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _SIGNED_NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unescape_formulas(text: pa.Array) -> pa.Array:
    if not pc.starts_with(text, "'").true_count:
        return text
    return pc.replace_substring_regex(text, f"(?s)^'({_FORMULA})", r"\1")
