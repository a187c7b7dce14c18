"""Calls to servers that are not ours. Their URLs often hold a secret, so errors name only the host."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import urlsplit

import requests

from queueworker.errors import QueueworkerError

TIMEOUT = 5
_REST = 30
_resting: dict[str, float] = {}  # by server: one that hangs must not cost every node a timeout


@contextmanager
def calling(server: str) -> Iterator[None]:
    hung = QueueworkerError(f"{server} did not answer within {TIMEOUT}s")
    if time.monotonic() < _resting.get(server, 0):
        raise hung
    started = time.monotonic()
    try:
        yield
    except OSError as error:
        if time.monotonic() - started >= TIMEOUT:
            _resting[server] = time.monotonic() + _REST
            raise hung from None
        cause = type(error).__name__ if isinstance(error, requests.RequestException) else error
        raise QueueworkerError(f"the call to {server} failed: {cause}") from None


def is_url(text: str) -> bool:
    try:
        return urlsplit(text).scheme in ("http", "https") and bool(urlsplit(text).hostname)
    except ValueError:
        return False


def fetch(
    url: str,
    *,
    query: Mapping[str, str] | None = None,
    json: object = None,
    headers: Mapping[str, str] | None = None,
) -> requests.Response:
    """A GET, or with `json` a POST."""
    if not is_url(url):
        raise QueueworkerError("its address is not an http or https URL")
    with calling(urlsplit(url).netloc.rpartition("@")[2]):
        method = "GET" if json is None else "POST"
        return requests.request(
            method,
            url,
            params=query,
            json=json,
            headers=headers,
            timeout=TIMEOUT,
            allow_redirects=json is None,
        )


def refusal(response: requests.Response) -> QueueworkerError:
    text = " ".join(response.text[:2000].split())
    sent = [response.request.path_url, *map(str, response.request.headers.values())]
    for part in re.findall(r"[^\s/?&=]{6,}", " ".join(sent)):  # error pages like to quote the request
        text = text.replace(part, "***")
    return QueueworkerError(f"the server answered {response.status_code}: {text[:200]}")
