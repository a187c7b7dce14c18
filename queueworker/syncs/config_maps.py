"""The ConfigMaps of our namespace: pauses and config checkpoints. Of any other, only the name is kept."""

from queueworker.kube.objects import CONFIG_MAPS, Obj, annotations_of, name_of, pick
from queueworker.syncs import pauses
from queueworker.syncs.base import Source, identity_of
from queueworker.syncs.node_config import records


def own_config_maps(namespace: str) -> Source:
    return Source(CONFIG_MAPS, _trim, namespace)


def _trim(config_map: Obj) -> Obj:
    trimmed = identity_of(config_map)
    if name_of(config_map) == pauses.CONFIG_MAP or name_of(config_map).startswith(records.CHECKPOINT_PREFIX):
        trimmed["metadata"]["annotations"] = pick(
            annotations_of(config_map), pauses.AUTHORS, records.CHECKSUM
        )
        trimmed |= pick(config_map, "data")
    return trimmed
