"""The one part of a kubelet that a port forward needs, on loopback. The real API server leads to it."""

import re
import socket
import ssl
import threading
from contextlib import suppress
from select import select
from socketserver import BaseRequestHandler, ThreadingTCPServer

from wsproto import ConnectionType, WSConnection, events


class Kubelet(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, cluster, ports):
        """`ports` gives the local port that stands in for each port of a pod."""
        super().__init__(("127.0.0.1", 0), _Forward)
        self.ports, self.tls = ports, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(cluster.certificate, cluster.certificate.with_suffix(".key"))
        self.node_status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.server_address[1]}},
        }
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Forward(BaseRequestHandler):
    """A message begins with its channel: 0 for data, and 1 for errors. The first of each has the port."""

    def handle(self):
        with suppress(OSError), self.server.tls.wrap_socket(self.request, server_side=True) as client:
            stream = WSConnection(ConnectionType.SERVER)
            stream.receive_data(client.recv(1 << 16))
            port = int(re.search(r"port=(\d+)", next(stream.events()).target)[1])
            client.sendall(stream.send(events.AcceptConnection("v4.channel.k8s.io")))
            for channel in (b"\0", b"\1"):
                client.sendall(stream.send(events.BytesMessage(channel + port.to_bytes(2, "little"))))
            with socket.create_connection(("127.0.0.1", self.server.ports[port])) as pod:
                _relay(client, stream, pod)


def _relay(client, stream, pod):
    message = b""
    while data := (source := select([client, pod], [], [])[0][0]).recv(1 << 16):
        if source is pod:
            client.sendall(stream.send(events.BytesMessage(b"\0" + data)))
            continue
        stream.receive_data(data)
        for event in stream.events():
            if not isinstance(event, events.BytesMessage):
                return
            message += event.data
            if event.message_finished:
                pod.sendall(message[1:])
                message = b""
