"""What the command line prints."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from fairtrain.errors import FairtrainWarning

# A cell of a user's table must not be able to steer the terminal.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_message(text: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    shown = CONTROL_CHARACTERS.sub("?", text).encode(encoding, "replace").decode(encoding)
    print(shown, file=stream, flush=True)


@contextmanager
def print_warnings() -> Iterator[list[str]]:
    """Print each of fairtrain's warnings once, as one line, and gather their redacted forms."""
    seen, gathered = set[str](), list[str]()
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if not issubclass(category, FairtrainWarning):
            show_other(message, category, *where, **more)
        elif str(message) not in seen:
            seen.add(str(message))
            gathered.append(getattr(message, "redacted", "") or str(message))
            print_message(f"warning: {message}", sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", FairtrainWarning)
        warnings.showwarning = show
        yield gathered
