"""The ways a request fails, and whether it may have taken effect anyway."""

import random
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import orjson

from queueworker.errors import QueueworkerError
from queueworker.kube.objects import Obj

T = TypeVar("T")

_REMEDIES = {
    401: "log in again, or check the credentials in the kubeconfig",
    403: "grant it in RBAC (docs/reference/operations.md lists what each role needs)",
}


class KubeError(QueueworkerError):
    status = 0
    transient = True
    may_have_landed = False


class Unreachable(KubeError):
    """No connection was made."""


class NoAnswer(KubeError):
    """The request went out, and no reply came."""

    may_have_landed = True


class ApiError(KubeError):
    def __init__(
        self, status: int, body: Obj, retry_after: float = 0, if_forbidden: str | None = None
    ) -> None:
        message = " ".join(str(body.get("message") or "no message").split())
        is_policy = status == 403 and "cannot" not in message  # Admission control also answers 403.
        remedy = None if is_policy else (status == 403 and if_forbidden) or _REMEDIES.get(status)
        super().__init__(f"the API server answered {status}: {message}" + (f"; {remedy}" if remedy else ""))
        self.status = status
        self.message = message
        self.details: Obj = body.get("details") or {}
        self.retry_after = retry_after or float(self.details.get("retryAfterSeconds") or 0)
        self.transient = status in (401, 409, 429) or status >= 500
        # A 429 is otherwise the API server asking for fewer requests altogether.
        self.is_about_one_object = bool(
            self.details.keys() & {"causes", "name"} or re.search("denied the request|[Ee]vict", message)
        )
        self.may_have_landed = status >= 500 and "failed calling webhook" not in message


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    pass


def api_error(
    status: int, content: bytes, retry_after: str = "", if_forbidden: str | None = None
) -> ApiError:
    try:
        body = orjson.loads(content)
    except orjson.JSONDecodeError:
        body = None
    if not isinstance(body, dict):  # It may be a proxy's page.
        body = {"message": content[:200].decode(errors="replace")}
    kind = {404: NotFound, 409: Conflict}.get(status, ApiError)
    return kind(status, body, float(retry_after) if retry_after.isdigit() else 0, if_forbidden)


def retrying_conflicts(first: Callable[[], T], again: Callable[[], T] | None = None) -> T:
    """Up to four attempts. A plain loop, because tenacity makes each run of a key a seventh slower."""
    attempt = first
    for pause in (0, 0.05, 0.25):
        with suppress(Conflict):
            return attempt()
        time.sleep(pause * random.uniform(1, 1.1))
        attempt = again or first
    return attempt()
