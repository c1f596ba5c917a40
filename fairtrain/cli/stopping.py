"""SIGTERM unwinds a command as Ctrl-C does, so that it leaves nothing half written."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Terminated(BaseException):
    """Not an ``Exception``, which a sweep would note as one job's failure."""


@contextmanager
def unwind_on_sigterm() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # no other gets signals
        yield
        return
    received = False

    def stop(*_: Any) -> None:
        nonlocal received
        received = True
        if not isinstance(sys.exception(), Terminated):  # a second signal spares the tidying up
            raise Terminated

    def repeat(lost: Any) -> None:
        """Python drops what a finaliser raises."""
        if lost.exc_type is Terminated:
            threading.Timer(0.05, signal.raise_signal, [signal.SIGTERM]).start()
        else:
            hook(lost)

    hook, sys.unraisablehook = sys.unraisablehook, repeat
    handler = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except Exception:
        if received:  # a library has made its own error of ours
            raise Terminated from None
        raise
    finally:
        signal.signal(signal.SIGTERM, handler)
        sys.unraisablehook = hook
