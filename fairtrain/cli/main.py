"""``fairtrain train|audit|predict|explain|compare|export``."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from fairtrain.cli.arguments import make_parser
from fairtrain.cli.console import print_message, print_warnings
from fairtrain.cli.startup import freeze_imported_objects
from fairtrain.cli.stopping import Terminated, unwind_on_sigterm
from fairtrain.errors import FairtrainError
from fairtrain.extras import report_missing_extras


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    # By default torch's idle threads spin, which on a busy machine slows small steps tenfold.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    # Importing torch and Lightning makes a million objects, and each collection would scan them.
    gc.set_threshold(200_000)
    try:
        with unwind_on_sigterm(), print_warnings(), report_missing_extras():
            if argv[:1] == ["train"]:  # its arguments are Hydra's
                return import_module("fairtrain.cli.train").run(argv[1:])
            arguments = make_parser().parse_args(argv)
            command = import_module(f"fairtrain.cli.{arguments.command}")
            freeze_imported_objects()
            command.run(arguments)
    except (FairtrainError, OSError) as error:
        print_message(f"error: {error}", sys.stderr)
        return 2
    except (KeyboardInterrupt, Terminated) as stop:
        word, status = ("Terminated", 143) if isinstance(stop, Terminated) else ("Interrupted", 130)
        advice = " Repeat the command to go on from here." if argv[:1] == ["train"] else ""
        print_message(f"\n{word} before the end.{advice}", sys.stderr)
        return status
    return 0
