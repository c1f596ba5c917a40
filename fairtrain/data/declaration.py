"""What a user says about a table. Whatever is left unsaid is inferred."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypedDict

from fairtrain.data.formula import is_condition
from fairtrain.errors import FairtrainError, build_unknown_name_error

Task = Literal["classification", "regression"]
DIRECTIONS = {"higher_is_better": "higher", "lower_is_better": "lower", "either_way": "either"}
NAME_LISTS = (
    "sensitive",
    "fixed",
    "increase_only",
    "decrease_only",
    *DIRECTIONS,
    "drop",
    "real",
    "count",
    "categorical",
)
COLUMN_TABLES = {
    "ordinal": "[[education,school,college,degree]]",
    "bounds": "[[income,0,80000]]",
    "edges": "[[age,25,60]]",
    "missing": "[[debt,-9]]",
    "dummies": "[[home,owns,rents]]",
    "derived": "[[ratio,debt/income]]",
    "step_size": "[[income,500]]",
    "largest_change": "[[income,5000]]",
}


class Columns(TypedDict, total=False):
    """The keyword arguments that describe a table's columns. ``docs/your-data.md`` has them all.

    Attributes:
        sensitive: The columns that define groups.
        desired: The class that people want, or a list of such classes.
        fixed, increase_only, decrease_only, bounds: What a counterfactual may change, with
            ``bounds`` as ``{column: (low, high)}``.
        higher_is_better, lower_is_better, either_way: Directions; the rest are inferred.
        missing: ``{column: [code, ...]}``, the values that stand for a blank.
        edges: ``{column: [edge, ...]}``, the groups of a continuous sensitive column.
        ordinal: ``{column: [lowest level, ..., highest level]}``.
        real, count, categorical, drop: Kinds that override inference, and columns to leave out.
        dummies: ``{category: [column, ...]}``, for 0-or-1 columns that are not found to be one.
        derived: ``{column: formula}``, for one that follows others; ``None`` if it moves alone.
            Exact ones are found, unless this is false.
        step_size, largest_change: ``{column: amount}``, to limit a number's changes.
        weight: The column of the rows' weights, in place of ``sample_weight``.
    """

    sensitive: Sequence[str]
    desired: Any
    fixed: Sequence[str]
    increase_only: Sequence[str]
    decrease_only: Sequence[str]
    higher_is_better: Sequence[str]
    lower_is_better: Sequence[str]
    either_way: Sequence[str]
    missing: Mapping[str, Sequence[Any]] | None
    bounds: Mapping[str, Sequence[float | None]] | None
    edges: Mapping[str, Sequence[float]] | None
    ordinal: Mapping[str, Sequence[Any]] | None
    real: Sequence[str]
    count: Sequence[str]
    categorical: Sequence[str]
    drop: Sequence[str]
    dummies: Mapping[str, Sequence[str]] | None
    derived: Mapping[str, str | None] | Literal[False] | None
    step_size: Mapping[str, float] | None
    largest_change: Mapping[str, float] | None
    weight: str | None


def as_tuple(value: Any) -> tuple[Any, ...]:
    """Read ``None``, one value or several as a tuple."""
    if value is None:
        return ()
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(value) if several else (value,)


@dataclass(frozen=True)
class Declaration:
    """The keys of a dataset YAML that describe columns; also the estimators' arguments."""

    target: str | None = None
    weight: str | None = None
    desired: tuple[Any, ...] = ()
    sensitive: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    increase_only: tuple[str, ...] = ()
    decrease_only: tuple[str, ...] = ()
    higher_is_better: tuple[str, ...] = ()
    lower_is_better: tuple[str, ...] = ()
    either_way: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    real: tuple[str, ...] = ()
    count: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    ordinal: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    bounds: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    edges: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    missing: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    dummies: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    derived: Mapping[str, tuple[str | None]] = field(default_factory=dict)
    step_size: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    largest_change: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    finds_links: bool = True

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Pick the declaration out of a config or of keyword arguments.

        ``COLUMN_TABLES`` come as ``{column: values}`` or, since Hydra cannot take every column
        name as a key, as ``[[column, *values], ...]``.
        """
        target, weight = values.get("target"), values.get("weight")
        if not isinstance(weight, str | int | None):
            raise FairtrainError("weight names a column. Give the numbers as sample_weight.")
        finds_links = str(values.get("derived")).lower() != "false"
        values = values if finds_links else {**values, "derived": None}
        names: dict[str, Any] = {
            key: tuple(dict.fromkeys(map(str, as_tuple(values.get(key))))) for key in NAME_LISTS
        }
        tables: dict[str, Any] = {
            key: parse_column_table(key, values.get(key), example)
            for key, example in COLUMN_TABLES.items()
        }
        tables["dummies"] = {k: tuple(map(str, names)) for k, names in tables["dummies"].items()}
        for name, entries in tables["derived"].items():
            if len(entries) > 1:
                raise FairtrainError(f"derived takes one formula for {name!r}, not {entries}.")
            tables["derived"][name] = (None if entries in ((), ("null",)) else entries[0],)
        return cls(
            finds_links=finds_links,
            target=None if target is None else str(target),
            weight=None if weight is None else str(weight),
            desired=as_tuple(values.get("desired")),
            **names,
            **tables,
        )

    @classmethod
    def from_keywords(cls, columns: Columns) -> Self:
        """From a function's ``**columns``, in which a misspelt name must not pass unnoticed."""
        for name in columns.keys() - Columns.__annotations__.keys():
            raise build_unknown_name_error("argument", name, Columns.__annotations__)
        return cls.from_mapping(columns)

    @property
    def columns(self) -> list[str]:
        """Every column that is named, the target first."""
        roles = [role for role in (*NAME_LISTS, *COLUMN_TABLES) if role != "dummies"]
        named = [name for role in roles for name in getattr(self, role) if name not in self.dummies]
        named = [name for name in named if not (name in self.sensitive and is_condition(name))]
        members = [name for names in self.dummies.values() for name in names]
        return list(
            dict.fromkeys([*as_tuple(self.target), *named, *members, *as_tuple(self.weight)])
        )

    def to_keywords(self) -> dict[str, Any]:
        """The way back from :meth:`from_keywords`."""
        values = {name: getattr(self, name) for name in Columns.__annotations__}
        derived = {name: formula for name, (formula,) in self.derived.items()}
        return values | {"derived": derived if self.finds_links else False}

    def to_mapping(self) -> dict[str, Any]:
        """The same as plain lists, in the form that a dataset YAML has."""
        values: dict[str, Any] = {}
        for key in ("target", *Columns.__annotations__):
            value = getattr(self, key)
            if key in COLUMN_TABLES:
                value = [[column, *entries] for column, entries in value.items()]
            values[key] = list(value) if isinstance(value, tuple) else value
        return values


def parse_column_table(key: str, value: Any, example: str) -> dict[str, tuple[Any, ...]]:
    if isinstance(value, Mapping):
        return {str(column): as_tuple(entries) for column, entries in value.items()}
    rows = [as_tuple(row) for row in as_tuple(value)]
    if any(len(row) < 2 for row in rows):
        raise FairtrainError(
            f"{key} takes a list for each column, as in {example}, or a Python dict."
        )
    return {str(row[0]): row[1:] for row in rows}
