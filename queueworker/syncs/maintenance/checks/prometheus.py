"""A check of one Prometheus sample."""

from typing import Annotated, Any

from pydantic import Field, PlainValidator

from queueworker.errors import QueueworkerError
from queueworker.kube.objects import Obj
from queueworker.logs import redact
from ..languages.expressions import Expression
from ..plugin import Check, Step, Verdict, endpoints
from ..plugin.fields import Required, Text, as_text

_SHARED_FOR = 3


def _comparison(value: object) -> Expression | None:
    if not (text := as_text(value).strip()):
        return None
    expression = Expression(text, arithmetic=True)
    if unknown := set(expression.names) - {"value"}:
        raise ValueError(f'"{min(unknown)}" is unknown; the sample is called value, as in: value > 3')
    return expression


def _stand_in(value: object) -> float:
    try:
        return float(as_text(value))
    except ValueError:
        raise ValueError("expected the number that stands in for a missing sample, like 0") from None


class PrometheusInstant(Check):
    asks_a_server = holds_orders = True

    url: Required
    query: Text = ""
    expr: Annotated[Expression | None, PlainValidator(_comparison)] = None
    headers: dict[str, Text] = Field(default_factory=dict, repr=False)
    if_empty: Annotated[float | None, PlainValidator(_stand_in)] = None

    def faults(self) -> list[str]:
        """A check that is never answered would never interrupt."""
        return list(filter(None, [self._fault()]))

    def check(self, step: Step) -> Verdict:
        if (fault := self._fault()) or not self.expr:
            raise QueueworkerError(fault)
        question = ["prometheus", self.url, self.query, self.headers]  # Only its digest is stored.
        answer = step.view.answers.recent(question, _SHARED_FOR, self._ask)
        value = self._value_if_empty(answer["warns"]) if answer["value"] is None else float(answer["value"])
        info = {"url": redact(self.url), "query": self.query, "expr": self.expr.text, "value": value}
        return Verdict(self.expr.holds({"value": value}), info | {"warns": answer["warns"]})

    def _fault(self) -> str | None:
        if missing := [name for name in ("query", "expr") if not getattr(self, name)]:
            return f"it has no {' and no '.join(missing)}"
        return endpoints.fault_of(self.url, self.headers)

    def _value_if_empty(self, warnings: list[str]) -> float:
        if self.if_empty is None:
            raise QueueworkerError("the query must give one sample, but gave none; set ifEmpty to allow that")
        if warnings:  # A store that did not answer may hold the very alert that the query asks for.
            raise QueueworkerError(f"the query gave no sample, but a warning: {warnings[0][:200]}")
        return self.if_empty

    def _ask(self) -> Obj:
        url = f"{self.url.rstrip('/')}/api/v1/query"
        response = endpoints.fetch(url, query={"query": self.query}, headers=self.headers)
        try:
            answer = response.json()
            value = _only_value(answer["data"]["resultType"], answer["data"]["result"])
        except (ValueError, TypeError, LookupError):
            raise endpoints.refusal(response) from None
        warnings = (endpoints.without_secrets(str(text), response) for text in answer.get("warnings") or ())
        return {"value": value, "warns": [ascii(text)[1:-1] for text in warnings]}


def _only_value(kind: str, result: list[Any]) -> str | None:
    """The value travels as text, since JSON has no NaN."""
    if kind == "scalar":
        return str(float(result[1]))
    if kind != "vector" or len(result) > 1:
        gave = len(result) if kind == "vector" else "a string" if kind == "string" else "a range"
        raise QueueworkerError(f"the query must give one sample or a scalar, but gave {gave}")
    return str(float(result[0]["value"][1])) if result else None
