"""Requests with timeouts. Only what is safe to repeat is repeated here."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlencode

import orjson
import urllib3
from tenacity import retry, retry_if_exception, stop_after_attempt
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ProtocolError, ReadTimeoutError, SSLError
from urllib3.util import wait_for_read

from queueworker.formats.jsontext import loads_reply
from queueworker.formats.times import utcnow
from queueworker.kube.failures import ApiError, Conflict, NoAnswer, NotFound, Unreachable, api_error
from queueworker.kube.objects import MANAGER, Obj, Resource, id_of, version_of
from queueworker.kube.pacing import Pacer
from queueworker.kube.patches import merged
from queueworker.kube.transport import Transport
from queueworker.metrics import Metrics

TIMEOUT = 15.0  # An admission webhook may take 10 s by default, and then allow.
BRIEF = 5.0  # This is the most for what no webhook delays, such as connecting.
LIST_TIMEOUT = 60.0
MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
_MOST_CHUNKS = 200
_CLOCKS_AGREE = timedelta(seconds=2)
_NO_RETRY = urllib3.Retry(False, redirect=False)


def _connection_was_cut(error: BaseException) -> bool:
    return isinstance(error.__cause__, ProtocolError)


class Kube:
    def __init__(
        self,
        kubeconfig: str | None,
        context: str | None = None,
        metrics: Metrics | None = None,
        rate_limit: float | None = None,
        timeout: float = TIMEOUT,
    ) -> None:
        self.timeout, self._brief = timeout, min(timeout, BRIEF)
        self._transport = Transport(kubeconfig, context)
        self._metrics = metrics or Metrics()
        self._pacer = Pacer(rate_limit)
        self.host, self.context = self._transport.host, self._transport.context
        self._clock = ("", 0.0)
        self.if_forbidden: Callable[[str], str] | None = None  # This gives the remedy, by the HTTP method.

    def unthrottled(self) -> "Kube":
        """A client with the same context and credentials that does not wait its turn behind this one."""
        other = copy(self)
        other._pacer = Pacer(None)
        return other

    def brief(self) -> "Kube":
        """The same client, for requests whose answer is of no use if it comes late."""
        other = copy(self)
        other.timeout = other._brief = BRIEF
        return other

    def close(self) -> None:
        self._transport.drop_connections()

    def now(self) -> datetime:
        """Give the time by the API server's clock, if ours differs by more than its last answer can tell."""
        date, heard = self._clock
        theirs = (
            parsedate_to_datetime(date) + timedelta(seconds=time.monotonic() - heard) if date else utcnow()
        )
        return theirs if abs(theirs - utcnow()) > _CLOCKS_AGREE else utcnow()

    def probe(self, path: str) -> bytes:
        return self._send("GET", path, None, {"Accept": "*/*"}, self._brief).data

    def get(self, resource: Resource, id: str) -> Obj | None:
        try:
            return self._read(resource.path(id), self.timeout)
        except NotFound:
            return None

    def pages(self, resource: Resource, namespace: str = "", **query: Any) -> Iterator[Obj]:
        """One consistent list, page by page."""
        query, timeout = {"limit": 200} | query, max(LIST_TIMEOUT, self.timeout)
        while True:
            page = self._read(f"{resource.collection(namespace)}?{urlencode(query)}", timeout)
            kind = {"apiVersion": resource.api_version, "kind": page["kind"].removesuffix("List")}
            page["items"] = [kind | item for item in page.get("items") or ()]
            yield page
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    def items(self, resource: Resource, namespace: str = "", **query: Any) -> Iterator[Obj]:
        for page in self.pages(resource, namespace, **query):
            yield from page["items"]

    def heads(self, resource: Resource, namespace: str) -> list[Obj]:
        """List only the metadata of objects that may be large."""
        return list(
            self._read(resource.collection(namespace), self.timeout, _METADATA_ONLY).get("items") or ()
        )

    def upgraded(self, path: str) -> Any:
        """Open a WebSocket, as a port forward needs."""
        return self._transport.websocket(path, self.timeout, self.if_forbidden and self.if_forbidden("POST"))

    def watch(
        self, resource: Resource, version: str, seconds: float, namespace: str = "", **query: Any
    ) -> Iterator[list[Obj]]:
        """Events after a version, in the groups they arrive in, until the server ends the watch.

        It is asked to end it after `seconds`, so a connection that stays silent for longer is dead.
        """
        query |= {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
        path = f"{resource.collection(namespace)}?{urlencode(query | {'timeoutSeconds': int(seconds)})}"
        response = self._send("GET", path, None, {}, seconds + self._brief, stream=True)
        try:
            with self._translating_errors("GET"):
                for lines in _lines_as_they_arrive(response):
                    events = [loads_reply(line) for line in lines]
                    if changes := [event for event in events if event["type"] != "ERROR"]:
                        yield changes
                    if len(changes) < len(events):
                        raise ApiError(events[-1]["object"].get("code", 500), events[-1]["object"])
        finally:
            response.close()

    def create(self, resource: Resource, obj: Obj) -> Obj:
        return self.request("POST", resource.collection(obj["metadata"].get("namespace", "")), obj)

    def replace(self, resource: Resource, obj: Obj) -> Obj:
        return self.request("PUT", resource.path(id_of(obj)), obj)

    def save(self, resource: Resource, obj: Obj) -> Obj:
        """Replace the version that `obj` names, or create it if it names none. A rival causes Conflict."""
        return (self.replace if "resourceVersion" in obj["metadata"] else self.create)(resource, obj)

    def patch(self, resource: Resource, obj: Obj, body: Obj, subresource: str = "", kind: str = MERGE) -> Obj:
        """Change an object, provided that it still has the version we saw."""
        guarded = merged(body, {"metadata": {"resourceVersion": version_of(obj)}})
        try:
            return self.request("PATCH", resource.path(id_of(obj), subresource), guarded, kind)
        except Conflict:
            self._metrics.conflicts.inc()
            raise

    def request(self, method: str, path: str, body: Obj | None = None, kind: str = "application/json") -> Obj:
        content = None if body is None else orjson.dumps(body)
        return _parsed(self._send(method, path, content, {"Content-Type": kind}, self.timeout))

    @retry(retry=retry_if_exception(_connection_was_cut), stop=stop_after_attempt(2), reraise=True)
    def _read(self, path: str, timeout: float, headers: dict[str, str] | None = None) -> Obj:
        return _parsed(self._send("GET", path, None, headers or {}, timeout))

    def _send(
        self,
        method: str,
        path: str,
        body: bytes | None,
        headers: dict[str, str],
        timeout: float,
        *,
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        if self._pacer.held_for > self._brief:  # That is too long to sit out, so the key backs off.
            raise ApiError(429, {"message": "it has asked us to wait"}, self._pacer.held_for)
        self._pacer.wait_for_turn()
        pool, identity = self._transport.identity()
        identity.update({"User-Agent": MANAGER, "Accept": "application/json"} | headers)
        with self._translating_errors(method):
            response = pool.urlopen(
                method,
                self._transport.root + path,
                body=body,
                headers=identity,
                timeout=urllib3.Timeout(connect=self._brief, read=timeout),
                retries=_NO_RETRY,
                redirect=False,
                assert_same_host=False,
                preload_content=not stream,
            )
            self._metrics.requests.labels(response.status, method, self.host).inc()
            self._clock = (response.headers.get("Date", ""), time.monotonic())
            if response.status < 300:
                return response
            remedy = self.if_forbidden(method) if self.if_forbidden else None
            error = api_error(response.status, response.data, response.headers.get("Retry-After", ""), remedy)
        if error.status == 401:
            self._transport.refused(pool)
        elif error.status == 429 and not error.is_about_one_object:
            self._pacer.hold(error.retry_after)
        raise error

    @contextmanager
    def _translating_errors(self, method: str) -> Iterator[None]:
        try:
            yield
        except HTTPError as error:
            self._metrics.requests.labels("<error>", method, self.host).inc()
            self._transport.drop_connections()  # The idle connections have probably died the same way.
            cause = error.__cause__ or error
            # A ProxyError can also mean a lost reply, so only what it wraps tells if the request went out.
            inner = getattr(error, "original_error", error)
            if (
                isinstance(inner, ConnectTimeoutError)
                or (isinstance(inner, SSLError) and "CERTIFICATE" in str(inner))
                or "Tunnel connection failed" in str(inner)
            ):
                remedy = "check that it is up, and the kubeconfig and its context"
                raise Unreachable(f"cannot reach the cluster at {self.host}: {cause}; {remedy}") from error
            slow = isinstance(inner, ReadTimeoutError) and method != "GET"
            remedy = "; look for a slow admission webhook, and see requestTimeout in the docs" if slow else ""
            raise NoAnswer(f"no answer from the cluster at {self.host}: {cause}{remedy}") from error


def _lines_as_they_arrive(response: urllib3.BaseHTTPResponse) -> Iterator[list[bytes]]:
    """Each time all that have come so far, so that a reader who falls behind catches up in bulk."""
    chunks = []
    for chunk in response.stream(None):
        chunks.append(chunk)
        if len(chunks) >= _MOST_CHUNKS or not wait_for_read(response, timeout=0):  # type: ignore[arg-type]
            *lines, partial = b"".join(chunks).split(b"\n")
            chunks = [partial]
            yield lines
    yield b"".join(chunks).split(b"\n")[:-1]


def _parsed(response: urllib3.BaseHTTPResponse) -> Obj:
    try:
        return dict(loads_reply(response.data))
    except (ValueError, TypeError) as error:
        raise NoAnswer("the reply is not from a Kubernetes API server; check the kubeconfig") from error
