"""What fairtrain raises and warns when the input is at fault."""

import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class FairtrainError(ValueError):
    """Bad input. The message names the cause, and the command line prints it alone."""


class FairtrainWarning(UserWarning):
    """Something was handled by a stated policy that the user should know about."""

    redacted = ""  # the message without any row's value, for files


_NOTED: ContextVar[list[str] | None] = ContextVar("noted", default=None)


@contextmanager
def record_warnings() -> Iterator[list[str]]:
    """Gather what is warned of, for a report, whether or not it is shown."""
    token = _NOTED.set(noted := list[str]())
    try:
        yield noted
    finally:
        _NOTED.reset(token)


def warn(message: str, redacted: str = "") -> None:
    """A ``message`` that quotes cells needs a ``redacted`` form, with a count in their place."""
    warning = FairtrainWarning(message)
    warning.redacted = redacted or message
    if (noted := _NOTED.get()) is not None and warning.redacted not in noted:
        noted.append(warning.redacted)
    warnings.warn(warning, stacklevel=3)


def format_values(values: Iterable[object], most: int = 30) -> str:
    """Quote values for a message, cutting a long list short."""
    items = list(values)
    shown = ", ".join(
        repr(item)[:80] if isinstance(item, str) else str(item) for item in items[:most]
    )
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def format_rows(labels: Iterable[object]) -> str:
    """Name rows in a message."""
    return f"rows {format_values(labels, 5)} (by index; a file's first data row is 0)"


def build_unknown_name_error(what: str, name: object, known: Iterable[object]) -> FairtrainError:
    """The error for a name that is not among ``known``, with the closest match."""
    options = list(known)
    spellings = {str(option).casefold(): option for option in options}
    close = difflib.get_close_matches(str(name).casefold(), spellings, n=1)
    hint = f" Did you mean {spellings[close[0]]!r}?" if close else ""
    return FairtrainError(f"There is no {what} {name!r}.{hint} Found: {format_values(options)}.")
