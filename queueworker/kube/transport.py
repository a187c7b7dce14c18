"""Credentials and connections, from the kubernetes client."""

import os
import time
from pathlib import Path

import urllib3
from kubernetes import config
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject

from queueworker.errors import UsageError


class Transport:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._configuration = Configuration()
        self._configuration.connection_pool_maxsize = 40
        _load(self._configuration, kubeconfig, context)
        self._authorized: tuple[float, dict[str, str]] = (float("-inf"), {})
        self.host: str = self._configuration.host.rstrip("/")
        self.pool: urllib3.PoolManager = RESTClientObject(self._configuration).pool_manager

    def authorization(self) -> dict[str, str]:
        """Tokens expire, but the client's refresh is too slow to run for every request."""
        if time.monotonic() - self._authorized[0] > 1:
            found = self._configuration.auth_settings().values()
            self._authorized = (
                time.monotonic(),
                {auth["key"]: auth["value"] for auth in found if auth["value"]},
            )
        return self._authorized[1]


def _load(configuration: Configuration, kubeconfig: str | None, context: str | None) -> None:
    path = kubeconfig or str(Path("~/.kube/config").expanduser())
    exists = any(Path(part).expanduser().is_file() for part in path.split(os.pathsep))
    in_cluster = not (exists or kubeconfig or context) and "KUBERNETES_SERVICE_HOST" in os.environ
    if not (exists or in_cluster):
        raise UsageError(f"no kubeconfig at {path}; set KUBECONFIG or pass --kubeconfig")
    try:
        if in_cluster:
            config.load_incluster_config(configuration)
        else:
            config.load_kube_config(path, context, configuration, persist_config=False)
    except config.ConfigException as error:
        where = "the pod's service account" if in_cluster else path
        raise UsageError(f"cannot use {where}: {error}; check it with `kubectl config view`") from error
    except Exception as error:  # the loader's other errors quote the file, secrets included
        raise UsageError(f"{path} is not a valid kubeconfig; check it with `kubectl config view`") from error
