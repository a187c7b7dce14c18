"""Plugins change a Node by editing a copy of its snapshot. The difference becomes the patch."""

from collections.abc import Iterator
from contextlib import contextmanager

import orjson

from queueworker.errors import QueueworkerError
from queueworker.kube.objects import Obj
from queueworker.kube.patches import difference, merged

_EDITABLE = {
    "metadata": dict.fromkeys(("labels", "annotations", "finalizers")),
    "spec": dict.fromkeys(("unschedulable", "taints")),
}


def editable(node: Obj) -> Obj:
    """Give a deep copy, in which the mappings and lists that may be edited exist."""
    copy: Obj = orjson.loads(orjson.dumps(node))
    copy["metadata"] = {"labels": {}, "annotations": {}, "finalizers": []} | copy["metadata"]
    copy["spec"] = {"taints": []} | copy["spec"]
    return copy


def edits(node: Obj, edited: Obj) -> Obj:
    """Give the patch. The API server drops empty values, so one of those is the same as none."""
    return difference(_editable_fields(node), _editable_fields(edited))


def _editable_fields(node: Obj) -> Obj:
    return {part: {k: node[part][k] for k in keys if node[part].get(k)} for part, keys in _EDITABLE.items()}


@contextmanager
def editing(node: Obj, editor: str) -> Iterator[None]:
    """Any other edit would be dropped or would touch what is not ours, so it is an error."""
    before = merged(editable(node), _EDITABLE)
    yield
    if edited := difference(before, merged(node, _EDITABLE)):
        allowed = "labels, annotations, finalizers, spec.unschedulable and spec.taints"
        raise QueueworkerError(f"{editor} may edit only {allowed}, but made the change {edited}")
