"""Arithmetic and conditions on columns. A formula is parsed and interpreted; it is never run."""

import ast
import keyword
import operator
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from fairtrain.errors import FairtrainError

LONGEST = 500  # characters
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.Div: operator.truediv, ast.Pow: operator.pow, ast.USub: operator.neg,
}  # fmt: skip
_QUOTED = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`((?:``|[^`])+)`""")
_HIGHEST_POWER = 4


def quote_name(name: str) -> str:
    """A column's name as a formula has it."""
    is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if is_plain else f"`{name.replace('`', '``')}`"


@cache
def parse_formula(text: str) -> ast.expr:
    names: dict[str, str] = {}

    def stand_in(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        names[own := f"_quoted_{len(names)}_"] = found[1].replace("``", "`")
        return own

    if len(text) > LONGEST:
        raise FairtrainError(f"A formula may have {LONGEST} characters, not {len(text):,}.")
    try:
        tree = ast.parse(_QUOTED.sub(stand_in, text).strip(), mode="eval").body
    except SyntaxError, ValueError, RecursionError, MemoryError:
        raise FairtrainError(
            f"Cannot read the formula {text!r}. Put a name with spaces in backticks: `annual pay`."
        ) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    return tree


def list_formula_columns(text: str) -> tuple[str, ...]:
    """
    >>> list_formula_columns("100 * debt / `annual pay`")
    ('debt', 'annual pay')
    """
    nodes = [node for node in ast.walk(parse_formula(text)) if isinstance(node, ast.Name)]
    return tuple(dict.fromkeys(node.id for node in sorted(nodes, key=lambda n: n.col_offset)))


def calculate(text: str, columns: Mapping[str, Any]) -> Any:
    """From arrays or tensors of one shape, by name.

    >>> calculate("100 * debt / (pay + 5) ** 2", {"debt": 3.0, "pay": 5.0})
    3.0
    """

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name(id=name):
                return columns[name]
            case ast.Constant(value=number) if type(number) in (int, float):
                return float(number)  # type: ignore[arg-type]
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](value(operand))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                if not isinstance(op, ast.Pow) or _is_small_power(right):
                    return _ARITHMETIC[type(op)](value(left), value(right))
        raise FairtrainError(
            f"The formula {text!r} may hold only columns, numbers, brackets, + - * / and powers "
            f"up to ** {_HIGHEST_POWER}."
        )

    try:
        return value(parse_formula(text))
    except ArithmeticError as error:  # among its constants
        raise FairtrainError(f"The formula {text!r} has no value: {error}.") from None


def _is_small_power(node: ast.expr) -> bool:
    number = getattr(node, "value", None)
    return (
        isinstance(node, ast.Constant)
        and isinstance(number, int | float)
        and number <= _HIGHEST_POWER
    )


def is_linear(text: str) -> bool:
    """
    >>> is_linear("(a - b) / 12"), is_linear("a * b")
    (True, False)
    """

    def varies(node: ast.AST) -> bool:
        return any(isinstance(part, ast.Name) for part in ast.walk(node))

    return not any(
        (isinstance(node.op, ast.Mult) and varies(node.left) and varies(node.right))
        or (isinstance(node.op, ast.Div) and varies(node.right))
        or (isinstance(node.op, ast.Pow) and varies(node.left))
        for node in ast.walk(parse_formula(text))
        if isinstance(node, ast.BinOp)
    )


def is_condition(text: str) -> bool:
    """Whether it reads as a rule. A column may be called ``age>50`` too, and then comes first."""
    try:
        return isinstance(parse_formula(text), ast.Compare | ast.BoolOp) or text.endswith("na()")
    except FairtrainError:
        return False
