"""What only the cluster can tell about a policy. It goes into its status, so that no node has to ask."""

import re

from queueworker.contract import View
from queueworker.errors import QueueworkerError
from queueworker.kube.objects import CONFIG_MAPS, SERVER_VERSION, Obj, dig, digest, uid_of
from queueworker.kubelet_config import kubelet, records
from ..settings import Settings
from .spec import Spec

_KUBELET = "kubelet"
_LONGEST_CONFIG = 262144  # An order carries it.


def question_of(spec: Spec) -> str | None:
    asked = [spec.versions.get(_KUBELET), spec.kubelet_config]
    return digest(asked)[:12] if any(asked) else None


def checked(spec: Spec, view: View, settings: Settings, namespace: str, earlier: Obj) -> Obj | None:
    if not (question := question_of(spec)):
        return None
    found: Obj = {"of": question}
    if spec.kubelet_config:
        known = earlier.get("kubeletConfig") if earlier.get("of") == question else None
        uid, problem = _config(spec.kubelet_config, view, settings, namespace, known)
        found |= {"kubeletConfig": uid} | ({"field": "kubeletConfig", "problem": problem} if problem else {})
    if wanted := _numbers(spec.versions.get(_KUBELET, "")):
        server = dig(view.live(SERVER_VERSION, ""), "gitVersion") or ""
        if server and wanted > _numbers(server):
            problem = f"the kubelet {spec.versions[_KUBELET]} is newer than the API server's {server}"
            found |= {"field": "versions", "problem": f"{problem}; upgrade the control plane first"}
    return {name: value for name, value in found.items() if value}


def _numbers(version: str) -> tuple[int, ...]:
    found = re.match(r"(?:\d+:)?v?(\d+)\.(\d+)(?:\.(\d+))?", version)
    return tuple(int(part or 0) for part in found.groups()) if found else ()


def _config(
    id: str, view: View, settings: Settings, namespace: str, known: str | None
) -> tuple[str | None, str | None]:
    """Give its UID, and what is wrong with it. Once it has a checkpoint, that is what counts."""
    allowed = getattr(settings, "config_namespaces", None)
    if not allowed:
        return None, "the setting nodeConfig.enabled is false"
    if id.partition("/")[0] not in allowed:
        return (
            None,
            f"configs may come only from {', '.join(allowed)}; add its namespace to nodeConfig.namespaces",
        )
    try:
        source = view.live(CONFIG_MAPS, id)
        uid = uid_of(source) if source else known
        saved = (
            records.content_of(view.live(CONFIG_MAPS, records.checkpoint_id(namespace, uid))) if uid else None
        )
    except QueueworkerError as error:
        if getattr(error, "status", None) != 403:
            raise
        return None, str(error)
    if not (source or saved):
        return None, f"the ConfigMap {id} does not exist; create it with the key {records.DATA_KEY}"
    text = dig(source, "data", records.DATA_KEY) or "" if source else str(saved)
    if saved and text != saved:
        return uid, f"{id} was edited after nodes had been given it; put the new config into a new ConfigMap"
    errors = (
        [f"it has more than {_LONGEST_CONFIG} characters"]
        if len(text) > _LONGEST_CONFIG
        else kubelet.inspect(text).errors
    )
    return uid, f"{id} is not valid: {'; '.join(errors)}"[:1000] if errors else None
