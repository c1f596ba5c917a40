"""Which rows of a table meet a rule. The rule is parsed and interpreted; it is never run."""

import ast
import operator
from functools import reduce
from typing import Any

import pandas as pd

from fairtrain.data.formula import parse_formula
from fairtrain.data.levels import match, parse_numbers
from fairtrain.errors import FairtrainError

_ORDERS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}


def evaluate_condition(text: str, table: pd.DataFrame) -> pd.Series:
    """Where a rule is true, as ``table.query`` would have it.

    >>> people = pd.DataFrame({"region": "east", "age": [49, 50]})
    >>> evaluate_condition('region == "east" and age >= 50', people).tolist()
    [False, True]
    """

    def truth(node: ast.expr) -> Any:
        match node:
            case ast.BoolOp(op, parts):
                join = operator.and_ if isinstance(op, ast.And) else operator.or_
                return reduce(join, map(truth, parts))
            case ast.Call(ast.Attribute(ast.Name(name), "isna" | "notna" as test), [], []):
                return (match(table[name], ()) == -1) == (test == "isna")
            case ast.Compare(ast.Name(name), [op], [right]) if (
                value := literal(right)
            ) is not None:
                if isinstance(op, ast.Eq | ast.NotEq):
                    return (match(table[name], [value]) == 0) == isinstance(op, ast.Eq)
                if type(op) in _ORDERS and not isinstance(value, str):
                    return _ORDERS[type(op)](parse_numbers(table[name]), value)
        raise FairtrainError(
            f"Cannot read the rule {text!r}. A rule joins conditions such as age >= 50, "
            'region == "east" and income.isna() with "and" or "or".'
        )

    def literal(node: ast.expr) -> Any:
        match node:
            case ast.Constant(str() | int() | float() as value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
                return -value
        return None

    return pd.Series(truth(parse_formula(text)), table.index, name=text)
