"""The kubelet config that nodes start with, if the settings name one."""

from functools import cached_property
from pathlib import Path

from queueworker.contract import Files, InForce, Validation
from queueworker.formats.yamlfile import Finding, YamlError, decode, read_bytes
from queueworker.kubelet_config import kubelet, records


class InitFile(Files):
    def __init__(self, path: Path | None) -> None:
        self._path = path

    @cached_property
    def text(self) -> str | None:
        if not (path := self._path):
            return None
        text = decode(read_bytes(path), str(path))
        if (found := kubelet.inspect(text)).errors:
            raise YamlError(*(Finding(found.line, "error", f"{path}: {error}") for error in found.errors))
        return text

    def in_force(self) -> InForce:
        return InForce(fingerprint=records.checksum(self.text or ""))

    def validate(self, found: Validation, given: Path | None) -> None:
        if self._path and not given:
            found.files.append(str(self._path))
            warnings = kubelet.inspect(self.text or "").warnings
            found.findings += [Finding(1, "warning", f"{self._path}: {text}") for text in warnings]
