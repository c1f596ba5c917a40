"""What searches, costs and objectives share. Each is given by a built-in name, or as an object.

This file imports nothing slow, so that the command line can check a name at once.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fairtrain.errors import FairtrainError, build_unknown_name_error

QUICK_METHODS = ("nn", "mo", "rt", "cchvae", "latent", "gradient", "spheres")
METHODS = (*QUICK_METHODS, "exact")
SEARCHES = ("gradient", "latent", "nn")  # the methods that are quick enough to train against
DEFAULT_SEARCHES = ("gradient", "latent")
# What stands in for each search that needs gradients, where a model has none.
WITHOUT_GRADIENTS = {"gradient": "spheres", "latent": "cchvae"}
COSTS = ("hybrid", "percentile", "range")
OBJECTIVES = ("gap", "worst_group", "equal_opportunity", "demographic_parity")
STAND_IN = re.compile(r"<your own (.+)>")


class Part:
    """``name`` labels its results. By default it is the class's, so ``MyCost`` has ``my_cost``."""

    name: str

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", cls.__name__).lower()

    def __repr__(self) -> str:
        arguments = ", ".join(f"{key}={value!r}" for key, value in vars(self).items())
        return f"{type(self).__name__}({arguments})"


def as_part[P: Part](
    what: str, value: Any, base: type[P], built_in: Mapping[str, Callable[[], P]]
) -> P:
    """The built-in part of that name, or the user's own object once it is checked."""
    if isinstance(value, str):
        return built_in[check_name(what, value, tuple(built_in))]()
    if isinstance(value, type) and issubclass(value, base):
        raise FairtrainError(f"The {what} must be an object, as in {value.__name__}().")
    if not isinstance(value, base):
        raise FairtrainError(
            f"A {what} is a name, or an object of a subclass of fairtrain.{base.__name__}, "
            f"not {value!r}."
        )
    if not re.fullmatch(r"\w+", str(value.name)):
        raise FairtrainError(f"A {what}'s name is letters, digits and _, not {value.name!r}.")
    if value.name in built_in and type(value) is not built_in[value.name]:
        raise FairtrainError(f"{value.name!r} is a built-in {what}. Give yours another name.")
    return value


def check_name(what: str, value: Any, known: tuple[str, ...]) -> Any:
    """``value``, unless it is text that names none of the ``known``."""
    if isinstance(value, str) and value not in known:
        if own := STAND_IN.fullmatch(value):
            raise FairtrainError(
                f"This was trained with your own {what}, {own[1]}, and no code is ever stored. "
                "Pass it again, as you did for training."
            )
        raise build_unknown_name_error(what, value, known)
    return value


def replace_gradient_methods(methods: Iterable[Any]) -> tuple[Any, ...]:
    """
    >>> replace_gradient_methods(SEARCHES)
    ('spheres', 'cchvae', 'nn')
    """
    return tuple(WITHOUT_GRADIENTS.get(m, m) if isinstance(m, str) else m for m in methods)


def to_plain_data(value: Any, keep_tuples: bool = False) -> Any:
    """``value`` as plain data, in which a line of text stands in for each of the user's objects."""
    if isinstance(value, Mapping):
        return {key: to_plain_data(item, keep_tuples) for key, item in value.items()}
    if hasattr(value, "tolist"):  # from NumPy or pandas
        return to_plain_data(value.tolist())
    if isinstance(value, list | tuple | set | frozenset | range):
        items = [to_plain_data(item, keep_tuples) for item in value]
        return tuple(items) if keep_tuples and isinstance(value, tuple) else items
    if value is None or isinstance(value, str | int | float):
        return value
    value = getattr(value, "func", value)  # a functools.partial
    return f"<your own {getattr(value, '__name__', type(value).__name__)}>"
