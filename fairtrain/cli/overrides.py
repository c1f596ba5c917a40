"""The arguments of ``fairtrain train``, checked so that a slip gets a short message."""

import re
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from fairtrain.cli.components import GROUPS
from fairtrain.errors import FairtrainError, build_unknown_name_error
from fairtrain.files import CONF
from fairtrain.runs.escaping import NUMERIC, as_typed, escape_interpolations

MULTIRUN = {"-m", "--multirun"}
PATHS = (
    "output_dir",
    "dataset.path",
    "dataset.val_path",
    "dataset.test_path",
    "dataset.file",
    "incumbent",
)
NAMING = ("output_dir", "cost_weights", "incumbent", "incumbent_inputs", "impact_against")
QUOTING = (
    "Text with commas, brackets or quotes needs inner quotes, "
    "as in \"dataset.desired='paid (late)'\" or \"dataset.fixed=['age, years']\"."
)
# Quoted text, which is passed over, or a bare item between Hydra's brackets and commas.
ITEM = re.compile(
    r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\\.
    |(?<![^\[(,])(?<!\\.)(?P<bare>(?:\$\{[^}]*\}|[^][(){},'"\\])+)(?![^]),])""",
    re.VERBOSE,
)


def list_options(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def read_arguments(argv: list[str], defaults: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Hydra's flags, and the overrides."""
    keys = [key for key in defaults if key not in ("defaults", "hydra", "trainer")]
    keys += [*GROUPS, *(f"{g}.{key}" for g in ("trainer", "dataset") for key in defaults[g])]
    flags, overrides = [], []
    for previous, argument in zip(["", *argv], argv, strict=False):
        if argument.startswith("-") or (previous.startswith("-") and previous not in MULTIRUN):
            flags.append(argument)
        else:
            overrides += _split_overrides(argument, keys)
    named = {override.partition("=")[0] for override in overrides}
    if "dataset" not in named and named & {"dataset.path", "dataset.file"}:
        overrides.insert(0, "dataset=table")  # or the default dataset's columns would apply
    return flags, overrides


def _split_overrides(argument: str, keys: list[str]) -> list[str]:
    key, equals, value = argument.partition("=")
    if not equals:
        raise FairtrainError(f"Settings are written as key=value, not {argument!r}.")
    group, _, inner = (bare := key.lstrip("+")).partition(".")
    if inner and group in (*GROUPS, "penalty"):  # their keys are open, and are checked later
        argument = f"++{bare}={value}"
    elif bare not in keys and not bare.startswith("hydra"):
        if placed := [known for known in keys if known.endswith(f".{key}")]:
            raise FairtrainError(f"There is no setting {key!r}. Did you mean {placed[0]!r}?")
        raise build_unknown_name_error("setting", key, keys)
    if key == "dataset" and value.endswith((".yaml", ".yml")):
        return ["dataset=table", f"dataset.file={_escape_paths(value)}"]
    if key == "dataset" and Path(value).suffix:
        raise FairtrainError(f"For your own file, write: dataset=table dataset.path={value}")
    if (group == "dataset" and inner) or bare in NAMING:
        argument = f"{key}={_escape_value(bare, value)}"
    try:
        OverridesParser.create().parse_overrides([argument])
    except HydraException:
        raise FairtrainError(f"Cannot read {argument!r}. {QUOTING}") from None
    return [argument]


def _escape_value(key: str, value: str) -> str:
    """``value``, quoted wherever Hydra would change or refuse a path, a name or a level."""
    if value == "null" or (key == "output_dir" and "${" in value):
        return value
    if key in PATHS and not value.startswith(("'", '"', "choice(")):
        return _escape_paths(value)
    key = key.removeprefix("dataset.")

    def protect(item: re.Match[str]) -> str:
        text, before = (item["bare"] or "").strip(), value[: item.start()].rstrip()
        starts_row = before.endswith("[") and value.startswith("[")
        if (
            not text
            or (key in (*NUMERIC, "cost_weights") and not starts_row)
            or (value.startswith("{") and ":" in text)  # an entry of a dict
            or (text == "null" and "[" not in value)
            or not isinstance(as_typed(text, key), str)
        ):
            return item[0]
        return _quote_text(text)

    return escape_interpolations(ITEM.sub(protect, value))


def _escape_paths(value: str) -> str:
    """Commas part the paths of a sweep."""
    return ",".join(map(quote_path, value.split(",")))


def quote_path(path: Path | str) -> str:
    return _quote_text(escape_interpolations(str(path)))


def _quote_text(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
