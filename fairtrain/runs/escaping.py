"""A user's names and levels stay as typed, though YAML and Hydra would read meaning into them."""

import re
from contextlib import suppress
from typing import Any

# A dataset's other keys hold names.
NUMERIC = ("bounds", "edges", "step_size", "largest_change", "val_size", "test_size")
LEVELS = ("desired", "ordinal", "missing")


def as_typed(text: str, key: str) -> str | float | bool:
    """Unquoted text under a dataset's ``key``: a number or a truth only if no spelling is lost.

    >>> [as_typed(text, "ordinal") for text in ("20", "2e1", "01", "0.5", "0.50", "true", "yes")]
    [20, '2e1', '01', 0.5, '0.50', True, 'yes']
    """
    if text in ("true", "false") and key in LEVELS:
        return text == "true"
    with suppress(ValueError):
        if str(number := float(text) if "." in text else int(text)) == text and "e" not in text:
            return number
    return text


def escape_interpolations(value: Any) -> Any:
    """With ``${`` in any text made harmless, which OmegaConf would take for a reference."""
    return _map_text(value, r"(\\*)\$\{", r"\1\1\\${")


def unescape_interpolations(value: Any) -> Any:
    return _map_text(value, r"(\\*)\1\\\$\{", r"\1${")


def _map_text(value: Any, pattern: str, replacement: str) -> Any:
    if isinstance(value, dict):
        return {key: _map_text(item, pattern, replacement) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_text(item, pattern, replacement) for item in value]
    return re.sub(pattern, replacement, value) if isinstance(value, str) else value
