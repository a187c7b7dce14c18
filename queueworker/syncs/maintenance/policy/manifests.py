"""Policies in a file, as `kubectl apply` would take them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import orjson

from queueworker.errors import did_you_mean
from queueworker.formats.schema import unknown_key
from queueworker.formats.selectors import DNS_SUBDOMAIN
from queueworker.formats.yamlfile import Document, Finding, Location
from queueworker.kube.objects import Obj, dig
from .spec import KIND, POLICIES, read_spec

_KEYS = ("apiVersion", "kind", "metadata", "spec", "status")


class Manifests(NamedTuple):
    policies: list[Obj]
    findings: list[Finding]


def are_manifests(documents: list[Document]) -> bool:
    return any(isinstance(each.data, dict) and each.data.keys() & _KEYS for each in documents)


def read(documents: list[Document]) -> Manifests:
    """Objects of other kinds may stand beside the policies, as in the output of kustomize."""
    found = Manifests([], [])
    for document in documents:
        found.findings.extend(document.error(at, "written twice; keep one") for at in document.repeated)
        items = dig(document.data, "items") if dig(document.data, "kind") == "List" else None
        listed = [(("items", n), item) for n, item in enumerate(items)] if isinstance(items, list) else None
        for at, obj in [((), document.data)] if listed is None else listed:
            if _is_of_another_kind(obj):
                continue
            problems = list(_problems(obj, [each["metadata"]["name"] for each in found.policies]))
            found.findings.extend(document.error((*at, *where), text) for where, text in problems)
            found.policies.extend([] if problems else [orjson.loads(orjson.dumps(obj, default=float))])
    if not (found.policies or found.findings):
        problem = f"there is no {KIND} in it; it begins with `kind: {KIND}`"
        found.findings.append((documents[0] if documents else Document("the file")).error((), problem))
    return found


def _is_of_another_kind(obj: object) -> bool:
    version, kind = (str(dig(obj, key) or "") if isinstance(obj, dict) else "" for key in _KEYS[:2])
    is_ours = version.startswith("queueworker.") and kind not in (
        "MaintenanceRequest",
        "MaintenanceException",
    )
    return bool(version and kind) and not (is_ours or did_you_mean(kind, [KIND]) or kind == KIND)


def _problems(obj: object, taken: list[str]) -> Iterator[tuple[Location, str]]:
    if not isinstance(obj, dict):
        yield (), f"expected a {KIND}, with apiVersion, kind, metadata and spec"
        return
    for key in obj.keys() - _KEYS:
        yield (key,), unknown_key(key, obj[key], _KEYS) + "; the fields of a policy go under spec"
    for key, wanted in (("apiVersion", POLICIES.api_version), ("kind", KIND)):
        if obj.get(key) != wanted:
            yield (key,), f"expected {wanted}"
    if not (isinstance(name := dig(obj, "metadata", "name"), str) and re.fullmatch(DNS_SUBDOMAIN, name)):
        yield ("metadata", "name"), "expected a name of lower case, digits, dots and dashes"
    elif name in taken:
        yield ("metadata", "name"), f'an earlier policy is named "{name}" too; rename one'
    if isinstance(obj.get("spec"), dict):
        yield from ((("spec", *at), text) for at, text in read_spec(obj["spec"])[1].items())
    else:
        yield ("spec",), "expected a mapping; write `spec: {}` for the defaults"
