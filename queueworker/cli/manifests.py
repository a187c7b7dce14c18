"""Checks the rendered chart, by way of the files and variables that a worker's pod would see."""

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from queueworker.errors import UsageError
from queueworker.kube.objects import Obj, dig
from queueworker.reports.validation import validate

_REMEDY = "give it the whole output of a `helm template` that succeeded"


def validate_rendered(rendered: bytes, *, strict: bool) -> Obj:
    """Variables that come from a Secret are left to the caller's environment."""
    try:
        objects = list(yaml.load_all(rendered, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        # The parser's message quotes the text, which may hold a Secret.
        raise UsageError(f"--manifests is not valid YAML; {_REMEDY}") from None
    files, worker = _only(objects, "ConfigMap", "settings"), _only(objects, "Deployment", "worker")
    for container in dig(worker, "spec", "template", "spec", "containers") or ():
        os.environ |= {each["name"]: each["value"] for each in container.get("env") or () if "value" in each}
    with TemporaryDirectory() as folder:
        for name, text in (files.get("data") or {}).items():
            if re.fullmatch(r"\w+\.yaml", name) and text:
                Path(folder, name).write_bytes(text.encode())
        report = validate(None, Path(folder, "settings.yaml"), strict=strict)
        ours = (obj for obj in yaml.safe_load_all(rendered) if "queueworker." in str(dig(obj, "apiVersion")))
        if policies := [obj for obj in ours if obj["kind"].endswith("Policy")]:
            (file := Path(folder, "policies")).write_text(yaml.safe_dump_all(policies))
            more = validate(file, None, strict=strict)
            report |= {part: report[part] + more[part] for part in ("policies", "findings")}
            report["valid"] &= more["valid"]
    findings = [each | {"text": each["text"].replace(f"{folder}/", "")} for each in report["findings"]]
    return report | {"files": [Path(file).name for file in report["files"]], "findings": findings}


def _only(objects: list[Any], kind: str, component: str) -> Obj:
    wanted = {"name": "queueworker", "component": component}
    found: list[Obj] = [
        obj
        for obj in objects
        if dig(obj, "kind") == kind
        and all(dig(obj, "metadata", "labels", f"app.kubernetes.io/{k}") == v for k, v in wanted.items())
    ]
    if len(found) != 1:
        raise UsageError(f"--manifests holds {len(found)} of our {component} {kind}, not one; {_REMEDY}")
    return found[0]
