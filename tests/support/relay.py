"""A loopback TCP relay in front of Redis: it can lose a reply, or lead new connections elsewhere."""

import socket
import threading
from contextlib import suppress
from select import select
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Relay(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Pipe)
        self.port = self.server_address[1]
        self.target = target
        self.replies_to_lose = 0  # of scripts, which is where the state changes
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Pipe(BaseRequestHandler):
    def handle(self):
        client, relay, request = self.request, self.server, b""
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.target)) as redis:
            for end in (client, redis):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select([client, redis], [], [])[0][0]).recv(1 << 16):
                if source is client:
                    request = data
                elif relay.replies_to_lose > 0 and b"EVALSHA" in request and b'"promote"' not in request:
                    relay.replies_to_lose -= 1
                    return
                (redis if source is client else client).sendall(data)
