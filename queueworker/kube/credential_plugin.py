"""Runs the program that a kubeconfig's `exec` names, as kubectl runs it."""

import math
import os
import subprocess
from base64 import b64encode
from datetime import datetime
from typing import Any

import orjson

from queueworker.kube.failures import Unreachable
from queueworker.kube.kubeconfig import Cluster, Plugin

TIMEOUT = 60.0  # This leaves time to log in through a browser.
_PEM = "{clientCertificateData}\n{clientKeyData}"


def run(plugin: Plugin, cluster: Cluster) -> tuple[str, bytes, float]:
    """A credential plugin's token, its certificate with the key, and when they expire."""
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    what = f"the credential plugin {plugin.command}"
    if plugin.interactive_mode == "Always" and not interactive:
        raise Unreachable(f"{what} has interactiveMode: Always; run this in a terminal")
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = cluster.model_dump(
            by_alias=True, exclude_defaults=True, exclude={"extensions", "certificate_authority"}
        ) | {"certificate-authority-data": b64encode(cluster.authority()).decode()}
        extensions = {item.get("name"): item.get("extension") for item in cluster.extensions}
        spec["cluster"]["config"] = extensions.get("client.authentication.k8s.io/exec")
    env = os.environ | {item.get("name", ""): item.get("value", "") for item in plugin.env}
    info = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    try:
        output = subprocess.check_output(
            [plugin.command, *plugin.args],
            stdin=None if interactive else subprocess.DEVNULL,
            env=env | {"KUBERNETES_EXEC_INFO": orjson.dumps(info).decode()},
            timeout=TIMEOUT,
        )
        status = orjson.loads(output)["status"]
        token, until = (status.get("token") or "").strip(), status.get("expirationTimestamp")
        pem = "" if token and not status.get("clientKeyData") else _PEM.format_map(status)
        return token, pem.encode(), datetime.fromisoformat(until).timestamp() if until else math.inf
    except OSError as error:
        problem = f"cannot be run: {error.strerror}; {' '.join(plugin.install_hint.split())}"
    except subprocess.TimeoutExpired:
        problem = f"did not finish in {TIMEOUT:g}s; log in again"
    except subprocess.CalledProcessError as error:
        problem = f"failed with exit code {error.returncode}; see what it printed, and log in again"
    except (ValueError, LookupError, TypeError, AttributeError):
        problem = "printed no valid ExecCredential; check its args in the kubeconfig"
    raise Unreachable(f"{what} {problem}")
