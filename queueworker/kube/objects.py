"""Resources, and helpers for their objects as plain JSON."""

import hashlib
from typing import Any, NamedTuple
from urllib.parse import quote

import orjson

from queueworker.formats import jsontext

Obj = dict[str, Any]

MANAGER = "queueworker"  # The API server takes the field manager from the user agent.


class Resource(NamedTuple):
    """A kind of object. Its objects go by an id: `NAME`, or `NAMESPACE/NAME`."""

    api_version: str
    plural: str

    def __str__(self) -> str:
        group = self.api_version.rpartition("/")[0]
        return f"{self.plural}.{group}" if group else self.plural

    def collection(self, namespace: str = "") -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        return f"{root}/{self.api_version}{scope}/{self.plural}"

    def path(self, id: str, subresource: str = "") -> str:
        namespace, _, name = id.rpartition("/")
        return f"{self.collection(namespace)}/{quote(name, safe='')}/{subresource}".removesuffix("/")


class _Version(Resource):
    def path(self, id: str, subresource: str = "") -> str:
        return "/version"


SERVER_VERSION: Resource = _Version("", "version")
NODES = Resource("v1", "nodes")
PODS = Resource("v1", "pods")
EVENTS = Resource("v1", "events")
CONFIG_MAPS = Resource("v1", "configmaps")
NAMESPACES = Resource("v1", "namespaces")
LEASES = Resource("coordination.k8s.io/v1", "leases")
CLUSTER_ROLES = Resource("rbac.authorization.k8s.io/v1", "clusterroles")
DAEMON_SETS = Resource("apps/v1", "daemonsets")
DISRUPTION_BUDGETS = Resource("policy/v1", "poddisruptionbudgets")
CRDS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions")


def dig(obj: Obj | None, *path: str) -> Any:
    """The value at a path, or None where any step is missing."""
    value: Any = obj
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value


def pick(obj: Obj | None, *fields: str) -> Obj:
    return {field: obj[field] for field in fields if field in obj} if obj else {}


def name_of(obj: Obj) -> str:
    return str(obj["metadata"]["name"])


def id_of(obj: Obj) -> str:
    namespace = obj["metadata"].get("namespace")
    return f"{namespace}/{name_of(obj)}" if namespace else name_of(obj)


def uid_of(obj: Obj) -> str:
    return str(obj["metadata"]["uid"])


def version_of(obj: Obj) -> str:
    return str(obj["metadata"]["resourceVersion"])


def is_newer(obj: Obj, than: Obj) -> bool:
    return int(version_of(obj)) > int(version_of(than))


def without_version(obj: Obj) -> Obj:
    return obj | {"metadata": obj["metadata"] | {"resourceVersion": None}}


def labels_of(obj: Obj | None) -> dict[str, str]:
    return (obj and obj.get("metadata", {}).get("labels")) or {}


def annotations_of(obj: Obj | None) -> dict[str, str]:
    return (obj and obj.get("metadata", {}).get("annotations")) or {}


def only_annotations(obj: Obj, *keys: str) -> Obj:
    return {"metadata": {"annotations": pick(annotations_of(obj), *keys)}}


def json_annotation(obj: Obj | None, key: str) -> Obj | None:
    """The JSON object in an annotation, or None if it is absent or holds anything else."""
    try:
        value = jsontext.loads(annotations_of(obj).get(key, "null"))
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def last_to_set(obj: Obj | None, *path: str) -> tuple[str | None, str | None]:
    """Give the program that set a field, and when that last wrote. The API server does not keep the user."""
    records, fields = dig(obj, "metadata", "managedFields") or (), [f"f:{step}" for step in path]
    owners = [each for each in records if dig(each, "fieldsV1", *fields) is not None]
    last = max(owners, key=lambda each: each.get("time", ""), default=None)
    return dig(last, "manager"), dig(last, "time")


def is_deleting(obj: Obj) -> bool:
    return bool(obj["metadata"].get("deletionTimestamp"))


def condition_of(obj: Obj | None, type: str) -> Obj | None:
    conditions: list[Obj] = dig(obj, "status", "conditions") or []
    for condition in conditions:
        if condition.get("type") == type:
            return condition
    return None


def is_ready(node: Obj) -> bool:
    return bool(dig(condition_of(node, "Ready"), "status") == "True")


def reference_to(obj: Obj) -> Obj:
    return pick(obj, "apiVersion", "kind") | pick(obj["metadata"], "namespace", "name", "uid")


def digest(value: object) -> str:
    return hashlib.blake2b(orjson.dumps(value, option=orjson.OPT_SORT_KEYS), digest_size=12).hexdigest()
