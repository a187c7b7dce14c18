"""A whole control plane, which runs outside the guests and so at full speed."""

import json
from base64 import b64encode
from secrets import token_hex

from queueworker.sandbox.processes import running
from queueworker.sandbox.programs import program
from queueworker.sandbox.servers import Cluster
from tests.nodes.network import BRIDGE


class ControlPlane(Cluster):
    def __init__(self, directory, nodes):
        super().__init__(directory)
        self._tokens = {name: token_hex(16) for name in nodes}
        self._users += [f"{token},system:node:{n},{n},system:nodes\n" for n, token in self._tokens.items()]

    def __enter__(self):
        super().__enter__()
        signing = [f"--service-account-private-key-file={self.directory}/accounts.key"]
        signing += [f"--root-ca-file={self.certificate}", "--node-monitor-grace-period=90s"]
        for name, flags in {"kube-controller-manager": signing, "kube-scheduler": []}.items():
            argv = [
                program(name),
                f"--kubeconfig={self.kubeconfig}",
                "--leader-elect=false",
                "--secure-port=0",
            ]
            self._servers.enter_context(running([*argv, *flags], self.directory / f"{name}.log"))
        return self

    def write_kubeconfig(self, name, token, server=None):
        return super().write_kubeconfig(name, token, f"https://{BRIDGE}:{self.port}")

    def join(self, guest):
        for name, token in {"kubelet": self._tokens[guest.name], "kube-proxy": self.token}.items():
            config = json.loads(self.write_kubeconfig("guest", token).read_text())
            authority = b64encode(self.certificate.read_bytes()).decode()
            cluster = {"server": f"https://{BRIDGE}:{self.port}", "certificate-authority-data": authority}
            config["clusters"][0]["cluster"] = cluster
            guest.write(f"/etc/kubernetes/{name}.conf", json.dumps(config))
        guest.sh("systemctl start --no-block kubelet kube-proxy")

    def _apiserver_options(self, port):
        options = super()._apiserver_options(port)
        del options["disable-admission-plugins"], options["endpoint-reconciler-type"]
        return options | {
            "bind-address": BRIDGE,
            "advertise-address": BRIDGE,
            "allow-privileged": "true",
            "kubelet-preferred-address-types": "InternalIP",
        }
