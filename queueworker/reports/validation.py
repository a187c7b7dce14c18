"""Every problem in the files that users write. It needs no cluster and no Redis."""

from pathlib import Path

from queueworker import registry
from queueworker.contract import Validation
from queueworker.errors import UsageError
from queueworker.formats.yamlfile import Finding, YamlError
from queueworker.kube.objects import Obj


def validate(given: Path | None, settings_file: Path | None, *, strict: bool = False) -> Obj:
    found = Validation(files=[str(settings_file)] if settings_file and not given else [])
    try:
        _, catalog = registry.load(None if given else settings_file)
        errors = list(catalog.missing)
        for sync in catalog.all:
            sync.files.validate(found, given)
    except YamlError as error:
        errors = list(error.findings)
    except UsageError as error:
        errors = [Finding(1, "error", str(error))]
    findings = found.findings + errors
    valid = all(finding.level != "error" and not strict for finding in findings)
    return {"valid": valid} | vars(found) | {"findings": [finding._asdict() for finding in findings]}
