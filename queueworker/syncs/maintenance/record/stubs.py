"""What must outlive a Node, in small ConfigMaps of our namespace. Both are format 1.

A *stub* is left before a node gets an order, and stays until the node has been seen to work. A stub whose
Node is gone is how we know that a node was lost. A *told halt* says that the chat has heard of a halt.
"""

from collections.abc import Iterator

from queueworker.contract import View
from queueworker.kube.objects import CONFIG_MAPS, NODES, Obj, digest, id_of, name_of, pick, uid_of
from . import index

TOLD_HALT = "told-halt"
_STUB, _HALT = "queueworker-stub-v1-", "queueworker-halt-v1-"


def stub(namespace: str, node: Obj, profile: str) -> Obj:
    name = f"{_STUB}{_short(name_of(node))}-{_short([uid_of(node), profile])}"
    data = {"node": name_of(node), "uid": uid_of(node), "profile": profile}
    return {"metadata": {"namespace": namespace, "name": name}, "data": data}


def told_halt(namespace: str, profile: str, text: str) -> Obj:
    metadata = {"namespace": namespace, "name": _HALT + _short([profile, text])}
    return {"metadata": metadata, "data": {"profile": profile, "text": text}}


def keep(config_map: Obj) -> Obj:
    return pick(config_map, "data") if name_of(config_map).startswith((_STUB, _HALT)) else {}


def stubs_of(profile: str | None = None) -> str:
    """Give the index tag of a profile's stubs, or the prefix of all such tags."""
    return "stub:" + (profile or "")


def is_stub(config_map: Obj) -> bool:
    is_whole = config_map.get("data", {}).keys() >= {"node", "uid", "profile"}
    return is_whole and name_of(config_map).startswith(_STUB)


def is_named_for(node: str, config_map: Obj) -> bool:
    return name_of(config_map).startswith(f"{_STUB}{_short(node)}-")


def tags_of(config_map: Obj) -> list[str]:
    if is_stub(config_map):
        return [stubs_of(config_map["data"]["profile"])]
    return [TOLD_HALT] if name_of(config_map).startswith(_HALT) and config_map.get("data") else []


def has_stub(view: View, namespace: str, node: Obj, profile: str) -> bool:
    return bool(view.get(CONFIG_MAPS, id_of(stub(namespace, node, profile))))


def stray_stubs(view: View, profile: str) -> Iterator[tuple[Obj, Obj | None]]:
    """Give the stubs that no node seems to need, each with its Node unless that is gone. Few are read."""
    if not (ids := view.ids(CONFIG_MAPS, stubs_of(profile))):
        return
    needing = set(map(_short, view.ids(NODES, index.needed_back(profile))))
    strays = [id for id in ids if id.partition(_STUB)[2].partition("-")[0] not in needing]
    for found in filter(None, view.get_all(CONFIG_MAPS, strays)):
        node = view.get(NODES, found["data"]["node"])
        yield found, node if node and uid_of(node) == found["data"]["uid"] else None


def _short(value: object) -> str:
    return digest(value)[:12]
