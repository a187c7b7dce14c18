"""JSON merge patches (RFC 7386) as plain functions."""

from typing import Any

from queueworker.kube.objects import Obj


def merged(target: Any, patch: Any) -> Any:
    """The target with the patch applied. Neither is changed."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def difference(before: Obj, after: Obj) -> Obj:
    """The smallest patch from one to the other. It never removes a whole mapping, only its known keys."""
    patch: Obj = {}
    for key in before | after:
        old, new = before.get(key), after.get(key)
        if old == new:
            continue
        if isinstance(old or {}, dict) and isinstance(new or {}, dict) and {type(old), type(new)} & {dict}:
            if inner := difference(old or {}, new or {}):
                patch[key] = inner
        else:
            patch[key] = new
    return patch


def replaced(target: Any, patch: Any) -> Any:
    """What the target holds in the fields that the patch names."""
    if not isinstance(patch, dict):
        return target
    held = target if isinstance(target, dict) else {}
    return {key: replaced(held.get(key), value) for key, value in patch.items()}


def only_sets_text(patch: Any) -> bool:
    """Then it can go as a strategic patch. That differs for lists, `$` keys and, on old servers, nulls."""
    if not isinstance(patch, dict):
        return isinstance(patch, str)
    return all(not key.startswith("$") and only_sets_text(value) for key, value in patch.items())


def annotating(annotations: dict[str, str | None]) -> Obj:
    return {"metadata": {"annotations": annotations}}
