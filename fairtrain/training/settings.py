"""Everything that decides what is trained, checked before any work starts.

The command line, the estimators and ``FairModule`` all end here. This file imports nothing slow, so
that a wrong value is reported at once.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from fairtrain.checks import (
    Amount,
    Count,
    Flag,
    Seed,
    Share,
    check_operating_point,
    validate_fields,
)
from fairtrain.components import (
    COSTS,
    DEFAULT_SEARCHES,
    METHODS,
    OBJECTIVES,
    SEARCHES,
    check_name,
    to_plain_data,
)
from fairtrain.data.declaration import Task, as_tuple, parse_column_table
from fairtrain.errors import FairtrainError, format_values
from fairtrain.log_odds import to_log_odds
from fairtrain.penalty.config import PenaltyConfig, as_config
from fairtrain.recourse.weights import as_weights

MOST_MODELS = 2_000
MOST_PROCESSES = 32
AUTO_STRENGTHS = (0.125, 0.5, 2.0, 8.0, 32.0)  # what lambda_nawb=auto chooses from


def _build_name_validator(what: str, known: tuple[str, ...]) -> AfterValidator:
    return AfterValidator(partial(check_name, what, known=known))


def _as_strengths(value: Any) -> tuple[Any, ...]:
    if isinstance(value, str) and value != "auto":
        raise FairtrainError(f"lambda_nawb should be a number, a list or auto, not {value!r}.")
    return AUTO_STRENGTHS if isinstance(value, str) else as_tuple(value)


def _as_pairs(value: Any) -> tuple[tuple[Any, ...], ...]:
    named = parse_column_table("impact_against", value, "[[sex,Male]]")
    return tuple((name, *groups) for name, groups in named.items())


_SEVERAL, _NOT_EMPTY = BeforeValidator(as_tuple), Field(min_length=1)
_Strengths = Annotated[
    tuple[Amount, ...],
    _NOT_EMPTY,
    BeforeValidator(_as_strengths),
    AfterValidator(lambda s: tuple(sorted(set(s)))),
]
_Searches = Annotated[
    tuple[Annotated[Any, _build_name_validator("search", SEARCHES)], ...], _NOT_EMPTY, _SEVERAL
]
_Methods = Annotated[
    tuple[Annotated[Any, _build_name_validator("method", METHODS)], ...], _NOT_EMPTY, _SEVERAL
]
Splits = Annotated[Count, Field(le=100)]
_Widths = Annotated[tuple[Annotated[Count, Field(le=4096)], ...], _SEVERAL]
_Factory = Annotated[
    Callable[..., Any] | None, BeforeValidator(partial(check_name, "network", known=()))
]


@validate_fields
class Hardware:
    """Where training runs, and how often its curves are measured. None of it changes a model."""

    accelerator: Literal["cpu", "gpu"] = "cpu"
    devices: Count = 1
    num_nodes: Count = 1
    strategy: Literal["auto", "ddp"] = "auto"
    max_members: Annotated[Count, Field(ge=2)] | None = None
    search_every: Count | None = None

    def __post_init__(self) -> None:
        if self.devices * self.num_nodes > MOST_PROCESSES:
            raise FairtrainError(f"One job can use {MOST_PROCESSES} devices at most.")
        if self.num_nodes > 1 and self.strategy != "ddp":
            raise FairtrainError("Several nodes need trainer.strategy=ddp, under srun or torchrun.")

    @property
    def is_follower(self) -> bool:
        """Whether this is one of the extra processes of a DDP job, which only help to train."""
        ranks = (os.environ.get(name, "0") for name in ("RANK", "LOCAL_RANK", "SLURM_PROCID"))
        return self.strategy == "ddp" and any(rank != "0" for rank in ranks)


@validate_fields
class Settings:
    """See ``docs/configuration.md``. A search, a cost or an objective is a name or an object."""

    task: Task = "classification"
    lambda_nawb: _Strengths = (0.5,)
    objective: Annotated[Any, _build_name_validator("objective", OBJECTIVES)] = "gap"
    searches: _Searches = DEFAULT_SEARCHES
    methods: _Methods = SEARCHES
    cost: Annotated[Any, _build_name_validator("cost", COSTS)] = "hybrid"
    cost_weights: Annotated[tuple[tuple[str, float], ...], BeforeValidator(as_weights)] = ()
    penalty: Annotated[PenaltyConfig, BeforeValidator(as_config)] = PenaltyConfig()
    monotone: Flag = True
    max_accuracy_drop: Amount | None = None
    max_auc_drop: Amount | None = None
    max_bad_rate_rise: Amount | None = None
    approval_rate: Share | None = None
    threshold: Share | None = None
    impact_against: Annotated[Any, BeforeValidator(_as_pairs)] = ()
    use_sensitive: Flag = False
    acf: Flag = False
    reweight: Flag = False
    reject_option: Flag = False
    seed: Seed = 0
    n_seeds: Count = 1
    network: _Factory = None
    hidden: _Widths = (32, 32)
    epochs: Annotated[Count, Field(le=100_000)] = 50
    batch_size: Count | None = None
    learning_rate: Share = 0.008
    weight_decay: Amount | None = None

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Pick the settings out of a config or of keyword arguments.

        Unless other ``methods`` are asked for, a user's own searches judge the result too.
        """
        given = {item.name: values[item.name] for item in fields(cls) if item.name in values}
        has_incumbent = values.get("incumbent") is not None and given.get("task") != "regression"
        if given.get("lambda_nawb") is None:
            given["lambda_nawb"] = 0 if given.get("task") == "regression" else cls.lambda_nawb
            given["lambda_nawb"] = "auto" if has_incumbent else given["lambda_nawb"]
        if has_incumbent:  # the threshold is then its own, on any scale
            given["threshold"] = None
        own = [search for search in as_tuple(given.get("searches")) if not isinstance(search, str)]
        asked = as_tuple(given.get("methods", SEARCHES))
        by_name = {getattr(search, "name", None): search for search in own}
        methods = [by_name.get(m, m) if isinstance(m, str) else m for m in asked]
        given["methods"] = methods + own * (asked == SEARCHES)
        return cls(**given)

    def __post_init__(self) -> None:
        check_operating_point(self.approval_rate, self.threshold)
        if (models := self.n_seeds * len(self.strengths)) > MOST_MODELS:
            raise FairtrainError(
                f"n_seeds and lambda_nawb make {models:,} models; the limit is {MOST_MODELS:,}."
            )
        if self.acf and self.use_sensitive:
            raise FairtrainError("acf=True and use_sensitive=True are mutually exclusive.")
        if self.task == "regression":
            self._check_regression()

    def _check_regression(self) -> None:
        if any(self.lambda_nawb):
            raise FairtrainError(
                "lambda_nawb must be 0 in regression: NAWB is about rejected people, and a "
                "regression rejects nobody. Use acf=true."
            )
        names = ("reweight", "reject_option", "approval_rate", "threshold")
        if unfit := [name for name in names if getattr(self, name)]:
            raise FairtrainError(
                f"Regression cannot use {format_values(unfit)}, which need classes."
            )

    def to_mapping(self) -> dict[str, Any]:
        """As plain data, which names no code."""
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        # A method that is among the searches goes by its name, so it need not be given twice.
        methods = [getattr(m, "name", m) if m in self.searches else m for m in self.methods]
        return to_plain_data(values | {"methods": methods, "penalty": asdict(self.penalty)})

    @property
    def strengths(self) -> tuple[float, ...]:
        """The strengths that are trained: those asked for, and the reference's."""
        return tuple(sorted({0.0, *self.lambda_nawb}))

    @property
    def budget(self) -> dict[str, float]:
        """By metric, the points that may be lost. If empty, the table sets a budget of accuracy."""
        given = (self.max_accuracy_drop, self.max_auc_drop, self.max_bad_rate_rise)
        metrics = zip(("accuracy", "auc", "bad_rate"), given, strict=True)
        return {metric: points for metric, points in metrics if points is not None}

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.n_seeds)

    @property
    def cut(self) -> float:
        """The threshold as log-odds."""
        return to_log_odds(self.threshold) if self.threshold else 0.0

    @property
    def uses_chain(self) -> bool:
        return self.acf or self.reweight or self.reject_option

    @property
    def needs_validation(self) -> bool:
        return len(self.lambda_nawb) > 1 or self.reject_option
