"""Check expressions such as `a && !b`, and the arithmetic of `prometheusInstant`."""

import math
import operator
import re
from collections.abc import Callable, Mapping

MAX_LENGTH = 2000
MAX_TOKENS = 400
MAX_DEPTH = 20

Values = Mapping[str, float]
_Term = Callable[[Values], float]
_Level = Mapping[str, Callable[[float, float], float]]

NAME = r"[^\W\d]\w*"
CHECK_NAME = rf"[a-z0-9][-a-z0-9.]*/{NAME}|{NAME}"  # A policy's own checks begin with its name.
_OTHER_TOKENS = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|&&|\|\||[<>=!]=|\S"

# Loosest first.
_LOGIC: list[_Level] = [{"||": lambda a, b: bool(a or b)}, {"&&": lambda a, b: bool(a and b)}]
_ARITHMETIC: list[_Level] = [
    {
        "==": operator.eq,
        "!=": operator.ne,
        "<": operator.lt,
        "<=": operator.le,
        ">": operator.gt,
        ">=": operator.ge,
    },
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.truediv, "%": math.fmod},
]


class Expression:
    def __init__(self, text: str, *, arithmetic: bool = False) -> None:
        if len(text) > MAX_LENGTH:
            raise ValueError(f"the expression is longer than {MAX_LENGTH} characters")
        self.text = text
        self.names: list[str] = []
        self.negated: set[str] = set()  # The names that stand under an odd number of `!`.
        self._negating = False
        self._arithmetic = arithmetic
        self._levels = _LOGIC + _ARITHMETIC if arithmetic else _LOGIC
        self._name = NAME if arithmetic else CHECK_NAME
        self._tokens: list[str] = re.findall(f"{self._name}|{_OTHER_TOKENS}", text)[::-1]
        if len(self._tokens) > MAX_TOKENS:
            raise ValueError(f"the expression has more than {MAX_TOKENS} names and operators")
        self._term = self._binary(0, 0)
        if self._tokens:
            raise self._unexpected("&& or ||" if not arithmetic else "an operator")

    def holds(self, values: Values) -> bool:
        result = self._term(values)
        return bool(result) and not math.isnan(result)

    def _binary(self, level: int, depth: int) -> _Term:
        if level == len(self._levels):
            return self._operand(depth)
        first, rest = self._binary(level + 1, depth), []
        while self._tokens and self._tokens[-1] in self._levels[level]:
            rest.append((self._levels[level][self._tokens.pop()], self._binary(level + 1, depth)))

        def fold(values: Values) -> float:
            result = first(values)
            for combine, term in rest:
                result = combine(result, term(values))
            return result

        return fold if rest else first

    def _operand(self, depth: int) -> _Term:
        if depth > MAX_DEPTH:
            raise ValueError(f"the expression is nested deeper than {MAX_DEPTH} levels")
        if self._take("!"):
            self._negating = not self._negating
            negated = self._operand(depth + 1)
            self._negating = not self._negating
            return lambda values: not negated(values)
        if self._arithmetic and self._take("-"):
            negative = self._operand(depth + 1)
            return lambda values: -negative(values)
        if self._take(r"\("):
            inner = self._binary(0, depth + 1)
            if not self._take(r"\)"):
                raise self._unexpected('")"')
            return inner
        if self._arithmetic and (literal := self._take(r"true|false|\.?\d.*")):
            number = float({"true": 1, "false": 0}.get(literal, literal))
            return lambda _: number
        if name := self._take(self._name):
            if name not in self.names:
                self.names.append(name)
            if self._negating:
                self.negated.add(name)
            return lambda values: values[name]
        raise self._unexpected("a name")

    def _take(self, pattern: str) -> str | None:
        return self._tokens.pop() if self._tokens and re.fullmatch(pattern, self._tokens[-1]) else None

    def _unexpected(self, wanted: str) -> ValueError:
        found = f'"{self._tokens[-1]}"' if self._tokens else "the end"
        hint = "; a check's name may hold only letters, digits and _" if found == '"-"' else ""
        return ValueError(f"expected {wanted}, found {found}{hint}")
