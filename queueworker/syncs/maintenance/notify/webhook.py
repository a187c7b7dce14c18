"""A JSON POST to any URL."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, Field, model_validator

from ..languages.templates import Template
from ..plugin import Message, Notifier, Step, endpoints
from ..plugin.fields import Required, Text


@dataclass(frozen=True)
class _Post(Message):
    body: Any = None


def _each_text(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [_each_text(inner, change) for inner in value]
    return change(value) if isinstance(value, str | Template) else value


class Webhook(Notifier):
    url: Required
    headers: dict[str, Text] = Field(default_factory=dict)
    body: Annotated[Any, AfterValidator(lambda body: _each_text(body, Template))] = None

    @model_validator(mode="before")
    @classmethod
    def _a_body_needs_no_message(cls, data: Any) -> Any:
        return {"message": ""} | data if isinstance(data, dict) and data.get("body") is not None else data

    def warnings(self) -> list[str]:
        return endpoints.doomed(endpoints.fault_of(self.url, self.headers))

    def faults(self) -> list[str]:
        return endpoints.leaks(self.url)

    def in_our_words(self, message: Message) -> Message:
        """A body keeps the shape that its receiver expects, and each sentence in it gives way to ours."""
        about = {"node": message.node, "profile": message.profile, "state": message.state}
        context = {
            "Node": {"metadata": {"name": message.node}},
            "State": message.state,
            "Profile": message.profile,
        }
        context |= {"InMaintenance": True, "LastTransition": "", "LogDetails": False}  # type: ignore[dict-item]
        rendered = _each_text(self.body, lambda template: template.render(context))
        body = _each_text(rendered, lambda text: message.text if " " in text else text)
        if body == rendered:
            body = (body if isinstance(body, dict) else about) | {"message": message.text}
        return _Post(**about, text=message.text, body=body)

    def destination(self) -> str:
        return self.url

    def compose(self, step: Step) -> Message:
        message, context = super().compose(step), step.template_context()
        about = {"node": message.node, "profile": message.profile, "state": message.state}
        ours = about | {"message": message.text}
        body = ours if self.body is None else _each_text(self.body, lambda template: template.render(context))
        return _Post(**about, text=message.text or json.dumps(body), body=body)

    def send(self, message: Message) -> None:
        assert isinstance(message, _Post)
        response = endpoints.fetch(self.url, json=message.body, headers=self.headers)
        if response.status_code >= 300:
            raise endpoints.refusal(response)
