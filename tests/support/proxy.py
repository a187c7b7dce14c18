"""A loopback proxy in front of the sandbox's API server, which misbehaves on request."""

import http.client
import json
import re
import ssl
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from urllib3.util import wait_for_read


@dataclass
class Rule:
    """Applies to requests whose `METHOD path` matches, `times` times."""

    pattern: str
    status: int | None = None  # answer with this instead of forwarding
    message: str = "injected"
    retry_after: int | None = None
    hold: bool = False  # keep the request until `release` is set, then forward it
    lose_reply: bool = False
    first_line: bytes = b""  # a watch brings this before its events
    delay: float = 0
    times: float = float("inf")
    hits: int = 0
    finished: int = 0
    release: threading.Event = field(default_factory=threading.Event)


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, cluster):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = cluster.port
        self.tls = ssl.create_default_context(cafile=cluster.certificate)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.rules = []
        self.requests = []  # (time, "METHOD path")
        self.silenced_before = 0
        self.closing = False
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def on(self, pattern, **fault):
        self.rules.append(Rule(pattern, **fault))
        return self.rules[-1]

    def heal(self):
        rules, self.rules = self.rules, []
        for rule in rules:
            rule.release.set()

    def silence_watches(self):
        """The open watches never say anything again."""
        self.silenced_before = time.monotonic()

    def seen(self, pattern):
        return [when for when, request in self.requests if re.search(pattern, request)]

    def close(self):
        self.closing = True
        self.shutdown()
        self.server_close()
        for rule in self.rules:
            rule.release.set()

    def handle_error(self, *_):
        """Clients hang up all the time here."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        """One upstream connection per client connection: a handshake costs more than a request."""
        self.upstream = http.client.HTTPSConnection(
            "127.0.0.1", self.server.upstream, context=self.server.tls
        )
        with closing(self.upstream):
            super().handle()

    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        rule = self._rule_for(f"{self.command} {self.path}")
        time.sleep(rule.delay)
        if rule.hold:
            rule.release.wait()
        try:
            if rule.status:
                self._refuse(rule)
            elif not self.server.closing:
                self._forward(body, rule)
        except (OSError, http.client.HTTPException):
            self.close_connection = True
        rule.finished += 1

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

    def _rule_for(self, request):
        with self.server.lock:
            self.server.requests.append((time.monotonic(), request))
            for rule in self.server.rules:
                if rule.hits < rule.times and re.search(rule.pattern, request):
                    rule.hits += 1
                    return rule
        return Rule("")

    def _refuse(self, rule):
        self.send_response(rule.status)
        if rule.retry_after:
            self.send_header("Retry-After", str(rule.retry_after))
        self._send_body(json.dumps({"kind": "Status", "code": rule.status, "message": rule.message}).encode())

    def _forward(self, body, rule):
        opened = time.monotonic()
        if self.upstream.sock and wait_for_read(self.upstream.sock, timeout=0):
            self.upstream.close()  # The API server has restarted, which a real proxy hides from its clients.
        self.upstream.request(self.command, self.path, body or None, dict(self.headers))
        response = self.upstream.getresponse()
        if rule.lose_reply:
            self.close_connection = True
            return
        self.send_response(response.status)
        if "watch=true" not in self.path or response.status != 200:
            self._send_body(response.read())
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if rule.first_line:
            self.wfile.write(b"%x\r\n%s\n\r\n" % (len(rule.first_line) + 1, rule.first_line))
        while (chunk := response.read1()) and opened > self.server.silenced_before:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if opened > self.server.silenced_before:
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.close_connection = True
            with suppress(OSError):
                self.rfile.read()  # until the client gives up

    def _send_body(self, content):
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
