"""Keep the garbage collector from scanning the million objects that torch's import makes."""

import gc
import sys


def freeze_imported_objects() -> None:
    """This saves about a second at exit.

    Lightning imports Triton, whose nanobind types are reported as leaked if they are frozen.
    """
    if "triton" not in sys.modules:
        gc.freeze()
