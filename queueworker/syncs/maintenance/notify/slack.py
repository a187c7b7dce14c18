"""Slack, by incoming webhook or in a thread."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from html import escape

from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from queueworker.contract import Writable
from queueworker.errors import QueueworkerError
from queueworker.formats.schema import Name, Namespace
from queueworker.formats.times import utcnow
from queueworker.kube.failures import Conflict, KubeError
from queueworker.kube.leases import held_by, seconds_left
from queueworker.kube.objects import LEASES, Obj, dig
from ..plugin import Message, Notifier, Step, endpoints
from ..plugin.fields import Interval, Required, Template

_as_plain_text = partial(escape, quote=False)  # Slack's markup is & < >
_OPENING = "opening"


class Slack(Notifier):
    hook: Required
    channel: Required

    def warnings(self) -> list[str]:
        return endpoints.doomed(endpoints.fault_of(self.hook, key="hook"))

    def faults(self) -> list[str]:
        return endpoints.leaks(self.hook, "hook")

    def destination(self) -> str:
        return self.hook

    def in_our_words(self, message: Message) -> Message:
        return replace(message, text=_as_plain_text(message.text))

    def compose(self, step: Step) -> Message:
        text = self.message.render(step.template_context(), _as_plain_text)
        return replace(super().compose(step), text=text)

    def send(self, message: Message) -> None:
        response = endpoints.fetch(self.hook, json={"text": message.text, "channel": self.channel})
        if response.text != "ok":
            raise endpoints.refusal(response)


class _BeingOpened(QueueworkerError):
    pass


class SlackThread(Notifier):
    """The Lease holds the thread's id for `period`. Only the worker that wins it opens a new thread."""

    token: Required
    channel: Required
    title: Template
    lease_name: Name
    lease_namespace: Namespace
    period: Interval
    api_url: Required = "https://slack.com/api"

    def warnings(self) -> list[str]:
        return endpoints.doomed(endpoints.fault_of(self.api_url, self._headers(), "apiUrl"))

    def faults(self) -> list[str]:
        return endpoints.leaks(self.api_url, "apiUrl")

    def compose(self, step: Step) -> Message:
        return replace(super().compose(step), title=self.title.render(step.template_context()))

    def destination(self) -> str:
        return self.token + self.channel

    def deliver(self, message: Message, kube: Writable) -> None:
        self._post(message.text, thread_ts=self._thread(message.title, kube))

    @retry(
        retry=retry_if_exception_type((Conflict, _BeingOpened)),
        stop=stop_after_delay(endpoints.TIMEOUT),
        wait=wait_fixed(0.05),
        reraise=True,
    )
    def _thread(self, title: str, kube: Writable) -> str:
        metadata = {"namespace": self.lease_namespace, "name": self.lease_name}
        lease = kube.get(LEASES, "/".join(metadata.values()))
        if seconds_left(lease, utcnow()) >= 0 and (thread := dig(lease, "spec", "holderIdentity")):
            if thread == _OPENING:
                raise _BeingOpened("another worker is still opening the thread")
            return str(thread)
        lease = _hold(kube, lease or {"metadata": metadata}, _OPENING, 4 * endpoints.TIMEOUT)
        try:
            thread = self._post(title)
        except QueueworkerError:
            with suppress(KubeError):
                _hold(kube, lease, "", 1)
            raise
        _hold(kube, lease, thread, self.period)
        return thread

    def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}

    def _post(self, text: str, **fields: str) -> str:
        body = {"channel": self.channel, "text": _as_plain_text(text)} | fields
        url = f"{self.api_url.rstrip('/')}/chat.postMessage"
        response = endpoints.fetch(url, json=body, headers=self._headers())
        with suppress(ValueError):
            if dig(answer := response.json(), "ok") and answer.get("ts"):
                return str(answer["ts"])
        raise endpoints.refusal(response)


def _hold(kube: Writable, lease: Obj, holder: str, seconds: float) -> Obj:
    return kube.save(LEASES, held_by(lease, holder, seconds, utcnow()))
