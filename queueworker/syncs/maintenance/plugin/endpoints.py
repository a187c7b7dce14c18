"""Calls to servers that are not ours. Their URLs often hold a secret, so errors name only the host."""

import re
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from queueworker.errors import QueueworkerError

if TYPE_CHECKING:
    from requests import Response

T = TypeVar("T")

TIMEOUT = 5
_REST = 30
_LONGEST_WAIT = 3600  # A server that asks for more is asked again after this long.
_resting: dict[str, float] = {}  # A server that hangs must not cost every node a timeout.


def call(server: str, talk: Callable[[], T]) -> T:
    """A socket's timeout starts afresh with every byte, so the call runs in a thread that we can leave."""
    hung = QueueworkerError(f"{server} did not answer within {TIMEOUT}s")
    hung.retry_after = _resting.get(server, 0) - time.monotonic()
    if hung.retry_after > 0:
        raise hung
    answer: Future[T] = Future()

    def run() -> None:
        try:
            answer.set_result(talk())
        except Exception as error:
            answer.set_exception(error)

    started = time.monotonic()
    threading.Thread(target=run, daemon=True).start()
    try:
        return answer.result(TIMEOUT)
    except OSError as error:
        if time.monotonic() - started >= TIMEOUT:
            _resting[server], hung.retry_after = time.monotonic() + _REST, _REST
            raise hung from None
        cause = type(error).__name__ if hasattr(error, "request") else error  # Such an error quotes its URL.
        raise QueueworkerError(f"the call to {server} failed: {cause}") from None


def _is_url(text: str) -> bool:
    try:
        return urlsplit(text).scheme in ("http", "https") and bool(urlsplit(text).hostname)
    except ValueError:
        return False


def leaks(url: str, key: str = "url") -> list[str]:
    """A password with one of / ? # passes for the host, which our messages name."""
    is_cut = re.match(r"[^:/]*://[^/?#]*:[^/?#]*[/?#].*@", url, re.DOTALL)
    remedy = "write / ? # in a password as %2F %3F %23, and an @ after the host as %40"
    return [f"{key} has a login that cannot be told from its host: {remedy}"] if is_cut else []


def fault_of(url: str, headers: Mapping[str, str] | None = None, key: str = "url") -> str | None:
    """Say why no request can be made of these. The HTTP library's own error would quote the secret."""
    if not _is_url(url):
        return f"{key} is not an http or https URL"
    for leak in leaks(url, key):
        return leak
    for name, value in (headers or {}).items():
        if not re.fullmatch(r"[!-9;-~]+", name):
            return "a header's name is empty, or holds a space, a colon or more than ASCII"
        if value[:1].isspace() or not re.fullmatch(r"[\t -~\xa0-\xff]*", value):
            return f"the header {name} holds a leading space, a line break or a character beyond Latin-1"
    return None


def doomed(fault: str | None) -> list[str]:
    """Give the warning about a call that cannot work. It fails only its own profile, so the file loads."""
    return [f"{fault}, so each use of it fails"] if fault else []


def fetch(
    url: str,
    *,
    query: Mapping[str, str] | None = None,
    json: object = None,
    headers: Mapping[str, str] | None = None,
) -> "Response":
    """A GET, or with `json` a POST."""
    import requests  # Most processes never call anyone, and need not hold it.

    if fault := fault_of(url, headers, "its address"):
        raise QueueworkerError(fault)
    method, options = ("GET", {"params": query}) if json is None else ("POST", {"json": json})
    follow = json is None and not headers  # A redirect would take the headers to another server.
    send = partial(requests.request, method, url, headers=headers, timeout=TIMEOUT, allow_redirects=follow)
    return call(urlsplit(url).netloc.rpartition("@")[2], partial(send, **options))


def without_secrets(text: str, response: "Response") -> str:
    sent = [response.request.path_url, *map(str, response.request.headers.values())]
    for part in re.findall(r"[^\s/?&=]{6,}", " ".join(sent)):  # Error pages like to quote the request.
        text = text.replace(part, "***")
    return text


def refusal(response: "Response") -> QueueworkerError:
    text = " ".join(without_secrets(response.text, response)[:2000].split())
    error = QueueworkerError(f"the server answered {response.status_code}: {text[:200]}")
    with suppress(InvalidHeader, ValueError, OverflowError):
        asked = Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
        error.retry_after = min(asked, _LONGEST_WAIT)
    return error
