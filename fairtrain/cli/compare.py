"""``fairtrain compare``: one comparison of finished runs."""

from argparse import Namespace

from fairtrain.cli.console import print_message
from fairtrain.files import check_output, stage_directory
from fairtrain.runs.comparison import FILES, compare


def run(arguments: Namespace) -> None:
    for name in FILES:
        check_output(arguments.output / name, arguments.force)
    with stage_directory(arguments.output) as scratch:
        text = compare(arguments.directories, scratch)
    print_message(text)
    print_message(f"\nWrote {arguments.output / FILES[0]}")
