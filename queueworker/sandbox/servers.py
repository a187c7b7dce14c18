"""Starts each server in a directory of its own."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from secrets import token_hex
from typing import Self

from redis import RedisError

from queueworker.errors import QueueworkerError
from queueworker.kube.client import Kube
from queueworker.kube.objects import NAMESPACES
from queueworker.sandbox.processes import Process, free_port, running, wait_until_up
from queueworker.sandbox.programs import program
from queueworker.store.connection import connect


class RedisServer:
    def __init__(self, directory: Path, binary: str | None = None) -> None:
        self.directory = directory
        self.port = free_port()
        self.password = token_hex(16)
        self.url = f"redis://:{self.password}@127.0.0.1:{self.port}/0"
        self._binary = binary or program("redis-server")

    @contextmanager
    def running(self, *options: object) -> Iterator[Process]:
        config, log = self.directory / "redis.conf", self.directory / "redis.log"
        config.write_text(f'bind 127.0.0.1\nport {self.port}\nsave ""\nrequirepass {self.password}\n')
        argv = [self._binary, config, "--dir", self.directory, *options]
        with running(argv, log) as process:
            with connect(self.url) as client:
                wait_until_up(process, log, client.ping, RedisError)
            yield process


class Cluster:
    """A control plane with no nodes behind it: no kubelet, no scheduler, and no controllers unless asked."""

    def __init__(self, directory: Path, audit_policy: Path | None = None) -> None:
        self.directory = directory
        self.port = free_port()
        self.token = token_hex(16)
        self.kubelet_token = token_hex(16)  # of a node named n
        self.certificate = directory / "apiserver.crt"
        self.audit_log = directory / "audit.log"
        self.kubeconfig = self.write_kubeconfig("kubeconfig", self.token)
        self._audit_policy = audit_policy
        self._etcd = f"http://127.0.0.1:{free_port()}"
        self._servers = ExitStack()

    def __enter__(self) -> Self:
        users = (
            f"{self.token},admin,admin,system:masters\n{self.kubelet_token},system:node:n,n,system:nodes\n"
        )
        (self.directory / "tokens.csv").write_text(users)
        key: list[str | Path] = [
            program("openssl"),
            "genrsa",
            "-out",
            self.directory / "accounts.key",
            "2048",
        ]
        subprocess.run(key, check=True, capture_output=True)
        with ExitStack() as stack:
            self._start_etcd(stack)
            self.apiserver = stack.enter_context(self._apiserver(self.port, self.kubeconfig))
            self._servers = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._servers.close()

    def restart_apiserver(self) -> None:
        self.apiserver.kill()
        self.apiserver.wait()
        self.apiserver = self._servers.enter_context(self._apiserver(self.port, self.kubeconfig))

    @contextmanager
    def second_apiserver(self) -> Iterator[Path]:
        """Gives its kubeconfig. It shares etcd with the first, and keeps no audit log."""
        port = free_port()
        kubeconfig = self.write_kubeconfig("second", self.token, f"https://127.0.0.1:{port}")
        with self._apiserver(port, kubeconfig):
            yield kubeconfig

    @contextmanager
    def controllers(self, names: str, *options: str) -> Iterator[Process]:
        argv = [
            program("kube-controller-manager"),
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={names}",
        ]
        argv += ["--leader-elect=false", "--secure-port=0", *options]
        with running(argv, self.directory / "controllers.log") as process:
            yield process

    def write_kubeconfig(self, name: str, token: str, server: str | None = None) -> Path:
        cluster = {"server": server or f"https://127.0.0.1:{self.port}"}
        cluster["certificate-authority"] = str(self.certificate)
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
        }
        path = self.directory / name
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return path

    def _start_etcd(self, stack: ExitStack) -> None:
        peer = f"http://127.0.0.1:{free_port()}"
        options = {
            "data-dir": self.directory / "etcd",
            "listen-client-urls": self._etcd,
            "advertise-client-urls": self._etcd,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
        }
        argv = [program("etcd"), *(f"--{name}={value}" for name, value in options.items())]
        stack.enter_context(running(argv, self.directory / "etcd.log"))

    @contextmanager
    def _apiserver(self, port: int, kubeconfig: Path) -> Iterator[Process]:
        options = {
            "etcd-servers": self._etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "cert-dir": self.directory,
            "token-auth-file": self.directory / "tokens.csv",
            "authorization-mode": "Node,RBAC",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": self.directory / "accounts.key",
            "service-account-signing-key-file": self.directory / "accounts.key",
            "service-cluster-ip-range": "10.96.0.0/24",
            "endpoint-reconciler-type": "none",
            "enable-admission-plugins": "NodeRestriction",
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",  # both need a controller
        }
        if self._audit_policy and port == self.port:
            options |= {
                "audit-policy-file": self._audit_policy,
                "audit-log-path": self.audit_log,
                "audit-log-maxsize": 10_000,
            }
        log = self.directory / "kube-apiserver.log"
        argv = [program("kube-apiserver"), *(f"--{name}={value}" for name, value in options.items())]
        with running(argv, log) as process:
            wait_until_up(process, log, lambda: _probe(kubeconfig), QueueworkerError)
            yield process


def _probe(kubeconfig: Path) -> None:
    with closing(Kube(str(kubeconfig))) as kube:
        kube.probe("/readyz")
        for namespace in ("kube-system", "default"):
            kube.request("GET", NAMESPACES.path(namespace))
