"""Reaching a Service from outside the cluster, through the API server. No local port is opened."""

import re
from collections.abc import Callable
from socket import socket

from queueworker.formats.selectors import DNS_LABEL
from queueworker.kube.client import Kube
from queueworker.kube.failures import Unreachable
from queueworker.kube.objects import PODS, Obj, Resource, dig, id_of, is_deleting, is_ready

_SERVICES = Resource("v1", "services")
_SERVICE_NAME = re.compile(rf"(?P<name>{DNS_LABEL})(\.(?P<namespace>{DNS_LABEL})(\.svc(\..*)?)?)?")


def way_to(kube: Kube, host: str, port: int, namespace: str) -> Callable[[], socket] | None:
    """Give what connects to an address as a pod in the namespace would, or None if it names no Service."""
    named = _SERVICE_NAME.fullmatch(host)
    service = named and kube.get(_SERVICES, f"{named['namespace'] or namespace}/{named['name']}")
    return (lambda: _connect(kube, service, port)) if service and service["spec"].get("selector") else None


def _connect(kube: Kube, service: Obj, port: int) -> socket:
    selector = ",".join(map("=".join, service["spec"]["selector"].items()))
    pods = kube.items(PODS, service["metadata"]["namespace"], labelSelector=selector)
    if not (pod := next((pod for pod in pods if is_ready(pod) and not is_deleting(pod)), None)):
        where = service["metadata"]["namespace"]
        raise Unreachable(f"the Service {id_of(service)} has no ready pod; see `kubectl -n {where} get pods`")
    from kubernetes.stream.ws_client import PortForward  # The import is slow.

    target = next((each["targetPort"] for each in service["spec"]["ports"] if each["port"] == port), port)
    declared = (each for container in pod["spec"]["containers"] for each in dig(container, "ports") or ())
    number = next((each["containerPort"] for each in declared if each.get("name") == target), target)
    stream = kube.upgraded(f"{PODS.path(id_of(pod), 'portforward')}?ports={number}")
    return socket(fileno=PortForward(stream, [number]).socket(number).detach())
