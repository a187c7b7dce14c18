"""Starts each server in a directory of its own."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from secrets import token_hex
from typing import Self

from redis import RedisError

from queueworker.engine.store.connection import connect
from queueworker.errors import QueueworkerError
from queueworker.kube.client import Kube
from queueworker.kube.objects import NAMESPACES
from queueworker.sandbox.processes import Process, free_port, running, wait_until_up
from queueworker.sandbox.programs import program


class RedisServer:
    def __init__(
        self, directory: Path, binary: str | Path | None = None, password: str | None = None
    ) -> None:
        self.directory = directory
        self.port = free_port()
        self.password = password or token_hex(16)
        self.url = f"redis://:{self.password}@127.0.0.1:{self.port}/0"
        self.config = ""  # These lines are added to its file at every start.
        self._binary = binary or program("redis-server")

    @contextmanager
    def running(self, *options: object) -> Iterator[Process]:
        config, log = self.directory / "redis.conf", self.directory / "redis.log"
        basics = f'bind 127.0.0.1\nport {self.port}\nsave ""\nrequirepass {self.password}\n'
        config.write_text(basics + self.config)
        argv = [self._binary, config, "--dir", self.directory, *options]
        with running(argv, log) as process:
            with connect(self.url) as client:
                wait_until_up(process, log, client.ping, RedisError)
            yield process


class Cluster:
    """A control plane with no nodes behind it: no kubelet, no scheduler, and no controllers."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.port = free_port()
        self.token = token_hex(16)
        self.certificate = directory / "apiserver.crt"
        self.kubeconfig = self.write_kubeconfig("kubeconfig", self.token)
        self._users = [f"{self.token},admin,admin,system:masters\n"]
        self._etcd = f"http://127.0.0.1:{free_port()}"
        self._servers = ExitStack()

    def __enter__(self) -> Self:
        (self.directory / "tokens.csv").write_text("".join(self._users))
        key = self.directory / "accounts.key"
        subprocess.run([program("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True)
        with ExitStack() as stack:
            self._start_etcd(stack)
            self.apiserver = stack.enter_context(self._apiserver(self.port, self.kubeconfig))
            self._servers = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._servers.close()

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
        command = _command(self._etcd_program(), self._etcd_options())
        stack.enter_context(running(command, self.directory / "etcd.log"))

    def _etcd_program(self) -> Path:
        return program("etcd")

    def _etcd_options(self) -> dict[str, object]:
        peer = f"http://127.0.0.1:{free_port()}"
        return {
            "data-dir": self.directory / "etcd",
            "listen-client-urls": self._etcd,
            "advertise-client-urls": self._etcd,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
        }

    def _apiserver_options(self, port: int) -> dict[str, object]:
        return {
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
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",  # Both need a controller.
        }

    @contextmanager
    def _apiserver(self, port: int, kubeconfig: Path) -> Iterator[Process]:
        log = self.directory / "kube-apiserver.log"
        with running(_command(program("kube-apiserver"), self._apiserver_options(port)), log) as process:
            wait_until_up(process, log, lambda: _probe(kubeconfig), QueueworkerError)
            yield process


def _command(path: Path, options: dict[str, object]) -> list[object]:
    return [path, *(f"--{option}={value}" for option, value in options.items())]


def _probe(kubeconfig: Path) -> None:
    with closing(Kube(str(kubeconfig))) as kube:
        kube.probe("/readyz")
        for namespace in ("kube-system", "default"):
            kube.request("GET", NAMESPACES.path(namespace))
