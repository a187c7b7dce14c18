"""The sandbox's control plane, with what only tests need of it."""

import json
import os
from base64 import b64encode
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from secrets import token_hex

import urllib3

from queueworker.sandbox import servers
from queueworker.sandbox.processes import Process, free_port, running
from queueworker.sandbox.programs import program

OTHER_ETCD = os.environ.get("QUEUEWORKER_TEST_ETCD")  # The path of a newer one than conda-forge has.


class Cluster(servers.Cluster):
    def __init__(self, directory: Path, audit_policy: Path | None = None) -> None:
        super().__init__(directory)
        self.kubelet_token = token_hex(16)  # This belongs to a node named n.
        self.audit_log = directory / "audit.log"
        self._audit_policy = audit_policy
        self._users.append(f"{self.kubelet_token},system:node:n,n,system:nodes\n")

    def wipe(self, *folders: str) -> None:
        """Delete all that etcd holds in these folders, at once and whatever its finalizers."""
        deletions = [
            {"requestDeleteRange": {"key": _key(f"{folder}/"), "range_end": _key(f"{folder}0")}}  # "/" + 1
            for folder in folders
        ]
        self._commit(deletions)

    def plant(self, objects: dict[str, object]) -> None:
        """Store up to 128 objects by their keys in etcd, far faster than the API server creates them."""
        values = {_key(path): b64encode(json.dumps(obj).encode()).decode() for path, obj in objects.items()}
        self._commit([{"requestPut": {"key": key, "value": value}} for key, value in values.items()])

    def _etcd_program(self) -> Path:
        return Path(OTHER_ETCD) if OTHER_ETCD else super()._etcd_program()

    def _commit(self, operations: list[dict]) -> None:
        with urllib3.PoolManager() as pool:
            reply = pool.request("POST", f"{self._etcd}/v3/kv/txn", json={"success": operations})
        assert reply.status == 200, reply.data

    def restart_apiserver(self) -> None:
        self.apiserver.kill()
        self.apiserver.wait()
        self.apiserver = self._servers.enter_context(self._apiserver(self.port, self.kubeconfig))

    @contextmanager
    def second_apiserver(self) -> Iterator[Path]:
        """Give its kubeconfig. It shares etcd with the first, and keeps no audit log."""
        port = free_port()
        kubeconfig = self.write_kubeconfig("second", self.token, f"https://127.0.0.1:{port}")
        with self._apiserver(port, kubeconfig):
            yield kubeconfig

    @contextmanager
    def controllers(self, names: str, *options: str) -> Iterator[Process]:
        flags = [f"--kubeconfig={self.kubeconfig}", f"--controllers={names}"]
        argv = [program("kube-controller-manager"), *flags, "--leader-elect=false", "--secure-port=0"]
        with running([*argv, *options], self.directory / "controllers.log") as process:
            yield process

    def token_controller(self) -> AbstractContextManager[Process]:
        """It fills in the Secrets that the chart takes its passwords from."""
        key = f"--service-account-private-key-file={self.directory / 'accounts.key'}"
        return self.controllers("serviceaccount-token-controller", key)

    def _etcd_options(self) -> dict[str, object]:
        # A write is in etcd's log before it is answered, however seldom the database file follows.
        return super()._etcd_options() | {"backend-batch-interval": "2s"}

    def _apiserver_options(self, port: int) -> dict[str, object]:
        # Fair queueing is a sixth of the cost of a request. Tests get their 429s from the proxy.
        options = super()._apiserver_options(port) | {"enable-priority-and-fairness": "false"}
        # These go through every resource again and again, for fair queueing and for metrics.
        options["etcd-count-metric-poll-period"] = 0
        options["feature-gates"] = "SizeBasedListCostEstimate=false,DetectCacheInconsistency=false"
        if self._audit_policy and port == self.port:
            options["audit-policy-file"] = self._audit_policy
            options["audit-log-path"] = self.audit_log
            options["audit-log-maxsize"] = 10_000
        return options


def _key(path: str) -> str:
    return b64encode(f"/registry/{path}".encode()).decode()
