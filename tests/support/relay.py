"""A loopback TCP relay: it can delay requests, lose a reply of Redis, or lead new connections elsewhere."""

import socket
import threading
import time
from contextlib import suppress
from select import select
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Relay(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, target, delay=0):
        super().__init__(("127.0.0.1", 0), _Pipe)
        self.port = self.server_address[1]
        self.target = target
        self.delay = delay
        self.replies_to_lose = 0  # of scripts, which is where the state changes
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Pipe(BaseRequestHandler):
    def handle(self):
        client, relay, request = self.request, self.server, b""
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select([client, server], [], [])[0][0]
                if source is client and relay.delay:
                    time.sleep(relay.delay)  # before reading, so that a request in two parts waits once
                if not (data := source.recv(1 << 16)):
                    return
                if source is client:
                    request = data
                elif relay.replies_to_lose > 0 and b"EVALSHA" in request and b'"promote"' not in request:
                    relay.replies_to_lose -= 1
                    return
                (server if source is client else client).sendall(data)
