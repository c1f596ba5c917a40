"""The commands and their flags. This file imports nothing slow, so that --help is quick."""

import argparse
from pathlib import Path

from fairtrain import __version__
from fairtrain.components import COSTS, METHODS

ANY_MODEL = "a saved model, a run's directory, or a skops, ONNX, XGBoost, LightGBM or CatBoost file"
SEARCH_HELP = f"{', '.join(METHODS)} or module.Class"


def _parse_path(text: str) -> Path:
    return Path(text).expanduser()


def _add_description(parser: argparse._ActionsContainer) -> None:
    """The flags that describe a model and its columns."""
    parser.add_argument("--target", help="the column of true labels (default: the model's)")
    parser.add_argument(
        "--desired", nargs="+", metavar="CLASS", help="the outcome that people want"
    )
    for name in (
        "sensitive",
        "fixed",
        "increase-only",
        "decrease-only",
        "higher-is-better",
        "lower-is-better",
        "either-way",
        "real",
        "count",
        "categorical",
        "drop",
    ):
        parser.add_argument(f"--{name}", nargs="+", metavar="COLUMN")
    parser.add_argument("--weight", metavar="COLUMN", help="the rows' weights")
    parser.add_argument(
        "--inputs", nargs="+", metavar="COLUMN", help="what the model reads, if it keeps no names"
    )
    parser.add_argument("--dummies", nargs="+", action="append", metavar=("CATEGORY", "COLUMN"))
    for name, values in (
        ("bounds", "LOW HIGH"),
        ("edges", "EDGE"),
        ("ordinal", "LEVEL"),
        ("missing", "CODE"),
        ("cost-weights", "WEIGHT"),
        ("derived", "FORMULA"),
        ("step-size", "STEP"),
        ("largest-change", "AMOUNT"),
    ):
        parser.add_argument(f"--{name}", nargs="+", action="append", metavar=("COLUMN", values))
    parser.add_argument(
        "--cost", help=f"{', '.join(COSTS)} or module.Class; default: the model's, else percentile"
    )
    parser.add_argument(
        "--monotone",
        action=argparse.BooleanOptionalAction,
        help="infer the directions that are not declared",
    )
    parser.add_argument(
        "--threshold", type=float, help="a chance of the desired outcome, or a score's cut-off"
    )
    parser.add_argument(
        "--accept",
        choices=("above", "at_least", "below", "at_most"),
        help="the side of the threshold that is accepted, for a model with one score",
    )
    parser.add_argument(
        "--approval-rate", type=float, help="accept this share of the training rows"
    )
    parser.add_argument(
        "--trust", nargs="+", default=[], metavar="TYPE", help="types to allow in a .skops file"
    )


def list_description_flags(arguments: argparse.Namespace) -> list[str]:
    """Those of the flags that describe a model and its columns that were given."""
    _add_description(parser := argparse.ArgumentParser())
    defaults = vars(parser.parse_args([]))
    return [
        f"--{key}".replace("_", "-") for key in defaults if vars(arguments)[key] != defaults[key]
    ]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "fairtrain", description="Measure and train away unequal burden."
    )
    parser.add_argument("--version", action="version", version=f"fairtrain {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, purpose: str, model: str | None = "a saved model, or a run's directory"
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose)
        if model:
            added.add_argument("model", type=_parse_path, help=model)
            added.add_argument(
                "--network", help="if it has your own: module.Class, or a YAML file with _target_"
            )
        return added

    command("train", "train against NAWB; takes overrides such as dataset=compas", model=None)

    audit = command("audit", "find out who bears a model's burden", ANY_MODEL)
    audit.add_argument(
        "data",
        type=_parse_path,
        nargs="?",
        help="rows, with their outcomes if known (default: the run's test rows)",
    )
    audit.add_argument("--train", type=_parse_path, help="the training rows, with their labels")
    audit.add_argument(
        "--impact-against",
        nargs=2,
        action="append",
        metavar=("ATTRIBUTE", "GROUP"),
        help="the group that the report's adverse impact ratios are set against",
    )
    audit.add_argument("--person", metavar="COLUMN", help="identifies people with several rows")
    audit.add_argument(
        "--baseline", type=_parse_path, help="another model, for a paired comparison"
    )
    audit.add_argument(
        "--methods", nargs="+", help=f"{SEARCH_HELP}; default: all that apply, but exact"
    )
    _add_description(audit)
    audit.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    audit.add_argument("--seed", type=int, default=0, help="of the searches and the bootstrap")
    audit.add_argument(
        "-o",
        "--output",
        type=_parse_path,
        metavar="DIR",
        help="write the report, tables and figures here",
    )

    predict = command("predict", "score a file")
    explain = command("explain", "say what each rejected row would have to change", ANY_MODEL)
    for scoring, default in ((predict, "DATA's name + .predictions.csv"), (explain, "print them")):
        scoring.add_argument("data", type=_parse_path, help="CSV, TSV, Parquet or xlsx")
        scoring.add_argument(
            "-o", "--output", type=_parse_path, metavar="FILE", help=f"default: {default}"
        )
        scoring.add_argument(
            "--keep",
            nargs="*",
            metavar="COLUMN",
            help="columns to copy (default: for predict, all that it does not read; else none)",
        )
    kind = explain.add_mutually_exclusive_group()
    kind.add_argument("--max-changes", type=int, metavar="N", help="for each row (default: 4)")
    kind.add_argument(
        "--method", help=f"give this search's nearest row, however long: {SEARCH_HELP}"
    )
    explain.add_argument(
        "--alternatives",
        type=int,
        default=1,
        metavar="N",
        help="up to N a row, changing different features",
    )
    explain.add_argument(
        "--train",
        type=_parse_path,
        help="labelled training rows: for another library's model, or nn, mo and rt",
    )
    explain.add_argument("--seed", type=int, default=0, help="of the search")
    _add_description(explain.add_argument_group("the model and its columns, as for audit"))
    for reading in (audit, predict, explain):
        options = reading.add_argument_group("reading files, where they are ambiguous")
        for name in ("encoding", "separator", "decimal", "sheet"):
            options.add_argument(f"--{name}")

    compare = command("compare", "compare finished runs", model=None)
    compare.add_argument(
        "directories",
        type=_parse_path,
        nargs="+",
        metavar="DIR",
        help="runs, or directories of runs",
    )
    compare.add_argument(
        "-o", "--output", type=_parse_path, default=Path(), metavar="DIR", help="default: here"
    )

    export = command("export", "write a model as ONNX, from raw columns to decision")
    export.add_argument(
        "file", type=_parse_path, nargs="?", metavar="FILE", help="default: model.onnx"
    )
    export.add_argument("-o", "--output", type=_parse_path, metavar="FILE", help="the same as FILE")
    for writing in (predict, explain, compare, export):
        writing.add_argument("--force", action="store_true", help="replace an earlier output")
    return parser
