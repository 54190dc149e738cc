"""Reads formulas into a graph of operations. They are parsed with `ast`, and never run as Python."""

import ast
import difflib
import hashlib
import math
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from agent.features.built_in import DEFINITIONS
from agent.features.language import BAR_COLUMNS, CROSS_SECTIONAL, FUNCTIONS, NUMPY_FUNCTIONS, Function

MAX_LENGTH, MAX_DEPTH = 2000, 100  # of one formula: characters, and operations within one another
MAX_WINDOW, MAX_SPAN = 5000, 1_000_000  # bars

_OPERATORS: dict[type, str] = {  # by their names in numpy
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.Invert: "logical_not",
}
_ROW_WISE = {*_OPERATORS.values(), *NUMPY_FUNCTIONS}
CONSTANTS = {"pi": math.pi, "nan": math.nan}


class Node(NamedTuple):
    """One operation on the nodes whose keys are `arguments`.

    number: a constant's value, or a window or span. name: the column that a `bar` or `column` node reads.
    """

    operator: str
    arguments: tuple[str, ...] = ()
    number: float = 0.0
    name: str = ""


class FormulaError(Exception):
    """What is wrong with a formula, and the character (from 0) at which it starts."""

    def __init__(self, problem: str, position: int = 0) -> None:
        super().__init__(problem)
        self.position = position


Scope = Callable[[str], str]  # from a name in a formula to the key of its node


class Graph:
    """The operations of several formulas, each one once, and each after its arguments.

    A node's key is a digest of all that it computes. So equal subexpressions share a node, and a key means
    the same in every program, whatever the terms are called.
    complete: the user's columns that have no gaps.
    """

    def __init__(self, complete: Collection[str] = ()) -> None:
        self._complete = complete
        self.nodes: dict[str, Node] = {}
        self.cross_sectional: set[str] = set()  # the nodes that depend on other instruments
        self._built_in: dict[str, str] = {}
        self.window_bars = 0  # the lengths of all the windows, added up

    def parse(self, formula: str, scope: Scope | None = None) -> str:
        """Add a formula, and return its key. By default, its names are those of the built-in formulas."""
        return self._expression(syntax_tree(formula), scope or self.built_in, 0)

    def built_in(self, name: str) -> str:
        """The key of a bar's column, or of a built-in term or feature."""
        if name not in self._built_in:
            is_column = name in BAR_COLUMNS
            self._built_in[name] = (
                self.add(Node("bar", name=name)) if is_column else self.parse(DEFINITIONS[name])
            )
        return self._built_in[name]

    def column(self, name: str) -> str:
        """The key of a user's column. A gap takes the value before it, on a live feed as in a file."""
        key = self.add(Node("column", name=name))
        return key if name in self._complete else self.add(Node("ffill", (key,)))

    def add(self, node: Node) -> str:
        """Add one node, and return its key. Arithmetic on constants is done here."""
        arguments = [self.nodes[key] for key in node.arguments]
        if node.operator in _ROW_WISE and all(one.operator == "constant" for one in arguments):
            with np.errstate(all="ignore"):
                value = getattr(np, node.operator)(*(one.number for one in arguments))
            node = Node("constant", number=float(value))
        elif node.operator == "power" and arguments[1] == Node("constant", number=2.0):
            node = Node("multiply", (node.arguments[0],) * 2)
        key = f"{node.operator}_{hashlib.sha256(ascii(tuple(node)).encode()).hexdigest()[:16]}"
        if (
            key not in self.nodes
            and node.operator in FUNCTIONS
            and "n" in FUNCTIONS[node.operator].parameters
        ):
            self.window_bars += int(node.number)
        self.nodes[key] = node
        if node.operator in CROSS_SECTIONAL or not self.cross_sectional.isdisjoint(node.arguments):
            self.cross_sectional.add(key)
        return key

    def _expression(self, tree: ast.expr, scope: Scope, depth: int) -> str:
        if depth > MAX_DEPTH:
            raise FormulaError(f"it is nested more than {MAX_DEPTH} deep", tree.col_offset)

        def operation(operator: ast.AST, *operands: ast.expr) -> str:
            keys = tuple(self._expression(operand, scope, depth + 1) for operand in operands)
            return self.add(Node(_OPERATORS[type(operator)], keys))

        match tree:
            case ast.Constant(int() | float() as value) if abs(value) <= 1e308:
                return self.add(Node("constant", number=float(value)))
            case ast.Name(name) if name in CONSTANTS:
                return self.add(Node("constant", number=CONSTANTS[name]))
            case ast.Name(name):
                return scope(name)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._expression(operand, scope, depth + 1)
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                return operation(operator, operand)
            case ast.BinOp(left, binary, right) if type(binary) in _OPERATORS:
                return operation(binary, left, right)
            case ast.Compare(left, [comparison], [right]) if type(comparison) in _OPERATORS:
                return operation(comparison, left, right)
            case ast.Call(ast.Name("column"), [ast.Constant(str() as name)], []):
                return self.column(name)
            case ast.Call(ast.Name(name), arguments, []) if name != "column":
                function = _function(name, tree)
                keys = [self._expression(argument, scope, depth + 1) for argument in arguments]
                return self._call(name, function, dict(zip(function.parameters, keys, strict=True)), tree)
        raise FormulaError(_advice(tree), tree.col_offset)

    def _call(self, name: str, function: Function, arguments: Mapping[str, str], call: ast.Call) -> str:
        series, number = [], 0.0
        for (parameter, key), tree in zip(arguments.items(), call.args, strict=True):
            if parameter in ("n", "span"):
                number = _length(name, parameter, self.nodes[key], tree)
            else:
                series.append(key)
        if function.formula:
            return self.parse(function.formula, arguments.__getitem__)
        return self.add(Node(name, tuple(series), number))


def syntax_tree(formula: str) -> ast.expr:
    """A formula as Python's parser reads it. Line breaks count as spaces."""
    if len(formula) > MAX_LENGTH:
        raise FormulaError(f"it has {len(formula):,} characters, and the limit is {MAX_LENGTH:,}", MAX_LENGTH)
    text = one_line(formula)
    try:
        with warnings.catch_warnings(action="ignore"):  # Python's own, on code that is refused anyway
            tree = ast.parse(text, mode="eval").body
    except SyntaxError as error:
        raise FormulaError(error.msg, (error.offset or len(text) + 1) - 1) from None
    except (RecursionError, MemoryError):
        raise FormulaError(f"it is nested more than {MAX_DEPTH} deep") from None
    except ValueError:
        raise FormulaError("it holds a character that is not text") from None
    for part in ast.walk(tree):
        if isinstance(part, ast.expr):  # `ast` counts bytes
            part.col_offset = len(text.encode()[: part.col_offset].decode())
    return tree


def one_line(formula: str) -> str:
    """The text to which an error's position refers."""
    return " ".join(formula.strip().splitlines())


def _function(name: str, call: ast.Call) -> Function:
    if name in NUMPY_FUNCTIONS:
        function = Function(("x", "y", "z")[: NUMPY_FUNCTIONS[name]], "")
    elif name in FUNCTIONS:
        function = FUNCTIONS[name]
    else:
        near = difflib.get_close_matches(name.lower(), [*FUNCTIONS, *NUMPY_FUNCTIONS])
        hint = f" (the nearest: {', '.join(near)})" if near else ""
        raise FormulaError(f"there is no function {name}{hint}", call.col_offset)
    if len(call.args) != len(function.parameters):
        given = f"{len(call.args)} argument{'s' * (len(call.args) != 1)}"
        raise FormulaError(f"{name}({', '.join(function.parameters)}) was given {given}", call.col_offset)
    return function


def _length(function: str, parameter: str, node: Node, tree: ast.expr) -> float:
    """The value of a window or a span."""
    most, whole = (MAX_WINDOW, True) if parameter == "n" else (MAX_SPAN, False)
    constant = node.operator == "constant"
    if constant and 1 <= node.number <= most and (node.number.is_integer() or not whole):
        return node.number
    problem = f"{function}'s {parameter} must be a {'whole ' * whole}number of bars from 1 to {most:,}"
    raise FormulaError(problem + ": a formula cannot look ahead" * (node.number < 0), tree.col_offset)


def _advice(tree: ast.expr) -> str:
    """Why an expression is not in the language, and what to write instead."""
    match tree:
        case ast.BoolOp() | ast.UnaryOp(ast.Not()) | ast.Compare():
            return "join single comparisons in brackets with &, | and ~, as in (a < b) & (b < c)"
        case ast.IfExp():
            return "write a choice as where(condition, a, b)"
        case ast.BinOp(op=ast.BitXor()):
            return "write a power as a**b"
        case ast.Subscript():
            return "write an earlier value as lag(x, n)"
        case ast.Constant(int() | float()):
            return "the number is too large"
        case ast.Constant(str()) | ast.Call(ast.Name("column")) | ast.Attribute():
            return 'write a column whose name is not a plain word as column("its name")'
        case ast.Call(ast.Name()):
            return "give a function's arguments in order, without their names"
    return "a formula holds only numbers, columns, arithmetic, comparisons and the listed functions"
