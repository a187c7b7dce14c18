"""The volumes that are still attached to a node for pods that have left it."""

import re
from collections import defaultdict
from collections.abc import Iterator

from queueworker.contract import View
from queueworker.kube.objects import NODES, Obj, Resource, dig, name_of

_ATTACHMENTS = Resource("storage.k8s.io/v1", "volumeattachments")
_CLAIMS = Resource("v1", "persistentvolumeclaims")
_VOLUMES = Resource("v1", "persistentvolumes")
_CSI = "kubernetes.io/csi/"
_IN_TREE = (
    ("awsElasticBlockStore", "volumeID"),
    ("gcePersistentDisk", "pdName"),
    ("azureDisk", "diskURI"),
    ("cinder", "volumeID"),
    ("vsphereVolume", "volumePath"),
    ("portworxVolume", "volumeID"),
)


def still_attached(view: View, node: str, staying: list[Obj]) -> list[str]:
    """The Node's status drops a volume before it is detached, and only CSI has attachments, so both count."""
    attached = view.answers.recent("volume attachments", 3, lambda: _attachments(view)).get(node, [])
    reported = [volume["name"] for volume in dig(view.live(NODES, node), "status", "volumesAttached") or ()]
    if not (attached or reported):
        return []
    claims = sorted({claim for pod in staying for claim in _claims_of(pod)})
    names = (name for claim in claims for name in _names(view, claim))
    needed = view.answers.recent(["volumes of", claims], 60, lambda: list(names))
    # A volume of another kind than CSI cannot be matched by name, so one that stays excuses all of those.
    # The exception is an in-tree volume that a CSI driver has taken over, which goes by its disk's name.
    reported = [name for name in reported if name.startswith(_CSI) or "" not in needed]
    reported = [name for name in reported if _disk_in(name) not in needed]
    return sorted(set(attached) - set(needed)) or sorted(set(reported) - set(needed))


def _attachments(view: View) -> dict[str, list[str]]:
    """They cannot be listed by node, so one list serves every drain."""
    by_node = defaultdict(list)
    for each in view.reader.items(_ATTACHMENTS, limit=2000):
        volume = dig(each, "spec", "source", "persistentVolumeName") or name_of(each)
        by_node[each["spec"]["nodeName"]].append(volume)
    return by_node


def _claims_of(pod: Obj) -> Iterator[str]:
    for volume in dig(pod, "spec", "volumes") or ():
        own = f"{name_of(pod)}-{volume['name']}" if "ephemeral" in volume else None
        if name := dig(volume, "persistentVolumeClaim", "claimName") or own:
            yield f"{pod['metadata']['namespace']}/{name}"


def _names(view: View, claim: str) -> list[str]:
    """Give a claim's volume as an attachment names it, and as a Node's status does."""
    if not (name := dig(view.live(_CLAIMS, claim), "spec", "volumeName")):
        return []
    spec = dig(view.live(_VOLUMES, name), "spec") or {}
    if csi := spec.get("csi"):
        return [name, f"{_CSI}{csi['driver']}^{csi['volumeHandle']}"]
    return [name, "", *(_disk_in(disk) for path in _IN_TREE if (disk := dig(spec, *path)))]


def _disk_in(handle: str) -> str:
    """Give the last part of `aws://zone/vol-1`, or of `kubernetes.io/csi/ebs.csi.aws.com^vol-1`."""
    return "disk " + re.split(r"[/^]", handle)[-1]
