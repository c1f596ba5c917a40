"""The types of settings. pydantic checks them, and its first complaint becomes our error."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, wraps
from typing import Annotated, Any, dataclass_transform

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from fairtrain.errors import FairtrainError, build_unknown_name_error


def _convert_from_numpy(value: Any) -> Any:
    return value.item() if getattr(value, "ndim", None) == 0 else value


# Strict, or true would count as the number 1.
Whole = Annotated[int, Field(strict=True), BeforeValidator(_convert_from_numpy)]
Number = Annotated[
    float, Field(strict=True, allow_inf_nan=False), BeforeValidator(_convert_from_numpy)
]
Flag = Annotated[bool, BeforeValidator(_convert_from_numpy)]
Count = Annotated[Whole, Field(ge=1)]
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]
Amount = Annotated[Number, Field(ge=0)]
Positive = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(gt=0, lt=1)]


def check(name: str, value: Any, kind: Any) -> Any:
    """``value``, if it is of that ``kind``.

    >>> check("threshold", 2, Share)
    Traceback (most recent call last):
    fairtrain.errors.FairtrainError: threshold should be less than 1, not 2.
    """
    with _translate_validation_errors(name):
        return _get_type_adapter(kind).validate_python(value)


def check_operating_point(approval_rate: Any, threshold: Any, any_scale: bool = False) -> None:
    if approval_rate is not None and threshold is not None:
        raise FairtrainError("Set approval_rate or threshold, not both: each implies the other.")
    check("approval_rate", approval_rate, Share | None)
    check("threshold", threshold, Number | None if any_scale else Share | None)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def validate_fields[T](cls: type[T]) -> type[T]:
    """Make a frozen dataclass whose fields are checked against their annotations."""
    made = dataclass(cls, frozen=True, kw_only=True, config=ConfigDict(extra="forbid"))
    build = made.__init__

    @wraps(build)
    def __init__(self: Any, **values: Any) -> None:
        with _translate_validation_errors(known=made.__dataclass_fields__):
            build(self, **values)

    made.__init__ = __init__  # type: ignore[method-assign]
    return made  # type: ignore[return-value]


@cache
def _get_type_adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


@contextmanager
def _translate_validation_errors(*place: str, known: Iterable[str] = ()) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise _build_error(error.errors()[0], place, known) from None


def _build_error(error: Mapping[str, Any], place: Iterable[str], known: Iterable[str]) -> Exception:
    name = ".".join(part for part in (*place, *error["loc"]) if isinstance(part, str))
    if isinstance(cause := error.get("ctx", {}).get("error"), FairtrainError):
        return cause
    if error["type"] == "unexpected_keyword_argument":
        return build_unknown_name_error("setting", name, known)
    complaint = error["msg"].partition(" ")[2].partition(", unable")[0]
    return FairtrainError(f"{name} {complaint}, not {error['input']!r}.")
