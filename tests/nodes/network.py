"""A bridge in our own network namespace, which has no way out, with a registry and a name server on it."""

import json
import threading
from contextlib import contextmanager
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from queueworker.errors import QueueworkerError
from queueworker.sandbox.processes import running
from tests.nodes.images import IMAGES
from tests.nodes.tools import run

BRIDGE = "10.77.0.1"
REGISTRY = f"{BRIDGE}:5000"


def plug_in(number):
    """Give the device for the guest node-NUMBER. guest/etc/network.sh is the other end."""
    tap = f"tap{number}"
    _ip(f"tuntap add {tap} mode tap", f"link set {tap} master nodes up")
    _ip(f"route add 10.244.{number}.0/24 via 10.77.0.1{number}")
    return tap


@contextmanager
def network(directory):
    """Names are added by writing files into `directory/hosts`."""
    if any(
        link["ifname"] != "lo" and "UP" in link["flags"] for link in json.loads(run("ip", "-json", "link"))
    ):
        raise QueueworkerError("this is not a network namespace of our own; start it with `make nodes`")
    _ip("link set lo up", "link add nodes address 52:54:00:77:00:fe type bridge", "link set nodes up")
    _ip(f"address add {BRIDGE}/24 dev nodes")
    run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
    (hosts := directory / "hosts").mkdir()
    dnsmasq = ["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/"]
    dnsmasq += ["--bind-interfaces", f"--listen-address={BRIDGE}", f"--hostsdir={hosts}"]
    with (
        running(dnsmasq, directory / "dnsmasq.log"),
        ThreadingHTTPServer((BRIDGE, 5000), _Registry) as server,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class _Registry(SimpleHTTPRequestHandler):
    """It answers /v2/NAME/manifests/ANY and /v2/NAME/blobs/sha256:DIGEST, which is all that a pull asks."""

    def translate_path(self, path):
        name, kind, reference = path.partition("?")[0].split("/")[2:5]
        self._file = (
            IMAGES / name / (reference.removeprefix("sha256:") if kind == "blobs" else "manifest.json")
        )
        return str(self._file)

    def guess_type(self, path):
        return (
            "application/vnd.oci.image.manifest.v1+json"
            if path.endswith(".json")
            else "application/octet-stream"
        )

    def end_headers(self):
        if self._file.suffix == ".json":
            self.send_header("Docker-Content-Digest", f"sha256:{sha256(self._file.read_bytes()).hexdigest()}")
        super().end_headers()

    def log_message(self, *_):
        pass


def _ip(*commands):
    run("ip", "-batch", "-", stdin="\n".join(commands))
